//! Implements Slurm's `MaxJobsAccrue`, under which only a limited number of a user's waiting jobs
//! gain age. The `multifactor` order asks this module when each job's age began to count.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::core::engine::{Job, JobId};
use crate::core::policy::ranker::Event;
use crate::core::workload::site::Site;
use crate::core::workload::time::Millis;

#[derive(Clone, Default)]
pub struct Accrual {
    /// For each limit counter, how many jobs are gaining age, and the jobs that wait for their
    /// turn.
    counters: FxHashMap<u32, (u64, BTreeSet<JobId>)>,
    /// For each job under such a limit, when it began to gain age.
    since: FxHashMap<JobId, Option<Millis>>,
}

impl Accrual {
    pub fn observe(&mut self, event: Event, job: &Job, site: &Site, now: Millis) {
        let Some(counter) = site.class(&job.request).accrual else {
            return;
        };
        let (ageing, next) = self.counters.entry(counter).or_default();
        match event.jobs_queued() {
            1 => {
                next.insert(job.id);
                self.since.insert(job.id, None);
            }
            -1 => {
                next.remove(&job.id);
                *ageing -= u64::from(self.since.remove(&job.id).flatten().is_some());
            }
            _ => {}
        }
        while *ageing < site.counters[counter as usize].tres_limit.most
            && let Some(job) = next.pop_first()
        {
            *ageing += 1;
            self.since.insert(job, Some(now));
        }
    }

    /// The time from which the job's age counts, or `None` if the job is not gaining age yet.
    pub fn since(&self, job: &Job, site: &Site) -> Option<Millis> {
        let is_first_attempt = !job.is_requeued;
        match self.since.get(&job.id) {
            _ if site.config.terms.accrues_always && is_first_attempt => {
                Some(job.waiting_since - job.moved - site.job(&job.request).held_for)
            }
            Some(since) => since.map(|since| since.max(job.waiting_since)),
            None => Some(job.waiting_since),
        }
    }
}
