//! Queue states taken from a replay, as rows of inputs.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::setup::Setup;
use crate::core::engine::{Job, Ranked, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, Input, InputReader, level_group};
use crate::core::message::Message;
use crate::core::model::SYNTHETIC_PREFIX;
use crate::core::replay::Replay;
use crate::core::workload::Texts;
use crate::core::workload::time::{MINUTE, Millis};

/// A job, and its inputs in one round.
type Row = (usize, Vec<f64>);

fn row_of(job: &Job, state: &State, reader: &mut InputReader) -> Row {
    (
        job.id.index(),
        reader.read(job, &state.cluster, state.now()).to_vec(),
    )
}

/// Waiting jobs as a model would have seen them.
pub struct QueueStates {
    /// Positions in the workload.
    pub jobs: Vec<usize>,
    pub inputs: Array2<f64>,
}

impl QueueStates {
    pub fn ids(&self, setup: &Setup) -> Texts {
        let mut ids = Texts::default();
        self.jobs
            .iter()
            .for_each(|&job| ids.push(setup.trace.id(&setup.workload().requests[job])));
        ids
    }

    /// The ids for a table of labels, which has nothing else by which to say that it is synthetic.
    pub fn marked_ids(&self, setup: &Setup) -> Texts {
        let (own, mut marked) = (self.ids(setup), Texts::default());
        for id in (0..own.len()).map(|job| own.get(job)) {
            let mark = if setup.is_synthetic && !id.starts_with(SYNTHETIC_PREFIX) {
                SYNTHETIC_PREFIX
            } else {
                ""
            };
            marked.push(&format!("{mark}{id}"));
        }
        marked
    }

    /// Gives every so many rows a wait that is drawn from up to `longest_s`. Trees learn nothing of
    /// waits that no row has.
    pub fn redraw_waits(&mut self, every: usize, longest_s: f64, seed: u64) {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        for wait in self
            .inputs
            .column_mut(Input::Waiting as usize)
            .into_iter()
            .skip(every - 1)
            .step_by(every)
        {
            *wait = (random.random::<f64>() * longest_s).round();
        }
    }

    /// Gives every third row the declared importance and the SLA of a group that is drawn from all
    /// that occur, each as often as another. A rare group would otherwise get too few rows for trees
    /// to learn its effect.
    pub fn even_out_groups(&mut self, seed: u64) {
        const COLUMNS: [usize; 3] = [Input::X as usize, Input::Y as usize, Input::Sla as usize];
        let mut groups = BTreeMap::new();
        for row in self.inputs.rows() {
            let [x, y, sla] = COLUMNS.map(|column| row[column]);
            groups
                .entry((level_group(x) as u8, sla > 0.0))
                .or_insert([x, y, sla]);
        }
        let groups = Vec::from_iter(groups.into_values());
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(1);
        for mut row in self.inputs.rows_mut().into_iter().step_by(3) {
            let group = groups[random.random_range(0..groups.len())];
            COLUMNS
                .into_iter()
                .zip(group)
                .for_each(|(column, value)| row[column] = value);
        }
    }

    pub fn longest_wait_s(&self) -> f64 {
        self.inputs
            .column(Input::Waiting as usize)
            .fold(0.0, |longest: f64, &wait| longest.max(wait))
    }

    fn of(rows: Vec<Row>, width: usize) -> Self {
        Self {
            inputs: Array2::from_shape_fn((rows.len(), width), |(row, input)| rows[row].1[input]),
            jobs: rows.into_iter().map(|(job, _)| job).collect(),
        }
    }
}

struct OneRound {
    from: Millis,
    reader: InputReader,
    found: Option<(Millis, Vec<Row>)>,
}

impl Sink for OneRound {
    fn wants_reasons(&mut self, now: Millis, queue_length: usize) -> bool {
        self.found.is_none() && now >= self.from && queue_length >= 2
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let rows = queue
            .iter()
            .map(|ranked| row_of(state.job(ranked.handle), state, &mut self.reader));
        self.found = Some((state.now(), rows.collect()));
    }
}

