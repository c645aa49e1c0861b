//! A grid of replays, each with its result in a store.

pub mod findings;

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::findings::{CellFigures, Done, FIGURES};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::policy::Policy;
use crate::core::replay::{Opening, Replay};
use crate::core::workload::time::Span;
use crate::edges::input::{Source, sha256_hex};
use crate::edges::settings_file::Section;
use crate::edges::slurm::array::ArraySettings;
use crate::edges::store::Store;
use crate::studies::replay::fidelity::Fidelity;
use crate::studies::replay::sampling::SampleSettings;
use crate::studies::replay::{
    Examiner, PolicyReader, ReplaySettings, Run, Setup, SideFiles, TraceFile, WindowSettings,
};
use crate::studies::verdict::{Evidence, Judgement, Repeats};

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
    /// The position of the cell that it is set against: the first policy that is replayed, in the same place.
    baseline: Option<usize>,
    /// Set if there is anything to compare.
    repeats: Option<Repeats>,
    settings: WindowSettings,
    /// With the seed that draws its windows.
    pub sample: Option<(SampleSettings, u64)>,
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
    #[serde(default)]
    pub warnings: Vec<String>,
    /// For the cells of the first policy at the trace's own capacity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fidelity: Option<Fidelity>,
    /// Empty unless the sweep samples windows or compares policies.
    #[serde(default)]
    pub evidence: Evidence,
    #[serde(default)]
    pub is_synthetic: bool,
}

/// What a sweep's store holds by now.
#[derive(Default)]
pub struct Results<'s> {
    pub done: Vec<Done<'s>>,
    pub failures: Vec<String>,
    pub warnings: BTreeSet<String>,
}

/// A policy that cannot be read fails its own cells only.
type ReadPolicy = Result<Policy, String>;

/// Turns the failure of a cell into the words that are stored for it.
pub type Wording = fn(Error) -> String;

/// A trace at one capacity: the cells that can share one reading of it.
struct Cluster {
    /// A file that is missing is reported by the cells that need it.
    trace: Result<TraceFile, String>,
    /// A share of the trace's own capacity.
    share: Option<f64>,
    is_as_recorded: bool,
    policies: Vec<ReadPolicy>,
}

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

fn first_replayed(policies: &[ReadPolicy]) -> Option<(usize, &Policy)> {
    let readable = policies
        .iter()
        .enumerate()
        .filter_map(|(at, policy)| Some((at, policy.as_ref().ok()?)));
    readable
        .into_iter()
        .find(|(_, policy)| !policy.is_recorded())
}

/// The values of one axis of the grid; an axis that is not given has one, the default.
fn axis(values: Vec<String>) -> Vec<Option<String>> {
    if values.is_empty() {
        vec![None]
    } else {
        values.into_iter().map(Some).collect()
    }
}

