//! Tests `ares whatif` and `ares tune --learner weights` on sites for which the right answers are
//! known.

use serde_json::Value;

use crate::support::{Folder, SiteJob, number, run_of};

const ONE_NODE: &str = "NodeName=n1 CPUs=4 RealMemory=8000 Gres=gpu:1\nPartitionName=p Nodes=n1 \
                        Default=YES MaxTime=120";

/// Two jobs of ten minutes that are submitted together, each with a time limit of an hour.
fn pair(tres: &str) -> Folder {
    Folder::site(
        ONE_NODE,
        &[
            ("1", "ann", "p", tres, 0, Some(0), Some(10), 60),
            ("2", "ann", "p", tres, 0, Some(600), Some(10), 60),
        ],
    )
}

fn mean_delays(json: &Value) -> Vec<f64> {
    json["runs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| number(run, "/delay_min/mean"))
        .collect()
}

#[test]
fn what_a_job_lacks_is_named_and_the_remedy_for_it_works() {
    let cases = [
        ("cpu=4,mem=1G", "cpus", "nodes=+1:p"),
        ("cpu=1,mem=5G", "memory", "memory=+50%:p"),
        ("cpu=1,gres/gpu=1", "gpus", "nodes=+1:p"),
    ];
    for (tres, reason, remedy) in cases {
        let json = pair(tres).json("whatif site");
        assert_eq!(
            json["diagnosis"]["waiting"],
            serde_json::json!([{"partition": "p", "reason": reason, "job_min": 10.0}])
        );
        let run = run_of(&json, remedy);
        assert_eq!(number(run, "/delay_min/mean"), 0.0);
        assert_eq!(run["changes"]["mean_delay"]["direction"], "better");
        assert_eq!(run["verdict"], "inconclusive", "only one job gains");
        assert_eq!(
            [
                mean_delays(&json)[0],
                number(run_of(&json, "limits=honest"), "/delay_min/mean")
            ],
            [5.0; 2]
        );
    }
}

#[test]
fn a_limit_and_a_reservation_are_found_and_can_be_changed() {
    let folder = pair("cpu=1");
    folder.write("site/qos.txt", "Name|Priority|MaxJobsPU\nnormal|0|1\n");
    folder.write(
        "site/assoc.txt",
        "Account|User|ParentName|Share\nroot|||1\nann||root|1\nann|ann||1\n",
    );
    let json = folder.json("whatif site");
    assert_eq!(
        json["diagnosis"]["limits"][0]["limit"],
        "QOS=normal MaxJobsPU=1"
    );
    assert_eq!(
        (json["runs"][1]["policy"].as_str(), mean_delays(&json)[1]),
        (Some("QOS=normal MaxJobsPU=2"), 0.0)
    );
    let tries = "--try 'QOS=normal MaxJobsPerUser=-1' --try 'QOS=normal MaxJobsPU=-1; Account=ann \
                 GrpTRES=cpu=1'";
    assert_eq!(
        mean_delays(&folder.json(&format!("whatif site {tries}"))),
        [5.0, 0.0, 5.0]
    );

    let folder = pair("cpu=1");
    folder.write(
        "site/reservations.txt",
        "Name|Start|End|NodeNames|Flags\nm|1700000100|1700001200|n1|MAINT\n",
    );
    let json = folder.json("whatif site");
    assert_eq!(json["diagnosis"]["waiting"][0]["reason"], "reservation");
    assert_eq!(
        (json["runs"][1]["policy"].as_str(), &mean_delays(&json)[..2]),
        (Some("reservations=off"), &[20.0, 0.0][..])
    );
}

#[test]
fn jobs_that_no_longer_fit_count_against_a_change() {
    let jobs = [
        ("1", "ann", "p", "cpu=4", 0, Some(0), Some(50), 60),
        ("2", "bo", "p", "cpu=2", 1, Some(3000), Some(5), 60),
    ];
    let json = Folder::site(ONE_NODE, &jobs)
        .json("whatif site --try 'PartitionName=p MaxTime=30' --try 'NodeName=n1 CPUs=2'");
    for (run, note) in [
        (
            1,
            "In p, 1 job asked for more than 30.0 min and needed less",
        ),
        (2, "1 job no longer fits"),
    ] {
        let run = &json["runs"][run];
        assert_eq!(
            (
                number(run, "/rejected"),
                number(run, "/delay_min/mean"),
                &run["verdict"]
            ),
            (1.0, 0.0, &"mixed".into())
        );
        assert!(
            run["notes"][0].as_str().unwrap().starts_with(note),
            "{}",
            run["notes"]
        );
    }
}

#[test]
fn a_remedy_for_the_selected_jobs_says_at_once_that_the_other_jobs_pay() {
    let ids = Vec::from_iter((1..=72).map(|id| id.to_string()));
    // Every three hours, a small job of ann's would fit, but waits behind a large job of bob's.
    let burst = [
        ("ann", "cpu=3", 0, 0, 10),
        ("bob", "cpu=4", 1, 10, 60),
        ("ann", "cpu=1", 2, 70, 20),
    ];
    let jobs = ids.iter().enumerate().map(|(at, id)| -> SiteJob {
        let (user, tres, submit_min, start_min, run_min) = burst[at % 3];
        let [submit, start] = [submit_min, start_min].map(|min| 60 * (at as i64 / 3 * 180 + min));
        (
            id,
            user,
            "p",
            tres,
            submit,
            Some(start),
            Some(run_min),
            2 * run_min,
        )
    });
    let conf = format!("PriorityWeightAge=1000\n{ONE_NODE}");
    let summary = Folder::site(&conf, &Vec::from_iter(jobs))
        .run("whatif site --where user=ann")
        .replace('\n', " ");
    assert!(
        summary.contains("but at a cost to the jobs that are filtered out")
            && summary.contains("better, but other jobs pay"),
        "{summary}"
    );
}

#[test]
fn honest_limits_let_a_job_backfill_and_the_others_gain() {
    let jobs = [
        ("1", "ann", "p", "cpu=2", 0, Some(0), Some(50), 50),
        ("2", "ann", "p", "cpu=4", 60, Some(3000), Some(1), 1),
        ("3", "bo", "p", "cpu=2", 120, Some(3060), Some(20), 120),
        ("4", "ann", "p", "cpu=4", 2700, Some(4260), Some(1), 1),
    ];
    let json = Folder::site(ONE_NODE, &jobs).json("whatif site");
    let first = &json["diagnosis"]["over_requesters"][0];
    let others = ["baseline", "value"]
        .map(|side| number(first, &format!("/others_mean_delay_min/{side}")) * 3.0);
    assert_eq!(
        (first["user"].as_str(), others.map(f64::round)),
        (Some("bo"), [49.0 + 26.0, 49.0 + 6.0])
    );
}

#[test]
fn on_the_sample_the_same_settings_change_nothing_and_more_load_costs() {
    let folder = Folder::with_samples();
    folder.write(
        "other.conf",
        folder
            .text("data/site/slurm.conf")
            .replace("bf_interval=2", "bf_interval=60"),
    );
    let json = folder.json(
        "whatif data/site --try PriorityWeightAge=1000 --try other.conf --try bf_interval=60 \
         --try load=+30% --try nodes=-1:old",
    );
    let (delays, replayed) = (
        mean_delays(&json),
        folder.json("replay data/site --slurm-conf other.conf"),
    );
    assert!(
        json["runs"][1]["reason"]
            .as_str()
            .unwrap()
            .ends_with("gives exactly the same schedule.")
    );
    assert!(delays[2] != delays[0] && [delays[2]; 2] == [delays[3], mean_delays(&replayed)[0]]);
    assert_eq!(
        (
            &json["runs"][4]["verdict"],
            &json["runs"][4]["delay_min"]["jobs"]
        ),
        (&"worse".into(), &json["runs"][0]["delay_min"]["jobs"])
    );
    assert!(
        delays[5] > delays[0]
            && json["fidelity"]["verdict"] == "close"
            && json["runs"][4]["who_pays"].is_object()
    );
    let found = folder.json("whatif data/site --repeats 0");
    let waited: f64 = found["diagnosis"]["waiting"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| number(entry, "/job_min"))
        .sum();
    assert!((waited / number(&found, "/runs/0/delay_min/jobs") - delays[0]).abs() < 1e-9);
}

#[test]
fn a_change_that_could_show_nothing_is_refused() {
    let folder = pair("cpu=4");
    let cases = [
        ("PriorityWeightAeg=1", "the valid ones are"),
        (
            "SchedulerParameters=defer",
            "the simulation leaves out defer",
        ),
        ("'PartitionName=q MaxTime=5'", "unknown partition `q`"),
        ("'NodeName=n2 Weight=5'", "a new one needs CPUs="),
        ("nodes=2", "such as +2"),
        ("PreemptType=preempt/qos", "set both"),
        ("'NodeName=DEFAULT CPUs=8'", "only sets defaults"),
        ("'PartitionName=p Nodes=ALL,n9'", "on no NodeName line"),
        ("nodes=-1", "must keep one"),
        ("'QOS=normal MaxJobsPU=2'", "--qos"),
        ("missing.conf", "neither a slurm.conf nor Key=Value"),
    ];
    for (change, advice) in cases {
        let said = folder.fails(2, &format!("whatif site --try {change}"));
        assert!(said.contains(advice), "{said}");
    }
}

/// Makes a site on which, in each hour, a large and long job of `wide_user` is submitted just
/// before several small and short jobs. All of them wait for a job that is already running.
fn mixed_sizes(wide_user: &str) -> Folder {
    let ids: Vec<String> = (1..=300).map(|id| id.to_string()).collect();
    let job = |at: usize| -> SiteJob {
        let (user, tres, run) = match at % 10 {
            0 => ("ann", "cpu=4", 2),
            1 => (wide_user, "cpu=4", 20),
            _ => ("ann", "cpu=1", 1),
        };
        let submit = (at / 10 * 3600 + at % 10) as i64;
        (
            &ids[at],
            user,
            "p",
            tres,
            submit,
            Some(submit),
            Some(run),
            run,
        )
    };
    Folder::site(
        &format!("{ONE_NODE}\n# ours\nPriorityWeightAge=10  # since May"),
        &(0..300).map(job).collect::<Vec<_>>(),
    )
}

#[test]
fn tuned_weights_change_only_their_lines_and_do_what_was_said_of_them() {
    let folder = mixed_sizes("ann");
    let json = folder.json("tune site --learner weights -o new.conf");
    let (old, new) = (folder.text("site/slurm.conf"), folder.text("new.conf"));
    assert_eq!(
        (
            json["changes"]["PriorityFavorSmall"].as_str(),
            json["verdict"].as_str()
        ),
        (Some("YES"), Some("better")),
        "{}",
        json["changes"]
    );
    // In this made-up record every job starts at once, which no cluster of that size can do.
    assert!(json["fidelity"]["verdict"] == "far" && json["advice"] == "keep");
    assert!(
        new.starts_with(&old)
            && new.lines().count()
                == old.lines().count() + json["changes"].as_object().unwrap().len()
    );
    let tried = mean_delays(&folder.json("whatif site --try new.conf"));
    assert!(
        (tried[1] / tried[0] - number(&json, "/unseen/ratios/mean_delay")).abs() < 0.01
            && tried[1] < tried[0] / 2.0
    );
    assert!(
        folder
            .fails(2, "tune site --learner weights -o new.ares")
            .contains("slurm.conf")
    );
}

#[test]
fn weights_that_would_take_from_an_accounts_share_are_not_proposed() {
    let folder = mixed_sizes("bo");
    let shares =
        "Account|User|ParentName|Share\nroot|||1\nann||root|1\nann|ann||1\nbo||root|99\nbo|bo||1\n";
    folder.write("site/assoc.txt", shares);
    let json = folder.json("tune site --learner weights -o new.conf");
    assert_eq!(
        (json["changes"].to_string(), json["advice"].as_str()),
        ("{}".into(), Some("keep"))
    );
    assert_eq!(folder.bytes("new.conf"), folder.bytes("site/slurm.conf"));
    assert_eq!(
        (
            json["accounts"][0]["account"].as_str(),
            number(&json, "/accounts/0/share")
        ),
        (Some("bo"), 0.99)
    );
}

#[test]
fn no_share_of_the_nodes_is_no_node() {
    let delays = mean_delays(&pair("cpu=4,node=1").json("whatif site --try nodes=+0%"));
    assert!(delays[0] > 0.0 && delays[0] == delays[1], "{delays:?}");
}

#[test]
fn a_trial_means_what_the_same_lines_would_in_a_file() {
    let folder = pair("cpu=4");
    let means = |change: &str| {
        mean_delays(&folder.json(&format!("whatif site --repeats 0 --try '{change}'")))
    };
    assert_eq!(
        means("PartitionName=p Nodes=n1,n2; NodeName=n2 CPUs=4 RealMemory=8000"),
        [5.0, 0.0]
    );
    assert_eq!(
        means("nodes=+1; PartitionName=p MaxJobsPU=2; MaxJobsPU=1"),
        [5.0, 5.0]
    );
    assert_eq!(
        means("nodes=+1; PartitionName=p MaxJobsPU=1; MaxJobsPU=2"),
        [5.0, 5.0]
    );
}

#[test]
fn other_billing_does_not_turn_the_usage_of_the_logs_jobs_into_earlier_usage() {
    let folder = Folder::site(
        &format!("{ONE_NODE}\nPriorityType=priority/multifactor\nPriorityWeightFairshare=1000"),
        &[
            ("1", "cy", "p", "cpu=4", 0, Some(0), Some(10), 60),
            ("2", "ann", "p", "cpu=4", 1, Some(600), Some(50), 60),
            ("3", "bo", "p", "cpu=4", 2, Some(3600), Some(1), 60),
        ],
    );
    let account = folder
        .text("site/sacct.psv")
        .lines()
        .nth(1)
        .unwrap()
        .split('|')
        .nth(2)
        .unwrap()
        .to_owned();
    let users = [("ann", 12_000), ("bo", 240), ("cy", 2400)]
        .map(|(user, usage)| format!(" {account}|{user}|1|{usage}\n"));
    folder.write(
        "site/shares.txt",
        format!(
            "Account|User|RawShares|RawUsage\nroot|||0\n {account}||1|0\n{}",
            users.concat()
        ),
    );
    let means = mean_delays(
        &folder.json("whatif site --repeats 0 --try 'PartitionName=p TRESBillingWeights=CPU=0.1'"),
    );
    assert!(means[0] > 20.0 && means[1] == means[0], "{means:?}");
}

#[test]
fn weights_are_tuned_on_a_cluster_that_a_few_thousand_jobs_never_fill() {
    let conf = "NodeName=n[1-50] CPUs=256\nPartitionName=p Nodes=ALL Default=YES\nSchedulerType=sched/builtin\nSelectType=select/cons_tres\nSelectTypeParameters=CR_CPU\nPriorityType=priority/multifactor\nPriorityWeightAge=1000";
    let folder = Folder::site(conf, &[]);
    // One job in ten is large and long, and those jobs alone make a load of 1.2.
    let rows = (1..=24_000).map(|id| {
        let (cpus, minutes) = if id % 10 == 0 { (32, 720) } else { (1, 5) };
        format!(
            "{id}|ann|{}|{}|{minutes}|1|{cpus}\n",
            1_700_000_000 + 9 * id,
            60 * minutes
        )
    });
    folder.write(
        "site/sacct.psv",
        format!(
            "JobID|User|Submit|ElapsedRaw|TimelimitRaw|NNodes|NCPUS\n{}",
            String::from_iter(rows)
        ),
    );
    folder.run("tune site --learner weights --evaluations 8 --repeats 0 -o new.conf");
    let means = mean_delays(&folder.json("whatif site --repeats 0 --try new.conf"));
    assert!(means[1] < 0.5 * means[0], "{means:?}");
}
