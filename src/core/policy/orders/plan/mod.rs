//! The `plan` order, which lays out a schedule for the queue on predicted run times and improves it
//! by local search. It acts through scores like any other order: the jobs that the plan starts now
//! rank first, followed by a job that does not fit. Under `strict` that job holds back the rest, so
//! the plan is carried out exactly, while under backfilling that job gets the reservation.
//!
//! `bundles` and `running` track the waiting and the running jobs, `layout` holds the search, and
//! `baseline_simulation` measures the baseline's longest wait, from which the deadline for waits is
//! derived.

mod baseline_simulation;
mod bundles;
mod layout;
mod running;

use std::sync::Arc;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use self::baseline_simulation::{BaselineSimulation, SavedBaselineSimulation};
use self::bundles::{Bundle, Bundles};
use self::layout::{Item, Layout, Reservation};
use self::running::Running;
use crate::core::engine::{Handle, Job, JobId, State};
use crate::core::error::{Error, Result};
use crate::core::estimate::RunTimes;
use crate::core::model::PlanSettings;
use crate::core::policy::ranker::{Event, Lane, Ranker, score_each};
use crate::core::policy::{Policy, Rules};
use crate::core::saved::Saved;
use crate::core::stats::sortable;
use crate::core::workload::Catalog;
use crate::core::workload::time::Millis;

/// `PLANNED` is the most bundles in a plan, and at most `OLDEST` of them are included for their
/// age.
const PLANNED: usize = 12;
const OLDEST: usize = 6;
/// The most bundles in a plan while a job is past its deadline. More reservations would leave more
/// tokens idle, just when the cluster must catch up.
const PLANNED_WHEN_LATE: usize = 4;
/// The weight of a job's wait is 1 plus two terms. `SHORT_WEIGHT` is added for the shortest jobs,
/// and `AREA_WEIGHT` for a job of the mean area. A job's area is its tokens times its run time.
const SHORT_WEIGHT: f64 = 2.0;
const AREA_WEIGHT: f64 = 2.0;
/// The exponent of the area term. It is below 1, so that a huge job does not outweigh all the small
/// jobs that it would delay.
const AREA_POWER: f64 = 0.6;
/// An important job's weight is multiplied by this.
const IMPORTANCE: f64 = 20.0;
/// The weight of lateness.
const LATENESS: f64 = 30.0;
/// How strongly a backlog shortens the assumed duration of jobs that fill gaps. With a large
/// backlog, idle tokens cost more than a disturbed plan. While a job is past its deadline, this only
/// applies to light jobs, since a heavy one that outlasts its gap would delay the oldest jobs.
const HASTE: f64 = 5.0;
/// The share by which the deadline is shortened for a job as wide as the cluster, since the cluster
/// must first drain for such a job.
const WIDTH_DISCOUNT: f64 = 0.3;
/// The share of the deadline by which the reservation may come after the deadline. This is allowed
/// because few jobs run to their limits.
const GRACE: f64 = 0.1;
/// A job is near its deadline when less than this share of the deadline is left.
const NEAR: f64 = 0.7;
/// While a job is past its deadline, only jobs below this share of the mean area may overtake it.
/// During a long overload, all the area that overtakes is added to the worst wait.
const LIGHT: f64 = 0.2;
/// The share of the tokens that the cluster is assumed to use while it works off a queue.
const PACKING: f64 = 0.85;
/// The baseline's longest wait is taken to be at least this many times the mean run time. That
/// matters until the baseline has had a long wait.
const LEAST_LONG_WAIT: f64 = 1.5;
/// The most outlooks that a round updates in addition to those of the planned bundles. The bound
/// keeps a long queue cheap.
const RENEWALS: usize = 32;

#[derive(Clone)]
pub struct Planner {
    settings: PlanSettings,
    run_times: RunTimes,
    baseline_simulation: BaselineSimulation,
    waiting: Bundles,
    running: Running,
    run_time: Mean,
    area: Mean,
    /// The order of the last plan, as pairs of a bundle's number and its `first_ever` job.
    order: Vec<(usize, JobId)>,
    next_renewal: usize,
    /// The tokens that the cluster counts as free, but that no job can have.
    out_of_service: u32,
    layout: Layout,
    random: ChaCha8Rng,
    /// A failure of the baseline simulation, kept until `score` can report it.
    fault: Option<String>,
}

