//! Predicts when each pending job will start, by simulating a site many times from its real state.
//! `reading` and `present` build that state, and `simulator` runs one draw with random `arrivals`
//! and `run_times`. `starts` turns many draws into percentiles, which `self_check` tests at past
//! moments and adjusts through `correction` and `similar`. `settings`, `selection` and
//! `hypothetical_job` describe the question, while `obstacles` and `alternatives` explain the wait
//! of a single job.

mod alternatives;
mod arrivals;
mod correction;
mod hypothetical_job;
mod obstacles;
mod present;
mod reading;
mod run_times;
mod selection;
mod self_check;
mod settings;
mod similar;
mod simulator;
mod starts;

use rustc_hash::FxHashMap;
use serde::Serialize;

pub use self::alternatives::{Alteration, Sooner};
use self::hypothetical_job::{HypotheticalJob, Placed};
pub use self::obstacles::{FullLimit, NodesNeeded, Obstacles};
use self::present::{Present, Record};
use self::reading::Reading;
use self::selection::Selection;
use self::self_check::Checker;
pub use self::self_check::{Accuracy, SelfCheck};
pub use self::settings::{ForecastSettings, NewJob};
use self::simulator::Simulator;
pub use self::starts::Start;
use self::starts::{Forecaster, LiveJobs, whole_seconds};
use crate::core::error::Result;
use crate::core::message::Message;
use crate::core::workload::site::ExcludedJob;
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Trace};
use crate::edges::table::{ReadSummary, Source};

/// The id that is shown for a hypothetical job.
const NEW: &str = "new";

/// The jobs that a forecast is asked about.
pub enum Subject {
    /// The pending jobs of this user that have one of these ids, or belong to an array with such an
    /// id. With no ids and no user, all pending jobs are selected.
    Pending {
        ids: Vec<String>,
        user: Option<String>,
    },
    HypotheticalJob(HypotheticalJob),
}

/// Why one job is pending, and what would start it sooner.
#[derive(Serialize)]
pub struct Explanation {
    pub job_id: String,
    #[serde(flatten)]
    pub obstacles: Obstacles,
    pub sooner: Vec<Sooner>,
}

/// The results for the jobs that were asked about.
#[derive(Default)]
struct Found {
    starts: Vec<Start>,
    draws: u64,
    self_check: Option<SelfCheck>,
    explanation: Option<Explanation>,
}

pub struct Forecast {
    /// The moment of the forecast, in seconds since 1970.
    pub now: i64,
    /// The predicted starts, earliest first.
    pub starts: Vec<Start>,
    pub running: usize,
    pub pending: usize,
    /// The number of finished jobs, from which run times are drawn.
    pub finished: usize,
    pub draws: u64,
    /// This is set if any selected pending job has a predicted start to check.
    pub self_check: Option<SelfCheck>,
    /// This is set if a single job was asked about. For an array, it explains the first pending
    /// task.
    pub explanation: Option<Explanation>,
    /// The account and the QOS that a hypothetical job was given.
    pub owner: Option<[String; 2]>,
    pub is_synthetic: bool,
    pub trace: Trace,
    /// Where the trace begins, in milliseconds since 1970.
    pub epoch: Millis,
    pub reads: Vec<ReadSummary>,
    pub sources: Vec<Source>,
    pub warnings: Vec<Message>,
}

