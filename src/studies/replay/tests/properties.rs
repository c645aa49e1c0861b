//! Tests the properties that must hold for every order under every admission rule, on random
//! workloads.

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::core::engine::{Handle, Job, JobId, Sim, Sink, State};
use crate::core::error::{Error, Result};
use crate::core::model::{
    Aging, Guard, LinearScore, Load, Model, Overdue, Rule, Scorer, Steering, Term,
};
use crate::core::policy::{
    Admission, Event, Limit, Limits, OwnedPolicyParts, Policy, PolicyParts, Ranker, Rounds, Rules,
};
use crate::core::replay::check::check;
use crate::core::replay::reason_check::check_reasons;
use crate::core::replay::{Opening, Replay, Schedule};
use crate::core::workload::time::Span;
use crate::core::workload::{Catalog, Level, NO_LIMIT, Request, Trace, Workload};
use crate::testing::{policy, seeded};

const POLICIES: &[&str] = &[
    "quota:fill=yes",
    "plan:fill=yes",
    "sjf:fill=yes,guard=1m,estimates=history,yields=yes",
    "plan",
    "plan:deadline=0.3,guard=5m,yields=yes",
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
    "tests/fixtures/forest-v1.ares",
    "tests/fixtures/forest-v1.ares:guard=10m,estimates=history",
    "sjf:estimates=history",
    "saf:guard=40s",
    "tests/fixtures/tuned-v1.ares",
    "mock_run/express.toml:short=0.2,medium=0.5,aging=1,estimates=history-rank",
    "quota:guard=1m,estimates=history,yields=yes",
    "priority:aging=20s,limits=quotas,yields=yes",
    "wfp3:limits=queues,minimum-user-limit-percent=25,guard=2m",
    "capacity:guard=1m,yields=yes",
    "multifactor:period=10s,guard=2m,limits=quotas",
];

pub fn aging_forest() -> Model {
    let mut model = Model::clone(policy("tests/fixtures/forest-v1.ares").model().unwrap());
    let Scorer::Trees(trees) = &mut model.scorer else {
        unreachable!()
    };
    trees.aging = Some(Aging {
        after: Span(600_000),
        points_per_hour: 7.0,
    });
    model
}

pub fn curved_formula() -> Model {
    let terms = vec![
        (Term::LogTokens, 1.0),
        (Term::WideWait, -2.0),
        (Term::ImportantWait, -50.0),
        (Term::SquaredWait, -900.0),
    ];
    Model {
        scorer: Scorer::Linear(LinearScore { terms }),
        steering: Steering::default(),
        provenance: None,
    }
}

pub static EVERY_POLICY: LazyLock<Vec<Policy>> = LazyLock::new(|| {
    let mut policies = Vec::from_iter(POLICIES.iter().copied().map(policy));
    let guard = Some(Guard {
        least: Span(20_000),
        backlog_factor: 0.3,
        width_discount: 0.6,
        urgent_first: false,
    });
    policies.push(Policy {
        guard,
        name: "a guard that follows the load".into(),
        ..policy("tests/fixtures/tuned-v1.ares")
    });
    policies.push(Policy {
        guard: guard.map(|guard| Guard {
            urgent_first: true,
            ..guard
        }),
        name: "urgent jobs first".into(),
        ..policy("saf")
    });
    let settles = Arc::new(Model::of_rule(
        Rule::of_formula("full * tokens - y").unwrap(),
    ));
    policies.push(Policy::of_model("a rule that reads `full`", settles, None));
    policies.extend(
        [aging_forest(), curved_formula()]
            .map(|model| Policy::of_model("aging", Arc::new(model), None)),
    );
    let rules = Admission::ALL.into_iter().chain([
        Admission::Conservative { depth: 3 },
        Admission::Hold { backfills: true },
    ]);
    rules
        .flat_map(|rule| {
            policies.iter().map(move |policy| Policy {
                admission: Some(rule),
                ..policy.clone()
            })
        })
        .collect()
});

