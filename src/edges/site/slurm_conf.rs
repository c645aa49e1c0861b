//! The scheduling settings in a `slurm.conf`, or in the output of `scontrol show config`.

use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::model::SlurmWeights;
use crate::core::policy::Admission;
use crate::core::policy::slurm_site::{Partition, SlurmSite};
use crate::core::workload::time::{Span, round_millis};
use crate::edges::input::Source;
use crate::edges::input::cell::duration;

/// Settings that shape a real schedule and that the mock leaves out, by the start of their names.
const NOT_MODELLED: [&str; 12] = [
    "priority",
    "preempt",
    "select",
    "topology",
    "accountingstorageenforce",
    "jobsubmitplugins",
    "overtimelimit",
    "killwait",
    "include",
    "licenses",
    "suspendtime",
    "schedulertimeslice",
];

pub struct SlurmConf {
    pub site: SlurmSite,
    /// `priority/basic`: plain FCFS, on which no factor has any effect.
    pub is_basic: bool,
    pub site_factor_plugin: Option<String>,
    pub cluster_name: String,
    /// The most tasks in one job array.
    pub max_array_size: usize,
    pub not_modelled: Vec<String>,
    depth: usize,
    backfills: bool,
    /// The job factor and tier that `PartitionName=DEFAULT` has set.
    partition_defaults: (u32, u16),
}

impl SlurmConf {
    pub fn read(source: &Source) -> Result<Self> {
        let mut conf = Self {
            site: SlurmSite::with_weights(SlurmWeights::UNSET),
            is_basic: false,
            site_factor_plugin: None,
            cluster_name: String::new(),
            max_array_size: 1001,
            not_modelled: Vec::new(),
            depth: SlurmSite::DEFAULT_DEPTH,
            backfills: true,
            partition_defaults: (1, 1),
        };
        let (mut joined, mut is_conf) = (String::new(), false);
        for (line, number) in source.text()?.lines().zip(1..) {
            let line = line.split('#').next().unwrap_or_default().trim();
            joined.push_str(line.trim_end_matches('\\'));
            if line.ends_with('\\') {
                continue;
            }
            for (key, value) in settings(&std::mem::take(&mut joined)) {
                is_conf |= ["priority", "sched", "clustername", "slurmctld", "nodename", "partitionname"]
                    .iter()
                    .any(|start| key.to_lowercase().starts_with(start));
                conf.set(&key, &value).map_err(|expected| {
                    Error::at_line(source.name(), number, format!("{key} expects {expected}, found {}", quoted(&value)))
                })?;
            }
        }
        if !is_conf {
            return Err(Error::in_file(
                source.name(),
                "it has no Slurm settings; expected a slurm.conf, with lines such as PriorityWeightAge=1000",
            ));
        }
        let most_tasks =
            conf.not_modelled.iter().find_map(|setting| setting.strip_prefix("max_array_tasks=")?.parse().ok());
        conf.max_array_size = conf.max_array_size.min(most_tasks.unwrap_or(usize::MAX));
        if conf.is_basic {
            conf.site.weights = SlurmWeights::UNSET;
        }
        conf.site.admission =
            Some(if conf.backfills { Admission::Conservative { depth: conf.depth } } else { Admission::Strict });
        Ok(conf)
    }

    fn leave_out(&mut self, setting: String) {
        if !self.not_modelled.contains(&setting) {
            self.not_modelled.push(setting);
        }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let whole = || value.parse::<u32>().map_err(|_| "a whole number");
        let span = || {
            duration::slurm(value)
                .map(round_millis)
                .filter(|&time| time <= limits::TIME_SPAN)
                .map(Span)
                .ok_or("minutes, H:M:S or D-H")
        };
        let (weights, lower) = (&mut self.site.weights, value.to_lowercase());
        let is_unset =
            matches!(lower.as_str(), "" | "0" | "none" | "(null)" | "off" | "no" | "preempt/none" | "site_factor/none");
        match key.to_lowercase().as_str() {
            "prioritytype" => self.is_basic = lower == "priority/basic",
            "priorityweightage" => weights.age = whole()?,
            "priorityweightfairshare" => weights.fairshare = whole()?,
            "priorityweightjobsize" => weights.size = whole()?,
            "priorityweightpartition" => weights.partition = whole()?,
            "priorityweightqos" => weights.qos = whole()?,
            "prioritymaxage" => weights.max_age = span()?,
            "prioritydecayhalflife" => weights.half_life = span()?,
            "prioritycalcperiod" => weights.period = span()?,
            "priorityfavorsmall" => weights.favor_small = matches!(lower.as_str(), "yes" | "true" | "1" | "up"),
            "fairsharedampeningfactor" => weights.dampening = whole()?.max(1).into(),
            "priorityflags" => value.split(',').for_each(|flag| self.set_flag(flag.trim())),
            "schedulertype" => self.backfills = lower != "sched/builtin",
            "schedulerparameters" if !is_unset => {
                value.split(',').try_for_each(|parameter| self.set_scheduler_parameter(parameter.trim()))?
            }
            "clustername" => self.cluster_name = value.into(),
            "maxarraysize" => self.max_array_size = whole()? as usize,
            "partitionname" => self.add_partition(value)?,
            "nodename" => self.leave_out("nodes (NodeName)".into()),
            other if !is_unset && NOT_MODELLED.iter().any(|start| other.starts_with(start)) => {
                if other == "prioritysitefactorplugin" {
                    self.site_factor_plugin = Some(value.into());
                }
                self.leave_out(format!("{key}={value}"));
            }
            _ => {}
        }
        Ok(())
    }

