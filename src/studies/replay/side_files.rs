//! The files that describe a site's scheduler, and how they square with its trace.

use std::path::PathBuf;
use std::sync::Arc;

use super::name_checks::{Names, check_queues, check_shares, compare, distinct};
use super::trace_file::TraceFile;
use crate::core::error::{Error, Result, some_of};
use crate::core::message::Message;
use crate::core::model::{SYNTHETIC_PREFIX, SlurmWeights};
use crate::core::policy::queue_tree::QueueTree;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::policy::{Limits, OrderKind, Policy};
use crate::core::workload::site::{SiteConfig, SitePlan};
use crate::core::workload::{Trace, Window, Workload};
use crate::edges::hadoop::read_queues;
use crate::edges::input::CapacityOrigin;
use crate::edges::slurm::conf::SlurmConf;
use crate::edges::slurm::db::limits::{read_associations, read_qos_rules};
use crate::edges::slurm::db::{Dump, read_events, read_qos, read_reservations, read_shares};
use crate::edges::table::{Pair, ReadSummary, Source, Table, TableSettings};

#[derive(Clone)]
pub struct SideFiles {
    pub site: SlurmSite,
    /// Set for a cluster of nodes.
    pub plan: Option<SitePlan>,
    pub queues: Option<Arc<QueueTree>>,
    /// The settings of `slurm.conf` that the mock leaves out.
    pub not_modelled: Vec<String>,
    /// By the name of the cluster.
    pub is_synthetic: bool,
    /// What reading each file gave.
    conf_read: Option<ReadSummary>,
    shares_read: Option<ReadSummary>,
    qos_read: Option<ReadSummary>,
    queues_read: Option<ReadSummary>,
    limits_read: Option<ReadSummary>,
    /// Each with whether its times are in no zone.
    calendars_read: Vec<(ReadSummary, Option<bool>)>,
    /// The settings whose files only a cluster of nodes has a use for, if there is none.
    idle_settings: Vec<&'static str>,
    is_folder: bool,
    /// The nodes in `slurm.conf`, and their CPUs.
    size: (u64, u64),
}

impl SideFiles {
    /// Adds the files that it reads to `sources`.
    pub fn read(trace: &TraceFile, sources: &mut Vec<Source>) -> Result<Self> {
        let (paths, table) = (&trace.settings.policy, trace.settings.table.for_companion());
        let mut open = |path: &Option<PathBuf>| {
            path.as_deref()
                .map(|path| Source::open_among(path, &trace.given))
                .transpose()
                .inspect(|source| sources.extend(source.clone()))
        };
        let mut conf = open(&paths.slurm_conf)?
            .map(|file| SlurmConf::read_for(&file, trace.wants_nodes))
            .transpose()?;
        let config = conf.as_mut().and_then(|conf| conf.cluster.take());
        let [shares_file, assoc_file, qos_file] =
            [open(&paths.shares)?, open(&paths.assoc)?, open(&paths.qos)?];
        let [events, reservations] = [open(&paths.events)?, open(&paths.reservations)?];
        let (queues, queues_read) = open(&paths.capacity_conf)?
            .as_ref()
            .map(read_queues)
            .transpose()?
            .unzip();
        let of_cluster = |file: &Source| {
            of_cluster(
                file,
                &table,
                config.as_ref().map_or("", |config| &config.name),
            )
        };
        let shares = shares_file
            .as_ref()
            .or(assoc_file.as_ref())
            .map(|file| read_shares(file, &of_cluster(file), config.is_some()));
        let (shares, shares_read) = shares.transpose()?.unzip();
        let (qos, qos_read) = qos_file
            .as_ref()
            .map(|file| read_qos(file, &table, config.is_some()))
            .transpose()?
            .unzip();
        let is_synthetic = conf
            .as_ref()
            .is_some_and(|conf| conf.cluster_name.starts_with(SYNTHETIC_PREFIX));
        let (site, conf_read, size, not_modelled) = match conf {
            Some(SlurmConf {
                site,
                read,
                size,
                included,
                not_modelled,
                ..
            }) => {
                sources.extend(included);
                (site, Some(read), size, not_modelled)
            }
            None => (
                SlurmSite::with_weights(SlurmWeights::TYPICAL),
                None,
                (0, 0),
                Vec::new(),
            ),
        };
        let mut side = Self {
            site: SlurmSite {
                shares,
                qos: qos.unwrap_or_default(),
                ..site
            },
            plan: None,
            queues: queues.map(Arc::new),
            not_modelled,
            is_synthetic,
            conf_read,
            shares_read,
            qos_read,
            queues_read,
            limits_read: None,
            calendars_read: Vec::new(),
            idle_settings: Vec::new(),
            is_folder: trace.is_folder,
            size,
        };
        let Some(mut config) = config else {
            let assoc = assoc_file.filter(|_| shares_file.is_some() && !trace.is_folder);
            let files = [
                ("events", &events),
                ("reservations", &reservations),
                ("assoc", &assoc),
            ];
            side.idle_settings.extend(
                files
                    .into_iter()
                    .filter(|(_, file)| file.is_some())
                    .map(|(setting, _)| setting),
            );
            return Ok(side);
        };
        side.read_limits(&mut config, assoc_file.or(shares_file), qos_file, &table)?;
        let table = TableSettings {
            timezone: trace.settings.table.timezone.clone(),
            ..table
        };
        let outages = events
            .map(|file| read_events(&file, &table, &config))
            .transpose()?;
        let bookings = reservations
            .map(|file| read_reservations(&file, &table, &config))
            .transpose()?;
        side.plan = Some(SitePlan {
            complete_from: trace.complete_from,
            outages: side.take(outages),
            bookings: side.take(bookings),
            config: config.into(),
            ..SitePlan::default()
        });
        Ok(side)
    }

