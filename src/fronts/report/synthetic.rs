//! Writes a synthetic trace and its tree of quotas as tables, for `ares generate`.

use serde::Deserialize;

use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::model::SYNTHETIC_PREFIX;
use crate::core::workload::generate::Generator;
use crate::core::workload::time::{MINUTE, SECOND, minutes};
use crate::edges::output::Target;
use crate::edges::value::ColumnType::{self, Real, Text, WallTime, Whole};
use crate::edges::value::Scalar;

const COLUMNS: [(&str, ColumnType); 13] = [
    ("JobId", Text),
    ("AUId", Text),
    ("SLA", Whole),
    ("jobToken", Whole),
    ("SubmitTime", WallTime),
    ("TotalRunningTimeInMinutes", Real),
    ("priorityX", Whole),
    ("priorityY", Whole),
    ("IsYieldForEnabled", Whole),
    ("IsYieldedEnabled", Whole),
    ("EstimatedRunningTimeInMins", Whole),
    ("User", Text),
    ("JobName", Text),
];

/// The settings of a synthetic trace.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default)]
pub struct Synthetic {
    pub jobs: u32,
    /// The submitted work divided by the work that the cluster can do in the same time.
    pub load: f64,
    #[serde(skip)]
    pub seed: u64,
}

impl Default for Synthetic {
    fn default() -> Self {
        Self {
            jobs: 6000,
            load: 0.85,
            seed: 0,
        }
    }
}

impl Synthetic {
    pub fn checked(self) -> Result<Self> {
        if !(0.01..=3.0).contains(&self.load) {
            return Err(Error::setting("%s must be from 0.01 to 3", &["load"]));
        }
        if !(1..=limits::ROWS).contains(&(self.jobs as usize)) {
            return Err(Error::setting(
                format!("%s must be from 1 to {}", limits::ROWS),
                &["jobs"],
            ));
        }
        Ok(self)
    }

    /// Returns the cluster's capacity in tokens, and the number of its AUs.
    pub fn size(self) -> (u32, usize) {
        let tree = Generator::new(self.seed).tree(self.load);
        (tree[0].quota, tree.len())
    }

    pub fn quotas<T: Target>(self, target: &T) -> Result<T::Written> {
        let tree = Generator::new(self.seed).tree(self.load);
        target.write_table(
            [("AUID", Text), ("ParentID", Text), ("QuotaTokens", Whole)],
            |writer| {
                tree.iter().try_for_each(|au| {
                    writer.row([au.id.into(), au.parent.into(), au.quota.into()])
                })
            },
        )
    }

    /// Writes the jobs. It stops early when `is_reading` returns false, as it does after a pipe is
    /// closed.
    pub fn trace<T: Target>(self, target: &T, is_reading: impl Fn() -> bool) -> Result<T::Written> {
        let mut generator = Generator::new(self.seed);
        target.write_table(COLUMNS, |writer| {
            for number in (1..=self.jobs).take_while(|_| is_reading()) {
                let job = generator.next_job();
                let request = job.request;
                writer.row([
                    format!("{SYNTHETIC_PREFIX}{number}").as_str().into(),
                    job.au.into(),
                    u8::from(request.sla).into(),
                    request.tokens.into(),
                    Scalar::WallTime(request.submit / SECOND * SECOND).into(),
                    ((minutes(job.runtime) * 100.0).round() / 100.0).into(),
                    request.x.value().into(),
                    request.y.value().into(),
                    u8::from(request.may_yield_others).into(),
                    u8::from(request.may_be_yielded).into(),
                    request
                        .stated_estimate()
                        .map(|estimate| estimate / MINUTE)
                        .into(),
                    job.user.as_str().into(),
                    job.name.as_str().into(),
                ])?;
            }
            Ok(())
        })
    }
}
