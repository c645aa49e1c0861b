//! The sink that builds a `Schedule` from the events of a simulation.

use rustc_hash::FxHashMap;

use super::schedule::{Fate, JobRecord, Pause, Schedule, Stint};
use crate::core::engine::{Change, Job, JobId, Sink};
use crate::core::progress::FinishedJobs;
use crate::core::workload::site::{Seat, Share};
use crate::core::workload::time::Millis;

#[derive(Clone)]
pub struct Recorder {
    schedule: Schedule,
    keeps_estimates: bool,
    /// Each paused job's position in the schedule's pauses.
    open_pauses: FxHashMap<JobId, usize>,
    /// On a site, each running job's position in the schedule's stints.
    open_stints: FxHashMap<JobId, usize>,
    finished: FinishedJobs,
}

impl Recorder {
    /// Starts recording into `schedule`, which must have no jobs yet.
    pub fn new(schedule: Schedule, keeps_estimates: bool) -> Self {
        Self {
            schedule,
            keeps_estimates,
            open_pauses: FxHashMap::default(),
            open_stints: FxHashMap::default(),
            finished: FinishedJobs::default(),
        }
    }

    /// Returns the schedule once the simulation is over. A job that has not finished by then counts
    /// as rejected.
    pub fn finish(mut self) -> Schedule {
        self.schedule
            .pauses
            .sort_unstable_by_key(|pause| (pause.job, pause.from));
        self.schedule
            .stints
            .sort_unstable_by_key(|stint| (stint.job, stint.from));
        self.schedule
    }
}

impl Sink for Recorder {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        let Schedule {
            jobs,
            pauses,
            estimates,
            stints,
            moved,
            ..
        } = &mut self.schedule;
        let at = job.id.index();
        if !stints.is_empty() && change != Change::Started {
            self.open_stints
                .remove(&job.id)
                .into_iter()
                .for_each(|stint| stints[stint].until = now);
        }
        match change {
            Change::Submitted => {
                // Dependencies can make jobs arrive out of the order of their ids.
                jobs.resize(jobs.len().max(at + 1), JobRecord::REJECTED);
                if self.keeps_estimates {
                    estimates.resize(jobs.len(), 0);
                    estimates[at] = job.estimate();
                }
                moved.extend((job.moved != 0).then_some((job.id, job.moved)));
            }
            Change::Started if jobs[at].yields == 0 => jobs[at].first_start = now,
            Change::Started => self
                .open_pauses
                .remove(&job.id)
                .into_iter()
                .for_each(|pause| pauses[pause].until = now),
            Change::Yielded { claimant } => {
                jobs[at].yields += 1;
                self.open_pauses.insert(job.id, pauses.len());
                pauses.push(Pause {
                    job: job.id,
                    claimant,
                    from: now,
                    until: now,
                });
            }
            Change::Finished { is_timed_out } => {
                self.finished.add_one();
                (jobs[at].finish, jobs[at].fate) = (now, Fate::of_end(is_timed_out))
            }
            Change::Cancelled => (jobs[at].finish, jobs[at].fate) = (now, Fate::Preempted),
        }
    }

    fn placed(&mut self, job: JobId, since: Millis, seat: Seat, job_shares: &[Share]) {
        let Schedule { stints, shares, .. } = &mut self.schedule;
        self.open_stints.insert(job, stints.len());
        stints.push(Stint {
            job,
            from: since,
            until: since,
            seat,
            shares: shares.len()..shares.len() + job_shares.len(),
        });
        shares.extend(job_shares);
    }
}
