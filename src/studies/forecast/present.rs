//! The state of a site at one moment: its finished, running and pending jobs, its outages and its
//! reservations. Every draw of a forecast starts from this state.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::core::compile::{Owner, SiteBuilder, SitePlan, events_of};
use crate::core::estimate::{Kind, RunTimes, Traits};
use crate::core::limits;
use crate::core::workload::site::{DumpEnd, Outage, Reservation, Shape, Site, SiteJob};
use crate::core::workload::time::Millis;
use crate::core::workload::{Catalog, RecordedEnd, Request, Trace};

/// A job that has started.
#[derive(Clone, Copy)]
pub struct Stay {
    pub request: Request,
    pub start: Millis,
    /// This is `None` while the job runs.
    pub end: Option<Millis>,
}

/// The state of a site at the moment `now`. Times are on the trace's clock.
pub struct Present {
    /// The catalog without its site, which `builder` holds while jobs can still be added.
    pub names: Catalog,
    pub builder: SiteBuilder,
    /// The jobs, indexed by [`Request::row`]. The jobs of the trace come first.
    pub jobs: Vec<SiteJob>,
    pub now: Millis,
    /// The time from which every arrival is known.
    pub known_from: Millis,
    pub stays: Vec<Stay>,
    /// The pending jobs, in order of submission.
    pub pending: Vec<Request>,
    /// Copies of the jobs that have arrived so far, in order of submission. Future arrivals are
    /// drawn from them, and they have separate rows in `jobs`.
    pub arrivals: Vec<Request>,
    pub run_times: RunTimes,
    /// The end, the kind and the run time of each job that the predictor has yet to learn from.
    finished: Vec<(Millis, Kind, Millis)>,
    pub reservations: Vec<Reservation>,
    /// The outages that are in progress and have no known end.
    pub outages: Vec<Outage>,
    /// The outages that a cluster file states with their ends, and the smaller sizes of its pools.
    pub planned_outages: Vec<Outage>,
}

/// A trace that was read as of `now`, and that begins at `epoch` on the clock of the `plan`.
#[derive(Clone, Copy)]
pub struct Record<'r> {
    pub trace: &'r Trace,
    pub site: &'r Site,
    pub plan: &'r SitePlan,
    pub epoch: Millis,
    pub now: Millis,
}

impl Record<'_> {
    fn end_of(&self, job: usize) -> RecordedEnd {
        self.trace
            .recorded_ends
            .get(&self.trace.requests[job].row)
            .copied()
            .unwrap_or_default()
    }

    /// The start of the job's last attempt.
    fn start_of(&self, job: usize) -> Option<Millis> {
        let end = self.end_of(job);
        let wait = self
            .trace
            .recorded_waits
            .get(job)
            .filter(|&&wait| wait >= 0)?;
        Some(self.trace.requests[job].submit + wait + end.first_attempt.map_or(0, |_| end.paused))
    }

    /// Returns the job's last attempt as it was known at `time`, or `None` if the attempt had not
    /// begun.
    fn stay_of(&self, job: usize, time: Millis) -> Option<Stay> {
        let start = self.start_of(job).filter(|&start| start <= time)?;
        let end = self
            .end_of(job)
            .left_after
            .is_none()
            .then(|| (start + self.trace.runtimes[job]).min(self.now));
        Some(Stay {
            request: self.trace.requests[job],
            start,
            end: end.filter(|&end| end <= time),
        })
    }

    /// Returns when the job stopped waiting, and whether it then started. If it did not start, it
    /// was cancelled or is still pending.
    pub fn end_of_wait(&self, job: usize) -> Option<(Millis, bool)> {
        let left = self
            .end_of(job)
            .left_after
            .map(|left_after| (self.trace.requests[job].submit + left_after, false));
        self.start_of(job)
            .filter(|&start| start <= self.now)
            .map(|start| (start, true))
            .or(left)
    }

    /// Whether the job was in the queue at `time`. At the present moment, this includes a job whose
    /// begin time is still in the future.
    pub fn is_pending(&self, job: usize, time: Millis) -> bool {
        let has_come = self.trace.requests[job].submit <= time || time == self.now;
        has_come && self.end_of_wait(job).is_some_and(|(end, _)| end > time)
    }
}

