//! Tests `ares collect` with fake Slurm commands, which refuse some requests as a real cluster
//! might.

use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use crate::support::{Folder, failed, number, succeeded};

/// This `sacct` refuses a range of more than a day, and does not know the field `Constraints`. Job
/// 1 appears in the answer for every range, and job 2 is still running.
const SACCT: &str = r#"
case "$*" in *Constraints*) echo 'sacct: error: Invalid field requested: "Constraints"' >&2; exit 1;; esac
[ $(( $(date -d "$8" +%s) - $(date -d "$6" +%s) )) -le 86460 ] || { echo 'Too wide of a date range in query' >&2; exit 1; }
echo "JobID|and the rest"
tres='cpu=1,node=1|cpu=1,node=1|n1|annsclass'
echo "1|1|ann|lab|p|normal|$t|$t|$t|$((t + 60))|60|00:00:00|5|1|1|$tres|CANCELLED by 1001|secret|plan_1"
echo "goes on"
echo "2|2|bo|lab|p|normal|$t|$t|$((t + 60))|Unknown|9|00:00:00|5|1|1|$tres|RUNNING|secret plan_2 goes on"
echo "3|3|bo|lab|p|normal|$((t + 1))|$((t + 1))|$((t + 600))|$((t + 660))|60|00:00:00|5|1|1|$tres|COMPLETED|secret"
"#;
const SACCTMGR: &str = r#"
case "${3:-$2}" in
config) echo 'PrivateData            = jobs';;
assoc) printf 'Account|User|ParentName|Share\nroot|||1\nlab||root|1\nlab|ann||1\nlab|bo||1\n';;
reservation) printf 'Name|TimeStart|TimeEnd|NodeName|Flags\nannsclass|1600000000|4000000000|n1|\n';;
*) echo 'Access/permission denied' >&2; exit 1;;
esac
"#;

fn cluster() -> Folder {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("bin")).unwrap();
    let a_while_ago = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - 1800;
    for (name, script) in [
        ("sacct", SACCT),
        ("sacctmgr", SACCTMGR),
        ("scontrol", "exit 1"),
        ("sshare", "exit 1"),
    ] {
        folder.write(
            &format!("bin/{name}"),
            format!("#!/bin/sh\nt={a_while_ago}\n{script}"),
        );
        std::fs::set_permissions(
            folder.path(format!("bin/{name}")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
    }
    folder.write(
        "slurm.conf",
        "ClusterName=c # ask ann\nAccountingStoragePass=hunter2\n#JobCompPass=hunter3\nInclude \
         nodes.conf",
    );
    folder.write(
        "nodes.conf",
        "NodeName=n1\nPartitionName=p Nodes=n1 AllowAccounts=lab",
    );
    folder
}

fn collect(folder: &Folder, line: &str) -> Output {
    let path = format!("{}:/usr/bin:/bin", folder.path("bin").display());
    folder
        .command(&format!("collect {line}"))
        .env("PATH", path)
        .env("SLURM_CONF", folder.path("slurm.conf"))
        .output()
        .unwrap()
}

fn everything(folder: &Folder) -> String {
    ["slurm.conf", "sacct.psv", "assoc.txt", "reservations.txt"]
        .map(|file| folder.text(&format!("site/{file}")))
        .concat()
}

#[test]
fn refusals_lose_no_job_and_repeat_none() {
    let folder = cluster();
    let output = collect(&folder, "site --since 10d");
    let warned = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        succeeded(output).contains("Collected 3 rows")
            && warned.contains("qos.txt is left out")
            && warned.contains("permission denied")
    );
    assert!(everything(&folder).contains("NodeName=n1") && !everything(&folder).contains("hunter"));
    assert_eq!(
        folder.json("validate site")["read"].to_string(),
        r#"{"rows":3,"jobs":2,"skipped":{"not_ended":1}}"#
    );
}

