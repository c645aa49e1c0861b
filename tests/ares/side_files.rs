//! Tests that the files which accompany a site's trace are checked against that trace.

use crate::support::{Folder, numbers};

const DUMP: &str = "JobID|User|Account|Partition|QOS|Submit|Start|ElapsedRaw|NCPUS\
                    \n1|ann|astro|batch|normal|0|0|900|2\n2|bo|bio|batch|normal|0|0|900|2\
                    \n3|bo|bio|batch|normal|400|900|60|4\n4|nat|astro|gpu|high|410|960|60|4\n";
const SHARES: &str = "Account|User|RawShares\nroot||\n astro||90\n  astro|ann|1\n  astro|nat|1\n \
                      bio||10\n  bio|bo|1\n";
const QOS: &str = "Name|Priority|UsageFactor|MaxWall\nnormal|0|1.000000|\nhigh|5|1.000000|\n";

/// Runs a replay with `content` as the file for `option`, and returns the messages that it prints.
fn said(option: &str, content: &str, policy: &str) -> String {
    let folder = Folder::empty();
    folder.write("dump.psv", DUMP);
    folder.write("side", content);
    let output = folder
        .command(&format!(
            "replay dump.psv --{option} side --policy {policy}"
        ))
        .output()
        .unwrap();
    let is_of_dump = |line: &&str| {
        line.starts_with("Read 4 rows") || line.contains("2 partitions share one pool")
    };
    String::from_utf8(output.stderr)
        .unwrap()
        .lines()
        .filter(|line| !is_of_dump(line))
        .collect()
}

#[test]
fn files_that_agree_with_the_trace_give_no_message() {
    assert_eq!(
        said("shares", SHARES, "fairshare") + &said("qos", QOS, "multifactor"),
        ""
    );
    let folder = Folder::empty();
    folder.write("dump.psv", DUMP);
    folder.write("shares.txt", SHARES);
    let jobs = folder.run("replay dump.psv --policy fairshare --shares shares.txt --jobs-out -");
    assert_eq!(
        numbers(&jobs, "first_start_s"),
        [0.0, 0.0, 960.0, 900.0],
        "the account with 90 shares goes first"
    );
}

#[test]
fn what_one_has_and_the_other_lacks_or_lists_twice_is_said() {
    let queues = "queue = [{name='default', capacity=20}, {name='bio', capacity=40}, {name='art', \
                  capacity=40}]";
    let cases = [
        (
            "shares",
            SHARES.replace("astro", "astr+"),
            "1 of the trace's accounts, which get 1 share under the root: astro",
        ),
        (
            "shares",
            SHARES.replace("astro", "astr+"),
            "1 of its accounts have no job: astr+",
        ),
        (
            "shares",
            SHARES.replace("  astro|nat|1\n", ""),
            "users, which get 1 share in their account: nat in astro",
        ),
        (
            "shares",
            format!("{SHARES} bio||50\n"),
            "listed twice, and the first row of each counts: bio",
        ),
        (
            "shares",
            "Account|User|ParentName|Share|GrpTRES\nbio||life|1|cpu=4".into(),
            "no row of their own, and get 1 share under the root: life",
        ),
        (
            "shares",
            "Account|User|ParentName|Share|GrpTRES\nbio||root|1|cpu=4".into(),
            "ignored: GrpTRES",
        ),
        (
            "shares",
            "Account|User|FairShare\nbio|bo|0.900000".into(),
            "make the dump again with its RawShares",
        ),
        (
            "qos",
            QOS.replace("high", "low"),
            "QOS, which get priority 0: high",
        ),
        (
            "qos",
            format!("{QOS}HIGH|9|2.0|01:00:00\n"),
            "ignored: UsageFactor, MaxWall",
        ),
        ("qos", format!("{QOS}HIGH|9|1|\n"), "listed twice"),
        (
            "slurm-conf",
            "PartitionName=batch\nPartitionName=GPU".into(),
            "partitions, which get tier 1 and job factor 1: gpu",
        ),
        (
            "events",
            "NodeName|TimeStart|TimeEnd".into(),
            "--events changes nothing here; it takes a site",
        ),
        (
            "capacity-conf",
            queues.into(),
            "whose jobs go to `default`: astro",
        ),
        ("capacity-conf", queues.into(), "have no job: root.art"),
    ];
    for (option, content, expected) in cases {
        let said = said(option, &content, "multifactor --policy capacity");
        assert!(said.contains(expected), "{content}: {said}");
    }
    assert!(said("shares", SHARES, "fcfs").contains("--shares changes nothing here"));
}

#[test]
fn a_sweep_passes_the_warnings_on() {
    let folder = Folder::empty();
    folder.write("dump.psv", DUMP);
    folder.write("qos.txt", QOS.replace("high", "low"));
    folder.write(
        "sweep.toml",
        "traces = ['dump.psv']\npolicies = ['multifactor']\nqos = 'qos.txt'",
    );
    for _first_run_and_resumed in 0..2 {
        assert!(
            folder.json("sweep sweep.toml")["warnings"]
                .to_string()
                .contains("priority 0: high")
        );
    }
}
