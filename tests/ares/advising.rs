//! Tests `ares advise` with fake Slurm commands, which can refuse or ignore an update.

use std::process::Output;

use serde_json::Value;

use crate::support::{Folder, SiteJob, failed, succeeded};

/// A script that stands in for all of Slurm's commands. Each line of the file `queue` holds a job's
/// id, wait in seconds, CPUs, GPUs, time limit in minutes and base priority. The file `factor-ID`
/// holds that job's site factor. An update is refused if the job is listed in the file `refused`,
/// and silently ignored if it is listed in `ignored`. Any commands in the file `before-ID` run
/// before that job's update.
const SLURM: &str = r#"#!/bin/sh
factor() { cat "factor-$1" 2>/dev/null || echo 0; }
case "${0##*/} $1" in
  squeue*)
    for format; do :; done
    m=${format##*:}
    while read -r id wait cpus gpus limit base; do
      t=$(($(date +%s) - wait))
      for cell in $id $id PD $t $t N/A $cpus 1 cpu=$cpus,gres/gpu=$gpus $limit $((base + $(factor $id))) 0 Priority \
        ann lab normal p job - - - - - - - - -; do printf '%s%s' "$cell" "$m"; done
      echo
    done < queue;;
  sprio*) while read -r id _ _ _ _ base; do echo "$id $(factor $id) $((base + $(factor $id))) 0 $base"; done < queue;;
  sinfo*) case "$*" in *%C*) echo 4/0/0/4;; *%G*) echo 'n1 gpu:8';; *) echo 'p 1';; esac;;
  sacct*) cat history || exit 1;;
  "scontrol show") printf 'ClusterName = c\nPriorityType = priority/multifactor\n';;
  "scontrol update")
    id=${2#*=}
    if [ -f "before-$id" ]; then . "./before-$id"; fi
    if grep -qsx "$id" refused; then echo "Invalid qos specification for job $id" >&2; exit 1; fi
    grep -qsx "$id" ignored || echo "${3#*=}" > "factor-$id";;
esac
"#;

fn cluster(queue: &str) -> Folder {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("bin")).unwrap();
    for name in ["squeue", "sprio", "sinfo", "sacct", "scontrol"] {
        folder.write(&format!("bin/{name}"), SLURM);
        folder.set_mode(&format!("bin/{name}"), 0o755);
    }
    folder.write("queue", queue.replace("; ", "\n") + "\n");
    folder.write("history", "");
    folder.write("short.toml", "score = 'limit'");
    folder
}

fn advise(folder: &Folder, line: &str) -> Output {
    let path = format!("{}:/usr/bin:/bin", folder.path("bin").display());
    folder
        .command(&format!("advise {line} --journal journal.json"))
        .env("PATH", path)
        .output()
        .unwrap()
}

fn advice(folder: &Folder, line: &str) -> Value {
    serde_json::from_str(&succeeded(advise(folder, &format!("{line} --json")))).unwrap()
}

fn factors<const N: usize>(folder: &Folder, ids: [u32; N]) -> [u32; N] {
    ids.map(|id| {
        std::fs::read_to_string(folder.path(format!("factor-{id}")))
            .map_or(0, |text| text.trim().parse().unwrap())
    })
}

/// A formula that is tuned on a synthetic trace in which jobs queue for GPUs.
fn tune(folder: &Folder, options: &str) {
    let row = |job: u32| {
        format!(
            "{},{},{},{},6000,p\n",
            100 * job,
            300 + job * 37 % 900,
            32 - job % 8,
            1 + job % 8
        )
    };
    folder.write(
        "trace.csv",
        "submit_s,runtime_s,cpus,gpus,limit_s,partition\n".to_owned()
            + &(0..300).map(row).collect::<String>(),
    );
    folder.run(&format!(
        "tune trace.csv --tokens gpus --capacity 32 --learner formula --evaluations 1 --repeats 0 \
         -o tuned.ares {options}"
    ));
}

