//! Builds the reports of `ares split` and `ares tasks`.

use crate::core::stats::extent;
use crate::fronts::report::chart::{Axis, BLUE, Chart, INK, Mark, Scale, Series, colour, tint};
use crate::fronts::report::numbers::{compared, counted, figure, percent};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::tasks::split::{Split, SplitCell};
use crate::studies::tasks::{TaskCluster, TaskRun, TaskSet};

/// Formats an amount of work or time. Small whole amounts read better without separators.
fn amount(value: f64) -> String {
    if value.fract() == 0.0 && value < 1e5 {
        value.to_string()
    } else {
        figure(value)
    }
}

pub fn split(split: &Split, slots: &[u32], has_page: bool) -> Document {
    let mut document = Document::new("How many tasks to split into", has_page);
    let next = split
        .steps
        .iter()
        .find(|step| step.from == split.recommended_tasks);
    document.verdict.push(format!(
        "The recommendation is {}.",
        counted(split.recommended_tasks as usize, "task")
    ));
    document.verdict.push(
        next.map_or(
            "That is the largest number that was tried, and no step up to it cost more than it \
             gained."
                .into(),
            |step| {
                format!(
                    "With one slot for each task, going to {} tasks would finish sooner by {} and \
                     add {} of fixed cost, at a skew of {}.",
                    step.to,
                    amount(step.gain),
                    amount(step.cost),
                    figure(step.skew)
                )
            },
        ),
    );
    let rows: Vec<&[SplitCell]> = split.cells.chunks(slots.len()).collect();
    let headers = ["Makespan: tasks \\ slots".to_owned()]
        .into_iter()
        .chain(slots.iter().map(u32::to_string))
        .chain(["Fixed cost", "Total cost", "Skew"].map(String::from));
    document.table(Table::new(headers).with_rows(rows.iter().map(|cells| {
        let totals = [
            amount(cells[0].fixed_cost),
            amount(cells[0].total_paid),
            figure(cells[0].skew),
        ];
        [cells[0].tasks.to_string()]
            .into_iter()
            .chain(cells.iter().map(|cell| amount(cell.makespan)))
            .chain(totals)
    })));
    document.text(
        "A slot runs one task at a time. The makespan is the time until all tasks end, in the unit \
         of the work. The fixed cost is the overhead of all tasks, and the total cost adds the \
         work itself. The skew is the largest task's work divided by the mean.",
    );
    document.chart(|| {
        let (least, most) =
            extent(split.cells.iter().map(|cell| cell.makespan.ln_1p())).unwrap_or_default();
        let cells = rows.iter().zip(0..).flat_map(|(cells, row)| {
            cells
                .iter()
                .zip(0..)
                .map(move |(cell, column)| (f64::from(column), f64::from(row), cell.makespan))
        });
        let series = cells.flat_map(|(x, y, makespan)| {
            let strength = 0.08 + 0.92 * (makespan.ln_1p() - least) / (most - least).max(1e-9);
            let text = Series::new(
                "",
                if strength > 0.7 { (255, 255, 255) } else { INK },
                Mark::Labels(vec![(x, y, amount(makespan))]),
            );
            [
                Series::new(
                    "",
                    tint(BLUE, strength),
                    Mark::Boxes(vec![[(x - 0.49, y - 0.48), (x + 0.49, y + 0.48)]]),
                ),
                text,
            ]
        });
        let tasks = Axis::new(
            "Tasks",
            Scale::Categories(
                rows.iter()
                    .map(|cells| cells[0].tasks.to_string())
                    .collect(),
            ),
        );
        Chart::new(
            "makespan",
            "Makespan by tasks and slots",
            "Lighter is sooner.",
            Axis::new(
                "Slots",
                Scale::Categories(slots.iter().map(u32::to_string).collect()),
            ),
        )
        .panel("", tasks, 40 * rows.len() as u32, series.collect())
    });
    document
}

