//! Tests the properties that must hold for every policy on random sites.

use proptest::prelude::*;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::sites::TestSite;
use crate::core::engine::Sim;
use crate::core::policy::Controller;
use crate::core::replay::{Replay, Schedule};
use crate::core::workload::Workload;
use crate::studies::replay::Replays;
use crate::testing::seeded;

const POLICIES: [&str; 13] = [
    "slurm",
    "plan",
    "slurm:site=mock_run/express.toml",
    "slurm+easy",
    "slurm+conservative",
    "fcfs+strict",
    "sjf+first-fit",
    "wfp3:guard=10m",
    "fairshare",
    "capacity+easy:maximum-capacity=90",
    "sjf+easy:estimates=history",
    "tests/fixtures/forest-v1.ares",
    "tests/fixtures/tuned-v1.ares+conservative",
];

/// A random overloaded site that has every kind of node, job, limit and event at once.
fn random_site(seed: u64) -> Replays {
    with_tasks_numbered_by(1, seed)
}

fn with_tasks_numbered_by(step: usize, seed: u64) -> Replays {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut any = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
    let conf = format!(
        "PriorityType=priority/multifactor; PriorityWeightAge=1000; PriorityWeightFairshare=1000; \
         PriorityWeightJobSize=500; PriorityMaxAge=30; SchedulerParameters={}; \
         PreemptType=preempt/{}; PreemptMode={}; NodeName=n[1-4] RealMemory=4000 Features=x; \
         NodeName=g[1-2] CPUs=8 RealMemory=9000 Gres=gpu:2 Weight=5; PartitionName=p Nodes=ALL \
         GraceTime={}; PartitionName=hi Nodes=n[3-4],g1 PriorityTier=2 {}",
        any(&[
            "bf_continue",
            "assoc_limit_stop",
            "bf_max_job_user=2,bf_window=20",
            "default_queue_depth=2,bf_min_age_reserve=200",
            "bf_interval=-1",
            "bf_max_job_array_resv=2,bf_max_job_test=7",
            "partition_job_depth=3,bf_max_job_part=5",
        ]),
        any(&["none", "partition_prio", "qos"]),
        any(&["REQUEUE", "CANCEL"]),
        any(&["0", "45"]),
        any(&["", "LLN=YES", "OverSubscribe=EXCLUSIVE", "QOS=high"]),
    );
    let qos = format!(
        "Name|Priority|Preempt|MaxJobsPU|GrpTRES|GrpTRESRunMins|MaxJobsAccruePU; normal|0||{}; \
         high|9|normal||{}||",
        any(&["|||", "3|||2", "|node=4||", "||cpu=400|"]),
        any(&["", "cpu=12", "gres/gpu=2"])
    );
    let assoc = format!(
        "Account|User|ParentName|Share|GrpTRES|MaxJobs; root|||1||; lab||root|1|{}",
        any(&["|", "cpu=20|", "mem=16G|4"])
    );
    let (mut submit, mut jobs) = (0, Vec::new());
    for job in 0..random.random_range(5..90) {
        submit += random.random_range(0..4) * 15;
        let (limit, share) = (random.random_range(1..15), random.random_range(0.0..1.1));
        let (start, ran) = (
            submit + random.random_range(0..300),
            (f64::from(limit * 60) * share) as i32,
        );
        let mut any = |choices: &[&'static str]| *choices.choose(&mut random).unwrap();
        let size = any(&["1x1", "1x1", "1x2", "1x3", "1x4", "2x2", "2x4", "3x3"]);
        let cells = [
            any(&["User=ann", "User=bo", "User=cy"]),
            any(&["Partition=p", "Partition=p", "Partition=hi"]),
            any(&["QOS=normal", "QOS=normal", "QOS=high"]),
            any(&[
                "+mem=100M",
                "+mem=3500M",
                "+mem=7G",
                "+gres/gpu=1",
                "Constraints=x",
                "Reservation=class",
                "NodeList=n3",
            ]),
        ];
        let end = match any(&["ended", "ended", "ended", "ended", "cancelled", "running"]) {
            "cancelled" => format!("Start=None End=@{start} ElapsedRaw=0 State=CANCELLED"),
            "running" if job % 3 == 0 => {
                format!("Start=@{start} End=Unknown ElapsedRaw={ran} State=RUNNING")
            }
            _ => format!("Start=@{start} End=@{} ElapsedRaw={ran}", start + ran),
        };
        let ids = match any(&[
            "plain", "plain", "plain", "plain", "plain", "array", "parts",
        ]) {
            "array" => (0..3 + job % 7)
                .map(|task| format!("{job}_{}", task * step))
                .collect(),
            "parts" => vec![format!("{job}+0"), format!("{job}+1")],
            _ => vec![job.to_string()],
        };
        let cancelled = format!("Start=None End=@{start} ElapsedRaw=0 State=CANCELLED");
        for (task, id) in ids.iter().enumerate() {
            let end = if task > 1 && (job + task) % 5 == 0 {
                &cancelled
            } else {
                &end
            };
            jobs.push(format!(
                "{id} {submit} {size} {limit} {} {end}",
                cells.join(" ")
            ));
        }
    }
    let site = TestSite::new(&conf)
        .jobs(&jobs.join("; "))
        .with("qos.txt", &qos)
        .with("assoc.txt", &assoc);
    let site = site.with(
        "events.txt",
        "NodeName|TimeStart|TimeEnd|State; n2|@200|@900|DRAIN; g1|@700|Unknown|DOWN",
    );
    let site = site.with(
        "reservations.txt",
        "Name|TimeStart|TimeEnd|NodeName|Flags; class|@400|@1500|n[3-4]|; \
         m|@2400|@2700|n[1-4],g[1-2]|MAINT",
    );
    site.load(["", "--from 30%"][random.random_range(0..2)], &POLICIES)
        .unwrap()
}

/// Each start before `time`, with its nodes.
fn starts_before(schedule: &Schedule, time: i64) -> Vec<(u32, i64, Vec<u32>)> {
    let stints = schedule.stints.iter().filter(|stint| stint.from < time);
    stints
        .map(|stint| {
            (
                stint.job.0,
                stint.from,
                schedule.shares[stint.shares.clone()]
                    .iter()
                    .map(|share| share.node)
                    .collect(),
            )
        })
        .collect()
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn every_schedule_and_every_reason_passes_the_independent_check(seed: u64) {
        let replays = random_site(seed);
        let runs = replays.run().unwrap();
        prop_assert_eq!(replays.check(&runs).map_err(|error| error.to_string()), Ok(()));
        let rejected = |policy: usize| runs[policy].metrics.rejected;
        prop_assert!((1..8).all(|policy| rejected(policy) == rejected(0)), "only a limit rejects a job, whatever the order");
    }

    #[test]
fn the_shortcuts_of_the_passes_change_no_schedule(seed: u64) {
    let replays = random_site(seed);
    let mut workload = Workload { warmup: 0, opens: None, handover: None, ..replays.setup.workload() }; let site = workload.catalog.site.clone().unwrap();
    for policy in &replays.policies {
        let replay = Replay::new(workload, policy, replays.setup.rules); let policy_parts = policy.policy_parts(workload.catalog, replay.rules).unwrap();
        let plain = Controller::new(policy, replay.admission(), site.clone(), site.calendar.clone(), policy_parts).without_shortcuts();
        let mut recorder = replay.recorder();
        Sim::new(replay.empty_state(), plain).run_to_end(&mut workload, &mut recorder).unwrap();
        prop_assert_eq!(starts_before(&recorder.finish(), i64::MAX), starts_before(&replay.run().unwrap(), i64::MAX), "{}", policy.name);
    }
}

/// Only tasks with consecutive numbers are bundled, so numbering them with gaps turns bundling off.
#[test]
fn bundles_of_tasks_change_no_schedule(seed: u64) {
    let [bundled, plain] = [1, 2].map(|step| with_tasks_numbered_by(step, seed).run().unwrap());
    for (bundled, plain) in bundled.iter().zip(&plain) {
        prop_assert_eq!(starts_before(&bundled.schedule, i64::MAX), starts_before(&plain.schedule, i64::MAX), "{}", bundled.policy);
    }
}

#[test] fn a_later_window_takes_over_a_valid_state(seed: u64, share in 0.1..0.9) {
        let mut replays = random_site(seed);
        let trace = &replays.setup.trace;
        replays.setup.window = trace.window((trace.span() as f64 * share) as i64, i64::MAX, None);
        let runs = replays.run().unwrap();
        prop_assert_eq!(replays.check(&runs).map_err(|error| error.to_string()), Ok(()));
    }

    #[test]
    fn forking_and_cutting_the_trace_change_no_earlier_decision(seed: u64, share in 0.05..1.0) {
        let replays = random_site(seed);
        let mut workload = replays.setup.workload();
        let time = workload.origin() + 1 + (workload.span() as f64 * share) as i64;
        let known = workload.requests.partition_point(|job| job.submit < time);
        let cut = Workload { requests: &workload.requests[..known], runtimes: &workload.runtimes[..known], ..workload };
        for policy in &replays.policies {
            let replay = replays.setup.replay(policy);
            let (whole, mut recorder) = (replay.run().unwrap(), replay.recorder());
            let mut sim = replay.start(&mut recorder).unwrap();
            sim.run_until(time, &mut workload, &mut recorder).unwrap();
            sim.clone().run_to_end(&mut workload, &mut recorder).unwrap();
            prop_assert_eq!(starts_before(&recorder.finish(), i64::MAX), starts_before(&whole, i64::MAX), "{}", policy.name);
            let cut = Replay::new(cut, policy, replay.rules).run().unwrap();
            prop_assert_eq!(starts_before(&cut, time), starts_before(&whole, time), "{}", policy.name);
        }
    }
}
