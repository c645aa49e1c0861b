//! Tests that a policy which leaves Ares, as a table of priorities or as a file, is the same policy
//! that was judged.

use crate::support::{Folder, TRACE, column, numbers};

const QUICK: &str = "--until 1d --evaluations 1 --repeats 0";

#[test]
fn an_export_for_onnx_replays_as_its_model_does() {
    let folder = Folder::with_samples();
    for options in ["--learner forest", "--around models/sample.ares", "--fill"] {
        folder.run(&format!(
            "tune {TRACE} {QUICK} --for onnx {options} -o m.ares"
        ));
        folder.run("export m.ares -o m.onnx");
        let call = format!(
            "replay {TRACE} --from 1d --repeats 0 -p quota -p m.ares -p m.onnx --jobs-out -"
        );
        let ends = column(&folder.run(&call), "finish_s");
        let [baseline, model, file] = Vec::from_iter(ends.chunks(ends.len() / 3))[..] else {
            unreachable!()
        };
        assert!(model == file && model != baseline, "{options}");
    }
    let on_training_jobs = folder.json(&format!("replay {TRACE} -p quota -p m.onnx"));
    assert_eq!(on_training_jobs["runs"][1]["advice"], "keep");
    let said = folder.fails(2, &format!("replay {TRACE} -p m.onnx:guard=1h"));
    assert!(said.contains("part of its graph"), "{said}");
}

#[test]
fn a_file_whose_graph_contradicts_its_guard_is_not_replayed() {
    let folder = Folder::with_samples();
    folder.run(&format!(
        "tune {TRACE} {QUICK} --for onnx --around mock_run/express.toml --guard 2h -o m.ares"
    ));
    folder.run("export m.ares -o m.onnx");
    let mut bytes = folder.bytes("m.onnx");
    let stated = bytes.windows(4).position(|text| text == b"\"2h\"").unwrap();
    bytes[stated + 2] = b'm';
    folder.write("m.onnx", bytes);
    let said = folder.fails(1, &format!("replay {TRACE} -p m.onnx"));
    assert!(said.contains("does not apply the guard"), "{said}");
}

#[test]
fn a_model_that_a_score_cannot_carry_is_not_exported() {
    let folder = Folder::empty();
    folder.write("plan.ares", include_bytes!("../fixtures/plan-v2.ares"));
    folder.write("tuned.ares", include_bytes!("../fixtures/tuned-v3.ares"));
    for (model, cause) in [("plan", "`plan`"), ("tuned", "estimates from history")] {
        let said = folder.fails(1, &format!("export {model}.ares -o m.onnx"));
        let ways_forward = ["tune --for onnx", "ares serve"];
        assert!(
            said.contains(cause) && ways_forward.iter().all(|way| said.contains(way)),
            "{said}"
        );
        assert!(!folder.path("m.onnx").exists());
    }
}

#[test]
fn predict_and_compare_put_an_overdue_job_first() {
    let folder = Folder::with_samples();
    folder.write("small.toml", "score = \"tokens\"");
    folder.run(&format!(
        "tune {TRACE} {QUICK} --around small.toml --guard 1h -o m.ares"
    ));
    folder.write(
        "queue.csv",
        "id,tokens,x,waiting_min,priority\nsmall,10,2,60,1\nold,900,2,61,2\nimportant,50,0,0,3\n",
    );
    let predicted = folder.run("predict m.ares queue.csv --explain");
    assert_eq!(
        numbers(&predicted, "predicted_priority"),
        [10.0, -1_000_061.0, -3_999_950.0]
    );
    assert_eq!(
        numbers(&predicted, "unguarded_priority"),
        [10.0, 900.0, 50.0]
    );
    assert_eq!(numbers(&predicted, "overdue"), [0.0, 1.0, 0.0]);
    assert_eq!(
        numbers(&predicted, "contribution_guard"),
        [0.0, -1_000_961.0, -4e6]
    );
    let compared = folder.run("compare m.ares queue.csv -o -");
    assert_eq!(numbers(&compared, "model_rank"), [3.0, 2.0, 1.0]);
}

#[test]
fn the_queue_of_a_round_scores_the_same_from_its_table() {
    let folder = Folder::with_samples();
    folder.write(
        "all.toml",
        "score = \"remaining + estimate / 7 + limit / 11 + submit / 13\"",
    );
    folder.run(&format!("tune {TRACE} {QUICK} --around all.toml -o m.ares"));
    folder.run(&format!(
        "compare m.ares --trace {TRACE} --at 36h -o queue.csv"
    ));
    let again = folder.run("predict m.ares queue.csv");
    let pairs = numbers(&again, "predicted_priority")
        .into_iter()
        .zip(numbers(&again, "original_predicted_priority"));
    assert!(
        pairs
            .into_iter()
            .all(|(predicted, replayed)| (predicted - replayed).abs() < 1e-6)
    );

    folder.write("left.toml", "score = \"remaining\"");
    folder.write(
        "overrun.csv",
        "tokens,EstimatedRemainingRunningTimeInMins\n1,0\n1,\n",
    );
    let predicted = folder.run("predict left.toml overrun.csv");
    assert_eq!(numbers(&predicted, "predicted_priority"), [0.0, 360.0]);
}

#[test]
fn a_tuning_searches_only_what_its_target_can_run() {
    let folder = Folder::with_samples();
    let tuned = |call: &str| {
        let tuning = folder.json(&format!(
            "tune {call} --evaluations 1 --repeats 0 -o m.ares"
        ));
        (
            tuning["finalists"].to_string(),
            folder.json("inspect m.ares")["rule"].clone(),
        )
    };
    let (finalists, rule) = tuned(&format!("{TRACE} --for slurm"));
    assert!(
        finalists.contains("least area") && rule["site"].is_object() && rule["victims"].is_null()
    );
    assert_eq!(rule["conditions"]["admission"], "conservative, depth 500");
    let (finalists, rule) = tuned("data/site");
    assert!(finalists.contains("least area") && rule["site"].is_object());
    let refusal = folder.fails(2, "serve m.ares --capacity 8");
    assert!(refusal.contains("judged under Slurm's passes"), "{refusal}");
    folder.run("serve m.ares+conservative --capacity 8");
    assert!(tuned("data/site --for ares").1["site"].is_null());
    let (finalists, rule) = tuned(&format!("{TRACE} --baseline fcfs+easy --for onnx"));
    assert!(!finalists.contains("plan"));
    folder.run("export m.ares -o m.onnx");
    let capacity = &rule["conditions"]["load"]["capacity"];
    let served = |options: &str| {
        let mut command = folder.command(&format!("serve m.ares --capacity {capacity} {options}"));
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert!(served("--round 7m").contains("was judged with --round 6m"));
    assert!(!served("--round 6m").contains("was judged with"));
    folder.fails(2, &format!("tune {TRACE} --for slurm --fill -o m.ares"));
    folder.fails(
        2,
        &format!("tune {TRACE} --for onnx --estimates history -o m.ares"),
    );
    folder.fails(2, "tune data/site --for onnx --learner weights -o new.conf");
}
