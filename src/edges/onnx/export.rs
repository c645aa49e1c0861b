//! Exports a model as an ONNX file, for `ares export`. The graph computes each job's priority from
//! its raw fields, and the metadata describes the policy so that the file can be replayed.

use std::path::Path;

use prost::Message;

use serde::{Deserialize, Serialize};

use super::fields::{Content, Fields, RawField};
use super::proto::{Entry, File, Node, Opset, Port};
use super::{ML, PRODUCER, formula, guard, write_trees};
use crate::core::error::{Error, Result, quoted};
use crate::core::model::{Model, Provenance, Rule, Scorer, Steering};
use crate::edges::output::Destination;

pub const OUTPUT: &str = "predicted_priority";
/// A protobuf message must stay below 2 GiB, and a node takes up to about 50 bytes.
const MOST_NODES: usize = 40_000_000;

pub struct Exported {
    pub bytes: Vec<u8>,
    pub inputs: Vec<RawField>,
}

/// What a replay of the file needs in addition to its graph. It is stored as JSON in the metadata.
#[derive(Serialize, Deserialize)]
pub(super) struct Description {
    /// What each of the graph's inputs holds.
    pub inputs: Vec<Content>,
    pub steering: Steering,
    pub provenance: Option<Provenance>,
}

impl Description {
    pub const KEY: &str = "policy";
}

/// Refuses a file name whose extension belongs to another format.
pub fn check_name(path: &Path) -> Result<()> {
    Destination::check_extension(path, "an ONNX model", &["onnx"])
}

/// Refuses a model that needs more than a score, because the exported file would not be the policy
/// that was evaluated.
pub(super) fn require_score(steering: &Steering) -> Result<()> {
    let needed = steering.needs_besides_a_score();
    if needed.is_empty() {
        return Ok(());
    }
    let command = match steering.site {
        Some(_) => "advise",
        None => "serve",
    };
    Err(Error::Unsuitable(format!(
        "this model needs {}, which a score cannot carry, so the file would not be the policy \
         that was judged. Either learn a model that can be exported with `ares tune --for onnx`, \
         or run this one whole with `ares {command}`",
        needed.join(" and ")
    )))
}

fn metadata(model: &Model, inputs: &[RawField]) -> Vec<Entry> {
    let description = Description {
        inputs: inputs.iter().map(|field| field.content.clone()).collect(),
        steering: model.steering.clone(),
        provenance: model.provenance.clone(),
    };
    let mut entries: Vec<(String, String)> = vec![
        ("order".into(), "the lowest score goes first".into()),
        (
            "units".into(),
            "times are in minutes, and NaN is missing".into(),
        ),
        (
            Description::KEY.into(),
            serde_json::json!(description).to_string(),
        ),
    ];
    entries.extend(model.formula().map(|formula| ("formula".into(), formula)));
    for field in inputs {
        let levels = field
            .content
            .levels()
            .map(|levels| serde_json::json!(levels).to_string());
        entries.extend(levels.map(|levels| (format!("levels.{}", field.name), levels)));
    }
    let entry = |(key, value)| Entry {
        key: format!("{PRODUCER}.{key}"),
        value,
    };
    entries.into_iter().map(entry).collect()
}

pub fn export(model: &Model) -> Result<Exported> {
    require_score(&model.steering)?;
    let mut fields = Fields::new(model);
    let score = match &model.scorer {
        Scorer::Trees(trees) if trees.ensemble.node_count() > MOST_NODES => {
            let problem = format!(
                "the model has more than the {MOST_NODES} nodes that an ONNX file can hold; train \
                 it with a larger %s"
            );
            return Err(Error::setting(problem, &["min-leaf"]));
        }
        Scorer::Trees(trees) => write_trees::write(trees, &mut fields)?,
        Scorer::Rule(rule) => formula::write(rule, &mut fields)?,
        Scorer::Linear(score) => formula::write(
            &Rule::of_formula(&score.exact_formula()).map_err(Error::Unsuitable)?,
            &mut fields,
        )?,
    };
    let priority = match model.steering.guard {
        Some(model_guard) => guard::write(model_guard, model.usual_load(), &score, &mut fields),
        None => match model.rounding() {
            Some(rounding) => fields.graph.rounded(&score, rounding),
            None => score,
        },
    };
    let (mut graph, inputs) = (fields.graph.0, fields.raw);
    if inputs.is_empty() {
        return Err(Error::Unsuitable(
            "the formula reads nothing of a job, so there is nothing to export".into(),
        ));
    }
    let is_taken =
        |name: &str| name == OUTPUT || inputs.iter().filter(|other| other.name == name).count() > 1;
    if let Some(field) = inputs.iter().find(|field| is_taken(&field.name)) {
        let name = quoted(&field.name);
        return Err(Error::Unsuitable(format!(
            "the column {name} has a name that the file needs for another value; rename it"
        )));
    }
    let (operator, outputs) = ("Identity".into(), vec![OUTPUT.into()]);
    graph.nodes.push(Node {
        inputs: vec![priority],
        outputs,
        operator,
        ..Node::default()
    });
    (graph.name, graph.outputs) = (
        "priority".into(),
        vec![Port::column(OUTPUT, "lower is more urgent")],
    );
    let file = File {
        ir_version: 8,
        producer_name: PRODUCER.into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        doc: "The priority of a waiting job. The lowest goes first.".into(),
        graph: Some(graph),
        opsets: [("", 16), (ML, 3)]
            .map(|(domain, version)| Opset {
                domain: Some(domain.into()),
                version,
            })
            .into(),
        metadata: metadata(model, &inputs),
    };
    Ok(Exported {
        bytes: file.encode_to_vec(),
        inputs,
    })
}
