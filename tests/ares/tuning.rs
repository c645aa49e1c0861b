//! Tests the kinds of model that `ares tune` can return.

use crate::support::{Folder, number, numbers};

const DAY_1: &str = "data/trace.csv --quotas data/quotas.csv --until 1d";
const UNGUARDED: &str = "unguarded_priority";
const PREDICTED: &str = "predicted_priority";

#[test]
fn a_tuned_forest_ages_jobs_for_ever_and_its_labels_train_a_like_forest() {
    let folder = Folder::with_samples();
    folder.run(&format!(
        "tune {DAY_1} --learner forest --evaluations 14 -o f.ares --labels-out labels.csv"
    ));
    let inspected = folder.json("inspect f.ares");
    assert!(
        inspected["kind"] == "forest" && inspected["rule"]["estimates_from_history"] == true,
        "{inspected}"
    );
    assert_eq!(
        folder.json("audit --model f.ares")["violations"],
        serde_json::json!([])
    );
    folder.run("compare f.ares data/snapshot.csv");

    let rows = [0, 60, 600, 6000, 60_000]
        .map(|wait| format!("2,0,0,0,100,5000,{wait},30,0,0\n"))
        .concat();
    let header = folder
        .text("labels.csv")
        .lines()
        .next()
        .unwrap()
        .replace("JobId,", "")
        .replace(",Priority", "");
    folder.write("waits.csv", format!("{header}\n{rows}"));
    let scores = numbers(&folder.run("predict f.ares waits.csv"), PREDICTED);
    assert!(
        scores.len() == 5 && scores.is_sorted_by(|earlier, later| earlier > later),
        "{scores:?}"
    );

    folder.run("train labels.csv --monotone --trees 64 -o again.ares");
    let [tuned, again] = [("f", UNGUARDED), ("again", PREDICTED)].map(|(model, header)| {
        numbers(
            &folder.run(&format!("predict {model}.ares labels.csv")),
            header,
        )
    });
    let labels = numbers(&folder.text("labels.csv"), "Priority");
    let [tuned, again] = [tuned, again].map(|scores| {
        scores
            .iter()
            .zip(&labels)
            .map(|(a, b)| (a - b).abs())
            .sum::<f64>()
    });
    assert!(
        (0.9..1.1).contains(&(again / tuned)),
        "errors of {tuned} and {again}"
    );
}

#[test]
fn tuning_around_a_model_keeps_its_scores_and_shortens_its_longest_delay() {
    let folder = Folder::with_samples();
    folder.write("small.toml", "score = 'x * 100 + ln(tokens)'");
    for model in ["models/sample.ares", "small.toml"] {
        folder.run(&format!("tune {DAY_1} --around {model} -o kept.ares"));
        let predictions = |model: &str| folder.run(&format!("predict {model} data/snapshot.csv"));
        assert_eq!(
            numbers(&predictions("kept.ares"), UNGUARDED),
            numbers(&predictions(model), PREDICTED)
        );
    }
    let runs = folder.json(
        "replay data/trace.csv --quotas data/quotas.csv --from 1d --repeats 0 -p small.toml -p \
         kept.ares",
    );
    assert!(
        number(&runs, "/runs/1/delay_min/max") < 0.7 * number(&runs, "/runs/0/delay_min/max"),
        "{runs}"
    );
}

