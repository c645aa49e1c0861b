//! The one table writer.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

use super::typed::Cells;
use super::{Destination, Staged};
use crate::core::error::{Error, Result};
use crate::edges::input::cell::looks_like_formula;
use crate::edges::input::table::frame_codec::FrameCodec;
use crate::edges::value::{ColumnType, Value};

#[derive(Clone, Copy)]
enum Kind {
    Delimited(u8),
    Json,
    Workbook,
    /// Parquet, or else Arrow.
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

fn kind_of(path: &Path) -> Result<(Kind, Packing)> {
    let extension =
        |path: &Path| path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).unwrap_or_default();
    let (packing, inner) = match extension(path).as_str() {
        "gz" => (Packing::Gzip, path.with_extension("")),
        "zst" => (Packing::Zstd, path.with_extension("")),
        _ => (Packing::Plain, path.into()),
    };
    let kind = match extension(&inner).as_str() {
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
                ["csv", "tsv", "json", "xlsx", "parquet", "arrow", "csv.gz", "csv.zst"],
            ));
        }
    };
    Ok((kind, packing))
}

impl TableWriter {
    /// Checks that the path's extension names a format that this build has.
    pub fn check_format(path: &Path) -> Result<()> {
        kind_of(path).map(drop)
    }

    pub fn create<H: Into<String>>(
        destination: &Destination,
        columns: impl IntoIterator<Item = (H, ColumnType)>,
    ) -> Result<Self> {
        let (kind, packing) = kind_of(destination.path())?;
        let staged = destination.stage()?;
        let stream = match packing {
            Packing::Plain => Stream::Plain(staged),
            Packing::Gzip => Stream::Gzip(flate2::write::GzEncoder::new(staged, flate2::Compression::default())),
            Packing::Zstd => Stream::Zstd(
                zstd::Encoder::new(staged, 0).map_err(|source| Error::io("write", destination.path(), source))?,
            ),
        };
        let columns: Vec<(String, ColumnType)> =
            columns.into_iter().map(|(header, kind)| (header.into(), kind)).collect();
        let (destination, buffer) = (destination.clone(), String::new());
        let Kind::Delimited(delimiter) = kind else {
            return Ok(Self { destination, body: Body::Typed(Cells::new(columns), kind, Box::new(stream)), buffer });
        };
        let text = csv::WriterBuilder::new().delimiter(delimiter).buffer_capacity(1 << 16).from_writer(stream);
        let mut writer = Self { destination, body: Body::Delimited(Box::new(text)), buffer };
        writer.row(columns.iter().map(|(header, _)| header.as_str().into())).map(|()| writer)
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
        if looks_like_formula(&self.buffer) && !self.buffer.parse::<f64>().is_ok_and(f64::is_finite) {
            self.buffer.insert(0, '\'');
        }
        writer.write_field(&self.buffer).map_err(|error| failed(&self.destination, error))
    }

    pub fn end_row(&mut self) -> Result<()> {
        let Body::Delimited(writer) = &mut self.body else { return Ok(()) };
        writer.write_record(None::<&[u8]>).map_err(|error| failed(&self.destination, error))
    }

    /// Writes the rest of a row.
    pub fn row<'v>(&mut self, cells: impl IntoIterator<Item = Value<'v>>) -> Result<()> {
        cells.into_iter().try_for_each(|cell| self.cell(cell))?;
        self.end_row()
    }

    pub fn finish(self) -> Result<Staged> {
        let finish = |body| {
            let stream = match body {
                Body::Delimited(writer) => writer.into_inner().map_err(csv::IntoInnerError::into_error)?,
                Body::Typed(cells, kind, mut stream) => {
                    stream.write_all(&match kind {
                        Kind::Workbook => cells.workbook()?,
                        Kind::Frame(codec, as_parquet) => (codec.write)(cells.series(), as_parquet)?,
                        _ => cells.json()?,
                    })?;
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
