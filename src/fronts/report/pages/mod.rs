//! What each command's result says, as a [`super::Document`].

pub mod audit;
pub mod compare;
pub mod explain;
pub mod inspect;
pub mod replay;
mod replay_charts;
mod site;
pub mod sweep;
pub mod tasks;
pub mod train;
pub mod tune;
pub mod validate;
mod verdict;
