//! A policy as a formula over named features, with named constants.

use std::collections::BTreeMap;
use std::fmt;

use exmex::{Express, FlatEx};
use serde::{Deserialize, Serialize};

use super::Contributions;
use crate::error::{Error, Result, contain_panic, listed, quoted};
use crate::features::{Extra, Input, level_group};
use crate::input::Source;
use crate::limits;

const MOST_VARIABLES: usize = 48;
const MOST_NESTING: usize = 40;

/// Each variable's name, its input, and how that is turned into its value.
const VARIABLES: [(&str, Input, Reading); 20] = [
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

#[derive(Debug, Clone, Copy, PartialEq)]
enum Reading {
    Plain,
    Minutes,
    Level,
    Important,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Variable {
    Input(usize, Reading),
    Constant(f64),
}

/// A rule as its file has it.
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
    formula: FlatEx<f64>,
    variables: Vec<Variable>,
    extras: Vec<Extra>,
}

impl Rule {
    pub const BUILT_IN: [(&str, &str); 3] = [
        ("saf", "estimate_s * tokens"),
        ("wfp3", "-(wait_s / estimate_s)^3 * tokens"),
        ("f1", "log10(max(estimate_s, 1)) * tokens + 870 * log10(max(submit_s, 1))"),
    ];

    pub fn of_formula(score: &str) -> Result<Self, String> {
        Self::compile(RuleFile { score: score.into(), constants: BTreeMap::new(), columns: Vec::new() })
    }

    pub fn read(source: &Source) -> Result<Self> {
        Self::compile(source.toml()?).map_err(|problem| Error::in_file(source.name(), problem))
    }

    pub fn compile(file: RuleFile) -> Result<Self, String> {
        if let Some((name, _)) = file
            .constants
            .iter()
            .find(|(name, value)| !value.is_finite() || VARIABLES.iter().any(|(taken, ..)| taken == name))
        {
            return Err(format!(
                "the constant {} must be a finite number, and not have the name of a feature",
                quoted(name)
            ));
        }
        let text = prepared(&file.score)?;
        // exmex can panic on some malformed text, such as a comma outside a function.
        let parsed = contain_panic(|| exmex::parse::<f64>(&text).map_err(|error| error.to_string()));
        let formula = parsed
            .unwrap_or(Err("it is malformed".into()))
            .map_err(|problem| format!("cannot read the formula {}: {problem}", quoted(&file.score)))?;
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
            feature.or_else(|| file.constants.get(name).copied().map(Variable::Constant)).or_else(column).ok_or_else(
                || {
                    let known =
                        VARIABLES.iter().map(|(name, ..)| *name).chain(file.constants.keys().map(String::as_str));
                    format!(
                        "unknown name {} in the formula; add it under [constants] or to `columns`, or use one of: {}",
                        quoted(name),
                        listed(known)
                    )
                },
            )
        };
        let variables = formula.var_names().iter().map(resolve).collect::<Result<Vec<_>, _>>()?;
        if variables.len() > MOST_VARIABLES {
            return Err(format!("the formula has more than the limit of {MOST_VARIABLES} names"));
        }
        let extras = file.columns.iter().map(|column| Extra { column: column.clone(), levels: None }).collect();
        Ok(Self { file, formula, variables, extras })
    }

    pub fn extras(&self) -> &[Extra] {
        &self.extras
    }

    pub fn reads(&self, input: Input) -> bool {
        self.variables.iter().any(|variable| matches!(variable, Variable::Input(at, _) if *at == input as usize))
    }

    fn values(&self, inputs: &[f64]) -> [f64; MOST_VARIABLES] {
        let mut values = [0.0; MOST_VARIABLES];
        for (value, variable) in values.iter_mut().zip(&self.variables) {
            *value = match *variable {
                Variable::Constant(constant) => constant,
                Variable::Input(at, Reading::Plain) => inputs[at],
                Variable::Input(at, Reading::Minutes) => inputs[at] / 60.0,
                Variable::Input(at, Reading::Level) => level_group(inputs[at]),
                Variable::Input(at, Reading::Important) => f64::from(inputs[at] <= 1.0),
            };
        }
        values
    }

    fn evaluate(&self, values: &[f64; MOST_VARIABLES]) -> f64 {
        self.formula.eval(&values[..self.variables.len()]).unwrap_or(f64::NAN)
    }

    pub fn score(&self, inputs: &[f64]) -> f64 {
        self.evaluate(&self.values(inputs))
    }

    /// Starts from the mean job and sets one variable after another to the job's own value.
    pub(super) fn contributions(&self, rows: &[&[f64]]) -> Contributions {
        let mut mean = [0.0; MOST_VARIABLES];
        rows.iter().for_each(|row| {
            mean.iter_mut().zip(self.values(row)).for_each(|(mean, value)| *mean += value / rows.len() as f64)
        });
        let start = self.evaluate(&mean);
        let features: Vec<usize> =
            (0..self.variables.len()).filter(|&at| matches!(self.variables[at], Variable::Input(..))).collect();
        let parts = rows.iter().map(|row| {
            let (own, mut values, mut before) = (self.values(row), mean, start);
            let step = |&at: &usize| {
                values[at] = own[at];
                let after = self.evaluate(&values);
                after - std::mem::replace(&mut before, after)
            };
            features.iter().map(step).collect()
        });
        Contributions {
            start,
            names: features.iter().map(|&at| self.formula.var_names()[at].clone()).collect(),
            parts: parts.collect(),
        }
    }
}

