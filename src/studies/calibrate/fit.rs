//! Measures how closely the replay of a candidate cluster matches the record. The earlier and the
//! later jobs are measured separately, because guesses are chosen on the earlier jobs and checked
//! on the later ones.

use std::collections::BTreeMap;
use std::path::Path;

use crate::core::error::Result;
use crate::core::workload::time::Millis;
use crate::edges::table::Source;
use crate::studies::replay::fidelity::{Agreement, Wait, waits};
use crate::studies::replay::{PolicyReader, Replays, TraceFile};

/// A guess is kept only if it lowers the loss by more than this, on both the earlier and the later
/// jobs.
const WORTH_KEEPING: f64 = 0.03;
/// A partition with fewer jobs than this is not ranked by its waits.
const FEWEST_JOBS: usize = 30;

/// The start of the earlier jobs, the start of the later jobs and the end of the later jobs, on the
/// log's clock.
pub type Parts = [Millis; 3];

pub struct Fit {
    pub earlier: Option<Agreement>,
    pub later: Option<Agreement>,
    /// For each partition, the mean difference between the logarithms of the replayed and the
    /// recorded waits of its earlier jobs.
    pub excess_waits: BTreeMap<String, f64>,
}

impl Fit {
    /// Replays the trace on the cluster that `text` describes. The text is parsed as a cluster
    /// file, exactly as any other command would parse it.
    pub fn of_file(trace: &TraceFile, text: String, parts: Parts) -> Result<Self> {
        const NAME: &str = "the calibrated cluster";
        let mut trace = trace.clone();
        trace.settings.cluster.cluster = Some(NAME.into());
        trace.given.push(Source::from_bytes(NAME, text));
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        Self::of(&Replays::prepare(&trace, &mut reader, &[], &[])?, parts)
    }

    pub fn of(replays: &Replays, [from, split, until]: Parts) -> Result<Self> {
        let (replay, origin) = (replays.baseline(), replays.setup.trace.origin);
        let workload = &replay.workload;
        let all_waits = waits(workload, &replay.run()?);
        let within = |period: std::ops::Range<Millis>| {
            let is_within =
                |wait: &Wait| period.contains(&(origin + workload.requests[wait.job].submit));
            Vec::<Wait>::from_iter(all_waits.iter().copied().filter(is_within))
        };
        let earlier = within(from..split);
        let mut sums = BTreeMap::<&str, (f64, usize)>::new();
        for wait in &earlier {
            let partition = workload
                .catalog
                .partition_or_queue(&workload.requests[wait.job]);
            let (sum, jobs) = sums.entry(partition).or_default();
            *sum = *sum + wait.replayed.ln_1p() - wait.recorded.ln_1p();
            *jobs += 1;
        }
        sums.retain(|name, (_, jobs)| !name.is_empty() && *jobs >= FEWEST_JOBS);
        Ok(Self {
            earlier: Agreement::of(&earlier),
            later: Agreement::of(&within(split..until)),
            excess_waits: sums
                .into_iter()
                .map(|(name, (sum, jobs))| (name.into(), sum / jobs as f64))
                .collect(),
        })
    }

    pub fn earlier_loss(&self) -> f64 {
        loss(self.earlier)
    }

    /// Whether this fit has a clearly lower loss than `other`, on both the earlier and the later
    /// jobs. Many wrong guesses would improve the mean wait alone, so the rank correlation of the
    /// waits must not fall either.
    pub fn is_better_than(&self, other: &Self) -> bool {
        let is_closer = |candidate: Option<Agreement>, other: Option<Agreement>| {
            let [candidate_ranks, other_ranks] =
                [candidate, other].map(|wait| wait.and_then(|wait| wait.spearman));
            loss(candidate) < loss(other) - WORTH_KEEPING && candidate_ranks >= other_ranks
        };
        is_closer(self.earlier, other.earlier) && is_closer(self.later, other.later)
    }

    /// Whether the rank correlation on the earlier jobs is at least as high as that of `other`.
    pub fn ranks_as_well_as(&self, other: &Self) -> bool {
        let [candidate, other] =
            [self, other].map(|fit| fit.earlier.and_then(|wait| wait.spearman));
        candidate >= other
    }
}

/// The distance of a replay from the record, which is 0 for a perfect match. A mean wait that is
/// off by a factor of two costs about as much as a rank correlation that is lower by a third. The
/// cost of the mean stops growing at a factor of twenty.
fn loss(agreement: Option<Agreement>) -> f64 {
    agreement.map_or(f64::INFINITY, |wait| {
        let mean_error = (wait.replayed_mean_min.ln_1p() - wait.recorded_mean_min.ln_1p()).abs();
        mean_error.min(3.0) + 2.0 * (1.0 - wait.spearman.unwrap_or(0.0))
    })
}