    fn set_flag(&mut self, flag: &str) {
        match flag.to_uppercase().as_str() {
            "" | "FAIR_TREE" | "(NULL)" => {}
            "NO_FAIR_TREE" => self.site.weights.classic = true,
            "SMALL_RELATIVE_TO_TIME" => self.site.weights.size_relative_to_time = true,
            "NO_NORMAL_PART" => self.site.raw_partition = true,
            "NO_NORMAL_QOS" => self.site.raw_qos = true,
            "NO_NORMAL_ALL" => (self.site.raw_partition, self.site.raw_qos) = (true, true),
            _ => self.leave_out(format!("PriorityFlags={flag}")),
        }
    }

    fn set_scheduler_parameter(&mut self, parameter: &str) -> Result<(), &'static str> {
        match parameter.to_lowercase().strip_prefix("bf_max_job_test=") {
            Some(depth) => {
                self.depth = depth.parse().ok().filter(|&depth| depth > 0).ok_or("a bf_max_job_test of at least 1")?
            }
            None => self.leave_out(parameter.into()),
        }
        Ok(())
    }

    fn add_partition(&mut self, line: &str) -> Result<(), &'static str> {
        let mut words = line.split_whitespace();
        let name = words.next().unwrap_or_default();
        let (mut job_factor, mut tier) = self.partition_defaults;
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            let number = || value.parse::<u16>().map_err(|_| "priorities from 0 to 65533");
            match key.to_lowercase().as_str() {
                "priorityjobfactor" => job_factor = number()?.into(),
                "prioritytier" => tier = number()?,
                "priority" => (job_factor, tier) = (number()?.into(), number()?),
                _ => self.leave_out("partitions' own nodes and limits".into()),
            }
        }
        if name.eq_ignore_ascii_case("default") {
            self.partition_defaults = (job_factor, tier);
        } else {
            self.site.partitions.push(Partition { name: name.into(), job_factor, tier });
        }
        Ok(())
    }
}

/// The settings on one line. A node's or a partition's line is one setting, with all the rest as its value.
fn settings(line: &str) -> Vec<(String, String)> {
    let tight = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let pair =
        |text: &str| text.split_once('=').map(|(key, value)| (key.to_owned(), value.trim_matches('"').to_owned()));
    match tight.split_once([' ', '\t', '=']).map(|(first, rest)| (first.to_lowercase(), rest)) {
        Some((first, rest)) if first == "include" => vec![("Include".into(), rest.into())],
        Some((first, _)) if first == "partitionname" || first == "nodename" => pair(&tight).into_iter().collect(),
        _ => tight.split_whitespace().filter_map(pair).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::time::{DAY, MINUTE};

    fn read(text: &str) -> Result<SlurmConf> {
        SlurmConf::read(&Source::from_bytes("slurm.conf", text))
    }

    #[test]
    fn weights_periods_and_depth_are_read_and_the_rest_is_named() {
        let conf = read(
            "priorityweightage = 500 # half\nPriorityMaxAge= 28-0\nPriorityCalcPeriod=1\nPriorityFlags=NO_FAIR_TREE,ACCRUE_ALWAYS\n\
             SchedulerParameters=bf_window=10080,\\\n bf_max_job_test=1000\nPriorityUsageResetPeriod=NONE\nPreemptType=preempt/qos\n",
        )
        .unwrap();
        let expected = SlurmWeights {
            age: 500,
            max_age: Span(28 * DAY),
            period: Span(MINUTE),
            classic: true,
            ..SlurmWeights::UNSET
        };
        assert_eq!(conf.site.weights, expected);
        assert_eq!(conf.site.admission, Some(Admission::Conservative { depth: 1000 }));
        assert_eq!(conf.not_modelled, ["PriorityFlags=ACCRUE_ALWAYS", "bf_window=10080", "PreemptType=preempt/qos"]);
    }

    #[test]
    fn partition_factors_are_normalised_unless_a_flag_says_not() {
        let partitions = "PartitionName=a PriorityJobFactor=20\nPartitionName=b PriorityJobFactor=10 PriorityTier=3\n";
        assert_eq!(read(partitions).unwrap().site.partition_factor_and_tier("b"), (0.5, 3));
        assert_eq!(
            read(&format!("PriorityFlags=NO_NORMAL_PART\n{partitions}")).unwrap().site.partition_factor_and_tier("b"),
            (10.0, 3)
        );
    }

    #[test]
    fn a_bad_value_is_named_by_its_line() {
        let error = read("ClusterName=c\nPriorityWeightAge=high\n").err().unwrap();
        assert_eq!(error.to_string(), "slurm.conf, line 2: PriorityWeightAge expects a whole number, found `high`");
    }
}
