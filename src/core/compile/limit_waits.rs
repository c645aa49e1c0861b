//! Finds how long limits alone could keep each job waiting. The jobs of each limit are started in
//! order of submission on a cluster of unlimited size, so the result depends on no policy.
//!
//! A *spell* is a run of consecutive jobs that all have to wait there, together with the jobs that
//! are running when it begins. Any order could put any job of a spell last, so each of them gets the
//! spell's longest wait.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use crate::core::spec::JobLog;
use crate::core::workload::site::{LimitCounter, Scope, Setter, Site};
use crate::core::workload::time::{MINUTE, Millis};
use crate::core::workload::{Request, Trace};

/// The jobs of one limit counter.
#[derive(Clone, Default)]
struct LimitQueue {
    /// The end and the amount of each job that is counted in `used`.
    ends: BinaryHeap<Reverse<(Millis, u64)>>,
    used: u128,
    /// The start of the latest job, or `None` before the first.
    last_start: Option<Millis>,
    /// The end and the row of each job that has started since the last spell.
    unhindered: Vec<(Millis, usize)>,
    /// The rows of the current spell, and its longest wait so far.
    spell: Vec<usize>,
    longest_wait: Millis,
}

/// What a job takes of one limit.
#[derive(Clone, Copy)]
struct Claim {
    amount: u64,
    most: u64,
}

impl LimitQueue {
    /// Starts a job as soon as its claim fits, and returns the time of that start.
    fn start(&mut self, submit: Millis, run_time: Millis, claim: Claim) -> Millis {
        let mut start = self.last_start.map_or(submit, |last| last.max(submit));
        while let Some(&Reverse((end, freed))) = self.ends.peek()
            && (end <= start || self.used + u128::from(claim.amount) > u128::from(claim.most))
        {
            self.ends.pop();
            self.used -= u128::from(freed);
            start = start.max(end);
        }
        self.ends.push(Reverse((start + run_time, claim.amount)));
        self.used += u128::from(claim.amount);
        self.last_start = Some(start);
        start
    }

    /// Adds the job in this row. If that ends a spell, the spell is entered into `waits`.
    fn add(&mut self, row: usize, submit: Millis, run: Millis, claim: Claim, waits: &mut [Millis]) {
        let wait = self.start(submit, run, claim) - submit;
        if wait == 0 {
            self.end_spell(waits);
            self.unhindered.push((submit + run, row));
        } else {
            let running = self.unhindered.drain(..).filter(|&(end, _)| end > submit);
            self.spell.extend(running.map(|(_, row)| row).chain([row]));
            self.longest_wait = self.longest_wait.max(wait);
        }
    }

    fn end_spell(&mut self, waits: &mut [Millis]) {
        let longest = std::mem::take(&mut self.longest_wait);
        for row in self.spell.drain(..) {
            waits[row] = waits[row].max(longest);
        }
    }
}

/// Returns the wait of each row, or an empty list if no job waits at a limit.
pub fn find(site: &Site, log: &JobLog, trace: &Trace) -> Arc<[Millis]> {
    if site.counters.is_empty() {
        return Arc::default();
    }
    let root = site.config.associations.root().map(Setter::Association);
    let ran = |row: usize| {
        let end = trace.recorded_ends.get(&(row as u32));
        let has_start = trace.recorded_waits.get(row).is_none_or(|&wait| wait >= 0);
        has_start || end.is_none_or(|end| end.left_after.is_none())
    };
    let mut rows =
        Vec::from_iter((0..log.jobs.len()).filter(|&row| log.jobs[row].is_job && ran(row)));
    rows.sort_by_key(|&row| trace.requests[row].submit);
    let mut queues = vec![LimitQueue::default(); site.counters.len()];
    let mut waits = vec![0; log.jobs.len()];
    for row in rows {
        let (request, run_time) = (&trace.requests[row], trace.runtimes[row]);
        // A job that exceeds a limit by itself is rejected.
        if claims(site, request).all(|(_, claim)| claim.amount <= claim.most) {
            let is_own =
                |&(counter, _): &(usize, Claim)| has_one_owner(&site.counters[counter], root);
            for (counter, claim) in claims(site, request).filter(is_own) {
                queues[counter].add(row, request.submit, run_time, claim, &mut waits);
            }
        }
    }
    for queue in &mut queues {
        queue.end_spell(&mut waits);
    }
    match waits.iter().any(|&wait| wait > 0) {
        true => waits.into(),
        false => Arc::default(),
    }
}

/// Whether the limit applies to one user or one account. A limit on everyone's jobs acts like the size
/// of the cluster, so the order decides who waits for it. A wait for an array's throttle is not part
/// of the delay in the first place. `root` is the association of all accounts.
fn has_one_owner(counter: &LimitCounter, root: Option<Setter>) -> bool {
    counter.key.as_ref().is_some_and(|key| {
        !key.member.is_empty() || (key.setter.is_association() && Some(key.setter) != root)
    })
}

/// The job's claim on each limit that applies to it, with the position of that limit's counter.
fn claims(site: &Site, request: &Request) -> impl Iterator<Item = (usize, Claim)> {
    let (shape, class) = (site.shape(request), site.class(request));
    let time_limit_min = (Site::planned_limit(request) / MINUTE) as u64;
    let enforced = class.counters.iter().filter(|(_, applies)| *applies);
    enforced.filter_map(move |&(number, _)| {
        let counter = &site.counters[number as usize];
        let amount = match counter.tres_limit.scope {
            // On average, about half of a running job's time limit is still left.
            Scope::GroupMinutes => counter
                .claim(shape, class)
                .saturating_mul(time_limit_min / 2),
            _ => counter.claim(shape, class),
        };
        let most = counter.most_for(class);
        (amount > 0).then_some((number as usize, Claim { amount, most }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobs_of_a_spell_share_its_longest_wait() {
        // Each job has its submission, its run time and its amount under a limit of 4.
        let jobs = [
            (0, 5, 1),
            (10, 100, 3),
            (20, 50, 2),
            (30, 10, 4),
            (500, 10, 4),
            (509, 10, 1),
        ];
        let (mut queue, mut waits) = (LimitQueue::default(), [0; 6]);
        for (row, (submit, run_time, amount)) in jobs.into_iter().enumerate() {
            queue.add(row, submit, run_time, Claim { amount, most: 4 }, &mut waits);
        }
        queue.end_spell(&mut waits);
        assert_eq!(waits, [0, 130, 130, 130, 1, 1]);
    }
}
