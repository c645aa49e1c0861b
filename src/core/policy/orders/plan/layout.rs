//! Lays out an order of jobs in time, computes the cost of that schedule, and searches for a
//! cheaper order. The cost is the weighted sum of the waits plus a penalty for lateness.
//!
//! All times are in milliseconds from now.

use rand::Rng;

/// A bundle is laid out in at most this many waves of jobs that start together. Any remaining jobs
/// are assumed to follow at the same pace.
const WAVES: usize = 4;

/// The number of tokens that are free from the time `from` until the next step.
#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub from: f64,
    pub free: i64,
}

/// A bundle of similar jobs, as a plan sees it.
#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub bundle: usize,
    pub jobs: i64,
    /// Tokens times run time for the whole bundle, which may hold more than `jobs` jobs.
    pub work: f64,
    /// The tokens, the two durations and the weight are those of a single job.
    pub tokens: i64,
    pub duration: f64,
    pub safe_duration: f64,
    pub weight: f64,
    /// When the oldest job reaches its deadline.
    pub due: f64,
}

/// A time at which the oldest job is guaranteed its tokens. A job that could still run then may
/// only take the `spare` tokens.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reservation {
    pub bundle: usize,
    pub at: f64,
    pub spare: i64,
}

#[derive(Debug, Clone, Copy)]
pub struct Placed {
    pub first_start: f64,
    pub starting_now: i64,
}

#[derive(Clone, Default)]
pub struct Layout {
    /// The tokens that the running jobs leave free. By the last step, all of those jobs have ended.
    pub free: Vec<Step>,
    pub reservation: Reservation,
    /// The cost for each squared millisecond by which an item is late.
    pub lateness: f64,
    /// The placement of each item of the order that was last laid out.
    pub placed: Vec<Option<Placed>>,
    steps: Vec<Step>,
    /// The reservation's spare tokens that are still unused.
    pub spare: i64,
    cost: f64,
    trial: Vec<Item>,
}

impl Item {
    pub fn area(&self) -> f64 {
        self.duration * self.tokens as f64
    }

    /// The item's area divided by its weight. By Smith's rule, ascending order of this value
    /// minimises the weighted wait if there are no deadlines and no gaps.
    pub fn density(&self) -> f64 {
        self.area() / self.weight
    }
}

impl Layout {
    /// Tries up to `moves` changes to the order, keeps those that lower the cost, and lays out the
    /// result.
    pub fn improve(&mut self, order: &mut Vec<Item>, moves: usize, random: &mut impl Rng) {
        let (mut trial, count) = (std::mem::take(&mut self.trial), order.len());
        let mut least = self.cost_of(order, f64::MAX);
        for turn in 0..moves.min(count * (count - 1)) {
            trial.clone_from(order);
            if turn == 0 {
                trial.sort_by(|a, b| a.density().total_cmp(&b.density()));
            } else {
                let (from, mut to) = (
                    random.random_range(0..count as u32),
                    random.random_range(0..count as u32 - 1),
                );
                // Only the front of a plan is carried out, so half of the moves are biased towards
                // the front.
                if turn % 2 == 0 {
                    to = random.random_range(0..=to);
                }
                let moved = trial.remove(from as usize);
                trial.insert((to + u32::from(to >= from)) as usize, moved);
            }
            let cost = self.cost_of(&trial, least);
            if cost < least {
                least = cost;
                std::mem::swap(order, &mut trial);
            }
        }
        self.trial = trial;
        self.cost_of(order, f64::INFINITY);
    }

    /// For an item that is not in the order, starts as many jobs as fit now without disturbing the
    /// layout. Returns their number.
    pub fn fill_in(&mut self, item: &Item) -> i64 {
        let during = self.steps.partition_point(|step| step.from < item.duration);
        let outlasts = item.safe_duration > self.reservation.at;
        let room = self.steps[..during]
            .iter()
            .map(|step| step.free)
            .chain(outlasts.then_some(self.spare))
            .min();
        let jobs = (room.unwrap_or(0) / item.tokens).clamp(0, item.jobs);
        self.steps[..during]
            .iter_mut()
            .for_each(|step| step.free -= jobs * item.tokens);
        self.spare -= if outlasts { jobs * item.tokens } else { 0 };
        jobs
    }

    /// Lays out the order and returns its cost. It stops early once the cost reaches `bound`.
    fn cost_of(&mut self, order: &[Item], bound: f64) -> f64 {
        self.steps.clone_from(&self.free);
        self.placed.clear();
        self.placed.resize(order.len(), None);
        let holder = order
            .iter()
            .position(|item| item.bundle == self.reservation.bundle)
            .unwrap_or(0);
        (self.spare, self.cost) = (self.reservation.spare, 0.0);
        for at in 0..order.len() {
            if self.cost >= bound {
                break;
            }
            self.place(order, at, holder);
        }
        self.cost
    }

