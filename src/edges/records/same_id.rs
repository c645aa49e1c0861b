//! Finds the rows that share a key.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// Each set of two or more rows with the same key, in the order of the rows. Few rows are in one,
/// so only a hash is held for each.
pub fn groups_of<K: Hash + Ord>(rows: usize, key: impl Fn(usize) -> Option<K>) -> Vec<Vec<usize>> {
    let hashed = |row: usize| Some(FxBuildHasher.hash_one(key(row)?) << 32 | row as u64);
    let mut hashes: Vec<u64> = (0..rows).filter_map(hashed).collect();
    hashes.sort_unstable();
    let mut groups = Vec::new();
    for alike in hashes
        .chunk_by(|a, b| a >> 32 == b >> 32)
        .filter(|alike| alike.len() > 1)
    {
        let mut rows: Vec<usize> = alike.iter().map(|&hash| hash as u32 as usize).collect();
        rows.sort_by_key(|&row| key(row));
        groups.extend(
            rows.chunk_by(|&a, &b| key(a) == key(b))
                .filter(|rows| rows.len() > 1)
                .map(<[usize]>::to_vec),
        );
    }
    groups
}
