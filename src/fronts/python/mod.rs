//! The native module `ares._native` of the Python package. The package in `python/ares` wraps it,
//! and holds the types and docstrings that users see.
//!
//! Four modules are shared by all calls: `frames` converts data frames, `answer` holds a call's
//! arguments and its result, `work` runs work without the GIL, and `policy` turns a Python callable
//! into an order. The functions are in `calls`, `replays`, `sites`, `tasks`, `files` and `reading`.
//! The classes are in `model`, `forest`, `episodes` and `service`, and `fitted` imports the trees
//! of other libraries.

mod answer;
mod calls;
mod episodes;
mod files;
mod fitted;
mod forest;
mod frames;
mod model;
mod policy;
mod reading;
mod replays;
mod service;
mod sites;
mod tasks;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

use super::cli::{self, Call};

/// Runs the `ares` command.
#[pyfunction]
fn main(py: Python, program: Vec<String>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::run_call(Call { program, arguments }))
}

#[pymodule(name = "_native")]
mod native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::answer::{Answer, write_page};
    #[pymodule_export]
    use super::calls::{audit, label, predict, train, tune};
    #[pymodule_export]
    use super::episodes::Episodes;
    #[pymodule_export]
    use super::files::{generate, inspect, run, sweep};
    #[pymodule_export]
    use super::fitted::fields_of;
    #[pymodule_export]
    use super::forest::Forest;
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::model::Model;
    #[pymodule_export]
    use super::policy::{Cluster, Queue};
    #[pymodule_export]
    use super::reading::read;
    #[pymodule_export]
    use super::replays::{compare, explain, replay};
    #[pymodule_export]
    use super::service::Service;
    #[pymodule_export]
    use super::sites::{calibrate, forecast, validate, whatif, write_cluster};
    #[pymodule_export]
    use super::tasks::{split, tasks};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        super::frames::lend_codec();
        module.add("DEFAULT_SEED", crate::core::workload::DEFAULT_SEED)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