pub fn runs(set: &TaskSet, cluster: &TaskCluster, runs: &[TaskRun], has_page: bool) -> Document {
    const JOBS_LISTED: usize = 20;
    let mut document = Document::new("Tasks on slots", has_page);
    let best = |of: fn(&TaskRun) -> f64| {
        runs.iter()
            .min_by(|a, b| of(a).total_cmp(&of(b)))
            .map(|run| format!("{} ({})", run.policy.name(), amount(of(run))))
            .unwrap_or_default()
    };
    document.verdict.push(format!(
        "{} of {} ran on {} in {}.",
        counted(set.tasks.len(), "task"),
        counted(set.jobs.len(), "job"),
        counted(cluster.slots as usize, "slot"),
        counted(cluster.nodes() as usize, "node")
    ));
    if runs.len() > 1 {
        document.verdict.push(format!(
            "All work ends soonest under {}, and the mean time from submit to finish is lowest \
             under {}.",
            best(|run| run.makespan),
            best(|run| run.mean_turnaround.unwrap_or(0.0))
        ));
    }
    let mut table = Table::new(
        [String::new()]
            .into_iter()
            .chain(runs.iter().map(|run| run.policy.name())),
    );
    let mut add = |name: &str,
                   of: &dyn Fn(&TaskRun) -> Option<f64>,
                   show: fn(f64) -> String,
                   lower_is_better| {
        let cells = runs.iter().map(|run| {
            let change = of(run)
                .zip(of(&runs[0]))
                .map(|(value, first)| value / first - 1.0);
            compared(
                of(run).map_or("-".into(), show),
                change,
                change.map(|change| (change < 0.0) == lower_is_better),
            )
        });
        table.row([Cell::from(name)].into_iter().chain(cells));
    };
    add("Makespan", &|run| Some(run.makespan), amount, true);
    add(
        "Mean time from submit to finish",
        &|run| run.mean_turnaround,
        amount,
        true,
    );
    add("Fixed cost", &|run| Some(run.fixed_cost), amount, true);
    add("Utilization", &|run| run.utilization, percent, false);
    add(
        "Tasks on the node with their data",
        &|run| run.local_share,
        percent,
        false,
    );
    set.jobs
        .iter()
        .enumerate()
        .take(JOBS_LISTED)
        .for_each(|(job, details)| {
            add(
                &format!("Finish of {}", details.name),
                &|run| Some(run.finishes[job]),
                amount,
                true,
            )
        });
    document.table(table);
    document.text(
        "A slot runs one task at a time. The makespan is the time until all work ends, and the \
         fixed cost is the overhead of all tasks. Times are in the unit of the work.",
    );
    if set.jobs.len() > JOBS_LISTED {
        document.text(format!(
            "These are the first {JOBS_LISTED} jobs; --json has all."
        ));
    }
    document.chart(|| timeline(set, cluster, runs));
    document
}

fn timeline(set: &TaskSet, cluster: &TaskCluster, runs: &[TaskRun]) -> Chart {
    const MOST_SLOTS: u32 = 32;
    const COLOURS: usize = 7;
    let (slots, longest) = (
        cluster.slots.min(MOST_SLOTS),
        runs.iter().map(|run| run.makespan).fold(0.0, f64::max),
    );
    let caption = format!(
        "Each bar is a task in one of the first {slots} slots, coloured by its job. A dark stripe \
         marks a task that read its data from another node."
    );
    let mut chart = Chart::new(
        "slots",
        "What each slot ran",
        caption,
        Axis::linear("Time, in the unit of the work").including(&[0.0, longest]),
    );
    let node_name = |node: u32| {
        set.node_names
            .get(node as usize)
            .cloned()
            .unwrap_or(format!("node {}", node + 1))
    };
    let names: Vec<String> = (0..slots)
        .map(|slot| {
            if slot % cluster.slots_per_node == 0 {
                node_name(cluster.node_of(slot))
            } else {
                String::new()
            }
        })
        .collect();
    for run in runs {
        let (mut boxes, mut stripes, mut drawn) = (
            vec![Vec::new(); COLOURS],
            Vec::new(),
            rustc_hash::FxHashSet::default(),
        );
        for (placed, task) in run
            .placements
            .iter()
            .zip(&set.tasks)
            .filter(|(placed, _)| placed.slot < slots)
        {
            // Of the tasks that are too short to see, only one is drawn for each slot and step of
            // the axis.
            let step = longest / if set.tasks.len() > 3000 { 100.0 } else { 400.0 };
            if placed.end - placed.start >= step
                || drawn.insert((placed.slot, (placed.start / step) as u32))
            {
                let (row, end) = (
                    f64::from(placed.slot),
                    (placed.end - longest / 800.0).max(placed.start + step),
                );
                boxes[task.job as usize % COLOURS]
                    .push([(placed.start, row - 0.4), (end, row + 0.4)]);
                stripes.extend(
                    placed
                        .is_remote
                        .then_some([(placed.start, row - 0.05), (end, row + 0.05)]),
                );
            }
        }
        let name = |job: usize| {
            set.jobs
                .get(job)
                .filter(|_| set.jobs.len() <= COLOURS)
                .map(|job| job.name.clone())
                .unwrap_or_default()
        };
        let mut series: Vec<Series> = boxes
            .into_iter()
            .enumerate()
            .map(|(job, boxes)| {
                Series::new(name(job), colour((job + 1) % COLOURS), Mark::Boxes(boxes))
            })
            .collect();
        series.extend(
            (!stripes.is_empty()).then(|| Series::new("remote read", INK, Mark::Boxes(stripes))),
        );
        chart = chart.panel(
            run.policy.name(),
            Axis::new("", Scale::Categories(names.clone())),
            14 * slots + 4,
            series,
        );
    }
    chart
}
