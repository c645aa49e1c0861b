//! Run times with their spread, from a small forest that keeps learning from the jobs that finish.

use std::collections::VecDeque;
use std::sync::Arc;

use linfa::DatasetBase;
use linfa::traits::Fit;
use ndarray::{Array1, Array2};
use rustc_hash::FxHashMap;

use super::classes::{LEVELS, OWNER, Traits};
use crate::core::error::Result;
use crate::core::learn::{Ensemble, EnsembleParams};
use crate::core::workload::Request;
use crate::core::workload::time::{MINUTE, Millis, SECOND};

/// A tree that is grown in full answers with the run time of one like job, so each tree gives one
/// draw.
const DRAWS: usize = 16;
const CLUES: usize = 9;
/// The forest is grown on this many of the latest jobs, and grown anew when half of them are new.
const REMEMBERED: usize = 2400;
const FEWEST_TO_LEARN_FROM: usize = 30;
/// Stands for a clue that there is nothing to give yet. It lies above every log of a ratio.
const UNKNOWN: f64 = 99.0;

/// What the finished jobs of one class have shown. Ratios are logs of run time over declared
/// estimate.
#[derive(Debug, Clone, Copy)]
struct Record {
    finished: u32,
    last_ratios: [f64; 2],
    mean_ratio: f64,
    last_run: Millis,
    last_end: Millis,
}

/// Where the records of a job's owner and of its exact kind are kept.
#[derive(Debug, Clone, Copy)]
pub struct Relatives {
    owner: usize,
    kind: usize,
}

/// How long a job may run.
#[derive(Debug, Clone, Copy)]
pub struct Outlook {
    clues: [f64; CLUES],
    draws: [f64; DRAWS],
    /// How many of the owner's jobs had finished when it was made.
    version: u32,
}

#[derive(Debug, Clone)]
pub struct RunTimes {
    records: Vec<Record>,
    by_key: FxHashMap<u64, usize>,
    lessons: VecDeque<([f64; CLUES], f64)>,
    until_next_forest: usize,
    forest: Option<Arc<Ensemble>>,
    seed: u64,
    /// Whether the declared estimates are known to be the true run times.
    pub is_oracle: bool,
}

impl Outlook {
    /// The mean of a function of the run time, in milliseconds.
    pub fn mean_of(&self, of: impl Fn(f64) -> f64) -> f64 {
        self.draws.iter().map(|&draw| of(draw)).sum::<f64>() / DRAWS as f64
    }

    /// The run time of a typical job like this, which a few long ones do not raise.
    pub fn typical(&self) -> f64 {
        self.mean_of(f64::ln).exp()
    }

    /// What is left, on average, once the job has `run` for so long. Having outlived every draw, it
    /// goes on for as long again.
    pub fn left_after(&self, run: Millis, limit: Millis) -> f64 {
        let unforeseen = (run + MINUTE).min(limit - run).max(SECOND) as f64;
        let longer = self
            .draws
            .iter()
            .map(|draw| draw - run as f64)
            .filter(|&left| left > 0.0);
        let (sum, count) = longer.fold((unforeseen, 1.0), |(sum, count), left| {
            (sum + left, count + 1.0)
        });
        sum / count
    }
}

impl RunTimes {
    pub fn new(seed: u64) -> Self {
        Self {
            records: Vec::new(),
            by_key: FxHashMap::default(),
            lessons: VecDeque::new(),
            until_next_forest: FEWEST_TO_LEARN_FROM,
            forest: None,
            seed,
            is_oracle: false,
        }
    }

    pub fn relatives(&mut self, traits: Traits) -> Relatives {
        let keys = traits.class_keys();
        let [owner, kind] = [keys[OWNER], keys[LEVELS - 1]].map(|key| {
            *self.by_key.entry(key).or_insert_with(|| {
                let blank = Record {
                    finished: 0,
                    last_ratios: [UNKNOWN; 2],
                    mean_ratio: UNKNOWN,
                    last_run: 0,
                    last_end: 0,
                };
                self.records.push(blank);
                self.records.len() - 1
            })
        });
        Relatives { owner, kind }
    }

    /// Whether none of the owner's jobs has finished since the outlook was made.
    pub fn is_current(&self, outlook: &Outlook, relatives: Relatives) -> bool {
        outlook.version == self.records[relatives.owner].finished
    }

