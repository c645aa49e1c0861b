//! Writes a table to a file, in the format and with the compression that the file's extension
//! names. Delimited formats are streamed, while typed formats are collected in memory and written
//! at the end.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use super::typed::Cells;
use super::{Destination, Staged};
use crate::core::error::{Error, Result};
use crate::edges::table::cell::looks_like_formula;
use crate::edges::table::frame_codec::FrameCodec;
use crate::edges::value::{ColumnType, Value};

#[derive(Clone, Copy)]
enum Kind {
    Delimited(u8),
    Json,
    Workbook,
    /// The flag is true for Parquet and false for Arrow.
    Frame(FrameCodec, bool),
}

#[derive(Clone, Copy, PartialEq)]
enum Packing {
    Plain,
    Gzip,
    Zstd,
}

enum Stream {
    Plain(Staged),
    Gzip(flate2::write::GzEncoder<Staged>),
    Zstd(zstd::Encoder<'static, Staged>),
}

enum Body {
    Delimited(Box<csv::Writer<Stream>>),
    /// Formats whose columns have types. They are written once every row is known.
    Typed(Cells, Kind, Box<Stream>),
}

pub struct TableWriter {
    destination: Destination,
    body: Body,
    buffer: String,
}

/// Returns the file's compression and the extension of its format, such as `csv` for `jobs.csv.gz`.
fn packing_of(path: &Path) -> (Packing, String) {
    let extension = |path: &Path| {
        path.extension()
            .map(|extension| extension.to_string_lossy().to_lowercase())
            .unwrap_or_default()
    };
    match extension(path).as_str() {
        "gz" => (Packing::Gzip, extension(&path.with_extension(""))),
        "zst" => (Packing::Zstd, extension(&path.with_extension(""))),
        uncompressed => (Packing::Plain, uncompressed.into()),
    }
}

fn kind_of(path: &Path) -> Result<Kind> {
    Ok(match packing_of(path).1.as_str() {
        "" | "csv" | "txt" | "out" => Kind::Delimited(b','),
        "tsv" | "tab" => Kind::Delimited(b'\t'),
        "json" => Kind::Json,
        "xlsx" => Kind::Workbook,
        "parquet" | "pq" => Kind::Frame(FrameCodec::for_file(path.display())?, true),
        "arrow" | "ipc" | "feather" => Kind::Frame(FrameCodec::for_file(path.display())?, false),
        other => {
            return Err(Error::unknown(
                "table extension",
                other,
                [
                    "csv", "tsv", "json", "xlsx", "parquet", "arrow", "csv.gz", "csv.zst",
                ],
            ));
        }
    })
}

impl TableWriter {
    /// Checks that the path's extension names a format that this build supports.
    pub fn check_format(path: &Path) -> Result<()> {
        kind_of(path).map(drop)
    }

    pub fn create<H: Into<String>>(
        destination: &Destination,
        columns: impl IntoIterator<Item = (H, ColumnType)>,
    ) -> Result<Self> {
        let (kind, stream) = (kind_of(destination.path())?, Stream::open(destination)?);
        let columns: Vec<(String, ColumnType)> = columns
            .into_iter()
            .map(|(header, kind)| (header.into(), kind))
            .collect();
        let (destination, buffer) = (destination.clone(), String::new());
        let Kind::Delimited(delimiter) = kind else {
            return Ok(Self {
                destination,
                body: Body::Typed(Cells::new(columns), kind, Box::new(stream)),
                buffer,
            });
        };
        let text = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .buffer_capacity(1 << 16)
            .from_writer(stream);
        let mut writer = Self {
            destination,
            body: Body::Delimited(Box::new(text)),
            buffer,
        };
        writer
            .row(columns.iter().map(|(header, _)| header.as_str().into()))
            .map(|()| writer)
    }

    /// Whether the path's extension is that of an SWF log.
    pub fn is_log(path: &Path) -> bool {
        packing_of(path).1 == "swf"
    }

