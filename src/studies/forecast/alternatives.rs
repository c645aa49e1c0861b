//! Changes that the owner of a pending job could make to it, and whether they would start it
//! sooner.

use serde::Serialize;

use super::present::Present;
use super::starts::{DRAWS, Percentiles, Teller, simulate, whole_seconds};
use crate::core::compile::ResourceRequest;
use crate::core::error::Result;
use crate::core::estimate::Traits;
use crate::core::workload::site::{Gres, Site, Totals};
use crate::core::workload::time::{MINUTE, Millis, round_from};
use crate::core::workload::{NO_LIMIT, Request};

const MOST_PARTITIONS: usize = 6;
/// A change must take at least this share off the wait, and at least a minute.
const WORTHWHILE: f64 = 0.1;

#[derive(Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Alteration {
    TimeLimitMin(i64),
    Partition(String),
}

/// Times are seconds since 1970.
#[derive(Serialize)]
pub struct Sooner {
    #[serde(flatten)]
    pub alteration: Alteration,
    pub start_p10: Option<i64>,
    pub start_p50: Option<i64>,
    pub start_p90: Option<i64>,
}

/// The job with shorter time limits, and in the other partitions that are open to all and can hold
/// it.
pub fn of(job: Request, present: &mut Present, site: &Site) -> Vec<(Alteration, Request)> {
    let shorter = shorter_limits(&job, present).into_iter().map(|limit| {
        (
            Alteration::TimeLimitMin(limit / MINUTE),
            Request { limit, ..job },
        )
    });
    let mut all = Vec::from_iter(shorter);
    let (config, class) = (&site.config, site.class(&job));
    let is_own = |partition: usize| {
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
            !facts.name.is_empty() && !facts.is_restricted && !is_own(partition) && allows_limit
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
        let (Some(shape), None) = present.builder.shape(&[&ask_in(partition, &job, site)?]) else {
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
    all.extend(moved.take(MOST_PARTITIONS));
    all
}

/// Half and a quarter of its limit, and a fifth more than the longest that such jobs have run.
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

/// `None` for a job of several parts, of a reservation, or with licences.
fn ask_in(partition: usize, job: &Request, site: &Site) -> Option<ResourceRequest> {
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
    let ask = ResourceRequest {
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
        .contains(&ask.totals.nodes)
        .then_some(ask)
}

/// Those of the `alternatives` that start the job at this `position` clearly sooner, the soonest
/// first. Each is played under the same futures as the job itself. Its wait is then scaled as the
/// job's own was by the correction, which gave it the start `forecast`.
pub fn sooner(
    teller: &Teller,
    position: usize,
    forecast: Option<Millis>,
    alternatives: &[(Alteration, Request)],
) -> Result<Vec<Sooner>> {
    let (present, draws) = (
        teller.player.present,
        teller.draws.or(Some(2 * DRAWS.start())),
    );
    let starts_as = |job: Request| -> Result<Percentiles> {
        let mut pending = present.pending.clone();
        pending[position] = job;
        Ok(simulate(teller.player, &pending, &[position], teller.seed, draws)?.starts[0])
    };
    let wait = |start: Option<Millis>| {
        start.map_or(f64::INFINITY, |start| (start - present.now).max(1) as f64)
    };
    let usual = wait(starts_as(present.pending[position])?[1]);
    let scale = Some(wait(forecast) / usual)
        .filter(|scale| scale.is_normal())
        .unwrap_or(1.0);
    let mut found = Vec::new();
    for (alteration, job) in alternatives {
        let starts = starts_as(*job)?;
        if wait(starts[1]) < (1.0 - WORTHWHILE) * usual
            && (usual - wait(starts[1])) * scale >= MINUTE as f64
        {
            let scaled = |start: Millis| {
                whole_seconds(teller.epoch + present.now + (wait(Some(start)) * scale) as Millis)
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
