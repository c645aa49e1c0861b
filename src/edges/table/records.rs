//! Streams a table's data rows as `Record`s, for any layout. It skips blank lines and comments, and
//! repairs `sacct` rows whose free text contains the delimiter or a line break.

use super::Table;
use super::cell::{date, duration, is_missing, is_slurm_state, number};
use super::field::Field;
use super::logs::LogReader;
use super::quoted::QuotedCells;
use super::settings::Format;
use super::shape::Shape;
use super::split::Record;
use super::text::Lines;
use crate::core::error::{Error, Result};
use crate::core::limits;

/// The columns of `sacct` and `sacctmgr` that hold what users typed.
const FREE_TEXT: [&str; 9] = [
    "Constraints",
    "JobName",
    "SubmitLine",
    "Comment",
    "AdminComment",
    "SystemComment",
    "WorkDir",
    "Extra",
    "Reason",
];

pub struct Records<'t> {
    table: &'t Table,
    /// This is `None` if the table is a grid.
    lines: Option<Lines>,
    next_grid_row: usize,
    free_text: Vec<usize>,
    /// The parser for quoted cells, which is created at the first line that has a quote.
    quoted: Option<QuotedCells>,
    pub log_reader: LogReader,
}

impl<'t> Records<'t> {
    pub fn open(table: &'t Table) -> Result<Self> {
        let mut lines = if table.is_grid() {
            None
        } else {
            Some(Lines::new(&table.source, table.encoding)?)
        };
        if let Some(lines) = &mut lines {
            for _ in 0..table.layout.skip {
                lines.next_line()?;
            }
        }
        let position = |name: &&str| {
            table
                .headers()
                .iter()
                .position(|header| header.eq_ignore_ascii_case(name))
        };
        Ok(Self {
            table,
            lines,
            next_grid_row: table.layout.skip,
            free_text: FREE_TEXT.iter().filter_map(position).collect(),
            quoted: None,
            log_reader: LogReader::default(),
        })
    }

    /// Loads the next row that is neither empty nor a comment. Returns false at the end of the
    /// table.
    pub fn next(&mut self, record: &mut Record) -> Result<bool> {
        while self.load(record)? {
            if !record.is_blank() && !self.is_comment(record) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether no more rows follow. Checking this may consume blank lines.
    pub fn is_at_end(&mut self) -> bool {
        let Some(lines) = &mut self.lines else {
            return match &self.table.layout.shape {
                Shape::Grid(grid) => !grid.load(self.next_grid_row, &mut Record::default()),
                _ => true,
            };
        };
        loop {
            match lines.peek() {
                Ok(Some(line)) if !line.contains(char::is_alphanumeric) => _ = lines.next_line(),
                next => return matches!(next, Ok(None)),
            }
        }
    }

    fn is_comment(&self, record: &Record) -> bool {
        let first = record.cell(0);
        let is_full_row = || {
            record.cells.len() >= self.table.headers().len()
                && record.iter().skip(1).any(|cell| !cell.is_empty())
        };
        match self.table.layout.shape {
            _ if first.starts_with("```") && record.cells.len() == 1 => true,
            Shape::Words => first.starts_with([';', '#']),
            Shape::Fixed(_) if first.starts_with("--") => true,
            // An id may be `#12`, so only a row of the wrong shape counts as a comment.
            _ => first.starts_with('#') && !is_full_row(),
        }
    }

    fn load(&mut self, record: &mut Record) -> Result<bool> {
        let shape = &self.table.layout.shape;
        let Some(lines) = &mut self.lines else {
            self.next_grid_row += 1;
            return Ok(
                matches!(shape, Shape::Grid(grid) if grid.load(self.next_grid_row - 1, record)),
            );
        };
        record.clear();
        record.line = lines.number() + 1;
        let Some(line) = lines.next_line()? else {
            return Ok(false);
        };
        match shape {
            Shape::Delimited(delimiter) if memchr::memchr(b'"', line.as_bytes()).is_some() => {
                let quoted = self
                    .quoted
                    .get_or_insert_with(|| QuotedCells::new(delimiter));
                let mut open = quoted.split(line, record, false) && !line.starts_with('#');
                while open {
                    match lines.next_line()? {
                        Some(line) if record.text.len() <= limits::LINE_BYTES => {
                            open = quoted.split(line, record, true)
                        }
                        _ => {
                            return Err(Error::at_line(
                                lines.file(),
                                record.line,
                                "a quote opens on this line and never closes",
                            ));
                        }
                    }
                }
            }
            Shape::Delimited(delimiter) => {
                record.text.push_str(line);
                record.split_plain(delimiter);
            }
            Shape::Unescaped(delimiter) => {
                record.text.push_str(line);
                record.split_plain(delimiter);
                Unescaped {
                    table: self.table,
                    delimiter,
                    free_text: &self.free_text,
                }
                .repair(lines, record)?;
            }
            Shape::Log => self.log_reader.read(self.table.format(), line, record),
            Shape::Fixed(starts) => record.split_fixed(line, starts),
            Shape::Words | Shape::Grid(_) => {
                record.text.push_str(line);
                record.split_words();
                if self.table.format() == Format::Swf {
                    let bytes = record.text.as_bytes();
                    // SWF writes -1 for "unknown", so such cells are emptied. The id is kept, so
                    // that the row is not mistaken for a blank one.
                    for cell in record.cells.iter_mut().skip(1) {
                        if bytes[cell.clone()] == *b"-1" {
                            cell.end = cell.start;
                        }
                    }
                }
            }
        }
        Ok(true)
    }
}

/// Repairs a `sacct` row whose free text contains the delimiter or a line break.
struct Unescaped<'a> {
    table: &'a Table,
    delimiter: &'a str,
    free_text: &'a [usize],
}

impl Unescaped<'_> {
    fn repair(&self, lines: &mut Lines, record: &mut Record) -> Result<()> {
        const MOST_LINE_BREAKS: usize = 1000;
        let width = self.table.headers().len();
        let Some(&first_text) = self
            .free_text
            .iter()
            .min()
            .filter(|&&first| first < record.cells.len())
        else {
            return Ok(());
        };
        let ends_in_text = self.free_text.contains(&(width - 1));
        for _ in 0..MOST_LINE_BREAKS {
            let Some(next) = lines.peek()? else { break };
            let continues =
                (record.cells.len() < width || ends_in_text) && !self.starts_row(next, first_text);
            if !continues || record.text.len() > limits::LINE_BYTES {
                break;
            }
            record.text.push('\n');
            record.text.push_str(next);
            record.split_plain(self.delimiter);
            lines.next_line()?;
        }
        // `sacct -p` ends each row with a delimiter, so an empty last cell is normally dropped. It
        // is kept if the position of the state shows that all extra cells belong to a text before
        // the state, because it is then a real cell.
        let extra = record.cells.len().saturating_sub(width);
        let has_state_after = |shift: usize| {
            self.table
                .columns
                .get(Field::State)
                .is_some_and(|state| is_slurm_state(record.cell(state.index + shift)))
        };
        if extra > 0
            && record.cell(record.cells.len() - 1).is_empty()
            && (!has_state_after(extra) || (0..extra).any(has_state_after))
        {
            record.cells.pop();
        }
        if let Some(surplus) = record
            .cells
            .len()
            .checked_sub(width)
            .filter(|&surplus| surplus > 0)
            && let Some(text) = self.owner_of(record, surplus)
        {
            record.cells[text].end = record.cells[text + surplus].end;
            record.cells.drain(text + 1..=text + surplus);
        }
        Ok(())
    }