    pub fn outlook(&self, relatives: Relatives, request: &Request, now: Millis) -> Outlook {
        let (owner, kind) = (
            &self.records[relatives.owner],
            &self.records[relatives.kind],
        );
        let declared = request.declared_estimate() as f64;
        let clues = [
            declared,
            request.tokens.into(),
            kind.last_ratios[0],
            kind.last_ratios[1],
            kind.mean_ratio,
            kind.finished.min(10).into(),
            if owner.finished > 0 {
                (owner.last_run as f64 / declared).ln()
            } else {
                UNKNOWN
            },
            owner.mean_ratio,
            if owner.finished > 0 {
                (now - owner.last_end) as f64
            } else {
                -1.0
            },
        ];
        // With nothing learned, any share of the declared estimate is as likely as another.
        let shares = match self
            .forest
            .as_ref()
            .and_then(|forest| forest.answers::<DRAWS>(&clues))
        {
            _ if self.is_oracle => [1.0; DRAWS],
            Some(ratios) => ratios.map(f64::exp),
            None => std::array::from_fn(|draw| (draw + 1) as f64 / DRAWS as f64),
        };
        let draws = shares.map(|share| (share * declared).min(request.limit as f64).max(1.0));
        Outlook {
            clues,
            draws,
            version: owner.finished,
        }
    }

    /// `outlook` is the one that the job started with.
    pub fn finished(
        &mut self,
        relatives: Relatives,
        request: &Request,
        outlook: &Outlook,
        run: Millis,
        now: Millis,
    ) -> Result<()> {
        let run = run.max(SECOND);
        let ratio = (run as f64 / request.declared_estimate() as f64).ln();
        for (record, recency) in [(relatives.owner, 0.15), (relatives.kind, 0.25)] {
            let record = &mut self.records[record];
            record.finished = record.finished.saturating_add(1);
            record.mean_ratio +=
                (ratio - record.mean_ratio) * (1.0 / f64::from(record.finished)).max(recency);
            (record.last_ratios, record.last_run, record.last_end) =
                ([ratio, record.last_ratios[0]], run, now);
        }
        if self.lessons.len() == REMEMBERED {
            self.lessons.pop_front();
        }
        self.lessons.push_back((outlook.clues, ratio));
        self.until_next_forest -= 1;
        if self.until_next_forest == 0 {
            self.until_next_forest = self.lessons.len() / 2;
            self.grow()?;
        }
        Ok(())
    }

    fn grow(&mut self) -> Result<()> {
        let clues = Array2::from_shape_fn((self.lessons.len(), CLUES), |(job, clue)| {
            self.lessons[job].0[clue]
        });
        let ratios: Array1<f64> = self.lessons.iter().map(|&(_, ratio)| ratio).collect();
        self.seed = self.seed.wrapping_add(1);
        let params = EnsembleParams::forest()
            .trees(DRAWS)
            .max_features(0.34)
            .seed(self.seed)
            .0;
        self.forest = Some(Arc::new(params.fit(&DatasetBase::new(clues, ratios))?));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::Catalog;
    use crate::core::workload::time::HOUR;

    #[test]
    fn a_steady_kind_gets_a_narrow_outlook_and_an_erratic_kind_a_wide_one() {
        let (catalog, mut run_times) = (Catalog::default(), RunTimes::new(1));
        let [steady, erratic] = [1, 2].map(|tokens| Request {
            tokens,
            limit: 10 * HOUR,
            ..Request::default()
        });
        let mut outlook_and_run = |request: &Request, run: Millis, now: Millis| {
            let relatives = run_times.relatives(Traits::of(&catalog, request));
            let outlook = run_times.outlook(relatives, request, now);
            run_times
                .finished(relatives, request, &outlook, run, now)
                .unwrap();
            outlook
        };
        let outlooks: Vec<[Outlook; 2]> = (0..400u64)
            .map(|turn| {
                let is_long =
                    crate::core::workload::stable_hash(turn.to_string().bytes()) >> 20 & 1 == 1;
                let now = turn as Millis * HOUR;
                [
                    outlook_and_run(&steady, HOUR, now),
                    outlook_and_run(&erratic, if is_long { 9 * HOUR } else { MINUTE }, now),
                ]
            })
            .collect();
        let share = |kind: usize, is_it: fn(f64) -> bool| {
            outlooks[300..]
                .iter()
                .map(|pair| pair[kind].mean_of(|run| is_it(run / HOUR as f64).into()))
                .sum::<f64>()
                / 100.0
        };
        assert!(share(0, |hours| (0.99..1.01).contains(&hours)) > 0.9);
        assert!(share(1, |hours| hours > 8.0) > 0.2 && share(1, |hours| hours < 0.1) > 0.2);
        // A job that has outlived the short draws is taken for a long one.
        let left = outlooks[300..]
            .iter()
            .map(|pair| pair[1].left_after(HOUR, 10 * HOUR))
            .sum::<f64>()
            / 100.0;
        assert!(left > 4.0 * HOUR as f64, "{left}");
    }
}
