//! Runs one draw: a single simulation of the site from its present state, with random arrivals, run
//! times and outage lengths. `starts` runs many draws and combines them.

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

/// A job that has not started within this time is treated as never starting.
pub const HORIZON: Millis = 365 * DAY;
/// Once a draw has used this much scheduler effort, regular passes are thinned out to about `STEPS`
/// over the time simulated so far.
const EXACT_EFFORT: u64 = 2_000_000;
const STEPS: Millis = 20;
const RULES: Rules = Rules {
    round: 0,
    yield_limit: 0,
    yield_cost: 0,
    admission: Admission::Slurm,
    plan_admission: Admission::Slurm,
};
/// Even with true run times, the simulation is inaccurate for individual jobs. This is the standard
/// deviation of the noise that is added to the logarithm of each wait to account for that.
const SIMULATION_ERROR: f64 = 0.25;
/// A real pass takes up to this long to start a job.
const LAG: Millis = 10 * SECOND;

/// The state that all draws of one moment share.
pub struct Simulator<'p> {
    pub present: &'p Present,
    catalog: Arc<Catalog>,
    pub site: Arc<Site>,
    /// The reservations and the planned outages.
    known_calendar: Calendar,
    policy: &'p Policy,
    nodes: &'p RecordedNodes,
    /// The policy parts, which have already observed the past usage. Each draw gets a copy.
    policy_parts: Mutex<OwnedPolicyParts>,
    /// The running jobs and their starts. Single-node jobs come first, because only for them is it
    /// known exactly what they hold on a node.
    pub running: Vec<(Request, Millis)>,
}

/// The outcome of one draw for each pending job.
pub struct DrawOutcome {
    pub starts: Vec<Option<Millis>>,
    /// Why each job waited in the first pass. It is empty for a job that Slurm could never start.
    pub reasons: Vec<&'static str>,
    pub effort: u64,
    /// This is only set if no job's start is wanted, because the ordinary draws of a forecast do
    /// not use it.
    pub first_pass: Option<FirstPass>,
}

/// The state of the cluster in the first scheduling pass of a draw.
#[derive(Default)]
pub struct FirstPass {
    /// The positions of the pending jobs, in the scheduler's order.
    pub queue: Vec<usize>,
    /// The position of each running job in the list of running jobs, with the resources that it
    /// holds.
    pub held: Vec<(usize, Vec<Share>)>,
}

impl DrawOutcome {
    /// Keeps only the outcomes of the `jobs` at these positions.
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

/// The job source of one draw: the running jobs, followed by the pending and the arriving jobs.
struct DrawnJobs<'d> {
    simulator: &'d Simulator<'d>,
    requests: Vec<Request>,
    seed: u64,
}

/// The sink that records the outcome of one draw.
struct DrawRecorder {
    /// For each job id, the job's position in the list of pending jobs.
    places: Vec<Option<usize>>,
    outcome: DrawOutcome,
    /// The number of jobs that are already running when the draw begins. They have the lowest ids.
    running: usize,
    is_first_round: bool,
}

