//! Reads a cell as a point in time. The cell may hold a date, a Unix timestamp, a spreadsheet's day
//! number, or a count on the file's own clock.

use super::Row;
use super::cell::date::DateOrder;
use super::cell::{Reading, date, number};
use super::field::Field;
use super::settings::Format;
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::time::{DAY, Millis, SECOND, round_millis};
use crate::edges::value::Scalar;

/// The years 1900 to 2199, in milliseconds since 1970.
const SANE_TIMES: std::ops::Range<Millis> = -2_208_988_800_000..7_258_118_400_000;
/// Numbers from this value on are treated as Unix timestamps.
const EARLIEST_UNIX_TIME: Millis = 300_000_000 * SECOND;
/// Slurm's `NO_VAL` and `INFINITE`, which some versions print for a time that is not set.
pub const SLURM_UNSET: [i64; 2] = [0xffff_fffe, 0xffff_ffff];
/// The day number that spreadsheets give to 1 January 1970.
const SPREADSHEET_EPOCH: f64 = 25_569.0;

/// How a time was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
// With 64 bits here, `Time` has no padding, which makes it faster to copy.
#[repr(u64)]
pub enum Clock {
    /// A bare number.
    Count,
    /// A date and a time of day, in no stated zone.
    Wall,
    /// A date and a time of day with an offset from UTC.
    Instant,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Time {
    /// Milliseconds since 1970, or on the file's own clock.
    pub at: Millis,
    /// If the time occurs twice because summer time ends, how much later the second occurrence is.
    /// Otherwise 0.
    pub repeat: Millis,
    pub clock: Clock,
}

impl Time {
    fn count(at: Millis) -> Self {
        Self {
            at,
            repeat: 0,
            clock: Clock::Count,
        }
    }

    /// Whether this is a calendar time, rather than a count from an unknown start.
    pub fn is_dated(self) -> bool {
        self.clock != Clock::Count || self.at >= EARLIEST_UNIX_TIME
    }

    /// Whether this time identifies the same moment in every time zone.
    pub fn is_instant(self) -> bool {
        self.is_dated() && self.clock != Clock::Wall
    }
}

impl Row<'_> {
    #[inline(always)]
    pub fn time(&self, field: Field) -> Result<Option<Time>> {
        let Some((index, text)) = self.present(field) else {
            return Ok(None);
        };
        match number::whole(text) {
            Some(19_700_101..) if self.is_compact_date(field, index, text) => {
                self.date(index, text).map(Some)
            }
            Some(seconds)
                if self.unit(field).is_none()
                    && (0..SANE_TIMES.end / SECOND).contains(&seconds) =>
            {
                let is_unset =
                    self.table.format() == Format::Sacct && SLURM_UNSET.contains(&seconds);
                Ok((!is_unset).then(|| Time::count(seconds * SECOND)))
            }
            whole => self.parse_time(field, index, text, whole),
        }
    }

    fn is_compact_date(&self, field: Field, index: usize, text: &str) -> bool {
        let may_have_dates = matches!(self.table.format(), Format::Table | Format::Sacct)
            && self.unit(field).is_none();
        may_have_dates && date::compact(text).is_some() && self.table.has_compact_dates(index)
    }

    fn parse_time(
        &self,
        field: Field,
        index: usize,
        text: &str,
        whole: Option<i64>,
    ) -> Result<Option<Time>> {
        let count = match whole {
            Some(count) => Some(count as f64),
            _ if text.eq_ignore_ascii_case("unknown") => return Ok(None),
            _ if text.contains(':') => None,
            _ => self.parse_number(index, text, false)?,
        };
        let Some(count) = count else {
            return self.date(index, text).map(Some);
        };
        let unit = self.unit(field).unwrap_or(SECOND as f64);
        // A count of days this large would be after 2040 if it started in 1970, so it is a
        // spreadsheet's day number.
        let time = match unit == DAY as f64 && count > SPREADSHEET_EPOCH {
            true => self.wall_time(round_millis((count - SPREADSHEET_EPOCH) * unit)),
            false => Some(Time::count(
                round_millis(count * unit).max(SANE_TIMES.start),
            )),
        };
        time.filter(|time| time.at < SANE_TIMES.end)
            .map(Some)
            .ok_or_else(|| self.too_late(field, index))
    }

