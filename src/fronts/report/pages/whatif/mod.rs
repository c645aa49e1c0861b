//! Builds the report of `ares whatif`: what each change would do to a site, and what holds its jobs
//! back.
//!
//! `trials` compares changes with the unchanged site. If the user names no change, `record` also
//! shows the past use and waiting, `causes` says why jobs wait, `options` lists remedies and
//! purchases, and `front` makes the first screen of the HTML report.

mod causes;
mod front;
mod options;
mod record;
mod trials;

pub use self::trials::reason;
use self::trials::{add_details, grounds, metrics_table, ranking};
use super::words::Words;
use super::{replay, validate, verdict};
use crate::fronts::report::Document;
use crate::studies::replay::Setup;
use crate::studies::verdict::metrics::{METRICS, Role};
use crate::studies::whatif::{Advice, Answer};

pub fn words(setup: &Setup, answer: &Answer) -> Words {
    Words::new(setup.words, std::slice::from_ref(&answer.baseline))
}

pub fn document(setup: &Setup, answer: &Answer, has_page: bool) -> Document {
    let (name, words) = (replay::name(setup), words(setup, answer));
    let mut document = Document::new(format!("What if, on {name}"), has_page);
    document.is_synthetic = setup.is_synthetic;
    match &answer.advice {
        _ if answer.baseline.metrics.delay_min.is_none() => {
            document.verdict = vec!["No job ran, so there is nothing to compare.".into()]
        }
        Some(advice) => {
            document.title = format!("Why jobs wait on {name}, and what would help");
            add_advice(&mut document, setup, answer, advice, words);
        }
        None => add_user_trials(&mut document, answer, words),
    }
    document.fold();
    add_details(&mut document, answer, words);
    document.text(format!(
        "The unchanged site has {}",
        replay::settings(setup, std::slice::from_ref(&answer.baseline))
    ));
    document
}

/// Adds the results of the changes that the user named.
fn add_user_trials(document: &mut Document, answer: &Answer, words: Words) {
    if let [trial] = &answer.trials[..] {
        document.verdict = vec![format!("Verdict: {}.", trial.judgement.verdict.word())];
        document
            .verdict
            .extend(grounds(&answer.baseline, trial, words));
        document.table(metrics_table(trial, words, |metric| {
            METRICS[metric].role == Role::Scorecard || trial.judgement.is_decided_by(metric)
        }));
    } else {
        document.verdict = vec![format!(
            "Each of these {} changes is compared with the site as it is.",
            answer.trials.len()
        )];
        document.table(ranking(answer, words));
        document.list(
            answer
                .trials
                .iter()
                .map(|trial| grounds(&answer.baseline, trial, words).join(" ")),
        );
    }
    document
        .verdict
        .extend(answer.fidelity.as_ref().map(validate::caution));
    add_legend(document, answer);
    document.chart(|| trials::chart(&answer.trials));
}

fn add_legend(document: &mut Document, answer: &Answer) {
    let mut legend = String::from("Delay is time spent waiting.");
    if let Some(trial) = answer.all_trials().find(|trial| !trial.is_only_screened()) {
        legend += " ";
        legend += &verdict::basis(trial.judgement.basis);
        legend += " Only a clear change is called better or worse, and mixed means some of each.";
    }
    document.text(legend);
}

/// Adds the diagnosis and the remedies. The tables behind the diagnosis go into the details, so
/// that the summary fits on a screen.
fn add_advice(
    document: &mut Document,
    setup: &Setup,
    answer: &Answer,
    advice: &Advice,
    words: Words,
) {
    document.verdict = vec![
        record::headline(&advice.overview, words),
        causes::groups(&advice.diagnosis, words),
    ];
    document.verdict.extend(options::sentences(advice, words));
    document
        .verdict
        .push(front::trust(answer.fidelity.as_ref(), words));
    document.on_front(|front| front::add(front, setup, answer, advice, words));

    if answer.all_trials().next().is_some() {
        document.heading("What would help");
        document.table(ranking(answer, words));
        add_legend(document, answer);
        options::add(document, advice, words);
        document.next = Some(match advice.purchase {
            Some(_) => "try any other change with --try.".into(),
            None => "try a change of your own with --try, or find what to buy with --price and \
                --budget."
                .into(),
        });
    }

    document.fold();
    document.heading("Use and waiting");
    record::add(document, setup, &advice.overview, words);
    if !advice.diagnosis.waiting.is_empty() {
        document.heading("What the waiting jobs lack in the simulation");
        causes::add(document, advice, words);
    }
}