/// The formula as exmex must get it. It binds a leading minus tighter than a power, unlike the
/// usual notation, and takes the start of a name such as `expo` or `logged` for a function.
fn prepared(formula: &str) -> Result<String, String> {
    let depths = formula.chars().scan(0usize, |depth, c| {
        *depth = (*depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        Some(*depth)
    });
    if formula.len() > limits::FORMULA_BYTES || depths.max().unwrap_or(0) > MOST_NESTING {
        return Err(format!(
            "the formula is past the limit of {} bytes or {MOST_NESTING} nested brackets",
            limits::FORMULA_BYTES
        ));
    }
    let (mut text, mut rest) = (String::new(), formula.trim());
    while let Some(next) = rest.chars().next() {
        let length = match next {
            '0'..='9' | '.' => {
                let mut ends =
                    (1..=rest.len().min(40)).rev().filter_map(|end| Some((end, rest.get(..end)?.parse::<f64>().ok()?)));
                let (end, number) =
                    ends.next().filter(|(_, number)| number.is_finite()).ok_or("the formula has a malformed number")?;
                text.push_str(&number.to_string());
                end
            }
            'a'..='z' | 'A'..='Z' | '_' => {
                let (name, after) =
                    rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
                text.push_str(&if after.trim_start().starts_with('(') { name.into() } else { format!("{{{name}}}") });
                name.len()
            }
            '-' if text.trim_end().is_empty() || text.trim_end().ends_with(['(', ',', '+', '-', '*']) => {
                text.push_str("(0-1)*");
                1
            }
            '+' | '-' | '*' | '/' | '^' | '(' | ')' | ',' => {
                text.push(next);
                1
            }
            space if space.is_whitespace() => {
                text.push(' ');
                space.len_utf8()
            }
            other => {
                return Err(format!(
                    "the formula cannot hold {}; it takes + - * / ^ and functions such as ln, min and max",
                    quoted(&other.to_string())
                ));
            }
        };
        rest = &rest[length..];
    }
    Ok(text)
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let constants: Vec<String> =
            self.file.constants.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        f.write_str(self.file.score.trim())?;
        if constants.is_empty() { Ok(()) } else { write!(f, ", where {}", constants.join(", ")) }
    }
}
