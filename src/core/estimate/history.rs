//! The single estimates by which a scheduler ranks and reserves.

use std::cell::Cell;

use super::{Kind, Memory, RunTimes, Traits};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, Request};

/// A predictor whose answers are kept, since a long queue holds many jobs of one kind.
#[derive(Debug, Clone, Default)]
pub struct History {
    pub run_times: RunTimes,
    /// For each kind, its latest estimate and the version for which that holds.
    estimates: Vec<Cell<Option<(u32, Millis)>>>,
}

impl History {
    pub fn new(memory: &Memory) -> Self {
        Self {
            run_times: RunTimes::new(memory),
            estimates: Vec::new(),
        }
    }

    pub fn kind_of(&mut self, catalog: &Catalog, request: &Request) -> Kind {
        let kind = self
            .run_times
            .kind_of(Traits::of(catalog, request), request);
        let kinds = self.estimates.len().max(kind.index() + 1);
        self.estimates.resize(kinds, Cell::new(None));
        kind
    }

    /// The likeliest run time of a job of this kind.
    pub fn estimate(&self, kind: Kind) -> Millis {
        let (kept, version) = (&self.estimates[kind.index()], self.run_times.version(kind));
        let current = kept.get().filter(|&(made_at, _)| made_at == version);
        let estimate = current.map_or_else(|| self.run_times.likeliest(kind), |(_, time)| time);
        kept.set(Some((version, estimate)));
        estimate
    }
}
