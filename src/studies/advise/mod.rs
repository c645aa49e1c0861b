//! Applies a model to a live Slurm queue, for `ares advise`. In each cycle, `objections` checks that
//! the model suits the cluster, `columns` selects the jobs, `past` reads the finished jobs, `advice`
//! rates the pending jobs, and `steer` turns the ratings into proposed site factors or nice values.
//! Then `watch` measures the real waits, and `updates` sends the proposed values to Slurm or
//! restores the original ones.

mod advice;
mod columns;
mod objections;
mod past;
mod steer;
mod updates;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::advice::rate;
pub use self::steer::Proposal;
pub use self::updates::Tally;
pub use self::watch::Waits;
use self::watch::Watch;
use crate::core::error::{Error, Result};
use crate::core::features::RangeCount;
use crate::core::keyword::Keyword;
use crate::core::message::Message;
use crate::core::model::Model;
use crate::core::policy::PeakBacklog;
use crate::core::policy::orders::SiteTerm;
use crate::core::workload::time::{MINUTE, Millis, Span};
use crate::edges::records::ImportanceMap;
use crate::edges::slurm::conf::SlurmConf;
use crate::edges::slurm::live::journal::{Journal, Lever};
use crate::edges::slurm::live::{self, LiveJob};
use crate::edges::table::{ClusterSettings, ReadSummary, Source, TableSettings};

#[derive(Debug, Clone)]
pub struct AdviseSettings {
    pub apply: bool,
    /// Whether to apply the advice even if there are objections to using the model on this cluster.
    pub force: bool,
    pub lever: Lever,
    pub range: Option<u32>,
    /// The most jobs to update in a cycle. The default is the limit that the model stores.
    pub max_updates: Option<u32>,
    /// The interval at which the caller repeats the cycle, if it does.
    pub every: Option<Span>,
    /// The longest that a job may wait.
    pub max_wait: Option<Span>,
    /// Whether all advice is undone once a job has waited longer than `max_wait`.
    pub undoes_when_late: bool,
    pub journal: Option<PathBuf>,
    /// A trace of finished jobs. Without it, the jobs of the last `since` are read from Slurm's
    /// database.
    pub history: Option<PathBuf>,
    pub since: Span,
    pub cluster: ClusterSettings,
    pub table: TableSettings,
}

impl AdviseSettings {
    /// Fills in the token kind, the importance map, the longest wait and the size of a filtered pool
    /// from the model, where they were not given. A token kind that differs from the model's is
    /// refused.
    pub fn for_model(mut self, model: &Model) -> Result<Self> {
        if let Some((given, learned)) = self.cluster.tokens.zip(model.steering.tokens)
            && given != learned
        {
            let text = format!(
                "the model counts {} as its tokens, and not {}; leave out %s",
                learned.word(),
                given.word()
            );
            return Err(Error::setting(text, &["tokens"]));
        }
        self.cluster.tokens = self.cluster.tokens.or(model.steering.tokens);
        if self.cluster.importance.is_empty() {
            self.cluster
                .importance
                .clone_from(&model.steering.importance);
        }
        // The guard depends on a job's share of the capacity, so a model that was tuned on one pool
        // needs the size of that pool, and not that of the whole cluster.
        if let (Some(site), Some(conditions)) = (&model.steering.site, &model.steering.conditions)
            && site.is_filtered
            && self.cluster.quotas.is_none()
        {
            let judged = conditions.load.capacity.into();
            self.cluster.capacity.get_or_insert(judged);
        }
        let promised = model
            .promise()
            .map(|promise| Span((promise.longest_wait_min * MINUTE as f64) as Millis));
        self.max_wait = self.max_wait.or(promised);
        if self.undoes_when_late && self.max_wait.is_none() {
            return Err(Error::setting(
                "%s undo needs %s, since this model promises no longest wait",
                &["when-late", "max-wait"],
            ));
        }
        Ok(self)
    }

    /// Reads the current queue and the controller's current settings.
    fn read_cluster(&self) -> Result<(Vec<LiveJob>, SlurmConf)> {
        let mut jobs = live::queue(self.cluster.tokens)?;
        let conf = live::configuration()?;
        if !conf.cluster.priority.basic {
            live::read_site_factors(&mut jobs)?;
        }
        live::read_tiers(&mut jobs)?;
        Ok((jobs, conf))
    }

    /// The number of tokens that the scored jobs share. It is `None` if the quota tree gives it.
    fn capacity(&self) -> Result<Option<u64>> {
        match (self.cluster.capacity, &self.cluster.quotas) {
            (None, None) => live::capacity(self.cluster.tokens).map(Some),
            (given, _) => Ok(given),
        }
    }

    fn journal_path(&self, conf: &SlurmConf) -> Result<PathBuf> {
        self.journal
            .clone()
            .map_or_else(|| Journal::usual_path(&conf.cluster.name), Ok)
    }

    fn undo(&self, jobs: &[LiveJob], journal: &mut Journal) -> Result<Tally> {
        updates::undo(jobs, journal, || Ok(self.read_cluster()?.0))
    }
}

/// Runs the cycles of advice, and holds the state that one cycle passes to the next.
pub struct Adviser {
    settings: AdviseSettings,
    /// The journal is opened and locked on first use, and then stays open.
    journal: Option<Journal>,
    watch: Watch,
    peak_backlog: PeakBacklog,
    /// The jobs that Slurm has refused to update.
    refused: FxHashSet<String>,
    /// The latest answer of Slurm's database about the finished jobs.
    last_history: Option<Source>,
}

