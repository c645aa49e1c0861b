//! A `LinearScore` is the weighted sum of a few terms that `tune` learns. It prints as a rule's
//! formula, but is evaluated directly, because a search scores jobs billions of times.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::features::{Input, level_group};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Important,
    X,
    Sla,
    /// Whether the job has an SLA but is not important. Such a job competes with the important
    /// jobs, which the term `Sla` alone cannot express.
    SlaIfUnimportant,
    LogTokens,
    LogRemaining,
    LogLimit,
    /// Hours waited.
    Wait,
    /// Hours waited times the log of the tokens, since wide jobs need to age faster.
    WideWait,
    /// The square of the hours waited. Short waits hardly change the order, and long ones decide
    /// it.
    SquaredWait,
    /// Hours waited by an important job.
    ImportantWait,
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
            Self::SquaredWait => "waiting_squared",
            Self::ImportantWait => "waiting_if_important",
        }
    }

    /// Returns [`Self::level`] as a formula. It is empty for a term that reads only the wait.
    fn level_formula(self) -> &'static str {
        match self {
            Self::Important | Self::ImportantWait => "important",
            Self::X => "x",
            Self::Sla => "sla",
            Self::SlaIfUnimportant => "sla * (1 - important)",
            Self::LogTokens | Self::WideWait => "ln(tokens)",
            Self::LogRemaining => "ln(1 + remaining)",
            Self::LogLimit => "ln(1 + limit)",
            Self::Wait | Self::SquaredWait => "",
        }
    }

    fn formula(self) -> String {
        let factors = [
            self.level_formula(),
            ["", "wait / 60", "(wait / 60)^2"][self.degree()],
        ];
        Vec::from_iter(factors.into_iter().filter(|factor| !factor.is_empty())).join(" * ")
    }

    /// Returns the exponent of the wait in this term.
    fn degree(self) -> usize {
        match self {
            Self::Wait | Self::WideWait | Self::ImportantWait => 1,
            Self::SquaredWait => 2,
            _ => 0,
        }
    }

    /// Returns the inputs that the term reads, other than the wait.
    fn inputs(self) -> &'static [Input] {
        match self {
            Self::Important | Self::X | Self::ImportantWait => &[Input::X],
            Self::Sla => &[Input::Sla],
            Self::SlaIfUnimportant => &[Input::Sla, Input::X],
            Self::LogTokens | Self::WideWait => &[Input::Tokens],
            Self::LogRemaining => &[Input::Remaining],
            Self::LogLimit => &[Input::Limit],
            Self::Wait | Self::SquaredWait => &[],
        }
    }

    /// Returns the term's value or, if the term grows with the wait, its value after one hour.
    #[inline]
    fn level(self, inputs: &[f64]) -> f64 {
        let input = self.inputs().first().map_or(1.0, |input| input.of(inputs));
        match self {
            Self::Important | Self::ImportantWait => f64::from(input <= 1.0),
            Self::X => level_group(input),
            Self::Sla => input,
            Self::SlaIfUnimportant => input * (1.0 - Self::Important.level(inputs)),
            Self::LogTokens | Self::WideWait => input.ln(),
            Self::LogRemaining | Self::LogLimit => (1.0 + input / 60.0).ln(),
            Self::Wait | Self::SquaredWait => 1.0,
        }
    }

    pub fn value(self, inputs: &[f64]) -> f64 {
        self.level(inputs) * (Input::Waiting.of(inputs) / 3600.0).powi(self.degree() as i32)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LinearScore {
    pub terms: Vec<(Term, f64)>,
}

/// A job's score as a polynomial in the seconds that it has waited.
#[derive(Debug, Clone, Copy)]
pub struct Course {
    pub start: f64,
    pub slope: f64,
    /// This is the same for every job.
    pub curvature: f64,
}

impl Course {
    #[inline]
    pub fn at(self, waited: f64) -> f64 {
        self.start + self.slope * waited + self.curvature * waited * waited
    }
}

const HOUR_POWERS: [f64; 3] = [1.0, 3600.0, 3600.0 * 3600.0];

impl LinearScore {
    /// Returns a formula with the same operations as [`Self::score`], so that both round
    /// identically.
    pub fn exact_formula(&self) -> String {
        let mut parts = vec!["0".to_owned()];
        for (degree, hours) in HOUR_POWERS.into_iter().enumerate() {
            let product = |&(term, weight): &(Term, f64)| match term.level_formula() {
                "" => format!("({weight}) / {hours}"),
                level => format!("({weight}) * ({level}) / {hours}"),
            };
            let terms = self
                .terms
                .iter()
                .filter(|(term, _)| term.degree() == degree);
            let sum = Vec::from_iter(terms.map(product)).join(" + ");
            if !sum.is_empty() {
                parts.push(format!("({sum}){}", " * wait_s".repeat(degree)));
            }
        }
        parts.join(" + ")
    }

    #[inline]
    pub fn course(&self, inputs: &[f64]) -> Course {
        self.course_by(|_| inputs)
    }

    /// Computes the course, letting `inputs` choose a row of inputs for each term from its weight.
    #[inline]
    fn course_by<'i>(&self, inputs: impl Fn(f64) -> &'i [f64]) -> Course {
        let mut sums = [0.0; 3];
        for &(term, weight) in &self.terms {
            sums[term.degree()] += weight * term.level(inputs(weight)) / HOUR_POWERS[term.degree()];
        }
        let [start, slope, curvature] = sums;
        Course {
            start,
            slope,
            curvature,
        }
    }

    pub fn score(&self, inputs: &[f64]) -> f64 {
        self.course(inputs).at(Input::Waiting.of(inputs))
    }

    /// Returns a lower bound on the score for inputs between `least` and `most`, which must have
    /// the same X. This relies on every term rising with its input.
    pub fn lower_bound(&self, least: &[f64], most: &[f64]) -> f64 {
        let favourable = |weight: f64| if weight < 0.0 { most } else { least };
        let Course {
            start,
            slope,
            curvature,
        } = self.course_by(favourable);
        let [wait_for_slope, wait_for_curvature] =
            [slope, curvature].map(|weight| Input::Waiting.of(favourable(weight)));
        start + slope * wait_for_slope + curvature * wait_for_curvature * wait_for_curvature
    }

    pub fn reads(&self, input: Input) -> bool {
        self.terms.iter().any(|(term, _)| {
            term.inputs().contains(&input) || (input == Input::Waiting && term.degree() > 0)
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
