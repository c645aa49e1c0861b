//! The score that `tune` learns: a weighted sum of a few terms.
//!
//! It prints as a rule's formula, but is evaluated directly: a search scores jobs billions of
//! times.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::features::{Input, level_group};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Important,
    X,
    Sla,
    /// An SLA on a job that is not important. Such a job competes with the important ones, which an
    /// SLA alone does not say.
    SlaIfUnimportant,
    LogTokens,
    LogRemaining,
    LogLimit,
    /// Hours waited.
    Wait,
    /// Hours waited times the log of the tokens, since wide jobs need to age faster.
    WideWait,
}

impl Term {
    pub fn name(self) -> &'static str {
        match self {
            Self::Important => "important",
            Self::X => "x",
            Self::Sla => "sla",
            Self::SlaIfUnimportant => "sla_if_unimportant",
            Self::LogTokens => "tokens",
            Self::LogRemaining => "estimate",
            Self::LogLimit => "limit",
            Self::Wait => "waiting",
            Self::WideWait => "waiting_by_tokens",
        }
    }

    fn formula(self) -> &'static str {
        match self {
            Self::SlaIfUnimportant => "sla * (1 - important)",
            Self::LogTokens => "ln(tokens)",
            Self::LogRemaining => "ln(1 + remaining)",
            Self::LogLimit => "ln(1 + limit)",
            Self::Wait => "wait / 60",
            Self::WideWait => "ln(tokens) * wait / 60",
            plain => plain.name(),
        }
    }

    pub fn grows_with_wait(self) -> bool {
        matches!(self, Self::Wait | Self::WideWait)
    }

    fn input(self) -> Input {
        match self {
            Self::Important | Self::X => Input::X,
            Self::Sla | Self::SlaIfUnimportant => Input::Sla,
            Self::LogTokens => Input::Tokens,
            Self::LogRemaining => Input::Remaining,
            Self::LogLimit => Input::Limit,
            Self::Wait | Self::WideWait => Input::Waiting,
        }
    }

    /// The value, or for a term that grows with the wait, its value after one hour.
    #[inline]
    fn level(self, inputs: &[f64]) -> f64 {
        let input = self.input().of(inputs);
        match self {
            Self::Important => f64::from(input <= 1.0),
            Self::X => level_group(input),
            Self::Sla => input,
            Self::SlaIfUnimportant => input * (1.0 - Self::Important.level(inputs)),
            Self::LogTokens | Self::WideWait => Input::Tokens.of(inputs).ln(),
            Self::LogRemaining | Self::LogLimit => (1.0 + input / 60.0).ln(),
            Self::Wait => 1.0,
        }
    }

    pub fn value(self, inputs: &[f64]) -> f64 {
        self.level(inputs)
            * if self.grows_with_wait() {
                Input::Waiting.of(inputs) / 3600.0
            } else {
                1.0
            }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinearScore {
    pub terms: Vec<(Term, f64)>,
}

impl LinearScore {
    /// The score before any waiting, and its change for each second waited.
    #[inline]
    pub fn line(&self, inputs: &[f64]) -> [f64; 2] {
        self.line_by(|_| inputs)
    }

    /// Each term takes its inputs by its weight.
    #[inline]
    fn line_by<'i>(&self, inputs: impl Fn(f64) -> &'i [f64]) -> [f64; 2] {
        self.terms
            .iter()
            .fold([0.0, 0.0], |[start, slope], &(term, weight)| {
                let part = weight * term.level(inputs(weight));
                if term.grows_with_wait() {
                    [start, slope + part / 3600.0]
                } else {
                    [start + part, slope]
                }
            })
    }

    pub fn score(&self, inputs: &[f64]) -> f64 {
        let [start, slope] = self.line(inputs);
        start + slope * Input::Waiting.of(inputs)
    }

    /// No score is below this for inputs between those two, which have one X. Every term rises with
    /// its input.
    pub fn floor(&self, least: &[f64], most: &[f64]) -> f64 {
        let favourable = |weight: f64| if weight < 0.0 { most } else { least };
        let [start, slope] = self.line_by(favourable);
        start + slope * Input::Waiting.of(favourable(slope))
    }

    pub fn reads(&self, input: Input) -> bool {
        self.terms.iter().any(|(term, _)| {
            term.input() == input
                || matches!(
                    (term, input),
                    (Term::WideWait, Input::Tokens) | (Term::SlaIfUnimportant, Input::X)
                )
        })
    }
}

impl fmt::Display for LinearScore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = |weight: f64| if weight < 0.0 { '-' } else { '+' };
        let terms = self.terms.iter().map(|&(term, weight)| {
            format!(" {} {} * {}", sign(weight), weight.abs(), term.formula())
        });
        f.write_str(terms.collect::<String>().trim_start_matches([' ', '+']))
    }
}
