//! The scheduling settings in a `slurm.conf`, or in the output of `scontrol show config`.

mod cluster;
mod edit;
mod keys;
mod nodes;
mod passes;
mod records;
mod rewrite;
mod syntax;
#[cfg(test)]
mod tests;
mod validity;

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

pub use self::edit::changeable_keys;
use self::records::with_defaults;
pub use self::rewrite::{Rewritten, rewrite};
pub use self::syntax::{Parsed, Setting};
use crate::core::error::{Error, Result, listed, quoted};
use crate::core::model::SlurmWeights;
use crate::core::policy::Admission;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::workload::site::SiteConfig;
use crate::edges::table::{ReadSummary, Source};

/// Settings that shape a real schedule and that the mock leaves out, by the start of their names.
const NOT_MODELLED: [&str; 18] = [
    "priority",
    "preempt",
    "select",
    "topology",
    "accountingstorageenforce",
    "jobsubmitplugins",
    "overtimelimit",
    "killwait",
    "completewait",
    "licenses",
    "suspendtime",
    "schedulertimeslice",
    "defmem",
    "maxmem",
    "defcpupergpu",
    "maxjobcount",
    "resvoverrun",
    "mcs",
];
/// The keys of a partition that are applied, or that change no schedule.
const PARTITION_KEYS: [&str; 5] = [
    "priority",
    "priorityjobfactor",
    "prioritytier",
    "default",
    "hidden",
];

impl Setting {
    /// Whether a replay reads it, or names it as not modelled.
    pub fn shapes_schedules(&self) -> bool {
        let read = [
            "clustername",
            "scheduler",
            "fairshare",
            "accountingstoragetype",
            "accountingstoragetres",
            "jobrequeue",
            "maxarraysize",
            "grestypes",
        ];
        NOT_MODELLED
            .iter()
            .chain(&read)
            .any(|start| self.key.to_lowercase().starts_with(start))
    }
}

pub struct SlurmConf {
    pub site: SlurmSite,
    /// `priority/basic`: plain FCFS, on which no factor has any effect.
    pub is_basic: bool,
    pub site_factor_plugin: Option<String>,
    pub cluster_name: String,
    /// The most tasks in one job array.
    pub max_array_size: usize,
    /// The nodes that it names, and their CPUs.
    pub size: (u64, u64),
    /// Set if it was read as a site's, and names nodes.
    pub cluster: Option<SiteConfig>,
    pub included: Vec<Source>,
    /// Holds the warnings.
    pub read: ReadSummary,
    pub not_modelled: Vec<String>,
    most_array_tasks: usize,
    depth: usize,
    backfills: bool,
}

impl SlurmConf {
    /// For the pool.
    pub fn read(source: &Source) -> Result<Self> {
        Self::read_for(source, false)
    }

    pub fn read_for(source: &Source, is_for_site: bool) -> Result<Self> {
        let parsed = Parsed::of(source)?;
        let is_slurms = |setting: &Setting| {
            ["priority", "sched", "clustername", "slurmctld"]
                .iter()
                .any(|start| setting.key.to_lowercase().starts_with(start))
        };
        if parsed.records.is_empty() && !parsed.settings.iter().any(is_slurms) {
            return Err(Error::in_file(
                source.name(),
                "it has no Slurm settings; expected a slurm.conf, with lines such as \
                 PriorityWeightAge=1000",
            ));
        }
        if !parsed.is_listing {
            parsed.check_validity()?;
        }
        let Parsed {
            mut settings,
            records,
            included,
            read,
            ..
        } = parsed;
        let mut conf = Self {
            site: SlurmSite::with_weights(SlurmWeights::UNSET),
            is_basic: false,
            site_factor_plugin: None,
            cluster_name: String::new(),
            max_array_size: 1001,
            size: (0, 0),
            cluster: None,
            included,
            read,
            not_modelled: Vec::new(),
            most_array_tasks: usize::MAX,
            depth: SlurmSite::DEFAULT_DEPTH,
            backfills: true,
        };
        // A key that is repeated keeps its last value.
        let mut seen = FxHashSet::default();
        settings.reverse();
        settings.retain(|setting| seen.insert(setting.key.to_lowercase()));
        settings
            .iter()
            .rev()
            .try_for_each(|setting| conf.set(setting))?;
        conf.add_records(&records)?;
        conf.max_array_size = conf.max_array_size.min(conf.most_array_tasks);
        conf.settle_weights(&settings);
        conf.site.admission = Some(if conf.backfills {
            Admission::Conservative { depth: conf.depth }
        } else {
            Admission::Strict
        });
        if is_for_site && conf.size.0 > 0 {
            let (config, not_modelled) = cluster::read(&settings, &records, &mut conf)?;
            (conf.cluster, conf.not_modelled, conf.site.admission) =
                (Some(config), not_modelled, Some(Admission::Slurm));
        }
        if !conf.not_modelled.is_empty() {
            conf.read
                .warn(format!("not modelled: {}", listed(&conf.not_modelled)));
        }
        Ok(conf)
    }

