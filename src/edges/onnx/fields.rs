//! Declares the inputs of an exported graph, and converts the raw fields that a caller passes into
//! the values that the model reads. Missing values are filled in by the rules of
//! `core/features/defaults.rs`.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::graph::{Graph, Wire};
use super::proto::Port;
use crate::core::features::{Extra, Input};
use crate::core::limits;
use crate::core::model::{Model, Reading};
use crate::core::workload::Level;
use crate::core::workload::time::{MINUTE, SECOND, seconds};

/// What the caller passes in one input of an exported file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Job(Input),
    /// An extra column that the user supplies.
    Column(Extra),
    Capacity,
    Backlog,
}

/// One input of an exported model.
#[derive(Debug, Clone)]
pub struct RawField {
    pub name: String,
    pub content: Content,
    /// The values at which the result of the trees or the guard changes.
    pub thresholds: Vec<f64>,
    /// Whether a missing value leaves the job with no score.
    pub refuses_gaps: bool,
}

/// The graph being built, with the inputs that have been added to it.
pub struct Fields<'m> {
    pub graph: Graph,
    /// The raw fields that the graph reads so far.
    pub raw: Vec<RawField>,
    model: &'m Model,
    /// The inputs whose missing values have already been filled in, so that this is done only once.
    filled: FxHashMap<usize, Wire>,
}

impl Content {
    pub fn meaning(&self) -> &'static str {
        match self {
            Self::Job(Input::X) => "importance, from 0 for the highest",
            Self::Job(Input::Y) => "a tie-break for x, from 0 for the highest",
            Self::Job(Input::Tokens) => "the job's tokens",
            Self::Job(Input::Quota) => "its AU's quota, in tokens",
            Self::Job(Input::Waiting) => "minutes waited, without any time that it has run",
            Self::Job(Input::Remaining) => "minutes left of its whole estimate, and at least 0",
            Self::Job(Input::Estimate) => "its whole estimate, in minutes",
            Self::Job(Input::Limit) => "its time limit in minutes, or else its whole estimate",
            Self::Job(Input::Submit) => "minutes from the first submission of all to its own",
            Self::Job(Input::Full) => "1 if its AU's running jobs fill the quota, else 0",
            Self::Job(Input::MayYieldOthers | Input::MayBeYielded | Input::Sla) => "1 or 0",
            Self::Column(Extra { levels: None, .. }) => "a number",
            Self::Column(_) => "a position among its levels, from 0",
            Self::Capacity => "the cluster's tokens",
            Self::Backlog => "the recent peak backlog, in minutes",
        }
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Job(input) if input.is_time()) || *self == Self::Backlog
    }

    /// For a categorical column, returns the value that each number stands for.
    pub fn levels(&self) -> Option<&[String]> {
        match self {
            Self::Column(extra) => extra.levels.as_deref(),
            _ => None,
        }
    }
}

impl<'m> Fields<'m> {
    pub fn new(model: &'m Model) -> Self {
        Self {
            graph: Graph::default(),
            raw: Vec::new(),
            model,
            filled: FxHashMap::default(),
        }
    }

    /// Returns the input that holds this content, and adds it to the graph on first use.
    pub fn holding(&mut self, content: Content) -> &mut RawField {
        let name = match &content {
            Content::Job(Input::Estimate) if self.model.reads(Input::Remaining) => "whole_estimate",
            Content::Job(input) => input.name(),
            Content::Column(extra) => &extra.column,
            Content::Capacity => "capacity",
            Content::Backlog => "backlog",
        }
        .to_owned();
        let known = self.raw.iter().position(|field| field.content == content);
        let at = known.unwrap_or_else(|| {
            self.graph
                .0
                .inputs
                .push(Port::column(&name, content.meaning()));
            self.raw.push(RawField {
                name,
                content,
                thresholds: Vec::new(),
                refuses_gaps: false,
            });
            self.raw.len() - 1
        });
        &mut self.raw[at]
    }

    /// Returns the raw field for a position in a job's inputs.
    pub fn field(&mut self, position: usize) -> &mut RawField {
        self.holding(match Input::ALL.get(position) {
            Some(&input) => Content::Job(input),
            None => Content::Column(self.model.extras()[position - Input::COUNT].clone()),
        })
    }

    /// Reads a time in minutes and converts it to seconds. A whole number of milliseconds is
    /// recovered exactly, so that two jobs that tie in a replay also tie here.
    fn seconds(&mut self, input: Input) -> Wire {
        let minutes = self.field(input as usize).name.clone();
        let graph = &mut self.graph;
        let millis = graph.with("Mul", &minutes, MINUTE as f64);
        let whole_millis = graph.apply("Round", &[&millis]);
        let rounded = graph.with("Div", &whole_millis, SECOND as f64);
        let undone = graph.with("Div", &rounded, 60.0);
        let is_exact = graph.apply("Equal", &[&undone, &minutes]);
        let unrounded = graph.with("Mul", &minutes, 60.0);
        graph.apply("Where", &[&is_exact, &rounded, &unrounded])
    }

    /// Whether the file has an input for this time, which can then substitute for another time that
    /// is missing.
    fn asks_for(&self, input: Input) -> bool {
        let stands_in_for_limit = input == Input::Estimate && !self.model.reads(Input::Remaining);
        self.model.reads(input) || stands_in_for_limit
    }

    fn filled_time(&mut self, input: Input) -> Wire {
        let mut time = self.graph.number(input.last_resort());
        for &source in input.substitutes().iter().rev().chain([&input]) {
            if source == input || self.asks_for(source) {
                let is_zero_given = source == input && input.can_be_zero();
                let comparison = if is_zero_given {
                    "GreaterOrEqual"
                } else {
                    "Greater"
                };
                let given = self.seconds(source);
                time = self.graph.choose((&given, comparison, 0.0), &given, &time);
            }
        }
        self.graph.with("Min", &time, seconds(limits::TIME_SPAN))
    }

    /// Returns an input with its default in place of a missing value.
    pub fn filled(&mut self, input: Input) -> Wire {
        if let Some(wire) = self.filled.get(&(input as usize)) {
            return wire.clone();
        }
        let raw = self.field(input as usize).name.clone();
        let wire = if input.is_time() {
            self.filled_time(input)
        } else if input.is_flag() {
            let size = self.graph.apply("Abs", &[&raw]);
            self.graph.indicator("Greater", &size, 0.0)
        } else {
            raw
        };
        self.filled.insert(input as usize, wire.clone());
        wire
    }

    /// Returns an input as the scorer receives it. Imported trees handle missing values themselves,
    /// so no defaults are filled in for them.
    fn input(&mut self, position: usize) -> Wire {
        match Input::ALL.get(position) {
            Some(&input) if !self.model.is_imported() => self.filled(input),
            Some(&input) if input.is_time() => self.seconds(input),
            _ => self.field(position).name.clone(),
        }
    }

    pub fn read(&mut self, position: usize, reading: Reading) -> Wire {
        let (input, graph) = (self.input(position), &mut self.graph);
        match reading {
            Reading::Plain => input,
            Reading::Minutes => graph.with("Div", &input, 60.0),
            Reading::Important => graph.indicator("LessOrEqual", &input, 1.0),
            Reading::Declared => {
                let missing = graph.number(Level::MISSING.0.into());
                graph.if_known(&input, &input, &missing)
            }
            Reading::Level => {
                let (group, missing) = (graph.with("Min", &input, 2.0), graph.number(3.0));
                graph.if_known(&input, &group, &missing)
            }
        }
    }
}
