//! What a missing time stands for. Tables of jobs apply these rules, and exported files are
//! generated from them. A waiting job has the same ones in [`Request::declared_estimate`] and
//! [`Request::limit_or_estimate`].
//!
//! [`Request::declared_estimate`]: crate::core::workload::Request::declared_estimate
//! [`Request::limit_or_estimate`]: crate::core::workload::Request::limit_or_estimate

use super::Input;
use crate::core::limits;
use crate::core::workload::DEFAULT_ESTIMATE;
use crate::core::workload::time::seconds;

impl Input {
    /// Whether a time of 0 is a value. Otherwise it means that there is none, as it does in logs.
    /// A job that has outrun its estimate has 0 left.
    pub fn can_be_zero(self) -> bool {
        matches!(self, Self::Waiting | Self::Remaining | Self::Submit)
    }

    /// If this time is missing, the first of these that is above 0 takes its place.
    pub fn substitutes(self) -> &'static [Self] {
        match self {
            Self::Remaining => &[Self::Estimate, Self::Limit],
            Self::Estimate => &[Self::Remaining, Self::Limit],
            Self::Limit => &[Self::Estimate, Self::Remaining],
            _ => &[],
        }
    }

    /// The seconds that it is taken as if none of those is given either.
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
        let own = input.of(&given);
        if !input.is_time() || (own == 0.0 && input.can_be_zero()) {
            return own;
        }
        let substitutes = input.substitutes().iter().map(|other| other.of(&given));
        let time = [own]
            .into_iter()
            .chain(substitutes)
            .find(|&time| time > 0.0);
        time.map_or(input.last_resort(), |time| {
            time.min(seconds(limits::TIME_SPAN))
        })
    })
}
