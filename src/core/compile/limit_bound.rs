//! Finds the *limit-bound* jobs: those that would queue at a limit even on a cluster of unlimited
//! size, and those that they would wait for. The result depends on no policy, so every policy is
//! measured on the same jobs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;

use crate::core::spec::JobLog;
use crate::core::workload::site::{Scope, Site};
use crate::core::workload::time::{MINUTE, Millis};
use crate::core::workload::{Request, Trace};

/// The jobs of one limit counter, served in order of submission as if nothing else held them back.
#[derive(Clone, Default)]
struct LimitQueue {
    /// The end and the amount of each job that is counted in `used`.
    ends: BinaryHeap<Reverse<(Millis, u64)>>,
    used: u128,
    /// The start of the latest job, or `None` before the first.
    last_start: Option<Millis>,
    /// The end and the row of each job that has started since a job last had to wait.
    unhindered: Vec<(Millis, usize)>,
}

impl LimitQueue {
    /// Starts a job as soon as `amount` fits under `most`, and returns the time of that start.
    fn serve(&mut self, submit: Millis, run_time: Millis, amount: u64, most: u64) -> Millis {
        let mut start = self.last_start.map_or(submit, |last| last.max(submit));
        while let Some(&Reverse((end, freed))) = self.ends.peek()
            && (end <= start || self.used + u128::from(amount) > u128::from(most))
        {
            self.ends.pop();
            self.used -= u128::from(freed);
            start = start.max(end);
        }
        self.ends.push(Reverse((start + run_time, amount)));
        self.used += u128::from(amount);
        self.last_start = Some(start);
        start
    }
}

/// Returns the rows of the limit-bound jobs. Each limit is considered by itself.
pub fn find(site: &Site, log: &JobLog, trace: &Trace) -> FixedBitSet {
    if site.counters.is_empty() {
        return FixedBitSet::new();
    }
    let mut rows = Vec::from_iter((0..log.jobs.len()).filter(|&row| log.jobs[row].is_job));
    rows.sort_by_key(|&row| trace.requests[row].submit);
    let mut queues = vec![LimitQueue::default(); site.counters.len()];
    let mut bound = FixedBitSet::with_capacity(log.jobs.len());
    for row in rows {
        let (request, run_time) = (&trace.requests[row], trace.runtimes[row]);
        for (number, amount, most) in claims(site, request) {
            let queue = &mut queues[number];
            if queue.serve(request.submit, run_time, amount, most) == request.submit {
                queue.unhindered.push((request.submit + run_time, row));
                continue;
            }
            // Another order could make any of the running jobs wait in the place of this one.
            let running = queue
                .unhindered
                .drain(..)
                .filter(|&(end, _)| end > request.submit);
            bound.extend(running.map(|(_, row)| row).chain([row]));
        }
    }
    bound
}

/// For each limit that applies to the job: its counter, the job's amount, and the limit itself.
fn claims(site: &Site, request: &Request) -> impl Iterator<Item = (usize, u64, u64)> {
    let (shape, class) = (site.shape(request), site.class(request));
    let limit_min = (Site::planned_limit(request) / MINUTE) as u64;
    let enforced = class.counters.iter().filter(|(_, applies)| *applies);
    enforced.filter_map(move |&(number, _)| {
        let counter = &site.counters[number as usize];
        let amount = match counter.tres_limit.scope {
            // On average, about half of a running job's time limit is still left.
            Scope::GroupMinutes => counter.claim(shape, class).saturating_mul(limit_min / 2),
            _ => counter.claim(shape, class),
        };
        (amount > 0).then(|| (number as usize, amount, counter.most_for(class)))
    })
}
