//! A cluster file that was inferred from an earlier log cannot describe what has happened since.
//! This module reads from the later record how the pools have grown, and when the cluster stopped.

use super::recorded_stay;
use crate::core::facts::{Facts, Record, Sizes, Stay};
use crate::core::spec::{Amendment, ClusterSpec, EarlierSize, JobLog, OutageSpec, Pool, Timestamp};
use crate::core::workload::site::SiteConfig;
use crate::core::workload::{Names, Trace};

pub fn amendments(
    cluster: &ClusterSpec,
    config: &SiteConfig,
    log: &JobLog,
    trace: &Trace,
) -> Vec<Amendment> {
    let Some(known_until) = cluster.known_until.filter(|_| cluster.is_pooled()) else {
        return Vec::new();
    };
    // If a job could use several pools, the log does not say which it ran in, so it counts for
    // none.
    let pool_of = Vec::from_iter(log.asked.iter().map(|asked| {
        let pools = &config.partitions[config.partition_for(&asked.partitions)].nodes;
        pools
            .minimum()
            .filter(|_| pools.count_ones(..) == 1)
            .map_or(u32::MAX, |pool| pool as u32)
    }));
    let started = log
        .jobs
        .iter()
        .enumerate()
        .filter(|(_, job)| job.is_job && job.stage.has_started());
    let stays = Vec::from_iter(started.filter_map(|(row, job)| {
        let (start, end) = recorded_stay(trace, row).filter(|&(_, end)| end > known_until.0)?;
        let (request, pool) = (&trace.requests[row], pool_of[job.asked as usize]);
        let [submit, start] = [request.submit, start].map(|time| time.max(known_until.0));
        Some(Stay {
            submit,
            start,
            end,
            tokens: request.tokens,
            user: request.user,
            account: request.au,
            partition: pool,
        })
    }));
    if stays.iter().all(|stay| stay.submit == known_until.0) {
        return Vec::new();
    }
    let record = Record::of_stays(stays, Names::default());
    let of_pool = |(written, pool): (&Pool, u32)| {
        let later = Sizes::of(&record.timeline(|stay| stay.partition == pool), true);
        let grown = grown(written, known_until, &later)?;
        Some(Amendment::GrowPool {
            written: written.clone(),
            grown,
        })
    };
    let stops = Vec::from_iter(Facts::stops_in(&record).into_iter().map(OutageSpec::of_all));
    let of_pools = cluster.pools.iter().zip(0..).filter_map(of_pool);
    of_pools
        .chain((!stops.is_empty()).then_some(Amendment::AddOutages(stops)))
        .collect()
}

/// Returns the pool with its later sizes, or `None` if the later record shows no growth.
fn grown(written: &Pool, known_until: Timestamp, later: &Sizes) -> Option<Pool> {
    // A peak that is only slightly higher may come from one brief overlap of jobs.
    let least_growth = if later.is_full { 0 } else { written.size / 20 };
    let accepted_size = |size: u32| {
        if size.saturating_sub(written.size) > least_growth {
            size.min(crate::core::limits::TOKENS)
        } else {
            written.size
        }
    };
    let mut sizes = Vec::from_iter(
        written
            .earlier
            .iter()
            .copied()
            .filter(|earlier| earlier.until < known_until),
    );
    // If the cluster file already gives sizes for later times, those sizes are kept.
    if sizes.len() < written.earlier.len() {
        return None;
    }
    sizes.push(EarlierSize {
        until: known_until,
        size: written.size,
    });
    sizes.extend(later.earlier.iter().map(|&(until, size)| EarlierSize {
        until: Timestamp(until),
        size: accepted_size(size),
    }));
    sizes.dedup_by_key(|earlier| earlier.until);
    let grown = Pool {
        size: accepted_size(later.size),
        earlier: sizes,
        ..written.clone()
    };
    let added_sizes = &grown.earlier[written.earlier.len()..];
    let has_grown =
        grown.size > written.size || added_sizes.iter().any(|added| added.size > written.size);
    has_grown.then_some(grown)
}