/// The time and the ranked queue of the first round at or after `time` that has jobs to compare.
pub fn round_at(replay: &Replay, time: Millis, extras: &[Extra]) -> Result<(Millis, QueueStates)> {
    let mut observer = OneRound {
        from: time,
        reader: InputReader::new(extras, &replay.workload.catalog.extras)?,
        found: None,
    };
    replay.watch(&mut observer)?;
    let (at, rows) = observer.found.ok_or_else(|| {
        Error::unsuitable(Message::new(
            "no round at or after %s has two jobs waiting; give an earlier time",
            &["at"],
        ))
    })?;
    Ok((at, QueueStates::of(rows, Input::COUNT + extras.len())))
}

/// Keeps a random sample for each band of waiting time, importance and SLA, since long waits and
/// small groups are rare and matter most.
struct Sampler {
    /// The jobs of the window. Those after it may be the ones on which a model is tested.
    counted: Range<usize>,
    wanted: usize,
    reader: InputReader,
    random: ChaCha8Rng,
    /// For each band, how many states it has been offered, and those that it holds.
    bands: Vec<(u64, Vec<Row>)>,
}

impl Sink for Sampler {
    /// Long queues are looked at less often, so that the work stays in proportion to the rounds.
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.random.random_range(0..queue_length as u64) < 200
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let jobs = queue.iter().map(|ranked| state.job(ranked.handle));
        for job in jobs.filter(|job| self.counted.contains(&job.id.index())) {
            let band = ((state.now() - job.waiting_since) / MINUTE + 1).ilog2() as usize * 4
                + 2 * usize::from(job.request.sla)
                + usize::from(job.request.x.is_important());
            self.bands
                .resize_with(self.bands.len().max(band + 1), Default::default);
            let (offered, kept) = &mut self.bands[band];
            *offered += 1;
            let mut row = || row_of(job, state, &mut self.reader);
            if kept.len() < self.wanted {
                kept.push(row());
                // Any first few of a band must be a fair sample of it.
                let (last, other) = (
                    kept.len() - 1,
                    self.random.random_range(0..kept.len() as u64) as usize,
                );
                kept.swap(last, other);
            } else if let Some(replaced) =
                kept.get_mut(self.random.random_range(0..*offered) as usize)
            {
                *replaced = row();
            }
        }
    }
}

/// At most `wanted` states of waiting jobs, spread evenly over short and long waits.
pub fn sample(replay: &Replay, wanted: usize, extras: &[Extra], seed: u64) -> Result<QueueStates> {
    let mut sampler = Sampler {
        counted: replay.workload.counted(),
        wanted,
        reader: InputReader::new(extras, &replay.workload.catalog.extras)?,
        random: ChaCha8Rng::seed_from_u64(seed),
        bands: Vec::new(),
    };
    replay.watch(&mut sampler)?;
    let mut rows: Vec<(usize, Row)> = sampler
        .bands
        .into_iter()
        .flat_map(|(_, kept)| kept.into_iter().enumerate())
        .collect();
    rows.sort_by_key(|&(turn, _)| turn);
    rows.truncate(wanted);
    rows.sort_by_key(|(_, (job, _))| *job);
    Ok(QueueStates::of(
        rows.into_iter().map(|(_, row)| row).collect(),
        Input::COUNT + extras.len(),
    ))
}

/// The same with some far longer waits, since a model must go on aging jobs on a day that is busier
/// than those sampled.
pub fn sample_to_label(replay: &Replay, wanted: usize, seed: u64) -> Result<QueueStates> {
    let mut states = sample(replay, wanted, &[], seed)?;
    states.redraw_waits(4, 4.0 * states.longest_wait_s(), seed);
    Ok(states)
}
