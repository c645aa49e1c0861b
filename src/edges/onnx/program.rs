//! A small interpreter that runs the graph of an exported file in a replay. It implements only the
//! operators that the export writes, with the meaning that ONNX gives them. It knows nothing about
//! the model that the graph was made from.

use rustc_hash::FxHashMap;

use super::TREES;
use super::proto::{DOUBLE, FLOAT, Graph, Node};
use super::read_trees::{self, Column, Part};
use crate::core::error::quoted;
use crate::core::features::{Direction, Encoding, Feature, Origin, Schema};
use crate::core::learn::Ensemble;
use crate::core::limits;

/// Even the longest formula needs far fewer steps than this.
const MOST_STEPS: usize = 50_000;
/// The export sums its trees in this many parts.
const MOST_TARGETS: i64 = 2;

/// The position of the step that produces a column.
type Slot = usize;

/// Each operation produces one column, which has either a value for each job or a single value for
/// all jobs. A comparison gives 1 for true and 0 for false.
#[derive(Debug)]
enum Operation {
    Input(usize),
    Number(f64),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    Where,
    SumOverJobs,
    Trees(Box<(Schema, Ensemble)>),
}

#[derive(Debug)]
struct Step {
    operation: Operation,
    arguments: Vec<Slot>,
    /// The last step that reads this step's column. The column is freed after that.
    last_reader: Slot,
}

#[derive(Debug, Default)]
pub struct Program {
    steps: Vec<Step>,
    output: Slot,
}

fn unary(operator: &str) -> Option<fn(f64) -> f64> {
    Some(match operator {
        "Identity" => std::convert::identity,
        "Neg" => std::ops::Neg::neg,
        "Abs" => f64::abs,
        "Ceil" => f64::ceil,
        "Floor" => f64::floor,
        "Round" => f64::round_ties_even,
        "Sqrt" => f64::sqrt,
        "Exp" => f64::exp,
        "Log" => f64::ln,
        "Sin" => f64::sin,
        "Cos" => f64::cos,
        "Tanh" => f64::tanh,
        "Asin" => f64::asin,
        "Acos" => f64::acos,
        "Atan" => f64::atan,
        _ => return None,
    })
}

fn binary(operator: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match operator {
        "Add" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| a * b,
        "Div" => |a, b| a / b,
        "Pow" => f64::powf,
        "Min" => |a, b| if a < b || a.is_nan() { a } else { b },
        "Max" => |a, b| if a > b || a.is_nan() { a } else { b },
        "Equal" => |a, b| f64::from(a == b),
        "Less" => |a, b| f64::from(a < b),
        "LessOrEqual" => |a, b| f64::from(a <= b),
        "Greater" => |a, b| f64::from(a > b),
        "GreaterOrEqual" => |a, b| f64::from(a >= b),
        _ => return None,
    })
}

fn single(value: f64) -> f64 {
    f64::from(value as f32)
}

/// Builds the operation for one target of a tree ensemble that has `width` input columns.
fn trees(node: &Node, target: i64, width: usize) -> Result<Operation, String> {
    // The columns take the place of a job's inputs, so they are numbered in the same way.
    let feature = |column| Feature::new("", Origin::at(column), Encoding::Gapped, Direction::Free);
    let mut schema = Schema {
        features: (0..width).map(feature).collect(),
        extras: Vec::new(),
    };
    let columns = (0..width).map(|feature| Column {
        feature,
        is_single: false,
        fill: None,
    });
    let part = Part {
        node,
        columns: columns.collect(),
        weight: 1.0,
        target: Some(target),
    };
    let base = node.numbers("base_values").get(target as usize).copied();
    let ensemble = read_trees::read(&[part], base.unwrap_or(0.0), &mut schema)?;
    Ok(Operation::Trees(Box::new((schema, ensemble))))
}

impl Program {
    pub fn compile(graph: &Graph) -> Result<Self, String> {
        let mut program = Self::default();
        // Each named value maps to the slots of its columns.
        let mut values: FxHashMap<&str, Vec<Slot>> = FxHashMap::default();
        for (at, input) in graph.inputs.iter().enumerate() {
            values.insert(&input.name, vec![program.push(Operation::Input(at), &[])?]);
        }
        for constant in &graph.constants {
            if let [number] = constant.numbers()[..] {
                values.insert(
                    &constant.name,
                    vec![program.push(Operation::Number(number), &[])?],
                );
            }
        }
        for node in &graph.nodes {
            let inputs = node
                .inputs
                .iter()
                .map(|name| values.get(name.as_str()).map(Vec::as_slice));
            let inputs: Vec<&[Slot]> = inputs
                .collect::<Option<_>>()
                .ok_or("its graph uses a value that nothing gives")?;
            let columns = program.add(node, &inputs)?;
            values.extend(node.outputs.first().map(|name| (name.as_str(), columns)));
        }
        let output = graph
            .outputs
            .first()
            .and_then(|port| values.get(port.name.as_str()));
        let Some(&[output]) = output.map(Vec::as_slice) else {
            return Err("its graph gives no column of scores".into());
        };
        (program.output, program.steps[output].last_reader) = (output, usize::MAX);
        Ok(program)
    }

