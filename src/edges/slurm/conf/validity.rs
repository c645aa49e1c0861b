//! Rejects a `slurm.conf` that Slurm itself would refuse to start with. A replay of such a file
//! would not describe any real cluster.

use super::keys;
use super::syntax::{Parsed, Setting};
use crate::core::error::{Result, quoted};

const YES_OR_NO: [&str; 8] = ["yes", "no", "true", "false", "up", "down", "1", "0"];
const PREEMPT_MODES: [&str; 9] = [
    "off", "cluster", "cancel", "requeue", "on", "suspend", "gang", "within", "priority",
];
const ENFORCEMENTS: [&str; 13] = [
    "associations",
    "limits",
    "safe",
    "wckeys",
    "qos",
    "all",
    "nojobs",
    "nosteps",
    "tres",
    "none",
    "0",
    "1",
    "2",
];
const SELECT_PARAMETERS: [&str; 16] = [
    "cpu",
    "cpu_memory",
    "core",
    "core_memory",
    "socket",
    "socket_memory",
    "memory",
    "one_task_per_core",
    "core_default_dist_block",
    "lln",
    "pack_nodes",
    "other_cons_res",
    "other_cons_tres",
    "alloc_full_socket",
    "board",
    "none",
];

/// Returns the keys that may follow the first key of a line, and a name for that kind of line.
fn keys_after(first: &Setting) -> (&'static str, &'static str) {
    match first.key.to_lowercase().as_str() {
        "nodename" => (keys::OF_NODES, "a node"),
        "partitionname" => (keys::OF_PARTITIONS, "a partition"),
        "nodeset" => (keys::OF_NODE_SETS, "a NodeSet"),
        "downnodes" => (keys::OF_DOWN_NODES, "DownNodes"),
        _ => (keys::OF_FRONT_ENDS, "a front end"),
    }
}

fn is_among(setting: &Setting, keys: &str) -> bool {
    keys.split_whitespace().any(|key| setting.is(key))
}

fn check_key(setting: &Setting, keys: &str, owner: &str) -> Result<()> {
    if is_among(setting, keys) {
        return Ok(());
    }
    let key = quoted(&setting.key);
    Err(setting.fault(format!(
        "{key} is no setting of {owner}, and Slurm refuses a file with an unknown key; correct \
         it, or remove it"
    )))
}

fn check_words(setting: &Setting, valid: &[&str]) -> Result<()> {
    match setting
        .words()
        .iter()
        .all(|word| valid.contains(&word.as_str()))
    {
        true => Ok(()),
        false => Err(setting.expects(&format!("one of {}", valid.join(", ")))),
    }
}

/// Checks that the value is a whole number. The output of `scontrol show config` may have a unit
/// after the number, or a remark in parentheses instead of one.
fn check_number(setting: &Setting) -> Result<()> {
    let value = setting.lower();
    let number = value.split(' ').next().unwrap_or_default();
    let is_number = match number.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).is_ok(),
        None => number.trim_end_matches('k').parse::<i64>().is_ok(),
    };
    let is_valid =
        is_number || ["unlimited", "infinite"].contains(&number) || number.starts_with('(');
    is_valid
        .then_some(())
        .ok_or_else(|| setting.expects("a whole number"))
}

/// Checks one value. The numbers and times that affect a schedule are checked later, when they are
/// read.
pub fn check_value(setting: &Setting, is_of_partition: bool) -> Result<()> {
    match setting.key.to_lowercase().as_str() {
        "preemptmode" => check_words(setting, &PREEMPT_MODES),
        "accountingstorageenforce" => check_words(setting, &ENFORCEMENTS),
        "selecttypeparameters" => {
            // Newer versions add parameters without this prefix, so only those that have it are
            // checked.
            let is_valid = |word: &String| {
                word.strip_prefix("cr_")
                    .is_none_or(|name| SELECT_PARAMETERS.contains(&name))
            };
            setting
                .words()
                .iter()
                .all(is_valid)
                .then_some(())
                .ok_or_else(|| setting.expects("parameters such as CR_Core_Memory"))
        }
        "default" | "lln" | "hidden" | "rootonly" | "reqresv" | "exclusiveuser"
        | "disablerootjobs" => check_words(setting, &YES_OR_NO),
        "state" if is_of_partition => check_words(setting, &["up", "down", "drain", "inactive"]),
        "oversubscribe" | "shared" => {
            let is_valid = ["no", "yes", "force", "exclusive"]
                .iter()
                .any(|start| setting.lower().starts_with(start));
            is_valid
                .then_some(())
                .ok_or_else(|| setting.expects("NO, YES, FORCE or EXCLUSIVE"))
        }
        "enforcepartlimits" => {
            check_words(setting, &[&YES_OR_NO[..], &["all", "any", "2"]].concat())
        }
        _ if is_among(setting, keys::NUMERIC) => check_number(setting),
        "prioritycalcperiod" if setting.span()?.0 == 0 => Err(setting.expects("at least a minute")),
        _ => Ok(()),
    }
}

/// Checks the settings that require each other. This is skipped for a file that names no
/// controller, because such a file is only part of a configuration.
fn check_pairs(conf: &Parsed) -> Result<()> {
    let turned_on = |key| conf.get(key).filter(|setting| !setting.is_off());
    let mode = turned_on("preemptmode").filter(|mode| {
        mode.words()
            .iter()
            .any(|word| !["gang", "off", "cluster"].contains(&word.as_str()))
    });
    match (turned_on("preempttype"), mode) {
        (Some(kind), None) => {
            return Err(kind
                .fault("Slurm refuses a PreemptType without a PreemptMode; set both, or neither"));
        }
        (None, Some(mode)) => {
            return Err(mode
                .fault("Slurm refuses a PreemptMode without a PreemptType; set both, or neither"));
        }
        _ => {}
    }
    match conf.get("prioritydecayhalflife") {
        Some(half_life)
            if half_life.span()?.0 == 0 && conf.get("priorityusageresetperiod").is_none() =>
        {
            Err(half_life.fault(
                "Slurm refuses a PriorityDecayHalfLife of 0 without a PriorityUsageResetPeriod; \
                 set one",
            ))
        }
        _ => Ok(()),
    }
}

impl Parsed {
    pub fn names_controller(&self) -> bool {
        ["SlurmctldHost", "ControlMachine"]
            .iter()
            .any(|key| self.get(key).is_some())
    }

    /// Removes and returns the keys that this version of Ares does not know. This is meant for the
    /// file of a running cluster, whose Slurm may be newer and has already accepted those keys.
    pub fn remove_unknown_keys(&mut self) -> Vec<String> {
        let mut removed = Vec::from_iter(
            self.settings
                .extract_if(.., |setting| !is_among(setting, keys::OF_CLUSTER)),
        );
        for line in &mut self.records {
            let (keys, _) = keys_after(&line[0]);
            removed.extend(line.extract_if(1.., |setting| !is_among(setting, keys)));
        }
        let mut keys = Vec::from_iter(removed.into_iter().map(|setting| setting.key));
        keys.sort();
        keys.dedup();
        keys
    }

    pub(super) fn check_validity(&self) -> Result<()> {
        for setting in &self.settings {
            check_key(setting, keys::OF_CLUSTER, "slurm.conf")?;
            check_value(setting, false)?;
        }
        for (first, rest) in self.records.iter().filter_map(|line| line.split_first()) {
            let (keys, owner) = keys_after(first);
            for setting in rest {
                check_key(setting, keys, owner)?;
                check_value(setting, first.is("partitionname"))?;
            }
        }
        if self.names_controller() {
            check_pairs(self)
        } else {
            Ok(())
        }
    }
}
