//! Builds the report of `ares inspect` for a table: how the file was read, and the main facts about
//! the trace, the quota tree or the jobs in it.

use super::model::features_table;
use super::words::add_field_legend;
use serde::Serialize;
use serde_json::{Value, json};

use super::replay::accuracy_table;
use crate::core::estimate::Accuracy;
use crate::core::features::Schema;
use crate::core::replay::metrics::Spread;
use crate::core::stats::{extent, mean};
use crate::core::workload::time::{minutes, round_millis, spoken, spoken_minutes};
use crate::core::workload::{AuTree, Request};
use crate::edges::input::{JobTable, LoadedTrace};
use crate::edges::table;
use crate::edges::table::settings::Format;
use crate::edges::table::{Field, ReadSummary};
use crate::fronts::report::numbers::{count, counted, figure, percent};
use crate::fronts::report::{Document, Table};

/// Facts about a file. Each fact is added once, with both its text for people and its value for
/// JSON.
#[derive(Default)]
pub struct Facts {
    pub(super) list: Table,
    pub(super) more: Vec<Table>,
    pub(super) json: serde_json::Map<String, Value>,
}

impl Facts {
    pub(super) fn add(
        &mut self,
        key: &str,
        value: impl Serialize,
        name: &str,
        text: impl ToString,
    ) {
        self.json.insert(key.into(), json!(value));
        self.list.fact(name, text);
    }

    /// Starts with the kind of table, and the column of each field for which `is_used` is true.
    fn of_table(table: &table::Table, kind: &str, is_used: impl Fn(Field) -> bool) -> Self {
        let mut facts = Self::default();
        let format = match table.format() {
            Format::Table => "a table",
            Format::Swf => "an SWF log",
            Format::Sacct => "sacct output",
            Format::SlurmDatabase => "the job table of Slurm's database",
            Format::Pbs => "a log of PBS or Torque",
            Format::Lsf => "a log of LSF",
            Format::GridEngine => "a log of Grid Engine",
            Format::Batsim => "a workload of Batsim",
        };
        facts.add("kind", kind, "Read as", format!("{kind}, from {format}"));
        facts.json.insert("format".into(), json!(table.format()));
        let mapped: Vec<(Field, &str)> = Field::ALL
            .iter()
            .filter(|&&field| is_used(field))
            .filter_map(|&field| Some((field, table.header_of(field)?)))
            .collect();
        let unit = |field: Field| match table.columns.get(field).and_then(|column| column.unit) {
            _ if !field.is_time() => String::new(),
            Some(unit) if unit < 1.0 => format!("{} us", unit * 1000.0),
            unit => {
                crate::core::workload::time::Span(round_millis(unit.unwrap_or(1000.0))).to_string()
            }
        };
        let rows = mapped
            .iter()
            .map(|&(field, header)| [field.name().to_owned(), header.into(), unit(field)]);
        facts
            .more
            .push(Table::new(["Field", "Column", "Unit of a plain number"]).with_rows(rows));
        facts.json.insert(
            "columns".into(),
            mapped
                .iter()
                .map(|&(field, header)| (field.name(), header))
                .collect(),
        );
        let unused: Vec<&String> = table
            .headers()
            .iter()
            .filter(|header| !header.is_empty() && mapped.iter().all(|(_, used)| used != header))
            .collect();
        if !unused.is_empty() && kind != "site" {
            facts.add(
                "unused_columns",
                &unused,
                "Columns not used",
                crate::core::error::listed(&unused),
            );
        }
        facts
    }

    pub fn conclude(self, read: &ReadSummary) -> (Document, Value) {
        let mut document = Document::default();
        document.text(read.sentence());
        [self.list]
            .into_iter()
            .chain(self.more)
            .for_each(|table| document.table(table));
        let columns = self.json.get("columns").and_then(Value::as_object);
        let fields = columns.into_iter().flat_map(|columns| columns.keys());
        add_field_legend(&mut document, fields.map(String::as_str));
        (
            document,
            [("read".to_owned(), json!(read))]
                .into_iter()
                .chain(self.json)
                .collect(),
        )
    }
}

pub fn plain(table: &table::Table) -> Facts {
    Facts::of_table(table, "table", |_| true)
}

