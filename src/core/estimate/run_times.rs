//! The run-time predictor, which is shared by estimates from history, the `plan` order and
//! forecasts.
//!
//! A job is expected to run as long as one of the latest finished jobs of its classes. Newer jobs
//! and narrower classes have more weight.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::classes::{LEVELS, OWNER, Traits};
use super::outlook::{Outlook, QUANTILES};
use super::training_samples::{REMEMBERED, TrainingSample, TrainingSamples};
use crate::core::workload::time::{Millis, SECOND};
use crate::core::workload::{Request, Workload};
use crate::core::{limits, saved};

/// The weight of the newest sample in the owner's class, the series' class and the narrowest class.
const NEWEST_WEIGHTS: [f32; LEVELS - OWNER] = [0.75, 0.75, 2.7];
/// The factor by which older samples lose weight. For the n-th newest sample it is n to the power
/// -3/4.
const FADING: [f32; REMEMBERED] = [1.0, 0.59, 0.44, 0.35, 0.3, 0.26, 0.23, 0.21];
/// The weight of each sample of the broadest class.
const BROAD_WEIGHT: f32 = 0.25;
/// While the broadest class has too few samples, these evenly spread fractions of the declared
/// estimate replace the missing ones. Their weight is low, so they only matter if little else is
/// known.
const EVEN_SHARES: [f32; REMEMBERED] = [0.125, 0.625, 0.375, 0.875, 0.25, 0.75, 0.5, 1.0];
const EVEN_WEIGHT: f32 = 0.05;

/// The number of most recently used kinds that are always remembered, in addition to the kinds of
/// the jobs that wait or run. Older kinds are forgotten once the total has doubled, so that memory
/// does not grow with time.
const REMEMBERED_KINDS: usize = 16_384;

/// Stands for a class that no job has had yet.
const UNKNOWN_CLASS: u32 = u32::MAX;

/// Jobs of one kind have the same classes, declared estimate and limit, and so the same prediction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Kind(u32);

