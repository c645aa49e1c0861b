//! Tests how the rows and the settings in a site's files are read.

use super::sites::TestSite;

const PENDING: &str = "Start=Unknown End=Unknown ElapsedRaw=0 AllocTRES= State=PENDING";

fn skipped(site: &TestSite, options: &str) -> String {
    let read = site.load(options, &[]).unwrap().setup.read;
    assert_eq!(read.rows, read.jobs + read.skipped.values().sum::<usize>());
    read.skipped
        .iter()
        .map(|(reason, count)| format!("{count} {reason}"))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn jobs_that_are_running_pending_or_filtered_out_take_their_place() {
    let running = TestSite::of_nodes(1, "")
        .jobs("A 0 1x4 60 End=Unknown ElapsedRaw=900 State=RUNNING; B 5 1x4 1");
    assert_eq!(
        (running.starts().as_str(), skipped(&running, "").as_str()),
        ("B 900", "1 not_ended")
    );
    let array = TestSite::of_nodes(1, "").jobs(&format!(
        "7_[1-9%2] 0 1x4 1 {PENDING}; 8 5 1x4 1 Start=@900 End=@960"
    ));
    assert_eq!(
        (array.starts().as_str(), skipped(&array, "").as_str()),
        ("8 120", "1 never_started")
    );
    let filtered = TestSite::of_nodes(1, "").jobs("A 0 1x4 1 User=bo; B 5 1x4 1");
    assert_eq!(filtered.outcome("--where user=ann", "slurm", false), "B 60");
    assert_eq!(skipped(&filtered, "--where user=ann"), "1 filtered_out");
}

#[test]
fn a_job_that_ran_for_no_time_still_waits_and_blocks() {
    let site =
        TestSite::of_nodes(2, "").jobs("A 0 1x4 10; B 5 2x4 10 ElapsedRaw=0 End=@5; C 10 1x4 20");
    assert_eq!(site.starts(), "A 0; B 600; C 600");
}

#[test]
fn a_job_is_not_cut_at_its_limit() {
    assert_eq!(
        TestSite::of_nodes(1, "")
            .jobs("A 0 1x4 1 ElapsedRaw=85 End=@85 State=TIMEOUT; B 5 1x4 1")
            .starts(),
        "A 0; B 85"
    );
}

#[test]
fn a_later_dump_supersedes_an_earlier_and_attempts_are_one_job() {
    let joined = TestSite::of_nodes(1, "").jobs(&format!(
        "A 0 1x4 1 {PENDING}; A 0 1x4 1 End=Unknown State=RUNNING; A 0 1x4 1; B 5 1x4 1; B 5 1x4 1"
    ));
    assert_eq!(
        (joined.starts().as_str(), skipped(&joined, "").as_str()),
        ("A 0; B 60", "1 never_started, 1 not_ended, 1 repeated_job")
    );
    let attempts = "A 0 1x4 10 ElapsedRaw=100 End=@100 State=PREEMPTED; B 5 1x4 1";
    let site = TestSite::of_nodes(1, "").jobs(&format!("{attempts}; A 300 1x4 10"));
    assert_eq!(
        (site.starts().as_str(), skipped(&site, "").as_str()),
        ("A 0; B 600", "1 part_of_job")
    );
    assert_eq!(
        skipped(
            &TestSite::of_nodes(1, "").jobs(&format!("{attempts}; A 100 1x4 10 {PENDING}")),
            ""
        ),
        "1 never_started, 1 not_ended"
    );
}

#[test]
fn a_window_opens_with_the_jobs_that_were_running_on_their_nodes() {
    let site = TestSite::of_nodes(2, "")
        .jobs("A 0 1x4 1; B 0 1x4 10 NodeList=n2 Start=@20 End=@620; C 100 1x4 20; D 110 1x4 1");
    assert_eq!(
        site.outcome("--from 90s", "slurm", true),
        "C 100 n1; D 620 n2"
    );
}

#[test]
fn a_dump_that_begins_on_a_busy_cluster_is_measured_from_there() {
    let old = (0..4).map(|job| {
        format!(
            "old{job} {} 1x1 {} User=u{job}",
            job * 3600,
            1500 - job * 60
        )
    });
    let new = (0..200).map(|job| format!("new{job} {} 1x1 2", 86_400 + job * 60));
    let site = TestSite::of_nodes(2, "").jobs(&old.chain(new).collect::<Vec<_>>().join("; "));
    assert_eq!(skipped(&site, ""), "6 warm_up");
}

#[test]
fn the_recorded_starts_and_nodes_do_not_reach_the_replay() {
    let site = |record: &str| {
        TestSite::of_nodes(2, "")
            .jobs(&format!("A 0 1x2 10; B 5 1x2 10 {record}; C 9 1x4 1"))
            .places()
    };
    assert_eq!(
        site("Start=@700 End=@1300 NodeList=n2"),
        site("NodeList=n1")
    );
}

#[test]
fn a_job_that_no_node_can_hold_is_named() {
    let site = TestSite::of_nodes(2, "").jobs(
        "A 0 1x8 1; B 0 3x1 1; C 0 1x1 1 +gres/gpu=1; D 0 1x1 1 Constraints=gone; E 0 1x1 1 \
         Partition=old",
    );
    assert_eq!(
        (site.starts().as_str(), skipped(&site, "").as_str()),
        ("D 0; E 0", "3 fits_no_nodes")
    );
    for words in [
        "3 jobs are left out",
        "Job `A` has node=1,cpu=8",
        "asks for `gone`",
        "which get every node, tier 1 and job factor 1: old",
    ] {
        assert!(
            site.warnings().contains(words),
            "{words} is not in {}",
            site.warnings()
        );
    }
}

#[test]
fn lists_of_nodes_are_read_as_slurm_reads_them() {
    let conf = "NodeName=n10,n2 Features=f; NodeName=m[08-09] State=DOWN; NodeSet=s Feature=f \
                Nodes=gone; PartitionName=p Nodes=s,m08";
    let site = TestSite::new(conf).jobs("A 0 1x4 1; B 0 1x4 1; C 0 1x4 1");
    assert_eq!(site.places(), "A 0 n2; B 0 n10; C 60 n2");
    assert!(
        site.warnings().contains("shows one on them: m08, m09")
            && site.warnings().contains("left out: gone")
    );
    for huge in [
        "NodeName=n[1-1000000000]",
        "NodeName=n1; PartitionName=p Nodes=a[1-99999]b[1-99999]",
    ] {
        let error = TestSite::new(huge)
            .jobs("A 0 1x1 1")
            .load("", &[])
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("slurm.conf, line ") && error.contains("limit of 100000 nodes"),
            "{error}"
        );
    }
}

