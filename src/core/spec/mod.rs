//! What a reader finds in a site's record, as plain values. Nodes and partitions have names here.
//! `core/compile` joins these values with the cluster's settings, and numbers them for the engine.

mod job_log;

pub use self::job_log::{Asked, Dependency, JobLog, LoggedJob, Memory, Parent, Stage};
