//! Parses the text of a trial, such as `nodes=+2:gpu; load=+20%`, and builds the changed site that
//! it describes. `trial` then replays that site.

use std::path::Path;
use std::sync::Arc;

use super::jobs::JobChange;
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;
use crate::core::policy::Admission;
use crate::core::spec::{Amendment, Amount, ClusterSpec, Edit, PreemptMode, Scheduling};
use crate::core::workload::site::Preemption;
use crate::edges::slurm::conf::{Parsed, Setting, changes as conf};
use crate::edges::slurm::db::changes as database;
use crate::edges::table::Source;
use crate::studies::replay::{SideFiles, TraceFile};

/// The keys of the changes that Ares defines, which are not Slurm settings.
const ARES_KEYS: [&str; 6] = [
    "nodes",
    "memory",
    "load",
    "limits",
    "reservations",
    "admission",
];
/// The keys that begin a line by naming what its settings apply to.
const SUBJECTS: [&str; 5] = ["PartitionName", "NodeName", "QOS", "Account", "User"];
const LOADS: std::ops::RangeInclusive<f64> = 0.1..=10.0;

/// The unchanged site, which every trial starts from.
pub struct Original {
    pub trace: TraceFile,
    pub side: SideFiles,
    /// The cluster with the `amendments` already applied.
    pub cluster: Arc<ClusterSpec>,
    pub amendments: Vec<Amendment>,
}

/// A site with some changes.
pub struct Variant {
    /// The side files are those of the original site, unless the trial names a file.
    pub side: SideFiles,
    pub sources: Vec<Source>,
    pub cluster: ClusterSpec,
    pub jobs: Vec<JobChange>,
    /// Sentences that tell the user what the changes did.
    pub notes: Vec<String>,
}

impl Variant {
    /// Applies the changes in `text`, which are separated by `;`. Each is a file name or a line of
    /// `Key=Value` settings.
    pub fn of(original: &Original, text: &str) -> Result<Self> {
        let mut variant = Self {
            side: original.side.clone(),
            sources: Vec::new(),
            cluster: ClusterSpec::clone(&original.cluster),
            jobs: Vec::new(),
            notes: Vec::new(),
        };
        let parts = if Path::new(text).is_file() {
            vec![text]
        } else {
            text.split(';').map(str::trim).collect()
        };
        let is_file = |part: &&str| Path::new(part).exists() && !Path::new(part).is_dir();
        let (files, lines): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .partition(is_file);
        if let Some(file) = files.last() {
            variant.replace_file(original, Path::new(file))?;
        }
        let parse = |line: &str| match line.contains('=') {
            true => Parsed::line(line),
            false => Err(Error::Usage(format!(
                "{} is neither a {} nor Key=Value",
                quoted(line),
                if original.cluster.is_from_file() {
                    "cluster file"
                } else {
                    "slurm.conf"
                }
            ))),
        };
        let mut lines = lines.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
        // As in slurm.conf, a partition may name nodes whose line comes after it.
        lines.sort_by_key(|line| !line.first().is_some_and(|first| first.is("nodename")));
        let before = variant.cluster.clone();
        lines.iter().try_for_each(|line| variant.apply_line(line))?;
        variant.check_pairs(&before)?;
        variant.cluster.check_pools().map_err(Error::Usage)?;
        let added = variant
            .cluster
            .partitions
            .iter()
            .filter(|partition| original.cluster.partition(&partition.name).is_none());
        variant.notes.extend(added.map(|partition| {
            format!(
                "Every job that fits the new partition {} names it beside its own.",
                partition.name
            )
        }));
        Ok(variant)
    }

