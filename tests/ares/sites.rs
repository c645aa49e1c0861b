//! Runs the sample site through every command that takes a trace.

use crate::support::{Folder, column, number, numbers};

fn in_one_line(text: String) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_site_is_validated_and_its_pool_is_told_from_it() {
    let folder = Folder::with_samples();
    let json = folder.json("validate data/site --report page.html");
    assert_eq!(
        (
            json["verdict"].as_str(),
            json["by_partition"].as_array().unwrap().len()
        ),
        (Some("close"), 2),
        "{json}"
    );
    assert_eq!(folder.text("page.html").matches("<figure").count(), 3);
    let jobs = folder.run("replay data/site -p recorded -p slurm --jobs-out -");
    let waits: Vec<f64> = numbers(&jobs, "delay_s")
        .iter()
        .map(|wait| wait / 60.0)
        .collect();
    let (recorded, replayed) = waits.split_at(waits.len() / 2);
    let error = recorded
        .iter()
        .zip(replayed)
        .map(|(a, b)| (a - b).abs())
        .sum::<f64>()
        / recorded.len() as f64;
    assert!((number(&json, "/wait/mean_abs_error_min") - error).abs() < 1e-3);

    let pool = folder.json("validate data/site --capacity 64");
    assert!(
        pool["verdict"] == "far" && pool["causes"].to_string().contains("Without --capacity"),
        "{pool}"
    );
    std::fs::remove_file(folder.path("data/site/assoc.txt")).unwrap();
    folder.write(
        "larger.conf",
        folder
            .text("data/site/slurm.conf")
            .replace("CPUs=4", "CPUs=8"),
    );
    let without_limits = folder.json("validate data/site --slurm-conf larger.conf");
    assert!(
        without_limits["verdict"] != "close"
            && without_limits["causes"].to_string().contains("assoc.txt"),
        "{without_limits}"
    );
    assert!(
        folder
            .fails(1, "validate data/trace.csv --quotas data/quotas.csv")
            .contains("it needs a column Start")
    );
    assert!(folder.fails(1, "validate data").contains("no sacct.psv"));
}

#[test]
fn a_dump_with_its_files_as_options_is_the_same_site() {
    let folder = Folder::with_samples();
    let of_folder = folder.run("replay data/site -p slurm --jobs-out -");
    assert_eq!(
        of_folder,
        folder.run(
            "replay data/site/sacct.psv --slurm-conf data/site/slurm.conf --assoc \
             data/site/assoc.txt -p slurm --jobs-out -"
        )
    );
    assert!(
        column(&of_folder, "nodes")
            .iter()
            .any(|nodes| nodes.contains(','))
            && column(&of_folder, "partition").contains(&"big".into())
    );
    folder.write(
        "other.conf",
        folder
            .text("data/site/slurm.conf")
            .replace("PriorityWeightJobSize=1000", "PriorityWeightJobSize=99000"),
    );
    assert_ne!(
        of_folder,
        folder.run("replay data/site --slurm-conf other.conf --jobs-out -")
    );
}

#[test]
fn every_comparison_says_how_far_the_simulation_can_be_trusted() {
    let folder = Folder::with_samples();
    folder.write(
        "sweep.toml",
        "traces = ['data/site']\npolicies = ['sjf', 'slurm']",
    );
    let line = in_one_line(folder.run("validate data/site"))
        .split_once(" The simulation reproduces")
        .unwrap()
        .0
        .to_owned();
    for call in [
        "replay data/site -p sjf -p models/sample.ares+easy --check",
        "tune data/site -o t.ares --evaluations 10",
        "sweep sweep.toml",
    ] {
        assert!(
            in_one_line(folder.run(call)).contains(&line),
            "{line} is not in the output of {call}"
        );
    }
    let json = folder.json("replay data/site -p slurm -p t.ares --check --report page.html");
    assert!(
        json["fidelity"]["verdict"] == "close"
            && json["runs"][1]["by_resource"][1]["resource"] == "memory_mb"
    );
    assert!(
        ["Resources in use", "By partition"]
            .iter()
            .all(|title| folder.text("page.html").contains(title))
    );
    assert!(
        folder
            .run("replay data/site/sacct.psv -p fcfs -p sjf")
            .contains("Fidelity: ")
    );
}

#[test]
fn a_difference_from_the_record_is_no_gain() {
    let folder = Folder::with_samples();
    for policies in ["-p recorded -p sjf", "-p sjf -p recorded"] {
        let said = in_one_line(folder.run(&format!(
            "replay data/site --capacity 64 {policies} --report page.html"
        )));
        let shown = said.clone() + &folder.text("page.html");
        assert!(
            said.contains("the simulation's error")
                && !["lowers", ", better", ", worse", "gained", "Who gains"]
                    .iter()
                    .any(|word| shown.contains(word)),
            "{said}"
        );
    }
    let runs = &folder.json("replay data/site -p recorded -p slurm -p sjf")["runs"];
    assert_eq!(
        [0, 1, 2].map(|run| runs[run]["verdict"].is_string()),
        [false, false, true]
    );
}

