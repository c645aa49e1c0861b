//! Converts ONNX tree ensembles into an Ares `Ensemble`, in which every split is `value <=
//! threshold` in double precision. Both `import` and `program` use it.

use rustc_hash::FxHashMap;

use super::proto;
use crate::core::error::quoted;
use crate::core::features::{LARGEST, ONLY_MISSING, Schema};
use crate::core::learn::{Ensemble, Node};
use crate::core::limits;
use crate::core::stats::last_passing;

const DAMAGED: &str = "its trees are damaged: their nodes do not fit together";

/// A branch that several splits share is copied for each of them. The result may have this many
/// nodes, plus four times the number in the file.
const COPIES: usize = 4_000_000;

/// Describes one input column of an ensemble.
#[derive(Clone, Copy)]
pub struct Column {
    pub feature: usize,
    /// Whether the value is first rounded to single precision.
    pub is_single: bool,
    /// The value that replaces NaN.
    pub fill: Option<f64>,
}

/// One ensemble in a weighted sum of ensembles.
pub struct Part<'g> {
    pub node: &'g proto::Node,
    pub columns: Vec<Column>,
    pub weight: f64,
    /// Which of the ensemble's targets to read. If this is `None`, the ensemble must have only one.
    pub target: Option<i64>,
}

/// A node whose children are positions in the file's list.
#[derive(Clone, Copy)]
enum Branch {
    Leaf(f64),
    /// `column` is an offset within the feature's columns. The first child takes values up to the
    /// threshold.
    Split {
        feature: usize,
        column: usize,
        threshold: f64,
        children: [usize; 2],
    },
}

/// Converts splits, and adds the category codes that they test to the schema.
struct Splits<'s> {
    schema: &'s mut Schema,
    /// A cache of the greatest value on the low side of a test. The key is the threshold's bits,
    /// whether the test is strict, and whether it is in single precision.
    boundaries: FxHashMap<(u64, bool, bool), f64>,
}

impl Splits<'_> {
    /// Converts one split. A job goes to `yes` if the test is true, and to `no` otherwise. An
    /// equality test may need a second split for missing values, and then adds a node to
    /// `branches`.
    fn add(
        &mut self,
        Column {
            feature,
            is_single,
            fill,
        }: Column,
        (mode, limit, missing_is_true): (&[u8], f64, bool),
        [yes, no]: [usize; 2],
        branches: &mut Vec<Branch>,
    ) -> Result<Branch, String> {
        let missing = if missing_is_true || mode == b"BRANCH_NEQ" {
            yes
        } else {
            no
        };
        let (is_strict, children) = match mode {
            b"BRANCH_LEQ" => (false, [yes, no]),
            b"BRANCH_LT" => (true, [yes, no]),
            b"BRANCH_GT" => (false, [no, yes]),
            b"BRANCH_GTE" => (true, [no, yes]),
            b"BRANCH_EQ" | b"BRANCH_NEQ" => {
                let children = if mode == b"BRANCH_EQ" {
                    [no, yes]
                } else {
                    [yes, no]
                };
                let codes = &mut self.schema.features[feature].codes;
                if !codes.contains(&limit)
                    && limit.is_finite()
                    && codes.len() < limits::MODEL_COLUMNS
                {
                    codes.push(limit);
                }
                let code = codes
                    .iter()
                    .position(|&code| code == limit)
                    .ok_or_else(too_wide)?;
                let test = Branch::Split {
                    feature,
                    column: 2 + code,
                    threshold: 0.5,
                    children,
                };
                if fill.map_or(missing, |fill| children[usize::from(fill == limit)]) == children[0]
                {
                    return Ok(test);
                }
                branches.push(test);
                return Ok(Branch::Split {
                    feature,
                    column: 0,
                    threshold: ONLY_MISSING,
                    children: [children[1], branches.len() - 1],
                });
            }
            _ => {
                return Err(format!(
                    "the comparison {} is not supported",
                    quoted(&String::from_utf8_lossy(mode))
                ));
            }
        };
        let threshold = *self
            .boundaries
            .entry((limit.to_bits(), is_strict, is_single))
            .or_insert_with(|| {
                last_passing(limit, is_strict, is_single).clamp(ONLY_MISSING, LARGEST)
            });
        let goes_high = fill.map_or(missing != children[0], |fill| fill > threshold);
        Ok(Branch::Split {
            feature,
            column: goes_high.into(),
            threshold,
            children,
        })
    }
}

fn too_wide() -> String {
    format!(
        "its features and their categories need more than the limit of {} columns",
        limits::MODEL_COLUMNS
    )
}

/// Returns whether the ensemble averages its trees. An ensemble that is neither a plain sum nor a
/// mean is an error.
fn is_mean(node: &proto::Node, target: Option<i64>) -> Result<bool, String> {
    let word = |name| {
        node.attribute(name)
            .map(|attribute| String::from_utf8_lossy(&attribute.text).into_owned())
    };
    let targets = node
        .attribute("n_targets")
        .and_then(|attribute| attribute.int)
        .unwrap_or(1);
    match (
        word("post_transform").filter(|word| word != "NONE"),
        word("aggregate_function").as_deref(),
    ) {
        _ if targets != 1 && target.is_none() => Err(format!(
            "its trees predict {targets} targets, and a priority is one number"
        )),
        (Some(word), _) => Err(format!(
            "the post_transform {} is not supported; train with squared error",
            quoted(&word)
        )),
        (_, None | Some("SUM")) => Ok(false),
        (_, Some("AVERAGE")) => Ok(true),
        (_, Some(word)) => Err(format!(
            "the aggregate_function {} is not supported",
            quoted(word)
        )),
    }
}