    /// Uses `file` in place of the original site's `slurm.conf` or cluster file.
    fn replace_file(&mut self, original: &Original, file: &Path) -> Result<()> {
        let mut trace = original.trace.clone();
        let settings = &mut trace.settings;
        if original.cluster.is_from_file() {
            settings.cluster.cluster = Some(file.into());
        } else {
            settings.policy.slurm_conf = Some(file.into());
        }
        self.side = SideFiles::read(&trace, &mut self.sources)?;
        let plan = self.side.plan.as_ref().ok_or_else(|| {
            Error::Usage("its slurm.conf names no nodes; give the whole file, or Key=Value".into())
        })?;
        self.cluster = ClusterSpec::clone(&plan.cluster);
        if (self.cluster.is_pooled(), self.cluster.tokens)
            != (original.cluster.is_pooled(), original.cluster.tokens)
        {
            return Err(Error::Usage(
                "it counts other tokens than the cluster as it is, so the two cannot be compared"
                    .into(),
            ));
        }
        original
            .amendments
            .iter()
            .for_each(|amendment| amendment.apply(&mut self.cluster));
        self.keep_licences(&original.cluster.scheduling);
        Ok(())
    }

    /// Checks the settings that Slurm only accepts together.
    fn check_pairs(&mut self, before: &ClusterSpec) -> Result<()> {
        let is_on = |Scheduling {
                         preemption,
                         preempt_mode,
                         ..
                     }: &Scheduling| {
            [
                *preemption != Preemption::Off,
                *preempt_mode != PreemptMode::Off,
            ]
        };
        let (was, is) = (is_on(&before.scheduling), is_on(&self.cluster.scheduling));
        if is != was && is[0] != is[1] {
            return Err(Error::Usage(
                "Slurm refuses a PreemptType without a PreemptMode, and the reverse; set both, \
                 or turn both off"
                    .into(),
            ));
        }
        if self.cluster.priority.half_life.0 == 0 && before.priority.half_life.0 != 0 {
            self.notes.push(
                "Usage is never reset in this trial. Slurm needs PriorityUsageResetPeriod=NONE \
                 for that."
                    .into(),
            );
        }
        Ok(())
    }

    /// A licence that the trial does not name keeps its count.
    fn keep_licences(&mut self, before: &Scheduling) {
        for (name, &count) in &before.licences {
            self.cluster
                .scheduling
                .licences
                .entry(name.clone())
                .or_insert(count);
        }
    }

    fn edit(&mut self, edits: impl IntoIterator<Item = Edit>) -> Result<()> {
        for edit in edits {
            let before = self.cluster.scheduling.clone();
            self.notes.extend(edit.apply(&mut self.cluster)?);
            self.keep_licences(&before);
        }
        Ok(())
    }

    fn apply_line(&mut self, line: &[Setting]) -> Result<()> {
        let Some((first, rest)) = line.split_first() else {
            return Ok(());
        };
        if SUBJECTS.iter().any(|key| first.is(key)) && rest.iter().all(database::is_selector) {
            return Err(Error::Usage(format!(
                "{first} names what to change; add a Key=Value after it, within the same quotes"
            )));
        }
        match first.key.to_lowercase().as_str() {
            "partitionname" | "nodename" if first.lower() == "default" => {
                Err(Error::Usage(format!(
                    "{first} only sets defaults for later lines of a file; name the nodes \
                         or the partition, or write PartitionName=ALL"
                )))
            }
            "partitionname" => {
                let (limits, others): (Vec<_>, Vec<_>) =
                    rest.iter().cloned().partition(database::is_cluster_limit);
                let edits = conf::of_partitions(first, &others, &self.cluster)?;
                conf::require_modelled(line, &self.side.reads.not_modelled)?;
                self.edit(edits.iter().cloned())?;
                for edit in edits {
                    let Edit::Partition(partition) = edit else {
                        continue;
                    };
                    for limit in &limits {
                        self.edit([database::of_cluster_limit(
                            limit,
                            &partition.name,
                            &self.cluster,
                        )?])?;
                    }
                }
                Ok(())
            }
            "nodename" => self.edit([conf::of_nodes(first, rest, &self.cluster)?]),
            "qos" if self.cluster.qos.is_empty() => Err(self.lacks(first, "qos")),
            "account" | "user" if self.cluster.associations.is_empty() => {
                Err(self.lacks(first, "assoc"))
            }
            "qos" => self.edit([database::of_qos(&first.value, rest, &self.cluster)?]),
            "account" | "user" => self.edit(database::of_associations(line, &self.cluster)?),
            _ => line
                .iter()
                .try_for_each(|setting| self.apply_setting(setting)),
        }
    }

