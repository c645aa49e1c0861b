//! How close a cluster's replay comes to the record, on the earlier jobs and on the later ones.

use std::collections::BTreeMap;
use std::path::Path;

use crate::core::error::Result;
use crate::core::workload::time::Millis;
use crate::edges::table::Source;
use crate::studies::replay::fidelity::{Agreement, Wait, waits};
use crate::studies::replay::{PolicyReader, Replays, TraceFile};

/// The least that a guess must take off the loss, in both parts.
const WORTH_KEEPING: f64 = 0.03;
/// A partition with fewer jobs gets no priority of its own.
const FEWEST_JOBS: usize = 30;

/// Where the earlier jobs begin, where the later ones do, and where those end, on the log's clock.
pub type Parts = [Millis; 3];

pub struct Fit {
    pub earlier: Option<Agreement>,
    pub later: Option<Agreement>,
    /// Of the earlier jobs, by partition: the mean of how much longer each waited in the replay, in
    /// logarithms.
    pub excess_waits: BTreeMap<String, f64>,
}

impl Fit {
    /// The cluster is read from its text, as any other command would read it.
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
        let (workload, all) = (&replay.workload, waits(&replay.workload, &replay.run()?));
        let within = |period: std::ops::Range<Millis>| {
            Vec::<Wait>::from_iter(
                all.iter()
                    .copied()
                    .filter(|wait| period.contains(&(origin + workload.requests[wait.job].submit))),
            )
        };
        let earlier = within(from..split);
        let mut sums = BTreeMap::<&str, (f64, usize)>::new();
        for wait in &earlier {
            let (sum, jobs) = sums
                .entry(
                    workload
                        .catalog
                        .partition_or_queue(&workload.requests[wait.job]),
                )
                .or_default();
            (*sum, *jobs) = (
                *sum + wait.replayed.ln_1p() - wait.recorded.ln_1p(),
                *jobs + 1,
            );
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

    /// Many wrong guesses would mend the mean wait alone, so the right jobs must also wait, as much
    /// as before.
    pub fn is_better_than(&self, other: &Self) -> bool {
        let is_closer = |own: Option<Agreement>, other: Option<Agreement>| {
            let [own_ranks, other_ranks] =
                [own, other].map(|wait| wait.and_then(|wait| wait.spearman));
            loss(own) < loss(other) - WORTH_KEEPING && own_ranks >= other_ranks
        };
        is_closer(self.earlier, other.earlier) && is_closer(self.later, other.later)
    }

    /// Whether it ranks the earlier jobs at least as well.
    pub fn ranks_as_well_as(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|fit| fit.earlier.and_then(|wait| wait.spearman));
        own >= other
    }
}

/// It is 0 for the record itself. A mean wait that is off by a factor of two counts about as much
/// as a rank correlation that is lower by a third, and no mean counts more than one that is off by
/// twenty.
fn loss(agreement: Option<Agreement>) -> f64 {
    agreement.map_or(f64::INFINITY, |wait| {
        let mean_error = (wait.replayed_mean_min.ln_1p() - wait.recorded_mean_min.ln_1p()).abs();
        mean_error.min(3.0) + 2.0 * (1.0 - wait.spearman.unwrap_or(0.0))
    })
}
