//! The waiting jobs. Those that have a lane stay sorted; the rest are loose, and scored in each round.

mod heads;
mod line;
mod walk;

use rustc_hash::FxHashMap;

use self::line::{Entry, Key, Line};
pub use self::walk::{Rank, Walk};
use super::Lane;
use crate::state::Waiting;

/// The second thing, after its tokens, on which a job's start depends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// Under backfilling, how long it is expected to run.
    Duration,
    /// Under `first-fit`, the X with which it can make others yield; [`Cost::NO_CLAIM`] if it may not.
    Claim,
}

impl Cost {
    pub const NO_CLAIM: i64 = u16::MAX as i64;

    #[inline]
    pub fn of(self, job: &Waiting) -> i64 {
        match self {
            Self::Duration => job.reserve,
            Self::Claim if job.request.may_yield_others => i64::from(job.request.x.0),
            Self::Claim => Self::NO_CLAIM,
        }
    }
}

/// Bits that sort as the number does, with NaN last.
#[inline]
pub fn sortable(number: f64) -> u64 {
    let bits = (number + 0.0).to_bits();
    if number.is_nan() { u64::MAX } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

struct Group<'t> {
    line: Line<'t>,
    /// The next job that the walk in progress will consider.
    front: Option<Entry<'t>>,
    /// The last job that it has handed out.
    visited: Option<Key>,
}

pub struct Queue<'t> {
    cost: Cost,
    groups: Vec<Group<'t>>,
    group_numbers: FxHashMap<u64, u32>,
    /// The groups that hold jobs.
    occupied: Vec<u32>,
    loose: Vec<Waiting<'t>>,
    len: usize,
    scratch: walk::Scratch,
}

impl<'t> Queue<'t> {
    pub fn new(cost: Cost) -> Self {
        Self {
            cost,
            groups: Vec::new(),
            group_numbers: FxHashMap::default(),
            occupied: Vec::new(),
            loose: Vec::new(),
            len: 0,
            scratch: walk::Scratch::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, job: Waiting<'t>, lane: Option<Lane>) {
        self.len += 1;
        let Some(lane) = lane else { return self.loose.push(job) };
        let number = *self.group_numbers.entry(lane.group).or_insert_with(|| {
            self.groups.push(Group { line: Line::Leaf(Vec::new()), front: None, visited: None });
            self.groups.len() as u32 - 1
        });
        let line = &mut self.groups[number as usize].line;
        if line.last().is_none() {
            self.occupied.push(number);
        }
        line.insert(Entry { key: (sortable(lane.key), job.index), cost: self.cost.of(&job), job });
    }

    pub fn loose(&mut self) -> &mut [Waiting<'t>] {
        &mut self.loose
    }

    /// Every job, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Waiting<'t>> {
        self.loose.iter().chain(self.occupied.iter().flat_map(|&group| self.groups[group as usize].line.iter()))
    }

    pub fn any_fits(&mut self, free: u32) -> bool {
        let in_group = |&group: &u32| self.groups[group as usize].line.any_fits(free);
        free > 0 && (self.loose.iter().any(|job| job.tokens <= free) || self.occupied.iter().any(in_group))
    }
}
