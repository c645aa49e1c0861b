//! Compares a tuned model with the baseline and the classical orders on one window. A tuning runs
//! one such trial on the training jobs and one on the held-back jobs.

use serde::Serialize;

use super::holdback::Survey;
use crate::core::error::Result;
use crate::core::policy::Policy;
use crate::core::progress::Stage;
use crate::core::replay::metrics::Metrics;
use crate::core::replay::{Opening, Replay, Schedule};
use crate::core::stats::ratio;
use crate::core::workload::Window;
use crate::core::workload::time::{DAY, HOUR, WEEK};
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::{Examiner, Replays, Run, each};

/// A policy's metrics divided by the baseline's.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Ratios {
    pub mean_delay: Option<f64>,
    pub bounded_slowdown: Option<f64>,
    pub important_delay: Option<f64>,
    pub max_delay: Option<f64>,
}

impl Ratios {
    pub fn of(policy: &Metrics, baseline: &Metrics) -> Self {
        let of = |metric: fn(&Metrics) -> Option<f64>| ratio(metric(policy)?, metric(baseline)?);
        Self {
            mean_delay: of(|metrics| Some(metrics.delay_min?.mean)),
            bounded_slowdown: of(|metrics| metrics.mean_bounded_slowdown),
            important_delay: of(|metrics| Some(metrics.important_delay_min?.mean)),
            max_delay: of(|metrics| Some(metrics.delay_min?.max)),
        }
    }
}

/// The baseline, the tuned model and the best classical order on one window.
#[derive(Serialize)]
pub struct Trial {
    /// The runs of those three policies, in that order. The best classical order is the one with
    /// the lowest mean delay on this window.
    pub runs: Vec<Run>,
    pub ratios: Ratios,
    pub classical_ratios: Option<Ratios>,
    #[serde(skip)]
    pub window: Window,
    /// `hour`, `day` or `week`.
    pub period: &'static str,
    /// The ratio of mean delays in each period in which the baseline had any delay.
    pub period_ratios: Vec<f64>,
    /// Set for a trial with a verdict, if the trace has recorded waits.
    #[serde(skip)]
    pub fidelity: Option<Fidelity>,
}

impl Trial {
    /// The schedules of the baseline and of the tuned model.
    pub fn schedules(&self) -> [&Schedule; 2] {
        [&self.runs[0].schedule, &self.runs[1].schedule]
    }

    /// Replays the policies on the window. The baseline is the first policy of `replays`. The trial
    /// only gets a verdict if a `survey` is given.
    pub fn run(
        replays: &Replays,
        window: &Window,
        tuned: &Policy,
        rivals: &[Policy],
        survey: Option<&Survey>,
    ) -> Result<Self> {
        let workload = replays.setup.trace.workload(window);
        let baseline = Replay::new(workload, &replays.policies[0], replays.setup.rules);
        let opening = Opening::of(&baseline)?;
        let baseline = baseline.after(opening.as_ref());
        let policies: Vec<&Policy> = [baseline.policy, tuned].into_iter().chain(rivals).collect();
        let stage = Stage::of_replays(
            "Trying the result",
            workload.requests.len() * policies.len(),
        );
        let mut runs = each(&policies, workload.requests.len(), |policy| {
            Run::of(&baseline.under(policy))
        })?;
        drop(stage);
        let mean_delay = |run: &Run| run.metrics.delay_min.map_or(0.0, |delay| delay.mean);
        runs[2..].sort_by(|a, b| mean_delay(a).total_cmp(&mean_delay(b)));
        runs.truncate(3);
        let mut fidelity = None;
        if let Some(survey) = survey {
            // A simulation that is far from the record, on these jobs or on the whole window,
            // cannot be relied on.
            fidelity = replays
                .fidelity(workload, &runs[..1])?
                .filter(Fidelity::is_far)
                .or_else(|| survey.fidelity.clone());
            let examiner = Examiner::new(&replays.setup, &baseline, replays.repeats);
            examiner.judge(
                &[baseline, baseline.under(tuned)],
                &mut runs[..2],
                fidelity.as_ref(),
            )?;
        }
        let (period, length) = [("week", WEEK), ("day", DAY)]
            .into_iter()
            .find(|(_, length)| workload.span() >= 3 * length)
            .unwrap_or(("hour", HOUR));
        let mut sums = vec![[0.0; 2]; (workload.span() / length + 1) as usize];
        for (side, run) in runs.iter().enumerate().take(2) {
            for (job, delay) in run.schedule.delays(&workload) {
                let since_origin = workload.requests[job].submit - workload.origin();
                sums[(since_origin / length) as usize][side] += delay as f64;
            }
        }
        Ok(Self {
            ratios: Ratios::of(&runs[1].metrics, &runs[0].metrics),
            classical_ratios: runs
                .get(2)
                .map(|rival| Ratios::of(&rival.metrics, &runs[0].metrics)),
            period,
            period_ratios: sums
                .into_iter()
                .filter_map(|[baseline, tuned]| ratio(tuned, baseline))
                .collect(),
            runs,
            window: window.clone(),
            fidelity,
        })
    }
}
