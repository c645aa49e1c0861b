//! Runs trials and keeps their outcomes. Each trial is first screened with a single replay, which
//! is enough to rank it. Only the trials that need a verdict are then repeated.

use std::collections::{BTreeMap, BTreeSet};

use super::trial::{Outcome, Recorded, Trial};
use crate::core::error::Result;
use crate::studies::batches::{Batch, Batches};
use crate::studies::verdict::metrics::MEAN_DELAY;
use crate::studies::verdict::{
    Basis, Change, Direction, Evidence, FEWEST_PAIRS, Judgement, LEAST_SHARE, Method,
};

/// The text of the trial that changes nothing.
pub const AS_IT_IS: &str = "";
/// With more jobs than this, replays are slow enough that fewer repeats are run.
const MANY_JOBS: usize = 10_000;

/// A trial's outcome, and how it compares with the unchanged site.
pub struct Judged {
    pub text: String,
    pub outcome: Outcome,
    pub judgement: Judgement,
    pub is_same_schedule: bool,
}

impl Judged {
    pub fn mean_delay(&self) -> Option<Change> {
        self.judgement.changes[MEAN_DELAY]
    }

    pub fn clearly_helps(&self) -> bool {
        let is_gain = |change: Change| change.direction == Some(Direction::Better);
        self.mean_delay().is_some_and(is_gain) && self.judgement.isolated_gain.is_none()
    }

    /// Whether the trial was replayed only once, which gives no verdict.
    pub fn is_only_screened(&self) -> bool {
        self.judgement.basis == Basis::Repeats { pairs: 1 }
    }
}

pub struct Tester<'t> {
    pub recorded: &'t Recorded,
    batches: &'t Batches<'t>,
    /// The outcomes so far, by the text of the trial.
    outcomes: BTreeMap<String, Outcome>,
    /// Whether the simulation is far from the record.
    is_far: bool,
}

impl<'t> Tester<'t> {
    pub fn new(
        recorded: &'t Recorded,
        batches: &'t Batches,
        baseline: Outcome,
        is_far: bool,
    ) -> Self {
        Self {
            recorded,
            batches,
            outcomes: [(AS_IT_IS.into(), baseline)].into(),
            is_far,
        }
    }

    pub fn has_many_jobs(&self) -> bool {
        self.recorded.jobs > MANY_JOBS
    }

    /// Replays each trial once, unless it has been screened already.
    pub fn screen(&mut self, name: &'static str, texts: &[String]) -> Result<()> {
        let new = BTreeSet::from_iter(
            texts
                .iter()
                .filter(|text| !self.outcomes.contains_key(*text)),
        );
        let new = Vec::from_iter(new);
        let batch = Batch {
            name,
            jobs: self.recorded.jobs,
        };
        let outcomes = self.batches.run(
            batch,
            &new,
            |text| (*text).clone(),
            |text| Trial::prepare(self.recorded, text)?.run(),
        )?;
        self.outcomes.extend(new.into_iter().cloned().zip(outcomes));
        Ok(())
    }

    /// Runs the missing repeats, so that these trials and the unchanged site each have at least
    /// `count`.
    fn repeat_up_to(&mut self, count: usize, texts: &[String]) -> Result<()> {
        if self.recorded.method != Method::Repeats || texts.is_empty() {
            return Ok(());
        }
        let all = BTreeSet::from_iter(texts.iter().map(String::as_str).chain([AS_IT_IS]));
        let missing = all
            .into_iter()
            .map(|text| (text, self.evidence(text).samples.len() - 1..count));
        let missing = Vec::from_iter(missing.filter(|(_, numbers)| !numbers.is_empty()));
        let most = missing
            .iter()
            .map(|(_, numbers)| numbers.len())
            .max()
            .unwrap_or(0);
        let batch = Batch {
            name: "Testing the differences",
            jobs: self.recorded.jobs * most,
        };
        let samples = self.batches.run(
            batch,
            &missing,
            |(text, numbers)| format!("{numbers:?} {text}"),
            |(text, numbers)| Trial::prepare(self.recorded, text)?.repeat(numbers.clone()),
        )?;
        for ((text, _), samples) in missing.into_iter().zip(samples) {
            self.outcomes
                .entry(text.into())
                .and_modify(|outcome| outcome.evidence.samples.extend(samples));
        }
        Ok(())
    }

    /// Gives these trials the full number of repeats.
    pub fn repeat(&mut self, texts: &[String]) -> Result<()> {
        self.repeat_up_to(self.recorded.repeats.count(), texts)
    }

    /// Like `repeat`, but if there are many jobs and the user did not set the number of repeats, a
    /// trial gets only the minimum for a verdict. It gets the rest if that verdict is close.
    pub fn repeat_sparingly(&mut self, texts: &[String]) -> Result<()> {
        if !self.has_many_jobs() || self.recorded.repeats.asked.is_some() {
            return self.repeat(texts);
        }
        self.repeat_up_to(FEWEST_PAIRS - 1, texts)?;
        let close = Vec::from_iter(
            texts
                .iter()
                .filter(|text| is_close(&self.judgement(text)))
                .cloned(),
        );
        self.repeat(&close)
    }

    /// The trial must have been screened.
    pub fn evidence(&self, text: &str) -> &Evidence {
        &self.outcomes[text].evidence
    }

    /// The trial's mean delay in minutes, in the replay with the recorded job times.
    pub fn mean_delay(&self, text: &str) -> f64 {
        self.evidence(text).samples[0]
            .value(MEAN_DELAY)
            .unwrap_or(0.0)
    }

    /// Whether the trial lowers the mean delay enough to matter, even if only by chance.
    pub fn is_promising(&self, text: &str) -> bool {
        self.mean_delay(text) < (1.0 - LEAST_SHARE) * self.mean_delay(AS_IT_IS)
    }

    fn judgement(&self, text: &str) -> Judgement {
        Judgement::of(self.evidence(AS_IT_IS), self.evidence(text), self.is_far)
    }

    pub fn judged(&self, text: &str) -> Judged {
        let outcome = self.outcomes[text].clone();
        Judged {
            text: text.into(),
            judgement: self.judgement(text),
            is_same_schedule: outcome.schedule_hash == self.outcomes[AS_IT_IS].schedule_hash,
            outcome,
        }
    }
}

/// Whether more repeats could change the verdict. More repeats can only widen the intervals, so
/// this is the case if all gains, or all losses, have intervals whose distance from zero is less
/// than their width.
fn is_close(judgement: &Judgement) -> bool {
    let is_near_zero = |Change {
                            interval: [low, high],
                            ..
                        }: Change| low.abs().min(high.abs()) < high - low;
    [Direction::Better, Direction::Worse]
        .into_iter()
        .any(|direction| {
            let changes =
                Vec::from_iter(judgement.main_changes(direction).map(|(_, change)| change));
            !changes.is_empty() && changes.into_iter().all(is_near_zero)
        })
}
