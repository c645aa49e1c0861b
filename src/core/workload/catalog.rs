//! A job refers to its user, AU, name, QOS and partition by number, which keeps a `Request` small.
//! The `Catalog` maps those numbers back to names, and describes the cluster that the jobs run on.

use std::sync::{Arc, OnceLock};

use super::au_tree::AuTree;
use super::names::{Names, stable_hash};
use super::request::Request;
use super::site::Site;

/// The names behind the numbers in a [`Request`], and the cluster's size.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub capacity: u32,
    pub aus: AuTree,
    pub users: Names,
    pub names: Names,
    pub qos: Names,
    pub partitions: Names,
    pub extras: Vec<ExtraColumn>,
    /// In a service, the `extras` columns have no cells. This map holds their values instead, keyed
    /// by the row of each waiting or running job.
    pub live_extras: rustc_hash::FxHashMap<u32, Vec<Option<f64>>>,
    /// The number of tokens in each partition, if the partitions are separate pools.
    pub pools: Vec<u32>,
    /// This is set for a site. On a cluster of nodes, a token is a CPU.
    pub site: Option<Arc<Site>>,
    /// This is computed on first use, by which time every name is known.
    pub(crate) stable_keys: OnceLock<StableKeys>,
}

/// A hash of each name. Unlike the name's number, the hash is the same in every trace.
#[derive(Debug, Clone)]
pub struct StableKeys {
    pub users: Vec<u64>,
    pub aus: Vec<u64>,
    /// The `series_key` of each job name, which recurring jobs share.
    pub series: Vec<u64>,
}

impl Catalog {
    pub fn quota(&self, au: u32) -> u32 {
        self.aus.quota(au, self.capacity)
    }

    /// The site, if it has real nodes and not pools.
    pub fn site_of_nodes(&self) -> Option<&Site> {
        self.site.as_deref().filter(|site| !site.config.is_pooled)
    }

    /// Other schedulers have queues where Slurm has partitions, and a queue is read as a job's QOS.
    pub fn partition_or_queue(&self, job: &Request) -> &str {
        if job.partition > 0 {
            self.partitions.get(job.partition)
        } else {
            self.qos.get(job.qos)
        }
    }

    pub fn stable_keys(&self) -> &StableKeys {
        self.stable_keys.get_or_init(|| StableKeys {
            users: self.users.iter().map(user_key).collect(),
            aus: self.aus.all().map(|au| au_key(self.aus.name(au))).collect(),
            series: self.names.iter().map(series_key).collect(),
        })
    }

    /// Returns the numbers of a job's AU and user, adding either if it is new.
    pub fn enrol(&mut self, au: &str, user: &str) -> (u32, u32) {
        let numbers = (self.aus.intern(au), self.users.intern(user));
        if let Some(keys) = self.stable_keys.get_mut() {
            keys.aus.resize_with(self.aus.len(), || au_key(au));
            keys.users.resize_with(self.users.len(), || user_key(user));
        }
        numbers
    }

    /// Assigns a series key to a name number. A service stores no job names, and reuses each number
    /// after its job has left.
    pub fn set_series(&mut self, number: u32, key: u64) {
        self.stable_keys();
        if let Some(StableKeys { series, .. }) = self.stable_keys.get_mut() {
            series.resize(series.len().max(number as usize + 1), 0);
            series[number as usize] = key;
        }
    }
}

fn user_key(name: &str) -> u64 {
    stable_hash(name.bytes())
}

fn au_key(name: &str) -> u64 {
    stable_hash(name.to_lowercase().bytes())
}

/// Returns a hash that is equal for job names that differ only in dates, counters and ids.
pub fn series_key(name: &str) -> u64 {
    stable_hash(name_pattern(name).bytes())
}

/// An additional column of the user's trace, which a model or a rule reads.
#[derive(Debug, Clone, Default)]
pub struct ExtraColumn {
    pub name: String,
    /// The distinct cells, as they are written.
    pub texts: Names,
    /// Each distinct cell in lower case. A cell that marks a missing value is empty here.
    pub folded: Vec<String>,
    /// Each distinct cell as a number, or NaN.
    pub numbers: Vec<f64>,
    /// For each row, the index of its distinct cell.
    pub cells: Vec<u32>,
}

/// Strips the dates, counters and ids from a job's name.
pub fn name_pattern(name: &str) -> String {
    let is_id = |word: &&str| {
        word.len() >= 4
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && word.contains(|c: char| c.is_ascii_digit())
    };
    let words = name
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !is_id(word));
    let words = words
        .map(|word| {
            word.replace(|c: char| c.is_ascii_digit(), "")
                .to_lowercase()
        })
        .filter(|word| !word.is_empty());
    let pattern = words.collect::<Vec<_>>().join(" ");
    // A name that consists only of an id, as in an anonymised log, is kept unchanged.
    if pattern.is_empty() {
        name.into()
    } else {
        pattern
    }
}

#[cfg(test)]
mod tests {
    use super::name_pattern;

    #[test]
    fn dates_counters_and_ids_leave_a_name() {
        for name in [
            "Daily-ETL_2024-01-31",
            "daily etl 7",
            "daily_etl.3fa85f64-5717-4562-b3fc-2c963f66afa6",
            "daily-etl17",
        ] {
            assert_eq!(name_pattern(name), "daily etl", "{name}");
        }
        assert_ne!(name_pattern("307"), name_pattern("195"));
    }
}
