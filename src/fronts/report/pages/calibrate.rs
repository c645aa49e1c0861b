//! Builds the report of `ares calibrate`: what a job log reveals about its cluster, and how much
//! closer that brings a replay to the record.

use super::{replay, validate};
use crate::fronts::report::Document;
use crate::fronts::report::numbers::counted;
use crate::studies::calibrate::Calibration;
use crate::studies::replay::Setup;
use crate::studies::replay::fidelity::Closeness;

/// Builds the document. `file` is the cluster file that was written, if any.
pub fn document(
    setup: &Setup,
    found: &Calibration,
    file: Option<&str>,
    has_page: bool,
) -> Document {
    let mut document = Document::new(format!("The cluster of {}", replay::name(setup)), has_page);
    document.is_synthetic = setup.is_synthetic;
    let [before, _, after] = found
        .fidelities
        .map(|wait| wait.map(|wait| wait.closeness()));
    if let Some((before, after)) = before.zip(after) {
        document.verdict = vec![format!(
            "Fidelity (how well the simulation matches the real waits) on the later jobs: {} on \
             the calibrated cluster, and {} on a plain pool, which models only the total \
             capacity.",
            validate::word(after),
            validate::word(before)
        )];
        if after == Closeness::Far {
            document.verdict.push(
                "The log does not show what held these jobs back, so the results of a replay may \
                 not hold on the real cluster."
                    .into(),
            );
        }
    }
    let names = ["a plain pool", "with the facts", "with the guesses too"];
    let rows = names
        .into_iter()
        .zip(found.fidelities)
        .take(if found.guesses.is_empty() { 2 } else { 3 });
    let rows = rows.filter_map(|(name, wait)| {
        wait.map(|wait| validate::row(name.into(), &wait, wait.closeness()))
    });
    document.table(validate::table("Mean wait (min)", Some("Verdict")).with_rows(rows));
    if after.is_some() {
        document.text(format!(
            "{} The later jobs are those from {} on. The facts were read from all the jobs, and no \
             guess was fitted to the later ones.",
            validate::LEGEND,
            setup.trace.moment(found.later_from)
        ));
    }
    document.heading("Facts from the record");
    document.list(found.facts.iter().cloned());
    document.heading("Guesses from replays");
    document.list(found.guesses.iter().cloned());
    let replays = counted(found.replay_count, "replay");
    document.text(match (found.has_tried_guesses, found.guesses.is_empty()) {
        (false, _) => "No guess was tried, because the log has too few jobs, too little waiting, \
            or a record that cannot be true."
            .into(),
        (true, true) => format!(
            "In {replays}, no guess brought both the earlier and the later jobs closer to the \
             record."
        ),
        (true, false) => format!(
            "The search took {replays}. Each guess brought both the earlier and the later jobs \
             closer to the record."
        ),
    });
    document.next = Some(match file {
        Some(file) => format!(
            "read {file} and correct anything that you know to be wrong. Then pass it as --cluster \
             to `ares validate`, `whatif`, `tune` or `forecast`."
        ),
        None => "write the cluster to a file with -o cluster.toml.".into(),
    });
    document
}
