//! Tests that files in the stored formats of earlier releases still open, and keep their meaning.

use crate::support::{Folder, number, succeeded};

#[test]
fn label_rules_of_version_1_give_the_same_labels() {
    let folder = Folder::with_samples();
    folder.write(
        "rules.toml",
        include_str!("../fixtures/label-rules-v1.toml"),
    );
    let json = folder.json("label data/snapshot.csv --rules rules.toml");
    let critical = ["rows", "least_label", "greatest_label"]
        .map(|key| number(&json, &format!("/groups/0/{key}")));
    assert_eq!(critical, [3.0, 24.8725, 31.0472]);
}

#[test]
fn a_site_folder_of_version_1_gives_the_same_replay() {
    let site = std::fs::canonicalize("tests/fixtures/site-v1").unwrap();
    let json = Folder::empty().json(&format!("replay '{}'", site.display()));
    assert_eq!(json["warnings"], serde_json::json!([]));
    assert_eq!(number(&json, "/runs/0/delay_min/jobs"), 12.0);
    assert_eq!(number(&json, "/runs/0/delay_min/mean"), 0.33194444444444443);
}

#[test]
fn a_model_states_its_own_format_version() {
    let folder = Folder::with_samples();
    folder.write("first.ares", include_bytes!("../fixtures/sample-v1.ares"));
    folder.write("second.ares", include_bytes!("../fixtures/forest-v2.ares"));
    folder.run("train data/labelled.csv --trees 2 -o new.ares");
    let versions = ["first", "second", "new"].map(|name| {
        number(
            &folder.json(&format!("inspect {name}.ares")),
            "/format_version",
        )
    });
    assert_eq!(versions, [1.0, 2.0, 3.0]);
}

#[test]
fn a_tuned_model_of_version_3_gives_the_same_replay() {
    let folder = Folder::with_samples();
    folder.write("m.ares", include_bytes!("../fixtures/tuned-v3.ares"));
    // The file holds the scores, the guard and the choice of jobs that yield, but not the predictor
    // of run times.
    let json = folder.json("replay data/trace.csv --quotas data/quotas.csv -p m.ares:estimates=declared -p m.ares --repeats 0");
    assert_eq!(number(&json, "/runs/0/delay_min/mean"), 39.844097222222224);
    assert!(json["runs"][1]["estimates"].is_object());
}

#[test]
fn a_service_goes_on_from_a_state_of_version_1() {
    let folder = Folder::empty();
    folder.write("question", r#"{"time_s": 1080, "ask": "rank"}"#);
    for (state, policy, expected) in [
        (
            &include_bytes!("../fixtures/serve-plan-v1.state")[..],
            "plan:estimates=history,guard=1h",
            ["long", "short", "late"],
        ),
        (
            include_bytes!("../fixtures/serve-shares-v1.state"),
            "fairshare:limits=queues",
            ["short", "late", "long"],
        ),
    ] {
        folder.write("state", state);
        let mut service = folder.command(&format!("serve {policy} --capacity 10 --state state"));
        let question = std::fs::File::open(folder.path("question")).unwrap();
        let reply = succeeded(service.stdin(question).output().unwrap());
        let reply: serde_json::Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(
            [0, 1, 2].map(|place| &reply["order"][place]["id"]),
            expected
        );
    }
}

#[test]
fn a_cluster_file_of_version_1_means_the_same() {
    let folder = Folder::empty();
    folder.write("cluster.toml", include_str!("../fixtures/cluster-v1.toml"));
    folder.write(
        "jobs.csv",
        "job_id,user,queue,submit_s,runtime_s,nodes\n1,ann,short,0,7200,2\n2,ann,short,0,60,2\n3,bo,long,0,600,1\n4,bo,long,0,60,1\n5,cy,long,19000,60,1\n",
    );
    let jobs = folder.run("replay jobs.csv --cluster cluster.toml --jobs-out -");
    assert_eq!(
        crate::support::numbers(&jobs, "first_start_s"),
        [0.0, 3600.0, 0.0, 600.0, 21_600.0]
    );
}
