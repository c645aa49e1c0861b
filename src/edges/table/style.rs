//! Resolves an ambiguous cell, such as `1,234`, `01/02/2024` or `7.0`, by looking at the other
//! cells of its file. The result is cached for each column.

use super::cell::date::DateOrder;
use super::cell::number::Decimal;
use super::cell::{Reading, date, id_in_float, is_missing, number};
use super::records::Records;
use super::shape::Shape;
use super::split::Record;
use super::{Field, Table};

/// Which of the two styles a file has been seen to use.
#[derive(Default, Clone, Copy, PartialEq)]
struct Votes([bool; 2]);

impl Votes {
    fn any(self) -> bool {
        self != Self::default()
    }

    fn first_style(self) -> Option<bool> {
        (self.0[0] != self.0[1]).then_some(self.0[0])
    }
}

impl Table {
    /// Returns the decimal mark for an ambiguous `text` in this column. If a whole number is
    /// expected, the mark in `text` is more likely to be a thousands separator.
    pub(super) fn decimal(&self, column: usize, text: &str, is_whole: bool) -> Option<Decimal> {
        let shown = || {
            let is_point = |text: &str| match number::read(text)? {
                Reading::Styled(_, mark) => Some(mark == Decimal::Point),
                _ => None,
            };
            self.styles[column]
                .has_decimal_point
                .get_or_init(|| self.vote(column, is_point))
                .map(|point| {
                    if point {
                        Decimal::Point
                    } else {
                        Decimal::Comma
                    }
                })
        };
        // Locales that group thousands with a point do not separate cells with commas.
        let may_group_with_point = match &self.layout.shape {
            Shape::Delimited(delimiter) => delimiter == ";" || (delimiter != "," && is_whole),
            Shape::Grid(_) => is_whole,
            _ => false,
        };
        // A count has no fraction, so in a comma-separated file its comma groups thousands, unless
        // other cells show a decimal comma.
        let is_grouped_count = is_whole
            && matches!(&self.layout.shape, Shape::Delimited(delimiter) if delimiter == ",");
        let usual = || {
            let is_point_likely = if text.contains('.') {
                !may_group_with_point
            } else {
                is_grouped_count
            };
            is_point_likely.then_some(Decimal::Point)
        };
        self.settings.decimal.or_else(shown).or_else(usual)
    }

    /// Whether every cell of the column is a date without separators, such as `20240131`. A column
    /// of seconds is unlikely to pass this test by chance.
    pub(super) fn has_compact_dates(&self, column: usize) -> bool {
        let is_other = |text: &str| !is_missing(text) && date::compact(text).is_none();
        *self.styles[column]
            .has_compact_dates
            .get_or_init(|| !self.any_row(|row| is_other(row.cell(column))))
    }

    pub(super) fn date_order(&self, column: usize) -> Option<DateOrder> {
        let is_day_first = |text: &str| match date::read(text)? {
            Reading::Styled(_, order) => Some(order == DateOrder::Dmy),
            _ => None,
        };
        let shown = || {
            *self.styles[column]
                .is_day_first
                .get_or_init(|| self.vote(column, is_day_first))
        };
        self.settings.date_order.or_else(|| {
            shown().map(|day_first| {
                if day_first {
                    DateOrder::Dmy
                } else {
                    DateOrder::Mdy
                }
            })
        })
    }

    /// Whether `7.0` in this column means the id 7. It does not if the column also has the job id
    /// `7`, which makes `7.0` a job step, or a value such as `7.1`, which makes it a name.
    pub(super) fn has_float_ids(&self, column: usize) -> bool {
        let has_steps = self
            .columns
            .get(Field::Id)
            .is_some_and(|id| id.index == column);
        let agrees = |text: &str| {
            id_in_float(text).is_some()
                || is_missing(text)
                || (!has_steps && number::whole(text).is_some())
        };
        *self.styles[column]
            .has_float_ids
            .get_or_init(|| !self.any_row(|row| !agrees(row.cell(column))))
    }

    /// Whether the column uses the first of two styles. If the column gives no evidence, the other
    /// columns decide. Returns `None` if there is no evidence, or evidence for both styles.
    fn vote(&self, column: usize, is_first_style: impl Fn(&str) -> Option<bool>) -> Option<bool> {
        const ENOUGH_ROWS: usize = 2000;
        let others: Vec<usize> = (0..self.headers().len())
            .filter(|&other| other != column && !self.columns.holds_names(other))
            .collect();
        let (mut records, mut record) = (Records::open(self).ok()?, Record::default());
        let (mut this_column, mut other_columns, mut rows) =
            (Votes::default(), Votes::default(), 0);
        // An error further down the file is ignored here, and reported when the rows are read.
        while (rows < ENOUGH_ROWS || !this_column.any())
            && records.next(&mut record).unwrap_or(false)
        {
            let count = |votes: &mut Votes, column| {
                // A cell that the file stores as a number says nothing about how its text cells are
                // written.
                let text = record.scalar(column).is_none().then(|| record.cell(column));
                text.and_then(&is_first_style)
                    .map(|first| votes.0[usize::from(!first)] = true)
            };
            count(&mut this_column, column);
            if rows < ENOUGH_ROWS {
                others
                    .iter()
                    .for_each(|&other| _ = count(&mut other_columns, other));
            }
            rows += 1;
        }
        if this_column.any() {
            this_column.first_style()
        } else {
            other_columns.first_style()
        }
    }
}
