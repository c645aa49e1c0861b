//! The `NAME=VALUE` parameters of one policy.

use std::ops::RangeInclusive;

use crate::error::{Error, Result, quoted};
use crate::input::options::name_and_value;
use crate::workload::time::Span;

/// Hands out parameters by name. The names asked for are the valid ones, so there is no second list of them.
pub struct Parameters {
    /// Those given for every policy, and then this policy's own, which therefore win.
    given: Vec<(String, String)>,
    shared: usize,
    pub asked: Vec<String>,
}

impl Parameters {
    pub fn new(shared: &[(String, String)], own: &str) -> Result<Self> {
        let mut given = shared.to_vec();
        for pair in own.split(',').filter(|pair| !pair.trim().is_empty()) {
            given.push(Self::pair("a policy's parameter", pair)?);
        }
        Ok(Self { given, shared: shared.len(), asked: Vec::new() })
    }

    pub fn pair(option: &str, text: &str) -> Result<(String, String)> {
        name_and_value(option, text).map(|(name, value)| (name.into(), value.into()))
    }

    pub fn same_name(a: &str, b: &str) -> bool {
        a.replace('_', "-") == b.replace('_', "-")
    }

    pub fn get<T>(&mut self, name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        self.asked.push(name.into());
        let Some((_, value)) = self.given.iter().rfind(|(given, _)| Self::same_name(given, name)) else {
            return Ok(None);
        };
        parse(value)
            .map(Some)
            .ok_or_else(|| Error::Usage(format!("the parameter {name} expects {expected}, found {}", quoted(value))))
    }

    pub fn span(&mut self, name: &str) -> Result<Option<Span>> {
        self.get(name, "a duration such as 90s, 6m, 2h or 1d", |text| text.parse().ok())
    }

    pub fn whole(&mut self, name: &str, least: u32) -> Result<Option<u32>> {
        self.get(name, &format!("a whole number from {least}"), |text| {
            text.parse().ok().filter(|number| *number >= least)
        })
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = if *range.end() == f64::MAX {
            "a number".into()
        } else {
            format!("a number from {} to {}", range.start(), range.end())
        };
        self.get(name, &expected, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    /// The position of the value among `choices`.
    pub fn choice(&mut self, name: &str, choices: &[&str]) -> Result<Option<usize>> {
        self.get(name, &choices.join(" or "), |text| {
            choices.iter().position(|choice| choice.eq_ignore_ascii_case(text))
        })
    }

    /// Refuses a parameter of the policy's own that nothing asked for.
    pub fn check_own(&self, policy: &str) -> Result<()> {
        let unknown = self.given[self.shared..]
            .iter()
            .find(|(name, _)| !self.asked.iter().any(|asked| Self::same_name(asked, name)));
        unknown.map_or(Ok(()), |(name, _)| Err(Error::unknown(&format!("parameter of {policy}:"), name, &self.asked)))
    }
}
