//! Hadoop's Capacity Scheduler, as both an order and a limit. The order picks a queue first, and
//! then a job of that queue by its priority. The limit holds queues to their maxima and users to
//! their limits.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::policy::limit::Limit;
use crate::core::policy::queue_tree::{QueueSpec, QueueState, QueueTree};
use crate::core::policy::ranker::{Event, Lane, Ranker, score_each};
use crate::core::saved::Saved;
use crate::core::workload::{Catalog, Request};

/// The settings other than `queues` apply to every leaf, and override the values in the queue file.
#[derive(Debug, Clone, Default)]
pub struct CapacitySettings {
    /// The queue tree, or `None` to make one queue for each AU.
    pub queues: Option<Arc<QueueTree>>,
    pub maximum_percent: Option<f64>,
    pub user_percent: Option<f64>,
    pub user_factor: Option<f64>,
}

impl CapacitySettings {
    fn apply_to(&self, leaf: &mut QueueSpec, least_maximum: f64) {
        leaf.maximum = self
            .maximum_percent
            .map_or(leaf.maximum, |percent| (percent / 100.0).max(least_maximum));
        leaf.user_percent = self.user_percent.unwrap_or(leaf.user_percent);
        leaf.user_factor = self.user_factor.or(leaf.user_factor);
    }
}

#[derive(Clone)]
pub struct Capacity {
    settings: CapacitySettings,
    state: QueueState,
    /// When queues are made from AUs, the leaf of each AU that has one so far.
    leaf_of_au: FxHashMap<u32, usize>,
    members: FxHashMap<[u32; 4], usize>,
    /// The keys of the members in the order in which they joined. Their queues were created in that
    /// order, so a restore repeats it.
    joined: Vec<[u32; 4]>,
    /// Each leaf's position in the ranking of the queues. It is only valid while `is_ranked` is
    /// set.
    places: Vec<u32>,
    is_ranked: bool,
    ranking: Vec<usize>,
}

fn member_key(job: &Request) -> [u32; 4] {
    [job.au, job.user, job.qos, job.partition]
}

impl Capacity {
    pub fn new(settings: &CapacitySettings, catalog: &Catalog) -> Self {
        let (mut tree, leaf_of_au) = settings.queues.as_ref().map_or_else(
            || queues_of_aus(catalog),
            |tree| ((**tree).clone(), Default::default()),
        );
        for leaf in tree.leaves().into_iter().filter(|&leaf| leaf != 0) {
            let guarantee = tree.queues[leaf].guarantee;
            settings.apply_to(&mut tree.queues[leaf], guarantee);
        }
        Self {
            settings: settings.clone(),
            state: QueueState::new(tree, catalog.capacity),
            leaf_of_au,
            members: FxHashMap::default(),
            joined: Vec::new(),
            places: Vec::new(),
            is_ranked: false,
            ranking: Vec::new(),
        }
    }

    /// Finds or creates the member for a job that has just been submitted. If its AU has no queue
    /// yet and no tree was given, a queue is created now.
    fn enrol(&mut self, job: &Request, catalog: &Catalog) -> Result<usize> {
        if let Some(&member) = self.members.get(&member_key(job)) {
            return Ok(member);
        }
        let (au, user) = (catalog.aus.name(job.au), catalog.users.get(job.user));
        let leaf = match &self.settings.queues {
            Some(tree) => tree.place(
                &[
                    au,
                    catalog.qos.get(job.qos),
                    catalog.partitions.get(job.partition),
                ],
                user,
                au,
            )?,
            None => *self.leaf_of_au.entry(job.au).or_insert_with(|| {
                self.state.add_leaf(au, !catalog.aus.has_quotas(), |leaf| {
                    self.settings.apply_to(leaf, 0.0)
                })
            }),
        };
        // Without user names, an AU is the nearest thing to a user.
        let member = self
            .state
            .member(leaf, if user.is_empty() { au } else { user });
        self.joined.push(member_key(job));
        Ok(*self.members.entry(member_key(job)).or_insert(member))
    }

    fn rejoin(&mut self, saved: &Saved, jobs: &[&Job], state: &State) -> Result<()> {
        for [au, user, qos, partition] in saved.read::<Vec<[u32; 4]>>()? {
            self.enrol(
                &Request {
                    au,
                    user,
                    qos,
                    partition,
                    ..Request::default()
                },
                &state.cluster.catalog,
            )?;
        }
        for job in jobs {
            Event::leading_to(job).for_each(|event| self.count(event, job));
        }
        Ok(())
    }