#[test]
fn a_wait_is_explained_in_slurms_own_words() {
    let folder = Folder::with_samples();
    folder.write(
        "data/site/assoc.txt",
        folder.text("data/site/assoc.txt").replace("cpu=3", "cpu=1"),
    );
    // The recorded starts would overrule the lowered limit.
    folder.write(
        "data/site/sacct.psv",
        folder
            .text("data/site/sacct.psv")
            .replacen("|Start|", "|Unused|", 1),
    );
    let jobs = folder.run("replay data/site --where au=account3 --jobs-out -");
    let (ids, delays) = (column(&jobs, "job_id"), numbers(&jobs, "delay_s"));
    let longest = (0..ids.len())
        .max_by(|&a, &b| delays[a].total_cmp(&delays[b]))
        .unwrap();
    let json = folder.json(&format!(
        "explain data/site --job {} --at submit",
        ids[longest]
    ));
    assert!(
        json["runs"][0]["timeline"]
            .as_array()
            .unwrap()
            .iter()
            .any(|line| line["reason"] == "AssocGrpCpuLimit"),
        "{json}"
    );
}

#[test]
fn jobs_after_the_window_still_overtake_those_in_it() {
    let folder = Folder::with_samples();
    let starts = |window: &str| {
        numbers(
            &folder.run(&format!("replay data/site {window} --jobs-out -")),
            "first_start_s",
        )
    };
    let (all, early) = (starts(""), starts("--until 50%"));
    assert!(early.len() < all.len() && all.starts_with(&early));
}

#[test]
fn a_replay_that_leaves_out_many_jobs_is_not_close() {
    let folder = Folder::empty();
    folder.write("slurm.conf", "NodeName=n1 CPUs=4\nPartitionName=p Nodes=n1");
    let row = |job: u64| {
        let (at, cpus) = (1_700_000_000 + job * 100, if job < 4 { 8 } else { 4 });
        format!("{job}|p|{at}|{at}|{}|1|{cpus}|COMPLETED\n", at + 10)
    };
    folder.write(
        "sacct.psv",
        format!(
            "JobID|Partition|Submit|Start|End|NNodes|NCPUS|State\n{}",
            (0..10).map(row).collect::<String>()
        ),
    );
    let json = folder.json("validate .");
    assert!(
        json["verdict"] == "far" && number(&json, "/wait/mean_abs_error_min") < 0.05,
        "{json}"
    );
}

#[test]
fn the_sample_site_is_called_synthetic_wherever_it_goes() {
    let folder = Folder::with_samples();
    for line in [
        "replay data/site --capacity 64",
        "replay data/site --pools peak",
        "forecast data/site --at 5m",
    ] {
        assert!(folder.run(line).contains("The data is synthetic"), "{line}");
    }
    folder.run("tune data/site --evaluations 1 -o t.ares");
    folder.run("label data/site --samples 100 -o labels.csv");
    assert!(
        folder
            .run("train labels.csv --trees 2 -o m.ares")
            .contains("The data is synthetic")
    );
    assert!(
        folder
            .json("inspect t.ares")
            .to_string()
            .contains(r#""synthetic":true"#)
    );
}

#[test]
fn options_that_a_site_has_no_use_for_are_named() {
    let folder = Folder::with_samples();
    assert!(
        folder
            .fails(2, "tune data/site --pools peak -o t.ares")
            .contains("one pool at a time")
    );
    assert!(
        folder
            .fails(2, "whatif data/site --pools peak")
            .contains("--tokens or --pools")
    );
    assert!(
        folder
            .fails(2, "forecast data/site --time 1h --qos normal")
            .contains("--job-qos")
    );
}

#[test]
fn running_jobs_whose_ids_are_cut_alike_stay_apart() {
    let job = |id, submit| (id, "u", "p", "cpu=1,node=1", submit, Some(submit), None, 60);
    let folder = Folder::site(
        "NodeName=n CPUs=4\nPartitionName=p Nodes=n",
        &[job("1234567+", 0), job("1234567+", 9)],
    );
    assert_eq!(folder.json("forecast site --at 1m")["running"], 2);
}

#[test]
fn json_from_sacct_keeps_constraints() {
    let folder = Folder::site(
        "NodeName=n1 CPUs=4 Features=fast\nNodeName=n2 CPUs=4\nPartitionName=p Nodes=ALL \
         Default=YES",
        &[],
    );
    let job = |id: u32| {
        serde_json::json!({
            "job_id": id, "partition": "p", "constraints": "fast", "allocation_nodes": 1, "required": {"CPUs": 4}, "reservation": {"id": 0, "name": 0},
            "time": {"submission": 1_700_000_000, "start": 1_700_000_000, "end": 1_700_000_600, "elapsed": 600, "limit": 10},
        })
    };
    folder.write(
        "dump.json",
        serde_json::json!({"jobs": [job(1), job(2)]}).to_string(),
    );
    let jobs = folder.run("replay dump.json --slurm-conf site/slurm.conf --jobs-out -");
    assert_eq!(crate::support::column(&jobs, "nodes"), ["n1", "n1"]);
}
