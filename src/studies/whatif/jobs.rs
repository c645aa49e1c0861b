//! Changes a site's jobs for a trial. It scales the load, gives jobs honest time limits, and
//! adjusts their limits when a trial changes the default or the maximum time.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::core::compile::config_of;
use crate::core::error::{Error, Result};
use crate::core::spec::ClusterSpec;
use crate::core::workload::site::{SiteConfig, SiteJob};
use crate::core::workload::time::{HOUR, MINUTE, Millis, round_from, spoken};
use crate::core::workload::{NO_LIMIT, Request, Trace};

#[derive(Debug, Clone)]
pub enum JobChange {
    /// Multiplies the amount of work by this factor.
    Load(f64),
    /// Gives honest time limits to this user's jobs, or to all jobs if the name is empty.
    HonestLimits(String),
}

/// Returns a time limit 20% above the run time, rounded up to Slurm's whole minutes.
pub fn honest_limit(run_time: Millis) -> Millis {
    round_from(run_time + run_time / 5 + 1, 0, MINUTE)
}

/// Whether the record has the job's whole run.
pub fn has_ended(trace: &Trace, job: &Request) -> bool {
    trace
        .recorded_ends
        .get(&job.row)
        .is_none_or(|end| end.left_after.is_none())
}

impl JobChange {
    /// Applies the change, and returns a sentence that describes what it did.
    pub fn apply(&self, trace: &mut Trace, seed: u64) -> Result<String> {
        match self {
            Self::Load(factor) => Ok(scale(trace, *factor, seed)),
            Self::HonestLimits(name) => {
                let users = &trace.catalog.users;
                let user = users
                    .find(name)
                    .ok_or_else(|| Error::unknown("user", name, users.iter().skip(1)))?;
                let mut count = 0;
                for job in 0..trace.requests.len() {
                    let request = &trace.requests[job];
                    let honest = honest_limit(trace.runtimes[job]);
                    if (name.is_empty() || request.user == user)
                        && honest < request.limit
                        && has_ended(trace, request)
                    {
                        trace.requests[job].limit = honest;
                        count += 1;
                    }
                }
                Ok(format!(
                    "It lowers the time limits of {count} jobs to a fifth more than they ran."
                ))
            }
        }
    }
}

/// Replaces the trace's jobs. Each new request comes with the position of the job that it was made
/// from.
fn replace(trace: &mut Trace, mut jobs: Vec<(Request, usize)>) {
    jobs.sort_by_key(|&(request, job)| (request.submit, job));
    for values in [&mut trace.runtimes, &mut trace.recorded_waits]
        .into_iter()
        .filter(|values| !values.is_empty())
    {
        *values = jobs.iter().map(|&(_, job)| values[job]).collect();
    }
    trace.requests = jobs.into_iter().map(|(request, _)| request).collect();
}

/// Removes the array throttles from copied jobs. A copy that shared its original's throttle would
/// only displace the original and add no load. Each such copy therefore gets a separate row, and
/// arrives at about the time when the throttle admitted the original.
fn free_from_throttles(trace: &mut Trace, copies: Vec<&mut Request>) {
    let has_throttles = trace
        .catalog
        .site
        .as_ref()
        .is_some_and(|site| !site.links.throttles.is_empty());
    let Some(site) = has_throttles
        .then(|| Arc::make_mut(&mut trace.catalog).site.as_mut())
        .flatten()
    else {
        return;
    };
    let (site, mut classes) = (Arc::make_mut(site), BTreeMap::new());
    for copy in copies {
        let job = site.job(copy);
        if !site.links.throttles.contains_key(&job.array) {
            continue;
        }
        let class = *classes.entry(job.class).or_insert_with(|| {
            let mut class = site.classes[job.class as usize].clone();
            class.counters.remove(0);
            site.classes.push(class);
            site.classes.len() as u32 - 1
        });
        let id = trace.ids.get(copy.row as usize).to_owned();
        trace.ids.push(&id);
        copy.row = site.jobs.len() as u32;
        site.jobs.push(SiteJob {
            class,
            other_seats: 0,
            array: 0,
            ..job
        });
    }
}

