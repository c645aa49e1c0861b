//! All times and durations in the simulator are whole milliseconds. This module parses and formats
//! them for users.

use std::fmt;
use std::str::FromStr;

use crate::core::error::quoted;
use crate::core::keyword::serde_as_text;
use crate::core::limits;

/// A time or a duration, in milliseconds.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
pub const WEEK: Millis = 7 * DAY;

pub fn minutes(time: Millis) -> f64 {
    time as f64 / MINUTE as f64
}

pub fn seconds(time: Millis) -> f64 {
    time as f64 / SECOND as f64
}

/// Rounds half up, and saturates at the ends of the range.
pub fn round_millis(millis: f64) -> Millis {
    if millis >= 0.0 {
        (millis + 0.5) as Millis
    } else {
        (millis + 0.5).floor() as Millis
    }
}

/// Returns the first round at or after `time`, given a round at `origin` and one every `interval`.
#[inline]
pub fn round_from(time: Millis, origin: Millis, interval: Millis) -> Millis {
    if interval == 0 {
        time
    } else {
        time + (origin - time).rem_euclid(interval)
    }
}

/// Returns the number of milliseconds in the unit with this lower-case name.
pub fn unit_named(name: &str) -> Option<f64> {
    Some(match name {
        "ns" | "nanos" | "nanoseconds" => 1e-6,
        "us" | "µs" | "usec" | "micros" | "microseconds" => 1e-3,
        "ms" | "msec" | "millis" | "milliseconds" => 1.0,
        "s" | "sec" | "secs" | "second" | "seconds" => SECOND as f64,
        "m" | "min" | "mins" | "minute" | "minutes" => MINUTE as f64,
        "h" | "hr" | "hrs" | "hour" | "hours" => HOUR as f64,
        "d" | "day" | "days" => DAY as f64,
        "w" | "week" | "weeks" => WEEK as f64,
        _ => return None,
    })
}

/// Parses text such as `90s`, `1.5 hours` or `1h30m` into milliseconds.
pub fn parse_with_units(text: &str) -> Option<f64> {
    let (mut rest, mut total) = (text.trim(), None);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (unit, tail) = tail.split_at(
            tail.find(|c: char| !c.is_alphabetic())
                .unwrap_or(tail.len()),
        );
        let number = number
            .trim()
            .parse::<f64>()
            .ok()
            .filter(|number| *number >= 0.0)?;
        total = Some(total.unwrap_or(0.0) + number * unit_named(&unit.to_lowercase())?);
        rest = tail.trim_start();
    }
    total
}

/// A duration as users write it in options and settings: `90s`, `6m`, `2h`, `1d` or `0`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Millis);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let millis = if text.trim() == "0" {
            Some(0.0)
        } else {
            parse_with_units(text)
        };
        match millis.map(round_millis) {
            Some(millis) if millis <= limits::TIME_SPAN => Ok(Self(millis)),
            Some(_) => Err(format!(
                "{} is longer than the limit of 100 years",
                quoted(text)
            )),
            None => Err(format!(
                "expected a duration such as 90s, 6m, 2h, 1d or 0, found {}",
                quoted(text)
            )),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
        match units.into_iter().find(|(unit, _)| self.0 % unit == 0) {
            _ if self.0 == 0 => f.write_str("0"),
            Some((unit, name)) => write!(f, "{}{name}", self.0 / unit),
            None => write!(f, "{}ms", self.0),
        }
    }
}

serde_as_text!(Span);

/// Serializes a field in milliseconds as a [`Span`].
pub mod as_span {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{Millis, Span};

    pub fn serialize<S: Serializer>(time: &Millis, to: S) -> Result<S::Ok, S::Error> {
        Span(*time).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Millis, D::Error> {
        Span::deserialize(from).map(|span| span.0)
    }

    /// Serializes an optional duration in the same way, and writes `None` as `off`.
    pub mod or_off {
        use super::{Deserialize, Deserializer, Millis, Serializer, Span};

        pub fn serialize<S: Serializer>(time: &Option<Millis>, to: S) -> Result<S::Ok, S::Error> {
            to.serialize_str(&time.map_or("off".into(), |time| Span(time).to_string()))
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Millis>, D::Error> {
            let text = String::deserialize(from)?;
            if text == "off" {
                return Ok(None);
            }
            let span: Span = text
                .parse()
                .map_err(<D::Error as serde::de::Error>::custom)?;
            Ok(Some(span.0))
        }
    }
}

/// A duration above `limits::TIME_SPAN` is reduced to that limit.
impl From<std::time::Duration> for Span {
    fn from(duration: std::time::Duration) -> Self {
        Self(duration.as_millis().min(limits::TIME_SPAN as u128) as Millis)
    }
}

/// Chooses a unit for showing a duration. Returns the unit, its name and the number of decimals.
pub fn fitting_unit(time: Millis) -> (Millis, &'static str, usize) {
    match time.abs() {
        size if size < MINUTE => (SECOND, "s", 0),
        size if size < 10 * HOUR => (MINUTE, "min", 1),
        size if size < 5 * DAY => (HOUR, "h", 1),
        _ => (DAY, "days", 1),
    }
}

/// Formats a duration for use in a sentence.
pub fn spoken(time: Millis) -> String {
    let (unit, name, decimals) = fitting_unit(time);
    format!("{:.decimals$} {name}", time as f64 / unit as f64)
}

/// Works like [`spoken`], for a duration in minutes.
pub fn spoken_minutes(minutes: f64) -> String {
    spoken(round_millis(minutes * MINUTE as f64))
}

/// Formats milliseconds since 1970 with a `strftime` format, without any time zone conversion.
pub fn format_timestamp(time: Millis, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time)
        .map_or_else(|_| spoken(time), |at| at.strftime(format).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written_alike() {
        for (text, millis) in [
            ("90s", 90_000),
            ("6m", 360_000),
            ("2h", 7_200_000),
            ("1d", DAY),
            ("0", 0),
        ] {
            assert_eq!(text.parse(), Ok(Span(millis)));
            assert_eq!(Span(millis).to_string(), text);
        }
        assert_eq!("1h 30min".parse(), Ok(Span(90 * MINUTE)));
    }

    #[test]
    fn a_duration_needs_a_unit_and_a_sane_size() {
        for text in ["6", "", "-1h", "m", "3 parsecs", "99999999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn halves_round_up() {
        assert_eq!(
            [0.5, 1.49, 2.5, -0.5, -0.6].map(round_millis),
            [1, 1, 3, 0, -1]
        );
    }
}