    /// Places the item at position `at`. An item that could break the reservation is placed after
    /// the reservation's holder, whatever the order says.
    fn place(&mut self, order: &[Item], at: usize, holder: usize) -> Placed {
        if let Some(placed) = self.placed[at] {
            return placed;
        }
        let item = &order[at];
        let outlasts = at != holder && item.safe_duration > self.reservation.at;
        let held = (outlasts && self.spare < item.tokens * item.jobs)
            .then(|| self.place(order, holder, holder));
        let placed = match held.filter(|held| held.starting_now == 0) {
            Some(held) => self.lay_out(item, self.spare.max(0) / item.tokens, held.first_start),
            None => self.lay_out(item, item.jobs, 0.0),
        };
        match placed.starting_now {
            1.. if at == holder => self.spare = i64::MAX,
            jobs if outlasts => self.spare -= jobs * item.tokens,
            _ => {}
        }
        *self.placed[at].insert(placed)
    }

    /// Places the item's jobs in waves, and adds their cost. At most `most_now` of the jobs start
    /// now, and none of the others starts before `not_before`.
    fn lay_out(&mut self, item: &Item, mut most_now: i64, not_before: f64) -> Placed {
        let mut placed = Placed {
            first_start: f64::MAX,
            starting_now: 0,
        };
        let mut left = item.jobs;
        let (steps, mut first, mut start) = (&mut self.steps, 0, 0.0);
        for _ in 0..WAVES {
            let is_allowed = |at: usize, step: &Step| {
                if at == 0 {
                    most_now > 0
                } else {
                    step.from >= not_before
                }
            };
            // Find the earliest range of steps, `first..past`, that has room for a job's whole run.
            let (past, room) = loop {
                while first + 1 < steps.len()
                    && !(steps[first].free >= item.tokens && is_allowed(first, &steps[first]))
                {
                    first += 1;
                }
                let end = steps[first].from + item.duration;
                let (mut past, mut room) = (first + 1, steps[first].free);
                while past < steps.len()
                    && steps[past].from < end
                    && steps[past].free >= item.tokens
                {
                    (room, past) = (room.min(steps[past].free), past + 1);
                }
                if past == steps.len() || steps[past].from >= end {
                    break (past, room);
                }
                first = past;
            };
            start = steps[first].from;
            let mut jobs = if left == 1 {
                1
            } else {
                (room / item.tokens).clamp(1, left)
            };
            if first == 0 {
                jobs = jobs.min(std::mem::take(&mut most_now).max(1));
                placed.starting_now += jobs;
            }
            if steps
                .get(past)
                .is_none_or(|step| step.from > start + item.duration)
            {
                steps.insert(
                    past,
                    Step {
                        from: start + item.duration,
                        free: steps[past - 1].free,
                    },
                );
            }
            steps[first..past]
                .iter_mut()
                .for_each(|step| step.free -= jobs * item.tokens);
            placed.first_start = placed.first_start.min(start);
            self.cost += jobs as f64 * item.weight * start;
            left -= jobs;
            if left == 0 {
                break;
            }
        }
        let last_start = start + item.duration * left as f64 / (item.jobs - left) as f64;
        self.cost += left as f64 * item.weight * (start + last_start) / 2.0;
        self.cost += self.lateness * (last_start - item.due).max(0.0).powi(2);
        placed
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    const FAR_OFF: Reservation = Reservation {
        bundle: 1,
        at: 1e9,
        spare: 0,
    };

    fn item(bundle: usize, tokens: i64, duration: f64) -> Item {
        Item {
            bundle,
            jobs: 1,
            work: tokens as f64 * duration,
            tokens,
            duration,
            safe_duration: duration,
            weight: 1.0,
            due: 1e9,
        }
    }

    /// Each bundle's first start, on ten tokens of which four are free now and the rest at time 10.
    fn starts(mut order: Vec<Item>, reservation: Reservation) -> Vec<f64> {
        let free = vec![
            Step { from: 0.0, free: 4 },
            Step {
                from: 10.0,
                free: 10,
            },
        ];
        let mut layout = Layout {
            free,
            reservation,
            lateness: 1.0,
            ..Layout::default()
        };
        layout.improve(
            &mut order,
            20,
            &mut rand_chacha::ChaCha8Rng::seed_from_u64(1),
        );
        let mut starts = vec![0.0; order.len()];
        order
            .iter()
            .zip(layout.placed)
            .for_each(|(item, placed)| starts[item.bundle] = placed.unwrap().first_start);
        starts
    }

    #[test]
    fn a_long_job_waits_for_a_wide_short_one_unless_it_is_due() {
        let (long, wide) = (item(0, 4, 100.0), item(1, 10, 5.0));
        assert_eq!(starts(vec![long, wide], FAR_OFF), [15.0, 10.0]);
        assert_eq!(
            starts(vec![Item { due: 0.0, ..long }, wide], FAR_OFF),
            [0.0, 100.0]
        );
    }

    #[test]
    fn a_job_that_is_predicted_to_be_short_but_declares_more_cannot_pass_a_reservation() {
        let (hopeful, wide) = (
            Item {
                safe_duration: 50.0,
                ..item(0, 4, 2.0)
            },
            item(1, 10, 5.0),
        );
        assert_eq!(starts(vec![hopeful, wide], FAR_OFF), [0.0, 10.0]);
        assert_eq!(
            starts(
                vec![hopeful, wide],
                Reservation {
                    at: 20.0,
                    ..FAR_OFF
                }
            ),
            [15.0, 10.0]
        );
    }
}
