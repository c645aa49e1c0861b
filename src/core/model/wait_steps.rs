//! The score of trees is a step function of a job's wait. This module finds the steps, so that the
//! queue only needs to score a waiting job again when it passes one.

use super::Trees;
use crate::core::features::Input;
use crate::core::limits;
use crate::core::workload::time::{Millis, seconds};

/// The waits at which some split sends a job to its other side, in ascending order.
#[derive(Debug, Clone, Default)]
pub struct WaitSteps {
    steps: Vec<Millis>,
}

impl WaitSteps {
    /// Finds the steps. Returns `None` if the wait is tested for equality, or is part of a ratio,
    /// whose steps differ from job to job.
    pub fn of(
        Trees {
            schema, ensemble, ..
        }: &Trees,
    ) -> Option<Self> {
        let mut steps = Vec::new();
        for (column, feature) in schema
            .owners()
            .into_iter()
            .map(|owner| &schema.features[owner])
            .enumerate()
        {
            if !feature.reads(Input::Waiting) {
                continue;
            }
            if feature.divisor.is_some() || feature.marked_by(feature.width() - 1).is_some() {
                return None;
            }
            let encoded = |wait: Millis| feature.encoded(seconds(wait) / feature.origin.scale());
            // The encoding rises with the wait, so a binary search finds the first millisecond past
            // each threshold.
            steps.extend(ensemble.thresholds(column).into_iter().map(|threshold| {
                let (mut within, mut past) = (-1, 2 * limits::TIME_SPAN);
                while past - within > 1 {
                    let middle = (within + past) / 2;
                    if encoded(middle) > threshold {
                        past = middle;
                    } else {
                        within = middle;
                    }
                }
                past
            }));
        }
        steps.sort_unstable();
        Some(Self { steps })
    }

    /// Counts the steps that a job with this wait has passed.
    #[inline]
    pub fn passed(&self, wait: Millis) -> usize {
        if self.are_all_passed(wait) {
            return self.steps.len();
        }
        self.steps.partition_point(|&step| step <= wait)
    }

    #[inline]
    pub fn are_all_passed(&self, wait: Millis) -> bool {
        self.steps.last().is_none_or(|&last| last <= wait)
    }
}