/// The result of reading and rating the queue once.
pub struct Cycle {
    /// The time of the cycle, in milliseconds since 1970.
    pub time: Millis,
    /// The eligible pending jobs, in the proposed order.
    pub proposals: Vec<Proposal>,
    pub running: usize,
    /// The number of pending jobs that are held or not yet eligible.
    pub left_alone: usize,
    /// The number of pending jobs that request no tokens, or that a filter excludes.
    pub not_rated: usize,
    pub waits: Waits,
    /// This is set if a job has waited too long, so that the cycle undid all advice and sent no new
    /// values.
    pub undone: Option<Tally>,
    pub range: u32,
    pub outside_range: RangeCount,
    /// The outcomes of the updates. It is `None` in a dry run, and if the advice was undone.
    pub tally: Option<Tally>,
    pub journal: PathBuf,
    pub read: Option<ReadSummary>,
    pub warnings: Vec<Message>,
}

/// The result of undoing the advice.
pub struct Undo {
    pub journal: PathBuf,
    /// This is `None` if there is no journal at that path.
    pub tally: Option<Tally>,
    /// The number of pending jobs that had a site factor before the undo.
    pub jobs_with_factor: usize,
}

impl Adviser {
    pub fn new(settings: AdviseSettings) -> Self {
        Self {
            settings,
            journal: None,
            watch: Watch::default(),
            peak_backlog: PeakBacklog::default(),
            refused: FxHashSet::default(),
            last_history: None,
        }
    }

    /// Whether the journal is open and has values to restore.
    pub fn has_changes(&self) -> bool {
        self.journal
            .as_ref()
            .is_some_and(|journal| !journal.entries.is_empty())
    }

    /// Restores the original value of each job that still has the value that Ares set.
    pub fn undo(&mut self) -> Result<Undo> {
        let (jobs, conf) = self.settings.read_cluster()?;
        let path = self.settings.journal_path(&conf)?;
        if self.journal.is_none() && path.exists() {
            self.journal = Some(Journal::open(&path, true)?);
        }
        Ok(Undo {
            journal: path,
            tally: self
                .journal
                .as_mut()
                .map(|journal| self.settings.undo(&jobs, journal))
                .transpose()?,
            jobs_with_factor: jobs
                .iter()
                .filter(|job| job.site_factor.is_some_and(|factor| factor != 0))
                .count(),
        })
    }

    /// Reads the queue, rates the pending jobs, and updates them unless this is a dry run.
    pub fn cycle(&mut self, model: &Arc<Model>) -> Result<Cycle> {
        let (settings, lever) = (&self.settings, self.settings.lever);
        let (all_jobs, conf) = settings.read_cluster()?;
        let journal = match &mut self.journal {
            Some(journal) => journal,
            unopened => unopened.insert(Journal::open(
                &settings.journal_path(&conf)?,
                settings.apply,
            )?),
        };
        let by_id = updates::forget_ended(journal, &all_jobs);
        self.refused.retain(|job| by_id.contains_key(job.as_str()));
        drop(by_id);

        let capacity = settings.capacity()?;
        let mut warnings = objections::all(model, &conf, capacity, settings);
        if settings.apply && !settings.force && !warnings.is_empty() {
            let ending = Message::new(". Pass %s to apply all the same", &["force"]);
            return Err(Error::unsuitable(Message::joined(
                "refusing to apply: ",
                &warnings,
                ending,
            )));
        }
        let mut term = SiteTerm::of(model.clone(), &conf.cluster.priority.weights());
        term.range = settings.range.unwrap_or(term.range);
        term.most_updates = settings.max_updates.unwrap_or(term.most_updates);

        let (mut past, read) = past::read(
            settings,
            capacity,
            model,
            &mut self.last_history,
            &mut warnings,
        )?;
        let time = live::now();
        let (jobs, extras) = columns::select(
            &all_jobs,
            &settings.table.filters,
            model.extras(),
            time,
            read.is_some(),
            &mut warnings,
        )?;
        Arc::make_mut(&mut past.catalog).extras = extras;
        let importance = ImportanceMap::parse(&settings.cluster.importance, &[])?;
        let (advice, outside_range) = rate(
            &term,
            &jobs,
            past,
            &importance,
            settings.max_wait,
            &mut self.peak_backlog,
            time,
        )?;
        let proposals = steer::propose(&jobs, advice, lever, journal, &self.refused);
        let is_flattened =
            |proposal: &&Proposal| proposal.proposed_priority == 1 && proposal.proposed > Some(0);
        let flattened = proposals.iter().filter(is_flattened).count();
        if lever == Lever::Nice && flattened > 1 {
            let text = format!(
                "Nice would push {flattened} jobs to Slurm's lowest priority, where they go by \
                 submission; use a lower %s, which for a tuned model means tuning it again"
            );
            warnings.push(Message::new(text, &["site-range"]));
        }

        let waits = self
            .watch
            .observe(&jobs, &proposals, model.promise(), settings.max_wait);
        let (mut undone, mut tally) = (None, None);
        if settings.apply && settings.undoes_when_late && waits.is_past_limit {
            undone = Some(settings.undo(&all_jobs, journal)?);
        } else if settings.apply {
            tally = Some(updates::apply(
                &jobs,
                &proposals,
                lever,
                term.most_updates as usize,
                journal,
                &mut self.refused,
            )?);
        }
        let is_left_alone =
            |job: &&LiveJob| !job.is_running && job.eligible.is_none() && job.tokens > 0;
        let left_alone = jobs.iter().filter(is_left_alone).count();
        let pending = all_jobs.iter().filter(|job| !job.is_running).count();
        Ok(Cycle {
            time,
            not_rated: pending - left_alone - proposals.len(),
            waits,
            undone,
            proposals,
            running: jobs.iter().filter(|job| job.is_running).count(),
            left_alone,
            range: term.range,
            outside_range,
            tally,
            journal: journal.path.clone(),
            read,
            warnings,
        })
    }
}
