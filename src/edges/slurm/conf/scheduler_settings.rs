//! Lists the settings of a `slurm.conf`, apart from the priority weights, that decide what a site
//! factor does. A tuned model stores them, and `advise` compares them with the live cluster's.

use super::syntax::Parsed;
use super::{passes, scheduling};
use crate::core::error::Result;
use crate::core::keyword::Keyword;
use crate::core::model::SchedulerSettings;
use crate::core::spec::Priority;
use crate::core::workload::site::{Passes, Preemption};

/// Only keys whose defaults are the same in every supported version of Slurm are compared.
const OF_SCHEDULING: [&str; 4] = [
    "schedulertype",
    "preempttype",
    "preemptmode",
    "accountingstorageenforce",
];

/// Spells each value in one standard way, so that a file and the output of `scontrol show config`
/// give the same result for the same cluster.
pub fn of(parsed: &Parsed, priority: &Priority) -> Result<SchedulerSettings> {
    let mut scheduling = scheduling::unset();
    for setting in OF_SCHEDULING.iter().filter_map(|key| parsed.get(key)) {
        scheduling::set_passes(&mut scheduling, setting)?;
        scheduling::set_for_nodes(&mut scheduling, setting)?;
    }
    let scheduler = if scheduling.backfill {
        "sched/backfill"
    } else {
        "sched/builtin"
    };
    let preemption = match scheduling.preemption {
        Preemption::Off => "preempt/none",
        Preemption::ByPartition => "preempt/partition_prio",
        Preemption::ByQos => "preempt/qos",
    };
    let enforced = scheduling.enforce_limits.then(|| "limits".into());
    // Under priority/basic, Slurm neither uses nor shows the other priority settings.
    let priority = if priority.basic {
        &Priority::default()
    } else {
        priority
    };
    let resources = priority
        .weight_resources
        .iter()
        .filter(|(_, weight)| *weight != 0.0)
        .map(|(resource, weight)| format!("{resource}={weight}"));
    let settings = [
        ("SchedulerType", scheduler.into()),
        ("SchedulerParameters", list(parameters(parsed))),
        ("PreemptType", preemption.into()),
        ("PreemptMode", scheduling.preempt_mode.word().into()),
        ("AccountingStorageEnforce", list(enforced)),
        (
            "PriorityWeightAssoc",
            priority.weight_association.to_string(),
        ),
        ("PriorityWeightTRES", list(resources)),
        ("PriorityFlags", list(flags(priority))),
    ];
    Ok(settings.map(|(key, value)| (key.into(), value)).into())
}

/// The scheduler's parameters that the simulator models, unless they only repeat a default.
fn parameters(parsed: &Parsed) -> impl Iterator<Item = String> {
    let setting = parsed.get("schedulerparameters");
    let all = setting.into_iter().flat_map(|setting| setting.words());
    all.filter(|parameter| {
        let mut changed = Passes::default();
        passes::apply(parameter, &mut changed);
        changed != Passes::default()
    })
}

/// The priority flags that `SlurmWeights` does not cover.
fn flags(priority: &Priority) -> impl Iterator<Item = String> {
    let flags = [
        (priority.accrue_always, "ACCRUE_ALWAYS"),
        (priority.bill_dearest, "MAX_TRES"),
        (priority.raw_association, "NO_NORMAL_ASSOC"),
        (priority.raw_partition, "NO_NORMAL_PART"),
        (priority.raw_qos, "NO_NORMAL_QOS"),
        (priority.raw_resources, "NO_NORMAL_TRES"),
    ];
    flags
        .into_iter()
        .filter(|&(is_set, _)| is_set)
        .map(|(_, flag)| flag.into())
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    let mut items = Vec::from_iter(items);
    items.sort();
    if items.is_empty() {
        "none".into()
    } else {
        items.join(",")
    }
}
