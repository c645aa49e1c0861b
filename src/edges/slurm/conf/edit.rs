//! Changes to a `slurm.conf` that has been read.

use rustc_hash::FxHashSet;

use super::passes::PARAMETERS;
use super::syntax::{Parsed, Setting};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::edges::table::Source;

pub(super) const SCHEDULER_PARAMETERS: &str = "SchedulerParameters";

/// The keys whose change a replay would show.
const OF_CLUSTER: [&str; 28] = [
    "DefMemPerCPU",
    "DefMemPerNode",
    "Licenses",
    "OverTimeLimit",
    "KillWait",
    "PriorityType",
    "PriorityWeightAge",
    "PriorityWeightFairshare",
    "PriorityWeightJobSize",
    "PriorityWeightPartition",
    "PriorityWeightQOS",
    "PriorityWeightAssoc",
    "PriorityWeightTRES",
    "PriorityMaxAge",
    "PriorityDecayHalfLife",
    "PriorityCalcPeriod",
    "PriorityFavorSmall",
    "PriorityFlags",
    "FairShareDampeningFactor",
    "SchedulerType",
    SCHEDULER_PARAMETERS,
    "PreemptType",
    "PreemptMode",
    "PreemptExemptTime",
    "JobRequeue",
    "SelectType",
    "SelectTypeParameters",
    "AccountingStorageEnforce",
];
const OF_PARTITIONS: [&str; 15] = [
    "DefMemPerCPU",
    "DefMemPerNode",
    "OverTimeLimit",
    "Nodes",
    "MaxTime",
    "PriorityTier",
    "PriorityJobFactor",
    "Priority",
    "QOS",
    "State",
    "OverSubscribe",
    "LLN",
    "TRESBillingWeights",
    "PreemptMode",
    "GraceTime",
];
const OF_NODES: [&str; 8] = [
    "CPUs",
    "RealMemory",
    "Gres",
    "Features",
    "Weight",
    "State",
    "MemSpecLimit",
    "CoreSpecCount",
];

/// What [`Parsed::set`] takes.
pub fn changeable_keys() -> impl Iterator<Item = &'static str> {
    OF_CLUSTER.into_iter().chain(PARAMETERS)
}

pub(super) fn is_scheduler_parameter(key: &str) -> bool {
    PARAMETERS
        .iter()
        .any(|known| known.eq_ignore_ascii_case(key))
}

impl Parsed {
    /// The settings of one line, in order.
    pub fn line(text: &str) -> Result<Vec<Setting>> {
        let wrong = |_| {
            Error::Usage(format!(
                "expected Key=Value, with spaces between several, found {}",
                quoted(text)
            ))
        };
        let parsed = Self::of(&Source::from_bytes("the change", text)).map_err(wrong)?;
        Ok([parsed.settings, parsed.records.concat()].concat())
    }

    /// As one file that includes no other.
    pub fn as_source(&self, name: &str) -> Source {
        Source::from_bytes(name, self.text())
    }

    /// A parameter of the scheduler joins those that are set.
    pub fn set(&mut self, setting: Setting) {
        let setting = match is_scheduler_parameter(&setting.key) {
            true => {
                let others = self
                    .get(SCHEDULER_PARAMETERS)
                    .filter(|known| !known.is_off())
                    .map(Setting::words);
                let own = format!("{}=", setting.key.to_lowercase());
                let mut all = others.unwrap_or_default();
                all.retain(|other| !other.starts_with(&own));
                all.push(own + &setting.value);
                Setting {
                    key: SCHEDULER_PARAMETERS.into(),
                    value: all.join(","),
                    ..setting
                }
            }
            false => setting,
        };
        // Slurm takes only one of the two defaults for memory.
        if is_default_memory(&setting) {
            self.settings.retain(|own| !is_default_memory(own));
        }
        self.settings.push(setting);
    }

