//! Tests `ares calibrate`, `--cluster` and the facts that apply by default. The tests use synthetic
//! records of clusters whose true settings are known.

use std::fmt::Write;

use serde_json::json;

use crate::support::{Folder, number, numbers};

const POOL: &str = "tokens = 'nodes'\n[[pools]]\nname = 'main'\nsize = 20\n";
const LIMIT: &str = "[[limits]]\nper = 'user'\nresource = 'jobs'\nmost = 4\n";

/// Makes a folder with the cluster file `truth.toml`, and with `log.csv`, which is a record of
/// twenty days on that cluster.
fn recorded_on(cluster: &str) -> Folder {
    let (folder, mut state, mut time) = (Folder::empty(), 1_u64, 0);
    let mut random = |below: u64| {
        state = state * 48_271 % 2_147_483_647;
        state % below
    };
    let mut rows = Vec::new();
    while time < 20 * 86_400 {
        time += random(13_000);
        // A few users submit most of the jobs.
        let user = random(8).min(random(8));
        for _ in 0..=random(14) {
            let run_time = 600 + random(12_000);
            rows.push(format!(
                "{},u{user},{time},{run_time},{},{}",
                rows.len() + 1,
                2 * run_time,
                1 + random(3)
            ));
        }
    }
    let header = "job_id,user,submit_s,runtime_s,limit_s,nodes";
    folder.write("jobs.csv", format!("{header}\n{}\n", rows.join("\n")));
    folder.write("truth.toml", cluster);
    let delays = numbers(
        &folder.run("replay jobs.csv --cluster truth.toml --jobs-out -"),
        "delay_s",
    );
    let mut log = format!("{header},wait_s\n");
    rows.iter()
        .zip(delays)
        .for_each(|(row, delay)| writeln!(log, "{row},{delay}").unwrap());
    folder.write("log.csv", log);
    folder
}

#[test]
fn the_size_and_a_limit_apply_by_default_and_an_option_about_the_cluster_turns_them_off() {
    let folder = recorded_on(&format!("{POOL}{LIMIT}"));
    let output = folder.command("validate log.csv").output().unwrap();
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("No user runs more than 4 jobs at once")
    );
    assert_eq!(
        number(&folder.json("validate log.csv"), "/wait/mean_abs_error_min"),
        0.0
    );

    let plain = folder.json("validate log.csv --capacity 20");
    assert!(number(&plain, "/wait/mean_abs_error_min") > 10.0);
    assert!(
        plain["causes"][0]
            .as_str()
            .unwrap()
            .contains("more than 4 jobs at once, but no such limit is configured")
    );
    // Only a plain pool has rounds and the rule `hold`.
    for options in ["--round 1m", "-p fcfs+hold"] {
        let mean = |more: &str| {
            number(
                &folder.json(&format!("replay log.csv {options} {more}")),
                "/runs/0/delay_min/mean",
            )
        };
        assert_eq!(mean(""), mean("--capacity 20"), "{options}");
    }
}

#[test]
fn fair_share_is_guessed_where_there_was_some_and_only_there() {
    let folder = recorded_on(&format!(
        "{POOL}[priority]\nweight-age = 1000\nweight-fairshare = 5000\nhalf-life = '2d'"
    ));
    let found = folder.json("calibrate log.csv --until 70% -o cluster.toml");
    assert!(
        found["guesses"].to_string().contains("Fair share") && number(&found, "/replays") <= 50.0,
        "{found}"
    );
    assert!(
        folder.text("cluster.toml").contains("# Guess: Fair share")
            && folder
                .text("cluster.toml")
                .contains("# Fact: It is full at 20 nodes")
    );
    let error = |options: &str| {
        number(
            &folder.json(&format!("validate log.csv --from 70% {options}")),
            "/wait/mean_abs_error_min",
        )
    };
    assert!(error("--cluster cluster.toml") < 0.7 * error(""));

    let found = recorded_on(&format!("{POOL}{LIMIT}")).json("calibrate log.csv");
    assert_eq!(
        (&found["guesses"], &found["after"]["verdict"]),
        (&json!([]), &json!("close"))
    );
    assert_eq!(
        found["limits"],
        json!([{"per": "user", "resource": "jobs", "most": 4, "partition": ""}])
    );
}