/// Returns the part's nodes, and the positions of its roots among them.
fn branches(
    Part {
        node,
        columns,
        weight,
        target,
    }: &Part,
    splits: &mut Splits,
) -> Result<(Vec<Branch>, Vec<usize>), String> {
    let [trees, ids, features, yes, no, missing] = [
        "treeids",
        "nodeids",
        "featureids",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
    ]
    .map(|name| node.ints(&format!("nodes_{name}")));
    let modes = node
        .attribute("nodes_modes")
        .map_or(&[][..], |attribute| &attribute.texts);
    let limits = node.numbers("nodes_values");
    let leaf_trees = node.ints("target_treeids");
    let leaf_ids = node.ints("target_nodeids");
    let leaves = node.numbers("target_weights");
    let count = trees.len();
    let positions: FxHashMap<(i64, i64), usize> = (0..)
        .zip(trees.iter().zip(ids))
        .map(|(at, (&tree, &id))| ((tree, id), at))
        .collect();
    let lengths = [
        positions.len(),
        features.len(),
        yes.len(),
        no.len(),
        modes.len(),
        limits.len(),
    ];
    if count == 0
        || lengths != [count; 6]
        || [leaf_trees.len(), leaf_ids.len()] != [leaves.len(); 2]
    {
        return Err(DAMAGED.into());
    }
    let position = |tree: i64, id: i64| positions.get(&(tree, id)).copied().ok_or(DAMAGED);
    // As in onnxruntime, the first node of each tree is its root.
    let roots: Vec<usize> = (0..count)
        .filter(|&at| at == 0 || trees[at] != trees[at - 1])
        .collect();
    let divisor = if is_mean(node, *target)? {
        roots.len() as f64
    } else {
        1.0
    };
    let share = weight / divisor;
    let mut branches = vec![Branch::Leaf(0.0); count];
    for at in (0..count).filter(|&at| modes[at] != "LEAF") {
        let column = usize::try_from(features[at])
            .ok()
            .and_then(|feature| columns.get(feature))
            .ok_or(DAMAGED)?;
        let test = (
            &modes[at][..],
            limits[at],
            missing.get(at).is_some_and(|&flag| flag != 0),
        );
        let sides = [position(trees[at], yes[at])?, position(trees[at], no[at])?];
        branches[at] = splits.add(*column, test, sides, &mut branches)?;
    }
    let targets = node.ints("target_ids");
    for (at, ((&tree, &id), leaf)) in leaf_trees.iter().zip(leaf_ids).zip(leaves).enumerate() {
        if let Branch::Leaf(value) = &mut branches[position(tree, id)?]
            && target.is_none_or(|target| targets.get(at) == Some(&target))
        {
            *value += leaf * share;
        }
    }
    Ok((branches, roots))
}

/// Builds one ensemble from the weighted `parts`. It also adds the category codes that the trees
/// test to the schema's features.
pub fn read(parts: &[Part], base: f64, schema: &mut Schema) -> Result<Ensemble, String> {
    let size: usize = parts
        .iter()
        .map(|part| part.node.ints("nodes_treeids").len())
        .sum();
    if size > Ensemble::MOST_NODES {
        return Err(format!(
            "it has more than the limit of {} nodes",
            Ensemble::MOST_NODES
        ));
    }
    let mut splits = Splits {
        schema,
        boundaries: FxHashMap::default(),
    };
    let parts = parts
        .iter()
        .map(|part| branches(part, &mut splits))
        .collect::<Result<Vec<_>, _>>()?;
    if schema.width() > limits::MODEL_COLUMNS {
        return Err(too_wide());
    }
    let owners = schema.owners();
    let most_nodes = (4 * size + COPIES).min(Ensemble::MOST_NODES);
    let mut ensemble = Ensemble::empty(schema.width(), Some(base));
    for (branches, root) in parts
        .iter()
        .flat_map(|(branches, roots)| roots.iter().map(move |&root| (branches, root)))
    {
        let (mut tree, mut order) = (Vec::new(), vec![root]);
        while let Some(&at) = order.get(tree.len()) {
            tree.push(match branches[at] {
                Branch::Leaf(value)
                    if value.abs().max(base.abs()) < 1e100 && !(value + base).is_nan() =>
                {
                    Node::leaf(tree.len(), value, 1)
                }
                Branch::Leaf(_) => return Err("its trees give scores that are not finite".into()),
                Branch::Split {
                    feature,
                    column,
                    threshold,
                    children,
                } => {
                    order.extend(children);
                    Node::split(
                        owners.partition_point(|&owner| owner < feature) + column,
                        threshold,
                        order.len() - 2,
                    )
                }
            });
            if ensemble.node_count() + order.len() > most_nodes {
                return Err(
                    "its trees loop, or share so many branches that they are too large as plain \
                     trees"
                        .into(),
                );
            }
        }
        ensemble.push(&tree);
    }
    Ok(ensemble)
}
