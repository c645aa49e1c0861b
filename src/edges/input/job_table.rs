//! A table of jobs, labelled or not, as rows of inputs.

use ndarray::Array2;

use super::{ExtraReader, Field, ReadSummary, Row, Table, TokenSource, Verdict};
use crate::core::error::{Error, Result};
use crate::core::features::{Extra, Facts, Input, Needs};
use crate::core::limits;
use crate::core::workload::time::{SECOND, seconds};
use crate::core::workload::{DEFAULT_ESTIMATE, ExtraColumn, Request, Texts};

/// Labels are squared and summed, which must stay finite.
const LARGEST_LABEL: f64 = 1e15;

/// How many of a category's most frequent values a model tells apart.
const MOST_LEVELS: usize = 24;

pub struct JobTable {
    /// One row for each job that is used.
    pub inputs: Array2<f64>,
    pub labels: Vec<f64>,
    /// Each job's id, or else its row number.
    pub ids: Texts,
    pub lines: Vec<u64>,
    pub extras: Vec<Extra>,
    pub read: ReadSummary,
    pub tokens: TokenSource,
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
        let tokens = TokenSource::choose(table, None)?;
        if needs.inputs.contains(&Input::Quota) {
            table.require(Field::Quota)?;
        }
        if needs.inputs.contains(&Input::Submit) {
            table.require(Field::Submit)?;
        }
        if needs.labels {
            table.require(Field::Label)?;
        }
        let mut own = ExtraReader::new(table, &Extra::wanted(&needs.extras))?;
        let width = Input::COUNT + needs.extras.len();
        let (mut values, mut labels, mut ids, mut lines, mut rows) =
            (Vec::new(), Vec::new(), Texts::default(), Vec::new(), 0u64);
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
            let Some(tokens) = tokens.read(row)? else {
                return Ok(Verdict::Skipped("tokens_not_positive"));
            };
            if needs.labels && label.is_none() {
                return Ok(Verdict::Skipped("no_label"));
            }
            let mut inputs = row_inputs(row, tokens, needs)?;
            if needs.keeps_gaps {
                undo_defaults(table, row, &mut inputs)?;
            }
            own.push(row)?;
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
            Ok(Verdict::Used)
        })?;
        let mut inputs = Array2::from_shape_vec((lines.len(), width), values)
            .map_err(|error| Error::in_file(table.file(), error))?;
        // As in a replay, submissions count from the first.
        let mut submits = inputs.column_mut(Input::Submit as usize);
        let first = submits.fold(f64::INFINITY, |first, &submit| first.min(submit));
        submits.mapv_inplace(|submit| (submit - first) / SECOND as f64);
        let mut extras = needs.extras.clone();
        for (index, (extra, column)) in extras.iter_mut().zip(&own.columns).enumerate() {
            if let Some(levels) = extra.levels.as_mut().filter(|levels| levels.is_empty()) {
                *levels = frequent_values(column);
            }
            let values = extra.values(column);
            inputs
                .column_mut(Input::COUNT + index)
                .iter_mut()
                .zip(&column.cells)
                .for_each(|(input, &cell)| *input = values[cell as usize]);
        }
        warn_of_absent_columns(table, needs, &mut read);
        Ok(Self {
            inputs,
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

/// The submission is still in milliseconds on the file's clock.
fn row_inputs(row: &Row, tokens: u32, needs: &Needs) -> Result<[f64; Input::COUNT]> {
    let time = |field| match row.duration_in(field, SECOND)? {
        Some(time) if time > seconds(limits::TIME_SPAN) && field == Field::Waiting => {
            Err(row.expected(field, "a time of at most 100 years"))
        }
        Some(time) if time < 0.0 && field == Field::Waiting => {
            Err(row.expected(field, "a time of 0 or more"))
        }
        time => Ok(time
            .filter(|&time| time > 0.0)
            .map(|time| time.min(seconds(limits::TIME_SPAN)))),
    };
    let quota = match row.count(Field::Quota)? {
        Some(quota) if quota >= 0 => quota as f64,
        None if needs.keeps_gaps => 0.0,
        _ if needs.inputs.contains(&Input::Quota) => {
            return Err(row.expected(Field::Quota, "a quota of 0 or more tokens"));
        }
        _ => 0.0,
    };
    let limit = time(Field::Limit)?;
    let estimate = time(Field::Estimate)?
        .or(limit)
        .unwrap_or(seconds(DEFAULT_ESTIMATE));
    let submit = match needs.inputs.contains(&Input::Submit) {
        true => {
            row.time(Field::Submit)?
                .ok_or_else(|| row.expected(Field::Submit, "a time of submission"))?
                .at
        }
        false => 0,
    };
    let request = Request {
        x: row.level(Field::X)?,
        y: row.level(Field::Y)?,
        may_yield_others: row.flag(Field::MayYieldOthers)?,
        may_be_yielded: row.flag(Field::MayBeYielded)?,
        sla: row.has_sla(),
        ..Request::default()
    };
    let facts = Facts {
        request: &request,
        tokens,
        quota,
        is_full: row.flag(Field::Full)?,
        waited: time(Field::Waiting)?.unwrap_or(0.0),
        estimate,
        remaining: estimate,
        limit: limit.unwrap_or(estimate),
        submit: submit as f64,
    };
    Ok(facts.inputs())
}

/// Trees from elsewhere get each cell as their own trainer got it.
fn undo_defaults(table: &Table, row: &Row, inputs: &mut [f64; Input::COUNT]) -> Result<()> {
    for input in Input::ALL
        .into_iter()
        .filter(|&input| table.has(Field::of(input)) && input != Input::Submit)
    {
        if input.is_time() {
            inputs[input as usize] = row
                .duration_in(Field::of(input), SECOND)?
                .unwrap_or(f64::NAN);
        } else if row.text(Field::of(input)).is_empty() {
            inputs[input as usize] = f64::NAN;
        }
    }
    Ok(())
}

fn frequent_values(column: &ExtraColumn) -> Vec<String> {
    let mut counts: Vec<(usize, &str)> = column.texts.iter().map(|text| (0, text)).collect();
    column
        .cells
        .iter()
        .for_each(|&cell| counts[cell as usize].0 += 1);
    counts.retain(|&(count, _)| count > 0);
    counts.sort_by_key(|&(count, text)| (std::cmp::Reverse(count), text));
    counts
        .into_iter()
        .take(MOST_LEVELS)
        .map(|(_, text)| text.into())
        .collect()
}

fn warn_of_absent_columns(table: &Table, needs: &Needs, read: &mut ReadSummary) {
    let defaults = [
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
    ];
    for (field, default) in defaults
        .into_iter()
        .filter(|(field, _)| needs.inputs.iter().any(|input| Field::of(*input) == *field))
    {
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
