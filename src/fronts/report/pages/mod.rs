//! Builds the [`super::Document`] for each command's result. Most modules are named after their
//! command. `job` and `explain` serve `ares explain`, `weights` serves the tuning of Slurm's
//! settings, `sampled` serves replays of sampled windows, and `inspection` chooses between
//! `inspect` and `model`.
//!
//! The other modules are parts that pages are made of: `verdict` and `words` write sentences;
//! `scorecard`, `groups`, `filling` and `site` make the tables of a comparison; `replay_charts` and
//! `gantt` make its charts; `rule` describes a model; and `pending_job` explains one job of a
//! forecast.

pub mod advise;
pub mod audit;
pub mod calibrate;
pub mod compare;
pub mod explain;
mod filling;
pub mod forecast;
mod gantt;
mod groups;
mod inspect;
pub mod inspection;
pub mod job;
pub mod label;
pub mod model;
pub mod onnx;
mod pending_job;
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
