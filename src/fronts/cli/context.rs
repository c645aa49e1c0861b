//! The state that every command keeps while it runs: its inputs, its warnings and its outputs. A
//! command declares its outputs first, so that a bad path fails before any long work. It then
//! stages each file, and `Context::finish` puts the files in place together, so a failed command
//! leaves no output.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::Sender;

use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::options::flag;
use super::{console, progress};
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::model::Model;
use crate::core::policy::Policy;
use crate::core::workload::DEFAULT_SEED;
use crate::edges::model_file::check_model_name;
use crate::edges::output::protection::refuse_same;
use crate::edges::output::{Audience, Destination, Sheet, Staged, TableWriter};
use crate::edges::table::{ReadSummary, Source};
use crate::fronts::report::chart::{Size, draw};
use crate::fronts::report::html::{self, Recipe};
use crate::fronts::report::{Document, terminal, workbook};
use crate::studies::replay::{PolicyReader, ReplaySettings, Replays, TraceFile};

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Report")]
pub struct ReportOptions {
    /// Write the result, with its tables and charts, as a self-contained HTML page
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write each chart as an SVG file into this folder
    #[arg(long, value_name = "DIR")]
    pub svg: Option<PathBuf>,
}

#[derive(Serialize)]
struct WithWarnings<T> {
    #[serde(flatten)]
    result: T,
    warnings: Vec<String>,
}

/// The command line with which Ares was started.
#[derive(Default)]
pub struct Call {
    /// The words that start `ares` when the running binary is another program, such as Python.
    pub program: Vec<String>,
    pub arguments: Vec<OsString>,
}

/// The global options, inputs, warnings and pending outputs of one command.
pub struct Context {
    pub call: Call,
    pub json: bool,
    pub has_details: bool,
    pub given_seed: Option<u64>,
    /// Whether to create the missing parent folders of outputs.
    pub makes_folders: bool,
    /// Whether each message begins with the time.
    is_logged: bool,
    sources: Vec<Source>,
    outputs: Vec<PathBuf>,
    staged: Vec<Staged>,
    recipe: Recipe,
    page: Option<Destination>,
    chart_folder: Option<PathBuf>,
    /// The workbook's destination, and the sheets that each step has added so far.
    workbook: Option<(Destination, Vec<Vec<Sheet>>)>,
    /// The channel to a caller within this process. If it is set, the result is sent there and
    /// nothing is printed.
    caller: Option<Sender<Finished>>,
}

/// A command's result, as it is sent to a caller within this process.
#[cfg_attr(
    not(feature = "python"),
    allow(dead_code, reason = "only Python is such a caller")
)]
pub struct Finished {
    pub document: Document,
    pub json: serde_json::Value,
    pub recipe: Recipe,
    pub sources: Vec<Source>,
}

impl Context {
    pub fn new(json: bool, given_seed: Option<u64>) -> Self {
        Self {
            call: Call::default(),
            json,
            has_details: false,
            given_seed,
            makes_folders: false,
            is_logged: false,
            sources: Vec::new(),
            outputs: Vec::new(),
            staged: Vec::new(),
            recipe: Recipe::default(),
            page: None,
            chart_folder: None,
            workbook: None,
            caller: None,
        }
    }

    #[cfg(feature = "python")]
    pub fn for_caller(self, caller: Sender<Finished>) -> Self {
        Self {
            caller: Some(caller),
            ..self
        }
    }

    pub fn is_silent(&self) -> bool {
        self.caller.is_some()
    }

    /// Makes each message begin with the time, which suits a command that keeps running.
    pub fn logged(self) -> Self {
        Self {
            is_logged: true,
            ..self
        }
    }

    fn note(&self, text: &str) {
        match self.is_logged {
            _ if self.is_silent() => {}
            true => console::log(text),
            false => console::note(text),
        }
    }

    pub fn seed(&self) -> u64 {
        self.given_seed.unwrap_or(DEFAULT_SEED)
    }

    pub fn open(&mut self, path: &Path) -> Result<Source> {
        let source = Source::open(path)?;
        self.add_inputs([source.clone()])?;
        Ok(source)
    }

    /// Reads a model whose scores the command will use, and prints any warning about those scores.
    pub fn scoring_model(&mut self, path: &Path) -> Result<Model> {
        let model = Model::read(&self.open(path)?)?;
        self.warn(model.warning_about_scores());
        Ok(model)
    }

    pub fn open_trace(&mut self, path: &Path, settings: &ReplaySettings) -> Result<TraceFile> {
        let trace = TraceFile {
            seed: self.seed(),
            ..TraceFile::open(path, settings)?
        };
        let sources = [trace.source.clone()]
            .into_iter()
            .chain(trace.since_file.clone());
        self.add_inputs(sources)?;
        Ok(trace)
    }

    /// Records input files, and fails if one of them is also an output.
    pub fn add_inputs(&mut self, sources: impl IntoIterator<Item = Source>) -> Result<()> {
        for source in sources {
            for file in source.files() {
                self.outputs
                    .iter()
                    .try_for_each(|output| refuse_same(output, file.path(), "an input"))?;
            }
            if self
                .sources
                .iter()
                .all(|known| known.name() != source.name())
            {
                self.sources.push(source);
            }
        }
        Ok(())
    }

