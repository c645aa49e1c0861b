//! Assigns numbered tokens to each job, so that a schedule can be drawn. The engine only counts
//! tokens, so each job is given the lowest free tokens of its pool or its nodes here.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Schedule;
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// A period in which a job ran without a break.
#[derive(Debug, Clone, Copy)]
pub struct Stay {
    pub job: usize,
    /// The position of this stay among the job's stays, counted from 0.
    pub number: usize,
    pub from: Millis,
    pub until: Millis,
}

/// The tokens of all nodes or pools, numbered consecutively.
pub struct Placement {
    /// The first token of each node or pool, followed by the total number of tokens. If a record
    /// shows more tokens in use than exist, the excess is numbered from that total upwards.
    pub bounds: Vec<u64>,
}

/// The ranges of free tokens, as a map from each start to its end.
struct Free(BTreeMap<u64, u64>);

impl Free {
    /// Moves up to `count` free tokens from `within` to `taken`, and returns how many are still
    /// needed.
    fn take(&mut self, within: Range<u64>, mut count: u64, taken: &mut Vec<Range<u64>>) -> u64 {
        while count > 0
            && let Some((&start, &end)) = self.0.range(within.clone()).next()
        {
            let cut = end.min(start + count);
            self.0.remove(&start);
            self.0.extend((cut < end).then_some((cut, end)));
            taken.push(start..cut);
            count -= cut - start;
        }
        count
    }

    /// Frees a range and merges it with its free neighbours, but never across one of the `bounds`.
    fn give_back(&mut self, Range { mut start, mut end }: Range<u64>, bounds: &[u64]) {
        let is_inner = |token: u64| bounds.binary_search(&token).is_err();
        if is_inner(end) {
            end = self.0.remove(&end).unwrap_or(end);
        }
        if let Some((&before, _)) = self
            .0
            .range(..start)
            .next_back()
            .filter(|&(_, &until)| until == start && is_inner(start))
        {
            start = before;
        }
        self.0.insert(start, end);
    }
}

impl Placement {
    pub fn of(workload: &Workload) -> Self {
        let catalog = workload.catalog;
        let sizes = match &catalog.site {
            Some(site) => site
                .config
                .nodes
                .iter()
                .map(|node| node.size.cpus)
                .collect(),
            None if catalog.pools.is_empty() => vec![catalog.capacity],
            None => catalog.pools.clone(),
        };
        let ends = sizes.into_iter().scan(0, |end, size| {
            *end += u64::from(size);
            Some(*end)
        });
        Self {
            bounds: [0].into_iter().chain(ends).collect(),
        }
    }

    /// Calls `visit` with each stay and its contiguous ranges of tokens, in order of start time.
    pub fn walk<E>(
        &self,
        workload: &Workload,
        schedule: &Schedule,
        mut visit: impl FnMut(Stay, &[Range<u64>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let ran = (0..schedule.jobs.len()).filter(|&job| schedule.jobs[job].ran());
        let mut stays = Vec::from_iter(ran.flat_map(|job| stays_of(schedule, job)));
        stays.sort_by_key(|stay| stay.from);
        let past_all = self.bounds[self.bounds.len() - 1]..u64::MAX;
        let runs = self
            .bounds
            .windows(2)
            .map(|pair| (pair[0], pair[1]))
            .filter(|(start, end)| start < end);
        let mut free = Free(runs.chain([(past_all.start, past_all.end)]).collect());
        let mut held = BTreeMap::new();
        for (place, stay) in stays.into_iter().enumerate() {
            while let Some(ended) = held
                .first_entry()
                .filter(|first| *first.key() <= (stay.from, usize::MAX))
            {
                Vec::into_iter(ended.remove())
                    .for_each(|tokens| free.give_back(tokens, &self.bounds));
            }
            let mut tokens = Vec::new();
            for (group, count) in needs(workload, schedule, stay) {
                let within = group.map_or(0..past_all.start, |group| {
                    self.bounds[group]..self.bounds[group + 1]
                });
                let left = free.take(within, count, &mut tokens);
                free.take(past_all.clone(), left, &mut tokens);
            }
            tokens.sort_by_key(|run| run.start);
            let joined = tokens
                .chunk_by(|a, b| a.end == b.start)
                .map(|runs| runs[0].start..runs[runs.len() - 1].end);
            visit(stay, &Vec::from_iter(joined))?;
            held.insert((stay.until, place), tokens);
        }
        Ok(())
    }
}

fn stays_of(schedule: &Schedule, job: usize) -> Vec<Stay> {
    let (record, pauses, stints) = (
        &schedule.jobs[job],
        schedule.pauses_of(job),
        schedule.stints_of(job),
    );
    let starts = [record.first_start]
        .into_iter()
        .chain(pauses.iter().map(|pause| pause.until));
    let times: Vec<_> = match stints {
        [] => starts
            .zip(pauses.iter().map(|pause| pause.from).chain([record.finish]))
            .collect(),
        _ => stints
            .iter()
            .map(|stint| (stint.from, stint.until))
            .collect(),
    };
    times
        .into_iter()
        .enumerate()
        .map(|(number, (from, until))| Stay {
            job,
            number,
            from,
            until,
        })
        .collect()
}

/// How many tokens the stay holds on each node or pool. A node of `None` means that any tokens will
/// do.
fn needs(workload: &Workload, schedule: &Schedule, stay: Stay) -> Vec<(Option<usize>, u64)> {
    if let Some(stint) = schedule.stints_of(stay.job).get(stay.number) {
        let shares = schedule.shares[stint.shares.clone()].iter();
        return shares
            .map(|share| (Some(share.node as usize), share.amounts.cpus.into()))
            .collect();
    }
    let request = &workload.requests[stay.job];
    let (tokens, nodes) = (
        u64::from(request.tokens),
        schedule.nodes_of(workload, stay.job),
    );
    if nodes.is_empty() {
        return vec![(
            (!workload.catalog.pools.is_empty()).then_some(request.partition as usize),
            tokens,
        )];
    }
    // A record does not say how a job was spread over its nodes, so spread it evenly.
    nodes
        .iter()
        .zip(0..)
        .map(|(&node, place)| (Some(node as usize), (tokens + place) / nodes.len() as u64))
        .collect()
}
