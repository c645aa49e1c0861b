//! The native class behind `ares.Model`. It loads, imports, saves and exports a model, and scores
//! tables with it.

use std::path::PathBuf;
use std::sync::Arc;

use numpy::PyArray1;
use pyo3::prelude::*;

use super::answer::Call;
use super::fitted::Fitted;
use super::forest::Nodes;
use super::frames::TableInput;
use super::work::{exception, in_parallel};
use crate::core::error::Error;
use crate::core::model;
use crate::studies::prediction::Prediction;

use crate::edges::input::JobTable;
use crate::edges::model_file::check_model_name;
use crate::edges::onnx::{self, ImportSettings};
use crate::edges::output::{Destination, Staged};
use crate::edges::table::{RowStatus, Source, Table};
use crate::fronts::report::{pages, tables, terminal};
use crate::studies::vectors::Vectors;

#[pyclass(frozen, from_py_object, module = "ares._native")]
#[derive(Clone)]
pub struct Model(pub Arc<model::Model>);

/// A model file, given by its content or its path.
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

/// Returns one value for each row of the table: the job's entry in `values`, or `gap` for a row
/// that was skipped.
fn for_every_row<T: Clone>(
    table: &Table,
    jobs: &JobTable,
    values: Vec<T>,
    gap: T,
) -> Result<Vec<T>, Error> {
    let (mut of_jobs, mut all) = (jobs.lines.iter().zip(values).peekable(), Vec::new());
    table.read(|row| {
        let of_job = of_jobs.next_if(|(line, _)| **line == row.line());
        all.push(of_job.map_or_else(|| gap.clone(), |(_, value)| value));
        Ok(RowStatus::Used)
    })?;
    Ok(all)
}

/// Returns the warnings about scoring these jobs with the model, including any skipped rows.
pub fn warnings_of(model: &model::Model, jobs: JobTable) -> Vec<String> {
    let skipped = (!jobs.read.skipped.is_empty()).then(|| jobs.read.sentence());
    jobs.read
        .warnings
        .into_iter()
        .chain(skipped)
        .chain(model.warning_about_scores())
        .collect()
}

impl Model {
    fn trained_trees(&self) -> Result<&model::Trees, Error> {
        self.0.trained_trees().ok_or_else(|| {
            Error::Usage(
                "this needs trees that Ares has trained; explain an imported model through its \
             source"
                    .into(),
            )
        })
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

    /// Imports an ONNX tree ensemble. Returns the model and any warning.
    #[staticmethod]
    fn from_onnx(
        py: Python,
        file: File,
        features: Vec<String>,
        higher_is_urgent: bool,
        check: Option<TableInput>,
    ) -> PyResult<(Self, Option<String>)> {
        in_parallel(py, 1, || {
            let check = check.as_ref().map(TableInput::source).transpose()?;
            let imported = onnx::import(
                &file.source()?,
                &ImportSettings {
                    check,
                    features,
                    higher_is_urgent,
                },
            )?;
            Ok((Self(imported.model.into()), imported.warning))
        })
    }

    #[staticmethod]
    fn from_fitted(py: Python, fitted: Fitted) -> PyResult<Self> {
        in_parallel(py, 1, || fitted.into_model()).map(|model| Self(model.into()))
    }

    /// Returns the priority of each row (NaN for a skipped row), and the warnings.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        jobs: TableInput,
        call: Call,
    ) -> PyResult<(Bound<'py, PyArray1<f64>>, Vec<String>)> {
        let (priorities, warnings) = in_parallel(py, call.threads, || {
            let table = Table::open(&jobs.source()?, &call.table_settings()?)?;
            let prediction = Prediction::of(&self.0, &table, false)?;
            let priorities =
                for_every_row(&table, &prediction.jobs, prediction.priorities(), f64::NAN)?;
            Ok((priorities, warnings_of(&self.0, prediction.jobs)))
        })?;
        Ok((PyArray1::from_vec(py, priorities), warnings))
    }

    /// Returns the tree nodes of a model that Ares has trained.
    fn nodes<'py>(&self, py: Python<'py>) -> PyResult<Nodes<'py>> {
        self.trained_trees()
            .map(|trees| Nodes::of(py, &trees.ensemble))
            .map_err(exception)
    }

    /// Returns the names of the encoded columns that the trees split on, and each row's values.
    fn encode(
        &self,
        py: Python,
        jobs: TableInput,
        call: Call,
    ) -> PyResult<(Vec<String>, Vec<Vec<f64>>)> {
        in_parallel(py, 1, || {
            let schema = &self.trained_trees()?.schema;
            let table = Table::open(&jobs.source()?, &call.table_settings()?)?;
            let jobs = JobTable::read(&table, &self.0.needs(false))?;
            let encoded = schema.encode_all(&jobs.inputs);
            let rows = Vec::from_iter(encoded.rows().into_iter().map(|row| row.to_vec()));
            Ok((
                schema.column_names(),
                for_every_row(&table, &jobs, rows, vec![f64::NAN; schema.width()])?,
            ))
        })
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

    fn export(
        &self,
        py: Python,
        path: PathBuf,
        vectors: Option<PathBuf>,
        seed: u64,
    ) -> PyResult<Option<String>> {
        let files = in_parallel(py, 0, || {
            onnx::check_name(&path)?;
            let (file, exported) = (Destination::check(&path)?, onnx::export(&self.0)?);
            let mut files = vec![file.staged_with(&exported.bytes)?];
            if let Some(path) = vectors {
                let vectors = Vectors::of(&self.0, &exported.inputs, seed)?;
                files.push(tables::vectors(
                    &Destination::check(&path)?,
                    &exported.inputs,
                    &vectors,
                )?);
            }
            Ok(files)
        })?;
        Staged::commit_all(files)
            .map(|()| self.0.objection())
            .map_err(exception)
    }

    fn formula(&self) -> Option<String> {
        self.0.formula()
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        let fingerprint = Source::from_bytes("", self.to_bytes(py)?)
            .fingerprint()
            .map_err(exception)?;
        let version = Some(crate::edges::model_file::FORMAT_VERSION);
        let (document, _) = pages::model::document(&self.0, &fingerprint, version);
        Ok(terminal::render(&document, false, &[]))
    }
}
