//! Chooses how a trained model keeps aging a job that has waited longer than any job in its labels.
//! Trees cannot extrapolate, so such a job's priority would otherwise stop improving.

use crate::core::features::{Input, Origin};
use crate::core::limits;
use crate::core::model::{Aging, Model};
use crate::core::stats::{extent, mean, percentile, rounded};
use crate::core::workload::time::{DAY, HOUR, Millis, SECOND, Span, seconds};
use crate::edges::input::JobTable;
use crate::studies::labels::effects::{responses, sample};

/// The rate is measured on this many of the labelled jobs.
const MEASURED_JOBS: usize = 200;

/// Beyond the labelled waits, the score keeps falling at its mean rate over those waits. The rate
/// has a minimum, in case the labels reward waiting little or not at all: the score must cross the
/// whole range of the labels within a day, or within the longest labelled wait if that is longer.
/// Returns `None` for a model that does not read the wait.
pub fn aging_of(model: &Model, jobs: &JobTable, seed: u64) -> Option<Aging> {
    let waits = jobs.inputs.column(Input::Waiting as usize);
    let (shortest, longest) =
        extent(waits.iter().copied()).filter(|_| model.reads(Input::Waiting))?;
    // A single outlier must not postpone the aging of all jobs.
    let p99 = percentile(&mut waits.to_vec(), 99)?;
    let longest = longest.min((4.0 * p99).max(seconds(HOUR)));
    let wait = Origin::Builtin(Input::Waiting);
    let scores = responses(
        wait,
        &[shortest, longest].map(|time| time / wait.scale()),
        &sample(&jobs.inputs, MEASURED_JOBS, seed),
        |inputs| model.score_all(inputs),
    );
    let pairs = scores[0].iter().zip(&scores[1]);
    let fall = mean(pairs.map(|(early, late)| early - late))?;
    let (least, most) = extent(jobs.labels.iter().copied())?;

    // The fall is spread over at least an hour, because a rate from a few minutes of waiting cannot
    // be extrapolated for hours.
    let learned = fall / (longest - shortest).max(seconds(HOUR));
    let slowest = (most - least) / longest.max(seconds(DAY));
    let points_per_hour = rounded(learned.max(slowest) * seconds(HOUR));
    let after = Span(
        (longest.max(0.0).ceil() as Millis)
            .saturating_mul(SECOND)
            .min(limits::TIME_SPAN),
    );
    points_per_hour.is_finite().then_some(Aging {
        after,
        points_per_hour,
    })
}
