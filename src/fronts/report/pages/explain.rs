//! Explains in words why a job waited: its timeline, its main reason, and why its start differed
//! from a forecast. `job` assembles these parts into the report of `ares explain`.

use serde::Serialize;

use crate::core::engine::{JobId, Reason};
use crate::core::replay::Schedule;
use crate::core::workload::Request;
use crate::core::workload::time::{Millis, seconds, spoken};
use crate::fronts::report::Table;
use crate::fronts::report::numbers::{count, counted, percent};
use crate::studies::replay::Setup;
use crate::studies::replay::explain::{Phase, Stretch};
use crate::studies::replay::forecast::Forecast;

/// One line of a job's timeline.
#[derive(Debug, Clone, Serialize)]
pub struct Line {
    pub from_s: f64,
    pub until_s: f64,
    pub reason: &'static str,
    pub text: String,
    /// The job that this job yielded to, or had to wait behind.
    pub other_job: Option<String>,
    pub rounds: usize,
    pub rank: Option<usize>,
    pub last_rank: Option<usize>,
    pub queue_length: Option<usize>,
    pub ahead: Vec<String>,
}

fn id(setup: &Setup, job: usize) -> String {
    setup.trace.id(&setup.workload().requests[job]).into()
}

/// Describes the resources that the job requests.
pub fn demands(setup: &Setup, request: &Request) -> String {
    let catalog = &setup.trace.catalog;
    let Some(totals) = catalog
        .site_of_nodes()
        .map(|site| site.shape(request).totals)
    else {
        return format!(
            "{}, importance {}",
            counted(request.tokens as usize, setup.words.token),
            request.x
        );
    };
    let amounts = [
        ("node", totals.nodes, ""),
        ("cpu", totals.cpus, ""),
        ("mem", totals.memory, "M"),
        ("gres/gpu", totals.gpus, ""),
    ];
    let amounts = amounts
        .into_iter()
        .filter(|&(_, amount, _)| amount > 0)
        .map(|(name, amount, unit)| format!("{name}={amount}{unit}"));
    let partition = Some(catalog.partitions.get(request.partition)).filter(|name| !name.is_empty());
    amounts.collect::<Vec<_>>().join(",")
        + &partition
            .map(|name| format!(" in {name}"))
            .unwrap_or_default()
}

