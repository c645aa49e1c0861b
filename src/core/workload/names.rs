//! These types store the ids and names of jobs compactly, because a trace can have millions of
//! them.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A list of strings that share one buffer.
#[derive(Debug, Clone, Default)]
pub struct Texts {
    text: String,
    ends: Vec<usize>,
}

impl Texts {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.ends.push(self.text.len());
    }

    #[inline]
    pub fn get(&self, index: usize) -> &str {
        &self.text[self.range_of(index)]
    }

    #[inline(always)]
    fn bytes_of(&self, index: usize) -> &[u8] {
        &self.text.as_bytes()[self.range_of(index)]
    }

    #[inline(always)]
    fn range_of(&self, index: usize) -> Range<usize> {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        start..self.ends[index]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.ends.as_slice())
    }
}

/// Interns names and numbers them in order of appearance. Number 0 is the empty name, which means
/// "none".
#[derive(Debug, Clone)]
pub struct Names {
    texts: Texts,
    numbers: HashTable<u32>,
}

impl Default for Names {
    fn default() -> Self {
        let mut texts = Texts::default();
        texts.push("");
        Self {
            texts,
            numbers: HashTable::new(),
        }
    }
}

impl Names {
    #[inline(always)]
    pub fn intern(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            0
        } else {
            self.find(name).unwrap_or_else(|| self.add(name))
        }
    }

    #[cold]
    fn add(&mut self, name: &str) -> u32 {
        let number = self.texts.len() as u32;
        self.texts.push(name);
        let rehash = |&number: &u32| FxBuildHasher.hash_one(self.texts.get(number as usize));
        self.numbers
            .insert_unique(FxBuildHasher.hash_one(name), number, rehash);
        number
    }

    #[inline]
    pub fn find(&self, name: &str) -> Option<u32> {
        if name.is_empty() {
            return Some(0);
        }
        let is_name =
            |&number: &u32| are_equal(self.texts.bytes_of(number as usize), name.as_bytes());
        self.numbers
            .find(FxBuildHasher.hash_one(name), is_name)
            .copied()
    }

    pub fn get(&self, number: u32) -> &str {
        self.texts.get(number as usize)
    }

    /// How many numbers are in use, 0 included.
    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn has_any(&self) -> bool {
        self.len() > 1
    }

    /// Iterates over all names, starting with the empty one.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.texts.get(index))
    }
}

/// Compares two names. Most names in logs are numbers of a few digits, so names of up to three
/// bytes are compared without a function call or a loop.
#[inline(always)]
fn are_equal(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        length @ 1..=3 if length == b.len() => {
            (a[0] == b[0]) & (a[length / 2] == b[length / 2]) & (a[length - 1] == b[length - 1])
        }
        _ => a == b,
    }
}

/// Computes the 64-bit FNV-1a hash. Model files store these hashes, so this must never change.
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
