//! A `Timestamp` is a moment on the clock of a job log, in the form that a cluster file uses.

use std::fmt;
use std::str::FromStr;

use crate::core::error::quoted;
use crate::core::keyword::serde_as_text;
use crate::core::workload::time::{DAY, Millis, Span, format_timestamp};

/// A moment that is written as a date if the log has dates, and otherwise as the time since the
/// log's time 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub Millis);

impl Timestamp {
    /// A time more than ten years after time 0 is taken to be a date.
    pub fn is_date(self) -> bool {
        self.0 > 3650 * DAY
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let date = text.parse::<jiff::civil::DateTime>().ok();
        let instant = date.and_then(|date| jiff::tz::Offset::UTC.to_timestamp(date).ok());
        let time = instant.map(|instant| instant.as_millisecond());
        let time = time.or_else(|| text.parse().ok().map(|Span(time)| time));
        time.map(Self).ok_or_else(|| {
            format!(
                "expected a date such as \"2024-03-01 08:00\", or a time such as \"90d\", found {}",
                quoted(text)
            )
        })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_date() {
            true => f.write_str(&format_timestamp(self.0, "%F %T%.f")),
            false => Span(self.0).fmt(f),
        }
    }
}

serde_as_text!(Timestamp);
