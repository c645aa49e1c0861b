//! A job to named numbers. Training, prediction, replay and live use all take this one path:
//! a job or a row of a table gives its [`Input`]s, and a [`Schema`] encodes those as columns.

mod defaults;
mod facts;
mod inputs;
mod schema;

pub use defaults::fill_gaps;
pub use facts::{Extent, InputReader};
pub use inputs::{Extra, Input, Needs, RefusedGaps, level_group};
pub use schema::{Direction, Encoding, Feature, LARGEST, ONLY_MISSING, Origin, RangeCount, Schema};
