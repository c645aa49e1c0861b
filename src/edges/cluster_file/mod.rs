//! The description of a cluster as a TOML file, which people can read and correct.

mod write;

use serde::Deserialize;

pub use self::write::{Remarks, text};

use super::table::Source;
use crate::core::error::{Error, Result};
use crate::core::spec::ClusterSpec;

pub const FORMAT_VERSION: u32 = 1;

/// What can be read of a file of any version.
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

/// TOML has dates of its own, and people leave the unit off a duration.
fn with_advice(error: Error) -> Error {
    match error {
        Error::Input { place, problem } if problem.ends_with("expected a string") => {
            let problem = problem + "; names, dates and durations stand in quotes, as in \"7d\"";
            Error::Input { place, problem }
        }
        other => other,
    }
}
