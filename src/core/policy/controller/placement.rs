//! Chooses the nodes that a job gets and splits the job over them, following Slurm's `cons_tres`
//! plugin. Both passes place jobs through the `Placer`.

use std::cmp::Reverse;

use crate::core::workload::site::{Amounts, NodeSet, Part, Shape, Share, Site, devices};

#[derive(Debug, Clone, Copy)]
struct Candidate {
    node: u32,
    weight: u32,
    /// The CPUs that the job could have there.
    room: u32,
}

#[derive(Clone, Default)]
pub struct Placer {
    /// The result of the last [`Self::place`] that succeeded.
    pub shares: Vec<Share>,
    nodes: NodeSet,
    candidates: Vec<Candidate>,
    chosen: Vec<Candidate>,
    rooms: Vec<u32>,
}

impl Placer {
    /// Finds shares for a job on those nodes in `within` that `may_have` accepts. Returns whether
    /// the job fits.
    #[inline]
    pub fn place(
        &mut self,
        site: &Site,
        shape: &Shape,
        within: &NodeSet,
        free: impl Fn(usize) -> Amounts,
        may_have: impl Fn(usize) -> bool,
    ) -> bool {
        self.shares.clear();
        shape.parts.iter().all(|part| {
            if !self.gather(site, part, Some(within), usize::MAX, &free, &may_have) {
                return false;
            }
            let partition = &site.config.partitions[part.partition];
            self.choose(part, partition.prefers_least_loaded);
            self.split(site, part, &free);
            true
        })
    }

    /// Whether the job would fit on the nodes that it may have, if nothing ran on them.
    pub fn fits_when_idle(
        &mut self,
        site: &Site,
        shape: &Shape,
        within: Option<&NodeSet>,
        may_have: impl Fn(usize) -> bool,
    ) -> bool {
        let size = |node: usize| site.config.nodes[node].size;
        self.shares.clear();
        match &shape.parts[..] {
            // The first few suitable nodes are nearly always enough, so try those before gathering
            // all.
            [part] => {
                self.gather(site, part, within, part.nodes as usize, &size, &may_have)
                    || (self.candidates.len() == part.nodes as usize
                        && self.gather(site, part, within, usize::MAX, &size, &may_have))
            }
            _ => self.place(
                site,
                shape,
                within.unwrap_or(&site.config.partitions[site.config.partitions.len() - 1].nodes),
                size,
                may_have,
            ),
        }
    }

    /// Lists up to `most` nodes that can take a share of the part. Returns whether they can take
    /// the whole part.
    #[inline]
    fn gather(
        &mut self,
        site: &Site,
        part: &Part,
        within: Option<&NodeSet>,
        most: usize,
        free: &impl Fn(usize) -> Amounts,
        may_have: &impl Fn(usize) -> bool,
    ) -> bool {
        self.nodes.clone_from(&part.eligible);
        within
            .into_iter()
            .for_each(|within| self.nodes.intersect_with(within));
        self.candidates.clear();
        for node in self.nodes.ones() {
            let taken = self
                .shares
                .iter()
                .filter(|share| share.node as usize == node);
            let free = taken.fold(free(node), |free, share| free - share.amounts);
            let facts = &site.config.nodes[node];
            if part.suits(free, facts) && may_have(node) {
                self.candidates.push(Candidate {
                    node: node as u32,
                    weight: facts.weight,
                    room: part.room(free),
                });
                if self.candidates.len() == most {
                    break;
                }
            }
        }
        let Some(first) = self.candidates.get(..part.nodes as usize) else {
            return false;
        };
        if room_of(first) >= part.cpus.into() {
            return true;
        }
        self.rooms.clear();
        self.rooms
            .extend(self.candidates.iter().map(|candidate| candidate.room));
        part.fits_in(&mut self.rooms)
    }

