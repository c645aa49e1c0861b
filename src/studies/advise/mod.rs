//! A model's advice on a live Slurm queue.

mod advice;
mod columns;
pub mod steer;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use self::advice::{objections, rate};
use self::steer::{Proposal, Tally};
pub use self::watch::Waits;
use self::watch::Watch;
use super::replay::load_trace;
use crate::core::error::{Error, Result};
use crate::core::features::RangeCount;
use crate::core::limits;
use crate::core::message::Message;
use crate::core::model::Model;
use crate::core::policy::orders::SiteTerm;
use crate::core::workload::time::{Millis, Span};
use crate::core::workload::{Catalog, Trace};
use crate::edges::input::TRACE_FIELDS;
use crate::edges::input::{
    ClusterSettings, ImportanceMap, ReadSummary, Source, Table, TableSettings, read_quotas,
};
use crate::edges::site::SlurmConf;
use crate::edges::slurm::journal::{Journal, Lever};
use crate::edges::slurm::live::{self, LiveJob};

#[derive(Debug, Clone)]
pub struct AdviseSettings {
    pub apply: bool,
    /// Whether to apply even what would be refused.
    pub force: bool,
    pub lever: Lever,
    pub range: Option<u32>,
    pub max_updates: usize,
    /// The longest that a job may wait, in place of what the model promised; and whether all is undone past it.
    pub max_wait: Option<Span>,
    pub undoes_when_late: bool,
    pub journal: Option<PathBuf>,
    /// A trace of finished jobs, in place of those of the last `since` from Slurm's database.
    pub history: Option<PathBuf>,
    pub since: Span,
    pub cluster: ClusterSettings,
    pub table: TableSettings,
}

/// Holds the journal, which is opened and locked only once.
pub struct Adviser {
    settings: AdviseSettings,
    journal: Option<Journal>,
    watch: Watch,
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

impl Adviser {
    pub fn new(settings: AdviseSettings) -> Self {
        Self {
            settings,
            journal: None,
            watch: Watch::default(),
        }
    }

    /// The queue and the controller's settings now.
    fn look(&mut self, will_write: bool) -> Result<(Vec<LiveJob>, SlurmConf, &mut Journal)> {
        let mut jobs = live::queue(self.settings.cluster.tokens)?;
        let conf = live::configuration()?;
        if !conf.is_basic {
            live::read_site_factors(&mut jobs)?;
        }
        live::read_tiers(&mut jobs)?;
        let path = || {
            self.settings
                .journal
                .clone()
                .map_or_else(|| Journal::usual_path(&conf.cluster_name), Ok)
        };
        let journal = self
            .journal
            .take()
            .map_or_else(|| Journal::open(&path()?, will_write), Ok)?;
        Ok((jobs, conf, self.journal.insert(journal)))
    }

    /// Whether the journal, once opened, has values to restore.
    pub fn has_changes(&self) -> bool {
        self.journal
            .as_ref()
            .is_some_and(|journal| !journal.entries.is_empty())
    }

    /// Restores the values that are still ours, and says in which journal they were.
    pub fn undo(&mut self) -> Result<(Tally, PathBuf)> {
        let (jobs, _, journal) = self.look(true)?;
        Ok((steer::undo(&jobs, journal)?, journal.path.clone()))
    }

    pub fn cycle(&mut self, model: &Arc<Model>) -> Result<Cycle> {
        let (settings, mut watch) = (self.settings.clone(), std::mem::take(&mut self.watch));
        let cycle = self.cycle_with(model, &settings, &mut watch);
        self.watch = watch;
        cycle
    }

