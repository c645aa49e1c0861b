//! Shares and QOS priorities, from the output of `sacctmgr` or `sshare`.

mod calendar;
pub mod edit;
pub mod limits;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::calendar::{Dump, read_events, read_reservations};
use crate::core::error::{Error, Result, listed, quoted, some_of};
use crate::core::limits::HIERARCHY_DEPTH;
use crate::core::policy::slurm_site::Shares;
use crate::core::workload::depth_order;
use crate::edges::table::cell::is_missing;
use crate::edges::table::field::folded;
use crate::edges::table::{Field, ReadSummary, Row, Source, Table, TableSettings, Verdict};

/// Slurm stores `FairShare=parent` as this number, and some versions print it.
const PARENT_SHARES: f64 = 2_147_483_647.0;

/// The columns that would change a schedule, by the start of their headers, each with the value
/// that changes nothing.
const NOT_MODELLED: [(&str, &str); 11] = [
    ("grp", ""),
    ("max", ""),
    ("min", ""),
    ("preemptmode", "cluster"),
    ("preempt", ""),
    ("flags", ""),
    ("gracetime", "00:00:00"),
    ("usagefactor", "1"),
    ("usagethres", ""),
    ("limitfactor", ""),
    ("rawusage", "0"),
];

/// Warns of the columns that are ignored and hold something.
fn warn_of_ignored(
    table: &Table,
    others: &[(&str, &str)],
    applied: &[&str],
    read: &mut ReadSummary,
) {
    let is_set = |&(at, header): &(usize, &String)| {
        let neutral = NOT_MODELLED
            .iter()
            .chain(others)
            .find(|(start, _)| folded(header).starts_with(start));
        // GrpTRESRaw is a count of past use, not a limit.
        neutral
            .filter(|_| {
                !applied
                    .iter()
                    .chain(&["grptresraw"])
                    .any(|applied| folded(header) == folded(applied))
            })
            .is_some_and(|(_, neutral)| {
                let is_neutral = |cell: &str| {
                    cell.eq_ignore_ascii_case(neutral)
                        || cell
                            .parse::<f64>()
                            .is_ok_and(|value| neutral.parse() == Ok(value))
                };
                table.any_row(|row| !is_missing(row.cell(at)) && !is_neutral(row.cell(at)))
            })
    };
    let ignored: Vec<&String> = table
        .headers()
        .iter()
        .enumerate()
        .filter(is_set)
        .map(|(_, header)| header)
        .collect();
    if !ignored.is_empty() {
        read.warn(format!(
            "not modelled, so these columns are ignored: {}",
            listed(ignored)
        ));
    }
}

/// A dump of QOS, and the field that holds their names.
fn open_qos(source: &Source, options: &TableSettings) -> Result<(Table, Field)> {
    let table = Table::open_with(
        source,
        options,
        &[&[Field::Name, Field::Qos], &[Field::Label]],
    )?;
    let name = if table.has(Field::Name) {
        Field::Name
    } else {
        Field::Qos
    };
    Ok((table, name))
}

fn warn_of_repeats(names: BTreeSet<String>, read: &mut ReadSummary) {
    if !names.is_empty() {
        let names = Vec::from_iter(names);
        read.warn(format!(
            "{} are listed twice, and the first row of each counts: {}",
            names.len(),
            some_of(&names)
        ));
    }
}

/// A row's shares; `None` for `parent`.
fn shares_on(row: &Row, may_be_factor: bool) -> Result<Option<f64>> {
    let text = row.text(Field::Shares);
    if text.eq_ignore_ascii_case("parent") {
        return Ok(None);
    }
    match row.number(Field::Shares)?.unwrap_or(1.0) {
        shares if may_be_factor && (shares.fract() != 0.0 || text.ends_with(".000000")) => Err(row
            .expected(
                Field::Shares,
                "whole shares. In the output of sshare, FairShare is the factor that results; \
                 make the dump again with its RawShares",
            )),
        PARENT_SHARES => Ok(None),
        shares if (0.0..=f64::from(u32::MAX)).contains(&shares) => Ok(Some(shares)),
        _ => Err(row.expected(Field::Shares, "shares of 0 or more, or `parent`")),
    }
}

