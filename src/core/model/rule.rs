//! A `Rule` scores jobs with a formula, such as one that a user writes in a rule file. This module
//! binds each name in the formula to a job's input, a constant or an extra column.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Contributions;
use super::formula::Formula;
use crate::core::error::{listed, quoted};
use crate::core::features::{Extra, Input, level_group};
use crate::core::stats::Interval;
use crate::core::workload::Level;

const MOST_VARIABLES: usize = 48;

/// The built-in variables. Each has a name, an input, and a conversion from that input to its
/// value.
pub const VARIABLES: [(&str, Input, Reading); 20] = [
    ("x", Input::X, Reading::Level),
    ("y", Input::Y, Reading::Level),
    ("important", Input::X, Reading::Important),
    ("sla", Input::Sla, Reading::Plain),
    ("full", Input::Full, Reading::Plain),
    ("may_yield_others", Input::MayYieldOthers, Reading::Plain),
    ("may_be_yielded", Input::MayBeYielded, Reading::Plain),
    ("tokens", Input::Tokens, Reading::Plain),
    ("quota", Input::Quota, Reading::Plain),
    ("wait", Input::Waiting, Reading::Minutes),
    ("waiting", Input::Waiting, Reading::Minutes),
    ("estimate", Input::Estimate, Reading::Minutes),
    ("remaining", Input::Remaining, Reading::Minutes),
    ("limit", Input::Limit, Reading::Minutes),
    ("submit", Input::Submit, Reading::Minutes),
    ("wait_s", Input::Waiting, Reading::Plain),
    ("estimate_s", Input::Estimate, Reading::Plain),
    ("remaining_s", Input::Remaining, Reading::Plain),
    ("limit_s", Input::Limit, Reading::Plain),
    ("submit_s", Input::Submit, Reading::Plain),
];

/// How an input is converted to the value of a variable.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading {
    Plain,
    Minutes,
    Level,
    /// X or Y exactly as it was declared. A missing level is larger than every other.
    Declared,
    Important,
}

