//! Comparisons, scenarios and sweeps.

pub mod comparison;
pub mod settings;
pub mod sweep;
