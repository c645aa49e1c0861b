//! The limits of associations and of QOS, from the output of `sacctmgr`.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::core::error::{Error, Result, listed, quoted};
use crate::core::limits;
use crate::core::workload::depth_order;
use crate::core::workload::site::{Association, Associations, Ceiling, Qos, Scope, Tres};
use crate::core::workload::time::round_millis;
use crate::edges::slurm::tres::{amount, entries, tres_named};
use crate::edges::table::cell::{duration, is_missing};
use crate::edges::table::{Field, ReadSummary, Row, Source, Table, TableSettings, Verdict};

/// The columns that a site applies, as `sacctmgr` names them.
pub const OF_ASSOCIATIONS: [&str; 6] = [
    "Priority",
    "GrpJobs",
    "GrpTRES",
    "GrpTRESRunMins",
    "MaxJobs",
    "MaxJobsAccrue",
];
pub const OF_QOS: [&str; 15] = [
    "Flags",
    "UsageFactor",
    "Preempt",
    "PreemptMode",
    "GraceTime",
    "GrpJobs",
    "GrpTRES",
    "GrpTRESRunMins",
    "MaxJobsPU",
    "MaxTRESPU",
    "MaxJobsPA",
    "MaxTRESPA",
    "MaxJobsAccruePU",
    "MaxWall",
    "LimitFactor",
];

const SCOPES: [(&str, Scope); 10] = [
    ("GrpJobs", Scope::Group),
    ("GrpTRES", Scope::Group),
    ("GrpTRESRunMins", Scope::GroupMinutes),
    ("MaxJobs", Scope::User),
    ("MaxJobsPU", Scope::User),
    ("MaxTRESPU", Scope::User),
    ("MaxJobsPA", Scope::Account),
    ("MaxTRESPA", Scope::Account),
    ("MaxJobsAccrue", Scope::Accrual),
    ("MaxJobsAccruePU", Scope::Accrual),
];

/// The flags of a QOS that are applied, or that only act when a job is submitted.
const KNOWN_FLAGS: [&str; 9] = [
    "relative",
    "overpartqos",
    "noreserve",
    "denyonlimit",
    "partitionmaxnodes",
    "partitionminnodes",
    "partitiontimelimit",
    "requiresreservation",
    "usagefactorsafe",
];

/// The limit as `sacctmgr` sets it, such as `GrpTRES=cpu=64`.
pub fn spelled(Ceiling { scope, tres, most }: &Ceiling, is_of_qos: bool) -> String {
    let own: &[&str] = if is_of_qos { &OF_QOS } else { &OF_ASSOCIATIONS };
    let is_it = |(header, of): &&(&str, Scope)| {
        of == scope && own.contains(header) && header.contains("Jobs") == (*tres == Tres::Jobs)
    };
    let header = SCOPES.iter().find(is_it).map_or("", |(header, _)| header);
    match tres {
        Tres::Jobs => format!("{header}={most}"),
        Tres::Cpu => format!("{header}=cpu={most}"),
        Tres::Memory => format!("{header}=mem={most}M"),
        Tres::Node => format!("{header}=node={most}"),
        Tres::Gpu(kind) if kind.is_empty() => format!("{header}=gres/gpu={most}"),
        Tres::Gpu(kind) => format!("{header}=gres/gpu:{kind}={most}"),
        Tres::Billing => format!("{header}=billing={most}"),
        Tres::Counted(name) => format!("{header}={name}={most}"),
    }
}

struct Columns {
    positions: FxHashMap<&'static str, usize>,
    not_modelled: BTreeSet<String>,
}

impl Columns {
    fn of(table: &Table, headers: &[&'static str]) -> Self {
        let positions = headers
            .iter()
            .filter_map(|&header| Some((header, table.position(header).ok()?)))
            .collect();
        Self {
            positions,
            not_modelled: BTreeSet::new(),
        }
    }

    fn cell<'r>(&self, row: &Row<'r>, header: &str) -> Option<(usize, &'r str)> {
        self.positions
            .get(header)
            .map(|&at| (at, row.cell(at)))
            .filter(|(_, text)| !is_missing(text))
    }

    fn words(&self, row: &Row, header: &str) -> Vec<String> {
        self.cell(row, header)
            .into_iter()
            .flat_map(|(_, text)| text.split(','))
            .map(|word| word.trim().to_lowercase())
            .collect()
    }

    fn ceilings(&mut self, row: &Row) -> Result<Vec<Ceiling>> {
        let mut ceilings = Vec::new();
        for (header, scope) in SCOPES {
            let Some((at, text)) = self.cell(row, header) else {
                continue;
            };
            if header.contains("Jobs") {
                let most = amount(&Tres::Jobs, text)
                    .ok_or_else(|| row.expected_at(at, "a number of jobs"))?;
                ceilings.push(Ceiling {
                    scope,
                    tres: Tres::Jobs,
                    most,
                });
                continue;
            }
            for (name, most) in entries(text) {
                let most = amount(&tres_named(name).unwrap_or(Tres::Cpu), most);
                let most =
                    most.ok_or_else(|| row.expected_at(at, "limits such as cpu=64,mem=1T"))?;
                match tres_named(name) {
                    Some(tres) => ceilings.push(Ceiling { scope, tres, most }),
                    None => {
                        _ = self
                            .not_modelled
                            .insert(format!("the limit on {name} in {header}"))
                    }
                }
            }
        }
        Ok(ceilings)
    }

    fn warn(self, read: &mut ReadSummary) {
        if !self.not_modelled.is_empty() {
            read.warn(format!("not modelled: {}", listed(self.not_modelled)));
        }
    }
}

