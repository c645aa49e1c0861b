//! Grows a random forest that imitates a tuned formula, for users who want the result of a tuning
//! as a forest. It also measures how often the two rank a pair of jobs differently.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::core::engine::{Ranked, Sink, State};
use crate::core::error::Result;
use crate::core::features::{Input, InputReader};
use crate::core::model::{Aging, Course, LinearScore, Model, Scorer, Steering, Trees};
use crate::core::replay::Replay;
use crate::core::stats::{ratio, rounded};
use crate::core::workload::time::{HOUR, Millis, SECOND, Span, seconds};
use crate::studies::replay::snapshot::{QueueStates, sample};
use crate::studies::train::monotone_forest;

const SAMPLED_STATES: usize = 8000;
const TREES: usize = 64;
/// The forest is tested on at most about this many pairs of waiting jobs.
const MOST_PAIRS: usize = 100_000;

/// Waiting jobs, with labels that come from replays.
pub struct Labelled {
    pub states: QueueStates,
    pub labels: Vec<f64>,
    /// The share of the pairs of jobs waiting together that the forest and the formula put in a
    /// different order. It is `None` if no two jobs ever wait together.
    pub disagreement: Option<f64>,
}

/// Draws pairs of jobs from the queue of each round, and has two models order them.
struct PairTest<'t> {
    formula: &'t LinearScore,
    forest: &'t Model,
    counted: Range<usize>,
    reader: InputReader,
    random: ChaCha8Rng,
    /// The sum of the queue lengths of all rounds so far.
    seen: usize,
    pairs: usize,
    differences: usize,
}

impl Sink for PairTest<'_> {
    /// Rounds are sampled less and less often, so that a long trace takes little extra work.
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.seen += queue_length;
        queue_length > 1 && self.random.random_range(0..self.seen) < MOST_PAIRS / 5
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        for _ in 0..queue.len() {
            let pair =
                [(); 2].map(|()| state.job(queue[self.random.random_range(0..queue.len())].handle));
            if pair[0].id == pair[1].id
                || !pair
                    .iter()
                    .all(|job| self.counted.contains(&job.id.index()))
            {
                continue;
            }
            // Ties go to the earlier job, as they do in a replay.
            let [first, second] = pair.map(|job| {
                let inputs = self.reader.read(job, &state.cluster, state.now());
                [self.formula.score(inputs), self.forest.score(inputs)].map(|score| (score, job.id))
            });
            self.pairs += 1;
            self.differences += usize::from((first[0] < second[0]) != (first[1] < second[1]));
        }
    }
}

/// Samples waiting jobs from a replay under the formula, labels them with the formula's scores, and
/// grows a forest on them. Long waits are rare in that replay, so every second row gets a random
/// wait of up to `longest_delay`.
pub fn grow(
    replay: &Replay,
    formula: &LinearScore,
    longest_delay: Millis,
    seed: u64,
) -> Result<(Scorer, Labelled)> {
    let mut states = sample(replay, SAMPLED_STATES, &[], seed)?;
    states.redraw_waits(2, seconds(longest_delay), seed);
    states.even_out_groups(seed);
    let rows = states.inputs.rows().into_iter();
    let labels = Vec::from_iter(rows.map(|row| (formula.score(&row.to_vec()) * 1e4).round() / 1e4));

    // Beyond the longest sampled wait, the forest ages all jobs at the rate that the formula has
    // for an ordinary job at that wait.
    let longest_s = states.longest_wait_s().ceil();
    let mut plain_job = [1.0; Input::COUNT];
    plain_job[Input::X as usize] = f64::NAN;
    let Course {
        slope, curvature, ..
    } = formula.course(&plain_job);
    let aging = Aging {
        after: Span(longest_s as Millis * SECOND),
        points_per_hour: rounded(-(slope + 2.0 * curvature * longest_s) * seconds(HOUR)),
    };
    let trees = Trees {
        aging: Some(aging),
        ..monotone_forest(&states.inputs, &labels, TREES, seed)?
    };
    let forest = Model {
        scorer: Scorer::Trees(Box::new(trees)),
        steering: Steering::default(),
        provenance: None,
    };

    let mut test = PairTest {
        formula,
        forest: &forest,
        counted: replay.workload.counted(),
        reader: InputReader::new(&[], &[])?,
        random: ChaCha8Rng::seed_from_u64(seed),
        seen: 0,
        pairs: 0,
        differences: 0,
    };
    replay.watch(&mut test)?;
    let disagreement = ratio(test.differences as f64, test.pairs as f64);
    Ok((
        forest.scorer,
        Labelled {
            states,
            labels,
            disagreement,
        },
    ))
}