impl Kind {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct KindRecord {
    /// The value of `RunTimes::uses` when this kind was last looked up.
    last_use: u64,
    classes: [u32; LEVELS],
    declared: Millis,
    limit: Millis,
    /// A copy of the broadest class's samples, taken when this kind was first seen or when a job of
    /// this kind last finished. Without the copy, one finished job would change the estimates of
    /// the whole queue.
    broad: TrainingSamples,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Class {
    key: u64,
    /// Whether the class is defined by size and declared estimate alone. There are few such
    /// classes, and they are never forgotten.
    is_broad: bool,
    #[serde(rename = "lessons")]
    training_samples: TrainingSamples,
    /// For a broad class, the key of the owner's class of the job that finished last.
    last_owner: Option<u64>,
}

/// What was learned about the broadest classes, in a form that a model file can carry to another
/// trace. Each tuple holds a class's key, the mean of its log(run time / declared estimate), and
/// its number of samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory(Vec<(u64, f32, u32)>);

impl Memory {
    pub fn classes(&self) -> usize {
        self.0.len()
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RunTimes {
    #[serde(with = "saved::slab")]
    classes: Slab<Class>,
    by_key: FxHashMap<u64, u32>,
    #[serde(with = "saved::slab")]
    kinds: Slab<KindRecord>,
    #[serde(with = "saved::pairs")]
    by_traits: FxHashMap<(Traits, Millis), Kind>,
    uses: u64,
    /// How many old kinds the last clean-up kept because their jobs were still waiting or running.
    kept_for_jobs: usize,
}

impl RunTimes {
    pub fn new(memory: &Memory) -> Self {
        let mut run_times = Self::default();
        for &(key, log_ratio, count) in &memory.0 {
            let class = run_times.class(key) as usize;
            run_times.classes[class].is_broad = true;
            for _ in 0..REMEMBERED.min(count as usize) {
                run_times.classes[class]
                    .training_samples
                    .add(TrainingSample {
                        declared: 0.0,
                        run: log_ratio,
                    });
            }
        }
        run_times
    }

    fn class(&mut self, key: u64) -> u32 {
        *self.by_key.entry(key).or_insert_with(|| {
            self.classes.insert(Class {
                key,
                ..Class::default()
            }) as u32
        })
    }

    fn training_samples(&self, class: u32) -> &TrainingSamples {
        self.classes
            .get(class as usize)
            .map_or(&TrainingSamples::NONE, |class| &class.training_samples)
    }

    fn record(&self, classes: [u32; LEVELS], request: &Request) -> KindRecord {
        KindRecord {
            last_use: self.uses,
            classes,
            declared: request.declared_estimate(),
            limit: request.limit,
            broad: *self.training_samples(classes[0]),
        }
    }

    pub fn kind_of(&mut self, traits: Traits, request: &Request) -> Kind {
        self.uses += 1;
        if let Some(&kind) = self.by_traits.get(&(traits, request.limit)) {
            self.kinds[kind.index()].last_use = self.uses;
            return kind;
        }
        let classes = traits.class_keys().map(|key| self.class(key));
        self.classes[classes[0] as usize].is_broad = true;
        let kind = Kind(self.kinds.insert(self.record(classes, request)) as u32);
        self.by_traits.insert((traits, request.limit), kind);
        kind
    }

    /// If there are too many kinds, forgets the least recently used ones, and the classes that no
    /// remaining kind belongs to. The kinds in `in_use` are kept. Returns true if it forgot any, in
    /// which case their numbers will be reused.
    pub fn forget_old_kinds(&mut self, in_use: impl Iterator<Item = Kind>) -> bool {
        if self.kinds.len() < 2 * (REMEMBERED_KINDS + self.kept_for_jobs) {
            return false;
        }
        let mut uses = Vec::from_iter(self.kinds.iter().map(|(_, kind)| kind.last_use));
        let forgotten = uses.len() - REMEMBERED_KINDS;
        let oldest_kept = *uses.select_nth_unstable(forgotten).1;
        let in_use: FxHashSet<usize> = in_use.map(Kind::index).collect();
        self.kinds
            .retain(|number, kind| kind.last_use >= oldest_kept || in_use.contains(&number));
        self.by_traits
            .retain(|_, kind| self.kinds.contains(kind.index()));
        self.kept_for_jobs = self.kinds.len() - REMEMBERED_KINDS;

        let needed: FxHashSet<u32> = self
            .kinds
            .iter()
            .flat_map(|(_, kind)| kind.classes)
            .collect();
        self.classes
            .retain(|number, class| class.is_broad || needed.contains(&(number as u32)));
        self.by_key
            .retain(|_, class| self.classes.contains(*class as usize));
        true
    }

    pub fn finished(&mut self, kind: Kind, run_time: Millis) {
        let KindRecord {
            classes, declared, ..
        } = self.kinds[kind.index()];
        let training_sample = TrainingSample {
            declared: (declared as f32).ln(),
            run: (run_time.max(SECOND) as f32).ln(),
        };
        for class in &classes[OWNER..] {
            self.classes[*class as usize]
                .training_samples
                .add(training_sample);
        }
        // A burst of jobs from one owner must not push everyone else's samples out of the broadest
        // class.
        let owner = self.classes[classes[OWNER] as usize].key;
        let broad = &mut self.classes[classes[0] as usize];
        let is_burst = broad.last_owner.replace(owner) == Some(owner);
        if !is_burst || (broad.training_samples.count as usize) < REMEMBERED {
            broad.training_samples.add(training_sample);
        }
        self.kinds[kind.index()].broad = *self.training_samples(classes[0]);
    }

    /// Learns from a workload whose jobs have all finished, in order of submission.
    pub fn learn_from(&mut self, workload: &Workload) {
        for (job, request) in workload.requests[..workload.counted().end]
            .iter()
            .enumerate()
        {
            if !request.is_background {
                let kind = self.kind_of(Traits::of(workload.catalog, request), request);
                self.finished(kind, workload.run_time(job));
            }
        }
    }

    /// A number that changes whenever the prediction for this kind may have changed.
    #[inline]
    pub fn version(&self, kind: Kind) -> u32 {
        self.training_samples(self.kinds[kind.index()].classes[OWNER])
            .count
    }

    /// The quantiles of the log of the run time.
    fn log_quantiles(&self, record: &KindRecord) -> [f32; QUANTILES] {
        let declared = (record.declared as f32).ln();
        let learned = record
            .broad
            .ratios()
            .map(|ratio| (declared + ratio, BROAD_WEIGHT));
        let even = EVEN_SHARES.iter().skip(record.broad.count as usize);
        let broad = learned.chain(even.map(|share| (declared + share.ln(), EVEN_WEIGHT)));
        let narrow =
            record.classes[OWNER..]
                .iter()
                .zip(NEWEST_WEIGHTS)
                .flat_map(|(&class, weight)| {
                    let runs = self.training_samples(class).runs_for(declared);
                    runs.zip(FADING)
                        .map(move |(run, fading)| (run, weight * fading))
                });
        let (mut runs, mut count, mut total) = ([(0.0, 0.0); LEVELS * REMEMBERED], 0, 0.0);
        broad.chain(narrow).for_each(|(run, weight)| {
            runs[count] = (run, weight);
            (count, total) = (count + 1, total + weight);
        });
        runs[..count].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        // Each quantile is the first sample at which the cumulative weight reaches its share of the
        // total.
        let (mut at, mut cumulative, limit) = (0, runs[0].1, (record.limit as f32).ln());
        std::array::from_fn(|quantile| {
            while cumulative < total * (quantile as f32 + 0.5) / QUANTILES as f32 && at + 1 < count
            {
                at += 1;
                cumulative += runs[at].1;
            }
            runs[at].0.min(limit)
        })
    }

    /// The distribution of the run time of a job of this kind.
    pub fn outlook(&self, kind: Kind) -> Outlook {
        self.outlook_by(&self.kinds[kind.index()])
    }

    /// Like `outlook`, but for a job whose kind may not have been seen yet.
    pub fn outlook_of(&self, traits: Traits, request: &Request) -> Outlook {
        let classes = traits
            .class_keys()
            .map(|key| self.by_key.get(&key).copied().unwrap_or(UNKNOWN_CLASS));
        self.outlook_by(&self.record(classes, request))
    }

    fn outlook_by(&self, record: &KindRecord) -> Outlook {
        Outlook(
            self.log_quantiles(record)
                .map(|log| time_of(log).min(record.limit) as f64),
        )
    }

    /// The middle of the narrowest range that holds half of the predicted run times. Many jobs
    /// either fail at once or run in full, and a mean or a median would often lie far from both. If
    /// nothing has been learned yet, the result is the declared estimate.
    pub fn likeliest(&self, kind: Kind) -> Millis {
        const HALF: usize = QUANTILES / 2;
        let record = &self.kinds[kind.index()];
        if record.broad.count == 0 && self.version(kind) == 0 {
            return record.declared.min(record.limit);
        }
        let quantiles = self.log_quantiles(record);

        let width = |first: &usize| quantiles[first + HALF] - quantiles[*first];
        let narrowest = (0..HALF).min_by(|a, b| width(a).total_cmp(&width(b)));
        time_of(quantiles[narrowest.unwrap_or(0) + HALF / 2]).min(record.limit)
    }

    /// What was learned about the broadest classes, which are defined by size and declared estimate
    /// alone.
    ///
    /// The other classes are never exported, because their keys are hashes of user and job names.
    /// Anyone who had the model could use such a hash to confirm a guessed name.
    pub fn memory(&self) -> Memory {
        let broadest = self
            .classes
            .iter()
            .map(|(_, class)| class)
            .filter(|class| class.last_owner.is_some());
        let summary = |Class {
                           key,
                           training_samples,
                           ..
                       }: &Class| {
            let mean =
                training_samples.ratios().sum::<f32>() / training_samples.ratios().count() as f32;
            (*key, mean, training_samples.count)
        };
        Memory(broadest.map(summary).collect())
    }
}

/// Converts a logarithm back to a time. The result is rounded to whole seconds, so that rounding
/// errors in the logarithms do not make equal run times differ.
fn time_of(log: f32) -> Millis {
    let seconds = (f64::from(log).exp() / SECOND as f64).round() as Millis;
    seconds
        .saturating_mul(SECOND)
        .clamp(SECOND, limits::TIME_SPAN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::workload::Catalog;
    use crate::core::workload::time::{HOUR, MINUTE};

    fn kind(run_times: &mut RunTimes, catalog: &Catalog, job: &Request) -> Kind {
        run_times.kind_of(Traits::of(catalog, job), job)
    }

    #[test]
    fn a_series_is_learned_from_its_finished_jobs_and_its_name_is_not_stored() {
        let mut catalog = Catalog::default();
        let mut job = |name: &str| Request {
            name: catalog.names.intern(name),
            limit: 10 * HOUR,
            ..Request::default()
        };
        let jobs = Vec::from_iter(
            (0..10).flat_map(|day| [job(&format!("quick-{day}")), job(&format!("slow-{day}"))]),
        );
        let likeliest = |run_times: &mut RunTimes, job: usize| {
            let kind = kind(run_times, &catalog, &jobs[job]);
            run_times.likeliest(kind)
        };
        let mut run_times = RunTimes::default();
        assert_eq!(likeliest(&mut run_times, 0), 10 * HOUR);

        for (job, run_time) in jobs[..18]
            .iter()
            .zip([MINUTE, 5 * HOUR].into_iter().cycle())
        {
            let kind = kind(&mut run_times, &catalog, job);
            run_times.finished(kind, run_time);
        }
        assert_eq!(
            [18, 19].map(|job| likeliest(&mut run_times, job)),
            [MINUTE, 5 * HOUR]
        );

        let memory = run_times.memory();
        let nameless = Request { name: 0, ..jobs[0] };
        let keys = Vec::from_iter(memory.0.iter().map(|&(key, ..)| key));
        assert_eq!(keys, [Traits::of(&catalog, &nameless).class_keys()[0]]);
        let mut carried = RunTimes::new(&memory);
        let [quick, slow] = [18, 19].map(|job| likeliest(&mut carried, job));
        assert!(quick == slow && quick < HOUR);
    }

    #[test]
    fn a_steady_kind_gets_a_narrow_outlook_and_an_erratic_kind_a_wide_one() {
        let (mut catalog, mut run_times) = (Catalog::default(), RunTimes::default());
        let jobs = [("ann", 1), ("bob", 64)].map(|(user, tokens)| Request {
            user: catalog.users.intern(user),
            tokens,
            limit: 10 * HOUR,
            ..Request::default()
        });
        let [steady, erratic] = jobs.map(|job| kind(&mut run_times, &catalog, &job));
        for run_time in [9 * HOUR, MINUTE].repeat(10) {
            run_times.finished(steady, HOUR);
            run_times.finished(erratic, run_time);
        }

        assert_eq!(run_times.outlook(steady).0, [HOUR as f64; QUANTILES]);
        let wide = run_times.outlook(erratic);
        assert!((6..=10).contains(&wide.longer_than(8 * HOUR).len()));
        assert_eq!(wide.0[0], MINUTE as f64);
        assert_eq!(
            run_times
                .outlook_of(Traits::of(&catalog, &jobs[1]), &jobs[1])
                .0,
            wide.0
        );
        // A job that has outlived the short run times is expected to be a long one.
        assert!(wide.left_after(HOUR, 10 * HOUR) > 6.0 * HOUR as f64);
    }

    #[test]
    fn an_owner_whose_estimates_are_good_is_believed_on_a_new_one() {
        let (catalog, mut run_times) = (Catalog::default(), RunTimes::default());
        let mut declaring = |estimate: Millis| {
            let kind = kind(
                &mut run_times,
                &catalog,
                &Request {
                    estimate,
                    ..Request::default()
                },
            );
            let likeliest = run_times.likeliest(kind);
            run_times.finished(kind, estimate / 2);
            likeliest
        };
        for minutes in [2, 600, 10, 180, 5, 60, 900, 20] {
            declaring(minutes * MINUTE);
        }

        assert!((140 * MINUTE..160 * MINUTE).contains(&declaring(5 * HOUR)));
    }
}
