//! Parses a line of LSF's `lsb.acct`. Fields are identified by position. Some are lists that begin
//! with their length, so the position of a later field depends on the lists before it.

use std::collections::BTreeSet;

use super::super::quoted::QuotedCells;
use super::super::split::Record;
use super::{Entry, OTHER_RECORD, Omission, number};

const DAMAGED: Omission = Omission::Damaged(
    "a whole record of lsb.acct, such as `\"JOB_FINISH\" \"10.1\" 1643910038 ...`",
);

const ASKED_HOSTS: usize = 22;
// These offsets are relative to jStatus, which follows the list of hosts that the job ran on.
const NAME: usize = 2;
const PROJECT: usize = 24;
const EXIT_STATUS: usize = 25;
const ARRAY_INDEX: usize = 29;
const EXTENSIONS: usize = 53;

// These offsets are relative to runLimit, which follows the usage of each host.
const RUN_TIME: usize = 13;
const NETWORKS: usize = 15;
/// The offsets of the numeric fields, up to the number of networks. IBM's documentation lists
/// options3 before runLimit, but real records have runLimit first: that field is -1 for no limit,
/// and a set of flags is never -1.
const NUMERIC: [usize; 10] = [0, 1, 2, 5, 7, 8, 10, 11, RUN_TIME, NETWORKS];
/// This offset is relative to the affinity, which follows the networks.
const ALLOCATED_SLOTS: usize = 6;

pub(super) fn split(line: &str) -> Result<Record, Omission> {
    let mut cells = Record::default();
    let is_whole = line.starts_with('"') && !QuotedCells::new(" ").split(line, &mut cells, false);
    let is_record = cells
        .cell(0)
        .bytes()
        .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
        && cells.cell(0).contains('_')
        && number(cells.cell(2)).is_some();
    if is_whole && is_record {
        Ok(cells)
    } else {
        Err(DAMAGED)
    }
}

pub(super) fn read(cells: &Record) -> Result<Entry<'_>, Omission> {
    if cells.cell(0) != "JOB_FINISH" {
        return Err(OTHER_RECORD);
    }
    let count = |at: usize| {
        cells
            .cell(at)
            .parse::<u32>()
            .ok()
            .map(|count| count as usize)
    };
    // This returns the position after the list at `at`, whose items have `width` fields each.
    let after_list = |at: usize, width: usize| {
        Some(at + 1 + width * count(at)?).filter(|&end| end < cells.cells.len())
    };
    let hosts = after_list(ASKED_HOSTS, 1).ok_or(DAMAGED)?;
    let status = after_list(hosts, 1)
        .filter(|status| status + EXIT_STATUS < cells.cells.len())
        .ok_or(DAMAGED)?;
    // A host is named once for each slot, or as `4*host` under SHORT_EVENTFILE.
    let slots = (hosts + 1..status).map(|at| {
        let short = cells
            .cell(at)
            .split_once('*')
            .and_then(|(slots, host)| Some((slots.parse::<u32>().ok()?, host)));
        short.unwrap_or((1, cells.cell(at)))
    });
    let held: u64 = slots.clone().map(|(slots, _)| u64::from(slots)).sum();
    // Real records have six fields for the usage of each host, while IBM's documentation lists
    // five. The types of the following fields show which applies. Older versions of LSF end the
    // record before all of these fields.
    let has_expected_types = |&from: &usize| {
        NUMERIC
            .iter()
            .map(|offset| from + offset)
            .filter(|&at| at < cells.cells.len())
            .all(|at| number(cells.cell(at)).is_some())
    };
    let usages = after_list(status + EXTENSIONS, 2);
    let limit = [6, 5]
        .into_iter()
        .filter_map(|width| after_list(usages?, width))
        .find(has_expected_types);
    let ineligible = limit
        .and_then(|limit| after_list(limit + NETWORKS, 2))
        .and_then(|affinity| after_list(affinity + ALLOCATED_SLOTS, 1));
    let requeued = ineligible.and_then(|ineligible| after_list(ineligible + 1, 3));
    let positive = |at: Option<usize>| number(cells.cell(at?)).filter(|&number| number > 0.0);
    let time = |at| number(cells.cell(at)).ok_or(DAMAGED);
    let id = cells.cell(3);
    let (submit, begin, start) = (time(7)?, time(8)?, time(10)?);
    // The ineligible time includes any wait for the begin time. It may also include a hold that was
    // placed later.
    let held_until = (submit + positive(ineligible).unwrap_or(0.0)).min(start);
    let requeued_at = positive(requeued)
        .filter(|&time| time <= start)
        .unwrap_or(0.0);
    let names = BTreeSet::from_iter(slots.map(|(_, host)| host));
    Ok(Entry {
        id: count(status + ARRAY_INDEX)
            .filter(|&index| index > 0)
            .map_or(id.into(), |index| format!("{id}[{index}]")),
        user: cells.cell(11),
        account: cells.cell(status + PROJECT),
        queue: cells.cell(12),
        name: cells.cell(status + NAME),
        exit_status: cells.cell(status + EXIT_STATUS),
        submit: Some(submit),
        eligible: Some(submit.max(begin).max(held_until).max(requeued_at)),
        start: Some(start),
        end: Some(time(2)?),
        elapsed: positive(limit.map(|limit| limit + RUN_TIME)),
        limit: positive(limit),
        cpus: Some(held)
            .filter(|&held| held > 0)
            .or(count(6).map(|requested| requested as u64)),
        nodes: Some(names.len() as u64),
        hosts: names,
        ..Entry::default()
    })
}
