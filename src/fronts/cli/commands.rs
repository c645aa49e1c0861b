//! The definition of the command line: the commands, their one-line descriptions and their examples.
//! Each command's options are in its module.
//!
//! Tests run every example on the samples, in the order in which it is listed. Those under the
//! heading "On a Slurm cluster" are run on a real one.

use clap::{Parser, Subcommand};

use super::{
    advise, audit, calibrate, collect, compare, demo, explain, forecast, generate, inspect, label,
    manual, onnx, predict, replay, run, serve, split, sweep, tasks, train, tune, validate, whatif,
};

/// Simulate a compute cluster on its past jobs, to find out which scheduling policy is better
#[derive(Parser)]
#[command(
    name = "ares",
    version,
    max_term_width = 110,
    after_help = "New to Ares? `ares demo` writes the sample files that the examples use, and runs a \
                  first comparison.\n`ares COMMAND -h` shows a command's common options, and `ares \
                  COMMAND --help` shows them all."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object instead of the summary
    #[arg(long, global = true, help_heading = "General")]
    pub json: bool,
    /// Print every table, and not only the summary
    #[arg(long, global = true, help_heading = "General")]
    pub details: bool,
    /// The seed for all random choices [default: 42]
    #[arg(
        long,
        global = true,
        hide_short_help = true,
        value_name = "N",
        help_heading = "General"
    )]
    pub seed: Option<u64>,
    /// The number of threads, which does not affect the results [default: all cores]
    #[arg(long, global = true, hide_short_help = true, value_name = "N", help_heading = "General", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write the sample files into a folder, and run a first comparison on them
    #[command(after_help = "Example:\n  ares demo")]
    Demo(demo::Args),
    /// Run the steps of a scenario file: train, tune, replay and compare
    #[command(after_help = "Example:\n  ares run mock_run/scenario.toml")]
    Run(run::Args),
    /// Train a model on jobs that are labelled with priorities
    #[command(after_help = "Example:\n  ares train data/labelled.csv -o my.ares --cv 5")]
    Train(train::Args),
    /// Add a model's priority to each row of a table of jobs
    #[command(
        after_help = "Example:\n  ares predict models/sample.ares data/snapshot.csv --explain -o \
                      scored.csv"
    )]
    Predict(predict::Args),
    /// Compare how a model ranks a queue with how the scheduler or another policy does
    #[command(
        after_help = "Example:\n  ares compare models/sample.ares data/snapshot.csv -o \
                      comparison.csv"
    )]
    Compare(compare::Args),
    /// Simulate a job trace under several policies, and say which is better
    #[command(
        after_help = "Example:\n  ares replay data/trace.csv --quotas data/quotas.csv --policy \
                      quota --policy models/sample.ares"
    )]
    Replay(replay::Args),
    /// Copy this Slurm cluster's jobs and settings into a folder, and change nothing
    #[command(
        after_help = "On a Slurm cluster:\n  ares collect my-site\n  ares collect shared-site --since 30d \
                      --anonymise"
    )]
    Collect(collect::Args),
    /// Infer a cluster's size, partitions, limits and priorities from its job log
    #[command(after_help = "Example:\n  ares calibrate data/site/sacct.psv -o cluster.toml")]
    Calibrate(calibrate::Args),
    /// Check how close the simulation comes to what the real cluster did
    #[command(after_help = "Example:\n  ares validate data/site --report validation.html")]
    Validate(validate::Args),
    /// Find out why jobs wait, and simulate changes to the cluster
    #[command(
        after_help = "Examples:\n  ares whatif data/site\n  ares whatif data/site --try \
                      nodes=+1:p --try 'PartitionName=p MaxTime=1'"
    )]
    Whatif(whatif::Args),
    /// Predict when pending jobs will start, or when a new job would
    #[command(
        after_help = "Examples:\n  ares forecast data/site --at 5m -o starts.csv\n  ares \
                      forecast data/site --at 5m --cpus 4 --time 1m --user user1\n\n\
                      On a Slurm cluster:\n  ares forecast\n  ares forecast --cpus 1 --time 8h"
    )]
    Forecast(forecast::Args),
    /// Show how Ares reads a job trace, a table or a model
    #[command(after_help = "Example:\n  ares inspect data/trace.csv --quotas data/quotas.csv")]
    Inspect(inspect::Args),
    /// Explain why one job waited in the simulation
    #[command(
        after_help = "Example:\n  ares explain data/trace.csv --quotas data/quotas.csv --job \
                      synthetic-1900"
    )]
    Explain(explain::Args),
    /// Label jobs with priorities that come from rules, as data for training
    #[command(
        after_help = "Example:\n  ares label data/trace.csv --quotas data/quotas.csv -o \
                      labelled.csv"
    )]
    Label(label::Args),
    /// Check labels or a model for faults, such as jobs that lose urgency as they wait
    #[command(after_help = "Example:\n  ares audit data/labelled.csv")]
    Audit(audit::Args),
    /// Search for a better policy by simulating a job trace, and test it on later jobs
    #[command(
        after_help = "Example:\n  ares tune data/trace.csv --quotas data/quotas.csv --until 1d \
                      --evaluations 50 -o tuned.ares"
    )]
    Tune(Box<tune::Args>),
    /// Write a model as an ONNX file, which your scheduler can call
    #[command(
        after_help = "Example:\n  ares export models/sample.ares -o priority.onnx --vectors \
                      vectors.csv"
    )]
    Export(onnx::ExportArgs),
    /// Run a policy as a service for your scheduler, which sends it lines of JSON
    #[command(
        after_help = "Send lines such as these, and read one reply to each:\n  {\"time_s\": \
                      0, \"event\": \"submit\", \"id\": \"a\", \"tokens\": 80}\n  \
                      {\"time_s\": 0, \"ask\": \"decide\"}\n\nExample:\n  ares serve \
                      models/sample.ares --quotas data/quotas.csv --state service.state"
    )]
    Serve(serve::Args),
    /// Make a model from an ONNX file of trees from scikit-learn, LightGBM or XGBoost
    #[command(after_help = "Example:\n  ares import models/trees.onnx --features \
                            tokens,waiting,estimate -o trees.ares")]
    Import(onnx::ImportArgs),
    /// Write a synthetic job trace and its quota tree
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
    /// Simulate how the tasks of jobs share the slots of nodes under several policies
    #[command(
        after_help = "Example:\n  ares tasks mock_run/tasks.csv --nodes 6 --slots-per-node 2 \
                      --queues mock_run/queues.toml --policy fifo --policy capacity"
    )]
    Tasks(tasks::Args),
    /// Simulate every combination of several traces, policies and cluster sizes
    #[command(after_help = "Example:\n  ares sweep mock_run/sweep.toml -o sweep.csv")]
    Sweep(sweep::Args),
    /// Propose priorities for a live Slurm queue, and apply them on request
    #[command(
        after_help = "On a Slurm cluster:\n  ares advise models/sample.ares\n  ares advise \
                      mock_run/express.toml --apply --site-range 1000\n  ares advise --undo"
    )]
    Advise(advise::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  ares completions bash")]
    Completions(manual::CompletionArgs),
    /// Print the man page, or write one for each command into a folder
    #[command(after_help = "Example:\n  ares man --dir man1")]
    Man(manual::ManArgs),
}
