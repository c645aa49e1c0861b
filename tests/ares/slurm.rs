//! Tests against a real Slurm. Run them under `scripts/slurm-cluster.sh run`.

use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Folder, column, examples, failed, numbers, succeeded};

const NOBODY: u32 = 65534;

/// The cluster that all tests share, with its queue emptied, and a folder in which its user can
/// work.
struct Cluster {
    folder: Folder,
    /// The user `slurm` and its group.
    owner: Metadata,
    _turn: MutexGuard<'static, ()>,
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(
        (0..300).any(|_| holds() || {
            std::thread::sleep(Duration::from_millis(200));
            false
        }),
        "timed out before {what}"
    );
}

impl Drop for Cluster {
    /// The folder is about to be deleted, so a failed test shows what its background command said.
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(log) = fs::read_to_string(self.folder.path("log"))
        {
            eprintln!("The background command said:\n{log}");
        }
    }
}

impl Cluster {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let home = std::env::var("ARES_SLURM_DIR")
            .expect("these tests run only on the private cluster of scripts/slurm-cluster.sh");
        let cluster = Self {
            folder: Folder::with_samples(),
            owner: fs::metadata(home).unwrap(),
            _turn: turn,
        };
        fs::set_permissions(cluster.folder.path(""), Permissions::from_mode(0o777)).unwrap();
        fs::copy(env!("CARGO_BIN_EXE_ares"), cluster.folder.path("ares")).unwrap();
        cluster.folder.write("short.toml", "score = 'limit'");
        cluster.run("scancel --user=slurm");
        cluster.drain();
        cluster
    }

    fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(if words[0] == "ares" {
            self.folder.path("ares")
        } else {
            words[0].clone().into()
        });
        command
            .args(&words[1..])
            .current_dir(self.folder.path(""))
            .uid(self.owner.uid())
            .gid(self.owner.gid())
            .env("XDG_STATE_HOME", self.folder.path("state"));
        command
    }

    fn run(&self, line: &str) -> String {
        succeeded(self.command(line).output().unwrap())
            .trim()
            .into()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    fn spawn(&self, line: &str) -> Child {
        let log = File::create(self.folder.path("log")).unwrap();
        self.command(line)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap()
    }

    /// A job that notes its id when it starts.
    fn submit(&self, options: &str) -> String {
        self.run(&format!(
            "sbatch --parsable --output=/dev/null {options} --wrap 'echo $SLURM_JOB_ID >> \
             started; sleep 1'"
        ))
    }

    /// A job that takes the only CPU until it is cancelled.
    fn block(&self) -> String {
        let id = self.run(
            "sbatch --parsable --output=/dev/null --time=10 --wrap 'touch blocker-$SLURM_JOB_ID; \
             sleep 600'",
        );
        // Slurm lists a job as running once it has its CPU, which is before the node launches it.
        eventually("the blocker ran", || {
            self.folder.path(format!("blocker-{id}")).exists()
        });
        id
    }

    fn drain(&self) {
        eventually("the queue emptied", || self.run("squeue -h").is_empty());
    }

    fn factors(&self, ids: &[String]) -> Vec<String> {
        ids.iter()
            .map(|id| self.run(&format!("sprio -h -j {id} -o %S")))
            .collect()
    }

    fn controller(&self, action: &str) {
        assert!(
            Command::new("scripts/slurm-cluster.sh")
                .arg(format!("{action}-controller"))
                .status()
                .unwrap()
                .success()
        );
    }
}