/// Explains a reason code that `squeue` shows.
fn meaning(word: &'static str) -> &'static str {
    match Reason::Slurm(word) {
        Reason::PRIORITY => "other jobs come first",
        Reason::RESOURCES => "next in line, and its nodes are busy",
        Reason::RESERVATION => "its reservation has not begun",
        Reason::NODES_NOT_AVAILABLE => "its nodes are reserved before its time limit would end",
        Reason::BEGIN_TIME => "held for two minutes after its requeue",
        _ if word.starts_with("Assoc") => "over a limit of its account or user",
        _ => "over a limit of a QOS",
    }
}

/// Returns a phase's name in JSON, its description, and the id of the other job that it involves.
fn describe(setup: &Setup, phase: &Phase) -> (&'static str, String, Option<String>) {
    let about = |kind, job: JobId, words: &dyn Fn(&str) -> String| {
        (
            kind,
            words(&id(setup, job.index())),
            Some(id(setup, job.index())),
        )
    };
    match phase {
        Phase::AwaitingRound => (
            "awaiting_round",
            "waiting for the next scheduling round".into(),
            None,
        ),
        Phase::Restarting => (
            "restarting",
            "restarting after a yield (a pause)".into(),
            None,
        ),
        Phase::Running => ("running", "running".into(), None),
        Phase::Yielded(job) if setup.trace.catalog.site.is_some() => {
            about("yielded", *job, &|id| {
                format!("preempted by job {id}, and requeued")
            })
        }
        Phase::Yielded(job) => about("yielded", *job, &|id| {
            format!("yielded to (paused for) job {id}")
        }),
        Phase::PassedOver(passed) => match passed.reason {
            Reason::Slurm(word) => (word, format!("{word}: {}", meaning(word)), None),
            Reason::Ineligible(limit) => ("ineligible", format!("over {limit}"), None),
            Reason::TooFewTokens { free } => (
                "too_few_tokens",
                format!(
                    "too few free tokens (at most {} when its turn came)",
                    count(free as usize)
                ),
                None,
            ),
            Reason::BeyondDepth => (
                "beyond_depth",
                "too far back in the queue to be planned (see --depth)".into(),
                None,
            ),
            Reason::Behind { job } => about("behind", job, &|id| {
                format!("waiting behind job {id}, which did not fit")
            }),
            Reason::Guarded { job } => about("guard", job, &|id| {
                format!("tokens kept for job {id}, which had waited too long (the guard)")
            }),
            Reason::Reservation { job, at } => about("reservation", job, &|id| {
                format!(
                    "waiting behind a reservation for job {id} at {}",
                    setup.trace.moment(at)
                )
            }),
        },
    }
}

pub fn lines(setup: &Setup, stretches: &[Stretch]) -> Vec<Line> {
    let origin = setup.workload().origin();
    let line = |stretch: &Stretch| {
        let (reason, text, other_job) = describe(setup, &stretch.phase);
        let passed = if let Phase::PassedOver(passed) = &stretch.phase {
            Some(passed)
        } else {
            None
        };
        Line {
            from_s: seconds(stretch.from - origin),
            until_s: seconds(stretch.until - origin),
            reason,
            text,
            other_job,
            rounds: passed.map_or(0, |passed| passed.rounds),
            rank: passed.map(|passed| passed.ranks.0),
            last_rank: passed.map(|passed| passed.ranks.1),
            queue_length: passed.map(|passed| passed.queue_length),
            ahead: passed
                .iter()
                .flat_map(|passed| &passed.ahead)
                .map(|&job| id(setup, job.index()))
                .collect(),
        }
    };
    stretches.iter().map(line).collect()
}

/// Builds the timeline. In a very long timeline, consecutive short waits are merged into one row.
pub fn table(setup: &Setup, stretches: &[Stretch], lines: &[Line]) -> Table {
    const MOST_LINES: usize = 14;
    let mut lengths: Vec<Millis> = stretches
        .iter()
        .map(|stretch| stretch.until - stretch.from)
        .collect();
    lengths.sort_unstable();
    let shortest = if lengths.len() > 2 * MOST_LINES {
        lengths[lengths.len() - MOST_LINES]
    } else {
        0
    };
    let is_minor = |stretch: &Stretch| {
        stretch.until - stretch.from < shortest && matches!(stretch.phase, Phase::PassedOver(_))
    };
    let mut table = Table::new(["From", "For", "Rounds", "Rank", "What happened"]);
    let pairs: Vec<(&Stretch, &Line)> = stretches.iter().zip(lines).collect();
    for run in pairs.chunk_by(|a, b| is_minor(a.0) && is_minor(b.0)) {
        let ((first, line), (last, last_line)) = (run[0], run[run.len() - 1]);
        let rank = match (line.rank.zip(line.queue_length), last_line.last_rank) {
            (Some((rank, length)), Some(last)) if last != rank => {
                format!("{rank} of {length}, then {last}")
            }
            (Some((rank, length)), _) => format!("{rank} of {length}"),
            _ => String::new(),
        };
        let mut text = if run.len() == 1 {
            line.text.clone()
        } else {
            format!(
                "mostly {}",
                main_reason(
                    setup,
                    &run.iter().map(|pair| pair.0.clone()).collect::<Vec<_>>()
                )
            )
        };
        if !line.ahead.is_empty() {
            text += &format!(
                "; ahead: {}{}",
                line.ahead.join(", "),
                if line.rank > Some(line.ahead.len() + 1) {
                    ", ..."
                } else {
                    ""
                }
            );
        }
        let rounds = Some(run.iter().map(|(_, line)| line.rounds).sum::<usize>())
            .filter(|&rounds| rounds > 0)
            .map(count)
            .unwrap_or_default();
        table.row([
            setup.trace.moment(first.from),
            spoken(last.until - first.from),
            rounds,
            rank,
            text,
        ]);
    }
    table
}

/// Finds the kind of reason that took the most time in `waits`, and describes the longest stretch
/// of that kind.
pub fn main_reason(setup: &Setup, waits: &[Stretch]) -> String {
    let described: Vec<(Millis, (&str, String, _))> = waits
        .iter()
        .map(|wait| (wait.until - wait.from, describe(setup, &wait.phase)))
        .collect();
    let mut totals = std::collections::BTreeMap::new();
    described
        .iter()
        .for_each(|(length, (kind, ..))| *totals.entry(*kind).or_insert(0) += length);
    let main = described
        .iter()
        .max_by_key(|(length, (kind, ..))| (totals[kind], *length));
    main.map_or_else(String::new, |(_, (kind, text, _))| {
        let share = percent(totals[kind] as f64 / totals.values().sum::<Millis>() as f64);
        if totals.len() > 1 {
            format!("{text}, for {share} of the time")
        } else {
            text.clone()
        }
    })
}

/// Explains why the job's start in the replay differs from the forecast.
pub fn differences(
    setup: &Setup,
    schedule: &Schedule,
    job: usize,
    forecast: &Forecast,
) -> Vec<String> {
    let (Some(expected), Some(informed)) = (forecast.start, forecast.with_true_run_times) else {
        return Vec::new();
    };
    let list_jobs = |jobs: &[usize], what: &str| {
        let named: Vec<String> = jobs.iter().take(3).map(|&job| id(setup, job)).collect();
        (!jobs.is_empty()).then(|| {
            format!(
                "{} {what} ({}{})",
                counted(jobs.len(), "job"),
                named.join(", "),
                if jobs.len() > 3 { ", ..." } else { "" }
            )
        })
    };
    let moved = |cause: &str, by: Millis, details: Vec<Option<String>>| {
        let details = details.into_iter().flatten().collect::<Vec<_>>().join("; ");
        (by != 0).then(|| {
            format!(
                "{cause} made the start {} {}{}{details}.",
                spoken(by.abs()),
                if by < 0 { "earlier" } else { "later" },
                if details.is_empty() { "" } else { ": " }
            )
        })
    };
    let run_times = moved(
        "Run times",
        informed - expected,
        vec![
            list_jobs(&forecast.ended_early, "ended early"),
            list_jobs(&forecast.ended_late, "ended late"),
        ],
    );
    let arrivals = moved(
        "Later arrivals",
        schedule.jobs[job].first_start - informed,
        vec![list_jobs(
            &forecast.overtaken_by,
            "ranked higher or were backfilled, and started first",
        )],
    );
    [run_times, arrivals].into_iter().flatten().collect()
}
