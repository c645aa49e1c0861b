//! Tests small schedules whose answers are known. Times are in seconds, and there is a round at
//! every event.

use crate::core::engine::{JobId, Reason};
use crate::core::replay::Fate;
use crate::core::replay::check::check;
use crate::core::replay::reason_check::{ReasonCheck, check_reasons};
use crate::studies::replay::explain::{Phase, explain, timelines};
use crate::studies::replay::forecast::forecast;
use crate::studies::replay::{Run, Setup};
use crate::testing::{policy, setup};

/// Jobs are `TOKENSxSECONDS@SUBMIT`, followed by any of `x=N`, `limit=S`, `est=S`, `user=U` and
/// `yieldable`.
fn cluster(capacity: u32, jobs: &[&str], options: &str) -> Setup {
    let row = |job: &&str| {
        let value = |key: &str| {
            job.split(' ')
                .find_map(|word| word.strip_prefix(key))
                .unwrap_or_default()
                .to_owned()
        };
        let shape = job.split(' ').next().unwrap().replace(['x', '@'], ",");
        format!(
            "{shape},{},{},{},{},1,{}\n",
            value("x="),
            value("limit="),
            value("est="),
            value("user="),
            job.contains("yieldable")
        )
    };
    let header = "tokens,run_time,submit,x,limit,estimate,user,may_yield_others,may_be_yielded\n";
    setup(
        header.to_owned() + &jobs.iter().map(row).collect::<String>(),
        &format!("--capacity {capacity} {options}"),
    )
    .unwrap()
}

fn run(setup: &Setup, text: &str) -> Run {
    let run = Run::of(&setup.replay(&policy(text))).unwrap();
    check(&setup.workload(), &run.schedule, &policy(text), setup.rules).unwrap();
    assert_eq!(
        check_reasons(&setup.replay(&policy(text)), &run.schedule).unwrap(),
        None
    );
    run
}

fn starts(capacity: u32, text: &str, jobs: &[&str]) -> Vec<i64> {
    run(&cluster(capacity, jobs, ""), text)
        .schedule
        .jobs
        .iter()
        .map(|record| record.first_start / 1000)
        .collect()
}

fn yields(capacity: u32, options: &str, jobs: &[&str]) -> Vec<u32> {
    run(&cluster(capacity, jobs, options), "quota+first-fit")
        .schedule
        .jobs
        .iter()
        .map(|record| record.yields)
        .collect()
}

#[test]
fn a_job_that_arrives_as_another_ends_is_ranked_in_that_round() {
    assert_eq!(
        starts(
            4,
            "quota+first-fit",
            &["4x10@0", "4x10@5 x=2", "4x10@10 x=0"]
        ),
        [0, 20, 10]
    );
}

#[test]
fn back_to_back_jobs_never_count_as_running_together() {
    let metrics = run(&cluster(4, &["4x10@0", "4x10@0"], ""), "quota+first-fit").metrics;
    assert_eq!(
        (
            metrics.peak_tokens,
            metrics.utilization,
            metrics.makespan_min
        ),
        (4, Some(1.0), 20.0 / 60.0)
    );
}

#[test]
fn a_job_wider_than_the_cluster_leaves_no_metrics() {
    let setup = cluster(4, &["8x10@0"], "");
    let metrics = run(&setup, "quota+first-fit").metrics;
    assert_eq!(
        (
            setup.read.skipped["wider_than_cluster"],
            metrics.delay_min,
            metrics.utilization
        ),
        (1, None, None)
    );
}

#[test]
fn a_limit_kills_only_a_job_that_would_run_past_it() {
    let records = run(
        &cluster(2, &["1x4@0 limit=3", "1x3@0 limit=3"], ""),
        "quota+first-fit",
    )
    .schedule
    .jobs;
    assert_eq!(
        records
            .iter()
            .map(|record| (record.finish, record.fate))
            .collect::<Vec<_>>(),
        [(3000, Fate::TimedOut), (3000, Fate::Completed)]
    );
}

