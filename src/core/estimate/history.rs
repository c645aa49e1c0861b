//! Reduces the predictor's output to one estimate for each job. Schedulers use that estimate to
//! rank jobs and to make reservations.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::{Kind, Memory, RunTimes, Traits};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Request};

/// A predictor with a cache of its estimates, since a long queue holds many jobs of one kind.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub run_times: RunTimes,
    /// For each kind, the predictor's version and the estimate that was made at that version.
    #[serde(skip)]
    estimates: RefCell<Vec<Option<(u32, Millis)>>>,
}

impl History {
    pub fn new(memory: &Memory) -> Self {
        Self {
            run_times: RunTimes::new(memory),
            estimates: RefCell::default(),
        }
    }

    pub fn kind_of(&mut self, catalog: &Catalog, request: &Request) -> Kind {
        self.run_times
            .kind_of(Traits::of(catalog, request), request)
    }

    /// Calls [`RunTimes::forget_old_kinds`], and clears the cache if any kinds were forgotten.
    pub fn forget_old_kinds(&mut self, in_use: impl Iterator<Item = Kind>) {
        if self.run_times.forget_old_kinds(in_use) {
            self.estimates.get_mut().clear();
        }
    }

    /// The likeliest run time of a job of this kind.
    pub fn estimate(&self, kind: Kind) -> Millis {
        let mut estimates = self.estimates.borrow_mut();
        if estimates.len() <= kind.index() {
            estimates.resize(kind.index() + 1, None);
        }
        let (kept, version) = (&mut estimates[kind.index()], self.run_times.version(kind));
        let current = kept.filter(|&(made_at, _)| made_at == version);
        let estimate = current.map_or_else(|| self.run_times.likeliest(kind), |(_, time)| time);
        *kept = Some((version, estimate));
        estimate
    }
}
