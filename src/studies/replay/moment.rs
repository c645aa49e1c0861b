//! Parses a time that a user gives, such as the start of a window, and converts it to the trace's
//! clock.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::core::error::{Error, Result, quoted};
use crate::core::keyword::serde_as_text;
use crate::core::workload::Trace;
use crate::core::workload::time::{Millis, SECOND, Span, round_millis};
use crate::edges::table::cell::{Reading, date};

/// A time in a trace: an offset from its first submission, a share of its span, or a timestamp.
///
/// It is parsed from text such as `1d`, `50%`, `2024-01-31T14:00` or seconds since 1970, or made
/// from a [`Duration`].
#[derive(Debug, Clone, PartialEq)]
pub struct Moment {
    text: String,
    kind: MomentKind,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum MomentKind {
    Offset(Millis),
    Share(f64),
    Stamp(date::Stamp),
    Since1970(Millis),
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let share = text
            .strip_suffix('%')
            .and_then(|percent| percent.trim().parse::<f64>().ok())
            .filter(|percent| (0.0..=100.0).contains(percent));
        let stamp = || match date::read(text)? {
            Reading::Plain(stamp) | Reading::Styled(stamp, _) => Some(MomentKind::Stamp(stamp)),
            Reading::Either(..) => None,
        };
        // Eight digits could be a date.
        let unix_time = text.parse::<u32>().ok().filter(|_| text.len() > 8);
        let offset = || {
            text.parse()
                .ok()
                .map(|Span(offset)| MomentKind::Offset(offset))
        };
        let since_1970 =
            || unix_time.map(|seconds| MomentKind::Since1970(Millis::from(seconds) * SECOND));
        let kind = share
            .map(|percent| MomentKind::Share(percent / 100.0))
            .or_else(offset)
            .or_else(since_1970)
            .or_else(stamp);
        let expected = || {
            format!(
                "expected an offset (1d), a share from 0% to 100%, or a timestamp \
                 (2024-01-31T14:00), found {}",
                quoted(text)
            )
        };
        Ok(Self {
            text: text.into(),
            kind: kind.ok_or_else(|| Error::Usage(expected()))?,
        })
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

serde_as_text!(Moment);

impl From<Duration> for Moment {
    fn from(offset: Duration) -> Self {
        let offset = Span::from(offset);
        Self {
            text: offset.to_string(),
            kind: MomentKind::Offset(offset.0),
        }
    }
}

impl Moment {
    /// Whether the moment is `100%`. As the end of a window, that includes the last job.
    pub(super) fn is_whole_span(&self) -> bool {
        self.kind == MomentKind::Share(1.0)
    }

    /// Whether the timestamp has a UTC offset, or `None` if the moment is not a timestamp.
    pub(super) fn has_offset(&self) -> Option<bool> {
        if let MomentKind::Stamp(stamp) = self.kind {
            Some(stamp.has_offset())
        } else {
            None
        }
    }

    /// The moment on the trace's clock. A timestamp with no offset is in the trace's zone.
    pub(crate) fn time_in(&self, trace: &Trace) -> Result<Millis> {
        let undated = || {
            let text = quoted(&self.text);
            Error::Usage(format!(
                "the trace has no dates, so {text} means nothing in it; give an offset (1d) or a \
                 share (50%)"
            ))
        };
        match self.kind {
            MomentKind::Offset(offset) => Ok(offset),
            MomentKind::Share(share) => Ok(round_millis(share * trace.span() as f64)),
            MomentKind::Since1970(time) => {
                trace.epoch.map(|epoch| time - epoch).ok_or_else(undated)
            }
            MomentKind::Stamp(stamp) => stamp
                .millis(trace.zone.as_ref())
                .zip(trace.epoch)
                .map(|(time, epoch)| time - epoch)
                .ok_or_else(undated),
        }
    }
}
