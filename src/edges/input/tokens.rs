//! How many tokens the job on a row holds.

use super::cell::{is_cut, number};
use super::settings::TokenKind;
use super::{Field, Row, Table};
use crate::core::error::Result;
use crate::core::limits;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TokenSource {
    Column(Field),
    /// An entry of Slurm's `cpu=4,gres/gpu=1,node=1`, and the column that stands in where the list is empty or cut.
    Tres(&'static str, Option<Field>),
}

impl TokenSource {
    pub fn choose(table: &Table, kind: Option<TokenKind>) -> Result<Self> {
        let (fields, tres): (&[Field], _) = match kind {
            None => (
                &[Field::Tokens, Field::Cpus, Field::Gpus, Field::Nodes],
                "cpu",
            ),
            Some(TokenKind::Cpus) => (&[Field::Cpus], "cpu"),
            Some(TokenKind::Nodes) => (&[Field::Nodes], "node"),
            Some(TokenKind::Gpus) => (&[Field::Gpus], "gres/gpu"),
        };
        let is_headed = |field, header: &str| {
            table
                .header_of(field)
                .is_some_and(|own| own.eq_ignore_ascii_case(header))
        };
        // A job holds what it was given, which on whole nodes is more than it asked for.
        let outranks = |field, header| {
            is_headed(field, header)
                && is_headed(Field::Tres, "AllocTRES")
                && !table.is_named(field)
        };
        match fields.iter().copied().find(|&field| table.has(field)) {
            Some(field) if outranks(field, "ReqCPUS") => Ok(Self::Tres("cpu", Some(field))),
            Some(field) if outranks(field, "ReqNodes") => Ok(Self::Tres("node", Some(field))),
            Some(field) => Ok(Self::Column(field)),
            None if table.has(Field::Tres) => Ok(Self::Tres(tres, None)),
            None => Err(table.missing_column(fields[0], &fields[1..])),
        }
    }

    pub fn field(self) -> Field {
        match self {
            Self::Column(field) => field,
            Self::Tres(..) => Field::Tres,
        }
    }

    /// The tokens, or `None` where they are missing or not positive.
    #[inline]
    pub fn read(self, row: &Row) -> Result<Option<u32>> {
        let count = match self {
            Self::Column(field) => row.count(field)?,
            Self::Tres(name, stand_in) => {
                let list = row.text(Field::Tres);
                let whole = if is_cut(list) {
                    list.rsplit_once(',').unwrap_or_default().0
                } else {
                    list
                };
                match (tres_count(whole, name), stand_in) {
                    (Some(0), Some(field)) => row.count(field)?,
                    (Some(count), _) if count > 0 || !is_cut(list) => Some(count),
                    _ => return Err(row.expected(Field::Tres, "counts such as cpu=4,node=1")),
                }
            }
        };
        Ok(count.filter(|&count| count > 0).map(|count| count as u32))
    }
}

/// The count of one resource in a TRES list; 0 where it is absent, `None` where it is no count.
pub fn tres_count(list: &str, name: &str) -> Option<i64> {
    let entries = || list.split(',').filter_map(|entry| entry.split_once(['=']));
    // Typed GPUs (`gres/gpu:a100=2`) repeat the plain total where both are tracked.
    let total = match entries().find(|(key, _)| *key == name) {
        Some((_, count)) => number::whole(count)?,
        None => {
            let typed = entries().filter(|(key, _)| {
                key.strip_prefix(name)
                    .is_some_and(|rest| rest.starts_with(':'))
            });
            typed
                .map(|(_, count)| number::whole(count))
                .try_fold(0, |sum: i64, count| sum.checked_add(count?))?
        }
    };
    (total <= i64::from(limits::TOKENS)).then_some(total)
}
