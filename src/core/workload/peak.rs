//! This module finds the largest amount of a resource that jobs hold at the same time.

use super::time::Millis;

/// Each change is a time and an amount. A positive amount is acquired, and a negative one is
/// released. At equal times, releases come first.
pub fn peak_use(mut changes: Vec<(Millis, i64)>) -> u64 {
    changes.sort_unstable();
    let in_use = changes.iter().scan(0, |used, (_, change)| {
        *used += change;
        Some(*used)
    });
    in_use.fold(0, i64::max) as u64
}
