//! Talks to a live Slurm cluster through its client commands, which `command` runs. This module
//! reads the queue, the capacity and recent history.
//!
//! - `local_conf`, `dumps` and `job_dump` fetch the configuration, the database dumps and the job
//!   history that make up a site.
//! - `live_site` combines those into a site in memory, and `live_rows` formats the queue for it.
//! - `update` changes a job's priority, and `journal` records such changes.
//! - `array` runs Ares's own work as a job array.

pub mod array;
mod command;
pub mod dumps;
pub mod job_dump;
pub mod journal;
pub mod live_rows;
pub mod live_site;
pub mod local_conf;
mod update;

use std::hash::BuildHasher;
use std::io::BufRead;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use self::command::configuration;
pub use self::update::{Update, update};
use super::sacct::{SACCT_FIELDS, is_stuck};
use super::tres::gpus_in_gres;
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND, Span, round_millis};
use crate::core::workload::{NO_LIMIT, TokenKind};
use crate::edges::records::tres_count;
use crate::edges::table::Source;
use crate::edges::table::cell::duration;

const FIELDS: [&str; 18] = [
    "JobArrayID",
    "JobID",
    "StateCompact",
    "SubmitTime",
    "EligibleTime",
    "StartTime",
    "NumCPUs",
    "NumNodes",
    "tres-alloc",
    "TimeLimit",
    "PriorityLong",
    "Nice",
    "Reason",
    "UserName",
    "Account",
    "QOS",
    "Partition",
    "Name",
];
/// Further `squeue` fields that are copied without being interpreted, each with its header in a
/// dump.
pub(super) const PASSED_ON: [(&str, &str); 9] = [
    ("NodeList", "NodeList"),
    ("Reservation", "Reservation"),
    ("Feature", "Constraints"),
    ("Comment", "Comment"),
    ("WCKey", "WCKey"),
    ("GroupName", "Group"),
    ("WorkDir", "WorkDir"),
    ("Licenses", "Licenses"),
    ("ReqNodes", "ReqNodeList"),
];
const ENDED: [&str; 10] = ["BF", "CA", "CD", "DL", "F", "NF", "OOM", "PR", "RV", "TO"];
/// The states of a job that holds nodes. A job that is not pending, ended or in one of these states
/// has been requeued and is not back in the queue yet.
const ON_NODES: [&str; 8] = ["R", "CF", "CG", "S", "ST", "SI", "SO", "RS"];

/// A job that has not ended. Times are milliseconds since 1970.
#[derive(Debug, Clone, PartialEq)]
pub struct LiveJob {
    /// The id to use in an update: `7`, or `7_3` for an array task. In the result of [`records`],
    /// it can also be a range such as `7_[1-9%2]`.
    pub id: String,
    /// The start time, once the job has nodes.
    pub start: Option<Millis>,
    pub is_running: bool,
    pub submit: Millis,
    /// When the job became eligible. This is `None` while the job is held, cannot run as requested,
    /// or waits for a dependency or its begin time.
    pub eligible: Option<Millis>,
    /// When the job became eligible, or will become eligible at its begin time.
    pub joins: Option<Millis>,
    pub tokens: u32,
    pub cpus: i64,
    pub nodes: i64,
    pub tres: Arc<str>,
    pub limit: Millis,
    pub priority: u32,
    pub nice: i64,
    /// `None` where `sprio` does not show it.
    pub site_factor: Option<i64>,
    /// Whether an operator has set the job's priority directly, so that no factor changes it.
    pub is_pinned: bool,
    pub tier: u16,
    // The tasks of an array share these texts.
    pub reason: Arc<str>,
    pub user: Arc<str>,
    pub account: Arc<str>,
    pub qos: Arc<str>,
    pub partition: Arc<str>,
    pub name: Arc<str>,
    /// The values of the [`PASSED_ON`] fields, in the same order.
    pub(super) passed_on: Arc<[String]>,
    /// The id of Slurm's job record, which the pending tasks of an array share.
    record: Arc<str>,
}

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

/// Returns the queue as Slurm stores it, with one entry for all the pending tasks of an array.
pub fn records(tokens: Option<TokenKind>) -> Result<Vec<LiveJob>> {
    ask_squeue(&[], tokens)
}

