//! Labels jobs by rule, and audits labels and models. An audit checks that the priority moves in
//! the expected direction with each feature.
//!
//! `labelling` applies the `rules` for `ares label`. `review` carries out `ares audit`: it gathers
//! the findings of `audit` on directions, of `coverage` on gaps in the data, and of `groups` on the
//! main groups. `effects` measures what a single feature does.

pub mod audit;
pub mod coverage;
pub mod effects;
pub mod groups;
pub mod labelling;
pub mod review;
mod rules;

pub use rules::LabelRules;