#[test]
fn a_calibrated_log_answers_what_a_higher_limit_would_really_do() {
    let folder = recorded_on(&format!("{POOL}{LIMIT}"));
    folder.run("calibrate log.csv -o cluster.toml");
    let changes = [
        ("MaxJobsPU=6", "most = 4", "most = 6"),
        ("nodes=+4", "size = 20", "size = 24"),
    ];
    for (change, old, new) in changes {
        folder.write("changed.toml", folder.text("truth.toml").replace(old, new));
        let real = number(
            &folder.json("replay jobs.csv --cluster changed.toml"),
            "/runs/0/delay_min/mean",
        );
        for trial in [change, "changed.toml"] {
            let answer = folder.json(&format!(
                "whatif log.csv --cluster cluster.toml --repeats 0 --try {trial}"
            ));
            assert_eq!(number(&answer, "/runs/1/delay_min/mean"), real, "{trial}");
        }
    }
    assert!(
        folder
            .run("whatif log.csv --cluster cluster.toml --repeats 0 --details")
            .contains("MaxJobsPU=6")
    );
    assert!(
        folder
            .fails(
                2,
                "whatif log.csv --cluster cluster.toml --try bf_window=60"
            )
            .contains("admission=slurm")
    );
    assert!(folder.fails(2, "whatif log.csv").contains("ares calibrate"));

    folder.run("tune log.csv --cluster cluster.toml --evaluations 5 --repeats 0 -o tuned.ares");
    let forecast = folder.json(
        "forecast log.csv --cluster cluster.toml --at 10d --draws 5 --nodes 2 --time 1h --user u1",
    );
    assert!(forecast["jobs"][0]["start_p50"].is_number(), "{forecast}");
}

#[test]
fn a_file_from_an_earlier_log_follows_later_growth_unless_that_line_is_removed() {
    let folder = recorded_on(&POOL.replace(
        "size = 20",
        "size = 26\nearlier = [{ until = '10d', size = 20 }]",
    ));
    folder.run("calibrate log.csv --until 10d -o cluster.toml");
    let mean = || {
        number(
            &folder.json("validate log.csv --from 11d --cluster cluster.toml"),
            "/wait/mean_abs_error_min",
        )
    };
    assert!(mean() < 1.0);
    folder.write(
        "cluster.toml",
        folder
            .text("cluster.toml")
            .replace("known-until", "# known-until"),
    );
    assert!(mean() > 20.0);
    // A cluster file that the user has corrected is not overwritten.
    assert!(
        folder
            .fails(1, "calibrate log.csv -o cluster.toml")
            .contains("cluster.toml")
    );
}

#[test]
fn the_hosts_of_pbs_give_each_queue_its_pool_and_a_file_can_give_it_nodes() {
    let folder = Folder::empty();
    let job = |id: u32, queue: &str, host: &str, start: u32| {
        let [submit, start, end] = [0, start, start + 600].map(|time| 1_700_000_000 + time);
        format!(
            "11/14/2023 23:00:00;E;{id}.head;user=ann queue={queue} ctime={submit} start={start} end={end} exec_host={host}/0*4\n"
        )
    };
    folder.write(
        "pbs.log",
        [
            job(1, "small", "s1", 0),
            job(2, "small", "s1", 600),
            job(3, "large", "l1", 1200),
            job(4, "large", "l2", 1200),
        ]
        .concat(),
    );
    let starts = |options: &str| {
        numbers(
            &folder.run(&format!("replay pbs.log {options} --jobs-out -")),
            "first_start_s",
        )
    };
    assert_eq!(starts(""), [0.0, 600.0, 0.0, 0.0]);
    folder.write(
        "nodes.toml",
        "[[nodes]]\nnames = 's1,l1'\ncpus = 4\n[[partitions]]\nname = 'small'\nnodes = 'ALL'\n[[partitions]]\nname = 'large'\nnodes = 'l1'",
    );
    assert_eq!(starts("--cluster nodes.toml"), [0.0, 0.0, 600.0, 1200.0]);
}

#[test]
fn a_record_that_cannot_be_true_is_the_only_cause() {
    let folder = recorded_on(POOL);
    let validation = folder.json("validate log.csv --capacity 10");
    assert!(
        matches!(validation["causes"].as_array().unwrap().as_slice(), [cause] if cause.to_string().contains("cannot be true"))
    );
}