    /// Returns the checksums of all the inputs recorded so far.
    pub fn checksums(&self) -> Result<String> {
        Source::checksums(&self.sources)
    }

    /// Declares an output. It checks that the file can be written, and that it is neither an input
    /// nor another output.
    pub fn destination(&mut self, path: &Path) -> Result<Destination> {
        self.claim(path)?.checked()
    }

    /// Declares a configuration file as an output. Such an output never replaces a file that Ares
    /// did not write, or that has been changed since Ares wrote it.
    pub fn configuration_destination(
        &mut self,
        path: &Path,
        what: &str,
        extension: &str,
    ) -> Result<Destination> {
        Destination::check_extension(path, what, &[extension])?;
        self.claim(path)?.for_configuration()?.checked()
    }

    /// Adds a path to the outputs, unless it clashes with an input, another output or `--json`.
    fn claim(&mut self, path: &Path) -> Result<Destination> {
        let path = if Destination::unchecked(path.into()).is_standard_output() {
            Path::new("-")
        } else {
            path
        };
        if path == Path::new("-") && (self.json || self.outputs.iter().any(|other| other == path)) {
            return Err(Error::Usage(
                "standard output can take one table or --json, not both; name a file".into(),
            ));
        }
        self.sources
            .iter()
            .flat_map(Source::files)
            .try_for_each(|source| refuse_same(path, source.path(), "an input"))?;
        self.outputs
            .iter()
            .try_for_each(|other| refuse_same(path, other, "another output"))?;
        self.outputs.push(path.into());
        let destination = Destination::unchecked(path.into());
        Ok(if self.makes_folders {
            destination.with_folders()
        } else {
            destination
        })
    }

    pub fn model_destination(&mut self, path: &Path) -> Result<Destination> {
        check_model_name(path)?;
        self.destination(path)
    }

    /// Stages a model file. Models are meant to be shared, so anyone may read the file. The
    /// exception is a model with a categorical feature: it lists that feature's values, which may
    /// be names, so it is as private as the inputs.
    pub fn stage_model(&mut self, model: &Model, output: &Destination) -> Result<()> {
        let has_names = model.extras().iter().any(|extra| extra.levels.is_some());
        let audience = if has_names {
            Audience::AsInputs
        } else {
            Audience::Anyone
        };
        self.stage(
            output
                .clone()
                .readable_by(audience)
                .staged_with(&model.to_bytes()?)?,
        );
        Ok(())
    }

    pub fn table_destination(&mut self, path: Option<&PathBuf>) -> Result<Option<Destination>> {
        path.map(|path| TableWriter::check_format(path).and_then(|()| self.destination(path)))
            .transpose()
    }

    pub fn plan_report(&mut self, options: &ReportOptions) -> Result<()> {
        if let Some(path) = &options.report {
            Destination::check_extension(path, "a report", &["html", "htm"])?;
            self.page = Some(self.destination(path)?);
        }
        if let Some(folder) = &options.svg {
            Destination::unchecked(folder.join("chart.svg"))
                .with_folders()
                .checked()?;
        }
        self.chart_folder.clone_from(&options.svg);
        Ok(())
    }

    /// Whether charts will be needed: for an HTML page, for SVG files or by an in-process caller.
    pub fn has_page(&self) -> bool {
        self.page.is_some() || self.chart_folder.is_some() || self.caller.is_some()
    }

    pub fn plan_workbook(&mut self, path: Option<&PathBuf>) -> Result<()> {
        if let Some(path) = path {
            Destination::check_extension(path, "a workbook", &["xlsx"])?;
            self.workbook = Some((self.destination(path)?, Vec::new()));
        }
        Ok(())
    }

    /// Adds sheets to the workbook. `make` is called only if a workbook was requested.
    pub fn add_sheets(&mut self, make: impl FnOnce() -> Result<Vec<Sheet>>) -> Result<()> {
        if let Some((_, steps)) = &mut self.workbook {
            steps.push(make()?);
        }
        Ok(())
    }

    /// Holds a finished file until the whole command has succeeded.
    pub fn stage(&mut self, staged: Staged) {
        self.staged.push(staged);
    }

    /// Prints each warning that has not been printed yet, and keeps it for the report.
    pub fn warn(&mut self, warnings: impl IntoIterator<Item = impl Into<Message>>) {
        for warning in warnings
            .into_iter()
            .map(|warning| warning.into().spelled(flag))
        {
            if !self.recipe.warnings.contains(&warning) {
                self.note(&format!("warning: {warning}"));
                self.recipe.warnings.push(warning);
            }
        }
    }

    /// Prints what was read from a file, with its notes and warnings, and keeps that for the
    /// report.
    pub fn report_read(&mut self, read: &ReadSummary) {
        for sentence in [read.sentence()]
            .into_iter()
            .chain(read.notes.iter().cloned())
        {
            self.note(&sentence);
            self.recipe.reads.push(sentence);
        }
        self.warn(read.warnings.iter().cloned());
    }

