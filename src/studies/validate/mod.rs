//! Compares the waits in a replay with the recorded waits, for `ares validate`. It also lists the
//! likely causes of any difference: `record` finds those that the record itself shows, and `causes`
//! finds the others, such as missing inputs.

mod causes;
mod record;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::replay::fidelity::{Agreement, Closeness, Fidelity, Wait, waits};
use super::replay::{PolicyReader, Replays, Run, SideFiles, TraceFile};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::stats::ratio;
use crate::core::workload::time::{DAY, HOUR, MINUTE, Millis, WEEK, seconds};
use crate::edges::table::Source;

/// The agreement between the replayed and the recorded waits in one partition.
#[derive(Debug, Clone, Serialize)]
pub struct OfPartition {
    pub partition: String,
    pub verdict: Closeness,
    #[serde(flatten)]
    pub wait: Agreement,
}

/// The agreement for the jobs that joined the queue in one period.
#[derive(Debug, Clone, Serialize)]
pub struct OfPeriod {
    pub from_s: f64,
    pub until_s: f64,
    #[serde(flatten)]
    pub wait: Agreement,
}

/// The error in the mean wait over periods of two weeks. Published simulators report this metric.
#[derive(Debug, Clone, Serialize)]
pub struct TwoWeekError {
    pub periods: usize,
    pub mean_abs_error_min: f64,
    /// The error divided by the mean of the periods' recorded waits.
    pub share: Option<f64>,
}

impl TwoWeekError {
    /// Returns `None` for fewer than two periods.
    fn of(periods: &[Agreement]) -> Option<Self> {
        // Each period is weighted by its number of jobs, so that a few old jobs at the start of a
        // dump do not dominate the result.
        let weighted_mean = |value: fn(&Agreement) -> f64| {
            let weighted_sum: f64 = periods
                .iter()
                .map(|wait| wait.jobs as f64 * value(wait))
                .sum();
            let jobs: f64 = periods.iter().map(|wait| wait.jobs as f64).sum();
            ratio(weighted_sum, jobs)
        };
        let error = weighted_mean(|wait| (wait.replayed_mean_min - wait.recorded_mean_min).abs())?;
        let recorded = weighted_mean(|wait| wait.recorded_mean_min)?;
        (periods.len() > 1).then(|| Self {
            periods: periods.len(),
            mean_abs_error_min: error,
            share: ratio(error, recorded),
        })
    }
}

#[derive(Serialize)]
pub struct Validation {
    #[serde(flatten)]
    pub fidelity: Fidelity,
    /// The partitions with the most jobs come first. The list is empty if the trace names no
    /// partitions.
    pub by_partition: Vec<OfPartition>,
    pub over_time: Vec<OfPeriod>,
    pub two_week_error: Option<TwoWeekError>,
    /// The likely causes of the differences, most likely first. If the replay is close to the
    /// record, only the causes that the record itself shows are listed.
    #[serde(skip)]
    pub causes: Vec<Message>,
    #[serde(skip)]
    pub waits: Vec<Wait>,
    #[serde(skip)]
    pub run: Run,
}

/// A trace, prepared for a replay under the policy that represents its real scheduler.
pub struct Validator {
    pub replays: Replays,
    /// The files that were read in addition to the trace.
    pub sources: Vec<Source>,
    side: SideFiles,
    trace: TraceFile,
    is_policy_given: bool,
}

impl Validator {
    pub fn prepare(trace: TraceFile, policy: Option<String>) -> Result<Self> {
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        let replays = Replays::prepare(&trace, &mut reader, policy.as_slice(), &[])?;
        if replays.policies[0].is_recorded() {
            return Err(Error::setting(
                "%s must be one that is replayed; `recorded` is what it is compared with",
                &["policy"],
            ));
        }
        Ok(Self {
            replays,
            sources: reader.sources,
            side: reader.side,
            trace,
            is_policy_given: policy.is_some(),
        })
    }

