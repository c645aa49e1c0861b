//! Interprets the rows of a scheduler's record as jobs, independently of the file format.
//!
//! `job_rows` reads one row, with the help of `job_times`, `job_state` and `tokens`. `accounting`
//! then joins the rows that belong to the same job, which it finds with `same_id`.

pub mod accounting;
pub mod job_rows;
pub mod job_state;
pub mod job_times;
pub mod same_id;
mod tokens;

pub use self::job_rows::{ImportanceMap, NEVER_STARTED, NOT_ENDED};
pub use self::tokens::{TokenSource, tres_count};
