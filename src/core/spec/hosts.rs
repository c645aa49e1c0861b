//! This module parses and writes Slurm's host lists, such as `r[1-2]n[01-03,7],gpu1`.

use std::fmt;
use std::str::FromStr;

use crate::core::error::quoted;
use crate::core::keyword::serde_as_text;
use crate::core::limits;

/// The text of a host list that is known to be valid and within the limit on nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Hosts(String);

impl Hosts {
    /// In a list, this name stands for every node.
    pub const ALL: &str = "ALL";

    pub fn all() -> Self {
        Self(Self::ALL.into())
    }

    /// Builds a list of these names, and writes each run of consecutive numbers as a range.
    pub fn with_ranges(names: &[&str]) -> Self {
        let prefix_length = |name: &str| {
            name.trim_end_matches(|letter: char| letter.is_ascii_digit())
                .len()
        };
        let is_next = |before: &&str, after: &&str| {
            let (prefix, digits) = before.split_at(prefix_length(before));
            let width = digits.len();
            digits.parse::<u32>().is_ok_and(|number| {
                number < u32::MAX && *after == format!("{prefix}{:0width$}", number + 1)
            })
        };
        let spell_run = |run: &[&str]| match run {
            [first, .., last] => {
                let (prefix, digits) = first.split_at(prefix_length(first));
                format!("{prefix}[{digits}-{}]", &last[prefix.len()..])
            }
            _ => run.concat(),
        };
        names.chunk_by(is_next).map(spell_run).collect()
    }

    pub fn count(&self) -> u64 {
        HostList::parse(&self.0).map_or(0, |list| list.count())
    }

    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::new();
        if let Some(list) = HostList::parse(&self.0) {
            list.for_each(|name| names.push(name.to_owned()));
        }
        names
    }
}

/// Each name must itself be a valid host list.
impl<S: AsRef<str>> Extend<S> for Hosts {
    fn extend<I: IntoIterator<Item = S>>(&mut self, names: I) {
        for name in names {
            let comma = if self.0.is_empty() { "" } else { "," };
            self.0.extend([comma, name.as_ref()]);
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Hosts {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut hosts = Self::default();
        hosts.extend(names);
        hosts
    }
}

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match HostList::parse(text).map(|list| list.count()) {
            None => Err(format!(
                "expected {}, found {}",
                HostList::EXAMPLE,
                quoted(text)
            )),
            Some(count) if count > limits::NODES => Err(format!(
                "this list is past the limit of {} nodes; check its ranges",
                limits::NODES
            )),
            Some(_) => Ok(Self(text.into())),
        }
    }
}

impl fmt::Display for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(Hosts);

/// The first number, the last number, and the width to which each number is padded.
type Range = (u32, u32, usize);

/// A parsed host list. Each name pattern is a sequence of segments. A segment is literal text and
/// the ranges in the brackets after it, if there are any.
pub struct HostList<'t>(Vec<Vec<(&'t str, Vec<Range>)>>);

impl<'t> HostList<'t> {
    pub const EXAMPLE: &'static str = "a list of hosts such as n[01-03,7]";

    pub fn parse(mut text: &'t str) -> Option<Self> {
        const MOST_BRACKETS: usize = 8;
        let range = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some((first.parse().ok()?, last.parse().ok()?, first.len().min(16)))
                .filter(|(from, to, _)| from <= to)
        };
        let (mut names, mut name) = (Vec::new(), Vec::new());
        while !text.is_empty() || !name.is_empty() {
            let (before, rest) = text.split_at(text.find(['[', ',']).unwrap_or(text.len()));
            if before.contains(']') || before.len() > 255 || name.len() > MOST_BRACKETS {
                return None;
            }
            if let Some(bracketed) = rest.strip_prefix('[') {
                let (ranges, after) = bracketed.split_once(']')?;
                name.push((
                    before.trim(),
                    ranges.split(',').map(range).collect::<Option<_>>()?,
                ));
                text = after;
            } else {
                name.extend((!before.trim().is_empty()).then(|| (before.trim(), Vec::new())));
                names.extend((!name.is_empty()).then(|| std::mem::take(&mut name)));
                text = rest.get(1..).unwrap_or_default();
            }
        }
        Some(Self(names))
    }

    /// Parses a cell of a job log. Returns `None` for a placeholder such as `None assigned`, and
    /// for a truncated list.
    pub fn in_cell(text: &'t str) -> Option<Self> {
        let is_word = text.contains([' ', '('])
            || ["none", "n/a", "null", "nan", "-"]
                .iter()
                .any(|word| text.eq_ignore_ascii_case(word));
        Self::parse(text).filter(|_| !is_word && !text.ends_with('+'))
    }

    pub fn count(&self) -> u64 {
        let size = |ranges: &[Range]| {
            ranges
                .iter()
                .map(|&(from, to, _)| u64::from(to - from) + 1)
                .sum::<u64>()
                .max(1)
        };
        let of_name = |name: &Vec<(_, Vec<Range>)>| {
            name.iter()
                .map(|(_, ranges)| size(ranges))
                .fold(1, u64::saturating_mul)
        };
        self.0.iter().map(of_name).fold(0, u64::saturating_add)
    }

    /// Visits every name. A short list can expand to very many, so check [`Self::count`] first.
    pub fn for_each(&self, mut visit: impl FnMut(&str)) {
        self.0
            .iter()
            .for_each(|name| expand(name, &mut String::new(), &mut visit));
    }
}

/// Returns a key that sorts node names as Slurm does, with `n2` before `n10`.
pub fn natural_key(name: &str) -> Vec<(usize, Vec<u8>)> {
    let stretches = name
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |stretch: &[u8]| {
        let digits = if stretch[0].is_ascii_digit() {
            stretch.len()
        } else {
            0
        };
        (digits, stretch.to_vec())
    };
    stretches.map(key).collect()
}

/// Visits every name that starts with `so_far` and continues with the segments in `rest`.
fn expand(rest: &[(&str, Vec<Range>)], so_far: &mut String, visit: &mut impl FnMut(&str)) {
    let Some(((text, ranges), rest)) = rest.split_first() else {
        return visit(so_far);
    };
    so_far.push_str(text);
    let length = so_far.len();
    if ranges.is_empty() {
        expand(rest, so_far, visit);
    }
    for (number, width) in ranges
        .iter()
        .flat_map(|&(from, to, width)| (from..=to).map(move |number| (number, width)))
    {
        so_far.truncate(length);
        so_far.push_str(&format!("{number:0width$}"));
        expand(rest, so_far, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::HostList;

    #[test]
    fn lists_keep_their_padding_and_multiply_their_brackets() {
        let (list, mut names) = (
            HostList::parse("r[1-2]n[08-10],gpu1,x[7]-ib,").unwrap(),
            Vec::new(),
        );
        list.for_each(|name| names.push(name.to_owned()));
        assert_eq!(
            names,
            [
                "r1n08", "r1n09", "r1n10", "r2n08", "r2n09", "r2n10", "gpu1", "x7-ib"
            ]
        );
        assert_eq!(list.count(), 8);
        assert_eq!(
            HostList::parse("a[1-99999]b[1-99999]").unwrap().count(),
            99_999 * 99_999
        );
        assert!(
            ["n[3-1]", "n[1", "n1]", "n[a]"]
                .iter()
                .all(|text| HostList::parse(text).is_none())
        );
    }
}
