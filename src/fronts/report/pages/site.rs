//! Builds the parts of a report that apply only to a cluster of nodes: its size, and the use of its
//! CPUs, GPUs and memory.

use super::replay_charts::{STEPS, step_width, time_axis};
use crate::core::replay::resources::{resources, use_over_time};
use crate::core::workload::site::Site;
use crate::fronts::report::chart::{Axis, Chart, Mark, Series, colour};
use crate::fronts::report::numbers::{count, counted, enumerated, figure, percent};
use crate::fronts::report::{Document, Table};
use crate::studies::replay::{Run, Setup};

fn title(resource: &str) -> &'static str {
    match resource {
        "cpus" => "CPUs",
        "gpus" => "GPUs",
        _ => "Memory",
    }
}

fn amount(resource: &str, amount: u64) -> String {
    match title(resource) {
        "Memory" => format!("{} GB of memory", figure((amount as f64 / 1024.0).round())),
        name => format!(
            "{} {}",
            count(amount as usize),
            if amount == 1 {
                name.trim_end_matches('s')
            } else {
                name
            }
        ),
    }
}

/// Describes the cluster's size, as in "11 nodes with 192 CPUs and 8 GPUs".
pub fn size(site: &Site) -> String {
    let amounts: Vec<String> = resources(site)
        .into_iter()
        .map(|((name, _), size)| amount(name, size))
        .collect();
    format!(
        "{} with {}",
        counted(site.config.nodes.len(), "node"),
        enumerated(&amounts)
    )
}

pub fn add_resources(document: &mut Document, setup: &Setup, site: &Site, runs: &[Run]) {
    let headers = ["In use".to_owned()]
        .into_iter()
        .chain(runs.iter().map(|run| run.policy.clone()));
    let row = |(at, ((name, _), size)): (usize, ((&str, _), u64))| {
        [amount(name, size)].into_iter().chain(
            runs.iter()
                .map(move |run| percent(run.metrics.by_resource[at].utilization)),
        )
    };
    document.heading("Resources");
    document.table(Table::new(headers).with_rows(resources(site).into_iter().enumerate().map(row)));
    document.chart(|| {
        let (workload, width) = (setup.workload(), step_width(runs) * 2);
        let caption = "The lines show the share of each resource that all jobs occupied, including \
            jobs whose delay is not measured. If one resource is full while the others are not, \
            jobs are waiting for that resource.";
        let chart = Chart::new("resources", "Resources in use", caption, time_axis(setup));
        resources(site)
            .into_iter()
            .fold(chart, |chart, (resource, size)| {
                let line = |(position, run): (usize, &Run)| {
                    let steps = use_over_time(&workload, &run.schedule, resource, width, STEPS / 2)
                        .into_iter()
                        .zip(0..);
                    let points = steps.map(|(used, step)| {
                        (
                            (step * width + width / 2) as f64,
                            100.0 * used / size as f64,
                        )
                    });
                    Series::new(&run.policy, colour(position), Mark::Line(points.collect()))
                };
                let axis = Axis::linear("In use (%)").including(&[0.0, 100.0]);
                chart.panel(
                    title(resource.0),
                    axis,
                    110,
                    runs.iter().enumerate().map(line).collect(),
                )
            })
    });
}
