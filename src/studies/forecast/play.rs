//! The present, played forward under one drawn future.

use std::sync::{Arc, Mutex, PoisonError};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rustc_hash::FxHashMap;

use super::arrivals;
use super::present::Present;
use super::run_times::{self, as_long_again};
use crate::core::engine::{
    Change, Cluster, Job, JobId, JobSource, Past, Ranked, Reason, Sim, Sink, State,
};
use crate::core::error::Result;
use crate::core::estimate::Traits;

use crate::core::policy::{
    Admission, Controller, Event, OwnedPolicyParts, Policy, PolicyParts, Rules,
};
use crate::core::workload::site::{Calendar, Outage, Seat, Share, Site};
use crate::core::workload::time::{DAY, MINUTE, Millis, SECOND};
use crate::core::workload::{Catalog, RecordedNodes, Request};

/// A job that has not started by then counts as one that never does.
pub const HORIZON: Millis = 365 * DAY;
/// Past this much work, as the scheduler counts it, its regular passes come only so often in the
/// time that has been played.
const EXACT_EFFORT: u64 = 2_000_000;
const STEPS: Millis = 20;
const RULES: Rules = Rules {
    round: 0,
    yield_limit: 0,
    yield_cost: 0,
    admission: Admission::Slurm,
};
/// Even with true run times the mock is off for single jobs. This is the deviation of the log of a
/// wait that stands for that.
const SIMULATION_ERROR: f64 = 0.25;
/// A real pass takes up to this long to start a job.
const LAG: Millis = 10 * SECOND;

pub struct Player<'p> {
    pub present: &'p Present,
    catalog: Arc<Catalog>,
    pub site: Arc<Site>,
    /// The reservations and the planned outages.
    known_calendar: Calendar,
    policy: &'p Policy,
    nodes: &'p RecordedNodes,
    /// They know the use of the past.
    policy_parts: Mutex<OwnedPolicyParts>,
    /// Those on one node first, since it is only known of them what they hold there.
    pub running: Vec<(Request, Millis)>,
}

/// What one future gave for each of the pending jobs.
pub struct Play {
    pub starts: Vec<Option<Millis>>,
    /// In the first pass that saw it. Empty for a job that Slurm could never start.
    pub reasons: Vec<&'static str>,
    pub effort: u64,
    /// It is only set if no job's start is wanted. The draws of a forecast have no use for it.
    pub outset: Option<Outset>,
}

/// How the first pass of a future finds the cluster.
#[derive(Default)]
pub struct Outset {
    /// The positions of the pending jobs, in the scheduler's order.
    pub queue: Vec<usize>,
    /// What the running jobs hold, each with its position among them.
    pub held: Vec<(usize, Vec<Share>)>,
}

impl Play {
    pub fn of_only(self, jobs: &[usize]) -> Self {
        let (starts, reasons) = jobs
            .iter()
            .map(|&job| (self.starts[job], self.reasons[job]))
            .unzip();
        Self {
            starts,
            reasons,
            ..self
        }
    }
}

struct Drawn<'d> {
    player: &'d Player<'d>,
    requests: Vec<Request>,
    seed: u64,
}

struct Watch {
    /// The position of each job among the pending ones, by its id.
    places: Vec<Option<usize>>,
    play: Play,
    /// How many jobs run at the outset. They have the lowest ids.
    running: usize,
    is_first_round: bool,
}

