//! The groups of command-line options that several commands share. Each group fills one settings
//! type of a study or a reader. The doc comment of a field is its text in `--help`, so it must be a
//! single paragraph that a new user can understand.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::core::keyword::Keyword;
use crate::core::learn::Learner;
use crate::core::workload::TokenKind;
use crate::core::workload::time::Span;
use crate::edges::slurm::live::array::ArraySettings;
use crate::edges::table::cell::date::DateOrder;
use crate::edges::table::cell::number::Decimal;
use crate::edges::table::settings::Format;
use crate::edges::table::{ClusterSettings, Pair, TableSettings};
use crate::studies::replay::sampling::{SampleSettings, SampleSize};
use crate::studies::replay::{
    Estimates, GuardSetting, Moment, PolicySettings, ReplaySettings, WindowSettings,
};
use crate::studies::train::{FeatureSettings, LearningSettings};
use crate::studies::tune::{Form, SearchSettings, Target};

/// Declares a group of options under one help heading, with a `settings` method that copies each
/// option into the field of the same name in a settings type.
macro_rules! options {
    ($options:ident for $settings:ident, $heading:literal; $($(#[$($attribute:tt)*])* $field:ident: $type:ident $(<$inner:ty>)?,)*) => {
        #[derive(Clone, clap::Args)]
        #[command(next_help_heading = $heading)]
        pub struct $options {
            $($(#[$($attribute)*])* $field: $type $(<$inner>)?,)*
        }

        impl $options {
            #[allow(clippy::needless_update, reason = "only some settings have fields that no option sets")]
            pub fn settings(&self) -> $settings {
                let Self { $($field),* } = self.clone();
                $settings { $($field,)* ..Default::default() }
            }
        }
    };
}

options! { TableOptions for TableSettings, "Reading tables";
    /// Read a job field, such as `tokens` or `submit`, from the column named HEADER, or from column
    /// number N with `#N`. `FIELD=` ignores the field (repeatable)
    #[arg(long, value_name = "FIELD=HEADER")]
    column: Vec<Pair>,
    /// The column names, for a file that has no header row
    #[arg(long, value_name = "A,B,...")]
    header: Option<String>,
    /// The unit of a time field whose values are plain numbers: ns, us, ms, s, m, h or d
    /// (repeatable)
    #[arg(long, value_name = "FIELD=UNIT")]
    unit: Vec<Pair>,
    /// Keep only the rows in which a field or a column has one of these values. On a Slurm site,
    /// the other jobs still run in the simulation, but are not measured (repeatable)
    #[arg(long = "where", value_name = "FIELD=VALUE[,VALUE]")]
    filters: Vec<Pair>,
    /// The format of the input file [default: detected from its content]
    #[arg(long, value_parser = keyword::<Format>())]
    format: Option<Format>,
    /// The text that separates the cells of a row, or `tab` [default: detected]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// The decimal mark, for a file in which a number such as `1,234` is ambiguous
    #[arg(long, value_parser = keyword::<Decimal>())]
    decimal: Option<Decimal>,
    /// Whether the day or the month comes first, for a file in which a date such as `01/02/2024` is
    /// ambiguous
    #[arg(long, value_parser = keyword::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// The time zone of timestamps that do not state one, such as Europe/Berlin [default: times are
    /// taken as written]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The text encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The sheet to read from an Excel workbook [default: the first sheet with headers that Ares
    /// knows]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Skip and count the rows that cannot be understood, instead of stopping with an error
    #[arg(long)]
    skip_bad_rows: bool,
}

options! { ClusterOptions for ClusterSettings, "Cluster";
    /// Use the cluster that this TOML file describes. `ares calibrate` writes such a file from a
    /// trace
#[arg(long, value_name = "FILE")]
cluster: Option<PathBuf>,
/// The quota tree: a table with one row for each team (AU), and the columns AUID, ParentID and
/// QuotaTokens
    #[arg(long, value_name = "FILE")]
    quotas: Option<PathBuf>,
    /// The size of the cluster in tokens (units of capacity, such as CPUs). On a Slurm site, this
    /// replaces the nodes with a single pool of tokens [default: the sum of the root quotas, else
    /// the size in the trace's header, else what the recorded jobs show]
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
    /// The resource that counts as one token, the unit of capacity [default: the trace's token
    /// column, else cpus]
    #[arg(long, value_name = "RESOURCE", value_parser = keyword::<TokenKind>())]
    tokens: Option<TokenKind>,
    /// Set the importance X (0 is the highest) of the jobs in a QOS, queue or partition, as in
    /// `high=0,normal=2` (repeatable)
    #[arg(long, value_name = "QOS=X")]
    importance: Vec<String>,
    /// Give each partition, queue or team (AU) a separate pool of tokens. State the sizes, as in
    /// `gpu=160,cpu=4000`, or use `peak` for the highest recorded use. Not available in explain,
    /// label, compare or tune
    #[arg(long, value_name = "NAME=N,...", conflicts_with = "capacity")]
    pools: Vec<String>,
}

options! { WindowOptions for WindowSettings, "Scheduling rounds and time window";
    /// The time between scheduling rounds, the moments at which the scheduler starts jobs. With 0,
    /// there is a round whenever a job arrives or ends [default: 6m for a trace in Ares's format,
    /// else 0]
    #[arg(long, value_name = "DURATION")]
    round: Option<Span>,
    /// The most running jobs that may yield (be paused for more important jobs) in one round
    /// [default: 15]
    #[arg(long, value_name = "N")]
    yield_limit: Option<usize>,
    /// The extra time that a job must run each time it yields (is paused). This time counts as
    /// delay [default: 0]
    #[arg(long, value_name = "DURATION")]
    yield_cost: Option<Span>,
    /// Measure only the jobs submitted from this time on: an offset from the start of the trace
    /// (1d), a percentage of its length (50%) or a timestamp
    #[arg(long, value_name = "TIME")]
    from: Option<Moment>,
    /// Measure only the jobs submitted before this time: an offset from the start of the trace
    /// (1d), a percentage of its length (50%) or a timestamp
    #[arg(long, value_name = "TIME")]
    until: Option<Moment>,
    /// How much of the trace before --from is used to set up the cluster's initial state. With 0,
    /// the cluster starts empty, except that a Slurm site keeps its recorded jobs [default: all of
    /// it]
    #[arg(long, value_name = "DURATION")]
    warmup: Option<Span>,
}

options! { SampleOptions for SampleSettings, "Sampled windows";
    /// Replay several windows (runs of consecutive jobs) and report the means over them. For
    /// example, `10x1024` is 10 windows of 1024 jobs. --seed determines where they start
    #[arg(long, value_name = "WINDOWSxJOBS")]
    sample: Option<SampleSize>,
    /// Start the windows at these jobs, counted from 0 among the jobs that were read. Without
    /// --sample, each window has 1024 jobs
    #[arg(long, value_name = "I,J,...", value_delimiter = ',')]
    sample_at: Vec<u32>,
}

options! { SiteOptions for PolicySettings, "Slurm files";
    /// The cluster's slurm.conf. If the trace is the output of sacct, jobs are simulated on the
    /// nodes that this file lists, instead of on a pool of tokens
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
    /// Fair-share accounts: the output of `sshare -aP` or `sacctmgr -P show assoc
    /// format=Account,User,ParentName,Share`
    #[arg(long, value_name = "FILE")]
    shares: Option<PathBuf>,
    /// QOS priorities and limits: the output of `sacctmgr -P show qos`
    #[arg(long, value_name = "FILE")]
    qos: Option<PathBuf>,
    /// Associations with their shares and limits: the output of `sacctmgr -P show assoc`
    #[arg(long, value_name = "FILE")]
    assoc: Option<PathBuf>,
    /// The times at which nodes were down or drained: the output of `sacctmgr -P show event`
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// The cluster's reservations: the output of `sacctmgr -P show reservation`
    #[arg(long, value_name = "FILE")]
    reservations: Option<PathBuf>,
}

options! { PolicyOptions for PolicySettings, "Policy settings";
    /// Set a parameter in every policy that has it, as in `half-life=1d` (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Pair>,
    /// The queues of the `capacity` policy: Hadoop's capacity-scheduler.xml, or a TOML file with
    /// the same keys [default: the quota tree]
    #[arg(long, value_name = "FILE")]
    capacity_conf: Option<PathBuf>,
    /// The number of waiting jobs that `conservative` backfilling plans in each round [default:
    /// all, or bf_max_job_test from slurm.conf]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Where the estimates of jobs' run times come from
    #[arg(long, value_name = "SOURCE", value_parser = keyword::<Estimates>(), ignore_case = true)]
    estimates: Option<Estimates>,
    /// Prevent starvation: once a job has waited this long, move it to the front of the queue and
    /// keep free capacity for it. `off` disables the guard
    #[arg(long, value_name = "DURATION")]
    guard: Option<GuardSetting>,
    /// Replay each policy N more times with slightly changed job times, to tell a real difference
    /// from chance. With 0, there is no verdict on which policy is better [default: 7 on a short
    /// trace; a long trace is split into weeks or days instead]
    #[arg(long, value_name = "N")]
    repeats: Option<u8>,
}

options! { LearningOptions for LearningSettings, "Learning";
    /// The kind of model to train [default: forest]
    #[arg(long, value_parser = keyword::<Learner>(), value_name = "KIND")]
    learner: Option<Learner>,
    /// The number of trees [default: 225 for a forest, 1000 for boosted trees]
    #[arg(long, value_name = "N")]
    trees: Option<usize>,
    /// The fraction of the feature columns that each split of a tree chooses from [default: 0.75]
    #[arg(long, value_name = "FRACTION")]
    max_features: Option<f64>,
    /// The most splits between a tree's root and a leaf [default: no limit for a forest, 2 for
    /// boosted trees]
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// The fewest training rows in a leaf [default: 1, or more if needed to limit memory use]
    #[arg(long, value_name = "N")]
    min_leaf: Option<usize>,
    /// Train every tree on all the rows, instead of on a random sample of them
    #[arg(long)]
    no_bootstrap: bool,
    /// The factor by which each boosted tree's prediction is scaled [default: 0.1]
    #[arg(long, value_name = "FRACTION")]
    learning_rate: Option<f64>,
    /// Guarantee that each feature moves the priority only in its expected direction. For example,
    /// a longer wait never makes a job less urgent
    #[arg(long)]
    monotone: bool,
    /// Measure the prediction error by shuffled K-fold cross-validation
    #[arg(long, value_name = "K")]
    cv: Option<usize>,
    /// Choose --trees and --max-features by cross-validation, and compare the result with linear
    /// models
    #[arg(long)]
    search: bool,
}

options! { FeatureOptions for FeatureSettings, "Features";
    /// Train without this feature (repeatable)
    #[arg(long, value_name = "FEATURE")]
    drop: Vec<String>,
    /// Use a numeric column as an extra feature (repeatable)
    #[arg(long, value_name = "HEADER")]
    add_numeric: Vec<String>,
    /// Use a column of categories as an extra feature. The model distinguishes its 24 most frequent
    /// values (repeatable)
    #[arg(long, value_name = "HEADER")]
    add_categorical: Vec<String>,
    /// Use the ratio of two numeric features as an extra feature, as in `quota/tokens` (repeatable)
    #[arg(long, value_name = "A/B")]
    add_ratio: Vec<String>,
}

options! { SearchOptions for SearchSettings, "Search";
    /// The policy to improve on. Its admission rule, which decides which of the ranked jobs start,
    /// is used throughout the search [default: Slurm's policy if there is a slurm.conf, else quota
    /// for a trace in Ares's format, else fcfs+easy]
    #[arg(long, value_name = "POLICY")]
    baseline: Option<String>,
    /// Where the tuned policy will run. The search tries only policies that can run there [default:
    /// slurm if there is a slurm.conf, else ares]
    #[arg(long = "for", value_parser = keyword::<Target>(), value_name = "TARGET", ignore_case = true)]
    target: Option<Target>,
    /// The kind of result to learn [default: best]
    #[arg(long, value_parser = keyword::<Form>(), value_name = "KIND", ignore_case = true)]
    learner: Option<Form>,
    /// Keep this model's scores, and choose only its guard against starvation and its source of
    /// run-time estimates. Given a table of labelled jobs, first train a random forest on that
    /// table
    #[arg(long, value_name = "MODEL_OR_TABLE")]
    around: Option<PathBuf>,
    /// Tune the constants in this rule (a TOML file with a scoring formula), instead of the
    /// built-in formula
    #[arg(long, value_name = "FILE")]
    rule: Option<PathBuf>,
    /// Let the tuned policy also start jobs between scheduling rounds. The baseline policy is not
    /// changed
    #[arg(long)]
    fill: bool,
    /// The most candidate policies to try [default: depends on the size of the trace]
    #[arg(long, value_name = "N")]
    evaluations: Option<u32>,
    /// The longest time to search. With this option, the result depends on the speed of the machine
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// Test the result on this percentage of the jobs, taken from the end, and keep them out of the
    /// search. If they queue much less than the other jobs, Ares also holds back earlier jobs
    #[arg(long, value_name = "PERCENT", default_value_t = SearchSettings::default().holdback, value_parser = percent)]
    holdback: f64,
    /// Test the result on the jobs submitted from this time on, instead of on a percentage of the
    /// jobs
    #[arg(long, value_name = "TIME", conflicts_with = "holdback")]
    holdback_from: Option<Moment>,
    /// The metrics to minimise, with their weights. These are delay (mean time spent waiting),
    /// median, p99 and max (of the delay), slowdown, important (mean delay of jobs with importance
    /// 0 or 1), held (their wait while the cluster is busy), sla (mean delay of jobs with a
    /// service-level agreement), idle (capacity unused while jobs wait) and passed-over (capacity
    /// unused while jobs that a round has skipped wait)
    #[arg(long, value_name = "NAME=WEIGHT,...", default_value_t = SearchSettings::default().objective)]
    objective: String,
    /// The highest acceptable ratio of the tuned policy's longest delay to the baseline's
    #[arg(long, value_name = "RATIO", default_value_t = SearchSettings::default().max_delay_ratio)]
    max_delay_ratio: f64,
    /// The highest acceptable ratio of the mean delay of important jobs (importance 0 or 1) to the
    /// baseline's
    #[arg(long, value_name = "RATIO", default_value_t = SearchSettings::default().important_ratio)]
    important_ratio: f64,
    /// The highest acceptable ratio of another metric of --objective to the baseline's, as in
    /// `idle=1.2` (repeatable) [default: 1, and no limit for p99]
    #[arg(long, value_name = "NAME=RATIO", value_delimiter = ',')]
    allow: Vec<Pair>,
    /// With --for slurm: the largest site factor, which is the part of a job's Slurm priority that
    /// the model sets [default: the sum of the other priority weights]
    #[arg(long, value_name = "N")]
    site_range: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Executor {
    /// On this machine, in the threads of this process
    Local,
    /// As a Slurm job array. The nodes must see the ares binary and all files at the same paths
    Slurm,
}

options! { ArrayOptions for ArraySettings, "With --executor slurm";
    /// The most tasks of the job array that run at once [default: 20]
    #[arg(long, value_name = "N")]
    throttle: Option<NonZeroU32>,
    /// Pass an option to sbatch, as in `--sbatch=--partition=short` (repeatable)
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .map_err(|_| "expected a percentage")
}

/// All the option groups that set up a replay.
#[derive(clap::Args)]
pub struct ReplayOptions {
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    window: WindowOptions,
    #[command(flatten)]
    policy: PolicyOptions,
    #[command(flatten)]
    site: SiteOptions,
    #[command(flatten)]
    table: TableOptions,
}

impl ReplayOptions {
    pub fn settings(&self) -> ReplaySettings {
        let Self {
            cluster,
            window,
            policy,
            site,
            table,
        } = self;
        let PolicySettings {
            slurm_conf,
            shares,
            qos,
            assoc,
            events,
            reservations,
            ..
        } = site.settings();
        ReplaySettings {
            cluster: cluster.settings(),
            window: window.settings(),
            policy: PolicySettings {
                slurm_conf,
                shares,
                qos,
                assoc,
                events,
                reservations,
                ..policy.settings()
            },
            table: table.settings(),
        }
    }
}

/// Returns the parser for an option whose value is one of a fixed set of keywords.
pub fn keyword<K: Keyword + Send + Sync>() -> impl TypedValueParser<Value = K> {
    let values = K::WORDS.iter().map(|word| {
        PossibleValue::new(word.name)
            .aliases(word.aliases)
            .help(word.help.trim())
    });
    PossibleValuesParser::new(values).try_map(|word| K::from_word(&word).ok_or("unknown value"))
}

/// Spells the name of a setting as a command-line option, for use in messages.
pub fn flag(setting: &str) -> String {
    format!("--{setting}")
}
