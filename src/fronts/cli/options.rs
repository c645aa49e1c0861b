//! The options that fill the settings, with their help.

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

/// An option for each field of a settings type.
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

options! { TableOptions for TableSettings, "Reading";
    /// Read FIELD from the column HEADER, or from column number N with `#N`. `FIELD=` leaves the field out (repeatable)
    #[arg(long, value_name = "FIELD=HEADER")]
    column: Vec<Pair>,
    /// The column names of a file that has no header row
    #[arg(long, value_name = "A,B,...")]
    header: Option<String>,
    /// The unit of a time column that holds bare numbers: ns, us, ms, s, m, h or d (repeatable)
    #[arg(long, value_name = "FIELD=UNIT")]
    unit: Vec<Pair>,
    /// Keep only the rows in which a field or a column has one of these values; on a site, the others still run (repeatable)
    #[arg(long = "where", value_name = "FIELD=VALUE[,VALUE]")]
    filters: Vec<Pair>,
    /// The kind of file [default: detected from its content]
    #[arg(long, value_parser = keyword::<Format>())]
    format: Option<Format>,
    /// The text between cells, or `tab` [default: detected]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// The decimal mark, for a file in which `1,234` could mean two things
    #[arg(long, value_parser = keyword::<Decimal>())]
    decimal: Option<Decimal>,
    /// Day or month first, for a file in which `01/02/2024` could mean two things
    #[arg(long, value_parser = keyword::<DateOrder>())]
    date_order: Option<DateOrder>,
    /// The zone of timestamps that state none, such as Europe/Berlin [default: taken as written]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// The text encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The sheet of a workbook [default: the first that has known headers]
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Count rows that cannot be understood, and go on without them
    #[arg(long)]
    skip_bad_rows: bool,
}

options! { ClusterOptions for ClusterSettings, "Cluster";
    /// Replay on the cluster that this file describes. `ares calibrate` writes one from a job log
#[arg(long, value_name = "FILE")]
cluster: Option<PathBuf>,
/// The AU tree: a table with AUID, ParentID and QuotaTokens
    #[arg(long, value_name = "FILE")]
    quotas: Option<PathBuf>,
    /// The tokens in the cluster; on a site, this asks for the pool [default: the root quotas, the
    /// log's header, or what the record shows]
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
    /// What counts as a token [default: the token column, or else cpus]
    #[arg(long, value_parser = keyword::<TokenKind>())]
    tokens: Option<TokenKind>,
    /// Give X to the jobs of a QOS, queue or partition, as in `high=0,normal=2` (repeatable)
    #[arg(long, value_name = "QOS=X")]
    importance: Vec<String>,
    /// One pool for each partition, queue or AU: sizes as in `gpu=160,cpu=4000`, or `peak` for the recorded peak use; not for explain, label, compare or tune
    #[arg(long, value_name = "NAME=N,...", conflicts_with = "capacity")]
    pools: Vec<String>,
}

options! { WindowOptions for WindowSettings, "Rounds and window";
    /// The time between rounds; 0 for a round at every event [default: 6m for an Ares trace, else 0]
    #[arg(long, value_name = "DURATION")]
    round: Option<Span>,
    /// The most jobs that one round may yield [default: 15]
    #[arg(long, value_name = "N")]
    yield_limit: Option<usize>,
    /// The time that each yield adds to what its job must still run, which counts as delay [default: 0]
    #[arg(long, value_name = "DURATION")]
    yield_cost: Option<Span>,
    /// Keep jobs submitted from T on: an offset (1d), a share of the trace (50%) or a timestamp
    #[arg(long, value_name = "T")]
    from: Option<Moment>,
    /// Keep jobs submitted before T
    #[arg(long, value_name = "T")]
    until: Option<Moment>,
    /// Take the cluster's state at --from from only this much of the earlier jobs; 0 starts on an empty cluster [default: all of them]
    #[arg(long, value_name = "DURATION")]
    warmup: Option<Span>,
}

options! { SampleOptions for SampleSettings, "Sampled windows";
    /// Replay so many windows of so many jobs, drawn by --seed, and give the means over them
    #[arg(long, value_name = "WINDOWSxJOBS")]
    sample: Option<SampleSize>,
    /// The first job of each window, from 0, among those read; without --sample, a window has 1024 jobs
    #[arg(long, value_name = "I,J,...", value_delimiter = ',')]
    sample_at: Vec<u32>,
}

