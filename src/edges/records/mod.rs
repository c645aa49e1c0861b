//! What one row of any scheduler's record says of a job, and how several rows make one job.

pub mod accounting;
pub mod job_rows;
pub mod job_state;
pub mod job_times;
pub mod same_id;
mod tokens;

pub use self::job_rows::{ImportanceMap, NEVER_STARTED, NOT_ENDED};
pub use self::tokens::{TokenSource, tres_count};
