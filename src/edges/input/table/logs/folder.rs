//! A folder of daily logs as one source.

use std::path::Path;

use super::super::layout::sample;
use super::detect;
use crate::core::error::{Error, Result};
use crate::edges::input::Source;

/// `None` if no file in it is a log.
pub fn open_folder(path: &Path) -> Result<Option<Source>> {
    let entries = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<std::path::PathBuf> =
        entries.map_err(|source| Error::io("read", path, source))?;
    files.sort();
    let (mut logs, mut others, mut kind) = (Vec::new(), Vec::new(), None);
    for file in files {
        let name = file
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        if !file.is_file() {
            others.push(name);
            continue;
        }
        let source = Source::open(&file)?;
        // A damaged archive is an error, and any other file that is not text is just no log.
        if source.head(1 << 16)?.is_empty() {
            continue;
        }
        match sample(&source, None).ok().and_then(|lines| detect(&lines)) {
            None => others.push(name),
            Some(format) if *kind.get_or_insert(format) == format => logs.push(source),
            Some(_) => {
                let problem = format!(
                    "it is another scheduler's log than {}; move one of them",
                    logs[0].name()
                );
                return Err(Error::in_file(source.name(), problem));
            }
        }
    }
    Ok(kind.map(|_| Source::of_folder(path, logs, others)))
}
