//! Each user's fair-share factor, and the `fairshare` order.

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

/// Where the tree comes from. Whoever it does not name joins with their first job, and counts for
/// nothing before.
#[derive(Clone, Serialize, Deserialize)]
enum Accounts {
    /// A dump of Slurm's database. No service is given one.
    #[serde(skip)]
    Listed(Associations),
    /// Each AU's node, and the quota that it has not handed down, which its own users share
    /// equally.
    OfAus {
        nodes: Vec<(Option<usize>, u32)>,
        /// The shares of an AU that has no quota of its own.
        other_shares: u32,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Standing {
    /// Set for the classic formula: its dampening.
    classic: Option<f64>,
    tree: ShareTree,
    accounts: Accounts,
    /// The node of each AU, user and partition. Only on a site can a partition have an association
    /// of its own.
    #[serde(with = "saved::pairs")]
    users: FxHashMap<(u32, u32, u32), usize>,
    is_by_partition: bool,
    ledger: Ledger,
    #[serde(skip)]
    ranks: FairTree,
    /// The time for which `ranks` has all users.
    #[serde(skip)]
    ranked_at: Option<Millis>,
}

impl Standing {
    pub fn new(site: &SlurmSite, catalog: &Catalog) -> Self {
        let (mut tree, aus) = (ShareTree::new(), &catalog.aus);
        let accounts = site
            .shares
            .as_ref()
            .map(|shares| Accounts::Listed(shares.build(&mut tree, catalog.site.is_some())))
            .unwrap_or_else(|| {
                // A service may not know its capacity yet.
                let capacity = catalog.capacity.max(1);
                let mut nodes: Vec<_> = aus
                    .kept_quotas(capacity)
                    .into_iter()
                    .map(|kept| (None, kept))
                    .collect();
                for au in aus
                    .parents_first()
                    .unwrap_or_default()
                    .into_iter()
                    .filter(|&au| aus.is_defined(au as u32))
                {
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
            });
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

    /// The accounts and users so far.
    pub fn size(&self) -> usize {
        self.tree.len()
    }

    /// The node of a job that has been submitted.
    pub fn user(&self, job: &Request) -> usize {
        self.users[&self.key(job)]
    }

    fn key(&self, job: &Request) -> (u32, u32, u32) {
        (
            job.au,
            job.user,
            if self.is_by_partition {
                job.partition
            } else {
                0
            },
        )
    }

    fn join(&mut self, job: &Request, state: &State) -> usize {
        let (key, catalog, tree, size) = (
            self.key(job),
            &state.cluster.catalog,
            &mut self.tree,
            self.users.len(),
        );
        let nodes = tree.len();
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
        if size == 0 || tree.len() > nodes {
            self.ledger.open(tree.len(), state.cluster.elapsed());
            self.ranked_at = None;
        }
        if size == 0 {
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

    /// Returns the job's node.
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

    /// The end of the last period, when Slurm last worked out its priorities.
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

    /// Under Fair Tree, the factor among the users that were last ranked.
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

/// The highest fair-share factor goes first, by the usage up to this moment. Only the order of the
/// factors matters, so only the users who wait are ranked.
#[derive(Clone, Serialize, Deserialize)]
pub struct FairShare {
    standing: Standing,
    /// By node, how many jobs wait, and whether the user is in `contenders`.
    waiting: Vec<(usize, bool)>,
    /// The users who waited when the round began.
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
        let (
            Standing {
                classic,
                tree,
                ledger,
                ranks,
                ..
            },
            time,
        ) = (&mut self.standing, state.cluster.elapsed());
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
        saved.read().map(|same| *self = same)
    }
}
