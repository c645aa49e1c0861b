//! This module generates synthetic traces. They have a daily cycle, bursts of submissions,
//! recurring jobs and heavy-tailed run times.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::time::{DAY, HOUR, MINUTE, Millis, SECOND};
use super::{Level, Request};

/// Monday 2024-01-01, in milliseconds since 1970.
const START: Millis = 1_704_067_200_000;
const JOBS_PER_DAY: f64 = 3000.0;
const DIVISIONS: [(&str, [&str; 3]); 4] = [
    ("search", ["crawl", "index", "ranking"]),
    ("ads", ["billing", "bidding", "fraud"]),
    ("research", ["vision", "speech", "language"]),
    ("platform", ["logs", "backup", "metrics"]),
];
const TEAMS: usize = 12;
const USERS_PER_TEAM: usize = 4;
const KINDS: usize = 240;
const WIDTHS: [u32; 12] = [10, 20, 20, 50, 50, 50, 100, 100, 200, 300, 500, 1000];
const BURST_CHANCE: f64 = 0.01;
const BURST_SIZES: std::ops::RangeInclusive<usize> = 5..=35;
const LONGEST_RUN: Millis = 12 * HOUR;

/// One AU of the synthetic tree.
pub struct SyntheticAu {
    pub id: &'static str,
    pub parent: Option<&'static str>,
    pub quota: u32,
}

/// One synthetic job. `request.submit` is in milliseconds since 1970.
pub struct SyntheticJob {
    pub request: Request,
    pub runtime: Millis,
    pub au: &'static str,
    pub user: String,
    pub name: String,
}

/// Jobs that recur with the same owner, size and importance, and a similar run time.
struct Kind {
    team: usize,
    user: usize,
    request: Request,
    typical_runtime: f64,
    spread: f64,
}

/// An endless stream of jobs in order of submission.
pub struct Generator {
    random: ChaCha8Rng,
    kinds: Vec<Kind>,
    now: Millis,
    kind: usize,
    burst_left: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let kinds = (0..KINDS).map(|_| Kind::draw(&mut random)).collect();
        Self {
            random,
            kinds,
            now: START,
            kind: 0,
            burst_left: 0,
        }
    }

    /// Builds an AU tree whose capacity gives the stream a long-run offered load of about `load`.
    pub fn tree(&self, load: f64) -> Vec<SyntheticAu> {
        let mut demand = [0.0; TEAMS];
        for kind in &self.kinds {
            let runtime =
                (kind.typical_runtime * (kind.spread.powi(2) / 2.0).exp()).min(LONGEST_RUN as f64);
            demand[kind.team] +=
                JOBS_PER_DAY / KINDS as f64 * f64::from(kind.request.tokens) * runtime / DAY as f64;
        }
        // Quotas follow demand only in part, as real ones do, so that some AUs are often full.
        let even = demand.iter().sum::<f64>() / TEAMS as f64;
        let quotas = demand.map(|demand| ((demand + even) / 2.0 / load / 10.0).ceil() as u32 * 10);
        let mut tree = vec![SyntheticAu {
            id: "cluster",
            parent: None,
            quota: quotas.iter().sum(),
        }];
        for ((division, teams), quotas) in DIVISIONS.into_iter().zip(quotas.chunks(3)) {
            tree.push(SyntheticAu {
                id: division,
                parent: Some("cluster"),
                quota: quotas.iter().sum(),
            });
            tree.extend(
                teams
                    .into_iter()
                    .zip(quotas)
                    .map(|(id, &quota)| SyntheticAu {
                        id,
                        parent: Some(division),
                        quota,
                    }),
            );
        }
        tree
    }

    /// Advances the clock to the next arrival outside a burst. Arrivals come from a Poisson process
    /// that is thinned to follow the daily cycle.
    fn await_arrival(&mut self) {
        const SWING: f64 = 0.55;
        let mean_burst = (BURST_SIZES.start() + BURST_SIZES.end()) as f64 / 2.0;
        let peak_gap =
            DAY as f64 / JOBS_PER_DAY * (1.0 + BURST_CHANCE * mean_burst) / (1.0 + SWING);
        loop {
            self.now += (peak_gap * self.random.sample::<f64, _>(Exp1)) as Millis;
            let phase = ((self.now - 14 * HOUR) % DAY) as f64 / DAY as f64 * std::f64::consts::TAU;
            if self.random.random::<f64>() * (1.0 + SWING) < 1.0 + SWING * phase.cos() {
                return;
            }
        }
    }

    pub fn next_job(&mut self) -> SyntheticJob {
        if self.burst_left > 0 {
            self.burst_left -= 1;
            self.now += self.random.random_range(0..2 * SECOND);
        } else {
            self.await_arrival();
            self.kind = self.random.random_range(0..KINDS);
            if self.random.random_bool(BURST_CHANCE) {
                self.burst_left = self.random.random_range(BURST_SIZES);
            }
        }
        let kind = &self.kinds[self.kind];
        let runtime = kind.typical_runtime
            * (kind.spread * self.random.sample::<f64, _>(StandardNormal)).exp();
        let team = DIVISIONS[kind.team / 3].1[kind.team % 3];
        let letter = |index: usize| char::from(b'a' + (index % 26) as u8);
        SyntheticJob {
            request: Request {
                submit: self.now,
                ..kind.request
            },
            runtime: (runtime as Millis).clamp(5 * SECOND, LONGEST_RUN),
            au: team,
            user: format!("{team}-user{}", kind.user + 1),
            name: format!(
                "{team}-{}{}-day{}",
                letter(self.kind / 26),
                letter(self.kind),
                (self.now - START) / DAY + 1
            ),
        }
    }
}

impl Kind {
    fn draw(random: &mut ChaCha8Rng) -> Self {
        let typical_runtime =
            (9.0 * MINUTE as f64 * (1.1 * random.sample::<f64, _>(StandardNormal)).exp())
                .min(3.0 * HOUR as f64);
        let missing = Level::MISSING.0;
        let mut level = |choices: &[u16]| Level(choices.choose(random).copied().unwrap_or(missing));
        let x = level(&[0, 1, 1, 1, 2, 2, missing, missing, missing, missing]);
        let y = if x == Level::MISSING {
            x
        } else {
            level(&[0, 0, 0, 1, 2])
        };
        let declares = random.random_bool(0.4);
        let estimate = (typical_runtime * random.random_range(1.2..4.0) / (5 * MINUTE) as f64)
            .ceil() as Millis
            * 5
            * MINUTE;
        let request = Request {
            tokens: WIDTHS[random.random_range(0..WIDTHS.len())],
            estimate: if declares { estimate } else { 0 },
            x,
            y,
            may_yield_others: random.random_bool(0.9),
            may_be_yielded: random.random_bool(0.85),
            sla: random.random_bool(if x.is_important() { 0.5 } else { 0.1 }),
            ..Request::default()
        };
        Self {
            team: random.random_range(0..TEAMS),
            user: random.random_range(0..USERS_PER_TEAM),
            request,
            typical_runtime,
            spread: random.random_range(0.1..0.9),
        }
    }
}
