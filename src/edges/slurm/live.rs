//! The queue and the history of a live cluster.

use std::hash::BuildHasher;

use rustc_hash::FxHashMap;

use super::command;
pub use super::command::configuration;
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::NO_LIMIT;
use crate::core::workload::time::{Millis, SECOND, Span, round_millis};
use crate::edges::input::cell::duration;
use crate::edges::input::settings::TokenKind;
use crate::edges::input::{SACCT_FIELDS, Source, tres_count};

const FIELDS: [&str; 17] = [
    "JobArrayID",
    "JobID",
    "StateCompact",
    "SubmitTime",
    "EligibleTime",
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

/// A pending or running job. Times are milliseconds since 1970.
#[derive(Debug, Clone, PartialEq)]
pub struct LiveJob {
    /// What an update must name: `7`, or `7_3` for a task of an array.
    pub id: String,
    pub is_running: bool,
    pub submit: Millis,
    /// `None` while it is held, or waits for a dependency or its begin time.
    pub eligible: Option<Millis>,
    pub tokens: u32,
    pub limit: Millis,
    pub priority: u32,
    pub nice: i64,
    /// `None` where `sprio` does not list the job.
    pub site_factor: Option<i64>,
    pub user: String,
    pub account: String,
    pub qos: String,
    pub partition: String,
    pub name: String,
    /// The id of its record, which the pending tasks of an array share.
    record: String,
}

pub fn now() -> Millis {
    jiff::Timestamp::now().as_millisecond()
}

pub fn queue(tokens: Option<TokenKind>) -> Result<Vec<LiveJob>> {
    // A name can hold any fixed separator, and line breaks, and so pose as another job. It cannot hold this one.
    let mark = format!("|x{:x}|", std::hash::RandomState::new().hash_one(0));
    let format = FIELDS.map(|field| format!("{field}:{mark}")).join(",");
    parse_queue(
        &command::run("squeue", &["--all", "--noheader", "--array", "--states=PENDING,RUNNING", "--Format", &format])?,
        &mark,
        tokens,
        now(),
    )
}

/// Adds the site factors, which `squeue` does not have.
pub fn read_site_factors(jobs: &mut [LiveJob]) -> Result<()> {
    let output = command::run("sprio", &["--noheader", "--format=%i %S"])?;
    let factors: FxHashMap<&str, i64> = output
        .lines()
        .filter_map(|line| line.trim().split_once(' '))
        .filter_map(|(id, factor)| Some((id, factor.trim().parse().ok()?)))
        .collect();
    jobs.iter_mut().for_each(|job| job.site_factor = factors.get(job.record.as_str()).copied());
    Ok(())
}

fn parse_queue(output: &str, mark: &str, tokens: Option<TokenKind>, now: Millis) -> Result<Vec<LiveJob>> {
    let cells: Vec<&str> = output.split(mark).collect();
    let (rows, rest) = cells.as_chunks::<{ FIELDS.len() }>();
    let unexpected = |text: &str| {
        Error::Slurm(format!(
            "squeue printed {}, which is not what this ares expects; please report it with your Slurm version",
            quoted(text)
        ))
    };
    if let Some(text) = rest.iter().find(|text| !text.trim().is_empty()) {
        return Err(unexpected(text));
    }
    let mut jobs = Vec::new();
    for row in rows {
        let [
            id,
            record,
            state,
            submit,
            eligible,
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
        ] = row.map(str::trim);
        let number = |text: &str| text.split('-').next().and_then(|least| least.parse::<i64>().ok());
        let time = |text: &str| number(text)?.checked_mul(SECOND);
        let named = |text: &str| if text == "(null)" { String::new() } else { text.to_owned() };
        let count = match tokens {
            Some(TokenKind::Nodes) => number(nodes),
            Some(TokenKind::Gpus) => tres_count(tres, "gres/gpu"),
            _ => tres_count(tres, "cpu").filter(|&count| count > 0).or(number(cpus)),
        };
        let priority: u32 = priority.parse().map_err(|_| unexpected(priority))?;
        let job = LiveJob {
            id: String::new(),
            is_running: state == "R",
            submit: time(submit).ok_or_else(|| unexpected(submit))?,
            eligible: time(eligible).filter(|&time| {
                time <= now + SECOND
                    && priority > 0
                    && !reason.starts_with("JobHeld")
                    && !reason.starts_with("Dependency")
            }),
            tokens: count.ok_or_else(|| unexpected(cpus))?.clamp(0, limits::TOKENS.into()) as u32,
            limit: duration::slurm(limit)
                .map(round_millis)
                .filter(|&limit| limit > 0)
                .map_or(NO_LIMIT, |limit| limit.min(limits::TIME_SPAN)),
            priority,
            nice: nice.parse().map_err(|_| unexpected(nice))?,
            site_factor: None,
            user: named(user),
            account: named(account),
            qos: named(qos),
            partition: named(partition.split(',').next().unwrap_or_default()),
            name: name.into(),
            record: record.into(),
        };
        jobs.extend(task_ids(id).ok_or_else(|| unexpected(id))?.into_iter().map(|id| LiveJob { id, ..job.clone() }));
    }
    Ok(jobs)
}

/// The ids that an update can name. The bare id of an array would change every task, so it is never among them.
fn task_ids(id: &str) -> Option<Vec<String>> {
    const MOST_TASKS: u32 = 4_000_001;
    let Some((array, tasks)) = id.split_once("_[") else {
        let is_plain = id.starts_with(|c: char| c.is_ascii_digit())
            && id.bytes().all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte));
        return is_plain.then(|| vec![id.into()]);
    };
    let (array, mut ids) = (array.parse::<u32>().ok()?, Vec::new());
    for range in tasks.strip_suffix(']')?.split('%').next()?.split(',') {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let tasks = first.parse::<u32>().ok()?..=last.parse().ok().filter(|&last| last < MOST_TASKS)?;
        ids.extend(tasks.step_by(step.parse().ok().filter(|&step| step > 0)?).map(|task| format!("{array}_{task}")));
    }
    Some(ids)
}

