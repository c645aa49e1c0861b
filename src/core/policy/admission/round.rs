//! A round in progress. `Round` gives an admission rule the next ranked job, starts jobs and makes
//! victims yield, and keeps track of the free tokens and the reasons for waits.

use super::round_log::RoundLog;
use crate::core::engine::{Decision, Handle, Job, Ranked, Reason};
use crate::core::policy::expected_ends::ExpectedEnds;
use crate::core::policy::queue::{RankingContext, Walk, Wanted};
use crate::core::policy::ranker::Event;
use crate::core::policy::victims::{Victims, claim_of};
use crate::core::workload::time::Millis;

pub struct Round<'r, 'j> {
    pub(super) walk: Walk<'r, 'j>,
    pub(super) free: u32,
    victims: &'r mut Victims,
    ends: Option<&'r mut ExpectedEnds>,
    decisions: &'r mut Vec<Decision>,
    /// How many of the decisions have been applied to `ends`.
    settled: usize,
    /// The reason why the remaining jobs wait even if they fit.
    obstacle: Option<Reason>,
    round_log: Option<RoundLog>,
}

/// Why a job that the walk has passed still waits.
fn reason(
    job: Handle,
    ranking_context: &RankingContext,
    free: u32,
    obstacle: Option<Reason>,
) -> Option<Reason> {
    let job = ranking_context.state.job(job);
    let otherwise = if job.tokens() > free {
        Some(Reason::TooFewTokens { free })
    } else {
        obstacle
    };
    ranking_context.check_limit(job).err().or(otherwise)
}

impl<'r, 'j> Round<'r, 'j> {
    pub fn new(
        walk: Walk<'r, 'j>,
        victims: &'r mut Victims,
        ends: Option<&'r mut ExpectedEnds>,
        decisions: &'r mut Vec<Decision>,
        round_log: Option<RoundLog>,
    ) -> Self {
        Self {
            free: walk.ranking_context.state.cluster.free(),
            walk,
            victims,
            ends,
            decisions,
            settled: 0,
            obstacle: None,
            round_log,
        }
    }

    pub(super) fn now(&self) -> Millis {
        self.walk.ranking_context.state.now()
    }

