//! Writes a model's guard as an ONNX graph, for `export`. It follows the definitions in
//! `core/model/guard.rs` and `priority.rs` step by step.

use super::fields::{Content, Fields};
use super::graph::{Graph, Wire};
use crate::core::features::Input;
use crate::core::limits;
use crate::core::model::priority::{
    BAND, LARGEST_SCORE, LAST_IN_BAND, LOGARITHM_WEIGHT, ROUNDING, UNCHANGED_UP_TO,
};
use crate::core::model::{Guard, Load, Reading};
use crate::core::workload::time::{MINUTE, SECOND, minutes};

/// Turns each job's score into its priority. `usual` is used if the caller passes no load.
pub fn write(guard: Guard, usual: Load, score: &Wire, fields: &mut Fields) -> Wire {
    let waited_s = fields.filled(Input::Waiting);
    fields
        .field(Input::Waiting as usize)
        .thresholds
        .push(minutes(guard.least.0));
    let waited = fields.graph.whole_multiple(&waited_s, SECOND as f64);
    let allowed = allowed_wait(guard, usual, fields);
    let is_overdue = fields.graph.apply("Greater", &[&waited, &allowed]);
    let overdue = fields.graph.cast(&is_overdue, super::proto::DOUBLE);
    let classes_behind = classes_behind(guard, &overdue, fields);

    let graph = &mut fields.graph;
    let by_wait = graph.with("Div", &waited, -(MINUTE as f64));
    let value = graph.apply("Where", &[&is_overdue, &by_wait, score]);
    let value = graph.within_band(&value);
    let tiers_behind = graph.with("Mul", &classes_behind, 2.0);
    let tiers_behind = graph.apply("Add", &[&tiers_behind, &overdue]);
    let offset = graph.with("Mul", &tiers_behind, BAND);
    graph.apply("Sub", &[&value, &offset])
}

/// Returns the wait in milliseconds after which each job is overdue.
fn allowed_wait(guard: Guard, usual: Load, fields: &mut Fields) -> Wire {
    let mut wait = fields.graph.number(guard.least.0 as f64);
    if guard.reads_backlog() {
        let given = fields.holding(Content::Backlog).name.clone();
        let graph = &mut fields.graph;
        let in_millis = graph.whole_multiple(&given, MINUTE as f64);
        let default = graph.number(usual.peak_backlog.0 as f64);
        let backlog = graph.choose((&given, "GreaterOrEqual", 0.0), &in_millis, &default);
        let added = graph.with("Mul", &backlog, guard.backlog_factor);
        let sum = graph.apply("Add", &[&wait, &added]);
        wait = graph.with("Min", &sum, limits::TIME_SPAN as f64);
    }
    let whole_wait = fields.graph.apply("Floor", &[&wait]);
    if !guard.reads_capacity() {
        return whole_wait;
    }
    let given = fields.holding(Content::Capacity).name.clone();
    let tokens = fields.filled(Input::Tokens);
    let graph = &mut fields.graph;
    let default = graph.number(usual.capacity.into());
    let capacity = graph.choose((&given, "GreaterOrEqual", 1.0), &given, &default);
    let spared = graph.with("Mul", &wait, guard.width_discount.min(1.0));
    let per_token = graph.apply("Div", &[&spared, &capacity]);
    let per_token = graph.apply("Floor", &[&per_token]);
    let discount = graph.apply("Mul", &[&per_token, &tokens]);
    graph.apply("Sub", &[&whole_wait, &discount])
}

/// Returns, for each job, how many of the guard's classes rank behind the job's class.
fn classes_behind(guard: Guard, overdue: &Wire, fields: &mut Fields) -> Wire {
    let important = fields.read(Input::X as usize, Reading::Important);
    if guard.urgent_first {
        let sla = fields.filled(Input::Sla);
        let behind_important = fields.graph.with("Mul", &important, 2.0);
        return fields.graph.apply("Max", &[&behind_important, &sla]);
    }
    // This is the only step in which a job's priority depends on the other rows.
    let graph = &mut fields.graph;
    let difference = graph.apply("Sub", &[overdue, &important]);
    let is_overdue_other = graph.indicator("Greater", &difference, 0.0);
    let overdue_others = graph.sum_along(&is_overdue_other, 0);
    let includes_others = graph.indicator("Greater", &overdue_others, 0.0);
    graph.apply("Mul", &[&important, &includes_others])
}

impl Graph {
    pub fn rounded(&mut self, value: &Wire, rounding: f64) -> Wire {
        let shifted = self.with("Add", value, rounding);
        self.with("Sub", &shifted, rounding)
    }

    fn whole_multiple(&mut self, value: &Wire, factor: f64) -> Wire {
        let product = self.with("Mul", value, factor);
        self.apply("Round", &[&product])
    }

    fn within_band(&mut self, value: &Wire) -> Wire {
        let size = self.apply("Abs", &[value]);
        let finite = self.with("Min", &size, LARGEST_SCORE);
        let excess = self.with("Div", &finite, UNCHANGED_UP_TO);
        let logarithm = self.apply("Log", &[&excess]);
        let weighted = self.with("Mul", &logarithm, LOGARITHM_WEIGHT);
        let positive = self.with("Add", &weighted, UNCHANGED_UP_TO);
        let negative = self.apply("Neg", &[&positive]);
        let compressed = self.choose((value, "Less", 0.0), &negative, &positive);
        let known = self.choose((&size, "Greater", UNCHANGED_UP_TO), &compressed, value);
        let known = self.rounded(&known, ROUNDING);
        let last = self.number(LAST_IN_BAND);
        self.if_known(value, &known, &last)
    }
}
