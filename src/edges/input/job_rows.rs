//! One row of a trace to one job, for every format.

use super::cell::{is_missing, number};
use super::settings::{Format, Pair, TokenKind};
use super::{Field, Row, Table, swf};
use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, ExtraColumn, Level, NO_LIMIT, Request};

/// Gives X to the jobs of a Slurm QOS or an SWF queue.
#[derive(Debug, Clone, Default)]
pub struct ImportanceMap(Vec<(String, Level)>);

impl ImportanceMap {
    pub fn parse(pairs: &[String], swf_preamble: &[String]) -> Result<Self> {
        let entry = |pair: &str| {
            let entry = pair.parse().ok().and_then(|Pair { name, value }| Some((name, Level(value.parse().ok()?))));
            let (name, x) = entry.filter(|&(_, x)| x != Level::MISSING).ok_or_else(|| {
                Error::Usage(format!("--importance expects QOS=X with a whole X from 0, found {}", quoted(pair)))
            })?;
            Ok((swf::queue_number(swf_preamble, &name).to_owned(), x))
        };
        pairs.iter().flat_map(|pairs| pairs.split(',')).map(entry).collect::<Result<_>>().map(Self)
    }

    /// X by the job's QOS or queue, or else by its partition.
    #[inline]
    pub fn level(&self, qos: &str, partition: &str) -> Option<Level> {
        [qos, partition]
            .into_iter()
            .find_map(|name| self.0.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)))
            .map(|&(_, x)| x)
    }

    /// The mapped names that no job has.
    pub fn unused<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a str> {
        let is_used = |name: &str| {
            catalog.qos.iter().chain(catalog.partitions.iter()).any(|used| used.eq_ignore_ascii_case(name))
        };
        self.0.iter().map(|(name, _)| name.as_str()).filter(move |name| !is_used(name))
    }
}

/// Collects the user's own columns.
pub struct ExtraReader {
    positions: Vec<usize>,
    /// Whether each column must hold numbers.
    numeric: Vec<bool>,
    pub columns: Vec<ExtraColumn>,
}

impl ExtraReader {
    /// `wanted` holds each column's header, and whether it must hold numbers.
    pub fn new(table: &Table, wanted: &[(String, bool)]) -> Result<Self> {
        const OUTCOMES: [&str; 14] = [
            "exitcode",
            "derivedexitcode",
            "cputime",
            "cputimeraw",
            "totalcpu",
            "usercpu",
            "systemcpu",
            "maxrss",
            "averss",
            "status",
            "finalstatus",
            "averagecputime",
            "usedmemory",
            "nodelist",
        ];
        let mut reader = Self { positions: Vec::new(), numeric: Vec::new(), columns: Vec::new() };
        for (name, numeric) in wanted {
            let header = super::field::folded(name);
            let position = table.position(name);
            let is_mapped_outcome =
                position.as_ref().is_ok_and(|&at| table.columns.fields_at(at).any(Field::is_outcome));
            if is_mapped_outcome
                || OUTCOMES.contains(&header.as_str())
                || Field::ALL.iter().any(|field| field.is_outcome() && field.recognise(&header).is_some())
            {
                return Err(Error::Usage(format!(
                    "the column {} is only known once a job has run, so it cannot be a feature",
                    quoted(name)
                )));
            }
            reader.positions.push(position?);
            reader.numeric.push(*numeric);
            reader.columns.push(ExtraColumn { name: name.clone(), numbers: vec![f64::NAN], ..ExtraColumn::default() });
        }
        Ok(reader)
    }

    /// Adds the row's cells to every column, or to none.
    pub fn push(&mut self, row: &Row) -> Result<()> {
        for (&position, _) in self.positions.iter().zip(&self.numeric).filter(|(_, numeric)| **numeric) {
            row.number_at(position)?;
        }
        for (column, &position) in self.columns.iter_mut().zip(&self.positions) {
            let text = Some(row.text_at(position)).filter(|text| !is_missing(text)).unwrap_or_default();
            let cell = column.texts.intern(&text.to_lowercase());
            if cell as usize == column.numbers.len() {
                column.numbers.push(row.number_at(position).ok().flatten().unwrap_or(f64::NAN));
            }
            column.cells.push(cell);
        }
        Ok(())
    }
}

/// Where a row's token count comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TokenSource {
    Column(Field),
    /// An entry of Slurm's `cpu=4,gres/gpu=1,node=1`.
    Tres(&'static str),
}

impl TokenSource {
    pub fn choose(table: &Table, kind: Option<TokenKind>) -> Result<Self> {
        let (fields, tres): (&[Field], _) = match kind {
            None => (&[Field::Tokens, Field::Cpus, Field::Gpus, Field::Nodes], "cpu"),
            Some(TokenKind::Cpus) => (&[Field::Cpus], "cpu"),
            Some(TokenKind::Nodes) => (&[Field::Nodes], "node"),
            Some(TokenKind::Gpus) => (&[Field::Gpus], "gres/gpu"),
        };
        let column = fields.iter().find(|&&field| table.has(field)).map(|&field| Self::Column(field));
        column
            .or(table.has(Field::Tres).then_some(Self::Tres(tres)))
            .ok_or_else(|| table.missing_column(fields[0], &fields[1..]))
    }

    pub fn field(self) -> Field {
        match self {
            Self::Column(field) => field,
            Self::Tres(_) => Field::Tres,
        }
    }

