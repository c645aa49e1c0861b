//! The `ares demo` command. The binary contains the sample files, so that the tutorials and the
//! examples in the help also work without a clone of the repository.

use std::path::PathBuf;

use super::context::{Context, ReportOptions};
use super::{console, run};
use crate::core::error::Result;
use crate::edges::output::Destination;

macro_rules! shipped {
    ($($path:literal),*) => { [$(($path, include_bytes!(concat!("../../../", $path)).as_slice())),*] };
}

const FILES: [(&str, &[u8]); 16] = shipped!(
    "mock_run/scenario.toml",
    "mock_run/express.toml",
    "mock_run/keys.csv",
    "mock_run/queues.toml",
    "mock_run/sweep.toml",
    "mock_run/tasks.csv",
    "models/sample.ares",
    "models/trees.onnx",
    "data/trace.csv",
    "data/quotas.csv",
    "data/labelled.csv",
    "data/snapshot.csv",
    "data/site/sacct.psv",
    "data/site/slurm.conf",
    "data/site/assoc.txt",
    "data/site/qos.txt"
);

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write into
    #[arg(default_value = "ares-demo")]
    dir: PathBuf,
    #[command(flatten)]
    report: ReportOptions,
}

pub fn run(args: Args, context: Context) -> Result<()> {
    for (name, content) in FILES {
        let path = args.dir.join(name);
        match std::fs::read(&path) {
            Ok(existing) if existing == content => {}
            Ok(_) => console::note(format!(
                "Keeping your version of {}; delete it to get the sample back.",
                path.display()
            )),
            Err(_) => Destination::unchecked(path)
                .with_folders()
                .staged_with(content)?
                .commit()?,
        }
    }
    run::run(
        &run::Args {
            scenario: args.dir.join(FILES[0].0),
            output: None,
            report: args.report,
        },
        context,
    )
}
