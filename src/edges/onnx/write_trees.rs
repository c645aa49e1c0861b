//! Writes a tree ensemble as an ONNX graph, for `export`. The thresholds are converted back from
//! encoded to raw values, so that rounding in a runtime's logarithm cannot move a value across a
//! threshold.

use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::fields::Fields;
use super::graph::Wire;
use super::proto::{Attribute, DOUBLE};
use super::{ML, TREES};
use crate::core::error::{Error, Result};
use crate::core::features::{Feature, Input, Origin};
use crate::core::learn::{Ensemble, Node};
use crate::core::model::{Aging, Reading, Trees};
use crate::core::stats::last_where;
use crate::core::workload::time::{HOUR, seconds};

/// One input column of the trees, as it appears in the graph.
struct Column {
    wire: Wire,
    /// The threshold to use in the graph, keyed by the bits of the threshold in the trees.
    thresholds: FxHashMap<u64, f64>,
    /// The encoded value that the trees get for NaN.
    missing: f64,
}

fn value_of(origin: Origin, fields: &mut Fields) -> Wire {
    let input = fields.read(
        origin.position(),
        if origin.is_level() {
            Reading::Level
        } else {
            Reading::Plain
        },
    );
    if origin.scale() == 1.0 {
        input
    } else {
        fields.graph.with("Div", &input, origin.scale())
    }
}

fn add_columns(
    feature: &Feature,
    ensemble: &Ensemble,
    fields: &mut Fields,
    columns: &mut Vec<Column>,
) {
    let mut value = value_of(feature.origin, fields);
    if let Some(divisor) = feature.divisor {
        let divisor = value_of(divisor, fields);
        let ratio = fields.graph.apply("Div", &[&value, &divisor]);
        value = fields.graph.choose((&value, "Equal", 0.0), &value, &ratio);
    }
    for offset in 0..feature.width() {
        let marked = feature.marked_by(offset);
        let raw = |limit: f64| {
            if marked.is_some() {
                limit
            } else {
                last_where(|value| feature.encoded(value) <= limit)
            }
        };
        let thresholds: FxHashMap<u64, f64> = ensemble
            .thresholds(columns.len())
            .into_iter()
            .map(|limit| (limit.to_bits(), raw(limit)))
            .collect();
        if feature.divisor.is_none() {
            let field = fields.field(feature.origin.position());
            let unit = if field.content.is_time() {
                feature.origin.scale() / 60.0
            } else {
                1.0
            };
            field.thresholds.extend(
                thresholds
                    .values()
                    .map(|limit| marked.unwrap_or(limit * unit)),
            );
        }
        let wire = marked.map_or(value.clone(), |marked| {
            fields.graph.indicator("Equal", &value, marked)
        });
        columns.push(Column {
            wire,
            thresholds,
            missing: feature.column(offset, f64::NAN),
        });
    }
}

/// Splits each leaf value into two parts that are summed separately. The tree operator returns
/// single precision, in which close scores would tie. The first part is a whole number of steps,
/// whose sum is exact in single precision, and the second is the remainder.
fn leaf_parts(trees: &[&[Node]], share: f64) -> Vec<Vec<f64>> {
    let leaves = |tree: &&[Node]| {
        tree.iter()
            .filter(|node| node.is_leaf())
            .map(|leaf| leaf.value * share)
            .collect()
    };
    let leaves: Vec<Vec<f64>> = trees.iter().map(leaves).collect();
    let bound: f64 = leaves
        .iter()
        .map(|tree| {
            tree.iter()
                .fold(0.0, |most: f64, leaf| most.max(leaf.abs()))
        })
        .sum();
    let leaves = leaves.concat();
    let step = (bound.max(1e-20).log2().ceil() - 22.0).exp2();
    let (steps, rest) = leaves
        .iter()
        .map(|leaf| (leaf - leaf % step, leaf % step))
        .unzip();
    vec![steps, rest]
}