    /// Reads a trace and the named policies. If no policy is named, the trace's default baseline is
    /// used.
    pub fn load(
        &mut self,
        trace: &TraceFile,
        names: &[String],
        others: &[Policy],
    ) -> Result<Replays> {
        let mut reader = PolicyReader::new(trace, Path::new(""))?;
        let replays = Replays::prepare(trace, &mut reader, names, others)?;
        self.register_replays(&replays, reader.sources)
            .map(|()| replays)
    }

    /// Records the files from which a trace and its policies were read, and prints what was read.
    pub fn register_replays(&mut self, replays: &Replays, sources: Vec<Source>) -> Result<()> {
        self.add_inputs(
            sources
                .into_iter()
                .chain(replays.setup.sources.iter().cloned()),
        )?;
        self.report_read(&replays.setup.read);
        self.warn(replays.warnings.iter().cloned());
        Ok(())
    }

    /// Writes the report, puts every file in its place, and prints the result.
    pub fn finish(mut self, document: &Document, result: impl Serialize) -> Result<()> {
        if let Some(page) = &self.page {
            self.recipe.inputs = self
                .sources
                .iter()
                .map(Source::fingerprint)
                .collect::<Result<_>>()?;
            (self.recipe.command, self.recipe.seed) = (self.call.line(), self.seed());
            self.staged
                .push(page.staged_with(html::render(document, &self.recipe)?.as_bytes())?);
        }
        for (folder, chart) in self
            .chart_folder
            .iter()
            .flat_map(|folder| document.charts().map(move |chart| (folder, chart)))
        {
            let file =
                Destination::unchecked(folder.join(&chart.id).with_extension("svg")).with_folders();
            self.staged
                .push(file.staged_with(draw(chart, Size::Wide)?.as_bytes())?);
        }
        if let Some((file, steps)) = self.workbook.take() {
            self.staged
                .push(file.staged_workbook(&workbook::assemble(document, steps)?)?);
        }
        for file in &mut self.staged {
            file.derive_from(&self.sources)?;
        }
        if let Some(caller) = self.caller {
            Staged::commit_all(self.staged)?;
            let (document, json) = (document.clone(), serde_json::json!(result));
            _ = caller.send(Finished {
                document,
                json,
                recipe: self.recipe,
                sources: self.sources,
            });
            return Ok(());
        }
        progress::end();
        let destinations: Vec<Destination> = self
            .staged
            .iter()
            .map(|file| file.destination().clone())
            .collect();
        if !self.staged.is_empty() {
            uninterrupted(|| Staged::commit_all(self.staged))?;
        }
        // An output is closed if it is a pipe whose reader has left.
        let (closed, written): (Vec<_>, Vec<_>) =
            destinations.iter().partition(|file| file.is_closed());
        let written: Vec<String> = written
            .iter()
            .filter(|file| !file.is_receipt())
            .map(|file| file.path().display().to_string())
            .collect();
        if closed.iter().any(|file| file.path() == Path::new("-")) {
            return Ok(());
        }
        if self.json {
            return console::print_json(&WithWarnings {
                result,
                warnings: self.recipe.warnings,
            });
        }
        if written.iter().any(|path| path == "-") {
            console::note(terminal::render(document, self.has_details, &[]));
            return Ok(());
        }
        let time = if self.is_logged {
            console::time() + "\n"
        } else {
            String::new()
        };
        console::print(time + &terminal::render(document, self.has_details, &written))
    }
}

/// Runs `work`, and postpones SIGINT and SIGTERM until it is done. Files have temporary names while
/// they are put in place, and an interrupt would leave those behind.
fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let (is_done, caught) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicUsize::new(0)),
    );
    for signal in [SIGINT, SIGTERM] {
        _ = signal_hook::flag::register_conditional_default(signal, is_done.clone());
        _ = signal_hook::flag::register_usize(signal, caught.clone(), signal as usize);
    }
    let result = work();
    is_done.store(true, Ordering::SeqCst);
    if let signal @ 1.. = caught.load(Ordering::SeqCst) {
        _ = signal_hook::low_level::emulate_default_handler(signal as i32);
    }
    result
}

impl Call {
    /// Returns the arguments without `--threads`, because that option must not change a byte of the
    /// output.
    pub fn words(&self) -> Vec<String> {
        let (mut words, mut arguments) = (Vec::new(), self.arguments.iter());
        while let Some(word) = arguments
            .next()
            .map(|word| word.to_string_lossy().into_owned())
        {
            match word.strip_prefix("--threads") {
                Some("") => _ = arguments.next(),
                Some(_) => {}
                None => words.push(word),
            }
        }
        words
    }

    /// Returns the command line, quoted for a shell.
    fn line(&self) -> String {
        let words = self
            .words()
            .into_iter()
            .map(|word| format!(" {}", shell_word(&word)));
        format!("ares{}", words.collect::<String>())
    }
}

fn shell_word(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./+=:,%".contains(c));
    if is_plain {
        word.into()
    } else {
        shlex::try_quote(word).unwrap_or_default().into()
    }
}