#[test]
fn only_a_strictly_worse_x_yields_and_only_as_much_as_is_needed() {
    assert_eq!(
        yields(
            2,
            "",
            &[
                "1x10@0 x=1 yieldable",
                "1x10@0 x=1 yieldable",
                "1x10@1 x=1 yieldable",
                "1x10@1 x=1 yieldable"
            ]
        ),
        [0; 4]
    );
    assert_eq!(
        yields(4, "", &["2x10@0 x=2", "2x10@0 x=2 yieldable", "4x10@1 x=0"]),
        [0; 3]
    );
    assert_eq!(
        yields(
            4,
            "",
            &["1x10@0 x=3 yieldable", "3x10@0 x=2 yieldable", "3x10@1 x=0"]
        ),
        [0, 1, 0]
    );
    assert_eq!(
        yields(
            2,
            "--yield-limit 1",
            &["1x10@0 yieldable", "1x10@0 yieldable", "2x10@1 x=0"]
        ),
        [0; 3]
    );
}

#[test]
fn filling_starts_jobs_between_rounds_but_only_a_round_makes_one_yield() {
    let setup = cluster(
        2,
        &[
            "1x25@0 x=2",
            "1x500@10 x=2 yieldable",
            "1x100@20 x=2",
            "1x10@30 x=0",
        ],
        "--round 60s",
    );
    let starts = |policy: &str| {
        Vec::from_iter(
            run(&setup, policy)
                .schedule
                .jobs
                .iter()
                .map(|job| job.first_start / 1000),
        )
    };
    assert_eq!(starts("quota+first-fit"), [0, 60, 120, 60]);
    assert_eq!(starts("quota+first-fit:fill=yes"), [0, 10, 25, 60]);

    // The job that yielded resumes as soon as the important one has ended.
    let filled = run(&setup, "quota+first-fit:fill=yes").schedule;
    assert_eq!(
        (filled.pauses[0].from, filled.pauses[0].until),
        (60_000, 70_000)
    );
    let without_filling = check(
        &setup.workload(),
        &filled,
        &policy("quota+first-fit"),
        setup.rules,
    );
    assert!(
        without_filling
            .unwrap_err()
            .contains("starts between rounds")
    );
}

#[test]
fn each_yield_costs_its_job_time_that_counts_as_delay_and_not_against_its_limit() {
    // The second yield comes while the job still pays for the first.
    let jobs = [
        "1x100@0 x=2 limit=100 yieldable",
        "1x10@50 x=0",
        "1x10@65 x=0",
    ];
    let setup = cluster(1, &jobs, "--round 0 --yield-cost 30s");
    let Run {
        schedule, metrics, ..
    } = run(&setup, "quota+first-fit");
    assert_eq!(
        (schedule.jobs[0].yields, schedule.jobs[0].finish),
        (2, 180_000)
    );
    assert_eq!(schedule.delay(&setup.workload(), 0), Some(80_000));
    assert_eq!((metrics.timed_out, metrics.utilization), (0, Some(1.0)));

    let stretches = explain(&setup.replay(&policy("quota+first-fit")), 0, None)
        .unwrap()
        .stretches;
    let restarts = stretches
        .iter()
        .filter(|stretch| stretch.phase == Phase::Restarting);
    assert_eq!(
        Vec::from_iter(restarts.map(|stretch| (stretch.from, stretch.until))),
        [(60_000, 65_000), (75_000, 130_000)]
    );
}

#[test]
fn fair_share_puts_the_idle_user_first() {
    for order in ["fairshare", "fairshare:algorithm=classic", "multifactor"] {
        assert_eq!(
            starts(
                1,
                order,
                &["1x600@0 user=a", "1x10@590 user=a", "1x10@590 user=b"]
            ),
            [0, 610, 600],
            "{order}"
        );
    }
}

#[test]
fn each_admission_rule_lets_other_jobs_past_a_blocked_one() {
    // The last job delays only the second reservation; the one before it would delay the first.
    let jobs = [
        "3x10@0 limit=10",
        "3x10@1 limit=10",
        "4x10@2 limit=10",
        "1x30@3 limit=30",
    ];
    assert_eq!(starts(4, "fcfs+strict", &jobs), [0, 10, 20, 30]);
    assert_eq!(starts(4, "fcfs+easy", &jobs), [0, 10, 33, 3]);
    assert_eq!(starts(4, "fcfs+conservative", &jobs), [0, 10, 20, 30]);
    let short = ["3x10@0 limit=10", "4x10@1 limit=10", "1x5@2 limit=5"];
    assert_eq!(starts(4, "fcfs+conservative", &short), [0, 10, 2]);
    assert_eq!(starts(4, "fcfs+conservative:depth=1", &short), [0, 10, 20]);
}

