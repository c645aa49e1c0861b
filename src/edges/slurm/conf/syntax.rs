//! Parses the syntax of `slurm.conf`: comments, continuation lines, quotes and `Include`. The
//! methods of `Setting` then read values in the way that Slurm does.

use std::path::{Path, PathBuf};

use winnow::ascii::space0;
use winnow::combinator::{alt, delimited, opt};
use winnow::token::{one_of, take_till, take_while};
use winnow::{ModalResult, Parser};

use crate::core::error::{Error, Result, printable, quoted};
use crate::core::limits;
use crate::core::spec::hosts::{HostList, Hosts};
use crate::core::workload::time::{MINUTE, Span, round_from, round_millis};
use crate::edges::table::cell::duration;
use crate::edges::table::{ReadSummary, Source};

/// If a line starts with one of these keys, its other keys describe that node, partition or similar
/// item.
const RECORDS: [&str; 5] = [
    "nodename",
    "partitionname",
    "nodeset",
    "downnodes",
    "frontendname",
];
const MOST_FILES: usize = 1000;

/// One `Key=Value` pair, with its file and line.
#[derive(Debug, Clone)]
pub struct Setting {
    pub key: String,
    pub value: String,
    pub(super) file: std::rc::Rc<str>,
    pub(super) line: u64,
}

/// The content of a file and of all the files that it includes.
#[derive(Clone, Default)]
pub struct Parsed {
    /// The cluster-wide settings, in file order. A key may appear more than once.
    pub settings: Vec<Setting>,
    /// The lines of nodes and partitions. Each starts with the setting that names it.
    pub records: Vec<Vec<Setting>>,
    /// The file itself, and those that it includes.
    pub file: Option<Source>,
    pub included: Vec<Source>,
    pub read: ReadSummary,
    /// Whether this is the output of `scontrol show config`, which has headings, units and extra
    /// keys.
    pub(super) is_listing: bool,
    folder: PathBuf,
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    bytes: usize,
}

impl Parsed {
    pub fn of(source: &Source) -> Result<Self> {
        let folder = Path::new(source.name())
            .parent()
            .unwrap_or(Path::new(""))
            .into();
        let read = ReadSummary {
            file: source.name().into(),
            ..ReadSummary::default()
        };
        let mut parsed = Self {
            folder,
            read,
            file: Some(source.clone()),
            ..Self::default()
        };
        parsed.add_file(source).map(|()| parsed)
    }

    /// Parses one line, and returns its settings in order.
    pub fn line(text: &str) -> Result<Vec<Setting>> {
        let wrong = |_| {
            Error::Usage(format!(
                "expected Key=Value, with spaces between several, found {}",
                quoted(text)
            ))
        };
        let parsed = Self::of(&Source::from_bytes("the change", text)).map_err(wrong)?;
        Ok([parsed.settings, parsed.records.concat()].concat())
    }