    fn take<T>(&mut self, dump: Option<Dump<T>>) -> Vec<T> {
        let Some(Dump {
            items,
            read,
            is_zoneless,
        }) = dump
        else {
            return Vec::new();
        };
        self.calendars_read.push((read, is_zoneless));
        items
    }

    fn read_limits(
        &mut self,
        config: &mut SiteConfig,
        associations: Option<Source>,
        qos: Option<Source>,
        table: &TableSettings,
    ) -> Result<()> {
        if let Some(file) = associations {
            let read = self.limits_read.insert(ReadSummary {
                file: file.name().into(),
                ..ReadSummary::default()
            });
            config.associations =
                read_associations(&file, &of_cluster(&file, table, &config.name), read)?;
        }
        if let Some((file, read)) = qos.zip(self.qos_read.as_mut()) {
            config.qos = read_qos_rules(&file, table, &self.site.qos, read)?;
        }
        let Some(read) = &mut self.conf_read else {
            return Ok(());
        };
        let of_qos = config.qos.iter().map(|qos| &qos.ceilings);
        let has_limits = of_qos
            .chain(config.associations.all.iter().map(|own| &own.ceilings))
            .any(|own| !own.is_empty());
        if has_limits && !config.enforces_limits {
            read.warn(
                "its AccountingStorageEnforce has no `limits`, so Slurm ignores the limits of QOS \
                 and associations, such as GrpTRES and MaxJobs, and so does the replay",
            );
        }
        let named = config.partitions.iter().map(|partition| &partition.qos);
        let lacking: Names = named
            .filter(|qos| !qos.is_empty() && config.qos_named(qos).is_none())
            .cloned()
            .collect();
        if !lacking.is_empty() && config.enforces_limits {
            read.warn(format!(
                "the limits of its partitions' QOS are not known: {}",
                some_of(&Vec::from_iter(lacking))
            ));
        }
        Ok(())
    }

    /// For work that only a site can have done.
    pub fn require_nodes(&mut self) -> Result<&mut SitePlan> {
        let text = "this needs a site: a folder that `ares collect` wrote, or a dump of sacct \
                    with a %s that names nodes, and no %s, %s or %s";
        self.plan
            .as_mut()
            .ok_or_else(|| Error::setting(text, &["slurm-conf", "capacity", "tokens", "pools"]))
    }

    /// Slurm's own policy, as the files have it and with nothing changed.
    pub fn own_policy(&self) -> Option<Policy> {
        let order = OrderKind::Multifactor(Arc::new(self.site.clone()), None);
        let name = if self.plan.is_some() {
            "slurm"
        } else {
            "multifactor"
        };
        self.site.admission.map(|admission| Policy {
            admission: Some(admission),
            ..Policy::new(name, order)
        })
    }

    /// All that there is to say of the files, given the jobs that are replayed.
    pub fn against(
        &self,
        trace: &Trace,
        window: &Window,
        capacity: Option<CapacityOrigin>,
    ) -> ReadSummary {
        let (workload, mut all) = (trace.workload(window), ReadSummary::default());
        let mut check = |read: &Option<ReadSummary>, compare: &dyn Fn(&mut ReadSummary)| {
            if let Some(mut read) = read.clone() {
                if !workload.requests.is_empty() {
                    compare(&mut read);
                }
                all.take_up(&read);
            }
        };
        check(&self.conf_read, &|read| {
            self.check_conf(&workload, capacity, read)
        });
        check(&self.shares_read, &|read| {
            self.site
                .shares
                .iter()
                .for_each(|shares| check_shares(shares, &workload, read))
        });
        check(&self.qos_read, &|read| {
            let used = distinct(&workload, |job| job.qos)
                .map(|qos| workload.catalog.qos.get(qos).to_lowercase());
            let listed = self.site.qos.iter().map(|(name, _)| name.to_lowercase());
            compare(
                "QOS",
                "priority 0",
                &used.collect(),
                &listed.collect(),
                read,
            );
        });
        check(&self.queues_read, &|read| {
            self.queues
                .iter()
                .for_each(|queues| check_queues(queues, &workload, read))
        });
        check(&self.limits_read, &|_| {});
        for (read, _) in &self.calendars_read {
            check(&Some(read.clone()), &|_| {});
        }
        all
    }

