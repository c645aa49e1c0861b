//! The result of a replay, which says when each job started, paused and ended. Metrics, charts and
//! checks are all computed from a `Schedule`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::core::engine::JobId;
use crate::core::error::{Error, Result};
use crate::core::features::RangeCount;
use crate::core::workload::Workload;
use crate::core::workload::site::{Seat, Share};
use crate::core::workload::time::Millis;

/// How a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fate {
    /// It ran to its end.
    Completed,
    /// It was killed at its limit.
    TimedOut,
    /// The policy could never start it.
    Rejected,
    /// Under `recorded`: the trace does not say when it started.
    Unrecorded,
    /// On a site: it was cancelled to make room for another job.
    Preempted,
}

impl Fate {
    pub(super) fn of_end(is_timed_out: bool) -> Self {
        if is_timed_out {
            Self::TimedOut
        } else {
            Self::Completed
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::TimedOut => "timed_out",
            Self::Rejected => "rejected",
            Self::Unrecorded => "unrecorded",
            Self::Preempted => "preempted",
        }
    }
}

/// The outcome of one job. Times are on the trace's clock, and are meaningless for a job that never
/// ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobRecord {
    pub first_start: Millis,
    pub finish: Millis,
    pub yields: u32,
    pub fate: Fate,
}

impl JobRecord {
    pub(super) const REJECTED: Self = Self {
        first_start: 0,
        finish: 0,
        yields: 0,
        fate: Fate::Rejected,
    };

    pub fn ran(&self) -> bool {
        matches!(
            self.fate,
            Fate::Completed | Fate::TimedOut | Fate::Preempted
        )
    }
}

/// The time from a yield to the job's next start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    pub job: JobId,
    /// The job for which `job` made room.
    pub claimant: JobId,
    pub from: Millis,
    pub until: Millis,
}

/// On a site, one uninterrupted run of a job on its nodes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stint {
    pub job: JobId,
    pub from: Millis,
    pub until: Millis,
    pub seat: Seat,
    /// The range of `Schedule::shares` that holds this stint's shares.
    pub shares: Range<usize>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    /// One record for each job of the workload.
    pub jobs: Vec<JobRecord>,
    /// Sorted by job, then by time.
    pub pauses: Vec<Pause>,
    /// Sorted by job, then by time. It is empty for a pool and for a recorded schedule.
    pub stints: Vec<Stint>,
    pub shares: Vec<Share>,
    /// On a site, how much later than in the trace each job became eligible because of a dependency
    /// or a throttle.
    pub moved: FxHashMap<JobId, Millis>,
    /// The interval between rounds, or 0 if jobs can start whenever one arrives or ends.
    pub round: Millis,
    pub yield_cost: Millis,
    /// Each job's estimate from history at its submission. It is empty unless the policy uses such
    /// estimates.
    pub estimates: Vec<Millis>,
    pub outside_range: Option<RangeCount>,
    /// A machine-independent measure of the scheduler's work.
    pub effort: u64,
    /// Whether this is the recorded schedule of the real cluster.
    pub is_record: bool,
}

impl Schedule {
    /// The schedule of the real cluster.
    pub fn recorded(workload: &Workload) -> Result<Self> {
        if workload.recorded_waits.is_empty() && !workload.requests.is_empty() {
            return Err(Error::Unsuitable(
                "the policy `recorded` needs a trace with start times or waits, and this one has \
                 neither"
                    .into(),
            ));
        }
        let mut pauses = Vec::new();
        let record = |(job, &wait): (usize, &Millis)| {
            let request = &workload.requests[job];
            let first_start = request.submit + wait;
            let end = workload
                .recorded_ends
                .get(&request.row)
                .copied()
                .unwrap_or_default();
            let fate = if wait < 0 {
                Fate::Unrecorded
            } else {
                Fate::of_end(end.is_timed_out)
            };
            let id = JobId(job as u32);
            let lost = end
                .first_attempt
                .filter(|&ran| wait >= 0 && ran < end.paused);
            pauses.extend(lost.map(|ran| Pause {
                job: id,
                claimant: id,
                from: first_start + ran,
                until: first_start + end.paused,
            }));
            JobRecord {
                first_start,
                finish: first_start + workload.runtimes[job] + end.paused,
                yields: lost.is_some().into(),
                fate,
            }
        };
        let jobs = workload
            .recorded_waits
            .iter()
            .enumerate()
            .map(record)
            .collect();
        Ok(Self {
            jobs,
            pauses,
            is_record: true,
            ..Self::default()
        })
    }

    /// How long a job ran. A simulated pool kills a job at its limit, while a recorded schedule
    /// keeps the recorded run time. On a site, only the job's last attempt counts.
    #[inline(always)]
    pub fn run_time(&self, workload: &Workload, job: usize) -> Millis {
        match &self.jobs[job] {
            _ if self.is_record => workload.runtimes[job],
            record if !self.stints.is_empty() && record.ran() => {
                record.finish - self.last_start(job)
            }
            _ => workload.run_time(job),
        }
    }

    pub(super) fn last_start(&self, job: usize) -> Millis {
        self.pauses_of(job)
            .last()
            .map_or(self.jobs[job].first_start, |pause| pause.until)
    }

    /// The job's tokens times how long it held them, which includes the cost of its yields.
    #[inline]
    pub fn token_time(&self, workload: &Workload, job: usize) -> f64 {
        let held =
            self.run_time(workload, job) + self.yield_cost * Millis::from(self.jobs[job].yields);
        f64::from(workload.requests[job].tokens) * held as f64
    }

    /// When the job was submitted, or on a site when it became eligible in this schedule.
    #[inline(always)]
    pub fn arrival(&self, workload: &Workload, job: usize) -> Millis {
        let moved = if self.moved.is_empty() {
            None
        } else {
            self.moved.get(&JobId(job as u32))
        };
        workload.requests[job].submit + moved.unwrap_or(&0)
    }

    /// The time from the job's arrival to its finish, minus its run time. Returns `None` for a job
    /// that never ran.
    #[inline(always)]
    pub fn delay(&self, workload: &Workload, job: usize) -> Option<Millis> {
        let record = &self.jobs[job];
        record
            .ran()
            .then(|| record.finish - self.arrival(workload, job) - self.run_time(workload, job))
    }

    /// Each measured job that ran, with its delay.
    pub fn delays<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = (usize, Millis)> + Clone {
        workload
            .measured()
            .filter_map(|job| Some((job, self.delay(workload, job)?)))
    }

    /// On a site, the nodes on which the job last ran.
    pub fn nodes_of(&self, workload: &Workload, job: usize) -> Vec<u32> {
        match self.stints_of(job).last() {
            Some(stint) => self.shares[stint.shares.clone()]
                .iter()
                .map(|share| share.node)
                .collect(),
            None if self.is_record => workload.recorded_nodes.of(&workload.requests[job]).into(),
            None => Vec::new(),
        }
    }

    pub fn stints_of(&self, job: usize) -> &[Stint] {
        let from = |job: usize| self.stints.partition_point(|stint| stint.job.index() < job);
        &self.stints[from(job)..from(job + 1)]
    }

    pub fn pauses_of(&self, job: usize) -> &[Pause] {
        if self.jobs[job].yields == 0 {
            return &[];
        }
        let first = self.pauses.partition_point(|pause| pause.job.index() < job);
        &self.pauses[first..first + self.jobs[job].yields as usize]
    }
}
