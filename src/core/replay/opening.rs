//! Simulates the time before a window, which is the same for every policy.
//!
//! Until the handover, jobs start as they did under the baseline, or on a site as they did in the
//! record, and the policy only observes. Every policy therefore takes over the same running and
//! waiting jobs, and has learned from the same past.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::{Replay, Schedule, pools};
use crate::core::engine::{Alarm, Change, Decision, Handle, Job, JobId, Scheduler, Sink, State};
use crate::core::error::Result;
use crate::core::policy::{Event, Onlooker, PolicyParts, Rules};
use crate::core::workload::Workload;
use crate::core::workload::site::{Seat, Share};
use crate::core::workload::time::Millis;

/// The baseline's schedule of the jobs before a window.
pub struct Opening {
    baseline: String,
    rules: Rules,
    schedule: Schedule,
    /// With separate pools, `schedule` is unused and each pool that has jobs has an opening here.
    pub(super) pools: Vec<Option<Opening>>,
}

impl Opening {
    /// Runs the baseline up to the handover. Returns `None` if the window has no handover, or if
    /// the record supplies the starts before it.
    pub fn of(baseline: &Replay) -> Result<Option<Self>> {
        let whole = baseline.workload;
        let Some(handover) = whole.handover.filter(|_| !follows_record(&whole)) else {
            return Ok(None);
        };
        let mut opening = Self {
            baseline: baseline.policy.name.clone(),
            rules: baseline.rules,
            schedule: Schedule::default(),
            pools: Vec::new(),
        };
        if whole.catalog.pools.is_empty() {
            // No scheduler sees the future, so leaving out the later jobs changes nothing before
            // the handover.
            let count = whole.requests.partition_point(|job| job.submit < handover);
            let earlier = Workload {
                requests: &whole.requests[..count],
                warmup: count,
                cooldown: 0,
                handover: None,
                shared_clock: Some(whole.clock_origin()),
                ..whole
            };
            opening.schedule = Replay::new(earlier, baseline.policy, baseline.rules).run()?;
        } else {
            pools::each(baseline, |pool, _| {
                Self::of(pool).map(|of_pool| opening.pools.push(of_pool))
            })?;
        }
        Ok(Some(opening))
    }

    /// Whether `replay` is the baseline that made this opening. The baseline needs no handover, and
    /// continues exactly as it would in a replay of the whole trace.
    pub(super) fn is_made_by(&self, replay: &Replay) -> bool {
        self.baseline == replay.policy.name && self.rules == replay.rules
    }
}

pub(super) fn follows_record(workload: &Workload) -> bool {
    workload.catalog.site.is_some() && !workload.recorded_waits.is_empty()
}

/// The source of the starts before the handover. It is the opening if there is one, and otherwise
/// the record.
#[derive(Clone, Copy)]
pub(super) struct Script<'s> {
    pub workload: Workload<'s>,
    pub opening: Option<&'s Opening>,
}

/// One step of a script. The variants are ordered so that, at one instant, yields come before
/// starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Move {
    YieldTo(JobId),
    Start,
}

impl Script<'_> {
    /// The job's starts and yields, with their times. Returns `None` for a job that takes no part
    /// in the replay.
    fn moves(&self, job: usize) -> Option<Vec<(Millis, Move)>> {
        let workload = &self.workload;
        let Some(Opening { schedule, .. }) = self.opening else {
            workload.recorded_end(job)?;
            return Some(Vec::from_iter(
                workload
                    .last_recorded_start(job)
                    .map(|start| (start, Move::Start)),
            ));
        };
        let record = schedule.jobs.get(job)?;
        if !record.ran() {
            let end = workload.recorded_ends.get(&workload.requests[job].row)?;
            return end.left_after.map(|_| Vec::new());
        }
        if workload.catalog.site.is_some() {
            return Some(vec![(schedule.last_start(job), Move::Start)]);
        }
        let pauses = schedule.pauses_of(job).iter();
        let breaks = pauses.flat_map(|pause| {
            [
                (pause.from, Move::YieldTo(pause.claimant)),
                (pause.until, Move::Start),
            ]
        });
        Some(breaks.chain([(record.first_start, Move::Start)]).collect())
    }

    pub fn nodes_of(&self, job: JobId) -> Vec<u32> {
        match self.opening {
            Some(opening) => opening.schedule.nodes_of(&self.workload, job.index()),
            None => self
                .workload
                .recorded_nodes
                .of(&self.workload.requests[job.index()])
                .into(),
        }
    }
}

