//! Writes a site from the Slurm that this machine belongs to.

mod aliases;
mod conf;

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::Serialize;

use self::aliases::Aliases;
use crate::core::error::{Error, Result, some_of};
use crate::core::limits;
use crate::core::workload::time::{Millis, SECOND, Span};
use crate::edges::output::{Destination, Staged};
use crate::edges::site::folder;
use crate::edges::slurm::job_dump::JobDump;
use crate::edges::slurm::{dumps, own_conf};

#[derive(Debug, Clone, Copy)]
pub struct CollectSettings {
    pub since: Span,
    pub anonymise: bool,
}

#[derive(Default, Serialize)]
pub struct Collection {
    pub cluster: String,
    /// In seconds since 1970.
    pub from: i64,
    pub rows: usize,
    pub files: Vec<&'static str>,
    /// The files whose commands were refused.
    pub missing: Vec<&'static str>,
    #[serde(skip)]
    pub staged: Vec<Staged>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

struct Collector<'p> {
    folder: &'p Path,
    aliases: Option<Aliases>,
    /// The names of partitions, QOS and features, which stay as they are.
    kept_names: BTreeSet<String>,
    users: BTreeSet<String>,
    result: Collection,
}

/// Nothing is written until the caller commits the staged files. `progress` is told the share that is done.
pub fn collect(
    folder: &Path,
    settings: CollectSettings,
    progress: &dyn Fn(f64),
) -> Result<Collection> {
    if !(SECOND..=limits::RUN_TIME).contains(&settings.since.0) {
        return Err(Error::setting(
            "%s must be from a second to 10 years",
            &["since"],
        ));
    }
    let now = jiff::Timestamp::now().as_second() * SECOND;
    let (from, aliases) = (
        now - settings.since.0,
        settings.anonymise.then(Aliases::default),
    );
    let result = Collection {
        from: from / SECOND,
        ..Collection::default()
    };
    let mut collector = Collector {
        folder,
        aliases,
        kept_names: BTreeSet::new(),
        users: BTreeSet::new(),
        result,
    };
    let jobs = collector.destination(folder::JOBS).stage()?;

    let conf = own_conf::read()?;
    collector.result.cluster = conf
        .get("clustername")
        .map(|name| name.lower())
        .unwrap_or_default();
    collector.result.warnings.clone_from(&conf.read.warnings);
    collector.kept_names.extend(conf::names(&conf));
    collector.add(folder::CONF, &conf::text(&conf, !settings.anonymise))?;
    collector.add(folder::SINCE, &format!("{}\n", from / SECOND))?;
    collector.add_jobs(jobs, from, now, progress)?;
    collector.add_dumps(from, now)?;

    let Collector {
        aliases,
        kept_names,
        users,
        mut result,
        ..
    } = collector;
    let telling: Vec<&String> = kept_names
        .iter()
        .filter(|name| aliases.as_ref().is_some_and(|aliases| aliases.hides(name)))
        .collect();
    let is_private = conf
        .get("privatedata")
        .is_some_and(|setting| setting.lower().contains("jobs"));
    let doubts = [
        (!telling.is_empty()).then(|| format!("partitions, QOS and features keep their names, and these are also those of users or accounts: {}", some_of(&telling))),
        (result.rows == 0).then(|| format!("sacct shows no job in the last {}", settings.since)),
        (is_private && users.len() <= 1).then(|| "PrivateData may hide other users' jobs from you, and a replay needs them all; collect as root or as an operator".into()),
    ];
    result.warnings.extend(doubts.into_iter().flatten());
    Ok(result)
}

impl Collector<'_> {
    fn destination(&self, file: &str) -> Destination {
        Destination::unchecked(self.folder.join(file)).with_folders()
    }

    fn add(&mut self, file: &'static str, text: &str) -> Result<()> {
        self.result
            .staged
            .push(self.destination(file).staged_with(text.as_bytes())?);
        self.result.files.push(file);
        Ok(())
    }

    fn add_jobs(
        &mut self,
        mut file: Staged,
        from: Millis,
        until: Millis,
        progress: &dyn Fn(f64),
    ) -> Result<()> {
        let (mut dump, mut writer, path) = (
            JobDump::new(from, until),
            BufWriter::new(&mut file),
            self.folder.join(folder::JOBS),
        );
        let failed = |source| Error::io("write", &path, source);
        let mut header = Vec::new();
        while dump.left() > 0 {
            let rows = dump.next_piece()?;
            if header.is_empty() {
                header.clone_from(&dump.fields);
                writeln!(writer, "{}", header.join("|")).map_err(failed)?;
            }
            for mut row in rows {
                for (&field, cell) in dump.fields.iter().zip(&mut row) {
                    match field {
                        "Partition" | "QOS" => {
                            self.kept_names.extend(cell.split(',').map(String::from))
                        }
                        "User" if self.users.len() < 2 => _ = self.users.insert(cell.clone()),
                        _ => {}
                    }
                    self.aliases
                        .iter_mut()
                        .for_each(|aliases| *cell = aliases.cell(field, cell));
                }
                writeln!(writer, "{}", row.join("|")).map_err(failed)?;
                self.result.rows += 1;
            }
            progress(1.0 - dump.left() as f64 / (until - from) as f64);
        }
        writer.flush().map_err(failed)?;
        drop(writer);
        self.result.staged.push(file);
        self.result.files.push(folder::JOBS);
        Ok(())
    }

    fn add_dumps(&mut self, from: Millis, now: Millis) -> Result<()> {
        for dump in dumps::all(&self.result.cluster, from, now) {
            let name_header = if dump.file == folder::RESERVATIONS {
                "Reservation"
            } else {
                "Name"
            };
            match dump.take() {
                Ok(text) if text.contains('|') => {
                    let qos = text.lines().skip(1).filter(|_| dump.file == folder::QOS);
                    self.kept_names.extend(
                        qos.filter_map(|line| line.split('|').next())
                            .map(String::from),
                    );
                    let text = self
                        .aliases
                        .as_mut()
                        .map(|aliases| aliases.table(&text, name_header))
                        .unwrap_or(text);
                    self.add(dump.file, &text)?;
                }
                refused => {
                    let reason = refused.map_or_else(
                        |error| error.to_string(),
                        |_| "its command printed no table".into(),
                    );
                    if self.folder.join(dump.file).exists() {
                        let problem = format!(
                            "this older file would not match the new ones, so nothing was written; remove it, or name a new folder. It cannot be renewed: {reason}"
                        );
                        return Err(Error::in_file(
                            self.folder.join(dump.file).display(),
                            problem,
                        ));
                    }
                    self.result.warnings.push(format!(
                        "{} is left out, so the site lacks {}: {reason}",
                        dump.file, dump.content
                    ));
                    self.result.missing.push(dump.file);
                }
            }
        }
        Ok(())
    }
}