    fn cycle_with(
        &mut self,
        model: &Arc<Model>,
        settings: &AdviseSettings,
        watch: &mut Watch,
    ) -> Result<Cycle> {
        if settings.undoes_when_late && settings.max_wait.is_none() && model.promise().is_none() {
            return Err(Error::setting(
                "%s undo needs %s, since this model promises no longest wait",
                &["when-late", "max-wait"],
            ));
        }
        let (lever, (all, conf, journal)) = (settings.lever, self.look(settings.apply)?);
        steer::forget_ended(journal, &all);
        let mut warnings = objections(model, &conf, lever == Lever::SiteFactor);
        if settings.apply && !settings.force && !warnings.is_empty() {
            let refusal = Message::joined(
                "refusing to apply: ",
                &warnings,
                Message::new(". Pass %s to apply all the same", &["force"]),
            );
            return Err(Error::unsuitable(refusal));
        }
        let (map, weights) = (model.steering.site.as_ref(), &conf.site.weights);
        warnings.extend(map.filter(|map| map.tuned_for != *weights).map(|map| {
            format!(
                "the model was tuned for the weights {}, and the cluster has {weights}; tune it again",
                map.tuned_for
            )
            .into()
        }));
        let range = settings
            .range
            .unwrap_or(map.map_or(weights.site_range(), |map| map.range));
        let ((mut past, read), time) = (past(settings, model, &mut warnings)?, live::now());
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
        let (advice, outside_range) = rate(&term, &jobs, past, &importance, time)?;
        let proposals = steer::propose(&jobs, advice, lever, journal);
        let is_flattened =
            |proposal: &&Proposal| proposal.proposed_priority == 1 && proposal.proposed > Some(0);
        let flattened = proposals.iter().filter(is_flattened).count();
        warnings.extend((lever == Lever::Nice && flattened > 1).then(|| {
            let text = format!(
                "Nice would push {flattened} jobs to Slurm's lowest priority, where they go by submission; lower %s"
            );
            Message::new(text, &["range"])
        }));
        let waits = watch.look(&jobs, &proposals, model.promise(), settings.max_wait);
        let undoes = settings.apply && settings.undoes_when_late && waits.is_past_limit;
        let undone = undoes.then(|| steer::undo(&all, journal)).transpose()?;
        let tally = (settings.apply && !undoes)
            .then(|| steer::apply(&jobs, &proposals, lever, settings.max_updates, journal))
            .transpose()?;
        let running = jobs.iter().filter(|job| job.is_running).count();
        let left_alone = jobs
            .iter()
            .filter(|job| !job.is_running && job.eligible.is_none() && job.tokens > 0)
            .count();
        Ok(Cycle {
            time,
            not_rated: all.iter().filter(|job| !job.is_running).count()
                - left_alone
                - proposals.len(),
            waits,
            undone,
            proposals,
            running,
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

/// The finished jobs that the model can use, on a cluster of the right size.
fn past(
    settings: &AdviseSettings,
    model: &Model,
    warnings: &mut Vec<Message>,
) -> Result<(Trace, Option<ReadSummary>)> {
    let (mut cluster, table) = (settings.cluster.clone(), &settings.table);
    if cluster.capacity.is_none() && cluster.quotas.is_none() {
        cluster.capacity = Some(live::capacity(cluster.tokens)?);
    }
    let source = match &settings.history {
        Some(path) => Some(Source::open(path)?),
        None if model.steering.history.is_none() => None,
        None => live::history(settings.since)
            .map_err(|error| {
                let text = format!("{error}. Run times are estimated from what the model remembers; %s gives it more");
                warnings.push(Message::after_input(text, &["history"]));
            })
            .ok(),
    };
    if let Some(source) = source {
        let (loaded, _) = load_trace(
            &Table::open_with(&source, table, TRACE_FIELDS)?,
            &cluster,
            table,
            &[],
            None,
            &[],
        )?;
        return Ok((loaded.trace, Some(loaded.read)));
    }
    let mut catalog = Catalog::default();
    if let Some(path) = &cluster.quotas {
        catalog.aus = read_quotas(&Source::open(path)?, &table.for_companion())?.0;
    }
    catalog.capacity = cluster
        .capacity
        .unwrap_or(catalog.aus.root_quota())
        .clamp(1, limits::TOKENS.into()) as u32;
    Ok((
        Trace {
            catalog: catalog.into(),
            ..Trace::default()
        },
        None,
    ))
}