    /// Returns the free-text column that the surplus cells belong to. If several could hold them,
    /// the position of the state and the syntax of constraints decide.
    fn owner_of(&self, record: &Record, surplus: usize) -> Option<usize> {
        let is_likely = |&text: &usize| {
            let state = self
                .table
                .columns
                .get(Field::State)
                .map(|state| state.index);
            let state = state.map(|at| record.cell(at + if at > text { surplus } else { 0 }));
            let is_feature = |at| !record.cell(at).is_empty() && !record.cell(at).contains(' ');
            state.is_none_or(is_slurm_state)
                && (!self.table.headers()[text].eq_ignore_ascii_case("Constraints")
                    || (text..=text + surplus).all(is_feature))
        };
        let fitting = || {
            self.free_text
                .iter()
                .copied()
                .filter(|&text| self.fits(record, text, surplus))
        };
        fitting().find(is_likely).or_else(|| fitting().next())
    }

    /// Whether `line` starts a new row. A truncated row must count as a row, rather than be
    /// appended to the text of the previous one.
    fn starts_row(&self, line: &str, first_text: usize) -> bool {
        let cells = line.split(self.delimiter).count();
        let id = self
            .table
            .columns
            .get(Field::Id)
            .filter(|id| id.index < first_text);
        let has_id = id
            .and_then(|id| line.split(self.delimiter).nth(id.index))
            .is_some_and(|id| id.starts_with(|c: char| c.is_ascii_digit()));
        cells >= self.table.headers().len() || (cells > 1 && has_id)
    }

    /// Whether the time and count columns parse if column `text` absorbs the surplus cells.
    fn fits(&self, record: &Record, text: usize, surplus: usize) -> bool {
        use Field::{Cpus, Eligible, End, Limit, Nodes, Runtime, Start, Submit};
        [Submit, Eligible, Start, End, Runtime, Limit, Cpus, Nodes]
            .into_iter()
            .all(|field| {
                let Some(column) = self.table.columns.get(field) else {
                    return true;
                };
                let cell =
                    record.cell(column.index + if column.index > text { surplus } else { 0 });
                match field {
                    _ if number::whole(cell).is_some() => true,
                    Submit => date::read(cell).is_some(),
                    Eligible | Start | End => {
                        is_missing(cell) || cell == "Unknown" || date::read(cell).is_some()
                    }
                    Cpus | Nodes => cell.starts_with(|c: char| c.is_ascii_digit()),
                    _ => cell.is_empty() || duration::read(cell).is_some(),
                }
            })
    }
}
