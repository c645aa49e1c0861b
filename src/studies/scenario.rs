//! Reads a scenario file, which says what to train, tune, replay and compare in a single run.

use std::path::{Path, PathBuf};

use super::replay::ReplaySettings;
use super::train::TrainSettings;
use super::tune::TuneSettings;
use crate::core::error::{Error, Result};
use crate::edges::settings_file::Section;
use crate::edges::table::{Source, TableSettings};

/// The steps of a scenario file. Its paths have been resolved, so they are valid from the working
/// folder.
pub struct Scenario {
    pub source: Source,
    /// The folder in which to look for the files that the policies name.
    pub folder: PathBuf,
    pub seed: Option<u64>,
    pub report: Option<PathBuf>,
    pub svg: Option<PathBuf>,
    pub train: Option<TrainStep>,
    pub tune: Option<TuneStep>,
    pub replay: Option<ReplayStep>,
    pub compare: Option<CompareStep>,
}

pub struct TrainStep {
    pub labelled: PathBuf,
    pub output: Option<PathBuf>,
    pub settings: TrainSettings,
}

pub struct TuneStep {
    pub trace: PathBuf,
    pub output: Option<PathBuf>,
    pub labels_out: Option<PathBuf>,
    pub settings: TuneSettings,
}

pub struct ReplayStep {
    pub trace: PathBuf,
    pub policies: Vec<String>,
    pub jobs_out: Option<PathBuf>,
    pub settings: ReplaySettings,
}

pub struct CompareStep {
    pub snapshot: PathBuf,
    /// `None` selects the model that the scenario trains or, if it trains none, the model that it
    /// tunes.
    pub model: Option<PathBuf>,
    pub output: Option<PathBuf>,
    pub table: TableSettings,
}

impl Scenario {
    /// The policy name that refers to the model that the scenario trains.
    pub const TRAINED: &str = "model";
    /// The policy name that refers to the model that the scenario tunes.
    pub const TUNED: &str = "tuned";

    pub fn read(path: &Path) -> Result<Self> {
        let (mut top, source) = Section::read(path)?;
        let seed = top.text("seed").map(|seed| {
            seed.parse()
                .map_err(|_| top.fault("seed", "expected a whole number of 0 or more"))
        });
        let (report, svg) = (top.path("report"), top.path("svg"));
        let [train, tune, replay, compare] =
            ["train", "tune", "replay", "compare"].map(|name| top.section(name));
        top.finish()?;
        let scenario = Self {
            source,
            folder: top.folder.clone(),
            seed: seed.transpose()?,
            report,
            svg,
            train: train.map(TrainStep::read).transpose()?,
            tune: tune.map(TuneStep::read).transpose()?,
            replay: replay.map(ReplayStep::read).transpose()?,
            compare: compare.map(CompareStep::read).transpose()?,
        };
        match (&scenario.train, &scenario.replay, &scenario.compare) {
            (None, None, None) if scenario.tune.is_none() => Err(Error::in_file(
                path.display(),
                "it has none of the tables [train], [tune], [replay] and [compare]",
            )),
            (None, _, Some(CompareStep { model: None, .. })) if scenario.tune.is_none() => Err(top
                .fault(
                    "compare",
                    "[compare] needs a model: add a [train] table, or a key `model` with its file",
                )),
            _ => Ok(scenario),
        }
    }
}

impl TrainStep {
    fn read(mut section: Section) -> Result<Self> {
        let (labelled, output) = (section.required_path("labelled")?, section.path("output"));
        Ok(Self {
            labelled,
            output,
            settings: TrainSettings::of_section(section)?,
        })
    }
}

impl TuneStep {
    fn read(mut section: Section) -> Result<Self> {
        let (trace, output) = (section.required_path("trace")?, section.path("output"));
        Ok(Self {
            trace,
            output,
            labels_out: section.path("labels-out"),
            settings: TuneSettings::of_section(section)?,
        })
    }
}

impl ReplayStep {
    fn read(mut section: Section) -> Result<Self> {
        let (trace, jobs_out, folder) = (
            section.required_path("trace")?,
            section.path("jobs-out"),
            section.folder.clone(),
        );
        let policies = [section.texts("policies"), section.texts("policy")].concat();
        Ok(Self {
            trace,
            policies,
            jobs_out,
            settings: ReplaySettings::of_section(section)?.relative_to(&folder),
        })
    }
}

impl CompareStep {
    fn read(mut section: Section) -> Result<Self> {
        let (snapshot, model, output) = (
            section.required_path("snapshot")?,
            section.path("model"),
            section.path("output"),
        );
        let table = section.settings()?;
        section.finish().map(|()| Self {
            snapshot,
            model,
            output,
            table,
        })
    }
}
