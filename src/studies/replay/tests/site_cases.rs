//! Tests Slurm's rules, each on a site that is small enough to work out by hand.

use super::sites::TestSite;

/// On two nodes, B has to wait for A.
const BASE: &str = "A 0 1x4 10; B 5 2x4 10";

fn base(settings: &str, more: &str) -> TestSite {
    TestSite::of_nodes(2, settings).jobs(&format!("{BASE}; {more}"))
}

#[test]
fn a_job_is_backfilled_only_if_it_ends_before_the_reservation() {
    assert_eq!(base("", "C 10 1x4 9").starts(), "A 0; B 600; C 30");
    assert_eq!(
        base("", "C 40 1x4 9").starts(),
        "A 0; B 600; C 1200",
        "its end would touch B's start"
    );
}

#[test]
fn the_parameters_of_the_passes_are_applied() {
    for off in [
        "bf_max_job_user=1",
        "bf_max_job_part=1",
        "bf_max_job_assoc=1",
        "bf_max_job_test=1",
        "bf_interval=-1",
    ] {
        assert_eq!(
            base(&format!("SchedulerParameters={off}"), "C 10 1x4 9").starts(),
            "A 0; B 600; C 1200",
            "{off}"
        );
    }
    assert_eq!(
        base("SchedulerType=sched/builtin", "C 10 1x4 9").starts(),
        "A 0; B 600; C 1200"
    );
    assert_eq!(
        base("SchedulerParameters=bf_min_age_reserve=3600", "C 10 1x4 20").starts(),
        "A 0; B 1210; C 10"
    );
    let past_the_window = TestSite::of_nodes(2, "").jobs("A 0 1x4 2880; B 5 2x4 10; C 10 1x4 4320");
    assert_eq!(past_the_window.starts(), "A 0; B 259230; C 30");
}

#[test]
fn a_job_that_is_cancelled_in_the_queue_blocks_until_then() {
    let site = TestSite::of_nodes(2, "").jobs(
        "A 0 1x4 10; B 5 2x4 10 Start=None End=@100 ElapsedRaw=0 AllocTRES= State=CANCELLED; C 10 \
         1x4 20",
    );
    assert_eq!(site.starts(), "A 0; C 120");
}

#[test]
fn a_limited_job_neither_blocks_nor_reserves() {
    let starts = |settings: &str, limits: &str| {
        base(settings, "C 10 1x4 60 User=bo")
            .with(
                "qos.txt",
                &format!("Name|Priority|MaxJobsPU|MaxTRESPU; normal|0|{limits}"),
            )
            .starts()
    };
    let stop = "SchedulerParameters=assoc_limit_stop";
    assert_eq!(
        [starts("", "1|"), starts(stop, "1|"), starts("", "|cpu=8")],
        ["A 0; B 3610; C 10"; 3]
    );
    assert_eq!(starts(stop, "|cpu=8"), "A 0; B 600; C 1200");
    assert_eq!(
        starts("AccountingStorageEnforce=associations", "1|"),
        "A 0; B 600; C 1200"
    );
}

#[test]
fn the_first_to_set_a_limit_wins_and_a_group_limit_holds_at_every_level() {
    let jobs = "A 0 1x1 1; B 0 1x1 1; C 0 1x1 1 Account=other; D 0 1x1 1";
    let site = |partition: &str, qos: &str, root: &str| {
        TestSite::new(&format!(
            "NodeName=n1; PartitionName=p Nodes=n1 {partition}"
        ))
        .jobs(jobs)
        .with(
            "assoc.txt",
            &format!(
                "Account|User|ParentName|Share|MaxJobs|GrpTRES; root|||1||{root}; lab||root|1|1|; \
                 lab|ann||1||; other||root|1||"
            ),
        )
        .with(
            "qos.txt",
            &format!("Name|Priority|Flags|MaxJobsPU; loose|0||3; normal|0|{qos}"),
        )
        .starts()
    };
    assert_eq!(
        site("", "|", ""),
        "A 0; B 60; C 0; D 120",
        "MaxJobs is inherited"
    );
    assert_eq!(site("", "|2", ""), "A 0; B 0; C 60; D 60");
    assert_eq!(site("QOS=loose", "|2", ""), "A 0; B 0; C 0; D 60");
    assert_eq!(
        site("QOS=loose", "OverPartQOS|2", ""),
        "A 0; B 0; C 60; D 60"
    );
    assert_eq!(site("QOS=loose", "|2", "cpu=1"), "A 0; B 60; C 120; D 180");
}

