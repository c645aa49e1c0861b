//! Proposes changes that could reduce a site's waiting, based on its causes. `advice` then tries
//! each of them as a trial.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::diagnosis::{Bottleneck, FEW, NOTABLE, by_bottleneck, summed, total_min};
use super::holds::{Cause, Hold};
use super::node_use::KindUse;
use crate::core::compile::constraint;
use crate::core::policy::Admission;
use crate::core::replay::Replay;
use crate::core::spec::{ClusterSpec, Hosts};
use crate::core::stats::{ratio, rounded};
use crate::core::workload::site::{LimitCounter, NodeKinds, Part, Partition, Site, Tres};
use crate::core::workload::time::{MINUTE, Millis, spoken};
use crate::studies::limit_names::NamedLimit;

pub const HONEST_LIMITS: &str = "limits=honest";
/// A kind of node is offered to another partition if less than this share of its CPUs is in use.
const SPARE: f64 = 0.5;
/// The reasons for a wait that more nodes could shorten.
const FOR_NODES: [Hold; 4] = [Hold::Cpus, Hold::Memory, Hold::Gpus, Hold::Turn];
/// The longest backfill window that Slurm accepts.
const LONGEST_WINDOW: Millis = 43_200 * MINUTE;
/// With a size weight up to this, the sum of all weights still fits in Slurm's 32 bits.
const LARGEST_WEIGHT: f64 = 5e8;

/// What it costs to adopt a remedy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cost {
    /// Only settings have to change.
    Nothing,
    /// People have to change how they work.
    Habits,
    Money,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remedy {
    /// The text of the remedy's trial.
    pub change: String,
    /// What to do, in plain words that can follow "to".
    pub action: String,
    pub cost: Cost,
    /// The keys of `slurm.conf`, or the parameters of its scheduler, with their new values.
    pub settings: Vec<(String, String)>,
    /// The commands that make the rest of the change.
    pub commands: Vec<String>,
}

impl Remedy {
    pub fn new(cost: Cost, change: impl Into<String>, action: impl Into<String>) -> Self {
        Self {
            change: change.into(),
            action: action.into(),
            cost,
            settings: Vec::new(),
            commands: Vec::new(),
        }
    }

    fn of_settings(settings: &[(&str, String)], action: impl Into<String>) -> Self {
        let change =
            Vec::from_iter(settings.iter().map(|(key, value)| format!("{key}={value}"))).join(" ");
        let settings = settings
            .iter()
            .map(|(key, value)| (key.to_string(), value.clone()))
            .collect();
        Self {
            settings,
            ..Self::new(Cost::Nothing, change, action)
        }
    }

    /// Adds the command, unless it contains a character that a shell could misinterpret.
    fn with_command(self, command: Option<String>) -> Self {
        let is_plain = |letter: char| letter.is_alphanumeric() || " =_-.,:/[]".contains(letter);
        let quoted = |word: &str| {
            if word.contains('[') {
                format!("'{word}'")
            } else {
                word.into()
            }
        };
        let plain = command.filter(|command| command.chars().all(is_plain));
        let commands =
            plain.map(|command| Vec::from_iter(command.split(' ').map(quoted)).join(" "));
        Self {
            commands: Vec::from_iter(commands),
            ..self
        }
    }

    pub fn all_of(remedies: &[&Self]) -> Self {
        let changes = Vec::from_iter(remedies.iter().map(|remedy| remedy.change.as_str()));
        let actions = Vec::from_iter(remedies.iter().map(|remedy| remedy.action.as_str()));
        Self {
            settings: remedies
                .iter()
                .flat_map(|remedy| remedy.settings.clone())
                .collect(),
            commands: remedies
                .iter()
                .flat_map(|remedy| remedy.commands.clone())
                .collect(),
            ..Self::new(Cost::Nothing, changes.join("; "), actions.join(", and "))
        }
    }
}

/// The evidence from which remedies are chosen.
pub struct Causes<'c> {
    pub replay: &'c Replay<'c>,
    pub site: &'c Site,
    pub cluster: &'c ClusterSpec,
    pub holds: &'c [(Cause, Millis)],
    /// The use of each kind of node, in the order of [`NodeKinds`].
    pub kind_use: &'c [KindUse],
    pub longest_queue: usize,
}