impl Present {
    /// The site as it was at `now`, which may lie before the record's end.
    pub fn of(record: Record, now: Millis) -> Self {
        let Record {
            trace,
            site,
            plan,
            epoch,
            ..
        } = record;
        let (outages, reservations) = events_of(&plan.cluster, &site.config);
        let (planned, outages): (Vec<_>, Vec<_>) = outages
            .into_iter()
            .partition(|outage| plan.cluster.is_from_file() && outage.until != Millis::MAX);
        let is_out = |outage: &&Outage| (outage.from..outage.until).contains(&(epoch + now));
        let shift = |reservation: &Reservation| Reservation {
            from: reservation.from - epoch,
            until: reservation.until.min(epoch + now + limits::RUN_TIME) - epoch,
            ..reservation.clone()
        };
        let mut present = Self {
            names: Catalog {
                site: None,
                stable_keys: Default::default(),
                ..Catalog::clone(&trace.catalog)
            },
            builder: SiteBuilder::reopen(site),
            jobs: site.jobs.clone(),
            now,
            known_from: trace.complete_from.min(now),
            stays: Vec::new(),
            pending: Vec::new(),
            arrivals: Vec::new(),
            run_times: RunTimes::default(),
            finished: Vec::new(),
            reservations: reservations.iter().map(shift).collect(),
            planned_outages: planned
                .iter()
                .filter(|outage| outage.until > epoch + now)
                .map(|outage| Outage {
                    from: outage.from - epoch,
                    until: outage.until - epoch,
                    ..*outage
                })
                .collect(),
            outages: outages
                .iter()
                .filter(is_out)
                .map(|outage| Outage {
                    from: outage.from - epoch,
                    until: now,
                    ..*outage
                })
                .collect(),
        };
        // A pending job's row does not say whether it wants whole nodes, so that is copied from the
        // last similar job that ran.
        let mut whole_node_shapes = FxHashMap::default();
        let kind_of = |job: &Request| {
            let Shape {
                asked_cpus, totals, ..
            } = site.shape(job);
            (
                Traits::of(&trace.catalog, job).series_key(),
                job.partition,
                *asked_cpus,
                totals.nodes,
                totals.gpus,
            )
        };
        for (job, request) in trace.requests.iter().enumerate() {
            match record.stay_of(job, now) {
                Some(stay) => {
                    let is_whole =
                        matches!(&site.shape(request).parts[..], [part] if part.is_whole);
                    whole_node_shapes.insert(
                        kind_of(request),
                        is_whole.then_some((site.job(request).shape, request.tokens)),
                    );
                    present.add_stay(stay, Traits::of(&trace.catalog, request));
                }
                None if record.is_pending(job, now) => present.pending.push(*request),
                None => {}
            }
        }
        for request in &mut present.pending {
            if let Some(&Some((shape, tokens))) = whole_node_shapes.get(&kind_of(request)) {
                (present.jobs[request.row as usize].shape, request.tokens) = (shape, tokens);
            }
        }
        let arrived = Vec::from_iter(
            present
                .stays
                .iter()
                .map(|stay| stay.request)
                .chain(present.pending.iter().copied()),
        );
        arrived
            .into_iter()
            .for_each(|request| present.add_arrival(request, &site.dump_end));
        present
    }

    fn add_stay(&mut self, stay: Stay, traits: Traits) {
        if let Some(end) = stay.end {
            self.add_finished(traits, &stay.request, end, end - stay.start);
        }
        self.stays.push(stay);
    }

    fn add_finished(&mut self, traits: Traits, request: &Request, end: Millis, run_time: Millis) {
        self.finished
            .push((end, self.run_times.kind_of(traits, request), run_time));
    }

    /// Adds a copy of the job to `arrivals`, and applies its array's throttle to both the job and
    /// the copy. The copy belongs to a separate array.
    fn add_arrival(&mut self, request: Request, dump_end: &DumpEnd) {
        let original = self.jobs[request.row as usize];
        let mut throttled = |job: SiteJob| {
            dump_end
                .throttles
                .get(&original.array)
                .map_or(job, |&most| self.builder.throttled(job, most))
        };
        let array = if original.array == 0 {
            0
        } else {
            u32::MAX - original.array
        };
        let copy = throttled(SiteJob {
            array,
            number: (u32::MAX, 0),
            held_for: 0,
            ..original
        });
        self.jobs[request.row as usize] = throttled(original);
        if request.submit <= self.now {
            self.arrivals.push(Request {
                row: self.jobs.len() as u32,
                ..request
            });
            self.jobs.push(copy);
        }
    }

