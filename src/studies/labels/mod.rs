//! Labelling jobs by rule, and auditing labels and models against the directions of a sound
//! priority.

pub mod audit;
pub mod coverage;
pub mod effects;
pub mod groups;
pub mod labelling;
pub mod review;
mod rules;

pub use rules::LabelRules;