impl Sweep {
    /// What `sample` sets overrules the file.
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
                sweep.warnings.insert("a window takes only from, until, warmup, round, yield-limit and repeats; its other keys change nothing, and belong with a trace".into());
            }
            // Capacities are those of the pool.
            let mut file = TraceFile::open(&top.folder.join(&name), &settings).map_err(word);
            if let Ok(file) = &mut file {
                file.wants_nodes &= capacities == [None];
                file.seed = seed;
            }
            let (read_policies, contents) = sweep.read_inputs(&top.folder, &file, &policies)?;
            let is_replayed = |policy: &usize| {
                !read_policies[*policy]
                    .as_ref()
                    .is_ok_and(Policy::is_recorded)
            };
            let replayed: Vec<usize> = (0..policies.len()).filter(is_replayed).collect();
            // A later window starts from the state that this policy leaves, so every result depends on it.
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
                        let inputs = format!(
                            "{}\n{contents}\n{policy}\n{capacity:?}\n{seed} {repeats:?} {:?} {}\n{}{}",
                            env!("CARGO_PKG_VERSION"),
                            opener.filter(|_| settings.from.is_some()),
                            first_replayed(&read_policies)
                                .is_some_and(|(at, _)| at == policy_number),
                            serde_json::json!(of_cell),
                            sample
                                .as_ref()
                                .map(|sample| serde_json::json!(sample).to_string())
                                .unwrap_or_default()
                        );
                        let [capacity, round] =
                            [capacity.clone(), round.map(|round| round.to_string())]
                                .map(|value| value.unwrap_or("default".into()));
                        sweep.cells.push(Cell {
                            key: sha256_hex(inputs.as_bytes()).unwrap_or_default(),
                            description: format!(
                                "trace {name}, window {window}, policy {policy}, capacity {capacity}, round {round}"
                            ),
                            trace: name.clone(),
                            window: window.clone(),
                            policy: read_policies[policy_number].as_ref().map_or(policy, |own| &own.name).clone(),
                            sample: sample.clone(),
                            cluster: sweep.clusters.len() - 1,
                            policy_number,
                            baseline: replayed
                                .first()
                                .filter(|&&first| first < policy_number && is_replayed(&policy_number))
                                .map(|first| first_cell + first),
                            repeats,
                            settings: settings.clone(),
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
        trace: &Result<TraceFile, String>,
        texts: &[String],
    ) -> Result<(Vec<ReadPolicy>, Vec<String>)> {
        let checksums = |sources: &[Source]| {
            sources
                .iter()
                .map(|source| Ok(source.fingerprint()?.sha256))
                .collect::<Result<String>>()
        };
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
        let shared = checksums(&files)?
            + &trace
                .complete_from
                .map(|time| format!(" from {time}"))
                .unwrap_or_default();
        self.sources.extend(files);
        let (mut policies, mut contents) = (Vec::new(), Vec::new());
        for text in texts {
            let mut reader = PolicyReader::new(trace, folder)?;
            let policy = reader.read(text).map_err(self.word);
            contents.push(format!(
                "{shared} {} {}",
                checksums(&reader.sources)?,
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
        let (mut results, mut places) = (
            Results {
                warnings: self.warnings.clone(),
                ..Results::default()
            },
            Vec::new(),
        );
        for cell in &self.cells {
            let Some(CellResult {
                capacity,
                round,
                run,
                warnings,
                fidelity,
                evidence,
                is_synthetic,
                ..
            }) = self.result(cell)
            else {
                results.failures.push(self.failure(cell));
                places.push(None);
                continue;
            };
            let values = FIGURES.map(|(_, pointer)| run.pointer(pointer)?.as_f64());
            places.push(Some(results.done.len()));
            results.done.push((
                cell,
                CellFigures {
                    capacity,
                    round,
                    values,
                    evidence,
                    judgement: None,
                    fidelity,
                    is_synthetic,
                },
            ));
            results.warnings.extend(warnings);
        }

        // Only the trace's own capacity can be set against the record, and what it shows holds for the others too.
        let far_cells = results
            .done
            .iter()
            .filter(|(_, result)| result.fidelity.as_ref().is_some_and(Fidelity::is_far));
        let far: BTreeSet<_> = far_cells
            .map(|&(cell, _)| (&cell.trace, &cell.window))
            .collect();
        for at in 0..results.done.len() {
            let (cell, result) = &results.done[at];
            let baseline = cell
                .baseline
                .and_then(|baseline| places[baseline])
                .map(|baseline: usize| &results.done[baseline].1);
            let is_far = far.contains(&(&cell.trace, &cell.window));
            results.done[at].1.judgement = baseline
                .map(|baseline| Judgement::of(&baseline.evidence, &result.evidence, is_far));
        }
        results
    }

    /// The cell, and why it has no result.
    fn failure(&self, cell: &Cell) -> String {
        format!("{}: {}", cell.description, self.store.failure(&cell.key))
    }

    /// Makes the store, and returns the cells that are still to be run, with their old failures cleared.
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

    /// Runs the cells with these keys that have no result yet, and fails if one of them does.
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
        self.run(&cells, &|| ())?;
        let failed = cells.into_iter().find(|cell| self.result(cell).is_none());
        failed.map_or(Ok(()), |cell| Err(Error::Unsuitable(self.failure(cell))))
    }

    /// Runs cells, and stores each result or failure as soon as it is known.
    pub fn run(&self, cells: &[&Cell], done: &(dyn Fn() + Sync)) -> Result<()> {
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
                self.store.put(&cell.key, outcome).map(|()| done())
            })?;
        }
        Ok(())
    }
}

