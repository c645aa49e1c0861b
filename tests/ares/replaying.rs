//! Tests `ares replay` and `ares explain`: windows, inputs, recorded waits, the parameters of
//! policies, and a job's timeline.

use std::fs::File;

use crate::support::{Folder, TRACE, column, number, numbers, succeeded};

#[test]
fn a_window_can_be_an_offset_a_share_or_a_date() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "id,submit,runtime_s,tokens\nc,2024-01-03,60,1\na,2024-01-01,60,1\nb,2024-01-02,60,1\n",
    );
    let jobs = |window: &str| {
        column(
            &folder.run(&format!("replay t.csv --capacity 1 {window} --jobs-out -")),
            "job_id",
        )
        .concat()
    };
    assert_eq!(
        [
            "--from 1d",
            "--from 50% --until 100%",
            "--from 2024-01-02T00:00",
            "--until 50%",
            ""
        ]
        .map(jobs),
        ["cb", "cb", "cb", "a", "cab"]
    );
    let empty = folder.json("replay t.csv --capacity 1 --from 9d");
    assert!(
        empty["runs"][0]["utilization"].is_null()
            && empty["read"]["skipped"]["outside_window"] == 3
    );
}

#[test]
fn standard_input_and_another_time_zone_change_nothing() {
    let folder = Folder::with_samples();
    let mut piped = folder.command("replay - --quotas data/quotas.csv --json");
    let output = piped
        .stdin(File::open(folder.path("data/trace.csv")).unwrap())
        .env("TZ", "Asia/Tokyo")
        .output()
        .unwrap();
    assert_eq!(
        succeeded(output),
        folder.run(&format!("replay {TRACE} --json"))
    );
}

#[test]
fn recorded_waits_stand_beside_the_replay_and_give_the_capacity() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "submit_time,wait_time,run_time,cpus\n0,0,600,3\n0,60,600,2\n60,900,60,5\n",
    );
    let json = folder.json("replay t.csv -p fcfs -p recorded");
    assert_eq!(
        (
            &json["settings"]["capacity"],
            &json["settings"]["capacity_from"]
        ),
        (&5.into(), &"recorded_peak".into())
    );
    assert_eq!(
        [0, 1].map(|run| number(&json, &format!("/runs/{run}/delay_min/max"))),
        [9.0, 15.0]
    );
    folder.write("bare.csv", "submit_time,run_time,cpus\n0,600,3\n");
    assert!(folder.fails(1, "replay bare.csv").contains("--capacity"));
}

#[test]
fn a_sites_own_files_decide_the_multifactor_order() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "submit,runtime_s,cpus,account,user,qos\n0,10,1,a,u,low\n1,10,1,a,u,low\n2,10,1,a,u,high\
         \n3,10,1,b,v,low\n",
    );
    folder.write("qos.txt", "Name|Priority\nlow|1\nhigh|10\n");
    folder.write(
        "shares.txt",
        "Account|User|RawShares\nroot||\n a||0\n  a|u|1\n b||5\n  b|v|1\n",
    );
    let starts = |conf: &str| {
        folder.write("slurm.conf", conf);
        numbers(
            &folder.run(
                "replay t.csv --capacity 1 --slurm-conf slurm.conf --qos qos.txt --shares \
                 shares.txt --jobs-out -",
            ),
            "first_start_s",
        )
    };
    assert_eq!(starts("PriorityWeightQOS=100"), [0.0, 20.0, 10.0, 30.0]);
    assert_eq!(
        starts("PriorityWeightFairshare=100"),
        [0.0, 20.0, 30.0, 10.0]
    );
}

#[test]
fn a_rules_constants_are_its_parameters() {
    let folder = Folder::with_samples();
    let json = folder.json(&format!(
        "replay {TRACE} -p fcfs -p mock_run/express.toml:short=1e9,medium=1e9,aging=1e9 -p \
         mock_run/express.toml"
    ));
    let means = [0, 1, 2].map(|run| number(&json, &format!("/runs/{run}/delay_min/mean")));
    assert!(means[0] == means[1] && means[2] < means[0], "{means:?}");
}

#[test]
fn explain_accounts_for_all_of_a_jobs_delay() {
    let folder = Folder::with_samples();
    let jobs = folder.run(&format!("replay {TRACE} --jobs-out -"));
    let yielded = column(&jobs, "yields")
        .iter()
        .position(|yields| yields != "0")
        .unwrap();
    let json = folder.json(&format!(
        "explain {TRACE} --job {}",
        column(&jobs, "job_id")[yielded]
    ));
    let timeline = json["runs"][0]["timeline"].as_array().unwrap();
    let waited: f64 = timeline
        .iter()
        .filter(|line| line["reason"] != "running")
        .map(|line| number(line, "/until_s") - number(line, "/from_s"))
        .sum();
    assert!(
        (waited - numbers(&jobs, "delay_s")[yielded]).abs() < 1e-6
            && timeline.iter().any(|line| line["reason"] == "yielded")
    );
}

#[test]
fn one_round_of_a_replay_can_stand_in_for_a_snapshot() {
    let folder = Folder::with_samples();
    folder.write("oldest.toml", "score = 'submit_s'");
    let json = folder.json(
        "compare oldest.toml --trace data/trace.csv --quotas data/quotas.csv --at 15h --baseline \
         fcfs",
    );
    assert!(
        number(&json, "/spearman") > 0.999
            && number(&json, "/rows") > 10.0
            && number(&json, "/at_s") == 54_000.0
    );
}

#[test]
fn the_record_keeps_a_job_that_is_too_wide_for_the_simulated_cluster() {
    let folder = Folder::empty();
    folder.write(
        "trace.csv",
        "submit_s,wait_s,runtime_s,cpus\n0,0,1000,4\n10,6000,1000,8\n20,0,1000,2\n",
    );
    let json = folder.json("replay trace.csv --capacity 6 -p recorded -p fcfs");
    assert_eq!(
        (60.0 * number(&json, "/runs/0/delay_min/mean")).round(),
        2000.0
    );
    assert_eq!(json["fidelity"]["verdict"], "far");
}
