//! The native functions `replay`, `explain` and `compare`. They take policies, which may be Python
//! callables, so they choose between running in parallel and staying on the caller's thread.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;

use super::answer::{Answer, Call};
use super::frames::TableInput;
use super::policy::{Entry, SharedState};
use super::work::{in_parallel, on_this_thread};
use crate::core::error::Result;
use crate::core::policy::Policy;
use crate::edges::output::Memory;
use crate::edges::table::{Source, Table};
use crate::fronts::report::job_columns::JobColumns;
use crate::fronts::report::{json, pages, tables, workbook};
use crate::studies::comparison::Comparison;
use crate::studies::replay::inquiry::ExplainSettings;
use crate::studies::replay::sampling::{SampleSettings, Sampled};
use crate::studies::replay::{Moment, PolicyReader, ReplaySettings, Replays, Run, TraceFile};

/// The policies of one call.
struct Policies {
    entries: Vec<Entry>,
    shared: SharedState,
    calls_python: bool,
}

impl Policies {
    /// Runs `work` in parallel, or on the caller's thread if any policy is a Python callable.
    fn run(
        py: Python,
        entries: Vec<Entry>,
        call: &Call,
        work: impl FnOnce(Self) -> Result<Answer> + Send,
    ) -> PyResult<Answer> {
        let (shared, calls_python) = (
            SharedState::default(),
            entries.iter().any(Entry::calls_python),
        );
        let raised = shared.raised.clone();
        let work = || {
            work(Self {
                entries,
                shared,
                calls_python,
            })
        };
        let mut answer = if calls_python {
            on_this_thread(py, &raised, work)
        } else {
            in_parallel(py, call.threads, work)
        }?;
        answer.raised = raised;
        Ok(answer)
    }

    /// Reads the trace and the policies. The first `apart` policies are not replayed, and are
    /// returned separately. The last value lists the files that the policies were read from.
    fn load(self, trace: &TraceFile, apart: usize) -> Result<(Replays, Vec<Policy>, Vec<Source>)> {
        let mut reader = PolicyReader::new(trace, Path::new(""))?;
        let specs = self
            .entries
            .into_iter()
            .map(|entry| entry.register(&mut reader, &self.shared))
            .collect::<Result<Vec<_>>>()?;
        let (first, replayed) = specs.split_at(apart);
        let first = first
            .iter()
            .map(|spec| reader.resolve(spec))
            .collect::<Result<Vec<_>>>()?;
        let replays = Replays::of_specs(trace, &mut reader, replayed, &first)?;
        if self.calls_python {
            _ = self.shared.ids.set(replays.setup.trace.ids.clone());
        }
        Ok((replays, first, reader.sources))
    }
}

/// Replays the policies on the whole window, as opposed to sampled windows.
fn whole_replays(
    replays: Replays,
    sources: &[Source],
    checks: bool,
    call: &Call,
) -> Result<Answer> {
    let (runs, fidelity) = replays.compare()?;
    if checks {
        replays.check(&runs)?;
    }
    let json = json::replay(&replays.setup, &runs, fidelity.as_ref());
    let all = Arc::new((replays, runs));
    let [for_page, for_table, for_sheets] = [(); 3].map(|()| all.clone());
    let document = move |has_page: bool| {
        let (replays, runs) = &*for_page;
        let longest_waits = has_page.then(|| replays.longest_waits(runs)).transpose()?;
        Ok(pages::replay::document(
            &replays.setup,
            runs,
            fidelity.as_ref(),
            longest_waits.as_deref(),
        ))
    };
    let jobs = move || {
        let (Replays { setup, .. }, runs) = &*for_table;
        tables::schedules(&Memory, setup, setup.workload(), runs)
    };
    let sheets = move || workbook::of_replays(&for_sheets.0, &for_sheets.1);
    let answer = call
        .answer(json, document)
        .with_table("jobs", jobs)
        .with_sheets(sheets);
    Ok(answer
        .with_replays(&all.0, sources)
        .with_warnings(all.1.iter().flat_map(Run::warnings)))
}

