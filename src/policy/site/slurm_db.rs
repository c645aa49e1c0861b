//! Shares and QOS priorities, from the output of `sacctmgr` or `sshare`.

use rustc_hash::FxHashMap;

use crate::error::{Error, Result, quoted};
use crate::input::{Field, Source, Table, TableOptions, Verdict};
use crate::limits;
use crate::policy::share_tree::ShareTree;
use crate::workload::{Names, depth_order};

/// Slurm stores `FairShare=parent` as this number, and some versions print it.
const PARENT_SHARES: f64 = 2_147_483_647.0;

/// The accounts and users of a cluster. Shares of `None` are `FairShare=parent`.
#[derive(Debug, Clone, Default)]
pub struct Shares {
    /// In lower case. Account 0 is the root.
    names: Names,
    /// Each account's parent and shares.
    accounts: Vec<(usize, Option<f64>)>,
    parents_first: Vec<usize>,
    users: Vec<(usize, String, Option<f64>)>,
}

/// Finds associations in a tree, and adds those that the dump lacks with one share.
pub struct Associations {
    accounts: FxHashMap<String, usize>,
    users: FxHashMap<(String, String), usize>,
}

impl Shares {
    pub fn read(source: &Source, options: &TableOptions) -> Result<Self> {
        let table = Table::open(source, options)?;
        [Field::Au, Field::Shares].into_iter().try_for_each(|field| table.require(field))?;
        let mut dump = Self { accounts: vec![(0, Some(1.0))], ..Self::default() };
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
        dump.parents_first =
            depth_order(dump.accounts.len(), |account| (account != 0).then(|| dump.accounts[account].0)).map_err(
                |account| {
                    let name = quoted(dump.names.get(account as u32));
                    Error::in_file(
                        source.name(),
                        format!(
                            "the parents of {name} form a cycle, or go deeper than the limit of {} levels",
                            limits::HIERARCHY_DEPTH
                        ),
                    )
                },
            )?;
        Ok(dump)
    }

    fn account(&mut self, name: &str) -> usize {
        let account =
            if name.eq_ignore_ascii_case("root") { 0 } else { self.names.intern(&name.to_lowercase()) as usize };
        self.accounts.resize(self.names.len(), (0, Some(1.0)));
        account
    }

    /// Adds every account and user, idle ones too, since they count in Fair Tree's ranks.
    pub fn build(&self, tree: &mut ShareTree) -> Associations {
        let mut nodes = vec![ShareTree::ROOT; self.accounts.len()];
        for &account in self.parents_first.iter().filter(|&&account| account != 0) {
            let (parent, shares) = self.accounts[account];
            nodes[account] = tree.add_account(nodes[parent], shares);
        }
        let name =
            |account: usize| if account == 0 { "root".into() } else { self.names.get(account as u32).to_owned() };
        let mut users = FxHashMap::default();
        for (account, user, shares) in &self.users {
            // A user has one row for each partition that has settings of its own.
            users.entry((name(*account), user.clone())).or_insert_with(|| tree.add_user(nodes[*account], *shares));
        }
        Associations {
            accounts: nodes.iter().enumerate().map(|(account, &node)| (name(account), node)).collect(),
            users,
        }
    }
}

impl Associations {
    pub fn user(&mut self, tree: &mut ShareTree, account: &str, user: &str) -> usize {
        let parent = *self
            .accounts
            .entry(account.to_lowercase())
            .or_insert_with(|| tree.add_account(ShareTree::ROOT, Some(1.0)));
        *self
            .users
            .entry((account.to_lowercase(), user.to_lowercase()))
            .or_insert_with(|| tree.add_user(parent, Some(1.0)))
    }
}

/// Each QOS with its priority, from `sacctmgr show qos`.
pub fn read_qos(source: &Source, options: &TableOptions) -> Result<Vec<(String, u32)>> {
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

    #[test]
    fn sacctmgr_and_sshare_give_the_same_tree() {
        let sacctmgr = "Account|User|Par Name|Share\nroot|||1\nlab||science|30\nscience||root|40\nlab|ann||parent\narts||root|60\narts|bo||2\n";
        let sshare = "Account|User|RawShares|NormShares\nroot|||0.0\n science||40|0.4\n  lab||30|0.4\n   lab|ann|parent|0.4\n arts||60|0.6\n  arts|bo|2|0.6\n";
        for text in [sacctmgr, sshare] {
            let mut tree = ShareTree::new();
            let mut nodes =
                Shares::read(&Source::from_bytes("shares", text), &TableOptions::default()).unwrap().build(&mut tree);
            let (ann, bo) = (nodes.user(&mut tree, "LAB", "ann"), nodes.user(&mut tree, "arts", "bo"));
            let mut usage = vec![0.0; tree.len()];
            (usage[ann], usage[bo]) = (40.0, 60.0);
            let factors = tree.classic(&usage, 1.0);
            assert_eq!((tree.len(), factors[ann], factors[bo]), (6, 0.5, 0.5), "usage matches the shares");
        }
    }
}
