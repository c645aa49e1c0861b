//! This module finds the job dependencies and array throttles of a log, so that a replay can move a
//! dependent job along with its parents. Links that no submit line states are inferred from the
//! times at which jobs became eligible.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::recorded_stay;
use crate::core::spec::{Dependency, JobLog, Parent, Stage};
use crate::core::workload::Trace;
use crate::core::workload::peak::peak_use;
use crate::core::workload::site::{Gate, Link, Links, SiteJob};
use crate::core::workload::time::{MINUTE, Millis, SECOND};

/// Slurm makes a job eligible within this time after its parent ends. With a longer time, many jobs
/// that were held for another reason would be matched to a false parent.
const PROMPT_GAP: Millis = 5 * SECOND;
/// If a job became eligible more than this long after its stated parents ended, something else also
/// held it. Slurm's slowest regular pass runs once within this time.
const LONGEST_GAP: Millis = MINUTE + PROMPT_GAP;

/// A job, or all the tasks of an array.
struct Group {
    rows: Vec<usize>,
    user: u32,
    submit: Millis,
    /// The earliest time at which any of the rows became eligible.
    eligible: Millis,
    /// The latest end of the rows, if all of them have ended.
    end: Option<Millis>,
}

struct Finder<'f> {
    log: &'f JobLog,
    trace: &'f Trace,
    jobs: &'f [SiteJob],
    /// The groups, keyed by job id.
    groups: BTreeMap<u32, Group>,
    /// The user, end time and id of each group that has ended, sorted in that order.
    ends: Vec<(u32, Millis, u32)>,
    /// For each user and job name, the rows that the next singleton job has to wait for.
    namesakes: FxHashMap<(u32, u32), Vec<usize>>,
    links: Links,
}

fn end_of(log: &JobLog, trace: &Trace, row: usize) -> Option<Millis> {
    match log.jobs[row].stage {
        Stage::Cancelled(end) => Some(end),
        // The record has whole seconds, but the reader gives a job that ran for no time a length of
        // one millisecond. Rounding down removes that millisecond.
        Stage::Ended => recorded_stay(trace, row).map(|(_, end)| end - end.rem_euclid(SECOND)),
        Stage::Pending | Stage::Running => None,
    }
}

impl<'f> Finder<'f> {
    fn new(log: &'f JobLog, trace: &'f Trace, jobs: &'f [SiteJob]) -> Self {
        let mut groups = BTreeMap::<u32, Group>::new();
        for row in (0..jobs.len()).filter(|&row| log.jobs[row].is_job && jobs[row].number.0 > 0) {
            let (request, end) = (&trace.requests[row], end_of(log, trace, row));
            let submit = request.submit - jobs[row].held_for;
            let group = groups.entry(jobs[row].number.0).or_insert(Group {
                rows: Vec::new(),
                user: request.user,
                submit,
                eligible: request.submit,
                end,
            });
            // Slurm reuses ids after its counter wraps around. Only the first use of an id is
            // linked.
            if request.user == group.user && (group.rows.is_empty() || jobs[row].array > 0) {
                group.rows.push(row);
                (group.submit, group.eligible) =
                    (group.submit.min(submit), group.eligible.min(request.submit));
                group.end = group.end.zip(end).map(|(last, row_end)| last.max(row_end));
            }
        }
        groups
            .values_mut()
            .for_each(|group| group.rows.sort_by_key(|&row| jobs[row].number.1));
        let mut ends = Vec::from_iter(
            groups
                .iter()
                .filter_map(|(&id, group)| Some((group.user, group.end?, id))),
        );
        ends.sort_unstable();
        Self {
            log,
            trace,
            jobs,
            groups,
            ends,
            namesakes: FxHashMap::default(),
            links: Links::default(),
        }
    }

    fn eligible(&self, row: usize) -> Millis {
        self.trace.requests[row].submit
    }

    /// Returns the array's throttle, and whether the log stated it. A stated throttle is raised if
    /// the record shows more tasks running at once.
    fn throttle(&self, group: &Group, may_infer: bool) -> Option<(u64, bool)> {
        let array = Some(self.jobs[group.rows[0]].array).filter(|&array| array > 0)?;
        let stays = group
            .rows
            .iter()
            .filter_map(|&row| recorded_stay(self.trace, row));
        let most = peak_use(
            stays
                .flat_map(|(from, until)| [(from, 1), (until, -1)])
                .collect(),
        );
        if let Some(&stated) = self.log.dump_end.throttles.get(&array) {
            return Some((stated.max(most), true));
        }
        let mut ends = Vec::from_iter(
            group
                .rows
                .iter()
                .filter_map(|&row| end_of(self.log, self.trace, row)),
        );
        ends.sort_unstable();
        let follows_an_end = |time: Millis| {
            ends[..ends.partition_point(|&end| end <= time)]
                .last()
                .is_some_and(|&end| time - end <= PROMPT_GAP)
        };
        let later = group
            .rows
            .iter()
            .map(|&row| self.eligible(row))
            .filter(|&time| time > group.eligible);
        let is_inferred =
            may_infer && most > 0 && later.filter(|&time| follows_an_end(time)).count() >= 2;
        is_inferred.then_some((most, false))
    }