options! { SiteOptions for PolicySettings, "A site's files";
    /// Slurm's settings. With a dump of sacct, the nodes that it names replace the pool of tokens
    #[arg(long, value_name = "FILE")]
    slurm_conf: Option<PathBuf>,
    /// Fair-share accounts: the output of `sshare -aP` or `sacctmgr -P show assoc format=Account,User,ParentName,Share`
    #[arg(long, value_name = "FILE")]
    shares: Option<PathBuf>,
    /// QOS priorities and limits: the output of `sacctmgr -P show qos`
    #[arg(long, value_name = "FILE")]
    qos: Option<PathBuf>,
    /// Associations with their shares and limits: the output of `sacctmgr -P show assoc`
    #[arg(long, value_name = "FILE")]
    assoc: Option<PathBuf>,
    /// When a site's nodes were down or drained: the output of `sacctmgr -P show event`
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    /// A site's reservations: the output of `sacctmgr -P show reservation`
    #[arg(long, value_name = "FILE")]
    reservations: Option<PathBuf>,
}

options! { PolicyOptions for PolicySettings, "Policy settings";
    /// A parameter for every policy that has it, as in `half-life=1d` (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<Pair>,
    /// The queues of `capacity`: a capacity-scheduler.xml or a TOML file [default: the AU tree]
    #[arg(long, value_name = "FILE")]
    capacity_conf: Option<PathBuf>,
    /// How many jobs `conservative` plans in a round [default: all, or bf_max_job_test]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Where run-time estimates come from
    #[arg(long, value_name = "SOURCE", value_parser = keyword::<Estimates>(), ignore_case = true)]
    estimates: Option<Estimates>,
    /// A job that has waited this long goes first, and tokens are held for it; or `off`
    #[arg(long, value_name = "DURATION")]
    guard: Option<GuardSetting>,
    /// Tell a gain from chance by N more replays with slightly changed times; 0 gives no verdict [default: 7 on a short trace; a long one is cut into weeks or days instead]
    #[arg(long, value_name = "N")]
    repeats: Option<u8>,
}

options! { LearningOptions for LearningSettings, "Learning";
    /// The kind of model [default: forest]
    #[arg(long, value_parser = keyword::<Learner>(), value_name = "NAME")]
    learner: Option<Learner>,
    /// The number of trees [default: 225 in a forest, 1000 boosted]
    #[arg(long, value_name = "N")]
    trees: Option<usize>,
    /// The share of the columns that each split chooses from [default: 0.75]
    #[arg(long, value_name = "SHARE")]
    max_features: Option<f64>,
    /// The most splits from a root to a leaf [default: no limit in a forest, 2 boosted]
    #[arg(long, value_name = "N")]
    max_depth: Option<usize>,
    /// The fewest rows in a leaf [default: 1, or more where memory needs it]
    #[arg(long, value_name = "N")]
    min_leaf: Option<usize>,
    /// Give every tree all the rows
    #[arg(long)]
    no_bootstrap: bool,
    /// The share of each boosted tree that is added [default: 0.1]
    #[arg(long, value_name = "SHARE")]
    learning_rate: Option<f64>,
    /// Guarantee the directions of a sound priority, such as "waiting longer never hurts"
    #[arg(long)]
    monotone: bool,
    /// Report the error by shuffled K-fold validation
    #[arg(long, value_name = "K")]
    cv: Option<usize>,
    /// Choose --trees and --max-features by validation, and compare with linear models
    #[arg(long)]
    search: bool,
}

options! { FeatureOptions for FeatureSettings, "Features";
    /// Leave a feature out (repeatable)
    #[arg(long, value_name = "FEATURE")]
    drop: Vec<String>,
    /// Add a column of numbers as a feature (repeatable)
    #[arg(long, value_name = "HEADER")]
    add_numeric: Vec<String>,
    /// Add a column of categories as a feature; its 24 most frequent values are told apart (repeatable)
    #[arg(long, value_name = "HEADER")]
    add_categorical: Vec<String>,
    /// Add the ratio of two numeric features, as in `quota/tokens` (repeatable)
    #[arg(long, value_name = "A/B")]
    add_ratio: Vec<String>,
}

