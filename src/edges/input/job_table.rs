//! Reads a table of jobs as a matrix of model inputs, with or without labels. Training and
//! prediction use this reader; a replay reads its table as a trace instead.

use std::collections::BTreeMap;

use ndarray::Array2;

use super::ExtraReader;
use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Extra, Input, Needs, fill_gaps};
use crate::core::limits;
use crate::core::model::GivenLoad;
use crate::core::workload::time::{Millis, SECOND, seconds, spoken};
use crate::core::workload::{ExtraColumn, Texts};
use crate::edges::records::TokenSource;
use crate::edges::table::{Field, ReadSummary, Row, RowStatus, Table};

/// Training squares and sums the labels, and this limit keeps the result finite.
const LARGEST_LABEL: f64 = 1e15;

/// A model distinguishes at most this many values of a categorical column, the most frequent ones.
const MOST_LEVELS: usize = 24;

pub struct JobTable {
    /// One row for each job that is used.
    pub inputs: Array2<f64>,
    /// The cluster's load for each row of `inputs`. This is empty unless a guard needs the load.
    pub loads: Vec<GivenLoad>,
    pub labels: Vec<f64>,
    /// Each job's id, or else its row number.
    pub ids: Texts,
    pub lines: Vec<u64>,
    pub extras: Vec<Extra>,
    pub read: ReadSummary,
    /// `None` if the table has no tokens, and nothing needs them.
    pub tokens: Option<TokenSource>,
}

impl JobTable {
    pub fn read(table: &Table, needs: &Needs) -> Result<Self> {
        let in_minutes = table.with_minutes(
            needs
                .in_minutes
                .iter()
                .map(|&(name, input)| (name, Field::of(input))),
        )?;
        let table = in_minutes.as_ref().unwrap_or(table);
        let tokens = match TokenSource::choose(table, None) {
            Err(_) if !needs.inputs.contains(&Input::Tokens) => None,
            source => Some(source?),
        };
        if needs.inputs.contains(&Input::Quota) {
            table.require(Field::Quota)?;
        }
        let reads_submit = needs.inputs.contains(&Input::Submit) && !table.has(Field::SubmitOffset);
        if reads_submit {
            table.require(Field::Submit)?;
        }
        if needs.labels {
            table.require(Field::Label)?;
        }
        let mut extra_reader = ExtraReader::new(table, &Extra::wanted(&needs.extras))?;
        let width = Input::COUNT + needs.extras.len();
        let mut values = Vec::new();
        let mut labels = Vec::new();
        let mut ids = Texts::default();
        let mut lines = Vec::new();
        let mut rows = 0u64;
        let mut loads = Vec::new();
        let mut submits = Vec::new();
        let mut read = table.read(|row| {
            rows += 1;
            let label = if needs.labels {
                row.number(Field::Label)?
            } else {
                None
            };
            if label.is_some_and(|label| label.abs() > LARGEST_LABEL) {
                return Err(row.expected(
                    Field::Label,
                    format!("a label between -{LARGEST_LABEL:e} and {LARGEST_LABEL:e}"),
                ));
            }
            let is_raw = needs.keeps_gaps && table.has(Field::Tokens);
            let source = tokens.as_ref().filter(|_| !is_raw);
            let Some(tokens) = source.map_or(Ok(Some(1)), |source| source.read(row))? else {
                return Ok(RowStatus::Skipped("tokens_not_positive"));
            };
            if needs.labels && label.is_none() {
                return Ok(RowStatus::Skipped("no_label"));
            }
            let inputs = if needs.keeps_gaps {
                raw_inputs(table, row, tokens, needs)?
            } else {
                row_inputs(row, tokens, needs)?
            };
            let submit = reads_submit.then(|| submission(row)).transpose()?;
            let load = (needs.capacity.is_some() || needs.backlog.is_some())
                .then(|| given_load(row, needs))
                .transpose()?;
            extra_reader.push(row)?;
            submits.extend(submit);
            loads.extend(load);
            values.extend(
                inputs
                    .into_iter()
                    .chain(std::iter::repeat_n(f64::NAN, needs.extras.len())),
            );
            labels.extend(label);
            match row.text(Field::Id) {
                "" => ids.push(&rows.to_string()),
                id => ids.push(id),
            }
            lines.push(row.line());
            Ok(RowStatus::Used)
        })?;
        let mut inputs = Array2::from_shape_vec((lines.len(), width), values)
            .map_err(|error| Error::in_file(table.file(), error))?;
        // As in a replay, submission times are measured from the first submission.
        let first = submits.iter().copied().min().unwrap_or(0);
        for (input, submit) in inputs
            .column_mut(Input::Submit as usize)
            .iter_mut()
            .zip(submits)
        {
            *input = seconds(submit - first);
        }
        let mut extras = needs.extras.clone();
        for (index, (extra, column)) in extras.iter_mut().zip(&extra_reader.columns).enumerate() {
            if let Some(levels) = extra.levels.as_mut().filter(|levels| levels.is_empty()) {
                *levels = frequent_values(column);
            }
            let values = extra.values(column);
            let has_texts = column.folded.iter().any(|text| !text.is_empty());
            if extra.keeps_case && has_texts && values.iter().all(|value| value.is_nan()) {
                read.warn(format!(
                    "the model knows none of the categories in the column {}, so all count as \
                     missing",
                    quoted(&extra.column)
                ));
            }
            inputs
                .column_mut(Input::COUNT + index)
                .iter_mut()
                .zip(&column.cells)
                .for_each(|(input, &cell)| *input = values[cell as usize]);
        }
        for (job, &line) in inputs.rows().into_iter().zip(&lines) {
            if let Some(problem) = needs.no_gaps.problem(|position| job[position].is_nan()) {
                return Err(Error::at_line(table.file(), line, problem));
            }
        }
        warn_of_absent_columns(table, needs, &mut read);
        Ok(Self {
            inputs,
            loads,
            labels,
            ids,
            lines,
            extras,
            read,
            tokens,
        })
    }