    pub fn validate(&self) -> Result<Validation> {
        let (replay, file) = (self.replays.baseline(), self.trace.source.name());
        let workload = &replay.workload;
        if self.replays.setup.trace.recorded_waits.is_empty() && self.replays.setup.read.jobs > 0 {
            let problem = "it does not say when its jobs started, so there is nothing to set a \
                           replay against; it needs a column Start, or one of waits";
            return Err(Error::in_file(file, problem));
        }
        let run = Run::of(&replay)?;
        let waits = waits(workload, &run.schedule);
        let fidelity = Fidelity::of_waits(&run.policy, workload, &waits).ok_or_else(|| {
            Error::in_file(
                file,
                "no job of the window started both in the record and in the replay",
            )
        })?;

        let request = |wait: &Wait| &workload.requests[wait.job];
        let partitions = grouped(&waits, |wait| request(wait).partition)
            .filter(|_| workload.catalog.partitions.has_any());
        let mut by_partition: Vec<OfPartition> = partitions
            .map(|(name, wait)| OfPartition {
                partition: workload.catalog.partitions.get(name).into(),
                verdict: wait.closeness(),
                wait,
            })
            .collect();
        by_partition.sort_by_key(|partition| std::cmp::Reverse(partition.wait.jobs));
        let width = period_for(workload.span());
        let over_time = grouped(&waits, |wait| {
            (request(wait).submit - workload.origin()) / width
        })
        .map(|(step, wait)| OfPeriod {
            from_s: seconds(step * width),
            until_s: seconds((step + 1) * width),
            wait,
        })
        .collect();
        let fortnight = |wait: &Wait| (request(wait).submit - workload.origin()) / (2 * WEEK);
        // The last few days of a trace join the period before them.
        let last = ((workload.span() + WEEK) / (2 * WEEK) - 1).max(0);
        let fortnights = grouped(&waits, |wait| fortnight(wait).min(last));
        let agreements = Vec::from_iter(fortnights.map(|(_, agreement)| agreement));
        let two_week_error = TwoWeekError::of(&agreements);
        let mut validation = Validation {
            fidelity,
            by_partition,
            over_time,
            two_week_error,
            causes: Vec::new(),
            waits,
            run,
        };
        let found = record::compare(&self.replays.setup);
        if let Some(impossibility) = found.as_ref().and_then(|found| found.impossibility.clone()) {
            validation.causes = vec![impossibility.into()];
            return Ok(validation);
        }
        validation.causes.extend(
            found
                .into_iter()
                .flat_map(|found| found.differences)
                .map(Message::from),
        );
        if validation.fidelity.verdict != Closeness::Close {
            let others = causes::find(self, &validation)?;
            validation.causes.extend(others);
        }
        Ok(validation)
    }
}

fn grouped<K: Ord>(
    waits: &[Wait],
    key: impl Fn(&Wait) -> K,
) -> impl Iterator<Item = (K, Agreement)> {
    let mut groups = BTreeMap::<K, Vec<Wait>>::new();
    waits
        .iter()
        .for_each(|wait| groups.entry(key(wait)).or_default().push(*wait));
    groups
        .into_iter()
        .filter_map(|(key, waits)| Some((key, Agreement::of(&waits)?)))
}

/// Chooses a convenient period length that divides the span into few enough periods for a table.
fn period_for(span: Millis) -> Millis {
    const MOST_PERIODS: Millis = 16;
    let lengths = [
        MINUTE,
        5 * MINUTE,
        15 * MINUTE,
        HOUR,
        3 * HOUR,
        12 * HOUR,
        DAY,
        2 * DAY,
        WEEK,
        2 * WEEK,
        4 * WEEK,
    ];
    lengths
        .into_iter()
        .find(|length| span / length < MOST_PERIODS)
        .unwrap_or((span / MOST_PERIODS / WEEK + 1) * WEEK)
}
