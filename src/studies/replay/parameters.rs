//! Parses the `NAME=VALUE` parameters of one policy, as `PolicyReader` looks them up.

use std::ops::RangeInclusive;

use crate::core::error::{Error, Result, quoted};
use crate::core::keyword::Keyword;
use crate::core::workload::time::Span;
use crate::edges::table::Pair;
use crate::edges::table::cell::boolean;

/// Looks up parameters by name. A name is valid if something has looked it up, so no separate list
/// of valid names is needed.
pub struct Parameters {
    /// The shared parameters, followed by those of this policy. The last one with a name wins.
    given: Vec<Pair>,
    /// How many entries at the start of `given` are shared.
    shared: usize,
    pub asked: Vec<String>,
}

impl Parameters {
    pub fn new(shared: &[Pair], of_policy: &[Pair]) -> Self {
        Self {
            given: [shared, of_policy].concat(),
            shared: shared.len(),
            asked: Vec::new(),
        }
    }

    /// Whether this name has already been looked up.
    pub fn is_taken(&self, name: &str) -> bool {
        self.asked.iter().any(|asked| Self::same_name(asked, name))
    }

    pub fn same_name(a: &str, b: &str) -> bool {
        a.replace('_', "-") == b.replace('_', "-")
    }

    pub fn get<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        self.asked.push(name.into());
        let Some(Pair { value, .. }) = self
            .given
            .iter()
            .rfind(|given| Self::same_name(&given.name, name))
        else {
            return Ok(None);
        };
        parse(value).map(Some).ok_or_else(|| {
            Error::Usage(format!(
                "the parameter {name} expects {expected}, found {}",
                quoted(value)
            ))
        })
    }

    pub fn span(&mut self, name: &str) -> Result<Option<Span>> {
        self.get(name, "a duration such as 90s, 6m, 2h or 1d", |text| {
            text.parse().ok()
        })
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
        self.get(name, &expected, |text| {
            text.parse().ok().filter(|number| range.contains(number))
        })
    }

    pub fn keyword<K: Keyword>(&mut self, name: &str) -> Result<Option<K>> {
        let words = Vec::from_iter(K::WORDS.iter().map(|word| word.name));
        self.get(name, &words.join(" or "), K::from_word)
    }

    pub fn flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.get(name, "yes or no", boolean)
    }

    /// Like `flag`, but returns `None` if a rule's constant has this name.
    pub fn flag_unless_taken(&mut self, name: &str) -> Result<Option<bool>> {
        if self.is_taken(name) {
            Ok(None)
        } else {
            self.flag(name)
        }
    }

    /// Fails if a parameter was given for this policy alone and nothing has looked it up.
    pub fn check_unknown(&self, policy: &str) -> Result<()> {
        let unknown = self.given[self.shared..]
            .iter()
            .find(|given| !self.is_taken(&given.name));
        unknown.map_or(Ok(()), |Pair { name, .. }| {
            Err(Error::unknown(
                &format!("parameter of {policy}:"),
                name,
                &self.asked,
            ))
        })
    }
}
