//! Some libraries apply a link function to the sum of their trees. An imported model keeps that
//! function, so that its scores match those of the original.

use serde::{Deserialize, Serialize};

use super::Rule;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LinkFunction {
    /// This is for Poisson, gamma and Tweedie losses.
    Exponential,
    Logistic,
    /// This is for trees that were fitted to the square root of the label.
    SignedSquare,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub function: LinkFunction,
    /// Whether the score is negated, because the original model gives urgent jobs the highest
    /// scores.
    pub is_negated: bool,
}

impl Link {
    #[inline]
    pub fn apply(self, sum: f64) -> f64 {
        let value = match self.function {
            LinkFunction::Exponential => sum.exp(),
            LinkFunction::Logistic => 1.0 / (1.0 + (-sum).exp()),
            LinkFunction::SignedSquare => sum * sum.abs(),
        };
        if self.is_negated { -value } else { value }
    }

    /// Returns the link as a formula, whose only variable stands for the sum.
    pub fn formula(self) -> Result<Rule, String> {
        let value = match self.function {
            LinkFunction::Exponential => "exp(x)",
            LinkFunction::Logistic => "1 / (1 + exp(-x))",
            LinkFunction::SignedSquare => "x * abs(x)",
        };
        Rule::of_formula(&format!(
            "{}({value})",
            if self.is_negated { "-" } else { "" }
        ))
    }

    /// Scales the contributions to a sum, so that they add up to the change that they cause after
    /// the link is applied.
    pub fn rescale(self, start: f64, parts: &mut [f64]) {
        let moved: f64 = parts.iter().sum();
        let factor = (self.apply(start + moved) - self.apply(start)) / moved;
        if factor.is_finite() {
            parts.iter_mut().for_each(|part| *part *= factor);
        }
    }
}