#[test]
fn a_reservation_takes_whole_nodes() {
    assert_eq!(
        TestSite::of_nodes(1, "")
            .jobs("A 0 1x2 10; B 5 1x3 10; C 10 1x1 30")
            .starts(),
        "A 0; B 600; C 600"
    );
}

#[test]
fn a_blocked_partition_withdraws_its_nodes_from_the_others() {
    let site = TestSite::new(
        "NodeName=n[1-3]; PartitionName=p Nodes=n[1-2] PriorityTier=2; PartitionName=lo \
         Nodes=n[2-3]",
    )
    .jobs(&format!(
        "{BASE}; C 10 1x4 60 Partition=lo; D 15 1x4 60 Partition=lo"
    ));
    assert_eq!(site.places(), "A 0 n1; B 600 n1,n2; C 10 n3; D 1200 n2");
}

#[test]
fn nodes_are_chosen_by_weight_and_then_by_the_tightest_fit() {
    let site = TestSite::new("NodeName=n1 Weight=10; NodeName=n[2-3]; PartitionName=p Nodes=ALL");
    assert_eq!(
        site.jobs("A 0 1x1 9; B 1 1x2 9; C 2 1x4 9; D 3 1x2 9")
            .places(),
        "A 0 n2; B 1 n2; C 2 n3; D 3 n1"
    );
}

#[test]
fn memory_gpus_and_features_decide_where_a_job_fits() {
    let conf = "NodeName=n1 RealMemory=4000; NodeName=n2 RealMemory=9000 Gres=gpu:a:1 Features=x; \
                NodeName=n3 RealMemory=4000 Gres=gpu:b:1 Features=y; PartitionName=p Nodes=ALL";
    let jobs = "A 0 1x1 1 +mem=8000M; B 0 1x1 1 +gres/gpu=1 +gres/gpu:b=1; C 0 1x1 1 \
                Constraints=y|z; D 0 1x1 1 +mem=8000M";
    assert_eq!(
        TestSite::new(conf).jobs(jobs).places(),
        "A 0 n2; B 0 n3; C 0 n3; D 60 n2"
    );
    let without_memory = TestSite::new(&format!("SelectTypeParameters=CR_Core; {conf}"));
    assert_eq!(without_memory.jobs(jobs).starts(), "A 0; B 0; C 0; D 0");
}

#[test]
fn a_whole_node_job_needs_an_idle_node() {
    let jobs = "A 0 1x1 1; B 1 1x1 1";
    assert_eq!(
        TestSite::of_nodes(1, "SelectType=select/linear")
            .jobs(jobs)
            .starts(),
        "A 0; B 60"
    );
    assert_eq!(
        TestSite::new("NodeName=n1; PartitionName=p Nodes=n1 OverSubscribe=EXCLUSIVE")
            .jobs(jobs)
            .starts(),
        "A 0; B 60"
    );
    let site = TestSite::new("NodeName=n1; NodeName=n2 CPUs=8; PartitionName=p Nodes=ALL");
    assert_eq!(
        site.jobs("A 0 1x1 1; B 1 1x4 1 NodeList=n1 ReqTRES=node=1,cpu=1; C 2 1x4 1")
            .starts(),
        "A 0; B 1; C 60"
    );
}

#[test]
fn the_parts_of_a_heterogeneous_job_start_together() {
    assert_eq!(
        TestSite::of_nodes(2, "")
            .jobs("A 0 1x4 10; 7+0 5 1x4 1; 7+1 5 1x4 1")
            .places(),
        "A 0 n1; 7+0 600 n1,n2"
    );
}

#[test]
fn maintenance_is_foreseen_and_an_outage_is_not() {
    let site = TestSite::of_nodes(1, "").jobs("A 0 1x4 20; B 5 1x4 5");
    let maintained = site.clone().with(
        "reservations.txt",
        "Name|TimeStart|TimeEnd|NodeName|Flags; m|@600|@1200|n1|MAINT",
    );
    assert_eq!(maintained.starts(), "A 1200; B 5");
    let drained = site.with(
        "events.txt",
        "NodeName|TimeStart|TimeEnd|State|Reason; n1|@600|@1500|DRAIN*|a \"fan|disk; \
         n1|@0|@9000|IDLE~|",
    );
    assert_eq!(drained.starts(), "A 0; B 1500");
}