impl Causes<'_> {
    /// Returns the remedies, with those that cost nothing first.
    pub fn remedies(&self) -> Vec<Remedy> {
        let kinds = NodeKinds::of(&self.site.config);
        let groups = by_bottleneck(self.holds, self.site);
        let mut remedies = Vec::new();
        let counters = groups
            .iter()
            .filter_map(|(_, waits)| Some(&self.site.counters[waits[0].0.counter? as usize]));
        let for_limits = counters.filter_map(|counter| {
            NamedLimit::of(self.site, counter)
                .map(raise_limit)
                .or_else(|| more_licences(counter))
        });
        remedies.extend(for_limits.take(FEW));
        let short_of_nodes = groups
            .iter()
            .filter(|(bottleneck, _)| matches!(bottleneck, Bottleneck::Nodes { .. }));
        // Groups can share a kind of node or a partition. Only the group that waits longest then
        // gets a remedy for it.
        let (mut kinds_added, mut partitions_widened) = (BTreeSet::new(), BTreeSet::new());
        for (_, waits) in short_of_nodes.take(FEW) {
            let Some(part) = self.longest_waiting(waits) else {
                continue;
            };
            if let Some(kind) = kinds
                .commonest_for(part)
                .filter(|&kind| kinds_added.insert(kind))
            {
                remedies.extend(self.more_of_kind(&kinds.members[kind], part, waits));
            }
            remedies.extend(
                self.spare_nodes_for(part, &kinds)
                    .filter(|_| partitions_widened.insert(part.partition)),
            );
        }
        if self.is_notable(self.holds, &FOR_NODES) {
            remedies.extend(self.for_backfilling());
            remedies.extend(self.small_jobs_first());
        }
        if self.is_notable(self.holds, &[Hold::Reservation]) {
            remedies.push(Remedy::new(
                Cost::Habits,
                "reservations=off",
                "do without reservations",
            ));
        }
        remedies.sort_by(|a, b| (a.cost, &a.change).cmp(&(b.cost, &b.change)));
        remedies.dedup_by(|a, b| a.change == b.change);
        remedies
    }

    /// Whether the `waits` for these reasons make up a notable share of all waiting.
    fn is_notable(&self, waits: &[(Cause, Millis)], reasons: &[Hold]) -> bool {
        let time = summed(waits, |cause| reasons.contains(&cause.hold).then_some(()));
        time.first()
            .is_some_and(|&((), time)| time >= NOTABLE * total_min(self.holds))
    }

    /// The request that waits longest in a group, if the group is short of nodes.
    fn longest_waiting(&self, waits: &[(Cause, Millis)]) -> Option<&Part> {
        let (shape, _) = *summed(waits, |cause| Some(cause.shape)).first()?;
        self.is_notable(waits, &FOR_NODES)
            .then(|| &self.site.shapes[shape as usize].parts[0])
    }

    /// Proposes more nodes of the kind `alike`, or more memory in them, for the group that has
    /// these `waits`.
    fn more_of_kind(&self, alike: &[usize], part: &Part, waits: &[(Cause, Millis)]) -> Vec<Remedy> {
        let config = &self.site.config;
        let (first, partition) = (&config.nodes[alike[0]], &config.partitions[part.partition]);
        if config.is_pooled {
            let action = format!("make the pool {} a tenth larger", first.name);
            return vec![Remedy::new(
                Cost::Money,
                format!("nodes=+10%:{}", first.name),
                action,
            )];
        }
        let is_whole_partition =
            !partition.name.is_empty() && partition.nodes.count_ones(..) == alike.len();
        let name = if is_whole_partition {
            &partition.name
        } else {
            &first.name
        };
        let count = part.eligible.count_ones(..).div_ceil(10);
        let like = format!("like {} ({})", first.name, first.size.described());
        let nodes = if count == 1 { "node" } else { "nodes" };
        let more_nodes = Remedy::new(
            Cost::Money,
            format!("nodes=+{count}:{name}"),
            format!("add {count} {nodes} {like}"),
        );
        let more_memory = self.is_notable(waits, &[Hold::Memory]).then(|| {
            Remedy::new(
                Cost::Money,
                format!("memory=+50%:{name}"),
                format!("add 50% more memory to the nodes {like}"),
            )
        });
        [more_nodes].into_iter().chain(more_memory).collect()
    }

    /// Proposes adding nodes that other partitions leave idle to this job's partition. Nodes with
    /// GPUs are only offered to jobs that need GPUs, and nodes that are only in restricted
    /// partitions are never offered.
    fn spare_nodes_for(&self, part: &Part, kinds: &NodeKinds) -> Option<Remedy> {
        let config = &self.site.config;
        let partition = Some(&config.partitions[part.partition]).filter(|_| !config.is_pooled)?;
        let is_spare = |(members, used): &(&Vec<usize>, &KindUse)| {
            let node = &config.nodes[members[0]];
            let is_open = |owner: &Partition| {
                !owner.name.is_empty()
                    && owner.is_up
                    && !owner.is_restricted
                    && owner.nodes.contains(members[0])
            };
            used.share_of_cpus_used < SPARE
                && config.partitions.iter().any(is_open)
                && !partition.nodes.contains(members[0])
                && (node.size.gpus > 0) == (part.gpus > 0)
                && part.suits(node.size, node)
                && constraint::is_met(&part.constraint, &node.features)
        };
        let idle_cpus = |(members, used): &(&Vec<usize>, &KindUse)| {
            members.len() as f64
                * f64::from(config.nodes[members[0]].size.cpus)
                * (1.0 - used.share_of_cpus_used)
        };
        let spare = kinds.members.iter().zip(self.kind_use).filter(is_spare);
        let (members, _) = spare.max_by(|a, b| idle_cpus(a).total_cmp(&idle_cpus(b)))?;
        let added = Hosts::with_ranges(&Vec::from_iter(
            members.iter().map(|&node| config.nodes[node].name.as_str()),
        ));
        let change = format!(
            "PartitionName={} Nodes={},{added}",
            partition.name,
            self.cluster.partition(&partition.name)?.nodes
        );
        let action = format!(
            "open the little-used nodes like {} to the partition {}",
            config.nodes[members[0]].name, partition.name
        );
        Some(
            Remedy::new(Cost::Nothing, &change, action)
                .with_command(Some(format!("scontrol update {change}"))),
        )
    }

    fn for_backfilling(&self) -> Vec<Remedy> {
        let (workload, passes) = (&self.replay.workload, &self.site.config.passes);
        let turn_on = "let short jobs use the gaps before large ones (backfilling)";
        match (self.replay.admission(), passes.backfill_interval) {
            (Admission::Strict, _) => {
                return vec![Remedy::new(Cost::Nothing, "admission=easy", turn_on)];
            }
            (Admission::Slurm, None) => {
                return vec![Remedy::of_settings(
                    &[("SchedulerType", "sched/backfill".into())],
                    turn_on,
                )];
            }
            (Admission::Slurm, Some(_)) => {}
            _ => return Vec::new(),
        }
        // Slurm's manual recommends a window as long as the longest time limit.
        let longest = workload
            .measured()
            .map(|job| workload.requests[job].limit)
            .max()
            .unwrap_or(0)
            .min(LONGEST_WINDOW);
        let longer_window = (longest > passes.window).then(|| {
            Remedy::of_settings(
                &[("bf_window", (longest / MINUTE).to_string())],
                format!("let the scheduler plan {} ahead", spoken(longest)),
            )
        });
        let is_too_shallow =
            self.longest_queue > passes.tests && self.is_notable(self.holds, &[Hold::Turn]);
        let more_tests = is_too_shallow.then(|| {
            let tests = passes.tests.saturating_mul(4);
            Remedy::of_settings(
                &[("bf_max_job_test", tests.to_string())],
                format!("let the scheduler look at {tests} waiting jobs at a time"),
            )
        });
        longer_window.into_iter().chain(more_tests).collect()
    }

    /// Proposes a higher priority for small jobs. Slurm divides a job's size by the cluster's size,
    /// so the weight is chosen such that a job of typical size loses at least a tenth of the
    /// priority that all other factors can give it.
    fn small_jobs_first(&self) -> Option<Remedy> {
        let (workload, priority) = (&self.replay.workload, &self.cluster.priority);
        let weights = priority.weights();
        let sizes = || {
            workload.measured().map(|job| {
                (
                    f64::from(workload.requests[job].tokens),
                    workload.token_time(job),
                )
            })
        };
        let typical_tokens = ratio(
            sizes().map(|(tokens, work)| tokens * work).sum(),
            sizes().map(|(_, work)| work).sum(),
        )?;
        let has_one_size = sizes().all(|(tokens, _)| (tokens - typical_tokens).abs() < 0.5);
        if priority.basic || has_one_size || (weights.favor_small && weights.size > 0) {
            return None;
        }
        let scale = (0.1 * f64::from(workload.catalog.capacity) / typical_tokens).max(1.0);
        let weight = rounded((scale * weights.total().max(1000) as f64).min(LARGEST_WEIGHT));
        let settings = [
            ("PriorityFavorSmall", "YES".into()),
            ("PriorityWeightJobSize", weight.to_string()),
        ];
        Some(Remedy::of_settings(
            &settings,
            "give small jobs a higher priority",
        ))
    }
}

fn more_licences(counter: &LimitCounter) -> Option<Remedy> {
    let resource = counter.tres_limit.tres.to_string();
    let name = resource.strip_prefix("license/")?;
    let added = counter.tres_limit.most.div_ceil(2);
    let change = format!("Licenses={name}:{}", counter.tres_limit.most + added);
    Some(Remedy::new(
        Cost::Money,
        change,
        format!("have {added} more of the licence {name}"),
    ))
}

fn raise_limit(limit: NamedLimit) -> Remedy {
    let raised = limit.raised_by_half();
    let unit = if raised.tres_limit.tres == Tres::Memory {
        "M"
    } else {
        ""
    };
    let action = format!(
        "raise the limit {} to {}{unit}",
        limit.text(),
        raised.tres_limit.most
    );
    Remedy::new(Cost::Nothing, raised.text(), action).with_command(raised.command())
}
