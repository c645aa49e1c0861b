//! Counts what the running jobs use of each limit counter. The passes ask this module whether a
//! TRES limit holds a job back.

use rustc_hash::FxHashMap;

use super::entry::Entry;
use crate::core::workload::site::{LimitCounter, NodeSet, Scope, Share, Site, Tres};
use crate::core::workload::time::{MINUTE, Millis};

#[derive(Debug, Clone, Default)]
struct Count {
    amount: i128,
    /// The sum of each job's amount times the time at which it reaches its limit. The remaining
    /// TRES-minutes at any moment follow from this sum.
    amount_by_end: i128,
    /// Under a limit on distinct nodes, the number of jobs on each node.
    nodes: FxHashMap<u32, i32>,
}

/// The counts by limit counter. Only counters that are in use have an entry, so that a fork stays
/// cheap.
#[derive(Debug, Clone, Default)]
pub struct Usage(FxHashMap<u32, Count>);

fn enforced<'s>(site: &'s Site, entry: &Entry) -> impl Iterator<Item = (u32, &'s LimitCounter)> {
    entry
        .class(site)
        .counters
        .iter()
        .filter(|(_, is_enforced)| *is_enforced)
        .map(|&(counter, _)| (counter, &site.counters[counter as usize]))
}

fn is_exceeded(
    counter: &LimitCounter,
    count: Option<&Count>,
    site: &Site,
    entry: &Entry,
    now: Millis,
) -> bool {
    let class = entry.class(site);
    let claim = i128::from(counter.claim(entry.shape(site), class));
    let most = i128::from(counter.most_for(class));
    let (amount, amount_by_end) = count.map_or((0, 0), |count| (count.amount, count.amount_by_end));
    claim > 0
        && match counter.tres_limit.scope {
            Scope::GroupMinutes => {
                // For a job with a usage factor of 0, the usage of other jobs does not count.
                let left = (amount_by_end - amount * i128::from(now)).max(0)
                    * i128::from(class.usage_factor > 0.0);
                left + claim * i128::from(entry.limit) > most * i128::from(MINUTE)
            }
            _ if counter.counts_distinct_nodes() => {
                claim.max(count.map_or(0, |count| count.nodes.len() as i128)) > most
            }
            _ => amount + claim > most,
        }
}

impl Usage {
    /// Whether the job would exceed a TRES limit even if nothing else were running.
    pub fn never_admits(site: &Site, entry: &Entry) -> bool {
        enforced(site, entry).any(|(_, counter)| is_exceeded(counter, None, site, entry, 0))
    }

    /// Adds a job's usage if `sign` is 1, and removes it if `sign` is -1.
    pub fn count(
        &mut self,
        site: &Site,
        entry: &Entry,
        shares: &[Share],
        since: Millis,
        sign: i32,
    ) {
        for &(number, _) in &entry.class(site).counters {
            let counter = &site.counters[number as usize];
            let count = self.0.entry(number).or_default();
            let amount =
                i128::from(sign) * i128::from(counter.charge(entry.shape(site), entry.class(site)));
            count.amount += amount;
            count.amount_by_end += amount * i128::from(since + entry.limit);
            if counter.counts_distinct_nodes() {
                shares
                    .iter()
                    .for_each(|share| *count.nodes.entry(share.node).or_default() += sign);
                count.nodes.retain(|_, jobs| *jobs > 0);
            }
            if count.amount == 0 {
                self.0.remove(&number);
            }
        }
    }

    /// The first limit counter that holds the job back on any nodes. Limits on the number of jobs
    /// are checked first.
    #[inline]
    pub fn exceeded<'s>(
        &self,
        site: &'s Site,
        entry: &Entry,
        now: Millis,
    ) -> Option<&'s LimitCounter> {
        enforced(site, entry)
            .find(|(number, counter)| is_exceeded(counter, self.0.get(number), site, entry, now))
            .map(|(_, counter)| counter)
    }

    /// Whether the throttle of the job's array is full. Slurm then leaves the job out of its queue.
    #[inline]
    pub fn is_throttled(&self, site: &Site, entry: &Entry) -> bool {
        entry.array != 0
            && enforced(site, entry)
                .next()
                .is_some_and(|(number, counter)| {
                    counter.key.is_none()
                        && counter.tres_limit.tres == Tres::Jobs
                        && is_exceeded(counter, self.0.get(&number), site, entry, 0)
                })
    }

    pub fn is_at_job_limit(&self, site: &Site, entry: &Entry) -> bool {
        let mut on_jobs =
            enforced(site, entry).take_while(|(_, counter)| counter.tres_limit.tres == Tres::Jobs);
        on_jobs.any(|(number, counter)| is_exceeded(counter, self.0.get(&number), site, entry, 0))
    }

    /// If new nodes would take the job over a limit on distinct nodes, narrows `nodes` to those
    /// that already count towards the limit. Returns the first counter that does so.
    pub fn confine<'s>(
        &self,
        site: &'s Site,
        entry: &Entry,
        nodes: &mut NodeSet,
    ) -> Option<&'s LimitCounter> {
        let mut confining = None;
        for (number, counter) in
            enforced(site, entry).filter(|(_, counter)| counter.counts_distinct_nodes())
        {
            let Some(Count { nodes: used, .. }) = self.0.get(&number) else {
                continue;
            };
            if used.len() as u64 + counter.amount(entry.shape(site))
                > counter.most_for(entry.class(site))
            {
                let mut kept = NodeSet::with_capacity(nodes.len());
                kept.extend(used.keys().map(|&node| node as usize));
                nodes.intersect_with(&kept);
                confining = confining.or(Some(counter));
            }
        }
        confining
    }
}
