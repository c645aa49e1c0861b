//! Chooses the column that gives a job's size in tokens, and reads that size from each row.

use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::TokenKind;
use crate::edges::table::cell::{is_cut, number};
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, ReadSummary, Row, Table};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TokenSource {
    Column(Field),
    /// One entry of a Slurm TRES list such as `cpu=4,gres/gpu=1,node=1`. The optional field is the
    /// fallback for a row whose list is empty or truncated.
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
        if table.format() == Format::SlurmDatabase
            && kind == Some(TokenKind::Gpus)
            && !table.has(Field::Gpus)
        {
            let problem = "each site has its own number for GPUs in tres_alloc, so they cannot be \
                           counted; read the output of sacct instead, or add a column gpus";
            return Err(Error::in_file(table.file(), problem));
        }
        let is_headed = |field, headers: &[&str]| {
            table.header_of(field).is_some_and(|actual| {
                headers
                    .iter()
                    .any(|header| actual.eq_ignore_ascii_case(header))
            })
        };
        // Prefer the allocation to the request, because a job that gets whole nodes holds more than
        // it requested.
        let outranks = |field, headers: &[&str]| {
            is_headed(field, headers)
                && is_headed(Field::Tres, &["AllocTRES", "tres_alloc"])
                && !table.is_named(field)
        };
        let present: Vec<Field> = fields
            .iter()
            .copied()
            .filter(|&field| table.has(field))
            .collect();
        // Skip a column that holds only zeros, such as the CPU column in some tables of GPU
        // clusters.
        let has_sizes = |&field: &Field| {
            let is_settled =
                present.len() == 1 || table.is_named(field) || table.format() != Format::Table;
            is_settled || table.any_row(|row| !matches!(row.count(field), Ok(None | Some(..=0))))
        };
        match present
            .iter()
            .copied()
            .find(has_sizes)
            .or(present.first().copied())
        {
            Some(field) if outranks(field, &["ReqCPUS", "cpus_req"]) => {
                Ok(Self::Tres("cpu", Some(field)))
            }
            Some(field) if outranks(field, &["ReqNodes"]) => Ok(Self::Tres("node", Some(field))),
            Some(field) => Ok(Self::Column(field)),
            None if table.has(Field::Tres) => Ok(Self::Tres(tres, None)),
            None => Err(table.missing_column(fields[0], &fields[1..])),
        }
    }

    /// Rejects a trace in which no job has any tokens. If the log does not say how GPUs are
    /// counted, adds a note with the assumption.
    pub fn account_for(self, table: &Table, read: &mut ReadSummary) -> Result<()> {
        if read.jobs == 0
            && read.skipped.contains_key("tokens_not_positive")
            && !table.columns.has_filters()
        {
            let problem = "no job has a token in this column; pick what to count with --tokens \
                           cpus, gpus or nodes, or name a column with --column tokens=HEADER";
            return Err(Error::at(
                table.file(),
                None,
                table.header_of(self.field()).map(quoted),
                problem,
            ));
        }
        if table.format() == Format::GridEngine
            && self == Self::Column(Field::Gpus)
            && !table.is_named(Field::Gpus)
        {
            read.note(
                "a request for GPUs counts once for each slot, which is Grid Engine's default. If \
                 yours count once for each job, pass --column gpus=GPUsAsWritten.",
            );
        }
        Ok(())
    }

    /// Returns the resource that a token represents, or `None` for a generic tokens column.
    pub fn kind(self) -> Option<TokenKind> {
        match self {
            Self::Column(Field::Cpus) | Self::Tres("cpu", _) => Some(TokenKind::Cpus),
            Self::Column(Field::Nodes) | Self::Tres("node", _) => Some(TokenKind::Nodes),
            Self::Column(Field::Gpus) | Self::Tres(..) => Some(TokenKind::Gpus),
            Self::Column(_) => None,
        }
    }

    pub fn field(self) -> Field {
        match self {
            Self::Column(field) => field,
            Self::Tres(..) => Field::Tres,
        }
    }

    /// Returns the job's tokens, or `None` if they are missing or not positive.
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

/// Returns the count of one resource in a TRES list. The result is 0 if the resource is absent, and
/// `None` if its value is not a valid count.
pub fn tres_count(list: &str, name: &str) -> Option<i64> {
    /// Slurm's database has numbers in place of the names. These are the same on every site.
    const NUMBERED: [(&str, &str); 2] = [("1", "cpu"), ("4", "node")];
    let entries = || list.split(',').filter_map(|entry| entry.split_once(['=']));
    // Typed GPUs (`gres/gpu:a100=2`) repeat the plain total where both are tracked.
    let total = match entries().find(|(key, _)| *key == name || NUMBERED.contains(&(key, name))) {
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
