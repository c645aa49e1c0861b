//! Standard output and standard error. A closed pipe never panics.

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

/// Writes as it goes, so that a large result is never held as text.
pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, value).map_err(io::Error::from);
    written
        .and_then(|()| writeln!(out))
        .and_then(|()| out.flush())
        .map_err(|source| Error::io("write", "standard output", source))
}

pub fn note(text: impl Display) {
    for line in text.to_string().lines() {
        _ = progress::suspend(|| writeln!(io::stderr(), "{}", printable(line)));
    }
}

/// Now, as a log has it.
pub fn time() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn log(text: impl Display) {
    note(format!("{} {text}", time()));
}
