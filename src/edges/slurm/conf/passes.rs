//! `SchedulerParameters`.

use super::syntax::Setting;

use crate::core::workload::site::Passes;
use crate::core::workload::time::{MINUTE, Millis, SECOND};

/// These change no schedule of the mock, whose passes take no time and so are never broken off.
const WITHOUT_EFFECT: [&str; 9] = [
    "bf_continue",
    "bf_yield_interval",
    "bf_yield_sleep",
    "bf_yield_rpc_cnt",
    "max_array_tasks",
    "max_script_size",
    "max_submit_line_size",
    "kill_invalid_depend",
    "nohold_on_prolog_fail",
];

/// The parameters that take a value and are applied.
pub const PARAMETERS: [&str; 16] = [
    "sched_interval",
    "default_queue_depth",
    "partition_job_depth",
    "bf_interval",
    "bf_window",
    "bf_resolution",
    "bf_max_job_test",
    "bf_max_job_user",
    "bf_max_job_part",
    "bf_max_job_assoc",
    "bf_max_job_user_part",
    "bf_min_age_reserve",
    "bf_min_prio_reserve",
    "bf_job_part_count_reserve",
    "bf_max_job_array_resv",
    "bf_max_job_start",
];

/// Slurm reads a parameter's number as C's `atoi` does, so `30s` is 30.
pub fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// Adds the parameters that it does not apply to `not_modelled`.
pub fn read(setting: Option<&Setting>, backfills: bool, not_modelled: &mut Vec<String>) -> Passes {
    let mut passes = Passes::default();
    for parameter in setting
        .filter(|setting| !setting.is_off())
        .map(Setting::words)
        .unwrap_or_default()
    {
        match apply(&parameter, &mut passes) {
            Some(true) => {}
            Some(false) => not_modelled.push(parameter),
            None => not_modelled.push(format!(
                "{parameter} (Slurm logs this value as invalid, and keeps its default)"
            )),
        }
    }
    // Of these two, Slurm keeps only the one for associations.
    if passes.tests_each[2] != Passes::ALL {
        passes.tests_each[0] = Passes::ALL;
    }
    Passes {
        backfill_interval: passes.backfill_interval.filter(|_| backfills),
        ..passes
    }
}

/// Says whether the simulation has this parameter. `None` if its value is not valid.
fn apply(parameter: &str, passes: &mut Passes) -> Option<bool> {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
    let from = |least: Millis| {
        leading_number(value)
            .map(Millis::from)
            .filter(|&number| number >= least)
    };
    let count = || {
        from(0).map(|count| {
            if count == 0 {
                Passes::ALL
            } else {
                count as usize
            }
        })
    };
    let interval = || match value {
        "-1" => Some(None),
        _ => from(0).map(|seconds| Some(seconds.max(1) * SECOND)),
    };
    match name {
        "sched_interval" => passes.main_interval = interval()?,
        "default_queue_depth" => passes.event_depth = from(0)? as usize + 1,
        "partition_job_depth" => passes.partition_depth = count()?,
        "assoc_limit_stop" => passes.limits_block = true,
        "bf_interval" => passes.backfill_interval = interval()?,
        "bf_window" => passes.window = from(1).filter(|&minutes| minutes <= 43_200)? * MINUTE,
        "bf_resolution" => passes.resolution = from(1)? * SECOND,
        "bf_max_job_test" => passes.tests = from(1)? as usize,
        "bf_max_job_user" => passes.tests_each[0] = count()?,
        "bf_max_job_part" => passes.tests_each[1] = count()?,
        "bf_max_job_assoc" => passes.tests_each[2] = count()?,
        "bf_max_job_user_part" => passes.tests_each[3] = count()?,
        "bf_min_age_reserve" => passes.least_age_to_reserve = from(0)? * SECOND,
        "bf_min_prio_reserve" => passes.least_priority_to_reserve = from(0)? as u32,
        "bf_job_part_count_reserve" => passes.partition_reservations = count()?,
        "bf_max_job_array_resv" => passes.array_reservations = from(0)? as usize,
        "bf_max_job_start" => passes.backfill_starts = count()?,
        _ => return Some(WITHOUT_EFFECT.contains(&name) || parameter == "batch_sched_delay=0"),
    }
    Some(true)
}
