//! Settings that are proposed for Slurm, and whether to use them.

use super::words::{Words, named};
use super::{replay, scorecard, tune, validate};
use crate::fronts::report::numbers::{count, percent};
use crate::fronts::report::{Cell, Document, Table, Tone};
use crate::studies::replay::Setup;
use crate::studies::tune::{AccountUse, Proposal};

const MOST_ACCOUNTS: usize = 12;

/// `name` is that of the new file.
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
            "None of the {} changes tried gains enough while it honours the shares, so {name} is \
             a plain copy.",
            count(tried)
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
    document.heading("All figures");
    document.table(scorecard::all_figures(pair, words));
    document.heading("Window by window");
    document.table(tune::windows(assessment, &named(&pair[0].policy), words));
    document.heading("The search");
    document.text(format!(
        "{} changes were tried. The whole window: {}",
        count(tried),
        replay::settings(setup, &pair[..1])
    ));
    tune::add_search(&mut document, &proposal.steps);
    document
}

fn add_accounts(document: &mut Document, accounts: &[AccountUse]) {
    let shown = accounts
        .iter()
        .enumerate()
        .filter(|(at, own)| *at < MOST_ACCOUNTS || !own.is_honoured);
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
            "Account", "Share", "Due now", "Use now", "Due then", "Use then",
        ])
        .with_rows(rows),
    );
    if !accounts.is_empty() {
        document.text(
            "Use is an account's part of all that runs while jobs wait. It is due its share of \
             that, with what the others do not ask for, and at most what it asks for itself.",
        );
    }
}
