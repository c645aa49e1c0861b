//! Splits lines that contain quoted cells, using the `csv` crate's parser.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use super::split::Record;

/// The parser supports only one-byte delimiters, so the real delimiter is replaced with this byte.
const STAND_IN: &str = "\u{1f}";

pub struct QuotedCells {
    reader: Reader,
    delimiter: String,
    cell: Vec<u8>,
}

impl QuotedCells {
    pub fn new(delimiter: &str) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(STAND_IN.as_bytes()[0])
            .terminator(Terminator::Any(b'\n'))
            .build();
        Self {
            reader,
            delimiter: delimiter.into(),
            cell: Vec::new(),
        }
    }

    /// Adds the cells of `line` to the record. `is_open` says whether the line continues a quoted
    /// cell from the previous line. Returns whether a quoted cell is still open at the end of this
    /// line.
    pub fn split(&mut self, line: &str, record: &mut Record, mut is_open: bool) -> bool {
        let line = line.replace(&self.delimiter, STAND_IN) + "\n";
        let (mut rest, has_quotes) = (line.as_str(), is_open || line.contains('"'));
        self.cell.resize(self.cell.len().max(line.len()), 0);
        if !is_open {
            self.reader.reset();
        }
        loop {
            // Skip spaces before an opening quote. People type a space after a comma, and the
            // parser would then treat the quote as text.
            rest = Some(rest.trim_start_matches(' '))
                .filter(|cell| !is_open && cell.starts_with('"'))
                .unwrap_or(rest);
            let start = is_open
                .then(|| record.cells.pop())
                .flatten()
                .map_or(record.text.len(), |cell| cell.start);
            let (result, read, written) = self.reader.read_field(rest.as_bytes(), &mut self.cell);
            record.text.push_str(
                &String::from_utf8_lossy(&self.cell[..written]).replace(STAND_IN, &self.delimiter),
            );
            record.cells.push(start..record.text.len());
            (rest, is_open) = (&rest[read..], false);
            match result {
                ReadFieldResult::Field { record_end: false } => {}
                result => return has_quotes && result == ReadFieldResult::InputEmpty,
            }
        }
    }
}
