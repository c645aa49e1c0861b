//! Builds the report of `ares validate`, which compares replayed waits with the recorded ones. It
//! also writes the sentence on fidelity that opens other reports.

use super::words::named;
use super::{replay, replay_charts};
use crate::core::workload::time::{
    MINUTE, SECOND, fitting_unit, minutes, round_millis, spoken_minutes,
};
use crate::fronts::report::chart::{Axis, BLUE, Chart, GREY, Mark, Series};
use crate::fronts::report::numbers::{count, figure, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::Setup;
use crate::studies::replay::fidelity::{Agreement, Closeness, Fidelity};
use crate::studies::validate::{OfPeriod, Validation};

const MOST_PARTITIONS: usize = 12;
const FEW_JOBS: usize = 50;

pub fn word(verdict: Closeness) -> &'static str {
    match verdict {
        Closeness::Close => "close",
        Closeness::Rough => "rough",
        Closeness::Far => "far",
    }
}

fn share(wait: &Agreement) -> String {
    wait.share().map_or("-".into(), |share| {
        format!("{}%", figure((share * 100.0).round()))
    })
}

fn correlation(wait: &Agreement) -> String {
    wait.spearman
        .map_or("-".into(), |spearman| format!("{spearman:.2}"))
}

/// States the fidelity, and the numbers behind it, in one or two sentences.
pub fn line(
    Fidelity {
        verdict,
        policy,
        wait,
        left_out,
    }: &Fidelity,
) -> String {
    let (unit, name, decimals) = fitting_unit(round_millis(
        wait.recorded_mean_min.max(wait.replayed_mean_min) * MINUTE as f64,
    ));
    let [replayed, recorded] = [wait.replayed_mean_min, wait.recorded_mean_min]
        .map(|time| format!("{:.decimals$} {name}", time / minutes(unit)));
    let of_recorded = if wait.share().is_some_and(|share| share < 10.0) {
        format!("{} of", share(wait))
    } else {
        "compared with".into()
    };
    let ranks = wait
        .spearman
        .map(|_| format!(", with a rank correlation of {}", correlation(wait)))
        .unwrap_or_default();
    let missing = if *left_out > Fidelity::FEW {
        format!(
            " The simulation cannot run {:.0}% of the jobs.",
            left_out * 100.0
        )
    } else {
        String::new()
    };
    format!(
        "Fidelity: {} (how well the simulation matches the real waits). Replayed under {}, the \
         mean wait is {replayed}, {of_recorded} the recorded {recorded}{ranks}.{missing}",
        word(*verdict),
        named(policy)
    )
}

/// Like `line`, with a warning added if the simulation is not close. Reports that compare policies
/// use it.
pub fn caution(fidelity: &Fidelity) -> String {
    let advice = match fidelity.verdict {
        Closeness::Close => "",
        Closeness::Rough => {
            " Trust only the direction of a large change; `ares validate` says why."
        }
        Closeness::Far => {
            " What holds in this simulation may not hold on the real cluster; `ares validate` says \
             why."
        }
    };
    line(fidelity) + advice
}

fn agreement_cells(wait: &Agreement) -> [String; 6] {
    let [recorded, replayed, error] = [
        wait.recorded_mean_min,
        wait.replayed_mean_min,
        wait.mean_abs_error_min,
    ]
    .map(figure);
    [
        count(wait.jobs),
        recorded,
        replayed,
        share(wait),
        error,
        correlation(wait),
    ]
}

pub fn row(name: String, wait: &Agreement, verdict: Closeness) -> Vec<String> {
    [name]
        .into_iter()
        .chain(agreement_cells(wait))
        .chain([word(verdict).into()])
        .collect()
}

pub fn table(first: &str, last: Option<&str>) -> Table {
    let headers = [
        first,
        "Jobs",
        "Recorded",
        "Replayed",
        "Ratio",
        "Error per job",
        "Rank corr.",
    ];
    Table::new(headers.into_iter().chain(last))
}

/// Explains the columns of `table`.
pub const LEGEND: &str = "A wait lasts until a job's first start. Ratio is the replayed mean wait \
    divided by the recorded one. The error is the mean difference between a job's two waits. The \
    rank correlation is 1 if the same jobs waited longest in both, and 0 if the two waits are \
    unrelated. From best to worst, the verdicts are close, rough and far.";

