//! Tracks the service's waiting and running jobs by the ids that the caller gave them. The service
//! checks each job event here before it carries the event out.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::message::{Change, Id};
use crate::core::engine::JobId;
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::Catalog;
use crate::core::{limits, saved};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub id: Id,
    pub job: JobId,
    pub tokens: u32,
    pub is_running: bool,
    /// The series key of the job's name, if the job has a name.
    pub series: Option<u64>,
    pub columns: Vec<Option<f64>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Roster {
    #[serde(with = "saved::slab")]
    entries: Slab<Entry>,
    by_id: FxHashMap<String, usize>,
    by_job: FxHashMap<JobId, usize>,
    running_tokens: u32,
}

impl Entry {
    /// Adds the job's extra columns and series to the catalog, where the policy reads them. Returns
    /// the number that stands for the job's name, which is 0 if it has none.
    fn publish(&self, place: usize, catalog: &mut Catalog) -> u32 {
        if !self.columns.is_empty() {
            catalog.live_extras.insert(self.job.0, self.columns.clone());
        }
        let Some(series) = self.series else { return 0 };
        let number = place as u32 + 1;
        catalog.set_series(number, series);
        number
    }
}

impl Roster {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn id_of(&self, job: JobId) -> Id {
        self.entries[self.by_job[&job]].id.clone()
    }

    pub fn check_new(&self, id: &Id) -> Result<()> {
        if self.by_id.contains_key(&id.text()) {
            return Err(Error::Usage(format!(
                "the job {} has been submitted already",
                quoted(&id.text())
            )));
        }
        Ok(())
    }

    /// Returns the job with this id, or an error if the change is not possible in its current
    /// state.
    pub fn check(&self, change: Change, id: &Id) -> Result<JobId> {
        let text = id.text();
        let refuse =
            |problem: &str| Err(Error::Usage(format!("the job {} {problem}", quoted(&text))));
        let Some(entry) = self.by_id.get(&text).map(|&place| &self.entries[place]) else {
            return refuse("is unknown: it has not been submitted, or it has left");
        };
        match (change, entry.is_running) {
            (Change::Start, true) => refuse("is running already"),
            (Change::Start, false) if entry.tokens > limits::TOKENS - self.running_tokens => {
                refuse(&format!(
                    "would take the running jobs past the limit of {} tokens",
                    limits::TOKENS
                ))
            }
            (Change::Yield, false) => refuse("is not running, so it cannot yield"),
            (Change::Finish, false) => {
                refuse("is not running; report its start first, or cancel it")
            }
            _ => Ok(entry.job),
        }
    }

    /// Adds a job, and returns the number that stands for its name.
    pub fn add(&mut self, entry: Entry, catalog: &mut Catalog) -> u32 {
        let place = self.entries.vacant_key();
        let name = entry.publish(place, catalog);
        self.by_id.insert(entry.id.text(), place);
        self.by_job.insert(entry.job, place);
        self.entries.insert(entry);
        name
    }

    pub fn apply(&mut self, change: Change, job: JobId, catalog: &mut Catalog) {
        let place = self.by_job[&job];
        let entry = &mut self.entries[place];
        if entry.is_running {
            self.running_tokens -= entry.tokens;
        }
        entry.is_running = change == Change::Start;
        match change {
            Change::Start => self.running_tokens += entry.tokens,
            Change::Yield => {}
            Change::Finish | Change::Cancel => {
                self.by_id.remove(&self.entries.remove(place).id.text());
                self.by_job.remove(&job);
                catalog.live_extras.remove(&job.0);
            }
        }
    }

    /// Adds every job to a new catalog, after the service has been restored from a checkpoint.
    pub fn publish(&self, catalog: &mut Catalog) {
        for (place, entry) in &self.entries {
            entry.publish(place, catalog);
        }
    }
}
