//! The order that ranks jobs by the score of a model or a formula. It caches scores on the jobs and
//! tells the queue which scores are fixed or bounded, so that a long queue needs few evaluations of
//! the model.

use std::sync::Arc;

use crate::core::engine::{Handle, Job, State};
use crate::core::error::Result;
use crate::core::features::{Extent, Input, InputReader, RangeCount};
use crate::core::model::priority::as_in_band;
use crate::core::model::{Course, Model, Scorer, WaitSteps};
use crate::core::policy::ranker::{Lane, Likeness, Ranker, score_each};
use crate::core::workload::Catalog;
use crate::core::workload::time::{HOUR, Millis, seconds};

#[derive(Clone)]
pub struct Scored {
    model: Arc<Model>,
    reader: InputReader,
    outside_range: RangeCount,
    /// Whether the model reads each input, indexed by [`Input`].
    reads: [bool; Input::COUNT],
    /// Set for a score that is a step function of the wait.
    steps: Option<Arc<WaitSteps>>,
    /// For a linear score, the weight of the squared wait. It is the same for every job.
    curvature: f64,
    digits: Digits,
}

/// How a score is rounded. A replay keeps only those digits of a score that an exported file keeps,
/// so that the same jobs tie in both.
#[derive(Clone, Copy)]
enum Digits {
    All,
    OfBand,
    Rounded(f64),
}

impl Digits {
    #[inline]
    fn keep(self, score: f64) -> f64 {
        match self {
            Self::All => score,
            Self::OfBand => as_in_band(score),
            Self::Rounded(rounding) => score + rounding - rounding,
        }
    }
}

impl Scored {
    pub fn new(model: &Arc<Model>, catalog: &Catalog) -> Result<Self> {
        Ok(Self {
            model: model.clone(),
            reader: InputReader::new(model.extras(), &catalog.extras)?,
            outside_range: RangeCount::default(),
            reads: Input::ALL.map(|input| model.reads(input)),
            steps: model.wait_steps().map(Arc::new),
            curvature: match &model.scorer {
                Scorer::Linear(score) => score.course(&[1.0; Input::COUNT]).curvature,
                _ => 0.0,
            },
            digits: match model.steering.guard {
                Some(_) => Digits::OfBand,
                None => model.rounding().map_or(Digits::All, Digits::Rounded),
            },
        })
    }

    fn reads(&self, input: Input) -> bool {
        self.reads[input as usize]
    }

    fn follows_history(&self, state: &State) -> bool {
        state.history.is_some() && (self.reads(Input::Estimate) || self.reads(Input::Remaining))
    }

    /// The score before aging, assuming that the job's AU is or is not full. The score is cached
    /// until the job's wait passes the next step.
    fn steady_score(&mut self, is_full: bool, job: &Job, state: &State) -> f64 {
        let waited = state.now() - job.waiting_since;
        let key = self
            .steps
            .as_ref()
            .map_or(waited as u64, |steps| steps.passed(waited) as u64);
        let side = usize::from(is_full);
        let mut scores = job.noted(key).unwrap_or([f64::NAN; 2]);
        if scores[side].is_nan() {
            let inputs = self.reader.read(job, &state.cluster, state.now());
            inputs[Input::Full as usize] = f64::from(is_full);
            self.model.count_row(inputs, &mut self.outside_range);
            scores[side] = self.model.score_before_aging(inputs);
            job.note(key, scores);
        }
        scores[side]
    }

    /// The job's score as two parts to be added. Once a job is aging, the first part no longer
    /// changes with its wait, and the second is the same for all aging jobs. The first part alone
    /// therefore gives their order.
    fn score_parts(&mut self, is_full: bool, job: &Job, state: &State) -> [f64; 2] {
        let score = self.steady_score(is_full, job, state);
        match self
            .model
            .aging()
            .filter(|aging| state.now() - job.waiting_since >= aging.after.0)
        {
            None => [score, 0.0],
            Some(aging) => {
                let points = |time: Millis| aging.points_per_hour * time as f64 / HOUR as f64;
                [
                    score + points(job.waiting_since + aging.after.0),
                    -points(state.now()),
                ]
            }
        }
    }

