//! What a new user runs first: the demo, the sample scenario and the shipped samples.

use crate::support::{Folder, TRACE, column, number, sample_files, succeeded};

#[test]
fn the_demo_does_the_main_job_in_an_empty_folder() {
    let folder = Folder::empty();
    let text = folder.run("demo");
    for expected in [
        "Verdict: ",
        "Who pays: ",
        "Important jobs' mean delay",
        "The order alone",
        "The order with filling",
        "synthetic",
        "Wrote ares-demo/mock_run/out/report.html",
    ] {
        assert!(text.contains(expected), "{expected} is not in:\n{text}");
    }
    assert!(text.lines().count() <= 30, "{text}");
    let details = folder.run("run ares-demo/mock_run/scenario.toml --details");
    assert!(
        ["5-fold validation", "Spearman", "Guard: a job goes first"]
            .iter()
            .all(|words| details.contains(words)),
        "{details}"
    );
    let mut policies = column(&folder.text("ares-demo/mock_run/out/jobs.csv"), "policy");
    assert_eq!(policies.len(), 3 * 2983);
    policies.dedup();
    assert_eq!(policies, ["quota", "tuned", "tuned:fill=yes"]);

    // The tutorials and the examples are tested on the samples, so the demo must write them all.
    for file in sample_files() {
        let name = file.to_str().unwrap();
        let makes_or_describes_samples =
            [".md", ".sh", "-rules.toml"].map(|end| name.ends_with(end));
        if !makes_or_describes_samples.contains(&true) {
            let written = folder.bytes(&format!("ares-demo/{name}"));
            assert!(written == std::fs::read(name).unwrap(), "{name} differs");
        }
    }
}

#[test]
fn a_scenario_gives_what_its_commands_give() {
    let folder = Folder::with_samples();
    let scenario = folder.json("run mock_run/scenario.toml");
    let trained = folder.json("train data/labelled.csv -o m.ares --cv 5");
    folder.run(&format!(
        "tune {TRACE} --around m.ares --holdback-from 1d -o t.ares"
    ));
    let replayed = folder.json(&format!("replay {TRACE} --from 1d -p quota -p t.ares"));
    folder.run("compare m.ares data/snapshot.csv -o comparison.csv");
    assert_eq!(scenario["train"]["cv"], trained["cv"]);
    assert_eq!(
        number(&scenario, "/runs/1/delay_min/mean"),
        number(&replayed, "/runs/1/delay_min/mean")
    );
    assert_eq!(
        folder.text("mock_run/out/comparison.csv"),
        folder.text("comparison.csv")
    );
}

#[test]
fn a_scenario_of_version_1_still_runs() {
    let folder = Folder::with_samples();
    folder.write("old.toml", include_str!("../fixtures/scenario-v1.toml"));
    let json = folder.json("run old.toml");
    assert_eq!(
        (
            json["runs"][1]["policy"].as_str(),
            number(&json, "/settings/round_s"),
            number(&json, "/train/parameters/seed")
        ),
        (Some("priority"), 0.0, 7.0)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn the_shipped_samples_are_what_their_script_makes() {
    let folder = Folder::with_samples();
    succeeded(
        std::process::Command::new("sh")
            .arg(folder.path("data/regenerate.sh"))
            .env("ARES", env!("CARGO_BIN_EXE_ares"))
            .output()
            .unwrap(),
    );
    for name in [
        "data/trace.csv",
        "data/quotas.csv",
        "data/labelled.csv",
        "data/snapshot.csv",
    ] {
        assert!(
            folder.bytes(name) == std::fs::read(name).unwrap(),
            "{name} is out of date; run data/regenerate.sh"
        );
    }
    let predictions = |model: &str| folder.run(&format!("predict '{model}' data/snapshot.csv"));
    assert_eq!(
        predictions("models/sample.ares"),
        predictions(concat!(env!("CARGO_MANIFEST_DIR"), "/models/sample.ares"))
    );
}

#[test]
fn the_task_example_shows_that_queues_and_locality_matter() {
    let json = Folder::with_samples().json(
        "tasks mock_run/tasks.csv --nodes 6 --slots-per-node 2 --queues mock_run/queues.toml -p \
         fifo -p capacity",
    );
    assert!(
        number(&json, "/runs/1/finish/query-a") < number(&json, "/runs/0/finish/query-a") / 1.5
    );
    assert!(number(&json, "/runs/1/local_share") > number(&json, "/runs/0/local_share"));
}

#[test]
fn a_scenarios_verdict_passes_over_the_record() {
    let folder = Folder::with_samples();
    let tune = "[tune]\ntrace = 'data/site'\ncapacity = 64\nevaluations = 1\n";
    let replay =
        "[replay]\ntrace = 'data/site'\ncapacity = 64\npolicies = ['recorded', 'fcfs', 'sjf']\n";
    folder.write("s.toml", format!("{tune}{replay}"));
    let said = Vec::from_iter(
        folder
            .run("run s.toml")
            .split_whitespace()
            .map(String::from),
    )
    .join(" ");
    assert!(said.contains("the verdict on \"sjf\" is"), "{said}");
}