#[test]
fn a_faulty_cluster_file_is_refused_with_its_fix() {
    let folder = Folder::empty();
    folder.write("jobs.csv", "job_id,submit_s,runtime_s,nodes\n1,0,60,1\n");
    let faults = [
        ("version = 2".to_owned(), "install a newer ares"),
        (String::new(), "either [[pools]] or [[nodes]]"),
        (POOL.replace("size", "sise"), "line 4: unknown field `sise`"),
        (POOL.replace("20", "0"), "a size above 0"),
        (
            format!("{POOL}[[partitions]]\nname = 'p'\nnodes = 'mian'"),
            "that the cluster lacks",
        ),
        (
            format!("{POOL}{}", LIMIT.replace("jobs", "mem")),
            "only counts `jobs` and `tokens`",
        ),
        (
            format!("{POOL}{LIMIT}partition = 'p'"),
            "which is not listed",
        ),
        (format!("{POOL}[priority]\nmax-age = 7"), "stand in quotes"),
        (
            format!("{POOL}[[outages]]\nfrom = '2d'\nuntil = '1d'"),
            "ends before it begins",
        ),
    ];
    for (text, expected) in faults {
        folder.write("cluster.toml", text);
        let message = folder.fails(1, "replay jobs.csv --cluster cluster.toml");
        assert!(
            message.contains("cluster.toml") && message.contains(expected),
            "{message}"
        );
    }
    assert!(
        folder
            .fails(2, "replay jobs.csv --cluster cluster.toml --capacity 4")
            .contains("leave out --capacity")
    );
    assert!(
        folder
            .fails(1, "calibrate jobs.csv")
            .contains("needs a column Start")
    );
}

#[test]
fn idle_capacity_and_utilization_go_by_the_size_at_each_time() {
    let folder = recorded_on(POOL);
    folder.write(
        "grown.toml",
        POOL.replace(
            "size = 20",
            "size = 40\nearlier = [{ until = '100d', size = 20 }]",
        ),
    );
    let metrics = |file: &str| {
        let answer = folder.json(&format!(
            "whatif jobs.csv --cluster {file} --repeats 0 --try nodes=+10%"
        ));
        [
            "0/idle_token_min_while_queued",
            "0/utilization",
            "1/delay_min/mean",
        ]
        .map(|metric| (number(&answer, &format!("/runs/{metric}")) * 1e6).round())
    };
    assert_eq!(metrics("grown.toml"), metrics("truth.toml"));
}

#[test]
fn a_job_that_runs_just_past_its_limit_does_not_postpone_a_reservation() {
    let folder = Folder::empty();
    folder.write("c.toml", "[[pools]]\nname = 'a'\nsize = 2");
    // The second job waits for the first, and the third arrives while the first is being killed.
    folder.write(
        "t.csv",
        "submit_s,runtime_s,tokens,limit_s\n0,1020,1,1000\n10,60,2,100\n1005,800,1,900\n",
    );
    for policy in ["fcfs+easy", "fcfs+conservative", "fcfs:estimates=history"] {
        folder.run(&format!(
            "replay t.csv --cluster c.toml -p {policy} --jobs-out jobs.csv"
        ));
        let starts = numbers(&folder.text("jobs.csv"), "first_start_s");
        assert_eq!(starts, [0.0, 1020.0, 1080.0], "{policy}");
    }
}

#[test]
fn a_forecast_waits_for_the_end_of_an_outage_that_the_file_states() {
    let folder = recorded_on(POOL);
    folder.write(
        "stop.toml",
        format!("{POOL}[[outages]]\nfrom = '9d'\nuntil = '13d'"),
    );
    let forecast = folder.json(
        "forecast log.csv --cluster stop.toml --at 9.1d --draws 40 --nodes 1 --time 1h --user u1",
    );
    assert!(
        number(&forecast, "/jobs/0/start_p10") >= 13.0 * 86_400.0,
        "{forecast}"
    );
}

#[test]
fn a_sweep_cannot_change_the_capacity_of_a_cluster_file() {
    let folder = recorded_on(POOL);
    folder.write("sweep.toml", "traces = ['jobs.csv']\ncluster = 'truth.toml'\npolicies = ['fcfs']\ncapacities = ['100%', '90%']");
    assert!(
        folder
            .fails(1, "sweep sweep.toml -o cells.csv")
            .contains("states its own size")
    );
}

#[test]
fn no_pool_is_larger_than_the_header_of_its_log_states() {
    let folder = Folder::empty();
    let jobs = (1..=400).map(|job| {
        format!(
            "{job} {} 0 1000 4 -1 -1 4 1000 -1 1 1 1 1 1 1 -1 -1\n",
            job * 100
        )
    });
    folder.write(
        "log.swf",
        format!("; MaxProcs: 16\n{}", String::from_iter(jobs)),
    );
    let found = folder.json("calibrate log.swf");
    assert_eq!(number(&found, "/pools/0/size"), 16.0);
    assert!(
        found["facts"].to_string().contains("cannot be true")
            && !found["toml"].to_string().contains("known-until =")
    );
}
