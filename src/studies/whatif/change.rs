//! From the text of a trial to the site that it describes.

use std::path::{Path, PathBuf};

use super::jobs::JobChange;
use super::nodes::{Amount, NodeChange};
use crate::core::error::{Error, Result, quoted};
use crate::core::message::Message;
use crate::edges::slurm::conf::{Parsed, Setting, changeable_keys};
use crate::edges::slurm::db::edit::{Subject, edited};
use crate::edges::table::Source;
use crate::studies::replay::TraceFile;

/// The changes that are no settings of Slurm, and the keys that open a line of settings.
const OWN_KEYS: [&str; 10] = [
    "nodes",
    "memory",
    "load",
    "limits",
    "reservations",
    "PartitionName",
    "NodeName",
    "QOS",
    "Account",
    "User",
];
const LOADS: std::ops::RangeInclusive<f64> = 0.1..=10.0;

/// A site with some changes.
#[derive(Clone)]
pub struct Variant {
    /// Its changed files are among those `given`.
    pub trace: TraceFile,
    pub nodes: Vec<NodeChange>,
    pub jobs: Vec<JobChange>,
    pub drops_reservations: bool,
}

impl Variant {
    /// `text` has changes with `;` between them. Each is a file, or a line of `Key=Value`.
    pub fn of(trace: &TraceFile, text: &str) -> Result<Self> {
        let mut variant = Self {
            trace: trace.clone(),
            nodes: Vec::new(),
            jobs: Vec::new(),
            drops_reservations: false,
        };
        let parts = if Path::new(text).is_file() {
            vec![text]
        } else {
            text.split(';').map(str::trim).collect()
        };
        for part in parts.into_iter().filter(|part| !part.is_empty()) {
            match Path::new(part) {
                file if file.exists() && !file.is_dir() => {
                    variant.replace_conf(Source::open(file)?)
                }
                _ if !part.contains('=') => {
                    return Err(Error::Usage(format!(
                        "{} is neither a slurm.conf nor Key=Value",
                        quoted(part)
                    )));
                }
                _ => variant.apply(&Parsed::line(part)?)?,
            }
        }
        Ok(variant)
    }

    fn give(&mut self, source: Source) {
        self.trace.given.insert(0, source);
    }

    fn replace_conf(&mut self, source: Source) {
        self.trace.settings.policy.slurm_conf = Some(source.name().into());
        self.give(source);
    }

    fn change_conf(&mut self, change: impl FnOnce(&mut Parsed) -> Result<()>) -> Result<()> {
        let path = self
            .trace
            .settings
            .policy
            .slurm_conf
            .clone()
            .unwrap_or_default();
        let source = Source::open_among(&path, &self.trace.given)?;
        let mut parsed = Parsed::of(&source)?;
        change(&mut parsed).map(|()| self.give(parsed.as_source(source.name())))
    }

    fn apply(&mut self, line: &[Setting]) -> Result<()> {
        let Some((first, rest)) = line.split_first() else {
            return Ok(());
        };
        let opens_line = OWN_KEYS[5..].iter().any(|key| first.is(key));
        let is_selector = |own: &&Setting| {
            ["account", "user", "partition"]
                .iter()
                .any(|key| own.is(key))
        };
        if opens_line && rest.iter().all(|own| is_selector(&own)) {
            return Err(Error::Usage(format!(
                "{first} names what to change; add a Key=Value after it, within the same quotes"
            )));
        }
        let files = &self.trace.settings.policy;
        match first.key.to_lowercase().as_str() {
            "partitionname" => self.change_conf(|conf| conf.change_partition(first, rest)),
            "nodename" => self.change_conf(|conf| conf.change_nodes(first, rest)),
            "qos" => self.change_dumps(
                vec![files.qos.clone()],
                first,
                Subject::Qos(&first.value),
                rest,
            ),
            "account" | "user" => {
                let named = |key| {
                    line.iter()
                        .find(|own| own.is(key))
                        .map(|own| own.value.as_str())
                };
                let (account, user, partition) = (
                    named("account"),
                    named("user").unwrap_or(""),
                    named("partition"),
                );
                let changes: Vec<Setting> = line
                    .iter()
                    .filter(|own| !is_selector(own))
                    .cloned()
                    .collect();
                let subject = Subject::Association {
                    account,
                    user,
                    partition,
                };
                self.change_dumps(
                    vec![files.assoc.clone(), files.shares.clone()],
                    first,
                    subject,
                    &changes,
                )
            }
            _ => line.iter().try_for_each(|setting| self.apply_one(setting)),
        }
    }

    fn change_dumps(
        &mut self,
        files: Vec<Option<PathBuf>>,
        name: &Setting,
        subject: Subject,
        changes: &[Setting],
    ) -> Result<()> {
        let files: Vec<PathBuf> = files.into_iter().flatten().collect();
        if files.is_empty() {
            let setting = if name.is("qos") { "qos" } else { "assoc" };
            return Err(Error::usage(Message::after_input(
                format!("the site has no file with {name}; give it one with %s"),
                &[setting],
            )));
        }
        for file in files {
            let (source, table) = (
                Source::open_among(&file, &self.trace.given)?,
                self.trace.settings.table.for_companion(),
            );
            let changed = edited(&source, &table, subject, changes)?;
            self.give(changed.ok_or_else(|| {
                Error::Usage(format!(
                    "{} has no such row; check the names",
                    source.name()
                ))
            })?);
        }
        Ok(())
    }

    fn apply_one(&mut self, setting: &Setting) -> Result<()> {
        let (value, of) = setting
            .value
            .split_once(':')
            .unwrap_or((&setting.value, ""));
        let amount = |example| Amount::parse(value).ok_or_else(|| setting.expects(example));
        match setting.key.to_lowercase().as_str() {
            "nodes" => {
                let amount = amount(
                    "a change such as +2, -10% or +2:gpu, where gpu is a partition, a feature or \
                     a node",
                )?;
                self.nodes.push(NodeChange::Count(amount, of.into()));
            }
            "memory" => match Amount::parse(value) {
                Some(Amount::Share(share)) => {
                    self.nodes.push(NodeChange::Memory(1.0 + share, of.into()))
                }
                _ => return Err(setting.expects("a change such as +50% or +50%:bigmem")),
            },
            "load" => {
                let factor = match Amount::parse(&setting.value) {
                    Some(Amount::Share(share)) => Some(1.0 + share),
                    _ => setting
                        .value
                        .parse()
                        .ok()
                        .filter(|_| !setting.value.starts_with('+')),
                };
                let factor = factor.filter(|factor| LOADS.contains(factor));
                self.jobs.push(JobChange::Load(factor.ok_or_else(|| {
                    setting.expects("a change such as +20%, or a factor from 0.1 to 10")
                })?));
            }
            "limits" if value == "honest" => self.jobs.push(JobChange::HonestLimits(of.into())),
            "limits" => return Err(setting.expects("honest, or honest:USER")),
            "reservations" if setting.is_off() => self.drops_reservations = true,
            "reservations" => return Err(setting.expects("off")),
            _ if changeable_keys().any(|key| setting.is(key)) => self.change_conf(|conf| {
                conf.set(setting.clone());
                Ok(())
            })?,
            _ if OWN_KEYS.iter().any(|key| setting.is(key)) => {
                return Err(Error::Usage(format!(
                    "{setting} must begin a change; put a ; before it"
                )));
            }
            _ => {
                let known = OWN_KEYS.into_iter().chain(changeable_keys());
                return Err(Error::unknown(
                    "setting, or one that the mock leaves out:",
                    &setting.key,
                    known,
                ));
            }
        }
        Ok(())
    }
}
