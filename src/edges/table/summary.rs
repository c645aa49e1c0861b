//! Summarizes what was read from a file. Every row is counted as used, or as skipped for a stated
//! reason. The summary also collects the warnings and notes to show to the user.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Field;
use crate::core::workload::{Trace, Window};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct ReadSummary {
    #[serde(skip)]
    pub file: String,
    pub rows: usize,
    pub jobs: usize,
    pub skipped: BTreeMap<&'static str, usize>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// Information for the user that does not suggest a problem.
    #[serde(skip)]
    pub notes: Vec<String>,
    /// The fields in which a fixed-width column has truncated some cell.
    #[serde(skip)]
    pub cut_fields: Vec<Field>,
}

impl ReadSummary {
    pub fn skip_row(&mut self, reason: &'static str) {
        self.rows += 1;
        *self.skipped.entry(reason).or_default() += 1;
    }

    /// Counts jobs as skipped that were first counted as used.
    pub fn drop_jobs(&mut self, reason: &'static str, count: usize) {
        if count > 0 {
            self.jobs -= count;
            *self.skipped.entry(reason).or_default() += count;
        }
    }

    /// Returns a copy in which only the jobs that `window` measures count as used.
    pub fn within(&self, trace: &Trace, window: &Window) -> Self {
        let mut summary = self.clone();
        summary.drop_jobs(
            "warm_up",
            trace.count_measured(window.warm_from..window.counted.start),
        );
        summary.drop_jobs(
            "outside_window",
            summary.jobs - trace.count_measured(window.counted.clone()),
        );
        summary
    }

    pub fn warn(&mut self, warning: impl std::fmt::Display) {
        self.warnings.push(format!("{}: {warning}", self.file));
    }

    pub fn note(&mut self, note: impl std::fmt::Display) {
        self.notes.push(format!("{}: {note}", self.file));
    }

    /// Adds the notes and warnings of another input file that accompanies this one.
    pub fn absorb(&mut self, companion: &Self) {
        self.notes
            .extend((!companion.skipped.is_empty()).then(|| companion.sentence()));
        self.notes.extend(companion.notes.iter().cloned());
        self.warnings.extend(companion.warnings.iter().cloned());
    }

    /// Warns if the load is so extreme that a unit or the capacity is probably wrong.
    pub fn warn_of_load(&mut self, load: Option<f64>) {
        if let Some(load) = load.filter(|load| self.jobs > 100 && !(1e-4..1e3).contains(load)) {
            self.warn(format!(
                "the offered load is {load:.1e} of the capacity; check the units of its times \
                 (--unit) and --capacity"
            ));
        }
    }

    pub fn sentence(&self) -> String {
        let reasons: Vec<String> = self
            .skipped
            .iter()
            .map(|(reason, count)| format!("{count} {}", reason.replace('_', " ")))
            .collect();
        let skipped = if reasons.is_empty() {
            "none skipped".into()
        } else {
            format!("skipped: {}", reasons.join(", "))
        };
        format!(
            "Read {} rows from {}: {} used, {skipped}.",
            self.rows, self.file, self.jobs
        )
    }
}
