//! Replaces the names in a collected site with aliases, so that the site can be shared.
//!
//! Users, accounts, jobs and reservations always get an alias. Other things, such as partitions and
//! nodes, get one if their name contains the name of a user or an account. Every cell must
//! therefore be passed to [`Aliases::learn`] before any cell is renamed.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::limits;
use crate::core::spec::hosts::{HostList, natural_key};
use crate::core::workload::{Names, name_pattern};

/// What a column of a dump or a key of `slurm.conf` holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    User,
    Account,
    Reservation,
    JobName,
    State,
    /// A list of nodes and of sets of nodes.
    Hosts,
    /// Names that the site chose, such as those of partitions, QOS and features.
    Labels,
    /// A list of resources, whose types and licences the site named.
    Resources,
    /// Numbers, times and Slurm's own words.
    Fixed,
}

impl Content {
    pub fn of(header: &str) -> Self {
        match header.to_lowercase().as_str() {
            "user" => Self::User,
            "account" | "parentname" | "par name" => Self::Account,
            "reservation" => Self::Reservation,
            "jobname" => Self::JobName,
            "state" => Self::State,
            "nodelist" | "nodename" | "nodenames" | "nodes" | "clusternodes" | "cluster nodes"
            | "downnodes" | "frontendname" => Self::Hosts,
            "partition"
            | "reqpartitions"
            | "partitionname"
            | "alternate"
            | "qos"
            | "preempt"
            | "name"
            | "constraints"
            | "feature"
            | "features"
            | "nodeset"
            | "nodesets"
            | "cluster"
            | "clustername"
            | "topology"
            | "jobsubmitplugins"
            | "prioritysitefactorplugin" => Self::Labels,
            other
                if ["tres", "gres", "licenses"]
                    .iter()
                    .any(|part| other.contains(part)) =>
            {
                Self::Resources
            }
            _ => Self::Fixed,
        }
    }
}

/// The characters between the names in a list, a constraint or a list of resources.
const SEPARATORS: [char; 14] = [
    ',', '|', '&', '[', ']', '(', ')', '*', '=', ':', '/', '@', '+', ' ',
];
/// Slurm gives these words a meaning, so they are kept even if a user or an account has the same
/// name.
const KEYWORDS: [&str; 3] = ["all", "default", "none"];
const RESOURCE_KEYWORDS: [&str; 12] = [
    "cpu",
    "mem",
    "node",
    "billing",
    "energy",
    "gres",
    "gpu",
    "mps",
    "shard",
    "license",
    "no_consume",
    "s",
];

/// The aliases of one site. Names are numbered in the order in which they are renamed, so an alias
/// reveals nothing about the name.
#[derive(Default)]
pub struct Aliases {
    users: Names,
    accounts: Names,
    reservations: Names,
    series: Names,
    jobs: FxHashMap<String, String>,
    /// The names of all users, accounts and groups, in lower case.
    people: FxHashSet<String>,
    labels: Names,
    host_lists: BTreeSet<String>,
    node_sets: FxHashSet<String>,
    /// The new number of each node. It is empty if the nodes keep their names.
    nodes: FxHashMap<String, usize>,
    /// A cache of renamed cells. Most cells repeat, so each distinct cell is only renamed once.
    renamed: FxHashMap<(u8, String), String>,
}

fn numbered(kind: &str, names: &mut Names, name: &str) -> String {
    // `sshare` indents names with spaces to draw its tree, so the indentation is kept.
    let indent = &name[..name.len() - name.trim_start().len()];
    match name.trim() {
        "" | "root" => name.into(),
        bare => format!("{indent}{kind}{}", names.intern(&bare.to_lowercase())),
    }
}

/// Expands a host list into its names. Text that is not a valid host list counts as one name.
fn hosts_in(list: &str) -> Vec<String> {
    let mut names = Vec::new();
    match HostList::parse(list).filter(|hosts| hosts.count() <= limits::NODES) {
        Some(hosts) => hosts.for_each(|name| names.push(name.to_owned())),
        None => names.push(list.to_owned()),
    }
    names
}

impl Aliases {
    /// Notes the people and the nodes that a cell names.
    pub fn learn(&mut self, content: Content, text: &str) {
        match content {
            Content::User | Content::Account => self.learn_person(text),
            Content::Hosts if !self.host_lists.contains(text) => {
                _ = self.host_lists.insert(text.into())
            }
            _ => {}
        }
    }

    pub fn learn_person(&mut self, name: &str) {
        let name = name.trim().to_lowercase();
        if !["", "root"].contains(&name.as_str()) && !KEYWORDS.contains(&name.as_str()) {
            self.people.insert(name);
        }
    }

