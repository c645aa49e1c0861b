//! Runs a sweep, which is a grid of replays over traces, capacities, windows, rounds and policies.
//! Each result is stored under a hash of its inputs, so a sweep can be resumed or spread over a job
//! array.
//!
//! `cell` runs one replay, `cluster` loads a trace for the cells that share it, and `findings`
//! summarizes the results.

mod cell;
mod cluster;
pub mod findings;

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;

pub use self::cell::{Cell, CellResult};
use self::cluster::{Cluster, ReadPolicy, first_replayed};
use self::findings::{CellMetrics, Done, METRICS};
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::policy::Policy;
use crate::core::progress::Stage;
use crate::core::workload::time::Span;
use crate::edges::settings_file::Section;
use crate::edges::slurm::live::array::ArraySettings;
use crate::edges::store::Store;
use crate::edges::table::{Source, sha256_hex};
use crate::studies::replay::filling::unsplit_gain;
use crate::studies::replay::sampling::SampleSettings;
use crate::studies::replay::{PolicyReader, ReplaySettings, TraceFile};
use crate::studies::verdict::Judgement;

/// The results that a sweep's store holds so far.
#[derive(Default)]
pub struct Results<'s> {
    pub done: Vec<Done<'s>>,
    pub failures: Vec<String>,
    pub warnings: BTreeSet<String>,
}

/// Turns a cell's error or warning into the text that is stored for it.
pub type Wording = fn(Error) -> String;

pub struct Sweep {
    pub cells: Vec<Cell>,
    pub sources: Vec<Source>,
    pub store: Store,
    /// The `[slurm]` table.
    pub slurm: ArraySettings,
    clusters: Vec<Cluster>,
    warnings: BTreeSet<String>,
    word: Wording,
}

/// The values of one axis of the grid. An axis that is not given has the single value `None`, which
/// means the default.
fn axis(values: Vec<String>) -> Vec<Option<String>> {
    if values.is_empty() {
        vec![None]
    } else {
        values.into_iter().map(Some).collect()
    }
}

