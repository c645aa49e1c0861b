//! Tests the service under every policy, on random workloads. `tests/ares/serving.rs` tests the
//! command itself.

use std::collections::BTreeMap;

use proptest::prelude::*;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{Deployment, ServeSettings, Service};
use crate::core::engine::{Change, Job, Ranked, Sink, State};
use crate::core::policy::{Policy, Rules};
use crate::core::replay::Replay;
use crate::core::workload::time::{Millis, seconds};
use crate::core::workload::{AuTree, Catalog, NO_LIMIT, Request, Trace};
use crate::studies::replay::tests::properties::{EVERY_POLICY, name, random_trace};
use crate::testing::{policy, seeded};

/// A caller's clock can start anywhere.
const ORIGIN: Millis = 1_700_000_000_123;

struct Caller<'c> {
    service: Service,
    trace: &'c Trace,
    policy: &'c Policy,
    rules: Rules,
    random: ChaCha8Rng,
    now: Millis,
}

/// Starts a service that knows the quota tree, but no users and no AUs outside that tree.
fn started(trace: &Trace, policy: &Policy, rules: Rules) -> Service {
    let (all, mut aus) = (&trace.catalog.aus, AuTree::default());
    for au in all.all().filter(|&au| all.is_defined(au)) {
        let copy = aus.intern(all.name(au));
        let parent = all.parent(au).map(|parent| aus.intern(all.name(parent)));
        aus.define(copy, parent, trace.catalog.quota(au));
    }
    let catalog = Catalog {
        capacity: trace.catalog.capacity,
        aus,
        ..Catalog::default()
    };
    let deployment = Deployment {
        policy: policy.clone(),
        rules,
        catalog,
        fingerprint: String::new(),
        warnings: Vec::new(),
    };
    Service::start(deployment, &ServeSettings::default()).unwrap()
}

fn ids(list: &Value) -> Vec<usize> {
    let id = |entry: &Value| entry.get("id").unwrap_or(entry).as_u64().unwrap() as usize;
    list.as_array().unwrap().iter().map(id).collect()
}

impl<'c> Caller<'c> {
    fn new(trace: &'c Trace, policy: &'c Policy, rules: Rules, seed: u64) -> Self {
        let (service, random) = (
            started(trace, policy, rules),
            ChaCha8Rng::seed_from_u64(seed),
        );
        Self {
            service,
            trace,
            policy,
            rules,
            random,
            now: 0,
        }
    }

    /// Advances the clock. At random times, the service is first replaced by one restored from its
    /// checkpoint.
    fn advance_to(&mut self, time: Millis) {
        if time > self.now && self.random.random_bool(0.02) {
            let checkpoint = self.service.checkpoint().unwrap();
            self.service = started(self.trace, self.policy, self.rules);
            self.service.restore(checkpoint.read().unwrap()).unwrap();
        }
        self.now = time;
    }

    fn send(&mut self, mut message: Value) -> Value {
        message["time_s"] = seconds(ORIGIN + self.now).into();
        let reply = self
            .service
            .reply_to(message.to_string().as_bytes())
            .unwrap();
        assert!(!reply.contains("error"), "{message}: {reply}");
        serde_json::from_str(&reply).unwrap()
    }

    fn report(&mut self, event: &str, job: usize) {
        self.send(json!({"event": event, "id": job}));
    }

    fn submit(&mut self, id: usize, job: &Request) {
        let catalog = &self.trace.catalog;
        self.send(json!({
            "event": "submit", "id": id, "tokens": job.tokens, "sla": job.sla,
            "au": catalog.aus.name(job.au), "user": catalog.users.get(job.user),
            "x": job.x.value(), "y": job.y.value(),
            "may_yield_others": job.may_yield_others, "may_be_yielded": job.may_be_yielded,
            "estimate_s": seconds(job.estimate),
            "limit_s": (job.limit != NO_LIMIT).then(|| seconds(job.limit)),
        }));
    }

    /// Returns the jobs to yield and the jobs to start.
    fn decide(&mut self, between_rounds: bool) -> [Vec<usize>; 2] {
        let reply = self.send(json!({"ask": "decide", "between_rounds": between_rounds}));
        [ids(&reply["yield"]), ids(&reply["start"])]
    }

    fn rank(&mut self) -> Vec<usize> {
        ids(&self.send(json!({"ask": "rank"}))["order"])
    }
}

