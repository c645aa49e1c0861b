//! The inputs are the basic facts about a job that every kind of model reads. A job is a row of
//! numbers, with the built-in inputs first and the user's extra columns after them.

use serde::{Deserialize, Serialize};

use crate::core::error::quoted;
use crate::core::workload::time::Millis;
use crate::core::workload::{ExtraColumn, Level, Request};

/// A built-in input. Its discriminant is its position in a job's row. Times are in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    /// X and Y are NaN where they are missing.
    X,
    Y,
    MayYieldOthers,
    MayBeYielded,
    Tokens,
    Quota,
    Waiting,
    /// The estimate minus the time that the job has already run.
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
    pub const ALL: [Self; Self::COUNT] = [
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
        Self::Estimate,
        Self::Limit,
        Self::Submit,
    ];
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

    /// Returns the name of the feature that is derived from this input.
    pub fn name(self) -> &'static str {
        match self {
            Self::X => "x",
            Self::Y => "y",
            Self::MayYieldOthers => "may_yield_others",
            Self::MayBeYielded => "may_be_yielded",
            Self::Tokens => "tokens",
            Self::Quota => "quota",
            Self::Waiting => "waiting",
            Self::Remaining | Self::Estimate => "estimate",
            Self::Full => "full",
            Self::Sla => "sla",
            Self::Limit => "limit",
            Self::Submit => "submit",
        }
    }

    pub fn is_time(self) -> bool {
        matches!(
            self,
            Self::Waiting | Self::Remaining | Self::Estimate | Self::Limit | Self::Submit
        )
    }

    pub fn is_flag(self) -> bool {
        matches!(
            self,
            Self::MayYieldOthers | Self::MayBeYielded | Self::Full | Self::Sla
        )
    }

    #[inline]
    pub fn of(self, inputs: &[f64]) -> f64 {
        inputs[self as usize]
    }
}

/// Groups a level of X or Y: 0 and 1 stay, 2 or more becomes 2, and a missing level becomes 3.
#[inline]
pub fn level_group(level: f64) -> f64 {
    if level.is_nan() { 3.0 } else { level.min(2.0) }
}

/// What a command needs from a table of jobs.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// The inputs that will be used. A table that lacks one causes an error or a warning.
    pub inputs: Vec<Input>,
    /// The extra columns. A category that has no levels yet takes them from the table.
    pub extras: Vec<Extra>,
    pub labels: bool,
    /// Whether an empty cell stays missing, instead of getting its field's default.
    pub keeps_gaps: bool,
    pub no_gaps: RefusedGaps,
    /// `capacity` and `backlog` are set if a guard reads the cluster's capacity or peak backlog.
    /// Each holds the value that the guard assumes if the table gives none.
    pub capacity: Option<u32>,
    pub backlog: Option<Millis>,
    /// The headers under which a number without a unit means minutes, because an imported model has
    /// a feature of that name in minutes.
    pub in_minutes: Vec<(&'static str, Input)>,
}

/// The positions and the names of the inputs for which a model cannot score a missing value.
#[derive(Debug, Clone, Default)]
pub struct RefusedGaps(pub Vec<(usize, String)>);

impl RefusedGaps {
    /// Explains why a job cannot be scored, if it cannot. `is_missing` takes a position in the
    /// job's row of inputs.
    pub fn problem(&self, is_missing: impl Fn(usize) -> bool) -> Option<String> {
        let (_, name) = self.0.iter().find(|(position, _)| is_missing(*position))?;
        Some(format!(
            "{} is empty, and the ONNX file that the model came from does not say where its trees \
             send a missing value; fill it in, put a SimpleImputer in front of the trees, or import \
             them in Python with `Model.from_estimator`",
            quoted(name)
        ))
    }

    /// Works like `problem`, for a submitted job. `extra` gives the value of each of the model's
    /// extra columns.
    pub fn problem_of(&self, job: &Request, extra: impl Fn(usize) -> f64) -> Option<String> {
        self.problem(|position| match Input::ALL.get(position) {
            Some(Input::X) => job.x == Level::MISSING,
            Some(Input::Y) => job.y == Level::MISSING,
            Some(_) => false,
            None => extra(position - Input::COUNT).is_nan(),
        })
    }
}

/// An additional column of the user's table that a model needs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub column: String,
    /// For a category, the values that the model distinguishes. It is `None` for a numeric column.
    pub levels: Option<Vec<String>>,
    /// Trained models store their levels in lower case. Imported models distinguish `Ann` from
    /// `ann`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_case: bool,
}

impl Extra {
    /// Lists the columns as the table readers expect them: each name, and whether it is numeric.
    pub fn wanted(extras: &[Self]) -> Vec<(String, bool)> {
        extras
            .iter()
            .map(|extra| (extra.column.clone(), extra.levels.is_none()))
            .collect()
    }

    /// Returns the input for each distinct cell: its number, the position of its level, or else
    /// NaN.
    pub fn values(&self, column: &ExtraColumn) -> Vec<f64> {
        if self.levels.is_none() {
            return column.numbers.clone();
        }
        let cells = column.texts.iter().zip(&column.folded).zip(&column.numbers);
        cells
            .map(|((text, folded), &number)| self.position(text, folded, number))
            .collect()
    }

    /// Returns the position of a cell's level, or NaN. A number or a flag matches its level even if
    /// it is spelled differently, because a data frame does not preserve spellings.
    pub fn position(&self, text: &str, folded: &str, number: f64) -> f64 {
        let levels = self.levels.as_deref().unwrap_or_default();
        let spelling = if self.keeps_case { text } else { folded };
        let has_same_value =
            |level: &String| level.parse() == Ok(number) || level.eq_ignore_ascii_case(text);
        let by_value = || {
            if number.is_nan() {
                None
            } else {
                levels.iter().position(has_same_value)
            }
        };
        let by_spelling = levels.iter().position(|level| level == spelling);
        by_spelling
            .or_else(by_value)
            .map_or(f64::NAN, |at| at as f64)
    }
}
