//! The one table writer.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};
use std::path::Path;

use super::typed::Cells;
use super::{Destination, Staged};
use crate::core::error::{Error, Result};
use crate::core::workload::time::Millis;
use crate::edges::input::cell::looks_like_formula;

/// A time in seconds, exact to the millisecond.
pub struct Seconds(pub Millis);

impl Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}.{:03}", if self.0 < 0 { "-" } else { "" }, self.0.abs() / 1000, self.0.abs() % 1000)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Delimited(u8),
    Json,
    Workbook,
    #[cfg(feature = "parquet")]
    Parquet,
    #[cfg(feature = "parquet")]
    Arrow,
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
    /// Formats whose columns have types, which are only known once every row is.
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
        #[cfg(feature = "parquet")]
        "parquet" | "pq" => Kind::Parquet,
        #[cfg(feature = "parquet")]
        "arrow" | "ipc" | "feather" => Kind::Arrow,
        #[cfg(not(feature = "parquet"))]
        "parquet" | "pq" | "arrow" | "ipc" | "feather" => {
            return Err(Error::in_file(path.display(), crate::edges::input::table::PARQUET_ADVICE));
        }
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

    pub fn create<H: Display>(destination: &Destination, headers: impl IntoIterator<Item = H>) -> Result<Self> {
        let (kind, packing) = kind_of(destination.path())?;
        let staged = destination.stage()?;
        let stream = match packing {
            Packing::Plain => Stream::Plain(staged),
            Packing::Gzip => Stream::Gzip(flate2::write::GzEncoder::new(staged, flate2::Compression::default())),
            Packing::Zstd => Stream::Zstd(
                zstd::Encoder::new(staged, 0).map_err(|source| Error::io("write", destination.path(), source))?,
            ),
        };
        let body = match kind {
            Kind::Delimited(delimiter) => Body::Delimited(Box::new(
                csv::WriterBuilder::new().delimiter(delimiter).buffer_capacity(1 << 16).from_writer(stream),
            )),
            typed => Body::Typed(Cells::default(), typed, Box::new(stream)),
        };
        let mut writer = Self { destination: destination.clone(), body, buffer: String::new() };
        headers.into_iter().try_for_each(|header| writer.cell(header))?;
        writer.end_row()?;
        Ok(writer)
    }

    pub fn cell(&mut self, value: impl Display) -> Result<()> {
        self.buffer.clear();
        let _ = write!(self.buffer, "{value}");
        match &mut self.body {
            Body::Typed(cells, ..) => cells.push(&self.buffer),
            Body::Delimited(writer) => {
                if looks_like_formula(&self.buffer) && !self.buffer.parse::<f64>().is_ok_and(f64::is_finite) {
                    self.buffer.insert(0, '\'');
                }
                writer.write_field(&self.buffer).map_err(|error| failed(&self.destination, error))?;
            }
        }
        Ok(())
    }

    /// A cell that is empty for `None`.
    pub fn optional(&mut self, value: Option<impl Display>) -> Result<()> {
        match value {
            Some(value) => self.cell(value),
            None => self.cell(""),
        }
    }

    pub fn end_row(&mut self) -> Result<()> {
        match &mut self.body {
            Body::Typed(cells, ..) => {
                cells.end_row();
                Ok(())
            }
            Body::Delimited(writer) => {
                writer.write_record(None::<&[u8]>).map_err(|error| failed(&self.destination, error))
            }
        }
    }

    pub fn row(&mut self, cells: &[&dyn Display]) -> Result<()> {
        cells.iter().try_for_each(|cell| self.cell(cell))?;
        self.end_row()
    }

    pub fn finish(self) -> Result<Staged> {
        let finish = |body| {
            let stream = match body {
                Body::Delimited(writer) => writer.into_inner().map_err(csv::IntoInnerError::into_error)?,
                Body::Typed(cells, kind, mut stream) => {
                    stream.write_all(&match kind {
                        Kind::Workbook => cells.workbook()?,
                        #[cfg(feature = "parquet")]
                        Kind::Parquet | Kind::Arrow => cells.frame(kind == Kind::Parquet)?,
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

/// Keeps the system's error whole, so that a closed pipe is still known for one.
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