/// What happened at one instant of a replay.
#[derive(Default)]
struct Instant {
    ends: Vec<usize>,
    arrivals: Vec<usize>,
    yields: Vec<usize>,
    starts: Vec<usize>,
    ranking: Vec<usize>,
}

#[derive(Default)]
struct Instants(BTreeMap<Millis, Instant>);

impl Sink for Instants {
    fn changed(&mut self, change: Change, job: &Job, now: Millis) {
        let instant = self.0.entry(now).or_default();
        match change {
            Change::Submitted => &mut instant.arrivals,
            Change::Started => &mut instant.starts,
            Change::Yielded { .. } => &mut instant.yields,
            _ => &mut instant.ends,
        }
        .push(job.id.index());
    }

    fn wants_reasons(&mut self, _: Millis, _: usize) -> bool {
        true
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let ranking = queue
            .iter()
            .map(|ranked| state.job(ranked.handle).id.index());
        self.0.entry(state.now()).or_default().ranking = ranking.collect();
    }
}

fn sorted(mut jobs: Vec<usize>) -> Vec<usize> {
    jobs.sort_unstable();
    jobs
}

/// Queries the service at every round, including those that the replay skips, and checks each
/// answer.
fn follow_replay(trace: &Trace, policy: &Policy, rules: Rules, seed: u64) {
    let mut instants = Instants::default();
    Replay::new(trace.workload(&trace.whole()), policy, rules)
        .watch(&mut instants)
        .unwrap();
    let last = *instants.0.keys().last().unwrap();
    for round in (0..last)
        .step_by(rules.round.max(1) as usize)
        .take_while(|_| rules.round > 0)
    {
        instants.0.entry(round).or_default();
    }

    let mut caller = Caller::new(trace, policy, rules, seed);
    for (time, mut instant) in instants.0 {
        caller.advance_to(time);
        instant.ends.shuffle(&mut caller.random);
        let (early, late) = instant.ends.split_at(instant.ends.len() / 2);
        early.iter().for_each(|&job| caller.report("finish", job));
        instant
            .arrivals
            .iter()
            .for_each(|&job| caller.submit(job, &trace.requests[job]));
        late.iter().for_each(|&job| caller.report("finish", job));

        let is_round = rules.round == 0 || time % rules.round == 0;
        if caller.random.random_bool(0.1) {
            let ranking = caller.rank();
            assert!(
                ranking.starts_with(&instant.ranking),
                "{} at {time}",
                name(policy)
            );
        }
        if is_round || policy.fills {
            let [yields, starts] = caller.decide(!is_round);
            if caller.random.random_bool(0.05) {
                caller.rank();
                assert_eq!(caller.decide(!is_round), [yields.clone(), starts.clone()]);
            }
            yields.iter().for_each(|&job| caller.report("yield", job));
            starts.iter().for_each(|&job| caller.report("start", job));
            assert_eq!(
                [yields, sorted(starts)],
                [instant.yields, sorted(instant.starts)],
                "{} at {time}",
                name(policy)
            );
        }
    }
}

/// Acts at random regardless of the advice, and checks that all advice could have been followed.
fn disobey(trace: &Trace, policy: &Policy, rules: Rules, seed: u64) {
    let mut caller = Caller::new(trace, policy, rules, seed);
    let (mut is_running, mut capacity) = (BTreeMap::<usize, bool>::new(), trace.catalog.capacity);
    let tokens = |job: &usize| i64::from(trace.requests[*job].tokens);
    let mut arrivals = trace.requests.iter().enumerate();
    for _ in 0..3 * trace.requests.len() {
        let gap = [0, 1, 7000, 900_000][caller.random.random_range(0..4)];
        caller.advance_to(caller.now + gap);
        let some_job = is_running
            .iter()
            .map(|(&job, &runs)| (job, runs))
            .choose(&mut caller.random);
        match (caller.random.random_range(0..20), some_job) {
            (0, _) => {
                capacity = caller.random.random_range(0..24);
                caller.send(json!({"event": "capacity", "tokens": capacity}));
            }
            (1, _) => {
                let waiting = is_running.keys().copied().filter(|job| !is_running[job]);
                assert_eq!(
                    sorted(caller.rank()),
                    Vec::from_iter(waiting),
                    "{}",
                    name(policy)
                );
            }
            (2 | 3, Some((job, runs))) => {
                caller.report(if runs { "yield" } else { "start" }, job);
                is_running.insert(job, !runs);
            }
            (choice @ 4..=8, Some((job, runs))) if runs || choice == 4 => {
                caller.report(if choice == 4 { "cancel" } else { "finish" }, job);
                is_running.remove(&job);
            }
            (choice @ 9..=13, _) => {
                let [yields, starts] = caller.decide(choice == 9);
                assert!(
                    yields.iter().all(|job| is_running[job])
                        && starts.iter().all(|job| !is_running[job])
                );
                let staying = is_running
                    .keys()
                    .filter(|job| is_running[*job] && !yields.contains(job));
                let used: i64 = staying.chain(&starts).map(tokens).sum();
                assert!(
                    starts.is_empty() || used <= capacity.into(),
                    "{}",
                    name(policy)
                );
                let steps = yields
                    .iter()
                    .map(|&job| ("yield", job))
                    .chain(starts.iter().map(|&job| ("start", job)));
                for (event, job) in steps {
                    if caller.random.random_bool(0.7) {
                        caller.report(event, job);
                        is_running.insert(job, event == "start");
                    }
                }
            }
            _ => {
                if let Some((id, job)) = arrivals.next() {
                    caller.submit(id, job);
                    is_running.insert(id, false);
                }
            }
        }
    }
}

