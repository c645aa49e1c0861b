//! Builds the JSON that `--json` prints and the Python package returns. There is one function for
//! each kind of result.

use serde_json::{Value, json};

use super::pages;
use super::pages::sweep::verdicts;
use crate::core::model::Scorer;
use crate::core::workload::time::{Millis, seconds};
use crate::edges::input::JobTable;
use crate::edges::table::ReadSummary;
use crate::studies::calibrate::Calibration;
use crate::studies::comparison::Comparison;
use crate::studies::forecast::Forecast;
use crate::studies::labels::review::Review;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::sampling::{SampledRun, Sampling};
use crate::studies::replay::{Replays, Run, Setup};
use crate::studies::sweep::findings::Done;
use crate::studies::sweep::{CellResult, Sweep};
use crate::studies::tasks::split::Split;
use crate::studies::tasks::{TaskRun, TaskRuns, TaskSet};
use crate::studies::train::Training;
use crate::studies::tune::{Assessment, Proposal, Tuning};
use crate::studies::validate::Validation;
use crate::studies::whatif::{Answer, Tried};
use serde::{Serialize, Serializer};

pub fn replay(setup: &Setup, runs: &[Run], fidelity: Option<&Fidelity>) -> Value {
    let settings = json!({
        "capacity": setup.trace.catalog.capacity, "capacity_from": setup.capacity_origin,
        "round_s": seconds(setup.rules.round), "yield_limit": setup.rules.yield_limit,
        "yield_cost_s": seconds(setup.rules.yield_cost),
    });
    let mut json = json!({"read": setup.read, "settings": settings, "runs": runs});
    let catalog = &setup.trace.catalog;
    for (name, &tokens) in catalog
        .partitions
        .iter()
        .zip(&catalog.pools)
        .filter(|(_, tokens)| **tokens > 0)
    {
        json["settings"]["pools"][name] = tokens.into();
    }
    pages::verdict::add_reasons(&mut json["runs"], runs, setup.words);
    fidelity
        .into_iter()
        .for_each(|fidelity| json["fidelity"] = json!(fidelity));
    json
}

pub fn sampled(setup: &Setup, sampling: &Sampling, runs: &[SampledRun]) -> Value {
    let (mut json, words) = (
        replay(setup, &[], None),
        pages::sampled::words(setup.words, &runs[0].evidence.samples),
    );
    let run = |run: &SampledRun| {
        let reason = run
            .judgement
            .as_ref()
            .map(|judgement| json!({"reason": pages::sampled::reason(run, judgement, words)}));
        joined([run.json.clone(), json!(run.judgement), json!(reason)])
    };
    json["settings"]["sample"] = json!({"jobs": sampling.jobs, "first_jobs": sampling.firsts});
    json["runs"] = runs.iter().map(run).collect();
    json
}

pub fn whatif(setup: &Setup, answer: &Answer) -> Value {
    let mut json = replay(
        setup,
        std::slice::from_ref(&answer.baseline),
        answer.fidelity.as_ref(),
    );
    let remedies = || answer.advice.iter().flat_map(|advice| &advice.remedies);
    let trials = answer.all_trials().map(|trial| {
let tried = remedies().find(|tried| std::ptr::eq(&tried.trial, trial));
let remedy = tried.map(|Tried { remedy, conf_lines, .. }| {
    json!({"remedy": {"action": remedy.action, "cost": remedy.cost, "conf_lines": conf_lines, "commands": remedy.commands}})
});
        let reason = pages::whatif::reason(trial, pages::whatif::words(setup, answer));
        joined([
            trial.outcome.run.clone(),
            json!(trial.judgement),
            json!({"reason": reason, "notes": trial.outcome.notes}), json!(remedy),
        ])
    });
    json["runs"] = [json["runs"][0].take()].into_iter().chain(trials).collect();
    if let Some(advice) = &answer.advice {
        let users = advice
            .diagnosis
            .over_requesters
            .iter()
            .zip(&advice.honest_users);
        let users = users
            .map(|(user, change)| joined([json!(user), json!({"others_mean_delay_min": change})]));
        json["overview"] = json!(advice.overview);
        json["diagnosis"] = json!(advice.diagnosis);
        json["diagnosis"]["over_requesters"] = users.collect();
        if let Some((purchase, _)) = &advice.purchase {
            json["purchase"] = joined([
                json!(purchase),
                json!({"free_share_of_gain": advice.free_share_of_gain()}),
            ]);
        }
    }
    json
}

