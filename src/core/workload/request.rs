//! A `Request` holds what is known about a job when it is submitted. The readers create one for
//! each job, and policies rank jobs by it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::time::{MINUTE, Millis};

/// The estimate of a job that declares neither an estimate nor a limit.
pub const DEFAULT_ESTIMATE: Millis = 360 * MINUTE;
pub const NO_LIMIT: Millis = Millis::MAX;

/// Declared importance. 0 is the highest, and a missing value ranks after every number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Level(pub u16);

impl Level {
    pub const MISSING: Self = Self(u16::MAX);

    pub fn value(self) -> Option<u16> {
        (self != Self::MISSING).then_some(self.0)
    }

    /// Converts the level to a model input, which is NaN if the level is missing.
    pub fn number(self) -> f64 {
        self.value().map_or(f64::NAN, f64::from)
    }

    /// Undoes [`Self::number`].
    pub fn of_number(number: f64) -> Self {
        if number.is_nan() {
            Self::MISSING
        } else {
            Self(number as u16)
        }
    }

    pub fn is_important(self) -> bool {
        self.0 <= 1
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            Some(value) => write!(f, "{value}"),
            None => f.write_str("none"),
        }
    }
}

/// A job as submitted. It holds no outcome, so a policy that is shown one cannot see the future.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub submit: Millis,
    pub limit: Millis,
    /// The declared estimate, or 0 if there is none.
    pub estimate: Millis,
    pub tokens: u32,
    /// The job's position in the order of reading. It indexes the ids and the extra columns.
    pub row: u32,
    pub au: u32,
    pub user: u32,
    pub name: u32,
    pub qos: u32,
    pub partition: u32,
    pub x: Level,
    pub y: Level,
    pub may_yield_others: bool,
    pub may_be_yielded: bool,
    pub sla: bool,
    /// A background job uses resources on a site, but counts in no metric. No scheduler reads this.
    #[serde(rename = "is_bystander")]
    pub is_background: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            submit: 0,
            limit: NO_LIMIT,
            estimate: 0,
            tokens: 1,
            row: 0,
            au: 0,
            user: 0,
            name: 0,
            qos: 0,
            partition: 0,
            x: Level::MISSING,
            y: Level::MISSING,
            may_yield_others: false,
            may_be_yielded: false,
            sla: false,
            is_background: false,
        }
    }
}

impl Request {
    /// Returns the estimate that the job declares, or else its limit, if it has either.
    pub fn stated_estimate(&self) -> Option<Millis> {
        [self.estimate, self.limit]
            .into_iter()
            .find(|&time| time > 0 && time != NO_LIMIT)
    }

    pub fn declared_estimate(&self) -> Millis {
        self.stated_estimate().unwrap_or(DEFAULT_ESTIMATE)
    }

    pub fn limit_or_estimate(&self) -> Millis {
        if self.limit == NO_LIMIT {
            self.declared_estimate()
        } else {
            self.limit
        }
    }

    /// Returns 0 for an important job, 1 for any other job with an SLA, and 2 for the rest.
    #[inline]
    pub fn urgency(&self) -> u8 {
        if self.x.is_important() {
            0
        } else {
            2 - u8::from(self.sla)
        }
    }

    /// Combines X and Y into one number that sorts by X first.
    pub fn importance(&self) -> f64 {
        f64::from(u32::from(self.x.0) << 16 | u32::from(self.y.0))
    }
}