fn attributes(ensemble: &Ensemble, columns: &[Column]) -> Vec<Attribute> {
    let (nodes, roots, base) = ensemble.parts();
    let ends = roots
        .iter()
        .skip(1)
        .map(|&root| root as usize)
        .chain([nodes.len()]);
    let trees: Vec<&[Node]> = roots
        .iter()
        .zip(ends)
        .map(|(&root, end)| &nodes[root as usize..end])
        .collect();
    // This iterates over every node, with the number of its tree and its position in that tree.
    let all_nodes = || {
        (0..)
            .zip(&trees)
            .flat_map(|(tree, nodes)| (0..).zip(*nodes).map(move |(at, node)| (tree, at, node)))
    };
    let of_splits = |name, of: &dyn Fn(&Node, i64) -> i64| {
        let each = all_nodes().map(|(tree, _, node)| {
            if node.is_leaf() {
                0
            } else {
                of(node, roots[tree as usize].into())
            }
        });
        Attribute::ints(name, each.collect())
    };
    let column = |split: &Node| &columns[split.slot() - 1];
    let threshold = |node: &Node| {
        if node.is_leaf() {
            0.0
        } else {
            column(node).thresholds[&node.value.to_bits()]
        }
    };
    let mode = |node: &Node| {
        Bytes::from_static(if node.is_leaf() {
            b"LEAF"
        } else {
            b"BRANCH_LEQ"
        })
    };
    let tree_weight = if base.is_some() {
        1.0
    } else {
        1.0 / trees.len() as f64
    };
    let parts = leaf_parts(&trees, tree_weight);
    let targets = || {
        all_nodes()
            .filter(|(.., node)| node.is_leaf())
            .enumerate()
            .flat_map(|(leaf, (tree, at, _))| {
                (0..)
                    .zip(&parts)
                    .map(move |(part, weights)| (tree, at, part, weights[leaf]))
            })
    };
    vec![
        Attribute::whole("n_targets", parts.len() as i64),
        Attribute::ints(
            "nodes_treeids",
            all_nodes().map(|(tree, ..)| tree).collect(),
        ),
        Attribute::ints("nodes_nodeids", all_nodes().map(|(_, at, _)| at).collect()),
        Attribute::texts("nodes_modes", nodes.iter().map(mode).collect()),
        Attribute::doubles(
            "nodes_values_as_tensor",
            nodes.iter().map(threshold).collect(),
        ),
        of_splits("nodes_featureids", &|split, _| split.slot() as i64 - 1),
        of_splits("nodes_truenodeids", &|split, root| {
            i64::from(split.left) - root
        }),
        of_splits("nodes_falsenodeids", &|split, root| {
            i64::from(split.left) - root + 1
        }),
        of_splits("nodes_missing_value_tracks_true", &|split, _| {
            (column(split).missing <= split.value).into()
        }),
        Attribute::ints("target_treeids", targets().map(|(tree, ..)| tree).collect()),
        Attribute::ints("target_nodeids", targets().map(|(_, at, ..)| at).collect()),
        Attribute::ints(
            "target_ids",
            targets().map(|(_, _, part, _)| part).collect(),
        ),
        Attribute::doubles(
            "target_weights_as_tensor",
            targets().map(|(.., weight)| weight).collect(),
        ),
    ]
}

pub fn write(
    Trees {
        schema,
        ensemble,
        link,
        aging,
        ..
    }: &Trees,
    fields: &mut Fields,
) -> Result<Wire> {
    let mut columns = Vec::new();
    schema
        .features
        .iter()
        .for_each(|feature| add_columns(feature, ensemble, fields, &mut columns));
    let graph = &mut fields.graph;
    let wires = Vec::from_iter(columns.iter().map(|column| &column.wire));
    let matrix = graph.node("", "Concat", &wires, vec![Attribute::whole("axis", 1)]);
    let parts = graph.node(ML, TREES, &[&matrix], attributes(ensemble, &columns));
    let parts = graph.cast(&parts, DOUBLE);
    let sum = graph.sum_along(&parts, 1);
    let mut score = graph.with("Add", &sum, ensemble.parts().2.unwrap_or(0.0));
    if let Some(link) = link {
        let formula = link.formula().map_err(Error::Unsuitable)?;
        score = graph.syntax(formula.syntax().0.root(), &[score])?;
    }
    for feature in schema
        .features
        .iter()
        .filter(|feature| feature.refuses_gaps)
    {
        let field = fields.field(feature.origin.position());
        field.refuses_gaps = true;
        let given = field.name.clone();
        score = fields.graph.if_known(&given, &score, &given);
    }
    let Some(Aging {
        after,
        points_per_hour,
    }) = *aging
    else {
        return Ok(score);
    };
    let (waited, graph) = (fields.filled(Input::Waiting), &mut fields.graph);
    let past = graph.with("Sub", &waited, seconds(after.0));
    let past = graph.with("Max", &past, 0.0);
    let aged = graph.with("Mul", &past, points_per_hour / seconds(HOUR));
    Ok(graph.apply("Sub", &[&score, &aged]))
}