    fn set(&mut self, setting: &Setting) -> Result<()> {
        let Setting { key, value, .. } = setting;
        let (weights, lower) = (&mut self.site.weights, value.to_lowercase());
        let is_unset = setting.is_off();
        match key.to_lowercase().as_str() {
            "prioritytype" => self.is_basic = setting.plugin(&["basic", "multifactor"])? == "basic",
            "priorityweightage" => weights.age = setting.number()?,
            "priorityweightfairshare" => weights.fairshare = setting.number()?,
            "priorityweightjobsize" => weights.size = setting.number()?,
            "priorityweightpartition" => weights.partition = setting.number()?,
            "priorityweightqos" => weights.qos = setting.number()?,
            "prioritymaxage" => weights.max_age = setting.span()?,
            "prioritydecayhalflife" => weights.half_life = setting.span()?,
            "prioritycalcperiod" => weights.period = setting.span()?,
            "priorityfavorsmall"
                if !setting.is_yes() && !["no", "false", "0", "down"].contains(&lower.as_str()) =>
            {
                return Err(setting.expects("YES or NO"));
            }
            "priorityfavorsmall" => weights.favor_small = setting.is_yes(),
            "fairsharedampeningfactor" => weights.dampening = setting.number()?.max(1).into(),
            "priorityflags" => value.split(',').for_each(|flag| self.set_flag(flag.trim())),
            "schedulertype" => {
                self.backfills = setting.plugin(&["backfill", "builtin"])? == "backfill"
            }
            "schedulerparameters" if !is_unset => value
                .split(',')
                .for_each(|parameter| self.set_scheduler_parameter(parameter.trim())),
            "clustername" => self.cluster_name = value.clone(),
            "maxarraysize" => self.max_array_size = setting.number()? as usize,
            other if !is_unset && NOT_MODELLED.iter().any(|start| other.starts_with(start)) => {
                if other == "prioritysitefactorplugin" {
                    self.site_factor_plugin = Some(value.clone());
                }
                self.not_modelled.push(format!("{key}={value}"));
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
            _ => self.not_modelled.push(format!("PriorityFlags={flag}")),
        }
    }

    fn set_scheduler_parameter(&mut self, parameter: &str) {
        match parameter.to_lowercase().split_once('=') {
            Some(("bf_max_job_test", depth))
                if let Some(depth @ 1..) = passes::leading_number(depth) =>
            {
                self.depth = depth as usize
            }
            Some(("max_array_tasks", most)) => {
                self.most_array_tasks = most.parse().unwrap_or(usize::MAX)
            }
            _ => self
                .not_modelled
                .extend((!parameter.is_empty()).then(|| parameter.into())),
        }
    }

    fn add_records(&mut self, lines: &[Vec<Setting>]) -> Result<()> {
        for record in with_defaults(lines, "nodename") {
            let (nodes, cpus) = record.nodes()?;
            self.size = (
                self.size.0.saturating_add(nodes),
                self.size.1.saturating_add(nodes.saturating_mul(cpus)),
            );
        }
        let mut names = FxHashSet::default();
        for record in with_defaults(lines, "partitionname") {
            if !names.insert(record.name.value.as_str()) {
                let name = quoted(&record.name.value);
                return Err(record.name.fault(format!(
                    "the partition {name} is listed twice, which Slurm refuses; keep one line for \
                     it"
                )));
            }
            self.site.partitions.push(record.partition()?);
        }
        let of_kind = |kind| lines.iter().filter(move |line| line[0].is(kind));
        let keys = of_kind("partitionname").flat_map(|line| &line[1..]);
        let ignored: BTreeSet<&str> = keys
            .filter(|setting| !PARTITION_KEYS.iter().any(|key| setting.is(key)))
            .map(|setting| setting.key.as_str())
            .collect();
        self.not_modelled.extend(
            of_kind("nodename")
                .next()
                .map(|_| "nodes (NodeName)".into()),
        );
        self.not_modelled
            .extend(of_kind("downnodes").next().map(|_| "DownNodes".into()));
        self.not_modelled.extend(
            (!ignored.is_empty())
                .then(|| format!("partitions' own settings ({})", listed(ignored))),
        );
        Ok(())
    }

    /// Leaves the weights that Slurm would really use.
    fn settle_weights(&mut self, settings: &[Setting]) {
        let value = |key| {
            settings
                .iter()
                .find(|setting| setting.is(key))
                .map(|setting| setting.value.to_lowercase())
        };
        let SlurmWeights {
            age,
            fairshare,
            size,
            partition,
            qos,
            ..
        } = self.site.weights;
        let has_weights = [age, fairshare, size, partition, qos] != [0; 5];
        if self.is_basic {
            self.site.weights = SlurmWeights::UNSET;
            if has_weights {
                self.read
                    .warn("under priority/basic its PriorityWeight settings have no effect");
            }
            return;
        }
        if has_weights && value("prioritytype").is_none() {
            self.read.warn(
                "PriorityType is not set, and is taken as priority/multifactor, the default from \
                 Slurm 23.11; for an older Slurm, add PriorityType=priority/basic",
            );
        }
        match value("accountingstoragetype") {
            _ if [age, fairshare] == [0; 2] => {}
            Some(storage) if storage.ends_with("slurmdbd") => {}
            Some(_) => {
                (self.site.weights.age, self.site.weights.fairshare) = (0, 0);
                self.read.warn(
                    "without slurmdbd as its AccountingStorageType, Slurm ignores the weights of \
                     age and fair share, and so does the replay",
                );
            }
            None => self.read.warn(
                "AccountingStorageType is not set; the weights of age and fair share are applied, \
                 though Slurm only does so with slurmdbd",
            ),
        }
    }
}
