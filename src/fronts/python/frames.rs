//! Converts data frames to and from typed columns, so that a frame goes through the same table
//! reader and writer as a file. `python/ares/_frames.py` does the Python side of the conversion.

use std::io;
use std::path::PathBuf;

use numpy::PyReadonlyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::work::exception;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::edges::output::Frame;
use crate::edges::table::frame_codec::{FrameCodec, HOST_CODEC};
use crate::edges::table::{Grid, Source};
use crate::edges::value::{ColumnType, Scalar, Series, Value};
use crate::studies::replay::{ReplaySettings, TraceFile};

const KINDS: [(&str, ColumnType); 7] = [
    ("whole", ColumnType::Whole),
    ("real", ColumnType::Real),
    ("flag", ColumnType::Flag),
    ("text", ColumnType::Text),
    ("wall_time", ColumnType::WallTime),
    ("instant", ColumnType::Instant),
    ("duration", ColumnType::Duration),
];
/// Marks a missing value in every kind of column except `real`, which uses NaN.
const MISSING: i64 = i64::MIN;

/// One column of a frame. Each value is 64 bits wide: the bits of a floating-point number, an index
/// into `texts`, or an integer.
#[derive(FromPyObject)]
pub struct Column<'py> {
    name: String,
    kind: String,
    values: PyReadonlyArray1<'py, i64>,
    texts: Vec<String>,
    /// For a column of instants, the time zone in which the frame shows them.
    zone: Option<String>,
}

fn cell(kind: ColumnType, bits: i64, texts: &[String]) -> Value<'_> {
    match kind {
        ColumnType::Real => f64::from_bits(bits as u64).into(),
        _ if bits == MISSING => Value::Missing,
        ColumnType::Text => texts.get(bits as usize).map(String::as_str).into(),
        ColumnType::Flag => Scalar::Flag(bits != 0).into(),
        ColumnType::WallTime => Scalar::WallTime(bits).into(),
        ColumnType::Instant => Scalar::Instant(bits).into(),
        ColumnType::Duration => Scalar::Duration(bits).into(),
        _ => bits.into(),
    }
}

/// Builds a table from a frame's columns. `first_row` is the number by which messages refer to the
/// first row.
fn grid_of(py: Python, name: &str, columns: &[Column], first_row: u64) -> PyResult<Grid> {
    let mut grid = Grid::default();
    // The frame's zone is used only if every time column has one. A timestamp without a zone could
    // be in any zone, so in that case the user has to state it.
    let mut dated = columns
        .iter()
        .filter(|column| ["instant", "wall_time"].contains(&column.kind.as_str()));
    let first = dated.next().and_then(|column| column.zone.clone());
    grid.zone = first.filter(|_| dated.all(|column| column.zone.is_some()));
    columns
        .iter()
        .for_each(|column| grid.push(column.name.as_str()));
    grid.end_row(name, first_row.saturating_sub(1))
        .map_err(exception)?;
    let kind = |column: &Column| {
        KINDS
            .into_iter()
            .find(|(name, _)| *name == column.kind)
            .map_or(ColumnType::Whole, |(_, kind)| kind)
    };
    let typed = columns
        .iter()
        .map(|column| Ok((kind(column), column.values.as_slice()?, &column.texts[..])));
    let typed = typed.collect::<PyResult<Vec<_>>>()?;
    let lengths = typed.iter().map(|(_, values, _)| values.len());
    let row_count = lengths.min().unwrap_or(0);
    for row in 0..row_count {
        typed
            .iter()
            .for_each(|&(kind, values, texts)| grid.push(cell(kind, values[row], texts)));
        grid.end_row(name, first_row + row as u64)
            .map_err(exception)?;
        if row % 65_536 == 0 {
            py.check_signals()?;
        }
    }
    Ok(grid)
}

/// A table that the caller passed, as a path or as a frame.
pub enum TableInput {
    Path(PathBuf),
    Frame(Source),
}

impl<'py> FromPyObject<'_, 'py> for TableInput {
    type Error = PyErr;

    fn extract(given: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if !given.is_instance_of::<pyo3::types::PyTuple>() {
            return given.extract().map(Self::Path);
        }
        let (name, columns): (String, Vec<Column>) = given.extract()?;
        Ok(Self::Frame(Source::from_grid(
            &name,
            grid_of(given.py(), &name, &columns, 0)?,
        )))
    }
}

impl TableInput {
    pub fn source(&self) -> Result<Source> {
        match self {
            Self::Path(path) => Source::open(path),
            Self::Frame(source) => Ok(source.clone()),
        }
    }

    /// Opens the table as a trace. `others` are the frames that the settings refer to, such as the
    /// quota tree.
    pub fn trace(&self, settings: &ReplaySettings, others: &[Self]) -> Result<TraceFile> {
        let trace = match self {
            Self::Path(path) => TraceFile::open(path, settings),
            Self::Frame(source) => TraceFile::of(source.clone(), settings),
        };
        Ok(TraceFile {
            given: others.iter().map(Self::source).collect::<Result<_>>()?,
            ..trace?
        })
    }
}

/// A frame on its way to Python, as each column's name, kind and values.
pub type Lists = Vec<(String, &'static str, Py<PyAny>)>;

pub fn lists(py: Python, frame: Frame) -> PyResult<Lists> {
    let list = |(name, series)| {
        let (kind, values) = match series {
            Series::Counts(kind, counts) => (kind, counts.into_py_any(py)),
            Series::Reals(reals) => (ColumnType::Real, reals.into_py_any(py)),
            Series::Flags(flags) => (ColumnType::Flag, flags.into_py_any(py)),
            Series::Texts(texts) => (ColumnType::Text, texts.into_py_any(py)),
        };
        let kind_name = KINDS
            .into_iter()
            .find(|(_, known)| *known == kind)
            .map_or("whole", |(kind_name, _)| kind_name);
        Ok((name, kind_name, values?))
    };
    frame.into_iter().map(list).collect()
}

/// Registers pyarrow as the reader and writer of Parquet and Arrow files, so that the wheel does
/// not need polars.
pub fn lend_codec() {
    let read = |source: &Source| {
        let bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
        let grid = Python::attach(|py| {
            let columns = py
                .import("ares._frames")?
                .call_method1("decode", (bytes, limits::IN_MEMORY_BYTES / 8))?;
            grid_of(py, source.name(), &columns.extract::<Vec<Column>>()?, 2)
        });
        grid.map_err(|error| {
            Error::in_file(
                source.name(),
                format!("not a readable Parquet or Arrow file ({error})"),
            )
        })
    };
    let write = |frame: Frame, as_parquet: bool| {
        Python::attach(|py| {
            let bytes = py
                .import("ares._frames")?
                .call_method1("encode", (lists(py, frame)?, as_parquet))?;
            Ok::<_, PyErr>(bytes.extract::<PyBackedBytes>()?.to_vec())
        })
        .map_err(io::Error::other)
    };
    _ = HOST_CODEC.set(FrameCodec { read, write });
}