    /// Refuses outages or reservations whose times cannot be compared with those of the jobs.
    pub fn check_zones(&self, trace: &Trace) -> Result<()> {
        let differs = |is_zoneless: &Option<bool>| {
            is_zoneless.is_some_and(|is_zoneless| is_zoneless != trace.zone.is_none())
        };
        match self
            .calendars_read
            .iter()
            .find(|(_, is_zoneless)| differs(is_zoneless))
        {
            Some((read, _)) if !trace.requests.is_empty() => {
                let text = format!(
                    "only one of {} and the jobs' file has its times in a zone, so they cannot be \
                     compared; pass %s with the site's zone, such as UTC",
                    read.file
                );
                Err(Error::unsuitable(Message::after_input(text, &["timezone"])))
            }
            _ => Ok(()),
        }
    }

    fn check_conf(
        &self,
        workload: &Workload,
        origin: Option<CapacityOrigin>,
        read: &mut ReadSummary,
    ) {
        let (nodes, cpus) = self.size;
        if !self.site.partitions.is_empty() {
            let used = distinct(workload, |job| job.partition)
                .flat_map(|name| workload.catalog.partitions.get(name).split(','))
                .map(String::from);
            let listed = self
                .site
                .partitions
                .iter()
                .map(|partition| partition.name.clone());
            let default = if self.plan.is_some() {
                "every node, tier 1 and job factor 1"
            } else {
                "tier 1 and job factor 1"
            };
            compare(
                "partitions",
                default,
                &used.collect(),
                &listed.collect(),
                read,
            );
        }
        let capacity = u64::from(workload.catalog.capacity);
        if nodes > 0
            && origin == Some(CapacityOrigin::RecordedPeak)
            && ![nodes, cpus].contains(&capacity)
        {
            read.warn(format!(
                "it names {nodes} nodes with {cpus} CPUs, and the replay has the {capacity} \
                 tokens of the recorded peak use, since no capacity is set"
            ));
        }
    }

    /// Warns of each file that none of the policies has a use for.
    pub fn unused(&self, policies: &[Policy]) -> Vec<Message> {
        let weighs = |weight: fn(&SlurmWeights) -> u32| {
            policies
                .iter()
                .any(|policy| matches!(&policy.order, OrderKind::Multifactor(site, _) if weight(&site.weights) > 0))
        };
        let any = |test: fn(&Policy) -> bool| policies.iter().any(test);
        let uses_shares = weighs(|weights| weights.fairshare)
            || any(|policy| matches!(policy.order, OrderKind::FairShare(_)));
        let uses_queues = any(|policy| {
            matches!(policy.order, OrderKind::Capacity(_))
                || matches!(policy.limits, Limits::Queues(_))
        });
        let files = [
            (
                &self.shares_read,
                uses_shares,
                "shares",
                "`fairshare`, or `multifactor` with a weight on fair share",
            ),
            (
                &self.qos_read,
                weighs(|weights| weights.qos),
                "qos",
                "`multifactor` with a weight on QOS",
            ),
            (
                &self.queues_read,
                uses_queues,
                "capacity-conf",
                "`capacity`, or limits=queues",
            ),
        ];
        // A site's files hold its limits too, and those of a folder were not asked for one by one.
        let is_own =
            |setting| setting != "capacity-conf" && (self.is_folder || self.plan.is_some());
        let unused = files
            .into_iter()
            .filter(|(read, is_used, setting, _)| read.is_some() && !is_used && !is_own(*setting));
        let of_nodes = self.idle_settings.iter().map(|&setting| {
            (
                setting,
                "a site, which is a dump of sacct with a slurm.conf that names nodes",
            )
        });
        let unused = unused
            .map(|(.., setting, users)| (setting, users))
            .chain(of_nodes);
        unused
            .map(|(setting, users)| {
                Message::new(
                    format!("%s changes nothing here; it takes {users}"),
                    &[setting],
                )
            })
            .collect()
    }
}

/// Of a dump that has the associations of several clusters, only this one's are read.
fn of_cluster(file: &Source, settings: &TableSettings, cluster: &str) -> TableSettings {
    let has_it = |table: Table| {
        table
            .position("Cluster")
            .is_ok_and(|at| table.any_row(|row| row.cell(at).eq_ignore_ascii_case(cluster)))
    };
    let filter = (!cluster.is_empty() && Table::open(file, settings).is_ok_and(has_it))
        .then(|| Pair::new("Cluster", cluster));
    TableSettings {
        filters: filter.into_iter().collect(),
        ..settings.clone()
    }
}