/// Merges JSON objects into one. Values that are not objects are ignored.
fn joined(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = objects.into_iter().filter_map(|object| {
        if let Value::Object(fields) = object {
            Some(fields)
        } else {
            None
        }
    });
    fields.flatten().collect()
}

pub fn train(jobs: &JobTable, training: &Training) -> Value {
    let mut json = json!({"rows": jobs.len(), "read": jobs.read, "importance": training.importances, "violations": training.audit.violations});
    if let Scorer::Trees(trees) = &training.model.scorer {
        json["parameters"] = json!(trees.params);
    }
    if let Some((folds, scores)) = training.validation {
        json["cv"] =
            json!({"folds": folds, "rmse": scores.rmse, "mae": scores.mae, "r2": scores.r2});
        json["rivals"] = json!(training.rivals);
    }
    if let Some(search) = &training.search {
        json["search"] = json!(search);
    }
    json
}

pub fn tune(replays: &Replays, tuning: &Tuning) -> Value {
    let learned = json!({"rule": pages::rule::json(&tuning.model), "finalists": tuning.finalists, "search": tuning.steps});
    let forest = tuning.labelled.as_ref().map(|labelled| json!({"forest": {"rows": labelled.labels.len(), "disagreement": labelled.disagreement}}));
    joined([
        assessment(replays, &tuning.assessment),
        learned,
        json!(forest),
    ])
}

pub fn weights(replays: &Replays, proposal: &Proposal) -> Value {
    let Proposal {
        changes,
        file,
        accounts,
        steps,
        ..
    } = proposal;
    let changes: Value = changes.iter().cloned().collect();
    let proposed =
        json!({"changes": changes, "diff": file.diff, "accounts": accounts, "search": steps});
    joined([assessment(replays, &proposal.assessment), proposed])
}

fn assessment(
    Replays {
        setup, policies, ..
    }: &Replays,
    assessment: &Assessment,
) -> Value {
    let mut json = json!({
        "read": setup.read, "baseline": policies[0].name,
        "verdict": assessment.verdict, "advice": assessment.advice, "fidelity": assessment.judged().fidelity,
        "recommended": assessment.is_recommended(), "shortfalls": assessment.shortfalls,
        "unseen": assessment.unseen, "training": assessment.training, "windows": assessment.windows,
    });
    let judged = if assessment.unseen.is_some() {
        "unseen"
    } else {
        "training"
    };
    pages::verdict::add_reasons(
        &mut json[judged]["runs"],
        &assessment.judged().runs,
        setup.words,
    );
    if assessment.is_too_quiet {
        json[judged]["runs"][1]["reason"] = pages::tune::TOO_QUIET.into();
    }
    for key in ["reason", "withheld"] {
        json[key] = json[judged]["runs"][1][key].clone();
    }
    json
}

pub fn compare_round(comparison: &Comparison, setup: &Setup, time: Millis) -> Value {
    let mut json = compare(comparison, &setup.read);
    json["at_s"] = json!(seconds(time - setup.workload().origin()));
    json
}

pub fn compare(comparison: &Comparison, read: &ReadSummary) -> Value {
    let mut json = json!(comparison);
    json["read"] = json!(read);
    json
}

