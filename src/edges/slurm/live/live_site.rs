//! Takes a snapshot of the live cluster that this machine belongs to, as the files of a site in
//! memory. `forecast` reads this snapshot like any other site. All the commands used here are
//! read-only.

use rustc_hash::FxHashMap;

use super::job_dump::JobDump;
use super::{LiveJob, command, dumps, live_rows, local_conf};
use crate::core::error::Result;
use crate::core::workload::time::{Millis, SECOND, Span};
use crate::edges::slurm::{folder, live};
use crate::edges::table::Source;

pub struct LiveSite {
    pub now: Millis,
    pub queue: Vec<LiveJob>,
    /// The jobs that ended in the requested period, followed by the jobs in the queue.
    pub jobs: Source,
    /// The other files, under the names that they have in a site's folder.
    pub files: Vec<Source>,
    pub warnings: Vec<String>,
}

pub fn read(since: Span) -> Result<LiveSite> {
    let (conf, began) = (local_conf::read()?, live::now());
    let mut warnings = conf.read.warnings.clone();
    let mut files = vec![
        Source::from_bytes(folder::CONF, conf.text()),
        unavailable_nodes(began)?,
    ];
    let cluster = conf
        .get("clustername")
        .map(|name| name.lower())
        .unwrap_or_default();
    let wanted = [
        folder::ASSOCIATIONS,
        folder::QOS,
        folder::RESERVATIONS,
        folder::SHARES,
    ];
    for dump in dumps::all(&cluster, began - SECOND, began)
        .into_iter()
        .filter(|dump| wanted.contains(&dump.file))
    {
        match dump.take() {
            Ok(text) if text.contains('|') => files.push(Source::from_bytes(dump.file, text)),
            _ => warnings.push(format!(
                "Slurm does not show {}, so the forecast goes without",
                dump.content
            )),
        }
    }
    let (mut dump, mut rows) = (JobDump::new(began - since.0, began), Vec::new());
    while dump.left() > 0 {
        match dump.next_piece() {
            Ok(piece) => rows.extend(piece),
            Err(error) => {
                warnings.push(format!(
                    "run times and arrivals are only guessed, since past jobs cannot be read: \
                     {error}"
                ));
                break;
            }
        }
    }
    // The database lags behind the controller, so only finished jobs are taken from it.
    let end = dump
        .fields
        .iter()
        .position(|field| *field == "End")
        .unwrap_or(0);
    rows.retain(|row| row[end].parse::<u64>().is_ok());
    let (queue, now) = (live::records(None)?, live::now());
    if queue.iter().all(|job| job.user == queue[0].user) && local_conf::hides_jobs(&conf) {
        warnings.push(
            "PrivateData may hide other users' jobs from you, and then every start comes out too \
             early; ask an operator to run this"
                .into(),
        );
    }
    // The job name stays last, because it may contain the separator.
    let headers = [&["Reason", "ReqNodeList", "ExcNodeList"][..], &dump.fields].concat();
    // Slurm 22.05 has no long name for this field.
    let excluded = command::run(
        "squeue",
        &["--all", "--noheader", "--states=PENDING", "--format=%i %x"],
    )?;
    let excluded: FxHashMap<&str, &str> = excluded
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
        .collect();
    let cell = |job: &LiveJob, header: &str| match header {
        "ExcNodeList" => excluded
            .get(job.id.as_str())
            .copied()
            .unwrap_or_default()
            .into(),
        _ => live_rows::cell(job, header, now),
    };
    let of_queue = queue.iter().map(|job| {
        headers
            .iter()
            .map(|header| cell(job, header))
            .collect::<Vec<_>>()
            .join("|")
    });
    let lines = [headers.join("|")]
        .into_iter()
        .chain(rows.iter().map(|row| format!("|||{}", row.join("|"))))
        .chain(of_queue);
    let jobs = Source::from_bytes(
        "the cluster",
        lines.map(|line| line + "\n").collect::<String>(),
    );
    Ok(LiveSite {
        now,
        queue,
        jobs,
        files,
        warnings,
    })
}

/// Lists the nodes that are down or drained, in the format of `sacctmgr show event`. This asks
/// `sinfo`, because the database records a drain only once the node is empty.
fn unavailable_nodes(now: Millis) -> Result<Source> {
    let output = command::run(
        "sinfo",
        &["--all", "--noheader", "--Node", "--format=%N %t %H"],
    )?;
    let row = |line: &str| {
        let [node, state, since, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_out = ["down", "drain", "drng", "fail", "inval"]
            .iter()
            .any(|out| state.starts_with(out));
        is_out.then(|| {
            format!(
                "{node}|{}|Unknown|DOWN\n",
                since.parse().unwrap_or(now / SECOND)
            )
        })
    };
    let rows = std::collections::BTreeSet::from_iter(output.lines().filter_map(row));
    Ok(Source::from_bytes(
        folder::EVENTS,
        format!("NodeName|Start|End|State\n{}", String::from_iter(rows)),
    ))
}
