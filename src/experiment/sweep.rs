//! A grid of replays. Each cell's result is stored under a key of its inputs, so that a sweep can
//! be stopped, resumed and spread over machines.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::settings::Section;
use crate::error::{Error, Result, quoted};
use crate::input::{Source, sha256_hex};
use crate::limits;
use crate::output::Destination;
use crate::policy::Policy;
use crate::replay::Replay;
use crate::replay::setup::{ReplayOptions, Run, Setup, WindowOptions};
use crate::workload::time::Span;

/// One replay of the grid.
#[derive(Debug, Clone)]
pub struct Cell {
    pub key: String,
    pub trace: String,
    pub window: String,
    pub policy: String,
    /// Which trace and capacity it belongs to, and which of that trace's policies it runs.
    cluster: usize,
    policy_number: usize,
    options: WindowOptions,
    description: String,
}

/// What is stored for a cell.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CellResult {
    pub capacity: u32,
    pub round: Span,
    /// As in the JSON of `replay`.
    pub read: serde_json::Value,
    pub run: serde_json::Value,
}

/// A policy that cannot be read fails its own cells only.
type ReadPolicy = Result<Policy, String>;

/// A trace at one capacity: the cells that can share one reading of it.
struct Cluster {
    path: PathBuf,
    options: ReplayOptions,
    /// A share of the trace's own capacity.
    share: Option<f64>,
    policies: Vec<ReadPolicy>,
}

pub struct Sweep {
    pub cells: Vec<Cell>,
    pub sources: Vec<Source>,
    pub store: PathBuf,
    /// The `[slurm]` table.
    pub slurm: Option<Section>,
    clusters: Vec<Cluster>,
}

/// The values of one axis of the grid; an axis that is not given has one, the default.
fn axis(values: Vec<String>) -> Vec<Option<String>> {
    if values.is_empty() { vec![None] } else { values.into_iter().map(Some).collect() }
}

impl Sweep {
    pub fn read(path: &Path, store: Option<&Path>) -> Result<Self> {
        let (mut top, source) = Section::read(path)?;
        let (traces, windows) = (top.sections("traces", "trace"), top.sections("windows", "from"));
        let (policies, capacities, rounds) =
            (top.texts("policies"), axis(top.texts("capacities")), axis(top.texts("rounds")));
        let store = store.map_or_else(|| path.with_extension("cells"), Path::to_owned);
        let mut sweep =
            Self { cells: Vec::new(), sources: vec![source], store, slurm: top.section("slurm"), clusters: Vec::new() };
        let sizes = [traces.len(), windows.len().max(1), policies.len(), capacities.len(), rounds.len()];
        if !(1..=limits::SWEEP_CELLS).contains(&sizes.into_iter().fold(1, usize::saturating_mul)) {
            return Err(Error::in_file(
                path.display(),
                format!("expected lists `traces` and `policies`, and a grid of at most {} cells", limits::SWEEP_CELLS),
            ));
        }
        let windows: Vec<Option<Section>> =
            if windows.is_empty() { vec![None] } else { windows.into_iter().map(Some).collect() };
        for mut trace in traces {
            let name = trace
                .text("trace")
                .ok_or_else(|| top.fault("traces", "each of the traces needs a key `trace` with its file"))?;
            trace.inherit(&top);
            let mut options: ReplayOptions = trace.options()?;
            options.files().for_each(|file| *file = top.folder.join(&*file));
            let (read_policies, contents) = sweep.read_inputs(&top.folder, &name, &options, &policies)?;
            for capacity in &capacities {
                sweep.clusters.push(Cluster::new(
                    &top,
                    &name,
                    options.clone(),
                    capacity.as_deref(),
                    read_policies.clone(),
                )?);
                for (window, round) in windows.iter().flat_map(|window| rounds.iter().map(move |round| (window, round)))
                {
                    let mut settings = window.clone().unwrap_or_else(|| trace.clone());
                    settings.inherit(&trace);
                    round.iter().for_each(|round| settings.set("round", round));
                    let options = settings.options::<ReplayOptions>()?.window;
                    let ends = [("from", &options.from), ("until", &options.until)]
                        .map(|(word, end)| end.as_ref().map(|end| format!("{word} {end}")));
                    let window = Some(ends.into_iter().flatten().collect::<Vec<_>>().join(" "))
                        .filter(|text| !text.is_empty())
                        .unwrap_or("all".into());
                    for (policy_number, (policy, contents)) in policies.iter().zip(&contents).enumerate() {
                        let inputs = format!(
                            "{}\n{contents}\n{policy}\n{capacity:?}\n{:?}",
                            env!("CARGO_PKG_VERSION"),
                            settings.arguments()
                        );
                        let [capacity, round] = [capacity, round].map(|value| value.as_deref().unwrap_or("default"));
                        sweep.cells.push(Cell {
                            key: sha256_hex(inputs.as_bytes()).unwrap_or_default(),
                            description: format!(
                                "trace {name}, window {window}, policy {policy}, capacity {capacity}, round {round}"
                            ),
                            trace: name.clone(),
                            window: window.clone(),
                            policy: policy.clone(),
                            cluster: sweep.clusters.len() - 1,
                            policy_number,
                            options: options.clone(),
                        });
                    }
                }
            }
        }
        Ok(sweep)
    }

