//! This module sorts the training columns once for all trees. Distinct values are never merged into
//! bins, so splits are exact.

use ndarray::ArrayView2;

/// One row's entry in a sorted column.
#[derive(Debug, Clone, Copy, Default)]
pub struct Item {
    pub row: u32,
    /// The position of the row's value among the column's distinct values.
    pub code: u32,
}

pub struct SortedColumn {
    pub column: usize,
    pub items: Vec<Item>,
    pub values: Vec<f64>,
}

/// A column with only two distinct values. It needs no sorting, just one bit for each row.
pub struct BinaryColumn {
    pub column: usize,
    pub threshold: f64,
}

/// The training columns, each either sorted or binary. A constant column is in neither list.
pub struct Columns {
    pub width: usize,
    pub sorted: Vec<SortedColumn>,
    pub binary: Vec<BinaryColumn>,
    /// For each row, a bit mask of the binary columns in which the row has the higher value.
    pub bits: Vec<u64>,
}

impl Columns {
    pub fn new(records: ArrayView2<f64>) -> Self {
        let mut columns = Self {
            width: records.ncols(),
            sorted: Vec::new(),
            binary: Vec::new(),
            bits: vec![0; records.nrows()],
        };
        for (column, cells) in records.columns().into_iter().enumerate() {
            let mut order: Vec<(f64, u32)> =
                cells.iter().map(|value| value + 0.0).zip(0..).collect();
            order.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut values, mut items) = (Vec::new(), Vec::with_capacity(order.len()));
            for (value, row) in order {
                if values.last() != Some(&value) {
                    values.push(value);
                }
                items.push(Item {
                    row,
                    code: values.len() as u32 - 1,
                });
            }
            match values[..] {
                [] | [_] => {}
                [low, high] if columns.binary.len() < u64::BITS as usize => {
                    items.iter().for_each(|item| {
                        columns.bits[item.row as usize] |=
                            u64::from(item.code) << columns.binary.len()
                    });
                    columns.binary.push(BinaryColumn {
                        column,
                        threshold: between(low, high),
                    });
                }
                _ => columns.sorted.push(SortedColumn {
                    column,
                    items,
                    values,
                }),
            }
        }
        columns
    }
}

/// Returns a threshold that `high` exceeds and `low` does not, even if they are adjacent floats.
pub fn between(low: f64, high: f64) -> f64 {
    Some(low / 2.0 + high / 2.0)
        .filter(|middle| (low..high).contains(middle))
        .unwrap_or(low)
}