    pub fn learn_node_set(&mut self, name: &str) {
        self.node_sets.insert(name.into());
    }

    /// Decides whether to rename the nodes, once all cells have been learned. If one node is named
    /// after a user or an account, all nodes are renamed, because Slurm places jobs in the order of
    /// the node names and that order must be preserved.
    pub fn settle_nodes(&mut self) {
        let lists = std::mem::take(&mut self.host_lists);
        let nodes: BTreeSet<String> = lists
            .iter()
            .flat_map(|list| hosts_in(list))
            .filter(|name| self.is_node(name))
            .collect();
        if nodes.iter().any(|node| self.names_somebody(node)) {
            let mut nodes = Vec::from_iter(nodes);
            nodes.sort_by_cached_key(|node| natural_key(node));
            self.nodes = nodes.into_iter().zip(1..).collect();
        }
    }

    fn is_node(&self, name: &str) -> bool {
        let is_keyword =
            name == "None assigned" || KEYWORDS.contains(&name.to_lowercase().as_str());
        !is_keyword && !self.node_sets.contains(name)
    }

    /// Whether a label contains the name of a user or an account. A name of one or two letters
    /// occurs inside too many words, so it only counts as a whole word.
    fn names_somebody(&self, label: &str) -> bool {
        const SHORTEST_PART: usize = 3;
        let label = label.to_lowercase();
        let is_person = |part: &str| self.people.contains(part);
        let mut words = label
            .split(|c: char| !c.is_alphabetic())
            .chain(label.split(|c: char| !c.is_alphanumeric()));
        let mut parts = (0..label.len())
            .flat_map(|from| (from + SHORTEST_PART..=label.len()).map(move |until| from..until));
        words.any(is_person) || parts.any(|part| label.get(part).is_some_and(is_person))
    }

    /// Returns the anonymised form of a cell.
    pub fn rename(&mut self, content: Content, text: &str) -> String {
        match content {
            Content::User => numbered("user", &mut self.users, text),
            Content::Account => numbered("account", &mut self.accounts, text),
            Content::Reservation => numbered("reservation", &mut self.reservations, text),
            Content::JobName if !text.is_empty() => self.job(text),
            // A state such as `CANCELLED by 1234` names a user by number.
            Content::State => text.split(' ').next().unwrap_or_default().into(),
            Content::JobName | Content::Fixed => text.into(),
            Content::Hosts | Content::Labels | Content::Resources => {
                let key = (content as u8, text.to_owned());
                if let Some(known) = self.renamed.get(&key) {
                    return known.clone();
                }
                let renamed = match content {
                    Content::Hosts => self.hosts(text),
                    Content::Resources => self.labels(text, &RESOURCE_KEYWORDS),
                    _ => self.labels(text, &[]),
                };
                self.renamed.insert(key, renamed.clone());
                renamed
            }
        }
    }

    /// Returns the alias of a job name. Run times are estimated from jobs whose names differ only
    /// in their numbers, so the aliases of such names also differ only in their numbers.
    fn job(&mut self, name: &str) -> String {
        let number = self.jobs.len() + 1;
        let alias = self.jobs.entry(name.into()).or_insert_with(|| {
            let series = self.series.intern(&name_pattern(name)).to_string();
            let letters: String = series
                .bytes()
                .map(|digit| char::from(digit - b'0' + b'g'))
                .collect();
            format!("job-{letters}_{number}")
        });
        alias.clone()
    }

    /// Replaces the names that contain a separator, such as `ann@example.org`. This must happen
    /// before the text is split at the separators.
    fn without_compound_names(&mut self, text: &str) -> String {
        let mut names = Vec::from_iter(self.people.iter().filter(|name| name.contains(SEPARATORS)));
        names.sort_by_key(|name| (std::cmp::Reverse(name.len()), *name));
        let mut text = text.to_owned();
        for name in names {
            while let Some(at) = text.to_ascii_lowercase().find(name) {
                text.replace_range(
                    at..at + name.len(),
                    &format!("hidden{}", self.labels.intern(name)),
                );
            }
        }
        text
    }