options! { SearchOptions for SearchSettings, "Search";
    /// The policy to beat, whose admission rule is used throughout [default: quota, fcfs+easy, or Slurm's own with a slurm.conf]
    #[arg(long, value_name = "POLICY")]
    baseline: Option<String>,
    /// Where the result is going to run; only what that can carry out is searched [default: slurm
    /// with a slurm.conf, else ares]
    #[arg(long = "for", value_parser = keyword::<Target>(), value_name = "TARGET", ignore_case = true)]
    target: Option<Target>,
    /// What to learn [default: best]
    #[arg(long, value_parser = keyword::<Form>(), value_name = "NAME", ignore_case = true)]
    learner: Option<Form>,
    /// Keep this model's scores, and learn only the guard and the estimates that go with it. Given a table of labelled jobs, first train a forest on that
    #[arg(long, value_name = "MODEL_OR_TABLE")]
    around: Option<PathBuf>,
    /// Tune the constants of this rule file, in place of the built-in score
    #[arg(long, value_name = "FILE")]
    rule: Option<PathBuf>,
    /// Let the tuned policy also start jobs between rounds; the baseline stays as it is
    #[arg(long)]
    fill: bool,
    /// The most candidates to try [default: by the size of the trace]
    #[arg(long, value_name = "N")]
    evaluations: Option<u32>,
    /// The longest time to search; the result then depends on the machine
    #[arg(long, value_name = "DURATION")]
    time: Option<Span>,
    /// The last part of the window, in percent of its jobs, on which the result is judged and not trained. If that part is quiet, it grows to at most 50
    #[arg(long, value_name = "PERCENT", default_value_t = SearchSettings::default().holdback, value_parser = percent)]
    holdback: f64,
    /// Hold back the jobs from this time on, in place of a share
    #[arg(long, value_name = "T", conflicts_with = "holdback")]
    holdback_from: Option<Moment>,
    /// What to lower, with weights: delay, slowdown, median, p99, max, important, held, sla, idle, passed-over
    #[arg(long, value_name = "NAME=WEIGHT,...", default_value_t = SearchSettings::default().objective)]
    objective: String,
    /// The most that the longest delay may be, as a ratio to the baseline's
    #[arg(long, value_name = "RATIO", default_value_t = SearchSettings::default().max_delay_ratio)]
    max_delay_ratio: f64,
    /// The most that the mean delay of important jobs may be, as a ratio to the baseline's
    #[arg(long, value_name = "RATIO", default_value_t = SearchSettings::default().important_ratio)]
    important_ratio: f64,
    /// The most that the search lets another of those figures be, as in `idle=1.2` (repeatable) [default: 1, and no limit on p99]
    #[arg(long, value_name = "NAME=RATIO", value_delimiter = ',')]
    allow: Vec<Pair>,
    /// With --for slurm: the bound of the site factor [default: the sum of the other weights]
    #[arg(long, value_name = "N")]
    site_range: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Executor {
    /// Threads of this process
    Local,
    /// A job array; the nodes must see this binary and all files at the same paths
    Slurm,
}

options! { ArrayOptions for ArraySettings, "With --executor slurm";
    /// The most tasks that run at once [default: 20]
    #[arg(long, value_name = "N")]
    throttle: Option<NonZeroU32>,
    /// An option for sbatch, as in `--sbatch=--partition=short` (repeatable)
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true)]
    sbatch: Vec<String>,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .map_err(|_| "expected a percentage")
}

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

/// The parser of an option whose value is a keyword.
pub fn keyword<K: Keyword + Send + Sync>() -> impl TypedValueParser<Value = K> {
    let values = K::WORDS.iter().map(|word| {
        PossibleValue::new(word.name)
            .aliases(word.aliases)
            .help(word.help.trim())
    });
    PossibleValuesParser::new(values).try_map(|word| K::from_word(&word).ok_or("unknown value"))
}

/// A setting as the command line spells it.
pub fn flag(setting: &str) -> String {
    format!("--{setting}")
}
