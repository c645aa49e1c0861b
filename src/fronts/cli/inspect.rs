//! The `ares inspect` command, which shows how Ares understands an input file.

use std::path::PathBuf;

use super::context::Context;
use super::options::{ClusterOptions, TableOptions};
use crate::core::error::Result;
use crate::fronts::report::pages;
use crate::studies::inspection::Inspection;
use crate::studies::replay::ReplaySettings;

#[derive(clap::Args)]
pub struct Args {
    /// A trace (job log), a site (a folder written by `ares collect`), a table of jobs, a quota
    /// tree, a model or a rule. Use `-` for standard input
    file: PathBuf,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let settings = ReplaySettings {
        cluster: args.cluster.settings(),
        table: args.table.settings(),
        ..Default::default()
    };
    let inspection = Inspection::of(&context.open_trace(&args.file, &settings)?)?;
    if let Some(read) = inspection.read() {
        read.notes.iter().for_each(super::console::note);
        context.warn(read.warnings.iter().cloned());
    }
    let (document, json) = pages::inspection::document(&inspection);
    context.finish(&document, json)
}
