//! Lists the possible reasons why a replay differs from the record, with a remedy where there is
//! one. `validate` calls this only when the replay is not close.

use super::{Validation, Validator};
use crate::core::error::{Result, listed, quoted};
use crate::core::message::Message;
use crate::core::replay::Schedule;
use crate::core::replay::metrics::Metrics;
use crate::core::stats::ratio;
use crate::core::workload::NO_LIMIT;
use crate::core::workload::site::{Preemption, Site};
use crate::edges::input::CapacityOrigin;
use crate::edges::records::{NEVER_STARTED, NOT_ENDED};
use crate::edges::slurm::folder;
use crate::edges::slurm::sacct::FITS_NO_NODES;
use crate::studies::replay::fidelity::{Agreement, Closeness};

/// The message for a possible cause, or `None` if the cause does not apply.
type Cause = Option<Message>;

fn when(holds: bool, text: impl Into<String>, settings: &[&'static str]) -> Cause {
    holds.then(|| Message::after_input(text, settings))
}

pub fn find(validator: &Validator, validation: &Validation) -> Result<Vec<Message>> {
    let setup = &validator.replays.setup;
    let workload = setup.workload();
    let is_too_quick = validation
        .fidelity
        .wait
        .share()
        .is_some_and(|share| share < 1.0);
    let of_cluster = match &workload.catalog.site {
        Some(_) if validator.trace.settings.cluster.cluster.is_some() => of_cluster_file(),
        Some(site) if validator.side.plan.is_some() => of_site(validator, site, is_too_quick),
        _ => of_pool(validator, validation, is_too_quick),
    };
    let has_no_limits = workload
        .requests
        .iter()
        .all(|job| job.limit == NO_LIMIT && job.estimate == 0)
        || (lacks(validator, "TimelimitRaw") && lacks(validator, "Timelimit"));
    let unfinished: usize = [NEVER_STARTED, NOT_ENDED]
        .iter()
        .filter_map(|reason| setup.read.skipped.get(reason))
        .sum();
    let rejected = validation.run.metrics.rejected;
    let of_jobs = [
        when(
            rejected > 0,
            format!(
                "{rejected} jobs really ran, and are over a limit that would never let them. The \
                 limits of that time would help."
            ),
            &[],
        ),
        when(
            !is_too_quick && unfinished * 10 > setup.read.jobs,
            format!(
                "{unfinished} jobs were not over at the dump, so the record has mostly those that \
                 waited little. End the window earlier, with %s."
            ),
            &["until"],
        ),
    ];
    let of_any = [
        when(
            lacks(validator, "Eligible"),
            "The dump has no Eligible column, so time spent held or on a dependency counts as \
             waiting. Make it again with that column.",
            &[],
        ),
        when(
            has_no_limits,
            "No job has a time limit, and backfilling plans by those. A column of limits, such as \
             sacct's TimelimitRaw, would help.",
            &[],
        ),
        when(
            validation.waits.len() < 100,
            format!(
                "Only {} jobs are compared, so a few can decide the result. A longer trace would \
                 help.",
                validation.waits.len()
            ),
            &[],
        ),
    ];
    Ok(of_jobs
        .into_iter()
        .chain([idle_capacity(validator, validation)?])
        .chain(of_cluster)
        .chain(of_any)
        .chain([worst_partition(validation)])
        .flatten()
        .collect())
}

/// Whether the trace is a `sacct` dump without this column.
fn lacks(validator: &Validator, header: &str) -> bool {
    let headers = validator.replays.setup.sacct_headers.as_ref();
    headers.is_some_and(|headers| {
        !headers
            .iter()
            .any(|present| present.eq_ignore_ascii_case(header))
    })
}

/// Reports a real cluster that left much more capacity idle while jobs waited than the replay did.
fn idle_capacity(validator: &Validator, validation: &Validation) -> Result<Cause> {
    let workload = validator.replays.setup.workload();
    let idle = |metrics: &Metrics| {
        let all = f64::from(workload.catalog.capacity) * metrics.makespan_min;
        100.0 * ratio(metrics.idle_token_min_while_queued, all).unwrap_or(0.0)
    };
    let recorded = idle(&Metrics::of(&workload, &Schedule::recorded(&workload)?));
    let replayed = idle(&validation.run.metrics);
    let text = format!(
        "The real cluster left {recorded:.0}% of its capacity idle while jobs waited, and the \
         replay {replayed:.0}%. Something other than free capacity held jobs back, such as \
         limits, partitions, outages or reservations."
    );
    Ok(when(recorded > 1.25 * replayed + 2.0, text, &[]))
}

fn of_pool(validator: &Validator, validation: &Validation, is_too_quick: bool) -> Vec<Cause> {
    let (setup, settings) = (&validator.replays.setup, &validator.trace.settings);
    let pool = match setup.capacity_origin {
        CapacityOrigin::Record | CapacityOrigin::RecordedPeak => {
            "The simulated cluster has no nodes, and only the pools, limits and stops that \
                 the record shows."
        }
        _ if !setup.trace.catalog.pools.is_empty() => {
            "The simulated cluster has only pools of tokens, with no nodes, limits or outages."
        }
        _ => {
            "The simulated cluster is one pool of tokens, with no nodes, partitions, \
                 limits or outages."
        }
    };
    let is_guessed = !validator.is_policy_given && settings.policy.slurm_conf.is_none();
    vec![
        match (
            setup.sacct_headers.is_some(),
            settings.cluster.asks_for_pool() && settings.policy.slurm_conf.is_some(),
        ) {
            (true, true) => when(
                true,
                format!("{pool} Without %s and %s, it replays on the nodes of the slurm.conf."),
                &["capacity", "tokens"],
            ),
            (true, false) => when(
                true,
                format!(
                    "{pool} A slurm.conf that names the nodes would help most: pass %s, or write \
                     a site with `ares collect`."
                ),
                &["slurm-conf"],
            ),
            (false, _) => when(
                true,
                format!(
                    "{pool} `ares calibrate` writes a file for %s, to which you can add \
                         what you know."
                ),
                &["cluster"],
            ),
        },
        when(
            setup.capacity_origin == CapacityOrigin::RecordedPeak,
            format!(
                "The capacity is the recorded peak use, and the real cluster may have been {}. %s \
                 sets it.",
                if is_too_quick {
                    "smaller for most of the time"
                } else {
                    "larger"
                }
            ),
            &["capacity"],
        ),
        when(
            is_guessed,
            format!(
                "The real scheduler is not known, and {} is a guess. %s names another, and \
                     `ares calibrate` looks for one that fits.",
                quoted(&validation.fidelity.policy)
            ),
            &["policy"],
        ),
    ]
}

fn of_cluster_file() -> Vec<Cause> {
    let text = "The cluster file may lack something that the log does not show, such as the sizes of nodes, \
        reservations, or holds and dependencies. Add what you know to it.";
    vec![when(true, text, &[])]
}

fn of_site(validator: &Validator, site: &Site, is_too_quick: bool) -> Vec<Cause> {
    let (setup, files, weights) = (
        &validator.replays.setup,
        &validator.trace.settings.policy,
        &validator.side.site.weights,
    );
    let (config, workload) = (&site.config, setup.workload());
    let missing = |matters: bool, what: &str, file: &str, setting| {
        when(
            matters,
            format!("{what} not known. The site's {file}, or %s, would help."),
            &[setting],
        )
    };
    let needs_qos =
        weights.qos > 0 || config.enforces_limits || config.preemption == Preemption::ByQos;
    let columns: Vec<&str> = [
        "Partition",
        "State",
        "AllocTRES",
        "ReqTRES",
        "NodeList",
        "Constraints",
        "Reservation",
    ]
    .into_iter()
    .filter(|header| lacks(validator, header))
    .collect();
    let warm_up = workload.origin() - workload.opens.unwrap_or(0);
    let misfits = setup.read.skipped.get(FITS_NO_NODES).copied().unwrap_or(0);
    vec![
        when(
            misfits > 0,
            format!(
                "{misfits} jobs fit no nodes, and their load is missing. The slurm.conf of that \
                 time would help."
            ),
            &[],
        ),
        missing(
            files.assoc.is_none() && config.enforces_limits,
            "The limits of accounts and users are",
            folder::ASSOCIATIONS,
            "assoc",
        ),
        missing(
            files.assoc.is_none()
                && files.shares.is_none()
                && weights.fairshare > 0
                && !config.enforces_limits,
            "The shares of accounts and users are",
            folder::ASSOCIATIONS,
            "assoc",
        ),
        when(
            config.enforces_limits
                && files.assoc.is_some()
                && site.counters.is_empty()
                && is_too_quick,
            "Slurm enforces limits here, and the files show none. They may lack those columns; \
             `ares collect` writes them all.",
            &[],
        ),
        missing(
            files.qos.is_none() && needs_qos,
            "The priorities and limits of the QOS are",
            folder::QOS,
            "qos",
        ),
        missing(
            files.reservations.is_none() && is_too_quick,
            "Reservations and maintenance are",
            folder::RESERVATIONS,
            "reservations",
        ),
        missing(
            files.events.is_none() && is_too_quick,
            "The times at which nodes were down or drained are",
            folder::EVENTS,
            "events",
        ),
        when(
            site.size.gpus > 0 && site.shapes.iter().all(|shape| shape.totals.gpus == 0),
            "The nodes have GPUs, and no job shows any. Slurm only records them if \
             AccountingStorageTRES names gres/gpu.",
            &[],
        ),
        when(
            !columns.is_empty(),
            format!(
                "The dump lacks {}, by which jobs are queued and placed. `ares collect` writes \
                 every column.",
                listed(&columns)
            ),
            &[],
        ),
        when(
            weights.fairshare > 0 && workload.opens > Some(0) && warm_up < weights.half_life.0,
            format!(
                "Fair share starts from no usage, and takes a half-life, {}, to catch up. Measure \
                 after that with %s, and leave out %s.",
                weights.half_life
            ),
            &["from", "warmup"],
        ),
        when(
            !validator.side.reads.not_modelled.is_empty(),
            format!(
                "These settings are not modelled: {}.",
                listed(&validator.side.reads.not_modelled)
            ),
            &[],
        ),
        when(
            true,
            "The files show today's settings, limits and nodes. If those changed, measure from \
             the last change on, with %s.",
            &["from"],
        ),
    ]
}

/// Names the partition with the largest total error, if its waits are not close, it has most of the
/// error, and its share of the error is well above its share of the jobs.
fn worst_partition(validation: &Validation) -> Cause {
    let error = |wait: &Agreement| wait.mean_abs_error_min * wait.jobs as f64;
    let worst = validation
        .by_partition
        .iter()
        .max_by(|a, b| error(&a.wait).total_cmp(&error(&b.wait)))?;
    let all = &validation.fidelity.wait;
    let (error_percent, jobs_percent) = (
        100.0 * error(&worst.wait) / error(all),
        100.0 * worst.wait.jobs as f64 / all.jobs as f64,
    );
    let text = format!(
        "The partition {} has {error_percent:.0}% of the error, from {jobs_percent:.0}% of the \
         jobs. Look first at what is special to it.",
        quoted(&worst.partition)
    );
    when(
        worst.verdict != Closeness::Close
            && error_percent > 50.0
            && error_percent > 1.5 * jobs_percent,
        text,
        &[],
    )
}