/// Adds its warnings to `read`, which is from reading the shares in the same file.
pub fn read_associations(
    source: &Source,
    options: &TableSettings,
    read: &mut ReadSummary,
) -> Result<Associations> {
    let table = Table::open_with(source, options, &[&[Field::Au]])?;
    let (mut columns, mut found) = (
        Columns::of(&table, &OF_ASSOCIATIONS),
        Associations::default(),
    );
    // `sshare` has no parent column: it indents each account under its parent.
    let (mut parents, mut above) = (Vec::new(), Vec::<(usize, String)>::new());
    table.read(|row| {
        let [account, user] = [Field::Au, Field::User].map(|field| row.text(field).to_lowercase());
        let parent = if user.is_empty() {
            above.retain(|&(indent, _)| indent < row.indent(Field::Au));
            let indented = above
                .last()
                .map_or(String::new(), |(_, parent)| parent.clone());
            above.push((row.indent(Field::Au), account.clone()));
            if table.has(Field::Parent) {
                row.text(Field::Parent).to_lowercase()
            } else {
                indented
            }
        } else {
            account.clone()
        };
        let priority = columns
            .cell(row, "Priority")
            .map(|(at, _)| row.number_at(at))
            .transpose()?
            .flatten();
        let association = Association {
            parent: None,
            priority: priority.map(|own| own as u32),
            ceilings: columns.ceilings(row)?,
        };
        found
            .named
            .entry([account, user, row.text(Field::Partition).into()])
            .or_insert_with(|| {
                parents.push(parent);
                found.all.push(association);
                found.all.len() - 1
            });
        Ok(Verdict::Used)
    })?;
    let account = |name: &str| {
        found
            .named
            .get(&[name.into(), String::new(), String::new()])
            .copied()
    };
    for (at, parent) in parents
        .iter()
        .enumerate()
        .filter(|&(at, _)| Some(at) != account("root"))
    {
        found.all[at].parent = account(parent).or(account("root"));
    }
    depth_order(found.all.len(), |at| found.all[at].parent).map_err(|at| {
        let depth = limits::HIERARCHY_DEPTH;
        let problem = format!(
            "the parents of {} form a cycle, or go deeper than the limit of {depth} levels",
            quoted(&parents[at])
        );
        Error::in_file(source.name(), problem)
    })?;
    columns.warn(read);
    Ok(found)
}

/// Adds its warnings to `read`, which is from reading the `priorities` in the same file.
pub fn read_qos_rules(
    source: &Source,
    options: &TableSettings,
    priorities: &[(String, u32)],
    read: &mut ReadSummary,
) -> Result<Vec<Qos>> {
    let (table, name) = super::open_qos(source, options)?;
    let numbers: FxHashMap<String, usize> = priorities
        .iter()
        .zip(0..)
        .map(|((name, _), at)| (name.to_lowercase(), at))
        .collect();
    let (mut columns, mut all) = (Columns::of(&table, &OF_QOS), Vec::new());
    table.read(|row| {
        if numbers.get(&row.text(name).to_lowercase()) != Some(&all.len()) {
            return Ok(Verdict::Used);
        }
        let (flags, modes) = (
            columns.words(row, "Flags"),
            columns.words(row, "PreemptMode"),
        );
        let unknown_flags = flags
            .iter()
            .filter(|flag| !KNOWN_FLAGS.contains(&flag.as_str()));
        columns
            .not_modelled
            .extend(unknown_flags.map(|flag| format!("the flag {flag}")));
        let unknown_modes = modes
            .iter()
            .filter(|mode| !["cluster", "off", "cancel", "requeue"].contains(&mode.as_str()));
        columns
            .not_modelled
            .extend(unknown_modes.map(|mode| format!("the PreemptMode {mode}")));
        let has = |words: &[String], word: &str| words.iter().any(|own| own == word);
        let factor = columns.cell(row, "UsageFactor").map(|(at, _)| {
            row.number_at(at)?
                .filter(|factor| (0.0..1e9).contains(factor))
                .ok_or_else(|| row.expected_at(at, "a factor of 0 or more"))
        });
        let [grace, longest_limit] = ["GraceTime", "MaxWall"].map(|header| {
            columns
                .cell(row, header)
                .map(|(at, text)| duration::slurm(text).ok_or_else(|| row.expected_at(at, "H:M:S")))
        });
        let limit_factor = columns
            .cell(row, "LimitFactor")
            .map(|(at, _)| row.number_at(at));
        all.push(Qos {
            is_usage_factor_safe: has(&flags, "usagefactorsafe"),
            limit_factor: limit_factor
                .transpose()?
                .flatten()
                .filter(|&factor| factor > 0.0),
            is_relative: has(&flags, "relative"),
            longest_limit: longest_limit.transpose()?.map(round_millis),
            overrides_longest_limit: has(&flags, "partitiontimelimit"),
            name: row.text(name).into(),
            priority: priorities[all.len()].1,
            usage_factor: factor.transpose()?.unwrap_or(1.0),
            overrides_partition: has(&flags, "overpartqos"),
            may_reserve: !has(&flags, "noreserve"),
            preempts: columns
                .words(row, "Preempt")
                .iter()
                .filter_map(|name| numbers.get(name).copied())
                .collect(),
            preempt_mode: match (has(&modes, "requeue"), has(&modes, "cancel")) {
                (false, false) => (has(&modes, "off") || has(&modes, "suspend")).then_some(None),
                (requeues, _) => Some(Some(requeues)),
            },
            grace: grace
                .transpose()?
                .map_or(0, round_millis)
                .min(limits::RUN_TIME),
            ceilings: columns.ceilings(row)?,
        });
        Ok(Verdict::Used)
    })?;
    columns.warn(read);
    Ok(all)
}
