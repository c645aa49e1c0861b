//! The admission rules of a pool. In each round, a rule walks the ranked queue once and decides
//! which jobs start.
//!
//! `first_fit`, `hold`, `easy` and `conservative` each hold one rule, and `strict` is in this file.
//! All rules act through `round`, which records their reasons in `round_log`. `profile` is the
//! timeline of free tokens on which `conservative` plans.

mod conservative;
mod easy;
mod first_fit;
mod hold;
mod profile;
mod round;
mod round_log;

use std::fmt;

pub use self::conservative::Buffers;
pub use self::hold::Head;
pub use self::profile::Profile;
pub use self::round::Round;
pub use self::round_log::RoundLog;
use super::durations::Durations;
use super::queue::Cost;
use crate::core::engine::Reason;
use crate::core::error::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    FirstFit,
    Strict,
    Hold {
        backfills: bool,
    },
    Easy,
    /// Plans at most `depth` jobs in a round.
    Conservative {
        depth: usize,
    },
    /// The main and backfill passes that a site has configured.
    Slurm,
}

impl Admission {
    pub const NO_DEPTH: usize = usize::MAX;
    /// The rules that are available on a pool.
    pub const ALL: [Self; 5] = [
        Self::FirstFit,
        Self::Strict,
        Self::Hold { backfills: false },
        Self::Easy,
        Self::Conservative {
            depth: Self::NO_DEPTH,
        },
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::FirstFit => "first-fit",
            Self::Strict => "strict",
            Self::Hold { .. } => "hold",
            Self::Easy => "easy",
            Self::Conservative { .. } => "conservative",
            Self::Slurm => "slurm",
        }
    }

    pub fn named(name: &str) -> Result<Self> {
        let all = || Self::ALL.into_iter().chain([Self::Slurm]);
        let rule = all().find(|rule| {
            rule.name()
                .eq_ignore_ascii_case(&name.trim().replace('_', "-"))
        });
        rule.ok_or_else(|| Error::unknown("admission rule", name, all().map(Self::name)))
    }

    /// Parses a rule in the form that `Display` writes.
    pub fn of_text(text: &str) -> Option<Self> {
        if let Some(depth) = text.strip_prefix("conservative, depth ") {
            return depth
                .parse()
                .ok()
                .filter(|&depth| depth > 0)
                .map(|depth| Self::Conservative { depth });
        }
        let mut all = Self::ALL
            .into_iter()
            .chain([Self::Hold { backfills: true }, Self::Slurm]);
        all.find(|rule| rule.to_string() == text)
    }

    pub fn plans_ahead(self) -> bool {
        matches!(
            self,
            Self::Hold { backfills: true } | Self::Easy | Self::Conservative { .. } | Self::Slurm
        )
    }

    /// The most jobs that one round looks at.
    pub fn depth(self) -> usize {
        if let Self::Conservative { depth } = self {
            depth
        } else {
            Self::NO_DEPTH
        }
    }

    pub(super) fn cost(self, durations: Durations) -> Cost {
        if self.plans_ahead() {
            Cost::Duration {
                durations,
                is_guarding: false,
            }
        } else {
            Cost::Claim
        }
    }

    /// Applies the rule to one round. Returns whether the next round could decide differently even
    /// if no job arrives or ends.
    pub(super) fn admit(
        self,
        round: &mut Round,
        buffers: &mut Buffers,
        head: &mut Option<Head>,
    ) -> bool {
        let must_choose = matches!(self, Self::Hold { .. }) && head.is_none();
        if self != Self::FirstFit && !must_choose && !round.has_room() {
            return false;
        }
        round.skip_ranking_if_all_fit(self.depth());
        match self {
            Self::FirstFit => return first_fit::admit(round),
            Self::Strict => strict(round),
            Self::Hold { backfills } => hold::admit(round, head, backfills),
            Self::Easy => easy::admit(round),
            Self::Conservative { .. } | Self::Slurm => {
                conservative::admit(round, self.depth(), buffers)
            }
        }
        true
    }
}

/// Starts jobs in rank order, and stops at the first job that cannot start.
fn strict(round: &mut Round) {
    if let Some(blocked) = round.start_from_front(Admission::NO_DEPTH) {
        round.hold_the_rest(Reason::Behind {
            job: round.job(blocked).id,
        });
    }
}

impl fmt::Display for Admission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.depth() {
            _ if *self == Self::Hold { backfills: true } => f.write_str("hold, with backfilling"),
            Self::NO_DEPTH => f.write_str(self.name()),
            depth => write!(f, "conservative, depth {depth}"),
        }
    }
}

impl std::str::FromStr for Admission {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::of_text(text).map_or_else(|| Self::named(text), Ok)
    }
}

crate::core::keyword::serde_as_text!(Admission);