fn ask_squeue(options: &[&str], tokens: Option<TokenKind>) -> Result<Vec<LiveJob>> {
    // A job name can contain line breaks and any fixed separator, and could therefore pose as
    // another job. A random separator prevents that.
    let mark = format!("|x{:x}|", std::hash::RandomState::new().hash_one(0));
    let fields = FIELDS.into_iter().chain(PASSED_ON.map(|(field, _)| field));
    let format = fields
        .map(|field| format!("{field}:{mark}"))
        .collect::<Vec<_>>()
        .join(",");
    // A state with a flag, such as REQUEUE_HOLD, is neither pending nor running.
    let arguments = [
        &["--all", "--noheader", "--states=all"],
        options,
        &["--Format", &format],
    ]
    .concat();
    parse_queue(
        command::run_into_file("squeue", &arguments)?,
        &mark,
        tokens,
        now(),
    )
}

/// Returns the queue with one entry for each task of an array.
pub fn queue(tokens: Option<TokenKind>) -> Result<Vec<LiveJob>> {
    // Without `--array`, squeue shows tasks that an update has split off under their array's
    // record, which has a different site factor.
    let mut jobs = ask_squeue(&["--array"], tokens)?;
    let mut tasks = Vec::new();
    for job in &mut jobs {
        let mut ids = task_ids(&job.id)
            .ok_or_else(|| unexpected(&job.id))?
            .into_iter();
        job.id = ids.next().ok_or_else(|| unexpected(&job.id))?;
        tasks.extend(ids.map(|id| LiveJob { id, ..job.clone() }));
    }
    jobs.append(&mut tasks);
    Ok(jobs)
}

/// Adds the site factors, which `squeue` does not have.
pub fn read_site_factors(jobs: &mut [LiveJob]) -> Result<()> {
    let output = command::run(
        "sprio",
        &["--noheader", "--format=%i %S %Y %N %A %B %F %J %P %Q %T"],
    )?;
    let factors: FxHashMap<&str, _> = output.lines().filter_map(parse_factors).collect();
    for job in jobs {
        let found = factors.get(&*job.record);
        (job.site_factor, job.is_pinned) = (found.copied().flatten(), found == Some(&None));
    }
    Ok(())
}

/// Parses a line of `sprio` into a job's id and its site factor. The factor is `None` if the
/// priority was set by hand, in which case `sprio` shows every factor as 0.
fn parse_factors(line: &str) -> Option<(&str, Option<i64>)> {
    let [id, factor, priority, others @ ..] = &line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_zero = |text: &&str| {
        text.split(',').all(|part| {
            let value = part.rsplit('=').next().unwrap_or_default();
            !value.contains(|c| ('1'..='9').contains(&c))
        })
    };
    let is_pinned = priority.parse::<u32>().is_ok_and(|priority| priority > 1)
        && others.iter().chain([factor]).all(is_zero);
    Some((id, Some(factor.parse().ok()?).filter(|_| !is_pinned)))
}

/// Adds the tier of each job's partition. Slurm orders jobs by tier before it compares their
/// priorities.
pub fn read_tiers(jobs: &mut [LiveJob]) -> Result<()> {
    let output = command::run("sinfo", &["--all", "--noheader", "--format=%R %p"])?;
    let pairs = output
        .lines()
        .filter_map(|line| line.trim().split_once(' '));
    let tiers: FxHashMap<&str, u16> = pairs
        .filter_map(|(name, tier)| Some((name, tier.trim().parse().ok()?)))
        .collect();
    jobs.iter_mut()
        .for_each(|job| job.tier = tiers.get(&*job.partition).copied().unwrap_or(job.tier));
    Ok(())
}

fn unexpected(text: &str) -> Error {
    Error::Slurm(format!(
        "squeue printed {}, which is not what this ares expects; please report it with your Slurm \
         version",
        quoted(text)
    ))
}

fn parse_queue(
    mut output: impl BufRead,
    mark: &str,
    tokens: Option<TokenKind>,
    now: Millis,
) -> Result<Vec<LiveJob>> {
    let (mut jobs, mut bytes) = (Vec::<LiveJob>::new(), Vec::new());
    let mut previous = String::new();
    let unreadable = |source| Error::io("read", "the output of squeue", source);
    while output.read_until(b'\n', &mut bytes).map_err(unreadable)? > 0 {
        let text = String::from_utf8_lossy(&bytes);
        let cells: Vec<&str> = text.split(mark).map(str::trim).collect();
        // A row with too few cells has a line break in one of its texts, so read another line.
        let Some((row, [_, ..])) = cells.split_first_chunk() else {
            continue;
        };
        // Consecutive tasks of an array differ only in their id, so the previous job can be copied.
        let after_id = text.split_once(mark).unwrap_or_default().1;
        match jobs.last().filter(|_| after_id == previous) {
            Some(sibling) => jobs.push(LiveJob {
                id: cells[0].into(),
                ..sibling.clone()
            }),
            None => {
                let job = parse_job(row, tokens, now)?;
                previous = if job.is_some() {
                    after_id.into()
                } else {
                    String::new()
                };
                jobs.extend(job);
            }
        }
        bytes.clear();
    }
    match String::from_utf8_lossy(&bytes).trim() {
        "" => Ok(jobs),
        rest => Err(unexpected(rest)),
    }
}

