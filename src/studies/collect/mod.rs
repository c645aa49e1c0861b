//! Writes a site folder from the Slurm cluster that this machine belongs to, for `ares collect`.
//! `target` checks the folder, `conf` selects the settings to keep, and `aliases` anonymises names
//! on request.

mod aliases;
mod conf;
mod target;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use serde::Serialize;

use self::aliases::{Aliases, Content};
use self::target::SiteFolder;
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::progress::Stage;
use crate::core::workload::time::{Millis, SECOND, Span};
use crate::edges::output::Staged;
use crate::edges::slurm::folder;
use crate::edges::slurm::live::job_dump::JobDump;
use crate::edges::slurm::live::{dumps, local_conf};
use crate::edges::table::Source;

/// Separates the cells of a job in the temporary file. No command-line argument can contain this
/// character, so no cell does.
const CELL_END: &str = "\0";

#[derive(Debug, Clone, Copy)]
pub struct CollectSettings {
    pub since: Span,
    pub anonymise: bool,
}

#[derive(Default, Serialize)]
pub struct Collection {
    pub cluster: String,
    /// The start of the collected period, in seconds since 1970.
    pub from: i64,
    pub rows: usize,
    pub files: Vec<&'static str>,
    /// The files that were left out because their commands failed or printed no table.
    pub missing: Vec<&'static str>,
    #[serde(skip)]
    pub staged: Vec<Staged>,
    /// The cluster's real `slurm.conf` and the files that it includes.
    #[serde(skip)]
    pub sources: Vec<Source>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// The jobs as `sacct` reported them. They are kept in an unnamed temporary file, because they
/// cannot be anonymised until every user and account is known.
struct Jobs {
    headers: Vec<&'static str>,
    rows: File,
    has_several_users: bool,
}

/// The output of `sacctmgr` or `sshare`.
struct SideTable {
    file: &'static str,
    text: String,
}

struct Collector<'p> {
    folder: SiteFolder<'p>,
    aliases: Option<Aliases>,
    result: Collection,
}

/// Collects the site into staged files. Nothing is replaced in `folder` until the caller commits
/// them.
pub fn collect(folder: &Path, settings: CollectSettings) -> Result<Collection> {
    if !(SECOND..=limits::RUN_TIME).contains(&settings.since.0) {
        return Err(Error::setting(
            "%s must be from a second to 10 years",
            &["since"],
        ));
    }
    let now = jiff::Timestamp::now().as_second() * SECOND;
    let from = now - settings.since.0;
    let folder = SiteFolder::check(folder)?;
    let jobs_file = folder.destination(folder::JOBS).stage()?;

    let whole_conf = local_conf::read()?;
    let mut conf = conf::stripped(&whole_conf);
    let result = Collection {
        cluster: conf
            .get("clustername")
            .map(|name| name.lower())
            .unwrap_or_default(),
        from: from / SECOND,
        sources: whole_conf
            .file
            .iter()
            .chain(&whole_conf.included)
            .cloned()
            .collect(),
        warnings: whole_conf.read.warnings.clone(),
        ..Collection::default()
    };
    let mut collector = Collector {
        folder,
        aliases: settings.anonymise.then(Aliases::default),
        result,
    };
    let has_licences = conf.get("licenses").is_some_and(|list| !list.is_off());
    let jobs = collector.fetch_jobs(from, now, has_licences)?;
    let tables = collector.fetch_tables(from, now)?;
    if collector.result.rows == 0 {
        collector
            .result
            .warnings
            .push(format!("sacct shows no job in the last {}", settings.since));
    }
    if !jobs.has_several_users && local_conf::hides_jobs(&whole_conf) {
        let warning = "PrivateData may hide other users' jobs from you, and a replay needs them \
                       all; collect as root or as an operator";
        collector.result.warnings.push(warning.into());
    }

    if let Some(aliases) = &mut collector.aliases {
        conf::learn(&conf, aliases);
        tables
            .iter()
            .flat_map(SideTable::rows)
            .flatten()
            .for_each(|(content, cell)| aliases.learn(content, cell));
        aliases.settle_nodes();
        conf::anonymise(&mut conf, aliases);
    }
    collector.add(folder::CONF, &conf.text())?;
    collector.add(folder::SINCE, &format!("{}\n", from / SECOND))?;
    collector.add_jobs(jobs_file, jobs)?;
    for table in tables {
        let text = collector
            .aliases
            .as_mut()
            .map(|aliases| table.renamed(aliases));
        collector.add(table.file, text.as_ref().unwrap_or(&table.text))?;
    }
    Ok(collector.result)
}

impl SideTable {
    fn header(&self) -> &str {
        self.text.lines().next().unwrap_or_default()
    }

