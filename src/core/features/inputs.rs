//! The plain facts about a job that any scorer starts from.

use serde::{Deserialize, Serialize};

use crate::core::error::quoted;
use crate::core::workload::time::Millis;
use crate::core::workload::{ExtraColumn, Level, Request};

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

    /// The name of the feature that is made of it.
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

/// X or Y as 0, 1, 2 for two or more, and 3 for missing.
#[inline]
pub fn level_group(level: f64) -> f64 {
    if level.is_nan() { 3.0 } else { level.min(2.0) }
}

/// What a command wants from a job table.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    /// The inputs that will be used. Their absence is an error or a warning.
    pub inputs: Vec<Input>,
    /// A category with no levels yet takes them from the table.
    pub extras: Vec<Extra>,
    pub labels: bool,
    /// Whether an empty cell stays missing, in place of its field's default.
    pub keeps_gaps: bool,
    pub no_gaps: RefusedGaps,
    /// Set if a guard reads the cluster's capacity, or the peak backlog: what it assumes without
    /// one.
    pub capacity: Option<u32>,
    pub backlog: Option<Millis>,
    /// Headers whose bare numbers are minutes, since a model from elsewhere has a feature of that
    /// name.
    pub in_minutes: Vec<(&'static str, Input)>,
}

/// The positions and the names of the inputs for which a model cannot score a missing value.
#[derive(Debug, Clone, Default)]
pub struct RefusedGaps(pub Vec<(usize, String)>);

impl RefusedGaps {
    /// Why a job cannot be scored, if it cannot. `is_missing` is asked of positions in its inputs.
    pub fn problem(&self, is_missing: impl Fn(usize) -> bool) -> Option<String> {
        let (_, name) = self.0.iter().find(|(position, _)| is_missing(*position))?;
        Some(format!(
            "{} is empty, and the ONNX file that the model came from does not say where its trees \
             send a missing value; fill it in, put a SimpleImputer in front of the trees, or import \
             them in Python with `Model.from_estimator`",
            quoted(name)
        ))
    }

    /// The same for a job as it is submitted. `extra` gives the input of one of the model's
    /// columns.
    pub fn problem_of(&self, job: &Request, extra: impl Fn(usize) -> f64) -> Option<String> {
        self.problem(|position| match Input::ALL.get(position) {
            Some(Input::X) => job.x == Level::MISSING,
            Some(Input::Y) => job.y == Level::MISSING,
            Some(_) => false,
            None => extra(position - Input::COUNT).is_nan(),
        })
    }
}

/// A column of the user's own that a scorer needs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    pub column: String,
    /// For a category, the values that the scorer tells apart. `None` for a number.
    pub levels: Option<Vec<String>>,
    /// Trained models have their levels in lower case. Imported ones tell `Ann` from `ann`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_case: bool,
}

impl Extra {
    /// The form in which readers are asked for the columns.
    pub fn wanted(extras: &[Self]) -> Vec<(String, bool)> {
        extras
            .iter()
            .map(|extra| (extra.column.clone(), extra.levels.is_none()))
            .collect()
    }

    /// The input for each distinct cell: its number or the position of its level, else NaN.
    pub fn values(&self, column: &ExtraColumn) -> Vec<f64> {
        if self.levels.is_none() {
            return column.numbers.clone();
        }
        let cells = column.texts.iter().zip(&column.folded).zip(&column.numbers);
        cells
            .map(|((text, folded), &number)| self.position(text, folded, number))
            .collect()
    }

    /// The position of a cell's level, or NaN. A number or a flag that is spelled otherwise than
    /// its level still finds it, since a frame keeps no spellings.
    pub fn position(&self, text: &str, folded: &str, number: f64) -> f64 {
        let levels = self.levels.as_deref().unwrap_or_default();
        let spelling = if self.keeps_case { text } else { folded };
        let has_same_value =
            |level: &String| level.parse() == Ok(number) || level.eq_ignore_ascii_case(text);
        let by_value = || (!number.is_nan()).then(|| levels.iter().position(has_same_value))?;
        levels
            .iter()
            .position(|level| level == spelling)
            .or_else(by_value)
            .map_or(f64::NAN, |at| at as f64)
    }
}