    /// Returns the rows that `parent` refers to, for the dependent job with this `id` and `row`.
    fn rows_of(&self, parent: Parent, id: u32, row: usize) -> &[usize] {
        let request = &self.trace.requests[row];
        let (parent_id, task) = match parent {
            Parent::Job(job) => (job, None),
            Parent::Task(job, task) => (job, Some(task)),
            Parent::SameTask(job) => (job, Some(self.jobs[row].number.1)),
            Parent::Namesake => {
                return self
                    .namesakes
                    .get(&(request.user, request.name))
                    .map_or(&[], Vec::as_slice);
            }
        };
        let rows = self
            .groups
            .get(&parent_id)
            .filter(|_| parent_id < id)
            .map_or(&[][..], |group| &group.rows);
        let found = task.and_then(|task| {
            rows.binary_search_by_key(&task, |&row| self.jobs[row].number.1)
                .ok()
        });
        found.map_or(rows, |at| &rows[at..=at])
    }

    /// Returns the gate of a stated dependency, and the gap from its opening until the job became
    /// eligible. Returns `None` if the record shows that the job was eligible before the dependency
    /// was met.
    fn stated(
        &self,
        dependency: &Dependency,
        id: u32,
        row: usize,
        eligible: Millis,
    ) -> Option<(Gate, Millis)> {
        let terms = dependency
            .parents
            .iter()
            .map(|&parent| self.rows_of(parent, id, row))
            .filter(|rows| !rows.is_empty());
        let last_end = |rows: &[usize]| {
            rows.iter()
                .map(|&row| end_of(self.log, self.trace, row).unwrap_or(Millis::MAX))
                .max()
        };
        let mut parents = if dependency.needs_any {
            // Any one term is enough, so the term that was met first in the record stands for them
            // all.
            terms.min_by_key(|rows| last_end(rows))?.to_vec()
        } else {
            terms.flatten().copied().collect()
        };
        parents.sort_unstable();
        parents.dedup();
        let met = last_end(&parents)?.max(self.groups[&id].submit);
        let gap = eligible.saturating_sub(met);
        (gap >= 0).then(|| (parents.into_iter().map(|row| row as u32).collect(), gap))
    }

    /// Infers the parent of a held job: an older job of the same user that ended just before this
    /// one became eligible. Returns the gate and the gap, as `stated` does.
    fn inferred(&self, id: u32, group: &Group) -> Option<(Gate, Millis)> {
        let job = &self.log.jobs[group.rows[0]];
        let is_reserved = !self.log.asked[job.asked as usize].reservation.is_empty();
        if group.eligible - group.submit <= PROMPT_GAP || job.was_held_on_purpose || is_reserved {
            return None;
        }
        let from = |time: Millis| {
            self.ends
                .partition_point(|&(user, end, _)| (user, end) < (group.user, time))
        };
        let candidates = &self.ends[from(group.eligible - PROMPT_GAP)..from(group.eligible + 1)];
        let &(_, end, parent) = candidates
            .iter()
            .filter(|&&(.., other)| other < id)
            .max_by_key(|&&(.., other)| other)?;
        Some((
            self.groups[&parent]
                .rows
                .iter()
                .map(|&row| row as u32)
                .collect(),
            group.eligible - end,
        ))
    }

    fn add_gate(&mut self, (gate, gap): (Gate, Millis)) -> (u32, Millis) {
        self.links.gates.push(gate);
        (self.links.gates.len() as u32 - 1, gap)
    }