    /// `changes` are for the partition that `name` names, or for all if that is `ALL`. A new
    /// name with `Nodes` adds a partition.
    pub fn change_partition(&mut self, name: &Setting, changes: &[Setting]) -> Result<()> {
        check_keys(changes, "setting of a partition", &OF_PARTITIONS)?;
        let mut all: Vec<_> = self
            .records
            .iter_mut()
            .filter(|line| is_named(line, "partitionname"))
            .collect();
        let known: Vec<String> = all.iter().map(|line| line[0].value.clone()).collect();
        all.retain(|line| line[0].value == name.value || name.value == "ALL");
        if all.is_empty() && changes.iter().any(|own| own.is("nodes")) {
            self.records
                .push([std::slice::from_ref(name), changes].concat());
            return Ok(());
        }
        if all.is_empty() {
            return Err(Error::unknown(
                "partition",
                &name.value,
                known.iter().map(String::as_str).chain(["ALL"]),
            ));
        }
        for line in all {
            // The old key would override the two that replaced it.
            if let Some(old) = line
                .iter()
                .position(|own| own.is("priority"))
                .map(|at| line.remove(at))
            {
                line.extend(["PriorityTier", "PriorityJobFactor"].map(|key| Setting {
                    key: key.into(),
                    ..old.clone()
                }));
            }
            if changes.iter().any(is_default_memory) {
                line.retain(|own| !is_default_memory(own));
            }
            line.extend_from_slice(changes);
        }
        Ok(())
    }

    /// Each node that `names` lists gets a line of its own with the `changes`. One that the file
    /// lacks is added.
    pub fn change_nodes(&mut self, names: &Setting, changes: &[Setting]) -> Result<()> {
        check_keys(changes, "setting of a node", &OF_NODES)?;
        let hosts_of = |list: &Setting| {
            let (hosts, mut all) = (list.hosts()?, Vec::new());
            if hosts.count() > limits::NODES {
                return Err(list.expects(&format!("at most {} nodes", limits::NODES)));
            }
            hosts.for_each(|name| all.push(name.to_owned()));
            Ok(all)
        };
        let line_for = |hosts: &[String], settings: &[Setting]| {
            let name = Setting {
                value: hosts.join(","),
                ..names.clone()
            };
            (!hosts.is_empty()).then(|| [&[name], settings].concat())
        };
        let mut new = hosts_of(names)?;
        let (wanted, mut found) = (FxHashSet::from_iter(new.clone()), FxHashSet::default());
        for line in std::mem::take(&mut self.records) {
            if !is_named(&line, "nodename") {
                self.records.push(line);
                continue;
            }
            let (changed, kept): (Vec<_>, Vec<_>) = hosts_of(&line[0])?
                .into_iter()
                .partition(|host| wanted.contains(host));
            self.records.extend(line_for(&kept, &line[1..]));
            self.records
                .extend(line_for(&changed, &[&line[1..], changes].concat()));
            found.extend(changed);
        }
        new.retain(|host| !found.contains(host));
        if let Some(first) = new
            .first()
            .filter(|_| !changes.iter().any(|own| own.is("cpus")))
        {
            return Err(Error::Usage(format!(
                "slurm.conf has no node {}; a new one needs CPUs=",
                quoted(first)
            )));
        }
        self.records.extend(line_for(&new, changes));
        Ok(())
    }
}

fn is_default_memory(setting: &Setting) -> bool {
    setting.is("defmempercpu") || setting.is("defmempernode")
}

fn is_named(line: &[Setting], kind: &str) -> bool {
    line[0].is(kind) && !line[0].value.eq_ignore_ascii_case("default")
}

fn check_keys(changes: &[Setting], kind: &str, known: &[&str]) -> Result<()> {
    let unknown = changes
        .iter()
        .find(|own| !known.iter().any(|key| own.is(key)));
    unknown.map_or(Ok(()), |own| Err(Error::unknown(kind, &own.key, known)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edges::slurm::conf::SlurmConf;

    #[test]
    fn every_parameter_of_the_scheduler_that_can_be_changed_changes_the_passes() {
        let passes = |change: &str| {
            let mut parsed = Parsed::of(&Source::from_bytes(
                "c",
                "NodeName=n1\nSchedulerParameters=bf_window=9",
            ))
            .unwrap();
            Parsed::line(change)
                .unwrap()
                .into_iter()
                .for_each(|setting| parsed.set(setting));
            SlurmConf::read_for(&parsed.as_source("c"), true)
                .unwrap()
                .cluster
                .unwrap()
                .passes
        };
        for name in PARAMETERS {
            assert_ne!(passes(&format!("{name}=7")), passes(""), "{name}");
        }
        assert_eq!(passes("bf_interval=7").window, passes("").window);
    }
}
