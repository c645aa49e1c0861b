//! This module defines the error type that the whole library uses. It also has helpers that make
//! text from the input safe to show in a message.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::message::Message;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of this library. Each message says where the problem is and, if possible, how to fix
/// it.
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
        /// The error that the operating system reported.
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
    /// A Slurm command failed or refused the request.
    #[error("{0}")]
    Slurm(String),
    /// A setting is wrong, or does not suit the input. [`Message::settings`] says which.
    #[error("{message}")]
    #[non_exhaustive]
    Setting {
        /// What is wrong, and which setting fixes it.
        message: Message,
        /// Whether the setting would be wrong for any input.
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
            // An in-memory table has a name like `<trace>`, and has rows instead of lines.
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

    /// Reports invalid settings. `text` has one `%s` for each of them.
    pub(crate) fn setting(text: impl Into<String>, settings: &[&'static str]) -> Self {
        Self::usage(Message::new(text, settings))
    }

    pub(crate) fn usage(message: Message) -> Self {
        Self::Setting {
            message,
            is_usage: true,
        }
    }

    /// Reports settings that are valid in general, but do not suit this input.
    pub(crate) fn unsuitable(message: Message) -> Self {
        Self::Setting {
            message,
            is_usage: false,
        }
    }

    /// Converts an error about settings into a plain-text error, using `spell` to write each
    /// setting.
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

    /// Reports a name that is not among the `valid` names.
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

/// Quotes text from the input for a message. The text is shortened and made safe to print.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN: usize = 60;
    let shown: String = text.chars().take(SHOWN).collect();
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    format!("`{}{ellipsis}`", printable(&shown))
}

/// Replaces with spaces the characters that could control a terminal or reverse the text direction.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || steers_layout(c), " ")
}

/// Whether `c` is a Unicode bidirectional control, line separator or paragraph separator.
pub(crate) fn steers_layout(c: char) -> bool {
    matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Lists names for a message, and truncates a very long list.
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

/// Lists the first few names for a message.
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

/// Runs `call` and returns `None` if it panics. Some third-party libraries panic on a damaged file
/// or a full disk.
pub(crate) fn contain_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    CONTAINING_PANICS.fetch_add(1, Ordering::SeqCst);
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call));
    CONTAINING_PANICS.fetch_sub(1, Ordering::SeqCst);
    result.ok()
}

/// Whether any thread is inside `contain_panic`. The panic hook stays silent in that case.
pub(crate) fn is_containing_panics() -> bool {
    CONTAINING_PANICS.load(Ordering::SeqCst) > 0
}