impl<'p> Player<'p> {
    pub fn new(
        present: &'p Present,
        lifts: FxHashMap<u32, f64>,
        policy: &'p Policy,
        nodes: &'p RecordedNodes,
    ) -> Result<Self> {
        let site = Arc::new(Site {
            lifts,
            ..present
                .builder
                .clone()
                .finish(present.jobs.clone(), Calendar::default())
        });
        let catalog = Arc::new(Catalog {
            site: Some(site.clone()),
            ..present.names.clone()
        });
        let (mut policy_parts, mut state) = (
            policy.policy_parts(&catalog, RULES)?,
            State::new(Cluster::new(catalog.clone(), present.now), None),
        );
        let mut turns = Vec::new();
        for stay in &present.stays {
            let job = state.submit(stay.request);
            // A job that runs is charged up to now here, and from now on once it is on its nodes.
            turns.extend([
                (stay.start, false, job),
                (stay.end.unwrap_or(present.now), true, job),
            ]);
        }
        turns.sort_unstable();
        for (time, is_end, job) in turns {
            state.cluster.now = time;
            let events: &[Event] = if is_end {
                &[Event::Finished]
            } else {
                &[Event::Submitted, Event::Started]
            };
            events.iter().try_for_each(|&event| {
                policy_parts
                    .split()
                    .0
                    .observe(event, state.job(job), &state)
            })?;
        }
        let mut running = Vec::from_iter(
            present
                .stays
                .iter()
                .filter(|stay| stay.end.is_none())
                .map(|stay| (stay.request, stay.start)),
        );
        running.sort_by_key(|(request, _)| site.shape(request).totals.nodes);
        let known_calendar = Calendar::new(
            site.config.nodes.len(),
            present.planned_outages.clone(),
            present.reservations.clone(),
        );
        Ok(Self {
            present,
            catalog,
            site,
            known_calendar,
            policy,
            nodes,
            policy_parts: policy_parts.into(),
            running,
        })
    }

    fn policy_parts(&self) -> OwnedPolicyParts {
        self.policy_parts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// An instant after the present, so that all of it lies in the past.
    fn state(&self) -> State {
        let mut cluster = Cluster::new(self.catalog.clone(), self.present.now);
        cluster.now += 1;
        State::new(cluster, None)
    }

    /// The priority that the formula gives each pending job now.
    pub fn priorities(&self) -> Result<Vec<u32>> {
        let (mut state, mut policy_parts) = (self.state(), self.policy_parts());
        let (jobs, ranker) = (
            Vec::from_iter(self.present.pending.iter().map(|&job| state.submit(job))),
            policy_parts.split().0,
        );
        jobs.iter()
            .try_for_each(|&job| ranker.observe(Event::Submitted, state.job(job), &state))?;
        let mut scores = vec![0.0; jobs.len()];
        ranker.score(&jobs, &state, &mut scores)?;
        // The tier lies above these bits.
        Ok(scores
            .into_iter()
            .map(|score| -score as u64 as u32)
            .collect())
    }

    /// The first time from `time` at which the reservations and the planned outages leave the job a
    /// node.
    pub fn first_allowed(&self, job: &Request, time: Millis) -> Millis {
        let (shape, limit, mut first) =
            (self.site.shape(job), Site::planned_limit(job), Millis::MAX);
        for node in shape.parts[0].eligible.ones() {
            let outages = self
                .present
                .planned_outages
                .iter()
                .filter(|own| own.node as usize == node && own.tokens.is_none());
            let up = outages
                .filter(|own| own.from <= time)
                .map(|own| own.until)
                .fold(time, Millis::max);
            first = first.min(
                self.known_calendar
                    .earliest(node, shape.reservation, up, limit),
            );
            if first == time {
                break;
            }
        }
        first
    }

    /// Goes on until the `wanted` of the `pending` jobs have started.
    pub fn play(
        &self,
        pending: &[Request],
        wanted: &[usize],
        seed: u64,
        number: u64,
    ) -> Result<Play> {
        let (
            Present {
                now,
                arrivals: past,
                known_from,
                ..
            },
            mut random,
        ) = (self.present, ChaCha8Rng::seed_from_u64(seed));
        random.set_stream(number);
        let mut queue = Vec::from_iter(pending.iter().copied().zip((0..).map(Some)));
        queue.extend(
            arrivals::draw(past, *known_from, *now, &mut random)
                .into_iter()
                .map(|job| (job, None)),
        );
        queue.sort_by_key(|(job, _)| job.submit);
        let (requests, places): (Vec<Request>, _) = self
            .running
            .iter()
            .map(|&(job, _)| (job, None))
            .chain(queue)
            .unzip();
        let last_known = pending
            .iter()
            .map(|job| job.submit)
            .fold(*now + 1, Millis::max);
        let outage = |own: &Outage| Outage {
            until: now
                + MINUTE
                + as_long_again((now - own.from).max(MINUTE) as f64, &mut random) as Millis,
            ..*own
        };
        let calendar = Arc::new(Calendar::new(
            self.site.config.nodes.len(),
            self.present
                .outages
                .iter()
                .map(outage)
                .chain(self.present.planned_outages.iter().copied())
                .collect(),
            self.present.reservations.clone(),
        ));
        let controller = Controller::new(
            self.policy,
            self.policy.admission.unwrap_or(Admission::Slurm),
            self.site.clone(),
            calendar,
            self.policy_parts(),
        );
        let mut sim = Sim::new(self.state(), controller);
        let mut job_source = Drawn {
            player: self,
            requests,
            seed: random.random(),
        };
        let play = Play {
            starts: vec![None; pending.len()],
            reasons: vec![""; pending.len()],
            effort: 0,
            outset: wanted.is_empty().then(Outset::default),
        };
        let mut watch = Watch {
            places,
            play,
            running: self.running.len(),
            is_first_round: true,
        };
        let mut ahead = 1;
        while ahead < HORIZON {
            sim.run_until(now + ahead, &mut job_source, &mut watch)?;
            let Play {
                starts, reasons, ..
            } = &watch.play;
            let is_open = |&job: &usize| {
                starts[job].is_none() && (!reasons[job].is_empty() || pending[job].submit > *now)
            };
            if !wanted.iter().any(is_open)
                || (now + ahead > last_known && sim.state().jobs().next().is_none())
            {
                break;
            }
            if sim.scheduler().effort() > EXACT_EFFORT {
                sim.scheduler_mut().slow_down(ahead / STEPS);
            }
            ahead += ahead / 4 + MINUTE;
        }
        for (start, job) in watch.play.starts.iter_mut().zip(pending) {
            let (error, lag) = (
                SIMULATION_ERROR * random.sample::<f64, _>(StandardNormal),
                random.random_range(0..LAG),
            );
            let Some(start) = start else { continue };
            // A wait that a reservation or a planned outage imposes is certain.
            let allowed = |time: Millis| self.first_allowed(job, time).min(time.max(*start));
            let from = allowed(job.submit.max(*now));
            *start = allowed(from + ((*start - from) as f64 * error.exp()) as Millis) + lag;
        }
        Ok(Play {
            effort: sim.scheduler().effort() + 60 * u64::from(sim.state().next_id().0),

            ..watch.play
        })
    }
}

impl JobSource for Drawn<'_> {
    fn request(&mut self, id: JobId) -> Option<Request> {
        self.requests.get(id.index()).map(|&job| Request {
            is_background: false,
            ..job
        })
    }

