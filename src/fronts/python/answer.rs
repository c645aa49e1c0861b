//! The arguments (`Call`) and the result (`Answer`) that all native functions share. An answer
//! builds its HTML page, its tables and its workbook only when Python asks for them, because they
//! can be expensive.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::{Value, json};

use super::frames::{Lists, TableInput, lists};
use super::model::Model;
use super::work::{Raised, exception, keyword, on_this_thread};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::model;
use crate::edges::output::{Audience, Destination, Frame, Sheet};
use crate::edges::settings_file::Section;
use crate::edges::table::{ReadSummary, Source, TableSettings};
use crate::fronts::report::html::{self, Recipe};
use crate::fronts::report::{Document, terminal, workbook};
use crate::studies::replay::{ReplaySettings, Replays, TraceFile};

/// The arguments that every native function takes. `python/ares/_settings.py` creates them.
#[derive(FromPyObject)]
pub struct Call {
    /// The call as a report shows it.
    text: String,
    /// The keyword arguments, as JSON.
    settings: String,
    pub frames: Vec<TableInput>,
    pub seed: u64,
    pub threads: usize,
}

impl Call {
    pub fn section(&self) -> Result<Section> {
        serde_json::from_str(&self.settings)
            .map(Section::of_values)
            .map_err(|error| Error::Usage(format!("a setting is out of range: {error}")))
    }

    /// Returns the settings for reading a table, and fails if the call has any other keyword.
    pub fn table_settings(&self) -> Result<TableSettings> {
        let mut section = self.section()?;
        section
            .settings()
            .and_then(|settings| section.finish().map(|()| settings))
    }

    /// Opens the trace, with the keywords that are left in the section as its settings.
    pub fn trace(&self, given: &TableInput, section: Section) -> Result<TraceFile> {
        let trace = given.trace(&ReplaySettings::of_section(section)?, &self.frames)?;
        Ok(TraceFile {
            seed: self.seed,
            ..trace
        })
    }

    /// Creates an answer from a document that is already complete.
    pub fn finished(&self, (document, json): (Document, Value)) -> Answer {
        self.answer(json, move |_| Ok(document.clone()))
    }

    /// Creates an answer whose document is built on demand.
    pub fn answer(
        &self,
        json: Value,
        document: impl Fn(bool) -> Result<Document> + Send + Sync + 'static,
    ) -> Answer {
        let recipe = Recipe {
            command: self.text.clone(),
            seed: self.seed,
            ..Recipe::default()
        };
        Answer {
            json,
            recipe,
            sources: Vec::new(),
            document: Box::new(document),
            tables: Vec::new(),
            sheets: None,
            text: None,
            model: None,
            raised: Raised::default(),
        }
    }
}

type Lazy<T> = Box<dyn Fn() -> Result<T> + Send + Sync>;

/// The result of a call, which `python/ares/_results.py` wraps.
#[pyclass(frozen, module = "ares._native")]
pub struct Answer {
    json: Value,
    recipe: Recipe,
    sources: Vec<Source>,
    /// Builds the report. The argument says whether it is for an HTML page, which needs charts.
    document: Box<dyn Fn(bool) -> Result<Document> + Send + Sync>,
    tables: Vec<(&'static str, Lazy<Frame>)>,
    sheets: Option<Lazy<Vec<Sheet>>>,
    /// The content of a text file that the command would write, such as a `slurm.conf`.
    #[pyo3(get)]
    pub text: Option<String>,
    pub model: Option<Arc<model::Model>>,
    /// Holds an exception from a Python policy. Building the page replays the policies again, so
    /// one can be raised after the call has returned.
    pub raised: Raised,
}

/// Converts warnings to text, with settings spelled as Python keywords.
pub fn spelled(
    warnings: impl IntoIterator<Item = impl Into<Message>>,
) -> impl Iterator<Item = String> {
    warnings
        .into_iter()
        .map(|warning| warning.into().spelled(keyword))
}

impl Answer {
    pub fn with_warnings(mut self, warnings: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        for warning in spelled(warnings) {
            if !self.recipe.warnings.contains(&warning) {
                self.recipe.warnings.push(warning);
            }
        }
        self
    }

    /// Adds input files, and the summary and warnings from reading them.
    pub fn with_inputs(
        mut self,
        sources: impl IntoIterator<Item = Source>,
        read: &ReadSummary,
    ) -> Self {
        self.sources.extend(sources);
        self.recipe.reads.extend(
            [read.sentence()]
                .into_iter()
                .chain(read.notes.iter().cloned()),
        );
        self.with_warnings(read.warnings.clone())
    }

