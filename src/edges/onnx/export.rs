//! A model as an ONNX file.

use std::path::Path;

use prost::Message;

use super::fields::{Fields, RawField};
use super::proto::{Entry, File, Node, Opset, Port};
use super::{ML, PRODUCER, formula, write_trees};
use crate::core::error::{Error, Result, quoted};
use crate::core::features::Input;
use crate::core::model::{Model, Rule, Scorer, Steering};
use crate::edges::output::Destination;

pub const OUTPUT: &str = "predicted_priority";
/// A protobuf message must stay below 2 GiB, and a node takes up to about 50 bytes.
const MOST_NODES: usize = 40_000_000;

pub struct Exported {
    pub bytes: Vec<u8>,
    pub inputs: Vec<RawField>,
    /// What the model sets and a score cannot carry: each a key of the metadata, and a sentence.
    pub left_out: Vec<(&'static str, String)>,
}

impl Exported {
    pub fn warning(&self) -> Option<String> {
        let sentences: Vec<&str> = self
            .left_out
            .iter()
            .map(|(_, sentence)| sentence.as_str())
            .collect();
        let text = "the file holds the score alone, and its metadata names what the caller must \
                    add to get the replayed schedule";
        (!sentences.is_empty()).then(|| format!("{text}: {}", sentences.join("; ")))
    }
}

/// Refuses a name that promises another format.
pub fn check_name(path: &Path) -> Result<()> {
    Destination::check_extension(path, "an ONNX model", &["onnx"])
}

fn left_out(
    Steering {
        guard,
        history,
        reserve,
        victims,
        fills,
        site,
        plan,
        ..
    }: &Steering,
) -> Vec<(&'static str, String)> {
    let all = [
        (
            "guard",
            guard.map(|guard| {
                format!("the guard, by which a job goes first once it has waited {guard}")
            }),
        ),
        (
            "estimates",
            history.as_ref().map(|_| {
                "estimates from history, by which `estimate` is learned from the owner's finished \
                 jobs"
                    .into()
            }),
        ),
        (
            "backfilling",
            reserve.map(|_| "backfilling on those estimates".into()),
        ),
        (
            "victims",
            victims.map(|_| "the choice of whom to yield".into()),
        ),
        ("fill", fills.then(|| "starting jobs between rounds".into())),
        (
            "site_factor",
            site.as_ref().map(|site| {
                format!(
                    "Slurm's site factor, which is {} at a score of {}, falling to 0 at {}",
                    site.range, site.scores.0, site.scores.1
                )
            }),
        ),
        (
            "plan",
            plan.map(|_| {
                "the order `plan`, without which the score only ranks jobs by area".into()
            }),
        ),
    ];
    all.into_iter()
        .filter_map(|(key, sentence)| Some((key, sentence?)))
        .collect()
}

fn metadata(model: &Model, inputs: &[RawField], left_out: &[(&str, String)]) -> Vec<Entry> {
    let fixed = [
        ("order", "the lowest score goes first"),
        ("units", "times are in minutes, and NaN is missing"),
    ];
    let levels = inputs.iter().filter_map(|field| {
        Some((
            format!("levels.{}", field.name),
            serde_json::to_string(field.levels.as_ref()?).ok()?,
        ))
    });
    let entries = (fixed
        .into_iter()
        .map(|(key, value)| (key.to_owned(), value.to_owned())))
    .chain(model.formula().map(|formula| ("formula".into(), formula)))
    .chain(levels)
    .chain(
        left_out
            .iter()
            .map(|(key, sentence)| (format!("left_out.{key}"), sentence.clone())),
    );
    entries
        .map(|(key, value)| Entry {
            key: format!("{PRODUCER}.{key}"),
            value,
        })
        .collect()
}

pub fn export(model: &Model) -> Result<Exported> {
    let mut fields = Fields::new(
        model.extras(),
        model.is_imported(),
        model.reads(Input::Limit),
    );
    let score = match &model.scorer {
        Scorer::Trees(trees) if trees.ensemble.node_count() > MOST_NODES => {
            let problem = format!(
                "the model has more than the {MOST_NODES} nodes that an ONNX file can hold; train \
                 it with a larger %s"
            );
            return Err(Error::setting(problem, &["min-leaf"]));
        }
        Scorer::Trees(trees) => write_trees::write(trees, &mut fields),
        Scorer::Rule(rule) => formula::write(rule, &mut fields)?,
        Scorer::Linear(score) => formula::write(
            &Rule::of_formula(&score.to_string()).map_err(Error::Unsuitable)?,
            &mut fields,
        )?,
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
        inputs: vec![score],
        outputs,
        operator,
        ..Node::default()
    });
    (graph.name, graph.outputs) = (
        "priority".into(),
        vec![Port::column(OUTPUT, "lower is more urgent")],
    );
    let left_out = left_out(&model.steering);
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
        metadata: metadata(model, &inputs, &left_out),
    };
    Ok(Exported {
        bytes: file.encode_to_vec(),
        inputs,
        left_out,
    })
}
