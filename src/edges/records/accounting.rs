//! Joins the rows of a scheduler's accounting log into jobs.
//!
//! Logs from Slurm, PBS, LSF and Grid Engine all pass through this module, so repeated rows, reruns
//! and suspensions are treated the same way for each. The format-specific readers supply only the
//! times of each row.

use rustc_hash::{FxHashMap, FxHashSet};

use super::job_rows::{JobRow, NOT_ENDED};
use super::job_state::JobState;
use super::job_times::ROUNDING;
use super::same_id::groups_of;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::workload::time::{HOUR, MINUTE, Millis, SECOND, round_millis};
use crate::core::workload::{Names, RecordedEnd, Request, Trace};
use crate::edges::table::cell::{duration, is_cut};
use crate::edges::table::{ReadSummary, Row, Table};

/// The result of joining rows into jobs. Until [`Accounting::finish`] is called, a job's position
/// in the trace equals its row.
#[derive(Default)]
pub struct Joined {
    /// For each row that is not a separate job, the reason why it is dropped.
    pub gone: Vec<Option<&'static str>>,
    /// The rows of each heterogeneous job, keyed by its first row.
    pub components: FxHashMap<usize, Vec<usize>>,
    /// For each job that was joined from several pieces, the job's row and the row of its last
    /// piece.
    pub last_pieces: Vec<(usize, usize)>,
    suspended: usize,
    resized: usize,
}

impl Joined {
    /// Returns the result in which every row is a separate job.
    pub fn none(rows: usize) -> Self {
        Self {
            gone: vec![None; rows],
            ..Self::default()
        }
    }

    /// Removes the dropped rows from the trace, and counts them in the summary.
    pub fn remove_from(&self, trace: &mut Trace, read: &mut ReadSummary) {
        trace.requests.retain(|job| {
            let Some(reason) = self.gone[job.row as usize] else {
                return true;
            };
            read.drop_jobs(reason, usize::from(!job.is_background));
            false
        });
    }
}

/// Collects facts about each row while a log is read, and joins the rows afterwards.
pub struct Accounting {
    /// The column that states for how long a job was suspended.
    suspended: Option<usize>,
    /// For each job, the time from start to end minus the run time. Slurm counts a prologue as run
    /// time, so this is kept only for the other schedulers.
    gaps: Option<Vec<Millis>>,
    /// The rows that a filter excludes, but that were read because the filter keeps another row of
    /// the same job.
    filtered_out: FxHashSet<usize>,
    has_zone: bool,
    cluster: Option<usize>,
    cluster_names: Names,
    /// Each job's cluster, if the dump has that column.
    clusters: Vec<u32>,
    resizing: FxHashSet<usize>,
    /// The rows whose attempt is known to have ended, even if the next attempt starts immediately.
    requeued: FxHashSet<usize>,
    /// Whether one attempt can span several rows, which happens only in Slurm's logs.
    has_pieces: bool,
    /// The rows of jobs that were still running.
    running: FxHashSet<usize>,
    /// Jobs that did not hold their tokens from start to end.
    pub unsteady: FxHashSet<u32>,

    /// The number of jobs whose times suggest a change of summer time in an unknown time zone.
    off_by_an_hour: usize,
}

impl Accounting {
    pub fn new(table: &Table) -> Self {
        Self {
            suspended: table.position("Suspended").ok(),
            gaps: (!table.format().is_slurms()).then(Vec::new),
            filtered_out: FxHashSet::default(),
            has_zone: table.zone().is_some(),
            cluster: table.position("Cluster").ok(),
            cluster_names: Names::default(),
            clusters: Vec::new(),
            resizing: FxHashSet::default(),
            requeued: FxHashSet::default(),
            has_pieces: table.format().is_slurms(),
            running: FxHashSet::default(),
            unsteady: FxHashSet::default(),

            off_by_an_hour: 0,
        }
    }

