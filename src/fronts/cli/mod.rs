//! The command line: one file for each command. This is the only code that prints.

mod advise;
mod audit;
mod batches;
mod calibrate;
mod collect;
mod compare;
mod console;
mod context;
mod demo;
mod explain;
mod forecast;
mod generate;
mod help;
mod inspect;
mod label;
mod manual;
mod onnx;
mod options;
mod predict;
mod progress;
mod replay;
mod run;
mod serve;
mod split;
mod sweep;
mod tasks;
mod train;
mod tune;
mod validate;
mod whatif;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub use self::context::Call;
use self::context::Context;
use crate::core::error::{Error, Result};

/// Learn job priorities, replay a real job trace under them, and see who gains and who pays.
#[derive(Parser)]
#[command(
    name = "ares",
    version,
    max_term_width = 110,
    after_help = "Example:\n  ares demo\n\n`ares help COMMAND` shows a command's options and an \
                  example."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object in place of the tables
    #[arg(long, global = true, help_heading = "General")]
    json: bool,
    /// Print every table, and not only the summary
    #[arg(long, global = true, help_heading = "General")]
    details: bool,
    /// The seed of everything random [default: 42]
    #[arg(long, global = true, value_name = "N", help_heading = "General")]
    seed: Option<u64>,
    /// The threads to use; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_name = "N", help_heading = "General", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

#[derive(Subcommand)]
enum Command {
    /// Write the sample data and a scenario into a folder, and run it
    #[command(after_help = "Example:\n  ares demo")]
    Demo(demo::Args),
    /// Train, replay and compare as a scenario file says
    #[command(after_help = "Example:\n  ares run mock_run/scenario.toml")]
    Run(run::Args),
    /// Learn a priority from labelled jobs
    #[command(after_help = "Example:\n  ares train data/labelled.csv -o my.ares --cv 10")]
    Train(train::Args),
    /// Add a model's priority to each row of a table
    #[command(
        after_help = "Example:\n  ares predict models/sample.ares data/snapshot.csv --explain -o \
                      scored.csv"
    )]
    Predict(predict::Args),
    /// Set a model's ranking of a queue beside the scheduler's, or beside another policy's
    #[command(
        after_help = "Example:\n  ares compare models/sample.ares data/snapshot.csv -o \
                      comparison.csv"
    )]
    Compare(compare::Args),
    /// Replay a trace under each policy, and say which is better
    #[command(
        after_help = "Example:\n  ares replay data/trace.csv --quotas data/quotas.csv --policy \
                      quota --policy models/sample.ares --report report.html"
    )]
    Replay(replay::Args),
    /// Write this Slurm cluster's jobs and settings into a folder; it only reads
    #[command(
        after_help = "Examples:\n  ares collect my-site\n  ares collect shared-site --since 30d \
                      --anonymise"
    )]
    Collect(collect::Args),
    /// Work out a cluster's size, partitions, limits and priorities from its job log
    #[command(after_help = "Example:\n  ares calibrate data/site/sacct.psv -o cluster.toml")]
    Calibrate(calibrate::Args),
    /// Say how far a replay is from what the real cluster did
    #[command(after_help = "Example:\n  ares validate data/site --report validation.html")]
    Validate(validate::Args),
    /// Try changes on a site, or find what holds its jobs back
    #[command(
        after_help = "Examples:\n  ares whatif data/site\n  ares whatif data/site --try \
                      nodes=+1:p --try 'PartitionName=p MaxTime=1'"
    )]
    Whatif(whatif::Args),
    /// Say when each pending job will start, or one that is not yet submitted
    #[command(
        after_help = "Examples:\n  ares forecast data/site --now 5m -o starts.csv\n  ares \
                      forecast --job 4711\n  ares forecast --gpus 4 --time 8h"
    )]
    Forecast(forecast::Args),
    /// Show what was understood of a trace, a table or a model
    #[command(after_help = "Example:\n  ares inspect data/trace.csv --quotas data/quotas.csv")]
    Inspect(inspect::Args),
    /// Say why a job waited, and when it could have been expected to start
    #[command(
        after_help = "Example:\n  ares explain data/trace.csv --quotas data/quotas.csv --job \
                      synthetic-1900"
    )]
    Explain(explain::Args),
    /// Label jobs, or queue states sampled from a trace, by rule
    #[command(
        after_help = "Example:\n  ares label data/trace.csv --quotas data/quotas.csv -o \
                      labelled.csv"
    )]
    Label(label::Args),
    /// Check labels, or a model, against the directions of a sound priority
    #[command(after_help = "Example:\n  ares audit data/labelled.csv")]
    Audit(audit::Args),
    /// Learn a priority from replays of a trace alone
    #[command(
        after_help = "Example:\n  ares tune data/trace.csv --quotas data/quotas.csv --until 1d \
                      --evaluations 50 -o tuned.ares"
    )]
    Tune(Box<tune::Args>),
    /// Write a model as ONNX, for a service to call with raw job fields
    #[command(
        after_help = "Example:\n  ares export models/sample.ares -o priority.onnx --vectors \
                      vectors.csv"
    )]
    Export(onnx::ExportArgs),
    /// Run a policy for your own scheduler, which talks to it in lines of JSON
    #[command(
        after_help = "Send lines such as these, and read one reply to each:\n  {\"time_s\": \
                            0, \"event\": \"submit\", \"id\": \"a\", \"tokens\": 80}\n  \
                            {\"time_s\": 0, \"ask\": \"decide\"}\n\nExample:\n  ares serve \
                            models/sample.ares --quotas data/quotas.csv --state service.state"
    )]
    Serve(serve::Args),
    /// Make a model of an ONNX tree ensemble from scikit-learn, LightGBM or XGBoost
    #[command(after_help = "Example:\n  ares import trees.onnx --features \
                            tokens,waiting,estimate -o trees.ares")]
    Import(onnx::ImportArgs),
    /// Write a synthetic trace and its tree of quotas
    #[command(
        after_help = "Example:\n  ares generate --jobs 20000 -o trace.csv --quotas-out quotas.csv"
    )]
    Generate(generate::Args),
    /// Find how many tasks a job should be split into
    #[command(
        after_help = "Example:\n  ares split mock_run/keys.csv --tasks 4,8,16,32 --slots \
                      1,2,4,8,16"
    )]
    Split(split::Args),
    /// Schedule jobs' tasks on slots under each policy
    #[command(
        after_help = "Example:\n  ares tasks mock_run/tasks.csv --nodes 6 --slots-per-node 2 \
                      --queues mock_run/queues.toml --policy fifo --policy capacity"
    )]
    Tasks(tasks::Args),
    /// Replay a grid of traces, windows, policies, capacities and rounds
    #[command(after_help = "Example:\n  ares sweep mock_run/sweep.toml -o sweep.csv")]
    Sweep(sweep::Args),
    /// Propose an order for a live Slurm queue, and apply it on request
    #[command(
        after_help = "Examples:\n  ares advise tuned.ares\n  ares advise tuned.ares --apply \
                      --every 5m\n  ares advise --undo"
    )]
    Advise(advise::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  ares completions bash")]
    Completions(manual::CompletionArgs),
    /// Print the man page, or write one for each command into a folder
    #[command(after_help = "Example:\n  ares man --dir man1")]
    Man(manual::ManArgs),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    run_call(Call {
        program: Vec::new(),
        arguments: std::env::args_os().skip(1).collect(),
    })
    .into()
}

