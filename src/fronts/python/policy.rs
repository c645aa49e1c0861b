//! Lets a Python callable act as an order. In each round, the callable gets a `Queue` and a
//! `Cluster`, and returns a score for each waiting job. This module also defines `Entry`, the form
//! in which Python passes any policy.

use std::sync::{Arc, OnceLock};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;

use super::model::Model;
use super::work::Raised;
use crate::core::error::{Result, listed, quoted};
use crate::core::features::{Extra, Feature, Input, Origin, Schema};
use crate::core::model::VARIABLES;
use crate::core::policy::Admission;
use crate::core::policy::orders::{QueueCopy, QueueScorer};
use crate::core::workload::time::minutes;
use crate::core::workload::{Catalog, ExtraColumn, Request, Texts};
use crate::edges::input::raw_schema;
use crate::edges::table::Pair;
use crate::studies::replay::{PolicyReader, PolicySpec};

/// Returns one of a job's text fields.
type Name = for<'c> fn(&'c Catalog, &Request) -> &'c str;

const NAMES: [(&str, Name); 5] = [
    ("user", |catalog, job| catalog.users.get(job.user)),
    ("au", |catalog, job| catalog.aus.name(job.au)),
    ("name", |catalog, job| catalog.names.get(job.name)),
    ("qos", |catalog, job| catalog.qos.get(job.qos)),
    ("partition", |catalog, job| {
        catalog.partitions.get(job.partition)
    }),
];
const ID: &str = "job_id";

/// One policy of a call. `python/ares/_policies.py` creates it.
#[derive(FromPyObject)]
pub struct Entry {
    /// The policy as it is written on the command line, or the key under which its model or
    /// callable is registered.
    text: String,
    title: String,
    admission: Option<String>,
    parameters: Vec<(String, String)>,
    model: Option<Model>,
    score: Option<Py<PyAny>>,
    /// The features of an object with `predict`, in the order of its input matrix.
    features: Vec<String>,
    /// The extra columns of the trace that a callable reads.
    columns: Vec<String>,
}

/// The state that all the callables of one call share.
#[derive(Debug, Clone, Default)]
pub struct SharedState {
    pub raised: Raised,
    /// The ids of the jobs, which are set once the trace has been read.
    pub ids: Arc<OnceLock<Texts>>,
}

impl Entry {
    pub fn calls_python(&self) -> bool {
        self.score.is_some()
    }

    /// Registers the entry's model or callable with the reader, and returns the policy's
    /// specification.
    pub fn register(self, reader: &mut PolicyReader, shared: &SharedState) -> Result<PolicySpec> {
        let mut spec = PolicySpec {
            name: self.title,
            ..reader.parse(&self.text)?
        };
        spec.admission = self
            .admission
            .as_deref()
            .map(Admission::named)
            .transpose()?
            .or(spec.admission);
        spec.parameters.extend(
            self.parameters
                .into_iter()
                .map(|(name, value)| Pair { name, value }),
        );
        reader
            .models
            .extend(self.model.map(|model| (self.text.clone(), model.0)));
        if let Some(score) = self.score {
            let mut schema = raw_schema(&self.features)?;
            schema
                .extras
                .extend(self.columns.into_iter().map(|column| Extra {
                    column,
                    ..Extra::default()
                }));
            // The extra columns are read as categories, so that any content is accepted. Python
            // gets the original cells.
            schema
                .extras
                .iter_mut()
                .for_each(|extra| extra.levels = Some(Vec::new()));
            reader.outside.insert(
                self.text,
                Arc::new(Callable {
                    score,
                    schema: schema.into(),
                    shared: shared.clone(),
                    are_numeric: OnceLock::new(),
                }),
            );
        }
        Ok(spec)
    }
}

#[derive(Debug)]
struct Callable {
    /// The Python function, which returns one double for each job.
    score: Py<PyAny>,
    schema: Arc<Schema>,
    shared: SharedState,
    /// For each extra column of the schema, whether all its cells are numbers or missing.
    are_numeric: OnceLock<Vec<bool>>,
}

fn column_named<'c>(catalog: &'c Catalog, name: &str) -> Option<&'c ExtraColumn> {
    catalog.extras.iter().find(|column| column.name == name)
}

fn is_numeric(column: &ExtraColumn) -> bool {
    column
        .numbers
        .iter()
        .zip(&column.folded)
        .all(|(number, text)| !number.is_nan() || text.is_empty())
}

impl QueueScorer for Callable {
    fn extras(&self) -> &[Extra] {
        &self.schema.extras
    }

    fn score(&self, jobs: QueueCopy) -> Result<Vec<f64>> {
        let state = &jobs.cluster;
        let cluster = Cluster {
            now: minutes(state.elapsed()),
            capacity: state.capacity(),
            free: state.free(),
            used: state.capacity() - state.free(),
        };
        let are_numeric = self.are_numeric.get_or_init(|| {
            let columns = self
                .extras()
                .iter()
                .map(|extra| column_named(&state.catalog, &extra.column));
            columns
                .map(|column| column.is_some_and(is_numeric))
                .collect()
        });
        let queue = Queue {
            are_numeric: are_numeric.clone(),
            jobs,
            schema: self.schema.clone(),
            ids: self.shared.ids.clone(),
        };
        let scores = Python::attach(|py| {
            let returned = self.score.bind(py).call1((queue, cluster))?;
            let array = returned.extract::<PyReadonlyArray1<f64>>()?;
            Ok::<_, PyErr>(array.to_vec()?)
        });
        scores.map_err(|exception| self.shared.raised.keep(exception))
    }
}

