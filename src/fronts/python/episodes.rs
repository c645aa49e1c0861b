//! The native class behind the Gymnasium environment `ares.SchedulingEnv`. It reads a trace once,
//! and steps one `Episode` of `studies::replay::episode` at a time.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::prelude::*;

use super::answer::{Call, spelled};
use super::frames::{Lists, TableInput, lists};
use super::work::{AresError, exception, in_parallel};
use crate::core::error::Error;
use crate::core::features::Input;
use crate::core::model::VARIABLES;
use crate::core::policy::Policy;
use crate::edges::output::Memory;
use crate::fronts::report::tables;
use crate::studies::replay::episode::Episode;
use crate::studies::replay::{PolicyReader, ReplaySettings, Replays, Run, Setup};

#[pyclass(frozen, module = "ares._native")]
pub struct Episodes {
    setup: Arc<Setup>,
    policy: Policy,
    /// The job features that the agent observes, as indices into [`VARIABLES`].
    seen: Vec<usize>,
    current: Mutex<Option<Episode>>,
    #[pyo3(get)]
    warnings: Vec<String>,
}

impl Episodes {
    fn with<T>(&self, work: impl FnOnce(&mut Episode) -> PyResult<T>) -> PyResult<T> {
        let mut current = self
            .current
            .try_lock()
            .map_err(|_| AresError::new_err("another thread uses this environment"))?;
        work(
            current
                .as_mut()
                .ok_or_else(|| AresError::new_err("no episode has begun; call reset() first"))?,
        )
    }

    fn finished(episode: &Episode) -> PyResult<Run> {
        episode
            .run()
            .ok_or_else(|| AresError::new_err("the episode is not over yet"))
    }
}

#[pymethods]
impl Episodes {
    /// Reads the trace. `policy` supplies everything except the order, which the agent chooses.
    #[new]
    fn new(
        py: Python,
        trace: TableInput,
        policy: String,
        features: Vec<String>,
        call: Call,
    ) -> PyResult<Self> {
        in_parallel(py, 1, || {
            let position = |name: &String| {
                let unknown = || Error::unknown("feature", name, VARIABLES.map(|(name, ..)| name));
                VARIABLES
                    .iter()
                    .position(|(known, ..)| known == name)
                    .ok_or_else(unknown)
            };
            let seen = features.iter().map(position).collect::<Result<_, _>>()?;
            let mut trace =
                trace.trace(&ReplaySettings::of_section(call.section()?)?, &call.frames)?;
            trace.keep_to_plain_pool();
            let Replays {
                setup,
                mut policies,
                warnings,
                ..
            } = Replays::prepare(
                &trace,
                &mut PolicyReader::new(&trace, Path::new(""))?,
                &[policy],
                &[],
            )?;
            if setup.trace.catalog.site.is_some() {
                return Err(Error::setting(
                    "the environment is one pool of tokens, and this is a site; %s asks for the \
                     pool",
                    &["capacity"],
                ));
            }
            let warnings = setup
                .read
                .warnings
                .iter()
                .cloned()
                .chain(spelled(warnings))
                .collect();
            Ok(Self {
                setup: setup.into(),
                policy: policies.swap_remove(0),
                seen,
                current: Mutex::default(),
                warnings,
            })
        })
    }

    /// Returns an independent copy that continues from the same moment.
    fn fork(&self) -> Self {
        Self {
            setup: self.setup.clone(),
            policy: self.policy.clone(),
            seen: self.seen.clone(),
            current: Mutex::new(self.current.lock().ok().and_then(|current| current.clone())),
            warnings: self.warnings.clone(),
        }
    }

    /// Returns the number of jobs in the trace and the cluster's capacity in tokens.
    fn size(&self) -> (usize, u32) {
        (
            self.setup.window.counted.len(),
            self.setup.trace.catalog.capacity,
        )
    }

    fn reset(&self, first: usize, count: usize) -> PyResult<()> {
        let episode = Episode::new(
            self.setup.clone(),
            &self.policy,
            first..first.saturating_add(count),
        )
        .map_err(exception)?;
        // A panic in an earlier episode may have poisoned the lock. That episode is replaced, so
        // the poison can be cleared.
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(episode);
        self.current.clear_poison();
        Ok(())
    }

    fn pick(&self, place: usize) -> PyResult<f64> {
        self.with(|episode| episode.pick(place).map_err(exception))
    }

    /// Returns the features of the `places` oldest waiting jobs (flattened, and padded with zeros),
    /// the free tokens, and the number of jobs that can be picked.
    fn observe<'py>(
        &self,
        py: Python<'py>,
        places: usize,
    ) -> PyResult<(Bound<'py, PyArray1<f32>>, u32, usize)> {
        self.with(|episode| {
            let jobs = episode.oldest(places);
            let variables = || self.seen.iter().map(|&index| VARIABLES[index]);
            let rows = jobs.inputs.chunks(Input::COUNT);
            let mut values = Vec::from_iter(rows.flat_map(|row| {
                variables().map(|(_, input, reading)| reading.of(input.of(row)) as f32)
            }));
            values.resize(places * self.seen.len(), 0.0);
            Ok((
                PyArray1::from_vec(py, values),
                episode.free,
                episode.waiting(),
            ))
        })
    }

    /// Returns the metrics of the finished episode as JSON.
    fn figures(&self) -> PyResult<String> {
        self.with(|episode| Ok(serde_json::json!(Self::finished(episode)?).to_string()))
    }

    fn jobs(&self, py: Python) -> PyResult<Lists> {
        self.with(|episode| {
            let runs = [Self::finished(episode)?];
            lists(
                py,
                tables::schedules(&Memory, &self.setup, episode.workload(), &runs)
                    .map_err(exception)?,
            )
        })
    }
}
