//! Decides whether to recommend the result of a tuning, and lists the reasons if the baseline
//! should be kept.

use super::holdback::Split;
use super::objective::Objective;
use super::trial::Trial;
use super::windows::{JudgedWindow, Windows};
use crate::core::model::Promise;
use crate::studies::verdict::metrics::{LONGEST_DELAY, LONGEST_EXCLUDING_DOWNTIME, METRICS};
use crate::studies::verdict::{Advice, Change, Direction, Judgement, Objection, Verdict};

pub struct Assessment {
    pub verdict: Verdict,
    pub advice: Advice,
    /// Why the baseline should be kept. Empty if the advice is to adopt the model.
    pub shortfalls: Vec<String>,
    /// Whether jobs were held back but hardly queued.
    pub is_too_quiet: bool,
    /// Whether more jobs were held back than the settings ask for, so as to include congestion.
    pub has_larger_holdback: bool,
    pub training: Trial,
    pub unseen: Option<Trial>,
    /// The windows of both trials.
    pub windows: Windows,
}

impl Assessment {
    /// Starts from the ordinary judgement on the unseen jobs, which a tuning can only make less
    /// favourable. That happens if there is an `objection` that the metrics do not show, if the
    /// user's stricter limits are missed, or if the unseen jobs had too little congestion.
    pub fn new(
        mut training: Trial,
        mut unseen: Option<Trial>,
        split: &Split,
        windows: Windows,
        objective: &Objective,
        objection: Option<Objection>,
    ) -> Self {
        let is_too_quiet = unseen.is_some() && !split.survey.is_congested;
        let untested = match unseen {
            None => Some("nothing was held back to test it on"),
            Some(_) => is_too_quiet.then_some("the jobs that were held back hardly queued"),
        };
        let (mut verdict, mut advice, mut shortfalls) = (
            Verdict::Inconclusive,
            Advice::Keep,
            Vec::from_iter(untested.map(String::from)),
        );
        let judged = unseen.as_mut().unwrap_or(&mut training);
        if let Some(judgement) = &mut judged.runs[1].judgement {
            if untested.is_none() {
                verdict = judgement.verdict;
            }
            let objection = judgement
                .withheld
                .take()
                .or(objection)
                .or_else(|| missed_limit(judgement, objective));
            judgement.conclude(verdict, objection);
            advice = judgement.advice;
            if untested.is_none() {
                shortfalls.extend(shortfalls_of(judgement));
            }
        }
        Self {
            verdict,
            advice,
            shortfalls,
            is_too_quiet,
            has_larger_holdback: split.survey.has_grown,
            training,
            unseen,
            windows,
        }
    }

    /// The trial on which the verdict is based.
    pub fn judged(&self) -> &Trial {
        self.unseen.as_ref().unwrap_or(&self.training)
    }

    pub fn is_recommended(&self) -> bool {
        self.advice == Advice::Adopt
    }

    pub fn promise(&self) -> Promise {
        let sum = |of: fn(&JudgedWindow) -> f64| self.windows.0.iter().map(of).sum::<f64>();
        Promise {
            mean_wait_min: sum(|window| window.mean_delay_min[1] * window.jobs as f64)
                / sum(|window| window.jobs as f64).max(1.0),
            longest_wait_min: self
                .windows
                .0
                .iter()
                .map(|window| window.longest_wait_min)
                .fold(0.0, f64::max),
            shortfalls: self.shortfalls.clone(),
        }
    }
}

fn ratio_in_words((metric, change): (usize, Change)) -> String {
    format!(
        "{} is {:.2} times the baseline's",
        METRICS[metric].name,
        change.share() + 1.0
    )
}

/// Returns an objection if a limit below 1 is missed. Such a limit demands a gain of a certain
/// size, which the verdict does not check.
fn missed_limit(judgement: &Judgement, objective: &Objective) -> Option<Objection> {
    let missed = |metric: usize| {
        let limit = objective.limit(METRICS[metric].key)?;
        // As in the search, the limit on the longest delay does not apply to downtime.
        let has_downtime = judgement.changes[LONGEST_EXCLUDING_DOWNTIME].is_some();
        let metric = match metric {
            LONGEST_DELAY if has_downtime => LONGEST_EXCLUDING_DOWNTIME,
            metric => metric,
        };
        let change = judgement.changes[metric]?;
        (limit < 1.0 && change.share() + 1.0 > limit).then_some((metric, change))
    };
    let cause = ratio_in_words((0..METRICS.len()).find_map(missed)?)
        + ", which is past the limit that you set";
    Some(Objection::new(
        cause,
        "tune on more jobs, or loosen that limit",
    ))
}

fn shortfalls_of(judgement: &Judgement) -> Vec<String> {
    let has_no_gain = judgement.main_changes(Direction::Better).next().is_none();
    let others = [
        has_no_gain.then(|| "no main metric is clearly better".into()),
        judgement.isolated_gain.map(|gain| gain.clause().into()),
        (judgement.more_rejected > 0).then(|| "it rejects more jobs".into()),
        judgement
            .withheld
            .as_ref()
            .map(|objection| objection.cause.clone()),
    ];
    judgement
        .main_changes(Direction::Worse)
        .map(ratio_in_words)
        .chain(others.into_iter().flatten())
        .collect()
}