/// Everything that a planner keeps from one round to the next.
#[derive(Serialize, Deserialize)]
struct SavedPlanner {
    run_times: RunTimes,
    #[serde(rename = "shadow")]
    baseline_simulation: SavedBaselineSimulation,
    waiting: Bundles,
    running: Running,
    run_time: Mean,
    area: Mean,
    order: Vec<(usize, JobId)>,
    next_renewal: usize,
    random: ChaCha8Rng,
}

/// A moving average over roughly the last ten thousand values.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Mean {
    value: f64,
    count: f64,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.count = (self.count + 1.0).min(1e4);
        self.value += (value - self.value) / self.count;
    }
}

impl Planner {
    pub fn new(
        settings: PlanSettings,
        baseline: &Policy,
        catalog: &Arc<Catalog>,
        rules: Rules,
    ) -> Result<Self> {
        Ok(Self {
            settings,
            run_times: RunTimes::default(),
            baseline_simulation: BaselineSimulation::new(baseline, catalog, rules)?,
            waiting: Bundles::default(),
            running: Running::default(),
            run_time: Mean::default(),
            area: Mean::default(),
            order: Vec::new(),
            next_renewal: 0,
            out_of_service: 0,
            layout: Layout::default(),
            random: ChaCha8Rng::seed_from_u64(settings.seed),
            fault: None,
        })
    }

    pub fn with_oracle(mut self, is_oracle: bool) -> Self {
        self.waiting.is_oracle = is_oracle;
        self
    }

    /// The tokens that are in service.
    fn capacity(&self, state: &State) -> u32 {
        state
            .cluster
            .capacity()
            .saturating_sub(self.out_of_service)
            .max(1)
    }

    fn free(&self, state: &State) -> u32 {
        state.cluster.free().saturating_sub(self.out_of_service)
    }

    fn item(&self, number: usize, bundle: &Bundle, deadline: f64, state: &State) -> Item {
        let capacity = self.capacity(state);
        let tokens = bundle.request.tokens.min(capacity);
        let areas = if self.area.value > 0.0 {
            bundle.duration * f64::from(tokens) / self.area.value
        } else {
            0.0
        };
        let importance = if bundle.request.x.is_important() {
            IMPORTANCE
        } else {
            1.0
        };
        let waited = bundle
            .jobs
            .front()
            .map_or(0, |&(_, since)| state.now() - since);
        Item {
            bundle: number,
            // Jobs beyond those that would fill the cluster twice lie too far ahead to plan.
            jobs: (bundle.jobs.len() as i64).min(2 * i64::from(capacity / tokens.max(1)).max(1)),
            work: bundle.work(),
            tokens: tokens.max(1).into(),
            duration: bundle.duration,
            safe_duration: bundle.safe_duration(),
            weight: importance
                * (1.0 + SHORT_WEIGHT * bundle.shortness + AREA_WEIGHT * areas.powf(AREA_POWER)),
            due: deadline * (1.0 - WIDTH_DISCOUNT * f64::from(tokens) / f64::from(capacity))
                - waited as f64,
        }
    }

    fn renew_outlooks(&mut self) {
        let slots = self.waiting.all.capacity();
        let from = std::mem::replace(&mut self.next_renewal, 0);
        let planned = self.order.iter().map(|&(number, _)| number);
        let others = (from..slots)
            .chain(0..from)
            .filter(|&number| self.waiting.all.contains(number))
            .take(RENEWALS);
        for number in planned.chain(others).collect::<Vec<_>>() {
            self.waiting
                .all
                .get_mut(number)
                .into_iter()
                .for_each(|bundle| bundle.keep_up_with(&self.run_times));
            self.next_renewal = number + 1;
        }
    }

    /// A job is light if its area is below this.
    fn light_area(&self) -> f64 {
        LIGHT * self.area.value
    }

