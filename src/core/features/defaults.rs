//! These rules say what replaces a missing time. Tables of jobs apply them, and exported files are
//! generated from them. For a waiting job, [`Request::declared_estimate`] and
//! [`Request::limit_or_estimate`] apply the same rules.
//!
//! [`Request::declared_estimate`]: crate::core::workload::Request::declared_estimate
//! [`Request::limit_or_estimate`]: crate::core::workload::Request::limit_or_estimate

use super::Input;
use crate::core::limits;
use crate::core::workload::DEFAULT_ESTIMATE;
use crate::core::workload::time::seconds;

impl Input {
    /// Whether 0 is a real value for this time. Otherwise 0 means missing, as it does in logs. The
    /// remaining time is 0 for a job that has outrun its estimate.
    pub fn can_be_zero(self) -> bool {
        matches!(self, Self::Waiting | Self::Remaining | Self::Submit)
    }

    /// If this time is missing, the first of the returned inputs that is above 0 replaces it.
    pub fn substitutes(self) -> &'static [Self] {
        match self {
            Self::Remaining => &[Self::Estimate, Self::Limit],
            Self::Estimate => &[Self::Remaining, Self::Limit],
            Self::Limit => &[Self::Estimate, Self::Remaining],
            _ => &[],
        }
    }

    /// Returns the seconds to use if this time and all its substitutes are missing.
    pub fn last_resort(self) -> f64 {
        if self.substitutes().is_empty() {
            0.0
        } else {
            seconds(DEFAULT_ESTIMATE)
        }
    }
}

/// Replaces each time that is NaN or out of range.
pub fn fill_gaps(given: [f64; Input::COUNT]) -> [f64; Input::COUNT] {
    Input::ALL.map(|input| {
        let value = input.of(&given);
        if !input.is_time() || (value == 0.0 && input.can_be_zero()) {
            return value;
        }
        let substitutes = input.substitutes().iter().map(|other| other.of(&given));
        let time = [value]
            .into_iter()
            .chain(substitutes)
            .find(|&time| time > 0.0);
        time.map_or(input.last_resort(), |time| {
            time.min(seconds(limits::TIME_SPAN))
        })
    })
}
