//! Caches results in a folder, with one file for each result, named by a key derived from its
//! inputs. This lets a long search be stopped, resumed and spread over several machines.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::error::{Error, Result};
use crate::edges::output::{Audience, Destination};

pub struct Store(pub PathBuf);

impl Store {
    fn file(&self, key: &str, extension: &str) -> PathBuf {
        self.0.join(key).with_extension(extension)
    }

    pub fn create(&self) -> Result<()> {
        std::fs::create_dir_all(&self.0).map_err(|source| Error::io("create", &self.0, source))
    }

    /// Returns the stored result. An unreadable result counts as missing, so it is computed again.
    pub fn result<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.file(key, "json")).ok()?).ok()
    }

    /// Returns the reason why there is no result for this key.
    pub fn failure(&self, key: &str) -> String {
        std::fs::read_to_string(self.file(key, "error"))
            .unwrap_or_else(|_| "it was stopped before it wrote a result".into())
    }

    /// Removes these results, and then the folder if nothing else is in it.
    pub fn remove<'k>(&self, keys: impl IntoIterator<Item = &'k String>) {
        keys.into_iter()
            .for_each(|key| _ = std::fs::remove_file(self.file(key, "json")));
        _ = std::fs::remove_dir(&self.0);
    }

    pub fn has_result(&self, key: &str) -> bool {
        self.file(key, "json").exists()
    }

    pub fn clear_failure(&self, key: &str) {
        _ = std::fs::remove_file(self.file(key, "error"));
    }

    pub fn put(&self, key: &str, outcome: Result<impl Serialize, String>) -> Result<()> {
        let (extension, content) = match outcome {
            Ok(result) => ("json", serde_json::json!(result).to_string()),
            Err(reason) => ("error", reason),
        };
        // Only the owner may read a result, because it lists the delays of each user and account.
        Destination::unchecked(self.file(key, extension))
            .readable_by(Audience::Owner)
            .staged_with(content.as_bytes())?
            .commit()
    }
}