    /// Returns an item for every bundle, with the bundles to plan at the front. Normally those are
    /// the bundles nearest to their deadlines, followed by those with the lowest `density`. With
    /// `by_deadlines`, they are the nearest bundle, then the light bundles with the lowest
    /// `density`, and then the next nearest. Every bundle also gets a default score that ranks
    /// behind all planned bundles.
    fn choose(&mut self, deadline: f64, by_deadlines: bool, state: &State) -> Vec<Item> {
        let mut items: Vec<Item> = self
            .waiting
            .all
            .iter()
            .map(|(number, bundle)| self.item(number, bundle, deadline, state))
            .collect();
        for item in &items {
            let bundle = &mut self.waiting.all[item.bundle];
            (bundle.last_to_start, bundle.score) = (None, item.density());
        }
        bring_forward(&mut items, usize::MAX, |item| item.due);
        leave_time_for_later(&mut items, self.capacity(state));
        if by_deadlines {
            let is_light = |item: &Item| item.area() < self.light_area();
            let light = items[1..]
                .iter()
                .filter(|item| is_light(item))
                .count()
                .min(PLANNED_WHEN_LATE - 1);
            bring_forward(&mut items[1..], light, |item| {
                if is_light(item) {
                    item.density()
                } else {
                    f64::MAX
                }
            });
            bring_forward(
                &mut items[1 + light..],
                PLANNED_WHEN_LATE - 1 - light,
                |item| item.due,
            );
        } else {
            let old = items
                .iter()
                .take(OLDEST)
                .take_while(|item| item.due < NEAR * deadline)
                .count()
                .max(1);
            bring_forward(&mut items[old..], PLANNED - old, Item::density);
        }
        items
    }

    /// The starting point of the search, which is the last plan's order. A newly chosen bundle is
    /// inserted at the front if it is late, and otherwise at the position that its `density`
    /// suggests.
    fn resumed(&self, chosen: &[Item]) -> Vec<Item> {
        let is_same = |item: &Item, &(number, first): &(usize, JobId)| {
            item.bundle == number && self.waiting.all[number].first_ever == first
        };
        let mut order: Vec<Item> = self
            .order
            .iter()
            .filter_map(|old| chosen.iter().find(|item| is_same(item, old)))
            .copied()
            .collect();
        for item in chosen
            .iter()
            .filter(|item| !self.order.iter().any(|old| is_same(item, old)))
        {
            let position = order
                .iter()
                .filter(|other| other.density() <= item.density())
                .count();
            order.insert(if item.due < 0.0 { 0 } else { position }, *item);
        }
        order
    }

    /// Plans the current round, and stores the result in the bundles as starts and scores.
    fn plan(&mut self, state: &State) -> Result<()> {
        let (now, free) = (state.now(), self.free(state));
        let long_wait = self
            .baseline_simulation
            .longest_wait(now)?
            .max(LEAST_LONG_WAIT * self.run_time.value);
        let deadline = self.settings.deadline * long_wait.max(1.0);
        let by_deadlines = self.waiting.longest_wait(now) as f64 > deadline;
        self.renew_outlooks();
        let mut items = self.choose(deadline, by_deadlines, state);
        let late = items.iter().filter(|item| item.due < 0.0).count();
        let planned = items.len().min(if by_deadlines {
            PLANNED_WHEN_LATE
        } else {
            PLANNED
        });
        let (chosen, others) = items.split_at_mut(planned);
        // The unplanned jobs wait until the planned ones are done with their tokens, so their
        // weight is spread over the planned tokens.
        let behind: f64 = others
            .iter()
            .map(|item| item.weight * item.jobs as f64)
            .sum();
        let tokens: i64 = chosen.iter().map(|item| item.tokens * item.jobs).sum();
        chosen
            .iter_mut()
            .for_each(|item| item.weight += behind * item.tokens as f64 / tokens as f64);
        let oldest = chosen[0];
        let (at, spare) = self.running.safe_start(
            oldest.tokens,
            free,
            now + (oldest.due + GRACE * deadline).max(0.0) as Millis,
        );
        self.layout.reservation = Reservation {
            bundle: oldest.bundle,
            at: (at - now) as f64,
            spare,
        };
        self.layout.lateness =
            LATENESS * (self.waiting.jobs() as f64).sqrt() * (1 + late) as f64 / deadline;
        self.running.predicted(now, free, &mut self.layout.free);
        let (mut order, moves) = if by_deadlines {
            (chosen.to_vec(), 0)
        } else {
            (self.resumed(chosen), self.settings.moves)
        };
        self.layout
            .improve(&mut order, moves as usize, &mut self.random);
        self.order.clear();
        self.order.extend(
            order
                .iter()
                .map(|item| (item.bundle, self.waiting.all[item.bundle].first_ever)),
        );
        // Fill the tokens that the plan leaves free with jobs of the unplanned bundles.
        let placements = order.iter().zip(self.layout.placed.iter().flatten());
        let taken: i64 = placements
            .map(|(item, placed)| item.tokens * placed.starting_now)
            .sum();
        let mut free = i64::from(free) - taken;
        let mut small: Vec<&Item> = others.iter().filter(|item| item.tokens <= free).collect();
        let light_area = self.light_area();
        let waits_its_turn = |item: &Item| by_deadlines && item.area() >= light_area;
        small.sort_by_cached_key(|item| {
            let key = if waits_its_turn(item) {
                item.due
            } else {
                item.density()
            };
            (waits_its_turn(item), sortable(key))
        });
        let backlog = self.waiting.work() / f64::from(self.capacity(state));
        for item in small {
            let haste = if waits_its_turn(item) { 0.0 } else { HASTE };
            let jobs = self.layout.fill_in(&Item {
                duration: item.duration / (1.0 + haste * backlog / deadline),
                ..*item
            });
            self.waiting.all[item.bundle].start_now(jobs);
            free -= jobs * item.tokens;
        }
        self.give_scores(&order, free);
        Ok(())
    }

