//! Tests jobs with several partitions, dependencies, counted resources and corrections from the
//! record. Each site is small enough to work out by hand.

use super::sites::TestSite;

#[test]
fn a_job_has_an_entry_with_its_own_priority_in_each_of_its_partitions() {
    let conf = "PriorityType=priority/multifactor; PriorityWeightPartition=1000; NodeName=n[1-2]; \
                PartitionName=hi Nodes=n1 PriorityJobFactor=10; \
                PartitionName=lo Nodes=n2 PriorityJobFactor=5";
    let places =
        |minutes: u32| {
            TestSite::new(conf).jobs(&format!(
            "1 0 1x4 {minutes} Partition=hi; 2 0 1x4 10 Partition=lo; 3 5 1x4 10 Partition=hi; \
             4 6 1x4 10 Partition=lo; 5 7 1x4 10 Partition=lo SubmitLine=sbatch~-p~lo,hi~a.sh"
        )).places()
        };
    assert_eq!(places(60), "1 0 n1; 2 0 n2; 3 3600 n1; 4 600 n2; 5 1200 n2");
    assert_eq!(places(1), "1 0 n1; 2 0 n2; 3 60 n1; 4 600 n2; 5 660 n1");
}

#[test]
fn the_partition_of_a_job_does_not_depend_on_how_many_others_come_with_it() {
    let conf = "NodeName=n[1-3]; PartitionName=a Nodes=n1; PartitionName=b Nodes=n2; PartitionName=c \
         Nodes=n3";
    for others in [0, 30] {
        let others =
            String::from_iter((0..others).map(|job| format!("; {} 0 1x4 1 Partition=c", job + 3)));
        let jobs = format!(
            "1 0 1x4 1 Partition=c; 2 0 1x4 10 Partition=a SubmitLine=sbatch~-p~a,b~a.sh{others}"
        );
        // The first ranking sorts the whole queue, so these jobs come later.
        let jobs = format!(
            "0 0 1x4 1 Partition=c; {}",
            jobs.replace(" 0 1x4", " 5 1x4")
        );
        assert!(
            TestSite::new(conf)
                .jobs(&jobs)
                .places()
                .contains("; 2 5 n1")
        );
    }
}

#[test]
fn a_dependency_moves_with_its_parent_whether_it_is_stated_or_inferred() {
    // In the record, job 2 waited for a node until 600 s.
    let jobs = |line: &str| {
        format!(
            "1 0 1x4 10; 2 0 1x4 1 Start=@600 End=@660; 3 1 1x4 1 Eligible=@662 Start=@662 \
                 End=@722{line}"
        )
    };
    for line in ["", " SubmitLine=sbatch~-d~afterok:2~a.sh"] {
        assert_eq!(
            TestSite::of_nodes(1, "").jobs(&jobs(line)).starts(),
            "1 0; 2 600; 3 662"
        );
        assert_eq!(
            TestSite::of_nodes(2, "").jobs(&jobs(line)).starts(),
            "1 0; 2 0; 3 62"
        );
    }
    let of_another_user = TestSite::of_nodes(2, "").jobs(&jobs(" User=bo"));
    assert_eq!(of_another_user.starts(), "1 0; 2 0; 3 662");
}

#[test]
fn a_throttle_moves_with_the_schedule_and_is_no_delay() {
    let later = |task: u32, time: u32| {
        format!(
            "2_{task} 1 1x1 1 Eligible=@{time} Start=@{time} End=@{}",
            time + 60
        )
    };
    let jobs = format!(
        "1 0 1x4 10; 2_1 1 1x1 1 Start=@600 End=@660; {}; {}",
        later(2, 660),
        later(3, 720)
    );
    let site = TestSite::of_nodes(2, "").jobs(&jobs);
    assert_eq!(site.starts(), "1 0; 2_1 1; 2_2 61; 2_3 121");
    let runs = site.load("", &["slurm"]).unwrap().run().unwrap();
    assert_eq!(runs[0].metrics.delay_min.unwrap().max, 0.0);
}