    /// The job, whose estimate may be out of date.
    pub(super) fn job(&self, handle: Handle) -> &'j Job {
        self.walk.ranking_context.state.unestimated(handle)
    }

    pub(super) fn is_overdue(&self, job: Handle) -> bool {
        self.walk.ranking_context.overdue.includes(self.job(job))
    }

    /// Whether the sink wants the reasons of this round.
    pub(super) fn is_watched(&self) -> bool {
        self.round_log.is_some()
    }

    pub(super) fn started(&self) -> impl Iterator<Item = Handle> {
        self.decisions.iter().filter_map(|decision| {
            if let Decision::Start(job) = decision {
                Some(*job)
            } else {
                None
            }
        })
    }

    /// Whether some job fits, or could make room for itself.
    pub(super) fn has_room(&mut self) -> bool {
        self.walk.any_fits(self.free + self.victims.most_freed())
    }

    pub(super) fn skip_ranking_if_all_fit(&mut self, most: usize) {
        if !self.is_watched() {
            self.walk.skip_ranking_if_all_fit(self.free, most);
        }
    }

    /// The next eligible job that matches `wanted`. The jobs ranked before it are passed over.
    #[inline]
    pub(super) fn next(&mut self, wanted: &Wanted<impl Fn(u32, i64) -> bool>) -> Option<Handle> {
        let next = self.walk.next(wanted);
        self.pass_over_until(next)
    }

    #[inline]
    pub(super) fn next_of_any_size(&mut self) -> Option<Handle> {
        self.next(&Wanted {
            most_tokens: u32::MAX,
            could_start: |_, _| true,
            or_overdue: false,
        })
    }

    /// The next job that fits, can make room for itself, or is overdue.
    pub(super) fn next_with_a_claim(&mut self) -> Option<Handle> {
        let (free, victims) = (self.free, &*self.victims);
        let could_start =
            |tokens, claim| tokens <= free || victims.needed(claim, tokens - free).is_some();
        let next = self.walk.next(&Wanted {
            most_tokens: free + victims.most_freed(),
            could_start,
            or_overdue: true,
        });
        self.pass_over_until(next)
    }

    /// Logs a reason for each job that was skipped on the way to `next`. Nothing is logged yet if
    /// the ranking changes with each start, since a skipped job may then still get a turn.
    #[inline]
    fn pass_over_until(&mut self, next: Option<Handle>) -> Option<Handle> {
        if let Some(round_log) = self
            .round_log
            .as_mut()
            .filter(|_| next.is_some() && !self.walk.reranks())
        {
            round_log.pass_over(next, |job| {
                reason(job, self.walk.ranking_context, self.free, self.obstacle)
            });
        }
        next
    }

    /// Starts the job that the walk last returned, making other jobs yield if that is needed and
    /// allowed. Returns whether the job started.
    #[inline]
    pub(super) fn try_start(&mut self, handle: Handle) -> bool {
        let job = self.walk.ranking_context.state.job(handle);
        let before = self.free;
        if job.tokens() > before {
            let victims = self.victims.choose(claim_of(job), job.tokens() - before);
            victims
                .into_iter()
                .for_each(|victim| self.evict(victim, handle));
        }
        if job.tokens() > self.free {
            self.refuse(handle, None);
            return false;
        }
        self.walk.take();
        self.free -= job.tokens();
        if job.tokens() > before {
            self.walk.reopen(self.free > before);
        }
        self.walk.ranking_context.observe(Event::Started, job);
        self.victims
            .insert(handle, job, self.walk.ranking_context.state.now());
        self.decisions.push(Decision::Start(handle));
        self.round_log
            .iter_mut()
            .for_each(|round_log| round_log.record(handle, None));
        true
    }

    fn evict(&mut self, victim: Handle, claimant: Handle) {
        let job = self.job(victim);
        self.victims.remove(job);
        self.ends.iter_mut().for_each(|ends| ends.remove(victim));
        self.free += job.tokens();
        self.walk.ranking_context.observe(Event::Yielded, job);
        self.decisions.push(Decision::Yield { victim, claimant });
    }

    /// Starts at most `most` jobs from the front, and returns the first that cannot start.
    pub(super) fn start_from_front(&mut self, most: usize) -> Option<Handle> {
        for _ in 0..most {
            let job = self.next_of_any_size()?;
            if !self.try_start(job) {
                return Some(job);
            }
        }
        None
    }

    /// Logs why the job does not start. The reason is its limit or a lack of tokens, or else the
    /// `obstacle`.
    #[inline]
    pub(super) fn refuse(&mut self, job: Handle, obstacle: Option<Reason>) {
        if let Some(round_log) = &mut self.round_log {
            round_log.record(
                job,
                reason(job, self.walk.ranking_context, self.free, obstacle),
            );
        }
    }

    /// Sets the reason why the jobs further back do not start, even if they fit.
    pub(super) fn hold_the_rest(&mut self, obstacle: Reason) {
        self.obstacle = Some(obstacle);
    }

    /// Adds the jobs that this round has started so far to the expected ends.
    pub(super) fn settle_starts(&mut self) {
        let (Some(ends), state) = (&mut self.ends, self.walk.ranking_context.state) else {
            return;
        };
        for decision in
            &self.decisions[std::mem::replace(&mut self.settled, self.decisions.len())..]
        {
            if let Decision::Start(job) = *decision {
                ends.insert(job, state.job(job), state.now());
            }
        }
    }

    /// The expected ends of the jobs that were running before this round, and of those that
    /// `settle_starts` has added since. All of them lie in the future.
    pub(super) fn expected_ends(&mut self) -> Option<&ExpectedEnds> {
        let ends = self.ends.as_deref_mut()?;
        ends.extend_overruns(self.walk.ranking_context.state);
        Some(ends)
    }

    /// The time at which the expected ends leave room for the job, and the number of tokens that
    /// are spare at that time.
    pub(super) fn reservation(&mut self, job: Handle) -> (Millis, u32) {
        let (needed, mut at, mut expected_free) = (self.job(job).tokens(), self.now(), self.free);
        self.settle_starts();
        for ((end, _), tokens) in self
            .expected_ends()
            .into_iter()
            .flat_map(|ends| ends.after(None))
        {
            if expected_free >= needed && end > at {
                break;
            }
            (at, expected_free) = (end, expected_free + tokens);
        }
        (at, expected_free.saturating_sub(needed))
    }

    /// Ends the round. If reasons were wanted, returns the ranked queue with the reason of each job
    /// that still waits.
    pub fn close(mut self) -> Option<Vec<Ranked>> {
        self.settle_starts();
        let mut round_log = self
            .round_log
            .take()
            .filter(|_| !self.walk.ranking_context.has_failed())?;
        round_log.pass_over(None, |job| {
            reason(job, self.walk.ranking_context, self.free, self.obstacle)
        });
        Some(round_log.into_queue())
    }
}
