//! A call's settings on their way in, and its result on the way out. Pages and tables are only made
//! when asked for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::{Value, json};

use super::frames::{Given, Lists, lists};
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

/// What all calls take. `python/ares/_settings.py` makes it.
#[derive(FromPyObject)]
pub struct Call {
    /// The call as a report shows it.
    text: String,
    /// The keyword arguments, as JSON.
    settings: String,
    pub frames: Vec<Given>,
    pub seed: u64,
    pub threads: usize,
}

impl Call {
    pub fn section(&self) -> Result<Section> {
        serde_json::from_str(&self.settings)
            .map(Section::of_values)
            .map_err(|error| Error::Usage(format!("a setting is out of range: {error}")))
    }

    /// For a call that takes no others.
    pub fn table_settings(&self) -> Result<TableSettings> {
        let mut section = self.section()?;
        section
            .settings()
            .and_then(|settings| section.finish().map(|()| settings))
    }

    /// The trace, with the keywords that are left in the section as its settings.
    pub fn trace(&self, given: &Given, section: Section) -> Result<TraceFile> {
        let trace = given.trace(&ReplaySettings::of_section(section)?, &self.frames)?;
        Ok(TraceFile {
            seed: self.seed,
            ..trace
        })
    }

    /// For a result whose page needs no further work.
    pub fn finished(&self, (document, json): (Document, Value)) -> Answer {
        self.answer(json, move |_| Ok(document.clone()))
    }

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

#[pyclass(frozen, module = "ares._native")]
pub struct Answer {
    json: Value,
    recipe: Recipe,
    sources: Vec<Source>,
    /// Given whether it is for a page.
    document: Box<dyn Fn(bool) -> Result<Document> + Send + Sync>,
    tables: Vec<(&'static str, Lazy<Frame>)>,
    sheets: Option<Lazy<Vec<Sheet>>>,
    /// A file that the command would write as text.
    #[pyo3(get)]
    pub text: Option<String>,
    pub model: Option<Arc<model::Model>>,
    /// A page replays the policies again.
    pub raised: Raised,
}

pub fn spelled(
    warnings: impl IntoIterator<Item = impl Into<Message>>,
) -> impl Iterator<Item = String> {
    warnings
        .into_iter()
        .map(|warning| warning.into().spelled(keyword))
}

impl Answer {
    pub fn warning(mut self, warnings: impl IntoIterator<Item = impl Into<Message>>) -> Self {
        for warning in spelled(warnings) {
            if !self.recipe.warnings.contains(&warning) {
                self.recipe.warnings.push(warning);
            }
        }
        self
    }

    pub fn reading(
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
        self.warning(read.warnings.clone())
    }

    /// `sources` are the files beside the trace's own.
    pub fn replaying(
        self,
        Replays {
            setup, warnings, ..
        }: &Replays,
        sources: &[Source],
    ) -> Self {
        self.reading(setup.sources.iter().chain(sources).cloned(), &setup.read)
            .warning(warnings.clone())
    }

    pub fn with_table(
        mut self,
        name: &'static str,
        table: impl Fn() -> Result<Frame> + Send + Sync + 'static,
    ) -> Self {
        self.tables.push((name, Box::new(table)));
        self
    }

    /// For a table that is made at once, since its file may change before it is asked for.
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

    /// Takes over what a command has read and warned of.
    pub fn with_record(mut self, recipe: Recipe, sources: Vec<Source>) -> Self {
        (self.recipe.reads, self.sources) = (recipe.reads, sources);
        self.warning(recipe.warnings)
    }
}

fn page_destination(path: &Path) -> Result<Destination> {
    Destination::check_extension(path, "a report", &["html", "htm"])?;
    Destination::check(path)
}

/// Writes the page of a result that was pickled. Its inputs are no longer known, so it is private.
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
        let found = self.tables.iter().find(|(own, _)| *own == name);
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
            let mut staged = file.staged_workbook(&workbook::assemble(
                &(self.document)(false)?,
                vec![sheets()?],
            )?)?;
            staged.derive_from(&self.sources)?;
            staged.commit()
        })
    }

    fn summary(&self, as_html: bool) -> PyResult<String> {
        let mut document = (self.document)(false).map_err(exception)?;
        // What to do next is put in the command line's words.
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
            let (file, inputs) = (
                path.as_deref().map(page_destination).transpose()?,
                self.sources.iter().map(Source::fingerprint),
            );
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