impl<'p> Simulator<'p> {
    pub fn new(
        present: &'p Present,
        priority_offsets: FxHashMap<u32, f64>,
        policy: &'p Policy,
        nodes: &'p RecordedNodes,
    ) -> Result<Self> {
        let site = Arc::new(Site {
            priority_offsets,
            ..present
                .builder
                .clone()
                .finish(present.jobs.clone(), Calendar::default())
        });
        let catalog = Arc::new(Catalog {
            site: Some(site.clone()),
            ..present.names.clone()
        });
        let mut policy_parts = policy.policy_parts(&catalog, RULES)?;
        let mut state = State::new(Cluster::new(catalog.clone(), present.now), None);
        let mut timeline = Vec::new();
        for stay in &present.stays {
            let job = state.submit(stay.request);
            // A running job's usage is charged here up to now. The draw charges the rest once the
            // job is placed on its nodes.
            timeline.extend([
                (stay.start, false, job),
                (stay.end.unwrap_or(present.now), true, job),
            ]);
        }
        timeline.sort_unstable();
        for (time, is_end, job) in timeline {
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

    /// Returns an empty state just after the present moment, so that everything known lies in the
    /// past.
    fn state(&self) -> State {
        let mut cluster = Cluster::new(self.catalog.clone(), self.present.now);
        cluster.now += 1;
        State::new(cluster, None)
    }

    /// Returns the priority that Slurm's formula gives each pending job now.
    pub fn priorities(&self) -> Result<Vec<u32>> {
        let (mut state, mut policy_parts) = (self.state(), self.policy_parts());
        let jobs = Vec::from_iter(self.present.pending.iter().map(|&job| state.submit(job)));
        let ranker = policy_parts.split().0;
        jobs.iter()
            .try_for_each(|&job| ranker.observe(Event::Submitted, state.job(job), &state))?;
        let mut scores = vec![0.0; jobs.len()];
        ranker.score(&jobs, &state, &mut scores)?;
        // The priority is in the low 32 bits of the negated score, and the tier is above them.
        Ok(scores
            .into_iter()
            .map(|score| -score as u64 as u32)
            .collect())
    }

    /// Returns the earliest time, not before `time`, at which the reservations and the planned
    /// outages leave the job at least one node.
    pub fn first_allowed(&self, job: &Request, time: Millis) -> Millis {
        let (shape, limit, mut first) =
            (self.site.shape(job), Site::planned_limit(job), Millis::MAX);
        for node in shape.parts[0].eligible.ones() {
            let outages = self
                .present
                .planned_outages
                .iter()
                .filter(|outage| outage.node as usize == node && outage.tokens.is_none());
            let up = outages
                .filter(|outage| outage.from <= time)
                .map(|outage| outage.until)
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

    /// Runs the draw with this `number` until the `wanted` jobs have started. `wanted` holds
    /// positions in `pending`.
    pub fn run_draw(
        &self,
        pending: &[Request],
        wanted: &[usize],
        seed: u64,
        number: u64,
    ) -> Result<DrawOutcome> {
        let Present {
            now,
            arrivals: past,
            known_from,
            ..
        } = self.present;
        let mut random = ChaCha8Rng::seed_from_u64(seed);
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
        let with_random_end = |outage: &Outage| {
            let age = (now - outage.from).max(MINUTE);
            let remaining = as_long_again(age as f64, &mut random) as Millis;
            Outage {
                until: now + MINUTE + remaining,
                ..*outage
            }
        };
        let current_outages = self.present.outages.iter().map(with_random_end);
        let planned_outages = self.present.planned_outages.iter().copied();
        let calendar = Arc::new(Calendar::new(
            self.site.config.nodes.len(),
            current_outages.chain(planned_outages).collect(),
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
        let mut job_source = DrawnJobs {
            simulator: self,
            requests,
            seed: random.random(),
        };
        let outcome = DrawOutcome {
            starts: vec![None; pending.len()],
            reasons: vec![""; pending.len()],
            effort: 0,
            first_pass: wanted.is_empty().then(FirstPass::default),
        };
        let mut recorder = DrawRecorder {
            places,
            outcome,
            running: self.running.len(),
            is_first_round: true,
        };
        let mut ahead = 1;
        while ahead < HORIZON {
            sim.run_until(now + ahead, &mut job_source, &mut recorder)?;
            let DrawOutcome {
                starts, reasons, ..
            } = &recorder.outcome;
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
        for (start, job) in recorder.outcome.starts.iter_mut().zip(pending) {
            let error = SIMULATION_ERROR * random.sample::<f64, _>(StandardNormal);
            let lag = random.random_range(0..LAG);
            let Some(start) = start else { continue };
            // A wait imposed by a reservation or a planned outage is certain, so it gets no noise.
            let allowed = |time: Millis| self.first_allowed(job, time).min(time.max(*start));
            let from = allowed(job.submit.max(*now));
            *start = allowed(from + ((*start - from) as f64 * error.exp()) as Millis) + lag;
        }
        Ok(DrawOutcome {
            effort: sim.scheduler().effort() + 60 * u64::from(sim.state().next_id().0),

            ..recorder.outcome
        })
    }
}

impl JobSource for DrawnJobs<'_> {
    fn request(&mut self, id: JobId) -> Option<Request> {
        self.requests.get(id.index()).map(|&job| Request {
            is_background: false,
            ..job
        })
    }

    /// Each job has a separate random stream, so that adding a job to the queue does not change the
    /// run time of any other.
    fn run_time(&mut self, job: &Job) -> Millis {
        let Simulator {
            present,
            catalog,
            running,
            ..
        } = self.simulator;
        let mut random = ChaCha8Rng::seed_from_u64(self.seed ^ job.request.submit as u64);
        random.set_stream(job.request.row.into());
        let run = running
            .get(job.id.index())
            .filter(|_| !job.is_requeued)
            .map_or(0, |&(_, since)| present.now - since);
        let traits = Traits::of(catalog, &job.request);
        let (owner, series) = traits.series_key();
        let series_quantile =
            ChaCha8Rng::seed_from_u64(self.seed ^ owner ^ series.rotate_left(32)).random();
        let outlook = present.run_times.outlook_of(traits, &job.request);
        run_times::draw(&outlook, &job.request, run, series_quantile, &mut random)
    }

    fn past(&mut self, job: JobId) -> Past<'_> {
        let running = self.simulator.running.get(job.index());
        running.map_or(Past::Waiting, |(request, since)| Past::Running {
            since: *since,
            nodes: self.simulator.nodes.of(request),
        })
    }
}

impl Sink for DrawRecorder {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        if let (Change::Started, Some(place)) = (change, self.places[job.id.index()]) {
            self.outcome.starts[place].get_or_insert(now);
        }
    }

    fn placed(&mut self, job: JobId, _: Millis, _: Seat, shares: &[Share]) {
        if let Some(first_pass) = &mut self.outcome.first_pass
            && self.is_first_round
            && job.index() < self.running
        {
            first_pass.held.push((job.index(), shares.into()));
        }
    }

    fn wants_reasons(&mut self, _: Millis, _: usize) -> bool {
        std::mem::take(&mut self.is_first_round)
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        for Ranked { handle, reason } in queue {
            if let Some(place) = self.places[state.unestimated(*handle).id.index()] {
                if let Some(first_pass) = &mut self.outcome.first_pass {
                    first_pass.queue.push(place);
                }
                self.outcome.reasons[place] = if let Some(Reason::Slurm(word)) = reason {
                    word
                } else {
                    "None"
                };
            }
        }
    }
}
