//! Detects a file's layout from its first bytes and lines: the format, the delimiter and the header
//! row. It runs when a table is opened.

use encoding_rs::Encoding;

use super::field::{Field, Needed, folded};
use super::frame_codec::FrameCodec;
use super::grid::{Grid, SAMPLE_ROWS, decoded};
use super::header::{Candidate, HeaderFinder};
use super::logs::batsim;
use super::quoted::QuotedCells;
use super::settings::{Format, TableSettings};
use super::shape::{Layout, Shape};
use super::split::Record;
use super::text::Lines;
use super::workbook::Sheets;
use super::{Source, json, logs, swf, workbook};
use crate::core::error::{Error, Result};
use crate::core::limits;

const SAMPLE_LINES: usize = 5000;
const SAMPLE_BYTES: usize = 1 << 20;

impl Layout {
    pub fn detect(
        source: &Source,
        settings: &TableSettings,
        encoding: Option<&'static Encoding>,
        needed: Needed,
    ) -> Result<Self> {
        let file = source.name();
        let finder = HeaderFinder::new(settings);
        if let Some(grid) = source.grid() {
            let header = finder.best(first_rows(grid).get(..1).unwrap_or_default());
            return Ok(Self {
                skip: 1,
                ..finder.settle(file, header, Shape::Grid(grid.clone()))?
            });
        }
        let mut sheets = Sheets::default();
        let grid = match source.head(8)?.as_slice() {
            [b'P', b'K', 3, 4, ..] => {
                let fit = |grid: &Grid| finder.fit(&first_rows(grid), needed);
                decoded(file, || {
                    workbook::read(source, settings.sheet.as_deref(), &mut sheets, fit)
                })?
            }
            [b'P', b'A', b'R', b'1', ..] | [b'A', b'R', b'R', b'O', b'W', b'1', ..] => {
                decoded(file, || (FrameCodec::for_file(file)?.read)(source))?
            }
            [0xd0, 0xcf, 0x11, 0xe0, ..] => {
                return Err(Error::in_file(
                    file,
                    "this is an old xls or an encrypted workbook; save it as xlsx or CSV",
                ));
            }
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
                return Err(Error::in_file(
                    file,
                    "only gzip and zstd are unpacked; pipe it through bzcat or xzcat, and read `-`",
                ));
            }
            _ => {
                let lines = sample(source, encoding)?;
                if !is_json(&lines) || logs::detect(&lines).is_some() {
                    return Self::of_text(file, &lines, &finder);
                }
                let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
                let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
                if batsim::is_workload(&text) {
                    let (grid, resources) = batsim::read(file, &text)?;
                    let preamble =
                        Vec::from_iter(resources.map(|count| format!("MaxProcs: {count}")));
                    return Ok(Self::with_headers(
                        Shape::Grid(grid.into()),
                        Format::Batsim,
                        &batsim::HEADERS,
                        preamble,
                    ));
                }
                json::read(file, &text)?
            }
        };
        let header = finder.best(&first_rows(&grid));
        Ok(Self {
            sheets,
            ..finder.settle(file, header, Shape::Grid(grid.into()))?
        })
    }

    /// Builds the layout for a format whose files have no header row. The `preamble` uses the keys
    /// of an SWF header.
    fn with_headers(shape: Shape, format: Format, headers: &[&str], preamble: Vec<String>) -> Self {
        let headers = headers.iter().map(|&header| header.into()).collect();
        Self {
            shape,
            format,
            headers,
            skip: 0,
            preamble,
            sheets: Sheets::default(),
        }
    }

    fn of_text(file: &str, lines: &[String], finder: &HeaderFinder) -> Result<Self> {
        let settings = finder.settings;
        if settings.format.map_or_else(
            || settings.header.is_none() && swf::is_log(lines),
            |format| format == Format::Swf,
        ) {
            let preamble = lines
                .iter()
                .filter_map(|line| line.trim_start().strip_prefix(';'))
                .map(|note| note.trim().into())
                .collect();
            return Ok(Self::with_headers(
                Shape::Words,
                Format::Swf,
                &swf::HEADERS,
                preamble,
            ));
        }
        if let Some(format) = settings
            .format
            .or_else(|| logs::detect(lines))
            .filter(|format| Format::LOGS.contains(format))
        {
            return Ok(Self::with_headers(
                Shape::Log,
                format,
                &logs::HEADERS,
                Vec::new(),
            ));
        }
        if let Some((index, starts)) = lines
            .iter()
            .enumerate()
            .skip(1)
            .find_map(|(index, line)| Some((index, dashed_columns(line)?)))
        {
            let mut record = Record::default();
            record.split_fixed(&lines[index - 1], &starts);
            if let Some(header) = finder
                .best(&[with_whole_headers(&record)])
                .filter(|header| header.merit.0 > 1)
            {
                // A script may have rewritten the rows with tabs but left the fixed-width header
                // unchanged.
                let first_row = lines[index + 1..]
                    .iter()
                    .find(|line| !line.trim().is_empty());
                let has_tabs = first_row.is_some_and(|row| row.split('\t').count() >= starts.len());
                let shape = if has_tabs {
                    Shape::Unescaped("\t".into())
                } else {
                    Shape::Fixed(starts)
                };
                let layout = finder.settle(file, Some(header), shape)?;
                return Ok(Self {
                    skip: index + 1,
                    ..layout
                });
            }
        }
        let tried = delimiters(lines, settings)
            .into_iter()
            .filter_map(|delimiter| {
                let mut quoted = QuotedCells::new(&delimiter);
                let split = |line: &String| {
                    let mut record = Record::default();
                    if delimiter == " " {
                        record.text.clone_from(line);
                        record.split_words();
                    } else {
                        quoted.split(line, &mut record, false);
                    }
                    record
                };
                Some((
                    finder.best(&lines.iter().map(split).collect::<Vec<_>>())?,
                    delimiter,
                ))
            });
        // Titles and headers contain spaces, so a space is chosen as the delimiter only if no other
        // delimiter gives a plausible header.
        let enough = if settings.header.is_some() { 1 } else { 2 };
        let wins = |(next, delimiter): &(Candidate, String), best: &Candidate| {
            next.merit > best.merit
                && (delimiter != " " || (next.merit.0 >= enough && best.merit.0 < enough))
        };
        let Some((header, delimiter)) =
            tried.reduce(|best, next| if wins(&next, &best.0) { next } else { best })
        else {
            return finder.settle(file, None, Shape::Words);
        };
        let has_quotes = lines[header.index].starts_with('"');
        let shape = if delimiter == " " {
            Shape::Words
        } else {
            Shape::Delimited(delimiter)
        };
        let mut layout = finder.settle(file, Some(header), shape)?;
        match &layout.shape {
            Shape::Delimited(delimiter)
                if layout.format == Format::Sacct && delimiter.contains('|') && !has_quotes =>
            {
                layout.shape = Shape::Unescaped(delimiter.clone());
            }
            _ => {}
        }
        Ok(layout)
    }
}

