//! A model's advice on a live Slurm queue.

mod advice;
mod columns;
mod past;
mod steer;
mod updates;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use self::advice::{objections, rate};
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
use crate::edges::table::{ClusterSettings, ReadSummary, TableSettings};

#[derive(Debug, Clone)]
pub struct AdviseSettings {
    pub apply: bool,
    /// Whether to apply even what would be refused.
    pub force: bool,
    pub lever: Lever,
    pub range: Option<u32>,
    pub max_updates: usize,
    /// The longest that a job may wait.
    pub max_wait: Option<Span>,
    /// Whether all advice is undone once a job has waited longer.
    pub undoes_when_late: bool,
    pub journal: Option<PathBuf>,
    /// A trace of finished jobs, in place of those of the last `since` from Slurm's database.
    pub history: Option<PathBuf>,
    pub since: Span,
    pub cluster: ClusterSettings,
    pub table: TableSettings,
}

impl AdviseSettings {
    /// Fills in what the model knows of the jobs that it learned from, and refuses tokens of
    /// another kind.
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

    /// The queue and the controller's settings now.
    fn look(&self) -> Result<(Vec<LiveJob>, SlurmConf)> {
        let mut jobs = live::queue(self.cluster.tokens)?;
        let conf = live::configuration()?;
        if !conf.cluster.priority.basic {
            live::read_site_factors(&mut jobs)?;
        }
        live::read_tiers(&mut jobs)?;
        Ok((jobs, conf))
    }

    fn journal_path(&self, conf: &SlurmConf) -> Result<PathBuf> {
        self.journal
            .clone()
            .map_or_else(|| Journal::usual_path(&conf.cluster.name), Ok)
    }

    fn undo(&self, jobs: &[LiveJob], journal: &mut Journal) -> Result<Tally> {
        updates::undo(jobs, journal, || Ok(self.look()?.0))
    }
}

/// Holds what one cycle hands on to the next.
pub struct Adviser {
    settings: AdviseSettings,
    /// It is opened and locked only once.
    journal: Option<Journal>,
    watch: Watch,
    peak_backlog: PeakBacklog,
    /// The jobs that Slurm has refused to update.
    refused: FxHashSet<String>,
}

/// One look at the queue, and what came of it.
pub struct Cycle {
    /// In milliseconds since 1970.
    pub time: Millis,
    /// The eligible pending jobs, in the proposed order.
    pub proposals: Vec<Proposal>,
    pub running: usize,
    /// Pending jobs that are held or not yet eligible.
    pub left_alone: usize,
    /// Pending jobs that ask for no token, or that a filter leaves out.
    pub not_rated: usize,
    pub waits: Waits,
    /// Set if a job has waited too long, and all was undone in place of any update.
    pub undone: Option<Tally>,
    pub range: u32,
    pub outside_range: RangeCount,
    /// `None` in a dry run.
    pub tally: Option<Tally>,
    pub journal: PathBuf,
    pub read: Option<ReadSummary>,
    pub warnings: Vec<Message>,
}

/// What came of an undo.
pub struct Undo {
    pub journal: PathBuf,
    /// `None` if there is no journal at that place.
    pub tally: Option<Tally>,
    /// How many pending jobs had a site factor before.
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
        }
    }

    /// Whether the journal, once opened, has values to restore.
    pub fn has_changes(&self) -> bool {
        self.journal
            .as_ref()
            .is_some_and(|journal| !journal.entries.is_empty())
    }

    /// Restores the values that are still ours.
    pub fn undo(&mut self) -> Result<Undo> {
        let (jobs, conf) = self.settings.look()?;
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

    pub fn cycle(&mut self, model: &Arc<Model>) -> Result<Cycle> {
        let (settings, lever) = (&self.settings, self.settings.lever);
        let (all, conf) = settings.look()?;
        let journal = match &mut self.journal {
            Some(journal) => journal,
            unopened => unopened.insert(Journal::open(
                &settings.journal_path(&conf)?,
                settings.apply,
            )?),
        };
        let by_id = updates::forget_ended(journal, &all);
        self.refused.retain(|job| by_id.contains_key(job.as_str()));
        drop(by_id);

        let mut warnings = objections(model, &conf, lever == Lever::SiteFactor);
        if settings.apply && !settings.force && !warnings.is_empty() {
            let ending = Message::new(". Pass %s to apply all the same", &["force"]);
            return Err(Error::unsuitable(Message::joined(
                "refusing to apply: ",
                &warnings,
                ending,
            )));
        }
        let (map, weights) = (
            model.steering.site.as_ref(),
            &conf.cluster.priority.weights(),
        );
        let range = settings
            .range
            .unwrap_or(map.map_or(weights.site_range(), |map| map.range));

        let (mut past, read) = past::read(settings, model, &mut warnings)?;
        let time = live::now();
        let (jobs, extras) = columns::select(
            &all,
            &settings.table.filters,
            model.extras(),
            time,
            read.is_some(),
            &mut warnings,
        )?;
        Arc::make_mut(&mut past.catalog).extras = extras;
        let importance = ImportanceMap::parse(&settings.cluster.importance, &[])?;
        let term = SiteTerm {
            model: model.clone(),
            range,
            refresh: 0,
        };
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
                 submission; lower %s"
            );
            warnings.push(Message::new(text, &["range"]));
        }

        let waits = self
            .watch
            .look(&jobs, &proposals, model.promise(), settings.max_wait);
        let (mut undone, mut tally) = (None, None);
        if settings.apply && settings.undoes_when_late && waits.is_past_limit {
            undone = Some(settings.undo(&all, journal)?);
        } else if settings.apply {
            tally = Some(updates::apply(
                &jobs,
                &proposals,
                lever,
                settings.max_updates,
                journal,
                &mut self.refused,
            )?);
        }
        let is_left_alone =
            |job: &&LiveJob| !job.is_running && job.eligible.is_none() && job.tokens > 0;
        let left_alone = jobs.iter().filter(is_left_alone).count();
        let pending = all.iter().filter(|job| !job.is_running).count();
        Ok(Cycle {
            time,
            not_rated: pending - left_alone - proposals.len(),
            waits,
            undone,
            proposals,
            running: jobs.iter().filter(|job| job.is_running).count(),
            left_alone,
            range,
            outside_range,
            tally,
            journal: journal.path.clone(),
            read,
            warnings,
        })
    }
}
