//! Tests the main workflow, from labelled jobs to a forest with a guard, with and without filling
//! between rounds.

use serde_json::Value;

use crate::support::{Folder, TRACE, column, number, numbers};

const LABEL_HEADER: &str =
    "x,y,may_yield_others,may_be_yielded,tokens,quota,waiting_min,remaining_min,full,sla,label";

fn mean_delay(json: &Value, run: usize) -> f64 {
    number(json, &format!("/runs/{run}/delay_min/mean"))
}

#[test]
fn the_gain_of_a_policy_that_fills_is_split_as_separate_replays_give_it() {
    let folder = Folder::with_samples();
    let replay =
        |options: &str| folder.json(&format!("replay {TRACE} --from 1d --repeats 0 {options}"));
    let json = replay("-p quota -p quota:fill=yes -p saf -p saf:fill=yes --check");
    let [quota, filled, ordered, both] = [0, 1, 2, 3].map(|run| mean_delay(&json, run));
    let filling = &json["runs"][3]["filling"];

    assert!(filled < quota && json["runs"][2]["filling"].is_null());
    assert_eq!(number(filling, "/gain_from_filling_min"), quota - filled);
    assert_eq!(number(filling, "/gain_from_order_min"), filled - both);
    assert_eq!(number(filling, "/order_alone/mean_delay_min"), ordered);
    assert_eq!(number(&json, "/runs/1/filling/gain_from_order_min"), 0.0);

    let costly = replay("-p quota -p saf:fill=yes --yield-cost 5m --check");
    assert!(mean_delay(&costly, 1) > both);
    assert_eq!(
        ["baseline", "order_with_filling"].map(|part| number(
            filling,
            &format!("/{part}/with_yield_cost/1/mean_delay_min")
        )),
        [0, 1].map(|run| mean_delay(&costly, run))
    );
    for options in [
        "-p quota -p saf --set fill=yes",
        "-p quota -p saf:fill=yes --round 0",
    ] {
        assert!(replay(options)["runs"][1]["filling"].is_null(), "{options}");
    }
}

#[test]
fn one_command_goes_from_labels_to_a_protected_forest_and_its_comparison() {
    let folder = Folder::with_samples();
    let tuned = folder.json(&format!(
        "tune {TRACE} --around data/labelled.csv --fill --holdback-from 1d -o f.ares --jobs-out \
         jobs.csv"
    ));
    assert!(tuned["rule"]["guard"].is_object() && tuned["rule"]["fill"] == true);
    assert!(tuned["unseen"]["runs"][1]["filling"].is_object() && tuned["train"]["rows"].is_u64());

    folder.run("train data/labelled.csv -o trained.ares");
    let [protected, trained] = ["f", "trained"]
        .map(|model| folder.run(&format!("predict {model}.ares data/snapshot.csv")));
    assert_eq!(
        column(&protected, "unguarded_priority"),
        column(&trained, "predicted_priority")
    );

    folder.run(&format!(
        "replay {TRACE} --from 1d -p quota -p f.ares --jobs-out again.csv"
    ));
    let [judged, again] =
        ["jobs.csv", "again.csv"].map(|file| column(&folder.text(file), "finish_s"));
    assert!(!judged.is_empty() && judged == again);
}

#[test]
fn another_wait_for_the_guard_keeps_urgent_jobs_in_front() {
    let folder = Folder::with_samples();
    folder.write("narrow.toml", "score = 'tokens'");
    let tuned = folder.json(&format!(
        "tune {TRACE} --around narrow.toml --guard 3h --estimates declared --repeats 0 -o p.ares"
    ));
    assert_eq!(tuned["rule"]["guard"]["urgent_first"], true);

    let json = folder.json(&format!(
        "replay {TRACE} --repeats 0 -p p.ares -p p.ares:guard=3h -p narrow.toml:guard=3h"
    ));
    let of_sla = |run| number(&json, &format!("/runs/{run}/changes/sla_delay/value"));
    assert_eq!(mean_delay(&json, 0), mean_delay(&json, 1));
    assert!(of_sla(1) < of_sla(2));
}

#[test]
fn a_policy_is_tuned_to_fill_if_its_baseline_does() {
    let options = "--baseline quota:fill=yes --learner formula --evaluations 1 --repeats 0";
    let json = Folder::with_samples().json(&format!("tune {TRACE} {options} -o f.ares"));
    assert_eq!(json["rule"]["fill"], true);
}

#[test]
fn a_sweep_says_that_it_does_not_split_the_gain_of_filling() {
    let folder = Folder::with_samples();
    folder.write("s.toml", "policies = ['quota', 'saf:fill=yes']\nrepeats = 0\ntraces = [{ trace = 'data/trace.csv', quotas = 'data/quotas.csv' }]");
    assert!(
        folder.json("sweep s.toml")["warnings"]
            .to_string()
            .contains("fills between rounds")
    );
}

#[test]
fn a_trained_forest_goes_on_aging_past_its_labels() {
    let folder = Folder::empty();
    let scores = |points_per_minute: f64| {
        let rows = (0..=60).flat_map(|wait| {
            [4, 8].map(|tokens| {
                let label = 30.0 * f64::from(tokens) - points_per_minute * f64::from(wait);
                format!("2,0,0,0,{tokens},100,{wait},30,0,0,{label}\n")
            })
        });
        folder.write(
            "labels.csv",
            format!("{LABEL_HEADER}\n{}", String::from_iter(rows)),
        );
        folder.run("train labels.csv -o m.ares --trees 20");
        let rows = [60, 120].map(|wait| format!("2,0,0,0,8,100,{wait},30,0,0,0\n"));
        folder.write("jobs.csv", format!("{LABEL_HEADER}\n{}", rows.concat()));
        numbers(&folder.run("predict m.ares jobs.csv"), "predicted_priority")
    };
    let fall_in_an_hour = |scores: Vec<f64>| scores[0] - scores[1];

    assert!((55.0..61.0).contains(&fall_in_an_hour(scores(1.0))));
    // These labels ignore the wait and span 120 points, so aging moves a job across that span in a
    // day.
    assert!((fall_in_an_hour(scores(0.0)) - 5.0).abs() < 1e-6);
}

#[test]
fn the_audit_does_not_blame_y_for_the_effect_of_x() {
    let folder = Folder::empty();
    let violations = |levels: [(u32, u32); 2], points_for_second: i32| {
        let rows = (0..400).map(|row: i32| {
            let ((x, y), tokens) = (levels[row as usize % 2], 1 + row % 37);
            let label = 100 + points_for_second * (row % 2) + tokens;
            format!("{x},{y},0,0,{tokens},100,5,30,0,0,{label}\n")
        });
        folder.write(
            "labels.csv",
            format!("{LABEL_HEADER}\n{}", String::from_iter(rows)),
        );
        folder.json("audit labels.csv")["violations"].clone()
    };

    assert_eq!(violations([(0, 10), (1, 1)], 40), serde_json::json!([]));
    // All jobs have the same X here, so X cannot explain why the worse Y is more urgent.
    assert_eq!(violations([(1, 10), (1, 1)], 40)[0]["feature"], "y");
}
