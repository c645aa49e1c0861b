//! The score of trees is a step function of the wait.

use crate::core::features::{Input, Schema};
use crate::core::learn::Ensemble;
use crate::core::limits;
use crate::core::workload::time::{Millis, seconds};

/// The waits at which some split sends a job the other way, from the shortest.
#[derive(Debug, Clone, Default)]
pub struct WaitSteps(Vec<Millis>);

impl WaitSteps {
    /// `None` if the wait is part of a ratio, whose steps differ from job to job.
    pub fn of(schema: &Schema, ensemble: &Ensemble) -> Option<Self> {
        let mut steps = Vec::new();
        for (column, feature) in schema.owners().into_iter().map(|owner| &schema.features[owner]).enumerate() {
            if !feature.reads(Input::Waiting) {
                continue;
            }
            if feature.divisor.is_some() || feature.width() > 1 {
                return None;
            }
            let encoded = |wait: Millis| feature.encoded(seconds(wait) / feature.origin.scale());
            // The encoding rises with the wait, so halving finds the first millisecond past a threshold.
            steps.extend(ensemble.thresholds(column).into_iter().map(|threshold| {
                let (mut within, mut past) = (-1, 2 * limits::TIME_SPAN);
                while past - within > 1 {
                    let middle = (within + past) / 2;
                    *(if encoded(middle) > threshold { &mut past } else { &mut within }) = middle;
                }
                past
            }));
        }
        steps.sort_unstable();
        Some(Self(steps))
    }

    #[inline]
    pub fn passed(&self, wait: Millis) -> usize {
        if self.are_all_passed(wait) { self.0.len() } else { self.0.partition_point(|&step| step <= wait) }
    }

    #[inline]
    pub fn are_all_passed(&self, wait: Millis) -> bool {
        self.0.last().is_none_or(|&last| last <= wait)
    }
}
