//! Reads a site as it was at one moment, from a dump or from the live cluster. `present` builds the
//! starting state of the simulations from the result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::core::compile::SitePlan;
use crate::core::error::{Error, Result};
use crate::core::policy::Policy;
use crate::core::spec::ClusterSpec;
use crate::core::workload::DEFAULT_SEED;
use crate::core::workload::site::Site;
use crate::core::workload::time::{HOUR, Millis, Span, spoken};
use crate::edges::input::{LoadedTrace, TRACE_FIELDS};
use crate::edges::slurm::folder;
use crate::edges::slurm::live::live_site::LiveSite;
use crate::edges::slurm::live::{LiveJob, live_site};
use crate::edges::table::{Field, Source, Table};
use crate::studies::replay::{Moment, ReplaySettings, SideFiles, TraceFile, load_trace};

pub struct Reading {
    pub loaded: LoadedTrace,
    pub site: Arc<Site>,
    pub plan: SitePlan,
    pub policy: Policy,
    /// The moment of the forecast, on the dump's clock. On that clock the trace begins at `epoch`.
    pub now: Millis,
    pub epoch: Millis,
    /// The live queue, which is empty for a dump.
    pub queue: Vec<LiveJob>,
    pub sources: Vec<Source>,
    pub is_synthetic: bool,
    settings: ReplaySettings,
}

impl Reading {
    /// Reads a dump as of `now`. A folder without a `slurm.conf` is treated as a snapshot of the
    /// site in its parent folder, if the parent has one.
    pub fn of_dump(path: &Path, now: Option<&Moment>, settings: &ReplaySettings) -> Result<Self> {
        let above = path.join("..");
        let is_moment = path.is_dir()
            && !path.join(folder::CONF).exists()
            && above.join(folder::CONF).is_file();
        let trace = TraceFile::open_in(path, if is_moment { &above } else { path }, settings)?;
        let whole = Self::read(&trace, None)?;
        let now = now
            .map(|now| now.time_in(&whole.loaded.trace))
            .transpose()?
            .map_or(whole.now, |time| whole.epoch + time);
        let later = Some(now - whole.now).filter(|&later| later > HOUR);
        // `sshare` shows the usage at the end of the dump, so the usage from before the dump can
        // only be derived from the whole dump.
        let earlier_usage = whole.site.earlier_usage.clone();
        drop(whole);
        let mut reading = Self::read(&trace, Some(now))?;
        Arc::make_mut(&mut reading.site).earlier_usage = earlier_usage;
        if let Some(later) = later {
            reading.loaded.read.warn(format!(
                "it ends {} before that moment, and has no job since",
                spoken(later)
            ));
        }
        Ok(reading)
    }

    pub fn of_cluster(since: Span, settings: &ReplaySettings) -> Result<Self> {
        let LiveSite {
            now,
            queue,
            jobs,
            files,
            warnings,
        } = live_site::read(since)?;
        let mut settings = settings.clone();
        let policy = &mut settings.policy;
        let paths = [
            (&mut policy.slurm_conf, folder::CONF),
            (&mut policy.assoc, folder::ASSOCIATIONS),
            (&mut policy.qos, folder::QOS),
            (&mut policy.events, folder::EVENTS),
            (&mut policy.reservations, folder::RESERVATIONS),
        ];
        let mut given = Vec::new();
        for (path, name) in paths.into_iter().filter(|(path, _)| path.is_none()) {
            if let Some(file) = files.iter().find(|file| file.name() == name) {
                *path = Some(PathBuf::from(name));
                given.push(file.clone());
            }
        }
        let usage = files.iter().find(|file| file.name() == folder::SHARES);
        given.extend(usage.cloned());
        let trace = TraceFile {
            source: jobs.private(),
            settings,
            is_folder: true,
            wants_nodes: true,
            complete_from: Some(now - since.0),
            since_file: None,
            node_lists_file: None,
            usage_file: usage.map(|file| file.name().into()),
            given,
            seed: DEFAULT_SEED,
        };
        let mut reading = Self::read(&trace, Some(now))?;
        reading.loaded.read.warnings.extend(warnings);
        // The live cluster's files exist only in memory, so they are dropped from the sources. Only
        // their privacy matters to an output.
        reading.sources.retain(|source| {
            !trace
                .given
                .iter()
                .any(|given| given.name() == source.name())
        });
        Ok(Self { queue, ..reading })
    }

    /// Reads the site as of `now`, or as of the end of the dump if `now` is `None`.
    fn read(trace: &TraceFile, now: Option<Millis>) -> Result<Self> {
        let (mut sources, settings) = (vec![trace.source.clone()], trace.settings.clone());
        let side = SideFiles::read(trace, &mut sources)?;
        let mut plan = SitePlan {
            now,
            ..side.require_site()?.clone()
        };
        let table = Table::open_with(&trace.source, &settings.table, TRACE_FIELDS)?;
        if !table.has(Field::Start) && !table.has(Field::Wait) {
            let problem = "it has no column Start, so it does not say which jobs run and which \
                           wait; `ares collect` writes one";
            return Err(Error::in_file(table.file(), problem));
        }
        let (mut loaded, _) = load_trace(
            &table,
            &settings.cluster,
            &settings.table,
            &[],
            Some(&plan),
            &trace.given,
        )?;
        let jobs = &loaded.trace;
        side.check_zones(jobs)?;
        loaded
            .read
            .absorb(&side.against(jobs, &jobs.whole(), loaded.capacity_origin));
        let site = jobs.catalog.site.clone().filter(|_| {
            jobs.epoch.is_some() || jobs.requests.is_empty() || plan.cluster.is_from_file()
        });
        let now = now
            .or(site.as_ref().map(|site| site.dump_end.time))
            .filter(|&time| time > 0);
        for amendment in &loaded.amendments {
            amendment.apply(Arc::make_mut(&mut plan.cluster));
        }
        let (Some(site), Some(now), Some(policy)) = (site, now, side.real_policy()) else {
            return Err(Error::in_file(
                trace.source.name(),
                "it has no job with a date, so there is no moment to start from",
            ));
        };
        Ok(Self {
            epoch: if jobs.requests.is_empty() {
                now
            } else {
                jobs.origin
            },
            loaded,
            site,
            plan,
            policy,
            now,
            queue: Vec::new(),
            sources,
            is_synthetic: side.is_synthetic,
            settings,
        })
    }

    /// Reads a trace of past jobs. A `sacct` dump is assumed to come from this cluster.
    pub fn history(&mut self, path: &Path) -> Result<LoadedTrace> {
        let (settings, trace) = (&self.settings, TraceFile::open(path, &self.settings)?);
        let plan = SitePlan {
            now: None,
            // The past jobs must fit today's cluster, so their record is not allowed to amend it.
            recorded: Some(Arc::new(ClusterSpec::clone(&self.plan.cluster))),
            complete_from: trace.complete_from,
            ..self.plan.clone()
        };
        self.sources.push(trace.source.clone());
        let table = Table::open_with(&trace.source, &settings.table, TRACE_FIELDS)?;
        Ok(load_trace(
            &table,
            &settings.cluster,
            &settings.table,
            &[],
            (trace.wants_nodes || plan.cluster.is_from_file()).then_some(&plan),
            &[],
        )?
        .0)
    }
}
