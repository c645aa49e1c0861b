//! Hadoop's Capacity Scheduler as an order: a queue, then a job by its priority.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::policy::queue_tree::{QueueState, QueueTree};
use crate::policy::{Event, Lane, Order};
use crate::state::{Cluster, Waiting};
use crate::workload::{Request, Workload};

/// The settings other than `queues` apply to every leaf, over what its file says.
#[derive(Debug, Clone, Default)]
pub struct CapacitySettings {
    /// `None` to make a queue of each AU.
    pub queues: Option<Arc<QueueTree>>,
    pub maximum_percent: Option<f64>,
    pub user_percent: Option<f64>,
    pub user_factor: Option<f64>,
}

pub struct Capacity {
    state: QueueState,
    /// Each job's member in `state`.
    members: Vec<u32>,
    /// Each leaf's place in the ranking of the queues, unless that is out of date.
    places: Vec<u32>,
    is_ranked: bool,
    ranking: Vec<usize>,
}

impl Capacity {
    pub fn new(settings: &CapacitySettings, workload: &Workload) -> Result<Self> {
        let catalog = workload.catalog;
        let (mut tree, leaf_of_au) =
            settings.queues.as_ref().map_or_else(|| queues_of_aus(workload), |tree| ((**tree).clone(), Vec::new()));
        for leaf in tree.leaves() {
            let queue = &mut tree.queues[leaf];
            queue.maximum =
                settings.maximum_percent.map_or(queue.maximum, |percent| (percent / 100.0).max(queue.guarantee));
            queue.user_percent = settings.user_percent.unwrap_or(queue.user_percent);
            queue.user_factor = settings.user_factor.or(queue.user_factor);
        }
        let mut state = QueueState::new(tree.clone(), catalog.capacity);
        let mut known = FxHashMap::default();
        let mut member_of = |job: &Request| {
            let key = (job.au, job.user, job.qos, job.partition);
            if let Some(&member) = known.get(&key) {
                return Ok(member);
            }
            let (au, user) = (catalog.aus.name(job.au), catalog.users.get(job.user));
            let names = [au, catalog.qos.get(job.qos), catalog.partitions.get(job.partition)];
            let leaf =
                leaf_of_au.get(job.au as usize).map_or_else(|| tree.place(&names, user, au), |&leaf| Ok(leaf))?;
            // Without user names, an AU is the nearest thing to a user.
            let member = state.member(leaf, if user.is_empty() { au } else { user }) as u32;
            Ok(*known.entry(key).or_insert(member))
        };
        let members = workload.requests.iter().map(&mut member_of).collect::<Result<_>>()?;
        Ok(Self { state, members, places: vec![0; tree.queues.len()], is_ranked: false, ranking: Vec::new() })
    }

    fn member(&self, job: &Waiting) -> usize {
        self.members[job.index as usize] as usize
    }
}

/// A queue for each AU that has jobs below it, and each AU's leaf. Only leaves take jobs, so an AU
/// with children gets one more, with the quota that it has kept.
fn queues_of_aus(workload: &Workload) -> (QueueTree, Vec<usize>) {
    let (catalog, aus) = (workload.catalog, &workload.catalog.aus);
    let (mut has_jobs, mut has_children) = (vec![false; aus.len()], vec![false; aus.len()]);
    workload.requests.iter().for_each(|job| has_jobs[job.au as usize] = true);
    aus.all()
        .filter(|&au| has_jobs[au as usize])
        .flat_map(|au| aus.lineage(au).skip(1))
        .for_each(|ancestor| has_children[ancestor as usize] = true);
    let whole = f64::from(catalog.capacity)
        * if aus.has_quotas() { 1.0 } else { has_jobs.iter().filter(|has| **has).count() as f64 };
    let (mut tree, mut nodes, mut leaves) = (QueueTree::root(), vec![0; aus.len()], vec![0; aus.len()]);
    let kept = aus.kept_quotas(catalog.capacity);
    for au in aus.parents_first().unwrap_or_default().into_iter().filter(|&au| has_jobs[au] || has_children[au]) {
        let parent = aus.parent(au as u32).map_or(0, |parent| nodes[parent as usize]);
        nodes[au] = tree.add(parent, aus.name(au as u32), f64::from(catalog.quota(au as u32)) / whole);
        leaves[au] = if has_jobs[au] && has_children[au] {
            tree.add(nodes[au], "own", f64::from(kept[au]) / whole)
        } else {
            nodes[au]
        };
    }
    (tree, leaves)
}

impl Order for Capacity {
    fn score(&mut self, job: &Waiting, _: &Cluster) -> f64 {
        if !std::mem::replace(&mut self.is_ranked, true) {
            self.state.ranking(&mut self.ranking);
            self.ranking.iter().zip(0..).for_each(|(&leaf, place)| self.places[leaf] = place);
        }
        f64::from(self.places[self.state.queue_of(self.member(job))]) * 4_294_967_296.0 + job.request.importance()
    }

    fn lane(&mut self, job: &Waiting, _: &Cluster) -> Option<Lane> {
        Some(Lane::new(self.member(job) as u64, job.request.importance()))
    }

    fn observe(&mut self, event: Event, job: &Waiting, _: &Cluster) {
        let waiting = match event {
            Event::Submitted | Event::Yielded => 1,
            Event::Started => -1,
            Event::Finished => 0,
        };
        self.state.change(self.member(job), waiting, event.tokens_taken(job));
        self.is_ranked &= event == Event::Submitted;
    }

    fn ranks_after_each_start(&self) -> bool {
        true
    }

    fn headroom(&self, job: &Waiting) -> u32 {
        let member = self.member(job);
        if self.state.is_over_user_limit(member) { 0 } else { self.state.room(self.state.queue_of(member)) }
    }

    fn widest(&self, job: &Waiting) -> u32 {
        self.state.widest(self.state.queue_of(self.member(job)))
    }

    fn limit_name(&self, job: &Waiting) -> &'static str {
        if self.state.is_over_user_limit(self.member(job)) { "its user limit" } else { "its queue's maximum" }
    }
}
