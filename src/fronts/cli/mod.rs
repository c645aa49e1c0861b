//! The command line, which is the only code that prints. This module parses the arguments, calls the
//! command and turns its error into a message and an exit status.
//!
//! `commands` defines the commands, `options` the options that several of them share, and `help` the
//! layout of the help. `context` handles a command's outputs. Each command has a module that fills
//! the settings of a study, runs it and presents the result.

mod advise;
mod audit;
mod batches;
mod calibrate;
mod collect;
mod commands;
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
#[cfg(test)]
mod reference;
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

use clap::{CommandFactory, FromArgMatches};

use self::commands::{Cli, Command};
pub use self::context::Call;
use self::context::Context;
use crate::core::error::{Error, Result};

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    run_call(Call {
        program: Vec::new(),
        arguments: std::env::args_os().skip(1).collect(),
    })
    .into()
}

/// Runs a scenario for the Python package, and returns its result instead of printing it.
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

/// Runs one command and returns its exit status. This sets the panic hook and the global thread
/// pool, so a process may call it only once.
pub fn run_call(call: Call) -> u8 {
    // A decoder that panics on a damaged file is caught and reported as an error. Printing the
    // panic as well would only confuse the user.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !crate::core::error::is_containing_panics() {
            report_panic(panic);
        }
    }));
    let words = ["ares".into()].into_iter().chain(call.arguments.clone());
    let cli = Cli::from_arg_matches(&help::arranged(Cli::command()).get_matches_from(words))
        .unwrap_or_else(|error| error.exit());
    let reads_settings_file = matches!(cli.command, Command::Run(_) | Command::Sweep(_));
    // These two can run indefinitely, so they have no progress to show.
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
            if reads_settings_file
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
        Command::Completions(args) => manual::completions(&args, Cli::command()),
        Command::Man(args) => manual::man(&args, Cli::command()),
    }
}
