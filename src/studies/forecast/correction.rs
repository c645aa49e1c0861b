//! Corrects a forecast by the errors that `self_check` measured at past moments.
//!
//! All waits in this module are logarithms. The simulated percentiles are blended with those of
//! similar past jobs, in the proportion that was most accurate in the past. Each percentile of the
//! blend is then shifted by the same percentile of its past errors, which is the conformalised
//! quantile regression of Romano, Patterson and Candès (2019).

use crate::core::workload::time::{MINUTE, Millis};

/// This is added to each wait before the logarithm is taken, so that a difference of a few seconds
/// has little effect.
const SOFTENING: Millis = MINUTE;
/// The candidate weights of similar jobs in the blend.
const BLENDS: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];

/// With this total weight of started jobs, half of each shift is applied.
const HALF_TRUSTED: f64 = 20.0;
/// The share of the starts that may lie on each side of the range.
const TAIL: f64 = 0.1;

pub fn log_of(wait: Millis) -> f64 {
    ((wait.max(0) + SOFTENING) as f64).ln()
}

pub fn wait_of(log: f64) -> Millis {
    (log.exp().round() as Millis - SOFTENING).max(0)
}

/// Two predictions of the 10th, 50th and 90th percentiles of a job's wait.
#[derive(Clone, Copy, Debug)]
pub struct Predictions {
    pub simulated: [f64; 3],
    pub similar: [f64; 3],
}

impl Predictions {
    fn blend(&self, share: f64) -> [f64; 3] {
        [0, 1, 2].map(|at| (1.0 - share) * self.simulated[at] + share * self.similar[at])
    }
}

/// The predicted and the real wait of one job that was pending at a past moment.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// The job's position in the trace.
    pub job: usize,
    pub predictions: Predictions,
    pub wait: f64,
    /// This is false for a job that was cancelled or is still pending. `wait` is then a lower
    /// bound.
    pub has_started: bool,
    /// The jobs that one user has in the queue together have correlated waits, so each gets a lower
    /// weight.
    pub weight: f64,
}

impl Check {
    fn error_of(&self, median: f64) -> f64 {
        if self.has_started {
            (self.wait - median).abs()
        } else {
            (self.wait - median).max(0.0)
        }
    }
}

pub struct Correction {
    pub share_of_similar: f64,
    /// How far each percentile of the blend is moved.
    shifts: [f64; 3],
    /// The share of each shift that is applied, from 0 to 1.
    trust: f64,
}

impl Correction {
    /// Fits the correction to the checks, which are grouped by past moment.
    pub fn fit(moments: &[Vec<Check>]) -> Self {
        let checks = || moments.iter().flatten();
        let loss = |share: f64| {
            checks()
                .map(|check| check.weight * check.error_of(check.predictions.blend(share)[1]))
                .sum::<f64>()
        };
        let share_of_similar = BLENDS
            .into_iter()
            .min_by(|&a, &b| loss(a).total_cmp(&loss(b)))
            .unwrap_or(0.0);

        // As in conformal prediction, a small sample needs a wider range. The jobs of one moment
        // have correlated errors, so the sample size is the number of moments.
        let tail = (TAIL - 0.5 / moments.len() as f64).max(TAIL / 4.0);
        let evidence: f64 = checks()
            .filter(|check| check.has_started)
            .map(|check| check.weight)
            .sum();
        let shift = |at: usize, share: f64| {
            let errors = checks().map(|check| {
                (
                    check.wait - check.predictions.blend(share_of_similar)[at],
                    check.has_started,
                    check.weight,
                )
            });
            censored_quantile(errors.collect(), share).unwrap_or(0.0)
        };
        Self {
            share_of_similar,
            shifts: [shift(0, tail), shift(1, 0.5), shift(2, 1.0 - tail)],
            trust: evidence / (evidence + HALF_TRUSTED),
        }
    }

    pub fn apply(&self, predictions: &Predictions) -> [f64; 3] {
        let blend = predictions.blend(self.share_of_similar);
        let [low, median, high] = [0, 1, 2].map(|at| blend[at] + self.trust * self.shifts[at]);
        [low.min(median), median, high.max(median)]
    }
}

/// Estimates a quantile by the Kaplan-Meier method. Each tuple holds a value, whether the value is
/// exact (and not just a lower bound), and its weight. If the quantile lies beyond all exact
/// values, the largest value is returned.
fn censored_quantile(mut values: Vec<(f64, bool, f64)>, share: f64) -> Option<f64> {
    values.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1)));
    let mut at_risk: f64 = values.iter().map(|&(.., weight)| weight).sum();
    let mut surviving = 1.0;

    for &(value, is_exact, weight) in &values {
        if is_exact {
            surviving *= 1.0 - weight / at_risk.max(weight);
            if 1.0 - surviving >= share {
                return Some(value);
            }
        }
        at_risk -= weight;
    }
    values.last().map(|&(largest, ..)| largest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_has_not_started_moves_the_quantiles_up() {
        let values = |is_exact: bool| {
            vec![
                (1.0, true, 1.0),
                (2.0, is_exact, 1.0),
                (3.0, true, 1.0),
                (4.0, true, 1.0),
            ]
        };
        let quantiles = |is_exact| {
            [0.2, 0.45, 0.7].map(|share| censored_quantile(values(is_exact), share).unwrap())
        };
        assert_eq!(
            [true, false].map(quantiles),
            [[1.0, 2.0, 3.0], [1.0, 3.0, 4.0]]
        );
    }

    #[test]
    fn the_more_accurate_prediction_is_followed_and_its_range_is_calibrated() {
        let check = |number: usize| {
            let (usual, noise) = ((number % 7) as f64, (number % 100) as f64 / 100.0 - 0.5);
            let predictions = Predictions {
                simulated: [3.0; 3],
                similar: [usual; 3],
            };
            Check {
                job: number,
                predictions,
                wait: usual + noise,
                has_started: true,
                weight: 1.0,
            }
        };
        let moments = Vec::from_iter(
            (0..70).map(|moment| Vec::from_iter((100 * moment..100 * (moment + 1)).map(check))),
        );
        let correction = Correction::fit(&moments);
        assert_eq!(correction.share_of_similar, 1.0);
        for (found, expected) in correction
            .apply(&check(5).predictions)
            .into_iter()
            .zip([4.6, 5.0, 5.4])
        {
            assert!((found - expected).abs() < 0.03, "{found}");
        }
    }
}
