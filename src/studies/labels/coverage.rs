//! Finds the weaknesses of a labelled set: values that too few rows have, features that only vary
//! together, and rows that contradict each other. Audits and the report on a training show them.

use ndarray::Array2;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::effects::FEWEST_ROWS;
use crate::core::features::{Feature, Input, Schema};
use crate::core::stats::extent;
use crate::edges::input::JobTable;

/// A value or range of a feature that too few rows cover.
#[derive(Debug, Clone, Serialize)]
pub struct ThinSpot {
    pub feature: String,
    pub rows: usize,
    pub message: String,
}

pub fn thin_spots(jobs: &JobTable) -> Vec<ThinSpot> {
    const LONG_WAIT_MINUTES: f64 = 240.0;
    let schema = Schema::standard();
    let enough = (jobs.len() * 3 / 100).clamp(FEWEST_ROWS, 200);
    let mut spots = Vec::new();
    for feature in &schema.features {
        let mut values: Vec<f64> = (0..jobs.len())
            .map(|job| feature.value(jobs.row(job)))
            .collect();
        values.sort_by(f64::total_cmp);
        let mut note = |rows, message| {
            spots.push(ThinSpot {
                feature: feature.name.clone(),
                rows,
                message,
            })
        };
        if feature.is_continuous() {
            if let Some(most) = values
                .chunk_by(|a, b| a == b)
                .find(|rows| rows.len() * 10 >= jobs.len() * 9)
            {
                let others = jobs.len() - most.len();
                note(
                    others,
                    format!(
                        "{} is {} on all but {others} rows",
                        feature.name,
                        schema.show(feature, most[0])
                    ),
                );
            }
            let long = values
                .iter()
                .filter(|&&value| value >= LONG_WAIT_MINUTES)
                .count();
            if let Some(&longest) = values
                .last()
                .filter(|_| feature.reads(Input::Waiting) && long < enough)
            {
                note(
                    long,
                    format!(
                        "only {long} rows have waited 4 h or more, and none past {}",
                        schema.show(feature, longest)
                    ),
                );
            }
            continue;
        }
        for level in (0..feature.width().max(2)).map(|level| level as f64) {
            let rows = values.iter().filter(|&&value| value == level).count();
            if rows < enough {
                note(
                    rows,
                    format!(
                        "only {rows} rows have {} = {}",
                        feature.name,
                        schema.show(feature, level)
                    ),
                );
            }
        }
    }
    spots
}

/// Whether another feature could be the reason why the labels move the wrong way between these two
/// values of a level or a flag. That is the case if rows with the two values hardly ever share a
/// value of the other feature, and the other feature's expected effect goes that way.
pub fn is_confounded(
    schema: &Schema,
    inputs: &Array2<f64>,
    feature: &Feature,
    values: [f64; 2],
) -> bool {
    let explains = |other: &Feature| {
        // A level or a flag has at most four values.
        let mut counts = [[0usize; 4]; 2];
        for row in inputs.rows().into_iter().filter_map(|row| row.to_slice()) {
            if let Some(side) = values.iter().position(|&value| value == feature.value(row)) {
                counts[side][(other.value(row) as usize).min(3)] += 1;
            }
        }
        let shared: usize = (0..4)
            .map(|value| counts[0][value].min(counts[1][value]))
            .sum();
        let mean_value = |rows_by_value: [usize; 4]| {
            let total: usize = (0..4).map(|value| value * rows_by_value[value]).sum();
            total as f64 / rows_by_value.iter().sum::<usize>() as f64
        };
        let [from, to] = counts.map(mean_value);
        let signs = f64::from(feature.direction.sign() * other.direction.sign());
        shared < FEWEST_ROWS && (to - from) * signs < 0.0
    };
    !feature.is_continuous()
        && schema
            .features
            .iter()
            .any(|other| !other.is_continuous() && other != feature && explains(other))
}

/// Rows with the same features and different labels.
#[derive(Debug, Clone, Serialize)]
pub struct Contradiction {
    pub lines: Vec<u64>,
    pub least_label: f64,
    pub greatest_label: f64,
}

/// Finds all the contradictions, with the largest difference in labels first.
pub fn contradictions(jobs: &JobTable) -> Vec<Contradiction> {
    let mut alike: FxHashMap<[u64; 10], Vec<usize>> = FxHashMap::default();
    for job in 0..jobs.len() {
        let features = Input::STANDARD.map(|input| input.of(jobs.row(job)).to_bits());
        alike.entry(features).or_default().push(job);
    }
    let found = alike.into_values().filter_map(|rows| {
        let (least_label, greatest_label) = extent(rows.iter().map(|&job| jobs.labels[job]))
            .filter(|(least, greatest)| least < greatest)?;
        Some(Contradiction {
            lines: rows.into_iter().map(|job| jobs.lines[job]).collect(),
            least_label,
            greatest_label,
        })
    });
    let mut found: Vec<Contradiction> = found.collect();
    found.sort_by(|a, b| {
        (b.greatest_label - b.least_label)
            .total_cmp(&(a.greatest_label - a.least_label))
            .then(a.lines.cmp(&b.lines))
    });
    found
}
