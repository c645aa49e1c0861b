//! Reads associations and QOS from the output of `sacctmgr` or `sshare`. `columns` interprets the
//! individual values, `calendar` reads outages and reservations, and `changes` turns a changed
//! value into edits of a cluster.

mod calendar;
pub mod changes;
pub mod columns;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::calendar::{Dump, read_events, read_node_lists, read_reservations};
use self::columns::{OF_ASSOCIATIONS, OF_QOS, Outcome};
use crate::core::error::{Error, Result, listed, some_of};
use crate::core::spec::{AssociationSpec, QosSpec, Share};
use crate::edges::table::cell::is_missing;
use crate::edges::table::field::folded;
use crate::edges::table::{Field, ReadSummary, Row, RowStatus, Source, Table, TableSettings};

/// The column of `sshare` with the decayed usage.
const USAGE: &str = "RawUsage";
/// Slurm stores `FairShare=parent` as this number, and some versions print it.
const PARENT_SHARES: f64 = 2_147_483_647.0;

/// Header prefixes of the columns that can affect a schedule, each with the value that has no
/// effect.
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

/// Warns about ignored columns that hold a value which would affect the schedule.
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
        let Some((_, neutral)) = neutral else {
            return false;
        };
        // GrpTRESRaw is a count of past use, not a limit.
        let is_applied = applied
            .iter()
            .chain(&["grptresraw"])
            .any(|applied| folded(header) == folded(applied));
        let is_neutral = |cell: &str| {
            cell.eq_ignore_ascii_case(neutral)
                || cell
                    .parse::<f64>()
                    .is_ok_and(|value| neutral.parse() == Ok(value))
        };
        !is_applied && table.any_row(|row| !is_missing(row.cell(at)) && !is_neutral(row.cell(at)))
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

