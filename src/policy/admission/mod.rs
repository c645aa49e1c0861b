//! Admission rules: each walks the ranking once and starts jobs.

mod backfill;
mod first_fit;
mod profile;

use std::fmt;

use self::profile::Profile;
use super::Event;
use super::queue::{Cost, Rank, Walk};
use super::running::{Running, RunningSet};
use crate::state::Waiting;
use crate::workload::Level;
use crate::workload::time::Millis;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    FirstFit,
    Strict,
    Easy,
    /// Plans at most `depth` jobs in a round.
    Conservative {
        depth: usize,
    },
}

impl Admission {
    pub const ALL: [Self; 4] = [Self::FirstFit, Self::Strict, Self::Easy, Self::Conservative { depth: usize::MAX }];

    pub fn name(self) -> &'static str {
        match self {
            Self::FirstFit => "first-fit",
            Self::Strict => "strict",
            Self::Easy => "easy",
            Self::Conservative { .. } => "conservative",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.name().eq_ignore_ascii_case(&name.replace('_', "-")))
    }

    pub fn cost(self) -> Cost {
        if self == Self::FirstFit { Cost::Claim } else { Cost::Duration }
    }

    pub fn plans_ahead(self) -> bool {
        matches!(self, Self::Easy | Self::Conservative { .. })
    }

    pub fn run(self, round: &mut Round, yield_limit: usize) {
        round.walk.skip_ranking_if_all_fit(
            round.free,
            if let Self::Conservative { depth } = self { depth } else { usize::MAX },
        );
        match self {
            Self::FirstFit => first_fit::run(round, yield_limit),
            Self::Strict => backfill::strict(round),
            Self::Easy => backfill::easy(round),
            Self::Conservative { depth } => backfill::conservative(round, depth),
        }
    }
}

impl fmt::Display for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conservative { depth } if *depth != usize::MAX => write!(f, "conservative, depth {depth}"),
            _ => f.write_str(self.name()),
        }
    }
}

/// A job that could not start, and for which the jobs behind it were held back.
#[derive(Debug, Clone, Copy)]
pub struct Hold {
    pub job: u32,
    /// Its reservation, under a rule that plans ahead.
    pub at: Option<Millis>,
    /// The tokens that the plan leaves free at that time.
    pub spare: u32,
}

/// What a round decided. The buffers are reused from round to round.
#[derive(Default)]
pub struct Decisions<'t> {
    /// Each started job's slot, and the tokens left free after it.
    pub starts: Vec<(u32, Option<Rank>, u32)>,
    /// Each yielded job, and the job that it made room for.
    pub yields: Vec<(Running<'t>, u32)>,
    pub holds: Vec<Hold>,
    candidates: Vec<(u32, Level, u32)>,
    profile: Profile,
    unplanned: Vec<(u32, u32, Millis)>,
}

impl Decisions<'_> {
    pub fn clear(&mut self) {
        self.starts.clear();
        self.yields.clear();
        self.holds.clear();
    }
}

/// A round in progress. The cluster's view stays as it was until the round is over.
pub struct Round<'r, 't> {
    pub walk: Walk<'r, 't>,
    pub running: &'r mut RunningSet<'t>,
    pub decisions: &'r mut Decisions<'t>,
    pub free: u32,
}

impl<'t> Round<'_, 't> {
    fn now(&self) -> Millis {
        self.walk.cluster.now
    }

    /// Starts the job that the walk last handed out.
    fn start(&mut self, job: Waiting<'t>) {
        self.walk.take();
        self.free -= job.tokens;
        self.walk.order.observe(Event::Started, &job, self.walk.cluster);
        let slot = self.running.insert(job, self.now());
        self.decisions.starts.push((slot, self.walk.rank(), self.free));
    }

    fn evict(&mut self, slot: u32, claimant: u32) {
        let Some(victim) = self.running.remove(slot) else { return };
        self.free += victim.job.tokens;
        self.walk.order.observe(Event::Yielded, &victim.job, self.walk.cluster);
        self.decisions.yields.push((victim, claimant));
        self.walk.reopen();
    }
}