#[test]
fn a_job_in_a_reservation_runs_only_there_and_then() {
    let site = TestSite::of_nodes(2, "")
        .jobs("A 0 1x4 1 Reservation=class; B 5 2x4 10; C 700 1x4 1 Reservation=class");
    let site = site.with(
        "reservations.txt",
        "Name|TimeStart|TimeEnd|NodeName|Flags; class|@300|@900|n2|",
    );
    assert_eq!(site.places(), "A 300 n2; B 900 n1,n2; C 700 n2");
}

#[test]
fn a_victim_is_requeued_or_cancelled_after_its_grace_time() {
    let site = |mode: &str, partition_settings: &str| {
        TestSite::new(&format!(
            "PreemptType=preempt/partition_prio; PreemptMode={mode}; NodeName=n1; PartitionName=p \
             Nodes=n1 {partition_settings}; PartitionName=hi Nodes=n1 PriorityTier=2"
        ))
        .jobs("A 0 1x4 10; B 100 1x4 1 Partition=hi")
    };
    assert_eq!(site("REQUEUE", "").starts(), "A 0 240; B 100");
    assert_eq!(site("CANCEL", "GraceTime=50").starts(), "A 0; B 150");
    assert_eq!(site("REQUEUE", "PreemptMode=OFF").starts(), "A 0; B 600");
    let by_qos = TestSite::of_nodes(1, "PreemptType=preempt/qos; PreemptMode=REQUEUE")
        .jobs("A 0 1x4 10; B 100 1x4 1 QOS=high");
    assert_eq!(
        by_qos
            .with(
                "qos.txt",
                "Name|Priority|Preempt|PreemptMode; normal|0||cluster; high|9|normal|cluster"
            )
            .starts(),
        "A 0 240; B 100"
    );
}

#[test]
fn the_priority_takes_in_resources_associations_and_billing() {
    let first = |settings: &str, jobs: &str| {
        let conf = format!(
            "PriorityType=priority/multifactor; NodeName=n1 RealMemory=8000 Gres=gpu:2; {settings}"
        );
        let assoc = "Account|User|ParentName|Share|Priority; root|||1|; lab||root|1|; \
                     lab|ann||1|; lab|bo||1|5";
        TestSite::new(&conf)
            .jobs(&format!("{jobs}; X 1 1x4 1; Y 2 1x4 1 User=bo +mem=4000M"))
            .with("assoc.txt", assoc)
            .starts()
            .ends_with("X 660; Y 600")
    };
    let (plain, blocker) = ("PartitionName=p Nodes=n1", "A 0 1x4 10");
    assert!(!first(plain, blocker));
    assert!(first(
        &format!("{plain}; PriorityWeightTRES=Mem=1000"),
        blocker
    ));
    assert!(first(
        &format!("{plain}; PriorityWeightAssoc=1000"),
        blocker
    ));
    let both = "A 0 1x1 10 +gres/gpu=1; B 0 1x3 10 User=bo";
    assert!(!first(
        &format!("PriorityWeightFairshare=1000; {plain}"),
        both
    ));
    assert!(first(
        &format!("PriorityWeightFairshare=1000; {plain} TRESBillingWeights=CPU=1,GRES/gpu=9"),
        both
    ));
}

#[test]
fn ties_go_by_submission_and_then_by_id_whatever_the_order_of_the_rows() {
    let site = TestSite::of_nodes(1, "").jobs(
        "1 0 1x4 1; 10 5 1x4 1; 9_2 5 1x4 1; 9_1 5 1x4 1; 12 2 1x4 1 Eligible=@30 Start=@30 \
         End=@90",
    );
    assert_eq!(site.starts(), "1 0; 10 240; 9_2 180; 9_1 120; 12 60");
}

#[test]
fn any_order_and_admission_rule_runs_on_nodes() {
    let site = base("", "C 10 1x4 9; D 20 1x4 1");
    let starts = |policy| site.outcome("", policy, false);
    assert_eq!(starts("sjf"), "A 0; B 610; C 10; D 550");
    assert_eq!(starts("fcfs+strict"), "A 0; B 600; C 1200; D 1200");
    assert_eq!(
        [starts("fcfs+easy"), starts("fcfs+conservative")],
        ["A 0; B 600; C 10; D 1200"; 2]
    );
    assert_eq!(starts("fcfs+first-fit"), "A 0; B 610; C 10; D 550");
}
