//! What each command's result says, as a [`super::Document`].

pub mod advise;
pub mod audit;
pub mod compare;
pub mod explain;
pub mod forecast;
mod gantt;
mod groups;
pub mod inspect;
pub mod job;
pub mod label;
pub mod model;
pub mod onnx;
pub mod replay;
mod replay_charts;
pub mod rule;
pub mod sampled;
mod scorecard;
mod site;
pub mod sweep;
pub mod tasks;
pub mod train;
pub mod tune;
pub mod validate;
pub mod verdict;
pub mod weights;
pub mod whatif;
pub mod words;
