//! Tests `ares export` and `ares import`. The tests in `python/tests` also compare both with
//! onnxruntime and with the libraries that train such trees.

use crate::support::{Folder, TRACE, column, numbers};

/// One tree in the form that onnxmltools writes for XGBoost, with the features tokens, waiting and
/// estimate. Its score is 10 if the estimate is missing or at least 60.1 in single precision.
/// Otherwise the score is 0 below 100 tokens, and 5 from 100 tokens on.
pub const TREES: &[u8] = include_bytes!("../../models/trees.onnx");
const IMPORT: &str = "import trees.onnx --features tokens,waiting,estimate";
const JOBS: &str = "tokens,waiting,estimate\n99,1,60.09\n100,1,60.09\n1,1,60.099998\n1,1,\n";

fn folder() -> Folder {
    let folder = Folder::with_samples();
    folder.write("trees.onnx", TREES);
    folder.write("jobs.csv", JOBS);
    folder
}

fn scores(folder: &Folder, model: &str) -> Vec<f64> {
    numbers(
        &folder.run(&format!("predict {model} jobs.csv")),
        "predicted_priority",
    )
}

#[test]
fn imported_trees_keep_their_strict_tests_single_precision_and_missing_values() {
    let folder = folder();
    folder.run(&format!("{IMPORT} -o m.ares"));
    folder.run(&format!("{IMPORT} --higher-is-urgent -o negated.ares"));
    folder.write(
        "stored.ares",
        include_bytes!("../fixtures/imported-v2.ares"),
    );
    assert_eq!(scores(&folder, "m.ares"), [0.0, 5.0, 10.0, 10.0]);
    assert_eq!(scores(&folder, "stored.ares"), [0.0, 5.0, 10.0, 10.0]);
    assert_eq!(scores(&folder, "negated.ares"), [0.0, -5.0, -10.0, -10.0]);
}

#[test]
fn imported_trees_replay_as_the_same_formula_does() {
    let folder = folder();
    folder.run(&format!("{IMPORT} -o m.ares"));
    let formula =
        "max(10 * min(1, floor(remaining / 60.099996567)), 5 * min(1, floor(tokens / 100)))";
    folder.write("same.toml", format!("score = \"{formula}\""));
    let runs = &folder.json(&format!(
        "replay {TRACE} --repeats 0 --check -p m.ares -p same.toml -p fcfs"
    ))["runs"];
    assert_eq!(runs[0]["delay_min"], runs[1]["delay_min"]);
    assert_ne!(runs[0]["delay_min"], runs[2]["delay_min"]);
}

#[test]
fn a_file_that_cannot_be_imported_is_refused_with_the_cause() {
    let folder = folder();
    folder.write("cut.onnx", &TREES[..TREES.len() / 2]);
    std::fs::File::create(folder.path("huge.onnx"))
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    folder.run("export models/sample.ares -o own.onnx");
    for (status, call, cause) in [
        (1, "cut.onnx", "cut short"),
        (1, "huge.onnx", "limit"),
        (1, "own.onnx", "the model that it came from"),
        (2, "trees.onnx --features tokens,waiting", "takes 3 columns"),
        (2, "trees.onnx --features tokens,x,x", "a name of its own"),
    ] {
        let said = folder.fails(status, &format!("import {call} -o m.ares"));
        assert!(
            said.contains(cause) && !folder.path("m.ares").exists(),
            "{call}: {said}"
        );
    }
}

#[test]
fn the_vectors_of_an_export_have_its_inputs_and_the_scores_of_predict() {
    let folder = folder();
    let json = folder.json("export models/sample.ares -o m.onnx --vectors vectors.csv");
    let vectors = folder.text("vectors.csv");
    let inputs: Vec<&str> = json["inputs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap())
        .collect();
    assert_eq!(
        vectors.lines().next().unwrap(),
        format!("{},predicted_priority", inputs.join(","))
    );
    assert!(
        column(&vectors, "x").contains(&String::new()),
        "no value is missing"
    );
    folder.write(
        "jobs.csv",
        vectors.replace("predicted_priority", "expected"),
    );
    let again =
        folder.run("predict models/sample.ares jobs.csv --unit waiting=m --unit estimate=m");
    assert_eq!(
        numbers(&again, "predicted_priority"),
        numbers(&again, "expected")
    );
}

#[test]
fn a_check_refuses_trees_that_do_not_give_the_scores_of_their_source() {
    let folder = folder();
    let words = format!("{IMPORT} --check check.csv -o m.ares");
    folder.write(
        "check.csv",
        "tokens,waiting,estimate,source\n99,1,5,0\n100,1,5,6\n",
    );
    assert!(folder.fails(1, &words).contains("line 3"));
    assert!(!folder.path("m.ares").exists());
    folder.write(
        "check.csv",
        "tokens,waiting,estimate,source\n99,1,5,0\n100,1,5,5\n",
    );
    folder.run(&words);
    assert_eq!(scores(&folder, "m.ares"), [0.0, 5.0, 10.0, 10.0]);
}