    /// Marks this job to be dropped, unless it is joined with a row that the filters keep.
    pub fn filter_out(&mut self, job: usize) {
        self.filtered_out.insert(job);
    }

    /// Records the facts of the row that became `job`, and returns how long the job was suspended.
    pub fn add(
        &mut self,
        job: usize,
        row: &Row,
        JobRow {
            times,
            state,
            unfinished,
            ..
        }: &JobRow,
    ) -> Millis {
        self.running
            .extend((*unfinished == Some(NOT_ENDED)).then_some(job));
        self.clusters.extend(
            self.cluster
                .map(|at| self.cluster_names.intern(row.cell(at))),
        );
        if *state == JobState::Requeued {
            self.requeued.insert(job);
        }
        if *state == JobState::Resizing {
            self.resizing.insert(job);
        }
        if let Some(gaps) = &mut self.gaps {
            gaps.push(times.gap().unwrap_or(0).clamp(0, limits::RUN_TIME));
            return 0;
        }
        let stated = self
            .suspended
            .and_then(|at| duration::slurm(row.cell(at)).filter(|_| row.cell(at).contains(':')));
        let is_clock_change = times.clocks[0]
            && !self.has_zone
            && times
                .gap()
                .is_some_and(|gap| gap.abs_diff(0) == HOUR as u64);
        let paused = match stated.map(round_millis) {
            Some(stated) if stated > 0 => stated,
            _ if is_clock_change => {
                self.off_by_an_hour += 1;
                0
            }
            _ => times.gap().filter(|&gap| gap > ROUNDING).unwrap_or(0),
        };
        if paused > 0 {
            self.unsteady.insert(job as u32);
        }
        paused.min(limits::RUN_TIME)
    }

    /// Marks jobs as suspended if their gap is much longer than the median gap. The median gap is
    /// assumed to be the time for the prologue and epilogue.
    fn find_suspensions(&mut self, trace: &mut Trace) {
        let Some(gaps) = self.gaps.take().filter(|gaps| !gaps.is_empty()) else {
            return;
        };
        let usual = *gaps.clone().select_nth_unstable((gaps.len() - 1) / 2).1;
        // The upper bound matters if most jobs were suspended, because the median is then not a
        // prologue.
        let longest_prologue = (2 * usual + MINUTE).min(10 * MINUTE);
        for (gap, job) in gaps
            .into_iter()
            .zip(0..)
            .filter(|&(gap, _)| gap > longest_prologue)
        {
            trace.recorded_ends.entry(job).or_default().paused = gap;
            self.unsteady.insert(job);
        }
    }

    /// Finds the rows that belong together, and makes the first of them the job.
    pub fn join(&mut self, trace: &mut Trace, read: &mut ReadSummary) -> Joined {
        self.find_suspensions(trace);
        let mut joined = Joined {
            suspended: self.unsteady.len(),
            ..Joined::none(trace.requests.len())
        };
        self.join_pieces(trace, &mut joined, read);
        for &job in &self.filtered_out {
            joined.gone[job].get_or_insert("filtered_out");
        }
        joined
    }

    /// Removes the dropped rows from the trace, and warns about suspended, resized and
    /// heterogeneous jobs.
    pub fn finish(
        &self,
        trace: &mut Trace,
        joined: &Joined,
        is_site: bool,
        read: &mut ReadSummary,
    ) -> Result<()> {
        if self.off_by_an_hour > 0 {
            let problem = format!(
                "{} jobs have Start and End an hour off their Elapsed, as across a change of \
                 summer time, so waits would be an hour off too; pass --timezone with the site's \
                 zone, such as Europe/Berlin",
                self.off_by_an_hour
            );
            return Err(Error::in_file(&read.file, problem));
        }
        let suspended = joined.suspended;
        let resized = joined.resized;
        let components: usize = joined.components.values().map(|rows| rows.len() - 1).sum();
        joined.remove_from(trace, read);
        trace.requests.retain(|job| is_site || !job.is_background);
        let findings = [
            (
                suspended,
                format!(
                    "jobs were suspended; {}",
                    if is_site {
                        "they keep their nodes meanwhile"
                    } else {
                        "a replay runs them without a break, and they are left out of the recorded \
                         peak use"
                    }
                ),
            ),
            (
                resized,
                "jobs were resized; each is one job at its first size, and is left out of the \
                 recorded peak use"
                    .into(),
            ),
            (
                components,
                "rows are further components of heterogeneous jobs; each such job counts once, \
                 with all that they hold"
                    .into(),
            ),
        ];
        findings
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .for_each(|(count, what)| read.warn(format!("{count} {what}")));
        Ok(())
    }