const FOUR_JOBS: &str = "1 60 1 0 10 100; 2 60 1 0 20 100; 3 60 1 0 30 100; 4 60 1 0 40 100";

#[test]
fn a_job_that_slurm_refuses_takes_no_other_jobs_turn() {
    let folder = cluster(FOUR_JOBS);
    folder.write("refused", "1\n");
    let json = advice(&folder, "short.toml --apply --range 300 --max-updates 2");
    assert_eq!(factors(&folder, [1, 2, 3]), [0, 200, 100]);
    assert!(
        json["updates"]["refused"] == 1 && json["warnings"].to_string().contains("Invalid qos")
    );
    assert_eq!(folder.mode("journal.json"), 0o600);
}

#[test]
fn a_model_is_applied_with_the_settings_under_which_it_was_judged() {
    let folder = cluster("1 60 1 1 10 100; 2 60 1 2 20 100; 3 60 1 4 30 100; 4 60 1 8 40 100");
    tune(
        &folder,
        "--for slurm --estimates declared --set site-refresh=2m --set site-updates=2 \
         --site-range 500",
    );
    let refusal =
        |options: &str| failed(1, advise(&folder, &format!("tuned.ares --apply {options}")));
    assert!(refusal("--every 3m").contains("use --every 2m"));
    assert!(refusal("--max-updates 1").contains("leave out --max-updates"));
    for range in [499, 501] {
        assert!(refusal(&format!("--site-range {range}")).contains("factors from 0 to 500"));
    }
    // The model is still refused, because it was tuned without repeats.
    assert!(!refusal("--every 2m --max-updates 2 --site-range 500").contains("was judged with"));
    let applied = advice(&folder, "tuned.ares --apply --force");
    assert_eq!(applied["updates"]["sent"], 2);
}

#[test]
fn a_model_that_was_tuned_for_another_target_is_not_applied_as_a_site_factor() {
    let folder = cluster("1 60 1 1 10 100");
    for (target, is_other) in [("ares", true), ("onnx", true), ("slurm", false)] {
        tune(&folder, &format!("--for {target} --estimates declared"));
        // Every one of these models is refused, because it was tuned without repeats.
        let refusal = failed(1, advise(&folder, "tuned.ares --apply"));
        assert_eq!(refusal.contains("the only order"), is_other, "{refusal}");
    }
}

#[test]
fn a_refusal_shows_the_priority_setting_that_differs() {
    let folder = cluster("1 60 1 1 10 100");
    tune(&folder, "--for slurm --estimates declared");
    let other = SLURM.replace(
        "ClusterName = c",
        r"ClusterName = c\nPriorityDecayHalfLife = 1-0",
    );
    folder.write("bin/scontrol", other);
    let refusal = failed(1, advise(&folder, "tuned.ares --apply"));
    assert!(refusal.contains("QOS 0, half-life 1d"), "{refusal}");
}

#[test]
fn a_model_is_not_applied_once_the_scheduler_has_other_settings() {
    let folder = cluster("1 60 1 1 10 100");
    folder.write(
        "slurm.conf",
        "PriorityType=priority/multifactor\nSchedulerParameters=bf_window=2880",
    );
    tune(&folder, "--slurm-conf slurm.conf --estimates declared");
    let shown = folder.run("inspect tuned.ares");
    assert!(
        shown.contains("SchedulerParameters=bf_window=2880"),
        "{shown}"
    );
    // The model is always refused, because it was tuned without repeats.
    let refusal = |settings: &str| {
        let listing = format!(r"ClusterName = c\n{settings}");
        folder.write("bin/scontrol", SLURM.replace("ClusterName = c", &listing));
        failed(1, advise(&folder, "tuned.ares --apply"))
    };
    let same = r"SchedulerParameters = bf_continue,bf_window=2880\nPreemptType = (null)";
    assert!(!refusal(same).contains("was tuned for"));
    for (other, difference) in [
        (
            "SchedulerParameters = (null)".into(),
            "SchedulerParameters=bf_window=2880, but the cluster has SchedulerParameters=none",
        ),
        (
            format!(r"{same}\nSchedulerType = sched/builtin"),
            "SchedulerType=sched/backfill, but the cluster has SchedulerType=sched/builtin",
        ),
    ] {
        let refusal = refusal(&other);
        assert!(refusal.contains(difference), "{refusal}");
    }
}

