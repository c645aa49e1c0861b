//! Changes to the dumps of QOS and associations, made as `sacctmgr modify` would make them.

use super::limits::{OF_ASSOCIATIONS, OF_QOS};
use crate::core::error::{Error, Result};
use crate::edges::slurm::conf::Setting;
use crate::edges::slurm::tres::entries;
use crate::edges::table::{Field, Source, Table, TableSettings, Verdict};

const SHARE: &str = "Share";
/// Clears a limit.
const NONE: &str = "-1";

/// Whose rows are changed.
#[derive(Clone, Copy)]
pub enum Subject<'s> {
    Qos(&'s str),
    /// With no user, the account's own row. With no account or partition, any.
    Association {
        account: Option<&'s str>,
        user: &'s str,
        partition: Option<&'s str>,
    },
}

impl Subject<'_> {
    fn header_of(self, change: &Setting) -> Result<&'static str> {
        let (kind, headers, other) = match self {
            Self::Qos(_) => ("setting of a QOS", &OF_QOS[..], "Priority"),
            Self::Association { .. } => {
                ("setting of an account or user", &OF_ASSOCIATIONS[..], SHARE)
            }
        };
        let key = change
            .key
            .to_lowercase()
            .replace("peruser", "pu")
            .replace("peraccount", "pa");
        let key = if ["fairshare", "shares"].contains(&key.as_str()) {
            SHARE
        } else {
            &key
        };
        let all = || headers.iter().copied().chain([other]);
        all()
            .find(|header| header.eq_ignore_ascii_case(key))
            .ok_or_else(|| Error::unknown(kind, &change.key, all()))
    }
}

/// The dump with the `changes`, under the same name; `None` if it has no row of the subject.
pub fn edited(
    source: &Source,
    settings: &TableSettings,
    subject: Subject,
    changes: &[Setting],
) -> Result<Option<Source>> {
    let table = Table::open(source, settings)?;
    let mut headers = table.headers().to_vec();
    let mut column_of = |header: &str| {
        let shares = table
            .columns
            .get(Field::Shares)
            .filter(|_| header == SHARE)
            .map(|column| column.index);
        shares
            .or_else(|| {
                headers
                    .iter()
                    .position(|own| own.eq_ignore_ascii_case(header))
            })
            .unwrap_or_else(|| {
                headers.push(header.into());
                headers.len() - 1
            })
    };
    let mut edits = Vec::new();
    for change in changes {
        let header = subject.header_of(change)?;
        edits.push((
            column_of(header),
            header.contains("TRES"),
            change.value.as_str(),
        ));
    }
    let (mut text, mut has_subject) = (headers.join("|") + "\n", false);
    table.read(|row| {
        let mut cells: Vec<String> = (0..table.headers().len())
            .map(|at| row.cell(at).replace('|', " "))
            .collect();
        cells.resize(headers.len(), String::new());
        if let Some(account) = table.columns.get(Field::Au) {
            cells[account.index].insert_str(0, &" ".repeat(row.indent(Field::Au)));
        }
        let is = |field, name: &str| row.text(field).eq_ignore_ascii_case(name);
        let is_subject = match subject {
            Subject::Qos(name) => is(
                if table.has(Field::Name) {
                    Field::Name
                } else {
                    Field::Qos
                },
                name,
            ),
            Subject::Association {
                account,
                user,
                partition,
            } => {
                let others = [(Field::Au, account), (Field::Partition, partition)];
                is(Field::User, user)
                    && others
                        .into_iter()
                        .all(|(field, name)| name.is_none_or(|name| is(field, name)))
            }
        };
        for &(at, is_list, value) in edits.iter().filter(|_| is_subject) {
            cells[at] = match value {
                NONE => String::new(),
                _ if is_list => merged(&cells[at], value),
                _ => value.into(),
            };
        }
        has_subject |= is_subject;
        text.extend([cells.join("|").as_str(), "\n"]);
        Ok(Verdict::Used)
    })?;
    Ok(has_subject.then(|| Source::from_bytes(source.name(), text)))
}

/// A resource that `new` does not name keeps its limit.
fn merged(old: &str, new: &str) -> String {
    let kept = entries(old)
        .filter(|(name, _)| !entries(new).any(|(other, _)| other.eq_ignore_ascii_case(name)));
    let all = kept.chain(entries(new)).filter(|&(_, most)| most != NONE);
    all.map(|(name, most)| format!("{name}={most}"))
        .collect::<Vec<_>>()
        .join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edges::slurm::conf::Parsed;

    #[test]
    fn a_change_reaches_only_its_rows_and_keeps_the_tree_and_the_other_resources() {
        let dump = Source::from_bytes(
            "a",
            "Account|User|RawShares|GrpTRES\nroot|||\n lab||3|cpu=4,mem=9G,node=1\n  lab|ann|1|\n",
        );
        let change = |user, text| {
            let subject = Subject::Association {
                account: Some("LAB"),
                user,
                partition: None,
            };
            let source = edited(
                &dump,
                &TableSettings::default(),
                subject,
                &Parsed::line(text).unwrap(),
            )
            .unwrap();
            source.map(|source| source.text().unwrap())
        };
        let expected = "Account|User|RawShares|GrpTRES|MaxJobs\nroot||||\n \
                        lab||7|mem=9G,cpu=8|2\n  lab|ann|1||\n";
        assert_eq!(
            change("", "Fairshare=7 GrpTRES=cpu=8,node=-1 MaxJobs=2").as_deref(),
            Some(expected)
        );
        assert_eq!(change("bo", "MaxJobs=2"), None);
    }
}
