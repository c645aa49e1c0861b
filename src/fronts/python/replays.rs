//! The calls that take policies, which may be Python's own callables.

use std::path::Path;
use std::sync::Arc;

use pyo3::prelude::*;

use super::answer::{Answer, Call};
use super::frames::Given;
use super::policy::{Entry, Lent};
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
    lent: Lent,
    calls_python: bool,
}

impl Policies {
    /// A callable is run on the caller's own thread.
    fn run(
        py: Python,
        entries: Vec<Entry>,
        call: &Call,
        work: impl FnOnce(Self) -> Result<Answer> + Send,
    ) -> PyResult<Answer> {
        let (lent, calls_python) = (Lent::default(), entries.iter().any(Entry::calls_python));
        let raised = lent.raised.clone();
        let work = || {
            work(Self {
                entries,
                lent,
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

    /// Reads the trace with all the policies but the first `apart` of them, which are returned
    /// beside it, as are the files that were read.
    fn load(self, trace: &TraceFile, apart: usize) -> Result<(Replays, Vec<Policy>, Vec<Source>)> {
        let mut reader = PolicyReader::new(trace, Path::new(""))?;
        let specs = self
            .entries
            .into_iter()
            .map(|entry| entry.enter(&mut reader, &self.lent))
            .collect::<Result<Vec<_>>>()?;
        let (first, replayed) = specs.split_at(apart);
        let first = first
            .iter()
            .map(|spec| reader.resolve(spec))
            .collect::<Result<Vec<_>>>()?;
        let replays = Replays::of_specs(trace, &mut reader, replayed, &first)?;
        self.calls_python
            .then(|| self.lent.ids.set(replays.setup.trace.ids.clone()));
        Ok((replays, first, reader.sources))
    }
}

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
    let (json, all) = (
        json::replay(&replays.setup, &runs, fidelity.as_ref()),
        Arc::new((replays, runs)),
    );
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
        .replaying(&all.0, sources)
        .warning(all.1.iter().flat_map(Run::warnings)))
}

#[pyfunction]
pub fn replay(
    py: Python,
    trace: Given,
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
        let (
            setup,
            Sampled {
                sampling,
                runs,
                warnings,
            },
        ) = (&replays.setup, sample.compare(&replays, checks, call.seed)?);
        let result = (
            pages::sampled::document(setup, &sampling, &runs, true),
            json::sampled(setup, &sampling, &runs),
        );
        Ok(call
            .finished(result)
            .replaying(&replays, &sources)
            .warning(warnings))
    })
}

#[pyfunction]
pub fn explain(py: Python, trace: Given, policies: Vec<Entry>, call: Call) -> PyResult<Answer> {
    Policies::run(py, policies, &call, |policies| {
        let mut section = call.section()?;
        let settings: ExplainSettings = section.settings()?;
        let (replays, _, sources) = policies.load(&call.trace(&trace, section)?, 0)?;
        let inquiry = settings.inquire(&replays)?;
        let warning = inquiry.warning.clone();
        Ok(call
            .finished(pages::job::document(&replays, inquiry))
            .replaying(&replays, &sources)
            .warning(warning))
    })
}

fn with_rankings(answer: Answer, comparison: &Comparison, jobs: &JobColumns) -> Result<Answer> {
    let sheets = workbook::of_comparison(comparison, jobs)?;
    Ok(answer
        .with_frame("jobs", tables::rankings(&Memory, jobs, comparison)?)
        .with_sheets(move || Ok(sheets.clone())))
}

fn compare_snapshot(snapshot: &Given, policies: Policies, call: &Call) -> Result<Answer> {
    let settings = ReplaySettings::of_section(call.section()?)?;
    let mut reader = PolicyReader::without_trace(&settings, call.seed)?;
    let specs = policies
        .entries
        .into_iter()
        .map(|entry| entry.enter(&mut reader, &policies.lent))
        .collect::<Result<Vec<_>>>()?;
    let (policies, source) = (reader.resolve_all(&specs)?, snapshot.source()?);
    let table = Table::open(&source, &settings.table)?;
    let (comparison, jobs) = Comparison::of_policies(&policies[0], policies.get(1), &table)?;
    let answer = call.finished((
        pages::compare::document(&comparison, true),
        json::compare(&comparison, &jobs.read),
    ));
    with_rankings(
        answer.reading([source], &jobs.read),
        &comparison,
        &JobColumns::Copied(&table, &jobs),
    )
}

/// `queue` is a snapshot, or with a time `at` which to take it, a trace.
#[pyfunction]
pub fn compare(
    py: Python,
    queue: Given,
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
            let (replays, own, sources) =
                policies.load(&call.trace(&queue, call.section()?)?, 1)?;
            let (setup, (comparison, round)) = (
                &replays.setup,
                Comparison::of_round(&own[0], &replays, &at)?,
            );
            let result = (
                pages::compare::of_round(&comparison, setup, round.time, true),
                json::compare_round(&comparison, setup, round.time),
            );
            with_rankings(
                call.finished(result).replaying(&replays, &sources),
                &comparison,
                &JobColumns::Round(&round),
            )
        },
    )
}
