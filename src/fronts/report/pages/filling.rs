//! Splits the gain of a policy that fills (starts jobs between rounds) into the part that filling
//! causes and the part that the order causes.

use super::verdict::baseline;
use super::words::{Words, named};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Run;
use crate::studies::verdict::LEAST_SHARE;
use crate::studies::verdict::metrics::{MEAN_DELAY, Unit};

/// Returns a sentence for the verdict, so that the order is never credited with the gain from
/// filling.
pub fn sentence(baseline: &Run, run: &Run, words: Words) -> Option<String> {
    let filling = run.filling.as_ref()?;
    let (gain, left) = (
        filling.gain_from_order_min,
        filling.filling_alone.mean_delay_min,
    );
    let order = if gain.abs() <= LEAST_SHARE * left {
        "changes little beyond that".into()
    } else if gain > 0.0 {
        format!("saves a further {}", words.delay(gain))
    } else {
        format!("then raises it by {}", words.delay(-gain))
    };
    Some(format!(
        "Filling (starting jobs between scheduling rounds) alone would take the mean delay of {} \
         from {}. The order of the queue {order}.",
        named(&baseline.policy),
        words.before_and_after(Unit::Minutes, filling.baseline.mean_delay_min, left)
    ))
}

/// Returns a short form of `sentence`, for a policy that the verdict only mentions.
pub fn aside(run: &Run, words: Words) -> Option<String> {
    let gain = run.filling.as_ref()?.gain_from_filling_min;
    (gain > 0.0).then(|| format!(" (filling alone saves {})", words.delay(gain)))
}

/// Adds a table for each policy that fills while the baseline does not.
pub fn add(document: &mut Document, runs: &[Run], words: Words) {
    let Some(first) = baseline(runs) else { return };
    for (run, filling) in runs
        .iter()
        .filter_map(|run| Some((run, run.filling.as_ref()?)))
    {
        let costs = filling
            .baseline
            .with_yield_cost
            .iter()
            .zip(["Delay if a yield costs", "if"]);
        let headers = [
            format!("Parts of {}", run.policy),
            words.label(MEAN_DELAY),
            format!("Idle ({})", words.unit(Unit::TokenMinutes)),
            "Yields (pauses)".into(),
        ];
        let headers = headers
            .into_iter()
            .chain(costs.map(|(cost, lead)| format!("{lead} {} min", cost.yield_cost_min)));
        let rows = [
            (first.policy.as_str(), &filling.baseline),
            ("The order alone", &filling.order_alone),
            ("Filling alone", &filling.filling_alone),
            ("The order with filling", &filling.order_with_filling),
        ];
        document.table(Table::new(headers).with_rows(rows.map(|(name, part)| {
            let cells = [
                name.into(),
                words.value(Unit::Minutes, part.mean_delay_min),
                words.value(Unit::TokenMinutes, part.idle_token_min_while_queued),
                count(part.yields as usize),
            ];
            let costly = part.with_yield_cost.iter();
            cells
                .into_iter()
                .chain(costly.map(move |cost| words.value(Unit::Minutes, cost.mean_delay_min)))
        })));
    }
}
