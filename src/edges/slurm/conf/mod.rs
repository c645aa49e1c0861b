//! Reads the scheduling settings from a `slurm.conf`, or from the output of `scontrol show config`.
//!
//! - `syntax` parses the file, and `validity` checks it against the lists in `keys`.
//! - `priority`, `scheduling` and `passes` read the cluster-wide settings.
//! - `nodes` and `partitions` read the lines that `records` has merged with their defaults.
//! - `left_out` lists the settings that the simulator does not model.
//! - `scheduler_settings` lists the settings that a tuned model stores.
//! - `changes` turns a changed setting into edits of a cluster, and `rewrite` writes changed values
//!   back into the file.

pub mod changes;
mod keys;
mod left_out;
mod nodes;
mod partitions;
mod passes;
mod priority;
mod records;
mod rewrite;
mod scheduler_settings;
mod scheduling;
mod syntax;
#[cfg(test)]
mod tests;
mod validity;

use rustc_hash::FxHashSet;

use self::records::with_defaults;
pub use self::rewrite::{Rewritten, rewrite};
pub use self::syntax::{Parsed, Setting};
use crate::core::error::{Error, Result, listed};
use crate::core::model::SchedulerSettings;
use crate::core::spec::ClusterSpec;
use crate::edges::table::{ReadSummary, Source};

pub struct SlurmConf {
    /// The cluster has nodes only if the file was read for a site.
    pub cluster: ClusterSpec,
    pub scheduler_settings: SchedulerSettings,
    pub site_factor_plugin: Option<String>,
    /// The most tasks in one job array.
    pub max_array_size: usize,
    /// The number of nodes that the file names, and their total number of CPUs.
    pub size: (u64, u64),
    pub included: Vec<Source>,
    /// Holds the warnings.
    pub read: ReadSummary,
    pub not_modelled: Vec<String>,
}

impl SlurmConf {
    /// Reads the file for a plain pool, without its nodes.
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
        let lines = &parsed.records;
        let mut read = parsed.read.clone();
        let size = size_of(lines)?;
        let has_nodes = is_for_site && size.0 > 0;
        // A key that is repeated keeps its last value.
        let mut seen = FxHashSet::default();
        let mut settings = Vec::from_iter(
            parsed
                .settings
                .iter()
                .rev()
                .filter(|setting| seen.insert(setting.key.to_lowercase()))
                .cloned(),
        );
        settings.reverse();

        let name = parsed
            .get("clustername")
            .map(|name| name.value.clone())
            .unwrap_or_default();
        let mut cluster = ClusterSpec {
            name,
            scheduling: scheduling::unset(),
            ..ClusterSpec::default()
        };
        for setting in &settings {
            priority::set(&mut cluster.priority, setting)?;
            scheduling::set_passes(&mut cluster.scheduling, setting)?;
            if has_nodes {
                scheduling::set_for_nodes(&mut cluster.scheduling, setting)?;
            }
        }
        warn_of_weights(&parsed, &cluster, &mut read);
        if has_nodes {
            nodes::read(lines, &mut cluster, &mut read)?;
        }
        partitions::read(lines, &mut cluster)?;

        let not_modelled = if has_nodes {
            left_out::of_site(&settings, lines, &cluster)
        } else {
            left_out::of_pool(&settings, lines)
        };
        if !not_modelled.is_empty() {
            read.warn(format!("not modelled: {}", listed(&not_modelled)));
        }
        let plugin = parsed
            .get("prioritysitefactorplugin")
            .filter(|plugin| !plugin.is_off());
        Ok(Self {
            scheduler_settings: scheduler_settings::of(&parsed, &cluster.priority)?,
            cluster,
            site_factor_plugin: plugin.map(|plugin| plugin.value.clone()),
            max_array_size: max_array_size(&parsed)?,
            size,
            included: parsed.included,
            read,
            not_modelled,
        })
    }
}

fn size_of(lines: &[Vec<Setting>]) -> Result<(u64, u64)> {
    let (mut nodes, mut cpus) = (0_u64, 0_u64);
    for record in with_defaults(lines, "nodename") {
        let count = record.name.host_list()?.count();
        let cpus_per_node = record.processors()?.size().cpus;
        nodes = nodes.saturating_add(count);
        cpus = cpus.saturating_add(count.saturating_mul(cpus_per_node.into()));
    }
    Ok((nodes, cpus))
}

fn max_array_size(parsed: &Parsed) -> Result<usize> {
    let size = parsed
        .get("maxarraysize")
        .map_or(Ok(1001), Setting::number)? as usize;
    let parameters = parsed
        .get("schedulerparameters")
        .map(Setting::words)
        .unwrap_or_default();
    let tasks = parameters
        .iter()
        .find_map(|parameter| parameter.strip_prefix("max_array_tasks=")?.parse().ok());
    Ok(size.min(tasks.unwrap_or(usize::MAX)))
}

/// Warns about priority weights that Slurm would ignore, or might ignore.
fn warn_of_weights(
    parsed: &Parsed,
    ClusterSpec { priority, .. }: &ClusterSpec,
    read: &mut ReadSummary,
) {
    if !priority.basic && priority.has_weights() && parsed.get("prioritytype").is_none() {
        read.warn(
            "PriorityType is not set, and is taken as priority/multifactor, the default from \
             Slurm 23.11; for an older Slurm, add PriorityType=priority/basic",
        );
    }
    let weights = priority.weights();
    if [weights.age, weights.fairshare] != [0; 2] && parsed.get("accountingstoragetype").is_none() {
        read.warn(
            "AccountingStorageType is not set; the weights of age and fair share are applied, \
             though Slurm only does so with slurmdbd",
        );
    }
    priority
        .warning()
        .into_iter()
        .for_each(|warning| read.warn(warning));
}
