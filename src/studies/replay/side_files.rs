//! Reads the side files, which describe the scheduler that a trace ran under: `slurm.conf`, shares,
//! QOS, a cluster file and the like. It also checks that they match the trace. `PolicyReader` and
//! `Setup` use the result.

use std::path::PathBuf;
use std::sync::Arc;

use super::name_checks::{check_queues, check_shares, compare, distinct};
use super::trace_file::TraceFile;
use crate::core::compile::{SitePlan, order_of};
use crate::core::error::{Error, Result};
use crate::core::keyword::Keyword;
use crate::core::message::Message;
use crate::core::model::{SYNTHETIC_PREFIX, SlurmWeights};
use crate::core::policy::queue_tree::QueueTree;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::policy::{Limits, OrderKind, Policy};
use crate::core::spec::ClusterSpec;
use crate::core::workload::{TokenKind, Trace, Window, Workload};
use crate::edges::cluster_file;
use crate::edges::hadoop::read_queues;
use crate::edges::input::CapacityOrigin;
use crate::edges::slurm::site_files::{SiteFiles, SiteReads};
use crate::edges::table::{ReadSummary, Source};

#[derive(Clone)]
pub struct SideFiles {
    pub site: SlurmSite,
    /// Set for a site, which is a cluster of nodes or of several pools.
    pub plan: Option<SitePlan>,
    pub queues: Option<Arc<QueueTree>>,
    /// Whether the cluster's name marks it as synthetic.
    pub is_synthetic: bool,
    pub reads: SiteReads,
    queues_read: Option<ReadSummary>,
    /// The settings that were given but have no effect, because their files need a cluster of
    /// nodes.
    idle_settings: Vec<&'static str>,
    is_folder: bool,
}

impl SideFiles {
    /// Reads the side files that the trace's settings name, and adds them to `sources`.
    pub fn read(trace: &TraceFile, sources: &mut Vec<Source>) -> Result<Self> {
        let (paths, mut opened) = (&trace.settings.policy, Vec::new());
        let mut open = |path: &Option<PathBuf>| {
            let source = path
                .as_deref()
                .map(|path| Source::open_among(path, &trace.given));
            source
                .transpose()
                .inspect(|source| opened.extend(source.clone()))
        };
        let files = SiteFiles {
            conf: open(&paths.slurm_conf)?,
            shares: open(&paths.shares)?,
            associations: open(&paths.assoc)?,
            usage: open(&trace.usage_file)?,
            qos: open(&paths.qos)?,
            events: open(&paths.events)?,
            node_lists: open(&trace.node_lists_file)?,
            reservations: open(&paths.reservations)?,
        };
        let queues = open(&paths.capacity_conf)?.as_ref().map(read_queues);
        let (queues, queues_read) = queues.transpose()?.unzip();
        let (cluster, reads) = match open(&trace.settings.cluster.cluster)? {
            Some(file) => read_cluster_file(&file, trace)?,
            None => files.read(&trace.settings.table, trace.wants_nodes)?,
        };
        sources.extend(opened.into_iter().chain(reads.included.iter().cloned()));

        let is_site = cluster.is_from_file() || !cluster.nodes.is_empty();
        let of_nodes = [
            ("events", files.events.is_some()),
            ("reservations", files.reservations.is_some()),
            (
                "assoc",
                files.associations.is_some() && files.shares.is_some() && !trace.is_folder,
            ),
        ];
        let idle = of_nodes
            .into_iter()
            .filter(|&(_, is_given)| is_given && !is_site);
        let cluster = Arc::new(cluster);
        Ok(Self {
            site: match is_site || files.conf.is_some() {
                true => order_of(&cluster),
                false => SlurmSite {
                    weights: SlurmWeights::TYPICAL,
                    admission: None,
                    ..order_of(&cluster)
                },
            },
            is_synthetic: cluster.name.starts_with(SYNTHETIC_PREFIX),
            plan: is_site.then(|| SitePlan {
                // A cluster file states what the cluster was like at the time of the log, so the
                // record does not amend it.
                recorded: cluster.is_from_file().then(|| cluster.clone()),
                complete_from: trace.complete_from,
                cluster,
                now: None,
            }),
            queues: queues.map(Arc::new),
            reads,
            queues_read,
            idle_settings: idle.map(|(setting, _)| setting).collect(),
            is_folder: trace.is_folder,
        })
    }

