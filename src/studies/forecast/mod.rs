//! When each pending job will start: the real state of a site, played forward many times.

mod arrivals;
mod play;
mod present;
mod reading;
mod run_times;
mod wish;

use std::path::PathBuf;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use self::play::Player;
use self::present::Present;
use self::reading::Reading;
pub use self::wish::Wish;
use super::replay::{Moment, ReplaySettings};
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;
use crate::core::policy::{Admission, Rules};
use crate::core::stats::{nearest_rank, percentile};
use crate::core::workload::time::{Millis, SECOND, Span};
use crate::core::workload::{Request, Trace};
use crate::edges::input::{ReadSummary, Source};

const DRAWS: std::ops::RangeInclusive<u64> = 20..=200;
/// The work, as a scheduler counts it, past which no more than the fewest futures are played.
const EFFORT: u64 = 200_000_000;
const RULES: Rules = Rules { round: 0, yield_limit: 0, admission: Admission::Slurm };

pub struct ForecastSettings {
    /// `None` for the cluster that this machine belongs to.
    pub site: Option<PathBuf>,
    pub now: Option<Moment>,
    pub history: Option<PathBuf>,
    pub since: Span,
    pub subject: Subject,
    pub draws: Option<u32>,
    pub seed: u64,
    pub replay: ReplaySettings,
}

pub enum Subject {
    /// Those with one of these ids, or in an array of that id, and of this user. Nothing narrows it to all.
    Pending {
        ids: Vec<String>,
        user: Option<String>,
    },
    Wish(Wish),
}

/// Times are seconds since 1970, and `None` where too many futures never start the job.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Start {
    pub job_id: String,
    pub start_p10: Option<i64>,
    pub start_p50: Option<i64>,
    pub start_p90: Option<i64>,
    /// The word that `squeue` has for why it waits.
    pub reason: String,
    pub partition: String,
    pub user: String,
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
    /// For a job that is not submitted: the account and the QOS that it was given.
    pub owner: Option<[String; 2]>,
    pub trace: Trace,
    /// Where the trace begins, in milliseconds since 1970.
    pub epoch: Millis,
    pub reads: Vec<ReadSummary>,
    pub sources: Vec<Source>,
    pub warnings: Vec<Message>,
}

pub fn forecast(settings: &ForecastSettings) -> Result<Forecast> {
    let mut reading = match &settings.site {
        Some(path) => Reading::of_dump(path, settings.now.as_ref(), &settings.replay)?,
        None => Reading::of_cluster(settings.since, &settings.replay)?,
    };
    let history = settings.history.as_deref().map(|path| reading.history(path)).transpose()?;
    let Reading { loaded, plan, policy, now, epoch, queue, sources, .. } = reading;
    let (trace, no_site) = (&loaded.trace, || Error::Unsuitable("the dump is no site".into()));
    let site = trace.catalog.site.as_deref().ok_or_else(no_site)?;
    let mut present = Present::of(trace, site, &plan, epoch, now - epoch);
    let running = present.stays.iter().filter(|stay| stay.end.is_none()).count();
    let mut finished = present.stays.len() - running;
    if let Some(history) = &history {
        finished += present.learn_from(&history.trace, history.trace.epoch.map(|own| own - epoch), trace);
    }
    let wish = if let Subject::Wish(wish) = &settings.subject { Some(wish) } else { None };
    let owner = wish.map(|wish| wish.owner(&present, &plan.config)).transpose()?;
    let places = wish.map(|wish| wish.place(&mut present, &plan.config)).transpose()?.unwrap_or_default();

    // The pending tasks of an array share its record.
    let record_of = |id: &str| id.split('_').next().unwrap_or_default().to_owned();
    let pending = queue.iter().filter(|job| !job.is_running);
    let live: FxHashMap<String, _> =
        pending.map(|job| (if job.id.contains('[') { record_of(&job.id) } else { job.id.clone() }, job)).collect();
    let live_of = |id: &str| live.get(id).or_else(|| live.get(&record_of(id))).copied();
    let mut catalog = present.settle(FxHashMap::default());
    if !live.is_empty() {
        let player = Player::new(
            &present,
            catalog.clone(),
            catalog.site.clone().ok_or_else(no_site)?,
            &policy,
            RULES,
            &trace.recorded_nodes,
        )?;
        let real =
            |job: &Request| live_of(trace.id(job)).filter(|live| live.eligible.is_some()).map(|live| live.priority);
        let lifts = lifts(
            present.pending.iter().zip(player.priorities()?).filter_map(|(job, own)| Some((job.row, real(job)?, own))),
        );
        catalog = present.settle(lifts);
    }
    let player = Player::new(
        &present,
        catalog.clone(),
        catalog.site.clone().ok_or_else(no_site)?,
        &policy,
        RULES,
        &trace.recorded_nodes,
    )?;
    let (mut starts, mut draws) = (Vec::new(), 0);
    let mut foretell = |pending: &[Request], wanted: &[usize], id_of: &dyn Fn(&Request) -> String| {
        let (times, reasons, count) = play_all(&player, pending, wanted, settings)?;
        draws = count;
        let start = |(&job, [start_p10, start_p50, start_p90]): (&usize, [Option<i64>; 3])| {
            let (request, job_id) = (&pending[job], id_of(&pending[job]));
            let reason = match (live_of(&job_id).filter(|live| live.reason != "None"), reasons[job]) {
                (Some(live), _) => live.reason.clone(),
                _ if request.submit > present.now => "BeginTime".into(),
                (_, "") => "AccountingPolicy".into(),
                (_, word) => word.into(),
            };
            let (partition, user) =
                (catalog.partitions.get(request.partition).into(), catalog.users.get(request.user).into());
            Start { job_id, start_p10, start_p50, start_p90, reason, partition, user }
        };
        let seconds = times
            .into_iter()
            .map(|times| times.map(|time| time.map(|time| (epoch + time + SECOND - 1).div_euclid(SECOND))));
        Ok::<_, Error>(wanted.iter().zip(seconds).map(start).collect::<Vec<_>>())
    };
    match &settings.subject {
        Subject::Wish(wish) => {
            for (partition, job) in places {
                starts.extend(match job {
                    Ok(job) => {
                        foretell(&[&present.pending[..], &[job]].concat(), &[present.pending.len()], &|_| "new".into())?
                    }
                    Err(reason) => vec![Start {
                        job_id: "new".into(),
                        reason: reason.into(),
                        partition,
                        user: wish.user.clone(),
                        ..Start::default()
                    }],
                });
            }
        }
        Subject::Pending { ids, user } => {
            let is_named = |id: &str, asked: &String| id == asked || id.split(['_', '+']).next() == Some(asked);
            let is_wanted = |id: &str, own: &str| {
                (ids.is_empty() || ids.iter().any(|asked| is_named(id, asked)))
                    && user.as_ref().is_none_or(|user| user == own)
            };
            let wanted =
                Vec::from_iter((0..present.pending.len()).filter(|&at| {
                    is_wanted(trace.id(&present.pending[at]), catalog.users.get(present.pending[at].user))
                }));
            starts = foretell(&present.pending, &wanted, &|job| trace.id(job).into())?;
            let sidelined = site.loose_ends.sidelined.iter().filter(|own| is_wanted(&own.id, &own.user));
            starts.extend(sidelined.cloned().map(|own| Start {
                job_id: own.id,
                reason: own.reason,
                partition: own.partition,
                user: own.user,
                ..Start::default()
            }));
            if let Some(id) = ids.iter().find(|asked| !starts.iter().any(|start| is_named(&start.job_id, asked))) {
                let has_started = present
                    .stays
                    .iter()
                    .any(|stay| (stay.request.row as usize) < trace.ids.len() && is_named(trace.id(&stay.request), id));
                let state = if has_started { "has started already" } else { "is not among the pending jobs" };
                return Err(Error::Unsuitable(format!("job {} {state}", quoted(id))));
            }
        }
    }
    starts
        .sort_by_key(|start| [start.start_p50, start.start_p90, start.start_p10].map(|time| time.unwrap_or(i64::MAX)));
    let doubts = [
        (finished == 0 && running + present.pending.len() > 0).then(|| {
            Message::new(
                "no job has finished, so run times are guessed from the time limits; %s gives past jobs",
                &["history"],
            )
        }),
        (trace.zone.is_none() && trace.epoch.is_some()).then(|| {
            Message::new("the dump's times are in no zone, so they count as UTC; %s names the site's", &["timezone"])
        }),
    ];
    Ok(Forecast {
        now: (now + SECOND - 1).div_euclid(SECOND),
        starts,
        running,
        pending: present.pending.len() + site.loose_ends.sidelined.len(),
        finished,
        draws,
        owner,
        epoch,
        reads: [loaded.read].into_iter().chain(history.map(|history| history.read)).collect(),
        sources,
        warnings: doubts.into_iter().flatten().collect(),
        trace: loaded.trace,
    })
}

