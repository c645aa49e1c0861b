//! Keeps the journal of the changes that `advise` has made to jobs, so that they can be undone even
//! after a crash.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::LiveJob;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::Millis;
use crate::edges::lock::lock_beside;
use crate::edges::output::{Audience, Destination};
use crate::edges::table::Source;

const FORMAT_VERSION: u32 = 1;

/// The job field through which advice is applied. `Priority` is never written, because setting it
/// would freeze the job's priority.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lever {
    SiteFactor,
    Nice,
}

impl Lever {
    pub fn value(self, job: &LiveJob) -> Option<i64> {
        if self == Self::Nice {
            Some(job.nice)
        } else {
            job.site_factor
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub job: String,
    /// The user and the submission time distinguish this job from a later one that gets the same
    /// id.
    pub user: String,
    pub submit_ms: Millis,
    pub lever: Lever,
    pub original: i64,
    /// The value that was about to be written. If the update never reached Slurm, the job still has
    /// the `previous` value.
    pub written: i64,
    pub previous: i64,
}

impl Entry {
    pub fn is_ours(&self, value: i64) -> bool {
        value == self.written || value == self.previous
    }
}

#[derive(Serialize, Deserialize)]
struct Content {
    version: u32,
    entries: Vec<Entry>,
}

pub struct Journal {
    pub path: PathBuf,
    pub entries: Vec<Entry>,
    _lock: Option<File>,
}

impl Journal {
    /// Returns the default path of a cluster's journal.
    pub fn usual_path(cluster: &str) -> Result<PathBuf> {
        let home = || std::env::home_dir().map(|home| home.join(".local/state"));
        let state = std::env::var_os("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .or_else(home);
        let name = format!(
            "advise-{}.json",
            cluster.replace(|c: char| !c.is_alphanumeric(), "_")
        );
        let state = state.ok_or_else(|| {
            Error::Usage("there is no home folder for the journal; pass --journal FILE".into())
        })?;
        Ok(state.join("ares").join(name))
    }

    /// Reads the journal. If `write` is true, it also takes a lock, which is held until the journal
    /// is dropped.
    pub fn open(path: &Path, write: bool) -> Result<Self> {
        let lock = write
            .then(|| lock_beside(path, "ares advise"))
            .transpose()?;
        let mut entries = Vec::new();
        if path.exists() {
            let content: Content =
                serde_json::from_slice(&Source::open(path)?.bytes(limits::IN_MEMORY_BYTES)?)
                    .map_err(|error| {
                        Error::in_file(
                            path.display(),
                            format!(
                                "not a journal of `ares advise` ({error}); move it away to start \
                                 afresh"
                            ),
                        )
                    })?;
            if content.version > FORMAT_VERSION {
                return Err(Error::in_file(
                    path.display(),
                    format!(
                        "the journal has version {}; install a newer ares",
                        content.version
                    ),
                ));
            }
            entries = content.entries;
        }
        Ok(Self {
            path: path.into(),
            entries,
            _lock: lock,
        })
    }

    pub fn save(&self) -> Result<()> {
        let content = serde_json::json!(Content {
            version: FORMAT_VERSION,
            entries: self.entries.clone()
        });
        Destination::unchecked(self.path.clone())
            .readable_by(Audience::Owner)
            .staged_with(format!("{content:#}\n").as_bytes())?
            .synced()
            .commit()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_of_version_1_opens_whole() {
        let journal = Journal::open(Path::new("tests/fixtures/journal-v1.json"), false).unwrap();
        let entry = Entry {
            job: "40_2".into(),
            user: "user1".into(),
            submit_ms: 1_700_000_000_000,
            lever: Lever::SiteFactor,
            original: 0,
            written: 900,
            previous: 400,
        };
        assert_eq!(journal.entries, [entry]);
    }

    #[test]
    fn a_second_writer_is_refused_until_the_first_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.json");
        let first = Journal::open(&path, true).unwrap();
        assert!(
            Journal::open(&path, true)
                .err()
                .unwrap()
                .to_string()
                .contains("holds the lock")
        );
        drop(first);
        assert!(Journal::open(&path, true).is_ok());
    }
}
