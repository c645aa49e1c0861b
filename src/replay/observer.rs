//! A look into rounds. Reasons are worked out from a round's decisions afterwards, and only when
//! someone asks, so watching costs nothing otherwise and cannot change a schedule.

use crate::policy::admission::Decisions;
use crate::policy::queue::Rank;
use crate::policy::{Admission, Order, Overdue};
use crate::state::{Cluster, Waiting};
use crate::workload::time::Millis;

pub trait Observer {
    /// Whether to be shown this round, which takes a full ranking of its queue.
    fn wants(&mut self, now: Millis, queue_length: usize) -> bool;
    fn round(&mut self, report: &RoundReport);
}

/// Why a round did not start a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// Over the limit of that name.
    Ineligible(&'static str),
    TooFewTokens {
        free: u32,
    },
    /// Under `strict`: that job stood in front and did not fit.
    Behind {
        job: u32,
    },
    /// Starting would have delayed that job's reservation.
    Reservation {
        job: u32,
        at: Millis,
    },
    /// Tokens were held for that job, which was past the guard.
    Guarded {
        job: u32,
    },
    BeyondDepth,
}

pub struct RoundReport<'r, 't> {
    /// As the round found it.
    pub cluster: &'r Cluster<'t>,
    /// The queue as the round began, best first.
    pub ranking: &'r [(Rank, Waiting<'t>)],
    pub(super) started: Vec<u32>,
    pub(super) decisions: &'r Decisions<'t>,
    pub(super) order: &'r dyn Order,
    pub(super) admission: Admission,
}

pub(super) fn rank_all<'j, 't: 'j>(
    queue: impl Iterator<Item = &'j Waiting<'t>>,
    order: &mut dyn Order,
    cluster: &Cluster,
    overdue: Overdue,
) -> Vec<(Rank, Waiting<'t>)> {
    let mut ranking: Vec<_> = queue.map(|job| (Rank::of(job, order, cluster, overdue), job.clone())).collect();
    ranking.sort_unstable_by_key(|&(rank, _)| rank);
    ranking
}

impl RoundReport<'_, '_> {
    /// Why the job at this place in the ranking still waits; `None` if it started.
    pub fn reason(&self, place: usize) -> Option<Reason> {
        let (rank, job) = &self.ranking[place];
        if self.started.contains(&job.index) {
            return None;
        }
        if job.tokens > self.order.headroom(job) {
            return Some(Reason::Ineligible(self.order.limit_name(job)));
        }
        let mut earlier = self
            .decisions
            .starts
            .iter()
            .filter(|(_, start, _)| self.order.ranks_after_each_start() || *start < Some(*rank));
        let free = earlier.next_back().map_or(self.cluster.free_tokens(), |&(.., free)| free);
        if job.tokens > free {
            return Some(Reason::TooFewTokens { free });
        }
        let mut holds = self.decisions.holds.iter().filter(|hold| hold.job != job.index);
        let end = self.cluster.now.saturating_add(job.reserve);
        let hold = match self.admission {
            Admission::Conservative { depth } if place >= depth => return Some(Reason::BeyondDepth),
            Admission::Conservative { .. } => {
                holds.min_by_key(|hold| (hold.at >= Some(end), hold.spare >= job.tokens, hold.at))
            }
            _ => holds.next(),
        };
        Some(match (hold.map(|hold| (hold.job, hold.at)), self.admission) {
            (Some((job, Some(at))), _) => Reason::Reservation { job, at },
            (Some((job, None)), Admission::Strict) => Reason::Behind { job },
            (Some((job, None)), _) => Reason::Guarded { job },
            (None, _) => Reason::TooFewTokens { free: self.decisions.starts.last().map_or(free, |&(.., free)| free) },
        })
    }
}
