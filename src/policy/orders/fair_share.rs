//! Decayed usage over the share tree, and the `fairshare` order.

use rustc_hash::FxHashMap;

use crate::model::SlurmWeights;
use crate::policy::share_tree::ShareTree;
use crate::policy::site::SlurmSite;
use crate::policy::{Event, Lane, Order};
use crate::state::{Cluster, Waiting};
use crate::workload::time::{Millis, SECOND, seconds};
use crate::workload::{Request, Workload};

/// What each node has used. As in Slurm, usage decays and is charged once in every period.
struct Ledger {
    period: Millis,
    /// The share of usage that is left after one period.
    decay: f64,
    /// The end of the last whole period, counted from time 0 of the replay.
    settled_at: Millis,
    accounts: Vec<Account>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Account {
    /// In token-seconds, as of `settled_at`.
    settled: f64,
    /// Token-seconds from then until `charged_until`.
    pending: f64,
    charged_until: Millis,
    running: f64,
}

impl Account {
    fn pending_at(&self, time: Millis) -> f64 {
        self.pending + self.running * seconds(time - self.charged_until)
    }
}

impl Ledger {
    fn new(weights: &SlurmWeights, nodes: usize, start: Millis) -> Self {
        let period = weights.period.0.max(SECOND);
        // Slurm's first-order stand-in for an exact half-life.
        let per_second =
            if weights.half_life.0 > 0 { (1.0 - 0.693 / seconds(weights.half_life.0)).max(0.0) } else { 1.0 };
        Self {
            period,
            decay: per_second.powf(seconds(period)),
            settled_at: start - start.rem_euclid(period),
            accounts: vec![Account::default(); nodes],
        }
    }

    /// Closes every period that has ended by `now`, however many, in one step.
    fn settle(&mut self, now: Millis) {
        let periods = (now - self.settled_at) / self.period;
        if periods < 1 {
            return;
        }
        let first_end = self.settled_at + self.period;
        self.settled_at += periods * self.period;
        let later_decay = self.decay.powf((periods - 1) as f64);
        let later_periods =
            if self.decay < 1.0 { self.decay * (1.0 - later_decay) / (1.0 - self.decay) } else { (periods - 1) as f64 };
        for account in &mut self.accounts {
            let after_first = (account.settled + account.pending_at(first_end)) * self.decay;
            account.settled = after_first * later_decay + account.running * seconds(self.period) * later_periods;
            (account.pending, account.charged_until) = (0.0, self.settled_at);
        }
    }

    fn change(&mut self, node: usize, tokens: i32, now: Millis) {
        self.settle(now);
        let account = &mut self.accounts[node];
        *account = Account {
            pending: account.pending_at(now),
            charged_until: now,
            running: account.running + f64::from(tokens),
            ..*account
        };
    }
}

/// The fair-share factor of each job's user.
pub struct Standing<'s> {
    weights: &'s SlurmWeights,
    tree: ShareTree,
    /// The node of each pair of AU and user.
    leaves: FxHashMap<(u32, u32), usize>,
    ledger: Ledger,
    factors: Vec<f64>,
    factors_at: Option<Millis>,
}

impl<'s> Standing<'s> {
    pub fn new(site: &'s SlurmSite, workload: &Workload) -> Self {
        let (tree, leaves) = share_tree(site, workload);
        let start = workload.requests.first().map_or(0, |first| first.submit - workload.origin());
        Self {
            weights: &site.weights,
            ledger: Ledger::new(&site.weights, tree.len(), start),
            tree,
            leaves,
            factors: Vec::new(),
            factors_at: None,
        }
    }

    pub fn leaf(&self, job: &Request) -> usize {
        self.leaves.get(&(job.au, job.user)).copied().unwrap_or(ShareTree::ROOT)
    }

    pub fn observe(&mut self, event: Event, job: &Waiting, cluster: &Cluster) {
        self.ledger.change(self.leaf(job.request), event.tokens_taken(job), cluster.elapsed_ms());
    }

    /// The end of the last period, when Slurm last worked out its priorities.
    pub fn last_period_end(&mut self, cluster: &Cluster) -> Millis {
        self.ledger.settle(cluster.elapsed_ms());
        self.ledger.settled_at
    }