    pub fn len(&self) -> usize {
        self.inputs.nrows()
    }

    pub fn row(&self, job: usize) -> &[f64] {
        self.inputs.row(job).to_slice().unwrap_or_default()
    }
}

fn submission(row: &Row) -> Result<Millis> {
    let time = row.time(Field::Submit)?;
    time.map(|time| time.at)
        .ok_or_else(|| row.expected(Field::Submit, "a time of submission"))
}

fn given_load(row: &Row, needs: &Needs) -> Result<GivenLoad> {
    let capacity = if needs.capacity.is_some() {
        row.count(Field::Capacity)?
    } else {
        None
    };
    if capacity.is_some_and(|tokens| tokens < 1) {
        return Err(row.expected(Field::Capacity, "the cluster's tokens, from 1"));
    }
    let backlog = if needs.backlog.is_some() {
        elapsed(row, Field::Backlog)?
    } else {
        f64::NAN
    };
    Ok([capacity.map_or(f64::NAN, |tokens| tokens as f64), backlog])
}

/// Reads a non-negative duration in seconds. Returns NaN if the cell is missing.
fn elapsed(row: &Row, field: Field) -> Result<f64> {
    match row.duration_in(field, SECOND)?.unwrap_or(f64::NAN) {
        time if time > seconds(limits::TIME_SPAN) => {
            Err(row.expected(field, "a time of at most 100 years"))
        }
        time if time < 0.0 => Err(row.expected(field, "a time of 0 or more")),
        time => Ok(time),
    }
}

/// Reads one input from the row. Returns NaN if the cell is missing.
fn given_input(row: &Row, input: Input, tokens: u32, needs: &Needs) -> Result<f64> {
    let field = Field::holding(input);
    Ok(match input {
        Input::X | Input::Y => row.level(field)?.number(),
        Input::Tokens => tokens.into(),
        Input::Quota => match row.count(field)? {
            Some(quota) if quota >= 0 => quota as f64,
            _ if needs.inputs.contains(&input) => {
                return Err(row.expected(field, "a quota of 0 or more tokens"));
            }
            _ => 0.0,
        },
        Input::Sla => row.has_sla().into(),
        Input::MayYieldOthers | Input::MayBeYielded | Input::Full => row.flag(field)?.into(),
        Input::Waiting | Input::Submit => elapsed(row, field)?,
        Input::Remaining | Input::Estimate | Input::Limit => {
            row.duration_in(field, SECOND)?.unwrap_or(f64::NAN)
        }
    })
}