    fn rows(&self) -> impl Iterator<Item = Vec<(Content, &str)>> {
        let content = |header| match header {
            "Name" if self.file == folder::RESERVATIONS => Content::Reservation,
            _ => Content::of(header),
        };
        let contents: Vec<Content> = self.header().split('|').map(content).collect();
        self.text
            .lines()
            .skip(1)
            .map(move |line| contents.iter().copied().zip(line.split('|')).collect())
    }

    fn renamed(&self, aliases: &mut Aliases) -> String {
        let mut text = format!("{}\n", self.header());
        for row in self.rows() {
            let cells: Vec<String> = row
                .into_iter()
                .map(|(content, cell)| aliases.rename(content, cell))
                .collect();
            text += &(cells.join("|") + "\n");
        }
        text
    }
}

impl Collector<'_> {
    fn add(&mut self, file: &'static str, text: &str) -> Result<()> {
        self.result
            .staged
            .push(self.folder.destination(file).staged_with(text.as_bytes())?);
        self.result.files.push(file);
        Ok(())
    }

    fn fetch_jobs(&mut self, from: Millis, until: Millis, has_licences: bool) -> Result<Jobs> {
        let failed = |source| Error::io("write", std::env::temp_dir(), source);
        let mut rows = tempfile::tempfile().map_err(failed)?;
        let mut writer = BufWriter::new(&mut rows);
        let (mut dump, mut users) = (JobDump::new(from, until), BTreeSet::new());
        dump.wants_licences = has_licences;
        let stage = Stage::of_shares("Collecting jobs");
        while dump.left() > 0 {
            let piece = dump.next_piece_with_options()?;
            let contents: Vec<Content> = dump
                .fields_with_options()
                .iter()
                .map(|header| Content::of(header))
                .collect();
            for row in piece {
                for (&content, cell) in contents.iter().zip(&row) {
                    if content == Content::User && users.len() < 2 {
                        users.insert(cell.clone());
                    }
                    if let Some(aliases) = &mut self.aliases {
                        aliases.learn(content, cell);
                    }
                }
                writeln!(writer, "{}", row.join(CELL_END)).map_err(failed)?;
                self.result.rows += 1;
            }
            stage.set_share(1.0 - dump.left() as f64 / (until - from) as f64);
        }
        writer.flush().map_err(failed)?;
        drop(writer);
        self.result.warnings.extend(dump.warnings.iter().cloned());
        Ok(Jobs {
            headers: dump.fields_with_options(),
            rows,
            has_several_users: users.len() > 1,
        })
    }

    fn add_jobs(&mut self, mut file: Staged, mut jobs: Jobs) -> Result<()> {
        let contents: Vec<Content> = jobs
            .headers
            .iter()
            .map(|header| Content::of(header))
            .collect();
        let mut copy = || -> io::Result<()> {
            let mut writer = BufWriter::new(&mut file);
            writeln!(writer, "{}", jobs.headers.join("|"))?;
            jobs.rows.rewind()?;
            for line in BufReader::new(&jobs.rows).lines() {
                let line = line?;
                let cells = contents
                    .iter()
                    .zip(line.split(CELL_END))
                    .map(|(&content, cell)| match &mut self.aliases {
                        Some(aliases) => aliases.rename(content, cell),
                        None => cell.into(),
                    });
                writeln!(writer, "{}", Vec::from_iter(cells).join("|"))?;
            }
            writer.flush()
        };
        copy().map_err(|source| Error::io("write", self.folder.0.join(folder::JOBS), source))?;
        self.result.staged.push(file);
        self.result.files.push(folder::JOBS);
        Ok(())
    }

    fn fetch_tables(&mut self, from: Millis, now: Millis) -> Result<Vec<SideTable>> {
        let mut tables = Vec::new();
        for dump in dumps::all(&self.result.cluster, from, now) {
            let reason = match dump.take() {
                Ok(text) if text.contains('|') => {
                    tables.push(SideTable {
                        file: dump.file,
                        text,
                    });
                    continue;
                }
                Ok(_) => "its command printed no table".into(),
                Err(error) => error.to_string(),
            };
            let older = self.folder.0.join(dump.file);
            if older.exists() {
                let problem = format!(
                    "this older file would not match the new ones, so nothing was written; remove \
                     it, or name a new folder. It cannot be renewed: {reason}"
                );
                return Err(Error::in_file(older.display(), problem));
            }
            self.result.warnings.push(format!(
                "{} is left out, so the site lacks {}: {reason}",
                dump.file, dump.content
            ));
            self.result.missing.push(dump.file);
        }
        Ok(tables)
    }
}
