//! Opens a folder of daily accounting logs as a single `Source`.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::Source;
use super::layout::sample;
use super::logs::detect;
use crate::core::error::{Error, Result};

/// Returns `None` if the folder contains no log.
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
        // A damaged archive is an error here. Any other file that is not text is simply not a log.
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
    // A file that is named like the logs but cannot be read would leave a gap in the trace, so it
    // is an error.
    let without_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "0");
    let names_of_logs = logs
        .iter()
        .filter_map(|log| Path::new(log.name()).file_name()?.to_str());
    let patterns: FxHashSet<String> = names_of_logs.map(without_digits).collect();
    if let Some(name) = others
        .iter()
        .find(|name| patterns.contains(&without_digits(name)) && path.join(name).is_file())
    {
        let problem = "it is named as the other logs are, but does not begin as one; correct its \
                       first lines, or move it out of the folder";
        return Err(Error::in_file(path.join(name).display(), problem));
    }
    Ok(kind.map(|_| Source::of_folder(path, logs, others)))
}