#[test]
fn types_of_gpu_shards_and_licences_are_counted() {
    let starts = |conf: &str, jobs: &str| {
        TestSite::new(&format!("{conf}; PartitionName=p Nodes=ALL Default=YES"))
            .jobs(jobs)
            .starts()
    };
    let (any, a100) = ("+gres/gpu=2", "+gres/gpu=1 +gres/gpu:a100=1");
    assert_eq!(
        starts(
            "NodeName=n1 Gres=gpu:a100:1,gpu:t4:3",
            &format!("A 0 1x1 10 {any}; B 1 1x1 10 {a100}; C 2 1x1 1 {any}")
        ),
        "A 0; B 600; C 30"
    );
    assert_eq!(
        starts(
            "NodeName=n1 Gres=gpu:2,shard:8",
            "A 0 1x1 10 +gres/shard=3; B 0 1x1 20 +gres/shard=3; C 1 1x1 20 +gres/shard=2; \
             D 2 1x1 1 +gres/gpu=1"
        ),
        "A 0; B 0; C 600; D 1200"
    );
    assert_eq!(
        starts(
            "Licenses=solver:2; NodeName=n1",
            "A 0 1x1 10 +license/solver=2; B 1 1x1 1 +license/solver=1 Start=@600 End=@660; \
             C 2 1x1 1"
        ),
        "A 0; B 600; C 2"
    );
}

#[test]
fn the_record_overrules_the_files() {
    let jobs = "A 0 1x4 10 NodeList=n1; B 0 1x4 10 NodeList=n2";
    for conf in [
        "NodeName=n1; PartitionName=p Nodes=n1",
        "NodeName=n[1-2]; PartitionName=p Nodes=n1",
        "NodeName=n[1-2] CPUs=2; PartitionName=p Nodes=ALL",
        "NodeName=n[1-2] State=FUTURE; PartitionName=p Nodes=ALL",
        "NodeName=n[1-2]; DownNodes=n2; PartitionName=p Nodes=ALL State=DOWN",
    ] {
        let site = TestSite::new(conf).jobs(jobs);
        assert_eq!(site.places(), "A 0 n1; B 0 n2", "{conf}");
        assert!(site.warnings().contains("ran"), "{conf}");
    }
}

#[test]
fn all_the_nodes_of_a_job_meet_the_same_choice_in_brackets() {
    let site = TestSite::new(
        "NodeName=n[1-2] Features=a; NodeName=n3 Features=b; PartitionName=p Nodes=ALL",
    );
    let jobs = "A 0 1x4 10 Constraints=a; B 1 2x4 1 Constraints=[b|a]";
    assert_eq!(site.jobs(jobs).starts(), "A 0; B 600");
}

#[test]
fn a_job_past_its_partitions_time_neither_blocks_nor_reserves() {
    let site = TestSite::new("NodeName=n1; PartitionName=p Nodes=ALL MaxTime=60");
    let jobs = "A 0 1x4 1; B 1 1x4 90 Start=None End=@9000 State=CANCELLED ElapsedRaw=0; C 2 1x4 1";
    assert_eq!(site.jobs(jobs).starts(), "A 0; C 60");
}

#[test]
fn a_qos_can_scale_its_limits() {
    let starts = |qos: &str| {
        let site = TestSite::of_nodes(2, "").with(
            "qos.txt",
            &format!("Name|Priority|Flags|MaxTRESPU|LimitFactor|UsageFactor; normal|0|{qos}"),
        );
        let site = site.with(
            "assoc.txt",
            "Account|User|ParentName|Share|GrpTRES|GrpTRESRunMins; root|||1||; \
             lab||root|1|cpu=2|cpu=50",
        );
        site.jobs("A 0 1x2 10; B 0 1x2 10; C 0 1x2 10").starts()
    };
    assert_eq!(starts("|||1"), "A 0; B 600; C 1200");
    assert_eq!(starts("Relative|cpu=50|3|1"), "A 0; B 0; C 600");
    assert_eq!(starts("||3|0"), "A 0; B 0; C 0");
}