impl Sweep {
    /// Reads a sweep file and builds its grid. The settings in `sample` take precedence over those
    /// in the file.
    pub fn read(
        path: &Path,
        store: Option<&Path>,
        sample: SampleSettings,
        seed: u64,
        word: Wording,
    ) -> Result<Self> {
        let (mut top, source) = Section::read(path)?;
        let (traces, windows) = (
            top.sections("traces", "trace"),
            top.sections("windows", "from"),
        );
        let (policies, capacities, rounds) = (
            top.texts("policies"),
            axis(top.texts("capacities")),
            axis(top.texts("rounds")),
        );
        let store = Store(store.map_or_else(|| path.with_extension("cells"), Path::to_owned));
        let slurm = top
            .section("slurm")
            .map_or(Ok(ArraySettings::default()), |mut section| {
                let settings = section.settings()?;
                section.finish().map(|()| settings)
            })?;
        let sample = Some(sample.or(top.settings()?))
            .filter(SampleSettings::is_set)
            .map(|sample| (sample, seed));
        let round = |text: Option<String>| {
            text.map(|text| text.parse().map_err(|problem| top.fault("rounds", problem)))
                .transpose()
        };
        let rounds: Vec<Option<Span>> = rounds.into_iter().map(round).collect::<Result<_>>()?;
        let mut sweep = Self {
            cells: Vec::new(),
            sources: vec![source],
            store,
            slurm,
            clusters: Vec::new(),
            warnings: BTreeSet::new(),
            word,
        };
        let sizes = [
            traces.len(),
            windows.len().max(1),
            policies.len(),
            capacities.len(),
            rounds.len(),
        ];
        if !(1..=limits::SWEEP_CELLS).contains(&sizes.into_iter().fold(1, usize::saturating_mul)) {
            return Err(Error::in_file(
                path.display(),
                format!(
                    "expected lists `traces` and `policies`, and a grid of at most {} cells",
                    limits::SWEEP_CELLS
                ),
            ));
        }
        let windows: Vec<Option<Section>> = if windows.is_empty() {
            vec![None]
        } else {
            windows.into_iter().map(Some).collect()
        };
        for mut trace in traces {
            let name = trace.text("trace").ok_or_else(|| {
                trace.fault(
                    "trace",
                    "each of the traces needs a key `trace` with its file",
                )
            })?;
            trace.inherit(&top);
            let settings = ReplaySettings::of_section(trace.clone())?.relative_to(&top.folder);
            if !settings.cluster.pools.is_empty() && capacities != [None] {
                return Err(top.fault(
                    "capacities",
                    "pools are sized one by one; list the trace once for each set of sizes",
                ));
            }
            let of_window = |window: &Option<Section>| {
                let mut section = window.clone().unwrap_or_else(|| trace.clone());
                section.inherit(&trace);
                ReplaySettings::of_section(section)
            };
            let windows = windows.iter().map(of_window).collect::<Result<Vec<_>>>()?;
            let sets_more = |window: &ReplaySettings| {
                let mut rest = ReplaySettings {
                    window: settings.window.clone(),
                    ..window.clone()
                };
                rest.policy.repeats = settings.policy.repeats;
                rest.relative_to(&top.folder) != settings
            };
            if windows.iter().any(sets_more) {
                sweep.warnings.insert(
                    "a window takes only from, until, warmup, round, yield-limit, yield-cost and \
                     repeats; its other keys change nothing, and belong with a trace"
                        .into(),
                );
            }
            // A capacity is the size of a pool, so a sweep over capacities cannot simulate nodes.
            let mut file = TraceFile::open(&top.folder.join(&name), &settings).map_err(word);
            if let Ok(file) = &mut file {
                file.wants_nodes &= capacities == [None];
                file.seed = seed;
                let has_rounds = rounds != [None]
                    || windows
                        .iter()
                        .any(|cell| cell.window.of_plain_pool().next().is_some());
                if capacities != [None] || has_rounds {
                    file.keep_to_plain_pool();
                }
            }
            let (read_policies, contents) = sweep.read_inputs(&top.folder, &file, &policies)?;
            let is_replayed = |policy: &usize| {
                !read_policies[*policy]
                    .as_ref()
                    .is_ok_and(Policy::is_recorded)
            };
            let replayed: Vec<usize> = (0..policies.len()).filter(is_replayed).collect();
            if let Some((_, baseline)) = first_replayed(&read_policies) {
                let others = read_policies.iter().flatten();
                sweep
                    .warnings
                    .extend(others.filter_map(|policy| unsplit_gain(baseline, policy)));
            }
            // A later window starts from the state that the baseline leaves, so the keys of that
            // window's cells include the baseline.
            let opener =
                first_replayed(&read_policies).map(|(at, _)| (&policies[at], &contents[at]));
            for capacity in &capacities {
                sweep.clusters.push(Cluster::new(
                    &top,
                    file.clone(),
                    capacity.as_deref(),
                    read_policies.clone(),
                )?);
                for (window, round) in windows
                    .iter()
                    .flat_map(|window| rounds.iter().map(move |round| (window, round)))
                {
                    let mut of_cell = window.clone();
                    of_cell.window.round = round.or(of_cell.window.round);
                    let settings = &of_cell.window;
                    let ends = [("from", &settings.from), ("until", &settings.until)]
                        .map(|(word, end)| end.as_ref().map(|end| format!("{word} {end}")));
                    let window = Some(ends.into_iter().flatten().collect::<Vec<_>>().join(" "))
                        .filter(|text| !text.is_empty())
                        .unwrap_or("all".into());
                    let (first_cell, repeats) = (
                        sweep.cells.len(),
                        (replayed.len() > 1).then(|| of_cell.policy.repeats(seed)),
                    );
                    for (policy_number, (policy, contents)) in
                        policies.iter().zip(&contents).enumerate()
                    {
                        let is_baseline = first_replayed(&read_policies)
                            .is_some_and(|(at, _)| at == policy_number);
                        let sample_text = sample
                            .as_ref()
                            .map(|sample| serde_json::json!(sample).to_string())
                            .unwrap_or_default();
                        let inputs = format!(
                            "{}\n{contents}\n{policy}\n{capacity:?}\n{seed} {repeats:?} {:?} \
                             {}\n{}{}",
                            env!("CARGO_PKG_VERSION"),
                            opener.filter(|_| settings.from.is_some()),
                            is_baseline,
                            serde_json::json!(of_cell),
                            sample_text
                        );
                        let [capacity, round] =
                            [capacity.clone(), round.map(|round| round.to_string())]
                                .map(|value| value.unwrap_or("default".into()));
                        let baseline = replayed
                            .first()
                            .filter(|&&first| first < policy_number && is_replayed(&policy_number))
                            .map(|first| first_cell + first);
                        sweep.cells.push(Cell {
                            key: sha256_hex(inputs.as_bytes()).unwrap_or_default(),
                            description: format!(
                                "trace {name}, window {window}, policy {policy}, capacity \
                                 {capacity}, round {round}"
                            ),
                            trace: name.clone(),
                            window: window.clone(),
                            policy: read_policies[policy_number]
                                .as_ref()
                                .map_or(policy, |read| &read.name)
                                .clone(),
                            sample: sample.clone(),
                            cluster: sweep.clusters.len() - 1,
                            policy_number,
                            baseline,
                            repeats,
                            settings: settings.clone(),
                        });
                    }
                }
            }
        }
        Ok(sweep)
    }

