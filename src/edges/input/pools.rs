//! Splits a trace's cluster into separate pools, one for each partition, queue or AU. This
//! implements the `--pools` option for `read_trace`.

use crate::core::error::{Error, Result, quoted, some_of};
use crate::core::limits;
use crate::core::workload::{Catalog, Names, Request};
use crate::edges::table::field::folded;
use crate::edges::table::{Field, Pair, ReadSummary, Table, swf};

const PEAK: &str = "peak";
/// The fields that can name a pool, with the most likely first.
const FIELDS: [Field; 3] = [Field::Partition, Field::Qos, Field::Au];

fn names_of(field: Field, catalog: &Catalog) -> Vec<&str> {
    match field {
        Field::Partition => catalog.partitions.iter().collect(),
        Field::Qos => catalog.qos.iter().collect(),
        _ => catalog.aus.all().map(|au| catalog.aus.name(au)).collect(),
    }
}

fn parse(lists: &[String], table: &Table) -> Result<Vec<(String, u64)>> {
    let size = |text: &str| {
        let pair = text
            .parse()
            .ok()
            .and_then(|Pair { name, value }| Some((name, value.parse().ok()?)));
        let (name, tokens) = pair
            .filter(|(_, tokens)| (1..=u64::from(limits::TOKENS)).contains(tokens))
            .ok_or_else(|| {
                Error::Usage(format!(
                    "--pools expects {PEAK}, or NAME=N with N from 1, found {}",
                    quoted(text)
                ))
            })?;
        Ok((
            swf::queue_number(table.preamble(), &name).to_owned(),
            tokens,
        ))
    };
    lists
        .iter()
        .flat_map(|list| list.split(','))
        .filter(|text| text.trim() != PEAK)
        .map(size)
        .collect()
}

/// Stores each job's pool as its partition, and stores the pool sizes in the catalog. Returns
/// whether the user gave every size, so that none was taken from the recorded peak.
pub fn split(
    table: &Table,
    lists: &[String],
    requests: &mut [Request],
    catalog: &mut Catalog,
    peak_of: impl Fn(&[Request]) -> Option<u64>,
) -> Result<bool> {
    let given = parse(lists, table)?;
    let has = |field: &Field, name: &str| {
        names_of(*field, catalog)
            .iter()
            .any(|known| known.eq_ignore_ascii_case(name))
    };
    // Use the field that contains the first pool name given. If no name is given, use the first
    // field with at least two names besides the empty one.
    let field = FIELDS.into_iter().find(|field| match given.first() {
        Some((name, _)) => has(field, name),
        None => names_of(*field, catalog).len() > 2,
    });
    let field = field.or(FIELDS[..2]
        .iter()
        .copied()
        .find(|&field| given.is_empty() && table.has(field)));
    if let Some((name, _)) = given
        .iter()
        .find(|(name, _)| !field.is_some_and(|field| has(&field, name)))
    {
        let fields = FIELDS
            .into_iter()
            .filter(|candidate| field.is_none_or(|field| field == *candidate));
        return Err(Error::unknown(
            "pool",
            name,
            fields.flat_map(|field| names_of(field, catalog).split_off(1)),
        ));
    }
    let problem =
        "--pools needs a partition or queue column; name yours with --column partition=HEADER";
    let field = field.ok_or_else(|| Error::in_file(table.file(), problem))?;

    let (names, mut pools, mut members) =
        (names_of(field, catalog), Names::default(), vec![Vec::new()]);
    for job in requests {
        let name_index = match field {
            Field::Partition => job.partition,
            Field::Qos => job.qos,
            _ => job.au,
        };
        job.partition = pools.intern(names[name_index as usize]);
        members.resize(pools.len(), Vec::new());
        members[job.partition as usize].push(*job);
    }
    if pools.len() > limits::PARTITIONS {
        return Err(Error::in_file(
            table.file(),
            format!("it has more than the limit of {} pools", limits::PARTITIONS),
        ));
    }
    let mut are_all_given = true;
    let size = |(name, jobs): (&str, &Vec<Request>)| {
        let ignoring_case = || {
            given
                .iter()
                .rfind(|(known, _)| known.eq_ignore_ascii_case(name))
        };
        let given_tokens = given
            .iter()
            .rfind(|(known, _)| known == name)
            .or_else(ignoring_case)
            .map(|&(_, tokens)| tokens);
        are_all_given &= given_tokens.is_some() || jobs.is_empty();
        let tokens = given_tokens
            .or(jobs.is_empty().then_some(0))
            .or_else(|| peak_of(jobs))
            .ok_or_else(|| {
                let problem = format!(
                    "no recorded starts give the size of the pool {}; pass --pools {}",
                    quoted(name),
                    if name.is_empty() {
                        "=N for the jobs that name none".into()
                    } else {
                        format!("{name}=N")
                    }
                );
                Error::in_file(table.file(), problem)
            })?;
        Ok(tokens.min(limits::TOKENS.into()) as u32)
    };
    catalog.pools = pools
        .iter()
        .zip(&members)
        .map(size)
        .collect::<Result<_>>()?;
    catalog.partitions = pools;
    Ok(are_all_given)
}

/// Adds a note that lists the pool sizes, or a note that several partitions or queues share one
/// pool. If the pools were sized by their peak use, `peak` is the peak use of the whole cluster.
pub fn describe(table: &Table, catalog: &Catalog, peak: Option<u64>, read: &mut ReadSummary) {
    let sum: u64 = catalog.pools.iter().copied().map(u64::from).sum();
    if let Some(peak) = peak.filter(|&peak| sum > peak + peak / 10) {
        read.warn(format!(
            "its pools add up to {sum} tokens, but at most {peak} were ever in use; if they share \
             nodes, leave out --pools"
        ));
    }
    let sizes = catalog
        .partitions
        .iter()
        .zip(&catalog.pools)
        .filter(|(_, tokens)| **tokens > 0);
    let sizes = Vec::from_iter(sizes.map(|(name, tokens)| {
        format!(
            "{}={tokens}",
            if name.is_empty() { "(no name)" } else { name }
        )
    }));
    if !sizes.is_empty() {
        return read.note(format!(
            "its {} pools are {}.",
            sizes.len(),
            some_of(&sizes)
        ));
    }
    let shared = FIELDS.into_iter().find_map(|field| {
        let kind = match folded(table.header_of(field)?).as_str() {
            _ if field == Field::Partition => "partitions",
            "queue" | "queuename" => "queues",
            "vc" | "tenant" => "tenants",
            _ => return None,
        };
        Some((names_of(field, catalog).len() - 1, kind)).filter(|&(count, _)| count > 1)
    });
    if let Some((count, kind)) = shared.filter(|_| catalog.site.is_none()) {
        read.note(format!(
            "its {count} {kind} share one pool; if each has its own nodes, pass --pools."
        ));
    }
}
