//! Infers the cluster from a trace's record. `read_trace` uses this when no option, file or log
//! header describes the cluster.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::compile::{SitePlan, compile};
use crate::core::facts::{FactUse, Facts, PartitionHosts, Record, Sizes};
use crate::core::limits;
use crate::core::spec::hosts::HostList;
use crate::core::spec::{ClusterSpec, JobLog, LoggedJob, PoolRequests};
use crate::core::workload::{Catalog, Names, Request, TokenKind, Trace};
use crate::edges::table::{ReadSummary, Row, Table};

/// Gathers the hosts that the jobs of each partition ran on.
pub struct HostReader {
    column: usize,
    /// The host lists already seen for each pair of partition and queue. Most lists repeat, so each
    /// is parsed only once for a pair.
    seen: FxHashMap<(u32, u32), Names>,
    names: Names,
    hosts: PartitionHosts,
}

impl HostReader {
    pub fn new(table: &Table) -> Option<Self> {
        let column = table.position("NodeList").ok()?;
        Some(Self {
            column,
            seen: FxHashMap::default(),
            names: Names::default(),
            hosts: PartitionHosts::default(),
        })
    }

    pub fn add(&mut self, row: &Row, job: &Request, catalog: &Catalog) {
        let text = row.cell(self.column);
        let seen = self.seen.entry((job.partition, job.qos)).or_default();
        let known = seen.len();
        if (seen.intern(text) as usize) < known {
            return;
        }
        let room = limits::NODES.saturating_sub(self.names.len() as u64 / 2);
        if let Some(list) = HostList::in_cell(text).filter(|list| list.count() <= room) {
            let hosts = self
                .hosts
                .0
                .entry(catalog.partition_or_queue(job).into())
                .or_default();
            list.for_each(|name| _ = hosts.insert(self.names.intern(name)));
        }
    }

    pub fn finish(self) -> PartitionHosts {
        self.hosts
    }
}

/// Builds the record of a trace whose jobs are still in row order.
pub fn record_of(trace: &Trace, catalog: &Catalog, unsteady: &FxHashSet<u32>) -> Option<Record> {
    let wait = |job: &Request| {
        trace
            .recorded_waits
            .get(job.row as usize)
            .copied()
            .unwrap_or(-1)
    };
    let jobs = trace
        .requests
        .iter()
        .map(|job| (job, wait(job), trace.runtimes[job.row as usize]));
    Record::of(jobs, catalog, 0, |job| !unsteady.contains(&job.row))
}

/// Applies the facts that the record shows. Returns the capacity, and whether that capacity is
/// simply the peak use. If the facts describe more than the size of one pool, this also adds a site
/// to the catalog.
pub fn apply(
    record: &Record,
    hosts: &PartitionHosts,
    (wanted, tokens): (FactUse, Option<TokenKind>),
    trace: &mut Trace,
    catalog: &mut Catalog,
    read: &mut ReadSummary,
) -> (u64, bool) {
    let sizes = match wanted {
        FactUse::All => {
            let facts = Facts::of(record, hosts, tokens);
            let peak: u64 = facts
                .pools
                .iter()
                .map(|pool| u64::from(pool.sizes.peak))
                .sum();
            if peak > limits::TOKENS.into() {
                return (peak, true);
            }
            if !facts.is_plain() {
                facts
                    .sentences()
                    .iter()
                    .for_each(|sentence| read.note(sentence));
                return (compile_site(facts.cluster(), trace, catalog, read), false);
            }
            facts.pools[0].sizes.clone()
        }
        FactUse::UsableSize | FactUse::Peak => Facts::usable_size(record),
    };
    if wanted == FactUse::Peak || !sizes.differs_from_peak() {
        return (sizes.peak.into(), true);
    }
    read.note(sizes.sentence("The cluster", TokenKind::plural(tokens)));
    shrink_wide_jobs(&sizes, trace, read);
    (sizes.size.into(), false)
}

fn shrink_wide_jobs(sizes: &Sizes, trace: &mut Trace, read: &mut ReadSummary) {
    let wider = trace
        .requests
        .iter_mut()
        .filter(|job| job.tokens > sizes.size);
    let count = wider.map(|job| job.tokens = sizes.size).count();
    if count > 0 {
        read.note(format!(
            "{count} jobs are wider than that, so each takes all of it."
        ));
    }
}

/// Compiles the cluster for the trace's jobs, and returns its size.
fn compile_site(
    cluster: ClusterSpec,
    trace: &mut Trace,
    catalog: &mut Catalog,
    read: &mut ReadSummary,
) -> u64 {
    let rows = trace.runtimes.len();
    let mut log = JobLog {
        host_lists: vec![Box::default()],
        jobs: vec![LoggedJob::NONE; rows],
        ..JobLog::default()
    };
    let (mut requests, mut by_row) = (PoolRequests::default(), vec![Request::default(); rows]);
    for job in &trace.requests {
        let asked = requests.position(job, catalog, &mut log);
        (log.jobs[job.row as usize], by_row[job.row as usize]) = (
            LoggedJob {
                asked,
                is_job: true,
                ..LoggedJob::NONE
            },
            *job,
        );
    }
    let is_job = Vec::from_iter(log.jobs.iter().map(|job| job.is_job));
    trace.requests = by_row;
    let cluster = Arc::new(cluster);
    let (site, found) = compile(
        &SitePlan {
            recorded: Some(cluster.clone()),
            cluster,
            ..SitePlan::default()
        },
        log,
        trace,
        catalog,
    );
    let mut is_job = is_job.into_iter();
    trace.requests.retain(|_| is_job.next() == Some(true));
    found.notes.iter().for_each(|note| read.note(note));
    catalog.site.insert(site.into()).size.cpus
}
