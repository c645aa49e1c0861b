//! The `ares collect` command, which saves a live Slurm cluster's jobs and settings in a site
//! folder.

use std::path::PathBuf;

use super::context::Context;
use crate::core::error::Result;
use crate::core::workload::time::Span;
use crate::fronts::report::Document;
use crate::fronts::report::numbers::count;
use crate::studies::collect::{CollectSettings, collect};

#[derive(clap::Args)]
pub struct Args {
    /// The folder in which to save the cluster's jobs and settings. Other commands call such a
    /// folder a site
    dir: PathBuf,
    /// How much job history to request from sacct
    #[arg(long, value_name = "DURATION", default_value = "90d")]
    since: Span,
    /// Replace the names of users, accounts, jobs and reservations, and of anything that is named
    /// after a user or an account
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let settings = CollectSettings {
        since: args.since,
        anonymise: args.anonymise,
    };
    let mut collection = collect(&args.dir, settings)?;
    context.add_inputs(collection.sources.drain(..))?;
    context.warn(collection.warnings.drain(..));
    collection
        .staged
        .drain(..)
        .for_each(|file| context.stage(file));
    let mut document = Document::default();
    document.text(format!(
        "Collected {} rows of jobs from the last {}.",
        count(collection.rows),
        args.since
    ));
    if args.anonymise {
        document.text(
            "Users, accounts, jobs and reservations have new names. So has anything that was \
             named after a user or an account, such as a partition.",
        );
    }
    document.text("Only you can read the files.");
    let folder = shlex::try_quote(&args.dir.to_string_lossy())
        .unwrap_or_default()
        .into_owned();
    document.next = (collection.rows > 0)
        .then(|| format!("`ares validate {folder}` says how well it is replayed."));
    context.finish(&document, collection)
}
