//! Helpers for the unit tests.

use proptest::test_runner::{Config, RngSeed};

use crate::error::Result;
use crate::input::Source;
use crate::policy::Policy;
use crate::replay::setup::{ReplayOptions, Setup};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Options as the command line would give them, from words split by spaces.
pub fn options<T: clap::Args>(words: &str) -> T {
    let command = T::augment_args(clap::Command::new("test").no_binary_name(true));
    T::from_arg_matches(&command.try_get_matches_from(words.split_whitespace()).unwrap()).unwrap()
}

pub fn setup(trace: impl AsRef<[u8]>, words: &str) -> Result<Setup> {
    Setup::load(&Source::from_bytes("trace", trace), &options(words), &[])
}

pub fn policy(text: &str) -> Policy {
    ReplayOptions::default().policy_reader("".as_ref()).unwrap().read(text).unwrap()
}
