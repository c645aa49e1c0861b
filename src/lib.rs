#![allow(dead_code, unused_imports)]
mod error;
mod input;
mod limits;
mod output;
mod stats;
mod workload;