pub fn audit(
    Review {
        audit,
        rows,
        outside_range,
        labels,
        ..
    }: &Review,
) -> Value {
    match labels {
        None => {
            json!({"violations": audit.violations, "effects": audit.effects, "rows": rows, "outside_training_range": outside_range})
        }
        Some(found) => json!({
            "violations": audit.violations, "effects": audit.effects, "rows": rows, "read": found.read,
            "thin_coverage": found.thin, "contradictions": found.contradictions, "groups": found.groups,
        }),
    }
}

pub fn calibrate(setup: &Setup, found: &Calibration) -> Value {
    let [before, with_facts, after] = found
        .fidelities
        .map(|wait| wait.map(|wait| json!({"verdict": wait.closeness(), "wait": wait})));
    let cluster = &found.cluster;
    json!({
        "read": setup.read,
        "plain_capacity": setup.trace.catalog.capacity,
    "before": before,
        "with_facts": with_facts,
        "after": after,
        "facts": found.facts,
        "guesses": found.guesses,
        "replays": found.replay_count,
        "pools": cluster.pools,
        "limits": cluster.limits,
        "toml": found.text,
    })
}

/// `causes` are the validation's likely causes, with each setting named as the caller's interface
/// spells it.
pub fn validate(setup: &Setup, validation: &Validation, causes: &[String]) -> Value {
    let mut json = json!(validation);
    (json["causes"], json["read"]) = (json!(causes), json!(setup.read));
    json
}

/// Writes 650.0 as 650, because work is usually counted in whole units.
fn with_whole_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, with_whole_numbers(value)))
            .collect(),
        other => other
            .as_f64()
            .filter(|number| number.fract() == 0.0 && number.abs() < 9e15)
            .map_or(other, |whole| json!(whole as i64)),
    }
}

pub fn split(split: &Split, read: &ReadSummary) -> Value {
    let mut json = with_whole_numbers(json!(split));
    json["read"] = json!(read);
    json
}

pub fn tasks(
    set: &TaskSet,
    TaskRuns { cluster, runs, .. }: &TaskRuns,
    read: &ReadSummary,
) -> Value {
    let run_json = |run: &TaskRun| {
        let mut json = json!(run);
        let finishes = set.jobs.iter().zip(&run.finishes);
        json["finish"] = finishes.map(|(job, &finish)| (&job.name, finish)).collect();
        with_whole_numbers(json)
    };
    let runs = Vec::from_iter(runs.iter().map(run_json));
    json!({"read": read, "slots": cluster.slots, "nodes": cluster.nodes(), "runs": runs})
}

pub fn forecast(found: &Forecast) -> Value {
    json!({
        "read": found.reads[0], "now": found.now, "running": found.running, "pending": found.pending,
        "finished": found.finished, "draws": found.draws, "self_check": found.self_check,
        "explanation": found.explanation, "jobs": found.starts,
    })
}

pub fn sweep<'s>(sweep: &'s Sweep, done: &'s [Done], failed: &'s [String]) -> impl Serialize {
    SweepJson {
        cells: StoredCells(sweep, done),
        failed,
        verdicts: verdicts(done),
    }
}

#[derive(Serialize)]
struct SweepJson<'s> {
    cells: StoredCells<'s>,
    failed: &'s [String],
    verdicts: Value,
}

/// Serializes the cells of a sweep. Each cell's full result is read only when that cell is written,
/// so that the results need not all be in memory.
struct StoredCells<'s>(&'s Sweep, &'s [Done<'s>]);

impl Serialize for StoredCells<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.1.iter().map(|(cell, summary)| {
            let CellResult { capacity, round, read, run, fidelity, .. } = self.0.result(cell)?;
            let mut place = json!({"trace": cell.trace, "window": cell.window, "capacity": capacity, "round_s": seconds(round.0), "read": read});
            fidelity.into_iter().for_each(|fidelity| place["fidelity"] = json!(fidelity));
            for (key, value) in json!(summary.judgement).as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("who")) {
                place[key] = value.clone();
            }
            let fields = [&place, &run].into_iter().filter_map(Value::as_object).flatten();
            Some(fields.map(|(key, value)| (key, value.clone())).collect::<Value>())
        }))
    }
}
