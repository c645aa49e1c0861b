//! From the raw fields that a caller passes to a job's inputs. This is `edges/input/job_table.rs`,
//! as a graph.

use super::graph::{Graph, Wire};
use super::proto::Port;
use crate::core::features::{Extra, Input};
use crate::core::limits;
use crate::core::model::Reading;
use crate::core::workload::DEFAULT_ESTIMATE;
use crate::core::workload::time::seconds;

/// One input of an exported model.
#[derive(Debug, Clone)]
pub struct RawField {
    pub name: String,
    /// `None` for a column of the user's own.
    pub input: Option<Input>,
    /// For a category, the value that each number stands for.
    pub levels: Option<Vec<String>>,
    pub meaning: &'static str,
    /// Values at which the trees change their answer.
    pub thresholds: Vec<f64>,
}

pub struct Fields<'m> {
    pub graph: Graph,
    /// Those that have been read so far.
    pub raw: Vec<RawField>,
    extras: &'m [Extra],
    keeps_gaps: bool,
    reads_limit: bool,
}

fn meaning(input: Input) -> &'static str {
    match input {
        Input::X | Input::Y => "importance, from 0 for the highest",
        Input::Tokens => "the job's tokens",
        Input::Quota => "its AU's quota, in tokens",
        Input::Waiting => "minutes waited",
        Input::Remaining | Input::Estimate => "minutes that it is expected to run",
        Input::Limit => "its time limit, in minutes",
        Input::Submit => "minutes from the first submission of the queue",
        Input::MayYieldOthers | Input::MayBeYielded | Input::Full | Input::Sla => "1 or 0",
    }
}

impl<'m> Fields<'m> {
    pub fn new(extras: &'m [Extra], keeps_gaps: bool, reads_limit: bool) -> Self {
        Self {
            graph: Graph::default(),
            raw: Vec::new(),
            extras,
            keeps_gaps,
            reads_limit,
        }
    }

    /// The field behind a position in a job's inputs.
    pub fn field(&mut self, position: usize) -> &mut RawField {
        let input = Input::ALL.get(position).copied();
        let (name, levels, meaning) = match input {
            Some(input) => (input.name(), None, meaning(input)),
            None => match &self.extras[position - Input::COUNT] {
                Extra {
                    column,
                    levels: None,
                } => (column.as_str(), None, "a number"),
                Extra { column, levels } => (
                    column.as_str(),
                    levels.clone(),
                    "a position among its levels, from 0",
                ),
            },
        };
        let known = self
            .raw
            .iter()
            .position(|own| own.name == name && own.input.is_some() == input.is_some());
        let at = known.unwrap_or_else(|| {
            self.graph.0.inputs.push(Port::column(name, meaning));
            self.raw.push(RawField {
                name: name.into(),
                input,
                levels,
                meaning,
                thresholds: Vec::new(),
            });
            self.raw.len() - 1
        });
        &mut self.raw[at]
    }

    /// A time in seconds, or `default` unless it is above 0.
    fn time_or(&mut self, input: Input, default: &Wire) -> Wire {
        let minutes = self.field(input as usize).name.clone();
        let time = self.graph.with("Mul", &minutes, 60.0);
        let bounded = self.graph.with("Min", &time, seconds(limits::TIME_SPAN));
        self.graph
            .choose((&time, "Greater", 0.0), &bounded, default)
    }

    fn input(&mut self, position: usize) -> Wire {
        let raw = self.field(position).name.clone();
        let Some(&input) = Input::ALL.get(position) else {
            return raw;
        };
        match input {
            _ if self.keeps_gaps && input.is_time() => self.graph.with("Mul", &raw, 60.0),
            _ if self.keeps_gaps => raw,
            Input::X | Input::Y | Input::Tokens | Input::Quota => raw,
            Input::MayYieldOthers | Input::MayBeYielded | Input::Full | Input::Sla => {
                let size = self.graph.apply("Abs", &[&raw]);
                self.graph.indicator("Greater", &size, 0.0)
            }
            Input::Waiting | Input::Submit => {
                let none = self.graph.number(0.0);
                self.time_or(input, &none)
            }
            Input::Remaining | Input::Estimate => {
                let usual = self.graph.number(seconds(DEFAULT_ESTIMATE));
                let default = if self.reads_limit {
                    self.time_or(Input::Limit, &usual)
                } else {
                    usual
                };
                self.time_or(input, &default)
            }
            Input::Limit => {
                let estimate = self.input(Input::Estimate as usize);
                self.time_or(input, &estimate)
            }
        }
    }

    pub fn read(&mut self, position: usize, reading: Reading) -> Wire {
        let (input, graph) = (self.input(position), &mut self.graph);
        match reading {
            Reading::Plain => input,
            Reading::Minutes => graph.with("Div", &input, 60.0),
            Reading::Important => graph.indicator("LessOrEqual", &input, 1.0),
            Reading::Level => {
                let (group, missing) = (graph.with("Min", &input, 2.0), graph.number(3.0));
                graph.if_known(&input, &group, &missing)
            }
        }
    }
}
