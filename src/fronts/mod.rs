//! How people and programs reach the studies. Nothing here decides or simulates.

pub mod api;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "cli")]
mod report;
