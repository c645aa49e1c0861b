//! Explains why one job is pending, and what would start it sooner. It is the part of a forecast's
//! report that concerns a single job.

use super::words::{named, needing};
use crate::core::workload::site::{Need, Tres};
use crate::core::workload::time::{MINUTE, SECOND, spoken};
use crate::fronts::report::numbers::{count, counted};
use crate::fronts::report::{Document, Table};
use crate::studies::forecast::{Alteration, Explanation, FullLimit, NodesNeeded, Sooner};

/// Formats the time from `now` to a start. Both are in seconds since 1970.
pub fn wait(now: i64, start: Option<i64>) -> String {
    start.map_or("-".into(), |start| spoken((start - now) * SECOND))
}

pub fn range(now: i64, first: Option<i64>, last: Option<i64>) -> String {
    match (first, last) {
        (None, _) => "-".into(),
        (_, None) => format!("{} or later", wait(now, first)),
        _ => format!("{} to {}", wait(now, first), wait(now, last)),
    }
}

pub fn add(
    document: &mut Document,
    Explanation {
        job_id,
        obstacles,
        sooner,
    }: &Explanation,
    now: i64,
) {
    let reserved = (obstacles.reserved_for_s > 0).then(|| {
        format!(
            "Given its time limit, reservations or planned outages keep it off its nodes for {}.",
            spoken(obstacles.reserved_for_s * SECOND)
        )
    });
    let ahead = match obstacles.jobs_ahead {
        0 => "No pending job that can use the same nodes is ahead of it.".into(),
        1 => "One pending job that can use the same nodes is ahead of it.".into(),
        jobs => format!(
            "{} pending jobs that can use the same nodes are ahead of it.",
            count(jobs)
        ),
    };
    document.heading(format!("Why job {job_id} is waiting"));
    document.list(
        obstacles
            .limit
            .iter()
            .map(limit)
            .chain([nodes(&obstacles.nodes)])
            .chain(reserved)
            .chain([ahead]),
    );
    if sooner.is_empty() {
        return document.text(
            "Neither a shorter time limit nor another partition would clearly start it sooner.",
        );
    }
    let row = |sooner: &Sooner| {
        let (change, setting) = match &sooner.alteration {
            Alteration::TimeLimitMin(minutes) => (
                format!("a time limit of {}", spoken(minutes * MINUTE)),
                format!("TimeLimit={minutes}"),
            ),
            Alteration::Partition(name) => (
                format!("the partition {}", named(name)),
                format!("Partition={name}"),
            ),
        };
        [
            change,
            wait(now, sooner.start_p50),
            range(now, sooner.start_p10, sooner.start_p90),
            setting,
        ]
    };
    document.table(
        Table::new([
            "It would start sooner with",
            "Starts in",
            "Range",
            "For scontrol update",
        ])
        .with_rows(sooner.iter().map(row)),
    );
    document.text(
        "A job is stopped at its time limit, so shorten it only if the job needs no more. \
         Whether you may use a partition is not checked.",
    );
}

fn limit(limit: &FullLimit) -> String {
    let unit = match &limit.resource {
        Tres::Jobs => "jobs".into(),
        Tres::Cpu => "CPUs".into(),
        Tres::Tokens => "tokens".into(),
        Tres::Memory => "MB".into(),
        Tres::Node => "nodes".into(),
        Tres::Gpu(_) => "GPUs".into(),
        other => format!("of the resource {other}"),
    };
    let name = match &limit.name {
        Some(name) => format!("The limit {}", named(name)),
        None if limit.resource == Tres::Jobs => "The throttle of its array".into(),
        None => "The cluster".into(),
    };
    let [most, in_use, needed] =
        [limit.most, limit.in_use, limit.needed].map(|amount| count(amount as usize));
    let minutes = if limit.counts_minutes {
        " times the minutes that they may still run"
    } else {
        ""
    };
    format!(
        "{name} allows {most} {unit}{minutes}. Running jobs use {in_use} of that, and this \
             job needs {needed}."
    )
}

fn nodes(needed: &NodesNeeded) -> String {
    let request = if needed.is_pooled {
        format!(
            "It needs {} of its pool.",
            counted(needed.cpus as usize, "token")
        )
    } else {
        let gpus = if needed.gpus > 0 {
            format!(" and {}", counted(needed.gpus as usize, "GPU"))
        } else {
            String::new()
        };
        let need = needing(&needed.need).filter(|_| needed.need != Need::Gpus(String::new()));
        let need = need
            .map(|need| format!(", with {need}"))
            .unwrap_or_default();
        let down = if needed.down > 0 {
            format!(", with {} down", count(needed.down))
        } else {
            String::new()
        };
        format!(
            "It needs {}{gpus} on {}{need}. It can run on {}{down}.",
            counted(needed.cpus as usize, "CPU"),
            counted(needed.nodes as usize, "node"),
            counted(needed.suitable, "node")
        )
    };
    let room = match needed.latest_free_in_s {
        None => "Too many of those nodes are down for it to start.".into(),
        Some(0) => "There is room for it there now.".into(),
        Some(latest) => format!(
            "Going by their time limits, the running jobs will leave room for it there in {} at \
             the latest.",
            spoken(latest * SECOND)
        ),
    };
    format!("{request} {room}")
}
