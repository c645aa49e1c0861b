//! Builds the report of `ares sweep`: each policy's verdict over all cells of the grid, how much
//! capacity a policy could save, and what the interval between rounds costs.

use super::verdict::{headline, no_clear_change};
use super::words::named;
use super::{sampled, validate};
use crate::core::stats::extent;
use crate::core::workload::time::spoken_minutes;
use crate::fronts::report::chart::{Axis, Chart, Mark, Series, colour};
use crate::fronts::report::numbers::{
    agreeing, count, counted, enumerated, figure, percent, signed,
};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Vocabulary;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::sweep::Cell;
use crate::studies::sweep::findings::{
    Done, Tally, fewest_tokens_to_match, grouped, mean_delay, metric,
};
use crate::studies::verdict::metrics::METRICS;
use crate::studies::verdict::{IsolatedGain, Objection, Verdict};

fn place((cell, result): &Done) -> String {
    format!(
        "{} (window {}, round {})",
        cell.trace, cell.window, result.round
    )
}

/// For each later policy, finds whether it needs fewer tokens to match the mean delay that the
/// first policy has at its largest capacity. Returns that answer with a sentence that states it.
fn savings(cells: &[&Done]) -> Vec<(bool, String)> {
    let policies = grouped(cells.iter().copied(), |(cell, _)| &cell.policy);
    let Some(reference) = policies[0]
        .iter()
        .max_by_key(|(_, result)| result.capacity)
        .filter(|_| policies[0].len() > 1)
    else {
        return Vec::new();
    };
    let (full, goal) = (
        reference.1.capacity,
        format!(
            "the mean delay that {} has with {} ({})",
            named(&reference.0.policy),
            counted(reference.1.capacity as usize, "token"),
            spoken_minutes(mean_delay(reference))
        ),
    );
    let sentence = |policy_cells: &Vec<&Done>| match fewest_tokens_to_match(reference, policy_cells)
    {
        Some(tokens) if tokens < full => (
            true,
            format!(
                "On {}, {} needs {}{} fewer {} ({}) to match {goal}.",
                place(reference),
                named(&policy_cells[0].0.policy),
                if policy_cells
                    .iter()
                    .all(|(_, result)| result.capacity >= tokens)
                {
                    "at least "
                } else {
                    ""
                },
                count((full - tokens) as usize),
                agreeing((full - tokens) as usize, "token", "tokens"),
                percent(f64::from(full - tokens) / f64::from(full))
            ),
        ),
        _ => (
            false,
            format!(
                "On {}, no smaller capacity in the grid lets {} match {goal}.",
                place(reference),
                named(&policy_cells[0].0.policy)
            ),
        ),
    };
    let is_replayed =
        |policy_cells: &&Vec<&Done>| !policy_cells[0].0.policy.eq_ignore_ascii_case("recorded");
    policies[1..]
        .iter()
        .filter(|policy_cells| is_replayed(policy_cells) && is_replayed(&&policies[0]))
        .map(sentence)
        .collect()
}

fn round_cost(cells: &[&Done]) -> Option<String> {
    let [shortest, longest] = [
        cells.iter().min_by_key(|(_, result)| result.round.0)?,
        cells.iter().max_by_key(|(_, result)| result.round.0)?,
    ];
    let ((cell, result), [quick, slow]) = (
        longest,
        [shortest, longest].map(|done| spoken_minutes(mean_delay(done))),
    );
    (shortest.1.round != result.round).then(|| {
        format!(
            "On {} (window {}, {}), a round of {} gives {} a mean delay of {slow}, compared with \
             {quick} for a round of {}.",
            cell.trace,
            cell.window,
            counted(result.capacity as usize, "token"),
            result.round,
            named(&cell.policy),
            shortest.1.round
        )
    })
}

