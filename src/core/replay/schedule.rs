//! What happened to each job.

use crate::core::engine::JobId;
use crate::core::error::{Error, Result};
use crate::core::features::RangeCount;
use crate::core::workload::Workload;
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
}

impl Fate {
    pub(super) fn of_end(is_timed_out: bool) -> Self {
        if is_timed_out { Self::TimedOut } else { Self::Completed }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::TimedOut => "timed_out",
            Self::Rejected => "rejected",
            Self::Unrecorded => "unrecorded",
        }
    }
}

/// Times are on the trace's clock, and mean nothing for a job that never ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobRecord {
    pub first_start: Millis,
    pub finish: Millis,
    pub yields: u32,
    pub fate: Fate,
}

impl JobRecord {
    pub fn ran(&self) -> bool {
        matches!(self.fate, Fate::Completed | Fate::TimedOut)
    }
}

/// The time from a yield to the job's next start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    pub job: JobId,
    /// The job that it made room for.
    pub claimant: JobId,
    pub from: Millis,
    pub until: Millis,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    /// One for each job of the workload.
    pub jobs: Vec<JobRecord>,
    /// By job, then by time.
    pub pauses: Vec<Pause>,
    /// The interval between rounds.
    pub round: Millis,
    /// Each job's estimate from history when it was submitted; empty unless those were used.
    pub estimates: Vec<Millis>,
    pub outside_range: Option<RangeCount>,
    /// The queue's length summed over the rounds: a measure of the work done that is the same on any machine.
    pub effort: u64,
    /// Whether it is what the real cluster did.
    pub is_record: bool,
}

impl Schedule {
    /// The schedule of the real cluster.
    pub fn recorded(workload: &Workload) -> Result<Self> {
        if workload.recorded_waits.is_empty() && !workload.requests.is_empty() {
            return Err(Error::Unsuitable(
                "the policy `recorded` needs a trace with start times or waits, and this one has neither".into(),
            ));
        }
        let record = |(job, &wait): (usize, &Millis)| {
            let request = &workload.requests[job];
            let (first_start, end) =
                (request.submit + wait, workload.recorded_ends.get(&request.row).copied().unwrap_or_default());
            let fate = if wait < 0 { Fate::Unrecorded } else { Fate::of_end(end.is_timed_out) };
            JobRecord { first_start, finish: first_start + workload.runtimes[job] + end.paused, yields: 0, fate }
        };
        let jobs = workload.recorded_waits.iter().enumerate().map(record).collect();
        Ok(Self { jobs, is_record: true, ..Self::default() })
    }

    /// How long a job ran. A replay ends it at its limit, and the record does not.
    #[inline]
    pub fn run_time(&self, workload: &Workload, job: usize) -> Millis {
        if self.is_record { workload.runtimes[job] } else { workload.run_time(job) }
    }

    pub fn token_time(&self, workload: &Workload, job: usize) -> f64 {
        f64::from(workload.requests[job].tokens) * self.run_time(workload, job) as f64
    }

    /// Finish less submission less run time; `None` for a job that never ran.
    #[inline]
    pub fn delay(&self, workload: &Workload, job: usize) -> Option<Millis> {
        let record = &self.jobs[job];
        record.ran().then(|| record.finish - workload.requests[job].submit - self.run_time(workload, job))
    }

    /// Each counted job that ran, with its delay.
    pub fn delays<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = (usize, Millis)> + Clone {
        workload.counted().filter_map(|job| Some((job, self.delay(workload, job)?)))
    }

    pub fn pauses_of(&self, job: usize) -> &[Pause] {
        if self.jobs[job].yields == 0 {
            return &[];
        }
        let first = self.pauses.partition_point(|pause| pause.job.index() < job);
        &self.pauses[first..first + self.jobs[job].yields as usize]
    }
}