/// The columns of a dump that a site applies.
struct Applied {
    positions: Vec<(&'static str, usize)>,
    not_modelled: BTreeSet<String>,
}

impl Applied {
    fn of(table: &Table, headers: &[&'static str]) -> Self {
        let positions = headers
            .iter()
            .filter_map(|&header| Some((header, table.position(header).ok()?)));
        Self {
            positions: positions.collect(),
            not_modelled: BTreeSet::new(),
        }
    }

    /// Calls `set` with the header and the text of each cell that is not missing.
    fn read(&mut self, row: &Row, mut set: impl FnMut(&str, &str) -> Outcome) -> Result<()> {
        for &(header, at) in self
            .positions
            .iter()
            .filter(|&&(_, at)| !is_missing(row.cell(at)))
        {
            let left_out =
                set(header, row.cell(at)).map_err(|expected| row.expected_at(at, expected))?;
            self.not_modelled.extend(left_out);
        }
        Ok(())
    }

    fn warn(self, read: &mut ReadSummary) {
        if !self.not_modelled.is_empty() {
            read.warn(format!("not modelled: {}", listed(self.not_modelled)));
        }
    }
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

fn shares_on(row: &Row, may_be_factor: bool) -> Result<Share> {
    let text = row.text(Field::Shares);
    if text.eq_ignore_ascii_case("parent") {
        return Ok(Share::Parent);
    }
    match row.number(Field::Shares)?.unwrap_or(1.0) {
        shares if may_be_factor && (shares.fract() != 0.0 || text.ends_with(".000000")) => Err(row
            .expected(
                Field::Shares,
                "whole shares. In the output of sshare, FairShare is the factor that results; \
                 make the dump again with its RawShares",
            )),
        PARENT_SHARES => Ok(Share::Parent),
        shares if (0.0..=f64::from(u32::MAX)).contains(&shares) => Ok(Share::Own(shares)),
        _ => Err(row.expected(Field::Shares, "shares of 0 or more, or `parent`")),
    }
}

/// Reads the associations. For a site, this also reads limits and usage, and a user may have
/// different shares in each partition.
pub fn read_associations(
    source: &Source,
    options: &TableSettings,
    is_for_site: bool,
    needs_shares: bool,
) -> Result<(Vec<AssociationSpec>, ReadSummary)> {
    let table = Table::open_with(source, options, &[&[Field::Au], &[Field::Shares]])?;
    [Field::Au]
        .into_iter()
        .chain(needs_shares.then_some(Field::Shares))
        .try_for_each(|field| table.require(field))?;
    let may_be_factor = table
        .header_of(Field::Shares)
        .is_some_and(|header| folded(header) == "fairshare");
    let headers = if is_for_site {
        [&OF_ASSOCIATIONS[..], &[USAGE]].concat()
    } else {
        Vec::new()
    };
    let (mut applied, usage) = (Applied::of(&table, &headers), table.position(USAGE).ok());
    // `sshare` has no parent column: it indents each account under its parent.
    let mut ancestors: Vec<(usize, String)> = Vec::new();
    let mut all = Vec::<AssociationSpec>::new();
    let mut positions = FxHashMap::default();
    let mut shares_by_owner = FxHashMap::default();
    let mut twice = BTreeSet::new();
    let mut read = table.read(|row| {
        let [account, user, partition] =
            [Field::Au, Field::User, Field::Partition].map(|field| row.text(field).to_owned());
        let mut association = AssociationSpec {
            account,
            user,
            partition,
            shares: shares_on(row, may_be_factor)?,
            ..AssociationSpec::default()
        };
        applied.read(row, |header, text| {
            columns::set_in_association(&mut association, header, text)
        })?;
        if association.user.is_empty() {
            ancestors.retain(|&(indent, _)| indent < row.indent(Field::Au));
            let indented = ancestors.last().map_or("", |(_, parent)| parent);
            association.parent = if table.has(Field::Parent) {
                row.text(Field::Parent)
            } else {
                indented
            }
            .into();
            ancestors.push((row.indent(Field::Au), association.account.clone()));
        } else if let Some(at) = usage.filter(|_| is_for_site) {
            association.usage = row.number_at(at)?.unwrap_or(0.0).clamp(0.0, 1e17);
        }
        // A user has a separate row for each partition that has specific settings.
        let key @ [account, user, _] = &association.key();
        let first_shares = *shares_by_owner
            .entry([account.clone(), user.clone()])
            .or_insert(association.shares);
        let position = *positions.entry(key.clone()).or_insert(all.len());
        let is_new = position == all.len();
        if !is_new || (!is_for_site && first_shares != association.shares) {
            twice.insert(if user.is_empty() {
                account.clone()
            } else {
                format!("{user} in {account}")
            });
        }
        match all.get_mut(position) {
            Some(first) => first.usage += association.usage,
            None => all.push(association),
        }
        Ok(RowStatus::Used)
    })?;
    AssociationSpec::check_tree(&all).map_err(|problem| Error::in_file(source.name(), problem))?;

    let named = all
        .iter()
        .flat_map(|association| [&association.account, &association.parent])
        .map(|name| name.to_lowercase());
    let rowless = BTreeSet::from_iter(named.filter(|name| {
        !["", "root"].contains(&name.as_str())
            && !shares_by_owner.contains_key(&[name.clone(), String::new()])
    }));
    if !rowless.is_empty() {
        read.warn(format!(
            "{} accounts have no row of their own, and get 1 share under the root: {}",
            rowless.len(),
            some_of(&Vec::from_iter(&rowless))
        ));
    }
    if all.is_empty() {
        read.warn("it lists no accounts, so all have equal shares and no limits");
    }
    warn_of_repeats(twice, &mut read);
    warn_of_ignored(&table, &[("priority", "0")], &headers, &mut read);
    applied.warn(&mut read);
    Ok((all, read))
}

/// Reads the output of `sacctmgr show qos`. Only the priorities are read, unless it is for a site.
pub fn read_qos(
    source: &Source,
    options: &TableSettings,
    is_for_site: bool,
) -> Result<(Vec<QosSpec>, ReadSummary)> {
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
    [name, Field::Label]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let headers: &[&str] = if is_for_site { &OF_QOS } else { &[] };
    let mut applied = Applied::of(&table, headers);
    let (mut all, mut seen, mut twice) = (Vec::new(), FxHashSet::default(), BTreeSet::new());
    let mut read = table.read(|row| {
        let priority = row.number(Field::Label)?.unwrap_or(0.0);
        if !(0.0..=f64::from(u32::MAX)).contains(&priority) || priority.fract() != 0.0 {
            return Err(row.expected(Field::Label, "a whole priority of 0 or more"));
        }
        let mut qos = QosSpec {
            name: row.text(name).into(),
            priority: priority as u32,
            ..QosSpec::default()
        };
        if seen.insert(qos.name.to_lowercase()) {
            applied.read(row, |header, text| {
                columns::set_in_qos(&mut qos, header, text)
            })?;
            all.push(qos);
        } else {
            twice.insert(qos.name);
        }
        Ok(RowStatus::Used)
    })?;
    warn_of_repeats(twice, &mut read);
    warn_of_ignored(&table, &[], headers, &mut read);
    applied.warn(&mut read);
    Ok((all, read))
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
            let source = Source::from_bytes("shares", text);
            let (associations, _) =
                read_associations(&source, &TableSettings::default(), false, true).unwrap();
            let cluster = crate::core::spec::ClusterSpec {
                associations,
                ..Default::default()
            };
            let mut nodes = crate::core::compile::order_of(&cluster)
                .shares
                .unwrap()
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
