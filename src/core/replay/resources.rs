//! Measures how much of a site's CPUs, memory and GPUs a schedule uses, in total and over time.

use serde::Serialize;

use super::Schedule;
use crate::core::stats::ratio;
use crate::core::workload::Workload;
use crate::core::workload::site::{Site, Totals};
use crate::core::workload::time::Millis;

/// A resource's name in JSON, and a function that reads its amount.
pub type Resource = (&'static str, fn(Totals) -> u64);

const RESOURCES: [Resource; 3] = [
    ("cpus", |totals| totals.cpus),
    ("memory_mb", |totals| totals.memory),
    ("gpus", |totals| totals.gpus),
];

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ResourceUse {
    pub resource: &'static str,
    pub capacity: u64,
    /// The share of the capacity that jobs held from the first submission to the last finish. It
    /// includes jobs that are not measured.
    pub utilization: Option<f64>,
}

/// The resources that the site has and schedules, each with its capacity.
pub fn resources(site: &Site) -> Vec<(Resource, u64)> {
    let size = Totals {
        memory: if site.config.counts_memory {
            site.size.memory
        } else {
            0
        },
        ..site.size
    };
    RESOURCES
        .into_iter()
        .map(|resource| (resource, resource.1(size)))
        .filter(|&(_, size)| size > 0)
        .collect()
}

/// The mean amount in use in each of `count` steps of `width` from the origin.
pub fn use_over_time(
    workload: &Workload,
    schedule: &Schedule,
    (_, amount): Resource,
    width: Millis,
    count: usize,
) -> Vec<f64> {
    let (mut steps, origin) = (vec![0.0; count], workload.origin());
    let Some(site) = &workload.catalog.site else {
        return steps;
    };
    for (job, record) in schedule
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, record)| record.ran())
    {
        // A job that gets whole nodes holds more than it requested, so prefer the shares that it
        // was given.
        let held = schedule.stints_of(job).last().map(|stint| {
            schedule.shares[stint.shares.clone()]
                .iter()
                .map(|share| Totals::of_node(share.amounts))
                .sum()
        });
        let amount = amount(held.unwrap_or(site.shape(&workload.requests[job]).totals)) as f64;
        let pauses = schedule.pauses_of(job);
        let starts = [record.first_start]
            .into_iter()
            .chain(pauses.iter().map(|pause| pause.until));
        for (from, until) in
            starts.zip(pauses.iter().map(|pause| pause.from).chain([record.finish]))
        {
            let (from, until) = ((from - origin).max(0), until - origin);
            let within = steps.iter_mut().zip(0..).skip((from / width) as usize);
            for (step, start) in within
                .map(|(step, at)| (step, at * width))
                .take_while(|&(_, start)| start < until)
            {
                *step +=
                    amount * (until.min(start + width) - from.max(start)) as f64 / width as f64;
            }
        }
    }
    steps
}

impl ResourceUse {
    pub fn all(workload: &Workload, schedule: &Schedule, makespan: Millis) -> Vec<Self> {
        let of = |(resource, capacity): (Resource, u64)| Self {
            resource: resource.0,
            capacity,
            utilization: (makespan > 0)
                .then(|| {
                    ratio(
                        use_over_time(workload, schedule, resource, makespan, 1)[0],
                        capacity as f64,
                    )
                })
                .flatten(),
        };
        workload
            .catalog
            .site_of_nodes()
            .into_iter()
            .flat_map(resources)
            .map(of)
            .collect()
    }
}