#[test]
fn a_model_is_applied_to_the_jobs_on_which_it_was_judged() {
    let folder = cluster("1 60 1 1 10 100");
    let refusal =
        |options: &str| failed(1, advise(&folder, &format!("tuned.ares --apply {options}")));
    tune(&folder, "--for slurm --estimates declared");
    assert!(refusal("--where partition=p").contains("leave out --where"));
    assert!(!refusal("").contains("--where"));

    tune(
        &folder,
        "--for slurm --estimates declared --where gpus=1,2,3,4,5,6",
    );
    assert!(refusal("").contains("select the same jobs with --where"));
    assert!(!refusal("--where partition=p").contains("--where"));
    assert!(folder.run("inspect tuned.ares").contains("--where"));

    tune(
        &folder,
        "--for slurm --estimates declared --where partition=p,Q --where cpus=30,31,32",
    );
    for other in [
        "",
        "--where partition=p",
        "--where partition=p,q --where qos=normal",
    ] {
        assert!(
            refusal(other).contains("the jobs with partition=p,q;"),
            "{other}"
        );
    }
    assert!(!refusal("--where Partition=q --where partition=P").contains("--where"));
    let stored = &folder.json("inspect tuned.ares")["rule"]["site"]["filter"];
    assert_eq!(*stored, serde_json::json!(["partition=p,q"]));
}

#[test]
fn a_model_for_one_pool_keeps_the_size_of_that_pool() {
    // The guard's wait falls with a job's share of the capacity, and the live cluster has 8 GPUs.
    let waits = Vec::from_iter((1..=40).map(|id| format!("{id} {} 1 8 6000 100", 50 * id * id)));
    let folder = cluster(&waits.join("; "));
    tune(
        &folder,
        "--for slurm --estimates declared --where partition=p",
    );
    let jobs = |options: &str| {
        let line = format!("tuned.ares --where partition=p --max-wait 9d {options}");
        let advice = advice(&folder, &line);
        let jobs = advice["jobs"].as_array().unwrap().iter();
        Vec::from_iter(jobs.map(|job| job["is_overdue"] == true))
    };
    assert_eq!(jobs(""), jobs("--capacity 32"));
    assert_ne!(jobs(""), jobs("--capacity 8"));
}

#[test]
fn a_model_is_not_applied_to_a_cluster_of_a_very_different_size() {
    let ids = Vec::from_iter((1..=60).map(|id| id.to_string()));
    let jobs = ids.iter().zip(0..).map(|(id, at)| -> SiteJob {
        (
            id,
            "ann",
            "p",
            "cpu=20",
            60 * at,
            Some(120 * at),
            Some(2),
            5,
        )
    });
    let site = Folder::site(
        "NodeName=n1 CPUs=20\nPartitionName=p Nodes=n1",
        &Vec::from_iter(jobs),
    );
    site.run("tune site --estimates declared --evaluations 1 --repeats 0 -o m.ares");
    let folder = cluster(FOUR_JOBS);
    folder.write("m.ares", site.bytes("m.ares"));
    // The model is always refused, because it was tuned without repeats.
    let is_other_size = |cpus: u32, options: &str| {
        folder.write(
            "bin/sinfo",
            SLURM.replace("4/0/0/4", &format!("0/0/0/{cpus}")),
        );
        let refusal = failed(1, advise(&folder, &format!("m.ares --apply {options}")));
        refusal.contains(&format!("a cluster of 20 CPUs, but this one has {cpus}"))
    };
    assert_eq!(
        [16, 18, 22, 24].map(|cpus| is_other_size(cpus, "")),
        [true, false, false, true]
    );
    assert!(!is_other_size(4, "--capacity 20"));
}