    /// The policies for one trace, each with the checksums of all the files that its cells read.
    fn read_inputs(
        &mut self,
        folder: &Path,
        trace: &str,
        options: &ReplayOptions,
        texts: &[String],
    ) -> Result<(Vec<ReadPolicy>, Vec<String>)> {
        let checksums = |sources: &[Source]| {
            sources.iter().map(|source| Ok(source.fingerprint()?.sha256)).collect::<Result<String>>()
        };
        // A file that is missing is reported by the cells that need it.
        let files: Vec<Source> = [folder.join(trace)]
            .iter()
            .chain(&options.cluster.quotas)
            .filter_map(|path| Source::open(path).ok())
            .collect();
        let shared = checksums(&files)?;
        self.sources.extend(files);
        let (mut policies, mut contents) = (Vec::new(), Vec::new());
        for text in texts {
            let mut reader = options.policy_reader(folder)?;
            let policy = reader.read(text).map_err(|error| error.to_string());
            contents.push(format!("{shared} {} {}", checksums(&reader.sources)?, policy.is_ok()));
            policies.push(policy);
            self.sources.extend(reader.sources);
        }
        if policies.iter().all(Result::is_ok) {
            options.policy_reader(folder)?.read_all(texts)?;
        }
        Ok((policies, contents))
    }

    fn file(&self, cell: &Cell, extension: &str) -> PathBuf {
        self.store.join(&cell.key).with_extension(extension)
    }

    /// The stored result. One that cannot be read counts as missing, and is made again.
    pub fn result(&self, cell: &Cell) -> Option<CellResult> {
        serde_json::from_slice(&std::fs::read(self.file(cell, "json")).ok()?).ok()
    }

    /// The cell, and why it has no result.
    pub fn failure(&self, cell: &Cell) -> String {
        let reason = std::fs::read_to_string(self.file(cell, "error"))
            .unwrap_or_else(|_| "it was stopped before it wrote a result".into());
        format!("{}: {reason}", cell.description)
    }

    /// Makes the store, and returns the cells that are still to be run, with their old failures cleared.
    pub fn pending(&self) -> Result<Vec<&Cell>> {
        std::fs::create_dir_all(&self.store).map_err(|source| Error::io("create", &self.store, source))?;
        let pending: Vec<&Cell> = self.cells.iter().filter(|cell| self.result(cell).is_none()).collect();
        pending.iter().for_each(|cell| _ = std::fs::remove_file(self.file(cell, "error")));
        Ok(pending)
    }

    /// Runs cells, and stores each result or failure as soon as it is known.
    pub fn run(&self, cells: &[&Cell], done: &(dyn Fn() + Sync)) -> Result<()> {
        for cells in cells.chunk_by(|a, b| a.cluster == b.cluster) {
            let cluster = &self.clusters[cells[0].cluster];
            let setup = cluster.load().map_err(|error| error.to_string());
            cells.par_iter().try_for_each(|cell| {
                let policy = cluster.policies[cell.policy_number].as_ref();
                let outcome = policy.and_then(|policy| Ok((policy, setup.as_ref()?))).map_err(String::clone);
                let (extension, content) = match outcome
                    .and_then(|(policy, setup)| cell.run(setup, policy).map_err(|error| error.to_string()))
                {
                    Ok(result) => ("json", serde_json::json!(result).to_string()),
                    Err(reason) => ("error", reason),
                };
                Destination::unchecked(self.file(cell, extension))
                    .staged_with(content.as_bytes())?
                    .commit()
                    .map(|()| done())
            })?;
        }
        Ok(())
    }
}

impl Cluster {
    fn new(
        top: &Section,
        trace: &str,
        mut options: ReplayOptions,
        capacity: Option<&str>,
        policies: Vec<ReadPolicy>,
    ) -> Result<Self> {
        let mut share = None;
        if let Some(text) = capacity {
            let bad = || {
                top.fault(
                    "capacities",
                    format!("expected tokens, or a percentage such as \"90%\", found {}", quoted(text)),
                )
            };
            match text.strip_suffix('%') {
                Some(percent) => {
                    share = Some(
                        percent
                            .parse::<f64>()
                            .ok()
                            .filter(|percent| percent.is_normal() && *percent > 0.0)
                            .ok_or_else(bad)?
                            / 100.0,
                    )
                }
                None => options.cluster.capacity = Some(text.parse().map_err(|_| bad())?),
            }
        }
        options.window = WindowOptions::default();
        Ok(Self { path: top.folder.join(trace), options, share, policies })
    }

    fn load(&self) -> Result<Setup> {
        let (source, policies): (_, Vec<Policy>) =
            (Source::open(&self.path)?, self.policies.iter().flatten().cloned().collect());
        let setup = Setup::load(&source, &self.options, &policies)?;
        let Some(share) = self.share.filter(|&share| share != 1.0) else { return Ok(setup) };
        let mut options = self.options.clone();
        options.cluster.capacity = Some((f64::from(setup.trace.catalog.capacity) * share).round() as u64);
        drop(setup);
        Setup::load(&source, &options, &policies)
    }
}

impl Cell {
    fn run(&self, setup: &Setup, policy: &Policy) -> Result<CellResult> {
        let (window, rules) = setup.resolve(&self.options)?;
        let run = Run::of(&Replay::new(setup.trace.workload(&window), policy, rules))?;
        let read = serde_json::json!(setup.read.within(&window));
        Ok(CellResult {
            capacity: setup.trace.catalog.capacity,
            round: Span(rules.round),
            read,
            run: serde_json::json!(run),
        })
    }
}
