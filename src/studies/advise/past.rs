//! Reads the finished jobs for a cycle of advice. The model estimates run times from them, and its
//! guard learns the recent backlog from them.

use super::AdviseSettings;
use crate::core::error::{Error, Result};
use crate::core::estimate::History;
use crate::core::facts::FactUse;
use crate::core::limits;
use crate::core::message::Message;
use crate::core::model::Model;
use crate::core::policy::PeakBacklog;
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Trace};
use crate::edges::input::{TRACE_FIELDS, read_quotas};
use crate::edges::slurm::live;
use crate::edges::table::{ClusterSettings, ReadSummary, Source, Table, TableSettings};
use crate::studies::replay::load_trace;

/// Returns a trace of the finished jobs, whose catalog has the cluster's capacity and AUs. The
/// trace has no jobs if no history file is given and the model needs none, or if none can be read.
/// `last_history` keeps the database's latest readable answer from one cycle to the next.
pub fn read(
    settings: &AdviseSettings,
    capacity: Option<u64>,
    model: &Model,
    last_history: &mut Option<Source>,
    warnings: &mut Vec<Message>,
) -> Result<(Trace, Option<ReadSummary>)> {
    let cluster = ClusterSettings {
        capacity,
        ..settings.cluster.clone()
    };
    // The user cannot fix a row in Slurm's database, so a bad row is counted and skipped.
    let table = TableSettings {
        skip_bad_rows: true,
        ..settings.table.clone()
    };
    let load = |source: &Source| {
        let rows = Table::open_with(source, &table, TRACE_FIELDS)?;
        let (loaded, _) = load_trace(
            &rows,
            &ClusterSettings {
                facts: FactUse::Peak,
                ..cluster.clone()
            },
            &table,
            &[],
            None,
            &[],
        )?;
        Ok((loaded.trace, Some(loaded.read)))
    };
    if let Some(path) = &settings.history {
        return load(&Source::open(path)?);
    }
    let follows_backlog = model
        .steering
        .guard
        .is_some_and(|guard| guard.backlog_factor > 0.0);
    if model.steering.history.is_some() || follows_backlog {
        let answer = live::history(settings.since);
        let error = match answer.and_then(|source| Ok((load(&source)?, source))) {
            Ok((past, source)) => {
                *last_history = Some(source);
                return Ok(past);
            }
            Err(error) => error,
        };
        if let Some(earlier) = last_history {
            let text = format!("{error}. This cycle uses the finished jobs of an earlier one");
            warnings.push(text.into());
            return load(earlier);
        }
        // Without the finished jobs, the model's order is not the one that was judged.
        if settings.apply && !settings.force {
            return Err(match error {
                // These errors will not go away, so they must not become a Slurm error, which the
                // next cycle would retry.
                Error::Usage(_) | Error::Setting { .. } | Error::Io { .. } => error,
                _ => Error::Slurm(format!(
                    "{error}. Nothing was applied, because the model needs the jobs that have \
                     finished, from Slurm's database or from a history file"
                )),
            });
        }
        let text = format!(
            "{error}. This cycle goes on without the jobs that have finished; %s can give them \
             from a file"
        );
        warnings.push(Message::after_input(text, &["history"]));
    }
    Ok((without_jobs(&cluster, &table)?, None))
}

fn without_jobs(cluster: &ClusterSettings, table: &TableSettings) -> Result<Trace> {
    let mut catalog = Catalog::default();
    if let Some(path) = &cluster.quotas {
        catalog.aus = read_quotas(&Source::open(path)?, &table.for_companion())?.0;
    }
    let capacity = cluster.capacity.unwrap_or(catalog.aus.root_quota());
    catalog.capacity = capacity.clamp(1, limits::TOKENS.into()) as u32;
    Ok(Trace {
        catalog: catalog.into(),
        ..Trace::default()
    })
}

/// Reconstructs the backlog from the recorded waits, and returns its peak up to `now`.
pub fn peak_backlog(past: &Trace, mut history: Option<&mut History>, now: Millis) -> PeakBacklog {
    let mut peak = PeakBacklog::default();
    let Some(epoch) = past.epoch else { return peak };
    let mut changes = Vec::new();
    for (job, &wait) in past
        .requests
        .iter()
        .zip(&past.recorded_waits)
        .filter(|(_, wait)| **wait > 0)
    {
        let estimate = history.as_mut().map_or(job.declared_estimate(), |history| {
            let kind = history.kind_of(&past.catalog, job);
            history.estimate(kind)
        });
        let work = i128::from(job.tokens) * i128::from(estimate);
        changes.extend([
            (epoch + job.submit, work),
            (epoch + job.submit + wait, -work),
        ]);
    }
    changes.sort_unstable();
    let mut queued = 0;
    for (time, change) in changes.into_iter().take_while(|&(time, _)| time <= now) {
        queued += change;
        peak.observe(queued as f64 / f64::from(past.catalog.capacity), time);
    }
    peak
}