#[test]
fn a_model_is_applied_with_its_levels_of_importance_however_they_are_written() {
    let folder = cluster("1 60 1 1 10 100");
    tune(
        &folder,
        "--for slurm --estimates declared --importance p=0,q=2",
    );
    let differs = |options: &str| {
        failed(1, advise(&folder, &format!("tuned.ares --apply {options}")))
            .contains("the levels of importance p=0,q=2")
    };
    assert!(!differs(""));
    assert!(!differs("--importance Q=2 --importance p=0"));
    assert!(differs("--importance p=2,q=0"));
}

#[test]
fn a_model_that_needs_finished_jobs_is_never_applied_without_them() {
    let folder = cluster(FOUR_JOBS);
    // Short jobs keep queueing behind a long one, so the model earns the advice to adopt it.
    let row = |job: u32| {
        let run_time = [600, 3000, 60, 60, 60, 60][job as usize % 6];
        format!(
            "{},{run_time},1,{}\n",
            job / 6 * 7200 + job % 6 * 40,
            2 * run_time
        )
    };
    let rows: String = (0..480).map(row).collect();
    folder.write("t.csv", format!("submit_s,runtime_s,cpus,limit_s\n{rows}"));
    let tuned = folder.json(
        "tune t.csv --capacity 1 --for slurm --learner formula --estimates history \
         --evaluations 14 -o m.ares",
    );
    assert_eq!(tuned["advice"], "adopt");

    let is_refused = || {
        let error = failed(1, advise(&folder, "m.ares --apply"));
        assert!(error.contains("Nothing was applied"), "{error}");
        assert_eq!(factors(&folder, [1, 2, 3, 4]), [0; 4]);
    };
    folder.write("history", "This is not a table.\n");
    is_refused();
    std::fs::remove_file(folder.path("history")).unwrap();
    is_refused();

    // After the first cycle, `sacct` fails or gives an unreadable answer. The second cycle updates
    // a new job, and stops.
    let model = std::fs::read(folder.path("m.ares")).unwrap();
    for breakage in ["rm history", "echo junk > history"] {
        let folder = cluster(FOUR_JOBS);
        folder.write("m.ares", &model);
        folder.write(
            "history",
            "JobID|Submit|ElapsedRaw|NCPUS\n7|1700000000|60|1\n",
        );
        folder.write(
            "before-1",
            format!("rm before-1; {breakage}; echo '5 60 1 0 5 100' >> queue"),
        );
        folder.write("before-5", "kill -TERM $PPID");
        let output = advise(&folder, "m.ares --apply --every 1s --keep");
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(log.contains("the finished jobs of an earlier one"), "{log}");
        assert_ne!(factors(&folder, [5]), [0]);
    }
}

#[test]
fn ctrl_c_during_an_update_is_not_reported_as_a_refusal() {
    let folder = cluster(FOUR_JOBS);
    // A terminal sends the signal to Ares and to the command that Ares is running.
    folder.write("before-2", "rm before-2; kill -INT $PPID; kill -TERM $$");
    let output = advise(&folder, "short.toml --apply --range 300 --every 1m");
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(!log.contains("warning"), "{log}");
    assert!(succeeded(output).contains("Restored 1 job"));
    assert_eq!(factors(&folder, [1, 2, 3]), [0, 0, 0]);
}

#[test]
fn an_update_that_is_killed_fails_the_cycle_and_names_the_signal() {
    let folder = cluster(FOUR_JOBS);
    folder.write("before-2", "kill -KILL $$");
    let error = failed(1, advise(&folder, "short.toml --apply --range 300"));
    assert!(error.contains("scontrol failed: signal: 9"), "{error}");
}

#[test]
fn a_cycle_that_outlasts_its_interval_gets_a_warning() {
    let folder = cluster(FOUR_JOBS);
    folder.write("before-1", "sleep 1; kill -TERM $PPID");
    let output = advise(&folder, "short.toml --apply --range 300 --every 1s --keep");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains("longer than --every 1s"), "{log}");
}