    /// Returns the last setting of this key, which is the one that Slurm uses.
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.settings.iter().rfind(|setting| setting.is(key))
    }

    /// Formats all the settings as one file, without comments.
    pub fn text(&self) -> String {
        let settings = self.settings.iter().map(|setting| format!("{setting}\n"));
        let record = |line: &Vec<Setting>| {
            Vec::from_iter(line.iter().map(Setting::to_string)).join(" ") + "\n"
        };
        settings.chain(self.records.iter().map(record)).collect()
    }

    fn add_file(&mut self, source: &Source) -> Result<()> {
        let (text, file) = (source.text()?, std::rc::Rc::<str>::from(source.name()));
        self.bytes += text.len();
        if self.bytes as u64 > limits::SETTINGS_BYTES
            || self.included.len() > MOST_FILES
            || self.open.len() > limits::HIERARCHY_DEPTH
        {
            return Err(Error::in_file(
                file,
                "with the files that it includes, it is past the limits for a settings file",
            ));
        }
        self.open
            .push(source.path().canonicalize().unwrap_or_default());
        self.is_listing |= text.trim_start().starts_with("Configuration data as of")
            || file.starts_with("the output of");
        for (line, text) in logical_lines(&text) {
            if let Some((_, name)) = text
                .trim()
                .split_once([' ', '\t'])
                .filter(|(word, _)| word.eq_ignore_ascii_case("include"))
            {
                self.include(name.trim().trim_matches('"'), &file, line)?;
                continue;
            }
            let mut rest = text.as_str();
            let setting = |(key, value): (&str, &str)| Setting {
                key: key.into(),
                value: value.into(),
                file: file.clone(),
                line,
            };
            let settings: Vec<Setting> =
                std::iter::from_fn(|| opt(pair).parse_next(&mut rest).ok()?)
                    .map(setting)
                    .collect();
            if !self.is_listing && !rest.trim().is_empty() {
                let problem = format!(
                    "{} is not Key=Value, so Slurm refuses this file; correct the line, or begin \
                     it with #",
                    quoted(rest.trim())
                );
                return Err(Error::at_line(&file, line, problem));
            }
            if let Some(empty) = settings
                .last()
                .filter(|_| !self.is_listing && text.trim_end().ends_with('='))
                && empty.value.is_empty()
            {
                return Err(empty.fault(format!(
                    "{} has no value, so Slurm refuses this file; give it one, or remove it",
                    empty.key
                )));
            }
            match settings
                .first()
                .is_some_and(|first| RECORDS.iter().any(|record| first.is(record)))
            {
                true => self.records.push(settings),
                false => self.settings.extend(settings),
            }
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, name: &str, file: &str, line: u64) -> Result<()> {
        let cluster = self.get("clustername");
        let path = self.folder.join(cluster.map_or(name.into(), |cluster| {
            name.replace("%c", &cluster.value.to_lowercase())
        }));
        match path.canonicalize().ok().filter(|real| real.is_file()) {
            Some(real) if self.open.contains(&real) => Err(Error::at_line(
                file,
                line,
                format!("{} includes itself; remove this Include", quoted(name)),
            )),
            Some(real) => {
                let source = Source::open(if path == Path::new("-") { &real } else { &path })?;
                self.included.push(source.clone());
                self.add_file(&source)
            }
            None => {
                let path = printable(&path.to_string_lossy());
                let problem = format!(
                    "the included file {path} is not there, so what it sets cannot be known; copy \
                     it there, or change the Include"
                );
                Err(Error::at_line(file, line, problem))
            }
        }
    }
}

/// Removes comments, and joins each line that ends in `\` with the next. Each result carries the
/// number of its first line.
fn logical_lines(text: &str) -> Vec<(u64, String)> {
    let (mut lines, mut continues) = (Vec::<(u64, String)>::new(), false);
    for (line, number) in text.lines().zip(1..) {
        let comment = line
            .match_indices('#')
            .map(|(at, _)| at)
            .find(|&at| !line[..at].ends_with('\\'));
        let line = line[..comment.unwrap_or(line.len())]
            .trim_end()
            .replace("\\#", "#");
        let content = line.strip_suffix('\\').unwrap_or(&line);
        match lines.last_mut().filter(|_| continues) {
            // A list continues across the line break even if the next line is indented.
            Some((_, joined)) if joined.ends_with(',') => joined.push_str(content.trim_start()),
            Some((_, joined)) => joined.push_str(content),
            None => lines.push((number, content.into())),
        }
        continues = content.len() < line.len();
    }
    lines
}

fn pair<'t>(text: &mut &'t str) -> ModalResult<(&'t str, &'t str)> {
    let key = delimited(
        space0,
        take_while(1.., |c: char| c.is_alphanumeric() || "_.[]".contains(c)),
        // Slurm's parser also accepts operators such as `+=`, which mean the same as `=` here.
        (space0, opt(one_of(['-', '*', '+', '/'])), '=', space0),
    );
    (
        key,
        alt((
            delimited('"', take_till(0.., '"'), '"'),
            take_till(0.., char::is_whitespace),
        )),
    )
        .parse_next(text)
}

impl std::fmt::Display for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let quote = if self.value.is_empty() || self.value.contains(char::is_whitespace) {
            "\""
        } else {
            ""
        };
        write!(
            f,
            "{}={quote}{}{quote}",
            self.key,
            self.value.replace('#', "\\#")
        )
    }
}