#[test]
fn an_anonymised_site_names_nobody_and_replays_alike() {
    let folder = cluster();
    succeeded(collect(&folder, "plain --since 1h"));
    succeeded(collect(&folder, "site --since 1h --anonymise"));
    let all = everything(&folder);
    assert!(
        !["ann", "|bo", "lab", "secret", "1001"]
            .iter()
            .any(|name| all.contains(name)),
        "{all}"
    );
    let [hidden, plain] =
        ["site", "plain"].map(|site| folder.json(&format!("validate {site}"))["wait"].clone());
    assert_eq!(
        (&hidden["jobs"], &hidden["recorded_mean_min"]),
        (&plain["jobs"], &plain["recorded_mean_min"])
    );
    // The running job is taken to last until the time of each call, and the calls are moments
    // apart.
    let [hidden, plain] = [hidden, plain].map(|wait| number(&wait, "/replayed_mean_min"));
    assert!(
        plain > 1.0 && (hidden - plain).abs() < 1.0,
        "{hidden} and {plain}"
    );
}

#[test]
fn a_failure_leaves_nothing_behind_and_no_old_file_is_mixed_in() {
    let folder = cluster();
    succeeded(collect(&folder, "old --since 1h"));
    folder.write("old/qos.txt", "Name|Priority");
    folder.write("old/sacct.psv", "earlier");
    assert!(
        failed(1, collect(&folder, "old --since 1h")).contains("remove it")
            && folder.text("old/sacct.psv") == "earlier"
    );
    folder.write(
        "bin/sacct",
        "#!/bin/sh\necho 'Problem talking to the database' >&2; exit 1",
    );
    assert!(
        failed(1, collect(&folder, "site")).contains("Problem talking to the database")
            && !folder.path("site").exists()
    );
}

#[test]
fn only_a_site_that_was_collected_is_replaced_and_only_its_owner_can_read_it() {
    let folder = cluster();
    let original = folder.text("slurm.conf");
    assert!(failed(1, collect(&folder, ". --since 1h")).contains("is not from `ares collect`"));
    assert!(folder.text("slurm.conf") == original && !folder.path("sacct.psv").exists());

    succeeded(collect(&folder, "site --since 1h"));
    folder.set_mode("site/sacct.psv", 0o644);
    succeeded(collect(&folder, "site --since 1h"));
    assert_eq!(
        ["site/sacct.psv", "site/assoc.txt", "site/slurm.conf"].map(|file| folder.mode(file)),
        [0o600; 3]
    );

    folder.write("site/slurm.conf", "SlurmctldHost=head\nClusterName=c\n");
    assert!(failed(1, collect(&folder, "site --since 1h")).contains("slurm.conf"));
    assert!(folder.text("site/slurm.conf").contains("SlurmctldHost"));
}

#[test]
fn what_is_named_after_somebody_is_renamed_in_every_file() {
    let folder = cluster();
    folder.write(
        "nodes.conf",
        "NodeName=n1 Features=annex\nNodeName=lab-[1-2]\nNodeSet=labnodes \
         Nodes=lab-[1-2]\nPartitionName=p Nodes=n1\nPartitionName=Lab Nodes=labnodes QOS=bo_long",
    );
    succeeded(collect(&folder, "site --since 1h --anonymise"));
    let all = everything(&folder).to_lowercase();
    assert!(
        !["ann", "bo_", "lab"].iter().any(|name| all.contains(name)),
        "{all}"
    );
    assert!(
        all.contains("partitionname=p nodes=node3") && all.contains("|node3|"),
        "{all}"
    );
    assert_eq!(folder.json("validate site")["read"]["jobs"], 2);
}

#[test]
fn jobs_that_the_database_hides_are_warned_of() {
    let folder = cluster();
    folder.write(
        "bin/sacct",
        folder.text("bin/sacct").replace("|bo|", "|ann|"),
    );
    let output = collect(&folder, "site --since 1h");
    assert!(String::from_utf8_lossy(&output.stderr).contains("PrivateData may hide"));
}
