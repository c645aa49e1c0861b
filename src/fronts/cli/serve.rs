//! `ares serve`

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
    /// A model, a rule, an exported file or a built-in order, as `ares replay --policy` takes it
    model: String,
    /// The AU tree: a table with AUID, ParentID and QuotaTokens
    #[arg(long, value_name = "FILE")]
    quotas: Option<PathBuf>,
    /// The tokens in the cluster at the start [default: the root quotas]
    #[arg(long, value_name = "N")]
    capacity: Option<u64>,
    /// The most jobs that one round may yield [default: as the model was tuned, else 15]
    #[arg(long, value_name = "N")]
    yield_limit: Option<usize>,
    /// The time between your rounds. With 0, the default admission rule is easy, as on a batch log
    /// [default: as the model was tuned, else 6m]
    #[arg(long, value_name = "DURATION")]
    round: Option<Span>,
    /// Keep the state in this file, and go on from it after a restart
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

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

/// Reads a line, but no more of it than shows that it is too long. Returns false at the end.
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