    /// Adds a job that is not in the trace. The five names are those of its account, user, QOS and
    /// partition, and of the job itself.
    pub fn add_job(
        &mut self,
        request: Request,
        shape: u32,
        partition: usize,
        [account, user, qos, partition_name, name]: [&str; 5],
        class: Option<u32>,
    ) -> Request {
        let class = class.unwrap_or_else(|| {
            self.builder.class(Owner {
                account,
                user,
                qos,
                partition,
                ..Owner::default()
            })
        });
        self.jobs.push(SiteJob {
            shape,
            class,
            number: (u32::MAX, 0),
            ..SiteJob::default()
        });
        let names = &mut self.names;
        Request {
            row: self.jobs.len() as u32 - 1,
            au: names.aus.intern(account),
            user: names.users.intern(user),
            qos: names.qos.intern(qos),
            partition: names.partitions.intern(partition_name),
            name: names.names.intern(name),
            ..request
        }
    }

    /// Learns run times from the jobs of `history` that had finished by now and are not in `trace`,
    /// and returns how many there are. `ahead` is how far the history's clock begins after the
    /// trace's, or `None` if the history has no dates. If the history is a dated site, its jobs
    /// also count as past usage and as arrivals.
    pub fn learn_from(&mut self, history: &Trace, ahead: Option<Millis>, trace: &Trace) -> usize {
        let known: FxHashSet<(&str, Millis)> = trace
            .requests
            .iter()
            .map(|job| (trace.id(job), job.submit))
            .collect();
        let (workload, catalog) = (history.workload(&history.whole()), &*history.catalog);
        let (mut shapes, mut classes, mut count) = (FxHashMap::default(), FxHashMap::default(), 0);
        for (job, request) in history
            .requests
            .iter()
            .enumerate()
            .filter(|(_, request)| !request.is_background)
        {
            let start = workload.recorded_start(job).unwrap_or(request.submit);
            let run_time = history.runtimes[job];
            let traits = Traits::of(catalog, request);
            let shift = ahead.unwrap_or(Millis::MIN / 2);
            let request = Request {
                submit: request.submit + shift,
                ..*request
            };
            let start = start + shift;
            if start + run_time > self.now
                || known.contains(&(history.id(&request), request.submit))
            {
                continue;
            }
            count += 1;
            let Some(site) = catalog.site.as_ref().filter(|_| ahead.is_some()) else {
                self.add_finished(traits, &request, start + run_time, run_time);
                continue;
            };

            let (facts, partition) = (site.job(&request), site.class(&request).partition);
            let shape = *shapes
                .entry(facts.shape)
                .or_insert_with(|| self.builder.copy_shape(site.shape(&request)));
            let names = [
                catalog.aus.name(request.au),
                catalog.users.get(request.user),
                catalog.qos.get(request.qos),
                catalog.partitions.get(request.partition),
                catalog.names.get(request.name),
            ];
            let request = self.add_job(
                request,
                shape,
                partition,
                names,
                classes.get(&facts.class).copied(),
            );
            classes.insert(facts.class, self.jobs[request.row as usize].class);
            self.add_stay(
                Stay {
                    request,
                    start,
                    end: Some(start + run_time),
                },
                traits,
            );
            self.arrivals.push(request);
            self.known_from = self.known_from.min(history.complete_from + shift);
        }
        count
    }

    /// Sorts the arrivals and trains the run-time predictor. Call this after all past jobs have
    /// been added.
    pub fn settle(&mut self) {
        self.arrivals.retain(|job| job.submit >= self.known_from);
        self.arrivals.sort_by_key(|job| job.submit);
        self.finished.sort_by_key(|&(end, ..)| end);
        for (_, kind, run_time) in self.finished.drain(..) {
            self.run_times.finished(kind, run_time);
        }
    }
}