/// On a site, the limits in the same file are applied, and a user's partitions have shares of their
/// own.
pub fn read_shares(
    source: &Source,
    options: &TableSettings,
    is_for_site: bool,
) -> Result<(Shares, ReadSummary)> {
    let table = Table::open_with(source, options, &[&[Field::Au], &[Field::Shares]])?;
    [Field::Au, Field::Shares]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let may_be_factor = table
        .header_of(Field::Shares)
        .is_some_and(|header| folded(header) == "fairshare");
    let mut dump = Shares {
        accounts: vec![(0, Some(1.0))],
        ..Shares::default()
    };
    // `sshare` has no parent column: it indents each account under its parent.
    let mut above: Vec<(usize, usize)> = Vec::new();
    let (mut seen, mut twice) = (FxHashMap::default(), BTreeSet::new());
    let mut read = table.read(|row| {
        let (name, user, shares) = (
            row.text(Field::Au),
            row.text(Field::User),
            shares_on(row, may_be_factor)?,
        );
        let (account, partition) = (dump.account(name), row.text(Field::Partition));
        let earlier = seen.get(&(account, user.to_lowercase()));
        let is_new = earlier.is_none();
        match earlier {
            None => {
                _ = seen.insert(
                    (account, user.to_lowercase()),
                    (partition.to_owned(), shares),
                )
            }
            // A user has a row for each partition that has settings of its own.
            Some((other, same)) if other != partition && (is_for_site || *same == shares) => {}
            Some(_) => {
                _ = twice.insert(if user.is_empty() {
                    name.into()
                } else {
                    format!("{user} in {name}")
                })
            }
        }
        if !user.is_empty() {
            dump.users
                .push((account, user.to_lowercase(), partition.into(), shares));
            return Ok(Verdict::Used);
        }
        above.retain(|&(indent, _)| indent < row.indent(Field::Au));
        let parent = if table.has(Field::Parent) {
            dump.account(row.text(Field::Parent))
        } else {
            above.last().map_or(0, |&(_, parent)| parent)
        };
        above.push((row.indent(Field::Au), account));
        if is_new {
            dump.accounts[account] = (parent, shares);
        }
        Ok(Verdict::Used)
    })?;
    dump.parents_first = depth_order(dump.accounts.len(), |account| {
        (account != 0).then(|| dump.accounts[account].0)
    })
    .map_err(|account| {
        let name = quoted(dump.names.get(account as u32));
        Error::in_file(
            source.name(),
            format!(
                "the parents of {name} form a cycle, or go deeper than the limit of {} levels",
                HIERARCHY_DEPTH
            ),
        )
    })?;
    let lacks_row = |&account: &usize| !seen.contains_key(&(account, String::new()));
    let rowless: Vec<&str> = (1..dump.accounts.len())
        .filter(lacks_row)
        .map(|account| dump.names.get(account as u32))
        .collect();
    if !rowless.is_empty() {
        read.warn(format!(
            "{} accounts have no row of their own, and get 1 share under the root: {}",
            rowless.len(),
            some_of(&rowless)
        ));
    }
    warn_of_repeats(twice, &mut read);
    warn_of_ignored(
        &table,
        &[("priority", "0")],
        if is_for_site {
            &limits::OF_ASSOCIATIONS
        } else {
            &[]
        },
        &mut read,
    );
    Ok((dump, read))
}

/// Each QOS with its priority, from `sacctmgr show qos`.
pub fn read_qos(
    source: &Source,
    options: &TableSettings,
    is_for_site: bool,
) -> Result<(Vec<(String, u32)>, ReadSummary)> {
    let (table, name) = open_qos(source, options)?;
    [name, Field::Label]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let (mut priorities, mut seen, mut twice) = (Vec::new(), FxHashSet::default(), BTreeSet::new());
    let mut read = table.read(|row| {
        let priority = Some(row.number(Field::Label)?.unwrap_or(0.0))
            .filter(|priority| {
                (0.0..=f64::from(u32::MAX)).contains(priority) && priority.fract() == 0.0
            })
            .ok_or_else(|| row.expected(Field::Label, "a whole priority of 0 or more"))?;
        match seen.insert(row.text(name).to_lowercase()) {
            true => priorities.push((row.text(name).into(), priority as u32)),
            false => _ = twice.insert(row.text(name).to_owned()),
        }
        Ok(Verdict::Used)
    })?;
    warn_of_repeats(twice, &mut read);
    warn_of_ignored(
        &table,
        &[],
        if is_for_site { &limits::OF_QOS } else { &[] },
        &mut read,
    );
    Ok((priorities, read))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::policy::share_tree::ShareTree;

    #[test]
    fn sacctmgr_and_sshare_give_the_same_tree() {
        let sacctmgr = "Account|User|Par \
                        Name|Share\nroot|||1\nlab||science|30\nscience||root|40\nlab|ann||parent\
                        \narts||root|60\narts|bo||2\n";
        let sshare = "Account|User|RawShares|NormShares\nroot|||0.0\n science||40|0.4\n  \
                      lab||30|0.4\n   lab|ann|parent|0.4\n arts||60|0.6\n  arts|bo|2|0.6\n";
        for text in [sacctmgr, sshare] {
            let mut tree = ShareTree::new();
            let mut nodes = read_shares(
                &Source::from_bytes("shares", text),
                &TableSettings::default(),
                false,
            )
            .unwrap()
            .0
            .build(&mut tree, false);
            let (ann, bo) = (
                nodes.user(&mut tree, "LAB", "ann", ""),
                nodes.user(&mut tree, "arts", "bo", ""),
            );
            let mut usage = vec![0.0; tree.len()];
            for (user, used) in [(ann, 40.0), (bo, 60.0)] {
                tree.lineage(user).for_each(|node| usage[node] += used);
            }
            let factor = |user| tree.classic(user, &|node| usage[node], 1.0);
            assert_eq!(
                (tree.len(), factor(ann), factor(bo)),
                (6, 0.5, 0.5),
                "usage matches the shares"
            );
        }
    }
}