    fn cluster(&self, job: usize) -> u32 {
        self.clusters.get(job).copied().unwrap_or(0)
    }

    /// Joins the rows that share a job id. Each such row is one of three things:
    ///
    /// - a duplicate of another row, for example where two dumps overlap;
    /// - a piece that continues the previous row, for example after a resize or under `sacct -T`;
    /// - otherwise, a new attempt of a requeued job, which stays a separate job.
    fn join_pieces(
        &mut self,
        trace: &mut Trace,
        Joined {
            gone,
            last_pieces,
            resized,
            ..
        }: &mut Joined,
        read: &mut ReadSummary,
    ) {
        let key = |job| {
            Some((
                trace.ids.get(job),
                self.cluster(job),
                trace.requests[job].user,
            ))
            .filter(|(id, ..)| !is_cut(id))
        };
        for mut rows in groups_of(gone.len(), key) {
            let start = |job: usize| {
                trace
                    .recorded_waits
                    .get(job)
                    .filter(|&&wait| wait >= 0)
                    .map(|wait| trace.requests[job].submit + wait)
            };
            let facts = |job: usize| {
                let request = &trace.requests[job];
                (
                    start(job).unwrap_or(request.submit),
                    trace.runtimes[job],
                    request.submit,
                    request.tokens,
                    request.user,
                )
            };
            rows.sort_by_key(|&job| {
                (
                    facts(job),
                    !self.running.contains(&job),
                    self.filtered_out.contains(&job),
                )
            });
            for pair in rows
                .windows(2)
                .filter(|pair| facts(pair[0]) == facts(pair[1]))
            {
                let dropped = if self.running.contains(&pair[0]) {
                    pair[0]
                } else {
                    pair[1]
                };
                gone[dropped] = Some("repeated_job");
            }
            let paused = |job: usize| {
                trace
                    .recorded_ends
                    .get(&(job as u32))
                    .map_or(0, |end| end.paused)
            };
            let stretch = |&job: &usize| {
                Some((
                    job,
                    start(job)?,
                    start(job)? + trace.runtimes[job] + paused(job),
                ))
            };
            // Each stretch is a row with its start and end time.
            let stretches: Vec<(usize, Millis, Millis)> = rows
                .iter()
                .filter(|&&job| gone[job].is_none())
                .filter_map(stretch)
                .collect();
            // Accounting periods often end at 23:59:59 and continue at midnight, so a piece may
            // start one second after the previous one ends.
            let continues = |before: &(usize, Millis, Millis), next: &(usize, Millis, Millis)| {
                let (row, _, end) = *before;
                let (_, next_start, _) = *next;
                let may_continue = self.has_pieces && !self.requeued.contains(&row);
                let overlaps = next_start < end - ROUNDING;
                self.resizing.contains(&row)
                    || overlaps
                    || (may_continue && next_start <= end + SECOND)
            };
            for pieces in stretches
                .chunk_by(continues)
                .filter(|pieces| pieces.len() > 1)
            {
                // An unfinished row has already been counted as skipped, so the first finished row
                // represents the job.
                let (first, last) = (pieces[0].0, pieces[pieces.len() - 1].0);
                let job = pieces
                    .iter()
                    .map(|piece| piece.0)
                    .find(|&row| !trace.requests[row].is_background)
                    .unwrap_or(first);
                let (mut runtime, mut end, mut covered_until) =
                    (0, RecordedEnd::default(), Millis::MIN);
                for &(piece, from, until) in pieces {
                    let piece_end = trace
                        .recorded_ends
                        .remove(&(piece as u32))
                        .unwrap_or_default();
                    runtime += (trace.runtimes[piece] - (covered_until.max(from) - from)).max(0);
                    end.paused = (end.paused + piece_end.paused).min(limits::RUN_TIME);
                    end.is_timed_out = piece_end.is_timed_out;
                    covered_until = covered_until.max(until);
                    gone[piece] = (piece != job).then_some("part_of_job");
                }
                if pieces
                    .iter()
                    .any(|piece| !self.filtered_out.contains(&piece.0))
                {
                    self.filtered_out.remove(&job);
                }
                if pieces
                    .iter()
                    .any(|piece| trace.requests[piece.0].tokens != trace.requests[first].tokens)
                {
                    *resized += 1;
                    self.unsteady.insert(job as u32);
                }
                let is_background =
                    trace.requests[job].is_background || self.running.contains(&last);
                read.drop_jobs(
                    NOT_ENDED,
                    usize::from(is_background != trace.requests[job].is_background),
                );
                trace.requests[job] = Request {
                    row: job as u32,
                    is_background,
                    ..trace.requests[first]
                };
                (trace.runtimes[job], trace.recorded_waits[job]) =
                    (runtime.min(limits::RUN_TIME), trace.recorded_waits[first]);
                trace.recorded_ends.insert(job as u32, end);
                last_pieces.push((job, last));
            }
            // Some schedulers give a rerun the original submission time. The rerun really joined
            // the queue when the previous attempt ended.
            for pair in stretches
                .windows(2)
                .filter(|pair| !continues(&pair[0], &pair[1]))
            {
                let ((_, _, ended), (rerun, started, _)) = (pair[0], pair[1]);
                if trace.requests[rerun].submit < ended - ROUNDING {
                    (trace.requests[rerun].submit, trace.recorded_waits[rerun]) =
                        (ended, started - ended);
                }
            }
        }
    }