/// The CPUs or the nodes of the whole cluster.
pub fn capacity(tokens: Option<TokenKind>) -> Result<u64> {
    let format = if tokens == Some(TokenKind::Nodes) { "--format=%F" } else { "--format=%C" };
    let output = command::run("sinfo", &["--all", "--noheader", format])?;
    let total = output
        .trim()
        .rsplit('/')
        .next()
        .and_then(|total| total.parse().ok())
        .filter(|_| tokens != Some(TokenKind::Gpus));
    total
        .ok_or_else(|| Error::Slurm("sinfo does not give the cluster's size in these tokens; pass --capacity N".into()))
}

/// The jobs of the last `period`, by the call that the manual gives.
pub fn history(period: Span) -> Result<Source> {
    let start = format!("now-{}", period.0 / SECOND);
    let output = command::run("sacct", &["-a", "-X", "-D", "-P", "-S", &start, "-E", "now", "-o", SACCT_FIELDS])?;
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
    fn a_name_cannot_pose_as_a_job_and_a_held_job_is_not_eligible() {
        let row = |id, priority, reason, name| {
            format!("{id}#{id}#PD#100#100#4#1#cpu=4#1-00:00:00#{priority}#-5#{reason}#ann#(null)#normal#a,b#{name}#\n")
        };
        let jobs =
            parse_queue(&(row(7, 9, "Resources", "x|\n8|8|PD") + &row(9, 0, "JobHeldUser", "y")), "#", None, 200_000)
                .unwrap();
        let seen: Vec<_> = jobs
            .iter()
            .map(|job| (job.id.as_str(), job.eligible, job.tokens, job.limit, job.nice, job.name.as_str()))
            .collect();
        assert_eq!(seen, [("7", Some(100_000), 4, 86_400_000, -5, "x|\n8|8|PD"), ("9", None, 4, 86_400_000, -5, "y")]);
    }
}