/// Returns `None` for a job that has ended.
fn parse_job(
    row: &[&str; FIELDS.len() + PASSED_ON.len()],
    tokens: Option<TokenKind>,
    now: Millis,
) -> Result<Option<LiveJob>> {
    let [
        id,
        record,
        state,
        submit,
        eligible,
        start,
        cpus,
        nodes,
        tres,
        limit,
        priority,
        nice,
        reason,
        user,
        account,
        qos,
        partition,
        name,
        passed_on @ ..,
    ] = *row;
    if ENDED.contains(&state) {
        return Ok(None);
    }
    let number = |text: &str| {
        text.split('-')
            .next()
            .and_then(|least| least.parse::<i64>().ok())
    };
    let time = |text: &str| number(text)?.checked_mul(SECOND);
    let named = |text: &str| {
        if text == "(null)" {
            String::new()
        } else {
            text.to_owned()
        }
    };
    let cpus = tres_count(tres, "cpu")
        .filter(|&count| count > 0)
        .or(number(cpus));
    let nodes = number(nodes);
    let count = match tokens {
        Some(TokenKind::Nodes) => nodes,
        Some(TokenKind::Gpus) => tres_count(tres, "gres/gpu"),
        _ => cpus,
    };
    let priority = priority.parse::<u32>().map_err(|_| unexpected(priority))?;
    let is_running = ON_NODES.contains(&state);
    let is_held = priority == 0
        || reason.starts_with("JobHeld")
        || reason.starts_with("Dependency")
        || is_stuck(reason);
    let joins = time(eligible).filter(|_| is_running || (state == "PD" && !is_held));
    Ok(Some(LiveJob {
        id: id.into(),
        start: time(start).filter(|_| is_running),
        is_running,
        submit: time(submit).ok_or_else(|| unexpected(submit))?,
        eligible: joins.filter(|&time| time <= now + SECOND),
        joins,
        tokens: count
            .ok_or_else(|| unexpected(tres))?
            .clamp(0, limits::TOKENS.into()) as u32,
        cpus: cpus.unwrap_or(0),
        nodes: nodes.unwrap_or(0),
        tres: named(tres).into(),
        limit: duration::slurm(limit)
            .map(round_millis)
            .filter(|&limit| limit > 0)
            .map_or(NO_LIMIT, |limit| limit.min(limits::TIME_SPAN)),
        priority,
        nice: nice.parse().map_err(|_| unexpected(nice))?,
        site_factor: None,
        is_pinned: false,
        tier: 1,
        reason: reason.into(),
        user: named(user).into(),
        account: named(account).into(),
        qos: named(qos).into(),
        partition: named(partition.split(',').next().unwrap_or_default()).into(),
        name: name.into(),
        passed_on: passed_on.map(named).into(),
        record: record.into(),
    }))
}

/// Expands an id into the ids that an update can use. The bare id of an array is never returned,
/// because updating it would change every task.
fn task_ids(id: &str) -> Option<Vec<String>> {
    const MOST_TASKS: u32 = 4_000_001;
    let Some((array, tasks)) = id.split_once("_[") else {
        let is_plain = id.starts_with(|c: char| c.is_ascii_digit())
            && id
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte));
        return is_plain.then(|| vec![id.into()]);
    };
    let (array, mut ids) = (array.parse::<u32>().ok()?, Vec::new());
    for range in tasks.strip_suffix(']')?.split('%').next()?.split(',') {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let tasks =
            first.parse::<u32>().ok()?..=last.parse().ok().filter(|&last| last < MOST_TASKS)?;
        ids.extend(
            tasks
                .step_by(step.parse().ok().filter(|&step| step > 0)?)
                .map(|task| format!("{array}_{task}")),
        );
    }
    Some(ids)
}

/// Returns the total number of CPUs, nodes or GPUs in the cluster.
pub fn capacity(tokens: Option<TokenKind>) -> Result<u64> {
    let ask =
        |options: &[&str]| command::run("sinfo", &[&["--all", "--noheader"], options].concat());
    // These counts have the form allocated/idle/other/total.
    let last_count = |counts: String| {
        counts
            .trim()
            .rsplit('/')
            .next()
            .and_then(|total| total.parse().ok())
    };
    let total = match tokens {
        Some(TokenKind::Gpus) => Some(gpus_of_nodes(&ask(&["--Node", "--format=%N %G"])?)),
        Some(TokenKind::Nodes) => last_count(ask(&["--format=%F"])?),
        _ => last_count(ask(&["--format=%C"])?),
    };
    let problem = "sinfo does not give the cluster's size in these tokens; pass --capacity N";
    total
        .filter(|&total| total > 0)
        .ok_or_else(|| Error::Unsuitable(problem.into()))
}