#[test]
#[ignore = "needs Slurm"]
fn applied_advice_starts_real_jobs_in_the_simulated_order() {
    let cluster = Cluster::take();
    let (blocker, limits) = (cluster.block(), [40, 10, 30, 20]);
    let ids = limits
        .map(|limit| cluster.submit(&format!("--time={limit} --job-name='a|b $(touch hacked)'")));
    cluster.run("ares advise short.toml");
    assert_eq!(cluster.factors(&ids), ["0"; 4], "a dry run changes nothing");
    assert_eq!(
        cluster.json("ares advise short.toml --apply --site-range 900")["updates"]["sent"],
        3
    );
    assert_eq!(cluster.factors(&ids), ["0", "900", "300", "600"]);
    assert_eq!(
        cluster.json("ares advise short.toml --apply --site-range 900")["updates"]["sent"],
        0,
        "only changes are sent"
    );
    cluster.run(&format!("scancel {blocker}"));
    cluster.drain();

    let rows: String = ids
        .iter()
        .zip(limits)
        .map(|(id, limit)| format!("{id},1,1,1,{limit}\n"))
        .collect();
    cluster.folder.write(
        "jobs.csv",
        format!("id,submit,runtime_s,cpus,limit_min\n{blocker},0,5,1,10\n{rows}"),
    );
    let conf = std::env::var("SLURM_CONF").unwrap();
    let simulated = cluster.run(&format!(
        "ares replay jobs.csv --capacity 1 --slurm-conf {conf} -p \
         multifactor:site=short.toml,site-range=900,site-refresh=0 --jobs-out -"
    ));
    let mut expected: Vec<(f64, String)> = numbers(&simulated, "first_start_s")
        .into_iter()
        .zip(column(&simulated, "job_id"))
        .skip(1)
        .collect();
    expected.sort_by(|a, b| a.0.total_cmp(&b.0));
    let started = cluster.folder.text("started");
    assert_eq!(
        started.lines().collect::<Vec<_>>(),
        expected.iter().map(|(_, id)| id).collect::<Vec<_>>()
    );
    assert!(started.lines().ne(&ids) && !cluster.folder.path("hacked").exists());

    let manual = fs::read_to_string("docs/sites.md").unwrap();
    let call = manual
        .lines()
        .find_map(|line| line.strip_prefix("    sacct -a"))
        .unwrap();
    eventually("the manual's sacct call gave the four jobs", || {
        cluster.folder.write(
            "history.psv",
            cluster.run(&format!("env SLURM_TIME_FORMAT=%s sacct -a{call}")),
        );
        cluster.json("ares inspect history.psv --where 'name=a|b $(touch hacked)'")["read"]["jobs"]
            == 4
    });
    for form in [
        "--json",
        "-o JobID,Submit,Start,End,NCPUS,State",
        "-p -o JobName,JobID,Submit,Elapsed,NCPUS,State",
    ] {
        cluster.folder.write(
            "other",
            cluster.run(&format!("sacct -a -D -S now-2hours {form}")),
        );
        assert_eq!(
            cluster.json("ares inspect other")["read"]["jobs"],
            cluster.json("ares inspect history.psv")["read"]["jobs"],
            "{form}"
        );
    }
}

