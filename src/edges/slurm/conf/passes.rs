//! Reads `SchedulerParameters`, which configures Slurm's main scheduling pass and its backfill
//! pass.

use super::syntax::Setting;

use crate::core::workload::site::Passes;
use crate::core::workload::time::{MINUTE, Millis, SECOND};

/// These parameters have no effect in the simulator, whose passes take no time and are therefore
/// never interrupted.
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
fn leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

pub fn is_parameter(key: &str) -> bool {
    PARAMETERS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(key))
}

/// Reads the list. A parameter that is absent or has an invalid value keeps its default.
pub fn read(list: &Setting) -> Passes {
    let mut passes = Passes::default();
    list.words()
        .iter()
        .for_each(|parameter| _ = apply(parameter, &mut passes));
    passes
}

/// If a site does not apply this parameter, returns the text to show in the warning.
pub fn left_out(parameter: String) -> Option<String> {
    match apply(&parameter, &mut Passes::default()) {
        Some(true) => None,
        Some(false) => Some(parameter),
        None => Some(format!(
            "{parameter} (Slurm logs this value as invalid, and keeps its default)"
        )),
    }
}

pub fn is_applied_by_pool(parameter: &str) -> bool {
    let is_depth =
        parameter.starts_with("bf_max_job_test=") && left_out(parameter.into()).is_none();
    is_depth || parameter.starts_with("max_array_tasks=")
}

/// Applies one parameter, and returns whether the simulator models it. Returns `None` if its value
/// is invalid.
pub fn apply(parameter: &str, passes: &mut Passes) -> Option<bool> {
    let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
    let at_least = |least: Millis| {
        leading_number(value)
            .map(Millis::from)
            .filter(|&number| number >= least)
    };
    let count = || {
        at_least(0).map(|count| {
            if count == 0 {
                Passes::ALL
            } else {
                count as usize
            }
        })
    };
    let interval = || match value {
        "-1" => Some(None),
        _ => at_least(0).map(|seconds| Some(seconds.max(1) * SECOND)),
    };
    match name {
        "sched_interval" => passes.main_interval = interval()?,
        "default_queue_depth" => passes.event_depth = at_least(0)? as usize + 1,
        "partition_job_depth" => passes.partition_depth = count()?,
        "assoc_limit_stop" => passes.limits_block = true,
        "bf_interval" => passes.backfill_interval = interval()?,
        "bf_window" => passes.window = at_least(1).filter(|&minutes| minutes <= 43_200)? * MINUTE,
        "bf_resolution" => passes.resolution = at_least(1)? * SECOND,
        "bf_max_job_test" => passes.tests = at_least(1)? as usize,
        "bf_max_job_user" => passes.tests_each[0] = count()?,
        "bf_max_job_part" => passes.tests_each[1] = count()?,
        "bf_max_job_assoc" => passes.tests_each[2] = count()?,
        "bf_max_job_user_part" => passes.tests_each[3] = count()?,
        "bf_min_age_reserve" => passes.least_age_to_reserve = at_least(0)? * SECOND,
        "bf_min_prio_reserve" => passes.least_priority_to_reserve = at_least(0)? as u32,
        "bf_job_part_count_reserve" => passes.partition_reservations = count()?,
        "bf_max_job_array_resv" => passes.array_reservations = at_least(0)? as usize,
        "bf_max_job_start" => passes.backfill_starts = count()?,
        _ => return Some(WITHOUT_EFFECT.contains(&name) || parameter == "batch_sched_delay=0"),
    }
    Some(true)
}