/// Sums the GPUs of all nodes. A node is counted once, although it has a line for each of its
/// partitions.
fn gpus_of_nodes(listing: &str) -> u64 {
    let nodes: FxHashMap<&str, &str> = listing
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
        .collect();
    let gpus = nodes.values().flat_map(|gres| gpus_in_gres(gres));
    gpus.map(|(_, count)| u64::from(count)).sum()
}

/// Fetches the jobs of the last `period`, with the `sacct` command that the manual recommends.
pub fn history(period: Span) -> Result<Source> {
    let start = format!("now-{}", period.0 / SECOND);
    let output = command::run(
        "sacct",
        &[
            "-a",
            "-X",
            "-D",
            "-P",
            "-S",
            &start,
            "-E",
            "now",
            "-o",
            SACCT_FIELDS,
        ],
    )?;
    Ok(Source::from_bytes("the output of sacct", output))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pending_array_is_addressed_task_by_task() {
        assert_eq!(task_ids("40_[1-2,5%1]").unwrap(), ["40_1", "40_2", "40_5"]);
        assert_eq!(task_ids("40_[0-8:4]").unwrap(), ["40_0", "40_4", "40_8"]);
        assert_eq!(task_ids("7 Priority=0"), None);
    }

    #[test]
    fn a_node_in_two_partitions_has_its_gpus_once() {
        assert_eq!(
            gpus_of_nodes("g1 gpu:a100:4(S:0-1)\ng1 gpu:a100:4(S:0-1)\ng2 gpu:2\nn1 (null)\n"),
            6
        );
    }

    #[test]
    fn a_priority_that_no_factor_explains_was_set_by_hand() {
        assert_eq!(
            parse_factors("7 0 500 0 0 0 0 0 0 0 cpu=0,gres/gpu:a100=0"),
            Some(("7", None))
        );
        assert_eq!(
            parse_factors("7 0 500 0 0 0 0 0 0 0 cpu=500,mem=0"),
            Some(("7", Some(0)))
        );
        assert_eq!(parse_factors("7 0 1 0 0 0 0 0 0 0"), Some(("7", Some(0))));
        assert_eq!(
            parse_factors("7 20 20 0 0 0 0 0 0 0"),
            Some(("7", Some(20)))
        );
    }

    #[test]
    fn a_job_that_cannot_run_as_it_asks_is_not_eligible() {
        let is_eligible = |reason: &str| {
            let more = "#".repeat(PASSED_ON.len());
            let row = format!(
                "7#7#PD#100#100#N/A#4#1#cpu=4#10:00#9#0#{reason}#ann#a#normal#p#name#{more}"
            );
            parse_queue(row.as_bytes(), "#", None, 200_000).unwrap()[0]
                .eligible
                .is_some()
        };
        let stuck = [
            "PartitionTimeLimit",
            "PartitionDown",
            "QOSMaxWallDurationPerJobLimit",
            "InvalidQOS",
        ];
        assert_eq!(stuck.map(is_eligible), [false; 4]);
        assert_eq!(
            ["Priority", "QOSMaxJobsPerUserLimit", "AssocGrpCpuLimit"].map(is_eligible),
            [true; 3]
        );
    }

    #[test]
    fn a_name_cannot_pose_as_a_job_and_a_held_job_is_not_eligible() {
        let row = |id, priority, reason, name| {
            let more = "#".repeat(PASSED_ON.len());
            format!(
                "{id}#{id}#PD#100#100#N/A#4#1#cpu=4#1-00:00:00#{priority}#-5#{reason}#ann#(null)#\
                 normal#a,b#{name}#{more}\n"
            )
        };
        let jobs = parse_queue(
            (row(7, 9, "Resources", "x|\n8|8|PD") + &row(9, 0, "JobHeldUser", "y")).as_bytes(),
            "#",
            None,
            200_000,
        )
        .unwrap();
        let seen: Vec<_> = jobs
            .iter()
            .map(|job| {
                (
                    job.id.as_str(),
                    job.eligible,
                    job.tokens,
                    job.limit,
                    job.nice,
                    &*job.name,
                )
            })
            .collect();
        assert_eq!(
            seen,
            [
                ("7", Some(100_000), 4, 86_400_000, -5, "x|\n8|8|PD"),
                ("9", None, 4, 86_400_000, -5, "y")
            ]
        );
    }
}
