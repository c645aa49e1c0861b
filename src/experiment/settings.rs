//! Scenario and sweep files. Their keys are the command line's options without the dashes, and go
//! through the same parser, so the two cannot drift apart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Command};
use toml::Value;

use crate::error::{Error, Result, listed, quoted};
use crate::input::Source;

pub const FORMAT_VERSION: i64 = 1;

/// One table of a settings file. Keys are taken out as they are understood; the rest are options.
#[derive(Clone)]
pub struct Section {
    file: Arc<(String, String)>,
    pub folder: PathBuf,
    values: toml::Table,
    /// The keys that have been asked for, to list beside an unknown one.
    known: Vec<String>,
}

impl Section {
    pub fn read(path: &Path) -> Result<(Self, Source)> {
        let source = Source::open(path)?;
        let folder = path.parent().unwrap_or(Path::new("")).into();
        let mut top = Self {
            file: Arc::new((source.name().into(), source.text()?)),
            folder,
            values: source.toml()?,
            known: Vec::new(),
        };
        match top.take("version") {
            None | Some(Value::Integer(1..=FORMAT_VERSION)) => Ok((top, source)),
            Some(_) => Err(top.fault(
                "version",
                format!("this ares reads files up to version {FORMAT_VERSION}; install a newer ares"),
            )),
        }
    }

    /// An error at the first line that sets `key`.
    pub fn fault(&self, key: &str, problem: impl std::fmt::Display) -> Error {
        let sets_key = |line: &str| {
            line.trim_start_matches([' ', '\t', '['])
                .strip_prefix(key)
                .is_some_and(|rest| rest.trim_start().starts_with(['=', ']']))
        };
        Error::at(&self.file.0, self.file.1.lines().position(sets_key).map(|line| line as u64 + 1), None, problem)
    }

    fn take(&mut self, key: &str) -> Option<Value> {
        self.known.push(key.into());
        self.values.remove(key).or_else(|| self.values.remove(&key.replace('-', "_")))
    }

    /// A list, or a single value as a list of one.
    pub fn texts(&mut self, key: &str) -> Vec<String> {
        self.take(key).map(|value| words(&value)).unwrap_or_default()
    }

    pub fn text(&mut self, key: &str) -> Option<String> {
        self.texts(key).pop()
    }

    pub fn path(&mut self, key: &str) -> Option<PathBuf> {
        self.text(key).map(|path| self.folder.join(path))
    }

    pub fn required_path(&mut self, key: &str) -> Result<PathBuf> {
        self.path(key)
            .ok_or_else(|| Error::in_file(&self.file.0, format!("the key {} is missing; it names a file", quoted(key))))
    }

    /// The tables under `key`. A bare text stands for a table that has only `main_key`.
    pub fn sections(&mut self, key: &str, main_key: &str) -> Vec<Self> {
        let items = match self.take(key) {
            Some(Value::Array(items)) => items,
            single => single.into_iter().collect(),
        };
        let section = |item| {
            let values = if let Value::Table(values) = item {
                values
            } else {
                [(main_key.to_owned(), item)].into_iter().collect()
            };
            Self { values, known: Vec::new(), ..self.clone() }
        };
        items.into_iter().map(section).collect()
    }

    pub fn section(&mut self, key: &str) -> Option<Self> {
        self.sections(key, "file").pop()
    }

    /// Takes over the keys of `other` that this section does not set itself.
    pub fn inherit(&mut self, other: &Self) {
        other.values.iter().for_each(|(key, value)| _ = self.values.entry(key).or_insert(value.clone()));
        self.known.extend(other.known.iter().cloned());
    }

    pub fn set(&mut self, key: &str, value: &str) {
        self.values.insert(key.into(), value.into());
    }

    /// The keys that are left, as a command line.
    pub fn arguments(&self) -> Vec<String> {
        self.values.iter().flat_map(|(key, value)| arguments(key, value)).collect()
    }

    /// The keys that are left, as options of type `T`.
    pub fn options<T: Args>(&self) -> Result<T> {
        let command = || T::augment_args(Command::new("settings").no_binary_name(true).disable_help_flag(true));
        let valid: Vec<String> = self
            .known
            .iter()
            .cloned()
            .chain(command().get_arguments().filter_map(|option| option.get_long().map(String::from)))
            .collect();
        let reason = |error: clap::Error| {
            error.to_string().lines().next().unwrap_or_default().trim_start_matches("error: ").replace("--", "")
        };
        for (key, value) in &self.values {
            if !valid.contains(&key.replace('_', "-")) {
                return Err(self
                    .fault(key, format!("unknown key {}; the valid ones here are: {}", quoted(key), listed(&valid))));
            }
            command().try_get_matches_from(arguments(key, value)).map_err(|error| self.fault(key, reason(error)))?;
        }
        let matches = command().try_get_matches_from(self.arguments());
        matches
            .and_then(|matches| T::from_arg_matches(&matches))
            .map_err(|error| Error::in_file(&self.file.0, reason(error)))
    }
}

/// For a section that takes no options.
#[derive(Args)]
pub struct NoOptions {}

fn words(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::Table(pairs) => pairs.iter().map(|(name, value)| format!("{name}={}", words(value).join(","))).collect(),
        other => vec![other.to_string()],
    }
}

fn arguments(key: &str, value: &Value) -> Vec<String> {
    let option = format!("--{}", key.replace('_', "-"));
    match value {
        Value::Boolean(is_set) => is_set.then_some(option).into_iter().collect(),
        _ => words(value).into_iter().map(|word| format!("{option}={word}")).collect(),
    }
}
