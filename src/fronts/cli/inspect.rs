//! `ares inspect`

use std::path::PathBuf;

use super::context::Context;
use super::options::{ClusterOptions, TableOptions};
use crate::core::error::Result;
use crate::core::features::Needs;
use crate::core::model::Model;
use crate::edges::input::JobTable;
use crate::edges::input::{Field, Table, TokenSource, Verdict, read_quotas};
use crate::edges::model_file::{format_version, is_model_file};
use crate::fronts::report::pages::{self, inspect};
use crate::studies::replay::{ReplaySettings, look_at};

#[derive(clap::Args)]
pub struct Args {
    /// A trace, a site, a table of jobs, an AU tree, a model or a rule; `-` for standard input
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
    let trace = context.open_trace(&args.file, &settings)?;
    let source = trace.source.clone();
    if is_model_file(&source)?
        || args.file.extension().is_some_and(|extension| {
            extension.eq_ignore_ascii_case("ares") || extension.eq_ignore_ascii_case("toml")
        })
    {
        let (document, json) = pages::model::document(
            &Model::read(&source)?,
            &source.fingerprint()?,
            format_version(&source)?,
        );
        return context.finish(&document, json);
    }
    let table = Table::open(&source, &args.table.settings())?;
    let is_schedule = table.is_schedule();
    let (read, facts) = if table.is_trace() && !is_schedule {
        let loaded = look_at(&trace, &table)?;
        let table = loaded
            .inferred_units
            .iter()
            .try_fold(table, |table, unit| {
                table.with_unit(unit.field, unit.symbol)
            })?;
        (loaded.read.clone(), inspect::trace(&table, &loaded))
    } else if table.has(Field::Parent) && table.has(Field::Quota) {
        let (tree, read) = read_quotas(&source, &args.table.settings())?;
        (read, inspect::quotas(&table, &tree))
    } else if table.has(Field::Work) || is_schedule {
        (table.read(|_| Ok(Verdict::Used))?, inspect::plain(&table))
    } else {
        TokenSource::choose(&table, None)?;
        let jobs = JobTable::read(
            &table,
            &Needs {
                labels: table.has(Field::Label),
                ..Needs::default()
            },
        )?;
        (jobs.read.clone(), inspect::jobs(&table, &jobs))
    };
    read.notes.iter().for_each(super::console::note);
    context.warn(read.warnings.iter().cloned());
    let (document, json) = facts.conclude(&read);
    context.finish(&document, json)
}