/// The cluster at the start of a round.
#[pyclass(frozen, get_all, module = "ares")]
pub struct Cluster {
    /// Minutes since the first submission.
    now: f64,
    /// The total number of tokens.
    capacity: u32,
    /// The tokens that no job holds.
    free: u32,
    /// The tokens that running jobs hold.
    used: u32,
}

#[pymethods]
impl Cluster {
    fn __repr__(&self) -> String {
        format!(
            "Cluster(now={}, capacity={}, free={}, used={})",
            self.now, self.capacity, self.free, self.used
        )
    }
}

/// The waiting jobs, the oldest first. `queue["tokens"]` is a column as a NumPy array, and
/// `len(queue)` counts the jobs.
#[pyclass(frozen, mapping, module = "ares")]
pub struct Queue {
    jobs: QueueCopy,
    are_numeric: Vec<bool>,
    schema: Arc<Schema>,
    ids: Arc<OnceLock<Texts>>,
}

impl Queue {
    /// Returns, for each waiting job, an extra column and the index of the job's cell among that
    /// column's distinct values.
    fn cells(&self, extra: usize) -> impl Iterator<Item = (&ExtraColumn, usize)> {
        let column = column_named(
            &self.jobs.cluster.catalog,
            &self.schema.extras[extra].column,
        );
        self.jobs
            .requests
            .iter()
            .filter_map(move |job| Some((column?, column?.cells[job.row as usize] as usize)))
    }

    /// Returns an extra column as an array. The array has numbers if the column is numeric and
    /// `as_text` is false. Otherwise it has strings, with `None` for an empty cell.
    fn extra_column<'py>(
        &self,
        py: Python<'py>,
        extra: usize,
        as_text: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        if self.are_numeric[extra] && !as_text {
            return Ok(PyArray1::from_iter(
                py,
                self.cells(extra).map(|(column, cell)| column.numbers[cell]),
            )
            .into_any());
        }
        let texts = self
            .cells(extra)
            .map(|(column, cell)| (cell > 0).then(|| column.texts.get(cell as u32)));
        py.import("numpy")?
            .call_method1("array", (Vec::from_iter(texts), "object"))
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.jobs
            .inputs
            .chunks(Input::COUNT + self.schema.extras.len())
    }
}

#[pymethods]
impl Queue {
    fn __len__(&self) -> usize {
        self.jobs.requests.len()
    }

    /// The names of the columns.
    fn keys(&self) -> Vec<&str> {
        let extra_columns = self.schema.extras.iter().map(|extra| extra.column.as_str());
        VARIABLES
            .iter()
            .map(|(name, ..)| *name)
            .chain([ID])
            .chain(NAMES.map(|(name, _)| name))
            .chain(extra_columns)
            .collect()
    }

    fn __contains__(&self, name: &str) -> bool {
        self.keys().contains(&name)
    }

    fn __getitem__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let numbers = |of: &dyn Fn(&[f64]) -> f64| {
            Ok(PyArray1::from_iter(py, self.rows().map(of)).into_any())
        };
        if let Some((_, input, reading)) = VARIABLES.iter().find(|(known, ..)| *known == name) {
            return numbers(&|row| reading.of(input.of(row)));
        }
        if let Some(extra) = self
            .schema
            .extras
            .iter()
            .position(|extra| extra.column == name)
        {
            return self.extra_column(py, extra, false);
        }
        let jobs = self.jobs.requests.iter();
        let texts: Vec<&str> = match (
            NAMES.iter().find(|(known, _)| *known == name),
            self.ids.get(),
        ) {
            (Some((_, of)), _) => jobs
                .map(|job| of(&self.jobs.cluster.catalog, job))
                .collect(),
            (_, Some(ids)) if name == ID => jobs.map(|job| ids.get(job.row as usize)).collect(),
            _ => {
                let (name, known) = (quoted(name), listed(self.keys()));
                let advice = "a column of the trace's own needs ares.Policy(score, columns=[...])";
                return Err(PyKeyError::new_err(format!(
                    "the queue has no column {name}; it has {known}, and {advice}"
                )));
            }
        };
        py.import("numpy")?.call_method1("array", (texts,))
    }

    /// Returns the features for an object with `predict`, each as an array.
    fn _features<'py>(
        &self,
        py: Python<'py>,
        as_text: Vec<bool>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let column = |(feature, as_text): (&Feature, bool)| match feature.origin {
            Origin::Extra(extra) => self.extra_column(py, extra, as_text),
            _ => Ok(PyArray1::from_iter(py, self.rows().map(|row| feature.value(row))).into_any()),
        };
        self.schema
            .features
            .iter()
            .zip(as_text)
            .map(column)
            .collect()
    }

    fn __repr__(&self) -> String {
        format!("<Queue of {} jobs>", self.__len__())
    }
}
