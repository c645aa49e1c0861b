//! Builds the report of `ares tune --learner weights`: the changes to `slurm.conf` that are
//! proposed, and whether to use them.

use super::words::{Words, named};
use super::{replay, scorecard, tune, validate};
use crate::fronts::report::numbers::{counted, percent};
use crate::fronts::report::{Cell, Document, Table, Tone};
use crate::studies::replay::Setup;
use crate::studies::tune::{AccountUse, Proposal};

const MOST_ACCOUNTS: usize = 12;

/// Builds the document. `name` is the name of the new configuration file.
pub fn document(setup: &Setup, proposal: &Proposal, name: &str, has_page: bool) -> Document {
    let mut document = Document::new(
        format!("Settings tuned on {}", replay::name(setup)),
        has_page,
    );
    let (assessment, tried) = (
        &proposal.assessment,
        proposal.steps.last().map_or(0, |last| last.evaluations - 1),
    );
    let (pair, words) = (
        &assessment.judged().runs[..2],
        Words::new(setup.words, &assessment.judged().runs),
    );
    tune::add_verdict(&mut document, setup, assessment, name);
    if proposal.changes.is_empty() {
        let found = format!(
            "The search tried {}, and found none that gains enough while honouring the accounts' \
             shares, so {name} is an unchanged copy.",
            counted(tried, "change")
        );
        document.verdict.splice(
            1..,
            [found]
                .into_iter()
                .chain(assessment.judged().fidelity.as_ref().map(validate::caution)),
        );
        document.next = Some("`ares whatif` says what holds the jobs back.".into());
    } else {
        document.code(&proposal.file.diff);
        replay::add_scorecard(&mut document, setup, pair, words);
        let steps = "keep a copy of your slurm.conf, make these changes in it, and run `scontrol \
                     reconfigure`.";
        document.next = match assessment.is_recommended() {
            true => Some(steps.into()),
            false => tune::way_forward(assessment),
        };
    }
    add_accounts(&mut document, &proposal.accounts);
    document.fold();
    document.heading("All metrics");
    document.table(scorecard::all_metrics(pair, words));
    document.heading("Window by window");
    document.table(tune::windows(assessment, &named(&pair[0].policy), words));
    document.heading("The search");
    document.text(format!(
        "The search tried {}. The whole window has {}",
        counted(tried, "change"),
        replay::settings(setup, &pair[..1])
    ));
    tune::add_search(&mut document, &proposal.steps);
    document
}

fn add_accounts(document: &mut Document, accounts: &[AccountUse]) {
    let shown = accounts
        .iter()
        .enumerate()
        .filter(|(at, usage)| *at < MOST_ACCOUNTS || !usage.is_honoured);
    let rows = shown.map(
        |(
            _,
            AccountUse {
                account,
                share,
                used,
                due,
                is_honoured,
            },
        )| {
            let mut cells =
                [*share, due[0], used[0], due[1], used[1]].map(|part| Cell::from(percent(part)));
            if !is_honoured {
                (cells[4].remark, cells[4].tone) = ("worse".into(), Tone::Worse);
            }
            [account.into()].into_iter().chain(cells)
        },
    );
    document.table(
        Table::new([
            "Account",
            "Share",
            "Due before",
            "Use before",
            "Due after",
            "Use after",
        ])
        .with_rows(rows),
    );
    if !accounts.is_empty() {
        document.text(
            "Use is an account's part of all resources in use while jobs wait. Due is the part \
             that it is entitled to: its share, plus what other accounts do not request, but no \
             more than it requests itself. The columns show both before and after the change.",
        );
    }
}
