//! Tests the features for researchers: sampled windows, the admission rule `hold`, exact run-time
//! estimates, pools, and schedules in the formats of other tools.

use serde_json::json;

use crate::support::{Folder, TRACE, column, number, numbers};

/// On 4 tokens, `b` is chosen while `a` runs. `c` would rank first under `sjf`, and `d` is older
/// than `e`.
const JOBS: &str =
    "id,submit,runtime_s,tokens\na,0,100,3\nb,1,50,4\nc,2,99,1\nd,3,20,1\ne,3,10,1\n";

fn starts(folder: &Folder, options: &str) -> Vec<f64> {
    numbers(
        &folder.run(&format!("replay t.csv --check --jobs-out - {options}")),
        "first_start_s",
    )
}

#[test]
fn hold_keeps_its_choice_and_backfills_by_submission() {
    let folder = Folder::empty();
    folder.write("t.csv", JOBS);
    let under = |policy: &str| {
        starts(
            &folder,
            &format!("--capacity 4 --estimates exact -p {policy}"),
        )
    };
    assert_eq!(under("sjf+strict"), [0.0, 100.0, 150.0, 13.0, 3.0]);
    assert_eq!(under("sjf+hold"), [0.0, 100.0, 150.0, 150.0, 150.0]);
    assert_eq!(
        under("sjf+hold:backfill=yes"),
        [0.0, 100.0, 150.0, 3.0, 23.0]
    );
    folder.write("t.csv", JOBS.replace("c,2,99", "c,2,98"));
    assert_eq!(
        [under("fcfs+easy")[2], under("fcfs+hold:backfill=yes")[2]],
        [2.0, 150.0],
        "an end at the reservation"
    );
}

#[test]
fn an_oracle_is_called_one_everywhere() {
    let folder = Folder::empty();
    folder.write("t.csv", JOBS);
    let call = "replay t.csv --capacity 4 -p sjf -p sjf:estimates=exact";
    let json = folder.json(&format!("{call} --jobs-out j.csv --report r.html"));
    assert!(json["runs"][0]["oracle"].is_null() && json["runs"][1]["oracle"] == true);
    for text in [
        folder.run(call),
        folder.text("j.csv"),
        folder.text("r.html"),
        json["warnings"].to_string(),
    ] {
        assert!(text.contains("sjf:estimates=exact (oracle)"), "{text}");
    }
    assert!(
        folder
            .fails(2, "tune t.csv --capacity 4 --estimates exact -o m.ares")
            .contains("history")
    );
}

#[test]
fn sampled_windows_give_means_in_a_replay_and_in_a_sweep() {
    let folder = Folder::with_samples();
    let json = folder.json(&format!(
        "replay {TRACE} -p quota -p sjf --sample 5x200 --check --svg charts"
    ));
    let (run, firsts) = (&json["runs"][1], &json["settings"]["sample"]["first_jobs"]);
    let of_windows =
        |pointer| Vec::from_iter((0..5).map(|at| number(&run["windows"][at], pointer)));
    assert_eq!(of_windows("/delay_min/jobs"), [200.0; 5]);
    assert!(
        of_windows("/first_job")
            .windows(2)
            .all(|pair| pair[1] - pair[0] >= 200.0)
    );
    let mean = number(run, "/delay_min/mean");
    assert!((of_windows("/delay_min/mean").iter().sum::<f64>() / 5.0 - mean).abs() < 1e-9);
    assert!(
        number(run, "/intervals/mean_delay/0") < mean
            && mean < number(run, "/intervals/mean_delay/1")
    );
    assert!(
        run["verdict"].is_string() && folder.text("charts/windows-slowdown.svg").contains("sjf")
    );

    let listed = firsts.to_string().replace(['[', ']'], "");
    assert_eq!(
        folder.json(&format!(
            "replay {TRACE} -p quota -p sjf --sample 5x200 --sample-at {listed} --seed 3"
        ))["runs"],
        json["runs"]
    );
    assert_ne!(
        folder.json(&format!("replay {TRACE} --sample 5x200 --seed 3"))["settings"]["sample"]["first_jobs"],
        *firsts
    );
    folder.write(
        "s.toml",
        "policies = ['quota', 'sjf']\ntraces = [{ trace = 'data/trace.csv', quotas = \
         'data/quotas.csv' }]",
    );
    assert!(folder.json("sweep s.toml")["cells"][1]["windows"].is_null());
    let cell = &folder.json("sweep s.toml --sample 5x200")["cells"][1];
    assert!(
        (number(cell, "/delay_min/mean") - mean).abs() < 1e-9 && cell["verdict"] == run["verdict"]
    );
    assert!(
        folder
            .fails(1, &format!("replay {TRACE} --sample-at 999999"))
            .contains("--sample-at has 999999")
    );
    assert!(
        folder
            .fails(2, &format!("replay {TRACE} --sample 3x10 --sample-at 1,2"))
            .contains("one job for each")
    );
}

