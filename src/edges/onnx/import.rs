//! Imports an ONNX file as a model, for `ares import`. The graph is evaluated symbolically, until
//! its output is known as a weighted sum of tree ensembles.

use rustc_hash::FxHashMap;

use super::losses::{self, Suspicion};
use super::proto::{BOOL, DOUBLE, FLOAT, Graph, INT32, INT64, Node, Port};
use super::read_trees::{self, Column, Part};
use super::{PRODUCER, TREES};
use crate::core::error::{Error, Result, quoted, some_of};
use crate::core::limits;
use crate::core::message::Message;
use crate::core::model::{Model, Provenance, Scorer, Steering, Trees};
use crate::core::workload::DEFAULT_SEED;
use crate::edges::input::raw_schema;
use crate::edges::table::Source;

/// A feature takes two of a model's columns.
const MOST_FEATURES: usize = limits::MODEL_COLUMNS / 2;
/// The limit on the operators in a graph, and on the columns or ensembles that one operator reads.
const MOST_PARTS: usize = 5000;

#[derive(Clone, Default)]
pub struct ImportSettings {
    /// A table of jobs with the scores that the source model gives them.
    pub check: Option<Source>,
    /// The names of the features in the input columns. If this is empty, the names of the graph's
    /// inputs are used.
    pub features: Vec<String>,
    pub higher_is_urgent: bool,
}

pub struct Imported {
    pub model: Model,
    /// The number of rows on which the model was checked against its source.
    pub checked_rows: Option<usize>,
    pub warning: Option<String>,
}

/// A constant plus a weighted sum of ensembles. Each term is an ensemble's position and its weight.
#[derive(Clone, Default)]
struct Sum {
    base: f64,
    terms: Vec<(usize, f64)>,
}

/// The symbolic form of a value in the graph.
#[derive(Clone)]
enum Value {
    Numbers(Vec<f64>),
    Columns(Vec<Column>),
    Scores(Vec<Sum>),
}

impl Sum {
    fn times(mut self, factor: f64) -> Self {
        self.terms
            .iter_mut()
            .for_each(|(_, weight)| *weight *= factor);
        Self {
            base: self.base * factor,
            ..self
        }
    }

    fn of(sums: Vec<Self>) -> Self {
        Self {
            base: sums.iter().map(|sum| sum.base).sum(),
            terms: sums.into_iter().flat_map(|sum| sum.terms).collect(),
        }
    }
}

impl Value {
    fn size(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.len(),
            Self::Columns(columns) => columns.len(),
            Self::Scores(sums) => sums.iter().map(|sum| sum.terms.len().max(1)).sum(),
        }
    }

    /// Returns the value as a single score per job, if it is one.
    fn sum(&self) -> Option<Sum> {
        match self {
            Self::Numbers(numbers) if let [base] = numbers[..] => Some(Sum {
                base,
                terms: Vec::new(),
            }),
            Self::Scores(sums) if let [sum] = &sums[..] => Some(sum.clone()),
            _ => None,
        }
    }
}

/// Evaluates one operator symbolically. Returns `None` if the operator is not supported, or not
/// supported for these inputs.
fn evaluate<'g>(
    node: &'g Node,
    inputs: &[&Value],
    ensembles: &mut Vec<(&'g Node, Vec<Column>)>,
) -> Option<Value> {
    use Value::{Columns, Numbers, Scores};
    let int = |name| node.attribute(name).and_then(|attribute| attribute.int);
    let is_across = || int("axis").is_some_and(|axis| axis != 0);
    let one = |sum: Sum| Scores(vec![sum]);
    let total = || {
        inputs
            .iter()
            .map(|input| input.sum())
            .collect::<Option<_>>()
            .map(Sum::of)
    };
    Some(match (node.operator.as_str(), inputs) {
        ("Constant", []) => Numbers(node.attribute("value")?.tensor.as_ref()?.numbers()),
        ("Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze", [value, ..]) => {
            (*value).clone()
        }
        ("Cast", [value]) => match (value, i32::try_from(int("to")?).ok()?) {
            (Columns(columns), FLOAT) => Columns(
                columns
                    .iter()
                    .map(|&column| Column {
                        is_single: true,
                        ..column
                    })
                    .collect(),
            ),
            (_, FLOAT | DOUBLE) => (*value).clone(),
            _ => return None,
        },
        ("Concat", [Columns(_), ..]) if is_across() => {
            let each = inputs.iter().map(|input| {
                if let Columns(columns) = input {
                    Some(&columns[..])
                } else {
                    None
                }
            });
            Columns(each.collect::<Option<Vec<_>>>()?.concat())
        }
        ("Concat", _) => Scores(
            inputs
                .iter()
                .map(|input| input.sum())
                .collect::<Option<_>>()?,
        ),
        (operator @ ("Gather" | "ArrayFeatureExtractor"), [Columns(columns), Numbers(picked)])
            if operator != "Gather" || is_across() =>
        {
            let pick = |&at: &f64| columns.get(at as usize).copied().filter(|_| at >= 0.0);
            Columns(picked.iter().map(pick).collect::<Option<_>>()?)
        }
        ("Imputer", [Columns(columns)])
            if node.attribute("replaced_value_float")?.float?.is_nan() =>
        {
            let fills = node.numbers("imputed_value_floats");
            let fill = |(&column, &fill): (&Column, _)| Column {
                fill: column.fill.or(Some(fill)),
                ..column
            };
            Columns(columns.iter().zip(fills.iter().cycle()).map(fill).collect())
        }
        (TREES, [Columns(columns)]) => {
            ensembles.push((node, columns.clone()));
            one(Sum {
                base: node.numbers("base_values").iter().sum(),
                terms: vec![(ensembles.len() - 1, 1.0)],
            })
        }
        ("Add" | "Sum", _) => one(total()?),
        ("Mean", _) => one(total()?.times(1.0 / inputs.len() as f64)),
        ("ReduceSum", [Scores(sums), ..]) => one(Sum::of(sums.clone())),
        ("ReduceMean", [Scores(sums), ..]) => {
            one(Sum::of(sums.clone()).times(1.0 / sums.len() as f64))
        }
        ("Neg", [value]) => one(value.sum()?.times(-1.0)),
        ("Sub", [a, b]) => one(Sum::of(vec![a.sum()?, b.sum()?.times(-1.0)])),
        ("Mul", [value, Numbers(by)] | [Numbers(by), value]) if by.len() == 1 => {
            one(value.sum()?.times(by[0]))
        }
        ("Div", [value, Numbers(by)]) if by.len() == 1 => one(value.sum()?.times(1.0 / by[0])),
        _ => return None,
    })
}