impl Tally<'_> {
    fn ranges(&self) -> [String; 2] {
        self.changes.each_ref().map(|changes| {
            match extent(changes.iter().copied()).map(|(low, high)| (signed(low), signed(high))) {
                Some((low, high)) if low != high => format!("{low} to {high}"),
                range => range.map_or("-".into(), |(low, _)| low),
            }
        })
    }

    /// An inconclusive cell can show a large change, so the summary says why it does not count.
    fn why_inconclusive(&self) -> Vec<String> {
        if self.isolated_gains.is_empty() && self.verdict() == Verdict::Inconclusive {
            return vec![no_clear_change("It", self.basis)];
        }
        let sentence = |(gain, &cells): (&IsolatedGain, &usize)| {
            let cells = counted(cells, "inconclusive cell");
            format!("In {cells}, {}.", gain.clause())
        };
        self.isolated_gains.iter().map(sentence).collect()
    }

    /// The sentences that support the overall verdict.
    fn reason(&self) -> Vec<String> {
        let (policy, [mean, longest]) = (named(self.policy), self.ranges());
        let losses: Vec<String> = self
            .other_losses
            .iter()
            .take(3)
            .map(|&metric| METRICS[metric].name.into())
            .collect();
        let losses = if losses.is_empty() {
            String::new()
        } else {
            format!(" It can raise {}.", enumerated(&losses))
        };
        let counts = Verdict::ALL
            .into_iter()
            .zip(self.verdicts)
            .filter(|&(_, cells)| cells > 0);
        let counts: Vec<String> = counts
            .map(|(verdict, cells)| format!("{} in {cells}", verdict.word()))
            .collect();
        let share = match self.verdicts.iter().sum::<usize>() {
            1 => format!("{} in its only cell", self.verdict().word()),
            all => format!("{} of its {all} cells", enumerated(&counts)),
        };
        let changes = format!(
            "The policy {policy} is {share}. It changes the mean delay by {mean}, and the longest \
             by {longest}.{losses}"
        );
        [changes]
            .into_iter()
            .chain(self.why_inconclusive())
            .collect()
    }
}

/// Returns each policy's verdict over all its cells, as JSON.
pub fn verdicts(done: &[Done]) -> serde_json::Value {
    let policies = grouped(done, |(cell, _)| &cell.policy);
    let to_json = |tally: Tally| {
        serde_json::json!({
            "policy": tally.policy,
            "verdict": tally.verdict(),
            "advice": tally.advice(),
            "withheld": tally.withheld().map(Objection::sentence),
            "reason": tally.reason().join(" "),
        })
    };
    policies
        .iter()
        .filter_map(|cells| Tally::of(cells))
        .map(to_json)
        .collect()
}

/// Describes the lowest and the highest mean delay, for a sweep in which no policy is judged.
fn extremes(done: &[Done]) -> Option<String> {
    let with_jobs = || done.iter().filter(|done| !mean_delay(done).is_nan());
    let by_delay = |a: &&Done, b: &&Done| mean_delay(a).total_cmp(&mean_delay(b));
    let [least, most] =
        [with_jobs().min_by(by_delay)?, with_jobs().max_by(by_delay)?].map(|done| {
            format!(
                "{} on {} with {}",
                spoken_minutes(mean_delay(done)),
                place(done),
                counted(done.1.capacity as usize, "token")
            )
        });
    Some(if least == most {
        format!("The mean delay is {least}.")
    } else {
        format!("The mean delay ranges from {least} to {most}.")
    })
}

