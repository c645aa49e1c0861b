//! Where the gain of a policy that fills between rounds comes from.

use super::verdict::baseline;
use super::words::{Words, named};
use crate::fronts::report::numbers::count;
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Run;

use crate::studies::verdict::figures::{MEAN_DELAY, Unit};

/// For the verdict, so that the order is never credited with what filling does.
pub fn sentence(baseline: &Run, run: &Run, words: Words) -> Option<String> {
    let filling = run.filling.as_ref()?;
    let effect = |gain: f64| match gain {
        0.0 => "changes nothing".into(),
        ..0.0 => format!("adds {}", words.delay(-gain)),
        _ => format!("saves {}", words.delay(gain)),
    };
    Some(format!(
        "In the mean delay, filling between rounds {}, as it would under {} too. The order then {}.",
        effect(filling.gain_from_filling_min),
        named(&baseline.policy),
        effect(filling.gain_from_order_min),
    ))
}

/// A table for each policy that fills while the baseline does not.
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
            .zip(["Mean if each costs", "or"]);
        let headers = [
            format!("Parts of {}", run.policy),
            words.label(MEAN_DELAY),
            format!("Idle ({})", words.unit(Unit::TokenMinutes)),
            "Yields".into(),
        ];
        let headers = headers
            .into_iter()
            .chain(costs.map(|(own, lead)| format!("{lead} {} min", own.yield_cost_min)));
        let rows = [
            (first.policy.as_str(), &filling.baseline),
            ("The order alone", &filling.order_alone),
            ("Filling alone", &filling.filling_alone),
            ("The order with filling", &filling.order_with_filling),
        ];
        document.table(Table::new(headers).with_rows(rows.map(|(name, own)| {
            let figures = [
                name.into(),
                words.value(Unit::Minutes, own.mean_delay_min),
                words.value(Unit::TokenMinutes, own.idle_token_min_while_queued),
                count(own.yields as usize),
            ];
            let costly = own.with_yield_cost.iter();
            figures
                .into_iter()
                .chain(costly.map(move |own| words.value(Unit::Minutes, own.mean_delay_min)))
        })));
    }
}
