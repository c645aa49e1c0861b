//! Compares the accounts, users and queues that a side file lists with those that the trace uses.
//! `side_files` calls these checks, which report each mismatch as a warning or a note.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use crate::core::error::some_of;
use crate::core::policy::queue_tree::QueueTree;
use crate::core::policy::slurm_site::Shares;
use crate::core::workload::{Request, Workload};
use crate::edges::table::ReadSummary;

pub type Names = BTreeSet<String>;

pub fn distinct<T: std::hash::Hash + Eq>(
    workload: &Workload,
    of: impl Fn(&Request) -> T,
) -> impl Iterator<Item = T> {
    workload
        .requests
        .iter()
        .map(of)
        .collect::<FxHashSet<T>>()
        .into_iter()
}

/// Warns of the names that only the trace has, and adds a note on those that only the file has.
/// `default` describes what a name gets if the file does not list it.
pub fn compare(kind: &str, default: &str, used: &Names, listed: &Names, read: &mut ReadSummary) {
    if used.iter().all(String::is_empty) {
        return read.warn(format!(
            "the trace names no {kind}, so all its jobs get {default}"
        ));
    }
    let lacking: Vec<&str> = used
        .difference(listed)
        .map(|name| if name.is_empty() { "(none)" } else { name })
        .collect();
    if !lacking.is_empty() {
        read.warn(format!(
            "it lacks {} of the trace's {kind}, which get {default}: {}",
            lacking.len(),
            some_of(&lacking)
        ));
    }
    let idle: Vec<&String> = listed.difference(used).collect();
    if !idle.is_empty() {
        read.note(format!(
            "{} of its {kind} have no job: {}.",
            idle.len(),
            some_of(&idle)
        ));
    }
}

pub fn check_shares(shares: &Shares, workload: &Workload, read: &mut ReadSummary) {
    let catalog = workload.catalog;
    let named = |(au, user)| {
        (
            catalog.aus.name(au).to_lowercase(),
            catalog.users.get(user).to_lowercase(),
        )
    };
    let pairs: Vec<(String, String)> = distinct(workload, |job| (job.au, job.user))
        .map(named)
        .collect();
    let used: Names = pairs.iter().map(|(account, _)| account.clone()).collect();
    let name = |account: usize| {
        if account == 0 {
            "root"
        } else {
            shares.names.get(account as u32)
        }
    };
    // An account that has child accounts is not expected to have jobs itself.
    let parents: FxHashSet<usize> = shares.accounts.iter().map(|&(parent, _)| parent).collect();
    let accounts = (0..shares.accounts.len())
        .filter(|&account| !parents.contains(&account) || used.contains(name(account)));
    let listed: Names = accounts.map(|account| name(account).into()).collect();
    compare("accounts", "1 share under the root", &used, &listed, read);

    let member = |account: &str, user: &str| {
        if user.is_empty() {
            String::new()
        } else {
            format!("{user} in {account}")
        }
    };
    let members = pairs
        .iter()
        .filter(|(account, _)| listed.contains(account))
        .map(|(account, user)| member(account, user));
    let members: Names = members.collect();
    let users = shares
        .users
        .iter()
        .filter(|(account, ..)| used.contains(name(*account)));
    let users: Names = users
        .map(|(account, user, ..)| member(name(*account), user))
        .collect();
    if !users.is_empty() || members.iter().any(|member| !member.is_empty()) {
        compare("users", "1 share in their account", &members, &users, read);
    }
}

pub fn check_queues(tree: &QueueTree, workload: &Workload, read: &mut ReadSummary) {
    let catalog = workload.catalog;
    let (mut used, mut unmatched) = (FxHashSet::default(), Names::new());
    for [au, user, qos, partition] in
        distinct(workload, |job| [job.au, job.user, job.qos, job.partition])
    {
        let names = [
            catalog.aus.name(au),
            catalog.qos.get(qos),
            catalog.partitions.get(partition),
        ];
        let leaf = tree.requested_leaf(&names, catalog.users.get(user), names[0]);
        used.extend(leaf.or(tree.leaf_named(QueueTree::DEFAULT)));
        unmatched.extend(
            names
                .iter()
                .find(|name| leaf.is_none() && !name.is_empty())
                .map(|name| name.to_string()),
        );
    }
    if !unmatched.is_empty() && tree.leaf_named(QueueTree::DEFAULT).is_some() {
        let unmatched = Vec::from_iter(unmatched);
        read.warn(format!(
            "it has no queue for {} of the trace's names, whose jobs go to `default`: {}",
            unmatched.len(),
            some_of(&unmatched)
        ));
    }
    let idle: Vec<&String> = tree
        .leaves()
        .into_iter()
        .filter(|leaf| !used.contains(leaf))
        .map(|leaf| &tree.queues[leaf].path)
        .collect();
    if !idle.is_empty() {
        read.note(format!(
            "{} of its queues have no job: {}.",
            idle.len(),
            some_of(&idle)
        ));
    }
}
