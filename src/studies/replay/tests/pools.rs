//! Tests cluster files that have pools, on random jobs.

use std::fmt::Write;
use std::path::Path;

use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::edges::table::Source;
use crate::studies::replay::{PolicyReader, ReplaySettings, Replays, TraceFile};
use crate::testing::{section, seeded};

/// Random jobs that overload the pool. Many are similar, and some run longer than their estimates.
fn random_jobs(seed: u64) -> String {
    let (mut random, mut time) = (ChaCha8Rng::seed_from_u64(seed), 0);
    let mut text = "job_id,user,partition,submit_s,runtime_s,estimate_s,cpus".to_owned();
    for job in 1..=150 {
        time += random.random_range(0..60);
        let [user, partition, size, length] =
            [4, 2, 4, 3].map(|choices| random.random_range(0..choices));
        let estimate = [300, 900, 2400][length];
        let run_time = random.random_range(1..estimate * 5 / 4);
        write!(
            text,
            "\n{job},u{user},p{partition},{time},{run_time},{estimate},{}",
            [1, 2, 5, 11][size]
        )
        .unwrap();
    }
    text
}

fn replays(jobs: &str, options: &str, cluster: &str, policies: &[&str]) -> Replays {
    let settings = ReplaySettings::of_section(section(options)).unwrap();
    let mut trace = TraceFile::of(Source::from_bytes("jobs", jobs), &settings).unwrap();
    trace.given.push(Source::from_bytes("cluster", cluster));
    let names = Vec::from_iter(policies.iter().map(|name| name.to_string()));
    Replays::prepare(
        &trace,
        &mut PolicyReader::new(&trace, Path::new("")).unwrap(),
        &names,
        &[],
    )
    .unwrap()
}

const POOL: &str = "[[pools]]\nname = 'all'\nsize = 12\n[[partitions]]\nname = 'p0'\nnodes = 'all'\n[[partitions]]\nname = 'p1'\nnodes = 'all'\n";

proptest! {
    #![proptest_config(seeded(12))]

    /// A plain pool and a site have separate schedulers, and the site's scheduler ends its passes
    /// early.
    #[test]
    fn one_pool_with_no_limits_gives_the_schedule_of_a_plain_pool(seed: u64) {
        let policies = ["fcfs+strict", "fcfs+first-fit", "sjf+first-fit"];
        let jobs = random_jobs(seed);
        let starts = |jobs: &str, options: &str, policies: &[&str]| {
            let runs = replays(jobs, options, POOL, policies).run().unwrap();
            Vec::from_iter(runs.iter().map(|run| Vec::from_iter(run.schedule.jobs.iter().map(|job| job.first_start))))
        };
        prop_assert_eq!(starts(&jobs, "--cluster cluster", &policies), starts(&jobs, "--capacity 12", &policies));
        // A site also runs a periodic pass, which changes the schedule if a job runs longer than
        // its estimate or if a pass has a depth.
        let within_estimates = Vec::from_iter(jobs.lines().filter(|line| {
            let cells = Vec::from_iter(line.split(',').map(|cell| cell.parse().unwrap_or(0)));
            cells[4] <= cells[5]
        })).join("\n");
        let policies = ["fcfs+easy", "sjf+easy", "fcfs+conservative"];
        prop_assert_eq!(starts(&within_estimates, "--cluster cluster", &policies), starts(&within_estimates, "--capacity 12", &policies));
    }

    #[test]
    fn every_policy_keeps_to_the_sizes_limits_and_stops_of_a_cluster_file(seed: u64) {
        let cluster = POOL.replace("size = 12", "size = 12\nearlier = [{ until = '20m', size = 8 }, { until = '1h', size = 16 }]")
            + "[[limits]]\nper = 'user'\nresource = 'jobs'\nmost = 2\n[[limits]]\nper = 'group'\nresource = 'tokens'\nmost = 11\npartition = 'p1'\n\
               [[outages]]\nfrom = '2h'\nuntil = '3h'\n[priority]\nweight-fairshare = 10";
        let policies = ["multifactor", "fcfs+strict", "sjf+first-fit", "plan", "wfp3+conservative:guard=10m", "multifactor+slurm", "sjf+easy:estimates=history"];
        let replays = replays(&random_jobs(seed), "--cluster cluster", &cluster, &policies);
        let runs = replays.run().unwrap();
        replays.check(&runs).unwrap();
        prop_assert!(runs.iter().all(|run| run.schedule.jobs.iter().all(|job| job.ran())));
    }
}

