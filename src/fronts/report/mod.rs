//! Turns the results of studies into output. A module in `pages` describes each command's result
//! once, as a [`Document`], which `terminal` and `html` both render. `chart` draws the charts, and
//! `numbers` formats the values.
//!
//! The other modules write files and data for programs: `json`, `tables` (with `job_columns`),
//! `workbook`, `schedule_files`, `prometheus` and `synthetic`.

pub mod chart;
mod document;
pub mod html;
pub mod job_columns;
pub mod json;
pub mod numbers;
pub mod pages;
pub mod prometheus;
pub mod schedule_files;
pub mod synthetic;
pub mod tables;
pub mod terminal;
pub mod workbook;

pub use document::{Cell, Document, Table, Tone};