impl Setting {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }

    pub fn expects(&self, what: &str) -> Error {
        self.fault(format!(
            "{} expects {what}, found {}",
            self.key,
            quoted(&self.value)
        ))
    }

    pub fn is_unlimited(&self) -> bool {
        ["unlimited", "infinite", "-1"]
            .iter()
            .any(|word| self.value.eq_ignore_ascii_case(word))
    }

    /// Parses a number as Slurm does: `0x10` is 16 and `010` is 8, as in C, and the suffix `k`
    /// multiplies by 1024.
    pub fn number(&self) -> Result<u32> {
        let text = self.value.to_lowercase();
        let (digits, scale) = text
            .strip_suffix('k')
            .map_or((text.as_str(), 1), |digits| (digits, 1024));
        let (digits, radix) = digits.strip_prefix("0x").map_or(
            (digits, if digits.starts_with('0') { 8 } else { 10 }),
            |digits| (digits, 16),
        );
        let number = u32::from_str_radix(digits, radix)
            .ok()
            .and_then(|number| number.checked_mul(scale));
        number
            .or((self.is_unlimited() && self.value != "-1").then_some(u32::MAX))
            .ok_or_else(|| self.expects("a whole number"))
    }

    pub fn number_or_off(&self) -> Result<u32> {
        if self.is_off() { Ok(0) } else { self.number() }
    }

    pub fn small_number(&self) -> Result<u16> {
        let number = if self.is_unlimited() && self.value != "-1" {
            Some(u16::MAX)
        } else {
            self.number()?.try_into().ok()
        };
        number.ok_or_else(|| self.expects("a number from 0 to 65533"))
    }

    /// Parses a duration, and rounds it up to whole minutes as Slurm does.
    pub fn span(&self) -> Result<Span> {
        let time = if self.is_unlimited() {
            Some(limits::TIME_SPAN)
        } else {
            // Slurm does not accept units such as `2h`.
            let has_unit = !self
                .value
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b":-".contains(&byte));
            duration::slurm(&self.value)
                .filter(|_| !has_unit)
                .map(round_millis)
        };
        let time = time.map(|time| round_from(time.min(limits::TIME_SPAN), 0, MINUTE));
        time.map(Span)
            .ok_or_else(|| self.expects("minutes, H:M:S or D-H"))
    }

    pub fn hosts(&self) -> Result<Hosts> {
        self.host_list()?;
        self.value
            .parse()
            .map_err(|problem: String| self.fault(problem))
    }

    /// Adds the number of hosts in this list to the running total `listed`, and checks the total
    /// against the limit.
    pub fn count_hosts(&self, listed: &mut u64) -> Result<()> {
        *listed = listed.saturating_add(self.hosts()?.count());
        if *listed > limits::LISTED_HOSTS {
            return Err(self.fault(format!(
                "this list is past the limit of {} nodes in all lists together; check its ranges",
                limits::LISTED_HOSTS
            )));
        }
        Ok(())
    }

    pub fn host_list(&self) -> Result<HostList<'_>> {
        HostList::parse(&self.value).ok_or_else(|| self.expects(HostList::EXAMPLE))
    }

    pub fn fault(&self, problem: impl std::fmt::Display) -> Error {
        Error::at_line(&self.file, self.line, problem)
    }

    /// Returns which of these plugins a value such as `sched/backfill` names.
    pub fn plugin(&self, names: &[&'static str]) -> Result<&'static str> {
        let known = names
            .iter()
            .find(|name| self.lower().rsplit('/').next() == Some(**name));
        known
            .copied()
            .ok_or_else(|| self.expects(&format!("the plugin {}", names.join(" or "))))
    }

    pub fn lower(&self) -> String {
        self.value.to_lowercase()
    }

    pub fn is_yes(&self) -> bool {
        matches!(self.lower().as_str(), "yes" | "true" | "1" | "up")
    }

    /// Whether the value means that the setting is off or empty.
    pub fn is_off(&self) -> bool {
        let value = self.lower();
        matches!(
            value.as_str(),
            "" | "0" | "none" | "(null)" | "off" | "no" | "0 min" | "00:00:00"
        ) || value.ends_with("/none")
    }

    /// The items of a list, in lower case.
    pub fn words(&self) -> Vec<String> {
        self.lower()
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect()
    }
}
