//! Tests the commands that learn and apply a priority: `train`, `predict`, `audit` and `tune`.

use crate::support::{Folder, TRACE, column, number, numbers};

#[test]
fn one_seed_gives_the_same_bytes_on_any_number_of_threads() {
    let folder = Folder::with_samples();
    let labelled = folder.text("data/labelled.csv");
    folder.write(
        "twins.csv",
        format!(
            "{labelled}{}0\n",
            labelled.lines().last().unwrap().rsplit_once('.').unwrap().0
        ),
    );
    for line in [
        "train twins.csv --trees 30 --cv 3".to_owned(),
        format!("tune {TRACE} --until 16h --evaluations 30"),
    ] {
        let files = |more: &str| {
            (
                folder.run(&format!("{line} -o m.ares --report r.html {more}")),
                folder.bytes("m.ares"),
                folder.bytes("r.html"),
            )
        };
        assert!(files("--threads 1") == files("--threads 8"), "{line}");
        assert!(files("--seed 1").1 != files("--seed 2").1, "{line}");
    }
}

#[test]
fn columns_are_found_by_name_and_every_row_comes_back() {
    let folder = Folder::with_samples();
    folder.write(
        "a.csv",
        "priorityX,TokenAllocation,QuotaTokens\n1,50,900\n,0,900\n2,700,10\n",
    );
    folder.write(
        "b.csv",
        "note;quota tokens;JOBTOKEN;priorityX\n=cmd();900;50;1,0\nb;900;0;NULL\nc;10;700;2\n",
    );
    let [a, b] =
        ["a", "b"].map(|name| folder.run(&format!("predict models/sample.ares {name}.csv")));
    let predictions = column(&a, "predicted_priority");
    assert_eq!(predictions, column(&b, "predicted_priority"));
    assert_eq!(
        (
            predictions.iter().map(String::is_empty).collect::<Vec<_>>(),
            column(&b, "note")[0].as_str()
        ),
        (vec![false, true, false], "'=cmd()")
    );
}

#[test]
fn contributions_add_up_to_the_prediction() {
    let text = Folder::with_samples().run("predict models/sample.ares data/snapshot.csv --explain");
    let parts = text
        .lines()
        .next()
        .unwrap()
        .split(',')
        .filter(|header| header.starts_with("contribution_") || *header == "base_priority");
    let sums = parts
        .map(|header| numbers(&text, header))
        .reduce(|sums, parts| {
            sums.iter()
                .zip(parts)
                .map(|(sum, part)| sum + part)
                .collect()
        })
        .unwrap();
    assert!(
        sums.iter()
            .zip(numbers(&text, "predicted_priority"))
            .all(|(sum, prediction)| (sum - prediction).abs() < 1e-9)
    );
}

#[test]
fn the_audit_passes_sound_labels_and_finds_a_planted_fault() {
    let folder = Folder::with_samples();
    assert_eq!(
        folder.json("audit data/labelled.csv")["violations"],
        serde_json::json!([])
    );
    let labelled = folder.text("data/labelled.csv");
    let wrong = numbers(&labelled, "Priority")
        .into_iter()
        .zip(numbers(&labelled, "TokenAllocation"))
        .map(|(label, tokens)| (label - 6.0 * tokens.ln()).to_string());
    folder.write(
        "wrong.csv",
        labelled
            .lines()
            .zip(["wrong".into()].into_iter().chain(wrong))
            .map(|(line, label)| format!("{line},{label}\n"))
            .collect::<String>(),
    );
    let features = |line: &str| {
        folder.json(line)["violations"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| found["feature"].to_string())
            .collect::<Vec<_>>()
            .concat()
    };
    assert_eq!(
        features("audit wrong.csv --column label=wrong"),
        "\"tokens\""
    );
    assert_eq!(
        features("train wrong.csv --column label=wrong --trees 30 -o free.ares"),
        "\"tokens\""
    );
    folder.run("train wrong.csv --column label=wrong --trees 30 --monotone -o sound.ares");
    assert_eq!(
        [
            features("audit wrong.csv --model free.ares"),
            features("audit wrong.csv --model sound.ares")
        ],
        ["\"tokens\"", ""]
    );
    assert_eq!(
        folder.run("audit data/labelled.csv"),
        folder.run("audit data/labelled.csv"),
        "the group rules are repeatable"
    );
}

#[test]
fn a_model_remembers_its_own_columns_from_training_to_replay() {
    let folder = Folder::empty();
    let row = |number: u32| {
        format!(
            "1,1,{},{},{}\n",
            ["red", "blue"][number as usize % 2],
            number % 7,
            number % 2 * 100 + number % 7
        )
    };
    folder.write(
        "labels.csv",
        "tokens,quota,team,memory,label\n".to_owned() + &(0..140).map(row).collect::<String>(),
    );
    let trained = folder.json(
        "train labels.csv -o m.ares --add-categorical team --add-numeric memory --drop y --trees \
         20",
    );
    let features = column_of(&trained["importance"], "feature");
    assert!(
        features.starts_with(&["team".into(), "memory".into()])
            && !features.contains(&"y".into())
            && features.len() == 11
    );
    folder.write(
        "trace.csv",
        "submit,runtime_s,tokens,team,memory\n0,10,1,red,0\n1,10,1,BLUE,0\n2,10,1,red,6\n3,10,1,\
         red,1\n",
    );
    assert_eq!(
        numbers(
            &folder.run("replay trace.csv --capacity 1 -p m.ares --jobs-out -"),
            "first_start_s"
        ),
        [0.0, 30.0, 20.0, 10.0]
    );
    assert!(
        folder
            .fails(2, "train labels.csv -o m.ares --add-numeric Elapsed")
            .contains("only known once a job has run")
    );
}