/// Runs a scenario for a caller within this process, and prints nothing.
#[cfg(feature = "python")]
pub fn run_scenario(
    scenario: std::path::PathBuf,
    output: Option<std::path::PathBuf>,
    seed: Option<u64>,
) -> Result<context::Finished> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let args = run::Args {
        scenario,
        output,
        report: Default::default(),
    };
    run::run(&args, Context::new(false, seed).for_caller(sender))?;
    receiver
        .recv()
        .map_err(|_| Error::Unsuitable("the scenario gave no result".into()))
}

/// Takes the process over for one command, and returns its exit status.
pub fn run_call(call: Call) -> u8 {
    // A decoder that panics on a damaged file is caught and reported; a trace of its insides would
    // only confuse.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !crate::core::error::is_containing_panics() {
            report_panic(panic);
        }
    }));
    let words = ["ares".into()].into_iter().chain(call.arguments.clone());
    let cli = Cli::from_arg_matches(&help::grouped(Cli::command()).get_matches_from(words))
        .unwrap_or_else(|error| error.exit());
    let takes_keys = matches!(cli.command, Command::Run(_) | Command::Sweep(_));
    // A service has no end to come nearer to.
    if !matches!(cli.command, Command::Serve(_) | Command::Advise(_)) {
        progress::begin();
    }
    let outcome = dispatch(cli, call);
    progress::end();
    match outcome.map_err(|error| error.spelled(options::flag)) {
        Ok(()) => 0,
        Err(Error::Io { source, .. }) if source.kind() == std::io::ErrorKind::BrokenPipe => 0,
        Err(error) => {
            console::note(format!("error: {error}"));
            if takes_keys
                && !matches!(
                    error,
                    Error::Io { .. } | Error::Slurm(_) | Error::SlurmMissing { .. }
                )
            {
                console::note(
                    "In a scenario or sweep file, an option is a key: --capacity 64 is written \
                     capacity = 64.",
                );
            }
            if matches!(error, Error::Usage(_)) {
                2
            } else {
                1
            }
        }
    }
}

fn dispatch(cli: Cli, call: Call) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(cli.threads.map_or(0, usize::from))
        .use_current_thread();
    pool.build_global().map_err(|error| {
        Error::Unsuitable(format!(
            "cannot start the threads: {error}; lower --threads"
        ))
    })?;
    let mut context = Context::new(cli.json, cli.seed);
    (context.has_details, context.call) = (cli.details, call);
    match cli.command {
        Command::Demo(args) => demo::run(args, context),
        Command::Run(args) => run::run(&args, context),
        Command::Train(args) => train::run(args, context),
        Command::Predict(args) => predict::run(&args, context),
        Command::Compare(args) => compare::run(args, context),
        Command::Replay(args) => replay::run(args, context),
        Command::Collect(args) => collect::run(&args, context),
        Command::Calibrate(args) => calibrate::run(args, context),
        Command::Validate(args) => validate::run(args, context),
        Command::Whatif(args) => whatif::run(&args, context),
        Command::Forecast(args) => forecast::run(&args, context),
        Command::Inspect(args) => inspect::run(&args, context),
        Command::Explain(args) => explain::run(&args, context),
        Command::Label(args) => label::run(args, context),
        Command::Audit(args) => audit::run(&args, context),
        Command::Tune(args) => tune::run(*args, context),
        Command::Export(args) => onnx::export(&args, context),
        Command::Serve(args) => serve::run(args, context),
        Command::Import(args) => onnx::import(args, context),
        Command::Generate(args) => generate::run(&args, context),
        Command::Split(args) => split::run(&args, context),
        Command::Tasks(args) => tasks::run(&args, context),
        Command::Sweep(args) => sweep::run(&args, context),
        Command::Advise(args) => advise::run(&args, context),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::man(&args),
    }
}
