//! The `ares serve` command, which runs a policy for an external scheduler. It passes each line of
//! standard input to `studies::serve`, and prints the reply.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use super::console;
use super::context::Context;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::{Span, spoken};
use crate::studies::serve::{Routine, ServeSettings, Service};

#[derive(clap::Args)]
pub struct Args {
    /// The policy to run, written as for `ares replay --policy`: a model file, a rule, an exported
    /// .onnx file or a built-in order
    #[arg(value_name = "POLICY")]
    model: String,
    /// The quota tree: a table with one row for each team (AU), and the columns AUID, ParentID and
    /// QuotaTokens
    #[arg(long, value_name = "FILE")]
    quotas: Option<PathBuf>,
    /// The initial size of the cluster in tokens (units of capacity, such as CPUs) [default: the
    /// sum of the root quotas]
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
    /// The most running jobs that may yield (be paused for more important jobs) in one round
    /// [default: the value that the model was tuned with, else 15]
    #[arg(long, value_name = "N")]
    yield_limit: Option<usize>,
    /// The time between your scheduler's rounds, the moments at which it starts jobs. With 0, there
    /// is a round whenever a job arrives or ends, and the default admission rule is easy (EASY
    /// backfilling) [default: the value that the model was tuned with, else 6m]
    #[arg(long, value_name = "DURATION")]
    round: Option<Span>,
    /// Save the service's state in this file, and resume from it after a restart
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

/// Returns the start-up message that tells the user when to ask for a decision.
fn instructions(
    Routine {
        admission,
        round,
        fills,
    }: Routine,
) -> String {
    let rounds = match round {
        0 => "whenever a job arrives or ends".into(),
        _ => format!("every {}", spoken(round)),
    };
    let filling = if fills {
        ", and with `between_rounds` whenever a job arrives or ends"
    } else {
        ""
    };
    format!("The admission rule is {admission}. Ask `decide` {rounds}{filling}.")
}

/// Reads one line, and returns false at the end of the input. Of a line that is too long, it keeps
/// just enough for the service to refuse it, and skips the rest.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    // This leaves room for a line break of two bytes.
    let most = limits::MESSAGE_BYTES + 2;
    line.clear();
    input.take(most as u64).read_until(b'\n', line)?;
    if line.len() == most && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

pub fn run(args: Args, mut context: Context) -> Result<()> {
    let Args {
        model,
        quotas,
        capacity,
        yield_limit,
        round,
        state,
    } = args;
    let settings = ServeSettings {
        quotas,
        capacity,
        yield_limit,
        round,
        state,
        seed: context.given_seed,
    };
    let reader = settings.reader()?;
    let deployment = settings.deploy(&reader.parse(&model)?, reader, &[])?;
    context.warn(deployment.warnings.iter().cloned());
    let mut service = Service::start(deployment, &settings)?;
    console::note(instructions(service.routine));
    if service.jobs() > 0 {
        console::note(format!(
            "Jobs that wait or run, according to the state file: {}.",
            service.jobs()
        ));
    }

    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    while read_line(&mut input, &mut line)
        .map_err(|source| Error::io("read", "standard input", source))?
    {
        console::print(service.reply_to(&line)? + "\n")?;
    }
    Ok(())
}