    /// The factor from the usage up to `time`: now, or the end of the last period.
    pub fn factor(&mut self, job: &Request, time: Millis) -> f64 {
        if self.factors_at.replace(time) != Some(time) {
            self.ledger.settle(time);
            let is_between = time > self.ledger.settled_at;
            let usage: Vec<f64> = self
                .ledger
                .accounts
                .iter()
                .map(|account| account.settled + if is_between { account.pending_at(time) } else { 0.0 })
                .collect();
            self.factors = if self.weights.classic {
                self.tree.classic(&usage, self.weights.dampening)
            } else {
                self.tree.fair_tree(&usage)
            };
        }
        self.factors[self.leaf(job)]
    }
}

/// Shares come from Slurm's database where there is a dump of it, else from the quotas, else they are equal.
fn share_tree(site: &SlurmSite, workload: &Workload) -> (ShareTree, FxHashMap<(u32, u32), usize>) {
    let (catalog, aus) = (workload.catalog, &workload.catalog.aus);
    let mut pairs: Vec<(u32, u32)> = workload
        .requests
        .iter()
        .map(|job| (job.au, job.user))
        .collect::<rustc_hash::FxHashSet<_>>()
        .into_iter()
        .collect();
    pairs.sort_unstable();
    let mut tree = ShareTree::new();
    if let Some(shares) = &site.shares {
        let mut nodes = shares.build(&mut tree);
        let leaves = pairs
            .into_iter()
            .map(|(au, user)| ((au, user), nodes.user(&mut tree, aus.name(au), catalog.users.get(user))))
            .collect();
        return (tree, leaves);
    }
    let mut members = vec![0.0; aus.len()];
    pairs.iter().for_each(|&(au, _)| members[au as usize] += 1.0);
    let mut nodes = vec![ShareTree::ROOT; aus.len()];
    for au in
        aus.parents_first().unwrap_or_default().into_iter().filter(|&au| members[au] > 0.0 || aus.is_defined(au as u32))
    {
        let parent = aus.parent(au as u32).map_or(ShareTree::ROOT, |parent| nodes[parent as usize]);
        nodes[au] = tree.add_account(parent, Some(catalog.quota(au as u32).into()));
    }
    // An AU's own users stand beside its child AUs, and share what it has not handed down to those.
    let kept = aus.kept_quotas(catalog.capacity);
    let leaves = pairs.into_iter().map(|(au, user)| {
        (
            (au, user),
            tree.add_user(nodes[au as usize], Some(f64::from(kept[au as usize].max(1)) / members[au as usize])),
        )
    });
    let leaves = leaves.collect();
    (tree, leaves)
}

/// The highest fair-share factor goes first, by the usage up to this moment.
pub struct FairShare<'s>(Standing<'s>);

impl<'s> FairShare<'s> {
    pub fn new(site: &'s SlurmSite, workload: &Workload) -> Self {
        Self(Standing::new(site, workload))
    }
}

impl Order for FairShare<'_> {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        -self.0.factor(job.request, cluster.elapsed_ms())
    }

    fn lane(&mut self, job: &Waiting, _: &Cluster) -> Option<Lane> {
        Some(Lane::new(self.0.leaf(job.request) as u64, 0.0))
    }

    fn observe(&mut self, event: Event, job: &Waiting, cluster: &Cluster) {
        self.0.observe(event, job, cluster);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::time::{DAY, MINUTE};

    #[test]
    fn usage_is_charged_and_decays_as_in_slurm() {
        let mut ledger = Ledger::new(&SlurmWeights::UNSET, 1, 0);
        ledger.change(0, 10, 0);
        ledger.change(0, -10, 5 * MINUTE);
        let charged = ledger.accounts[0].settled;
        assert!((charged - 2998.969).abs() < 1e-3);
        ledger.settle(5 * MINUTE + 7 * DAY);
        assert!((ledger.accounts[0].settled / charged - 0.500_073_40).abs() < 1e-8);
    }

    #[test]
    fn many_periods_at_once_equal_one_after_another() {
        let settled = |step: usize| {
            let mut ledger = Ledger::new(&SlurmWeights::UNSET, 1, 0);
            ledger.change(0, 3, MINUTE);
            (0..=DAY).step_by(step).for_each(|time| ledger.settle(time));
            ledger.accounts[0].settled
        };
        assert!((settled(DAY as usize) / settled(MINUTE as usize) - 1.0).abs() < 1e-10);
    }
}