#[test]
fn an_outrun_estimate_doubles() {
    // At 25 the first job is expected to end at 40, so 15 s fit before the reservation and 16 s do
    // not.
    assert_eq!(
        starts(
            2,
            "fcfs+easy",
            &["1x100@0 est=10", "2x1@1", "1x1@25 est=15"]
        )[2],
        25
    );
    assert_eq!(
        starts(
            2,
            "fcfs+easy",
            &["1x100@0 est=10", "2x1@1", "1x1@25 est=16"]
        )[2],
        101
    );
}

#[test]
fn aging_lifts_a_job_one_step_for_each_period() {
    let jobs = ["1x100@0", "1x10@1 x=3", "1x10@99 x=1"];
    assert_eq!(starts(1, "priority:aging=60s", &jobs), [0, 110, 100]);
    assert_eq!(starts(1, "priority:aging=30s", &jobs), [0, 100, 110]);
}

#[test]
fn the_guard_gets_a_wide_job_past_an_endless_stream_of_small_ones() {
    let stream: Vec<String> = (0..400)
        .map(|second| format!("1x3@{second} est=1"))
        .collect();
    let jobs: Vec<&str> = stream[..3]
        .iter()
        .map(String::as_str)
        .chain(["4x10@2"])
        .chain(stream[3..].iter().map(String::as_str))
        .collect();
    assert_eq!(starts(4, "sjf+first-fit", &jobs)[3], 402);
    assert_eq!(starts(4, "sjf+first-fit:guard=60s", &jobs)[3], 65);
}

#[test]
fn warm_up_jobs_take_tokens_but_count_in_no_metric() {
    let setup = cluster(1, &["1x100@0", "1x10@40"], "--from 30s --warmup 1m");
    let metrics = run(&setup, "fcfs").metrics;
    assert_eq!(
        (
            metrics.delay_min.map(|delay| (delay.jobs, delay.mean)),
            metrics.makespan_min
        ),
        (Some((1, 1.0)), 70.0 / 60.0)
    );
}

#[test]
fn a_timeline_names_each_reason_in_turn() {
    let phases = |setup: &Setup, text: &str, job: usize| {
        let stretches = timelines(
            &setup.replay(&policy(text)),
            &run(setup, text).schedule,
            &[job],
            u64::MAX,
        )
        .unwrap()
        .concat();
        let reason = |phase: Phase| {
            if let Phase::PassedOver(passed) = phase {
                Ok(passed.reason)
            } else {
                Err(phase)
            }
        };
        stretches
            .into_iter()
            .map(|stretch| (stretch.from / 1000, reason(stretch.phase)))
            .collect::<Vec<_>>()
    };
    let backfill = cluster(
        4,
        &["3x10@0 limit=10", "4x10@1 limit=10", "1x30@2 limit=30"],
        "",
    );
    let expected = [
        (
            2,
            Ok(Reason::Reservation {
                job: JobId(1),
                at: 10_000,
            }),
        ),
        (10, Ok(Reason::TooFewTokens { free: 0 })),
        (20, Err(Phase::Running)),
    ];
    assert_eq!(phases(&backfill, "fcfs+easy", 2), expected);
    let rounds = cluster(
        1,
        &["1x1@0", "1x15@5 yieldable", "1x5@12 x=0"],
        "--round 10s",
    );
    let expected = [
        (5, Err(Phase::AwaitingRound)),
        (10, Err(Phase::Running)),
        (20, Err(Phase::Yielded(JobId(2)))),
        (30, Err(Phase::Running)),
    ];
    assert_eq!(phases(&rounds, "quota+first-fit", 1), expected);
}

#[test]
fn a_forecast_knows_neither_true_run_times_nor_later_arrivals() {
    let (setup, quota) = (
        cluster(1, &["1x40@0 limit=100", "1x10@1 x=2", "1x25@20 x=0"], ""),
        policy("quota"),
    );
    let found = forecast(
        &setup.replay(&quota),
        &run(&setup, "quota").schedule,
        1,
        5000,
    )
    .unwrap();
    assert_eq!(
        (
            found.start,
            found.with_true_run_times,
            found.ended_early,
            found.overtaken_by
        ),
        (Some(100_000), Some(40_000), vec![0], vec![2])
    );
}

