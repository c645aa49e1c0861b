//! A job to named numbers. Training, prediction, replay and live use all take this one path:
//! a table row or a waiting job gives [`Input`]s, and a [`Schema`] encodes those as columns.

mod choice;
mod inputs;
mod job_table;
mod schema;

pub use choice::FeatureChoice;
pub use inputs::{Extra, Input, InputReader, level_group};
pub use job_table::{JobTable, Needs};
pub use schema::{Direction, Feature, Origin, RangeCount, Schema};
