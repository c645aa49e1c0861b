//! What must hold for every order under every admission rule, on random workloads.

use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::policy::{Admission, Event, Order, Policy};
use crate::replay::check::check;
use crate::replay::{Observer, Replay, RoundReport, Rules, Schedule};
use crate::state::{Cluster, Waiting};
use crate::testing::{policy, seeded};
use crate::workload::{Level, NO_LIMIT, Request, Trace};

const ORDERS: [&str; 18] = [
    "quota",
    "fcfs",
    "sjf",
    "saf",
    "wfp3",
    "f1",
    "priority:aging=20s",
    "fairshare:period=10s,half-life=1m",
    "fairshare:algorithm=classic",
    "multifactor:period=10s,max-age=2m",
    "multifactor:site=mock_run/express.toml,site-refresh=15s",
    "capacity",
    "capacity:maximum-capacity=60,minimum-user-limit-percent=33,user-limit-factor=1.5",
    "static",
    "models/sample.ares",
    "sjf:estimates=history",
    "saf:guard=40s",
    "tests/fixtures/tuned-v1.ares",
];

/// An overloaded cluster with many ties in time, so that queues grow past one node of a lane's tree.
fn random_trace(seed: u64) -> (Trace, Rules) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut trace = Trace::default();
    let catalog = &mut trace.catalog;
    catalog.capacity = 16;
    let aus = ["root", "a", "b", "b1"].map(|name| catalog.aus.intern(name));
    for (au, parent, quota) in [(0, None, 16), (1, Some(0), 6), (2, Some(0), 10), (3, Some(2), 4)] {
        catalog.aus.define(aus[au], parent.map(|parent: usize| aus[parent]), quota);
    }
    let (mut submit, pace) = (0, random.random_range(1..8));
    for row in 0..random.random_range(1..160) {
        submit += random.random_range(0..=pace) * 1000;
        let mut time = |chance: f64, absent: i64| {
            if random.random_bool(chance) { random.random_range(1..40) * 1000 } else { absent }
        };
        let (limit, estimate, runtime) = (time(0.5, NO_LIMIT), time(0.5, 0), time(1.0, 0));
        let mut level = || [Level(0), Level(1), Level(2), Level::MISSING][random.random_range(0..4)];
        let (x, y) = (level(), level());
        let widest = random.random_range(1..=16);
        trace.runtimes.push(runtime);
        trace.requests.push(Request {
            submit,
            limit,
            estimate,
            x,
            y,
            row,
            tokens: random.random_range(1..=widest),
            au: aus[random.random_range(1..4)],
            user: catalog.users.intern(["u", "v", "w"][random.random_range(0..3)]),
            may_yield_others: random.random_bool(0.7),
            may_be_yielded: random.random_bool(0.7),
            sla: random.random_bool(0.3),
            ..Request::default()
        });
    }
    (
        trace,
        Rules {
            round: [0, 0, 5000][random.random_range(0..3)],
            yield_limit: random.random_range(0..5),
            admission: Admission::FirstFit,
        },
    )
}

fn every_policy() -> Vec<Policy> {
    let rules = Admission::ALL.into_iter().chain([Admission::Conservative { depth: 3 }]);
    rules.flat_map(|rule| ORDERS.map(|order| Policy { admission: Some(rule), ..policy(order) })).collect()
}

/// The same order with no lanes, so that every job is ranked in every round.
struct Unsorted<'o>(Box<dyn Order + 'o>);

impl Order for Unsorted<'_> {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        self.0.score(job, cluster)
    }
    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Waiting>, cluster: &Cluster) {
        self.0.begin_round(queue, cluster);
    }
    fn observe(&mut self, event: Event, job: &Waiting, cluster: &Cluster) {
        self.0.observe(event, job, cluster);
    }
    fn ranks_after_each_start(&self) -> bool {
        self.0.ranks_after_each_start()
    }
    fn headroom(&self, job: &Waiting) -> u32 {
        self.0.headroom(job)
    }
    fn widest(&self, job: &Waiting) -> u32 {
        self.0.widest(job)
    }
}

struct WatchAll;

impl Observer for WatchAll {
    fn wants(&mut self, _: i64, _: usize) -> bool {
        true
    }
    fn round(&mut self, report: &RoundReport) {
        (0..report.ranking.len()).for_each(|place| _ = report.reason(place));
    }
}

/// Every start, yield and resumption before `time`.
fn decisions_before(schedule: &Schedule, time: i64) -> Vec<(usize, i64)> {
    let starts =
        schedule.slots.iter().enumerate().filter(|(_, slot)| slot.ran()).map(|(job, slot)| (job, slot.first_start));
    let pauses =
        schedule.pauses.iter().flat_map(|pause| [(pause.job as usize, pause.from), (pause.job as usize, pause.until)]);
    starts.chain(pauses).filter(|&(_, at)| at < time).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_schedule_passes_the_independent_check(seed: u64) {
        let (trace, rules) = random_trace(seed);
        let workload = trace.workload(&trace.whole());
        for policy in every_policy() {
            let schedule = Replay::new(workload, &policy, rules).run().unwrap();
            prop_assert_eq!(check(&workload, &schedule, rules.yield_limit), Ok(()), "{} {:?}", policy.name, policy.admission);
            let widest = |job: &Request| match policy.name.as_str() {
                "static" => trace.catalog.quota(job.au),
                name if name.contains("maximum-capacity=60") => 9,
                _ => u32::MAX,
            };
            prop_assert!(trace.requests.iter().zip(&schedule.slots).all(|(job, slot)| slot.ran() == (job.tokens <= widest(job))), "{}", policy.name);
        }
    }

    #[test]
    fn neither_lanes_nor_watching_change_a_schedule(seed: u64) {
        let (trace, rules) = random_trace(seed);
        let workload = trace.workload(&trace.whole());
        for policy in every_policy() {
            let replay = Replay::new(workload, &policy, rules);
            let plain = replay.with_order(&mut Unsorted(policy.order.instance(&workload, &Default::default()).unwrap()), Some(&mut WatchAll));
            prop_assert!(replay.run().unwrap().slots == plain.slots, "{} {:?}", policy.name, policy.admission);
        }
    }

    #[test]
    fn the_run_time_of_an_unfinished_job_changes_no_earlier_decision(seed: u64, share in 0.1..1.0, extra in 1..100_000i64) {
        let (trace, rules) = random_trace(seed);
        let (workload, time) = (trace.workload(&trace.whole()), (trace.span() as f64 * share) as i64);
        for policy in every_policy() {
            let before = Replay::new(workload, &policy, rules).run().unwrap();
            let changed = |(job, (slot, &runtime)): (usize, (&crate::replay::Slot, &i64))| match slot.finish - time {
                left if left <= 0 => runtime,
                _ if job % 2 == 0 => runtime + extra,
                // Shorter, but with a millisecond still to run at that time.
                left if slot.yields == 0 => (workload.run_time(job) - left + 1).max(1),
                _ => runtime,
            };
            let runtimes: Vec<i64> = before.slots.iter().zip(&trace.runtimes).enumerate().map(changed).collect();
            let after = Replay::new(crate::workload::Workload { runtimes: &runtimes, ..workload }, &policy, rules).run().unwrap();
            prop_assert_eq!(decisions_before(&before, time), decisions_before(&after, time), "{} {:?}", policy.name, policy.admission);
        }
    }
}
