//! These helpers build the settings, traces and policies that unit tests need from short strings.

use proptest::test_runner::{Config, RngSeed};

use crate::core::error::Result;
use crate::core::policy::Policy;
use crate::edges::settings_file::Section;
use crate::edges::table::Source;
use crate::studies::replay::{PolicyReader, ReplaySettings, Setup, TraceFile};

/// Configures a property test with a fixed seed, so that every run tries the same cases.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Parses space-separated words into settings, as the command line would.
pub fn section(words: &str) -> Section {
    Section::of_words(words.split_whitespace().map(String::from)).unwrap()
}

/// Loads a trace from memory. `words` holds the replay settings, as for `section`.
pub fn setup(trace: impl AsRef<[u8]>, words: &str) -> Result<Setup> {
    Setup::load(
        &TraceFile::of(
            Source::from_bytes("trace", trace),
            &ReplaySettings::of_section(section(words))?,
        )?,
        None,
        &[],
    )
}

pub fn policy(text: &str) -> Policy {
    let trace = TraceFile::of(Source::from_bytes("trace", ""), &ReplaySettings::default()).unwrap();
    PolicyReader::new(&trace, "".as_ref())
        .unwrap()
        .read(text)
        .unwrap()
}
