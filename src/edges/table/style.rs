//! Settles a cell such as `1,234`, `01/02/2024` or `7.0` from the other cells of its file.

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
    /// The decimal mark of an ambiguous `text` in that column. A whole number is more likely to be
    /// grouped.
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
        // The places that group thousands with a point do not split cells with commas.
        let may_group_with_point = match &self.layout.shape {
            Shape::Delimited(delimiter) => delimiter == ";" || (delimiter != "," && is_whole),
            Shape::Grid(_) => is_whole,
            _ => false,
        };
        // A count has no fraction, and a file that is split by commas has no decimal comma without
        // showing it.
        let is_grouped_count = is_whole
            && matches!(&self.layout.shape, Shape::Delimited(delimiter) if delimiter == ",");
        let usual = || {
            (if text.contains('.') {
                !may_group_with_point
            } else {
                is_grouped_count
            })
            .then_some(Decimal::Point)
        };
        self.settings.decimal.or_else(shown).or_else(usual)
    }

    /// Whether every cell of the column is a date without separators, such as `20240131`. Seconds
    /// are not, by chance.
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

    /// Whether the column's `7.0` is the id 7. Beside the job 7 it would be a step, and beside
    /// `7.1` a name.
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

    /// Whether the column, or failing that the rest of the file, uses the first of two styles
    /// throughout.
    fn vote(&self, column: usize, is_first_style: impl Fn(&str) -> Option<bool>) -> Option<bool> {
        const ENOUGH_ROWS: usize = 2000;
        let others: Vec<usize> = (0..self.headers().len())
            .filter(|&other| other != column && !self.columns.holds_names(other))
            .collect();
        let (mut records, mut record) = (Records::open(self).ok()?, Record::default());
        let (mut own, mut rest, mut rows) = (Votes::default(), Votes::default(), 0);
        // A fault further down is reported when the reading proper gets there.
        while (rows < ENOUGH_ROWS || !own.any()) && records.next(&mut record).unwrap_or(false) {
            let count = |votes: &mut Votes, column| {
                // A cell that the file stores as a number shows nothing of how its texts are
                // written.
                let text = record.scalar(column).is_none().then(|| record.cell(column));
                text.and_then(&is_first_style)
                    .map(|first| votes.0[usize::from(!first)] = true)
            };
            count(&mut own, column);
            if rows < ENOUGH_ROWS {
                others.iter().for_each(|&other| _ = count(&mut rest, other));
            }
            rows += 1;
        }
        if own.any() {
            own.first_style()
        } else {
            rest.first_style()
        }
    }
}
