//! The replays of a search, in batches whose results can be stored.
//!
//! A search asks for one batch after another, and chooses each from the results so far. The same
//! inputs always lead to the same batches. So a search that was stopped goes on by starting again
//! and finding its earlier results in the store. A task of a job array does the same, until it
//! comes to the batch that holds its own part.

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

/// Returns once a job array has had its turn at the results with these keys.
pub type Submit<'s> = &'s (dyn Fn(&[&str]) -> Result<()> + Sync);

/// Who works out the results that are not stored.
pub enum Worker<'w> {
    /// This process does. It stores the results that come after this moment.
    Here {
        stores_from: Instant,
    },
    Array(Submit<'w>),
    /// This process is a task of such an array, and has the results with these keys to work out.
    Task(&'w [String]),
}

impl Worker<'_> {
    pub fn here(stores_after: Duration) -> Self {
        Self::Here {
            stores_from: Instant::now() + stores_after,
        }
    }
}

pub struct Batches<'b> {
    /// The store, and a text that stands for all the inputs on which the results depend.
    stored: Option<(&'b Store, String)>,
    worker: Worker<'b>,
    keys_used: Mutex<BTreeSet<String>>,
}

/// What one batch is for, and how large it is.
#[derive(Clone, Copy)]
pub struct Batch {
    /// It is shown as the stage of the work, and sets the batch's results apart from others.
    pub name: &'static str,
    /// How many jobs are replayed for each item.
    pub jobs: usize,
}

impl<'b> Batches<'b> {
    /// All the work is done here, and nothing is stored.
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

    /// Whether each batch costs a job array, so that a few large batches are best.
    pub fn uses_arrays(&self) -> bool {
        !matches!(self.worker, Worker::Here { .. })
    }

    /// The keys of all results that have been asked for.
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
            // The search can finish without the store, as it must in a folder that is read-only.
            Worker::Here { stores_from } => _ = (Instant::now() >= stores_from).then(put),
            Worker::Array(_) | Worker::Task(_) => put()?,
        }
        Ok(result)
    }

    /// One result, which this process works out unless it is stored.
    pub fn here<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = self.key(name);
        self.find(&key).map_or_else(|| self.keep(&key, work()?), Ok)
    }

    /// The result of the `work` for each item. `name_of` must say all that the result depends on,
    /// beside the inputs.
    ///
    /// In a task, this fails once the task's own part is done, which ends its search.
    pub fn run<I: Sync, T: Serialize + DeserializeOwned + Send>(
        &self,
        batch: Batch,
        items: &[I],
        name_of: impl Fn(&I) -> String,
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let keys = Vec::from_iter(
            items
                .iter()
                .map(|item| self.key(&format!("{} {}", batch.name, name_of(item)))),
        );
        let mut results: Vec<Option<T>> = keys.iter().map(|key| self.find(key)).collect();
        let mut missing = Vec::from_iter((0..items.len()).filter(|&at| results[at].is_none()));
        let work_out = |positions: &[usize]| {
            let _stage = Stage::of_replays(batch.name, batch.jobs * positions.len());
            each(positions, batch.jobs, |&at| {
                self.keep(&keys[at], work(&items[at])?)
            })
        };
        let found = match (&self.worker, &self.stored) {
            (Worker::Task(own_keys), _)
                if !missing.is_empty() || keys.iter().any(|key| own_keys.contains(key)) =>
            {
                missing.retain(|&at| own_keys.contains(&keys[at]));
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
        missing
            .into_iter()
            .zip(found)
            .for_each(|(at, result)| results[at] = Some(result));
        Ok(results.into_iter().flatten().collect())
    }
}
