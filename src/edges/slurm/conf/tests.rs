//! Tests of reading a `slurm.conf`, and of changing its settings through edits.

use super::*;
use crate::core::compile::{config_of, order_of};
use crate::core::model::SlurmWeights;
use crate::core::policy::Admission;
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::workload::time::{DAY, MINUTE, Span};

impl SlurmConf {
    fn site(&self) -> SlurmSite {
        order_of(&self.cluster)
    }
}

fn read(text: &str) -> Result<SlurmConf> {
    SlurmConf::read(&Source::from_bytes("slurm.conf", text))
}

#[test]
fn weights_periods_and_depth_are_read_and_the_rest_is_named() {
    let conf = read(
        "priorityweightage = 500 # half\nPriorityMaxAge= \
         28-0\nPriorityCalcPeriod=1\nPriorityFlags=NO_FAIR_TREE,ACCRUE_ALWAYS\
         \nSchedulerParameters=bf_window=10080,\\\n \
         bf_max_job_test=1000\nPriorityUsageResetPeriod=NONE\nPreemptType=preempt/qos\n",
    )
    .unwrap();
    let expected = SlurmWeights {
        age: 500,
        max_age: Span(28 * DAY),
        period: Span(MINUTE),
        classic: true,
        ..SlurmWeights::UNSET
    };
    assert_eq!(conf.site().weights, expected);
    assert_eq!(
        conf.site().admission,
        Some(Admission::Conservative { depth: 1000 })
    );
    assert_eq!(
        conf.not_modelled,
        [
            "PriorityFlags=ACCRUE_ALWAYS",
            "bf_window=10080",
            "PreemptType=preempt/qos"
        ]
    );
}

#[test]
fn partition_factors_are_normalised_unless_a_flag_says_not() {
    let partitions = "PartitionName=a PriorityJobFactor=20\nPartitionName=b PriorityJobFactor=10 \
                      PriorityTier=3\n";
    assert_eq!(
        read(partitions)
            .unwrap()
            .site()
            .partition_factor_and_tier("b"),
        (0.5, 3)
    );
    assert_eq!(
        read(&format!("PriorityFlags=NO_NORMAL_PART\n{partitions}"))
            .unwrap()
            .site()
            .partition_factor_and_tier("b"),
        (10.0, 3)
    );
}

#[test]
fn a_bad_value_is_named_by_its_line() {
    let error = read("ClusterName=c\nPriorityWeightAge=high\n")
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "slurm.conf, line 2: PriorityWeightAge expects a whole number, found `high`"
    );
}

fn warnings(text: &str) -> String {
    read(text).unwrap().read.warnings.join("\n")
}

#[test]
fn values_are_read_as_slurm_reads_them() {
    let age = |value: &str| {
        read(&format!("PriorityWeightAge=1\nPriorityWeightAge={value}"))
            .unwrap()
            .site()
            .weights
            .age
    };
    assert_eq!(
        ["10k", "0x100", "010", "0", "\"7\"", "UNLIMITED"].map(age),
        [10_240, 256, 8, 0, 7, u32::MAX]
    );
    let max_age = |value: &str| {
        read(&format!("PriorityMaxAge={value}"))
            .unwrap()
            .site()
            .weights
            .max_age
            .0
    };
    assert_eq!(
        ["0:01", "1:30:01", "infinite"].map(max_age),
        [MINUTE, 91 * MINUTE, crate::core::limits::TIME_SPAN]
    );
    assert!(
        !read("PriorityFlags=NO_FAIR_TREE\nPriorityFlags=NO_NORMAL_QOS")
            .unwrap()
            .site()
            .weights
            .classic
    );
    assert_eq!(
        read("ClusterName=\"a \\# b\" # c").unwrap().cluster.name,
        "a # b"
    );
    assert_eq!(read("PriorityWeightAge+=5").unwrap().site().weights.age, 5);
}

#[test]
fn a_file_that_slurm_would_refuse_is_refused_at_its_line() {
    let faults = [
        ("KillWait=30s", "a whole number"),
        ("EnforcePartLimits=MAYBE", "one of"),
        (
            "PriorityWeightAge 5",
            "`PriorityWeightAge 5` is not Key=Value",
        ),
        (
            "SchedulerParamaters=bf_interval=5",
            "`SchedulerParamaters` is no setting",
        ),
        ("NodeName=n2 Memory=5", "`Memory` is no setting of a node"),
        (
            "PartitionName=q MaxTme=5",
            "`MaxTme` is no setting of a partition",
        ),
        ("PartitionName=p", "`p` is listed twice"),
        ("NodeName=n1", "`n1` is listed twice"),
        ("PartitionName=q Nodes=n7", "on no NodeName line"),
        ("PartitionName=q State=open", "State expects one of"),
        ("PartitionName=q MaxTime=2h", "MaxTime expects minutes"),
        ("Licenses=", "Licenses has no value"),
        ("PreemptMode=REQUEUE", "without a PreemptType"),
        (
            "PriorityDecayHalfLife=0",
            "without a PriorityUsageResetPeriod",
        ),
    ];
    for (line, expected) in faults {
        let text = format!("SlurmctldHost=head\nNodeName=n1\nPartitionName=p Nodes=n1\n{line}");
        let error = SlurmConf::read_for(&Source::from_bytes("slurm.conf", text), true)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.starts_with("slurm.conf, line 4: ") && error.contains(expected),
            "{error}"
        );
    }
}

