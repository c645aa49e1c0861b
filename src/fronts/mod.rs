//! The front ends, through which people and programs run the studies. `cli` is the command line,
//! `api` is the public Rust API, and `python` is the native part of the Python package. `report`
//! turns a study's result into text, pages and tables. No code in this layer simulates anything or
//! decides a verdict.

pub mod api;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "cli")]
mod report;