    /// Reads the policies for one trace. For each policy, it also returns a text with the checksums
    /// of all the files that the policy's cells read.
    fn read_inputs(
        &mut self,
        folder: &Path,
        trace: &Result<TraceFile, String>,
        texts: &[String],
    ) -> Result<(Vec<ReadPolicy>, Vec<String>)> {
        let trace = match trace {
            Ok(trace) => trace,
            Err(reason) => {
                return Ok((
                    vec![Err(reason.clone()); texts.len()],
                    vec![String::new(); texts.len()],
                ));
            }
        };
        let quotas = trace
            .settings
            .cluster
            .quotas
            .as_deref()
            .and_then(|path| Source::open(path).ok());
        let files: Vec<Source> = [trace.source.clone()].into_iter().chain(quotas).collect();
        let complete_from = trace.complete_from.map(|time| format!(" from {time}"));
        let shared = Source::checksums(&files)? + &complete_from.unwrap_or_default();
        self.sources.extend(files);
        let (mut policies, mut contents) = (Vec::new(), Vec::new());
        for text in texts {
            let mut reader = PolicyReader::new(trace, folder)?;
            let policy = reader.read(text).map_err(self.word);
            contents.push(format!(
                "{shared} {} {}",
                Source::checksums(&reader.sources)?,
                policy.is_ok()
            ));
            policies.push(policy);
            self.sources.extend(reader.sources);
        }
        if policies.iter().all(Result::is_ok) {
            PolicyReader::new(trace, folder)?.read_all(texts)?;
        }
        Ok((policies, contents))
    }

    pub fn result(&self, cell: &Cell) -> Option<CellResult> {
        self.store.result(&cell.key)
    }

    pub fn results(&self) -> Results<'_> {
        let mut results = Results {
            warnings: self.warnings.clone(),
            ..Results::default()
        };
        // For each cell so far that has a result, this holds its position in `results.done` and its
        // `is_far`.
        let mut places = Vec::new();
        for cell in &self.cells {
            let Some(CellResult {
                capacity,
                round,
                run,
                warnings,
                fidelity,
                is_far,
                evidence,
                is_synthetic,
                ..
            }) = self.result(cell)
            else {
                results.failures.push(self.failure(cell));
                places.push(None);
                continue;
            };
            let baseline = cell.baseline.and_then(|baseline| places[baseline]);
            let judge = |(at, is_far): (usize, bool)| {
                Judgement::of(&results.done[at].1.evidence, &evidence, is_far)
            };
            let judgement = baseline.map(judge);
            let values = METRICS.map(|(_, pointer)| run.pointer(pointer)?.as_f64());
            places.push(Some((results.done.len(), is_far)));
            results.done.push((
                cell,
                CellMetrics {
                    capacity,
                    round,
                    values,
                    evidence,
                    judgement,
                    fidelity,
                    is_synthetic,
                },
            ));
            results.warnings.extend(warnings);
        }

        results
    }

    /// Describes the cell and says why it has no result.
    fn failure(&self, cell: &Cell) -> String {
        format!("{}: {}", cell.description, self.store.failure(&cell.key))
    }

    /// Creates the store, and returns the cells that have no result yet. Their earlier failures are
    /// cleared.
    pub fn pending(&self) -> Result<Vec<&Cell>> {
        self.store.create()?;
        let pending: Vec<&Cell> = self
            .cells
            .iter()
            .filter(|cell| self.result(cell).is_none())
            .collect();
        pending
            .iter()
            .for_each(|cell| self.store.clear_failure(&cell.key));
        Ok(pending)
    }

    /// Runs the cells with these keys that have no result yet, and fails if any of them fails.
    pub fn run_keys(&self, keys: &[String]) -> Result<()> {
        let changed = || {
            Error::Unsuitable(
                "the sweep's inputs have changed since this array was submitted".into(),
            )
        };
        let cells = keys.iter().map(|key| {
            self.cells
                .iter()
                .find(|cell| cell.key == *key)
                .ok_or_else(changed)
        });
        let mut cells = cells.collect::<Result<Vec<&Cell>>>()?;
        cells.retain(|cell| self.result(cell).is_none());
        self.run(&cells)?;
        let failed = cells.into_iter().find(|cell| self.result(cell).is_none());
        failed.map_or(Ok(()), |cell| Err(Error::Unsuitable(self.failure(cell))))
    }

    /// Runs cells, and stores each result or failure as soon as it is known.
    pub fn run(&self, cells: &[&Cell]) -> Result<()> {
        let stage = Stage::of_steps("Replaying the cells", cells.len());
        for cells in cells.chunk_by(|a, b| a.cluster == b.cluster) {
            let cluster = &self.clusters[cells[0].cluster];
            let setup = cluster
                .trace
                .as_ref()
                .map_err(String::clone)
                .and_then(|trace| cluster.load(trace).map_err(self.word));
            cells.par_iter().try_for_each(|cell| {
                let policy = cluster.policies[cell.policy_number].as_ref();
                let outcome = policy
                    .and_then(|policy| Ok((policy, setup.as_ref()?)))
                    .map_err(String::clone);
                let outcome = outcome.and_then(|(policy, loaded)| {
                    cell.run(loaded, policy, cluster, self.word)
                        .map_err(self.word)
                });
                self.store.put(&cell.key, outcome).map(|()| stage.step())
            })?;
        }
        Ok(())
    }
}