#[test]
fn a_task_follows_its_own_parent_and_a_singleton_follows_every_namesake() {
    let task = |index: u32, time: u32| {
        format!(
            "2_{index} 1 1x1 1 Eligible=@{time} Start=@{time} End=@{} \
         SubmitLine=sbatch~-a~1-2%2~-d~aftercorr:1~a.sh",
            time + 60
        )
    };
    let jobs = format!(
        "1_1 0 1x1 1; 1_2 0 1x1 10; {}; {}",
        task(1, 60),
        task(2, 600)
    );
    assert_eq!(
        TestSite::of_nodes(1, "").jobs(&jobs).starts(),
        "1_1 0; 1_2 0; 2_1 60; 2_2 600"
    );

    let jobs = "1 0 1x4 10 Start=@60 End=@660; 2 0 1x4 1; \
                3 1 1x1 1 Eligible=@660 Start=@660 End=@720 SubmitLine=sbatch~-d~singleton~a.sh";
    assert_eq!(
        TestSite::of_nodes(2, "").jobs(jobs).starts(),
        "1 0; 2 0; 3 600"
    );
}

#[test]
fn a_further_partition_must_admit_the_job() {
    let starts = |settings: &str| {
        let conf = format!(
            "NodeName=n[1-2]; PartitionName=p Nodes=n1; PartitionName=q Nodes=n2 {settings}"
        );
        TestSite::new(&conf)
            .jobs("1 0 1x4 10; 2 1 1x4 10 SubmitLine=sbatch~-p~p,q~a.sh")
            .starts()
    };
    assert_eq!(starts(""), "1 0; 2 1");
    for closed in ["AllowAccounts=other", "MinNodes=2", "MaxTime=5"] {
        assert_eq!(starts(closed), "1 0; 2 600", "{closed}");
    }
}

#[test]
fn a_node_that_the_files_lack_gets_the_devices_that_its_jobs_had() {
    let site = TestSite::new("NodeName=n1; PartitionName=p Nodes=ALL").jobs(
        "A 0 1x1 10 NodeList=g9 +gres/gpu=1 +gres/gpu:a100=1 Constraints=fast; \
         B 600 1x1 10 NodeList=g9 +gres/shard=2",
    );
    assert_eq!(site.places(), "A 0 g9; B 600 g9");
}

#[test]
fn a_limit_is_raised_to_what_really_ran_under_it() {
    let site = |jobs| {
        TestSite::of_nodes(4, "")
            .with("qos.txt", "Name|Priority|MaxJobsPU; normal|0|1")
            .jobs(jobs)
    };
    let replays = site("A 0 1x4 10; B 0 1x4 10; C 0 1x4 10 Start=@600 End=@1200 ")
        .load("", &[])
        .unwrap();
    let starts = replays
        .baseline()
        .run()
        .unwrap()
        .jobs
        .iter()
        .map(|job| job.first_start / 1000)
        .collect::<Vec<_>>();
    assert_eq!(starts, [0, 0, 600]);
    assert!(
        replays
            .setup
            .read
            .warnings
            .iter()
            .any(|warning| warning
                .contains("jobs for each user of the QOS normal (2 in place of 1)"))
    );
}

#[test]
fn fair_share_starts_from_the_usage_that_the_record_does_not_explain() {
    let first_to_follow = |usage: [u32; 2]| {
        let shares = format!(
            "Account|User|RawShares|RawUsage; root|||0;  lab||1|0;   lab|ann|1|{};   lab|bo|1|{};   lab|cy|1|2400",
            usage[0], usage[1]
        );
        let site = TestSite::of_nodes(
            1,
            "PriorityType=priority/multifactor; PriorityWeightFairshare=1000",
        )
        .with(
            "assoc.txt",
            "Account|User|ParentName|Share; root|||1; lab||root|1; lab|ann||1; lab|bo||1; \
                 lab|cy||1",
        )
        .with("shares.txt", &shares)
        .jobs(
            "A 0 1x4 10 User=cy; B 1 1x4 10 Start=@600 End=@1200; C 2 1x4 10 User=bo \
                 Start=@1200 End=@1800",
        );
        let schedule = site.load("", &[]).unwrap().baseline().run().unwrap();
        if schedule.jobs[1].first_start < schedule.jobs[2].first_start {
            "ann"
        } else {
            "bo"
        }
    };
    // Each job of the record accounts for 2400 CPU-seconds.
    assert_eq!(
        [[2400, 2400], [90_000, 2400], [2400, 90_000]].map(first_to_follow),
        ["ann", "bo", "ann"]
    );
}
