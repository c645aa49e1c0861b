//! Results for people to read. A command describes its result once, as a [`Document`]; the
//! terminal and the HTML page are two renderings of it. `json` and `tables` hold the same results
//! for programs.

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
