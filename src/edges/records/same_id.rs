//! Finds the rows that share a key, such as a job id.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// Returns each group of two or more rows with the same key, with the group's rows in ascending
/// order. Most rows have a unique key, so only a hash of each key is stored.
pub fn groups_of<K: Hash + Ord>(rows: usize, key: impl Fn(usize) -> Option<K>) -> Vec<Vec<usize>> {
    // The high 32 bits hold the hash, and the low 32 bits hold the row.
    let hashed = |row: usize| Some(FxBuildHasher.hash_one(key(row)?) << 32 | row as u64);
    let mut hashes: Vec<u64> = (0..rows).filter_map(hashed).collect();
    hashes.sort_unstable();
    let mut groups = Vec::new();
    for same_hash in hashes
        .chunk_by(|a, b| a >> 32 == b >> 32)
        .filter(|same_hash| same_hash.len() > 1)
    {
        let mut rows: Vec<usize> = same_hash.iter().map(|&hash| hash as u32 as usize).collect();
        rows.sort_by_key(|&row| key(row));
        groups.extend(
            rows.chunk_by(|&a, &b| key(a) == key(b))
                .filter(|rows| rows.len() > 1)
                .map(<[usize]>::to_vec),
        );
    }
    groups
}