    fn labels(&mut self, text: &str, keywords: &[&str]) -> String {
        let (mut renamed, text) = (String::new(), self.without_compound_names(text));
        for piece in text.split_inclusive(SEPARATORS) {
            let label = piece.trim_end_matches(SEPARATORS);
            let lower = label.to_lowercase();
            // A number is an amount only after `=`, `:` or `*`. Elsewhere it is a name, since
            // accounts are often numbers.
            let is_amount = renamed.ends_with(['=', ':', '*'])
                && lower
                    .trim_end_matches(['k', 'm', 'g', 't', 'p'])
                    .parse::<f64>()
                    .is_ok_and(f64::is_finite);
            let is_keyword = KEYWORDS
                .iter()
                .chain(keywords)
                .any(|keyword| *keyword == lower);
            if is_amount || is_keyword || !self.names_somebody(label) {
                renamed.push_str(piece);
            } else {
                renamed += &format!(
                    "hidden{}{}",
                    self.labels.intern(&lower),
                    &piece[label.len()..]
                );
            }
        }
        renamed
    }

    fn hosts(&mut self, list: &str) -> String {
        let names = hosts_in(list);
        let has_hidden_set = names
            .iter()
            .any(|name| self.node_sets.contains(name) && self.names_somebody(name));
        if self.nodes.is_empty() && !has_hidden_set {
            return list.into();
        }
        let (mut numbers, mut items) = (Vec::new(), Vec::new());
        for name in names {
            match self.nodes.get(&name) {
                Some(&number) => numbers.push(number),
                None if self.node_sets.contains(&name) => items.push(self.labels(&name, &[])),
                None => items.push(name),
            }
        }
        numbers.sort_unstable();
        let ranges =
            numbers
                .chunk_by(|before, next| before + 1 == *next)
                .map(|range| match range {
                    [first, .., last] => format!("{first}-{last}"),
                    _ => range[0].to_string(),
                });
        match numbers[..] {
            [] => {}
            [only] => items.push(format!("node{only}")),
            _ => items.push(format!("node[{}]", Vec::from_iter(ranges).join(","))),
        }
        items.join(",")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renamed(cells: &[(&str, &str)]) -> Vec<String> {
        let mut aliases = Aliases::default();
        cells
            .iter()
            .for_each(|(header, text)| aliases.learn(Content::of(header), text));
        aliases.settle_nodes();
        cells
            .iter()
            .map(|(header, text)| aliases.rename(Content::of(header), text))
            .collect()
    }

    #[test]
    fn people_have_one_stand_in_and_recurring_jobs_stay_alike() {
        let people = [
            ("Account", "root"),
            ("Account", " Bio"),
            ("ParentName", "bio"),
            ("User", "ann"),
        ];
        assert_eq!(renamed(&people), ["root", " account1", "account1", "user1"]);
        let jobs = renamed(&[
            ("JobName", "run_1"),
            ("JobName", "run_2"),
            ("JobName", "other"),
        ]);
        let patterns = Vec::from_iter(jobs.iter().map(|job| name_pattern(job)));
        assert!(jobs[0] != jobs[1] && patterns[0] == patterns[1] && patterns[0] != patterns[2]);
    }

    #[test]
    fn a_name_may_be_a_number_or_contain_a_separator() {
        let cells = [
            ("Account", "2001234"),
            ("User", "jo@uni.edu"),
            ("QOS", "2001234,Jo@uni.edu"),
            ("ReqTRES", "mem=2001234"),
        ];
        assert_eq!(renamed(&cells)[2..], ["hidden2,hidden1", "mem=2001234"]);
    }

    #[test]
    fn only_the_labels_that_name_somebody_are_replaced() {
        let cells = [
            ("Partition", "batch,BioLab,bo-2,bonus,gpu"),
            ("Constraints", "[biolab*2&fast]|old"),
            (
                "AllocTRES",
                "cpu=4,mem=1.50G,gres/gpu:biocard=2,license/bo=1",
            ),
            ("NodeList", "n[01-03]"),
            ("Account", "bio"),
            ("Account", "gpu"),
            ("User", "bo"),
        ];
        assert_eq!(
            renamed(&cells)[..4],
            [
                "batch,hidden1,hidden2,bonus,hidden3",
                "[hidden1*2&fast]|old",
                "cpu=4,mem=1.50G,gres/gpu:hidden4=2,license/hidden5=1",
                "n[01-03]"
            ]
        );
    }

    #[test]
    fn nodes_that_are_renamed_keep_their_order() {
        let cells = [
            ("NodeName", "z1,lab[9-10],a1"),
            ("NodeList", "lab10,z1"),
            ("NodeList", "None assigned"),
            ("Nodes", "ALL"),
            ("Account", "lab9"),
        ];
        assert_eq!(
            renamed(&cells)[..4],
            ["node[1-4]", "node[3-4]", "None assigned", "ALL"]
        );
    }
}
