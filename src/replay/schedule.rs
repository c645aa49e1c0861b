//! What happened to each job.

use crate::error::{Error, Result};
use crate::features::RangeCount;
use crate::workload::Workload;
use crate::workload::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Completed,
    TimedOut,
    /// The policy could never start it.
    Rejected,
    /// Under `recorded`: the trace does not say when it started.
    Unrecorded,
}

impl State {
    pub fn name(self) -> &'static str {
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
pub struct Slot {
    pub first_start: Millis,
    pub finish: Millis,
    pub yields: u32,
    pub state: State,
}

impl Slot {
    pub const REJECTED: Self = Self { first_start: 0, finish: 0, yields: 0, state: State::Rejected };

    pub fn ran(&self) -> bool {
        matches!(self.state, State::Completed | State::TimedOut)
    }
}

/// The time from a yield to the job's next start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pause {
    pub job: u32,
    /// The job that it made room for.
    pub claimant: u32,
    pub from: Millis,
    pub until: Millis,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schedule {
    /// One for each job of the workload.
    pub slots: Vec<Slot>,
    /// By job, then by time.
    pub pauses: Vec<Pause>,
    /// The interval between rounds.
    pub round: Millis,
    /// Each job's estimate from history when it was submitted; empty unless those were used.
    pub estimates: Vec<Millis>,
    pub outside_range: Option<RangeCount>,
    /// The queue's length summed over the rounds: a measure of the work done that is the same on any machine.
    pub effort: u64,
}

impl Schedule {
    /// The schedule of the real cluster.
    pub fn recorded(workload: &Workload) -> Result<Self> {
        if workload.recorded_waits.is_empty() && !workload.requests.is_empty() {
            return Err(Error::Unsuitable(
                "the policy `recorded` needs a trace with start times or waits, and this one has neither".into(),
            ));
        }
        let slot = |(job, &wait): (usize, &Millis)| {
            let first_start = workload.requests[job].submit + wait;
            let state = if wait < 0 { State::Unrecorded } else { end_state(workload, job) };
            Slot { first_start, finish: first_start + workload.run_time(job), yields: 0, state }
        };
        Ok(Self { slots: workload.recorded_waits.iter().enumerate().map(slot).collect(), ..Self::default() })
    }

    /// Finish less submission less run time; `None` for a job that never ran.
    #[inline]
    pub fn delay(&self, workload: &Workload, job: usize) -> Option<Millis> {
        let slot = &self.slots[job];
        slot.ran().then(|| slot.finish - workload.requests[job].submit - workload.run_time(job))
    }

    /// Each counted job that ran, with its delay.
    pub fn delays<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = (usize, Millis)> + Clone {
        workload.counted().filter_map(|job| Some((job, self.delay(workload, job)?)))
    }

    pub fn pauses_of(&self, job: usize) -> &[Pause] {
        if self.slots[job].yields == 0 {
            return &[];
        }
        let first = self.pauses.partition_point(|pause| (pause.job as usize) < job);
        &self.pauses[first..first + self.slots[job].yields as usize]
    }
}

pub(super) fn end_state(workload: &Workload, job: usize) -> State {
    if workload.runtimes[job] > workload.requests[job].limit { State::TimedOut } else { State::Completed }
}

/// The first round at or after `time`.
pub(super) fn round_from(time: Millis, origin: Millis, interval: Millis) -> Millis {
    if interval == 0 { time } else { time + (origin - time).rem_euclid(interval) }
}
