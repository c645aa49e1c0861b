//! Writes results to standard output and messages to standard error. Unlike `println!`, these
//! functions do not panic when a pipe is closed.

use std::fmt::Display;
use std::io::{self, Write};

use super::progress;
use crate::core::error::{Error, Result, printable};

pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes.as_ref())
        .and_then(|()| out.flush())
        .map_err(|source| Error::io("write", "standard output", source))
}

/// Prints JSON while it is serialized, so that a large result is never held in memory as text.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from);
    written
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
        .map_err(|source| Error::io("write", "standard output", source))
}

/// Prints a message on standard error, without disturbing the progress line.
pub fn note(text: impl Display) {
    for line in text.to_string().lines() {
        _ = progress::suspend(|| writeln!(io::stderr(), "{}", printable(line)));
    }
}

/// Returns the current time, formatted for a log.
pub fn time() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn log(text: impl Display) {
    note(format!("{} {text}", time()));
}
