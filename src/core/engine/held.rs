//! Holds back the jobs whose arrival time depends on the schedule, such as jobs with a dependency.
//! A *gate* is a set of parent jobs, and it opens when all of them have ended. The event loop
//! reports each end here and collects the jobs that become due.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::job::JobId;
use crate::core::workload::Workload;
use crate::core::workload::time::Millis;

/// A job that waits at a gate. It arrives `gap` after the later of its submission and the opening
/// of the gate.
struct Dependent {
    job: JobId,
    submitted: Millis,
    gap: Millis,
}

#[derive(Default)]
struct Gates {
    held: FxHashSet<JobId>,
    /// For each gate, the number of its parent jobs and the jobs that wait at it.
    gates: FxHashMap<u32, (usize, Vec<Dependent>)>,
    /// For each parent job, the gates that wait for it to end.
    of_parent: FxHashMap<JobId, Vec<u32>>,
}

#[derive(Clone, Default)]
pub struct Held {
    gates: Arc<Gates>,
    /// For each gate that is not open yet, how many of its parent jobs have ended.
    ended: FxHashMap<u32, usize>,
    due: BinaryHeap<Reverse<(Millis, JobId)>>,
}

impl Held {
    /// Builds the gates of a workload. A job whose parents are not in the workload arrives as it
    /// did in the record.
    pub fn of(workload: &Workload) -> Self {
        let site = workload
            .catalog
            .site
            .as_ref()
            .filter(|site| !site.links.of_row.is_empty());
        let (Some(site), Some(first)) = (site, workload.requests.first()) else {
            return Self::default();
        };
        // A trial's copies of a job share its row. They are background jobs, and the row refers to
        // the original.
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
                        let parent_rows = site.links.gates[gate as usize].iter();
                        let mut parent_count = 0;
                        for &parent in parent_rows.filter_map(|row| ids.get(row)) {
                            all.of_parent.entry(parent).or_default().push(gate);
                            parent_count += 1;
                        }
                        (parent_count, Vec::new())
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
                let arrival = if workload.opens.is_some() {
                    recorded
                } else {
                    recorded.max(first.submit)
                };
                due.push(Reverse((arrival, job)));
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

    /// Whether the job's arrival time is decided here, in place of the submission time in its
    /// request.
    #[inline]
    pub fn has(&self, job: JobId) -> bool {
        !self.gates.held.is_empty() && self.gates.held.contains(&job)
    }

    /// Records that the job has ended or will never run, and opens each gate that was waiting only
    /// for this job.
    #[inline]
    pub fn note_end(&mut self, job: JobId, now: Millis) {
        if self.gates.of_parent.is_empty() {
            return;
        }
        for gate in self.gates.of_parent.get(&job).into_iter().flatten() {
            let (needed, dependents) = &self.gates.gates[gate];
            let ended = self.ended.entry(*gate).or_default();
            *ended += 1;
            if ended == needed {
                self.ended.remove(gate);
                self.due.extend(dependents.iter().map(|dependent| {
                    Reverse((now.max(dependent.submitted) + dependent.gap, dependent.job))
                }));
            }
        }
    }

    #[inline]
    pub fn next_arrival(&self) -> Option<Millis> {
        self.due.peek().map(|&Reverse((time, _))| time)
    }

    /// Removes the next job that has arrived by `now`, and returns its arrival time and id.
    #[inline]
    pub fn take_due(&mut self, now: Millis) -> Option<(Millis, JobId)> {
        self.next_arrival().filter(|&time| time <= now)?;
        self.due.pop().map(|Reverse(due)| due)
    }
}