    /// Packs into one number the job's attributes that the model reads and that an [`Extent`] holds
    /// no range for.
    fn fixed_facts(&self, job: &Job) -> u128 {
        let request = &job.request;
        let facts = [
            (
                self.reads(Input::Quota) || self.reads(Input::Full),
                request.au,
                32,
            ),
            (self.reads(Input::X), request.x.0.into(), 16),
            (self.reads(Input::Y), request.y.0.into(), 16),
            (self.reads(Input::Sla), request.sla.into(), 1),
            (
                self.reads(Input::MayYieldOthers),
                request.may_yield_others.into(),
                1,
            ),
            (
                self.reads(Input::MayBeYielded),
                request.may_be_yielded.into(),
                1,
            ),
        ];
        facts.into_iter().fold(0, |all, (is_read, fact, bits)| {
            all << bits | if is_read { fact.into() } else { 0 }
        })
    }
}

impl Ranker for Scored {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        let digits = self.digits;
        if let Scorer::Linear(score) = &self.model.scorer {
            let curvature = self.curvature;
            return score_each(jobs, state, scores, |job| {
                let [start, slope] = job.noted(0).unwrap_or_else(|| {
                    let course = score.course(self.reader.read(job, &state.cluster, state.now()));
                    job.note(0, [course.start, course.slope])
                });
                let course = Course {
                    start,
                    slope,
                    curvature,
                };
                digits.keep(course.at(seconds(state.now() - job.waiting_since)))
            });
        }
        score_each(jobs, state, scores, |job| {
            let is_full = self.reads(Input::Full) && state.cluster.is_full(job.request.au);
            let [individual, shared] = self.score_parts(is_full, job, state);
            digits.keep(individual + shared)
        })
    }

    fn goes_by_request(&self, _: &Job, _: &State) -> bool {
        self.model.extras().is_empty()
    }

    fn lane(&mut self, job: &Job, state: &State) -> Option<Lane> {
        if self.reads(Input::Waiting) || self.reads(Input::Full) || self.follows_history(state) {
            return None;
        }
        let inputs = self.reader.read(job, &state.cluster, state.now());
        Some(Lane::new(
            0,
            self.digits
                .keep(self.model.score_counting(inputs, &mut self.outside_range)),
        ))
    }

    fn likeness(&mut self, job: &Job, state: &State) -> Option<Likeness> {
        if let Some(lane) = self.lane(job, state) {
            return Some(lane.into());
        }
        let waited = state.now() - job.waiting_since;
        let has_settled = self
            .steps
            .as_ref()
            .is_some_and(|steps| steps.are_all_passed(waited))
            && self
                .model
                .aging()
                .is_none_or(|aging| waited >= aging.after.0);
        if has_settled && !self.follows_history(state) {
            let keys = [false, self.reads(Input::Full)]
                .map(|is_full| self.score_parts(is_full, job, state)[0])
                .map(|key| self.digits.keep(key));
            let au = if self.reads(Input::Full) {
                job.request.au
            } else {
                0
            };
            return Some(Likeness::Sorted {
                group: au.into(),
                keys,
            });
        }
        self.model.has_lower_bound().then(|| Likeness::Bounded {
            group: self.fixed_facts(job),
        })
    }

    fn lower_bound(&mut self, jobs: &Extent, state: &State) -> f64 {
        self.digits
            .keep(self.model.lower_bound(&jobs.inputs(&state.cluster)))
    }

    fn upper_bound(&mut self, jobs: &Extent, state: &State) -> f64 {
        self.digits
            .keep(self.model.upper_bound(&jobs.inputs(&state.cluster)))
    }

    fn outside_range(&self) -> Option<&RangeCount> {
        Some(&self.outside_range)
    }
}