    /// Gives the planned bundles negative scores, which rank before the densities of the unplanned
    /// bundles. `free` is the number of tokens left after this round's starts.
    fn give_scores(&mut self, order: &[Item], free: i64) {
        let (reservation, spare, mut later) =
            (self.layout.reservation, self.layout.spare, Vec::new());
        for (item, placed) in order.iter().zip(self.layout.placed.iter().flatten()) {
            let bundle = &mut self.waiting.all[item.bundle];
            bundle.start_now(placed.starting_now);
            later.extend(
                (placed.starting_now < bundle.jobs.len() as i64)
                    .then_some((placed.first_start, item)),
            );
        }
        later.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Backfilling protects only the first job that waits. That should be the oldest job, if it
        // is late or if another job could take the tokens reserved for it.
        let could_intrude = |(_, bundle): (usize, &Bundle)| {
            let tokens = i64::from(bundle.request.tokens);
            tokens <= free
                && bundle.safe_duration() > reservation.at
                && tokens * bundle.jobs.len() as i64 > spare
        };
        let is_at_risk = free > spare && self.waiting.all.iter().any(could_intrude);
        let protects_oldest =
            |item: &Item| item.bundle == reservation.bundle && (is_at_risk || item.due < 0.0);
        let may_make_room = |item: &Item| {
            let request = &self.waiting.all[item.bundle].request;
            request.may_yield_others && request.x.is_important()
        };
        // The admission rule would start a job that fits, so such a job must not come first.
        later.sort_by_key(|(_, item)| {
            (
                item.tokens <= free,
                !may_make_room(item),
                !protects_oldest(item),
            )
        });
        for (at, (_, item)) in later.into_iter().enumerate() {
            self.waiting.all[item.bundle].score = at as f64 - PLANNED as f64;
        }
    }
}

/// Moves due times earlier, because jobs that are due together cannot all start at the last moment.
/// `items` must be sorted by due time. Each item becomes due early enough for the cluster to
/// complete its work before the next item is due.
fn leave_time_for_later(items: &mut [Item], capacity: u32) {
    let mut next_due = f64::MAX;
    for item in items.iter_mut().rev() {
        item.due = item
            .due
            .min(next_due - item.work / (PACKING * f64::from(capacity)));
        next_due = item.due;
    }
}

/// Moves the `count` items with the lowest keys to the front, in order.
fn bring_forward(items: &mut [Item], count: usize, key: impl Fn(&Item) -> f64) {
    let by_key = |a: &Item, b: &Item| key(a).total_cmp(&key(b)).then(a.bundle.cmp(&b.bundle));
    let count = count.min(items.len());
    if count < items.len() {
        items.select_nth_unstable_by(count, by_key);
    }
    items[..count].sort_unstable_by(by_key);
}

