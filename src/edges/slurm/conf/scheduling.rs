//! Reads the keys of `slurm.conf` that determine how jobs are started and which resources they get.

use std::collections::BTreeMap;

use super::passes;
use super::syntax::Setting;
use crate::core::error::Result;
use crate::core::limits;
use crate::core::policy::Admission;
use crate::core::spec::{PreemptMode, Scheduling};
use crate::core::workload::site::Preemption;
use crate::core::workload::time::{Millis, SECOND, Span, round_millis};
use crate::edges::table::cell::duration;

/// Returns the settings that apply if the file sets nothing.
pub fn unset() -> Scheduling {
    Scheduling {
        admission: Admission::Slurm,
        enforce_limits: false,
        ..Scheduling::default()
    }
}

/// Applies a key that matters for plain pools as well as for nodes. Other keys are ignored.
pub fn set_passes(scheduling: &mut Scheduling, setting: &Setting) -> Result<()> {
    if setting.is("schedulertype") {
        scheduling.backfill = setting.plugin(&["backfill", "builtin"])? == "backfill";
    } else if setting.is("schedulerparameters") {
        scheduling.passes = passes::read(setting);
    }
    Ok(())
}

/// Applies a key that matters only for a cluster with nodes. Other keys are ignored.
pub fn set_for_nodes(scheduling: &mut Scheduling, setting: &Setting) -> Result<()> {
    let words = if setting.is_off() {
        Vec::new()
    } else {
        setting.words()
    };
    let has = |end: &str| words.iter().any(|word| word.ends_with(end));
    match setting.key.to_lowercase().as_str() {
        "selecttype" => scheduling.whole_nodes = has("linear"),
        "selecttypeparameters" => {
            scheduling.count_memory = (!words.is_empty()).then(|| has("memory"));
            scheduling.whole_cores =
                words.is_empty() || words.iter().any(|word| word.starts_with("cr_core"));
            scheduling.least_loaded = has("cr_lln");
        }
        "defmempercpu" => scheduling.default_memory.per_cpu = megabytes(setting)?,
        "defmempernode" => scheduling.default_memory.per_node = megabytes(setting)?,
        "overtimelimit" => scheduling.overtime = overtime(setting)?,
        "killwait" => scheduling.kill_wait = seconds(setting)?,
        "preempttype" if has("partition_prio") => scheduling.preemption = Preemption::ByPartition,
        "preempttype" if has("qos") => scheduling.preemption = Preemption::ByQos,
        "preempttype" => scheduling.preemption = Preemption::Off,
        "preemptmode" => scheduling.preempt_mode = preempt_mode(setting),
        "preemptexempttime" if setting.is_off() || setting.is_unlimited() => {
            scheduling.preempt_exempt_time = Span(0)
        }
        "preemptexempttime" => {
            let time = duration::slurm(&setting.value)
                .ok_or_else(|| setting.expects("minutes, H:M:S or D-H"))?;
            scheduling.preempt_exempt_time = Span(round_millis(time).min(limits::TIME_SPAN));
        }
        "jobrequeue" => scheduling.requeue = !setting.is_off(),
        "accountingstorageenforce" => {
            scheduling.enforce_limits = ["limits", "safe", "all"].into_iter().any(has)
        }
        "licenses" => {
            scheduling.licences =
                licences(&words).ok_or_else(|| setting.expects("a list such as solver:4,viewer"))?
        }
        _ => {}
    }
    Ok(())
}

fn licences(items: &[String]) -> Option<BTreeMap<String, u64>> {
    let licence = |item: &String| {
        let (name, count) = item.split_once([':', '*', '=']).unwrap_or((item, "1"));
        Some((name.to_owned(), count.parse().ok()?))
    };
    items.iter().map(licence).collect()
}

pub fn megabytes(setting: &Setting) -> Result<u32> {
    if setting.is_unlimited() {
        Ok(0)
    } else {
        setting.number_or_off()
    }
}

pub fn seconds(setting: &Setting) -> Result<Span> {
    Ok(Span(Millis::from(setting.number()?) * SECOND))
}

pub fn overtime(setting: &Setting) -> Result<Span> {
    if setting.is_off() {
        Ok(Span(0))
    } else {
        setting.span()
    }
}

pub fn preempt_mode(setting: &Setting) -> PreemptMode {
    PreemptMode::among(&setting.words()).unwrap_or(PreemptMode::Off)
}