    /// Returns the error for a subject that the site does not list. `setting` names the file that
    /// would supply such subjects.
    fn lacks(&self, subject: &Setting, setting: &'static str) -> Error {
        if self.cluster.is_from_file() {
            return Error::Usage(format!(
                "the cluster file does not list {subject}; a limit for everyone needs no \
                     name, as in MaxJobsPU=12"
            ));
        }
        Error::usage(Message::after_input(
            format!("the site has no file with {subject}; give it one with %s"),
            &[setting],
        ))
    }

    fn apply_setting(&mut self, setting: &Setting) -> Result<()> {
        let (value, target) = setting
            .value
            .split_once(':')
            .unwrap_or((&setting.value, ""));
        let edit = match setting.key.to_lowercase().as_str() {
            "nodes" => {
                let expected = "a change such as +2, -10% or +2:gpu, where gpu is a partition, a feature \
                     or a node";
                Edit::CountNodes(
                    Amount::parse(value).ok_or_else(|| setting.expects(expected))?,
                    target.into(),
                )
            }
            "memory" => match Amount::parse(value) {
                Some(Amount::Share(share)) => Edit::ScaleMemory(1.0 + share, target.into()),
                _ => return Err(setting.expects("a change such as +50% or +50%:bigmem")),
            },
            "reservations" if setting.is_off() => Edit::DropReservations,
            "reservations" => return Err(setting.expects("off")),
            "admission" => match setting.value.parse()? {
                Admission::Hold { .. } => {
                    return Err(
                        setting.expects("any rule but hold, which is only for a plain pool")
                    );
                }
                admission => Edit::Scheduling(Scheduling {
                    admission,
                    ..self.cluster.scheduling.clone()
                }),
            },
            "load" | "limits" => return job_change(setting).map(|change| self.jobs.push(change)),
            _ if database::is_cluster_limit(setting) => {
                let limited = self
                    .cluster
                    .limits
                    .iter()
                    .find(|limit| !limit.partition.is_empty());
                self.notes.extend(limited.map(|limit| {
                    format!(
                        "The limits of single partitions stay as they are. To change one, write \
                     PartitionName={} {setting}.",
                        limit.partition
                    )
                }));
                database::of_cluster_limit(setting, "", &self.cluster)?
            }
            _ if conf::keys().any(|key| setting.is(key)) => {
                let edit = conf::of_setting(setting, &self.cluster)?;
                conf::require_modelled(
                    std::slice::from_ref(setting),
                    &self.side.reads.not_modelled,
                )?;
                edit
            }
            _ if SUBJECTS.iter().any(|key| setting.is(key)) => {
                return Err(Error::Usage(format!(
                    "{setting} must begin a change; put a ; before it"
                )));
            }
            _ => {
                let known = ARES_KEYS
                    .into_iter()
                    .chain(SUBJECTS)
                    .chain(database::OF_CLUSTER)
                    .chain(conf::keys());
                return Err(Error::unknown(
                    "setting, or one that the simulation leaves out:",
                    &setting.key,
                    known,
                ));
            }
        };
        self.edit([edit])
    }
}

fn job_change(setting: &Setting) -> Result<JobChange> {
    if setting.is("limits") {
        return match setting
            .value
            .split_once(':')
            .unwrap_or((&setting.value, ""))
        {
            ("honest", user) => Ok(JobChange::HonestLimits(user.into())),
            _ => Err(setting.expects("honest, or honest:USER")),
        };
    }
    let factor = match Amount::parse(&setting.value) {
        Some(Amount::Share(share)) => Some(1.0 + share),
        _ => setting
            .value
            .parse()
            .ok()
            .filter(|_| !setting.value.starts_with('+')),
    };
    let factor = factor.filter(|factor| LOADS.contains(factor));
    factor
        .map(JobChange::Load)
        .ok_or_else(|| setting.expects("a change such as +20%, or a factor from 0.1 to 10"))
}
