//! Splits a labelled set into up to five major groups by label, and describes each group with a
//! short rule for `ares audit`. Each rule is the best leaf of a shallow decision tree.

use linfa::Dataset;
use linfa::traits::Fit;
use linfa_trees::{DecisionTree, TreeNode};
use ndarray::{Array1, Array2};
use serde::Serialize;

use crate::core::error::Result;
use crate::core::features::{Feature, Schema};
use crate::core::learn::validate::shuffled;
use crate::core::stats::{extent, mean};
use crate::edges::input::JobTable;

const GROUPS: usize = 5;
const MOST_ROWS: usize = 2000;

#[derive(Debug, Clone, Serialize)]
pub struct GroupRule {
    pub group: usize,
    pub least_label: f64,
    pub greatest_label: f64,
    pub rows: usize,
    pub rule: String,
    /// Of the rows that meet the rule, the share that is in the group.
    pub precision: f64,
    /// Of the rows in the group, the share that meets the rule.
    pub coverage: f64,
}

/// For each feature, the interval in which a leaf's rows lie. It excludes the lower end and
/// includes the upper end.
type Bounds = Vec<(f64, f64)>;

pub fn group_rules(jobs: &JobTable, seed: u64) -> Result<Vec<GroupRule>> {
    let schema = Schema::standard();
    let groups = cluster(&jobs.labels);
    let rows = &shuffled(jobs.len(), seed)[..jobs.len().min(MOST_ROWS)];
    let records = Array2::from_shape_fn((rows.len(), schema.features.len()), |(row, feature)| {
        schema.features[feature].value(jobs.row(rows[row]))
    });
    let mut rules = Vec::new();
    for group in 0..GROUPS {
        let labels = || {
            jobs.labels
                .iter()
                .zip(&groups)
                .filter(|(_, of)| **of == group)
                .map(|(label, _)| *label)
        };
        let Some((least_label, greatest_label)) = extent(labels()) else {
            continue;
        };
        // linfa-trees sums class weights and breaks ties in hash order, which varies between runs.
        // With two classes the order of a sum does not matter, and with these weights the two
        // classes can never tie.
        let targets: Array1<bool> = rows.iter().map(|&row| groups[row] == group).collect();
        let weights = targets.mapv(|is_member| if is_member { 1.0 + 1.0 / 4096.0 } else { 1.0 });
        let dataset = Dataset::new(records.clone(), targets.clone()).with_weights(weights);
        let tree = DecisionTree::params()
            .max_depth(Some(3))
            .min_weight_leaf(3.0)
            .fit(&dataset)?;
        let mut leaves = Vec::new();
        collect_leaves(
            tree.root_node(),
            vec![(f64::NEG_INFINITY, f64::INFINITY); schema.features.len()],
            &mut leaves,
        );
        let members = targets
            .iter()
            .filter(|is_member| **is_member)
            .count()
            .max(1) as f64;
        let judged = leaves.into_iter().map(|bounds| {
            let meets = |row: &usize| {
                bounds
                    .iter()
                    .zip(records.row(*row))
                    .all(|(&(low, high), &value)| low < value && value <= high)
            };
            let (met, hits) = (0..rows.len())
                .filter(meets)
                .fold((0.0, 0.0), |(met, hits), row| {
                    (met + 1.0, hits + f64::from(targets[row]))
                });
            (hits / f64::max(met, 1.0), hits / members, bounds)
        });
        if let Some((precision, coverage, bounds)) =
            judged.max_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)))
        {
            let conditions: Vec<String> = schema
                .features
                .iter()
                .zip(bounds)
                .filter_map(|(feature, bounds)| condition(&schema, feature, bounds))
                .collect();
            let rule = if conditions.is_empty() {
                "no short rule".into()
            } else {
                conditions.join(", ")
            };
            rules.push(GroupRule {
                group: rules.len() + 1,
                least_label,
                greatest_label,
                rows: labels().count(),
                rule,
                precision,
                coverage,
            });
        }
    }
    Ok(rules)
}

/// Assigns each label to a group with one-dimensional k-means, starting from evenly spaced centres.
fn cluster(labels: &[f64]) -> Vec<usize> {
    let (least, greatest) = extent(labels.iter().copied()).unwrap_or_default();
    let mut centres: [f64; GROUPS] = std::array::from_fn(|group| {
        least + (greatest - least) * (group as f64 + 0.5) / GROUPS as f64
    });
    let nearest = |centres: [f64; GROUPS], label: f64| {
        centres
            .windows(2)
            .filter(|pair| label > (pair[0] + pair[1]) / 2.0)
            .count()
    };
    for _ in 0..20 {
        centres = std::array::from_fn(|group| {
            let members = labels
                .iter()
                .copied()
                .filter(|&label| nearest(centres, label) == group);
            mean(members).unwrap_or(centres[group])
        });
    }
    labels
        .iter()
        .map(|&label| nearest(centres, label))
        .collect()
}

fn collect_leaves(node: &TreeNode<f64, bool>, bounds: Bounds, leaves: &mut Vec<Bounds>) {
    let (feature, threshold, _) = node.split();
    match node.children()[..] {
        [Some(left), Some(right)] if !node.is_leaf() => {
            let (mut below, mut above) = (bounds.clone(), bounds);
            (below[feature].1, above[feature].0) = (threshold, threshold);
            collect_leaves(left, below, leaves);
            collect_leaves(right, above, leaves);
        }
        _ => leaves.push(bounds),
    }
}

fn condition(schema: &Schema, feature: &Feature, (low, high): (f64, f64)) -> Option<String> {
    let (name, show) = (&feature.name, |value| schema.show(feature, value));
    Some(match (low.is_finite(), high.is_finite()) {
        (false, false) => return None,
        _ if !feature.is_continuous() => {
            let levels = (0..feature.width().max(2))
                .map(|level| level as f64)
                .filter(|&level| low < level && level <= high);
            format!(
                "{name} {}",
                levels.map(show).collect::<Vec<_>>().join(" or ")
            )
        }
        (true, true) => format!("{name} {} to {}", show(low), show(high)),
        (true, false) => format!("{name} over {}", show(low)),
        (false, true) => format!("{name} up to {}", show(high)),
    })
}