#[test]
fn odd_values_that_slurm_accepts_are_read() {
    let text = "PriorityWeightTRES=GRES/gpu=-1000\nSchedulerParameters=bf_interval=5s,\
                bf_max_job_test=0\nNodeName=DEFAULT Features=old\nNodeName=n1 \
                Feature=new\nPartitionName=p Nodes=n1 MaxTime=-1";
    let cluster = config_of(&cluster(text));
    assert_eq!(cluster.terms.tres[0].1, -1000.0);
    assert_eq!(
        (cluster.passes.backfill_interval, cluster.passes.tests),
        (Some(5000), 500)
    );
    assert_eq!(
        (
            &*cluster.nodes[0].features[0],
            cluster.partitions[0].longest_limit
        ),
        ("new", None)
    );
}

#[test]
fn partitions_keep_their_case_and_add_up_their_defaults() {
    let text = "PartitionName=DEFAULT PriorityTier=4\nPartitionName=default \
                MaxTime=60\nPartitionName=gpu\nPartitionName=GPU Priority=10 PriorityTier=1";
    let site = read(text).unwrap().site();
    assert_eq!(
        ["gpu", "GPU", "Gpu"].map(|name| site.partition_factor_and_tier(name)),
        [(0.1, 4), (1.0, 10), (0.1, 1)]
    );
    assert!(warnings(text).contains("(MaxTime)"));
}

#[test]
fn nodes_are_counted_with_their_cpus() {
    let text = "NodeName=DEFAULT Sockets=2 CoresPerSocket=4\nNodeName=DEFAULT \
                ThreadsPerCore=2\nNodeName=r[1-2]n[01-03,7],gpu1 CoreSpecCount=1\nNodeName=big \
                \\\n  CPUs=100";
    assert_eq!(read(text).unwrap().size, (10, 9 * 14 + 16));
    let cpus = |line: &str| read(&format!("NodeName=n {line}")).unwrap().size.1;
    let lines = [
        "CPUs=100",
        "CPUs=8 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 CoreSpecCount=2",
        "CPUs=4 Sockets=2 CoresPerSocket=3",
        "CPUs=16 CoresPerSocket=4 ThreadsPerCore=2 CpuSpecList=0,1,5",
        "Boards=2 SocketsPerBoard=2 CoresPerSocket=3",
    ];
    assert_eq!(lines.map(cpus), [100, 6, 6, 12, 12]);
    assert!(read("NodeName=n[3-1]").is_err());
}

#[test]
fn weights_that_slurm_might_not_use_are_named() {
    let weights = "PriorityWeightAge=5\nPriorityWeightQOS=7\n";
    assert!(warnings(weights).contains("PriorityType is not set"));
    let with_storage = |kind| {
        format!(
            "{weights}PriorityType=priority/multifactor\nAccountingStorageType=accounting_storage/\
             {kind}"
        )
    };
    assert_eq!(warnings(&with_storage("slurmdbd")), "");
    let without = read(&with_storage("none")).unwrap();
    assert_eq!(
        (
            without.site().weights.age,
            without.site().weights.qos,
            without.read.warnings.len()
        ),
        (0, 7, 1)
    );
}

#[test]
fn an_include_is_read_in_place_from_the_folder_of_the_first_file() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let read = || SlurmConf::read(&Source::open(&folder.path().join("slurm.conf")).unwrap());
    std::fs::create_dir(folder.path().join("parts")).unwrap();
    write(
        "slurm.conf",
        "ClusterName=Main\nPriorityWeightQOS=1\ninclude parts/%c.conf\nPriorityWeightJobSize=3",
    );
    write(
        "parts/main.conf",
        "PriorityWeightJobSize=2\nInclude last.conf",
    );
    write("last.conf", "PriorityWeightQOS=9");
    let conf = read().unwrap();
    assert_eq!(
        (
            conf.site().weights.qos,
            conf.site().weights.size,
            conf.included.len()
        ),
        (9, 3, 2)
    );
    write("last.conf", "Include gone.conf");
    assert!(
        read()
            .err()
            .unwrap()
            .to_string()
            .contains("gone.conf is not there")
    );
    write("last.conf", "Include slurm.conf");
    assert!(
        read()
            .err()
            .unwrap()
            .to_string()
            .ends_with("last.conf, line 1: `slurm.conf` includes itself; remove this Include")
    );
}

