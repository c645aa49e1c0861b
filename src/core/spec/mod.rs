//! These plain values describe a site: its cluster, its job log, and changes to the cluster. Nodes
//! and partitions have names here, and settings are kept as they were written. `core/compile`
//! resolves them and numbers them for the engine.
//!
//! - `cluster` is the whole description, with its parts in `nodes`, `accounts` and `settings`.
//!   `check` validates it.
//! - `job_log` holds what each job requested.
//! - `edit` and `node_edits` are the changes that a trial makes. `amendment` holds the corrections
//!   that follow from the record.
//! - `hosts` and `timestamp` parse host lists and times.

mod accounts;
mod amendment;
mod check;
mod cluster;
mod edit;
pub mod hosts;
mod job_log;
mod node_edits;
mod nodes;
mod settings;
mod timestamp;

pub use self::accounts::{AssociationSpec, QosSpec, Share, set_limit};
pub use self::amendment::{Amendment, LimitOwner};
pub use self::cluster::{ClusterSpec, Limit, Members, OutageSpec, PartitionSpec, ReservationSpec};
pub use self::edit::Edit;
pub use self::hosts::Hosts;
pub use self::job_log::{
    Dependency, JobLog, LoggedJob, LoggedRequest, Memory, Parent, PoolRequests, Stage,
};
pub use self::node_edits::Amount;
pub use self::nodes::{EarlierSize, NamedNodes, NodeGroup, NodeState, Pool};
pub use self::settings::{DefaultMemory, PreemptMode, Priority, Scheduling};
pub use self::timestamp::Timestamp;