    /// Adds the inputs and warnings of replays. `sources` are any input files besides those of the
    /// trace.
    pub fn with_replays(
        self,
        Replays {
            setup, warnings, ..
        }: &Replays,
        sources: &[Source],
    ) -> Self {
        self.with_inputs(setup.sources.iter().chain(sources).cloned(), &setup.read)
            .with_warnings(warnings.clone())
    }

    pub fn with_table(
        mut self,
        name: &'static str,
        table: impl Fn() -> Result<Frame> + Send + Sync + 'static,
    ) -> Self {
        self.tables.push((name, Box::new(table)));
        self
    }

    /// Adds a table that is already built. This is for a table that copies an input file, which
    /// could change before Python asks for the table.
    pub fn with_frame(self, name: &'static str, frame: Frame) -> Self {
        self.with_table(name, move || Ok(frame.clone()))
    }

    pub fn with_sheets(
        self,
        sheets: impl Fn() -> Result<Vec<Sheet>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            sheets: Some(Box::new(sheets)),
            ..self
        }
    }

    /// Adds the inputs, reading summaries and warnings that a command has recorded.
    pub fn with_record(mut self, recipe: Recipe, sources: Vec<Source>) -> Self {
        (self.recipe.reads, self.sources) = (recipe.reads, sources);
        self.with_warnings(recipe.warnings)
    }
}

fn page_destination(path: &Path) -> Result<Destination> {
    Destination::check_extension(path, "a report", &["html", "htm"])?;
    Destination::check(path)
}

/// Writes the page of a result that was pickled. The permissions of its inputs are no longer known,
/// so only the owner may read the file.
#[pyfunction]
pub fn write_page(path: PathBuf, page: &str) -> PyResult<()> {
    let write = || {
        page_destination(&path)?
            .readable_by(Audience::Owner)
            .staged_with(page.as_bytes())?
            .commit()
    };
    write().map_err(exception)
}

#[pymethods]
impl Answer {
    fn json(&self) -> String {
        let mut json = self.json.clone();
        json["warnings"] = json!(self.recipe.warnings);
        json.to_string()
    }

    fn model(&self) -> Option<Model> {
        self.model.clone().map(Model)
    }

    fn table_names(&self) -> Vec<&'static str> {
        self.tables.iter().map(|(name, _)| *name).collect()
    }

    fn table(&self, py: Python, name: &str) -> PyResult<Option<Lists>> {
        let found = self
            .tables
            .iter()
            .find(|(table_name, _)| *table_name == name);
        found
            .map(|(_, table)| lists(py, on_this_thread(py, &self.raised, table)?))
            .transpose()
    }

    fn workbook(&self, py: Python, path: PathBuf) -> PyResult<()> {
        on_this_thread(py, &self.raised, || {
            Destination::check_extension(&path, "a workbook", &["xlsx"])?;
            let sheets = self
                .sheets
                .as_ref()
                .ok_or_else(|| Error::Usage("this result has no workbook".into()))?;
            let file = Destination::check(&path)?;
            let document = (self.document)(false)?;
            let assembled = workbook::assemble(&document, vec![sheets()?])?;
            let mut staged = file.staged_workbook(&assembled)?;
            staged.derive_from(&self.sources)?;
            staged.commit()
        })
    }

    fn summary(&self, as_html: bool) -> PyResult<String> {
        let mut document = (self.document)(false).map_err(exception)?;
        // The suggested next step is a shell command, which does not help in Python.
        document.next = None;
        document.keep_summary();
        if as_html {
            return html::summary(&document).map_err(exception);
        }
        Ok(format!(
            "{}\n{}",
            terminal::render(&document, false, &[]),
            self.recipe.reads.join("\n")
        ))
    }

    fn page(&self, py: Python, path: Option<PathBuf>) -> PyResult<String> {
        on_this_thread(py, &self.raised, || {
            let file = path.as_deref().map(page_destination).transpose()?;
            let inputs = self.sources.iter().map(Source::fingerprint);
            let page = html::render(
                &(self.document)(true)?,
                &Recipe {
                    inputs: inputs.collect::<Result<_>>()?,
                    ..self.recipe.clone()
                },
            )?;
            if let Some(file) = file {
                let mut staged = file.staged_with(page.as_bytes())?;
                staged.derive_from(&self.sources)?;
                staged.commit()?;
            }
            Ok(page)
        })
    }
}
