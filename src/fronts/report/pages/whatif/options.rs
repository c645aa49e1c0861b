//! Describes what can be done about a site's waiting: the best remedies, the configuration lines
//! that apply them, and what to buy.

use std::collections::BTreeMap;

use super::super::verdict;
use super::super::words::{Words, capitalised, named};
use crate::fronts::report::numbers::{counted, enumerated, figure, whole_percent};
use crate::fronts::report::{Document, Table};
use crate::studies::verdict::metrics::{METRICS, Unit};
use crate::studies::verdict::{Direction, Verdict};
use crate::studies::whatif::{Advice, Cost, Judged, Point, Purchase, Tried};

/// Describes the trial's effect, in words that follow "would".
fn effect(trial: &Judged, words: Words) -> String {
    let waits = trial
        .mean_delay()
        .map(|change| words.before_and_after(Unit::Minutes, change.baseline, change.value));
    let loss = trial.judgement.main_changes(Direction::Worse).next();
    let caveat = match (trial.clearly_helps(), loss) {
        (false, _) => ", though that could be chance".into(),
        (true, Some((metric, _))) => format!(
            ", but raise {}",
            METRICS[metric].name.replace("delay", "wait")
        ),
        (true, None) if trial.judgement.more_rejected > 0 => {
            ", but more jobs would never start".into()
        }
        (true, None) if trial.judgement.harms_filtered_out => {
            ", but at a cost to the jobs that are filtered out".into()
        }
        (true, None) => String::new(),
    };
    format!(
        "cut the mean wait from {}{caveat}",
        waits.unwrap_or_default()
    )
}

/// Describes nodes to buy, as in `2 nodes of the kind "gpu"`.
pub fn nodes_in_words(nodes: &BTreeMap<String, usize>) -> String {
    let each = nodes
        .iter()
        .map(|(kind, &number)| format!("{} of the kind {}", counted(number, "node"), named(kind)));
    enumerated(&Vec::from_iter(each))
}

/// Describes the best free change, the best purchase, and the best change of habits.
pub fn sentences(advice: &Advice, words: Words) -> Vec<String> {
    let has_verdicts = advice
        .remedies
        .iter()
        .any(|tried| !tried.trial.is_only_screened());
    let free = match advice.best(Cost::Nothing) {
        Some(Tried { remedy, trial, .. }) => Some(format!(
            "The best change that costs nothing is to {}. It would {}.",
            remedy.action,
            effect(trial, words)
        )),
        None if advice.diagnosis.waiting.is_empty() => None,
        None if has_verdicts => {
            Some("No change of settings that was tried clearly shortens the mean wait.".into())
        }
        None => Some("No remedy was shown to shorten the mean wait.".into()),
    };
    let paid = match &advice.purchase {
        Some((purchase, trial)) => {
            Some(purchase_sentences(advice, purchase, trial.as_ref(), words))
        }
        None => advice.best(Cost::Money).map(|Tried { remedy, trial, .. }| {
            format!(
                "Of the purchases that were tried, it helps most to {}. That would {}.",
                remedy.action,
                effect(trial, words)
            )
        }),
    };
    let habits = advice
        .best(Cost::Habits)
        .map(|Tried { remedy, trial, .. }| {
            format!(
                "It would also help to {}. That would {}.",
                remedy.action,
                effect(trial, words)
            )
        });
    free.into_iter().chain(paid).chain(habits).collect()
}

fn purchase_sentences(
    advice: &Advice,
    purchase: &Purchase,
    trial: Option<&Judged>,
    words: Words,
) -> String {
    let budget = figure(purchase.budget);
    if !purchase.can_afford_a_node {
        return format!("The budget of {budget} does not buy a single node.");
    }
    let Some(trial) = trial else {
        return format!(
            "Buy nothing: no nodes that the budget of {budget} allows would shorten the \
                 mean wait by enough to matter."
        );
    };
    let free = match advice.free_share_of_gain().unwrap_or(0.0) {
        ..=0.0 => String::new(),
        1.0.. => " The change that costs nothing gains at least as much.".into(),
        share => format!(
            " The change that costs nothing gives {} of that gain.",
            whole_percent(share)
        ),
    };
    format!(
        "The best use of the budget of {budget} is to buy {}, for {}. That would {}.{free} \
             Users tend to submit more when waits fall, so expect a smaller gain.",
        nodes_in_words(&purchase.nodes),
        figure(purchase.cost),
        effect(trial, words)
    )
}

pub fn add(document: &mut Document, advice: &Advice, words: Words) {
    let trials = || advice.remedies.iter().map(|tried| &tried.trial);
    let mut notes: Vec<&str> = Vec::new();
    if trials().any(|trial| trial.text.contains("limits=honest")) {
        notes.push("limits=honest sets each time limit to a fifth more than the job's run time.");
    }
    if trials().any(|trial| trial.is_only_screened()) {
        notes.push("A change that was replayed once has no verdict; pass it to --try to get one.");
    }
    if !notes.is_empty() {
        document.text(notes.join(" "));
    }
    if let Some((purchase, _)) = &advice.purchase {
        document.table(curve(purchase, words));
    }
    let helpful = advice
        .remedies
        .iter()
        .filter(|tried| tried.remedy.cost == Cost::Nothing && tried.trial.clearly_helps());
    for Tried {
        remedy,
        trial,
        conf_lines,
    } in helpful
    {
        let loss = (trial.judgement.verdict != Verdict::Better)
            .then(|| super::trials::reason(trial, words));
        let cautions = loss
            .into_iter()
            .chain(verdict::withheld(&trial.judgement))
            .chain(verdict::who_pays(&trial.judgement, words));
        document.heading(capitalised(&remedy.action));
        document.text(Vec::from_iter(cautions).join(" "));
        let parts = [
            (
                "# In slurm.conf, in place of any lines with the same keys:",
                conf_lines,
            ),
            (
                "# Run as a Slurm administrator. Repeat any scontrol change in slurm.conf, so that \
                 it lasts.",
                &remedy.commands,
            ),
        ];
        let parts = parts.into_iter().filter(|(_, lines)| !lines.is_empty());
        let code = Vec::from_iter(
            parts.map(|(comment, lines)| format!("{comment}\n{}", lines.join("\n"))),
        );
        document.code(if code.is_empty() {
            format!("# In Slurm's terms:\n{}", remedy.change)
        } else {
            code.join("\n")
        });
    }
}

fn curve(purchase: &Purchase, words: Words) -> Table {
    let row = |point: &Point| {
        let nodes = Vec::from_iter(
            point
                .nodes
                .iter()
                .map(|(kind, number)| format!("{number} {kind}")),
        );
        let [today, grown] = [point.mean_delay_min, point.mean_delay_min_with_growth]
            .map(|delay| words.value(Unit::Minutes, delay));
        let mark = if point.nodes == purchase.nodes {
            " (advised)"
        } else {
            ""
        };
        [
            if nodes.is_empty() {
                "none".into()
            } else {
                nodes.join(", ")
            } + mark,
            figure(point.cost),
            today,
            grown,
        ]
    };
    let wait = format!("Mean wait ({})", words.unit(Unit::Minutes));
    Table::new(["Nodes bought", "Cost", &wait, "With 20% more work"])
        .with_rows(purchase.curve.iter().map(row))
}
