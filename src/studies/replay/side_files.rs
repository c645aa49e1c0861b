//! The files that describe a site's scheduler, and how they square with its trace.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::settings::ReplaySettings;
use super::setup::Setup;
use crate::core::error::{Result, some_of};
use crate::core::message::Message;
use crate::core::model::SlurmWeights;
use crate::core::policy::queue_tree::QueueTree;
use crate::core::policy::slurm_site::{Shares, SlurmSite};
use crate::core::policy::{Limits, OrderKind, Policy};
use crate::core::workload::{Request, Workload};
use crate::edges::input::{CapacityOrigin, ReadSummary, Source};
use crate::edges::site::{SlurmConf, read_qos, read_queues, read_shares};

#[derive(Clone)]
pub struct SideFiles {
    pub site: SlurmSite,
    pub queues: Option<Arc<QueueTree>>,
    /// What reading each file gave.
    conf_read: Option<ReadSummary>,
    shares_read: Option<ReadSummary>,
    qos_read: Option<ReadSummary>,
    queues_read: Option<ReadSummary>,
    /// The nodes in `slurm.conf`, and their CPUs.
    size: (u64, u64),
}

type Names = BTreeSet<String>;

impl SideFiles {
    /// Adds the files that it reads to `sources`.
    pub fn read(settings: &ReplaySettings, sources: &mut Vec<Source>) -> Result<Self> {
        let (paths, table) = (&settings.policy, settings.table.for_companion());
        let mut open = |path: &Option<PathBuf>| {
            path.as_deref().map(Source::open).transpose().inspect(|source| sources.extend(source.clone()))
        };
        let conf = open(&paths.slurm_conf)?.as_ref().map(SlurmConf::read).transpose()?;
        let (shares, shares_read) = open(&paths.shares)?.map(|file| read_shares(&file, &table)).transpose()?.unzip();
        let (qos, qos_read) = open(&paths.qos)?.map(|file| read_qos(&file, &table)).transpose()?.unzip();
        let (queues, queues_read) = open(&paths.capacity_conf)?.as_ref().map(read_queues).transpose()?.unzip();
        let (site, conf_read, size) = match conf {
            Some(SlurmConf { site, read, size, included, .. }) => {
                sources.extend(included);
                (site, Some(read), size)
            }
            None => (SlurmSite::with_weights(SlurmWeights::TYPICAL), None, (0, 0)),
        };
        let site = SlurmSite { shares, qos: qos.unwrap_or_default(), ..site };
        Ok(Self { site, queues: queues.map(Arc::new), conf_read, shares_read, qos_read, queues_read, size })
    }

    /// All that there is to say of the files, given the jobs that are replayed.
    pub fn against(&self, setup: &Setup) -> ReadSummary {
        let (workload, mut all) = (setup.workload(), ReadSummary::default());
        let mut check = |read: &Option<ReadSummary>, compare: &dyn Fn(&mut ReadSummary)| {
            if let Some(mut read) = read.clone() {
                if !workload.requests.is_empty() {
                    compare(&mut read);
                }
                all.take_up(&read);
            }
        };
        check(&self.conf_read, &|read| self.check_conf(setup, read));
        check(&self.shares_read, &|read| {
            self.site.shares.iter().for_each(|shares| check_shares(shares, &workload, read))
        });
        check(&self.qos_read, &|read| {
            let used = distinct(&workload, |job| job.qos).map(|qos| workload.catalog.qos.get(qos).to_lowercase());
            let listed = self.site.qos.iter().map(|(name, _)| name.to_lowercase());
            compare("QOS", "priority 0", &used.collect(), &listed.collect(), read);
        });
        check(&self.queues_read, &|read| self.queues.iter().for_each(|queues| check_queues(queues, &workload, read)));
        all
    }

    fn check_conf(&self, setup: &Setup, read: &mut ReadSummary) {
        let (workload, (nodes, cpus)) = (setup.workload(), self.size);
        if !self.site.partitions.is_empty() {
            let used =
                distinct(&workload, |job| job.partition).map(|name| workload.catalog.partitions.get(name).into());
            let listed = self.site.partitions.iter().map(|partition| partition.name.clone());
            compare("partitions", "tier 1 and job factor 1", &used.collect(), &listed.collect(), read);
        }
        let capacity = u64::from(workload.catalog.capacity);
        if nodes > 0 && setup.capacity_origin == CapacityOrigin::RecordedPeak && ![nodes, cpus].contains(&capacity) {
            read.warn(format!(
                "it names {nodes} nodes with {cpus} CPUs, and the replay has the {capacity} tokens of the recorded peak use, since no capacity is set"
            ));
        }
    }

