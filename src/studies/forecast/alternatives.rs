//! Lists the changes that the owner of a pending job could make to it, and simulates whether they
//! would start it sooner. A forecast shows these when it explains a single job.

use serde::Serialize;

use super::present::Present;
use super::starts::{DRAWS, Forecaster, Percentiles, simulate, whole_seconds};
use crate::core::compile::ResourceRequest;
use crate::core::error::Result;
use crate::core::estimate::Traits;
use crate::core::workload::site::{Gres, Site, Totals};
use crate::core::workload::time::{MINUTE, Millis, round_from};
use crate::core::workload::{NO_LIMIT, Request};

const MOST_PARTITIONS: usize = 6;
/// A change is only reported if it shortens the wait by more than this share, and by at least a
/// minute.
const WORTHWHILE: f64 = 0.1;

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alteration {
    TimeLimitMin(i64),
    Partition(String),
}

/// A change that starts the job sooner, with the resulting start in seconds since 1970.
#[derive(Serialize)]
pub struct Sooner {
    #[serde(flatten)]
    pub alteration: Alteration,
    pub start_p10: Option<i64>,
    pub start_p50: Option<i64>,
    pub start_p90: Option<i64>,
}

/// Returns variants of the job with shorter time limits, and variants in the other unrestricted
/// partitions that can hold it.
pub fn of(job: Request, present: &mut Present, site: &Site) -> Vec<(Alteration, Request)> {
    let shorter = shorter_limits(&job, present).into_iter().map(|limit| {
        (
            Alteration::TimeLimitMin(limit / MINUTE),
            Request { limit, ..job },
        )
    });
    let mut alternatives = Vec::from_iter(shorter);
    let (config, class) = (&site.config, site.class(&job));
    let is_already_in = |partition: usize| {
        site.seats(&job)
            .any(|seat| site.of_seat(seat).1.partition == partition)
    };
    let open = config
        .partitions
        .iter()
        .enumerate()
        .filter(|&(partition, facts)| {
            let allows_limit = config
                .longest_limit(partition, class.qos)
                .is_none_or(|most| job.limit <= most);
            !facts.name.is_empty()
                && !facts.is_restricted
                && !is_already_in(partition)
                && allows_limit
        });
    let names = &present.names;
    let [account, user, qos, name] = [
        names.aus.name(job.au),
        names.users.get(job.user),
        names.qos.get(job.qos),
        names.names.get(job.name),
    ]
    .map(String::from);
    let moved = open.filter_map(|(partition, facts)| {
        let (Some(shape), None) = present
            .builder
            .shape(&[&request_in(partition, &job, site)?])
        else {
            return None;
        };
        let moved = present.add_job(
            job,
            shape,
            partition,
            [&account, &user, &qos, &facts.name, &name],
            None,
        );
        Some((Alteration::Partition(facts.name.clone()), moved))
    });
    alternatives.extend(moved.take(MOST_PARTITIONS));
    alternatives
}

/// Returns half and a quarter of the job's limit, and 20% more than the longest run time of similar
/// jobs. Only values below the current limit are kept.
fn shorter_limits(job: &Request, present: &Present) -> Vec<Millis> {
    let outlook = present
        .run_times
        .outlook_of(Traits::of(&present.names, job), job);
    let longest = outlook
        .longer_than(0)
        .last()
        .map(|&longest| (1.2 * longest) as Millis);
    let shares = [2, 4]
        .into_iter()
        .filter(|_| job.limit != NO_LIMIT)
        .map(|parts| job.limit / parts);
    let mut limits = Vec::from_iter(
        shares
            .chain(longest)
            .map(|limit| round_from(limit.max(1), 0, MINUTE))
            .filter(|&limit| limit < job.limit),
    );
    limits.sort_unstable_by_key(|&limit| -limit);
    limits.dedup();
    limits
}

/// Returns the job's resource request in another partition. It is `None` for a job that has several
/// parts, a reservation or licences, or whose node count the partition does not allow.
fn request_in(partition: usize, job: &Request, site: &Site) -> Option<ResourceRequest> {
    let shape = site.shape(job);
    let ([part], None, []) = (&shape.parts[..], shape.reservation, &shape.counted[..]) else {
        return None;
    };
    let (least_nodes, most_nodes) = site.config.partitions[partition].node_counts;
    if site.config.is_pooled {
        return Some(ResourceRequest::of_pool(partition, part.cpus.into()));
    }
    let particular = part
        .needs
        .iter()
        .filter(|need| !need.is_gpu() || !need.kind.is_empty());
    let request = ResourceRequest {
        partition,
        totals: Totals {
            nodes: part.nodes.into(),
            cpus: part.cpus.into(),
            memory: part.memory,
            gpus: part.gpus.into(),
        },
        asked_cpus: shape.asked_cpus,
        is_whole: part.is_whole && !site.config.partitions[part.partition].gives_whole_nodes,
        devices: particular
            .map(|need| Gres {
                count: need.count * part.nodes,
                ..need.clone()
            })
            .collect(),
        held_gpu_type: shape.gpu_type.clone(),
        constraint: part.constraint.to_string(),
        ..ResourceRequest::default()
    };
    (least_nodes..=most_nodes)
        .contains(&request.totals.nodes)
        .then_some(request)
}

/// Returns the `alternatives` that start the job at `position` clearly sooner, soonest first. Each
/// is simulated with the same random draws as the unchanged job. `forecast` is the unchanged job's
/// median start after the correction, and each alternative's wait is scaled by the same factor as
/// that job's wait.
pub fn sooner(
    forecaster: &Forecaster,
    position: usize,
    forecast: Option<Millis>,
    alternatives: &[(Alteration, Request)],
) -> Result<Vec<Sooner>> {
    let (present, draws) = (
        forecaster.simulator.present,
        forecaster.draws.or(Some(2 * DRAWS.start())),
    );
    let starts_as = |job: Request| -> Result<Percentiles> {
        let mut pending = present.pending.clone();
        pending[position] = job;
        Ok(simulate(
            forecaster.simulator,
            &pending,
            &[position],
            forecaster.seed,
            draws,
        )?
        .starts[0])
    };
    let wait = |start: Option<Millis>| {
        start.map_or(f64::INFINITY, |start| (start - present.now).max(1) as f64)
    };
    let unchanged_wait = wait(starts_as(present.pending[position])?[1]);
    let scale = Some(wait(forecast) / unchanged_wait)
        .filter(|scale| scale.is_normal())
        .unwrap_or(1.0);
    let mut found = Vec::new();
    for (alteration, job) in alternatives {
        let starts = starts_as(*job)?;
        if wait(starts[1]) < (1.0 - WORTHWHILE) * unchanged_wait
            && (unchanged_wait - wait(starts[1])) * scale >= MINUTE as f64
        {
            let scaled = |start: Millis| {
                whole_seconds(
                    forecaster.epoch + present.now + (wait(Some(start)) * scale) as Millis,
                )
            };
            let [start_p10, start_p50, start_p90] = starts.map(|start| start.map(scaled));
            found.push(Sooner {
                alteration: alteration.clone(),
                start_p10,
                start_p50,
                start_p90,
            });
        }
    }
    found.sort_by_key(|sooner| sooner.start_p50);
    Ok(found)
}
