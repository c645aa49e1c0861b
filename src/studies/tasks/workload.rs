//! The input of the task simulation: jobs that consist of tasks, read from a table with one row per
//! task.

use std::ops::Range;

use super::{MOST_WORK, read_work};
use crate::core::error::{Error, Result, quoted};
use crate::core::workload::Names;
use crate::edges::table::{Field, ReadSummary, Row, RowStatus, Table};

#[derive(Debug, Clone)]
pub struct Task {
    pub job: u32,
    pub work: f64,
    /// The task's range in [`TaskSet::locations`].
    data: Range<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskJob {
    pub name: String,
    pub submit: f64,
    /// Lower is more urgent.
    pub priority: f64,
    pub queue: String,
    pub user: String,
    /// The job's tasks, in input order.
    pub tasks: Vec<u32>,
}

#[derive(Debug, Clone, Default)]
pub struct TaskSet {
    pub jobs: Vec<TaskJob>,
    pub tasks: Vec<Task>,
    /// The nodes that hold data, numbered from 0 in the order of their names.
    pub node_names: Vec<String>,
    locations: Vec<u32>,
}

impl TaskSet {
    pub fn read(table: &Table) -> Result<(Self, ReadSummary)> {
        [Field::Id, Field::Work]
            .into_iter()
            .try_for_each(|field| table.require(field))?;
        let (mut set, mut jobs, mut nodes) = (Self::default(), Names::default(), Names::default());
        // This holds the submission time and the priority that each job's rows have stated so far,
        // so that later rows may omit them.
        let mut stated: Vec<[Option<f64>; 2]> = Vec::new();
        let read = table.read(|row| {
            let name = Some(row.text(Field::Id))
                .filter(|name| !name.is_empty())
                .ok_or_else(|| row.expected(Field::Id, "a job's name"))?;
            let (work, submit, priority) = (
                read_work(row)?,
                row.number(Field::Submit)?,
                row.number(Field::Label)?,
            );
            if submit.is_some_and(|submit| !(0.0..=MOST_WORK).contains(&submit)) {
                return Err(row.expected(Field::Submit, "a time from 0 to 1e15"));
            }
            let number = jobs.intern(&name.to_lowercase()) as usize - 1;
            if number == set.jobs.len() {
                set.jobs.push(TaskJob {
                    name: name.into(),
                    submit: 0.0,
                    priority: f64::INFINITY,
                    queue: String::new(),
                    user: String::new(),
                    tasks: Vec::new(),
                });
                stated.push([None; 2]);
            }
            let job = &mut set.jobs[number];
            let row_values = [(Field::Submit, submit), (Field::Label, priority)];
            let job_values = stated[number]
                .iter_mut()
                .zip([&mut job.submit, &mut job.priority]);
            for ((field, value), (known, stored)) in row_values.into_iter().zip(job_values) {
                match value {
                    Some(value) if *known.get_or_insert(value) != value => {
                        return Err(disagreement(row, field, name));
                    }
                    // Adding 0.0 turns a negative zero into a positive one.
                    value => *stored = value.map_or(*stored, |value| value + 0.0),
                }
            }
            for (field, stored) in [(Field::Qos, &mut job.queue), (Field::User, &mut job.user)] {
                match row.text(field) {
                    text if stored.is_empty() => stored.push_str(text),
                    text if text.is_empty() || text.eq_ignore_ascii_case(stored) => {}
                    _ => return Err(disagreement(row, field, name)),
                }
            }
            let first = set.locations.len() as u32;
            let names = row
                .text(Field::Locations)
                .split([' ', ';', ',', '|'])
                .filter(|name| !name.is_empty());
            set.locations
                .extend(names.map(|name| nodes.intern(&name.to_lowercase()) - 1));
            job.tasks.push(set.tasks.len() as u32);
            set.tasks.push(Task {
                job: number as u32,
                work,
                data: first..set.locations.len() as u32,
            });
            Ok(RowStatus::Used)
        })?;
        if set.tasks.is_empty() {
            return Err(Error::in_file(table.file(), "it has a header but no tasks"));
        }
        set.number_nodes(&nodes);
        Ok((set, read))
    }

    /// Numbers the nodes so that `n2` comes before `n10`, whatever the order of the rows.
    fn number_nodes(&mut self, nodes: &Names) {
        let mut named: Vec<(&str, usize)> = nodes.iter().skip(1).zip(0..).collect();
        named.sort_by_key(|&(name, _)| (name.len(), name));
        let mut numbers = vec![0; named.len()];
        named
            .iter()
            .zip(0..)
            .for_each(|(&(_, first_seen), number)| numbers[first_seen] = number);
        self.locations
            .iter_mut()
            .for_each(|node| *node = numbers[*node as usize]);
        self.node_names = named.into_iter().map(|(name, _)| name.into()).collect();
    }

    /// Returns the nodes that hold a task's data. The list is empty if the task has no data, so
    /// that it runs equally well anywhere.
    pub fn data_nodes(&self, task: u32) -> &[u32] {
        let data = &self.tasks[task as usize].data;
        &self.locations[data.start as usize..data.end as usize]
    }

    /// Returns the jobs in order of submission, with ties in input order.
    pub fn by_age(&self) -> Vec<usize> {
        crate::core::stats::ascending(&self.jobs.iter().map(|job| job.submit).collect::<Vec<_>>())
    }
}

fn disagreement(row: &Row, field: Field, job: &str) -> Error {
    row.fault(
        field,
        format!(
            "an earlier row of job {} has another value here; it belongs to the job, so give it \
             once or alike",
            quoted(job)
        ),
    )
}
