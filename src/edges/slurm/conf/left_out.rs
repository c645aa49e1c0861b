//! Finds the settings of a `slurm.conf` that affect a real schedule but that the simulator does not
//! model, so that the user can be warned. A plain pool models fewer settings than a site with
//! nodes.

use std::collections::BTreeSet;

use super::passes;
use super::syntax::Setting;
use crate::core::error::listed;
use crate::core::spec::ClusterSpec;
use crate::core::workload::site::{Tres, devices};
use crate::edges::slurm::tres::entries;

/// The keys that affect a schedule. This list and the next two hold prefixes of key names.
const OF_SCHEDULING: [&str; 18] = [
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
const APPLIED_BY_POOL: [&str; 10] = [
    "prioritytype",
    "priorityweightage",
    "priorityweightfairshare",
    "priorityweightjobsize",
    "priorityweightpartition",
    "priorityweightqos",
    "prioritymaxage",
    "prioritydecayhalflife",
    "prioritycalcperiod",
    "priorityfavorsmall",
];
/// A site also handles these keys: it applies them, finds their effect in the record, or reports
/// them under another key.
const APPLIED_BY_SITE: [&str; 15] = [
    "licenses",
    "priorityweight",
    "preempttype",
    "preemptexempttime",
    "selecttype",
    "accountingstorageenforce",
    "overtimelimit",
    "killwait",
    "defmempercpu",
    "defmempernode",
    "maxmem",
    "defcpupergpu",
    "maxjobcount",
    "schedulertimeslice",
    "suspendtimeout",
];
const FLAGS_OF_POOL: [&str; 6] = [
    "fair_tree",
    "no_fair_tree",
    "small_relative_to_time",
    "no_normal_part",
    "no_normal_qos",
    "no_normal_all",
];
const FLAGS_OF_SITE: [&str; 5] = [
    "no_normal_tres",
    "no_normal_assoc",
    "accrue_always",
    "max_tres",
    "calculate_running",
];
/// The partition keys that a plain pool applies, or that do not affect a schedule.
const PARTITION_KEYS_OF_POOL: [&str; 5] = [
    "priority",
    "priorityjobfactor",
    "prioritytier",
    "default",
    "hidden",
];
/// The partition keys that a site does not apply. Any other key is either applied, or is a check
/// that every job that ran has already passed.
const PARTITION_KEYS_LEFT_OUT: [&str; 9] = [
    "maxcpuspernode",
    "maxcpuspersocket",
    "exclusiveuser",
    "exclusivetopo",
    "suspendtime",
    "selecttypeparameters",
    "topology",
    "reqresv",
    "defmempergpu",
];

impl Setting {
    /// Whether a replay uses this setting or reports it as not modelled.
    pub fn shapes_schedules(&self) -> bool {
        let others = [
            "clustername",
            "scheduler",
            "fairshare",
            "accountingstoragetype",
            "accountingstoragetres",
            "jobrequeue",
            "maxarraysize",
            "grestypes",
        ];
        self.starts_with_any(&OF_SCHEDULING) || self.starts_with_any(&others)
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts
            .iter()
            .any(|start| self.key.to_lowercase().starts_with(start))
    }

    /// Returns `name=WORD` for each word of the value that is left out.
    fn words_that(&self, name: &str, is_left_out: impl Fn(&str) -> bool) -> Vec<String> {
        let words = self.words().into_iter().filter(|word| is_left_out(word));
        words
            .map(|word| format!("{name}={}", word.to_uppercase()))
            .collect()
    }
}

/// Lists the settings that a plain pool does not model. `settings` must hold each key only once.
pub fn of_pool(settings: &[Setting], lines: &[Vec<Setting>]) -> Vec<String> {
    let of_setting = |setting: &Setting| match setting.key.to_lowercase().as_str() {
        "priorityflags" => {
            setting.words_that("PriorityFlags", |flag| !FLAGS_OF_POOL.contains(&flag))
        }
        "schedulerparameters" => {
            let mut parameters = setting.words();
            parameters.retain(|parameter| !passes::is_applied_by_pool(parameter));
            parameters
        }
        _ if setting.starts_with_any(&OF_SCHEDULING)
            && !setting.starts_with_any(&APPLIED_BY_POOL) =>
        {
            vec![format!("{}={}", setting.key, setting.value)]
        }
        _ => Vec::new(),
    };
    let mut all = Vec::from_iter(
        settings
            .iter()
            .filter(|setting| !setting.is_off())
            .flat_map(of_setting),
    );
    let of_kind = |kind| lines.iter().filter(move |line| line[0].is(kind));
    let keys = of_kind("partitionname").flat_map(|line| &line[1..]);
    let ignored = BTreeSet::from_iter(
        keys.filter(|setting| !PARTITION_KEYS_OF_POOL.iter().any(|key| setting.is(key)))
            .map(|setting| &setting.key),
    );
    all.extend(
        of_kind("nodename")
            .next()
            .map(|_| "nodes (NodeName)".into()),
    );
    all.extend(of_kind("downnodes").next().map(|_| "DownNodes".into()));
    all.extend(
        (!ignored.is_empty()).then(|| format!("partitions' own settings ({})", listed(ignored))),
    );
    all
}

/// Lists the settings that a site with nodes does not model.
pub fn of_site(settings: &[Setting], lines: &[Vec<Setting>], cluster: &ClusterSpec) -> Vec<String> {
    let partitions = lines.iter().filter(|line| line[0].is("partitionname"));
    let of_partitions = Vec::from_iter(partitions.flat_map(|line| &line[1..]));
    let with_lists = of_partitions
        .iter()
        .copied()
        .filter(|setting| setting.is("preemptmode") || setting.is("tresbillingweights"));
    let mut all = Vec::from_iter(settings.iter().chain(with_lists).flat_map(of_site_setting));
    let mut seen = BTreeSet::new();
    all.retain(|name| seen.insert(name.clone()));
    all.extend(of_hardware(cluster));
    let ignored = BTreeSet::from_iter(
        of_partitions
            .into_iter()
            .filter(|setting| is_left_out_of_partition(setting))
            .map(|setting| &setting.key),
    );
    all.extend((!ignored.is_empty()).then(|| format!("partitions' {}", listed(ignored))));
    all
}

pub fn of_site_setting(setting: &Setting) -> Vec<String> {
    match setting.key.to_lowercase().as_str() {
        _ if setting.is_off() || setting.is_unlimited() => Vec::new(),
        "priorityflags" => setting.words_that("PriorityFlags", |flag| {
            !FLAGS_OF_POOL.contains(&flag) && !FLAGS_OF_SITE.contains(&flag)
        }),
        "preemptmode" => setting.words_that("PreemptMode", |mode| {
            !["requeue", "cancel", "off", "on"].contains(&mode)
        }),
        "selecttypeparameters" => setting.words_that("SelectTypeParameters", |word| {
            word == "cr_pack_nodes" || word.starts_with("cr_socket")
        }),
        "schedulerparameters" => setting
            .words()
            .into_iter()
            .filter_map(passes::left_out)
            .collect(),
        "priorityweighttres" | "tresbillingweights" => {
            let uncounted = entries(&setting.value).filter(|(name, _)| Tres::named(name).is_none());
            uncounted
                .map(|(name, _)| format!("the weight of {name} in {}", setting.key))
                .collect()
        }
        _ if ["topology/default", "topology/flat"].contains(&setting.lower().as_str()) => {
            Vec::new()
        }
        _ if setting.starts_with_any(&APPLIED_BY_POOL)
            || setting.starts_with_any(&APPLIED_BY_SITE) =>
        {
            Vec::new()
        }
        _ => Vec::from_iter(
            setting
                .starts_with_any(&OF_SCHEDULING)
                .then(|| format!("{}={}", setting.key, setting.value)),
        ),
    }
}

pub fn is_left_out_of_partition(setting: &Setting) -> bool {
    match setting.key.to_lowercase().as_str() {
        _ if setting.is_off() || setting.is_unlimited() => false,
        "oversubscribe" | "shared" => setting.lower() != "exclusive",
        "exclusive" => setting.lower() != "node",
        key => PARTITION_KEYS_LEFT_OUT.contains(&key),
    }
}

pub fn of_hardware(cluster: &ClusterSpec) -> Vec<String> {
    let has_many_devices = cluster
        .nodes
        .iter()
        .any(|group| devices::slots_for(&group.gres).is_none());
    let lacks_memory = cluster.scheduling.count_memory == Some(true)
        && cluster.nodes.iter().all(|group| group.size().memory <= 1);
    let found = [
        has_many_devices
            .then_some("a node's Gres of more than 8 kinds, or with a count above 65,535"),
        lacks_memory.then_some("memory, since no node has a RealMemory"),
    ];
    found.into_iter().flatten().map(String::from).collect()
}