impl Reading {
    #[inline]
    pub fn of(self, input: f64) -> f64 {
        match self {
            Self::Plain => input,
            Self::Minutes => input / 60.0,
            Self::Level => level_group(input),
            Self::Declared => Level::of_number(input).0.into(),
            Self::Important => f64::from(input <= 1.0),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Variable {
    Input(usize, Reading),
    Constant(f64),
}

/// The contents of a rule file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleFile {
    #[serde(alias = "formula")]
    pub score: String,
    #[serde(default)]
    pub constants: BTreeMap<String, f64>,
    /// Numeric columns of the trace that the formula names.
    #[serde(default)]
    pub columns: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    pub file: RuleFile,
    formula: Formula,
    variables: Vec<Variable>,
    extras: Vec<Extra>,
}

impl Rule {
    pub const BUILT_IN: [(&str, &str); 3] = [
        ("saf", "estimate_s * tokens"),
        ("wfp3", "-(wait_s / estimate_s)^3 * tokens"),
        (
            "f1",
            "log10(max(estimate_s, 1)) * tokens + 870 * log10(max(submit_s, 1))",
        ),
    ];

    /// Lists the built-in rules and `sjf`. `sjf` is not in `BUILT_IN` because replays use a
    /// dedicated ranker for it.
    pub fn classical() -> impl Iterator<Item = (&'static str, &'static str)> {
        [("sjf", "remaining_s")].into_iter().chain(Self::BUILT_IN)
    }

    pub fn of_formula(score: &str) -> Result<Self, String> {
        Self::compile(RuleFile {
            score: score.into(),
            constants: BTreeMap::new(),
            columns: Vec::new(),
        })
    }

    /// Returns the order `quota` as a rule, for scoring a table. Unlike an ordinary formula, it
    /// distinguishes all levels of X and Y.
    pub fn quota() -> Result<Self, String> {
        let mut rule = Self::of_formula("(x * 65536 + y) * 4 + (1 - sla) * 2 + full")?;
        for variable in &mut rule.variables {
            if let Variable::Input(_, reading @ Reading::Level) = variable {
                *reading = Reading::Declared;
            }
        }
        Ok(rule)
    }

    pub fn compile(file: RuleFile) -> Result<Self, String> {
        if let Some((name, _)) = file.constants.iter().find(|(name, value)| {
            !value.is_finite() || VARIABLES.iter().any(|(taken, ..)| taken == name)
        }) {
            return Err(format!(
                "the constant {} must be a finite number, and not have the name of a feature",
                quoted(name)
            ));
        }
        let formula = Formula::parse(&file.score).map_err(|problem| {
            format!("cannot read the formula {}: {problem}", quoted(&file.score))
        })?;
        let resolve = |name: &String| {
            let feature = VARIABLES
                .iter()
                .find(|(known, ..)| known == name)
                .map(|&(_, input, reading)| Variable::Input(input as usize, reading));
            let column = || {
                file.columns
                    .iter()
                    .position(|column| column == name)
                    .map(|at| Variable::Input(Input::COUNT + at, Reading::Plain))
            };
            feature
                .or_else(|| file.constants.get(name).copied().map(Variable::Constant))
                .or_else(column)
                .ok_or_else(|| {
                    let known = VARIABLES
                        .iter()
                        .map(|(name, ..)| *name)
                        .chain(file.constants.keys().map(String::as_str));
                    format!(
                        "unknown name {} in the formula; add it under [constants] or to \
                         `columns`, or use one of: {}",
                        quoted(name),
                        listed(known)
                    )
                })
        };
        let variables = formula
            .names()
            .iter()
            .map(resolve)
            .collect::<Result<Vec<_>, _>>()?;
        if variables.len() > MOST_VARIABLES {
            return Err(format!(
                "the formula has more than the limit of {MOST_VARIABLES} names"
            ));
        }
        let extras = file
            .columns
            .iter()
            .map(|column| Extra {
                column: column.clone(),
                ..Extra::default()
            })
            .collect();
        Ok(Self {
            file,
            formula,
            variables,
            extras,
        })
    }

    /// Returns the formula, and what each of its names stands for.
    pub fn syntax(&self) -> (&Formula, &[Variable]) {
        (&self.formula, &self.variables)
    }

    pub fn extras(&self) -> &[Extra] {
        &self.extras
    }

    pub fn reads(&self, input: Input) -> bool {
        self.variables
            .iter()
            .any(|variable| matches!(variable, Variable::Input(at, _) if *at == input as usize))
    }

    fn values(&self, inputs: &[f64]) -> [f64; MOST_VARIABLES] {
        let mut values = [0.0; MOST_VARIABLES];
        for (value, variable) in values.iter_mut().zip(&self.variables) {
            *value = match *variable {
                Variable::Constant(constant) => constant,
                Variable::Input(at, reading) => reading.of(inputs[at]),
            };
        }
        values
    }

    fn evaluate(&self, values: &[f64; MOST_VARIABLES]) -> f64 {
        self.formula.value(values)
    }

    pub fn score(&self, inputs: &[f64]) -> f64 {
        self.evaluate(&self.values(inputs))
    }

    /// Returns bounds on the score for inputs between `least` and `most`, which must have the same
    /// X and Y.
    pub fn bounds(&self, least: &[f64], most: &[f64]) -> Option<Interval<f64>> {
        let (least, most) = (self.values(least), self.values(most));
        self.formula.bounds(|variable| Interval {
            least: least[variable],
            most: most[variable],
        })
    }

    /// Starts from the mean job, and changes one variable after another to the row's value. A
    /// variable's contribution is the change in score that this causes.
    pub(super) fn contributions(&self, rows: &[&[f64]]) -> Contributions {
        let mut mean = [0.0; MOST_VARIABLES];
        for row in rows {
            for (mean, value) in mean.iter_mut().zip(self.values(row)) {
                *mean += value / rows.len() as f64;
            }
        }
        let start = self.evaluate(&mean);
        let features: Vec<usize> = (0..self.variables.len())
            .filter(|&at| matches!(self.variables[at], Variable::Input(..)))
            .collect();
        let parts = rows.iter().map(|row| {
            let (row_values, mut values, mut before) = (self.values(row), mean, start);
            let step = |&at: &usize| {
                values[at] = row_values[at];
                let after = self.evaluate(&values);
                after - std::mem::replace(&mut before, after)
            };
            features.iter().map(step).collect()
        });
        Contributions {
            start,
            names: features
                .iter()
                .map(|&at| self.formula.names()[at].clone())
                .collect(),
            parts: parts.collect(),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constants: Vec<String> = self
            .file
            .constants
            .iter()
            .map(|(name, value)| format!("{name} = {value}"))
            .collect();
        f.write_str(self.file.score.trim())?;
        if constants.is_empty() {
            Ok(())
        } else {
            write!(f, ", where {}", constants.join(", "))
        }
    }
}
