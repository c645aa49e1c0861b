//! A policy as a service. `python/ares/_service.py` writes the messages and reads the replies.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use super::answer::{Call, spelled};
use super::frames::Given;
use super::policy::{Entry, Lent};
use super::work::exception;
use crate::core::error::{Error, Result};
use crate::studies::serve::{self, ServeSettings};

#[pyclass(frozen, module = "ares._native")]
pub struct Service {
    /// `None` once it is closed.
    service: Mutex<Option<serve::Service>>,
    #[pyo3(get)]
    warnings: Vec<String>,
}

fn start(policy: Entry, call: &Call) -> Result<Service> {
    let mut section = call.section()?;
    let settings = section.settings::<ServeSettings>()?.seed(call.seed);
    section.finish()?;
    let tables = call
        .frames
        .iter()
        .map(Given::source)
        .collect::<Result<Vec<_>>>()?;
    let mut reader = settings.reader()?;
    let spec = policy.enter(&mut reader, &Lent::default())?;
    let deployment = settings.deploy(&spec, reader, &tables)?;
    Ok(Service {
        warnings: spelled(deployment.warnings.clone()).collect(),
        service: Mutex::new(Some(serve::Service::start(deployment, &settings)?)),
    })
}

#[pymethods]
impl Service {
    #[new]
    fn new(py: Python, policy: Entry, call: Call) -> PyResult<Self> {
        py.detach(|| start(policy, &call)).map_err(exception)
    }

    fn reply(&self, py: Python, line: &str) -> PyResult<String> {
        let reply =
            py.detach(
                || match &mut *self.service.lock().unwrap_or_else(PoisonError::into_inner) {
                    Some(service) => service.reply_to(line.as_bytes()),
                    None => Err(Error::Usage("the service is closed".into())),
                },
            );
        reply.map_err(exception)
    }

    fn close(&self, py: Python) {
        py.detach(|| *self.service.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}
