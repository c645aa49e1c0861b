//! The settings, one typed method at a time.

use std::path::PathBuf;
use std::time::Duration;

use crate::core::learn::Learner;
use crate::core::workload::TokenKind;
use crate::edges::table::Pair;
use crate::studies::replay::{GuardSetting, Moment, ReplaySettings};
use crate::studies::serve::ServeSettings;
use crate::studies::train::TrainSettings;
use crate::studies::tune::{Form, Target, TuneSettings};

/// Writes `new`, and for each line a method that makes its change to `$own`.
macro_rules! builder {
    ($type:ty, $own:ident; $($(#[$doc:meta])+ $method:ident($($argument:ident: $kind:ty),*) => $change:expr;)*) => {
        impl $type {
            /// The defaults, which are those of the command line.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$doc])+
                #[must_use]
                pub fn $method(self, $($argument: $kind),*) -> Self {
                    let mut $own = self;
                    $change;
                    $own
                }
            )*
        }
    };
}

builder! { ReplaySettings, own;
    /// The file of the AU tree.
    quotas(file: impl Into<PathBuf>) => own.cluster.quotas = Some(file.into());
    /// The tokens in the cluster.
    capacity(tokens: u64) => own.cluster.capacity = Some(tokens);
    /// A cluster file, such as `ares calibrate` writes.
    cluster(file: impl Into<PathBuf>) => own.cluster.cluster = Some(file.into());
    /// What counts as a token.
    tokens(kind: TokenKind) => own.cluster.tokens = Some(kind);
    /// Gives X to the jobs of a QOS, queue or partition.
    importance(name: &str, x: u16) => own.cluster.importance.push(Pair::new(name, x).to_string());
    /// The time between rounds; zero for a round at every event.
    round(interval: Duration) => own.window.round = Some(interval.into());
    /// The most jobs that one round may yield.
    yield_limit(jobs: usize) => own.window.yield_limit = Some(jobs);
    /// The time that each yield adds to what its job must still run.
    yield_cost(cost: Duration) => own.window.yield_cost = Some(cost.into());
    /// Keeps the jobs submitted from then on.
    since(time: impl Into<Moment>) => own.window.from = Some(time.into());
    /// Keeps the jobs submitted before then.
    until(time: impl Into<Moment>) => own.window.until = Some(time.into());
    /// Also replays this much before the window, without counting those jobs.
    warmup(length: Duration) => own.window.warmup = Some(length.into());
    /// Takes Slurm's scheduler from a `slurm.conf`, and for a dump of `sacct` its nodes too.
    slurm_conf(file: impl Into<PathBuf>) => own.policy.slurm_conf = Some(file.into());
    /// The fair-share accounts, as `sshare` or `sacctmgr` lists them.
    shares(file: impl Into<PathBuf>) => own.policy.shares = Some(file.into());
    /// The QOS priorities, as `sacctmgr` lists them.
    qos(file: impl Into<PathBuf>) => own.policy.qos = Some(file.into());
    /// A site's associations with their shares and limits, as `sacctmgr` lists them.
    assoc(file: impl Into<PathBuf>) => own.policy.assoc = Some(file.into());
    /// When a site's nodes were down or drained, as `sacctmgr` lists it.
    events(file: impl Into<PathBuf>) => own.policy.events = Some(file.into());
    /// A site's reservations, as `sacctmgr` lists them.
    reservations(file: impl Into<PathBuf>) => own.policy.reservations = Some(file.into());
    /// The queues of `capacity`: a `capacity-scheduler.xml` or a TOML file.
    capacity_conf(file: impl Into<PathBuf>) => own.policy.capacity_conf = Some(file.into());
    /// Reads a field from the column with that header.
    column(field: &str, header: &str) => own.table.column.push(Pair::new(field, header));
    /// The unit of a time field that holds bare numbers, such as `ms`.
    unit(field: &str, unit: &str) => own.table.unit.push(Pair::new(field, unit));
    /// Keeps only the rows with this value, or with another given for the same field.
    keep(field: &str, value: &str) => own.table.filters.push(Pair::new(field, value));
    /// The zone of timestamps that state none, such as `Europe/Berlin`.
    timezone(name: &str) => own.table.timezone = Some(name.into());
}

builder! { TrainSettings, own;
    /// The kind of model.
    learner(learner: Learner) => own.learning.learner = Some(learner);
    /// The number of trees.
    trees(count: usize) => own.learning.trees = Some(count);
    /// The share of the columns that each split chooses from.
    max_features(share: f64) => own.learning.max_features = Some(share);
    /// The most splits from a root to a leaf.
    max_depth(splits: usize) => own.learning.max_depth = Some(splits);
    /// The fewest rows in a leaf.
    min_leaf(rows: usize) => own.learning.min_leaf = Some(rows);
    /// Whether to guarantee the directions of a sound priority, such as "waiting longer never hurts".
    monotone(is_monotone: bool) => own.learning.monotone = is_monotone;
    /// Measures the error by shuffled validation in so many folds.
    cv(folds: usize) => own.learning.cv = Some(folds);
    /// Leaves a feature out.
    without_feature(name: &str) => own.features.drop.push(name.into());
    /// Adds a column of numbers as a feature.
    add_numeric(header: &str) => own.features.add_numeric.push(header.into());
    /// Adds a column of categories as a feature.
    add_categorical(header: &str) => own.features.add_categorical.push(header.into());
    /// Reads a field from the column with that header.
    column(field: &str, header: &str) => own.table.column.push(Pair::new(field, header));
    /// The seed of everything random.
    seed(seed: u64) => own.seed = Some(seed);
}

builder! { TuneSettings, own;
    /// The cluster and the window to learn from.
    replay(settings: ReplaySettings) => {
        let guard = settings.policy.guard.or(own.replay.policy.guard);
        own.replay = settings;
        own.replay.policy.guard = guard;
    };
    /// Searches only what this target can carry out.
    target(target: Target) => own.search.target = Some(target);
    /// The policy to beat, as the command line names it.
    baseline(policy: &str) => own.search.baseline = Some(policy.into());
    /// Tunes the constants of this rule file, in place of the built-in score.
    rule(file: impl Into<PathBuf>) => own.search.rule = Some(file.into());
    /// Learns a random forest, on labels that come from replays.
    forest() => own.search.learner = Some(Form::Forest);
    /// Keeps the scores of the model in this file, and learns only its guard and estimates.
    around(file: impl Into<PathBuf>) => own.search.around = Some(file.into());
    /// Lets the tuned policy also start jobs between rounds.
    fill(fills: bool) => own.search.fill = fills;
    /// The most candidates to try.
    evaluations(count: u32) => own.search.evaluations = Some(count);
    /// The last part of the window, in percent of its jobs, on which the result is judged and not trained.
    holdback(percent: f64) => own.search.holdback = percent;
    /// The most that the longest delay may be, as a ratio to the baseline's.
    max_delay_ratio(ratio: f64) => own.search.max_delay_ratio = ratio;
    /// Fixes the guard, which is otherwise learned; `None` for no guard.
    guard(wait: Option<Duration>) => own.replay.policy.guard = Some(GuardSetting(wait.map(Into::into)));
    /// The seed of everything random.
    seed(seed: u64) => own.seed = Some(seed);
}

builder! {
    ServeSettings, own;
    /// The file of the AU tree.
    quotas(file: impl Into<PathBuf>) => own.quotas = Some(file.into());
    /// The tokens in the cluster at the start.
    capacity(tokens: u64) => own.capacity = Some(tokens);
    /// The most jobs that one round may yield.
    yield_limit(jobs: usize) => own.yield_limit = Some(jobs);
    /// The time between the caller's rounds; zero for a round at every event.
    round(interval: Duration) => own.round = Some(interval.into());
    /// Keeps the state in this file, and goes on from it after a restart.
    state(file: impl Into<PathBuf>) => own.state = Some(file.into());
    /// The seed of everything random.
    seed(seed: u64) => own.seed = Some(seed);
}
