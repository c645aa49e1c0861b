//! Grid Engine's `accounting` file: fields by position, between colons.

use super::{Entry, Omission, number, seconds};

const DAMAGED: Omission =
    Omission::Damaged("a record of Grid Engine, with 43 or more fields between colons");

const PROJECT: usize = 31;
const SLOTS: usize = 34;
const TASK: usize = 35;
const CATEGORY: usize = 39;
/// In seconds this is the year 5138, so a later time is in the milliseconds of Univa Grid Engine.
const LAST_SECOND: f64 = 1e11;

pub(super) fn read(line: &str) -> Result<Entry<'_>, Omission> {
    let cells: Vec<&str> = line.split(':').collect();
    // The category, which lists what was asked for, may hold colons. A decimal number follows it, and then the parallel task.
    let is_decimal = |&at: &usize| cells[at].contains('.') && number(cells[at]).is_some();
    let past_category = (CATEGORY + 1..cells.len().saturating_sub(2))
        .find(is_decimal)
        .ok_or(DAMAGED)?;
    let time = |at: usize| {
        number(cells[at]).map(|time| {
            if time > LAST_SECOND {
                time / 1000.0
            } else {
                time
            }
        })
    };
    let ([Some(submit), Some(start), Some(end)], Ok(slots)) =
        ([8, 9, 10].map(time), cells[SLOTS].parse())
    else {
        return Err(DAMAGED);
    };
    if cells[past_category + 1] != "NONE" {
        return Err(Omission::Skipped("job_step"));
    }
    // Univa writes the byte 255 for a colon in a text.
    let category = cells[CATEGORY..past_category]
        .join(":")
        .replace('\u{ff}', ":");
    let hard = category.split("-soft").next().unwrap_or_default();
    let asked = |names: &[&str]| {
        let pairs = hard
            .split([' ', ','])
            .filter_map(|pair| pair.split_once('='));
        names
            .iter()
            .find_map(|name| seconds(pairs.clone().find(|(key, _)| key == name)?.1))
    };
    let accounts = [(cells[PROJECT], "NONE"), (cells[6], "sge")];
    Ok(Entry {
        id: if ["0", "undefined"].contains(&cells[TASK]) {
            cells[5].into()
        } else {
            format!("{}.{}", cells[5], cells[TASK])
        },
        user: cells[3],
        account: accounts
            .into_iter()
            .find(|(name, default)| name != default)
            .unwrap_or_default()
            .0,
        group: cells[2],
        queue: cells[0],
        name: cells[4],
        exit_status: cells[12],
        submit: Some(submit),
        start: Some(start),
        end: Some(end),
        limit: asked(&["h_rt", "s_rt"]),
        cpus: Some(slots),
        gpus: asked(&["gpu", "gpus", "ngpus"]).map(|count| count.ceil() as u64),
        ..Entry::default()
    })
}
