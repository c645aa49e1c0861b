//! Outages and reservations, from the output of `sacctmgr`.

use std::collections::BTreeSet;

use crate::core::error::{Error, Result, listed, some_of};
use crate::core::limits;
use crate::core::workload::site::{Booking, Outage, SiteConfig};
use crate::core::workload::time::Millis;
use crate::edges::records::tres_count;
use crate::edges::slurm::hosts::HostList;
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, ReadSummary, Row, Source, Table, TableSettings, Verdict};

/// What both dumps have on a row.
struct Stretch {
    nodes: Vec<u32>,
    from: Millis,
    until: Millis,
}

/// What reading a dump gave.
pub struct Dump<T> {
    pub items: Vec<T>,
    pub read: ReadSummary,
    /// Whether its times are dates in no zone, if it has any.
    pub is_zoneless: Option<bool>,
}

fn read_stretches<T>(
    table: &Table,
    config: &SiteConfig,
    mut add: impl FnMut(&Row, Stretch, &mut Vec<T>) -> Verdict,
) -> Result<Dump<T>> {
    [Field::Start, Field::End]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let at = ["NodeName", "NodeNames", "Nodes"]
        .into_iter()
        .find_map(|header| table.position(header).ok());
    let at = at.ok_or_else(|| {
        Error::in_file(
            table.file(),
            "it names no nodes; make it with sacctmgr -P, and with NodeName or NodeNames in its \
             format=",
        )
    })?;
    let (mut items, mut unknown, mut listed, mut is_zoneless) =
        (Vec::new(), BTreeSet::new(), 0, None);
    let mut read = table.read(|row| {
        let hosts =
            HostList::parse(row.cell(at)).ok_or_else(|| row.expected_at(at, HostList::EXAMPLE))?;
        listed = hosts.count().saturating_add(listed);
        if hosts.count() > limits::NODES || listed > limits::LISTED_HOSTS {
            let (one, all) = (limits::NODES, limits::LISTED_HOSTS);
            return Err(row.fault_at(
                at,
                format!("this is past the limit of {one} nodes, or of {all} in all rows together"),
            ));
        }
        let start = row
            .time(Field::Start)?
            .ok_or_else(|| row.expected(Field::Start, "a time"))?;
        let until = row
            .time(Field::End)?
            .map(|end| end.at)
            .filter(|&end| end != 0)
            .unwrap_or(Millis::MAX);
        is_zoneless = Some(!start.is_instant() && table.zone().is_none());
        let mut nodes = Vec::new();
        hosts.for_each(|name| match config.node_numbers.get(name) {
            Some(&node) => nodes.push(node),
            None if unknown.len() < limits::NODES as usize => _ = unknown.insert(name.to_owned()),
            None => {}
        });
        Ok(match (nodes.is_empty(), start.at < until) {
            (true, _) => Verdict::Skipped("no_known_node"),
            (_, false) => Verdict::Skipped("no_time"),
            _ => add(
                row,
                Stretch {
                    nodes,
                    from: start.at,
                    until,
                },
                &mut items,
            ),
        })
    })?;
    if !unknown.is_empty() {
        read.warn(format!(
            "slurm.conf lacks {} of its nodes: {}",
            unknown.len(),
            some_of(&Vec::from_iter(&unknown))
        ));
    }
    Ok(Dump {
        items,
        read,
        is_zoneless,
    })
}

/// From `sacctmgr show event`.
pub fn read_events(
    source: &Source,
    options: &TableSettings,
    config: &SiteConfig,
) -> Result<Dump<Outage>> {
    const OUT: [&str; 7] = ["DOWN", "DRAIN", "DRNG", "FAIL", "INVAL", "BOOT", "FUT"];
    // Like `sacct`, it neither quotes nor escapes what was typed as a reason.
    let options = TableSettings {
        format: Some(Format::Sacct),
        ..options.clone()
    };
    let table = Table::open_with(source, &options, &[&[Field::Start], &[Field::End]])?;
    let mut dump = read_stretches(
        &table,
        config,
        |row, Stretch { nodes, from, until }, outages| {
            let state = row.text(Field::State).to_uppercase();
            // A node that is only powered down still takes jobs.
            let is_out =
                |word: &str| !word.contains("POW") && OUT.iter().any(|out| word.contains(out));
            if !state.is_empty() && !state.split('+').any(is_out) {
                return Verdict::Skipped("not_an_outage");
            }
            outages.extend(nodes.into_iter().map(|node| Outage { node, from, until }));
            Verdict::Used
        },
    )?;
    // In joined dumps, an outage that is open in one has its end in the next.
    dump.items
        .sort_by_key(|outage: &Outage| (outage.node, outage.from, outage.until));
    dump.items.dedup_by_key(|outage| (outage.node, outage.from));
    Ok(dump)
}

/// From `sacctmgr show reservation`.
pub fn read_reservations(
    source: &Source,
    options: &TableSettings,
    config: &SiteConfig,
) -> Result<Dump<Booking>> {
    let table = Table::open_with(source, options, &[&[Field::Start], &[Field::End]])?;
    table.require(Field::Name)?;
    let at_tres = table.position("TRES").ok();
    let (at_flags, mut not_modelled) = (table.position("Flags").ok(), BTreeSet::new());
    let mut dump = read_stretches(
        &table,
        config,
        |row, Stretch { nodes, from, until }, bookings| {
            let list = at_tres.map_or("", |at| row.cell(at));
            let cpus = tres_count(list, "cpu").filter(|&cpus| cpus > 0);
            if cpus.is_some_and(|cpus| {
                (cpus as u64) < config.size_of(nodes.iter().map(|&node| node as usize)).cpus
            }) {
                not_modelled.insert("reservations of cores, which are left out");
                return Verdict::Skipped("of_cores");
            }
            let flags = at_flags
                .map(|at| row.cell(at).to_uppercase())
                .unwrap_or_default();
            let has = |flag: &&str| flags.split(',').any(|own| own == *flag);
            not_modelled.extend(["FLEX", "MAGNETIC", "TIME_FLOAT"].into_iter().filter(has));
            bookings.push(Booking {
                name: row.text(Field::Name).into(),
                from,
                until,
                nodes,
                is_maintenance: has(&"MAINT"),
            });
            Verdict::Used
        },
    )?;
    if !not_modelled.is_empty() {
        dump.read
            .warn(format!("not modelled: {}", listed(not_modelled)));
    }
    Ok(dump)
}
