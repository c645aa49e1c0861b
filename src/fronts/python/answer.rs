//! A call's settings on their way in, and its result on the way out. Pages and tables are only made
//! when asked for.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use serde_json::{Value, json};

use super::frames::{Given, Lists, lists};
use super::model::Model;
use super::work::{Raised, exception, keyword, on_this_thread};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::model;
use crate::edges::input::{ReadSummary, Source, TableSettings};
use crate::edges::output::{Destination, Frame};
use crate::edges::settings_file::Section;
use crate::fronts::report::html::{self, Recipe};
use crate::fronts::report::{Document, terminal};
use crate::studies::replay::Replays;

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
            table: None,
            model: None,
            raised: Raised::default(),
        }
    }
}

#[pyclass(frozen, module = "ares._native")]
pub struct Answer {
    json: Value,
    recipe: Recipe,
    sources: Vec<Source>,
    /// Given whether it is for a page.
    document: Box<dyn Fn(bool) -> Result<Document> + Send + Sync>,
    table: Option<Box<dyn Fn() -> Result<Frame> + Send + Sync>>,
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

    pub fn with_table(self, table: impl Fn() -> Result<Frame> + Send + Sync + 'static) -> Self {
        Self {
            table: Some(Box::new(table)),
            ..self
        }
    }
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

    fn table(&self, py: Python) -> PyResult<Option<Lists>> {
        self.table
            .as_ref()
            .map(|table| lists(py, on_this_thread(py, &self.raised, table)?))
            .transpose()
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
            let check = |path: PathBuf| {
                Destination::check_extension(&path, "a report", &["html", "htm"])
                    .and_then(|()| Destination::check(&path))
            };
            let (file, inputs) = (
                path.map(check).transpose()?,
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
