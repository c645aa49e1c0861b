//! Tests that one user's long wait at a limit neither hides a loss from the verdict nor misleads a
//! tuning.

use crate::support::{Folder, before_and_after, number, run_of};

const HOUR: usize = 3600;
const DAY: usize = 24 * HOUR;
const METRIC: &str = "longest_delay_excluding_limits";

/// Makes a trace of six days for two separate pools. In the pool `bulk`, one user submits 20 hours of
/// work each day, and may only run one job at a time. In the pool `main`, a stream of short jobs from
/// many users begins every four hours, and one longer job arrives after the first of them.
/// Shortest-first makes that job wait for the whole stream. `more_rows` is added to the trace.
fn with_streams(more_rows: &str) -> Folder {
    let mut rows = String::from("submit_s,runtime_s,tokens,limit_s,user,partition\n");
    for day in 0..6 {
        rows += &format!("{},18000,1,20000,bulk,bulk\n", day * DAY).repeat(4);
    }
    for at in (0..6 * DAY).step_by(4 * HOUR) {
        rows += &format!(
            "{at},60,1,120,first,main\n{},900,1,1000,long,main\n",
            at + 10
        );
        for job in 0..150 {
            rows += &format!("{},60,1,120,u{job},main\n", at + 20 + 60 * job);
        }
    }
    let folder = Folder::empty();
    folder.write("t.csv", rows + more_rows);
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

#[test]
fn a_wait_at_a_limit_does_not_hide_that_a_policy_starves_other_jobs() {
    let folder = with_streams("");
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(before_and_after(run, "longest_delay"), [900.0, 900.0]);
    assert_eq!(before_and_after(run, METRIC), [16.0, 151.0]);
    assert_eq!([&run["verdict"], &run["advice"]], ["mixed", "keep"]);
    let summary = folder.run(COMPARISON);
    assert!(
        summary.contains("\n Longest delay excluding waits at limits")
            && summary.contains("guard=8m"),
        "{summary}"
    );
}

#[test]
fn starvation_is_found_although_the_starved_user_touches_a_limit() {
    let second_job = |at: usize| format!("{},1,1,2,long,bulk\n", at + 909);
    let folder = with_streams(&String::from_iter(
        (0..6 * DAY).step_by(4 * HOUR).map(second_job),
    ));
    let for_all = "\n[[limits]]\nper = 'group'\npartition = 'main'\nresource = 'jobs'\nmost = 1";
    folder.write("c.toml", folder.text("c.toml") + for_all);
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(run["changes"][METRIC]["direction"], "worse");
}

#[test]
fn long_jobs_behind_a_limit_do_not_make_a_rise_too_small_to_notice() {
    let folder = with_streams(&"0,432000,1,500000,heavy,bulk\n".repeat(100));
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(run["changes"][METRIC]["direction"], "worse");
}

#[test]
fn subtracting_a_wait_at_a_limit_does_not_magnify_a_small_rise() {
    // Each day, one user keeps four tokens busy for 15 hours, and so never reaches the limit of nine
    // jobs. Near the end, shortest-first lets one round of other users' jobs pass.
    let day = |at: usize| {
        let others = (0..4).map(move |user| format!("{},1500,1,1600,u{user}\n", at + 835 * 60));
        format!("{at},1800,1,2000,bulk\n").repeat(120) + &String::from_iter(others)
    };
    let rows = String::from_iter((0..6 * DAY).step_by(DAY).map(day));
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,limit_s,user\n{rows}"),
    );
    folder.write(
        "c.toml",
        "[[pools]]\nname = 'a'\nsize = 4\n[[limits]]\nper = 'user'\nresource = 'jobs'\nmost = 9",
    );
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(before_and_after(run, "longest_delay"), [870.0, 895.0]);
    assert_eq!(before_and_after(run, METRIC), [90.0, 115.0]);
    assert!(run["changes"][METRIC]["direction"].is_null());
}

#[test]
fn a_fall_is_no_gain() {
    let run = &with_streams("").json("replay t.csv --cluster c.toml -p sjf -p fcfs")["runs"][1];
    assert_eq!(before_and_after(run, METRIC), [151.0, 16.0]);
    assert!(run["changes"][METRIC]["direction"].is_null());
}

#[test]
fn a_trial_that_changes_the_limit_or_the_nodes_is_compared_too() {
    let line = "whatif t.csv --cluster c.toml --try MaxJobsPU=2 --try nodes=+50%:bulk";
    let trials = with_streams("").json(line);
    for trial in ["MaxJobsPU=2", "nodes=+50%:bulk"] {
        assert_eq!(before_and_after(run_of(&trials, trial), METRIC), [16.0; 2]);
    }
}

#[test]
fn a_wait_at_a_limit_does_not_loosen_the_guard() {
    let folder = with_streams("");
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