    fn wall_time(&self, time: Millis) -> Option<Time> {
        let (stamp, zone) = (date::Stamp::of_wall_time(time)?, self.table.zone());
        Some(Time {
            at: stamp.millis(zone)?,
            repeat: stamp.repeat(zone),
            clock: Clock::Wall,
        })
    }

    /// Builds the error for a time past 2199. The message suggests the unit that gives the whole
    /// column a plausible span.
    #[cold]
    fn too_late(&self, field: Field, index: usize) -> Error {
        let unit = self.table.styles[index].likely_unit.get_or_init(|| {
            let (mut least, mut most) = (f64::MAX, 0.0f64);
            self.table.any_row(|row| {
                if let Some(count) = row
                    .number_at(index)
                    .ok()
                    .flatten()
                    .filter(|&count| count > 0.0)
                {
                    (least, most) = (least.min(count), most.max(count));
                }
                false
            });
            let fits = |millis: f64| {
                most * millis < SANE_TIMES.end as f64
                    && (most - least) * millis <= limits::LIKELY_SPAN as f64
            };
            [("ms", 1.0), ("us", 1e-3)]
                .into_iter()
                .find(|&(_, millis)| fits(millis))
                .map_or("ns", |(name, _)| name)
        });
        let (text, name) = (quoted(self.cell(index)), field.name());
        if date::compact(self.cell(index)).is_some() {
            return self.fault_at(
                index,
                format!(
                    "{text} looks like a date without separators, but other cells of its column \
                     do not; write them all as 2024-01-31 14:05:00"
                ),
            );
        }
        self.fault_at(
            index,
            format!(
                "{text} lies past the year 2199; if it is not in seconds, pass --unit \
                 {name}={unit}"
            ),
        )
    }

    fn date(&self, index: usize, text: &str) -> Result<Time> {
        let reading = match self.record.scalar(index) {
            Some(Scalar::Instant(at)) if SANE_TIMES.contains(&at) => {
                return Ok(Time {
                    at,
                    repeat: 0,
                    clock: Clock::Instant,
                });
            }
            Some(Scalar::WallTime(time)) => date::Stamp::of_wall_time(time).map(Reading::Plain),
            _ => date::compact(text)
                .map(Reading::Plain)
                .or_else(|| date::read(text)),
        };
        let stamp = match reading {
            None => {
                return Err(
                    self.expected_at(index, "a timestamp such as 2024-01-31 14:05:00, or seconds")
                );
            }
            Some(Reading::Styled(_, order))
                if self
                    .table
                    .settings
                    .date_order
                    .is_some_and(|given| given != order) =>
            {
                return Err(self.expected_at(index, "a date in the order that --date-order names"));
            }
            Some(Reading::Plain(stamp) | Reading::Styled(stamp, _)) => stamp,
            Some(Reading::Either(day_first, month_first)) => match self.table.date_order(index) {
                Some(DateOrder::Dmy) => day_first,
                Some(DateOrder::Mdy) => month_first,
                None => {
                    let problem = format!(
                        "{} could have the day or the month first; pass --date-order dmy or \
                         --date-order mdy",
                        quoted(text)
                    );
                    return Err(self.fault_at(index, problem));
                }
            },
        };
        let at = stamp
            .millis(self.table.zone())
            .filter(|time| SANE_TIMES.contains(time));
        Ok(Time {
            at: at.ok_or_else(|| self.expected_at(index, "a date in the years 1900 to 2199"))?,
            repeat: stamp.repeat(self.table.zone()),
            clock: if stamp.has_offset() {
                Clock::Instant
            } else {
                Clock::Wall
            },
        })
    }
}
