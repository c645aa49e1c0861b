//! The questions that Ares answers: typed settings in, a typed result out. Nothing here prints, or
//! spells a flag.

pub mod advise;
pub mod batches;
pub mod calibrate;
pub mod collect;
pub mod comparison;
pub mod forecast;
pub mod inspection;
pub mod labels;
pub mod limit_names;
pub mod prediction;
pub mod replay;
pub mod scenario;
pub mod serve;
pub mod sweep;
pub mod tasks;
pub mod train;
pub mod tune;
pub mod validate;
pub mod vectors;
pub mod verdict;
pub mod whatif;