    /// Picks nodes from the candidates, which are known to suffice.
    fn choose(&mut self, part: &Part, prefers_least_loaded: bool) {
        let wanted = part.nodes as usize;
        loop {
            self.chosen.clear();
            if prefers_least_loaded {
                self.chosen.extend(&self.candidates);
                self.chosen
                    .sort_by_key(|candidate| (candidate.weight, Reverse(candidate.room)));
                self.chosen.truncate(wanted);
            } else {
                self.choose_by_runs(part);
            }
            if room_of(&self.chosen) >= part.cpus.into() {
                return;
            }
            // The chosen nodes have too few CPUs. Drop the candidates with the least room, as far
            // as they can be spared, and try again.
            let least = self.candidates.iter().map(|candidate| candidate.room).min();
            let mut spare = self.candidates.len() - wanted;
            self.candidates.retain(|candidate| {
                let is_dropped = spare > 0 && Some(candidate.room) == least;
                spare -= usize::from(is_dropped);
                !is_dropped
            });
        }
    }

    /// Chooses nodes by runs, where a run is a sequence of adjacent nodes with the same weight.
    /// Runs with the lowest weight go first. Among those, the choice is the tightest run that holds
    /// the rest of the part, or else the largest run.
    fn choose_by_runs(&mut self, part: &Part) {
        let runs = self
            .candidates
            .chunk_by(|a, b| a.node + 1 == b.node && a.weight == b.weight);
        if part.nodes == 1 {
            let run = runs
                .min_by_key(|run| (run[0].weight, room_of(run)))
                .unwrap_or_default();
            return self
                .chosen
                .extend(run.iter().min_by_key(|candidate| candidate.room));
        }
        let mut runs: Vec<(&[Candidate], u64)> = runs.map(|run| (run, room_of(run))).collect();
        while let Some(nodes) = (part.nodes as usize)
            .checked_sub(self.chosen.len())
            .filter(|&nodes| nodes > 0)
        {
            let cpus = u64::from(part.cpus).saturating_sub(room_of(&self.chosen));
            let merit = |&at: &usize| {
                let (run, room) = runs[at];
                let holds_the_rest = run.len() >= nodes && room >= cpus;
                (
                    run[0].weight,
                    !holds_the_rest,
                    if holds_the_rest { room } else { !room },
                )
            };
            let Some(best) = (0..runs.len()).min_by_key(merit) else {
                return;
            };
            let (run, _) = runs.remove(best);
            let suffices = |candidate: &&Candidate| nodes == 1 && u64::from(candidate.room) >= cpus;
            match run
                .iter()
                .filter(suffices)
                .min_by_key(|candidate| candidate.room)
            {
                Some(tightest) => self.chosen.push(*tightest),
                None => self.chosen.extend(run.iter().take(nodes)),
            }
        }
    }

    /// Spreads the part over the chosen nodes, as evenly as their room allows.
    fn split(&mut self, site: &Site, part: &Part, free: &impl Fn(usize) -> Amounts) {
        self.chosen.sort_by_key(|candidate| candidate.room);
        let (mut cpus, mut gpus) = (part.cpus, part.gpus);
        for (candidate, nodes_left) in self.chosen.iter().zip((1..=part.nodes).rev()) {
            let node_cpus = (cpus / nodes_left).min(candidate.room);
            let mut amounts = Amounts {
                cpus: node_cpus,
                memory: part.memory_for(node_cpus),
                gpus: gpus / nodes_left,
                ..Amounts::default()
            };
            let slots = &site.config.nodes[candidate.node as usize].slots;
            if !slots.is_empty() {
                let taken = self
                    .shares
                    .iter()
                    .filter(|share| share.node == candidate.node);
                let free = taken.fold(free(candidate.node as usize), |free, share| {
                    free - share.amounts
                });
                amounts.slots =
                    devices::take(slots, free.slots, &part.needs, amounts.gpus).unwrap_or_default();
            }
            (cpus, gpus) = (cpus - amounts.cpus, gpus - amounts.gpus);
            if part.is_whole {
                amounts = site.config.nodes[candidate.node as usize].size;
            }
            self.shares.push(Share {
                node: candidate.node,
                amounts,
            });
        }
    }
}

fn room_of(candidates: &[Candidate]) -> u64 {
    candidates
        .iter()
        .map(|candidate| u64::from(candidate.room))
        .sum()
}