    /// Each job has a stream of its own, so that another job in the queue changes nobody's run
    /// time.
    fn run_time(&mut self, job: &Job) -> Millis {
        let Player {
            present,
            catalog,
            running,
            ..
        } = self.player;
        let mut random = ChaCha8Rng::seed_from_u64(self.seed ^ job.request.submit as u64);
        random.set_stream(job.request.row.into());
        let run = running
            .get(job.id.index())
            .filter(|_| !job.is_requeued)
            .map_or(0, |&(_, since)| present.now - since);
        let traits = Traits::of(catalog, &job.request);
        let (owner, series) = traits.series_key();
        let luck = ChaCha8Rng::seed_from_u64(self.seed ^ owner ^ series.rotate_left(32)).random();
        let outlook = present.run_times.outlook_of(traits, &job.request);
        run_times::draw(&outlook, &job.request, run, luck, &mut random)
    }

    fn past(&mut self, job: JobId) -> Past<'_> {
        let running = self.player.running.get(job.index());
        running.map_or(Past::Waiting, |(request, since)| Past::Running {
            since: *since,
            nodes: self.player.nodes.of(request),
        })
    }
}

impl Sink for Watch {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if let (Change::Started, Some(place)) = (change, self.places[job.id.index()]) {
            self.play.starts[place].get_or_insert(now);
        }
    }

    fn placed(&mut self, job: JobId, _: Millis, _: Seat, shares: &[Share]) {
        if let Some(outset) = &mut self.play.outset
            && self.is_first_round
            && job.index() < self.running
        {
            outset.held.push((job.index(), shares.into()));
        }
    }

    fn wants_reasons(&mut self, _: Millis, _: usize) -> bool {
        std::mem::take(&mut self.is_first_round)
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        for Ranked { handle, reason } in queue {
            if let Some(place) = self.places[state.unestimated(*handle).id.index()] {
                if let Some(outset) = &mut self.play.outset {
                    outset.queue.push(place);
                }
                self.play.reasons[place] = if let Some(Reason::Slurm(word)) = reason {
                    word
                } else {
                    "None"
                };
            }
        }
    }
}
