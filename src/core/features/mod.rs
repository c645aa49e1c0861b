//! A job to named numbers. Training, prediction, replay and live use all take this one path:
//! a job's [`Facts`] give its [`Input`]s, and a [`Schema`] encodes those as columns.

mod facts;
mod inputs;
mod schema;

pub use facts::{Extent, Facts, InputReader};
pub use inputs::{Extra, Input, Needs, level_group};
pub use schema::{Direction, Encoding, Feature, LARGEST, Origin, RangeCount, Schema};
