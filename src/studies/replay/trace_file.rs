//! Opens the path that a user gives as a trace, which can be a file, a folder of logs or the folder
//! of a site. The resulting `TraceFile` is the input of `Setup` and `PolicyReader`.

use std::path::{Path, PathBuf};

use super::settings::ReplaySettings;
use crate::core::error::{Error, Result};
use crate::core::facts::FactUse;
use crate::core::workload::DEFAULT_SEED;
use crate::core::workload::time::{Millis, SECOND};
use crate::edges::input::TRACE_FIELDS;
use crate::edges::slurm::folder;
use crate::edges::table::settings::Format;
use crate::edges::table::{Source, Table, open_folder};

/// The file of jobs and the replay's settings. For a site's folder, the settings also name the
/// other files in that folder.
#[derive(Clone)]
pub struct TraceFile {
    pub source: Source,
    pub settings: ReplaySettings,
    pub is_folder: bool,
    /// Whether the trace is replayed on nodes, provided that its `slurm.conf` names any.
    pub wants_nodes: bool,
    /// The time from which a site's dump contains every job, if the site's folder states it.
    pub complete_from: Option<Millis>,
    /// The file that `complete_from` was read from.
    pub since_file: Option<Source>,
    /// The output of `sshare` at the time of a site's dump. It is only set if the shares come from
    /// another file.
    pub usage_file: Option<PathBuf>,
    pub node_lists_file: Option<PathBuf>,
    /// Tables in memory, which the settings name in place of files.
    pub given: Vec<Source>,
    /// The seed for all random choices in the replays of this trace.
    pub seed: u64,
}

impl TraceFile {
    pub fn open(path: &Path, settings: &ReplaySettings) -> Result<Self> {
        Self::open_in(path, path, settings)
    }

    /// Opens `path`. If it is a folder, any file that it lacks is taken from the folder `site`.
    pub fn open_in(path: &Path, site: &Path, settings: &ReplaySettings) -> Result<Self> {
        if !path.is_dir() {
            return Self::of(Source::open(path)?, settings);
        }
        let find = |name: &str| {
            let files = [path, site]
                .map(|folder| ["", ".gz", ".zst"].map(|end| folder.join(format!("{name}{end}"))));
            files.into_iter().flatten().find(|file| file.exists())
        };
        if find(folder::JOBS).is_none()
            && let Some(logs) = open_folder(path)?
        {
            return Self::of(logs, settings);
        }
        let lacks = |name| {
            let problem = format!(
                "this folder has no {name}, so it is no site; name a file, a folder that `ares \
                 collect` wrote, or one with logs of PBS, LSF or Grid Engine"
            );
            Error::in_file(path.display(), problem)
        };
        let (jobs, mut settings) = (
            find(folder::JOBS).ok_or_else(|| lacks(folder::JOBS))?,
            settings.clone(),
        );
        let since_file = find(folder::SINCE)
            .map(|file| Source::open(&file))
            .transpose()?;
        let of_folder = |settings: &ReplaySettings| {
            Ok::<_, Error>(Self {
                is_folder: true,
                complete_from: since_file.as_ref().map(read_since).transpose()?,
                since_file: since_file.clone(),
                ..Self::of(Source::open(&jobs)?, settings)?
            })
        };
        if settings.cluster.cluster.is_some() {
            return of_folder(&settings);
        }
        let (files, is_pool) = (&mut settings.policy, settings.cluster.asks_for_pool());
        files.slurm_conf = Some(
            files
                .slurm_conf
                .take()
                .or_else(|| find(folder::CONF))
                .ok_or_else(|| lacks(folder::CONF))?,
        );
        files.qos = files.qos.take().or_else(|| find(folder::QOS));
        files.assoc = files.assoc.take().or_else(|| find(folder::ASSOCIATIONS));
        // The associations hold the shares too.
        files.shares = files
            .shares
            .take()
            .or_else(|| find(folder::SHARES).filter(|_| files.assoc.is_none()));
        files.events = files
            .events
            .take()
            .or_else(|| find(folder::EVENTS).filter(|_| !is_pool));
        files.reservations = files
            .reservations
            .take()
            .or_else(|| find(folder::RESERVATIONS).filter(|_| !is_pool));
        // Usage from another folder would describe a different time than the dump of jobs.
        let is_usable = |file: &PathBuf| files.shares.is_none() && file.parent() == jobs.parent();
        let usage_file = find(folder::SHARES).filter(is_usable);
        Ok(Self {
            usage_file,
            node_lists_file: find(folder::NODE_LISTS),
            ..of_folder(&settings)?
        })
    }

    /// Prepares the trace for work that needs a plain pool. Of the facts in the record, only the
    /// cluster's size then applies.
    pub fn keep_to_plain_pool(&mut self) {
        let facts = &mut self.settings.cluster.facts;
        if *facts == FactUse::All {
            *facts = FactUse::UsableSize;
        }
    }

    pub fn of(source: Source, settings: &ReplaySettings) -> Result<Self> {
        let wants_nodes = settings.policy.slurm_conf.is_some()
            && !settings.cluster.asks_for_pool()
            && Table::open_with(&source, &settings.table, TRACE_FIELDS)?.format() == Format::Sacct;
        Ok(Self {
            source,
            settings: settings.clone(),
            is_folder: false,
            complete_from: None,
            since_file: None,
            usage_file: None,
            node_lists_file: None,
            wants_nodes,
            given: Vec::new(),
            seed: DEFAULT_SEED,
        })
    }
}

fn read_since(file: &Source) -> Result<Millis> {
    let seconds = file.text()?.trim().parse::<u32>();
    seconds
        .map(|seconds| Millis::from(seconds) * SECOND)
        .map_err(|_| {
            Error::in_file(
                file.name(),
                "expected seconds since 1970, or 0 for a dump that has every job",
            )
        })
}
