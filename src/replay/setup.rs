//! From a trace file and the options of `replay` to something that can be replayed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use rayon::prelude::*;
use serde::Serialize;

use super::metrics::Metrics;
use super::{Replay, Rules, Schedule};
use crate::error::{Error, Result, quoted};
use crate::features::Extra;
use crate::input::cell::{Reading, date};
use crate::input::{
    CapacityOrigin, LoadedTrace, ReadSummary, Source, Table, TableOptions, TraceOptions, read_quotas, read_trace,
};
use crate::policy::{OrderKind, Policy, PolicyOptions, PolicyReader};
use crate::workload::time::{Millis, Span, round_millis};
use crate::workload::{AuTree, Trace, Window, Workload};

/// A time in a trace: an offset from its first submission, a share of its span, or a timestamp.
#[derive(Debug, Clone, PartialEq)]
pub struct Moment {
    text: String,
    kind: MomentKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum MomentKind {
    Offset(Millis),
    Share(f64),
    Stamp(date::Stamp),
}

impl FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share = text
            .strip_suffix('%')
            .and_then(|percent| percent.trim().parse::<f64>().ok())
            .filter(|percent| (0.0..=100.0).contains(percent));
        let stamp = || match date::read(text)? {
            Reading::Plain(stamp) | Reading::Styled(stamp, _) => Some(MomentKind::Stamp(stamp)),
            Reading::Either(..) => None,
        };
        let kind = share
            .map(|percent| MomentKind::Share(percent / 100.0))
            .or_else(|| text.parse().ok().map(|Span(offset)| MomentKind::Offset(offset)))
            .or_else(stamp);
        let expected = || {
            format!(
                "expected an offset (1d), a share from 0% to 100%, or a timestamp (2024-01-31T14:00), found {}",
                quoted(text)
            )
        };
        Ok(Self { text: text.into(), kind: kind.ok_or_else(expected)? })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The rounds and the window of a replay.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Rounds and window")]
pub struct WindowOptions {
    /// The time between rounds; 0 for a round at every event [default: 6m for an Ares trace, else 0]
    #[arg(long, value_name = "DURATION")]
    pub round: Option<Span>,
    /// The most jobs that one round may yield [default: 15]
    #[arg(long, value_name = "N")]
    pub yield_limit: Option<usize>,
    /// Keep jobs submitted from T on: an offset (1d), a share of the trace (50%) or a timestamp
    #[arg(long, value_name = "T")]
    pub from: Option<Moment>,
    /// Keep jobs submitted before T
    #[arg(long, value_name = "T")]
    pub until: Option<Moment>,
    /// Also replay this much before --from, without counting those jobs [default: 0]
    #[arg(long, value_name = "DURATION")]
    pub warmup: Option<Span>,
}

/// Every option of a replay but its policies.
#[derive(Debug, Clone, Default, clap::Args)]
pub struct ReplayOptions {
    #[command(flatten)]
    pub cluster: TraceOptions,
    #[command(flatten)]
    pub window: WindowOptions,
    #[command(flatten)]
    pub policy: PolicyOptions,
    #[command(flatten)]
    pub table: TableOptions,
}

impl ReplayOptions {
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.cluster.quotas.iter_mut().chain(self.policy.files())
    }

    pub fn policy_reader(&self, folder: &Path) -> Result<PolicyReader> {
        PolicyReader::new(&self.policy, &self.table, folder)
    }
}

/// Reads a trace and its AU tree. The capacity may still be unknown.
pub fn load_trace(
    table: &Table,
    cluster: &TraceOptions,
    options: &TableOptions,
    extras: &[Extra],
) -> Result<(LoadedTrace, Option<Source>)> {
    let quotas = cluster.quotas.as_deref().map(Source::open).transpose()?;
    let aus = quotas.as_ref().map_or(Ok(AuTree::default()), |source| read_quotas(source, &options.for_companion()))?;
    Ok((read_trace(table, aus, cluster, &Extra::wanted(extras))?, quotas))
}

/// A trace on a cluster, with its window and rules.
pub struct Setup {
    pub trace: Trace,
    pub window: Window,
    pub rules: Rules,
    pub read: ReadSummary,
    pub capacity_origin: CapacityOrigin,
    /// The trace's file, then its AU tree's if it has one.
    pub sources: Vec<Source>,
    zone: Option<jiff::tz::TimeZone>,
}

/// One policy's schedule and its figures.
#[derive(Serialize)]
pub struct Run {
    pub policy: String,
    pub admission: Option<String>,
    #[serde(flatten)]
    pub metrics: Metrics,
    #[serde(skip)]
    pub schedule: Schedule,
}