#[test]
fn the_check_finds_each_kind_of_broken_schedule() {
    let setup = cluster(1, &["1x10@0 x=1 yieldable", "1x5@2 x=0", "1x5@3 x=2"], "");
    let sound = run(&setup, "quota+first-fit").schedule;
    let fault = |damage: fn(&mut crate::core::replay::Schedule)| {
        let mut schedule = sound.clone();
        damage(&mut schedule);
        check(
            &setup.workload(),
            &schedule,
            &policy("quota+first-fit"),
            setup.rules,
        )
        .unwrap_err()
    };
    assert!(fault(|schedule| _ = schedule.jobs.pop()).contains("accounted"));
    assert!(fault(|schedule| schedule.jobs[2].finish += 1).contains("run time"));
    assert!(
        fault(|schedule| (schedule.jobs[2].first_start, schedule.jobs[2].finish) = (0, 5000))
            .contains("before its submission")
    );
    assert!(
        fault(|schedule| (schedule.jobs[2].first_start, schedule.jobs[2].finish) = (3000, 8000))
            .contains("tokens are in use")
    );
    assert!(fault(|schedule| schedule.pauses[0].claimant = JobId(2)).contains("X rule"));
}

#[test]
fn the_check_finds_each_kind_of_wrong_reason() {
    let (setup, easy) = (
        cluster(
            4,
            &["3x10@0 limit=10", "4x10@1 limit=10", "1x30@2 limit=30"],
            "",
        ),
        policy("fcfs+easy"),
    );
    let (replay, schedule) = (setup.replay(&easy), run(&setup, "fcfs+easy").schedule);
    let (check, blocked) = (
        ReasonCheck::new(&replay, &schedule),
        (JobId(1), Some(Reason::TooFewTokens { free: 1 })),
    );
    let fault = |reason| check.fault_in(2000, &[blocked, (JobId(2), reason)]);
    assert_eq!(
        fault(Some(Reason::Reservation {
            job: JobId(1),
            at: 10_000
        })),
        None
    );
    let wrong = [
        Reason::TooFewTokens { free: 0 },
        Reason::Reservation {
            job: JobId(0),
            at: 10_000,
        },
        Reason::Reservation {
            job: JobId(1),
            at: 2000,
        },
        Reason::Behind { job: JobId(1) },
        Reason::Guarded { job: JobId(1) },
        Reason::BeyondDepth,
        Reason::Ineligible("a limit"),
    ];
    for reason in wrong {
        assert!(
            fault(Some(reason)).unwrap().contains("does not wait"),
            "{reason:?}"
        );
    }
    assert!(fault(None).unwrap().contains("for no reason"));
    assert!(
        check
            .fault_in(2000, &[blocked])
            .unwrap()
            .contains("missing")
    );
}

#[test]
fn jobs_can_yield_under_any_admission_rule_and_need_not_under_first_fit() {
    let jobs = ["2x100@0 x=2 limit=100 yieldable", "2x10@5 x=0 limit=10"];
    for rule in ["first-fit", "strict", "easy", "conservative"] {
        assert_eq!(
            starts(2, &format!("quota+{rule}:yields=yes"), &jobs),
            [0, 5],
            "{rule}"
        );
        assert_eq!(
            starts(2, &format!("quota+{rule}:yields=no"), &jobs),
            [0, 100],
            "{rule}"
        );
    }
}

#[test]
fn a_job_that_was_yielded_is_planned_for_what_it_has_left() {
    // The second job has 10 s left when it is yielded, which fit before the reservation at 120.
    let jobs = [
        "2x120@0 x=0 limit=120",
        "1x100@0 x=2 limit=100 yieldable",
        "1x5@90 x=0 limit=5",
        "3x5@91 x=1 limit=5",
    ];
    let record = run(&cluster(3, &jobs, ""), "quota+easy:yields=yes")
        .schedule
        .jobs[1];
    assert_eq!((record.yields, record.finish), (1, 105_000));
}

#[test]
fn any_order_can_be_held_to_limits_and_static_can_be_freed_of_them() {
    let jobs = ["2x10@0 est=30", "2x10@0 est=20", "2x10@0 est=10"];
    assert_eq!(starts(4, "sjf", &jobs), [10, 0, 0]);
    assert_eq!(
        starts(4, "sjf:limits=queues,maximum-capacity=50", &jobs),
        [20, 10, 0]
    );
    assert_eq!(
        starts(4, "capacity:maximum-capacity=50,limits=none", &jobs),
        [0, 0, 10]
    );
}