/// The scheduler before the handover. It follows the script and makes no decisions itself.
pub(super) struct Follower<'s, J> {
    script: Script<'s>,
    pub onlooker: Onlooker<J>,
    handles: FxHashMap<JobId, Handle>,
    due: BinaryHeap<Reverse<(Millis, Move, JobId)>>,
}

impl<'s, J: PolicyParts> Follower<'s, J> {
    pub fn new(script: Script<'s>, policy_parts: J) -> Self {
        Self {
            script,
            onlooker: Onlooker::new(policy_parts),
            handles: FxHashMap::default(),
            due: BinaryHeap::new(),
        }
    }

    fn left(&mut self, event: Event, handle: Handle, state: &State) -> Result<()> {
        self.handles.remove(&state.unestimated(handle).id);
        self.onlooker.observe(event, handle, state)
    }
}

impl<J: PolicyParts> Scheduler for Follower<'_, J> {
    fn submitted(&mut self, handle: Handle, state: &State) -> Result<bool> {
        let job = state.unestimated(handle).id;
        let Some(moves) = self.script.moves(job.index()) else {
            return Ok(false);
        };
        self.handles.insert(job, handle);
        self.due.extend(
            moves
                .into_iter()
                .map(|(time, step)| Reverse((time, step, job))),
        );
        self.onlooker
            .observe(Event::Submitted, handle, state)
            .map(|()| true)
    }

    fn adopted(
        &mut self,
        handle: Handle,
        _: Millis,
        _: &[u32],
        state: &State,
        _: &mut dyn Sink,
    ) -> Result<bool> {
        self.onlooker.observe(Event::Submitted, handle, state)?;
        self.onlooker
            .observe(Event::Started, handle, state)
            .map(|()| true)
    }

    fn withdrawn(&mut self, handle: Handle, state: &State) -> Result<()> {
        self.left(Event::Withdrawn, handle, state)
    }

    fn paused(&mut self, _: Handle, _: &State) {}

    fn finished(&mut self, handle: Handle, state: &State) -> Result<()> {
        self.left(Event::Finished, handle, state)
    }

    fn wake(
        &mut self,
        state: &State,
        decisions: &mut Vec<Decision>,
        _: &mut dyn Sink,
    ) -> Result<Option<Alarm>> {
        self.onlooker.observe_backlog(state);
        while let Some(&Reverse((time, step, job))) = self.due.peek() {
            if time > state.now() {
                return Ok(Some(Alarm::At(time)));
            }
            self.due.pop();
            let Some(&handle) = self.handles.get(&job) else {
                continue;
            };
            let (event, decision) = match step {
                Move::Start => (Event::Started, Decision::Start(handle)),
                Move::YieldTo(claimant) => {
                    let claimant = self.handles[&claimant];
                    (
                        Event::Yielded,
                        Decision::Yield {
                            victim: handle,
                            claimant,
                        },
                    )
                }
            };
            self.onlooker.observe(event, handle, state)?;
            decisions.push(decision);
        }
        Ok(None)
    }
}

/// A sink that forwards job events but no rounds, because those rounds lie before the window.
pub(super) struct WithoutRounds<'s>(pub &'s mut dyn Sink);

impl Sink for WithoutRounds<'_> {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        self.0.changed(change, job, now);
    }

    fn placed(&mut self, job: JobId, since: Millis, seat: Seat, shares: &[Share]) {
        self.0.placed(job, since, seat, shares);
    }
}