/// An overloaded cluster with many ties in time, so that queues grow past one node of a tree. Jobs
/// recur, users and AUs first appear along the way, and some traces last long enough for a forest's
/// score to settle.
pub fn random_trace(seed: u64) -> (Trace, Rules) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let (mut trace, mut catalog) = (
        Trace::default(),
        Catalog {
            capacity: 16,
            ..Catalog::default()
        },
    );
    let aus = ["root", "a", "b", "b1", "stranger"].map(|name| catalog.aus.intern(name));
    if random.random_bool(0.7) {
        for (au, parent, quota) in [
            (0, None, 16),
            (1, Some(0), 6),
            (2, Some(0), 10),
            (3, Some(2), 4),
        ] {
            catalog
                .aus
                .define(aus[au], parent.map(|parent: usize| aus[parent]), quota);
        }
    }
    let (mut submit, pace, unit) = (
        0,
        random.random_range(1..8),
        [1000, 1000, 60_000][random.random_range(0..3)],
    );
    let novelty = [0.1, 1.0][random.random_range(0..2)];
    for row in 0..random.random_range(1..160) {
        submit += random.random_range(0..=pace) * unit;
        let mut time = |chance: f64, absent: i64| {
            if random.random_bool(chance) {
                random.random_range(1..40) * unit
            } else {
                absent
            }
        };
        let (limit, estimate, runtime) = (time(0.5, NO_LIMIT), time(0.5, 0), time(1.0, 0));
        let mut level =
            || [Level(0), Level(1), Level(2), Level::MISSING][random.random_range(0..4)];
        let (x, y) = (level(), level());
        let widest = random.random_range(1..=16);
        let novel = Request {
            limit,
            estimate,
            x,
            y,
            tokens: random.random_range(1..=widest),
            au: aus[random.random_range(1..=(1 + row as usize / 8).min(4))],
            user: catalog
                .users
                .intern(&format!("user {}", random.random_range(0..=row / 20))),
            may_yield_others: random.random_bool(0.7),
            may_be_yielded: random.random_bool(0.7),
            sla: random.random_bool(0.3),
            ..Request::default()
        };
        let repeated = trace
            .requests
            .choose(&mut random)
            .copied()
            .filter(|_| !random.random_bool(novelty));
        trace.requests.push(Request {
            submit,
            row,
            ..repeated.unwrap_or(novel)
        });
        trace.runtimes.push(runtime);
    }
    trace.catalog = catalog.into();
    let (round, yield_limit) = (
        [0, 0, 5 * unit][random.random_range(0..3)],
        random.random_range(0..5),
    );
    (
        trace,
        Rules {
            round,
            yield_limit,
            yield_cost: [0, 3 * unit][random.random_range(0..2)],
            admission: Admission::FirstFit,
            plan_admission: Admission::Strict,
        },
    )
}

/// The same order with no lanes and no job groups, so that every job is ranked in every round.
struct Unsorted(OwnedPolicyParts);

impl Ranker for Unsorted {
    fn score(&mut self, jobs: &[Handle], state: &State, scores: &mut [f64]) -> Result<()> {
        self.0.split().0.score(jobs, state, scores)
    }
    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Job>, state: &State) {
        self.0.split().0.begin_round(queue, state);
    }
    fn observe(&mut self, event: Event, job: &Job, state: &State) -> Result<()> {
        self.0.split().0.observe(event, job, state)
    }
    fn follow_guard(&mut self, overdue: Overdue, load: Load) {
        self.0.split().0.follow_guard(overdue, load);
    }
    fn ranks_after_each_start(&self) -> bool {
        self.0.clone().split().0.ranks_after_each_start()
    }
}

/// Combines a ranker with the limit from other policy parts.
struct With<R>(R, OwnedPolicyParts);

impl<R: Ranker> PolicyParts for With<R> {
    fn split(&mut self) -> (&mut dyn Ranker, Option<&mut dyn Limit>) {
        (&mut self.0, self.1.split().1)
    }
}

/// Passes changes on to another sink, and requests the reasons of every round.
struct Watching<S>(S);

impl<S: Sink> Sink for Watching<S> {
    fn changed(&mut self, change: crate::core::engine::Change, job: &Job, now: i64) {
        self.0.changed(change, job, now);
    }
    fn wants_reasons(&mut self, _: i64, _: usize) -> bool {
        true
    }
}

/// An engine whose queue uses job groups however short it is.
fn gathering(replay: &Replay) -> Sim<Rounds> {
    let policy_parts = replay
        .policy
        .policy_parts(replay.workload.catalog, replay.rules)
        .unwrap();
    Sim::new(
        replay.empty_state(),
        Rounds::new(replay.policy, replay.rules, policy_parts).gathering_early(),
    )
}

/// Every start, yield and resumption before `time`.
fn decisions_before(schedule: &Schedule, time: i64) -> Vec<(JobId, i64)> {
    let has_started = |job: usize| schedule.jobs[job].ran() || schedule.jobs[job].yields > 0;
    let starts = (0..schedule.jobs.len())
        .filter(|&job| has_started(job))
        .map(|job| (JobId(job as u32), schedule.jobs[job].first_start));
    let pauses = schedule
        .pauses
        .iter()
        .flat_map(|pause| [(pause.job, pause.from), (pause.job, pause.until)]);
    let mut decisions = Vec::from_iter(starts.chain(pauses).filter(|&(_, at)| at < time));
    // A job that never resumes has no separate time for the end of its pause.
    decisions.dedup();
    decisions
}

