//! Compares policies on sampled windows that each have a fixed number of jobs, as published
//! comparisons do. A policy's metrics are its means over the windows.

use std::fmt;
use std::str::FromStr;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Replays;
use super::fidelity::Fidelity;
use super::filling::unsplit_gain;
use super::run::{Run, each, verify};
use super::setup::Setup;
use crate::core::error::{Error, Result, quoted};
use crate::core::keyword::serde_as_text;
use crate::core::limits;
use crate::core::message::Message;
use crate::core::policy::{Policy, Rules};
use crate::core::replay::Replay;
use crate::core::stats::mean;
use crate::core::workload::time::Millis;
use crate::core::workload::{Window, Workload};
use crate::studies::verdict::metrics::METRICS;
use crate::studies::verdict::{Estimate, Evidence, Judgement, Sample};

const USUAL_JOBS: usize = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct SampleSettings {
    pub sample: Option<SampleSize>,
    /// The position of each window's first job among the jobs read, counted from 0.
    pub sample_at: Vec<u32>,
}

/// The number of windows and of jobs in each, written as `WINDOWSxJOBS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SampleSize {
    windows: usize,
    jobs: usize,
}

impl FromStr for SampleSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text
            .trim()
            .split_once(['x', 'X'])
            .and_then(|(windows, jobs)| windows.parse().ok().zip(jobs.parse().ok()));
        let size = size.filter(|&(windows, jobs)| {
            (1..=limits::SAMPLED_WINDOWS).contains(&windows) && jobs > 0
        });
        size.map(|(windows, jobs)| Self { windows, jobs })
            .ok_or_else(|| {
                let most = limits::SAMPLED_WINDOWS;
                format!(
                    "expected 1 to {most} windows times their jobs, as in 10x1024, found {}",
                    quoted(text)
                )
            })
    }
}

impl fmt::Display for SampleSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.windows, self.jobs)
    }
}

serde_as_text!(SampleSize);

/// The windows that were chosen from a trace.
pub struct Sampling<'t> {
    setup: &'t Setup,
    /// The position of each window's first job.
    pub firsts: Vec<usize>,
    pub jobs: usize,
    warmup: Millis,
}

/// The result of one policy on all the windows.
pub struct SampledRun {
    pub policy: String,
    /// The evidence has one sample for each window.
    pub evidence: Evidence,
    /// The JSON of a `Run` with each metric replaced by its mean, plus the metrics of each window.
    pub json: Value,
    pub judgement: Option<Judgement>,
    pub warnings: Vec<Message>,
}

/// The results of several policies on the same sampled windows.
pub struct Sampled<'t> {
    pub sampling: Sampling<'t>,
    pub runs: Vec<SampledRun>,
    pub warnings: Vec<Message>,
}

impl SampleSettings {
    /// Draws the windows and compares the policies on them. With `checks`, every schedule is
    /// verified.
    pub fn compare<'t>(
        &self,
        replays: &'t Replays,
        checks: bool,
        seed: u64,
    ) -> Result<Sampled<'t>> {
        let Replays {
            setup, policies, ..
        } = replays;
        let sampling = self.draw(setup, &setup.window, setup.warmup.unwrap_or(0), seed)?;
        let fidelity = (policies.len() > 1)
            .then(|| replays.fidelity(setup.workload(), &[]))
            .transpose()?
            .flatten();
        let runs = sampling.compare(policies, setup.rules, checks, fidelity.as_ref())?;
        let of_runs = runs.iter().flat_map(|run| run.warnings.clone());
        let mut warnings = Vec::from_iter(of_runs.chain(sampling.overlap_warning()));
        let with_rounds = policies.iter().filter(|_| setup.rules.round > 0);
        warnings.extend(
            with_rounds
                .filter_map(|policy| unsplit_gain(&policies[0], policy))
                .map(Message::from),
        );
        Ok(Sampled {
            sampling,
            runs,
            warnings,
        })
    }

    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }

    pub fn or(self, other: Self) -> Self {
        let sample_at = if self.sample_at.is_empty() {
            other.sample_at
        } else {
            self.sample_at
        };
        Self {
            sample: self.sample.or(other.sample),
            sample_at,
        }
    }

    /// Chooses the windows among the counted jobs of `within`. Random windows only overlap if there
    /// are too few jobs to avoid it.
    pub fn draw<'t>(
        &self,
        setup: &'t Setup,
        within: &Window,
        warmup: Millis,
        seed: u64,
    ) -> Result<Sampling<'t>> {
        let given = Vec::from_iter(self.sample_at.iter().map(|&first| first as usize));
        let SampleSize { windows, jobs } = self.sample.unwrap_or(SampleSize {
            windows: given.len(),
            jobs: USUAL_JOBS,
        });
        if !given.is_empty() && (given.len() != windows || windows > limits::SAMPLED_WINDOWS) {
            let text = format!(
                "%s needs one job for each window of %s, and at most {}",
                limits::SAMPLED_WINDOWS
            );
            return Err(Error::setting(text, &["sample-at", "sample"]));
        }
        let distinct = std::collections::BTreeSet::from_iter(&given);
        if distinct.len() < given.len() {
            return Err(Error::setting(
                "%s names a job twice, and a window can only count once",
                &["sample-at"],
            ));
        }
        let (from, count) = (within.counted.start, within.counted.len());
        let Some(last) = count.checked_sub(jobs).map(|spare| from + spare) else {
            let text = format!(
                "a window of {jobs} jobs is more than the {count} that there are; lower it with %s"
            );
            return Err(Error::unsuitable(Message::new(text, &["sample"])));
        };
        if let Some(first) = given.iter().find(|first| !(from..=last).contains(first)) {
            let text = format!(
                "a window of {jobs} jobs can begin at the jobs {from} to {last}, and %s has \
                 {first}"
            );
            return Err(Error::unsuitable(Message::new(text, &["sample-at"])));
        }
        let (mut random, step) = (
            ChaCha8Rng::seed_from_u64(seed),
            if windows * jobs <= count { jobs } else { 0 },
        );
        let mut drawn = Vec::from_iter(
            (0..windows).map(|_| random.random_range(from..=last - (windows - 1) * step)),
        );
        drawn.sort_unstable();
        drawn
            .iter_mut()
            .enumerate()
            .for_each(|(place, first)| *first += place * step);
        // A short trace has few possible windows, so the same one may have been drawn twice.
        drawn.dedup();
        Ok(Sampling {
            setup,
            firsts: if given.is_empty() { drawn } else { given },
            jobs,
            warmup,
        })
    }
}

