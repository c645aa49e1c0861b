//! Carries out `ares audit`, and gathers all its findings on a set of labels or on a model.

use super::audit::{Audit, FEWEST_LABELS, check_labels, schema_of};
use super::coverage::{Contradiction, ThinSpot, contradictions, thin_spots};
use super::effects::probes;
use super::groups::{GroupRule, group_rules};
use crate::core::error::{Error, Result};
use crate::core::features::{Input, Needs, RangeCount, Schema};
use crate::core::model::Model;
use crate::edges::input::JobTable;
use crate::edges::table::ReadSummary;

pub struct Review {
    pub schema: Schema,
    pub audit: Audit,
    pub rows: usize,
    /// Whether the user gave a table of jobs. Without one, the rows are generated.
    pub has_jobs: bool,
    pub outside_range: Option<RangeCount>,
    pub labels: Option<LabelFindings>,
}

/// The findings that only an audit of labels has.
pub struct LabelFindings {
    pub read: ReadSummary,
    pub thin: Vec<ThinSpot>,
    pub contradictions: Vec<Contradiction>,
    pub groups: Vec<GroupRule>,
}

impl Review {
    /// What the table of jobs must hold.
    pub fn needs(model: Option<&Model>) -> Needs {
        model.map_or(
            Needs {
                inputs: Input::STANDARD.into(),
                labels: true,
                ..Needs::default()
            },
            |model| model.needs(false),
        )
    }

    /// Audits the model if there is one, on the given jobs or on generated ones. Otherwise it
    /// audits the labels of the jobs.
    pub fn of(model: Option<&Model>, jobs: Option<JobTable>, seed: u64) -> Result<Self> {
        let has_jobs = jobs.is_some();
        if let Some(model) = model {
            let schema = schema_of(model);
            let inputs = jobs
                .map(|jobs| jobs.inputs)
                .filter(|inputs| !inputs.is_empty())
                .unwrap_or_else(|| probes(&schema, seed));
            let (audit, outside_range) = (
                Audit::of_model(model, &inputs, seed),
                model.outside_range(&inputs),
            );
            return Ok(Self {
                schema,
                audit,
                rows: inputs.nrows(),
                has_jobs,
                outside_range,
                labels: None,
            });
        }
        let jobs = jobs
            .ok_or_else(|| Error::setting("an audit takes labelled jobs, or a %s", &["model"]))?;
        check_labels(&jobs, FEWEST_LABELS)?;
        let (audit, rows) = (Audit::of_labels(&jobs, seed)?, jobs.len());
        let (thin, contradictions, groups) = (
            thin_spots(&jobs),
            contradictions(&jobs),
            group_rules(&jobs, seed)?,
        );
        let labels = Some(LabelFindings {
            read: jobs.read,
            thin,
            contradictions,
            groups,
        });
        Ok(Self {
            schema: Schema::standard(),
            audit,
            rows,
            has_jobs,
            outside_range: None,
            labels,
        })
    }
}