pub fn name(policy: &Policy) -> String {
    format!("{} under {:?}", policy.name, policy.admission)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn every_schedule_and_every_reason_passes_the_independent_check(seed: u64) {
        let (trace, rules) = random_trace(seed);
        let workload = trace.workload(&trace.whole());
        for policy in &*EVERY_POLICY {
            let replay = Replay::new(workload, policy, rules);
            let schedule = replay.run().unwrap();
            prop_assert_eq!(check(&workload, &schedule, policy, rules), Ok(()), "{}", name(policy));
            prop_assert_eq!(check_reasons(&replay, &schedule).unwrap(), None, "{}", name(policy));
            let widest = |job: &Request| match &policy.limits {
                Limits::Quotas => trace.catalog.quota(job.au),
                Limits::Queues(settings) if settings.maximum_percent.is_some() => 9,
                Limits::Queues(_) | Limits::None => u32::MAX,
            };
            let mut jobs = trace.requests.iter().zip(&schedule.jobs);
            prop_assert!(jobs.all(|(job, record)| record.ran() == (job.tokens <= widest(job))), "{}", name(policy));
        }
    }

    #[test]
    fn neither_lanes_nor_job_groups_nor_watching_change_a_schedule(seed: u64) {
        let (trace, rules) = random_trace(seed);
        let mut workload = trace.workload(&trace.whole());
        for policy in &*EVERY_POLICY {
            let (replay, policy_parts) = (Replay::new(workload, policy, rules), policy.policy_parts(&trace.catalog, rules).unwrap());
            let mut plain = Watching(replay.recorder());
            let rounds = Rounds::new(policy, rules, With(Unsorted(policy_parts.clone()), policy_parts));
            Sim::new(replay.empty_state(), rounds).run_to_end(&mut workload, &mut plain).unwrap();
            let (plain, mut gathered) = (plain.0.finish(), replay.recorder());
            gathering(&replay).run_to_end(&mut workload, &mut gathered).unwrap();
            prop_assert!(replay.run().unwrap().jobs == plain.jobs, "{}", name(policy));
            prop_assert!(gathered.finish() == plain, "in job groups: {}", name(policy));
        }
    }

    #[test]
    fn pausing_and_forking_at_any_instant_changes_no_schedule(seed: u64, shares in prop::collection::vec(0.0..1.5, 1..5)) {
        let (trace, rules) = random_trace(seed);
        let mut workload = trace.workload(&trace.whole());
        // Whole seconds coincide with events and rounds, and the other times fall between them.
        let mut times: Vec<i64> = shares.iter().map(|share| (trace.span() as f64 * share) as i64).flat_map(|time| [time, time / 1000 * 1000]).collect();
        times.sort_unstable();
        for policy in &*EVERY_POLICY {
            let replay = Replay::new(workload, policy, rules);
            let (whole, mut sim, mut recorder) = (replay.run().unwrap(), gathering(&replay), replay.recorder());
            for &time in &times {
                sim.run_until(time, &mut workload, &mut recorder).unwrap();
                // The original runs to its end, which must not affect the fork.
                let (fork, mut rest) = (sim.clone(), recorder.clone());
                std::mem::replace(&mut sim, fork).run_to_end(&mut workload, &mut rest).unwrap();
                let rest = rest.finish();
                prop_assert!(rest.jobs == whole.jobs && rest.pauses == whole.pauses, "{} at {time}", name(policy));
            }
        }
    }

    #[test]
    fn every_policy_takes_over_the_state_that_the_baseline_leaves(seed: u64, share in 0.1..0.9) {
        let (trace, rules) = random_trace(seed);
        let time = 1 + (trace.span() as f64 * share) as i64;
        let window = trace.workload(&trace.window(time, i64::MAX, None));
        let baseline = Replay::new(window, &EVERY_POLICY[seed as usize % EVERY_POLICY.len()], rules);
        let whole = Replay::new(trace.workload(&trace.whole()), baseline.policy, rules).run().unwrap();
        let opening = Opening::of(&baseline).unwrap();
        let baseline = baseline.after(opening.as_ref());
        prop_assert!(window.counted().is_empty() || baseline.run().unwrap().jobs == whole.jobs);
        for policy in EVERY_POLICY.iter().filter(|_| !window.counted().is_empty()) {
            let policy = Policy { name: "another".into(), ..policy.clone() };
            let replay = baseline.under(&policy);
            let schedule = replay.run().unwrap();
            prop_assert_eq!(decisions_before(&schedule, time), decisions_before(&whole, time));
            prop_assert_eq!(check(&window, &schedule, &policy, rules), Ok(()), "{:?}", policy.order);
        }
    }

    #[test]
    fn an_order_that_only_watched_goes_on_as_if_it_had_decided(seed: u64, share in 0.1..0.9) {
        let (trace, rules) = random_trace(seed);
        let window = trace.workload(&trace.window(1 + (trace.span() as f64 * share) as i64, i64::MAX, None));
        let orders = ["quota", "fairshare:period=10s,half-life=1m", "multifactor:period=10s", "sjf:estimates=history", "capacity"];
        for policy in orders.map(policy).iter().filter(|_| !window.counted().is_empty()) {
            let baseline = Replay::new(window, policy, rules);
            let opening = Opening::of(&baseline).unwrap();
            let twin = Policy { name: "twin".into(), ..policy.clone() };
            let taken_over = baseline.after(opening.as_ref()).under(&twin).run().unwrap();
            prop_assert!(taken_over.jobs == baseline.run().unwrap().jobs, "{}", policy.name);
        }
    }

    #[test]
    fn cutting_the_trace_changes_no_earlier_decision(seed: u64, share in 0.05..1.0) {
        let (trace, rules) = random_trace(seed);
        let (whole, time) = (trace.workload(&trace.whole()), 1 + (trace.span() as f64 * share) as i64);
        // The catalog of the cut trace lacks the users and the AUs that first appear later.
        let (known, mut catalog) = (trace.window(0, time, None).counted, Catalog { capacity: 16, ..Catalog::default() });
        let all = &trace.catalog.aus;
        for au in all.all().filter(|&au| all.is_defined(au)) {
            let (cut_au, parent) = (catalog.aus.intern(all.name(au)), all.parent(au).map(|parent| catalog.aus.intern(all.name(parent))));
            catalog.aus.define(cut_au, parent, trace.catalog.quota(au));
        }
        let renamed = |job: &Request| Request { au: catalog.aus.intern(all.name(job.au)), user: catalog.users.intern(trace.catalog.users.get(job.user)), ..*job };
        let requests: Vec<Request> = trace.requests[known.clone()].iter().map(renamed).collect();
        let cut = Workload { catalog: &Arc::new(catalog), requests: &requests, runtimes: &trace.runtimes[known], ..whole };
        for policy in &*EVERY_POLICY {
            let [whole, cut] = [whole, cut].map(|workload| decisions_before(&Replay::new(workload, policy, rules).run().unwrap(), time));
            prop_assert_eq!(whole, cut, "{}", name(policy));
        }
    }

    #[test]
    fn the_run_time_of_an_unfinished_job_changes_no_earlier_decision(seed: u64, share in 0.1..1.0, extra in 1..100_000i64) {
        let (trace, rules) = random_trace(seed);
        let (workload, time) = (trace.workload(&trace.whole()), (trace.span() as f64 * share) as i64);
        for policy in &*EVERY_POLICY {
            let before = Replay::new(workload, policy, rules).run().unwrap();
            let changed = |job: usize| match before.jobs[job].finish - time {
                left if left <= 0 => trace.runtimes[job],
                _ if job.is_multiple_of(2) => trace.runtimes[job] + extra,
                // The job gets shorter, but still has a millisecond to run at `time`.
                left if before.jobs[job].yields == 0 => (workload.run_time(job) - left + 1).max(1),
                _ => trace.runtimes[job],
            };
            let runtimes: Vec<i64> = (0..trace.runtimes.len()).map(changed).collect();
            let after = Replay::new(Workload { runtimes: &runtimes, ..workload }, policy, rules).run().unwrap();
            prop_assert_eq!(decisions_before(&before, time), decisions_before(&after, time), "{}", name(policy));
        }
    }
}

#[test]
fn a_rankers_failure_ends_the_replay_with_its_error() {
    struct Failing;
    impl Ranker for Failing {
        fn score(&mut self, jobs: &[Handle], _: &State, _: &mut [f64]) -> Result<()> {
            Err(Error::Unsuitable(format!(
                "cannot score {} jobs",
                jobs.len()
            )))
        }
    }
    let setup = crate::testing::setup(
        "submit,runtime,tokens\n0,5,1\n0,5,1\n0,5,1\n",
        "--capacity 1",
    )
    .unwrap();
    for admission in Admission::ALL.map(Some) {
        let policy = Policy {
            admission,
            ..policy("fcfs")
        };
        let outcome = setup.replay(&policy).run_with(With(
            Failing,
            policy
                .policy_parts(&setup.trace.catalog, setup.rules)
                .unwrap(),
        ));
        assert_eq!(
            outcome.unwrap_err().to_string(),
            "cannot score 3 jobs",
            "the queue is scored in one batch"
        );
    }
}

#[test]
fn an_engine_can_go_to_another_thread() {
    fn forks<T: Clone + Send + 'static>() {}
    forks::<Sim<Rounds>>();
}
