//! Computes each user's fair-share factor from the usage so far. The `fairshare` order in this
//! module ranks by that factor alone, and `multifactor` uses it as one term of its priority.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;
use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::policy::ranker::{Event, Lane, Ranker, score_each};
use crate::core::policy::share_tree::{FairTree, ShareTree};
use crate::core::policy::slurm_site::{Associations, SlurmSite};
use crate::core::saved::{self, Saved};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Request};

/// The source of the share tree. A user or account that the source does not list is added with its
/// first job, and has no effect before then.
#[derive(Clone, Serialize, Deserialize)]
enum Accounts {
    /// The accounts come from a dump of Slurm's database. A service never has a dump, so this
    /// variant is never saved.
    #[serde(skip)]
    Listed(Associations),
    /// The accounts are the AUs. `nodes` holds each AU's node and the quota that it has not passed
    /// to its children, which the AU's direct users share equally.
    OfAus {
        nodes: Vec<(Option<usize>, u32)>,
        /// The shares of an AU that has no configured quota.
        other_shares: u32,
    },
}

/// The share tree together with its usage, from which the fair-share factors are computed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    /// The dampening factor of the classic formula, or `None` for Fair Tree.
    classic: Option<f64>,
    tree: ShareTree,
    accounts: Accounts,
    /// The node for each combination of AU, user and partition. Only on a site can a partition have
    /// a separate association.
    #[serde(with = "saved::pairs")]
    users: FxHashMap<(u32, u32, u32), usize>,
    is_by_partition: bool,
    ledger: Ledger,
    #[serde(skip)]
    ranks: FairTree,
    /// The time for which `ranks` holds a ranking of all users.
    #[serde(skip)]
    ranked_at: Option<Millis>,
}

impl Standing {
    pub fn new(site: &SlurmSite, catalog: &Catalog) -> Self {
        let (mut tree, aus) = (ShareTree::new(), &catalog.aus);
        let accounts = match &site.shares {
            Some(shares) => Accounts::Listed(shares.build(&mut tree, catalog.site.is_some())),
            None => {
                // A service may not know its capacity yet.
                let capacity = catalog.capacity.max(1);
                let kept_quotas = aus.kept_quotas(capacity).into_iter();
                let mut nodes: Vec<_> = kept_quotas.map(|kept| (None, kept)).collect();
                let parents_first = aus.parents_first().unwrap_or_default().into_iter();
                for au in parents_first.filter(|&au| aus.is_defined(au as u32)) {
                    let parent = aus
                        .parent(au as u32)
                        .and_then(|parent| nodes[parent as usize].0);
                    nodes[au].0 = Some(tree.add_account(
                        parent.unwrap_or(ShareTree::ROOT),
                        Some(catalog.quota(au as u32).into()),
                    ));
                }
                Accounts::OfAus {
                    nodes,
                    other_shares: aus.quota(0, capacity),
                }
            }
        };
        Self {
            classic: site.weights.classic.then_some(site.weights.dampening),
            tree,
            accounts,
            users: FxHashMap::default(),
            is_by_partition: catalog.site.is_some() && site.shares.is_some(),
            ledger: Ledger::new(&site.weights),
            ranks: FairTree::default(),
            ranked_at: None,
        }
    }

    /// The number of accounts and users so far.
    pub fn size(&self) -> usize {
        self.tree.len()
    }

    /// The node of a job that has been submitted.
    pub fn user(&self, job: &Request) -> usize {
        self.users[&self.key(job)]
    }

    fn key(&self, job: &Request) -> (u32, u32, u32) {
        let partition = if self.is_by_partition {
            job.partition
        } else {
            0
        };
        (job.au, job.user, partition)
    }

    /// Returns the node of the job's user, and adds the user to the tree if needed.
    fn join(&mut self, job: &Request, state: &State) -> usize {
        let key = self.key(job);
        let catalog = &state.cluster.catalog;
        let is_first_job = self.users.is_empty();
        let tree = &mut self.tree;
        let size_before = tree.len();
        let user = *self
            .users
            .entry(key)
            .or_insert_with(|| match &mut self.accounts {
                Accounts::Listed(listed) => listed.user(
                    tree,
                    catalog.aus.name(job.au),
                    catalog.users.get(job.user),
                    catalog.partitions.get(key.2),
                ),
                Accounts::OfAus {
                    nodes,
                    other_shares,
                } => {
                    nodes.resize(catalog.aus.len(), (None, *other_shares));
                    let (node, kept) = &mut nodes[job.au as usize];
                    let shares = Some((*other_shares).into());
                    let account =
                        *node.get_or_insert_with(|| tree.add_account(ShareTree::ROOT, shares));
                    tree.add_partner(account, (*kept).max(1).into())
                }
            });
        if is_first_job || tree.len() > size_before {
            self.ledger.open(tree.len(), state.cluster.elapsed());
            self.ranked_at = None;
        }
        if is_first_job {
            self.add_earlier_usage(state);
        }
        user
    }

