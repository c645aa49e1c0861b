//! Builds the first screen of the HTML report, for a reader who knows neither Ares nor Slurm. It
//! shows the options with their costs and effects, and says how far the simulation can be trusted.

use super::super::words::{Words, capitalised};
use super::options::nodes_in_words;
use super::record;
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series, colour};
use crate::fronts::report::numbers::{compared, figure};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::replay::Setup;
use crate::studies::replay::fidelity::{Closeness, Fidelity};
use crate::studies::verdict::Verdict;
use crate::studies::verdict::metrics::{LONGEST_DELAY, MEAN_DELAY, Unit};
use crate::studies::whatif::{Advice, Answer, Cost, Judged, Point, Purchase};

pub fn trust(fidelity: Option<&Fidelity>, words: Words) -> String {
    let source = "These causes and effects come from a simulation of the same jobs.";
    let Some(Fidelity { verdict, wait, .. }) = fidelity else {
        return format!(
            "{source} The log does not say when jobs really started, so the simulation \
                 could not be checked."
        );
    };
    let waits = format!(
        "a mean wait of {}, compared with a real {}",
        words.delay(wait.replayed_mean_min),
        words.delay(wait.recorded_mean_min)
    );
    match verdict {
        Closeness::Close => format!("{source} It is close to what really happened, with {waits}."),
        Closeness::Rough => format!(
            "{source} It only roughly matches the real waits of jobs, with {waits}, so \
                 trust only the direction of a large change."
        ),
        Closeness::Far => format!(
            "{source} It is far from the real waits of jobs, with {waits}, so do not act on these \
             results. `ares validate` says why."
        ),
    }
}

struct Choice<'c> {
    action: String,
    cost: String,
    trial: &'c Judged,
}

/// Returns the best remedy for each kind of cost. If the user gave prices, the advised purchase
/// replaces the remedy that costs an unknown amount of money.
fn choices(advice: &Advice) -> Vec<Choice<'_>> {
    let costs = [
        (Cost::Nothing, "nothing"),
        (Cost::Habits, "a change of habits"),
        (Cost::Money, "money"),
    ];
    let costs = costs
        .into_iter()
        .filter(|&(cost, _)| cost != Cost::Money || advice.purchase.is_none());
    let remedies = costs.filter_map(|(cost, name)| {
        let tried = advice.best(cost)?;
        Some(Choice {
            action: capitalised(&tried.remedy.action),
            cost: name.into(),
            trial: &tried.trial,
        })
    });
    let purchase = advice.purchase.as_ref().and_then(|(purchase, trial)| {
        Some(Choice {
            action: format!("Buy {}", nodes_in_words(&purchase.nodes)),
            cost: figure(purchase.cost),
            trial: trial.as_ref()?,
        })
    });
    remedies.chain(purchase).collect()
}

pub fn add(document: &mut Document, setup: &Setup, answer: &Answer, advice: &Advice, words: Words) {
    let (choices, is_far) = (
        choices(advice),
        answer.fidelity.as_ref().is_some_and(Fidelity::is_far),
    );
    if let Some(today) = answer
        .baseline
        .metrics
        .delay_min
        .filter(|_| !choices.is_empty())
    {
        let mut table = Table::new(["Option", "Cost", "Mean wait", "Longest wait", "Result"]);
        table.row([
            "Change nothing".into(),
            "nothing".into(),
            words.delay(today.mean),
            words.delay(today.max),
            String::new(),
        ]);
        document.table(
            table.with_rows(
                choices
                    .iter()
                    .zip(1..)
                    .map(|(choice, number)| row(choice, number, is_far, words)),
            ),
        );
        document.chart(|| waits_chart(today.mean, &choices, words));
    }
    if let Some((purchase, _)) = advice
        .purchase
        .as_ref()
        .filter(|(purchase, _)| purchase.curve.len() > 1)
    {
        document.chart(|| money_chart(purchase, words));
    }
    document.chart(|| record::chart(setup, &advice.overview, words));
}

fn row(choice: &Choice, number: usize, is_far: bool, words: Words) -> [Cell; 5] {
    let [mean, longest] = [MEAN_DELAY, LONGEST_DELAY].map(|metric| {
        choice.trial.judgement.changes[metric].map_or_else(Cell::default, |change| {
            compared(words.delay(change.value), Some(change.share()), None)
        })
    });
    let result = match choice.trial.judgement.verdict {
        _ if is_far => "Not proven",
        Verdict::Better if !choice.trial.judgement.harms_filtered_out => "A clear gain",
        Verdict::Better | Verdict::Mixed => "A gain, but some jobs lose",
        Verdict::Inconclusive => "It could be chance",
        Verdict::Worse => "Some jobs lose",
    };
    [
        format!("{number}. {}", choice.action).into(),
        choice.cost.as_str().into(),
        mean,
        longest,
        result.into(),
    ]
}

fn wait_axis(words: Words) -> Axis {
    Axis::linear(&format!("Mean wait ({})", words.unit(Unit::Minutes))).including(&[0.0])
}

fn waits_chart(today_min: f64, choices: &[Choice], words: Words) -> Chart {
    let names = ["No change".into()]
        .into_iter()
        .chain((1..=choices.len()).map(|number| format!("Option {number}")));
    let waits = choices
        .iter()
        .map(|choice| choice.trial.mean_delay().map_or(0.0, |change| change.value));
    let waits = [today_min]
        .into_iter()
        .chain(waits)
        .map(|wait| words.scaled(Unit::Minutes, wait));
    Chart::new(
        "options",
        "The mean wait under each option",
        "",
        wait_axis(words),
    )
    .bars(
        "",
        names.collect(),
        vec![(String::new(), BLUE, waits.collect())],
    )
}

fn money_chart(purchase: &Purchase, words: Words) -> Chart {
    let points = |delay: fn(&Point) -> f64| {
        Vec::from_iter(
            purchase
                .curve
                .iter()
                .map(|point| (point.cost, words.scaled(Unit::Minutes, delay(point)))),
        )
    };
    let (today, grown) = (
        points(|point| point.mean_delay_min),
        points(|point| point.mean_delay_min_with_growth),
    );
    let series = vec![
        Series::new("today's work", BLUE, Mark::Line(today.clone())),
        Series::new("20% more work", colour(2), Mark::Line(grown.clone())),
        Series::new("", GREY, Mark::Points([today, grown].concat())),
    ];
    Chart::new(
        "budget",
        "Waiting against money spent",
        "",
        Axis::linear("Money spent").including(&[0.0, purchase.budget]),
    )
    .panel("", wait_axis(words), 170, series)
}