#[pyfunction]
pub fn replay(
    py: Python,
    trace: TableInput,
    policies: Vec<Entry>,
    checks: bool,
    call: Call,
) -> PyResult<Answer> {
    Policies::run(py, policies, &call, |policies| {
        let mut section = call.section()?;
        let sample: SampleSettings = section.settings()?;
        let (replays, _, sources) = policies.load(&call.trace(&trace, section)?, 0)?;
        if !sample.is_set() {
            return whole_replays(replays, &sources, checks, &call);
        }
        let setup = &replays.setup;
        let Sampled {
            sampling,
            runs,
            warnings,
        } = sample.compare(&replays, checks, call.seed)?;
        let result = (
            pages::sampled::document(setup, &sampling, &runs, true),
            json::sampled(setup, &sampling, &runs),
        );
        Ok(call
            .finished(result)
            .with_replays(&replays, &sources)
            .with_warnings(warnings))
    })
}

#[pyfunction]
pub fn explain(
    py: Python,
    trace: TableInput,
    policies: Vec<Entry>,
    call: Call,
) -> PyResult<Answer> {
    Policies::run(py, policies, &call, |policies| {
        let mut section = call.section()?;
        let settings: ExplainSettings = section.settings()?;
        let (replays, _, sources) = policies.load(&call.trace(&trace, section)?, 0)?;
        let inquiry = settings.inquire(&replays)?;
        let warning = inquiry.warning.clone();
        Ok(call
            .finished(pages::job::document(&replays, inquiry))
            .with_replays(&replays, &sources)
            .with_warnings(warning))
    })
}

fn with_rankings(answer: Answer, comparison: &Comparison, jobs: &JobColumns) -> Result<Answer> {
    let sheets = workbook::of_comparison(comparison, jobs)?;
    Ok(answer
        .with_frame("jobs", tables::rankings(&Memory, jobs, comparison)?)
        .with_sheets(move || Ok(sheets.clone())))
}

fn compare_snapshot(snapshot: &TableInput, policies: Policies, call: &Call) -> Result<Answer> {
    let settings = ReplaySettings::of_section(call.section()?)?;
    let mut reader = PolicyReader::without_trace(&settings, call.seed)?;
    let specs = policies
        .entries
        .into_iter()
        .map(|entry| entry.register(&mut reader, &policies.shared))
        .collect::<Result<Vec<_>>>()?;
    let (policies, source) = (reader.resolve_all(&specs)?, snapshot.source()?);
    let table = Table::open(&source, &settings.table)?;
    let (comparison, jobs) = Comparison::of_policies(&policies[0], policies.get(1), &table)?;
    let answer = call.finished((
        pages::compare::document(&comparison, true),
        json::compare(&comparison, &jobs.read),
    ));
    with_rankings(
        answer.with_inputs([source], &jobs.read),
        &comparison,
        &JobColumns::Copied(&table, &jobs),
    )
}

/// Compares two rankings of a queue. If `at` is given, `queue` is a trace and the queue is taken
/// from its replay at that time. Otherwise `queue` is a snapshot.
#[pyfunction]
pub fn compare(
    py: Python,
    queue: TableInput,
    model: Entry,
    baseline: Option<Entry>,
    at: Option<String>,
    call: Call,
) -> PyResult<Answer> {
    Policies::run(
        py,
        [model].into_iter().chain(baseline).collect(),
        &call,
        |policies| {
            let Some(at) = at.as_deref().map(str::parse::<Moment>).transpose()? else {
                return compare_snapshot(&queue, policies, &call);
            };
            let (replays, candidate, sources) =
                policies.load(&call.trace(&queue, call.section()?)?, 1)?;
            let setup = &replays.setup;
            let (comparison, round) = Comparison::of_round(&candidate[0], &replays, &at)?;
            let result = (
                pages::compare::of_round(&comparison, setup, round.time, true),
                json::compare_round(&comparison, setup, round.time),
            );
            with_rankings(
                call.finished(result).with_replays(&replays, &sources),
                &comparison,
                &JobColumns::Round(&round),
            )
        },
    )
}
