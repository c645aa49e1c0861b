//! Reads the files of a Slurm site, and combines them into one `ClusterSpec`. The site's jobs are
//! read separately, in `sacct`.

use rustc_hash::FxHashMap;

use super::conf::SlurmConf;
use super::db::{
    Dump, read_associations, read_events, read_node_lists, read_qos, read_reservations,
};
use crate::core::error::Result;
use crate::core::model::SchedulerSettings;
use crate::core::spec::{AssociationSpec, ClusterSpec};
use crate::edges::table::{Pair, ReadSummary, Source, Table, TableSettings};

#[derive(Default)]
pub struct SiteFiles {
    pub conf: Option<Source>,
    pub shares: Option<Source>,
    pub associations: Option<Source>,
    /// The output of `sshare`, if only the usage is to be taken from it.
    pub usage: Option<Source>,
    pub qos: Option<Source>,
    pub events: Option<Source>,
    pub node_lists: Option<Source>,
    pub reservations: Option<Source>,
}

/// The summaries and warnings from reading each file.
#[derive(Clone, Default)]
pub struct SiteReads {
    pub conf: Option<ReadSummary>,
    pub shares: Option<ReadSummary>,
    pub qos: Option<ReadSummary>,
    /// The summary of each other file, and whether its times lack a time zone. The flag is `None`
    /// if the file has no times.
    pub others: Vec<(ReadSummary, Option<bool>)>,
    /// The settings of `slurm.conf` that the simulation leaves out.
    pub not_modelled: Vec<String>,
    pub scheduler_settings: SchedulerSettings,
    /// The number of nodes in `slurm.conf`, and their total number of CPUs.
    pub size: (u64, u64),
    pub included: Vec<Source>,
}

impl SiteFiles {
    /// Reads all the files. Limits, outages and reservations are read only if the cluster has
    /// nodes. `settings` are the table settings of the job file.
    pub fn read(
        &self,
        settings: &TableSettings,
        wants_nodes: bool,
    ) -> Result<(ClusterSpec, SiteReads)> {
        let (mut cluster, mut reads) = (ClusterSpec::default(), SiteReads::default());
        if let Some(file) = &self.conf {
            let conf = SlurmConf::read_for(file, wants_nodes)?;
            cluster = conf.cluster;
            reads = SiteReads {
                conf: Some(conf.read),
                not_modelled: conf.not_modelled,
                scheduler_settings: conf.scheduler_settings,
                size: conf.size,
                included: conf.included,
                ..reads
            };
        }
        let (table, has_nodes) = (settings.for_companion(), !cluster.nodes.is_empty());
        let name = if has_nodes {
            cluster.name.clone()
        } else {
            String::new()
        };
        let associations_in = |file, needs_shares| {
            read_associations(
                file,
                &of_cluster(file, &table, &name),
                has_nodes,
                needs_shares,
            )
        };
        if let Some(file) = self.shares.as_ref().or(self.associations.as_ref()) {
            let (associations, read) = associations_in(file, true)?;
            (cluster.associations, reads.shares) = (associations, Some(read));
        }
        if let Some(file) = &self.qos {
            let (qos, read) = read_qos(file, &table, has_nodes)?;
            (cluster.qos, reads.qos) = (qos, Some(read));
        }
        if !has_nodes {
            return Ok((cluster, reads));
        }

        if let (Some(_), Some(file)) = (&self.shares, &self.associations) {
            let (limited, read) = associations_in(file, false)?;
            take_limits(&mut cluster.associations, limited);
            reads.others.push((read, None));
        }
        // A site is still usable without the usage, so an error in that file is only a warning.
        match self.usage.as_ref().map(|file| associations_in(file, true)) {
            Some(Ok((used, _))) => take_usage(&mut cluster.associations, &used),
            Some(Err(error)) => {
                let warnings = vec![format!(
                    "fair share starts from no usage, since that cannot be read: {error}"
                )];
                reads.others.push((
                    ReadSummary {
                        warnings,
                        ..ReadSummary::default()
                    },
                    None,
                ));
            }
            None => {}
        }
        if let Some(read) = &mut reads.conf {
            cluster
                .warnings_on_limits()
                .iter()
                .for_each(|warning| read.warn(warning));
        }
        let table = TableSettings {
            timezone: settings.timezone.clone(),
            ..table
        };
        if let Some(file) = &self.events {
            cluster.outages = reads.take(read_events(file, &table, &cluster)?);
        }
        if let Some(file) = &self.node_lists {
            let absences = reads.take(read_node_lists(file, &table, &cluster)?);
            cluster.outages.extend(absences);
        }
        if let Some(file) = &self.reservations {
            cluster.reservations = reads.take(read_reservations(file, &table, &cluster)?);
        }
        Ok((cluster, reads))
    }
}

impl SiteReads {
    fn take<T>(&mut self, dump: Dump<T>) -> Vec<T> {
        self.others.push((dump.read, dump.is_zoneless));
        dump.items
    }
}

/// Copies the limits and priority from each of the `others` to the matching association. Those that
/// have no match are appended.
fn take_limits(all: &mut Vec<AssociationSpec>, others: Vec<AssociationSpec>) {
    let positions = FxHashMap::from_iter(all.iter().map(AssociationSpec::key).zip(0_usize..));
    for other in others {
        match positions.get(&other.key()) {
            Some(&at) => (all[at].limits, all[at].priority) = (other.limits, other.priority),
            None => all.push(other),
        }
    }
}

/// Copies the usage from `used` to the matching associations. If a row names no partition but all
/// of the user's associations do, its usage goes to the first of them.
fn take_usage(all: &mut [AssociationSpec], used: &[AssociationSpec]) {
    let mut positions = FxHashMap::from_iter(all.iter().map(AssociationSpec::key).zip(0_usize..));
    for (at, [account, user, _]) in all.iter().map(AssociationSpec::key).enumerate() {
        positions
            .entry([account, user, String::new()])
            .or_insert(at);
    }
    all.iter_mut()
        .for_each(|association| association.usage = 0.0);
    for row in used {
        if let Some(&at) = positions.get(&row.key()) {
            all[at].usage += row.usage;
        }
    }
}

/// Returns settings that keep only this cluster's rows, if the dump has a `Cluster` column that
/// names it.
fn of_cluster(file: &Source, settings: &TableSettings, cluster: &str) -> TableSettings {
    let names_cluster = |table: Table| {
        table
            .position("Cluster")
            .is_ok_and(|at| table.any_row(|row| row.cell(at).eq_ignore_ascii_case(cluster)))
    };
    let filter = (!cluster.is_empty() && Table::open(file, settings).is_ok_and(names_cluster))
        .then(|| Pair::new("Cluster", cluster));
    TableSettings {
        filters: filter.into_iter().collect(),
        ..settings.clone()
    }
}
