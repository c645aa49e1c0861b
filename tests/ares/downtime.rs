//! Tests that an outage neither hides a loss from the verdict nor misleads a tuning.

use crate::support::{Folder, before_and_after, number, run_of};

const HOUR: usize = 3600;
const DAY: usize = 24 * HOUR;

/// A trace for one token, with a cluster file in which that token is out of service for a day. One
/// job waits through that outage, which begins at `outage_from`.
fn with_outage(rows: String, outage_from: usize) -> Folder {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,limit_s\n{rows}{outage_from},60,1,120\n"),
    );
    let until = outage_from + DAY;
    folder.write(
        "c.toml",
        format!(
            "[[pools]]\nname = 'a'\nsize = 1\n[[outages]]\nfrom = '{outage_from}s'\nuntil = \
             '{until}s'"
        ),
    );
    folder
}

/// Every four hours, a stream of 150 short jobs begins, and one longer job arrives after the first
/// of them. Shortest-first lowers the mean delay, but makes that job wait for the whole stream.
fn streams(from: usize, until: usize) -> String {
    let stream = |at: usize| {
        let short = (0..150).map(move |job| format!("{},60,1,120\n", at + 20 + 60 * job));
        format!("{at},60,1,120\n{},300,1,600\n", at + 10) + &String::from_iter(short)
    };
    (from..until).step_by(4 * HOUR).map(stream).collect()
}

const TUNING: &str = "tune t.csv --cluster c.toml --for onnx --evaluations 14 -o m.ares";

#[test]
fn an_outage_does_not_hide_that_a_policy_starves_jobs() {
    let folder = with_outage(streams(2 * DAY, 5 * DAY), 0);
    let line = "replay t.csv --cluster c.toml -p fcfs -p sjf";
    let run = &folder.json(line)["runs"][1];
    let change = |metric: &str| before_and_after(run, metric);
    assert_eq!(change("longest_delay"), [1440.0, 1440.0]);
    assert_eq!(change("longest_delay_excluding_downtime"), [6.0, 151.0]);
    assert_eq!([&run["verdict"], &run["advice"]], ["mixed", "keep"]);
    let summary = folder.run(line);
    assert!(
        summary.contains("\n Longest delay excluding downtime") && summary.contains("guard=3m"),
        "{summary}"
    );
}

#[test]
fn an_outage_that_causes_no_long_delay_adds_nothing_to_the_verdict() {
    let folder = with_outage(streams(2 * DAY, 5 * DAY), 0);
    let run = &folder.json("replay t.csv --cluster c.toml --from 2d -p fcfs -p sjf")["runs"][1];
    assert_eq!(run["changes"]["longest_delay"]["direction"], "worse");
    assert!(run["changes"]["longest_delay_excluding_downtime"].is_null());
}

#[test]
fn an_outage_among_the_training_jobs_does_not_loosen_the_guard() {
    let folder = with_outage(streams(2 * DAY, 5 * DAY), 0);
    let tuned = folder.json(TUNING);
    let longest = |run: usize| number(&tuned, &format!("/unseen/runs/{run}/delay_min/max"));
    assert!(longest(1) < 2.0 * longest(0), "{}", longest(1));
    let stored = folder.json("inspect m.ares");
    assert!(number(&stored, "/trained_on/promise/longest_wait_min") < 2.0 * longest(0));
}

#[test]
fn a_limit_on_the_longest_delay_does_not_apply_to_downtime() {
    // Every two hours, ten short jobs arrive just after a long one, which the baseline starts first.
    let burst = |at: usize| {
        let short = (20..30).map(move |offset| format!("{},30,1,60\n", at + offset));
        format!("{at},60,1,120\n{},3000,1,3100\n", at + 10) + &String::from_iter(short)
    };
    let times = (0..4 * DAY).chain(6 * DAY..7 * DAY).step_by(2 * HOUR);
    let folder = with_outage(times.map(burst).collect(), 9 * DAY / 2);
    folder.write("longest-first.toml", "score = '-limit'");
    let tuned = |ratio: f64| {
        folder.json(&format!(
            "{TUNING} --baseline longest-first.toml --holdback-from 3d --max-delay-ratio {ratio}"
        ))
    };
    assert_eq!(tuned(0.8)["advice"], "adopt");
    assert_eq!(tuned(0.001)["advice"], "keep");
}

#[test]
fn an_outage_is_not_the_congestion_that_held_back_jobs_need() {
    let lone_jobs = (0..400).map(|job| format!("{},60,1,120\n", 2 * DAY + job * 600));
    let rows = streams(0, 8 * HOUR) + &String::from_iter(lone_jobs);
    let folder = with_outage(format!("{rows}{},60,1,120\n", 7 * DAY), 5 * DAY);
    let reason = &folder.json(TUNING)["reason"];
    assert!(
        reason.as_str().unwrap().contains("hardly queued"),
        "{reason}"
    );
}

#[test]
fn a_node_that_ends_downtime_is_no_loss_although_the_job_must_still_queue_for_it() {
    let folder = Folder::empty();
    let narrow = (0..6 * DAY).step_by(2 * HOUR).flat_map(|at| at..at + 3);
    let rows = String::from_iter(narrow.map(|at| format!("{at},600,1200,4,1\n")));
    // During the outage, a job for two nodes arrives just after a job that runs for four hours.
    folder.write(
        "t.csv",
        format!(
            "submit_s,runtime_s,limit_s,cpus,nodes\n{rows}89300,14400,20000,4,1\n89400,60,120,8,2\n"
        ),
    );
    folder.write(
        "c.toml",
        "[[nodes]]\nnames = 'n[1-2]'\ncpus = 4\n[[outages]]\nnodes = 'n1'\nfrom = '1d'\nuntil = '3d'",
    );
    let trials = folder.json("whatif t.csv --cluster c.toml --try nodes=+1 --try admission=strict");
    let run = |trial: &str| run_of(&trials, trial);
    assert_eq!(run("nodes=+1")["verdict"], "better");
    assert!(run("admission=strict")["changes"]["longest_delay_excluding_downtime"].is_object());
}