impl Cluster {
    fn new(
        top: &Section,
        mut trace: Result<TraceFile, String>,
        capacity: Option<&str>,
        policies: Vec<ReadPolicy>,
    ) -> Result<Self> {
        let (mut share, mut tokens) = (None, None);
        if let Some(text) = capacity {
            let bad = || {
                top.fault(
                    "capacities",
                    format!(
                        "expected tokens, or a percentage such as \"90%\", found {}",
                        quoted(text)
                    ),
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
                None => tokens = Some(text.parse().map_err(|_| bad())?),
            }
        }
        if let Ok(TraceFile { settings, .. }) = &mut trace {
            (settings.cluster.capacity, settings.window) = (
                tokens.or(settings.cluster.capacity),
                WindowSettings::default(),
            );
        }
        Ok(Self {
            trace,
            is_as_recorded: tokens.is_none() && share.is_none_or(|share| share == 1.0),
            share,
            policies,
        })
    }

    /// With Slurm's own policy, if there is a `slurm.conf`.
    fn load(&self, trace: &TraceFile) -> Result<(Setup, Option<Policy>)> {
        let (side, policies) = (
            SideFiles::read(trace, &mut Vec::new())?,
            Vec::from_iter(self.policies.iter().flatten().cloned()),
        );
        let mut setup = Setup::load(trace, Some(&side), &policies)?;
        if let Some(share) = self.share.filter(|&share| share != 1.0) {
            let mut scaled = trace.clone();
            scaled.settings.cluster.capacity =
                Some((f64::from(setup.trace.catalog.capacity) * share).round() as u64);
            drop(setup);
            setup = Setup::load(&scaled, Some(&side), &policies)?;
        }
        setup.read.take_up(&setup.check(&side));
        Ok((setup, side.own_policy()))
    }
}

impl Cell {
    fn run(
        &self,
        (setup, own): &(Setup, Option<Policy>),
        policy: &Policy,
        cluster: &Cluster,
        word: Wording,
    ) -> Result<CellResult> {
        let (window, rules) = setup.resolve(&self.settings)?;
        let workload = setup.trace.workload(&window);
        let baseline = first_replayed(&cluster.policies).map(|(_, baseline)| baseline);
        let is_baseline = baseline.is_some_and(|baseline| baseline.name == policy.name);
        let real_policy = own
            .as_ref()
            .or(baseline)
            .filter(|_| is_baseline && cluster.is_as_recorded);
        let fidelity_of = |policy| Fidelity::of_replay(&Replay::new(workload, policy, rules));
        let mut result = CellResult {
            capacity: setup.trace.catalog.capacity,
            round: Span(rules.round),
            read: serde_json::json!(setup.read.within(&setup.trace, &window)),
            run: serde_json::Value::Null,
            warnings: setup.read.warnings.clone(),
            fidelity: None,
            evidence: Evidence::default(),
            is_synthetic: setup.is_synthetic,
        };
        let worded = |warning| word(Error::unsuitable(warning));
        if let Some((sample, seed)) = &self.sample {
            let sampling = sample.draw(
                setup,
                &window,
                self.settings.warmup.map_or(0, |span| span.0),
                *seed,
            )?;
            let run = sampling.run(policy, rules, false)?;
            result
                .warnings
                .extend(run.warnings.into_iter().chain(sampling.doubt()).map(worded));
            let fidelity = real_policy
                .filter(|_| self.repeats.is_some())
                .map_or(Ok(None), fidelity_of)?;
            return Ok(CellResult {
                run: run.json,
                evidence: run.evidence,
                fidelity,
                ..result
            });
        }
        let opening = baseline.map_or(Ok(None), |baseline| {
            Opening::of(&Replay::new(workload, baseline, rules))
        })?;
        let replay = Replay::new(workload, policy, rules).after(opening.as_ref());
        let run = Run::of(&replay)?;
        if let Some(repeats) = self.repeats.filter(|_| !policy.is_recorded()) {
            result.evidence = Examiner::new(setup, &replay, repeats)
                .evidence(&replay, &run)?
                .without_groups();
        }
        let fidelity = match real_policy {
            Some(_) if own.is_none() => Fidelity::of(&policy.name, &workload, &run.schedule),
            _ => real_policy.map_or(Ok(None), fidelity_of)?,
        };
        result
            .warnings
            .extend(run.warnings().into_iter().map(worded));
        Ok(CellResult {
            run: serde_json::json!(run),
            fidelity,
            ..result
        })
    }
}
