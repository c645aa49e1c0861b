//! This module turns a job into the numbers that a model reads. Training, prediction, replays and
//! live use all take the same path: a job or a table row gives a row of [`Input`]s, and a
//! [`Schema`] encodes those as columns.
//!
//! `inputs` defines the inputs, `facts` computes them for a waiting job, `defaults` fills in
//! missing times, and `schema` holds the features and their encodings.

mod defaults;
mod facts;
mod inputs;
mod schema;

pub use defaults::fill_gaps;
pub use facts::{Extent, InputReader};
pub use inputs::{Extra, Input, Needs, RefusedGaps, level_group};
pub use schema::{Direction, Encoding, Feature, LARGEST, ONLY_MISSING, Origin, RangeCount, Schema};
