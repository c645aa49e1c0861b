//! Tests what `ares whatif` finds when the user names no change: who waits, what helps, and what to
//! buy.

use serde_json::{Value, json};

use crate::support::{Folder, SiteJob, number, run_of};

const CLUSTER: &str =
    "NodeName=n[1-8] CPUs=4\nNodeName=g1 CPUs=4 Gres=gpu:1\nPartitionName=p Nodes=ALL Default=YES";

/// Makes a site with `count` jobs of an hour each, which were submitted together and ran one after
/// the other.
fn queue(conf: &str, count: usize, tres: &str) -> Folder {
    let ids = Vec::from_iter((0..=count).map(|id| (id + 1).to_string()));
    let job = |at: usize| -> SiteJob {
        (
            &ids[at],
            "ann",
            "p",
            tres,
            0,
            Some(3600 * at as i64),
            Some(60),
            60,
        )
    };
    let other: SiteJob = (
        &ids[count],
        "bo",
        "p",
        "cpu=1",
        3600 * count as i64,
        Some(3600 * count as i64),
        Some(1),
        1,
    );
    Folder::site(conf, &Vec::from_iter((0..count).map(job).chain([other])))
}

#[test]
fn the_group_that_waits_is_named_and_gets_the_kind_of_node_that_it_can_use() {
    let folder = queue(CLUSTER, 12, "cpu=1,gres/gpu=1");
    let json = folder.json("whatif site");
    assert_eq!(
        json["diagnosis"]["groups"],
        json!([{"partition": "p", "need": {"gpus": ""}, "user": "ann", "users": 1, "share": 1.0, "reason": "gpus", "nodes": 1}])
    );
    let remedy = run_of(&json, "nodes=+1:g1");
    assert!(
        (number(remedy, "/delay_min/mean") - 1800.0 / 13.0).abs() < 0.5
            && remedy["verdict"] == "better",
        "{remedy}"
    );
    assert!(
        folder
            .run("whatif site")
            .replace('\n', " ")
            .contains("\"ann\" in the partition \"p\" that need GPUs (1 node) make up 100%")
    );
}

#[test]
fn idle_capacity_is_no_loss_of_more_hardware() {
    let json = queue(CLUSTER, 12, "cpu=1,gres/gpu=1")
        .json("whatif site --try 'nodes=+1:g1; nodes=+40:n1'");
    let idle = &json["runs"][1]["changes"]["idle_while_queued"];
    assert!(number(idle, "/value") > 1.5 * number(idle, "/baseline"));
    assert_eq!(json["runs"][1]["verdict"], "better");
}

#[test]
fn gpus_on_a_node_with_no_free_cpu_are_stranded() {
    let json = queue(
        "NodeName=g1 CPUs=4 Gres=gpu:4\nPartitionName=p Nodes=ALL Default=YES",
        3,
        "cpu=4,gres/gpu=1",
    )
    .json("whatif site");
    assert!(
        (number(&json, "/overview/nodes/share_of_gpus_stranded") - 0.75).abs() < 0.01,
        "{}",
        json["overview"]["nodes"]
    );
    assert_eq!(number(&json, "/overview/mean_wait_min"), 45.0);
}

#[test]
fn idle_nodes_of_another_partition_are_offered_with_the_command_for_that() {
    let conf = "NodeName=a1 CPUs=4\nNodeName=b[08-10] CPUs=4\nPartitionName=p Nodes=a1 Default=YES\nPartitionName=q Nodes=b[08-10]";
    let json = queue(conf, 4, "cpu=4").json("whatif site");
    let remedy = run_of(&json, "PartitionName=p Nodes=a1,b[08-10]");
    assert_eq!(number(remedy, "/delay_min/mean"), 0.0);
    assert_eq!(
        remedy["remedy"]["commands"],
        json!(["scontrol update PartitionName=p 'Nodes=a1,b[08-10]'"])
    );
}

#[test]
fn the_line_to_paste_keeps_the_other_parameters_of_the_scheduler() {
    let json = queue(
        &format!("{CLUSTER}\nSchedulerParameters=bf_window=30,bf_interval=10"),
        3,
        "cpu=1,gres/gpu=1",
    )
    .json("whatif site");
    assert_eq!(
        run_of(&json, "bf_window=60")["remedy"]["conf_lines"],
        json!(["SchedulerParameters=bf_window=60,bf_interval=10"])
    );
}

#[test]
fn a_purchase_stays_within_the_budget_and_holds_only_what_helps() {
    let folder = queue(CLUSTER, 6, "cpu=1,gres/gpu=1");
    let purchase = |budget: u32| -> Value {
        folder.json(&format!(
            "whatif site --price g1=30 --price n1=10 --budget {budget}"
        ))["purchase"]
            .take()
    };
    // The largest budget allows too many mixes of nodes to try them all. The search must buy no
    // more nodes than are needed to end all waiting.
    for (budget, nodes, cost) in [
        (20, json!({}), 0.0),
        (80, json!({"g1": 2}), 60.0),
        (6000, json!({"g1": 5}), 150.0),
    ] {
        let found = purchase(budget);
        assert_eq!((&found["nodes"], number(&found, "/cost")), (&nodes, cost));
    }
    let curve = &Folder::with_samples().json("whatif data/site --price p=1 --budget 1")["purchase"]
        ["curve"];
    assert!(number(curve, "/0/mean_delay_min_with_growth") > number(curve, "/0/mean_delay_min"));
    assert!(number(curve, "/1/mean_delay_min") < number(curve, "/0/mean_delay_min"));
    for (options, advice) in [
        ("--price g1=1,000 --budget 5", "a plain number"),
        (
            "--price h=1 --budget 5",
            "unknown partition, feature or node",
        ),
        ("--price g1=1", "--budget"),
    ] {
        assert!(
            folder
                .fails(2, &format!("whatif site {options}"))
                .contains(advice)
        );
    }
}

#[test]
fn nodes_that_are_kept_from_most_users_are_not_offered() {
    for setting in ["AllowAccounts=bo", "State=DOWN"] {
        let conf = format!(
            "NodeName=a1,b1 CPUs=4\nPartitionName=p Nodes=a1 Default=YES\nPartitionName=q Nodes=b1 {setting}"
        );
        assert!(
            !queue(&conf, 4, "cpu=4")
                .run("whatif site")
                .contains("Nodes=a1,b1")
        );
    }
}

#[test]
fn jobs_that_wait_for_a_licence_get_more_of_it() {
    let json = queue(
        &format!("{CLUSTER}\nLicenses=solver:1"),
        2,
        "cpu=1,license/solver=1",
    )
    .json("whatif site");
    assert_eq!(json["diagnosis"]["limits"][0]["limit"], "license/solver=1");
    assert_eq!(
        number(run_of(&json, "Licenses=solver:2"), "/delay_min/mean"),
        0.0
    );
}