    /// Returns a copy that simulates `cluster`, for jobs that really ran on the `recorded` cluster.
    pub fn with_cluster(&self, cluster: Arc<ClusterSpec>, recorded: Arc<ClusterSpec>) -> Self {
        let complete_from = self.plan.as_ref().and_then(|plan| plan.complete_from);
        Self {
            site: order_of(&cluster),
            plan: Some(SitePlan {
                cluster,
                recorded: Some(recorded),
                complete_from,
                now: None,
            }),
            ..self.clone()
        }
    }

    pub fn is_from_cluster_file(&self) -> bool {
        self.plan
            .as_ref()
            .is_some_and(|plan| plan.cluster.is_from_file())
    }

    /// Returns the site's plan, or an error that tells the user how to supply a site.
    pub fn require_site(&self) -> Result<&SitePlan> {
        let text = "this needs a description of the cluster. Give a folder that `ares collect` wrote, or \
            a dump of sacct with a %s that names nodes, and no %s, %s or %s. For any other log, `ares calibrate` writes a file for %s";
        self.plan.as_ref().ok_or_else(|| {
            Error::setting(
                text,
                &["slurm-conf", "capacity", "tokens", "pools", "cluster"],
            )
        })
    }

    /// The real cluster's policy, exactly as the files describe it.
    pub fn real_policy(&self) -> Option<Policy> {
        let multifactor = |name| {
            Policy::new(
                name,
                OrderKind::Multifactor(Arc::new(self.site.clone()), None),
            )
        };
        let policy = match self.plan.as_ref().map(|plan| &plan.cluster) {
            Some(cluster) if !cluster.is_from_file() => multifactor("slurm"),
            Some(cluster) if !cluster.priority.has_weights() => {
                Policy::new("fcfs", OrderKind::Fcfs)
            }
            _ => multifactor("multifactor"),
        };
        self.site.admission.map(|admission| Policy {
            admission: Some(admission),
            ..policy
        })
    }

