//! Groups the jobs of a comparison by importance, SLA, size and time waited, and gives each group's
//! mean rank in both rankings.

use std::collections::BTreeMap;

use ndarray::{Array2, ArrayView1};
use serde::Serialize;

use super::Ranked;
use crate::core::features::Input;
use crate::core::workload::Level;

#[derive(Debug, Clone, Serialize)]
pub struct GroupRanks {
    pub kind: &'static str,
    pub group: String,
    pub jobs: usize,
    /// The mean rank of the group's jobs in the second ranking. `model_rank` is the same for the
    /// first ranking.
    pub scheduler_rank: f64,
    pub model_rank: f64,
}

/// Returns a job's group, as a sort key and a name.
type Grouping = fn(ArrayView1<f64>) -> (u32, String);

const GROUPINGS: [(&str, Grouping); 4] = [
    ("Importance", |job| {
        match Level::of_number(job[Input::X as usize]) {
            Level::MISSING => (u32::MAX, "no X".into()),
            Level(x) => (x.into(), format!("X={x}")),
        }
    }),
    ("SLA", |job| {
        if job[Input::Sla as usize] > 0.0 {
            (0, "SLA".into())
        } else {
            (1, "no SLA".into())
        }
    }),
    ("Size", |job| {
        let least = 4_u64.pow((job[Input::Tokens as usize] as u32).max(1).ilog(4));
        (least as u32, format!("{least} to {} tokens", 4 * least - 1))
    }),
    ("Time waited", |job| {
        let names = ["under 10 min", "10 min to 1 h", "1 to 6 h", "6 h or more"];
        let passed = [600.0, 3600.0, 21_600.0]
            .partition_point(|&seconds| seconds <= job[Input::Waiting as usize]);
        (passed as u32, names[passed].into())
    }),
];

pub fn of(inputs: &Array2<f64>, ranks: &[Ranked]) -> Vec<GroupRanks> {
    let mut all = Vec::new();
    for (kind, group_of) in GROUPINGS {
        let mut members: BTreeMap<(u32, String), Vec<&Ranked>> = BTreeMap::new();
        for (job, ranked) in inputs.rows().into_iter().zip(ranks) {
            members.entry(group_of(job)).or_default().push(ranked);
        }
        all.extend(members.into_iter().map(|((_, group), jobs)| {
            let mean = |rank: fn(&Ranked) -> f64| {
                jobs.iter().map(|job| rank(job)).sum::<f64>() / jobs.len() as f64
            };
            GroupRanks {
                kind,
                group,
                jobs: jobs.len(),
                scheduler_rank: mean(|job| job.scheduler_rank),
                model_rank: mean(|job| job.model_rank),
            }
        }));
    }
    all
}