    /// Merges the components `7+0`, `7+1`, ... of a heterogeneous job into one job, because they
    /// start together or not at all.
    pub fn join_components(
        &self,
        trace: &mut Trace,
        Joined {
            gone, components, ..
        }: &mut Joined,
    ) {
        let key = |job: usize| {
            let (leader, _) = trace
                .ids
                .get(job)
                .split_once('+')
                .filter(|(_, offset)| gone[job].is_none() && offset.parse::<u32>().is_ok())?;
            Some((leader, self.cluster(job)))
        };
        let start =
            |job: usize| trace.requests[job].submit + trace.recorded_waits.get(job).unwrap_or(&0);
        let mut attempts = Vec::new();
        for mut rows in groups_of(gone.len(), key) {
            rows.sort_by_key(|&job| start(job));
            attempts.extend(
                rows.chunk_by(|&a, &b| start(b) - start(a) <= ROUNDING)
                    .filter(|rows| rows.len() > 1)
                    .map(<[usize]>::to_vec),
            );
        }
        for mut rows in attempts {
            rows.sort_unstable();
            for &component in &rows[1..] {
                let (other, first) = (trace.requests[component], &mut trace.requests[rows[0]]);
                (first.tokens, first.limit) = (
                    first.tokens.saturating_add(other.tokens),
                    first.limit.max(other.limit),
                );
                trace.runtimes[rows[0]] = trace.runtimes[rows[0]].max(trace.runtimes[component]);
                gone[component] = Some("part_of_job");
            }
            components.insert(rows[0], rows);
        }
    }
}
