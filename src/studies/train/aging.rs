//! How a trained model goes on aging a job past the longest wait in its labels.

use crate::core::features::{Input, Origin};
use crate::core::limits;
use crate::core::model::{Aging, Model};
use crate::core::stats::{extent, mean, percentile, rounded};
use crate::core::workload::time::{DAY, HOUR, Millis, SECOND, Span, seconds};
use crate::edges::input::JobTable;
use crate::studies::labels::effects::{responses, sample};

/// The rate is measured on this many of the labelled jobs.
const MEASURED_JOBS: usize = 200;

/// The score keeps falling at its mean rate over the labelled waits. Even if waiting gains a job
/// little or nothing there, it crosses the whole range of the labels within a day, or within the
/// longest labelled wait if that is longer. `None` for a model that was told to ignore the wait.
pub fn aging_of(model: &Model, jobs: &JobTable, seed: u64) -> Option<Aging> {
    let waits = jobs.inputs.column(Input::Waiting as usize);
    let (shortest, longest) =
        extent(waits.iter().copied()).filter(|_| model.reads(Input::Waiting))?;
    // One stray row must not put off the aging of all jobs.
    let usual = percentile(&mut waits.to_vec(), 99)?;
    let longest = longest.min((4.0 * usual).max(seconds(HOUR)));
    let wait = Origin::Builtin(Input::Waiting);
    let scores = responses(
        wait,
        &[shortest, longest].map(|time| time / wait.scale()),
        &sample(&jobs.inputs, MEASURED_JOBS, seed),
        |inputs| model.score_all(inputs),
    );
    let fall = mean(
        scores[0]
            .iter()
            .zip(&scores[1])
            .map(|(early, late)| early - late),
    )?;
    let (least, most) = extent(jobs.labels.iter().copied())?;

    // A few minutes of labelled waiting say too little to extend their rate for hours.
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
