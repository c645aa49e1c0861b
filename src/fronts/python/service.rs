//! The native class behind `ares.Service`. It takes and returns the JSON lines of `ares serve`,
//! which `python/ares/_service.py` writes and parses.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use super::answer::{Call, spelled};
use super::frames::TableInput;
use super::policy::{Entry, SharedState};
use super::work::exception;
use crate::core::error::{Error, Result};
use crate::studies::serve::{self, ServeSettings};

#[pyclass(frozen, module = "ares._native")]
pub struct Service {
    /// The running service, or `None` once it has been closed.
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
        .map(TableInput::source)
        .collect::<Result<Vec<_>>>()?;
    let mut reader = settings.reader()?;
    let spec = policy.register(&mut reader, &SharedState::default())?;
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
        let reply = py.detach(|| {
            let mut service = self.service.lock().unwrap_or_else(PoisonError::into_inner);
            match &mut *service {
                Some(service) => service.reply_to(line.as_bytes()),
                None => Err(Error::Usage("the service is closed".into())),
            }
        });
        reply.map_err(exception)
    }

    fn close(&self, py: Python) {
        py.detach(|| *self.service.lock().unwrap_or_else(PoisonError::into_inner) = None);
    }
}
