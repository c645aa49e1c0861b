//! Defines `Record`, and splits a line into cells for the layouts that the `csv` crate does not
//! support. Lines with quoted cells are split in `quoted.rs`.

use std::fmt::Write;
use std::ops::Range;

use crate::edges::value::{Scalar, Value};

/// The reason why a line of a log does not produce a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    /// The line is valid, and is counted as skipped for this reason.
    Skipped(&'static str),
    /// The line is invalid. The text describes what was expected.
    Damaged(&'static str),
}

/// One row's cells, in a buffer that is reused from row to row.
#[derive(Debug, Clone, Default)]
pub struct Record {
    pub text: String,
    pub cells: Vec<Range<usize>>,
    /// The typed value of each non-text cell, if the format has types. Such cells are also in
    /// `text`, for use in messages and as names.
    pub scalars: Vec<Option<Scalar>>,
    pub line: u64,
    /// Set if the line comes from a log and is not a job.
    pub omission: Option<Omission>,
}

impl Record {
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
        self.scalars.clear();
        self.omission = None;
    }

    pub fn push_value(&mut self, value: Value) {
        let start = self.text.len();
        match value {
            Value::Text(text) => self.text.push_str(text),
            Value::Scalar(Scalar::Whole(whole)) => {
                self.text.push_str(itoa::Buffer::new().format(whole))
            }
            // This produces the same text as the general case below, but several times faster.
            Value::Scalar(Scalar::Real(real))
                if real.fract() == 0.0 && (1.0..1e15).contains(&real) =>
            {
                self.text.push_str(itoa::Buffer::new().format(real as i64))
            }
            _ => _ = write!(self.text, "{value}"),
        }
        self.cells.push(start..self.text.len());
        self.scalars.push(if let Value::Scalar(scalar) = value {
            Some(scalar)
        } else {
            None
        });
    }

    #[inline]
    pub fn scalar(&self, index: usize) -> Option<Scalar> {
        self.scalars.get(index).copied().flatten()
    }

    pub fn push(&mut self, cell: &str) {
        self.cells
            .push(self.text.len()..self.text.len() + cell.len());
        self.text.push_str(cell);
    }

    /// Returns a cell without trimming it, or an empty string past the end of the row.
    #[inline]
    pub fn raw(&self, index: usize) -> &str {
        self.cells
            .get(index)
            .map_or("", |cell| &self.text[cell.clone()])
    }

    #[inline(always)]
    pub fn cell(&self, index: usize) -> &str {
        let raw = self.raw(index);
        match raw.as_bytes() {
            [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => raw,
            _ => trimmed(raw),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.cells.len()).map(|index| self.cell(index))
    }

    pub fn is_blank(&self) -> bool {
        self.iter().all(str::is_empty)
    }

    /// Splits `text` at every delimiter, without any special treatment of quotes.
    pub fn split_plain(&mut self, delimiter: &str) {
        self.cells.clear();
        let mut start = 0;
        let mut cut = |at: usize| {
            self.cells
                .push(std::mem::replace(&mut start, at + delimiter.len())..at)
        };
        match delimiter.as_bytes() {
            [byte] => memchr::memchr_iter(*byte, self.text.as_bytes()).for_each(&mut cut),
            _ => self
                .text
                .match_indices(delimiter)
                .for_each(|(at, _)| cut(at)),
        }
        cut(self.text.len());
    }

    /// Splits `text` at runs of white space. It handles 64 bytes at a time, because this is where
    /// most of the time goes when an SWF log is read.
    pub fn split_words(&mut self) {
        self.cells.clear();
        let (mut start, mut inside) = (0, false);
        for (block, bytes) in self.text.as_bytes().chunks(64).enumerate() {
            let mut padded = [0; 64];
            padded[..bytes.len()].copy_from_slice(bytes);
            let visible = visible_bytes(&padded);
            // A bit is set wherever a word starts or ends.
            let mut edges = visible ^ (visible << 1 | u64::from(inside));
            while edges != 0 {
                let at = block * 64 + edges.trailing_zeros() as usize;
                if inside {
                    self.cells.push(start..at);
                }
                (start, inside) = (at, !inside);
                edges &= edges - 1;
            }
        }
        if inside {
            self.cells.push(start..self.text.len());
        }
    }

    /// Splits `line` at fixed positions. Slurm pads by bytes, and lets a long time or number push
    /// the rest of its row to the right. Other tools pad by characters.
    pub fn split_fixed(&mut self, line: &str, starts: &[usize]) {
        self.clear();
        let is_gap = |end: usize| {
            line.as_bytes()
                .get(end - 1)
                .is_none_or(|&before| before == b' ')
        };
        let of_character = |position: usize| {
            line.char_indices()
                .nth(position)
                .map_or(line.len(), |(at, _)| at)
        };
        let ends = || starts.iter().skip(1).copied();
        let by_characters =
            !line.is_ascii() && !ends().all(is_gap) && ends().map(of_character).all(is_gap);
        let (mut start, mut pushed) = (0, 0);
        let byte_position = |end: usize| {
            if by_characters {
                of_character(end)
            } else {
                end
            }
        };
        for mut end in ends().map(byte_position) {
            while !is_gap(end + pushed) {
                pushed += 1;
            }
            end = (end + pushed).min(line.len());
            self.push(&line[std::mem::replace(&mut start, end)..end]);
        }
        self.push(&line[start..]);
    }
}

#[inline(never)]
fn trimmed(raw: &str) -> &str {
    raw.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// Returns a mask with one bit set for each byte that is above the space character.
fn visible_bytes(bytes: &[u8; 64]) -> u64 {
    const EACH: u64 = 0x0101_0101_0101_0101;
    bytes
        .as_chunks::<8>()
        .0
        .iter()
        .enumerate()
        .fold(0, |mask, (index, eight)| {
            let word = u64::from_le_bytes(*eight);
            // Adding 0x5f sets the high bit of each byte above 0x20. The multiplication then
            // gathers the eight high bits into one byte.
            let high_bits = (((word & (0x7f * EACH)) + 0x5f * EACH) | word) & (0x80 * EACH);
            mask | ((high_bits >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index)
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn words_are_those_of_the_standard_library(text in "[ \t!-9é]{0,200}") {
            let mut record = Record { text: text.clone(), ..Record::default() };
            record.split_words();
            prop_assert_eq!(record.iter().collect::<Vec<_>>(), text.split_ascii_whitespace().collect::<Vec<_>>());
        }
    }
}
