//! The most that jobs hold at once.

use super::time::Millis;

/// Each change is a time, and an amount that is taken then or, if it is negative, given back. At one
/// time, what is given back comes first.
pub fn peak_use(mut changes: Vec<(Millis, i64)>) -> u64 {
    changes.sort_unstable();
    let in_use = changes.iter().scan(0, |used, (_, change)| {
        *used += change;
        Some(*used)
    });
    in_use.fold(0, i64::max) as u64
}
