//! The one error type of the library.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::message::Message;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. Each message names the place and, where there is one, the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file could not be read or written.
    #[error("cannot {action} {path}: {source}")]
    Io {
        /// What was being done to the file.
        action: &'static str,
        /// The file.
        path: String,
        /// The system's reason.
        source: std::io::Error,
    },
    /// A file's content is not what was expected.
    #[error("{place}: {problem}")]
    Input {
        /// Where the fault is.
        place: Place,
        /// What was found and what was expected.
        problem: String,
    },
    /// An option or a parameter is wrong.
    #[error("{0}")]
    Usage(String),
    /// The input is well formed, but the work cannot be done with it.
    #[error("{0}")]
    Unsuitable(String),
    /// A Slurm command failed or refused.
    #[error("{0}")]
    Slurm(String),
    /// A setting is wrong, or does not suit the input. [`Message::settings`] says which.
    #[error("{message}")]
    #[non_exhaustive]
    Setting {
        /// What is wrong, and which setting mends it.
        message: Message,
        /// Whether it would be wrong with any input.
        is_usage: bool,
    },
    /// One of Slurm's commands is not installed.
    #[error(
        "{program} was not found; run this on a machine that has Slurm's client commands on its \
         PATH"
    )]
    #[non_exhaustive]
    SlurmMissing {
        /// The command.
        program: String,
    },
}

/// A position in an input file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Place {
    /// The file, as the user named it.
    pub file: String,
    /// The line, counted from 1.
    pub line: Option<u64>,
    /// The column's header.
    pub column: Option<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            // A table in memory is named like `<trace>`, and has no lines.
            write!(
                f,
                ", {} {line}",
                if self.file.starts_with('<') {
                    "row"
                } else {
                    "line"
                }
            )?;
        }
        if let Some(column) = &self.column {
            write!(f, ", column {column}")?;
        }
        Ok(())
    }
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl AsRef<Path>, source: std::io::Error) -> Self {
        Self::Io {
            action,
            path: path.as_ref().display().to_string(),
            source,
        }
    }

    pub(crate) fn in_file(file: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::at(file, None, None, problem)
    }

    pub(crate) fn at_line(file: impl fmt::Display, line: u64, problem: impl fmt::Display) -> Self {
        Self::at(file, Some(line), None, problem)
    }

    pub(crate) fn at(
        file: impl fmt::Display,
        line: Option<u64>,
        column: Option<String>,
        problem: impl fmt::Display,
    ) -> Self {
        Self::Input {
            place: Place {
                file: file.to_string(),
                line,
                column,
            },
            problem: problem.to_string(),
        }
    }

    /// Wrong settings, which `text` has a `%s` for.
    pub(crate) fn setting(text: impl Into<String>, settings: &[&'static str]) -> Self {
        Self::usage(Message::new(text, settings))
    }

    pub(crate) fn usage(message: Message) -> Self {
        Self::Setting {
            message,
            is_usage: true,
        }
    }

    /// Settings that do not suit this input.
    pub(crate) fn unsuitable(message: Message) -> Self {
        Self::Setting {
            message,
            is_usage: false,
        }
    }

    /// The same error as plain text, with its settings as `spell` writes them.
    pub(crate) fn spelled(self, spell: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Setting {
                message,
                is_usage: true,
            } => Self::Usage(message.spelled(spell)),
            Self::Setting {
                message,
                is_usage: false,
            } => Self::Unsuitable(message.spelled(spell)),
            other => other,
        }
    }

    /// A name that is not among the `valid` ones.
    pub(crate) fn unknown<S: AsRef<str>>(
        kind: &str,
        name: &str,
        valid: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::Usage(format!(
            "unknown {kind} {}; the valid ones are: {}",
            quoted(name),
            listed(valid)
        ))
    }
}

/// Text from the input, made safe and short enough for a message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let shown: String = text.chars().take(SHOWN).collect();
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    format!("`{}{ellipsis}`", printable(&shown))
}

/// Text without the characters that would steer a terminal, or turn the text after them around.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || steers_layout(c), " ")
}

/// Unicode's controls of direction, and its separators of lines.
pub(crate) fn steers_layout(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Names for a message, cut off when there are very many.
pub(crate) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const SHOWN: usize = 50;
    let mut names = names.into_iter();
    let mut shown: Vec<String> = names
        .by_ref()
        .take(SHOWN)
        .map(|name| printable(name.as_ref()))
        .collect();
    if names.next().is_some() {
        shown.push("...".into());
    }
    shown.join(", ")
}

/// The first few of some names.
pub(crate) fn some_of<S: AsRef<str>>(names: &[S]) -> String {
    const SHOWN: usize = 5;
    listed(
        names
            .iter()
            .take(SHOWN)
            .map(AsRef::as_ref)
            .chain((names.len() > SHOWN).then_some("...")),
    )
}

static CONTAINING_PANICS: AtomicUsize = AtomicUsize::new(0);

/// Calls a library that panics on a damaged file or a full disk; `None` if it did.
pub(crate) fn contain_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    CONTAINING_PANICS.fetch_add(1, Ordering::SeqCst);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
    CONTAINING_PANICS.fetch_sub(1, Ordering::SeqCst);
    result.ok()
}

pub(crate) fn is_containing_panics() -> bool {
    CONTAINING_PANICS.load(Ordering::SeqCst) > 0
}
