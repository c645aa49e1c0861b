//! `ares audit`

use std::path::PathBuf;

use serde_json::json;

use super::context::{Context, ReportOptions};
use super::options::TableOptions;
use crate::core::error::Result;
use crate::core::features::{Input, Needs, Schema};
use crate::edges::input::JobTable;
use crate::edges::input::Table;
use crate::fronts::report::pages::audit::{LabelFindings, document};
use crate::studies::labels::audit::{Audit, FEWEST_LABELS, check_labels, schema_of};
use crate::studies::labels::coverage::{contradictions, thin_spots};
use crate::studies::labels::effects::probes;
use crate::studies::labels::groups::group_rules;

#[derive(clap::Args)]
pub struct Args {
    /// A table of labelled jobs; with --model, the jobs to try the model on [default: made-up jobs over its range]
    #[arg(required_unless_present = "model")]
    labelled: Option<PathBuf>,
    /// Check this model, in place of the labels
    #[arg(long, value_name = "MODEL")]
    model: Option<PathBuf>,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    table: TableOptions,
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    context.plan_report(&args.report)?;
    let model = args.model.as_deref().map(|path| context.scoring_model(path)).transpose()?;
    let needs = model
        .as_ref()
        .map_or(Needs { inputs: Input::STANDARD.into(), extras: Vec::new(), labels: true }, |model| model.needs(false));
    let jobs = args
        .labelled
        .as_deref()
        .map(|path| JobTable::read(&Table::open(&context.open(path)?, &args.table.settings())?, &needs))
        .transpose()?;
    jobs.iter().for_each(|jobs| context.account(&jobs.read));
    let seed = context.seed();
    match (model, jobs) {
        (Some(model), jobs) => {
            let schema = schema_of(&model);
            let inputs = jobs
                .map(|jobs| jobs.inputs)
                .filter(|inputs| !inputs.is_empty())
                .unwrap_or_else(|| probes(&schema, seed));
            let (audit, outside) = (Audit::of_model(&model, &inputs, seed), model.outside_range(&inputs));
            let mut document = document(&schema, &audit, "model", None, context.has_page());
            outside.iter().filter(|_| args.labelled.is_some()).for_each(|range| document.text(range.sentence()));
            context.finish(&document, json!({"violations": audit.violations, "effects": audit.effects, "rows": inputs.nrows(), "outside_training_range": outside}))
        }
        (None, Some(jobs)) => {
            check_labels(&jobs, FEWEST_LABELS)?;
            let audit = Audit::of_labels(&jobs, seed)?;
            let found = LabelFindings {
                thin: thin_spots(&jobs),
                contradictions: contradictions(&jobs),
                groups: group_rules(&jobs, seed)?,
            };
            let json = json!({
                "violations": audit.violations, "effects": audit.effects, "rows": jobs.len(), "read": jobs.read,
                "thin_coverage": found.thin, "contradictions": found.contradictions, "groups": found.groups,
            });
            let document = document(&Schema::standard(), &audit, "labelling", Some(&found), context.has_page());
            context.finish(&document, json)
        }
        (None, None) => Ok(()),
    }
}
