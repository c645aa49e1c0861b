//! Shows what a site's record says about use and waiting: over time, and by partition, account and
//! kind of node.

use super::super::replay_charts::time_axis;
use super::super::words::Words;
use crate::core::stats::mean;
use crate::core::workload::time::Millis;
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series};
use crate::fronts::report::numbers::{count, counted, figure, percent, whole_percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Setup;
use crate::studies::verdict::metrics::Unit;
use crate::studies::whatif::{Overview, Row};

const MOST_ROWS: usize = 5;
/// The number of rows in the table of use over time.
const PERIODS: usize = 4;
/// Waste is mentioned only if it is at least this share of a resource.
const NOTABLE: f64 = 0.02;

pub fn headline(overview: &Overview, words: Words) -> String {
    let waits = match overview.longest_wait_min {
        0.0 => "did not wait".into(),
        longest => format!(
            "waited {} on average and up to {}",
            words.delay(overview.mean_wait_min),
            words.delay(longest)
        ),
    };
    format!(
        "{} {} {waits}, while {} of the {}s were in use.",
        if overview.is_recorded {
            "The"
        } else {
            "In a simulation, the"
        },
        counted(overview.jobs, "job"),
        whole_percent(overview.share_of_cpus_used),
        words.token
    )
}

pub fn add(document: &mut Document, setup: &Setup, overview: &Overview, words: Words) {
    document.table(periods(setup, overview, words));
    for (title, rows) in [
        ("Partition", &overview.by_partition),
        ("Account", &overview.by_account),
    ] {
        if rows.len() > 1 {
            document.table(owners(title, rows, words));
        }
    }
    document.table(node_kinds(overview, words));
    let is_cut = [
        overview.by_partition.len(),
        overview.by_account.len(),
        overview.nodes.by_kind.len(),
    ]
    .into_iter()
    .any(|rows| rows > MOST_ROWS);
    let notes = [
        is_cut.then_some(
            "Each table lists only the rows with the most waiting; --json has all of them.",
        ),
        (overview.is_recorded && !overview.nodes.is_recorded).then_some(
            "The record does not say where jobs ran, so the values for nodes come from the \
             simulation.",
        ),
    ];
    document.list(waste(overview).chain(notes.into_iter().flatten().map(String::from)));
}

fn wait_header(words: Words) -> String {
    format!("Mean wait ({})", words.unit(Unit::Minutes))
}

fn periods(setup: &Setup, overview: &Overview, words: Words) -> Table {
    let steps = overview.over_time.len().div_ceil(PERIODS);
    let rows = overview
        .over_time
        .chunks(steps)
        .zip(0..)
        .map(|(period, number)| {
            let start = setup.workload().origin() + number * steps as Millis * overview.step_ms;
            let waiting = mean(period.iter().map(|step| step.jobs_waiting));
            [
                setup.trace.moment(start),
                percent(mean(period.iter().map(|step| step.share_of_cpus_used))),
                figure(waiting),
            ]
        });
    Table::new([
        "From".into(),
        format!("Share of {}s in use", words.token),
        "Jobs waiting, on average".into(),
    ])
    .with_rows(rows)
}

fn owners(title: &str, rows: &[Row], words: Words) -> Table {
    let row = |row: &Row| {
        let name = if row.name.is_empty() {
            "none"
        } else {
            &row.name
        };
        [
            name.into(),
            count(row.jobs),
            percent(row.share_of_use),
            words.value(Unit::Minutes, row.mean_wait_min),
            percent(row.share_of_waiting),
        ]
    };
    Table::new([
        title,
        "Jobs",
        "Share of use",
        &wait_header(words),
        "Share of waiting",
    ])
    .with_rows(rows.iter().take(MOST_ROWS).map(row))
}

fn node_kinds(overview: &Overview, words: Words) -> Table {
    let mut kinds = Vec::from_iter(&overview.nodes.by_kind);
    kinds.sort_by(|a, b| b.share_of_waiting.total_cmp(&a.share_of_waiting));
    let is_pooled = overview.nodes.is_pooled;
    let title = if is_pooled { "Pool" } else { "Kind of node" };
    let table = Table::new([
        title,
        "In use",
        "GPUs in use",
        &wait_header(words),
        "Share of waiting",
    ]);
    table.with_rows(kinds.into_iter().take(MOST_ROWS).map(|kind| {
        let name = if is_pooled {
            kind.like.clone()
        } else {
            format!("{} like {} ({})", count(kind.nodes), kind.like, kind.size)
        };
        [
            name,
            percent(kind.share_of_cpus_used),
            percent(kind.share_of_gpus_used),
            words.value(Unit::Minutes, kind.mean_wait_min),
            percent(kind.share_of_waiting),
        ]
    }))
}

/// Returns one sentence for each way in which capacity is stranded, or is reserved and not used.
fn waste(overview: &Overview) -> impl Iterator<Item = String> {
    let shares = [
        (
            overview.nodes.share_of_gpus_stranded,
            "of all GPU time is stranded: the GPUs are idle, but their node's CPUs or \
                 memory are taken.",
        ),
        (
            overview.nodes.share_of_cpus_stranded,
            "of all CPU time is stranded: the CPUs are idle, but their node's memory is taken.",
        ),
        (
            overview.share_of_cpus_unasked,
            "of the CPU time allocated to jobs was not requested, and results from allocating \
             whole nodes or cores.",
        ),
    ];
    let notable = shares.into_iter().filter(|&(share, _)| share >= NOTABLE);
    let limits = overview.median_share_of_limit_used.map(|share| {
        format!(
            "Half of the jobs use at most {} of the time that they request.",
            percent(share)
        )
    });
    notable
        .map(|(share, rest)| format!("{} {rest}", whole_percent(share)))
        .chain(limits)
}

pub fn chart(setup: &Setup, overview: &Overview, words: Words) -> Chart {
    let area = |value: &dyn Fn(usize) -> f64| {
        let corners = (0..overview.over_time.len()).flat_map(|step| {
            [step, step + 1].map(|edge| ((edge as Millis * overview.step_ms) as f64, value(step)))
        });
        Mark::Area(corners.collect())
    };
    let waiting = Series::new(
        "",
        BLUE,
        area(&|step| overview.over_time[step].jobs_waiting),
    );
    let used = Series::new(
        "",
        GREY,
        area(&|step| 100.0 * overview.over_time[step].share_of_cpus_used),
    );
    Chart::new("record", "Waiting and use over time", "", time_axis(setup))
        .panel(
            "",
            Axis::linear("Jobs waiting").including(&[0.0, 1.0]),
            100,
            vec![waiting],
        )
        .panel(
            "",
            Axis::linear(&format!("% of {}s", words.token)).including(&[0.0, 100.0]),
            80,
            vec![used],
        )
}