impl Sampling<'_> {
    pub fn overlap_warning(&self) -> Option<Message> {
        let mut firsts = self.firsts.clone();
        firsts.sort_unstable();
        let overlaps = firsts.windows(2).any(|pair| pair[1] - pair[0] < self.jobs);
        overlaps.then(|| {
            "some windows overlap, so the intervals are too narrow"
                .to_owned()
                .into()
        })
    }

    /// The workload of the window that begins at job `first`. Orders see the submission times as
    /// the file has them, as they do in the simulators behind published tables.
    fn workload(&self, first: usize) -> Workload<'_> {
        let opens = self.setup.trace.requests[first]
            .submit
            .saturating_sub(self.warmup);
        let mut window = self
            .setup
            .trace
            .window_from(opens, first..first + self.jobs);
        if self.warmup == 0 && window.opens.is_none() {
            window.warm_from = first;
        }
        Workload {
            clock_zero: Some(self.setup.trace.clock_zero),
            ..self.setup.trace.workload(&window)
        }
    }

    pub fn run(&self, policy: &Policy, rules: Rules, checks: bool) -> Result<SampledRun> {
        let windows = each(&self.firsts, self.jobs, |&first| {
            let replay = Replay::new(self.workload(first), policy, rules);
            let run = Run::of(&replay)?;
            if checks && !policy.is_recorded() {
                verify(&replay, &run.schedule)?;
            }
            // Each window has different users and groups, so the lists of those cannot be averaged.
            let mut metrics_json = json!(run);
            metrics_json
                .as_object_mut()
                .into_iter()
                .for_each(|metrics_json| metrics_json.retain(|_, value| !value.is_array()));
            // Each window has different users, so the verdict names no group that pays or gains.
            let sample = Sample {
                groups: Default::default(),
                ..Sample::of(&run.metrics, self.setup.trace.catalog.capacity)
            };
            Ok((sample, (metrics_json, run.warnings())))
        })?;
        let (samples, (mut metrics_json, warnings)): (Vec<_>, (Vec<_>, Vec<_>)) =
            windows.into_iter().unzip();
        let mut json = mean_of(metrics_json.iter().collect());
        for (window, &first) in metrics_json.iter_mut().zip(&self.firsts) {
            window["first_job"] = first.into();
        }
        let interval = |metric: usize| {
            Some((
                METRICS[metric].key,
                json!(Estimate::of_metric(&samples, metric)?.interval()?),
            ))
        };
        (json["intervals"], json["windows"]) = (
            (0..METRICS.len()).filter_map(interval).collect(),
            metrics_json.into(),
        );
        let warnings = warnings
            .into_iter()
            .max_by_key(Vec::len)
            .unwrap_or_default();
        let mut evidence = Evidence::of_windows(samples);
        for &first in &self.firsts {
            if evidence.objection.is_none() {
                evidence.objection =
                    self.setup
                        .objection_to(&Replay::new(self.workload(first), policy, rules))?;
            }
        }
        Ok(SampledRun {
            policy: policy.name.clone(),
            evidence,
            json,
            judgement: None,
            warnings,
        })
    }

    /// Runs every policy, and judges each simulated policy against the first simulated one.
    pub fn compare(
        &self,
        policies: &[Policy],
        rules: Rules,
        checks: bool,
        fidelity: Option<&Fidelity>,
    ) -> Result<Vec<SampledRun>> {
        let mut runs = policies
            .iter()
            .map(|policy| self.run(policy, rules, checks))
            .collect::<Result<Vec<_>>>()?;
        let replayed = Vec::from_iter((0..runs.len()).filter(|&at| !policies[at].is_recorded()));
        for &at in replayed.iter().skip(1) {
            runs[at].judgement = Some(Judgement::of(
                &runs[replayed[0]].evidence,
                &runs[at].evidence,
                fidelity.is_some_and(Fidelity::is_far),
            ));
        }
        Ok(runs)
    }
}

/// Averages JSON values of the same shape. Each number becomes its mean over the values that have
/// it.
fn mean_of(mut values: Vec<&Value>) -> Value {
    values.retain(|value| !value.is_null());
    match values.first() {
        Some(Value::Number(_)) => json!(mean(values.iter().filter_map(|value| value.as_f64()))),
        Some(Value::Object(fields)) => fields
            .keys()
            .map(|key| {
                (
                    key,
                    mean_of(values.iter().map(|value| &value[key]).collect()),
                )
            })
            .collect(),
        first => first.map_or(Value::Null, |&first| first.clone()),
    }
}
