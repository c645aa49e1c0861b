//! A model, and its ways in and out.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;

use super::work::{exception, in_parallel};
use crate::core::error::Error;
use crate::core::model;
use crate::core::workload::DEFAULT_SEED;
use crate::edges::input::Source;
use crate::edges::model_file::check_model_name;
use crate::edges::onnx::{self, ImportSettings};
use crate::edges::output::{Destination, Staged};
use crate::fronts::report::{pages, tables, terminal};
use crate::studies::vectors::Vectors;

#[pyclass(frozen, from_py_object, module = "ares._native")]
#[derive(Clone)]
pub struct Model(pub Arc<model::Model>);

#[derive(FromPyObject)]
pub enum File {
    Content(pyo3::pybacked::PyBackedBytes),
    Path(PathBuf),
}

impl File {
    fn source(&self) -> Result<Source, Error> {
        match self {
            Self::Content(bytes) => Ok(Source::from_bytes("the model", bytes)),
            Self::Path(path) => Source::open(path),
        }
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python, file: File) -> PyResult<Self> {
        py.detach(|| model::Model::read(&file.source()?))
            .map(|model| Self(model.into()))
            .map_err(exception)
    }

    /// With any warning.
    #[staticmethod]
    fn from_onnx(
        py: Python,
        file: File,
        features: Vec<String>,
        higher_is_urgent: bool,
    ) -> PyResult<(Self, Option<String>)> {
        in_parallel(py, 1, || {
            onnx::import(
                &file.source()?,
                &ImportSettings {
                    features,
                    higher_is_urgent,
                },
            )
        })
        .map(|(model, warning)| (Self(model.into()), warning))
    }

    fn to_bytes(&self, py: Python) -> PyResult<Vec<u8>> {
        py.detach(|| self.0.to_bytes()).map_err(exception)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| {
            check_model_name(&path)?;
            Destination::check(&path)?
                .staged_with(&self.0.to_bytes()?)?
                .commit()
        })
        .map_err(exception)
    }

    fn export(&self, py: Python, path: PathBuf, vectors: Option<PathBuf>) -> PyResult<()> {
        let files = in_parallel(py, 0, || {
            onnx::check_name(&path)?;
            let (file, exported) = (Destination::check(&path)?, onnx::export(&self.0)?);
            let mut files = vec![file.staged_with(&exported.bytes)?];
            if let Some(path) = vectors {
                let vectors = Vectors::of(&self.0, &exported.inputs, DEFAULT_SEED)?;
                files.push(tables::vectors(
                    &Destination::check(&path)?,
                    &exported.inputs,
                    &vectors,
                )?);
            }
            Ok(files)
        })?;
        Staged::commit_all(files).map_err(exception)
    }

    fn formula(&self) -> Option<String> {
        self.0.formula()
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        let fingerprint = Source::from_bytes("", self.to_bytes(py)?)
            .fingerprint()
            .map_err(exception)?;
        Ok(terminal::render(
            &pages::model::document(
                &self.0,
                &fingerprint,
                Some(crate::edges::model_file::FORMAT_VERSION),
            )
            .0,
            false,
            &[],
        ))
    }
}
