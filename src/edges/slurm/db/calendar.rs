//! Reads a cluster's outages and reservations from the output of `sacctmgr`.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::error::{Error, Result, listed, some_of};
use crate::core::limits;
use crate::core::spec::hosts::HostList;
use crate::core::spec::{ClusterSpec, Hosts, OutageSpec, ReservationSpec, Timestamp};
use crate::edges::records::tres_count;
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, ReadSummary, Row, RowStatus, Source, Table, TableSettings};

/// The fields that all these dumps share: a set of nodes and a period of time.
struct Stretch {
    nodes: Vec<String>,
    /// The total number of CPUs of these nodes.
    cpus: u64,
    from: Timestamp,
    until: Option<Timestamp>,
}

/// The items read from a dump, with the summary of the reading.
pub struct Dump<T> {
    pub items: Vec<T>,
    pub read: ReadSummary,
    /// Whether the dump's times lack a time zone. This is `None` if it has no times.
    pub is_zoneless: Option<bool>,
}

/// Reads the nodes and the period on each row, and passes them to `add`.
fn read_stretches<T>(
    table: &Table,
    cluster: &ClusterSpec,
    mut add: impl FnMut(&Row, Stretch, &mut Vec<T>) -> RowStatus,
) -> Result<Dump<T>> {
    [Field::Start, Field::End]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let node_column = ["NodeName", "NodeNames", "Nodes", "ClusterNodes"]
        .into_iter()
        .find_map(|header| table.position(header).ok());
    let node_column = node_column.ok_or_else(|| {
        Error::in_file(
            table.file(),
            "it names no nodes; make it with sacctmgr -P, and with NodeName or NodeNames in its \
             format=",
        )
    })?;
    let mut items = Vec::new();
    let mut unknown = BTreeSet::new();
    let mut listed = 0;
    let mut is_zoneless = None;
    let cpus_of = FxHashMap::from_iter(
        cluster
            .each_node()
            .into_iter()
            .map(|(name, group)| (name, group.size().cpus)),
    );
    let mut read = table.read(|row| {
        let hosts = HostList::parse(row.cell(node_column))
            .ok_or_else(|| row.expected_at(node_column, HostList::EXAMPLE))?;
        listed = hosts.count().saturating_add(listed);
        if hosts.count() > limits::NODES || listed > limits::LISTED_HOSTS {
            let (one, all) = (limits::NODES, limits::LISTED_HOSTS);
            return Err(row.fault_at(
                node_column,
                format!("this is past the limit of {one} nodes, or of {all} in all rows together"),
            ));
        }
        let start = row
            .time(Field::Start)?
            .ok_or_else(|| row.expected(Field::Start, "a time"))?;
        let until = row
            .time(Field::End)?
            .filter(|end| end.at != 0)
            .map(|end| Timestamp(end.at));
        is_zoneless = Some(!start.is_instant() && table.zone().is_none());
        let (mut nodes, mut cpus, from) = (Vec::new(), 0, Timestamp(start.at));
        hosts.for_each(|name| match cpus_of.get(name) {
            Some(&size) => {
                nodes.push(name.to_owned());
                cpus += u64::from(size);
            }
            None if unknown.len() < limits::NODES as usize => _ = unknown.insert(name.to_owned()),
            None => {}
        });
        if nodes.is_empty() {
            return Ok(RowStatus::Skipped("no_known_node"));
        }
        if until.is_some_and(|until| until <= from) {
            return Ok(RowStatus::Skipped("no_time"));
        }
        let stretch = Stretch {
            nodes,
            cpus,
            from,
            until,
        };
        Ok(add(row, stretch, &mut items))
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

/// Reads outages from the output of `sacctmgr show event`.
pub fn read_events(
    source: &Source,
    options: &TableSettings,
    cluster: &ClusterSpec,
) -> Result<Dump<OutageSpec>> {
    const OUT: [&str; 7] = ["DOWN", "DRAIN", "DRNG", "FAIL", "INVAL", "BOOT", "FUT"];
    // Like `sacct`, `sacctmgr` neither quotes nor escapes free text, such as the reason for an
    // outage.
    let options = TableSettings {
        format: Some(Format::Sacct),
        ..options.clone()
    };
    let table = Table::open_with(source, &options, &[&[Field::Start], &[Field::End]])?;
    let mut dump = read_stretches(&table, cluster, |row, stretch, outages| {
        let Stretch {
            nodes, from, until, ..
        } = stretch;
        let state = row.text(Field::State).to_uppercase();
        // A node that is only powered down still takes jobs.
        let is_out = |word: &str| !word.contains("POW") && OUT.iter().any(|out| word.contains(out));
        if !state.is_empty() && !state.split('+').any(is_out) {
            return RowStatus::Skipped("not_an_outage");
        }
        outages.extend(nodes.into_iter().map(|node| OutageSpec {
            nodes: Hosts::from_iter([node]),
            from,
            until,
        }));
        RowStatus::Used
    })?;
    // If dumps were concatenated, an outage may be open in one and closed in the next. Keep the
    // closed one.
    dump.items
        .sort_by_key(|outage: &OutageSpec| (outage.until.is_none(), outage.until));
    let mut seen = FxHashSet::default();
    dump.items
        .retain(|outage| seen.insert((outage.nodes.clone(), outage.from.0)));
    Ok(dump)
}

/// Reads the output of `sacctmgr show event Event=Cluster`. A node that is missing from the
/// earliest list gets an outage that lasts until it joins the cluster.
pub fn read_node_lists(
    source: &Source,
    options: &TableSettings,
    cluster: &ClusterSpec,
) -> Result<Dump<OutageSpec>> {
    let table = Table::open_with(source, options, &[&[Field::Start], &[Field::End]])?;
    let (mut joined, mut first) = (FxHashMap::<String, Timestamp>::default(), None::<Timestamp>);
    let mut dump = read_stretches(&table, cluster, |_, Stretch { nodes, from, .. }, _| {
        first = Some(first.map_or(from, |first| first.min(from)));
        for node in nodes {
            joined
                .entry(node)
                .and_modify(|time| *time = from.min(*time))
                .or_insert(from);
        }
        RowStatus::Used
    })?;
    // Older lists are expected to name nodes that have since been retired.
    (dump.read.warnings, dump.read.skipped) = Default::default();
    for (name, _) in cluster.each_node() {
        if let Some(&until) = joined.get(&name).filter(|&&time| Some(time) > first) {
            dump.items.push(OutageSpec {
                nodes: Hosts::from_iter([name]),
                from: Timestamp(0),
                until: Some(until),
            });
        }
    }
    Ok(dump)
}

/// Reads reservations from the output of `sacctmgr show reservation`.
pub fn read_reservations(
    source: &Source,
    options: &TableSettings,
    cluster: &ClusterSpec,
) -> Result<Dump<ReservationSpec>> {
    let table = Table::open_with(source, options, &[&[Field::Start], &[Field::End]])?;
    table.require(Field::Name)?;
    let at_tres = table.position("TRES").ok();
    let (at_flags, mut not_modelled) = (table.position("Flags").ok(), BTreeSet::new());
    let mut dump = read_stretches(&table, cluster, |row, stretch, reservations| {
        let Stretch {
            nodes,
            cpus,
            from,
            until,
        } = stretch;
        let list = at_tres.map_or("", |at| row.cell(at));
        if tres_count(list, "cpu").is_some_and(|reserved| (1..cpus as i64).contains(&reserved)) {
            not_modelled.insert("reservations of cores, which are left out");
            return RowStatus::Skipped("of_cores");
        }
        let flags = at_flags
            .map(|at| row.cell(at).to_uppercase())
            .unwrap_or_default();
        let has = |flag: &&str| flags.split(',').any(|word| word == *flag);
        not_modelled.extend(["FLEX", "MAGNETIC", "TIME_FLOAT"].into_iter().filter(has));
        reservations.push(ReservationSpec {
            name: row.text(Field::Name).into(),
            from,
            until,
            nodes: nodes.iter().collect(),
            maintenance: has(&"MAINT"),
        });
        RowStatus::Used
    })?;
    if !not_modelled.is_empty() {
        dump.read
            .warn(format!("not modelled: {}", listed(not_modelled)));
    }
    Ok(dump)
}
