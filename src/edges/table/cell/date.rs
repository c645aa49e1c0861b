//! Parses timestamps in the formats that databases, spreadsheets and people write. If the order of
//! day and month is ambiguous, both readings are returned.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::{BrokenDownTime, Meridiem};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Reading;
use crate::core::keyword::keywords;
use crate::core::workload::time::{Millis, SECOND};

keywords! {
    /// Which number comes first in a date such as 01/02/2024.
    pub enum DateOrder {
        /// The day comes first
        Dmy = "dmy",
        /// The month comes first
        Mdy = "mdy",
    }
}

/// A timestamp as written: a wall-clock time, and its offset if it states one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    time: DateTime,
    offset: Option<Offset>,
}

impl Stamp {
    /// Builds a time without a zone from the milliseconds since 1970 on its local clock.
    pub fn of_wall_time(time: Millis) -> Option<Self> {
        Some(Self {
            time: Offset::UTC.to_datetime(Timestamp::from_millisecond(time).ok()?),
            offset: None,
        })
    }

    pub fn has_offset(self) -> bool {
        self.offset.is_some()
    }

    /// If this time occurs twice in `zone` because summer time ends, returns the time between the
    /// two occurrences. Otherwise returns 0.
    pub fn repeat(self, zone: Option<&TimeZone>) -> Millis {
        match zone
            .filter(|_| !self.has_offset())
            .map(|zone| zone.to_ambiguous_timestamp(self.time).offset())
        {
            Some(AmbiguousOffset::Fold { before, after }) => {
                Millis::from(before.seconds() - after.seconds()) * SECOND
            }
            _ => 0,
        }
    }

    /// Returns milliseconds since 1970. A time without an offset is taken to be in `zone`, or in
    /// UTC if there is no zone.
    pub fn millis(self, zone: Option<&TimeZone>) -> Option<Millis> {
        let instant = match (self.offset, zone) {
            (None, Some(zone)) => zone.to_timestamp(self.time),
            (offset, _) => offset.unwrap_or(Offset::UTC).to_timestamp(self.time),
        };
        instant.ok().map(|instant| {
            instant.as_second() * SECOND
                + (Millis::from(instant.subsec_nanosecond()) + 500_000).div_euclid(1_000_000)
        })
    }
}

const CLOCKS: [&str; 3] = ["%H:%M:%S,%f", "%H:%M:%S%.f", "%H:%M"];
const OFFSETS: [&str; 3] = [" %:z", " %z", " %:::z"];
/// A date's three parts are joined with spaces before they are matched against these formats. `%Y`
/// also stands for a two-digit year.
const YEAR_FIRST: [&str; 2] = ["%Y %m %d", "%Y %b %d"];
const MONTH_BY_NAME: [&str; 2] = ["%d %b %Y", "%b %d %Y"];
const DAY_FIRST: &str = "%d %m %Y";
const MONTH_FIRST: &str = "%m %d %Y";
const FILLERS: [&str; 6] = ["t", "at", "st", "nd", "rd", "th"];
const UTC_NAMES: [&str; 3] = ["z", "utc", "gmt"];

/// Reads a timestamp. `Either` holds its value with the day first, then with the month first.
pub fn read(text: &str) -> Option<Reading<Stamp, DateOrder>> {
    if text.as_bytes().get(4) == Some(&b'-')
        && let Ok(iso) = Pieces::parse(text)
    {
        let time = iso.date().to_datetime(iso.time().unwrap_or_default());
        return Some(Reading::Plain(Stamp {
            time,
            offset: iso.to_numeric_offset(),
        }));
    }
    let text = text.replace(char::is_whitespace, " ").to_ascii_lowercase();
    // The time of day starts at the digits before the first colon.
    let clock_start = text.split_once(':').map_or(text.len(), |(start, _)| {
        start.trim_end_matches(is_digit).len()
    });
    let (before, mut rest) = text.split_at(clock_start);
    let (clock, offset) = if rest.is_empty() {
        Default::default()
    } else {
        take_clock(&mut rest)?
    };
    let mut words: Vec<&str> = words(before).chain(words(rest)).collect();
    let offset = offset.or(words
        .iter()
        .any(|word| UTC_NAMES.contains(word))
        .then_some(Offset::UTC));
    words.retain(|word| {
        word.starts_with(is_digit)
            || !(FILLERS.contains(word) || UTC_NAMES.contains(word) || is_weekday(word))
    });
    let [first, second, third] = <[&str; 3]>::try_from(words)
        .ok()?
        .map(|word| if word == "sept" { "sep" } else { word });
    let date = format!("{first} {second} {third}");
    let is_year_first = first.len() == 4 && first.starts_with(is_digit);
    let stamp = |format: &str| {
        let format = match (is_year_first, third.len()) {
            (true, _) | (_, 4) => format.into(),
            (_, 2) => format.replace("%Y", "%y"),
            _ => return None,
        };
        let day = Date::strptime(format.replace("%b", "%B"), &date)
            .or_else(|_| Date::strptime(format, &date))
            .ok()?;
        Some(Stamp {
            time: day.to_datetime(clock),
            offset,
        })
    };
    if is_year_first || !first.starts_with(is_digit) || !second.starts_with(is_digit) {
        let formats = if is_year_first {
            YEAR_FIRST
        } else {
            MONTH_BY_NAME
        };
        return formats.into_iter().find_map(stamp).map(Reading::Plain);
    }
    // No country puts the month first in a date with dots.
    if text.contains(&format!("{first}.{second}")) || text.contains(&format!("{first}. {second}")) {
        return stamp(DAY_FIRST).map(Reading::Plain);
    }
    match (stamp(DAY_FIRST), stamp(MONTH_FIRST)) {
        (Some(day_first), Some(month_first)) if day_first == month_first => {
            Some(Reading::Plain(day_first))
        }
        (Some(day_first), Some(month_first)) => Some(Reading::Either(day_first, month_first)),
        (Some(day_first), None) => Some(Reading::Styled(day_first, DateOrder::Dmy)),
        (None, month_first) => month_first.map(|stamp| Reading::Styled(stamp, DateOrder::Mdy)),
    }
}