#[test]
#[ignore = "needs Slurm"]
fn undo_restores_what_is_still_ours_and_held_jobs_are_left_alone() {
    let cluster = Cluster::take();
    cluster.block();
    let ids = [10, 20, 50].map(|limit| cluster.submit(&format!("--time={limit}")));
    let (held, array) = (
        cluster.submit("--time=1 --hold"),
        cluster.submit("--time=30 --array=1-2"),
    );
    eventually("Slurm made the array eligible", || {
        cluster
            .run("sprio -h -o %i")
            .split_whitespace()
            .any(|id| id == array)
    });
    cluster.run(&format!("scontrol update JobId={} SiteFactor=7", ids[0]));
    assert_eq!(
        cluster.json("ares advise short.toml --apply --site-range 400 --max-updates 2")["updates"]
            ["postponed"],
        1
    );
    let applied = cluster.json("ares advise short.toml --apply --site-range 400");
    assert_eq!(
        cluster.factors(&ids),
        ["7", "300", "0"],
        "an administrator's own factor stands"
    );
    let mut order: Vec<&str> = applied["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["id"].as_str().unwrap())
        .collect();
    // The two tasks are alike, and Slurm may have aged them at different moments.
    order[1..3].sort_unstable();
    assert_eq!(
        order,
        [
            &ids[1],
            &format!("{array}_1"),
            &format!("{array}_2"),
            &ids[0],
            &ids[2]
        ],
        "{held} is held"
    );
    cluster.run(&format!("scontrol update JobId={} SiteFactor=55", ids[1]));
    assert_eq!(
        cluster.json("ares advise short.toml --apply --site-range 400")["updates"]["not_ours"],
        2
    );
    assert_eq!(cluster.json("ares advise --undo")["updates"]["sent"], 2);
    assert_eq!(cluster.factors(&ids), ["7", "55", "0"]);
    assert_eq!(
        cluster
            .run("sprio -h -o %S")
            .split_whitespace()
            .filter(|factor| *factor != "0")
            .count(),
        2
    );

    let nice = || {
        ids.each_ref()
            .map(|id| cluster.run(&format!("squeue -h -j {id} -o %y")))
    };
    cluster.run("ares advise short.toml --apply --nice --site-range 40");
    assert_eq!(nice(), ["0", "10", "40"]);
    cluster.run("ares advise --undo");
    assert_eq!(nice(), ["0"; 3]);
}

#[test]
#[ignore = "needs Slurm"]
fn advice_that_is_left_running_reports_and_cleans_up() {
    let cluster = Cluster::take();
    cluster.block();
    let ids = [(10, 1), (20, 9), (30, 5)]
        .map(|(limit, urgency)| cluster.submit(&format!("--time={limit} --comment={urgency}")));
    let pinned = cluster.submit("--time=1");
    cluster.run(&format!("scontrol update JobId={pinned} Priority=77"));
    let rated = |options: &str| {
        let json = cluster.json(&format!("ares advise short.toml {options}"));
        [
            json["jobs"].as_array().unwrap().len().into(),
            json["left_alone"].clone(),
            json["not_rated"].clone(),
        ]
    };
    assert_eq!(rated("--where partition=p"), [4, 0, 0]);
    assert_eq!(rated("--where partition=other"), [0, 0, 4]);
    assert_eq!(rated("--tokens gpus --capacity 8"), [0, 0, 4]);

    cluster.folder.write(
        "labels.csv",
        format!(
            "tokens,Comment,Priority\n{}",
            "1,1,90\n1,5,50\n1,9,10\n".repeat(30)
        ),
    );
    cluster.run("ares train labels.csv --add-numeric Comment --drop quota -o own.ares");
    let json = cluster.json(
        "ares advise own.ares --site-range 8 --shadow shadow.jsonl --where TimelimitRaw=10,20,30",
    );
    assert_eq!(json["applied"], false);
    let recorded: Value = serde_json::from_str(&cluster.folder.text("shadow.jsonl")).unwrap();
    assert_eq!(
        [0, 1].map(|job| (
            recorded["jobs"][job]["id"].as_str().unwrap(),
            &recorded["jobs"][job]["proposed"]
        )),
        [(&*ids[1], &8.into()), (&*ids[2], &4.into())]
    );

    let mut watcher = cluster
        .spawn("ares advise short.toml --apply --site-range 29 --every 1s --metrics ares.prom");
    eventually("the values were written", || {
        cluster.folder.text("log").contains("Updated 0 jobs")
    });
    assert_eq!(cluster.factors(&ids), ["20", "10", "0"]);
    assert!(
        cluster
            .folder
            .text("ares.prom")
            .contains("\nares_advise_up 1\n")
    );
    cluster.run(&format!("kill {}", watcher.id()));
    assert!(watcher.wait().unwrap().success());
    let (log, year) = (cluster.folder.text("log"), cluster.run("date -u +%Y-"));
    assert!(
        log.lines()
            .any(|line| line.starts_with(&year) && line.contains("restoring the values"))
            && log.contains("Restored 2 jobs"),
        "{log}"
    );
    assert!(
        cluster.factors(&ids) == ["0"; 3]
            && cluster
                .folder
                .text("ares.prom")
                .ends_with("ares_advise_up 0\n")
    );

    cluster.run("mkdir gone");
    let mut watcher = cluster.spawn(
        "ares advise short.toml --apply --site-range 29 --every 1s --metrics gone/ares.prom",
    );
    eventually("the metrics were written", || {
        cluster.folder.path("gone/ares.prom").exists()
    });
    cluster.run("mv gone moved");
    eventually("it warned twice", || {
        cluster
            .folder
            .text("log")
            .lines()
            .filter(|line| line.contains("gone"))
            .count()
            > 1
    });
    cluster.run(&format!("kill {}", watcher.id()));
    assert!(watcher.wait().unwrap().success() && cluster.factors(&ids) == ["0"; 3]);
    let mistyped = cluster
        .command("ares advise short.toml --apply --where partiton=other")
        .output()
        .unwrap();
    assert!(failed(2, mistyped).contains("partiton") && cluster.factors(&ids) == ["0"; 3]);

    let warned = cluster.json("ares advise short.toml --apply --max-wait 1s");
    assert!(
        warned["warnings"].to_string().contains("past the limit") && warned["updates"]["sent"] == 3
    );
    let late = cluster
        .command("ares advise short.toml --apply --max-wait 1s --when-late undo")
        .output()
        .unwrap();
    assert!(failed(1, late).contains("the advice was undone") && cluster.factors(&ids) == ["0"; 3]);
}

#[test]
#[ignore = "needs Slurm"]
fn trials_through_sbatch_equal_the_local_ones() {
    let cluster = Cluster::take();
    assert_eq!(
        cluster.json("ares whatif data/site --executor slurm"),
        cluster.json("ares whatif data/site --cells none")
    );
    assert!(cluster.folder.path("whatif.cells/task.sh").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn a_search_through_sbatch_equals_the_local_one() {
    let cluster = Cluster::take();
    for options in [
        "--evaluations 30 -o t.ares",
        "--learner weights --evaluations 8 -o new.conf",
    ] {
        let call = format!("ares tune data/site {options}");
        assert_eq!(
            cluster.json(&format!("{call} --executor slurm")),
            cluster.json(&format!("{call} --cells none"))
        );
    }
    assert!(cluster.folder.path("tune.cells/task.sh").exists());
}

#[test]
#[ignore = "needs Slurm"]
fn a_model_that_was_tuned_with_the_clusters_own_file_matches_its_live_settings() {
    let cluster = Cluster::take();
    let rows: String = (0..60)
        .map(|job| format!("{},100,1,200\n", 50 * job))
        .collect();
    cluster
        .folder
        .write("t.csv", format!("submit_s,runtime_s,cpus,limit_s\n{rows}"));
    let warnings = |conf: &str| {
        cluster.folder.write("tuned.conf", conf);
        cluster
            .run("ares tune t.csv --capacity 1 --slurm-conf tuned.conf --evaluations 1 -o m.ares");
        cluster.json("ares advise m.ares")["warnings"].to_string()
    };
    let path = std::env::var("SLURM_CONF").unwrap();
    let (folder, _) = path.rsplit_once('/').unwrap();
    let conf = fs::read_to_string(&path).unwrap();
    let conf = conf.replace("Include ", &format!("Include {folder}/"));
    let same = warnings(&conf);
    assert!(!same.contains("was tuned for"), "{same}");
    let other = warnings(&format!("{conf}\nSchedulerType=sched/builtin\n"));
    assert!(
        other.contains("has SchedulerType=sched/backfill"),
        "{other}"
    );
}

#[test]
#[ignore = "needs Slurm"]
fn imported_trees_give_advice() {
    let cluster = Cluster::take();
    cluster.folder.write("trees.onnx", crate::onnx::TREES);
    cluster.run("ares import trees.onnx --features tokens,waiting,estimate -o trees.ares");
    cluster.block();
    let ids = [90, 10].map(|limit| cluster.submit(&format!("--time={limit}")));
    cluster.run("ares advise trees.ares --apply --site-range 900");
    assert_eq!(cluster.factors(&ids), ["0", "900"]);
    cluster.run("ares advise --undo");
}

#[test]
#[ignore = "needs Slurm"]
fn each_obstacle_gets_a_clear_message() {
    let cluster = Cluster::take();
    cluster.block();
    let ids = [10, 20].map(|limit| cluster.submit(&format!("--time={limit}")));
    let said = |command: &mut Command| failed(1, command.output().unwrap());
    assert!(
        said(
            cluster
                .command("ares advise short.toml")
                .env("PATH", cluster.folder.path(""))
        )
        .contains("squeue was not found")
    );
    assert!(
        said(
            cluster
                .command("ares advise short.toml --apply --journal j.json")
                .uid(NOBODY)
        )
        .contains("Slurm refused to set SiteFactor")
    );
    assert!(
        said(&mut cluster.command("ares advise models/sample.ares --apply"))
            .contains("trained on synthetic data")
    );
    cluster.folder.write("newest.toml", "score = 'wait'");
    assert!(
        said(&mut cluster.command("ares advise newest.toml --apply"))
            .contains("waiting longer makes a job less urgent")
    );
    cluster.run("ares tune data/site --evaluations 1 --repeats 0 -o doubted.ares");
    assert!(
        said(&mut cluster.command("ares advise doubted.ares --apply"))
            .contains("advised against this model")
    );
    assert_eq!(cluster.factors(&ids), ["0"; 2]);

    cluster.controller("stop");
    let once = cluster.command("ares advise short.toml").output().unwrap();
    let mut watcher = cluster.spawn("ares advise short.toml --apply --site-range 5 --every 1s");
    eventually("the watcher noticed", || {
        cluster.folder.text("log").contains("Trying again")
    });
    cluster.controller("start");
    eventually("the watcher went on", || {
        cluster.folder.text("log").contains("Updated 1 job.")
    });
    let second = cluster.command("ares advise --undo").output().unwrap();
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    assert!(
        failed(1, once).contains("the Slurm controller does not answer")
            && failed(1, second).contains("holds the lock")
    );
    assert_eq!(cluster.factors(&ids), ["5", "0"]);
}

#[test]
#[ignore = "needs Slurm"]
fn a_sweep_through_sbatch_equals_the_local_one_even_after_a_cancelled_task() {
    let cluster = Cluster::take();
    cluster
        .folder
        .write("s.toml", include_str!("../fixtures/sweep-v1.toml"));
    cluster.run("ares sweep s.toml --cells local -o local.csv");
    let (blocker, line) = (
        cluster.block(),
        "ares sweep s.toml --cells 'on slurm' --executor slurm -o slurm.csv",
    );
    let mut sweep = cluster.spawn(line);
    let tasks = || cluster.run("squeue -h -r -n ares-sweep -o %i");
    eventually("16 cells became 4 tasks", || tasks().lines().count() == 4);
    cluster.run(&format!("scancel {}", tasks().lines().nth(1).unwrap()));
    cluster.run(&format!("scancel {blocker}"));
    assert_eq!(sweep.wait().unwrap().code(), Some(1));
    assert!(
        cluster.folder.text("log").contains("4 cells failed"),
        "{}",
        cluster.folder.text("log")
    );
    cluster.run(line);
    assert_eq!(
        cluster.folder.text("slurm.csv"),
        cluster.folder.text("local.csv")
    );
}

/// Run it under `scripts/slurm-cluster.sh run-site`, which allows large arrays.
#[test]
#[ignore = "needs Slurm"]
fn undo_restores_every_task_of_a_large_array() {
    let cluster = Cluster::take();
    cluster.run("sacctmgr -i add account lab");
    cluster.run("sacctmgr -i add user slurm Account=lab");
    eventually("the account was known", || {
        cluster
            .command("sbatch --test-only -A lab --wrap true")
            .status()
            .unwrap()
            .success()
    });
    let sleeper = |options: &str| {
        cluster.run(&format!(
            "sbatch --parsable --output=/dev/null -A lab {options} --wrap 'exec sleep 600'"
        ))
    };
    let blocker = sleeper("-N4 --ntasks-per-node=4 -t 60");
    eventually("the blocker ran", || {
        cluster.run(&format!("squeue -h -j {blocker} -o %t")) == "R"
    });
    let (large, throttled) = (
        sleeper("-t 20 --array=1-300"),
        sleeper("-t 10 --array=1-6%1"),
    );
    sleeper("-t 50");
    eventually("Slurm made all of them eligible", || {
        cluster.run("sprio -h -o %i").lines().count() == 3
    });
    let boosted = || {
        cluster
            .run("sprio -h -o %S")
            .split_whitespace()
            .filter(|factor| *factor != "0")
            .count()
    };

    let updates = cluster.json("ares advise short.toml --apply")["updates"].clone();
    assert!(
        updates["sent"] == 200 && updates["postponed"] == 106 && boosted() == 200,
        "{updates}"
    );
    assert_eq!(cluster.json("ares advise --undo")["updates"]["sent"], 200);
    assert_eq!(boosted(), 0);

    // Once one task runs, the throttle holds the others back, and Slurm no longer shows their
    // factors.
    cluster.run(&format!("scancel {large}"));
    assert_eq!(
        cluster.json("ares advise short.toml --apply")["updates"]["sent"],
        6
    );
    cluster.run(&format!("scancel {blocker}"));
    eventually("the throttle took hold", || {
        cluster
            .run("squeue -h -r -o %r")
            .matches("JobArrayTaskLimit")
            .count()
            == 5
    });
    assert_eq!(cluster.json("ares advise --undo")["updates"]["sent"], 5);
    sleeper("-N4 --ntasks-per-node=4 -t 60");
    cluster.run(&format!(
        "scontrol update JobId={throttled}_[2-6] MinMemoryNode=16000"
    ));
    cluster.run(&format!(
        "scontrol update JobId={throttled} ArrayTaskThrottle=9"
    ));
    eventually("the tasks were eligible again", || {
        cluster.run("sprio -h -o %i").lines().count() > 3
    });
    assert_eq!(boosted(), 0);
}

/// Run it under `scripts/slurm-cluster.sh run-site`.
#[test]
#[ignore = "needs Slurm"]
fn a_collected_site_of_several_nodes_replays_as_slurm_ran_it() {
    let cluster = Cluster::take();
    for change in [
        "add account lab",
        "add account class GrpJobs=1",
        "add user slurm Account=lab,class",
    ] {
        cluster.run(&format!("sacctmgr -i {change}"));
    }
    eventually("the accounts were known", || {
        cluster
            .command("sbatch --test-only -A class --wrap true")
            .status()
            .unwrap()
            .success()
    });
    let submit = |options: &str, seconds: u32| {
        cluster.run(&format!(
            "sbatch --parsable --output=/dev/null {options} --wrap 'exec sleep {seconds}'"
        ))
    };
    submit("-A lab -N3 --ntasks-per-node=4 -t 5", 30);
    eventually("the first job ran", || {
        !cluster.run("squeue -h -t running").trim().is_empty()
    });
    // The dump has only whole seconds, and must show that this job ran before the others were
    // submitted.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let wide = submit("-A lab -N4 --ntasks-per-node=4 -t 5", 10);
    let long = submit("-A lab -n1 -t 30 -C 'old|new'", 3);
    let backfilled = submit("-A lab -n2 --mem=9000 -t 1", 5);
    let limited = [5, 5, 5].map(|seconds| submit("-A class -n1 -t 1", seconds));
    let held = submit("-A lab -n1 -t 1 --hold", 1);
    let live = cluster
        .command("ares forecast --json")
        .uid(NOBODY)
        .output()
        .unwrap();
    let live: Value = serde_json::from_str(&succeeded(live)).unwrap();
    let told = |id: &String| {
        live["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|job| job["job_id"] == **id)
            .unwrap()
            .clone()
    };
    assert!(
        told(&wide)["start_p10"].as_i64() > live["now"].as_i64()
            && told(&wide)["reason"] == "Resources",
        "{live}"
    );
    assert!(
        told(&long)["start_p50"].as_i64() > told(&wide)["start_p10"].as_i64(),
        "{live}"
    );
    assert!(
        told(&held)["start_p50"].is_null() && told(&held)["reason"] == "JobHeldUser",
        "{live}"
    );
    cluster.run(&format!("scancel {held}"));
    cluster.drain();
    eventually("every end was recorded", || {
        !cluster.run("sacct -a -X -n -o End").contains("Unknown")
    });

    assert!(
        cluster.json("ares collect site --since 30d")["missing"]
            .as_array()
            .unwrap()
            .is_empty()
    );
    let jobs = cluster.run("ares replay site -p recorded -p slurm --check --jobs-out -");
    let (ids, starts) = (column(&jobs, "job_id"), numbers(&jobs, "first_start_s"));
    for (ids, starts) in ids.chunks(7).zip(starts.chunks(7)) {
        let start = |job: &String| starts[ids.iter().position(|id| id == job).unwrap()];
        assert!(
            start(&backfilled) < 10.0 && start(&wide) >= 30.0 && start(&long) >= 40.0,
            "{jobs}"
        );
        assert!(
            start(&limited[2]) >= start(&limited[0]) + 10.0 && start(&limited[2]) < 30.0,
            "{jobs}"
        );
    }
    let json = cluster.json("ares validate site");
    assert!(
        json["verdict"] == "close" && json["wait"]["mean_abs_error_min"].as_f64() < Some(0.1),
        "{json}"
    );
    cluster.run("ares collect shared --anonymise");
    assert!(!cluster.folder.text("shared/assoc.txt").contains("class"));
    assert_eq!(cluster.json("ares validate shared")["wait"], json["wait"]);

    submit("-A lab -w n1 -n4 -t 60", 600);
    eventually("n1 was full", || {
        !cluster.run("squeue -h -t running").trim().is_empty()
    });
    let [named, excluding, too_long] = ["-w n1 -t 1", "-x n2,n3,n4 -t 1", "-t 120"]
        .map(|options| submit(&format!("-A lab {options}"), 1));
    eventually("the limit was seen", || {
        cluster
            .run("squeue -h -o %r")
            .contains("PartitionTimeLimit")
    });
    let live = cluster.json("ares forecast");
    let start = |id: &String| {
        live["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|job| job["job_id"] == **id)
            .unwrap()["start_p90"]
            .as_i64()
    };
    let soon = live["now"].as_i64().map(|now| now + 60);
    assert!(
        start(&named) > soon && start(&excluding) > soon && start(&too_long).is_none(),
        "{live}"
    );
    cluster.run("scancel -A lab");
    cluster.drain();

    // The sample is a record of this cluster, whose scheduling settings stand in an included file.
    let (conf, new) = (
        std::env::var("SLURM_CONF").unwrap(),
        std::env::var("ARES_SLURM_DIR").unwrap() + "/new.conf",
    );
    let json = cluster.json(&format!(
        "ares tune data/site --slurm-conf {conf} --learner weights --allow \
         max=9,idle=9,passed-over=9 -o {new}"
    ));
    cluster.run(&format!("cp {new} {conf}"));
    cluster.controller("stop");
    cluster.controller("start");
    let (running, changes) = (
        cluster
            .run("scontrol show config")
            .to_lowercase()
            .replace(' ', ""),
        json["changes"].as_object().unwrap(),
    );
    let plain = changes
        .iter()
        .filter(|(_, value)| !value.as_str().unwrap().contains(':'));
    let taken = plain.map(|(key, value)| {
        running.contains(&format!("{key}={}", value.as_str().unwrap()).to_lowercase())
    });
    assert_eq!(taken.reduce(|a, b| a && b), Some(true), "{changes:?}");
}

/// Run it under `scripts/slurm-cluster.sh run-gpus`.
#[test]
#[ignore = "needs Slurm"]
fn linked_jobs_typed_gpus_and_licences_replay_as_slurm_ran_them() {
    let cluster = Cluster::take();
    let submit = |options: &str, seconds: u32| {
        cluster.run(&format!(
            "sbatch --parsable --output=/dev/null -t 1 --export=ALL,KEY=hunter2 {options} --wrap \
             'exec sleep {seconds}'"
        ))
    };
    let first = submit("-c2 --gres=gpu:a100:1", 16);
    submit("-p two -L solver", 24);
    eventually("both ran", || {
        cluster.run("squeue -h -t running").lines().count() == 2
    });
    std::thread::sleep(Duration::from_millis(1100));
    let in_either = submit("-p one,two -c3", 1);
    submit("--gres=gpu:t4:1", 1);
    let same_type = submit("--gres=gpu:a100:1", 1);
    let same_licence = submit("-p two -L solver", 1);
    submit(&format!("-p two -d afterok:{first}"), 1);
    submit("-p two --array=1-2%1", 8);
    cluster.drain();
    eventually("every end was recorded", || {
        !cluster.run("sacct -a -X -n -o End").contains("Unknown")
    });

    cluster.run("ares collect site --since 1h");
    assert!(!cluster.folder.text("site/sacct.psv").contains("hunter2"));
    let notes = String::from_utf8(
        cluster
            .command("ares validate site")
            .output()
            .unwrap()
            .stderr,
    )
    .unwrap();
    assert_eq!(
        notes.matches("1 are known, and 0 are inferred").count(),
        2,
        "{notes}"
    );
    let jobs = cluster.run("ares replay site -p recorded -p slurm --check --jobs-out -");
    let (ids, starts) = (column(&jobs, "job_id"), numbers(&jobs, "first_start_s"));
    let (recorded, replayed) = starts.split_at(ids.len() / 2);
    assert!(
        recorded
            .iter()
            .zip(replayed)
            .all(|(real, simulated)| (real - simulated).abs() <= 6.0),
        "{jobs}"
    );
    let start = |job: &String| replayed[ids.iter().position(|id| id == job).unwrap()];
    assert!(
        start(&same_type) >= 16.0 && start(&same_licence) >= 24.0,
        "{jobs}"
    );

    // With its second partition closed to it, the job still has its first.
    let trial = cluster.json("ares whatif site --try 'NodeName=n2 CPUs=2' --repeats 0");
    assert_eq!(trial["runs"][1]["rejected"], 0, "{in_either} was rejected");
}

#[test]
#[ignore = "needs Slurm"]
fn the_examples_in_the_help_that_need_a_cluster_work() {
    let cluster = Cluster::take();
    cluster.block();
    let pending = [cluster.submit("--time=5")];
    let examples = examples("On a Slurm cluster");
    assert!(!examples.is_empty());
    for example in examples {
        assert!(!cluster.run(&example).is_empty(), "{example}");
    }
    assert_eq!(cluster.factors(&pending), ["0"]);
}
