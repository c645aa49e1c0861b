//! LSF's `lsb.acct`: fields by position, of which some are lists that begin with their length.

use rustc_hash::FxHashSet;

use super::super::quoted::QuotedCells;
use super::super::split::Record;
use super::{Entry, OTHER_RECORD, Omission, number};

const DAMAGED: Omission = Omission::Damaged(
    "a whole record of lsb.acct, such as `\"JOB_FINISH\" \"10.1\" 1643910038 ...`",
);

const ASKED_HOSTS: usize = 22;
// These count from jStatus, which follows the hosts that the job ran on.
const NAME: usize = 2;
const PROJECT: usize = 24;
const EXIT_STATUS: usize = 25;
const ARRAY_INDEX: usize = 29;
const EXTENSIONS: usize = 53;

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
    // IBM's page lists options3 first, but LSF writes runLimit first: it is -1 for none, which no set of flags is.
    let limit = after_list(status + EXTENSIONS, 2).and_then(|usages| after_list(usages, 5));
    let (time, id) = (|at| number(cells.cell(at)).ok_or(DAMAGED), cells.cell(3));
    Ok(Entry {
        id: count(status + ARRAY_INDEX)
            .filter(|&index| index > 0)
            .map_or(id.into(), |index| format!("{id}[{index}]")),
        user: cells.cell(11),
        account: cells.cell(status + PROJECT),
        queue: cells.cell(12),
        name: cells.cell(status + NAME),
        exit_status: cells.cell(status + EXIT_STATUS),
        submit: Some(time(7)?),
        eligible: Some(time(8)?.max(time(7)?)),
        start: Some(time(10)?),
        end: Some(time(2)?),
        limit: limit.and_then(|at| number(cells.cell(at))),
        cpus: Some(held)
            .filter(|&held| held > 0)
            .or(count(6).map(|asked| asked as u64)),
        nodes: Some(FxHashSet::from_iter(slots.map(|(_, host)| host)).len() as u64),
        ..Entry::default()
    })
}