fn row_inputs(row: &Row, tokens: u32, needs: &Needs) -> Result<[f64; Input::COUNT]> {
    let mut given = [f64::NAN; Input::COUNT];
    for input in Input::ALL {
        given[input as usize] = given_input(row, input, tokens, needs)?;
    }
    Ok(fill_gaps(given))
}

/// Reads the inputs for imported trees, which must see each cell as the library that trained them
/// saw it. A missing cell therefore stays NaN, and defaults apply only to columns that the table
/// lacks.
fn raw_inputs(table: &Table, row: &Row, tokens: u32, needs: &Needs) -> Result<[f64; Input::COUNT]> {
    let mut given = [f64::NAN; Input::COUNT];
    for input in Input::ALL {
        let field = Field::holding(input);
        given[input as usize] = match row.number(field) {
            _ if !table.has(field) => given_input(row, input, tokens, needs)?,
            _ if input.is_time() => row.duration_in(field, SECOND)?.unwrap_or(f64::NAN),
            Ok(Some(number)) => number,
            _ if row.text(field).is_empty() => f64::NAN,
            Err(error) if input == Input::Tokens => return Err(error),
            Ok(None) if !input.is_flag() => f64::NAN,
            _ => given_input(row, input, tokens, needs)?,
        };
    }
    let filled = fill_gaps(given);
    Ok(Input::ALL.map(|input| {
        input.of(if table.has(Field::holding(input)) {
            &given
        } else {
            &filled
        })
    }))
}

fn frequent_values(column: &ExtraColumn) -> Vec<String> {
    let mut count_by_cell = vec![0; column.folded.len()];
    column
        .cells
        .iter()
        .for_each(|&cell| count_by_cell[cell as usize] += 1);
    let mut count_by_value: BTreeMap<&str, usize> = BTreeMap::new();
    for (value, count) in column
        .folded
        .iter()
        .zip(count_by_cell)
        .filter(|&(_, count)| count > 0)
    {
        *count_by_value.entry(value).or_default() += count;
    }
    let mut counts = Vec::from_iter(
        count_by_value
            .into_iter()
            .map(|(value, count)| (count, value)),
    );
    counts.sort_by_key(|&(count, text)| (std::cmp::Reverse(count), text));
    counts
        .into_iter()
        .take(MOST_LEVELS)
        .map(|(_, text)| text.into())
        .collect()
}

fn warn_of_absent_columns(table: &Table, needs: &Needs, read: &mut ReadSummary) {
    let default_capacity: String = match needs.capacity {
        Some(u32::MAX) | None => "unlimited".into(),
        Some(tokens) => format!("{tokens} tokens"),
    };
    let default_backlog = spoken(needs.backlog.unwrap_or(0));
    let defaults = [
        (Field::X, "missing"),
        (Field::Y, "missing"),
        (Field::MayYieldOthers, "no"),
        (Field::MayBeYielded, "no"),
        (Field::Waiting, "0"),
        (
            Field::Estimate,
            if table.has(Field::Limit) {
                "the limit"
            } else {
                "360 min"
            },
        ),
        (Field::Full, "no"),
        (Field::Sla, "no"),
        (Field::Capacity, &default_capacity),
        (Field::Backlog, &default_backlog),
    ];
    let is_needed = |field: Field| match field {
        // A labelled table may lack X and Y, because its labels need not depend on importance.
        Field::X | Field::Y if needs.labels => false,
        Field::Capacity => needs.capacity.is_some(),
        Field::Backlog => needs.backlog.is_some(),
        _ => needs.inputs.iter().any(|&input| Field::of(input) == field),
    };
    for (field, default) in defaults.into_iter().filter(|&(field, _)| is_needed(field)) {
        match table.columns.get(field) {
            None => read.warn(format!(
                "no {} column ({}); it is taken as {default} for every job",
                field.name(),
                field.spellings()[0]
            )),
            Some(column) if field.is_time() && column.unit.is_none() => {
                read.warn(format!(
                    "the {0} column states no unit; bare numbers are read as seconds, and --unit \
                     {0}=m changes that",
                    field.name()
                ));
            }
            Some(_) => {}
        }
    }
}
