//! Replayed waits beside the recorded ones.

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

/// The verdict in one line.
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
        "against".into()
    };
    let ranks = wait
        .spearman
        .map(|_| format!(", with a rank correlation of {}", correlation(wait)))
        .unwrap_or_default();
    let missing = if *left_out > Fidelity::FEW {
        format!(" It cannot run {:.0}% of the jobs.", left_out * 100.0)
    } else {
        String::new()
    };
    format!(
        "Fidelity: {}. Replayed under {}, the mean wait is {replayed}, {of_recorded} the recorded \
         {recorded}{ranks}.{missing}",
        word(*verdict),
        named(policy)
    )
}

/// The same, for a comparison.
pub fn caution(fidelity: &Fidelity) -> String {
    let advice = match fidelity.verdict {
        Closeness::Close => "",
        Closeness::Rough => {
            " Trust only the direction of a large change; `ares validate` says why."
        }
        Closeness::Far => {
            " What holds in this mock may not hold on the real cluster; `ares validate` says why."
        }
    };
    line(fidelity) + advice
}

fn figures(wait: &Agreement) -> [String; 6] {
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
        .chain(figures(wait))
        .chain([word(verdict).into()])
        .collect()
}

pub fn table(first: &str, last: Option<&str>) -> Table {
    let headers = [
        first,
        "Jobs",
        "Recorded",
        "Replayed",
        "Share",
        "Error a job",
        "Rank corr.",
    ];
    Table::new(headers.into_iter().chain(last))
}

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
        format!("The replay of {} against its record", replay::name(setup)),
        has_page,
    );
    let meaning = match fidelity.verdict {
        Closeness::Close if fidelity.wait.jobs < FEW_JOBS => {
            "That is on so few jobs that it says little."
        }
        Closeness::Close if fidelity.wait.is_uncongested() => {
            "Jobs hardly waited, so this says little of how a busy queue is replayed."
        }
        Closeness::Close => {
            "The mock reproduces this cluster, so a comparison in it should carry over."
        }
        Closeness::Rough => {
            "The mock has this cluster's outline. Trust the direction of a large difference in it, \
             and not its size."
        }
        Closeness::Far => {
            "The mock does not reproduce this cluster. What holds in it may not hold on the real \
             one."
        }
    };
    document.verdict = vec![line(fidelity), meaning.into()];

    let own = by_partition
        .iter()
        .take(MOST_PARTITIONS)
        .filter(|_| by_partition.len() > 1);
    let own = own.map(|own| {
        (
            format!("partition {}", own.partition),
            &own.wait,
            own.verdict,
        )
    });

    document.table(
        table("Mean wait (min)", Some("Verdict")).with_rows(
            [("all".into(), &fidelity.wait, fidelity.verdict)]
                .into_iter()
                .chain(own)
                .map(|(name, wait, verdict)| row(name, wait, verdict)),
        ),
    );
    document.chart(|| each_job(validation));
    document.text(
        "A wait runs until a job's first start. The error is the mean distance between a job's \
         two waits. The rank correlation is 1 if the same jobs waited longest in both, and 0 if \
         one says nothing of the other.",
    );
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
                             any that you name."
            .into(),
        _ => "mend the first cause that you can, and validate again.".into(),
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
        let rows = over_time
            .iter()
            .map(|period| [moment(period)].into_iter().chain(figures(&period.wait)));
        document.table(table("Jobs queued from", None).with_rows(rows));
    }
    document
}

fn each_job(validation: &Validation) -> Chart {
    let caption = "Each point is a job. On the dashed line, the replay agrees with the record; \
                   below it, the replay is too quick.";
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
        "Each job's two waits",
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
            shown().map(|own| of(&own.wait)).collect(),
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
        shown().map(|own| own.partition.clone()).collect(),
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
    let caption = "Jobs count in the period in which they joined the queue. A gap in one period \
                   only points to an outage or a reservation.";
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
