//! A `slurm.conf` as a cluster of nodes and partitions.

use std::collections::BTreeSet;

use super::nodes::Nodes;
use super::records::{Record, with_defaults};
use super::syntax::Setting;
use super::{NOT_MODELLED, SlurmConf, passes};
use crate::core::error::{Result, listed};
use crate::core::limits;
use crate::core::workload::site::{
    Eviction, NodeSet, Partition, Preemption, PriorityTerms, SiteConfig, Tres, Weights,
};
use crate::core::workload::time::{MINUTE, Millis, SECOND, round_millis};
use crate::edges::slurm::tres::{entries, scaled, tres_named};
use crate::edges::table::cell::duration;

/// Of the settings that the pool leaves out, those that a site applies, finds in the record, or
/// names by another, by the start of their names.
const APPLIED: [&str; 22] = [
    "licenses",
    "prioritytype",
    "priorityweight",
    "prioritymaxage",
    "prioritydecayhalflife",
    "prioritycalcperiod",
    "priorityfavorsmall",
    "priorityflags",
    "preempttype",
    "preemptmode",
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
const APPLIED_FLAGS: [&str; 12] = [
    "fair_tree",
    "no_fair_tree",
    "small_relative_to_time",
    "no_normal_part",
    "no_normal_qos",
    "no_normal_all",
    "no_normal_tres",
    "no_normal_assoc",
    "accrue_always",
    "max_tres",
    "calculate_running",
    "(null)",
];
/// The keys of a partition that shape a schedule and are not applied. The others are applied, or a
/// job that ran has passed them.
const PARTITION_KEYS: [&str; 9] = [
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

struct Reader<'s> {
    settings: &'s [Setting],
    not_modelled: Vec<String>,
    ignored_of_partitions: BTreeSet<String>,
}

/// The cluster, and the settings that it leaves out. `settings` has each key once, the last first.
pub fn read(
    settings: &[Setting],
    lines: &[Vec<Setting>],
    conf: &mut SlurmConf,
) -> Result<(SiteConfig, Vec<String>)> {
    let mut reader = Reader {
        settings,
        not_modelled: Vec::new(),
        ignored_of_partitions: BTreeSet::new(),
    };
    let mut nodes = Nodes::read(lines, &mut conf.read)?;
    let (records, mut partitions) = (
        with_defaults(lines, "partitionname"),
        Vec::<Partition>::new(),
    );
    if let Some(record) = records.get(limits::PARTITIONS) {
        return Err(record.name.fault(format!(
            "it has more than the limit of {} partitions",
            limits::PARTITIONS
        )));
    }
    let everywhere = reader.nameless_partition(nodes.usable.clone())?;
    for record in &records {
        let listed = nodes.of_partition(record.get("nodes"))?;
        let partition = reader.partition(record, &listed & &nodes.usable, &everywhere)?;
        partitions.push(Partition {
            listed,
            ..partition
        });
    }
    nodes.warn_of_unknown(&mut conf.read);
    let (eviction, has) = (everywhere.eviction, |key, word: &str| {
        reader.words(key).iter().any(|own| own.ends_with(word))
    });
    partitions.push(everywhere);

    let is_linear = has("selecttype", "linear");
    let names_memory = has("selecttypeparameters", "memory");
    let counts_memory =
        names_memory || (!is_linear && reader.get("selecttypeparameters").is_none());
    let gives_whole_cores = reader.get("selecttypeparameters").is_none()
        || reader
            .words("selecttypeparameters")
            .iter()
            .any(|word| word.starts_with("cr_core"));
    nodes
        .all
        .iter_mut()
        .filter(|_| !gives_whole_cores)
        .for_each(|node| node.cpus_per_core = 1);
    let exempt = reader
        .get("preemptexempttime")
        .filter(|time| !time.is_unlimited())
        .map(|time| {
            duration::slurm(&time.value)
                .map(round_millis)
                .ok_or_else(|| time.expects("minutes, H:M:S or D-H"))
        });
    let config = SiteConfig {
        name: conf.cluster_name.clone(),
        counts_memory: counts_memory && nodes.all.iter().any(|node| node.size.memory > 1),
        preemption: match (
            has("preempttype", "partition_prio"),
            has("preempttype", "qos"),
        ) {
            (true, _) => Preemption::ByPartition,
            (_, true) => Preemption::ByQos,
            _ => Preemption::Off,
        },
        preemption_exempt: exempt.transpose()?.unwrap_or(0).min(limits::TIME_SPAN),
        may_requeue: settings
            .iter()
            .all(|setting| !(setting.is("jobrequeue") && setting.is_off())),
        enforces_limits: ["limits", "safe", "all"]
            .iter()
            .any(|word| has("accountingstorageenforce", word)),
        passes: passes::read(
            reader.get("schedulerparameters"),
            conf.backfills,
            &mut reader.not_modelled,
        ),
        terms: reader.terms(conf)?,
        licences: reader.licences()?,
        nodes: nodes.all,
        node_numbers: nodes.numbers,
        partitions,
        eviction,
        ..SiteConfig::default()
    };
    reader
        .not_modelled
        .extend(nodes.not_modelled.into_iter().map(String::from));
    reader.not_modelled.extend(
        (names_memory && !config.counts_memory)
            .then(|| "memory, since no node has a RealMemory".into()),
    );
    Ok((config, reader.all_not_modelled()))
}

impl<'s> Reader<'s> {
    fn get(&self, key: &str) -> Option<&'s Setting> {
        self.settings
            .iter()
            .find(|setting| setting.is(key) && !setting.is_off())
    }

    fn words(&self, key: &str) -> Vec<String> {
        self.get(key).map(Setting::words).unwrap_or_default()
    }

    fn licences(&self) -> Result<Vec<(String, u64)>> {
        let Some(list) = self.get("licenses") else {
            return Ok(Vec::new());
        };
        let licence = |item: &String| {
            let (name, count) = item.split_once([':', '*', '=']).unwrap_or((item, "1"));
            Some((format!("license/{name}"), count.parse().ok()?))
        };
        list.words()
            .iter()
            .map(licence)
            .collect::<Option<_>>()
            .ok_or_else(|| list.expects("a list such as solver:4,viewer"))
    }

    /// `OverTimeLimit` with the wait before a job is killed, or 0 for none.
    fn overtime(&self, limit: &Setting) -> Result<Millis> {
        if limit.is_unlimited() {
            return Ok(Millis::MAX);
        }
        let kill_wait = self
            .settings
            .iter()
            .find(|own| own.is("killwait"))
            .map_or(Ok(30), Setting::number)?;
        Ok(if limit.is_off() {
            0
        } else {
            limit.span()?.0.max(MINUTE) + Millis::from(kill_wait) * SECOND
        })
    }

    fn terms(&mut self, conf: &SlurmConf) -> Result<PriorityTerms> {
        let flags = self.words("priorityflags");
        let has = |flag: &str| flags.iter().any(|own| own == flag);
        let weight = |key| self.get(key).filter(|_| !conf.is_basic);
        Ok(PriorityTerms {
            period: conf.site.weights.period.0,
            association: weight("priorityweightassoc").map_or(Ok(0), Setting::number)?,
            tres: self.weights(weight("priorityweighttres"))?,
            raw_tres: has("no_normal_tres") || has("no_normal_all"),
            raw_association: has("no_normal_assoc") || has("no_normal_all"),
            accrues_always: has("accrue_always"),
            bills_dearest: has("max_tres"),
        })
    }

    /// A weight such as `Mem=0.25G` is for each gigabyte.
    fn weights(&mut self, list: Option<&Setting>) -> Result<Weights> {
        let (Some(list), mut weights) = (list, Vec::new()) else {
            return Ok(Vec::new());
        };
        for (name, text) in entries(&list.value) {
            let (sign, size) = text
                .strip_prefix('-')
                .map_or((1.0, text), |size| (-1.0, size));
            let (size, power) =
                scaled(size).ok_or_else(|| list.expects("weights such as CPU=1.0,Mem=0.25G"))?;
            let weight = sign * size;
            match tres_named(name) {
                Some(Tres::Memory) => {
                    weights.push((Tres::Memory, weight / 1024f64.powi(power.unwrap_or(2) - 2)))
                }
                Some(tres) => weights.push((tres, weight / 1024f64.powi(power.unwrap_or(0)))),
                None => self
                    .not_modelled
                    .push(format!("the weight of {name} in {}", list.key)),
            }
        }
        Ok(weights)
    }

    fn eviction(&mut self, mode: &Setting) -> Option<Eviction> {
        let (ours, others): (Vec<_>, Vec<_>) = mode
            .words()
            .into_iter()
            .partition(|word| ["requeue", "cancel", "off", "on"].contains(&word.as_str()));
        self.not_modelled.extend(
            others
                .iter()
                .map(|word| format!("PreemptMode={}", word.to_uppercase())),
        );
        let word = ours
            .iter()
            .find(|word| ["requeue", "cancel"].contains(&word.as_str()))?;
        Some(Eviction {
            requeues: word == "requeue",
            grace: 0,
        })
    }

    /// What holds for a partition that sets nothing itself.
    fn nameless_partition(&mut self, nodes: NodeSet) -> Result<Partition> {
        Ok(Partition {
            nodes,
            tier: 1,
            is_up: true,
            overtime: self
                .get("overtimelimit")
                .map_or(Ok(0), |limit| self.overtime(limit))?,
            gives_whole_nodes: self
                .words("selecttype")
                .iter()
                .any(|kind| kind.ends_with("linear")),
            prefers_least_loaded: self
                .words("selecttypeparameters")
                .iter()
                .any(|word| word == "cr_lln"),
            default_memory: default_memory(self.get("defmempercpu"), self.get("defmempernode"))?
                .unwrap_or_default(),
            eviction: self.get("preemptmode").and_then(|mode| self.eviction(mode)),
            ..Partition::default()
        })
    }

    fn partition(
        &mut self,
        record: &Record,
        nodes: NodeSet,
        usual: &Partition,
    ) -> Result<Partition> {
        let lower = |key| record.get(key).map(Setting::lower).unwrap_or_default();
        let sharing = record.get("oversubscribe").or(record.get("shared"));
        let is_exclusive = sharing.is_some_and(|sharing| sharing.lower() == "exclusive");
        let ignored = record
            .settings()
            .filter(|setting| PARTITION_KEYS.iter().any(|key| setting.is(key)));
        let by_user_or_topology = record.get("exclusive").filter(|own| own.lower() != "node");
        let ignored = ignored
            .chain(sharing.filter(|_| !is_exclusive))
            .chain(by_user_or_topology)
            .filter(|setting| !setting.is_off() && !setting.is_unlimited());
        self.ignored_of_partitions
            .extend(ignored.map(|setting| setting.key.clone()));
        let first_limit = |keys: &[&str]| {
            let limit = keys
                .iter()
                .filter_map(|key| record.get(key))
                .find(|time| !time.is_off());
            limit
                .filter(|time| !time.is_unlimited())
                .map(|time| time.span().map(|span| span.0))
                .transpose()
        };
        let node_count = |key, default| {
            record
                .get(key)
                .filter(|count| !count.is_unlimited())
                .map_or(Ok(default), |count| count.number().map(u64::from))
        };
        let grace = Millis::from(record.get("gracetime").map_or(Ok(0), Setting::number)?) * SECOND;
        let eviction = record
            .get("preemptmode")
            .map_or(usual.eviction, |mode| self.eviction(mode));
        Ok(Partition {
            name: record.name.value.clone(),
            nodes,
            listed: NodeSet::new(),
            node_counts: (
                node_count("minnodes", 0)?,
                node_count("maxnodes", u64::MAX)?,
            ),
            is_restricted: record.settings().any(|own| {
                ["allow", "deny"]
                    .iter()
                    .any(|start| own.key.to_lowercase().starts_with(start))
                    && own.lower() != "all"
            }),
            overtime: record
                .get("overtimelimit")
                .filter(|own| own.lower() != "none")
                .map_or(Ok(usual.overtime), |limit| self.overtime(limit))?,
            tier: record.partition()?.tier,
            is_default: record.get("default").is_some_and(Setting::is_yes),
            is_up: !["down", "inactive"].contains(&lower("state").as_str()),
            gives_whole_nodes: usual.gives_whole_nodes
                || is_exclusive
                || lower("exclusive") == "node",
            prefers_least_loaded: usual.prefers_least_loaded
                || record.get("lln").is_some_and(Setting::is_yes),
            default_limit: first_limit(&["defaulttime", "maxtime"])?,
            longest_limit: first_limit(&["maxtime"])?.or(["0", "00:00:00"]
                .contains(&lower("maxtime").as_str())
                .then_some(0)),
            default_memory: default_memory(
                record.get("defmempercpu"),
                record.get("defmempernode"),
            )?
            .unwrap_or(usual.default_memory),
            qos: Some(lower("qos"))
                .filter(|qos| qos != "n/a")
                .unwrap_or_default(),
            billing: self.weights(record.get("tresbillingweights"))?,
            eviction: eviction.map(|eviction| Eviction { grace, ..eviction }),
        })
    }

    fn all_not_modelled(mut self) -> Vec<String> {
        let starts_with = |setting: &Setting, starts: &[&str]| {
            starts
                .iter()
                .any(|start| setting.key.to_lowercase().starts_with(start))
        };
        let is_left_out = |setting: &&Setting| {
            let is_flat = ["topology/default", "topology/flat"].contains(&setting.lower().as_str());
            starts_with(setting, &NOT_MODELLED)
                && !starts_with(setting, &APPLIED)
                && !setting.is_off()
                && !setting.is_unlimited()
                && !is_flat
        };
        let mut all: Vec<String> = self
            .settings
            .iter()
            .rev()
            .filter(is_left_out)
            .map(|setting| format!("{}={}", setting.key, setting.value))
            .collect();
        let flags = self
            .words("priorityflags")
            .into_iter()
            .filter(|flag| !APPLIED_FLAGS.contains(&flag.as_str()));
        all.extend(flags.map(|flag| format!("PriorityFlags={}", flag.to_uppercase())));
        let packing = self
            .words("selecttypeparameters")
            .into_iter()
            .filter(|word| word == "cr_pack_nodes" || word.starts_with("cr_socket"));
        all.extend(packing.map(|word| format!("SelectTypeParameters={}", word.to_uppercase())));
        let mut seen = BTreeSet::new();
        self.not_modelled.retain(|name| seen.insert(name.clone()));
        all.extend(self.not_modelled);
        all.extend(
            (!self.ignored_of_partitions.is_empty())
                .then(|| format!("partitions' {}", listed(self.ignored_of_partitions))),
        );
        all
    }
}

fn default_memory(
    per_cpu: Option<&Setting>,
    per_node: Option<&Setting>,
) -> Result<Option<(u64, u64)>> {
    let size = |setting: Option<&Setting>| {
        setting
            .filter(|size| !size.is_unlimited())
            .map_or(Ok(0), Setting::number)
            .map(u64::from)
    };
    // If both are set, Slurm ignores the one for each CPU.
    Ok(match (size(per_cpu)?, size(per_node)?) {
        (0, 0) => None,
        (per_cpu, 0) => Some((per_cpu, 0)),
        (_, per_node) => Some((0, per_node)),
    })
}