pub fn document(done: &[Done], failures: &[String], has_page: bool) -> Document {
    const MOST_LISTED: usize = 12;
    let mut document = Document::new("A sweep of replays", has_page);
    let by_place = grouped(done, |(cell, result)| {
        (&cell.trace, &cell.window, result.round.0)
    });
    let savings: Vec<(bool, String)> = by_place.iter().flat_map(|cells| savings(cells)).collect();
    let by_round = grouped(done, |(cell, result)| {
        (&cell.trace, &cell.window, &cell.policy, result.capacity)
    });
    let costs: Vec<String> = by_round
        .iter()
        .filter_map(|cells| round_cost(cells))
        .collect();
    let policies = grouped(done, |(cell, _)| &cell.policy);
    let tallies: Vec<Tally> = policies
        .iter()
        .filter_map(|cells| Tally::of(cells))
        .collect();
    let baseline = done
        .iter()
        .find(|(cell, result)| {
            !result.evidence.samples.is_empty() && !cell.policy.eq_ignore_ascii_case("recorded")
        })
        .map(|(cell, _)| &cell.policy);
    // Of two policies with the same verdicts, prefer the one with more isolated gains.
    let best = tallies.iter().min_by_key(|tally| {
        (
            tally.verdict(),
            tally.withheld().is_some(),
            std::cmp::Reverse((tally.verdicts, tally.isolated_gains.values().sum::<usize>())),
        )
    });
    match best.zip(baseline) {
        Some((best, baseline)) => document.verdict.extend(
            [headline(
                best.verdict(),
                best.advice(),
                best.policy,
                baseline,
            )]
            .into_iter()
            .chain(best.reason())
            .chain(best.withheld().map(Objection::sentence)),
        ),
        None => document.verdict.extend(extremes(done)),
    }
    document.verdict.extend(
        savings
            .iter()
            .find(|(saves, _)| *saves)
            .map(|(_, sentence)| sentence)
            .into_iter()
            .chain(costs.first())
            .cloned(),
    );
    let by_window = grouped(
        done.iter().filter(|(_, result)| result.fidelity.is_some()),
        |(cell, _)| (&cell.trace, &cell.window),
    );
    let mut fidelities: Vec<(&Cell, &Fidelity)> = by_window
        .iter()
        .filter_map(|cells| Some((cells[0].0, cells[0].1.fidelity.as_ref()?)))
        .collect();
    fidelities.sort_by_key(|(_, fidelity)| std::cmp::Reverse(fidelity.verdict));
    let fidelities: Vec<String> = fidelities
        .iter()
        .map(|(cell, fidelity)| {
            format!(
                "{} This is for {} (window {}).",
                validate::line(fidelity),
                cell.trace,
                cell.window
            )
        })
        .collect();
    document.verdict.extend(fidelities.first().cloned());
    document.verdict.extend((!failures.is_empty()).then(|| {
        format!(
            "{} of the {} {} no result.",
            count(failures.len()),
            counted(done.len() + failures.len(), "cell"),
            agreeing(failures.len(), "has", "have")
        )
    }));
    document.is_synthetic = done.iter().any(|(_, result)| result.is_synthetic);
    document.next = best.map(|best| {
        format!(
            "run `ares replay` on one cell to see which jobs wait longer under {}.",
            named(best.policy)
        )
    });
    let tally_row = |tally: &Tally| {
        [tally.policy.to_owned()]
            .into_iter()
            .chain(tally.verdicts.map(count))
            .chain(tally.ranges())
    };
    let headers = ["Cells that are"]
        .into_iter()
        .chain(Verdict::ALL.map(Verdict::word))
        .chain(["Mean delay", "Longest delay"]);
    document.table(Table::new(headers).with_rows(tallies.iter().map(tally_row)));
    let mut legend = String::from(
        "A cell is one combination of trace, window (a part of the trace), policy, capacity and \
         round. Delay is time spent waiting, and a token is one unit of capacity, such as a CPU. \
         The round is the time between the moments at which jobs can start; 0 means whenever a job \
         arrives or ends.",
    );
    if !tallies.is_empty() {
        legend += " A cell is mixed if some metrics are clearly better and others are clearly \
            worse.";
    }
    document.text(legend);
    let has_capacities = |cells: &&Vec<&Done>| {
        cells
            .iter()
            .any(|done| done.1.capacity != cells[0].1.capacity)
    };
    let mut charts = by_place
        .iter()
        .filter(has_capacities)
        .take(MOST_LISTED)
        .zip(1..)
        .map(|(cells, number)| chart(cells, &policies, number));
    charts
        .next()
        .into_iter()
        .for_each(|chart| document.chart(|| chart));
    let sampled = done.iter().filter(|(cell, _)| cell.sample.is_some());
    let sampled = grouped(sampled, |(cell, result)| {
        (&cell.trace, &cell.window, result.round.0, result.capacity)
    });
    for (cells, number) in sampled.iter().take(MOST_LISTED).zip(1..) {
        let (first, columns) = (
            &cells[0].1,
            cells.iter().map(|(cell, result)| {
                (
                    &*cell.policy,
                    &result.evidence.samples[..],
                    result.judgement.as_ref(),
                )
            }),
        );
        let (windows, tokens) = (
            count(first.evidence.samples.len()),
            count(first.capacity as usize),
        );
        document.heading(format!(
            "Means over {windows} windows of {}, on {tokens} tokens",
            place(cells[0])
        ));
        let words = sampled::words(
            Vocabulary {
                token: Vocabulary::TOKEN,
                au: "AU",
            },
            &first.evidence.samples,
        );
        sampled::add(
            &mut document,
            &format!("windows-{number}"),
            &Vec::from_iter(columns),
            words,
        );
        document.fold();
    }
    if !tallies.is_empty() || done.len() > MOST_LISTED {
        document.fold();
    }
    document.heading("Every cell");
    let row = |done: &Done| {
        let (cell, result) = done;
        let metrics = [
            "jobs",
            "mean_delay_min",
            "max_delay_min",
            "mean_bounded_slowdown",
        ]
        .map(|name| figure(metric(done, name)));
        [
            cell.trace.clone(),
            cell.window.clone(),
            count(result.capacity as usize),
            result.round.to_string(),
            cell.policy.clone(),
        ]
        .into_iter()
        .chain(metrics)
        .chain([
            percent(metric(done, "utilization")),
            result
                .judgement
                .as_ref()
                .map_or("", |judgement| judgement.verdict.word())
                .into(),
        ])
    };
    let headers = [
        "Trace",
        "Window",
        "Capacity",
        "Round",
        "Policy",
        "Jobs",
        "Mean delay (min)",
        "Longest (min)",
        "Slowdown",
        "Utilization",
        "Verdict",
    ];
    document.table(Table::new(headers).with_rows(done.iter().map(row)));
    document.fold();
    let savings = savings.into_iter().map(|(_, sentence)| sentence).collect();
    for (heading, sentences) in [
        ("How far the replays can be trusted", fidelities),
        ("Tokens saved at equal delay", savings),
        ("What waiting for a round costs", costs),
        ("Failed cells", failures.to_vec()),
    ] {
        if !sentences.is_empty() {
            document.heading(heading);
            document.list(sentences.into_iter().take(MOST_LISTED));
        }
    }
    document.on_page(|page| {
        let mut charts = charts.peekable();
        if charts.peek().is_some() {
            page.heading("Mean delay by capacity");
        }
        charts.for_each(|chart| page.chart(|| chart));
    });
    document
}

fn chart(cells: &[&Done], policies: &[Vec<&Done>], number: usize) -> Chart {
    let series = policies.iter().enumerate().flat_map(|(position, all)| {
        let policy_cells = cells
            .iter()
            .filter(|(cell, _)| cell.policy == all[0].0.policy);
        let mut points: Vec<(f64, f64)> = policy_cells
            .map(|done| (done.1.capacity.into(), mean_delay(done)))
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        [
            Series::new(
                &all[0].0.policy,
                colour(position),
                Mark::Line(points.clone()),
            ),
            Series::new("", colour(position), Mark::Points(points)),
        ]
    });
    let (id, title) = (
        format!("capacity-{number}"),
        format!("Mean delay by capacity: {}", place(cells[0])),
    );
    Chart::new(
        &id,
        title,
        "Lower and further left is better.",
        Axis::linear("Tokens (units of capacity)"),
    )
    .panel(
        "",
        Axis::linear("Mean delay (min)").including(&[0.0]),
        200,
        series.collect(),
    )
}