    /// The tokens, or `None` where they are missing or not positive.
    #[inline]
    pub fn read(self, row: &Row) -> Result<Option<u32>> {
        let count = match self {
            Self::Column(field) => row.count(field)?,
            Self::Tres(name) => Some(
                tres_count(row.text(Field::Tres), name)
                    .ok_or_else(|| row.expected(Field::Tres, "counts such as cpu=4,node=1"))?,
            ),
        };
        Ok(count.filter(|&count| count > 0).map(|count| count as u32))
    }
}

/// The count of one resource in a TRES list; 0 where it is absent, `None` where it is no count.
pub fn tres_count(list: &str, name: &str) -> Option<i64> {
    let entries = || list.split(',').filter_map(|entry| entry.split_once(['=']));
    // Typed GPUs (`gres/gpu:a100=2`) repeat the plain total where both are tracked.
    let total = match entries().find(|(key, _)| *key == name) {
        Some((_, count)) => number::whole(count)?,
        None => {
            let typed = entries().filter(|(key, _)| key.strip_prefix(name).is_some_and(|rest| rest.starts_with(':')));
            typed.map(|(_, count)| number::whole(count)).try_fold(0, |sum: i64, count| sum.checked_add(count?))?
        }
    };
    (total <= i64::from(limits::TOKENS)).then_some(total)
}

/// A job as read, with its time still on the file's clock.
pub struct JobRow {
    pub request: Request,
    pub runtime: Millis,
    pub recorded_wait: Option<Millis>,
    pub is_dated: bool,
}

pub struct JobReader {
    pub format: Format,
    pub tokens: TokenSource,
    pub importance: ImportanceMap,
    pub has_start: bool,
    pub has_end: bool,
}

impl JobReader {
    /// The job on a row, or the reason to skip it.
    pub fn read(&self, row: &Row, catalog: &mut Catalog) -> Result<Result<JobRow, &'static str>> {
        if self.format == Format::Sacct && row.text(Field::Id).contains('.') {
            return Ok(Err("job_step"));
        }
        let [start, end] =
            [row.moment(Field::Start)?, row.moment(Field::End)?].map(|moment| moment.map(|(time, _)| time));
        let stated_runtime = row.duration(Field::Runtime)?;
        if (self.format == Format::Sacct || stated_runtime.is_none())
            && let Some(reason) = self.unfinished(row, start, end)
        {
            return Ok(Err(reason));
        }
        let arrival = row.moment(Field::Eligible)?.or(row.moment(Field::Submit)?);
        let Some((submit, is_dated)) = arrival.filter(|&(time, is_dated)| is_dated || time >= 0) else {
            return Ok(Err("no_submit_time"));
        };
        let runtime = stated_runtime.or_else(|| Some(end? - start?)).unwrap_or(0);
        if runtime > limits::RUN_TIME {
            return Err(row.expected(
                if stated_runtime.is_some() { Field::Runtime } else { Field::End },
                "a run time of at most 10 years (see --unit)",
            ));
        }
        let mut tokens = self.tokens.read(row)?;
        if self.format == Format::Swf && tokens.is_none() {
            tokens = row.count_at(swf::ALLOCATED_PROCESSORS)?.filter(|&count| count > 0).map(|count| count as u32);
        }
        if runtime <= 0 {
            return Ok(Err("run_time_not_positive"));
        }
        let Some(tokens) = tokens else { return Ok(Err("tokens_not_positive")) };
        let positive = |field| {
            Ok::<_, Error>(row.duration(field)?.filter(|&time| time > 0).map(|time| time.min(limits::TIME_SPAN)))
        };
        let recorded_wait = row.duration(Field::Wait)?.or(start.map(|start| start - submit));
        let (qos, partition) = (row.text(Field::Qos), row.text(Field::Partition));
        let request = Request {
            submit,
            tokens,
            limit: positive(Field::Limit)?.unwrap_or(NO_LIMIT),
            estimate: positive(Field::Estimate)?.unwrap_or(0),
            x: self.importance.level(qos, partition).map_or_else(|| row.level(Field::X), Ok)?,
            y: row.level(Field::Y)?,
            may_yield_others: row.flag(Field::MayYieldOthers)?,
            may_be_yielded: row.flag(Field::MayBeYielded)?,
            sla: row.has_sla(),
            row: 0,
            au: catalog.aus.intern(row.text(Field::Au)),
            user: catalog.users.intern(row.text(Field::User)),
            name: catalog.names.intern(row.text(Field::Name)),
            qos: catalog.qos.intern(qos),
            partition: catalog.partitions.intern(partition),
        };
        Ok(Ok(JobRow {
            request,
            runtime,
            recorded_wait: recorded_wait.filter(|wait| (0..=limits::RUN_TIME).contains(wait)),
            is_dated,
        }))
    }

    fn unfinished(&self, row: &Row, start: Option<Millis>, end: Option<Millis>) -> Option<&'static str> {
        let state = row.text(Field::State).to_ascii_uppercase();
        if (self.has_start && start.is_none()) || matches!(state.as_str(), "PENDING" | "PD") {
            Some("never_started")
        } else if (self.has_end && end.is_none()) || matches!(state.as_str(), "RUNNING" | "R" | "SUSPENDED" | "S") {
            Some("not_ended")
        } else {
            None
        }
    }
}