    fn push(&mut self, operation: Operation, arguments: &[Slot]) -> Result<Slot, String> {
        let slot = self.steps.len();
        if slot == MOST_STEPS {
            return Err(format!(
                "its graph has more than the limit of {MOST_STEPS} steps"
            ));
        }
        for &argument in arguments {
            self.steps[argument].last_reader = slot;
        }
        self.steps.push(Step {
            operation,
            arguments: arguments.into(),
            last_reader: slot,
        });
        Ok(slot)
    }

    fn number_in(&self, slot: Slot) -> Option<f64> {
        match self.steps[slot].operation {
            Operation::Number(number) => Some(number),
            _ => None,
        }
    }

    /// Adds the steps of one node, and returns the columns of its result.
    fn add(&mut self, node: &Node, inputs: &[&[Slot]]) -> Result<Vec<Slot>, String> {
        let operator = node.operator.as_str();
        let whole = |name| node.attribute(name).and_then(|attribute| attribute.int);
        let width: usize = inputs.iter().map(|columns| columns.len()).sum();
        let slot = match (operator, inputs) {
            (_, [[a]]) if let Some(function) = unary(operator) => {
                self.push(Operation::Unary(function), &[*a])?
            }
            (_, [[a], [b]]) if let Some(function) = binary(operator) => {
                self.push(Operation::Binary(function), &[*a, *b])?
            }
            ("Where", [[condition], [a], [b]]) => {
                self.push(Operation::Where, &[*condition, *a, *b])?
            }
            ("Cast", [columns]) if whole("to") == Some(DOUBLE.into()) => {
                return Ok(columns.to_vec());
            }
            ("Cast", [[a]]) if whole("to") == Some(FLOAT.into()) => {
                self.push(Operation::Unary(single), &[*a])?
            }
            ("Concat", _) if whole("axis") == Some(1) && width <= limits::MODEL_COLUMNS => {
                return Ok(inputs.concat());
            }
            ("ReduceSum", [[a], [axis]]) if self.number_in(*axis) == Some(0.0) => {
                self.push(Operation::SumOverJobs, &[*a])?
            }
            ("ReduceSum", [[first, rest @ ..], [axis]]) if self.number_in(*axis) == Some(1.0) => {
                rest.iter().try_fold(*first, |sum, &next| {
                    self.push(Operation::Binary(|a, b| a + b), &[sum, next])
                })?
            }
            (TREES, [columns]) if let Some(targets @ 1..=MOST_TARGETS) = whole("n_targets") => {
                let sum_of = |target| self.push(trees(node, target, width)?, columns);
                return (0..targets).map(sum_of).collect();
            }
            _ => {
                return Err(format!(
                    "`ares export` does not write the operator {} in this form",
                    quoted(operator)
                ));
            }
        };
        Ok(vec![slot])
    }

    /// Returns the output for this number of `jobs`. `input` supplies the graph's input at a given
    /// position.
    pub fn run(&self, jobs: usize, input: impl Fn(usize) -> Vec<f64>) -> Vec<f64> {
        let mut columns: Vec<Vec<f64>> = Vec::with_capacity(self.steps.len());
        for (slot, step) in self.steps.iter().enumerate() {
            let Step {
                operation,
                arguments,
                ..
            } = step;
            let argument = |at: usize| columns[arguments[at]].as_slice();
            // A column with a single value has that value for every job.
            let cell = |column: &[f64], job: usize| column[job.min(column.len() - 1)];
            let rows = 0..arguments
                .iter()
                .map(|&other| columns[other].len())
                .max()
                .unwrap_or(0);
            let column = match operation {
                Operation::Input(at) => input(*at),
                Operation::Number(number) => vec![*number],
                Operation::Unary(function) => argument(0).iter().map(|&a| function(a)).collect(),
                Operation::Binary(function) => {
                    let (a, b) = (argument(0), argument(1));
                    rows.map(|job| function(cell(a, job), cell(b, job)))
                        .collect()
                }
                Operation::Where => {
                    let (condition, a, b) = (argument(0), argument(1), argument(2));
                    rows.map(|job| cell(if cell(condition, job) == 0.0 { b } else { a }, job))
                        .collect()
                }
                Operation::SumOverJobs => vec![argument(0).iter().sum()],
                Operation::Trees(trees) => {
                    let (schema, ensemble) = &**trees;
                    let (mut values, mut encoded) = (Vec::new(), vec![0.0; schema.width()]);
                    let sum_of = |job| {
                        values.clear();
                        values.extend(arguments.iter().map(|&other| cell(&columns[other], job)));
                        schema.encode(&values, &mut encoded);
                        single(ensemble.predict_row(&encoded))
                    };
                    rows.map(sum_of).collect()
                }
            };
            columns.push(column);
            for &other in arguments
                .iter()
                .filter(|&&other| self.steps[other].last_reader == slot)
            {
                columns[other] = Vec::new();
            }
        }
        let mut output = columns.swap_remove(self.output);
        output.resize(jobs, output[0]);
        output
    }
}
