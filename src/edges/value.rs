//! Defines typed table cells. The table readers and writers share these types, so a number, flag or
//! date keeps its type when it is copied from one file to another.

use std::fmt;

use crate::core::workload::time::{Millis, SECOND, format_timestamp};

/// A cell that is not text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar {
    Whole(i64),
    Real(f64),
    /// A real number of seconds that is exact to the millisecond.
    Seconds(Millis),
    Flag(bool),
    /// A date and time without a time zone, in milliseconds since 1970 on that local clock.
    WallTime(Millis),
    /// Milliseconds since 1970 began in UTC.
    Instant(Millis),
    Duration(Millis),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'t> {
    Missing,
    Text(&'t str),
    Scalar(Scalar),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Whole,
    Real,
    Flag,
    WallTime,
    Instant,
    Duration,
    /// A column copied from a file without types. It holds numbers if every cell is a plain number,
    /// and text otherwise.
    Untyped,
    /// Like `Untyped`, but for ids and names, which can be whole numbers but never real numbers.
    UntypedNames,
}

impl Scalar {
    #[inline]
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Whole(number) => Some(number as f64),
            Self::Real(number) => Some(number),
            Self::Seconds(time) => Some(time as f64 / SECOND as f64),
            _ => None,
        }
    }
}

impl Value<'_> {
    /// Returns `None` for a missing value, which fits a column of any type.
    pub fn column_type(self) -> Option<ColumnType> {
        Some(match self {
            Self::Missing => return None,
            Self::Text(_) => ColumnType::Text,
            Self::Scalar(Scalar::Whole(_)) => ColumnType::Whole,
            Self::Scalar(Scalar::Real(_) | Scalar::Seconds(_)) => ColumnType::Real,
            Self::Scalar(Scalar::Flag(_)) => ColumnType::Flag,
            Self::Scalar(Scalar::WallTime(_)) => ColumnType::WallTime,
            Self::Scalar(Scalar::Instant(_)) => ColumnType::Instant,
            Self::Scalar(Scalar::Duration(_)) => ColumnType::Duration,
        })
    }
}

impl ColumnType {
    /// Returns the type of a column that holds cells of both types.
    pub fn with(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Whole, Self::Real) | (Self::Real, Self::Whole) => Self::Real,
            _ => Self::Untyped,
        }
    }
}

/// Formats the value as it is written to a text file.
impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let date = |time: Millis| {
            format_timestamp(
                time,
                if time % SECOND == 0 {
                    "%F %T"
                } else {
                    "%F %T%.3f"
                },
            )
        };
        match *self {
            Self::Missing => Ok(()),
            Self::Text(text) => f.write_str(text),
            Self::Scalar(Scalar::Whole(number)) => number.fmt(f),
            Self::Scalar(Scalar::Real(number)) => number.fmt(f),
            Self::Scalar(Scalar::Seconds(time)) => {
                write!(
                    f,
                    "{}{}.{:03}",
                    if time < 0 { "-" } else { "" },
                    time.abs() / SECOND,
                    time.abs() % SECOND
                )
            }
            Self::Scalar(Scalar::Flag(flag)) => flag.fmt(f),
            Self::Scalar(Scalar::WallTime(time)) => f.write_str(&date(time)),
            Self::Scalar(Scalar::Instant(time)) => write!(f, "{}Z", date(time)),
            Self::Scalar(Scalar::Duration(time)) => write!(f, "{time}ms"),
        }
    }
}

impl<'t> From<&'t str> for Value<'t> {
    fn from(text: &'t str) -> Self {
        if text.is_empty() {
            Self::Missing
        } else {
            Self::Text(text)
        }
    }
}

impl From<Scalar> for Value<'_> {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl From<f64> for Value<'_> {
    fn from(number: f64) -> Self {
        if number.is_nan() {
            Self::Missing
        } else {
            Scalar::Real(number).into()
        }
    }
}

impl<T: Into<Self>> From<Option<T>> for Value<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

macro_rules! from_whole {
    ($($type:ty),*) => {$(
        impl From<$type> for Value<'_> {
            fn from(number: $type) -> Self {
                Scalar::Whole(number.into()).into()
            }
        }
    )*};
}

from_whole!(u8, u16, u32, i64);

/// A whole column of one type, as a data frame holds it.
#[cfg_attr(
    not(any(feature = "parquet", feature = "python")),
    allow(dead_code, reason = "only frames have columns")
)]
#[derive(Clone)]
pub enum Series {
    /// Whole numbers, or times and durations in milliseconds. The column type says which.
    Counts(ColumnType, Vec<Option<i64>>),
    Reals(Vec<Option<f64>>),
    Flags(Vec<Option<bool>>),
    Texts(Vec<Option<String>>),
}

/// How to read the 64 bits that [`Values`] keeps of a cell.
#[derive(Debug, Clone, Copy)]
enum Tag {
    Missing,
    Text,
    Whole,
    Real,
    Seconds,
    Flag,
    WallTime,
    Instant,
    Duration,
}

/// A compact list of values. It needs nine bytes for each value, plus the bytes of any text.
#[derive(Debug, Default, Clone)]
pub struct Values {
    tags: Vec<Tag>,
    bits: Vec<i64>,
    texts: crate::core::workload::Texts,
}

impl Values {
    pub fn push(&mut self, value: Value) {
        let (tag, bits) = match value {
            Value::Missing | Value::Text("") => (Tag::Missing, 0),
            Value::Text(text) => {
                self.texts.push(text);
                (Tag::Text, self.texts.len() as i64 - 1)
            }
            Value::Scalar(Scalar::Whole(number)) => (Tag::Whole, number),
            Value::Scalar(Scalar::Real(number)) => (Tag::Real, number.to_bits() as i64),
            Value::Scalar(Scalar::Seconds(time)) => (Tag::Seconds, time),
            Value::Scalar(Scalar::Flag(flag)) => (Tag::Flag, flag.into()),
            Value::Scalar(Scalar::WallTime(time)) => (Tag::WallTime, time),
            Value::Scalar(Scalar::Instant(time)) => (Tag::Instant, time),
            Value::Scalar(Scalar::Duration(time)) => (Tag::Duration, time),
        };
        self.tags.push(tag);
        self.bits.push(bits);
    }

    pub fn get(&self, index: usize) -> Value<'_> {
        let bits = self.bits[index];
        Value::Scalar(match self.tags[index] {
            Tag::Missing => return Value::Missing,
            Tag::Text => return Value::Text(self.texts.get(bits as usize)),
            Tag::Whole => Scalar::Whole(bits),
            Tag::Real => Scalar::Real(f64::from_bits(bits as u64)),
            Tag::Seconds => Scalar::Seconds(bits),
            Tag::Flag => Scalar::Flag(bits == 1),
            Tag::WallTime => Scalar::WallTime(bits),
            Tag::Instant => Scalar::Instant(bits),
            Tag::Duration => Scalar::Duration(bits),
        })
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn bytes(&self) -> usize {
        self.texts.bytes() + size_of_val(self.tags.as_slice()) + size_of_val(self.bits.as_slice())
    }
}
