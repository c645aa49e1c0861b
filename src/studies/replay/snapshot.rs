//! Captures waiting jobs during a replay, as rows of model inputs. `round_at` takes the whole queue
//! of one round, and `sample` takes a sample from all rounds for labelling or training.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::Array2;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rustc_hash::FxHashMap;

use super::setup::Setup;
use crate::core::engine::{Change, Job, JobId, Ranked, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, Input, InputReader, level_group};
use crate::core::message::Message;
use crate::core::model::{Load, SYNTHETIC_PREFIX};
use crate::core::policy::{PeakBacklog, work_of};
use crate::core::replay::Replay;
use crate::core::workload::Texts;
use crate::core::workload::time::{MINUTE, Millis};

/// A job's position in the workload, and its inputs in one round.
type Row = (usize, Vec<f64>);

fn row_of(job: &Job, state: &State, reader: &mut InputReader) -> Row {
    (
        job.id.index(),
        reader.read(job, &state.cluster, state.now()).to_vec(),
    )
}

/// Waiting jobs as a model would have seen them.
pub struct QueueStates {
    /// The position in the workload of each row's job.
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

    /// The ids for a table of labels. Those of a synthetic trace get a prefix, because the table
    /// has no other way to say that it is synthetic.
    pub fn marked_ids(&self, setup: &Setup) -> Texts {
        let (ids, mut marked) = (self.ids(setup), Texts::default());
        for id in (0..ids.len()).map(|job| ids.get(job)) {
            let mark = if setup.is_synthetic && !id.starts_with(SYNTHETIC_PREFIX) {
                SYNTHETIC_PREFIX
            } else {
                ""
            };
            marked.push(&format!("{mark}{id}"));
        }
        marked
    }

    /// Gives one row in `every` a random wait of up to `longest_s` seconds. Trees learn nothing
    /// about waits that no row has.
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

    /// Gives every third row a random declared importance and SLA, where all the values that occur
    /// are equally likely. A rare group, such as jobs with an SLA and no X, would otherwise have
    /// too few rows for trees to learn its effect.
    pub fn even_out_groups(&mut self, seed: u64) {
        let [x, y, sla] = [Input::X, Input::Y, Input::Sla].map(|input| input as usize);
        let mut levels = BTreeMap::new();
        for row in self.inputs.rows() {
            levels
                .entry(level_group(row[x]) as u8)
                .or_insert((row[x], row[y]));
        }
        let levels = Vec::from_iter(levels.into_values());
        let has_sla = self.inputs.column(sla).sum() > 0.0;

        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(1);
        for mut row in self.inputs.rows_mut().into_iter().step_by(3) {
            (row[x], row[y]) = levels[random.random_range(0..levels.len())];
            row[sla] = f64::from(has_sla && random.random());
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

/// Captures the first round at or after `from` in which at least two jobs wait.
struct OneRound {
    from: Millis,
    reader: InputReader,
    /// The estimated work of each waiting job, and of all of them.
    work: FxHashMap<JobId, f64>,
    total_work: f64,
    capacity: u32,
    peak_backlog: PeakBacklog,
    found: Option<(Millis, Load, Vec<Row>)>,
}

impl Sink for OneRound {
    fn changed(&mut self, change: Change, job: &Job, _: Millis) {
        self.total_work -= self.work.remove(&job.id).unwrap_or(0.0);
        let joins_queue = matches!(change, Change::Submitted | Change::Yielded { .. });
        if joins_queue && job.tokens() <= self.capacity {
            self.work.insert(job.id, work_of(job));
            self.total_work += work_of(job);
        }
    }

    fn wants_reasons(&mut self, now: Millis, queue_length: usize) -> bool {
        self.peak_backlog
            .observe(self.total_work / f64::from(self.capacity), now);
        self.found.is_none() && now >= self.from && queue_length >= 2
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let rows = queue
            .iter()
            .map(|ranked| row_of(state.job(ranked.handle), state, &mut self.reader));
        let load = self.peak_backlog.load(state.now(), self.capacity);
        self.found = Some((state.now(), load, rows.collect()));
    }
}

/// Returns the time, the load and the ranked queue of the first round at or after `time` in which
/// at least two jobs wait.
pub fn round_at(
    replay: &Replay,
    time: Millis,
    extras: &[Extra],
) -> Result<(Millis, Load, QueueStates)> {
    let mut observer = OneRound {
        from: time,
        reader: InputReader::new(extras, &replay.workload.catalog.extras)?,
        work: FxHashMap::default(),
        total_work: 0.0,
        capacity: replay.workload.catalog.capacity,
        peak_backlog: PeakBacklog::default(),
        found: None,
    };
    replay.watch(&mut observer)?;
    let (at, load, rows) = observer.found.ok_or_else(|| {
        Error::unsuitable(Message::new(
            "no round at or after %s has two jobs waiting; give an earlier time",
            &["at"],
        ))
    })?;
    Ok((at, load, QueueStates::of(rows, Input::COUNT + extras.len())))
}

/// Keeps a separate random sample for each band of waiting time and importance, because long waits
/// are rare and matter most.
struct Sampler {
    /// The jobs of the window. Later jobs are never sampled, since a model may be tested on them.
    counted: Range<usize>,
    wanted: usize,
    reader: InputReader,
    random: ChaCha8Rng,
    /// For each band, the number of rows seen so far and the rows that are kept.
    bands: Vec<(u64, Vec<Row>)>,
}

impl Sink for Sampler {
    /// Long queues are sampled less often, so that the work stays proportional to the number of
    /// rounds.
    fn wants_reasons(&mut self, _: Millis, queue_length: usize) -> bool {
        self.random.random_range(0..queue_length as u64) < 200
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let jobs = queue.iter().map(|ranked| state.job(ranked.handle));
        for job in jobs.filter(|job| self.counted.contains(&job.id.index())) {
            let band = ((state.now() - job.waiting_since) / MINUTE + 1).ilog2() as usize * 2
                + usize::from(job.request.x.is_important());
            self.bands
                .resize_with(self.bands.len().max(band + 1), Default::default);
            let (offered, kept) = &mut self.bands[band];
            *offered += 1;
            let mut row = || row_of(job, state, &mut self.reader);
            if kept.len() < self.wanted {
                kept.push(row());
                // Shuffle the new row in, because every prefix of a band must be a fair sample of
                // the band.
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

/// Samples at most `wanted` states of waiting jobs, spread evenly over short and long waits.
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

/// Samples like `sample`, but gives some rows much longer waits. A model must keep aging jobs on a
/// day that is busier than the sampled days.
pub fn sample_to_label(replay: &Replay, wanted: usize, seed: u64) -> Result<QueueStates> {
    let mut states = sample(replay, wanted, &[], seed)?;
    states.redraw_waits(4, 4.0 * states.longest_wait_s(), seed);
    Ok(states)
}