    /// Creates an SWF log, which begins with the `notes` as comments and has no header row.
    pub fn create_log(
        destination: &Destination,
        notes: impl Iterator<Item = String>,
    ) -> Result<Self> {
        let mut stream = Stream::open(destination)?;
        let notes = String::from_iter(notes.map(|note| format!("; {note}\n")));
        stream
            .write_all(notes.as_bytes())
            .map_err(|source| Error::io("write", destination.path(), source))?;
        let text = csv::WriterBuilder::new()
            .delimiter(b' ')
            .from_writer(stream);
        Ok(Self {
            destination: destination.clone(),
            body: Body::Delimited(Box::new(text)),
            buffer: String::new(),
        })
    }

    pub fn cell<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<()> {
        let writer = match &mut self.body {
            Body::Typed(cells, ..) => {
                cells.push(value.into());
                return Ok(());
            }
            Body::Delimited(writer) => writer,
        };
        self.buffer.clear();
        let _ = write!(self.buffer, "{}", value.into());
        if looks_like_formula(&self.buffer) && !self.buffer.parse::<f64>().is_ok_and(f64::is_finite)
        {
            self.buffer.insert(0, '\'');
        }
        writer
            .write_field(&self.buffer)
            .map_err(|error| failed(&self.destination, error))
    }

    pub fn end_row(&mut self) -> Result<()> {
        let Body::Delimited(writer) = &mut self.body else {
            return Ok(());
        };
        writer
            .write_record(None::<&[u8]>)
            .map_err(|error| failed(&self.destination, error))
    }

    /// Writes the remaining cells of a row, and ends the row.
    pub fn row<'v>(&mut self, cells: impl IntoIterator<Item = Value<'v>>) -> Result<()> {
        cells.into_iter().try_for_each(|cell| self.cell(cell))?;
        self.end_row()
    }

    pub fn finish(self) -> Result<Staged> {
        let finish = |body| {
            let stream = match body {
                Body::Delimited(writer) => writer
                    .into_inner()
                    .map_err(csv::IntoInnerError::into_error)?,
                Body::Typed(cells, kind, mut stream) => {
                    let mut out = io::BufWriter::with_capacity(1 << 16, &mut *stream);
                    match kind {
                        Kind::Workbook => cells.write_workbook(&mut out)?,
                        Kind::Frame(codec, as_parquet) => {
                            out.write_all(&(codec.write)(cells.series(), as_parquet)?)?
                        }
                        _ => cells.write_json(&mut out)?,
                    }
                    out.into_inner().map_err(io::IntoInnerError::into_error)?;
                    *stream
                }
            };
            match stream {
                Stream::Plain(staged) => Ok(staged),
                Stream::Gzip(encoder) => encoder.finish(),
                Stream::Zstd(encoder) => encoder.finish(),
            }
        };
        finish(self.body).map_err(|source| Error::io("write", self.destination.path(), source))
    }
}

fn failed(destination: &Destination, error: csv::Error) -> Error {
    let source = match error.into_kind() {
        csv::ErrorKind::Io(source) => source,
        other => io::Error::other(format!("{other:?}")),
    };
    Error::io("write", destination.path(), source)
}

impl Stream {
    fn open(destination: &Destination) -> Result<Self> {
        let staged = destination.stage()?;
        Ok(match packing_of(destination.path()).0 {
            Packing::Plain => Self::Plain(staged),
            Packing::Gzip => Self::Gzip(flate2::write::GzEncoder::new(
                staged,
                flate2::Compression::default(),
            )),
            Packing::Zstd => Self::Zstd(
                zstd::Encoder::new(staged, 0)
                    .map_err(|source| Error::io("write", destination.path(), source))?,
            ),
        })
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Plain(staged) => staged.write(bytes),
            Self::Gzip(encoder) => encoder.write(bytes),
            Self::Zstd(encoder) => encoder.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