pub fn trace(table: &table::Table, loaded: &LoadedTrace) -> Facts {
    use Field::{
        Cpus, Full, Gpus, Key, Label, Locations, Nodes, Parent, Quota, Shares, Tokens, Tres,
        Waiting, Work,
    };
    let is_other = |field| {
        [
            Tokens, Cpus, Gpus, Nodes, Tres, Quota, Waiting, Full, Label, Parent, Shares, Key,
            Work, Locations,
        ]
        .contains(&field)
    };
    let mut facts = Facts::of_table(
        table,
        if loaded.trace.catalog.site_of_nodes().is_some() {
            "site"
        } else {
            "trace"
        },
        |field| field == loaded.tokens.field() || !is_other(field),
    );
    let (trace, catalog) = (&loaded.trace, &loaded.trace.catalog);
    let (workload, jobs) = (trace.workload(&trace.whole()), &trace.requests);
    let distinct = |of: fn(&Request) -> u32| {
        jobs.iter()
            .map(of)
            .filter(|&name| name != 0)
            .collect::<rustc_hash::FxHashSet<_>>()
            .len()
    };
    let dates = trace
        .epoch
        .map(|_| {
            format!(
                ", from {} to {}",
                trace.moment(0),
                trace.moment(trace.span())
            )
        })
        .unwrap_or_default();
    facts.add(
        "span_min",
        minutes(trace.span()),
        "Span",
        format!("{}{dates}", spoken(trace.span())),
    );
    let (capacity, load) = (
        loaded.capacity_origin.map(|_| catalog.capacity),
        loaded.capacity_origin.and(workload.offered_load()),
    );
    let known = loaded.capacity_origin.map(|origin| {
        format!(
            "{}, {}",
            counted(catalog.capacity as usize, "token"),
            origin.phrase()
        )
    });
    facts.add(
        "capacity",
        capacity,
        "Capacity",
        known.unwrap_or(
            "not stated, and there are no recorded waits to infer it from; pass --capacity N or \
             --quotas FILE"
                .into(),
        ),
    );
    facts
        .json
        .insert("capacity_from".into(), json!(loaded.capacity_origin));
    if let Some(site) = catalog.site_of_nodes() {
        facts.add(
            "nodes",
            site.config.nodes.len(),
            "Site",
            super::site::size(site),
        );
    }
    facts.add(
        "offered_load",
        load,
        "Load (work / capacity)",
        percent(load),
    );
    let widest = jobs.iter().map(|job| job.tokens).max();
    facts.add(
        "widest_job",
        widest,
        "Largest job",
        format!(
            "{} {}",
            figure(widest.map(f64::from)),
            if widest == Some(1) { "token" } else { "tokens" }
        ),
    );
    let (users, aus, important) = (
        distinct(|job| job.user),
        distinct(|job| job.au),
        jobs.iter().filter(|job| job.x.is_important()).count(),
    );
    facts.add("users", users, "Users", count(users));
    facts.add("aus", aus, "Teams (AUs)", count(aus));
    facts.add(
        "important_jobs",
        important,
        "Important jobs (x is 0 or 1)",
        count(important),
    );
    for (key, name, names) in [
        ("qos", "QOS or queues", &catalog.qos),
        ("partitions", "Partitions", &catalog.partitions),
    ]
    .into_iter()
    .filter(|(.., names)| names.has_any())
    {
        facts.add(
            key,
            names.iter().skip(1).collect::<Vec<_>>(),
            name,
            crate::core::error::listed(names.iter().skip(1)),
        );
    }
    let ended = || (0..jobs.len()).filter(|&job| !jobs[job].is_background);
    let mut spread = |key, name, spread: Option<Spread>| {
        let text = spread.map(|times| {
            format!(
                "mean {}, median {}, longest {}",
                spoken_minutes(times.mean),
                spoken_minutes(times.p50),
                spoken_minutes(times.max)
            )
        });
        facts.add(key, spread, name, text.unwrap_or("none".into()));
    };
    spread(
        "run_time_min",
        "Run times",
        Spread::of(ended().map(|job| trace.runtimes[job])),
    );
    spread(
        "recorded_wait_min",
        "Recorded waits",
        Spread::of(
            ended()
                .filter_map(|job| trace.recorded_waits.get(job).copied())
                .filter(|&wait| wait >= 0),
        ),
    );
    let accuracy = Accuracy::of(
        ended().filter_map(|job| Some((jobs[job].stated_estimate()?, trace.runtimes[job]))),
    );
    let share = mean(
        jobs.iter()
            .map(|job| f64::from(job.stated_estimate().is_some())),
    );
    facts.add(
        "estimates",
        accuracy,
        "Jobs with an estimate or limit",
        percent(share),
    );
    facts.more.push(accuracy_table(
        accuracy
            .iter()
            .map(|accuracy| ("declared".into(), accuracy)),
    ));
    facts
}

pub fn quotas(table: &table::Table, tree: &AuTree) -> Facts {
    let mut facts = Facts::of_table(table, "AU tree", |field| {
        [Field::Au, Field::Parent, Field::Quota].contains(&field)
    });
    let roots = tree
        .all()
        .filter(|&au| tree.is_defined(au) && tree.parent(au).is_none())
        .count();
    let depth = tree
        .all()
        .map(|au| tree.lineage(au).count())
        .max()
        .unwrap_or(0);
    facts.add("aus", tree.len() - 1, "Teams (AUs)", count(tree.len() - 1));
    facts.add("roots", roots, "Roots", count(roots));
    facts.add("depth", depth, "Levels", depth);
    facts.add(
        "capacity",
        tree.root_quota(),
        "Capacity",
        counted(tree.root_quota() as usize, "token"),
    );
    facts
}

pub fn jobs(table: &table::Table, jobs: &JobTable) -> Facts {
    let mut schema = Schema::standard();
    schema.learn_ranges(&jobs.inputs);
    let is_input = |field| {
        crate::core::features::Input::STANDARD
            .iter()
            .any(|&input| Field::of(input) == field)
    };
    let mut facts = Facts::of_table(table, "job table", |field| {
        is_input(field)
            || [Field::Id, Field::Label, Field::Limit].contains(&field)
            || jobs
                .tokens
                .as_ref()
                .is_some_and(|source| source.field() == field)
    });
    let labels = extent(jobs.labels.iter().copied());
    facts.add(
        "label_range",
        labels,
        "Labels",
        labels.map_or("none".into(), |(least, most)| format!("{least} to {most}")),
    );
    facts.json.insert("features".into(), json!(schema.features));
    facts.more.push(features_table(&schema));
    facts
}