    fn add_earlier_usage(&mut self, state: &State) {
        let (Some(site), Accounts::Listed(listed)) =
            (&state.cluster.catalog.site, &mut self.accounts)
        else {
            return;
        };
        let age = state.now() - site.earlier_usage.at;
        for ([account, user, partition], usage) in &site.earlier_usage.of_users {
            let user = listed.user(&mut self.tree, account, user, partition);
            self.ledger.open(self.tree.len(), state.cluster.elapsed());
            self.tree
                .lineage(user)
                .for_each(|node| self.ledger.add_earlier(node, *usage, age));
        }
    }

    /// Updates the usage rates for an event, and returns the node of the job's user.
    pub fn observe(&mut self, event: Event, job: &Job, state: &State) -> usize {
        let user = self.join(&job.request, state);
        let (tokens, site) = (event.tokens_taken(job), state.cluster.catalog.site.as_ref());
        let rate = site.map_or(tokens.into(), |site| {
            f64::from(tokens.signum()) * site.charge(&job.request)
        });
        self.tree
            .lineage(user)
            .for_each(|node| self.ledger.change(node, rate, state.cluster.elapsed()));
        user
    }

    /// The end of the last period, which is when Slurm would last have computed its priorities.
    pub fn last_period_end(&mut self, state: &State) -> Millis {
        self.ledger.settle(state.cluster.elapsed());
        self.ledger.settled_at
    }

    /// Slurm's factor, from the usage up to `time`.
    pub fn factor(&mut self, job: &Request, time: Millis) -> f64 {
        if self.classic.is_none() && self.ranked_at.replace(time) != Some(time) {
            self.ranks.rank(&self.tree, self.tree.users(), |node| {
                self.ledger.usage(node, time)
            });
        }
        self.ranked_factor(job, time)
    }

    /// The factor without ranking the users again. Under Fair Tree, it is relative to the users
    /// that were last ranked.
    fn ranked_factor(&self, job: &Request, time: Millis) -> f64 {
        match self.classic {
            Some(dampening) => self.tree.classic(
                self.user(job),
                &|node| self.ledger.usage(node, time),
                dampening,
            ),
            None => self.ranks.factor(self.user(job)),
        }
    }
}

/// The `fairshare` order. The highest fair-share factor goes first, based on the usage up to this
/// moment. Only the order of the factors matters, so only the users with waiting jobs are ranked.
#[derive(Clone, Serialize, Deserialize)]
pub struct FairShare {
    standing: Standing,
    /// By node, how many jobs wait, and whether the user is in `contenders`.
    waiting: Vec<(usize, bool)>,
    /// The users who had waiting jobs when the round began.
    contenders: Vec<usize>,
    #[serde(skip)]
    is_ranked: bool,
}

impl FairShare {
    pub fn new(site: &SlurmSite, catalog: &Catalog) -> Self {
        Self {
            standing: Standing::new(site, catalog),
            waiting: Vec::new(),
            contenders: Vec::new(),
            is_ranked: false,
        }
    }
}

impl Ranker for FairShare {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        let Standing {
            classic,
            tree,
            ledger,
            ranks,
            ..
        } = &mut self.standing;
        let time = state.cluster.elapsed();
        if classic.is_none() && !std::mem::replace(&mut self.is_ranked, true) {
            ranks.rank(tree, self.contenders.iter().copied(), |node| {
                ledger.usage(node, time)
            });
        }
        score_each(jobs, state, scores, |job| {
            -self.standing.ranked_factor(&job.request, time)
        })
    }

    fn lane(&mut self, job: &Job, _: &State) -> Option<Lane> {
        Some(Lane::new(self.standing.user(&job.request) as u64, 0.0))
    }

    fn begin_round(&mut self, _: &mut dyn Iterator<Item = &Job>, state: &State) {
        self.standing.last_period_end(state);
        self.is_ranked = false;
        self.contenders.retain(|&user| {
            let (jobs, is_listed) = &mut self.waiting[user];
            *is_listed = *jobs > 0;
            *is_listed
        });
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        let user = self.standing.observe(event, job, state);
        self.waiting.resize(self.standing.size(), (0, false));
        let (jobs, is_listed) = &mut self.waiting[user];
        *jobs = jobs.saturating_add_signed(event.jobs_queued());
        if *jobs > 0 && !std::mem::replace(is_listed, true) {
            self.contenders.push(user);
        }
        Ok(())
    }

    fn save(&self) -> Result<Saved> {
        Saved::of(self)
    }

    fn restore(&mut self, saved: &Saved, _: &[&Job], _: &State) -> Result<()> {
        saved.read().map(|restored| *self = restored)
    }
}