    /// Checks the files against the jobs that are replayed, and returns all the warnings and notes
    /// on them.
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
                all.absorb(&read);
            }
        };
        check(&self.reads.conf, &|read| {
            self.check_conf(&workload, capacity, read);
            let undated = self
                .plan
                .as_ref()
                .filter(|plan| self.is_from_cluster_file() && !plan.cluster.has_dates());
            let last_end = undated.and_then(|plan| {
                let outages = plan.cluster.outages.iter();
                let ends = outages.map(|outage| outage.until.map_or(i64::MAX, |until| until.0));
                ends.max()
            });
            if last_end.is_some_and(|end| end < trace.origin) {
                read.warn(
                    "its outages are all over before the log begins; if the log has dates, \
                     write theirs as dates too",
                );
            }
        });
        check(&self.reads.shares, &|read| {
            self.site
                .shares
                .iter()
                .for_each(|shares| check_shares(shares, &workload, read))
        });
        check(&self.reads.qos, &|read| {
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
        for (read, _) in &self.reads.others {
            check(&Some(read.clone()), &|_| {});
        }
        all
    }

    /// Refuses outages or reservations whose times cannot be compared with those of the jobs.
    pub fn check_zones(&self, trace: &Trace) -> Result<()> {
        let differs = |is_zoneless: &Option<bool>| {
            is_zoneless.is_some_and(|is_zoneless| is_zoneless != trace.zone.is_none())
        };
        let mismatched = self
            .reads
            .others
            .iter()
            .find(|(_, is_zoneless)| differs(is_zoneless));
        match mismatched {
            Some((read, _)) if self.is_from_cluster_file() && !trace.requests.is_empty() => {
                Err(Error::in_file(
                    &read.file,
                    "its times cannot be compared with those of the jobs. Set `utc` to \
                         true if the jobs' times are in a zone, and to false otherwise. If the \
                         log counts from zero, write durations such as \"90d\" in place of \
                         dates",
                ))
            }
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
        let (nodes, cpus) = self.reads.size;
        let takes_queues = self.is_from_cluster_file();
        if !self.site.partitions.is_empty() {
            let catalog = workload.catalog;
            let used = distinct(workload, |job| {
                if takes_queues {
                    catalog.partition_or_queue(job)
                } else {
                    catalog.partitions.get(job.partition)
                }
            });
            let used = used.flat_map(|names| names.split(',')).map(String::from);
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

    /// Warns of each file that none of the policies uses.
    pub fn unused(&self, policies: &[Policy]) -> Vec<Message> {
        let weighs = |weight: fn(&SlurmWeights) -> u32| {
            policies.iter().any(|policy| match &policy.order {
                OrderKind::Multifactor(site, _) => weight(&site.weights) > 0,
                _ => false,
            })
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
                &self.reads.shares,
                uses_shares,
                "shares",
                "`fairshare`, or `multifactor` with a weight on fair share",
            ),
            (
                &self.reads.qos,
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
        // These files get no warning on a site, where they also hold limits, or in a folder, where
        // the user did not name them.
        let is_exempt =
            |setting| setting != "capacity-conf" && (self.is_folder || self.plan.is_some());
        let unused = files.into_iter().filter(|(read, is_used, setting, _)| {
            read.is_some() && !is_used && !is_exempt(*setting)
        });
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

/// Reads a cluster file. It describes the whole cluster, so any other description of the cluster is
/// an error.
fn read_cluster_file(file: &Source, trace: &TraceFile) -> Result<(ClusterSpec, SiteReads)> {
    let (size, paths) = (&trace.settings.cluster, &trace.settings.policy);
    let others = [
        ("capacity", size.capacity.is_some()),
        ("pools", !size.pools.is_empty()),
        ("quotas", size.quotas.is_some()),
        ("slurm-conf", paths.slurm_conf.is_some()),
        ("shares", paths.shares.is_some()),
        ("assoc", paths.assoc.is_some()),
        ("qos", paths.qos.is_some()),
        ("events", paths.events.is_some()),
        ("reservations", paths.reservations.is_some()),
    ];
    if let Some((other, _)) = others.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::setting(
            "%s describes the whole cluster, so leave out %s, and change the file instead",
            &["cluster", other],
        ));
    }
    let cluster = cluster_file::read(file)?;
    let counted = if cluster.is_pooled() {
        cluster.tokens
    } else {
        Some(TokenKind::Cpus)
    };
    if let Some((counted, _)) = counted
        .zip(size.tokens)
        .filter(|(counted, asked)| counted != asked)
    {
        let text = format!("{} counts {}, so leave out %s", file.name(), counted.word());
        return Err(Error::usage(Message::after_input(text, &["tokens"])));
    }
    let mut read = ReadSummary {
        file: file.name().into(),
        ..ReadSummary::default()
    };
    cluster
        .warnings_on_limits()
        .iter()
        .for_each(|warning| read.warn(warning));
    let is_zoneless = cluster.has_dates().then_some(!cluster.utc);
    let of_times = ReadSummary {
        file: file.name().into(),
        ..ReadSummary::default()
    };
    Ok((
        cluster,
        SiteReads {
            conf: Some(read),
            others: vec![(of_times, is_zoneless)],
            ..SiteReads::default()
        },
    ))
}
