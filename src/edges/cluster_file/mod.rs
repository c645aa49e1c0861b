//! Reads and writes cluster files. A cluster file is a `ClusterSpec` in TOML, which people can read
//! and correct. This module reads and checks one, and `write` produces a commented one.

mod write;

use serde::Deserialize;

pub use self::write::{Remarks, text};

use super::table::Source;
use crate::core::error::{Error, Result};
use crate::core::spec::ClusterSpec;

pub const FORMAT_VERSION: u32 = 1;

/// The part that every version of the format has in common.
#[derive(Deserialize)]
struct Head {
    version: Option<u32>,
}

pub fn read(source: &Source) -> Result<ClusterSpec> {
    let fault = |problem: String| Error::in_file(source.name(), problem);
    match source.toml::<Head>()?.version {
        None | Some(1..=FORMAT_VERSION) => {}
        Some(0) => {
            return Err(fault(format!(
                "there is no version 0; write version = {FORMAT_VERSION}"
            )));
        }
        Some(_) => {
            return Err(fault(format!(
                "this ares reads cluster files up to version {FORMAT_VERSION}; install a newer ares"
            )));
        }
    }
    let cluster = ClusterSpec {
        version: FORMAT_VERSION,
        ..source.toml().map_err(with_advice)?
    };
    cluster.check().map_err(fault)?;
    Ok(cluster)
}

/// Adds a hint to errors about unquoted values. These are common, because TOML has its own date
/// type and because people write a duration as a bare number.
fn with_advice(error: Error) -> Error {
    match error {
        Error::Input { place, problem } if problem.ends_with("expected a string") => {
            let problem = problem + "; names, dates and durations stand in quotes, as in \"7d\"";
            Error::Input { place, problem }
        }
        other => other,
    }
}