fn unsupported(operator: &str) -> String {
    let advice = match operator {
        "TreeEnsembleClassifier" => "a priority is a number, so train a regressor",
        "TreeEnsemble" => "convert the model with ai.onnx.ml of opset 3 or lower",
        "Exp" | "Sigmoid" => "train with a plain objective, such as squared error",
        "Scaler" | "Normalizer" | "OneHotEncoder" | "LabelEncoder" => {
            "convert the trees alone, trained on plain numbers"
        }
        _ => {
            "only tree ensembles for regression on plain columns can be imported, and sums of them"
        }
    };
    format!(
        "the operator {} is not supported here; {advice}",
        quoted(operator)
    )
}

/// Works around onnxmltools 1.16, which divides the sum of a LightGBM random forest by 100
/// regardless of the number of trees. Returns the name of that constant and the correct divisor.
fn divisor_of_lightgbm_forest(graph: &Graph) -> Option<(&str, Value)> {
    let divisor = graph
        .constants
        .iter()
        .find(|constant| constant.name == "denominator" && constant.numbers() == [100.0])?;
    // With its option `split`, the converter spreads the trees over several operators.
    let ensembles = graph
        .nodes
        .iter()
        .filter(|node| node.operator == TREES && node.name.starts_with("Lgbm"));
    let count: usize = ensembles
        .map(|trees| trees.ints("nodes_treeids").chunk_by(|a, b| a == b).count())
        .sum();
    (count > 0).then(|| (&*divisor.name, Value::Numbers(vec![count as f64])))
}

/// Evaluates the graph, and returns the ensembles that its single output sums and the constant that
/// is added to them.
fn follow<'g>(
    graph: &'g Graph,
    mut values: FxHashMap<&'g str, Value>,
) -> Result<(Vec<Part<'g>>, f64), String> {
    let too_large = || format!("its graph has more than the limit of {MOST_PARTS} parts");
    if graph.nodes.len() > MOST_PARTS {
        return Err(too_large());
    }
    values.extend(
        graph
            .constants
            .iter()
            .map(|tensor| (tensor.name.as_str(), Value::Numbers(tensor.numbers()))),
    );
    values.extend(divisor_of_lightgbm_forest(graph));
    let mut ensembles = Vec::new();
    for node in &graph.nodes {
        let inputs = node
            .inputs
            .iter()
            .filter(|name| !name.is_empty())
            .map(|name| values.get(name.as_str()));
        let inputs: Vec<&Value> = inputs
            .collect::<Option<_>>()
            .ok_or("its graph uses a value that nothing gives")?;
        let is_small = inputs.iter().map(|input| input.size()).sum::<usize>() <= MOST_PARTS;
        let value = is_small
            .then(|| evaluate(node, &inputs, &mut ensembles))
            .flatten();
        let value = value.ok_or_else(|| unsupported(&node.operator))?;
        values.extend(node.outputs.first().map(|name| (name.as_str(), value)));
    }
    let output = if let [output] = &graph.outputs[..] {
        values.get(output.name.as_str())
    } else {
        None
    };
    let sum = output
        .and_then(Value::sum)
        .filter(|sum| !sum.terms.is_empty());
    let Sum { base, terms } =
        sum.ok_or("expected one output, with a tree ensemble's score for each row")?;
    let part = |(at, weight): (usize, f64)| Part {
        node: ensembles[at].0,
        columns: ensembles[at].1.clone(),
        weight,
        target: None,
    };
    Ok((terms.into_iter().map(part).collect(), base))
}