/// A stream of narrow jobs never lets the cluster drain. Most of them are short, so estimates from
/// history suggest that each would be done before the wide job's reservation.
#[test]
fn a_guard_bounds_the_wait_of_a_wide_job_on_every_kind_of_cluster() {
    const LIMIT_S: i64 = 1000;
    let mut jobs = "job_id,user,submit_s,runtime_s,limit_s,cpus,nodes".to_owned();
    for job in 0..600 {
        let run_time = if job % 4 == 0 { LIMIT_S - 10 } else { 10 };
        write!(jobs, "\n{job},ann,{},{run_time},{LIMIT_S},1,1", job * 40).unwrap();
    }
    jobs += "\n600,bob,3001,60,60,12,1";
    let node = "[[nodes]]\nnames = 'n1'\ncpus = 12\n";
    let clusters = [
        ("--capacity 12", ""),
        ("--cluster cluster", "[[pools]]\nname = 'all'\nsize = 12\n"),
        ("--cluster cluster", node),
    ];
    let policies = [
        "fcfs+first-fit:guard=10m",
        "fcfs+easy:guard=10m,estimates=history",
        "fcfs+conservative:guard=10m,estimates=history",
    ];
    for (options, cluster) in clusters {
        let replays = replays(&jobs, options, cluster, &policies);
        let runs = replays.run().unwrap();
        replays.check(&runs).unwrap();
        for run in runs {
            // A site finds the overdue jobs every five minutes. The running jobs must then end.
            let most_min = 10.0 + 5.0 + LIMIT_S as f64 / 60.0;
            let longest_min = run.metrics.delay_min.unwrap().max;
            assert!(
                longest_min <= most_min,
                "{} on {cluster}: {longest_min}",
                run.policy
            );
        }
    }
}

#[test]
fn an_overdue_job_holds_back_no_other_job_while_too_few_nodes_are_in_service() {
    let jobs = "job_id,submit_s,runtime_s,cpus,nodes\n1,0,2000,1,1\n2,1,60,8,2\n3,3600,60,1,1";
    let cluster = "[[nodes]]\nnames = 'n[1-2]'\ncpus = 4\n[[outages]]\nnodes = 'n1'\nfrom = '30m'\nuntil = '1d'";
    let replays = replays(
        jobs,
        "--cluster cluster",
        cluster,
        &["fcfs+first-fit:guard=10m"],
    );
    let runs = replays.run().unwrap();
    let starts = runs[0]
        .schedule
        .jobs
        .iter()
        .map(|job| job.first_start / 1000);
    assert_eq!(Vec::from_iter(starts), [0, 86_400, 3600]);
}

/// Job 3 is overdue. Job 4 is predicted to be short, but may not overtake job 3, because it declares
/// 20 hours. It must then not hold the free tokens, which job 5 can use.
#[test]
fn a_job_that_may_not_overtake_an_overdue_job_is_planned_behind_it() {
    let jobs = "job_id,user,submit_s,runtime_s,limit_s,cpus\n1,ann,0,60,72000,4\n\
                2,bob,0,36000,36000,8\n3,bob,100,60,60,12\n4,ann,3600,60,72000,4\n5,cy,3601,60,120,1";
    for options in ["--capacity 12", "--cluster cluster"] {
        let policy = "fcfs+conservative:guard=10m,estimates=history";
        let runs = replays(jobs, options, POOL, &[policy]).run().unwrap();
        let starts = runs[0]
            .schedule
            .jobs
            .iter()
            .map(|job| job.first_start / 1000);
        assert_eq!(
            Vec::from_iter(starts),
            [0, 0, 36_000, 36_060, 3601],
            "{options}"
        );
    }
}
