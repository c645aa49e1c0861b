//! Adds builder methods to the settings types, so that a Rust caller can set the common options
//! with typed arguments.

use std::path::PathBuf;
use std::time::Duration;

use crate::core::learn::Learner;
use crate::core::workload::TokenKind;
use crate::edges::table::Pair;
use crate::studies::replay::{GuardSetting, Moment, ReplaySettings};
use crate::studies::serve::ServeSettings;
use crate::studies::train::TrainSettings;
use crate::studies::tune::{Form, Target, TuneSettings};

/// Generates `new`, and a builder method for each entry. An entry's expression changes the settings
/// through the variable that `$this` names.
macro_rules! builder {
    ($type:ty, $this:ident; $($(#[$doc:meta])+ $method:ident($($argument:ident: $kind:ty),*) => $change:expr;)*) => {
        impl $type {
            /// Returns the default settings, which are the same as on the command line.
            pub fn new() -> Self {
                Self::default()
            }

            $(
                $(#[$doc])+
                #[must_use]
                pub fn $method(self, $($argument: $kind),*) -> Self {
                    let mut $this = self;
                    $change;
                    $this
                }
            )*
        }
    };
}

builder! { ReplaySettings, this;
    /// Sets the file with the quota tree, which has a row for each AU (team).
    quotas(file: impl Into<PathBuf>) => this.cluster.quotas = Some(file.into());
    /// Sets the size of the cluster in tokens.
    capacity(tokens: u64) => this.cluster.capacity = Some(tokens);
    /// Sets the cluster file, such as `ares calibrate` writes.
    cluster(file: impl Into<PathBuf>) => this.cluster.cluster = Some(file.into());
    /// Sets the resource that counts as one token.
    tokens(kind: TokenKind) => this.cluster.tokens = Some(kind);
    /// Sets the importance X (0 is the highest) of the jobs in a QOS, queue or partition.
    importance(name: &str, x: u16) => this.cluster.importance.push(Pair::new(name, x).to_string());
    /// Sets the time between scheduling rounds. With zero, there is a round whenever a job arrives
    /// or ends.
    round(interval: Duration) => this.window.round = Some(interval.into());
    /// Sets the most running jobs that may yield (be paused) in one round.
    yield_limit(jobs: usize) => this.window.yield_limit = Some(jobs);
    /// Sets the extra time that a job must run each time it yields.
    yield_cost(cost: Duration) => this.window.yield_cost = Some(cost.into());
    /// Measures only the jobs submitted from this time on.
    since(time: impl Into<Moment>) => this.window.from = Some(time.into());
    /// Measures only the jobs submitted before this time.
    until(time: impl Into<Moment>) => this.window.until = Some(time.into());
    /// Sets how much of the trace before the window is replayed to set up the cluster's state.
    /// Those jobs are not measured.
    warmup(length: Duration) => this.window.warmup = Some(length.into());
    /// Reads the scheduler's settings from a `slurm.conf`. If the trace is the output of `sacct`,
    /// the nodes come from this file too.
    slurm_conf(file: impl Into<PathBuf>) => this.policy.slurm_conf = Some(file.into());
    /// Sets the file with the fair-share accounts, as `sshare` or `sacctmgr` lists them.
    shares(file: impl Into<PathBuf>) => this.policy.shares = Some(file.into());
    /// Sets the file with the QOS priorities, as `sacctmgr` lists them.
    qos(file: impl Into<PathBuf>) => this.policy.qos = Some(file.into());
    /// Sets the file with a site's associations and their shares and limits, as `sacctmgr` lists
    /// them.
    assoc(file: impl Into<PathBuf>) => this.policy.assoc = Some(file.into());
    /// Sets the file with the times at which a site's nodes were down or drained, as `sacctmgr`
    /// lists them.
    events(file: impl Into<PathBuf>) => this.policy.events = Some(file.into());
    /// Sets the file with a site's reservations, as `sacctmgr` lists them.
    reservations(file: impl Into<PathBuf>) => this.policy.reservations = Some(file.into());
    /// Sets the file with the queues of the `capacity` policy: a `capacity-scheduler.xml` or a TOML
    /// file.
    capacity_conf(file: impl Into<PathBuf>) => this.policy.capacity_conf = Some(file.into());
    /// Reads a job field from the column with this header.
    column(field: &str, header: &str) => this.table.column.push(Pair::new(field, header));
    /// Sets the unit, such as `ms`, of a time field whose values are plain numbers.
    unit(field: &str, unit: &str) => this.table.unit.push(Pair::new(field, unit));
    /// Keeps only the rows in which the field has this value. Call it again with the same field to
    /// allow more values.
    keep(field: &str, value: &str) => this.table.filters.push(Pair::new(field, value));
    /// Sets the time zone, such as `Europe/Berlin`, of timestamps that do not state one.
    timezone(name: &str) => this.table.timezone = Some(name.into());
}

builder! { TrainSettings, this;
    /// Sets the kind of model.
    learner(learner: Learner) => this.learning.learner = Some(learner);
    /// Sets the number of trees.
    trees(count: usize) => this.learning.trees = Some(count);
    /// Sets the fraction of the feature columns that each split chooses from.
    max_features(share: f64) => this.learning.max_features = Some(share);
    /// Sets the most splits between a tree's root and a leaf.
    max_depth(splits: usize) => this.learning.max_depth = Some(splits);
    /// Sets the fewest training rows in a leaf.
    min_leaf(rows: usize) => this.learning.min_leaf = Some(rows);
    /// Sets whether each feature may move the priority only in its expected direction. For example,
    /// a longer wait then never makes a job less urgent.
    monotone(is_monotone: bool) => this.learning.monotone = is_monotone;
    /// Measures the prediction error by shuffled cross-validation with this many folds.
    cv(folds: usize) => this.learning.cv = Some(folds);
    /// Trains without this feature.
    without_feature(name: &str) => this.features.drop.push(name.into());
    /// Adds a column of numbers as a feature.
    add_numeric(header: &str) => this.features.add_numeric.push(header.into());
    /// Adds a column of categories as a feature.
    add_categorical(header: &str) => this.features.add_categorical.push(header.into());
    /// Reads a job field from the column with this header.
    column(field: &str, header: &str) => this.table.column.push(Pair::new(field, header));
    /// Sets the seed of all random choices.
    seed(seed: u64) => this.seed = Some(seed);
}

builder! { TuneSettings, this;
    /// Sets the cluster and the time window to learn from.
    replay(settings: ReplaySettings) => {
        let guard = settings.policy.guard.or(this.replay.policy.guard);
        this.replay = settings;
        this.replay.policy.guard = guard;
    };
    /// Searches only for policies that can run on this target.
    target(target: Target) => this.search.target = Some(target);
    /// Sets the policy to improve on, written as on the command line.
    baseline(policy: &str) => this.search.baseline = Some(policy.into());
    /// Tunes the constants in this rule file, instead of the built-in formula.
    rule(file: impl Into<PathBuf>) => this.search.rule = Some(file.into());
    /// Learns a random forest, on labels that come from replays.
    forest() => this.search.learner = Some(Form::Forest);
    /// Keeps the scores of the model in this file, and chooses only its guard and its source of
    /// estimates.
    around(file: impl Into<PathBuf>) => this.search.around = Some(file.into());
    /// Lets the tuned policy also start jobs between rounds.
    fill(fills: bool) => this.search.fill = fills;
    /// Sets the most candidate policies to try.
    evaluations(count: u32) => this.search.evaluations = Some(count);
    /// Sets the percentage of the jobs, taken from the end, that is kept out of the search and used
    /// to test the result.
    holdback(percent: f64) => this.search.holdback = percent;
    /// Sets the highest acceptable ratio of the tuned policy's longest delay to the baseline's.
    max_delay_ratio(ratio: f64) => this.search.max_delay_ratio = ratio;
    /// Sets the guard's wait, which is otherwise learned. `None` means no guard.
    guard(wait: Option<Duration>) => this.replay.policy.guard = Some(GuardSetting(wait.map(Into::into)));
    /// Sets the seed of all random choices.
    seed(seed: u64) => this.seed = Some(seed);
}

builder! {
    ServeSettings, this;
    /// Sets the file with the quota tree, which has a row for each AU (team).
    quotas(file: impl Into<PathBuf>) => this.quotas = Some(file.into());
    /// Sets the initial size of the cluster in tokens.
    capacity(tokens: u64) => this.capacity = Some(tokens);
    /// Sets the most running jobs that may yield (be paused) in one round.
    yield_limit(jobs: usize) => this.yield_limit = Some(jobs);
    /// Sets the time between the caller's rounds. With zero, there is a round whenever a job
    /// arrives or ends.
    round(interval: Duration) => this.round = Some(interval.into());
    /// Saves the service's state in this file, and resumes from it after a restart.
    state(file: impl Into<PathBuf>) => this.state = Some(file.into());
    /// Sets the seed of all random choices.
    seed(seed: u64) => this.seed = Some(seed);
}