#[test]
fn an_undo_that_leaves_a_value_fails_and_can_be_repeated() {
    let folder = cluster(FOUR_JOBS);
    advice(&folder, "short.toml --apply --range 300");
    folder.write("refused", "1\n");
    folder.write("ignored", "2\n");
    assert!(failed(1, advise(&folder, "--undo")).contains("2 jobs were not restored"));
    assert_eq!(factors(&folder, [1, 2, 3]), [300, 200, 0]);
    folder.write("refused", "");
    folder.write("ignored", "");
    assert_eq!(advice(&folder, "--undo")["updates"]["sent"], 2);
    assert_eq!(factors(&folder, [1, 2, 3]), [0; 3]);
}

#[test]
fn an_undo_without_a_journal_says_so_and_makes_none() {
    let folder = cluster(FOUR_JOBS);
    folder.write("factor-1", "7");
    let warnings = advice(&folder, "--undo")["warnings"].to_string();
    assert!(
        warnings.contains("no journal at journal.json") && warnings.contains("1 pending job has"),
        "{warnings}"
    );
    assert!(!folder.path("journal.json").exists());
}

#[test]
fn no_job_is_lifted_over_a_late_one() {
    let queue = "1 900000 4 0 540 1000; 2 60 1 0 10 500";
    let folder = cluster(queue);
    advice(
        &folder,
        "short.toml --apply --range 1000 --max-wait 2d --max-updates 1",
    );
    assert_eq!(factors(&folder, [1, 2]), [1000, 0]);

    let folder = cluster(queue);
    folder.write("refused", "1\n");
    failed(
        1,
        advise(&folder, "short.toml --apply --range 1000 --max-wait 2d"),
    );
    assert_eq!(
        factors(&folder, [1, 2]),
        [0, 0],
        "Slurm refuses to lift the late job"
    );

    let folder = cluster(queue);
    folder.write("factor-1", "50");
    advice(&folder, "short.toml --apply --range 1000 --max-wait 2d");
    assert_eq!(
        factors(&folder, [1, 2]),
        [50, 549],
        "an administrator's factor stands"
    );
}

#[test]
fn a_model_brings_the_meaning_of_its_tokens() {
    let folder = cluster("1 60 32 1 60 100; 2 60 8 8 60 100");
    tune(&folder, "--estimates declared");
    let jobs = advice(&folder, "tuned.ares")["jobs"].clone();
    assert_eq!([&jobs[0]["tokens"], &jobs[1]["tokens"]], [1, 8]);
    assert!(failed(2, advise(&folder, "tuned.ares --tokens cpus")).contains("counts gpus"));
    assert!(
        folder
            .fails(2, "replay trace.csv --capacity 64 -p tuned.ares")
            .contains("--tokens gpus")
    );
}

#[test]
fn the_guard_follows_the_backlog() {
    let overdue = |limit: u32| {
        let folder = cluster(&format!("1 86400 1 1 {limit} 100; 2 86400 1 1 10 100"));
        tune(&folder, "--estimates declared");
        advice(&folder, "tuned.ares --max-wait 9d")["jobs"][0]["is_overdue"].clone()
    };
    assert_eq!([overdue(10), overdue(5_000_000)], [true, false]);
}

#[test]
fn a_bad_row_of_history_is_counted_and_left_out() {
    let folder = cluster("1 60 1 1 10 100");
    tune(&folder, "");
    let rows = "JobID|Submit|ElapsedRaw|AllocTRES\n7|1700000000|60|gres/gpu=1\
                \n8|1700000000|4294967290|gres/gpu=1\n";
    folder.write("history", rows);
    let output = advise(&folder, "tuned.ares");
    assert!(String::from_utf8_lossy(&output.stderr).contains("1 used, skipped: 1 not understood"));
    assert!(succeeded(output).contains("1 job is pending"));
}
