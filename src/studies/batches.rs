//! Runs the replays of a search in batches, and stores their results. `tune` and `whatif` use it.
//!
//! A search requests one batch after another and chooses each batch from the results so far, so the
//! same inputs always lead to the same batches. A search that was stopped therefore resumes by
//! starting again and finding its earlier results in the store. A task of a job array does the same
//! until it reaches the batch that holds its share of the work.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::error::{Error, Result};
use crate::core::progress::Stage;
use crate::edges::store::Store;
use crate::edges::table::sha256_hex;
use crate::studies::replay::each;

/// Submits a job array to compute the results with these keys, and returns when the array has
/// ended.
pub type Submit<'s> = &'s (dyn Fn(&[&str]) -> Result<()> + Sync);

/// The process that computes the results that are not in the store yet.
pub enum Worker<'w> {
    /// This process computes them, and stores the results that are ready at `stores_from` or later.
    Here { stores_from: Instant },
    /// The tasks of a job array compute them, and this process submits the array.
    Array(Submit<'w>),
    /// This process is a task of a job array, and computes the results with these keys.
    Task(&'w [String]),
}

impl Worker<'_> {
    pub fn here(stores_after: Duration) -> Self {
        Self::Here {
            stores_from: Instant::now() + stores_after,
        }
    }
}

/// A cache of replay results, together with the worker that computes the missing ones.
pub struct Batches<'b> {
    /// The store, and a hash of the version and of all the inputs on which the results depend.
    stored: Option<(&'b Store, String)>,
    worker: Worker<'b>,
    keys_used: Mutex<BTreeSet<String>>,
}

/// The name and the size of one batch.
#[derive(Clone, Copy)]
pub struct Batch {
    /// The name is shown as the progress stage, and is part of the key of each result.
    pub name: &'static str,
    /// How many jobs are replayed for each item.
    pub jobs: usize,
}

impl<'b> Batches<'b> {
    /// Does all the work in this process and stores nothing.
    pub fn unstored() -> Self {
        Self {
            stored: None,
            worker: Worker::here(Duration::ZERO),
            keys_used: Mutex::default(),
        }
    }

    pub fn new(store: &'b Store, inputs: &str, worker: Worker<'b>) -> Self {
        let inputs = format!("{} {inputs}", env!("CARGO_PKG_VERSION"));
        let digest = sha256_hex(inputs.as_bytes()).unwrap_or_default();
        Self {
            stored: Some((store, digest)),
            worker,
            keys_used: Mutex::default(),
        }
    }

    /// Whether each batch needs a job array, in which case a few large batches are best.
    pub fn uses_arrays(&self) -> bool {
        !matches!(self.worker, Worker::Here { .. })
    }

    /// The keys of all the results that have been requested.
    pub fn keys_used(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.keys_used
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn key(&self, name: &str) -> String {
        let key = self
            .stored
            .as_ref()
            .and_then(|(_, inputs)| sha256_hex(format!("{inputs} {name}").as_bytes()).ok());
        self.keys_used().extend(key.clone());
        key.unwrap_or_default()
    }

    fn find<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.stored.as_ref()?.0.result(key)
    }

    fn keep<T: Serialize>(&self, key: &str, result: T) -> Result<T> {
        let Some((store, _)) = &self.stored else {
            return Ok(result);
        };
        let put = || store.create().and_then(|()| store.put(key, Ok(&result)));
        match self.worker {
            // A failed write is ignored, so that the search also works in a read-only folder.
            Worker::Here { stores_from } => _ = (Instant::now() >= stores_from).then(put),
            Worker::Array(_) | Worker::Task(_) => put()?,
        }
        Ok(result)
    }

    /// Returns one result from the store, or computes it in this process if it is missing.
    pub fn here<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = self.key(name);
        self.find(&key).map_or_else(|| self.keep(&key, work()?), Ok)
    }

    /// Returns the result of `work` for each item. The text from `name_of` is part of the item's
    /// key, so it must cover everything that the result depends on apart from the shared inputs.
    ///
    /// In a task of a job array, this returns an error once the task's share is done. That error
    /// ends the task's search.
    pub fn run<I: Sync, T: Serialize + DeserializeOwned + Send>(
        &self,
        batch: Batch,
        items: &[I],
        name_of: impl Fn(&I) -> String,
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let key_of = |item: &I| self.key(&format!("{} {}", batch.name, name_of(item)));
        let keys = Vec::from_iter(items.iter().map(key_of));
        let mut results: Vec<Option<T>> = keys.iter().map(|key| self.find(key)).collect();
        let mut missing = Vec::from_iter((0..items.len()).filter(|&at| results[at].is_none()));
        let work_out = |positions: &[usize]| {
            let _stage = Stage::of_replays(batch.name, batch.jobs * positions.len());
            each(positions, batch.jobs, |&at| {
                self.keep(&keys[at], work(&items[at])?)
            })
        };
        let found = match (&self.worker, &self.stored) {
            (Worker::Task(task_keys), _)
                if !missing.is_empty() || keys.iter().any(|key| task_keys.contains(key)) =>
            {
                missing.retain(|&at| task_keys.contains(&keys[at]));
                work_out(&missing)?;
                return Err(Error::Unsuitable(
                    "the inputs have changed since this array was submitted".into(),
                ));
            }
            (Worker::Array(submit), Some((store, _))) if !missing.is_empty() => {
                let wanted = Vec::from_iter(missing.iter().map(|&at| keys[at].as_str()));
                store.create()?;
                wanted.iter().for_each(|key| store.clear_failure(key));
                submit(&wanted)?;
                let failed = |key: &str| {
                    Error::Unsuitable(format!(
                        "a task of the array gave no result: {}. The same call retries \
                             only what is missing",
                        store.failure(key)
                    ))
                };
                wanted
                    .iter()
                    .map(|key| store.result(key).ok_or_else(|| failed(key)))
                    .collect::<Result<_>>()?
            }
            _ => work_out(&missing)?,
        };
        for (at, result) in missing.into_iter().zip(found) {
            results[at] = Some(result);
        }
        Ok(results.into_iter().flatten().collect())
    }
}
