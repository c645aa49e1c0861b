//! Shares and QOS priorities, from the output of `sacctmgr` or `sshare`.

use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::policy::slurm_site::Shares;
use crate::core::workload::depth_order;
use crate::edges::input::{Field, Source, Table, TableSettings, Verdict};

/// Slurm stores `FairShare=parent` as this number, and some versions print it.
const PARENT_SHARES: f64 = 2_147_483_647.0;

pub fn read_shares(source: &Source, options: &TableSettings) -> Result<Shares> {
    let table = Table::open(source, options)?;
    [Field::Au, Field::Shares].into_iter().try_for_each(|field| table.require(field))?;
    let mut dump = Shares { accounts: vec![(0, Some(1.0))], ..Shares::default() };
    // `sshare` has no parent column: it indents each account under its parent.
    let mut above: Vec<(usize, usize)> = Vec::new();
    table.read(|row| {
        let account = dump.account(row.text(Field::Au));
        let shares = match row.text(Field::Shares) {
            parent if parent.eq_ignore_ascii_case("parent") => None,
            _ => Some(row.number(Field::Shares)?.unwrap_or(1.0)).filter(|&shares| shares != PARENT_SHARES),
        };
        if shares.is_some_and(|shares| !(0.0..=f64::from(u32::MAX)).contains(&shares)) {
            return Err(row.expected(Field::Shares, "shares of 0 or more, or `parent`"));
        }
        let user = row.text(Field::User);
        if !user.is_empty() {
            dump.users.push((account, user.to_lowercase(), shares));
            return Ok(Verdict::Used);
        }
        above.retain(|&(indent, _)| indent < row.indent(Field::Au));
        let parent = if table.has(Field::Parent) {
            dump.account(row.text(Field::Parent))
        } else {
            above.last().map_or(0, |&(_, parent)| parent)
        };
        above.push((row.indent(Field::Au), account));
        dump.accounts[account] = (parent, shares);
        Ok(Verdict::Used)
    })?;
    dump.parents_first = depth_order(dump.accounts.len(), |account| (account != 0).then(|| dump.accounts[account].0))
        .map_err(|account| {
        let name = quoted(dump.names.get(account as u32));
        Error::in_file(
            source.name(),
            format!(
                "the parents of {name} form a cycle, or go deeper than the limit of {} levels",
                limits::HIERARCHY_DEPTH
            ),
        )
    })?;
    Ok(dump)
}

/// Each QOS with its priority, from `sacctmgr show qos`.
pub fn read_qos(source: &Source, options: &TableSettings) -> Result<Vec<(String, u32)>> {
    let table = Table::open(source, options)?;
    let name = if table.has(Field::Name) { Field::Name } else { Field::Qos };
    [name, Field::Label].into_iter().try_for_each(|field| table.require(field))?;
    let mut priorities = Vec::new();
    table.read(|row| {
        let priority = Some(row.number(Field::Label)?.unwrap_or(0.0))
            .filter(|priority| (0.0..=f64::from(u32::MAX)).contains(priority));
        priorities.push((
            row.text(name).into(),
            priority.ok_or_else(|| row.expected(Field::Label, "a priority of 0 or more"))? as u32,
        ));
        Ok(Verdict::Used)
    })?;
    Ok(priorities)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::policy::share_tree::ShareTree;

    #[test]
    fn sacctmgr_and_sshare_give_the_same_tree() {
        let sacctmgr = "Account|User|Par Name|Share\nroot|||1\nlab||science|30\nscience||root|40\nlab|ann||parent\narts||root|60\narts|bo||2\n";
        let sshare = "Account|User|RawShares|NormShares\nroot|||0.0\n science||40|0.4\n  lab||30|0.4\n   lab|ann|parent|0.4\n arts||60|0.6\n  arts|bo|2|0.6\n";
        for text in [sacctmgr, sshare] {
            let mut tree = ShareTree::new();
            let mut nodes =
                read_shares(&Source::from_bytes("shares", text), &TableSettings::default()).unwrap().build(&mut tree);
            let (ann, bo) = (nodes.user(&mut tree, "LAB", "ann"), nodes.user(&mut tree, "arts", "bo"));
            let mut usage = vec![0.0; tree.len()];
            for (user, used) in [(ann, 40.0), (bo, 60.0)] {
                tree.lineage(user).for_each(|node| usage[node] += used);
            }
            let factor = |user| tree.classic(user, &|node| usage[node], 1.0);
            assert_eq!((tree.len(), factor(ann), factor(bo)), (6, 0.5, 0.5), "usage matches the shares");
        }
    }
}