/// From each job's row, its real priority and the formula's. The difference holds what the dump lacks: a nice value, a site
/// factor, or older use. What all jobs share of it is left out, since later jobs will have that too.
fn lifts(priorities: impl Iterator<Item = (u32, u32, u32)>) -> FxHashMap<u32, f64> {
    let lifts = Vec::from_iter(priorities.map(|(row, real, own)| (row, f64::from(real) - f64::from(own))));
    let usual = percentile(&mut Vec::from_iter(lifts.iter().map(|&(_, lift)| lift)), 50).unwrap_or(0.0);
    lifts.into_iter().map(|(row, lift)| (row, lift - usual)).collect()
}

type Percentiles = [Option<Millis>; 3];

/// The 10th, 50th and 90th percentile of each wanted job's start; why each pending job waits; and the futures played.
fn play_all(
    player: &Player,
    pending: &[Request],
    wanted: &[usize],
    settings: &ForecastSettings,
) -> Result<(Vec<Percentiles>, Vec<&'static str>, u64)> {
    let play = |numbers: std::ops::Range<u64>| {
        let one = |number| {
            let play = player.play(pending, wanted, settings.seed, number)?;
            let starts = Vec::from_iter(wanted.iter().map(|&job| play.starts[job].unwrap_or(Millis::MAX)));
            Ok((starts, play.effort, if number == 0 { play.reasons } else { Vec::new() }))
        };
        numbers.into_par_iter().map(one).collect::<Result<Vec<_>>>()
    };
    let first = settings.draws.map_or(*DRAWS.start(), u64::from);
    let mut plays = play(0..first)?;
    let effort: u64 = plays.iter().map(|(_, effort, _)| effort).sum();
    let count = settings.draws.map_or((EFFORT * first / effort.max(1)).clamp(*DRAWS.start(), *DRAWS.end()), u64::from);
    plays.extend(play(first..count)?);
    let of_job = |job: usize| {
        let mut starts = Vec::from_iter(plays.iter().map(|(starts, ..)| starts[job]));
        starts.sort_unstable();
        [10, 50, 90]
            .map(|percent| Some(starts[nearest_rank(starts.len(), percent)]).filter(|&time| time != Millis::MAX))
    };
    Ok(((0..wanted.len()).map(of_job).collect(), plays.swap_remove(0).2, count))
}