pub fn document(
    setup: &Setup,
    validation: &Validation,
    causes: &[String],
    has_page: bool,
) -> Document {
    let Validation {
        fidelity,
        by_partition,
        over_time,
        run,
        ..
    } = validation;
    let mut document = Document::new(
        format!(
            "The replay of {} compared with its record",
            replay::name(setup)
        ),
        has_page,
    );
    let meaning = match fidelity.verdict {
        Closeness::Close if fidelity.wait.jobs < FEW_JOBS => {
            "There are so few jobs that this says little."
        }
        Closeness::Close if fidelity.wait.is_uncongested() => {
            "Jobs hardly waited, so this says little about how a busy queue is replayed."
        }
        Closeness::Close => {
            "The simulation reproduces this cluster, so its comparisons should hold on the real \
             one."
        }
        Closeness::Rough => {
            "The simulation only roughly matches this cluster. Trust the direction of a large \
             difference in it, but not its size."
        }
        Closeness::Far => {
            "The simulation does not reproduce this cluster, so its results may not hold on the \
             real one."
        }
    };
    document.verdict = vec![line(fidelity), meaning.into()];

    let mut rows = vec![row("all".into(), &fidelity.wait, fidelity.verdict)];
    if by_partition.len() > 1 {
        for found in by_partition.iter().take(MOST_PARTITIONS) {
            let name = format!("partition {}", found.partition);
            rows.push(row(name, &found.wait, found.verdict));
        }
    }
    document.table(table("Mean wait (min)", Some("Verdict")).with_rows(rows));
    document.chart(|| each_job(validation));
    document.text(LEGEND);
    if let Some(error) = &validation.two_week_error {
        document.text(format!(
            "Over {} periods of two weeks, the replayed mean wait is off by {} on average, \
             which is {} of the recorded one.",
            error.periods,
            spoken_minutes(error.mean_abs_error_min),
            percent(error.share)
        ));
    }
    if !causes.is_empty() {
        document.heading("Likely causes");
        document.list(causes.iter().cloned());
    }
    document.is_synthetic = setup.is_synthetic;
    document.next = Some(match fidelity.verdict {
        Closeness::Close => "`ares tune` looks for a better priority, and `ares replay` compares \
            any policies that you name."
            .into(),
        _ => "fix the first cause that you can, and validate again.".into(),
    });
    document.fold();
    document.heading("What was replayed");
    document.text(replay::settings(setup, std::slice::from_ref(run)));
    document.on_page(|page| {
        page.heading("By partition");
        page.chart(|| partitions(validation));
    });
    if over_time.len() > 1 {
        document.heading("Over time");
        document.chart(|| periods(setup, over_time));
        let moment = |period: &OfPeriod| {
            setup
                .trace
                .moment(setup.workload().origin() + round_millis(period.from_s * SECOND as f64))
        };
        let rows = over_time.iter().map(|period| {
            [moment(period)]
                .into_iter()
                .chain(agreement_cells(&period.wait))
        });
        document.table(table("Jobs queued from", None).with_rows(rows));
    }
    document
}

fn each_job(validation: &Validation) -> Chart {
    let caption = "Each point is a job. On the dashed line, the replay agrees with the record. \
        Below the line, the replay starts the job too early.";
    let longest = validation
        .waits
        .iter()
        .map(|wait| wait.recorded.max(wait.replayed))
        .fold(0.0, f64::max);
    let (unit, length) = if longest > 600.0 {
        ("h", 60.0)
    } else {
        ("min", 1.0)
    };
    let points = validation
        .waits
        .iter()
        .map(|wait| (wait.recorded / length, wait.replayed / length));
    Chart::new(
        "waits",
        "Each job's recorded and replayed wait",
        caption,
        Axis::linear(&format!("Recorded wait ({unit})")),
    )
    .against_diagonal(&format!("Replayed wait ({unit})"), points.collect())
}

type Side = (&'static str, (u8, u8, u8), fn(&Agreement) -> f64);

const SIDES: [Side; 2] = [
    ("recorded", GREY, |wait| wait.recorded_mean_min),
    ("replayed", BLUE, |wait| wait.replayed_mean_min),
];

fn partitions(Validation { by_partition, .. }: &Validation) -> Chart {
    let shown = || {
        by_partition
            .iter()
            .take(MOST_PARTITIONS)
            .filter(|_| by_partition.len() > 1)
    };
    let series = SIDES.map(|(name, colour, of)| {
        (
            name.into(),
            colour,
            shown().map(|found| of(&found.wait)).collect(),
        )
    });
    let caption = "The partitions with the most jobs come first.";
    Chart::new(
        "partitions",
        "Mean wait by partition",
        caption,
        Axis::linear("Mean wait (min)").including(&[0.0]),
    )
    .bars(
        "",
        shown().map(|found| found.partition.clone()).collect(),
        series.into(),
    )
}

fn periods(setup: &Setup, periods: &[OfPeriod]) -> Chart {
    let line = |(name, colour, of): Side| {
        let ends = |period: &OfPeriod| {
            [period.from_s, period.until_s].map(|time| (time * SECOND as f64, of(&period.wait)))
        };
        Series::new(
            name,
            colour,
            Mark::Line(periods.iter().flat_map(ends).collect()),
        )
    };
    let caption = "Each job counts in the period in which it joined the queue. A gap between the \
        lines in only one period suggests an outage or a reservation.";
    Chart::new(
        "periods",
        "Mean wait over time",
        caption,
        replay_charts::time_axis(setup),
    )
    .panel(
        "",
        Axis::linear("Mean wait (min)").including(&[0.0]),
        220,
        SIDES.map(line).into(),
    )
}