/// Copies or drops jobs at even steps in order of size, so that the total work changes by the same
/// factor as the number of jobs. Copies are background jobs, so their delays are not measured.
fn scale(trace: &mut Trace, factor: f64, seed: u64) -> String {
    let (mut random, span) = (ChaCha8Rng::seed_from_u64(seed), trace.span());
    let is_sampled = |&job: &usize| {
        trace.requests[job].submit >= trace.complete_from && has_ended(trace, &trace.requests[job])
    };
    let (mut sampled, others): (Vec<usize>, Vec<usize>) =
        (0..trace.requests.len()).partition(is_sampled);
    sampled.sort_by_key(|&job| {
        i128::from(trace.requests[job].tokens) * i128::from(trace.runtimes[job])
    });
    let mut jobs = Vec::from_iter(others.iter().map(|&job| (trace.requests[job], job)));
    let mut due = 0.5;
    let reach = HOUR.min(span / 10);
    for &job in &sampled {
        due += factor;
        let original = trace.requests[job];
        let count = due as usize;
        due -= count as f64;
        jobs.extend((0..count).map(|copy| match copy {
            0 => (original, job),
            _ => {
                let shifted = original.submit + random.random_range(-reach..=reach);
                let submit = shifted.clamp(trace.complete_from, span);
                let background_job = Request {
                    submit,
                    is_background: true,
                    ..original
                };
                (background_job, job)
            }
        }));
    }
    let copies = jobs
        .iter_mut()
        .filter(|(copy, job)| copy.is_background && *copy != trace.requests[*job]);
    let copies = Vec::from_iter(copies.map(|(copy, _)| copy));
    free_from_throttles(trace, copies);
    let change = jobs.len().abs_diff(trace.requests.len());
    replace(trace, jobs);
    match factor < 1.0 {
        true => format!("It leaves out {change} jobs of all sizes."),
        false => {
            format!(
                "It adds {change} copies of jobs of all sizes; the metrics are still those of the \
                 recorded jobs."
            )
        }
    }
}

/// Applies a changed `DefaultTime`. A job whose limit equals the old default is assumed not to have
/// set a limit, so it gets the new default. If that is too short for the job, its user is assumed
/// to set the old limit explicitly.
pub fn follow_default_time(
    trace: &mut Trace,
    before: &ClusterSpec,
    after: &ClusterSpec,
) -> Option<String> {
    let site = trace.catalog.site.clone()?;
    let old_config = config_of(before);
    let changes = Vec::from_iter(after.partitions.iter().zip(&site.config.partitions).map(
        |(written, partition)| {
            before
                .partition(&written.name)
                .filter(|old| old.default_time != written.default_time)?;
            let old = &old_config.partitions[old_config.partition_named(&written.name)?];
            Some([old, partition].map(|partition| partition.default_limit.unwrap_or(NO_LIMIT)))
        },
    ));
    let mut count = 0;
    for (request, &run_time) in trace.requests.iter_mut().zip(&trace.runtimes) {
        if let Some(&Some([old, new])) = changes.get(site.class(request).partition)
            && request.limit == old
            && run_time <= new
        {
            (request.limit, count) = (new, count + 1);
        }
    }
    changes.iter().any(Option::is_some).then(|| {
        format!(
            "It gives the new default limit to {count} jobs that had the old one and fit in the \
         new."
        )
    })
}

/// Applies a lowered `MaxTime` or `MaxWall`. Jobs that requested more time now request the maximum,
/// and jobs that need more are rejected. Returns sentences that describe the affected jobs.
pub fn hold_to_max_time(trace: &mut Trace, recorded: &SiteConfig) -> Vec<String> {
    let Some(site) = trace.catalog.site.clone() else {
        return Vec::new();
    };
    let config = &site.config;
    let lowered = Vec::from_iter(site.classes.iter().map(|class| {
        let qos = class
            .qos
            .and_then(|qos| recorded.qos_named(&config.qos[qos].name));
        let partition = recorded.partition_for(std::slice::from_ref(
            &config.partitions[class.partition].name,
        ));
        let before = recorded.longest_limit(partition, qos);
        config
            .longest_limit(class.partition, class.qos)
            .filter(|&limit| before.is_none_or(|before| limit < before))
    }));
    // For each partition and limit, this counts the jobs whose limits are shortened, the jobs that
    // are rejected, and the work of the rejected jobs.
    let (mut counts, mut jobs) = (BTreeMap::<_, (usize, usize, f64)>::new(), Vec::new());
    for (job, request) in trace.requests.iter().enumerate() {
        let most_in_any_seat = || {
            site.seats(request)
                .try_fold(0, |most, seat| Some(site.longest_limit(seat)?.max(most)))
        };
        let Some(limit) = lowered[site.job(request).class as usize]
            .and_then(|_| most_in_any_seat())
            .filter(|&most| request.limit > most)
        else {
            jobs.push((*request, job));
            continue;
        };
        let (shortened, rejected, work) = counts
            .entry((site.class(request).partition, limit))
            .or_default();
        if trace.runtimes[job] <= limit {
            *shortened += 1;
            jobs.push((Request { limit, ..*request }, job));
        } else {
            *rejected += 1;
            *work += f64::from(request.tokens) * trace.runtimes[job] as f64 / HOUR as f64;
        }
    }
    replace(trace, jobs);
    let notes = counts
        .into_iter()
        .map(|((partition, limit), (shortened, rejected, work))| {
            let (name, limit) = (&config.partitions[partition].name, spoken(limit));
            let lost = format!(
                " Those that ran for longer are rejected, which alone shortens other waits: \
                 {rejected}, with {work:.1} CPU-hours of work."
            );
            let jobs = if shortened == 1 { "job" } else { "jobs" };
            format!(
                "In {name}, {shortened} {jobs} asked for more than {limit} and needed less; such \
                 jobs now ask for that.{}",
                if rejected > 0 { &lost } else { "" }
            )
        });
    notes.collect()
}