pub fn forecast(settings: &ForecastSettings) -> Result<Forecast> {
    let subject = settings.subject()?;
    // 1. Build the state of the site at the moment of the forecast.
    let mut reading = match &settings.site {
        Some(path) => Reading::of_dump(path, settings.at.as_ref(), &settings.replay)?,
        None => Reading::of_cluster(settings.since(), &settings.replay)?,
    };
    let history = settings
        .history
        .as_deref()
        .map(|path| reading.history(path))
        .transpose()?;
    let Reading {
        loaded,
        site,
        plan,
        policy,
        now,
        epoch,
        queue,
        sources,
        is_synthetic,
        ..
    } = reading;
    let (trace, excluded) = (&loaded.trace, &site.dump_end.excluded);
    let record = Record {
        trace,
        site: &site,
        plan: &plan,
        epoch,
        now: now - epoch,
    };
    let mut present = Present::of(record, record.now);
    let running = present
        .stays
        .iter()
        .filter(|stay| stay.end.is_none())
        .count();
    let mut finished = present.stays.len() - running;
    if let Some(history) = &history {
        let clock_offset = history
            .trace
            .epoch
            .map(|history_epoch| history_epoch - trace.epoch.unwrap_or(epoch));
        finished += present.learn_from(&history.trace, clock_offset, trace);
    }
    let (owner, places) = match &subject {
        Subject::HypotheticalJob(hypothetical_job) => {
            let owner = hypothetical_job.owner(&present, &site.config)?;
            let places =
                hypothetical_job.place(&owner, &mut present, &site.config, plan.cluster.tokens)?;
            (Some(owner), places)
        }
        Subject::Pending { .. } => (None, Vec::new()),
    };
    present.settle();
    let (selection, is_one_job) = match &subject {
        Subject::Pending { ids, user } => (
            Selection::of(ids, user.as_deref(), &present, trace, excluded)?,
            ids.len() == 1,
        ),
        Subject::HypotheticalJob(_) => (Selection::default(), false),
    };
    let explained = selection
        .positions
        .first()
        .filter(|_| is_one_job)
        .map(|&position| present.pending[position]);
    let alternatives = explained.map(|job| alternatives::of(job, &mut present, &site));

    // 2. If the queue is live, adjust the computed priorities to match the real ones.
    let simulator_with = |priority_offsets| {
        Simulator::new(&present, priority_offsets, &policy, &trace.recorded_nodes)
    };
    let (mut simulator, live) = (simulator_with(FxHashMap::default())?, LiveJobs::of(&queue));
    if !queue.is_empty() {
        let priorities = present.pending.iter().zip(simulator.priorities()?);
        let mut priority_offsets = live
            .priority_offsets(priorities.map(|(job, priority)| (job.row, trace.id(job), priority)));
        if let Some(&priority_offset) = explained.and_then(|job| priority_offsets.get(&job.row)) {
            priority_offsets.extend(
                alternatives
                    .iter()
                    .flatten()
                    .map(|(_, job)| (job.row, priority_offset)),
            );
        }
        simulator = simulator_with(priority_offsets)?;
    }

    // 3. Run the simulations.
    let forecaster = Forecaster {
        simulator: &simulator,
        live: &live,
        epoch,
        seed: settings.seed,
        draws: settings.draws.map(u64::from),
    };
    let checker = Checker {
        record,
        policy: &policy,
        seed: settings.seed,
    };
    let Found {
        mut starts,
        draws,
        self_check,
        explanation,
    } = match &subject {
        Subject::HypotheticalJob(hypothetical_job) => {
            of_hypothetical_job(&forecaster, places, &hypothetical_job.user)?
        }
        Subject::Pending { .. } => {
            of_pending(&forecaster, &checker, selection, alternatives.as_deref())?
        }
    };
    // Among partitions in which the job never starts, those that have suitable nodes come first,
    // because their reasons are the most informative.
    starts.sort_by_key(|start| {
        let times = [start.start_p50, start.start_p90, start.start_p10]
            .map(|time| time.unwrap_or(i64::MAX));
        (times, start.reason == "PartitionConfig")
    });
    let has_accounts = trace.catalog.aus.len() > 1 || !plan.cluster.associations.is_empty();
    let warnings = [
        owner
            .as_ref()
            .filter(|[account, _]| account.is_empty() && has_accounts)
            .map(|_| {
                let text = "that user has no job and no account here, so no account's limits or \
                            share apply; check %s, or give %s";
                Message::new(text, &["user", "account"])
            }),
        (finished == 0 && running + present.pending.len() > 0).then(|| {
            Message::new(
                "no job has finished, so run times are guessed from the time limits; %s gives \
                 past jobs",
                &["history"],
            )
        }),
        (trace.zone.is_none() && trace.epoch.is_some()).then(|| {
            Message::new(
                "the dump's times are in no zone, so they count as UTC; %s names the site's",
                &["timezone"],
            )
        }),
    ];
    Ok(Forecast {
        now: whole_seconds(now),
        starts,
        running,
        pending: present.pending.len() + excluded.len(),
        finished,
        draws,
        self_check,
        explanation,
        owner,
        is_synthetic,
        epoch,
        reads: [loaded.read]
            .into_iter()
            .chain(history.map(|history| history.read))
            .collect(),
        sources,
        warnings: warnings.into_iter().flatten().collect(),
        trace: Trace {
            epoch: loaded
                .trace
                .epoch
                .or(loaded.trace.requests.is_empty().then_some(epoch)),
            ..loaded.trace
        },
    })
}