impl Setup {
    /// `policies` are those that will be replayed: their models may need columns of the user's own.
    pub fn load(source: &Source, options: &ReplayOptions, policies: &[Policy]) -> Result<Self> {
        let table = Table::open(source, &options.table)?;
        let extras: Vec<Extra> = policies.iter().flat_map(|policy| policy.extras()).cloned().collect();
        let (LoadedTrace { trace, read, capacity_origin, .. }, quotas) =
            load_trace(&table, &options.cluster, &options.table, &extras)?;
        let capacity_origin =
            capacity_origin.or(trace.requests.is_empty().then_some(CapacityOrigin::RecordedPeak)).ok_or_else(|| {
                Error::in_file(
                    source.name(),
                    "nothing in it gives the cluster's size; pass --capacity N, or --quotas with its AU tree",
                )
            })?;
        let sources = [source.clone()].into_iter().chain(quotas).collect();
        let mut setup = Self {
            window: trace.whole(),
            rules: Rules::defaults(trace.is_ares),
            trace,
            read,
            capacity_origin,
            sources,
            zone: table.zone().cloned(),
        };
        (setup.window, setup.rules) = setup.resolve(&options.window)?;
        setup.read = setup.read.within(&setup.window);
        let counted = setup.read.jobs;
        match setup.workload().offered_load() {
            _ if counted == 0 => setup.read.warn("no job is left to replay, so there are no figures"),
            Some(load) if counted > 100 && !(1e-4..1e3).contains(&load) => {
                setup.read.warn(format!("the offered load is {load:.1e} of the capacity; check the units of its times (--unit) and --capacity"));
            }
            _ => {}
        }
        Ok(setup)
    }

    pub fn resolve(&self, options: &WindowOptions) -> Result<(Window, Rules)> {
        let from = options.from.as_ref().map_or(Ok(0), |from| self.time_of(from))?;
        let until = match &options.until {
            None | Some(Moment { kind: MomentKind::Share(1.0), .. }) => Millis::MAX,
            Some(until) => self.time_of(until)?,
        };
        if options.from.is_some() && from > until {
            return Err(Error::Usage("--from must be before --until".into()));
        }
        let defaults = Rules::defaults(self.trace.is_ares);
        let rules = Rules {
            round: options.round.map_or(defaults.round, |span| span.0),
            yield_limit: options.yield_limit.unwrap_or(defaults.yield_limit),
            ..defaults
        };
        Ok((self.trace.window(from, until, options.warmup.map_or(0, |span| span.0)), rules))
    }

    /// The moment on the trace's clock.
    pub fn time_of(&self, moment: &Moment) -> Result<Millis> {
        match moment.kind {
            MomentKind::Offset(offset) => Ok(offset),
            MomentKind::Share(share) => Ok(round_millis(share * self.trace.span() as f64)),
            MomentKind::Stamp(stamp) => {
                stamp.millis(self.zone.as_ref()).zip(self.trace.epoch).map(|(time, epoch)| time - epoch).ok_or_else(
                    || {
                        Error::Usage(format!(
                            "the trace has no dates, so {} means nothing in it; give an offset (1d) or a share (50%)",
                            quoted(&moment.text)
                        ))
                    },
                )
            }
        }
    }

    pub fn workload(&self) -> Workload<'_> {
        self.trace.workload(&self.window)
    }

    pub fn replay<'s>(&'s self, policy: &'s Policy) -> Replay<'s> {
        Replay::new(self.workload(), policy, self.rules)
    }

    /// The scheduler that such a trace most likely ran under.
    pub fn usual_baseline(&self, reader: &PolicyReader) -> &'static str {
        match (reader.has_slurm_conf(), self.trace.is_ares) {
            (true, _) => "multifactor",
            (false, true) => "quota",
            (false, false) => "fcfs+easy",
        }
    }

    /// Warnings about what the policies lean on and the trace lacks, and about tests on training data.
    pub fn doubts(&self, policies: &[Policy]) -> Result<Vec<String>> {
        let (workload, mut doubts) = (self.workload(), Vec::new());
        for policy in policies.iter().filter(|_| !workload.requests.is_empty()) {
            let lacks = policy
                .order
                .lacks(&workload)
                .into_iter()
                .filter(|what| policy.history.is_none() || !what.starts_with("estimates"));
            doubts.extend(lacks.map(|what| format!("{} leans on {what}", quoted(&policy.name))));
            if let Some(provenance) = policy.model().and_then(|model| model.provenance.as_ref())
                && provenance.window_ms.is_some_and(|(from, until)| {
                    workload.origin() <= until && from <= workload.origin() + workload.span()
                })
                && provenance.trained_on.sha256 == self.sources[0].fingerprint()?.sha256
            {
                doubts.push(format!("{} was tuned on some of these jobs, so its figures flatter it; test it on a later window with --from", quoted(&policy.name)));
            }
        }
        Ok(doubts)
    }

    pub fn run_all(&self, policies: &[Policy]) -> Result<Vec<Run>> {
        // Each replay in progress holds working memory in proportion to its jobs.
        const JOBS_IN_FLIGHT: usize = 8_000_000;
        let at_once = (JOBS_IN_FLIGHT / self.window.counted.len().max(1)).max(1);
        let batches = policies
            .chunks(at_once)
            .flat_map(|batch| batch.par_iter().map(|policy| Run::of(&self.replay(policy))).collect::<Vec<_>>());
        batches.collect()
    }
}

impl Run {
    pub fn of(replay: &Replay) -> Result<Self> {
        let schedule = replay.run()?;
        let admission = (!matches!(replay.policy.order, OrderKind::Recorded)).then(|| replay.admission().to_string());
        Ok(Self {
            policy: replay.policy.name.clone(),
            admission,
            metrics: Metrics::of(&replay.workload, &schedule),
            schedule,
        })
    }
}
