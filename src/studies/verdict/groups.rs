//! Finds the group of jobs that pays most for a policy, and the group that gains most. A
//! `Judgement` names both.

use std::cmp::Reverse;

use serde::Serialize;

use super::change::{Change, Direction, matters};
use super::evidence::Evidence;
use crate::core::replay::breakdown::Kind;

/// A group whose mean delay clearly changes, or whose jobs no longer start.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Affected {
    pub kind: Kind,
    pub group: String,
    pub jobs: usize,
    /// How many of the group's jobs ran under the baseline but never start under the policy.
    pub rejected: usize,
    /// `None` if none of the group's jobs starts.
    pub mean_delay_min: Option<Change>,
}

/// One group under both policies.
struct Candidate<'e> {
    kind: Kind,
    name: &'e str,
    jobs: usize,
    rejected: usize,
    /// The change in the total delay of the group's jobs. It is rounded to whole seconds, so that
    /// two groups with the same jobs tie.
    added_delay_s: i64,
}

impl Candidate<'_> {
    fn affected(&self, baseline: &Evidence, policy: &Evidence) -> Affected {
        Affected {
            kind: self.kind,
            group: self.name.into(),
            jobs: self.jobs,
            rejected: self.rejected,
            mean_delay_min: Change::of_group(baseline, policy, self.kind, self.name),
        }
    }
}

/// The groups whose delay changes by enough to matter, or that have newly rejected jobs. A kind
/// with only one group is left out, since that group does not tell any jobs apart.
fn candidates<'e>(baseline: &'e Evidence, policy: &Evidence) -> Vec<Candidate<'e>> {
    let Some((before, after)) = baseline.samples.first().zip(policy.samples.first()) else {
        return Vec::new();
    };
    let mut candidates = Vec::new();
    for (&kind, groups) in before.groups.iter().filter(|(_, groups)| groups.len() > 1) {
        for (name, &(jobs, delay)) in groups {
            let (started, new_delay) = after.group(kind, name).unwrap_or((0, delay));
            let rejected = if after.rejected > before.rejected {
                jobs.saturating_sub(started)
            } else {
                0
            };
            if rejected == 0 && !matters((delay, new_delay), 0.0) {
                continue;
            }
            let added_delay_s = (jobs as f64 * (new_delay - delay) * 60.0).round() as i64;
            candidates.push(Candidate {
                kind,
                name,
                jobs,
                rejected,
                added_delay_s,
            });
        }
    }
    candidates
}

/// Finds the group whose total delay changes most in this direction, among those with a clear
/// change. Never starting is worse than any wait, so for a loss the group with the most rejected
/// jobs comes first.
pub fn most_affected(
    baseline: &Evidence,
    policy: &Evidence,
    direction: Direction,
) -> Option<Affected> {
    let mut candidates = candidates(baseline, policy);
    let is_loss = direction == Direction::Worse;
    let rejecting = candidates
        .iter()
        .filter(|group| is_loss && group.rejected > 0);
    if let Some(group) = rejecting.min_by_key(|group| (Reverse(group.rejected), group.jobs)) {
        return Some(group.affected(baseline, policy));
    }
    candidates.retain(|group| (group.added_delay_s > 0) == is_loss && group.rejected == 0);
    candidates.sort_by_key(|group| (Reverse(group.added_delay_s.abs()), group.jobs));
    let mut affected = candidates
        .iter()
        .map(|group| group.affected(baseline, policy));
    affected.find(|group| {
        group
            .mean_delay_min
            .is_some_and(|change| change.direction == Some(direction))
    })
}
