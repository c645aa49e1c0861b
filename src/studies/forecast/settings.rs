//! The settings of a forecast, as users write them. They are checked here and turned into the
//! `Subject` of the forecast.

use std::path::PathBuf;

use serde::Deserialize;

use super::{HypotheticalJob, Subject};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::site::Tres;
use crate::core::workload::time::{DAY, MINUTE, Span, round_from, round_millis};
use crate::edges::slurm::tres::amount;
use crate::edges::table::cell::duration;
use crate::studies::replay::{Moment, ReplaySettings};

const DEFAULT_SINCE: Span = Span(14 * DAY);
const MOST_DRAWS: u32 = 10_000;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ForecastSettings {
    /// `None` means the live cluster that this machine belongs to.
    pub site: Option<PathBuf>,
    pub job: Vec<String>,
    pub user: Option<String>,
    #[serde(alias = "now")]
    pub at: Option<Moment>,
    pub history: Option<PathBuf>,
    pub since: Option<Span>,
    pub draws: Option<u32>,
    #[serde(skip)]
    pub new_job: NewJob,
    #[serde(skip)]
    pub seed: u64,
    #[serde(skip)]
    pub replay: ReplaySettings,
}

/// The settings of a hypothetical job. They describe a job only if `time` is set.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct NewJob {
    pub time: Option<String>,
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    pub gpus: Option<String>,
    pub mem: Option<String>,
    pub constraint: Option<String>,
    pub exclusive: bool,
    pub partition: Vec<String>,
    pub account: Option<String>,
    pub job_qos: Option<String>,
}

fn parsed<T>(
    setting: &'static str,
    text: &str,
    expected: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<T> {
    parse(text).ok_or_else(|| {
        Error::setting(
            format!("%s expects {expected}, found {}", quoted(text)),
            &[setting],
        )
    })
}

fn time_limit(text: &str) -> Option<Span> {
    let time = duration::slurm(text)
        .map(round_millis)
        .or_else(|| text.parse().ok().map(|Span(time)| time));
    time.filter(|time| (1..=limits::RUN_TIME).contains(time))
        .map(|time| Span(round_from(time, 0, MINUTE)))
}

fn gpus(text: &str) -> Option<(String, u32)> {
    let (kind, count) = text.rsplit_once(':').unwrap_or(("", text));
    count.parse().ok().map(|count| (kind.into(), count))
}

fn memory(text: &str) -> Option<u64> {
    amount(&Tres::Memory, text.trim_end_matches(['B', 'b']))
}

impl ForecastSettings {
    pub(super) fn since(&self) -> Span {
        self.since.unwrap_or(DEFAULT_SINCE)
    }

    fn check(&self) -> Result<()> {
        let (job, is_new) = (&self.new_job, self.new_job.time.is_some());
        let lacks_qos_file = self
            .replay
            .policy
            .qos
            .as_ref()
            .is_some_and(|file| !file.exists());
        let faults: [(bool, String, &[&'static str]); 8] = [
            (
                !self.replay.table.filters.is_empty(),
                "a forecast needs every job; %s and %s narrow what it shows, in place of %s".into(),
                &["job", "user", "where"],
            ),
            (
                is_new && lacks_qos_file,
                "%s names a file of sacctmgr's, and there is no such file; the job's own QOS is %s"
                    .into(),
                &["qos", "job-qos"],
            ),
            (
                !is_new && *job != NewJob::default(),
                "a job that is not yet submitted needs %s".into(),
                &["time"],
            ),
            (
                is_new && !self.job.is_empty(),
                "give either %s or %s".into(),
                &["job", "time"],
            ),
            (
                job.cpus == Some(0) || job.nodes == Some(0),
                "%s and %s must be at least 1".into(),
                &["cpus", "nodes"],
            ),
            (
                self.site.is_none() && self.at.is_some(),
                "%s needs a site".into(),
                &["at"],
            ),
            (
                self.site.is_some() && self.since.is_some(),
                "%s is only for the live cluster".into(),
                &["since"],
            ),
            (
                self.draws
                    .is_some_and(|draws| !(1..=MOST_DRAWS).contains(&draws)),
                format!("%s must be from 1 to {MOST_DRAWS}"),
                &["draws"],
            ),
        ];
        let fault = faults.into_iter().find(|(holds, ..)| *holds);
        fault.map_or(Ok(()), |(_, problem, settings)| {
            Err(Error::setting(problem, settings))
        })
    }

    pub(super) fn subject(&self) -> Result<Subject> {
        self.check()?;
        let job = self.new_job.clone();
        let Some(time) = &job.time else {
            let ids = self
                .job
                .iter()
                .flat_map(|list| list.split(','))
                .map(String::from);
            return Ok(Subject::Pending {
                ids: ids.collect(),
                user: self.user.clone(),
            });
        };
        let gpus = job.gpus.map(|text| {
            parsed(
                "gpus",
                &text,
                "a number, or a type and a number such as a100:4",
                gpus,
            )
        });
        let (gpu_type, gpus) = gpus.transpose()?.unwrap_or_default();
        let memory = job
            .mem
            .map(|text| parsed("mem", &text, "a size such as 64G, or megabytes", memory));
        let caller = || {
            std::env::var("USER")
                .or_else(|_| std::env::var("LOGNAME"))
                .ok()
        };
        Ok(Subject::HypotheticalJob(HypotheticalJob {
            time: parsed(
                "time",
                time,
                "a time such as 8h, 90 (minutes), 8:00:00 or 2-0",
                time_limit,
            )?,
            cpus: job.cpus,
            nodes: job.nodes,
            gpus,
            gpu_type,
            memory: memory.transpose()?,
            constraint: job.constraint.unwrap_or_default(),
            is_exclusive: job.exclusive,
            partitions: job
                .partition
                .iter()
                .flat_map(|list| list.split(','))
                .map(String::from)
                .collect(),
            user: self.user.clone().or_else(caller).unwrap_or_default(),
            account: job.account,
            qos: job.job_qos,
        }))
    }
}