#[test]
fn what_is_set_and_not_modelled_is_named() {
    let conf = "TopologyPlugin=topology/tree; SchedulerParameters=bf_window=60,defer; \
                PreemptMode=SUSPEND,GANG; Licenses=x:1; NodeName=n1 Gres=nic:1; PartitionName=p \
                Nodes=n1 OverSubscribe=FORCE:2 MaxTime=60";
    let site = TestSite::new(conf).jobs("A 0 1x1 1").with(
        "qos.txt",
        "Name|Priority|Flags|GrpTRES|GrpTRESMins; normal|0|NoDecay|license/x=1|cpu=5",
    );
    let warnings = site.warnings();
    for name in [
        "topology/tree",
        "defer",
        "SUSPEND",
        "GANG",
        "OverSubscribe",
        "nodecay",
        "license/x",
        "ignored: GrpTRESMins",
    ] {
        assert!(warnings.contains(name), "{name} is not in {warnings}");
    }
    assert!(
        !warnings.contains("bf_window") && !warnings.contains("MaxTime"),
        "{warnings}"
    );
}

#[test]
fn a_capacity_asks_for_the_pool() {
    let site = TestSite::of_nodes(2, "").jobs("A 0 1x3 1");
    let setup = site.load("--capacity 6", &[]).unwrap().setup;
    assert!(setup.trace.catalog.site.is_none() && setup.trace.catalog.capacity == 6);
    assert!(
        site.load("--capacity 6", &["fcfs+slurm"])
            .err()
            .unwrap()
            .to_string()
            .contains("needs a site")
    );
}
