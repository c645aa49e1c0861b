//! The plain facts about a job that any scorer starts from.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, quoted};
use crate::input::Field;
use crate::state::{Cluster, Waiting};
use crate::workload::time::{Millis, seconds};
use crate::workload::{ExtraColumn, NO_LIMIT};

/// A position in a job's row of inputs. The user's own columns follow these. Times are seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// NaN where missing; likewise `Y`.
    X,
    Y,
    MayYieldOthers,
    MayBeYielded,
    Tokens,
    Quota,
    Waiting,
    /// The estimate less the time already run.
    Remaining,
    Full,
    Sla,
    Estimate,
    /// The limit, or else the declared estimate.
    Limit,
    Submit,
}

impl Input {
    pub const COUNT: usize = Self::Submit as usize + 1;
    /// The inputs of the standard features.
    pub const STANDARD: [Self; 10] = [
        Self::X,
        Self::Y,
        Self::MayYieldOthers,
        Self::MayBeYielded,
        Self::Tokens,
        Self::Quota,
        Self::Waiting,
        Self::Remaining,
        Self::Full,
        Self::Sla,
    ];

    /// The column of a job table that holds this input.
    pub fn field(self) -> Field {
        match self {
            Self::X => Field::X,
            Self::Y => Field::Y,
            Self::MayYieldOthers => Field::MayYieldOthers,
            Self::MayBeYielded => Field::MayBeYielded,
            Self::Tokens => Field::Tokens,
            Self::Quota => Field::Quota,
            Self::Waiting => Field::Waiting,
            Self::Remaining | Self::Estimate => Field::Estimate,
            Self::Full => Field::Full,
            Self::Sla => Field::Sla,
            Self::Limit => Field::Limit,
            Self::Submit => Field::Submit,
        }
    }

    #[inline]
    pub fn of(self, inputs: &[f64]) -> f64 {
        inputs[self as usize]
    }
}

/// X or Y as 0, 1, 2 for two or more, and 3 for missing.
#[inline]
pub fn level_group(level: f64) -> f64 {
    if level.is_nan() { 3.0 } else { level.min(2.0) }
}

/// A column of the user's own that a scorer needs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub column: String,
    /// For a category, the values that the scorer tells apart. `None` for a number.
    pub levels: Option<Vec<String>>,
}

impl Extra {
    /// The form in which readers are asked for the columns.
    pub fn wanted(extras: &[Self]) -> Vec<(String, bool)> {
        extras.iter().map(|extra| (extra.column.clone(), extra.levels.is_none())).collect()
    }

    /// The input for each distinct cell: its number or the position of its level, else NaN.
    pub fn values(&self, column: &ExtraColumn) -> Vec<f64> {
        let Some(levels) = &self.levels else { return column.numbers.clone() };
        column
            .texts
            .iter()
            .map(|text| levels.iter().position(|level| level == text).map_or(f64::NAN, |at| at as f64))
            .collect()
    }
}

/// Makes the inputs of waiting jobs, into one buffer.
pub struct InputReader {
    /// Each extra's position in the catalog, and its input for each distinct cell.
    extras: Vec<(usize, Vec<f64>)>,
    inputs: Vec<f64>,
}

impl InputReader {
    pub fn new(extras: &[Extra], columns: &[ExtraColumn]) -> Result<Self> {
        let find = |extra: &Extra| {
            let at = columns.iter().position(|column| column.name == extra.column);
            let missing = || {
                Error::Unsuitable(format!(
                    "the model needs the column {}, which these jobs do not have",
                    quoted(&extra.column)
                ))
            };
            at.map(|at| (at, extra.values(&columns[at]))).ok_or_else(missing)
        };
        Ok(Self {
            extras: extras.iter().map(find).collect::<Result<_>>()?,
            inputs: vec![0.0; Input::COUNT + extras.len()],
        })
    }

    #[inline]
    pub fn read(&mut self, job: &Waiting, cluster: &Cluster) -> &[f64] {
        self.read_at(job, cluster, cluster.now)
    }

    /// With the wait as it was at an earlier `time`.
    #[inline]
    pub fn read_at(&mut self, job: &Waiting, cluster: &Cluster, time: Millis) -> &[f64] {
        let request = job.request;
        let limit = if request.limit == NO_LIMIT { request.declared_estimate() } else { request.limit };
        let (builtin, own) = self.inputs.split_at_mut(Input::COUNT);
        builtin.copy_from_slice(&[
            request.x.number(),
            request.y.number(),
            f64::from(request.may_yield_others),
            f64::from(request.may_be_yielded),
            f64::from(request.tokens),
            f64::from(cluster.catalog.quota(request.au)),
            seconds((time - job.waiting_since).max(0)),
            seconds(job.remaining_ms()),
            f64::from(cluster.is_full(request.au)),
            f64::from(request.sla),
            seconds(job.estimate),
            seconds(limit),
            seconds(request.submit - cluster.origin),
        ]);
        for (input, (column, values)) in own.iter_mut().zip(&self.extras) {
            *input = values[cluster.catalog.extras[*column].cells[request.row as usize] as usize];
        }
        &self.inputs
    }
}
