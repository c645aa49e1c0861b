//! When each pending job will start: the real state of a site, played forward many times.

mod arrivals;
mod play;
mod present;
mod reading;
mod run_times;
mod settings;
mod starts;
mod wish;

use rustc_hash::FxHashMap;

use self::play::Player;
use self::present::Present;
use self::reading::Reading;
pub use self::settings::{ForecastSettings, NewJob};
pub use self::starts::Start;
use self::starts::{LiveJobs, Teller, whole_seconds};
use self::wish::{Placed, Wish};
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;
use crate::core::workload::Trace;
use crate::core::workload::site::Sidelined;
use crate::core::workload::time::Millis;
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
    Wish(Wish),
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
    let mut present = Present::of(trace, &site, &plan, epoch, now - epoch);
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
        Subject::Wish(wish) => {
            let owner = wish.owner(&present, &site.config)?;
            let places = wish.place(&owner, &mut present, &site.config, plan.cluster.tokens)?;
            (Some(owner), places)
        }
        Subject::Pending { .. } => (None, Vec::new()),
    };
    present.settle();

    // 2. A live queue has the real priorities.
    let player_with = |lifts| Player::new(&present, lifts, &policy, &trace.recorded_nodes);
    let (mut player, live) = (player_with(FxHashMap::default())?, LiveJobs::of(&queue));
    if !queue.is_empty() {
        let priorities = present.pending.iter().zip(player.priorities()?);
        player = player_with(
            live.lifts(priorities.map(|(job, priority)| (job.row, trace.id(job), priority))),
        )?;
    }

    // 3. Its futures.
    let teller = Teller {
        player: &player,
        present: &present,
        live: &live,
        epoch,
        seed: settings.seed,
        draws: settings.draws,
    };
    let (mut starts, draws) = match &subject {
        Subject::Wish(wish) => of_wish(&teller, places, &wish.user)?,
        Subject::Pending { ids, user } => {
            of_pending(&teller, trace, sidelined, ids, user.as_deref())?
        }
    };
    // Where nothing starts, a partition that has the right nodes tells most about why.
    starts.sort_by_key(|start| {
        let times = [start.start_p50, start.start_p90, start.start_p10]
            .map(|time| time.unwrap_or(i64::MAX));
        (times, start.reason == "PartitionConfig")
    });
    let has_accounts = trace.catalog.aus.len() > 1 || !plan.cluster.associations.is_empty();
    let doubts = [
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
        owner,
        is_synthetic,
        epoch,
        reads: [loaded.read]
            .into_iter()
            .chain(history.map(|history| history.read))
            .collect(),
        sources,
        warnings: doubts.into_iter().flatten().collect(),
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
fn of_wish(teller: &Teller, places: Vec<Placed>, user: &str) -> Result<(Vec<Start>, u64)> {
    let (pending, mut starts, mut fewest) = (&teller.present.pending, Vec::new(), None);
    for (partition, job) in places {
        match job {
            Ok(job) => {
                let (own, draws) =
                    teller.tell(&[&pending[..], &[job]].concat(), &[(pending.len(), NEW)])?;
                starts.extend(own);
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
    Ok((starts, fewest.unwrap_or(0)))
}

fn of_pending(
    teller: &Teller,
    trace: &Trace,
    sidelined: &[Sidelined],
    ids: &[String],
    user: Option<&str>,
) -> Result<(Vec<Start>, u64)> {
    let is_named =
        |id: &str, asked: &str| id == asked || id.split(['_', '+']).next() == Some(asked);
    let is_wanted = |id: &str, own: &str| {
        (ids.is_empty() || ids.iter().any(|asked| is_named(id, asked)))
            && user.is_none_or(|user| user == own)
    };
    let Present {
        pending,
        stays,
        names,
        ..
    } = teller.present;
    let wanted = pending
        .iter()
        .enumerate()
        .filter(|(_, job)| is_wanted(trace.id(job), names.users.get(job.user)));
    let wanted = Vec::from_iter(wanted.map(|(at, job)| (at, trace.id(job))));
    let sidelined = sidelined.iter().filter(|own| is_wanted(&own.id, &own.user));
    let found = || {
        wanted
            .iter()
            .map(|&(_, id)| id)
            .chain(sidelined.clone().map(|own| own.id.as_str()))
    };
    if let Some(asked) = ids
        .iter()
        .find(|asked| !found().any(|id| is_named(id, asked)))
    {
        let mut own = stays
            .iter()
            .map(|stay| &stay.request)
            .filter(|job| (job.row as usize) < trace.ids.len());
        let state = if own.any(|job| is_named(trace.id(job), asked)) {
            "has started already"
        } else {
            "is not among the pending jobs"
        };
        return Err(Error::Unsuitable(format!("job {} {state}", quoted(asked))));
    }
    let (starts, draws) = teller.tell(pending, &wanted)?;
    Ok((
        starts
            .into_iter()
            .chain(sidelined.cloned().map(Start::from))
            .collect(),
        draws,
    ))
}
