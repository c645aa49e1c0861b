//! Tests that one user's long wait at a limit neither hides a loss from the verdict nor misleads a
//! tuning.

use serde_json::Value;

use crate::support::{Folder, number, run_of};

const HOUR: usize = 3600;
const DAY: usize = 24 * HOUR;
const METRIC: &str = "longest_delay_excluding_limits";

/// Makes a trace of six days for two separate pools. In the pool `bulk`, one user submits 20 hours of
/// work each day, and may only run one job at a time. In the pool `main`, a stream of short jobs from
/// many users begins every four hours, and one longer job arrives after the first of them.
/// Shortest-first makes that job wait for the whole stream, whose number of jobs `length` gives for
/// each start time.
fn with_streams(length: fn(usize) -> usize) -> Folder {
    let mut rows = String::from("submit_s,runtime_s,tokens,limit_s,user,partition\n");
    for day in 0..6 {
        rows += &format!("{},18000,1,20000,bulk,bulk\n", day * DAY).repeat(4);
    }
    for at in (0..6 * DAY).step_by(4 * HOUR) {
        rows += &format!(
            "{at},60,1,120,first,main\n{},900,1,1000,long,main\n",
            at + 10
        );
        for job in 0..length(at) {
            rows += &format!("{},60,1,120,u{job},main\n", at + 20 + 60 * job);
        }
    }
    let folder = Folder::empty();
    folder.write("t.csv", rows);
    let pool = |(name, size)| {
        format!(
            "[[pools]]\nname = '{name}'\nsize = {size}\n\
             [[partitions]]\nname = '{name}'\nnodes = '{name}'\n"
        )
    };
    let limit = "[[limits]]\nper = 'user'\nresource = 'jobs'\nmost = 1";
    folder.write(
        "c.toml",
        [("main", 1), ("bulk", 4)].map(pool).concat() + limit,
    );
    folder
}

const COMPARISON: &str = "replay t.csv --cluster c.toml -p fcfs -p sjf";

fn before_and_after(run: &Value, metric: &str) -> [f64; 2] {
    ["baseline", "value"].map(|side| number(run, &format!("/changes/{metric}/{side}")).round())
}

#[test]
fn a_wait_at_a_limit_does_not_hide_that_a_policy_starves_other_jobs() {
    let folder = with_streams(|_| 150);
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(before_and_after(run, "longest_delay"), [900.0, 900.0]);
    assert_eq!(before_and_after(run, METRIC), [16.0, 151.0]);
    assert_eq!([&run["verdict"], &run["advice"]], ["mixed", "keep"]);
    let summary = folder.run(COMPARISON);
    assert!(
        summary.contains("\n Longest delay excluding limit-bound jobs")
            && summary.contains("guard=8m"),
        "{summary}"
    );
}

#[test]
fn a_wait_for_a_limit_that_a_trial_lifts_is_not_compared() {
    let folder = with_streams(|_| 20);
    let trials =
        folder.json("whatif t.csv --cluster c.toml --try MaxJobsPU=4 --try admission=strict");
    let run = |trial: &str| run_of(&trials, trial);
    assert!(run("MaxJobsPU=4")["changes"][METRIC].is_null());
    assert!(run("admission=strict")["changes"][METRIC].is_object());
}

#[test]
fn a_wait_at_a_limit_does_not_loosen_the_guard() {
    let folder = with_streams(|_| 150);
    let tuned =
        folder.json("tune t.csv --cluster c.toml --for onnx --evaluations 8 --repeats 0 -o m.ares");
    let longest = |run: usize| number(&tuned, &format!("/unseen/runs/{run}/{METRIC}_min"));
    assert!(longest(1) < 2.0 * longest(0), "{}", longest(1));
    // `advise` must not treat the usual wait at the limit as too long.
    let stored = folder.json("inspect m.ares");
    assert_eq!(
        number(&stored, "/trained_on/promise/longest_wait_min"),
        900.0
    );
}