/// Returns the first lines of a text file, enough to detect its layout.
pub(super) fn sample(source: &Source, encoding: Option<&'static Encoding>) -> Result<Vec<String>> {
    let mut lines = Lines::new(source, encoding)?;
    let mut sample = Vec::new();
    let (mut rows, mut bytes) = (0, 0);
    // JSON may be a single line of any length, so it must be recognised before any line is read.
    // The sample is large enough to recognise a log with one object per line.
    let start = String::from_utf8_lossy(&source.head(1 << 16)?).into_owned();
    if is_json(std::slice::from_ref(&start)) {
        return Ok(start
            .trim_start_matches('\u{feff}')
            .lines()
            .map(String::from)
            .collect());
    }
    while rows < SAMPLE_ROWS && sample.len() < SAMPLE_LINES && bytes < SAMPLE_BYTES {
        let Some(line) = lines.next_line()? else {
            break;
        };
        rows += usize::from(line.contains(char::is_alphanumeric) && !line.starts_with(['#', ';']));
        bytes += line.len();
        sample.push(line.to_owned());
    }
    Ok(sample)
}

fn first_rows(grid: &Grid) -> Vec<Record> {
    let load = |row| {
        let mut record = Record::default();
        grid.load(row, &mut record).then_some(record)
    };
    (0..SAMPLE_ROWS).map_while(load).collect()
}

fn is_json(lines: &[String]) -> bool {
    let mut visible = lines
        .iter()
        .flat_map(|line| line.chars())
        .filter(|&c| !c.is_whitespace() && c != '\u{feff}');
    matches!(
        (visible.next(), visible.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']'))
    )
}

/// If this is the line of dashes under a fixed-width header, returns where each column starts.
fn dashed_columns(line: &str) -> Option<Vec<usize>> {
    let bytes = line.as_bytes();
    let starts =
        (0..bytes.len()).filter(|&at| bytes[at] == b'-' && (at == 0 || bytes[at - 1] == b' '));
    let is_rule = bytes.iter().all(|byte| b"- ".contains(byte)) && line.contains("--");
    is_rule
        .then(|| starts.collect::<Vec<_>>())
        .filter(|starts| starts.len() > 1)
}

/// Restores truncated headers. Slurm shortens a header to its column's width without marking it,
/// for example `TimelimitRaw` to `TimelimitR`.
fn with_whole_headers(header: &Record) -> Record {
    let mut whole = Record::default();
    for (index, cell) in header.iter().enumerate() {
        let is_known = || {
            Field::ALL
                .iter()
                .any(|field| field.recognise(&folded(cell)).is_some())
        };
        let may_be_cut = cell.len() > 2 && header.raw(index).len() <= cell.len() + 1 && !is_known();
        let mut longer = Field::ALL
            .iter()
            .flat_map(|field| field.headers())
            .filter(|known| known.starts_with(cell));
        whole.push(match (longer.next(), longer.next()) {
            (Some(only), None) if may_be_cut => only,
            _ => cell,
        });
    }
    whole
}

/// Returns the delimiters to try, or only the one that the user gave.
fn delimiters(lines: &[String], settings: &TableSettings) -> Vec<String> {
    if let Some(given) = settings
        .delimiter
        .as_deref()
        .filter(|given| !given.is_empty())
    {
        return vec![if matches!(given, "tab" | "\\t") {
            "\t".into()
        } else {
            given.into()
        }];
    }
    // The characters after the first word may be a custom delimiter from `sacct --delimiter`.
    let after_first_word = lines
        .first()
        .map(|line| line.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_'));
    let custom = after_first_word.and_then(|rest| {
        rest.split(|c: char| c.is_alphanumeric() || c.is_whitespace() || c == '"')
            .next()
    });
    let custom = custom.filter(|custom| {
        (1..=4).contains(&custom.len())
            && lines[0].matches(custom).count() > 1
            && !custom.starts_with([',', ';', '.', '-'])
    });
    let custom =
        custom.filter(|custom| *custom != "||" && lines[0].starts_with(char::is_alphabetic));
    custom
        .into_iter()
        .chain([",", ";", "\t", "|", " "])
        .map(String::from)
        .collect()
}