    fn member(&self, job: &Job) -> usize {
        self.members[&member_key(&job.request)]
    }

    fn count(&mut self, event: Event, job: &Job) {
        self.state.change(
            self.member(job),
            event.jobs_queued(),
            event.tokens_taken(job),
        );
        self.is_ranked = false;
    }
}

/// Builds a queue for each AU of the quota tree, and returns the queues with each AU's leaf. Only
/// leaves take jobs, so an AU with children gets an extra leaf with the quota that it has not
/// passed to them.
fn queues_of_aus(catalog: &Catalog) -> (QueueTree, FxHashMap<u32, usize>) {
    let (aus, capacity) = (&catalog.aus, f64::from(catalog.capacity));
    let mut has_children = vec![false; aus.len()];
    aus.all()
        .filter_map(|au| aus.parent(au))
        .for_each(|parent| has_children[parent as usize] = true);
    let (mut tree, mut nodes, mut leaves) =
        (QueueTree::root(), vec![0; aus.len()], FxHashMap::default());
    let kept = aus.kept_quotas(catalog.capacity);
    for au in aus
        .parents_first()
        .unwrap_or_default()
        .into_iter()
        .filter(|&au| aus.is_defined(au as u32))
    {
        let parent = aus
            .parent(au as u32)
            .map_or(0, |parent| nodes[parent as usize]);
        nodes[au] = tree.add(
            parent,
            aus.name(au as u32),
            f64::from(catalog.quota(au as u32)) / capacity,
        );
        let leaf = if has_children[au] {
            tree.add(nodes[au], "own", f64::from(kept[au]) / capacity)
        } else {
            nodes[au]
        };
        leaves.insert(au as u32, leaf);
    }
    (tree, leaves)
}

impl Ranker for Capacity {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        if !std::mem::replace(&mut self.is_ranked, true) {
            self.state.ranking(&mut self.ranking);
            self.places.resize(self.state.queue_count(), 0);
            self.ranking
                .iter()
                .zip(0..)
                .for_each(|(&leaf, place)| self.places[leaf] = place);
        }
        score_each(jobs, state, scores, |job| {
            let place = self.places[self.state.queue_of(self.member(job))];
            f64::from(place) * 4_294_967_296.0 + job.request.importance()
        })
    }

    fn lane(&mut self, job: &Job, _: &State) -> Option<Lane> {
        Some(Lane::new(
            self.state.queue_of(self.member(job)) as u64,
            job.request.importance(),
        ))
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        self.enrol(&job.request, &state.cluster.catalog)
            .map(|_| self.count(event, job))
    }

    fn ranks_after_each_start(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Saved> {
        Saved::of(&self.joined)
    }

    fn restore(&mut self, saved: &Saved, jobs: &[&Job], state: &State) -> Result<()> {
        self.rejoin(saved, jobs, state)
    }
}

impl Limit for Capacity {
    fn widest(&mut self, job: &Job, state: &State) -> Result<u32> {
        let member = self.enrol(&job.request, &state.cluster.catalog)?;
        Ok(self.state.widest(self.state.queue_of(member)))
    }

    fn group(&self, job: &Job) -> u32 {
        self.member(job) as u32
    }

    fn headroom(&self, job: &Job, _: &State) -> u32 {
        let member = self.member(job);
        if self.state.is_over_user_limit(member) {
            0
        } else {
            self.state.room(self.state.queue_of(member))
        }
    }

    fn name(&self, job: &Job) -> &'static str {
        if self.state.is_over_user_limit(self.member(job)) {
            "its user limit"
        } else {
            "its queue's maximum"
        }
    }

    fn observe(&mut self, event: Event, job: &Job, _: &State) {
        self.count(event, job);
    }

    fn can_grow_within_round(&self) -> bool {
        true
    }

    fn save(&self) -> Result<Saved> {
        Saved::of(&self.joined)
    }

    fn restore(&mut self, saved: &Saved, jobs: &[&Job], state: &State) -> Result<()> {
        self.rejoin(saved, jobs, state)
    }
}
