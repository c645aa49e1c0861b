//! Timestamps in the spellings that databases, spreadsheets and people use.

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::Reading;
use crate::core::keyword::keywords;
use crate::core::workload::time::{Millis, SECOND, round_millis};

keywords! {
    /// Which number comes first in a date such as 01/02/2024.
    pub enum DateOrder {
        /// The day
        Dmy = "dmy",
        /// The month
        Mdy = "mdy",
    }
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// A timestamp as written: a wall-clock time, and its offset if it states one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stamp {
    minute: DateTime,
    millis: Millis,
    offset: Option<Offset>,
}

impl Stamp {
    /// Milliseconds since 1970. A time without an offset is in `zone`, or else taken as written.
    pub fn millis(self, zone: Option<&TimeZone>) -> Option<Millis> {
        let instant = match (self.offset, zone) {
            (None, Some(zone)) => zone.to_timestamp(self.minute),
            (offset, _) => offset.unwrap_or(Offset::UTC).to_timestamp(self.minute),
        };
        Some(instant.ok()?.as_millisecond() + self.millis)
    }
}

/// The pieces of a timestamp, before the order of day and month is settled.
#[derive(Default)]
struct Pieces {
    /// The date's numbers, each with its count of digits.
    numbers: [(i16, usize); 3],
    count: usize,
    month_name: Option<i16>,
    dotted: bool,
    /// Hour, minute and milliseconds.
    clock: Option<(i8, i8, Millis)>,
    offset: Option<Offset>,
}

/// Reads a timestamp. `Either` holds its value with the day first, then with the month first.
pub fn read(text: &str) -> Option<Reading<Stamp, DateOrder>> {
    let pieces = Pieces::split(text)?;
    let (hour, minute, millis) = pieces.clock.unwrap_or_default();
    let stamp = |(year, digits): (i16, usize), month: i16, day: i16| {
        let year = match digits {
            2 if year < 69 => year + 2000,
            2 => year + 1900,
            4 => year,
            _ => return None,
        };
        let minute = DateTime::new(year, month.try_into().ok()?, day.try_into().ok()?, hour, minute, 0, 0).ok()?;
        Some(Stamp { minute, millis, offset: pieces.offset })
    };
    match (pieces.month_name, &pieces.numbers[..pieces.count]) {
        (Some(month), &[year @ (_, 4), (day, _)] | &[(day, _), year]) => stamp(year, month, day).map(Reading::Plain),
        (None, &[year @ (_, 4), (month, _), (day, _)]) => stamp(year, month, day).map(Reading::Plain),
        // No country puts the month first in a date with dots.
        (None, &[(day, _), (month, _), year]) if pieces.dotted || day == month => {
            stamp(year, month, day).map(Reading::Plain)
        }
        (None, &[(first, _), (second, _), year]) => match (stamp(year, second, first), stamp(year, first, second)) {
            (Some(day_first), Some(month_first)) => Some(Reading::Either(day_first, month_first)),
            (Some(day_first), None) => Some(Reading::Styled(day_first, DateOrder::Dmy)),
            (None, month_first) => month_first.map(|stamp| Reading::Styled(stamp, DateOrder::Mdy)),
        },
        _ => None,
    }
}

fn take<'a>(rest: &mut &'a str, wanted: impl Fn(u8) -> bool) -> &'a str {
    let (taken, tail) = rest.split_at(rest.bytes().position(|byte| !wanted(byte)).unwrap_or(rest.len()));
    *rest = tail;
    taken
}

fn digits<'a>(rest: &mut &'a str) -> &'a str {
    take(rest, |byte| byte.is_ascii_digit())
}

impl Pieces {
    fn split(mut rest: &str) -> Option<Self> {
        let mut pieces = Self::default();
        while let Some(next) = rest.chars().next() {
            match next {
                '0'..='9' => {
                    let number = digits(&mut rest);
                    if rest.starts_with(':') && pieces.clock.is_none() {
                        pieces.clock = Some(Self::clock(number, &mut rest)?);
                    } else {
                        *pieces.numbers.get_mut(pieces.count)? = (number.parse().ok()?, number.len());
                        pieces.count += 1;
                        pieces.dotted |= pieces.count == 1 && rest.starts_with('.');
                    }
                }
                '+' | '-' if pieces.clock.is_some() => pieces.offset = Some(Self::offset(&mut rest)?),
                'a'..='z' | 'A'..='Z' => pieces.word(take(&mut rest, |byte| byte.is_ascii_alphabetic()))?,
                '-' | '/' | '.' | ',' | '_' => rest = &rest[1..],
                space if space.is_whitespace() => rest = &rest[space.len_utf8()..],
                _ => return None,
            }
        }
        Some(pieces)
    }

    fn clock(hour: &str, rest: &mut &str) -> Option<(i8, i8, Millis)> {
        *rest = rest.strip_prefix(':')?;
        let minute = digits(rest).parse().ok()?;
        let mut millis = 0;
        if let Some(tail) = rest.strip_prefix(':') {
            *rest = tail;
            millis = Millis::from(digits(rest).parse::<u8>().ok().filter(|second| *second <= 60)?) * SECOND;
            if let Some(tail) = rest.strip_prefix(['.', ',']) {
                *rest = tail;
                let fraction =
                    digits(rest).bytes().rev().fold(0.0, |sum, digit| (sum + f64::from(digit - b'0') * 1000.0) / 10.0);
                millis += round_millis(fraction);
            }
        }
        Some((hour.parse().ok()?, minute, millis))
    }

    fn offset(rest: &mut &str) -> Option<Offset> {
        let sign = if rest.starts_with('-') { -1 } else { 1 };
        *rest = &rest[1..];
        let text = take(rest, |byte| byte.is_ascii_digit() || byte == b':').replace(':', "");
        let (hours, minutes) = if text.len() > 2 { text.split_at(text.len() - 2) } else { (text.as_str(), "0") };
        let minutes = i32::from(hours.parse::<u8>().ok()?) * 60 + i32::from(minutes.parse::<u8>().ok()?);
        Offset::from_seconds(sign * minutes * 60).ok()
    }

    fn word(&mut self, word: &str) -> Option<()> {
        let word = word.to_ascii_lowercase();
        let abbreviates = |name: &&str| word.len() >= 3 && name.starts_with(&word);
        match word.as_str() {
            "t" | "at" | "st" | "nd" | "rd" | "th" => {}
            "z" | "utc" | "gmt" => self.offset = Some(Offset::UTC),
            "am" | "pm" => {
                let (hour, ..) = self.clock.as_mut().filter(|(hour, ..)| (0..=12).contains(hour))?;
                *hour = *hour % 12 + if word == "pm" { 12 } else { 0 };
            }
            _ if WEEKDAYS.iter().any(abbreviates) => {}
            _ => self.month_name = Some(MONTHS.iter().position(abbreviates)? as i16 + 1),
        }
        Some(())
    }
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
        ];
        for text in spellings {
            assert_eq!(millis(text), Some(1_631_541_903_000), "{text}");
        }
        assert_eq!(millis("2021-09-13 00:00:03.033"), Some(1_631_491_203_033));
        assert_eq!(millis("9/13/2021 12:00 AM"), Some(1_631_491_200_000));
    }

    #[test]
    fn day_and_month_may_be_in_doubt() {
        assert!(matches!(read("01/02/2024"), Some(Reading::Either(..))));
    }

    #[test]
    fn impossible_dates_are_refused() {
        for text in ["2021-02-30", "2021-09-13 25:00", "00:34.0", "13/13/2021", "yesterday", "1.5"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