#[test]
fn each_pool_is_replayed_as_if_alone() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "id,submit,wait_s,runtime_s,tokens,queue\na,0,0,60,2,x\nb,0,0,60,1,y\nc,1,59,60,2,x\nd,2,\
         0,60,3,y\n",
    );
    assert_eq!(starts(&folder, "--pools x=2,y=4"), [0.0, 0.0, 60.0, 2.0]);
    assert_eq!(starts(&folder, "--capacity 6"), [0.0, 0.0, 1.0, 60.0]);
    assert_eq!(
        folder.json("replay t.csv --pools peak")["settings"]["pools"],
        json!({"x": 2, "y": 4})
    );
    assert_eq!(
        folder.json("replay t.csv --pools y=2")["read"]["skipped"],
        json!({"wider_than_cluster": 1})
    );
    let pooled = folder.command("replay t.csv").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&pooled).contains("its 2 queues share one pool"));
    folder.write(
        "u.csv",
        "submit,wait_s,runtime_s,tokens,queue\n0,0,60,4,x\n0,60,60,4,y\n",
    );
    assert!(
        folder.json("replay u.csv --pools peak")["warnings"]
            .to_string()
            .contains("add up to 8 tokens, but at most 4")
    );
    assert!(folder.fails(2, "replay t.csv --pools z=1").contains("x, y"));
    let held = folder.run("replay t.csv --pools peak --jobs-out - --jobs-format batsim");
    assert_eq!(
        column(&held, "allocated_resources"),
        ["0-1", "2", "3-5", "0-1"]
    );
}

#[test]
fn all_pools_have_their_rounds_at_the_same_times() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "id,submit,runtime_s,tokens,queue\na,0,600,1,x\nb,20,600,1,y\nc,70,600,1,y\n",
    );
    assert_eq!(
        starts(&folder, "--pools x=2,y=2 --round 1m"),
        [0.0, 60.0, 120.0]
    );
    let run = &folder.json("replay t.csv --pools x=2,y=2 --round 1m")["runs"][0];
    assert_eq!(run["idle_token_min_while_passed_over"], 0.0);
}

#[test]
fn a_schedule_in_swf_reads_back_as_a_record() {
    let folder = Folder::empty();
    folder.write("t.csv", JOBS);
    let original = folder.json("replay t.csv --capacity 4 -p fcfs+strict --jobs-out out.swf.gz");
    let again = folder.json("replay out.swf.gz -p recorded -p fcfs+strict");
    assert!(
        (0..2).all(|run| again["runs"][run]["delay_min"] == original["runs"][0]["delay_min"]),
        "{again}"
    );
    assert_eq!(again["settings"]["capacity"], 4);
    assert!(
        folder
            .fails(2, "replay t.csv -p fcfs -p sjf --jobs-out two.swf")
            .contains("one policy")
    );
}

#[test]
fn no_two_jobs_hold_a_resource_at_once_and_the_chart_stays_light() {
    let folder = Folder::with_samples();
    for trace in [TRACE, "data/site"] {
        let table = folder.run(&format!(
            "replay {trace} --jobs-out - --jobs-format batsim --svg charts"
        ));
        let [from, until, asked] = [
            "starting_time",
            "finish_time",
            "requested_number_of_resources",
        ]
        .map(|name| numbers(&table, name));
        let mut free_from: Vec<f64> = Vec::new();
        for (row, set) in column(&table, "allocated_resources").iter().enumerate() {
            let mut count = 0;
            for (first, last) in set
                .split(' ')
                .map(|run| run.split_once('-').unwrap_or((run, run)))
            {
                let [first, last] = [first, last].map(|token| token.parse::<usize>().unwrap());
                free_from.resize(free_from.len().max(last + 1), 0.0);
                assert!(
                    free_from[first..=last]
                        .iter()
                        .all(|&time| time <= from[row]),
                    "row {row} of {trace}"
                );
                free_from[first..=last].fill(until[row]);
                count += last + 1 - first;
            }
            assert_eq!(count as f64, asked[row], "row {row} of {trace}");
        }
        let capacity = number(
            &folder.json(&format!("replay {trace}")),
            "/settings/capacity",
        );
        assert!(free_from.len() as f64 <= capacity);
        assert!((10..1900).contains(&folder.text("charts/gantt.svg").matches("<rect").count()));
    }
}