/// Returns whether the input is in single precision, and its number of columns if the file states
/// it.
fn form_of(input: &Port) -> Result<(bool, Option<usize>), String> {
    let tensor = input.kind.as_ref().and_then(|kind| kind.tensor.as_ref());
    let tensor =
        tensor.filter(|tensor| [FLOAT, DOUBLE, INT32, INT64, BOOL].contains(&tensor.element));
    let tensor = tensor.ok_or_else(|| {
        format!(
            "its input {} does not hold numbers; train on numeric codes",
            quoted(&input.name)
        )
    })?;
    let width = match tensor.shape.as_ref().map(|shape| &shape.dims[..]) {
        Some([_]) => Some(1),
        Some([_, across]) => across
            .size
            .and_then(|size| size.try_into().ok())
            .filter(|&size| size > 0),
        _ => None,
    };
    Ok((tensor.element == FLOAT, width))
}

/// Imports the model. A file that shows signs of having lost part of its source model is refused,
/// unless it passes a check against the source's scores.
pub fn import(source: &Source, settings: &ImportSettings) -> Result<Imported> {
    let fault = |problem: String| Error::in_file(source.name(), problem);
    let (file, graph) = &super::decode(source)?;
    if file.producer_name == PRODUCER {
        return Err(fault(
            "`ares export` wrote it, with more than trees in it; replay it as it is, or use the \
             model that it came from"
                .into(),
        ));
    }
    let is_constant = |input: &&Port| {
        graph
            .constants
            .iter()
            .any(|constant| constant.name == input.name)
    };
    let inputs: Vec<&Port> = graph
        .inputs
        .iter()
        .take(MOST_PARTS)
        .filter(|input| !is_constant(input))
        .collect();
    let (mut values, mut width) = (FxHashMap::default(), 0);
    for input in &inputs {
        let (is_single, stated_width) = form_of(input).map_err(fault)?;
        let default_width = if inputs.len() == 1 {
            settings.features.len().max(2)
        } else {
            1
        };
        let input_width = stated_width.unwrap_or(default_width);
        if input_width > MOST_FEATURES - width {
            return Err(fault(format!(
                "it has more than the limit of {MOST_FEATURES} features"
            )));
        }
        let columns = (width..width + input_width).map(|feature| Column {
            feature,
            is_single,
            fill: None,
        });
        values.insert(input.name.as_str(), Value::Columns(columns.collect()));
        width += input_width;
    }
    let (mut parts, base) = follow(graph, values).map_err(fault)?;

    let input_names: Vec<String> = inputs.iter().map(|input| input.name.clone()).collect();
    let names = if settings.features.is_empty() {
        &input_names
    } else {
        &settings.features
    };
    // A single input is usually called X whatever it holds, so that name says nothing about the
    // feature.
    if names.len() != width || (settings.features.is_empty() && input_names == ["X"]) {
        let (file, given) = (source.name(), settings.features.len());
        let problem = format!(
            "{file} takes {width} columns in {}, and %s names {given}; give it their fields or \
             headers in order, as in tokens,waiting,estimate",
            some_of(&input_names)
        );
        return Err(Error::usage(Message::after_input(problem, &["features"])));
    }
    let mut schema = raw_schema(names)?;
    let sign = if settings.higher_is_urgent { -1.0 } else { 1.0 };
    parts.iter_mut().for_each(|part| part.weight *= sign);
    let ensemble = read_trees::read(&parts, base * sign, &mut schema).map_err(fault)?;
    let mut trees = Trees::imported(schema, ensemble, None);
    losses::refuse_lost_gaps(file, &parts, &mut trees);
    let suspicion = losses::suspicion(file, &graph.name, &parts, &trees);
    let model = Model {
        scorer: Scorer::Trees(Box::new(trees)),
        steering: Steering::default(),
        provenance: Some(Provenance::new(
            source.fingerprint()?,
            0,
            false,
            DEFAULT_SEED,
        )),
    };
    let checked_rows = settings
        .check
        .as_ref()
        .map(|scored| losses::check(&model, scored, sign))
        .transpose()?;
    let warning = match suspicion.filter(|_| checked_rows.is_none()) {
        Some(Suspicion::Evident(problem)) => return Err(fault(problem)),
        Some(Suspicion::Possible(warning)) => Some(warning),
        None => None,
    };
    Ok(Imported {
        model,
        checked_rows,
        warning,
    })
}