/// Forecasts the job in each partition separately, with the same random draws for all.
fn of_hypothetical_job(forecaster: &Forecaster, places: Vec<Placed>, user: &str) -> Result<Found> {
    let (pending, mut starts, mut fewest_draws) =
        (&forecaster.simulator.present.pending, Vec::new(), None);
    for (partition, job) in places {
        match job {
            Ok(job) => {
                let simulated =
                    forecaster.simulate(&[&pending[..], &[job]].concat(), &[pending.len()])?;
                starts.push(forecaster.start(&job, NEW, simulated.starts[0], simulated.reasons[0]));
                let draws = simulated.draws;
                fewest_draws = Some(draws.min(fewest_draws.unwrap_or(draws)));
            }
            Err(reason) => starts.push(
                ExcludedJob {
                    id: NEW.into(),
                    user: user.into(),
                    partition,
                    reason: reason.into(),
                }
                .into(),
            ),
        }
    }
    Ok(Found {
        starts,
        draws: fewest_draws.unwrap_or(0),
        ..Found::default()
    })
}

/// Forecasts the selected pending jobs. If `alternatives` is given, the first job is also
/// explained.
fn of_pending(
    forecaster: &Forecaster,
    checker: &Checker,
    Selection {
        positions,
        excluded,
    }: Selection,
    alternatives: Option<&[(Alteration, Request)]>,
) -> Result<Found> {
    let (simulator, trace) = (forecaster.simulator, checker.record.trace);
    let pending = &simulator.present.pending;
    let jobs = Vec::from_iter(positions.iter().map(|&position| &pending[position]));
    let mut simulated = forecaster.simulate(pending, &positions)?;
    let has_starts = simulated
        .starts
        .iter()
        .any(|[_, median, _]| median.is_some());
    let self_check = has_starts
        .then(|| checker.correct(simulator, &jobs, &mut simulated))
        .transpose()?;
    let explain = |alternatives| -> Result<_> {
        let first_pass = simulator
            .run_draw(pending, &[], forecaster.seed, 0)?
            .first_pass
            .unwrap_or_default();
        Ok(Explanation {
            job_id: trace.id(jobs[0]).into(),
            obstacles: Obstacles::of(simulator, positions[0], &first_pass),
            sooner: alternatives::sooner(
                forecaster,
                positions[0],
                simulated.starts[0][1],
                alternatives,
            )?,
        })
    };
    let starts = (0..jobs.len()).map(|at| {
        forecaster.start(
            jobs[at],
            trace.id(jobs[at]),
            simulated.starts[at],
            simulated.reasons[at],
        )
    });
    Ok(Found {
        starts: starts
            .chain(excluded.into_iter().map(Start::from))
            .collect(),
        draws: simulated.draws,
        self_check,
        explanation: alternatives.map(explain).transpose()?,
    })
}
