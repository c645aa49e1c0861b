//! Recommends how many tasks a job should be split into. It hashes the job's keys into tasks, and
//! compares the makespan that more tasks save with the overhead that they add.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::Serialize;

use super::read_work;
use crate::core::error::{Error, Result};
use crate::core::stats::ratio;
use crate::edges::table::{Field, ReadSummary, RowStatus, Table};

fn fnv1a_32(key: &str) -> u32 {
    key.bytes().fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

/// Each key's hash and work.
pub struct Keys(Vec<(u32, f64)>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct SplitCell {
    pub tasks: u32,
    pub slots: u32,
    pub makespan: f64,
    pub fixed_cost: f64,
    pub total_paid: f64,
    /// The largest task's work divided by the mean work, without overhead.
    pub skew: Option<f64>,
}

/// The effect of going from one task count to the next, assuming one slot for each task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct SplitStep {
    pub from: u32,
    pub to: u32,
    pub gain: f64,
    pub cost: f64,
    pub skew: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Split {
    pub cells: Vec<SplitCell>,
    pub steps: Vec<SplitStep>,
    /// The last task count before a step that saves less makespan than it adds in fixed cost.
    pub recommended_tasks: u32,
}

impl Keys {
    pub fn read(table: &Table) -> Result<(Self, ReadSummary)> {
        [Field::Key, Field::Work]
            .into_iter()
            .try_for_each(|field| table.require(field))?;
        let mut keys = Vec::new();
        let column = table
            .columns
            .get(Field::Key)
            .map_or(0, |column| column.index);
        let read = table.read(|row| {
            // `NULL` is a key like any other, and often the largest.
            keys.push((fnv1a_32(row.text_at(column)), read_work(row)?));
            Ok(RowStatus::Used)
        })?;
        if keys.is_empty() {
            Err(Error::in_file(table.file(), "it has a header but no keys"))
        } else {
            Ok((Self(keys), read))
        }
    }

    /// `tasks` must not be empty, and no count may be 0.
    pub fn split(&self, tasks: &[u32], slots: &[u32], overhead: f64) -> Split {
        let (mut cells, mut fully_parallel) = (Vec::new(), Vec::new());
        for &count in tasks {
            let mut shares = vec![0.0; count as usize];
            self.0
                .iter()
                .for_each(|&(hash, work)| shares[(hash % count) as usize] += work);
            shares.sort_by(|a, b| b.total_cmp(a));
            let (work, fixed_cost) = (shares.iter().sum::<f64>(), f64::from(count) * overhead);
            let cell = |slots| SplitCell {
                tasks: count,
                slots,
                makespan: makespan(&shares, slots, overhead),
                fixed_cost,
                total_paid: work + fixed_cost,
                skew: ratio(shares[0] * f64::from(count), work),
            };
            cells.extend(slots.iter().copied().map(cell));
            fully_parallel.push(cell(count));
        }
        fully_parallel.sort_by_key(|cell| cell.tasks);
        fully_parallel.dedup();
        let step = |pair: &[SplitCell]| SplitStep {
            from: pair[0].tasks,
            to: pair[1].tasks,
            gain: pair[0].makespan - pair[1].makespan,
            cost: pair[1].fixed_cost - pair[0].fixed_cost,
            skew: pair[1].skew,
        };
        let steps: Vec<SplitStep> = fully_parallel.windows(2).map(step).collect();
        let recommended_tasks = steps
            .iter()
            .find(|step| step.gain < step.cost)
            .map_or(fully_parallel[fully_parallel.len() - 1].tasks, |step| {
                step.from
            });
        Split {
            cells,
            steps,
            recommended_tasks,
        }
    }
}

/// Returns the makespan if the tasks are placed largest first, each in the least loaded slot. Loads
/// are stored as bits, which sort in the same order as non-negative floats.
fn makespan(descending_shares: &[f64], slots: u32, overhead: f64) -> f64 {
    let mut loads = BinaryHeap::from(vec![
        Reverse(0f64.to_bits());
        descending_shares.len().min(slots as usize)
    ]);
    for share in descending_shares {
        if let Some(mut emptiest) = loads.peek_mut() {
            *emptiest = Reverse((f64::from_bits(emptiest.0) + share + overhead).to_bits());
        }
    }
    loads
        .into_iter()
        .map(|load| f64::from_bits(load.0))
        .fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hash_as_the_fnv_reference_says() {
        assert_eq!(
            ["", "a", "foobar"].map(fnv1a_32),
            [0x811c_9dc5, 0xe40c_292c, 0xbf9c_f968]
        );
    }

    #[test]
    fn a_task_without_keys_still_pays_and_a_poor_step_ends_the_advice() {
        // Two tasks get 300 and 100; four get 300, 100, 0 and 0.
        let split = Keys(vec![(0, 300.0), (1, 100.0)]).split(&[1, 2, 4], &[1, 2], 50.0);
        let makespans: Vec<f64> = split.cells.iter().map(|cell| cell.makespan).collect();
        assert_eq!(makespans, [450.0, 450.0, 500.0, 350.0, 600.0, 350.0]);
        assert_eq!(
            (
                split.recommended_tasks,
                split.cells[4].skew,
                split.cells[4].total_paid
            ),
            (2, Some(3.0), 600.0)
        );
    }
}
