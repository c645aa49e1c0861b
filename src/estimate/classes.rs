//! Which earlier jobs count as similar to a job.

use rustc_hash::FxHashMap;

use crate::workload::{Catalog, Names, Request, stable_hash};

/// From general to specific: jobs of that size and limit; the owner's; its series; its exact kind.
pub const LEVELS: usize = 4;
/// The level that every finished job of an owner changes.
pub const OWNER: usize = 1;

/// Each job's class at each level. Only what is known at submission goes into it.
#[derive(Debug, Clone, Default)]
pub struct Classes {
    pub(super) of_job: Vec<[u32; LEVELS]>,
    /// Keys that mean the same in every trace, so that a model can carry what it learned.
    pub(super) keys: Vec<u64>,
}

impl Classes {
    pub fn new(catalog: &Catalog, requests: &[Request]) -> Self {
        let hashes = |names: &Names, hash: fn(&str) -> u64| names.iter().map(hash).collect::<Vec<u64>>();
        let users = hashes(&catalog.users, |name| stable_hash(name.bytes()));
        let patterns = hashes(&catalog.names, |name| stable_hash(name_pattern(name).bytes()));
        let aus: Vec<u64> =
            catalog.aus.all().map(|au| stable_hash(catalog.aus.name(au).to_lowercase().bytes())).collect();
        let mut classes = Self::default();
        let mut numbers = FxHashMap::default();
        for job in requests {
            let owner = if job.user == 0 { aus[job.au as usize] } else { users[job.user as usize] };
            let (tokens, declared) = (u64::from(job.tokens), job.own_estimate().unwrap_or(0) as u64);
            let importance = u64::from(job.x.0) << 32 | u64::from(job.y.0) << 1 | u64::from(job.sla);
            let series = match (job.name, declared) {
                (0, 0) => tokens,
                (0, _) => declared,
                (name, _) => patterns[name as usize],
            };
            let keys = [
                combined(&[0, u64::from(declared.max(1).ilog2()), u64::from(tokens.ilog2() / 2)]),
                combined(&[1, owner]),
                combined(&[2, owner, series]),
                combined(&[3, owner, series, declared, tokens, importance]),
            ];
            classes.of_job.push(keys.map(|key| {
                *numbers.entry(key).or_insert_with(|| {
                    classes.keys.push(key);
                    classes.keys.len() as u32 - 1
                })
            }));
        }
        classes
    }
}

fn combined(parts: &[u64]) -> u64 {
    stable_hash(parts.iter().flat_map(|part| part.to_le_bytes()))
}

/// A job's name without its dates, counters and ids.
fn name_pattern(name: &str) -> String {
    let is_id = |word: &&str| {
        word.len() >= 4
            && word.bytes().all(|byte| byte.is_ascii_hexdigit())
            && word.contains(|c: char| c.is_ascii_digit())
    };
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_id(word));
    let words =
        words.map(|word| word.replace(|c: char| c.is_ascii_digit(), "").to_lowercase()).filter(|word| !word.is_empty());
    let pattern = words.collect::<Vec<_>>().join(" ");
    // A name that is nothing but an id, as in an anonymised log, stands for itself.
    if pattern.is_empty() { name.into() } else { pattern }
}

#[cfg(test)]
mod tests {
    use super::name_pattern;

    #[test]
    fn dates_counters_and_ids_leave_a_name() {
        for name in
            ["Daily-ETL_2024-01-31", "daily etl 7", "daily_etl.3fa85f64-5717-4562-b3fc-2c963f66afa6", "daily-etl17"]
        {
            assert_eq!(name_pattern(name), "daily etl", "{name}");
        }
        assert_ne!(name_pattern("307"), name_pattern("195"));
    }
}