#[test]
fn settings_that_do_not_go_together_are_named() {
    let folder = Folder::with_samples();
    for (options, expected) in [
        ("--labels-out l.csv", "--learner forest"),
        (
            "--learner forest --around models/sample.ares",
            "--around and --learner",
        ),
        ("--allow idel=2", "idle"),
        ("--allow idle=lots", "--allow expects a ratio"),
        ("--around plan.ares", "a plan"),
    ] {
        folder.write("plan.ares", include_bytes!("../fixtures/plan-v2.ares"));
        let said = folder.fails(2, &format!("tune {DAY_1} -o t.ares {options}"));
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn files_of_format_version_2_open_whole() {
    let folder = Folder::with_samples();
    folder.write("plan.ares", include_bytes!("../fixtures/plan-v2.ares"));
    let plan = &folder.json("inspect plan.ares")["rule"]["plan"];
    let runs = &folder.json(&format!(
        "replay {DAY_1} --repeats 0 -p plan.ares -p plan:deadline={}",
        plan["deadline"]
    ))["runs"];
    assert_eq!(runs[0]["delay_min"], runs[1]["delay_min"]);

    folder.write("forest.ares", include_bytes!("../fixtures/forest-v2.ares"));
    folder.write(
        "jobs.csv",
        "x,tokens,quota,waiting_min,estimate_min\n2,100,5000,6000,30\n2,100,5000,6060,30\n",
    );
    let scores = numbers(&folder.run("predict forest.ares jobs.csv"), UNGUARDED);
    assert!((scores[0] - scores[1] - 50.0).abs() < 1e-3, "{scores:?}");
}

#[test]
fn a_holdback_that_looks_like_a_fraction_is_queried() {
    let folder = Folder::with_samples();
    let said = folder.json(
        "tune data/trace.csv --quotas data/quotas.csv --until 5h --evaluations 1 --holdback 0.2 \
         -o t.ares",
    );
    assert!(
        said["warnings"]
            .to_string()
            .contains("--holdback is a percentage, so it asks for only 0.2%"),
        "{}",
        said["warnings"]
    );
}

#[test]
fn a_site_factor_is_replayed_with_the_cycles_for_which_it_was_tuned() {
    let folder = Folder::with_samples();
    folder.run(
        "tune data/site --set site-refresh=30s --set site-updates=1 --evaluations 13 -o t.ares",
    );
    let delay = |parameters: &str| {
        let json = folder.json(&format!(
            "replay data/site --repeats 0 -p t.ares{parameters}"
        ));
        json["runs"][0]["delay_min"].clone()
    };
    let stored = delay("");
    assert_eq!(stored, delay(":site-refresh=30s,site-updates=1"));
    assert_ne!(stored, delay(":site-refresh=5m"));
    assert_ne!(stored, delay(":site-updates=200"));
}

/// A folder with a trace and the rule `short.toml`, which prefers the jobs with the highest ids.
/// Job 0 arrives first and runs for `first_run_s`. The other `jobs` all arrive at `submit_s`, and
/// each runs for `run_s`.
fn with_queue(first_run_s: u32, jobs: usize, submit_s: u32, run_s: f64) -> Folder {
    let folder = Folder::empty();
    let rows: String = (1..=jobs)
        .map(|job| format!("{job},{submit_s},{run_s},1,{}\n", 1000 - job))
        .collect();
    folder.write(
        "t.csv",
        format!("job_id,submit_s,runtime_s,tokens,limit_s\n0,0,{first_run_s},1,1000\n{rows}"),
    );
    folder.write("short.toml", "score = 'limit'");
    folder
}

/// Each job's id and first start, from the table that `--jobs-out` writes.
fn starts_by_id(table: &str) -> Vec<(usize, f64)> {
    let ids = numbers(table, "job_id").into_iter().map(|id| id as usize);
    ids.zip(numbers(table, "first_start_s")).collect()
}

#[test]
fn a_replay_updates_no_more_site_factors_in_a_cycle_than_advise_does() {
    // Two cycles pass while the first job runs. The model prefers the last of the other jobs.
    let last_to_start = |waiting: usize, parameters: &str| {
        let folder = with_queue(700, waiting, 1, 0.1);
        let table = folder.run(&format!(
            "replay t.csv --capacity 1 --round 0 -p multifactor:site=short.toml{parameters} \
             --jobs-out -"
        ));
        let jobs = starts_by_id(&table).into_iter();
        jobs.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap().0
    };
    // The jobs that still have no factor start last, in the order of their submission.
    assert_eq!(last_to_start(410, ""), 10);
    assert_eq!(last_to_start(410, ",site-updates=150"), 110);
    assert_eq!(last_to_start(400, ""), 1);
    assert_eq!(last_to_start(410, ",site-refresh=0"), 1);
}

#[test]
fn cycles_before_a_jobs_submission_cannot_update_it() {
    // Six cycles pass between two rounds, but only the last one sees the 100 jobs.
    let folder = with_queue(60, 100, 350, 60.0);
    folder.run(
        "replay t.csv --capacity 12 --round 6m --set site-refresh=1m --set site-updates=10 \
         -p multifactor:site=short.toml --jobs-out jobs.csv",
    );
    let starts = starts_by_id(&folder.text("jobs.csv"));
    let first_round = starts.iter().filter(|&&(_, start)| start == 360.0);
    assert_eq!(
        Vec::from_iter(first_round.map(|&(id, _)| id)),
        Vec::from_iter([1, 2].into_iter().chain(91..=100))
    );
}

#[test]
fn a_site_factor_is_written_more_often_if_the_training_jobs_queue_only_briefly() {
    // Jobs arrive in pairs, so their mean queueing time is half of their run time.
    let interval = |run_minutes: usize, options: &str| {
        let folder = Folder::empty();
        let rows: String = (0..60)
            .map(|job| format!("{},{},1\n", job / 2 * 36_000, run_minutes * 60))
            .collect();
        folder.write("t.csv", format!("submit_s,runtime_s,tokens\n{rows}"));
        folder.run(&format!(
            "tune t.csv --capacity 1 --for slurm --evaluations 1 -o t.ares {options}"
        ));
        let text = folder.run("inspect t.ares").replace("\n ", "");
        let (_, rest) = text.split_once("written every ").unwrap();
        rest.split_once('.').unwrap().0.to_owned()
    };
    assert_eq!(interval(180, ""), "1m");
    assert_eq!(interval(220, ""), "5m");
    assert_eq!(interval(180, "--set site-refresh=5m"), "5m");
}