    /// Warns of each file that none of the policies has a use for.
    pub fn unused(&self, policies: &[Policy]) -> Vec<Message> {
        let weighs = |weight: fn(&SlurmWeights) -> u32| {
            policies
                .iter()
                .any(|policy| matches!(&policy.order, OrderKind::Multifactor(site, _) if weight(&site.weights) > 0))
        };
        let any = |test: fn(&Policy) -> bool| policies.iter().any(test);
        let uses_shares =
            weighs(|weights| weights.fairshare) || any(|policy| matches!(policy.order, OrderKind::FairShare(_)));
        let uses_queues =
            any(|policy| matches!(policy.order, OrderKind::Capacity(_)) || matches!(policy.limits, Limits::Queues(_)));
        let files = [
            (&self.shares_read, uses_shares, "shares", "`fairshare`, or `multifactor` with a weight on fair share"),
            (&self.qos_read, weighs(|weights| weights.qos), "qos", "`multifactor` with a weight on QOS"),
            (&self.queues_read, uses_queues, "capacity-conf", "`capacity`, or limits=queues"),
        ];
        let unused = files.into_iter().filter(|(read, is_used, ..)| read.is_some() && !is_used);
        unused
            .map(|(.., setting, users)| Message::new(format!("%s changes nothing here; it takes {users}"), &[setting]))
            .collect()
    }
}

fn distinct<T: std::hash::Hash + Eq>(workload: &Workload, of: impl Fn(&Request) -> T) -> impl Iterator<Item = T> {
    workload.requests.iter().map(of).collect::<FxHashSet<T>>().into_iter()
}

/// Warns of the names that only the trace has, which get `default`, and notes those that only the file has.
fn compare(kind: &str, default: &str, used: &Names, listed: &Names, read: &mut ReadSummary) {
    if used.iter().all(String::is_empty) {
        return read.warn(format!("the trace names no {kind}, so all its jobs get {default}"));
    }
    let lacking: Vec<&str> =
        used.difference(listed).map(|name| if name.is_empty() { "(none)" } else { name }).collect();
    if !lacking.is_empty() {
        read.warn(format!(
            "it lacks {} of the trace's {kind}, which get {default}: {}",
            lacking.len(),
            some_of(&lacking)
        ));
    }
    let idle: Vec<&String> = listed.difference(used).collect();
    if !idle.is_empty() {
        read.note(format!("{} of its {kind} have no job: {}.", idle.len(), some_of(&idle)));
    }
}

fn check_shares(shares: &Shares, workload: &Workload, read: &mut ReadSummary) {
    let catalog = workload.catalog;
    let named = |(au, user)| (catalog.aus.name(au).to_lowercase(), catalog.users.get(user).to_lowercase());
    let pairs: Vec<(String, String)> = distinct(workload, |job| (job.au, job.user)).map(named).collect();
    let used: Names = pairs.iter().map(|(account, _)| account.clone()).collect();
    let name = |account: usize| if account == 0 { "root" } else { shares.names.get(account as u32) };
    // An account that holds others needs no jobs of its own.
    let parents: FxHashSet<usize> = shares.accounts.iter().map(|&(parent, _)| parent).collect();
    let accounts =
        (0..shares.accounts.len()).filter(|&account| !parents.contains(&account) || used.contains(name(account)));
    let listed: Names = accounts.map(|account| name(account).into()).collect();
    compare("accounts", "1 share under the root", &used, &listed, read);

    let member =
        |account: &str, user: &str| if user.is_empty() { String::new() } else { format!("{user} in {account}") };
    let members =
        pairs.iter().filter(|(account, _)| listed.contains(account)).map(|(account, user)| member(account, user));
    let members: Names = members.collect();
    let users = shares.users.iter().filter(|(account, ..)| used.contains(name(*account)));
    let users: Names = users.map(|(account, user, _)| member(name(*account), user)).collect();
    if !users.is_empty() || members.iter().any(|member| !member.is_empty()) {
        compare("users", "1 share in their account", &members, &users, read);
    }
}

fn check_queues(tree: &QueueTree, workload: &Workload, read: &mut ReadSummary) {
    let catalog = workload.catalog;
    let (mut used, mut strays) = (FxHashSet::default(), Names::new());
    for [au, user, qos, partition] in distinct(workload, |job| [job.au, job.user, job.qos, job.partition]) {
        let names = [catalog.aus.name(au), catalog.qos.get(qos), catalog.partitions.get(partition)];
        let leaf = tree.own_leaf(&names, catalog.users.get(user), names[0]);
        used.extend(leaf.or(tree.leaf_named(QueueTree::DEFAULT)));
        strays.extend(names.iter().find(|name| leaf.is_none() && !name.is_empty()).map(|name| name.to_string()));
    }
    if !strays.is_empty() && tree.leaf_named(QueueTree::DEFAULT).is_some() {
        let strays = Vec::from_iter(strays);
        read.warn(format!(
            "it has no queue for {} of the trace's names, whose jobs go to `default`: {}",
            strays.len(),
            some_of(&strays)
        ));
    }
    let idle: Vec<&String> =
        tree.leaves().into_iter().filter(|leaf| !used.contains(leaf)).map(|leaf| &tree.queues[leaf].path).collect();
    if !idle.is_empty() {
        read.note(format!("{} of its queues have no job: {}.", idle.len(), some_of(&idle)));
    }
}