    /// Links the jobs of one group. Returns one entry for its dependency and one for its throttle:
    /// `None` if there is none, and otherwise whether it was stated rather than inferred.
    fn link(&mut self, id: u32) -> [Option<bool>; 2] {
        let group = &self.groups[&id];
        let (rows, eligible) = (group.rows.clone(), group.eligible);
        let dependency = self.log.dependencies.get(&rows[0]);
        let has_parent = |test: fn(&Parent) -> bool| {
            dependency.filter(|dependency| dependency.parents.iter().any(test))
        };
        let by_task = has_parent(|parent| matches!(parent, Parent::SameTask(_)));
        let throttle = self.throttle(group, by_task.is_none());
        let stated = dependency
            .and_then(|dependency| self.stated(dependency, id, rows[0], eligible))
            .filter(|(_, gap)| *gap <= LONGEST_GAP);
        let is_stated = stated.is_some() || by_task.is_some();
        let is_singleton =
            stated.is_some() && has_parent(|parent| *parent == Parent::Namesake).is_some();
        let shared = stated
            .or_else(|| self.inferred(id, group))
            .filter(|_| by_task.is_none())
            .map(|gate| self.add_gate(gate));
        let mut has_gate = false;
        for &row in &rows {
            let early = self.eligible(row) - eligible;
            let link = match (by_task, throttle) {
                (Some(dependency), _) => {
                    let task_gate = self
                        .stated(dependency, id, row, self.eligible(row))
                        .and_then(|(gate, gap)| match throttle {
                            // The rest of the gap was spent under the throttle.
                            Some(_) => Some((gate, 0)),
                            None => (gap <= LONGEST_GAP).then_some((gate, gap)),
                        });
                    Link {
                        gate: task_gate.map(|gate| self.add_gate(gate)),
                        early: 0,
                    }
                }
                (None, Some(_)) => Link {
                    gate: shared,
                    early,
                },
                (None, None) => Link {
                    gate: shared.filter(|_| early <= PROMPT_GAP),
                    early: 0,
                },
            };
            has_gate |= link.gate.is_some();
            if link.gate.is_some() || link.early > 0 {
                self.links.of_row.insert(row as u32, link);
            }
        }
        self.links
            .throttles
            .extend(throttle.map(|(most, _)| (self.jobs[rows[0]].array, most)));
        let request = &self.trace.requests[rows[0]];
        let namesakes = self
            .namesakes
            .entry((request.user, request.name))
            .or_default();
        // A singleton job ends after all its earlier namesakes, so later jobs need only wait for
        // it.
        if is_singleton {
            namesakes.clear();
        }
        namesakes.extend(rows);
        [
            has_gate.then_some(is_stated),
            throttle.map(|(_, is_stated)| is_stated),
        ]
    }

    /// Gives the same pipeline number to all jobs that dependencies connect, directly or
    /// indirectly.
    fn number_pipelines(&mut self) {
        // This is a union-find structure over job ids, in which the smallest id leads its set.
        let mut leaders = FxHashMap::<u32, u32>::default();
        let leader = |leaders: &mut FxHashMap<u32, u32>, mut id: u32| loop {
            let above = *leaders.entry(id).or_insert(id);
            if above == id {
                return id;
            }
            let next = leaders[&above];
            leaders.insert(id, next);
            id = next;
        };
        let mut is_joined = vec![false; self.links.gates.len()];
        for (&row, link) in &self.links.of_row {
            let Some((gate, _)) = link
                .gate
                .filter(|&(gate, _)| !std::mem::replace(&mut is_joined[gate as usize], true))
            else {
                continue;
            };
            for &parent in &self.links.gates[gate as usize] {
                let [child_leader, parent_leader] =
                    [row, parent].map(|row| leader(&mut leaders, self.jobs[row as usize].number.0));
                leaders.insert(
                    child_leader.max(parent_leader),
                    child_leader.min(parent_leader),
                );
            }
        }
        for id in Vec::from_iter(leaders.keys().copied()) {
            let pipeline = leader(&mut leaders, id);
            self.links.pipelines.extend(
                self.groups[&id]
                    .rows
                    .iter()
                    .map(|&row| (row as u32, pipeline)),
            );
        }
    }
}

/// Returns the links of a log, with notes that tell the user where they come from.
pub fn find(log: &JobLog, trace: &Trace, jobs: &[SiteJob]) -> (Links, Vec<String>) {
    let was_held = |row: &usize| log.jobs[*row].is_job && jobs[*row].held_for > 0;
    let states_any = !log.dependencies.is_empty() || !log.dump_end.throttles.is_empty();
    if !states_any && !(0..jobs.len()).any(|row| was_held(&row)) {
        return Default::default();
    }
    let mut finder = Finder::new(log, trace, jobs);
    // This counts dependencies and then throttles, each as [inferred, stated].
    let mut counts = [[0; 2]; 2];
    for id in Vec::from_iter(finder.groups.keys().copied()) {
        for (count, found) in counts.iter_mut().zip(finder.link(id)) {
            if let Some(is_stated) = found {
                count[usize::from(is_stated)] += 1;
            }
        }
    }
    finder.number_pipelines();

    let told = ["dependencies", "array throttles"]
        .into_iter()
        .zip(counts)
        .filter(|(_, count)| *count != [0; 2]);
    let mut notes = Vec::from_iter(told.map(|(what, [inferred, known])| {
        format!(
            "The {what} move with the schedule: {known} are known, and {inferred} are inferred."
        )
    }));
    let is_fixed = |&row: &usize| {
        jobs[row].held_for > MINUTE
            && !trace.requests[row].is_background
            && !finder.links.of_row.contains_key(&(row as u32))
    };
    let fixed = (0..jobs.len()).filter(was_held).filter(is_fixed).count();
    notes.extend((fixed > 0).then(|| {
        format!(
            "{fixed} jobs were first held, as by a begin time. Under every policy they join the \
         queue when they really did."
        )
    }));
    (finder.links, notes)
}
