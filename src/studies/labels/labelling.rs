//! Carries out `ares label`. It applies the label rules to a table of jobs, or to waiting jobs that
//! are sampled from a replay of a trace.

use std::path::{Path, PathBuf};

use ndarray::Array2;
use serde::Deserialize;

use super::LabelRules;
use crate::core::error::{Error, Result};
use crate::core::features::{Input, Needs};
use crate::core::workload::Texts;
use crate::edges::input::JobTable;
use crate::edges::table::{Field, Pair, ReadSummary, Source, Table};
use crate::studies::replay::snapshot::{round_at, sample_to_label};
use crate::studies::replay::{Moment, PolicyReader, Replays, TraceFile};

const DEFAULT_SAMPLES: u32 = 2000;
const MOST_SAMPLES: u32 = 1_000_000;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct LabelSettings {
    /// A file that changes the default rules.
    pub rules: Option<PathBuf>,
    pub weight: Vec<Pair>,
    pub samples: Option<u32>,
    /// If set, the whole queue of the first round from this time on is labelled instead of a
    /// sample.
    pub at: Option<Moment>,
    /// The policy that a trace is replayed under.
    pub policy: Option<String>,
}

pub enum LabelledJobs {
    Table(Box<(Table, JobTable)>),
    Sampled {
        replays: Box<Replays>,
        ids: Texts,
        inputs: Array2<f64>,
    },
}

pub struct Labelling {
    pub rules: LabelRules,
    pub jobs: LabelledJobs,
    /// Each job's group, counted from 0, and its priority.
    pub labels: Vec<(usize, f64)>,
    /// Every file that was read apart from the file of jobs.
    pub sources: Vec<Source>,
}

impl LabelledJobs {
    pub fn inputs(&self) -> &Array2<f64> {
        match self {
            Self::Table(table) => &table.1.inputs,
            Self::Sampled { inputs, .. } => inputs,
        }
    }

    pub fn read(&self) -> &ReadSummary {
        match self {
            Self::Table(table) => &table.1.read,
            Self::Sampled { replays, .. } => &replays.setup.read,
        }
    }
}

impl LabelSettings {
    pub fn label(&self, jobs: &TraceFile) -> Result<Labelling> {
        if self
            .samples
            .is_some_and(|samples| self.at.is_some() || !(1..=MOST_SAMPLES).contains(&samples))
        {
            return Err(Error::setting(
                format!("%s must be from 1 to {MOST_SAMPLES}, and does not go with %s"),
                &["samples", "at"],
            ));
        }
        let mut sources = Vec::from_iter(self.rules.as_deref().map(Source::open).transpose()?);
        let rules = LabelRules::read(sources.first(), &self.weight)?;
        let table = Table::open(&jobs.source, &jobs.settings.table)?;
        let jobs = if table.is_trace() && !table.has(Field::Quota) {
            self.sample(jobs, &mut sources)?
        } else {
            let needs = Needs {
                inputs: Input::STANDARD.into(),
                ..Needs::default()
            };
            let rows = JobTable::read(&table, &needs)?;
            LabelledJobs::Table(Box::new((table, rows)))
        };
        let rows = jobs
            .inputs()
            .rows()
            .into_iter()
            .filter_map(|row| row.to_slice());
        let labels = rows.map(|row| rules.label(row)).collect();
        Ok(Labelling {
            rules,
            jobs,
            labels,
            sources,
        })
    }

    fn sample(&self, trace: &TraceFile, sources: &mut Vec<Source>) -> Result<LabelledJobs> {
        let mut reader = PolicyReader::new(trace, Path::new(""))?;
        let replays = Replays::prepare(trace, &mut reader, self.policy.as_slice(), &[])?;
        sources.append(&mut reader.sources);
        let (setup, replay) = (&replays.setup, replays.baseline());
        let states = match &self.at {
            Some(at) => round_at(&replay, setup.time_of(at)?, &[])?.2,
            None => sample_to_label(
                &replay,
                self.samples.unwrap_or(DEFAULT_SAMPLES) as usize,
                trace.seed,
            )?,
        };
        let ids = states.marked_ids(setup);
        Ok(LabelledJobs::Sampled {
            replays: Box::new(replays),
            ids,
            inputs: states.inputs,
        })
    }
}
