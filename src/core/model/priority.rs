//! This module combines a job's score and its tier under the guard into one priority number, by
//! which a queue can be sorted.
//!
//! The guard ranks the queue in tiers, and each tier gets a band of numbers. The last tier's band
//! is centred on 0, so an ordinary job's priority equals its score. `edges/onnx/guard.rs` writes
//! the same rule as an ONNX graph.

use ndarray::Array2;

use super::guard::{Guard, Load, Overdue};
use super::{Model, rows};
use crate::core::features::Input;
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND, Span, minutes, round_millis};
use crate::core::workload::{Level, Request};

/// The distance between the centres of two neighbouring bands.
pub const BAND: f64 = 1e6;
/// Values up to this size go into a band unchanged. Larger values are compressed logarithmically,
/// so that they keep their order but never reach the next band.
pub const UNCHANGED_UP_TO: f64 = 1e5;
pub const LOGARITHM_WEIGHT: f64 = 500.0;
pub const LARGEST_SCORE: f64 = 1e300;
/// This value replaces a score of NaN, so that the job ranks last in its band.
pub const LAST_IN_BAND: f64 = 4.5e5;

/// Adding and then subtracting this constant rounds a score to a multiple of 2^-28, which every
/// band can represent exactly.
pub const ROUNDING: f64 = 1.5 * (1 << 24) as f64;

/// A model's rating of one waiting job. For both `score` and `priority`, lower is more urgent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rating {
    /// The model's score for the job, including aging.
    pub score: f64,
    pub is_overdue: bool,
    /// The score with the guard applied.
    pub priority: f64,
}

/// The capacity in tokens and the peak backlog in seconds, as a table gives them. NaN is missing.
pub type GivenLoad = [f64; 2];

#[inline]
fn within_band(value: f64) -> f64 {
    if value.is_nan() {
        return LAST_IN_BAND;
    }
    let compressed = if value.abs() <= UNCHANGED_UP_TO {
        value
    } else {
        let excess = value.abs().min(LARGEST_SCORE) / UNCHANGED_UP_TO;
        (UNCHANGED_UP_TO + LOGARITHM_WEIGHT * excess.ln()).copysign(value)
    };
    compressed + ROUNDING - ROUNDING
}

/// Rounds a score to the precision that its priority has under a guard.
#[inline]
pub fn as_in_band(score: f64) -> f64 {
    out_of_band(within_band(score))
}

/// Converts a value within a band back to a score.
#[inline]
pub fn out_of_band(value: f64) -> f64 {
    match value.abs() {
        size if size <= UNCHANGED_UP_TO => value,
        size if size < LAST_IN_BAND => {
            (UNCHANGED_UP_TO * ((size - UNCHANGED_UP_TO) / LOGARITHM_WEIGHT).exp()).copysign(value)
        }
        _ => f64::NAN,
    }
}

impl Overdue {
    /// Returns how far below 0 the centre of the job's band lies.
    #[inline]
    fn band_offset(self, is_overdue: bool, job: &Request) -> f64 {
        BAND * f64::from(2 * self.classes() - 1 - self.tier(is_overdue, job))
    }
}

impl Rating {
    pub fn unguarded(score: f64) -> Self {
        Self {
            score,
            is_overdue: false,
            priority: score,
        }
    }

    /// Rates a job under a guard. Overdue jobs are ordered by their waits, and others by their
    /// scores.
    pub fn guarded(
        overdue: Overdue,
        job: &Request,
        is_overdue: bool,
        waited: Millis,
        score: f64,
    ) -> Self {
        let value = if is_overdue { -minutes(waited) } else { score };
        Self {
            score,
            is_overdue,
            priority: within_band(value) - overdue.band_offset(is_overdue, job),
        }
    }
}

impl Load {
    /// Returns the given load, with any missing value taken from `self`.
    fn completing(self, [capacity, backlog_s]: GivenLoad) -> Self {
        let backlog = round_millis(backlog_s * SECOND as f64).min(limits::TIME_SPAN);
        Self {
            capacity: if capacity >= 1.0 {
                capacity as u32
            } else {
                self.capacity
            },
            peak_backlog: if backlog_s >= 0.0 {
                Span(backlog)
            } else {
                self.peak_backlog
            },
        }
    }

    pub fn as_given(self) -> GivenLoad {
        [
            self.capacity.into(),
            self.peak_backlog.0 as f64 / SECOND as f64,
        ]
    }
}

impl Model {
    /// If the model ages jobs, returns the constant that rounds its scores in the way that
    /// [`ROUNDING`] does. A replay and an exported file compute aging with different operations,
    /// and the last digits must not break a tie.
    pub fn rounding(&self) -> Option<f64> {
        let rate = self.aging()?.points_per_hour;
        Some(ROUNDING * rate.min(1.0).log2().floor().exp2())
    }

    /// Returns the load to assume if none is given, which is the load that the model was tuned on.
    pub fn usual_load(&self) -> Load {
        self.steering
            .conditions
            .as_ref()
            .map_or(Load::UNKNOWN, |conditions| conditions.load)
    }

    /// Rates the rows as one queue, so that their priorities give the order in which a round would
    /// rank them. `loads` is either empty or has an entry for each row.
    pub fn rate(&self, inputs: &Array2<f64>, loads: &[GivenLoad]) -> Vec<Rating> {
        self.apply_guard(self.score_all(inputs), inputs, loads)
    }

    /// Works like `rate`, for scores that have already been computed.
    pub fn apply_guard(
        &self,
        scores: Vec<f64>,
        inputs: &Array2<f64>,
        loads: &[GivenLoad],
    ) -> Vec<Rating> {
        let Some(guard) = self.steering.guard else {
            return scores.into_iter().map(Rating::unguarded).collect();
        };
        let load_of = |row: usize| {
            let given = loads.get(row).copied().unwrap_or([f64::NAN; 2]);
            self.usual_load().completing(given)
        };
        let jobs: Vec<Waiting> = rows(inputs)
            .enumerate()
            .map(|(row, inputs)| Waiting::of(inputs, guard, load_of(row)))
            .collect();

        let mut overdue = Overdue::at(0, guard, Load::UNKNOWN);
        // A site factor uses no classes, because Slurm's other priority factors decide importance.
        overdue.includes_others = self.steering.site.is_none()
            && jobs
                .iter()
                .any(|job| job.is_overdue && !job.request.x.is_important());
        let rating = |(job, score): (&Waiting, f64)| {
            Rating::guarded(overdue, &job.request, job.is_overdue, job.waited, score)
        };
        jobs.iter().zip(scores).map(rating).collect()
    }
}

/// The parts of a row that the guard reads.
struct Waiting {
    request: Request,
    waited: Millis,
    is_overdue: bool,
}

impl Waiting {
    fn of(inputs: &[f64], guard: Guard, load: Load) -> Self {
        // Imported trees are given NaN for an empty cell, which these conversions turn into 0.
        let waited =
            round_millis(Input::Waiting.of(inputs) * SECOND as f64).clamp(0, limits::TIME_SPAN);
        let request = Request {
            tokens: Input::Tokens.of(inputs) as u32,
            x: Level::of_number(Input::X.of(inputs)),
            sla: Input::Sla.of(inputs) > 0.0,
            ..Request::default()
        };
        let is_overdue = Overdue::at(0, guard, load).reaches(-waited, request.tokens);
        Self {
            request,
            waited,
            is_overdue,
        }
    }
}