/// A random trace whose clock starts with its first job, as that of a file does.
fn trace_from_zero(seed: u64) -> (Trace, Rules) {
    let (mut trace, rules) = random_trace(seed);
    let first = trace.requests[0].submit;
    trace
        .requests
        .iter_mut()
        .for_each(|job| job.submit -= first);
    (trace, rules)
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_caller_that_follows_the_advice_gets_the_schedule_of_a_replay(seed: u64) {
        let (trace, rules) = trace_from_zero(seed);
        for (policy, number) in EVERY_POLICY.iter().zip(0..) {
            follow_replay(&trace, policy, rules, seed ^ number);
        }
    }

    #[test]
    fn a_caller_that_goes_its_own_way_gets_advice_that_it_could_follow(seed: u64) {
        let (trace, rules) = trace_from_zero(seed);
        for (policy, number) in EVERY_POLICY.iter().zip(0..) {
            disobey(&trace, policy, rules, seed ^ number);
        }
    }
}

#[test]
fn any_job_of_a_long_queue_can_leave_it() {
    let (trace, rules) = trace_from_zero(3);
    let policy = policy("sjf:guard=100d");
    let mut caller = Caller::new(&trace, &policy, rules, 0);
    for id in 0..600 {
        let estimate = 600_000 - id as Millis;
        caller.submit(
            id,
            &Request {
                tokens: 16,
                estimate,
                ..Request::default()
            },
        );
    }
    for shortest in (0..600).rev().step_by(2) {
        assert_eq!(caller.decide(false)[1], [shortest]);
        caller.report("cancel", shortest - 1);
        caller.report("cancel", shortest);
    }
    assert_eq!(caller.rank(), Vec::<usize>::new());
}

#[test]
fn a_plan_that_has_nothing_to_decide_keeps_no_record_of_every_job() {
    let ((trace, rules), policy) = (trace_from_zero(3), policy("plan"));
    let mut caller = Caller::new(&trace, &policy, Rules { round: 0, ..rules }, 0);
    let mut sizes = Vec::new();
    for id in 0..=4096 {
        caller.submit(id, &Request::default());
        caller.report("start", id);
        caller.now += 1000;
        caller.report("finish", id);
        if [1024, 4096].contains(&id) {
            sizes.push(caller.service.checkpoint().unwrap().text().len());
        }
    }
    assert!(sizes[1] < sizes[0] * 11 / 10, "{sizes:?}");
}

#[test]
fn the_state_does_not_grow_with_the_history() {
    let (trace, rules) = trace_from_zero(3);
    let policy = policy("sjf:estimates=history");
    let mut caller = Caller::new(&trace, &policy, rules, 0);
    let mut sizes = Vec::new();
    for id in 0..=67_000 {
        caller.now += 1000;
        // Every job is of a different kind.
        caller
            .send(json!({"event": "submit", "id": id, "tokens": 1, "name": id, "estimate_s": id}));
        caller.report("start", id);
        caller.report("finish", id);
        if [32_000, 67_000].contains(&id) {
            sizes.push(caller.service.checkpoint().unwrap().text().len());
        }
    }
    assert!(sizes[1] < sizes[0], "{sizes:?}");
}
