//! Compares the facts that the record shows with the cluster that was replayed. `validate` reports
//! the differences as the most likely causes of a poor match.

use crate::core::facts::{Facts, FoundLimit, Record};
use crate::core::workload::TokenKind;
use crate::core::workload::site::{LimitCounter, Site, Tres};
use crate::core::workload::time::spoken;
use crate::studies::replay::Setup;

/// The largest share of the time for which recorded use may exceed the capacity by more than 5%.
/// Late ends and short overlaps can explain that much.
const TIME_BEYOND: f64 = 0.02;

pub struct Findings {
    /// This is set if the record is impossible on the replayed cluster.
    pub impossibility: Option<String>,
    /// The facts that the replayed cluster lacks.
    pub differences: Vec<String>,
}

pub fn compare(setup: &Setup) -> Option<Findings> {
    let (trace, counted) = (&setup.trace, &setup.window.counted);
    let until = trace
        .requests
        .get(counted.end)
        .map_or(i64::MAX, |job| job.submit);
    let record = Record::of_trace(trace, setup.workload().origin()..until)?;
    let (capacity, unit, site) = (
        trace.catalog.capacity,
        TokenKind::plural(setup.tokens),
        trace.catalog.site.as_deref(),
    );
    let (time_beyond, peak) = record.use_beyond(u64::from(capacity) * 21 / 20);
    let impossibility = (time_beyond > TIME_BEYOND).then(|| {
        format!(
            "The record cannot be true of this cluster: it has more than the {capacity} {unit} in use for {:.0}% of the time, and up to {peak} {unit}. \
             Either its starts or sizes are wrong, or the cluster was larger, or jobs shared their {unit}. No policy can reproduce it.",
            100.0 * time_beyond
        )
    });

    let facts = Facts::of(&record, &setup.hosts, setup.tokens);
    let missing = facts.limits.iter().filter(|found| {
        !site.is_some_and(|site| site.counters.iter().any(|counter| explains(counter, found)))
    });
    let mut differences = Vec::from_iter(missing.map(|found| {
        format!(
            "{}, but no such limit is configured. In the record, {}.",
            found.claim(unit),
            found.evidence()
        )
    }));
    let sizes = Facts::usable_size(&record);
    // On a cluster with nodes, CPUs can also stay idle for lack of memory or GPUs. The replay
    // models that, so idle CPUs are no sign of a wrong capacity there.
    let counts_only_tokens = site.is_none_or(|site| site.config.is_pooled);
    if counts_only_tokens
        && facts.pools.len() == 1
        && sizes.is_full
        && u64::from(sizes.size) * 20 < u64::from(capacity) * 19
        && !changes_size(site)
    {
        differences.push(format!(
            "The record shows the cluster full at {} {unit}, but the replay has {capacity}.",
            sizes.size
        ));
    }
    if facts.pools.len() > 1 && site.is_none() && trace.catalog.pools.is_empty() {
        differences.push(format!(
            "The record shows {} groups of partitions that share no node, but the replay has \
             one pool.",
            facts.pools.len()
        ));
    }
    let is_known = |&&(from, until): &&(i64, i64)| {
        let (from, until) = (from - trace.origin, until - trace.origin);
        site.is_some_and(|site| {
            let outages = site
                .calendar
                .outages
                .iter()
                .filter(|outage| outage.tokens.is_none())
                .map(|outage| (outage.from, outage.until));
            let mut known = outages.chain(
                site.calendar
                    .reservations
                    .iter()
                    .map(|reservation| (reservation.from, reservation.until)),
            );
            known.any(|known| known.0 < until && from < known.1)
        })
    };
    let unknown = Vec::from_iter(
        facts
            .stops
            .iter()
            .skip(facts.begins_with_stop.into())
            .filter(|stop| !is_known(stop)),
    );
    if let Some(&&(from, until)) = unknown.iter().max_by_key(|(from, until)| until - from) {
        let others = if unknown.len() > 1 {
            format!(" It is the longest of {} such stops.", unknown.len())
        } else {
            String::new()
        };
        differences.push(format!(
            "Jobs waited and none ran for {} from {}, but no outage or reservation is \
                 known for that time.{others}",
            spoken(until - from),
            trace.moment(from - trace.origin)
        ));
    }
    Some(Findings {
        impossibility,
        differences,
    })
}

fn changes_size(site: Option<&Site>) -> bool {
    site.is_some_and(|site| {
        site.calendar
            .outages
            .iter()
            .any(|outage| outage.tokens.is_some())
    })
}

/// Whether a configured limit could explain a limit found in the record. The owner is ignored,
/// because a limit with the same value on any owner would look the same in the record.
fn explains(counter: &LimitCounter, found: &FoundLimit) -> bool {
    match found.limit.tres {
        Tres::Jobs => {
            counter.tres_limit.tres == Tres::Jobs && counter.tres_limit.most == found.limit.most
        }
        // A limit on nodes, GPUs or memory appears in the record as a limit on CPUs.
        _ => {
            counter.tres_limit.tres != Tres::Jobs
                && (counter.tres_limit.most == found.limit.most
                    || counter.tres_limit.tres != Tres::Tokens)
        }
    }
}