const SITE: &str = "PriorityType=priority/multifactor\nSchedulerParameters=bf_window=9\nDefMemPerCPU=100\n\
    NodeName=n[1-4] CPUs=8 RealMemory=1000\nNodeSet=fast Feature=ssd\nPartitionName=main Nodes=n[1-4] Default=YES MaxTime=60\n";

fn cluster(text: &str) -> ClusterSpec {
    SlurmConf::read_for(&Source::from_bytes("slurm.conf", text), true)
        .unwrap()
        .cluster
}

fn edited(change: &str) -> ClusterSpec {
    let (mut cluster, line) = (cluster(SITE), Parsed::line(change).unwrap());
    let edits = match line[0].key.as_str() {
        "PartitionName" => changes::of_partitions(&line[0], &line[1..], &cluster).unwrap(),
        "NodeName" => vec![changes::of_nodes(&line[0], &line[1..], &cluster).unwrap()],
        _ => vec![changes::of_setting(&line[0], &cluster).unwrap()],
    };
    for edit in edits {
        edit.apply(&mut cluster).unwrap();
    }
    cluster
}

#[test]
fn an_edit_and_the_same_change_to_the_file_give_equal_clusters() {
    let added = [
        "PriorityWeightAge=500",
        "PriorityType=priority/basic",
        "PriorityFlags=NO_FAIR_TREE,MAX_TRES",
        "PriorityWeightTRES=CPU=10,Mem=2G",
        "PriorityMaxAge=2-0",
        "SchedulerType=sched/builtin",
        "SelectType=select/linear",
        "SelectTypeParameters=CR_CPU",
        "PreemptMode=REQUEUE",
        "PreemptType=preempt/qos",
        "OverTimeLimit=5",
        "Licenses=solver:4",
        "JobRequeue=0",
        "AccountingStorageEnforce=limits",
        "PartitionName=new Nodes=fast,n2 PriorityTier=3",
        "NodeName=m1 CPUs=4 Gres=gpu:t4:2",
    ];
    let appended = added.map(|change| (change, format!("{SITE}{change}")));
    let replaced = [
        ("bf_interval=7", "bf_window=9", "bf_window=9,bf_interval=7"),
        ("DefMemPerNode=500", "DefMemPerCPU=100", "DefMemPerNode=500"),
        (
            "PartitionName=main MaxTime=1-0 DefaultTime=30 Priority=5",
            "MaxTime=60",
            "MaxTime=1-0 DefaultTime=30 Priority=5",
        ),
        (
            "NodeName=n[2-3] RealMemory=50 Features=ssd",
            "NodeName=n[1-4] CPUs=8",
            "NodeName=n[2-3] CPUs=8 RealMemory=50 Features=ssd\nNodeName=n1,n4 CPUs=8",
        ),
    ];
    for (change, file) in appended
        .into_iter()
        .chain(replaced.map(|(change, old, new)| (change, SITE.replace(old, new))))
    {
        assert_eq!(edited(change), cluster(&file), "{change}");
        assert_ne!(edited(change), cluster(SITE), "{change}");
    }
    for name in passes::PARAMETERS {
        let file = SITE.replace("bf_window=9", &format!("bf_window=9,{name}=7"));
        assert_eq!(edited(&format!("{name}=7")), cluster(&file), "{name}");
        assert_ne!(cluster(&file), cluster(SITE), "{name}");
    }
}

#[test]
fn a_cluster_is_the_same_after_it_has_been_stored() {
    let cluster = edited("PriorityWeightTRES=CPU=10,gres/gpu:t4=2");
    assert_eq!(
        serde_json::from_value::<ClusterSpec>(serde_json::json!(cluster)).unwrap(),
        cluster
    );
}

#[test]
fn the_settings_that_a_model_stores_do_not_depend_on_how_they_are_written() {
    let settings = |text: &str| read(text).unwrap().scheduler_settings;
    let file = settings(
        "SchedulerParameters=bf_window=2880,bf_interval=30,BF_MAX_JOB_USER=5\n\
         PriorityFlags=NO_NORMAL_ALL\nPriorityWeightTRES=GRES/gpu=30,CPU=10,Mem=0\n\
         AccountingStorageEnforce=safe",
    );
    let listing = settings(
        "SchedulerType = sched/backfill\n\
         SchedulerParameters = bf_max_job_user=5,bf_continue,bf_window=2880\n\
         PriorityFlags = NO_NORMAL_ASSOC,NO_NORMAL_PART,NO_NORMAL_QOS,NO_NORMAL_TRES\n\
         PriorityWeightTRES = cpu=10,gres/gpu=30\nPreemptType = preempt/none\nPreemptMode = OFF\n\
         AccountingStorageEnforce = associations,limits,safe",
    );
    assert_eq!(file, listing);
    assert_eq!(
        file["SchedulerParameters"],
        "bf_max_job_user=5,bf_window=2880"
    );
    assert_eq!(file["PriorityWeightTRES"], "cpu=10,gres/gpu=30");
}
