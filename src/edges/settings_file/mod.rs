//! Reads scenario and sweep files. Their keys are the fields of the settings types, which serde
//! fills. `loose` converts the values, and `lines` finds the line to report in an error.

mod lines;
mod loose;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Value;

use self::lines::{TablePath, line_of};
use self::loose::{Fields, words};
use crate::core::error::{Error, Result, listed, quoted};
use crate::core::message::Message;
use crate::edges::table::Source;

pub const FORMAT_VERSION: i64 = 1;

/// One table of a settings file. Each key is removed when it is read, so any keys that remain at
/// the end are unknown.
#[derive(Clone)]
pub struct Section {
    /// The file's name and text; `None` for settings that came from no file.
    file: Option<Arc<(String, String)>>,
    /// The path to this table, followed by the paths to the tables that it inherits from.
    table_paths: Vec<TablePath>,
    pub folder: PathBuf,
    values: toml::Table,
    /// The keys that have been looked up. The error for an unknown key lists them as the valid
    /// ones.
    known: Vec<&'static str>,
}

impl Section {
    pub fn read(path: &Path) -> Result<(Self, Source)> {
        let source = Source::open(path)?;
        let folder = path.parent().unwrap_or(Path::new("")).into();
        let file = Some(Arc::new((source.name().into(), source.text()?)));
        let mut top = Self {
            file,
            table_paths: vec![TablePath::new()],
            folder,
            values: source.toml()?,
            known: Vec::new(),
        };
        let problem = match top.text("version").map(|version| version.parse::<i64>()) {
            None | Some(Ok(1..=FORMAT_VERSION)) => return Ok((top, source)),
            Some(Ok(version)) if version > FORMAT_VERSION => {
                format!(
                    "this ares reads files up to version {FORMAT_VERSION}; install a newer ares"
                )
            }
            Some(_) => {
                format!("the version must be a whole number; write version = {FORMAT_VERSION}")
            }
        };
        Err(top.fault("version", problem))
    }

    /// Parses settings in command-line form: `--key value`, `--key=value`, or `--key` for true.
    pub fn of_words(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let (mut words, mut values) = (words.into_iter().peekable(), toml::Table::new());
        while let Some(word) = words.next() {
            let option = word.strip_prefix("--").ok_or_else(|| {
                Error::Usage(format!("expected an option, found {}", quoted(&word)))
            })?;
            let (key, value) = match option.split_once('=') {
                Some((key, value)) => (key, value.into()),
                None => (
                    option,
                    words
                        .next_if(|next| !next.starts_with("--"))
                        .map_or(true.into(), Value::from),
                ),
            };
            let value = match values.remove(key) {
                Some(earlier) => Value::Array(vec![earlier, value]),
                None => value,
            };
            values.insert(key.into(), value);
        }
        Ok(Self::of_values(values))
    }

    pub fn of_values(values: toml::Table) -> Self {
        Self {
            file: None,
            table_paths: vec![TablePath::new()],
            folder: PathBuf::new(),
            values,
            known: Vec::new(),
        }
    }

    /// Returns an error that points to the line that sets `key`, in this table or in one that it
    /// inherits from.
    pub fn fault(&self, key: &str, problem: impl std::fmt::Display) -> Error {
        let Some((file, text)) = self.file.as_deref() else {
            return Error::Usage(problem.to_string());
        };
        Error::at(file, line_of(text, &self.table_paths, key), None, problem)
    }

    fn take(&mut self, key: &'static str) -> Option<Value> {
        self.known.push(key);
        self.values
            .remove(key)
            .or_else(|| self.values.remove(&key.replace('-', "_")))
    }

    /// Removes the keys that are fields of `T`, and builds a `T` from them.
    pub fn settings<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut fields = Fields::new(self);
        T::deserialize(&mut fields).map_err(|problem| fields.fault(&problem))
    }

    /// Returns an error if any key has not been read.
    pub fn finish(&self) -> Result<()> {
        let Some(key) = self.values.keys().next() else {
            return Ok(());
        };
        let problem = |valid: String| {
            format!(
                "unknown key {}; the valid ones here are: {valid}",
                quoted(key)
            )
        };
        Err(match self.file {
            Some(_) => self.fault(key, problem(listed(&self.known))),
            None => Error::usage(Message::after_input(
                problem(vec!["%s"; self.known.len()].join(", ")),
                &self.known,
            )),
        })
    }

    /// Reads a list. A single value counts as a list of one.
    pub fn texts(&mut self, key: &'static str) -> Vec<String> {
        self.take(key)
            .map(|value| words(&value))
            .unwrap_or_default()
    }

    pub fn text(&mut self, key: &'static str) -> Option<String> {
        self.texts(key).pop()
    }

    pub fn path(&mut self, key: &'static str) -> Option<PathBuf> {
        self.text(key).map(|path| self.folder.join(path))
    }

    pub fn required_path(&mut self, key: &'static str) -> Result<PathBuf> {
        self.path(key).ok_or_else(|| {
            self.fault(
                key,
                format!("the key {} is missing; it names a file", quoted(key)),
            )
        })
    }

    /// Reads the tables under `key`. A plain value is short for a table that sets only `main_key`.
    pub fn sections(&mut self, key: &'static str, main_key: &str) -> Vec<Self> {
        let items = match self.take(key) {
            Some(Value::Array(items)) => items,
            single => single.into_iter().collect(),
        };
        let section = |(item, position)| {
            let values = if let Value::Table(values) = item {
                values
            } else {
                [(main_key.to_owned(), item)].into_iter().collect()
            };
            let table_paths = vec![[&self.table_paths[0][..], &[(key, position)]].concat()];
            Self {
                file: self.file.clone(),
                table_paths,
                folder: self.folder.clone(),
                values,
                known: Vec::new(),
            }
        };
        items.into_iter().zip(0..).map(section).collect()
    }

    pub fn section(&mut self, key: &'static str) -> Option<Self> {
        self.sections(key, "file").pop()
    }

    /// Copies the keys of `other` that this section does not set itself.
    pub fn inherit(&mut self, other: &Self) {
        for (key, value) in &other.values {
            if !self
                .values
                .keys()
                .any(|existing| existing.replace('_', "-") == key.replace('_', "-"))
            {
                self.values.insert(key.clone(), value.clone());
            }
        }
        self.known.extend(&other.known);
        self.table_paths.extend_from_slice(&other.table_paths);
    }
}
