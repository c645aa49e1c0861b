//! When each pending job will start: the real state of a site, played forward many times.

mod alternatives;
mod arrivals;
mod correction;
mod hypothetical_job;
mod obstacles;
mod play;
mod present;
mod reading;
mod run_times;
mod selection;
mod self_check;
mod settings;
mod similar;
mod starts;

use rustc_hash::FxHashMap;
use serde::Serialize;

pub use self::alternatives::{Alteration, Sooner};
use self::hypothetical_job::{HypotheticalJob, Placed};
pub use self::obstacles::{FullLimit, NodesNeeded, Obstacles};
use self::play::Player;
use self::present::{Present, Record};
use self::reading::Reading;
use self::selection::Selection;
use self::self_check::Checker;
pub use self::self_check::{Accuracy, SelfCheck};
pub use self::settings::{ForecastSettings, NewJob};
pub use self::starts::Start;
use self::starts::{LiveJobs, Teller, whole_seconds};
use crate::core::error::Result;
use crate::core::message::Message;
use crate::core::workload::site::Sidelined;
use crate::core::workload::time::Millis;
use crate::core::workload::{Request, Trace};
use crate::edges::table::{ReadSummary, Source};

/// The id of a job that is not submitted.
const NEW: &str = "new";

pub enum Subject {
    /// Those with one of these ids, or in an array of that id, and of this user. Nothing narrows it
    /// to all.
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

/// What is found for the jobs that were asked about.
#[derive(Default)]
struct Found {
    starts: Vec<Start>,
    draws: u64,
    self_check: Option<SelfCheck>,
    explanation: Option<Explanation>,
}

pub struct Forecast {
    /// In seconds since 1970.
    pub now: i64,
    /// The earliest first.
    pub starts: Vec<Start>,
    pub running: usize,
    pub pending: usize,
    /// The jobs that are over, from which run times are drawn.
    pub finished: usize,
    pub draws: u64,
    /// Set if any pending job has a start to correct.
    pub self_check: Option<SelfCheck>,
    /// Set if one job was asked for. For an array, it is that of the first pending task.
    pub explanation: Option<Explanation>,
    /// For a job that is not submitted: the account and the QOS that it was given.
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
    // 1. The site as it was at the moment.
    let mut reading = match &settings.site {
        Some(path) => Reading::of_dump(path, settings.now.as_ref(), &settings.replay)?,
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
    let (trace, sidelined) = (&loaded.trace, &site.loose_ends.sidelined);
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
        finished += present.learn_from(
            &history.trace,
            history
                .trace
                .epoch
                .map(|own| own - trace.epoch.unwrap_or(epoch)),
            trace,
        );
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
            Selection::of(ids, user.as_deref(), &present, trace, sidelined)?,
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

    // 2. A live queue has the real priorities.
    let player_with = |lifts| Player::new(&present, lifts, &policy, &trace.recorded_nodes);
    let (mut player, live) = (player_with(FxHashMap::default())?, LiveJobs::of(&queue));
    if !queue.is_empty() {
        let priorities = present.pending.iter().zip(player.priorities()?);
        let mut lifts =
            live.lifts(priorities.map(|(job, priority)| (job.row, trace.id(job), priority)));
        if let Some(&lift) = explained.and_then(|job| lifts.get(&job.row)) {
            lifts.extend(
                alternatives
                    .iter()
                    .flatten()
                    .map(|(_, job)| (job.row, lift)),
            );
        }
        player = player_with(lifts)?;
    }

    // 3. Its futures.
    let teller = Teller {
        player: &player,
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
            of_hypothetical_job(&teller, places, &hypothetical_job.user)?
        }
        Subject::Pending { .. } => {
            of_pending(&teller, &checker, selection, alternatives.as_deref())?
        }
    };
    // Where nothing starts, a partition that has the right nodes tells most about why.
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
        pending: present.pending.len() + sidelined.len(),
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

/// Each partition is tried by itself, under the same futures.
fn of_hypothetical_job(teller: &Teller, places: Vec<Placed>, user: &str) -> Result<Found> {
    let (pending, mut starts, mut fewest) = (&teller.player.present.pending, Vec::new(), None);
    for (partition, job) in places {
        match job {
            Ok(job) => {
                let simulated =
                    teller.simulate(&[&pending[..], &[job]].concat(), &[pending.len()])?;
                starts.push(teller.start(&job, NEW, simulated.starts[0], simulated.reasons[0]));
                let draws = simulated.draws;
                fewest = Some(draws.min(fewest.unwrap_or(draws)));
            }
            Err(reason) => starts.push(
                Sidelined {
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
        draws: fewest.unwrap_or(0),
        ..Found::default()
    })
}

/// With `alternatives`, the first of the jobs is explained.
fn of_pending(
    teller: &Teller,
    checker: &Checker,
    Selection {
        positions,
        sidelined,
    }: Selection,
    alternatives: Option<&[(Alteration, Request)]>,
) -> Result<Found> {
    let (player, trace) = (teller.player, checker.record.trace);
    let pending = &player.present.pending;
    let jobs = Vec::from_iter(positions.iter().map(|&position| &pending[position]));
    let mut simulated = teller.simulate(pending, &positions)?;
    let has_starts = simulated
        .starts
        .iter()
        .any(|[_, median, _]| median.is_some());
    let self_check = has_starts
        .then(|| checker.correct(player, &jobs, &mut simulated))
        .transpose()?;
    let explain = |alternatives| -> Result<_> {
        let outset = player
            .play(pending, &[], teller.seed, 0)?
            .outset
            .unwrap_or_default();
        Ok(Explanation {
            job_id: trace.id(jobs[0]).into(),
            obstacles: Obstacles::of(player, positions[0], &outset),
            sooner: alternatives::sooner(
                teller,
                positions[0],
                simulated.starts[0][1],
                alternatives,
            )?,
        })
    };
    let starts = (0..jobs.len()).map(|at| {
        teller.start(
            jobs[at],
            trace.id(jobs[at]),
            simulated.starts[at],
            simulated.reasons[at],
        )
    });
    Ok(Found {
        starts: starts
            .chain(sidelined.into_iter().map(Start::from))
            .collect(),
        draws: simulated.draws,
        self_check,
        explanation: alternatives.map(explain).transpose()?,
    })
}
