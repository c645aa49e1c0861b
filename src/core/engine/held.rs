//! The jobs whose arrival depends on the schedule, such as those with a dependency.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::job::JobId;
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// A job at a gate. It arrives a `gap` after the gate opens, or after its submission if that is
/// later.
struct Dependent {
    job: JobId,
    submitted: Millis,
    gap: Millis,
}

#[derive(Default)]
struct Gates {
    held: FxHashSet<JobId>,
    /// For each gate, how many jobs it waits for and who follows then.
    gates: FxHashMap<u32, (usize, Vec<Dependent>)>,
    /// The gates that wait for each job.
    of_parent: FxHashMap<JobId, Vec<u32>>,
}

#[derive(Clone, Default)]
pub struct Held {
    gates: Arc<Gates>,
    /// For each gate that is not open yet, how many of its jobs have ended.
    ended: FxHashMap<u32, usize>,
    due: BinaryHeap<Reverse<(Millis, JobId)>>,
}

impl Held {
    /// A job whose parents are not in the workload arrives as it did in the record.
    pub fn of(workload: &Workload) -> Self {
        let site = workload
            .catalog
            .site
            .as_ref()
            .filter(|site| !site.links.of_row.is_empty());
        let (Some(site), Some(first)) = (site, workload.requests.first()) else {
            return Self::default();
        };
        // A trial's copies of a job share its row, and are bystanders.
        let mut ids = FxHashMap::default();
        for (request, id) in workload.requests.iter().zip((0..).map(JobId)) {
            let known = ids.entry(request.row).or_insert(id);
            *known = if request.is_background { *known } else { id };
        }
        let (mut all, mut due) = (Gates::default(), BinaryHeap::new());
        for (row, &job) in &ids {
            let Some(link) = site.links.of_row.get(row) else {
                continue;
            };
            let request = &workload.requests[job.index()];
            let recorded = request.submit - link.early;
            let gate = link
                .gate
                .filter(|_| workload.opens.is_none_or(|opens| recorded >= opens))
                .and_then(|(gate, gap)| {
                    let (needed, dependents) = all.gates.entry(gate).or_insert_with(|| {
                        let parents = site.links.gates[gate as usize]
                            .iter()
                            .filter_map(|row| ids.get(row));
                        (
                            parents
                                .map(|&parent| all.of_parent.entry(parent).or_default().push(gate))
                                .count(),
                            Vec::new(),
                        )
                    });
                    let submitted = request.submit - site.job(request).held_for;
                    (*needed > 0).then(|| {
                        dependents.push(Dependent {
                            job,
                            submitted,
                            gap,
                        })
                    })
                });
            if gate.is_none() && link.early > 0 {
                due.push(Reverse((
                    if workload.opens.is_some() {
                        recorded
                    } else {
                        recorded.max(first.submit)
                    },
                    job,
                )));
            }
            all.held
                .extend((gate.is_some() || link.early > 0).then_some(job));
        }
        Self {
            gates: Arc::new(all),
            ended: FxHashMap::default(),
            due,
        }
    }

    /// Whether the job arrives through this, and not in its turn.
    #[inline]
    pub fn has(&self, job: JobId) -> bool {
        !self.gates.held.is_empty() && self.gates.held.contains(&job)
    }

    /// The job has ended, or will never run.
    #[inline]
    pub fn note_end(&mut self, job: JobId, now: Millis) {
        if self.gates.of_parent.is_empty() {
            return;
        }
        for gate in self.gates.of_parent.get(&job).into_iter().flatten() {
            let ((needed, dependents), ended) = (
                &self.gates.gates[gate],
                self.ended.entry(*gate).or_default(),
            );
            *ended += 1;
            if ended == needed {
                self.ended.remove(gate);
                self.due.extend(
                    dependents
                        .iter()
                        .map(|own| Reverse((now.max(own.submitted) + own.gap, own.job))),
                );
            }
        }
    }

    #[inline]
    pub fn next_arrival(&self) -> Option<Millis> {
        self.due.peek().map(|&Reverse((time, _))| time)
    }

    /// The next job that has arrived by now, and when it did.
    #[inline]
    pub fn take_due(&mut self, now: Millis) -> Option<(Millis, JobId)> {
        self.next_arrival().filter(|&time| time <= now)?;
        self.due.pop().map(|Reverse(due)| due)
    }
}
