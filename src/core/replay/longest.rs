//! Measures the longest delay without the waits that no order can prevent.
//! One long outage, or one user with weeks of work behind a limit, would otherwise give every
//! policy the same longest delay, and would hide a policy that starves other jobs.

use super::Schedule;
use super::downtime::Downtime;
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// The longest delays of two sets of jobs, after each job's downtime has been subtracted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LongestDelays {
    /// The longest among the jobs that are not limit-bound.
    pub unbound: Millis,
    pub limit_bound: Millis,
}

impl LongestDelays {
    /// The longest delays of the measured jobs.
    pub fn of(workload: &Workload, schedule: &Schedule) -> Self {
        DelayMeter::new(workload, schedule).longest(schedule.delays(workload))
    }

    /// The longer of the two delays.
    pub fn overall(self) -> Millis {
        self.unbound.max(self.limit_bound)
    }
}

/// Finds the [`LongestDelays`] of any jobs of one replay.
pub struct DelayMeter<'r> {
    workload: &'r Workload<'r>,
    schedule: &'r Schedule,
    downtime: Option<Downtime<'r>>,
}

impl<'r> DelayMeter<'r> {
    pub fn new(workload: &'r Workload<'r>, schedule: &'r Schedule) -> Self {
        Self {
            workload,
            schedule,
            downtime: Downtime::of(workload, schedule),
        }
    }

    pub fn has_downtime(&self) -> bool {
        self.downtime.is_some()
    }

    pub fn has_limit_bound_jobs(&self) -> bool {
        let site = self.workload.catalog.site.as_ref();
        !self.schedule.is_record && site.is_some_and(|site| !site.limit_bound.is_clear())
    }

    /// `delays` has the position and the delay of each job.
    pub fn longest(&mut self, delays: impl Iterator<Item = (usize, Millis)>) -> LongestDelays {
        let (mut found, site) = (LongestDelays::default(), &self.workload.catalog.site);
        for (job, delay) in delays {
            let request = &self.workload.requests[job];
            let longest = match site {
                Some(site) if site.limit_bound.contains(request.row as usize) => {
                    &mut found.limit_bound
                }
                _ => &mut found.unbound,
            };
            if delay > *longest {
                let lost = self.downtime.as_mut().map_or(0, |downtime| {
                    let arrival = self.schedule.arrival(self.workload, job);
                    downtime.during(request, arrival..arrival + delay)
                });
                *longest = (delay - lost).max(*longest);
            }
        }
        found
    }
}