impl Ranker for Planner {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        if let Some(fault) = self.fault.take() {
            return Err(Error::Unsuitable(fault));
        }
        score_each(jobs, state, scores, |job| {
            let bundle = self
                .waiting
                .number_of(job.id)
                .map(|number| &self.waiting.all[number]);
            bundle.map_or(f64::NAN, |bundle| {
                if Some(job.id) <= bundle.last_to_start {
                    f64::MIN
                } else {
                    bundle.score
                }
            })
        })
    }

    fn lane(&mut self, job: &Job, _: &State) -> Option<Lane> {
        self.waiting
            .number_of(job.id)
            .map(|number| Lane::new(number as u64, 0.0))
    }

    fn follow_outages(&mut self, count: &dyn Fn() -> u32) {
        self.out_of_service = count();
    }

    /// Makes a plan, unless all jobs fit together or none can start, since there is then nothing to
    /// decide.
    fn begin_round(&mut self, _: &mut dyn Iterator<Item = &Job>, state: &State) {
        self.waiting.free_numbers();
        let (free, capacity) = (self.free(state), self.capacity(state));
        let may_start = |(_, bundle): (usize, &Bundle)| {
            bundle.request.tokens.min(capacity) <= free || bundle.request.may_yield_others
        };
        if self.waiting.tokens > u64::from(free) && self.waiting.all.iter().any(may_start) {
            self.fault = self.plan(state).err().map(|fault| fault.to_string());
        }
    }

    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        let now = state.now();
        match event {
            Event::Submitted => {
                self.run_times
                    .forget_old_kinds(self.waiting.kinds().chain(self.running.kinds()));
                let guess = self
                    .waiting
                    .insert(job, None, &mut self.run_times, state)
                    .outlook
                    .geometric_mean();
                self.baseline_simulation
                    .submitted(job, guess as Millis, &state.cluster)?;
            }
            Event::Started => {
                if let Some((kind, outlook)) = self.waiting.remove(job) {
                    self.running.insert(job, kind, outlook, now);
                }
            }
            Event::Yielded => {
                self.running.remove(job.id);
                // On a site, a preempted job restarts from the beginning.
                let progress = if state.cluster.catalog.site.is_some() {
                    0
                } else {
                    job.run_by(now)
                };
                self.waiting
                    .insert(job, Some(progress), &mut self.run_times, state);
            }
            Event::Finished => {
                let run = job.run_by(now);
                self.baseline_simulation.left(job.id, run);
                self.run_time.add(run as f64);
                self.area.add(run as f64 * f64::from(job.tokens()));
                if let Some(kind) = self.running.remove(job.id) {
                    self.run_times.finished(kind, run);
                }
            }
            Event::Withdrawn => {
                self.waiting.remove(job);
                self.baseline_simulation.left(job.id, 0);
            }
        }
        Ok(())
    }

    fn save(&self) -> Result<Saved> {
        Saved::of(&SavedPlanner {
            run_times: self.run_times.clone(),
            baseline_simulation: self.baseline_simulation.save(),
            waiting: self.waiting.clone(),
            running: self.running.clone(),
            run_time: self.run_time,
            area: self.area,
            order: self.order.clone(),
            next_renewal: self.next_renewal,
            random: self.random.clone(),
        })
    }

    fn restore(&mut self, saved: &Saved, _: &[&Job], state: &State) -> Result<()> {
        let saved: SavedPlanner = saved.read()?;
        (self.run_times, self.random) = (saved.run_times, saved.random);
        (self.waiting, self.running) = (saved.waiting, saved.running);
        (self.run_time, self.area) = (saved.run_time, saved.area);
        (self.order, self.next_renewal) = (saved.order, saved.next_renewal);
        self.baseline_simulation
            .restore(saved.baseline_simulation, &state.cluster)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_that_fall_due_together_are_spread_out_ahead_of_that_time() {
        let item = |due| Item {
            bundle: 0,
            jobs: 2,
            work: 300.0 * PACKING,
            tokens: 5,
            duration: 30.0,
            safe_duration: 30.0,
            weight: 1.0,
            due,
        };
        let mut items = [10.0, 99.0, 100.0, 100.0].map(item);
        leave_time_for_later(&mut items, 10);
        assert_eq!(items.map(|item| item.due), [10.0, 40.0, 70.0, 100.0]);
    }
}
