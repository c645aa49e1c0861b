//! Measures the longest delay without the waits that no order can prevent. One long outage, or one
//! user with weeks of work behind a limit, would otherwise give every policy the same longest delay,
//! and would hide a policy that starves other jobs.

use super::Schedule;
use super::downtime::Downtime;
use crate::core::stats::mean;
use crate::core::workload::Workload;
use crate::core::workload::time::{Millis, round_millis};

/// A job's wait at a limit is multiplied by this before it is subtracted from the job's delay. The
/// real wait is longer than on a cluster of unlimited size, since the jobs ahead also wait for room.
const LIMIT_WAIT_FACTOR: Millis = 2;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LongestDelays {
    pub excluding_downtime: Millis,
    /// This excludes both downtime and waits at limits.
    pub excluding_limits: Millis,
    /// What was subtracted for limits from the job that sets `excluding_limits`.
    pub at_limits: Millis,
}

/// Finds the [`LongestDelays`] of any jobs of one replay.
pub struct DelayMeter<'r> {
    workload: &'r Workload<'r>,
    schedule: &'r Schedule,
    downtime: Option<Downtime<'r>>,
    /// The site's `limit_waits`.
    limit_waits: &'r [Millis],
}

impl<'r> DelayMeter<'r> {
    pub fn new(workload: &'r Workload<'r>, schedule: &'r Schedule) -> Self {
        let site = workload.catalog.site.as_ref();
        Self {
            workload,
            schedule,
            downtime: Downtime::of(workload, schedule),
            limit_waits: site
                .filter(|_| !schedule.is_record)
                .map_or(&[], |site| &site.limit_waits),
        }
    }

    pub fn has_downtime(&self) -> bool {
        self.downtime.is_some()
    }

    pub fn has_limit_waits(&self) -> bool {
        !self.limit_waits.is_empty()
    }

    fn limit_wait(&self, job: usize) -> Millis {
        let row = self.workload.requests[job].row as usize;
        self.limit_waits.get(row).copied().unwrap_or(0)
    }

    /// The longest delays of all the measured jobs.
    pub fn longest_of_all(&mut self) -> LongestDelays {
        self.longest(self.schedule.delays(self.workload))
    }

    /// `delays` has the position and the delay of each job.
    pub fn longest(&mut self, delays: impl Iterator<Item = (usize, Millis)>) -> LongestDelays {
        let mut found = LongestDelays::default();
        for (job, delay) in delays {
            let at_limits = LIMIT_WAIT_FACTOR * self.limit_wait(job);
            // Finding the downtime is slow, so it is skipped for a job that cannot be the longest.
            if delay <= found.excluding_downtime && delay - at_limits <= found.excluding_limits {
                continue;
            }
            let lost = self.downtime.as_mut().map_or(0, |downtime| {
                let arrival = self.schedule.arrival(self.workload, job);
                downtime.during(&self.workload.requests[job], arrival..arrival + delay)
            });
            found.excluding_downtime = found.excluding_downtime.max(delay - lost);
            if delay - lost - at_limits > found.excluding_limits {
                (found.excluding_limits, found.at_limits) = (delay - lost - at_limits, at_limits);
            }
        }
        found
    }

    /// The mean run time of the measured jobs that wait at no limit, or of all of them if there are
    /// no such jobs. A job that waits for less than this is not starving.
    pub fn usual_run_time(&self) -> Millis {
        let jobs = || self.schedule.delays(self.workload).map(|(job, _)| job);
        let run_time = |job| self.schedule.run_time(self.workload, job) as f64;
        let unhindered = jobs().filter(|&job| self.limit_wait(job) == 0);
        let usual = mean(unhindered.map(run_time)).or_else(|| mean(jobs().map(run_time)));
        round_millis(usual.unwrap_or(0.0))
    }
}