/// Parses a date without separators, from `20240131` to `20240131140500`, in the years 1970 to
/// 2199.
#[inline]
pub fn compact(text: &str) -> Option<Stamp> {
    let year = super::number::whole(text.get(..4)?)?;
    if !(1970..2200).contains(&year) || ![8, 10, 12, 14].contains(&text.len()) {
        return None;
    }
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")).ok()?;
    Some(Stamp { time, offset: None })
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

fn is_weekday(word: &str) -> bool {
    word.len() >= 3 && BrokenDownTime::parse_prefix("%a", word).is_ok()
}

/// Splits the text into runs of digits and runs of letters.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split([' ', '-', '/', '.', ',', '_']).flat_map(|part| {
        part.as_bytes()
            .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
    });
    parts.filter_map(|word| str::from_utf8(word).ok())
}

/// Parses the start of `text` with the first format that matches, and advances `text` past the
/// match.
fn take(formats: &[&str], text: &mut &str) -> Option<BrokenDownTime> {
    let (parsed, length) = formats
        .iter()
        .find_map(|format| BrokenDownTime::parse_prefix(format, *text).ok())?;
    *text = text.get(length..)?;
    Some(parsed)
}

/// Parses a time of day with an optional AM or PM and an optional offset, and advances `text` past
/// it.
fn take_clock(text: &mut &str) -> Option<(Time, Option<Offset>)> {
    let mut clock = take(&CLOCKS, text)?.to_time().ok()?;
    if let Some(half) = take(&[" %p"], text).and_then(|parsed| parsed.meridiem()) {
        let hour = Some(clock.hour()).filter(|&hour| hour <= 12)? % 12
            + if half == Meridiem::PM { 12 } else { 0 };
        clock = clock.with().hour(hour).build().ok()?;
    }
    // The offset may follow a zone name, as in `GMT+0200`.
    let named = UTC_NAMES
        .iter()
        .find_map(|name| text.trim_start().strip_prefix(name));
    *text = named
        .filter(|rest| rest.starts_with(['+', '-']))
        .unwrap_or(text);
    let offset = if text.trim_start().starts_with(['+', '-']) {
        take(&OFFSETS, text)?.offset()
    } else {
        None
    };
    Some((clock, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(text: &str) -> Option<Millis> {
        match read(text)? {
            Reading::Plain(stamp) | Reading::Styled(stamp, _) => stamp.millis(None),
            Reading::Either(..) => None,
        }
    }

    #[test]
    fn every_spelling_gives_the_same_instant() {
        let spellings = [
            "2021-09-13 14:05:03",
            "2021-09-13T14:05:03.000Z",
            "2021-09-13T16:05:03+02:00",
            "2021-09-13 09:05:03 -0500",
            "2021/9/13 14:05:03",
            "13/09/2021 14:05:03",
            "13.09.21 14:05:03",
            "9/13/2021 2:05:03 PM",
            "13-Sep-2021 14:05:03",
            "September 13, 2021 14:05:03",
            "Mon Sep 13 14:05:03 2021",
            "Mon Sep 13 14:05:03 UTC 2021",
            "Mon Sep 13 2021 16:05:03 GMT+0200",
            "Monday, Sept 13th, 2021 at 2:05:03\u{202f}pm",
            "13Sep2021 14:05:03,0",
            "2021-9-13T14:05:03 UTC",
            "14:05:03 13. 9. 2021",
        ];
        for text in spellings {
            assert_eq!(millis(text), Some(1_631_541_903_000), "{text}");
        }
        assert_eq!(millis("2021-09-13 00:00:03.033"), Some(1_631_491_203_033));
        assert_eq!(millis("9/13/2021 12:00 AM"), Some(1_631_491_200_000));
    }

    #[test]
    fn day_and_month_may_be_ambiguous() {
        assert!(matches!(read("01/02/2024"), Some(Reading::Either(..))));
    }

    #[test]
    fn impossible_dates_are_refused() {
        for text in [
            "2021-02-30",
            "2021-09-13 25:00",
            "00:34.0",
            "13/13/2021",
            "yesterday",
            "1.5",
            "1.2.3",
            "2021-09-13 14:05 CEST",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