fn column_of(list: &serde_json::Value, key: &str) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn the_search_sets_the_forest_beside_linear_models() {
    let json =
        Folder::with_samples().json("train data/labelled.csv -o m.ares --search --trees 9 --cv 3");
    assert_eq!(
        column_of(&json["rivals"], "name"),
        ["linear", "ridge", "lasso"]
    );
    assert!(number(&json, "/cv/rmse") < number(&json, "/rivals/0/rmse"));
    assert_eq!(json["parameters"]["trees"], json["search"]["best"]["trees"]);
}

#[test]
fn a_tuned_model_beats_the_baseline_later_and_works_everywhere() {
    let folder = Folder::with_samples();
    let tuned = folder.json(&format!(
        "tune {TRACE} --until 1d --evaluations 60 -o t.ares"
    ));
    assert!(
        tuned["search"]
            .as_array()
            .unwrap()
            .iter()
            .all(|step| number(step, "/evaluations") < 60.0)
    );
    let later = folder.json(&format!(
        "replay {TRACE} --from 1d -p quota -p t.ares --check"
    ));
    assert!(
        number(&later, "/runs/1/delay_min/mean") < 0.8 * number(&later, "/runs/0/delay_min/mean")
    );
    assert!(
        number(&later, "/runs/1/estimates/history/median_error_factor")
            < number(&later, "/runs/1/estimates/declared/median_error_factor")
    );
    assert!(
        folder.json(&format!("replay {TRACE} -p t.ares"))["warnings"]
            .to_string()
            .contains("tuned on some of these jobs")
    );
    assert!(folder.run("inspect t.ares").contains("ln(tokens)"));
    assert_eq!(
        folder.json("compare t.ares data/snapshot.csv")["rows"],
        folder.json("predict t.ares data/snapshot.csv")["rows"]
    );
    assert!(
        folder
            .run(&format!(
                "explain {TRACE} -p t.ares --job synthetic-5000 --at submit"
            ))
            .contains("forecast start")
    );
}

#[test]
fn tuning_never_looks_past_its_window() {
    let folder = Folder::with_samples();
    let trace = folder.text("data/trace.csv");
    folder.write(
        "short.csv",
        trace.lines().take(3000).collect::<Vec<_>>().join("\n"),
    );
    let rule = |file: &str| {
        folder.json(&format!(
            "tune {file} --quotas data/quotas.csv --until 15h --evaluations 30 -o t.ares"
        ))["rule"]
            .clone()
    };
    assert_eq!(rule("short.csv"), rule("data/trace.csv"));
}

#[test]
fn where_nothing_can_be_gained_the_baseline_is_recommended() {
    let text = Folder::with_samples()
        .run("tune data/trace.csv --capacity 1000000 --until 6h --evaluations 14 -o t.ares");
    assert!(
        text.starts_with("Verdict: inconclusive. Keep \"quota\"."),
        "{text}"
    );
}

#[test]
fn a_users_rule_and_slurms_site_term_can_be_tuned() {
    let folder = Folder::with_samples();
    let rule = folder.json(&format!(
        "tune {TRACE} --until 16h --evaluations 30 --rule mock_run/express.toml --guard 3h -o \
         r.ares"
    ))["rule"]
        .clone();
    assert!(
        rule["score"].as_str().unwrap().contains("short = ")
            && !rule["score"].as_str().unwrap().ends_with("short = 15")
            && rule["guard"]["least"] == "3h"
    );
    folder.write(
        "slurm.conf",
        "PriorityWeightAge=1000\nPriorityWeightFairshare=2000\n",
    );
    let site = folder.json(&format!(
        "tune {TRACE} --until 16h --evaluations 14 --slurm-conf slurm.conf -o s.ares"
    ));
    assert!(
        site["rule"]["site"]["range"] == 3000
            && site["rule"]["reserve"].is_null()
            && site["rule"]["victims"].is_null()
    );
    let replayed = folder.json(&format!("replay {TRACE} --until 16h -p s.ares"));
    assert_eq!(
        (&site["baseline"], &replayed["runs"][0]["admission"]),
        (&"multifactor".into(), &"conservative, depth 500".into())
    );
}

#[test]
fn a_dropped_feature_leaves_boosted_trees_by_any_of_its_names() {
    let folder = Folder::with_samples();
    for name in ["quota", "QuotaTokens", "'sla, quota'"] {
        let trained = folder.json(&format!(
            "train data/labelled.csv --learner boosted --trees 2 --drop {name} -o m.ares"
        ));
        assert!(!trained.to_string().contains("quota/tokens"), "{name}");
    }
    let whole = folder.json("train data/labelled.csv --learner boosted --trees 2 -o m.ares");
    assert!(whole.to_string().contains("quota/tokens"));
}
