//! Tests on third-party data, which is read from the folder that `ARES_REAL_DATA` names.

use std::io::Read;

use serde_json::Value;

use crate::support::{Folder, column, number, numbers};

const COSMOS: &str =
    "real/data/cosmos/Jobs_OrderBySubmitTime.csv --quotas real/data/cosmos/AU_Hierarchy.csv";
const LABELS: &str = "real/data/cosmos/data_v3_2.csv";
const KTH: &str = "real/data/swf/KTH-SP2-1996-2.1-cln.swf.gz";
const CTC: &str = "real/data/swf/CTC-SP2-1996-3.1-cln.swf.gz";
const SDSC: &str = "real/data/swf/SDSC-BLUE-2000-4.2-cln.swf.gz";
const NASA: &str = "real/data/swf/NASA-iPSC-1993-3.1-cln.swf.gz";

fn folder() -> Folder {
    let (folder, data) = (
        Folder::empty(),
        std::fs::canonicalize(std::env::var("ARES_REAL_DATA").unwrap()).unwrap(),
    );
    #[cfg(unix)]
    std::os::unix::fs::symlink(data, folder.path("real")).unwrap();
    #[cfg(windows)]
    std::os::windows::fs::symlink_dir(data, folder.path("real")).unwrap();
    folder
}

fn assert_contains(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(fields) => fields.iter().for_each(|(key, expected)| {
            assert_contains(&found[key], expected, &format!("{place}/{key}"))
        }),
        _ => assert!(
            (number(found, "") - number(expected, "")).abs() <= 1e-9 * number(expected, "").abs(),
            "{place}: {found} is not {expected}"
        ),
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn schedules_equal_the_expected_ones() {
    let folder = folder();
    let cases = [
        ("cosmos/quota", COSMOS, "quota", true),
        ("cosmos/quota-fill", COSMOS, "quota:fill=yes", true),
        ("cosmos/fcfs", COSMOS, "fcfs", true),
        ("cosmos/quota-round0", COSMOS, "quota --round 0", true),
        (
            "cosmos/quota-day2",
            COSMOS,
            "quota --from 1d --warmup 0",
            false,
        ),
        ("swf/kth-fcfs-strict", KTH, "fcfs+strict", true),
        ("swf/kth-fcfs-easy", KTH, "fcfs+easy", true),
        ("swf/kth-fcfs-conservative", KTH, "fcfs+conservative", true),
        ("swf/kth-sjf-easy", KTH, "sjf+easy", true),
        ("swf/ctc-fcfs-easy", CTC, "fcfs+easy", false),
        ("swf/nasa-fcfs-easy", NASA, "fcfs+easy", false),
        ("swf/sdsc-blue-fcfs-easy", SDSC, "fcfs+easy", false),
    ];
    for (name, trace, policy, has_jobs) in cases {
        let json = folder.json(&format!(
            "replay {trace} --check --policy {policy} {}",
            if has_jobs { "--jobs-out jobs.csv" } else { "" }
        ));
        assert_contains(
            &json["runs"][0],
            &serde_json::from_slice(&folder.bytes(&format!("real/expected/{name}.json"))).unwrap(),
            name,
        );
        if has_jobs {
            let (found, mut expected) = (folder.text("jobs.csv"), String::new());
            flate2::read::GzDecoder::new(
                &folder.bytes(&format!("real/expected/{name}.jobs.csv.gz"))[..],
            )
            .read_to_string(&mut expected)
            .unwrap();
            assert!(
                column(&found, "job_id") == column(&expected, "job_id"),
                "{name}"
            );
            for header in expected.lines().next().unwrap().split(',').skip(1) {
                assert!(
                    numbers(&found, header) == numbers(&expected, header),
                    "{name}: {header}"
                );
            }
        }
    }
    assert_eq!(
        folder.json(&format!("replay {COSMOS} --policy static"))["runs"][0]["rejected"],
        994
    );
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn the_main_job_gains_on_the_mean_and_loses_on_the_worst_case() {
    let folder = folder();
    assert!(
        number(
            &folder.json(&format!("train {LABELS} -o m.ares --cv 10")),
            "/cv/rmse"
        ) <= 2.70
    );
    let replayed = folder.json(&format!(
        "replay {COSMOS} --policy quota --policy m.ares --check"
    ));
    assert!(
        number(&replayed, "/runs/1/delay_min/mean") < 11.0
            && number(&replayed, "/runs/1/delay_min/max") > 350.0
    );
    let compared = folder.json("compare m.ares real/data/cosmos/compare_data.csv");
    assert!(compared["rows"] == 141 && (0.55..0.65).contains(&number(&compared, "/spearman")));
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn boosting_fits_the_labels_and_the_audit_finds_their_one_fault() {
    let folder = folder();
    assert!(
        number(
            &folder.json(&format!(
                "train {LABELS} -o m.ares --cv 10 --learner boosted"
            )),
            "/cv/rmse"
        ) <= 1.6
    );
    for seed in 0..5 {
        let violations =
            folder.json(&format!("audit {LABELS} --seed {seed}"))["violations"].clone();
        assert!(
            violations[0]["feature"] == "waiting"
                && number(&violations, "/0/size") > 10.0
                && violations[1].is_null(),
            "{violations}"
        );
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn every_file_is_read_or_says_what_to_pass() {
    let folder = folder();
    let sacct = "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,\
                 Start,End,Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,\
                 Timelimit,NodeList,JobName";
    let options = [
        ("helios", "--unit", "submit=us"),
        ("headerless", "--header", sacct),
        ("pozidriv", "--header", sacct),
        (
            "V1",
            "--header",
            "n,x,y,IsYieldForEnabled,IsYieldedEnabled,tokens,quota,waiting_min,full,sla,label,a,b",
        ),
    ];
    let counts = [
        ("KTH", 28_467),
        ("CTC", 77_205),
        ("SDSC", 232_536),
        ("NASA", 18_066),
        ("headerless", 4024),
        ("thetagpu", 22_606),
        ("alibaba", 6203),
        ("graham", 133_025),
        ("supercloud", 9628),
        // Three of its four job rows are the same job.
        ("multiline", 2),
        ("steps", 1),
        ("22.05", 1),
        ("23.11", 0),
    ];
    let folders = ["cosmos", "cosmos/exports", "swf", "slurm", "csv"]
        .map(|name| std::fs::read_dir(folder.path("real/data").join(name)).unwrap());
    let files = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file() && path.extension().unwrap() != "conf");
    for file in files {
        let (name, mut line) = (
            file.file_name().unwrap().to_str().unwrap(),
            format!("inspect '{}'", file.display()),
        );
        if let Some((_, option, value)) = options.iter().find(|(part, ..)| name.contains(part)) {
            assert!(folder.fails(1, &line).contains(option), "{name}");
            line += &format!(" {option} {value}");
        }
        let json = folder.json(&line);
        let read = json["read"].clone();
        let skipped: f64 = read["skipped"]
            .as_object()
            .unwrap()
            .values()
            .map(|count| number(count, ""))
            .sum();
        assert!(
            number(&read, "/rows") > 0.0
                && number(&read, "/rows") == number(&read, "/jobs") + skipped,
            "{name}"
        );
        if name.contains("des-slurm") {
            assert!(!json["warnings"].to_string().contains("past their limits"));
        }
        assert!(!name.contains("tacc") || read["rows"] == 24_777);
        counts
            .iter()
            .filter(|(part, _)| name.contains(part))
            .for_each(|(_, jobs)| assert_eq!(read["jobs"], *jobs, "{name}"));
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn real_scheduler_settings_are_read() {
    let folder = folder();
    let cirrus = folder.json(&format!(
        "replay {KTH} --until 10% --check --slurm-conf real/data/slurm/cirrus-slurm.conf"
    ));
    assert!(
        cirrus["runs"][0]["admission"] == "conservative, depth 1000"
            && cirrus["warnings"].to_string().contains("bf_window=10080")
    );
    folder.write(
        "t.csv",
        "submit,runtime_s,tokens,queue\n0,10,50,Quality\n0,10,1,Quality\n0,10,51,Development\n0,\
         10,1,other\n",
    );
    let jobs = folder.run(
        "replay t.csv --capacity 100 -p capacity --capacity-conf \
         real/data/hadoop/ddimatos-nested.xml --jobs-out -",
    );
    assert_eq!(
        column(&jobs, "first_start_s"),
        ["0.000", "10.000", "", ""],
        "each leaf may take half, and `default` is stopped"
    );
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn tuning_keeps_its_gains_on_the_unseen_part() {
    let folder = folder();
    let cosmos = [
        ("delay_min/mean", 0.8),
        ("important_delay_min/mean", 0.75),
        ("delay_min/max", 1.05),
    ];
    let log = [
        ("mean_bounded_slowdown", 0.5),
        ("delay_min/mean", 0.8),
        ("delay_min/max", 1.15),
    ];
    for (trace, split, baseline, bounds) in [
        (COSMOS, "1d", "quota", cosmos),
        (KTH, "50%", "fcfs+easy", log),
        (CTC, "50%", "fcfs+easy", log),
    ] {
        folder.run(&format!("tune {trace} --until {split} -o t.ares"));
        let replay = |options: &str| {
            folder.json(&format!(
                "replay {trace} --from {split} -p {baseline} -p t.ares {options}"
            ))
        };
        let ratio_in = |json: &Value, metric: &str| {
            number(json, &format!("/runs/1/{metric}")) / number(json, &format!("/runs/0/{metric}"))
        };
        let json = replay("--check");
        for (metric, bound) in bounds {
            let mut ratio = ratio_in(&json, metric);
            if (trace, metric) == (CTC, "delay_min/max") {
                // This log has long overloads, in which the longest delay under `plan` depends on
                // chance. The bound applies to a start on an empty cluster. After any other start,
                // the verdict must be "mixed" if the bound is exceeded.
                assert!(ratio <= bound || json["runs"][1]["verdict"] == "mixed");
                ratio = ratio_in(&replay("--warmup 0 --repeats 0"), metric);
            }
            assert!(ratio <= bound, "{trace}: {metric} is {ratio}");
        }
        assert_eq!(
            json["runs"][1]["changes"]["mean_delay"]["direction"], "better",
            "the verdict misses the gain on {trace}"
        );
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn plan_gains_on_clusters_that_are_read_from_their_logs() {
    // Mira grows and stops, and the other cluster has six pools.
    for log in ["csv/alcf-mira.csv.gz", "slurm/um-slurmctld-jobs.psv.gz"] {
        let json = folder().json(&format!(
            "replay real/data/{log} -p fcfs+easy -p plan -p fcfs --repeats 0"
        ));
        assert_eq!(
            json["runs"][2]["delay_min"], json["runs"][0]["delay_min"],
            "the default admission rule of a log is easy"
        );
        let [mean, longest] = ["mean", "max"].map(|key| {
            let delay = |run| number(&json, &format!("/runs/{run}/delay_min/{key}"));
            delay(1) / delay(0)
        });
        assert!(mean < 1.0 && longest <= 1.1, "{log}: {mean}, {longest}");
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn forests_from_day_1_win_on_day_2_with_no_longer_worst_case() {
    let folder = folder();
    folder.run(&format!(
        "tune {COSMOS} --until 1d --learner forest -o tuned.ares"
    ));
    folder.run(&format!("label {COSMOS} --until 1d -o labelled.csv"));
    folder.run("train labelled.csv -o by-rule.ares");
    let json = folder.json(&format!(
        "replay {COSMOS} --from 1d --repeats 0 --check -p quota -p tuned.ares -p by-rule.ares"
    ));
    for (metric, bounds) in [
        ("delay_min/mean", [0.8, 1.0]),
        ("delay_min/max", [1.0, 1.0]),
        ("important_delay_min/mean", [0.8, 1.0]),
        ("important_held_job_min_at_high_usage", [0.8, 1.0]),
    ] {
        for (run, bound) in (1..).zip(bounds) {
            let ratio = number(&json, &format!("/runs/{run}/{metric}"))
                / number(&json, &format!("/runs/0/{metric}"));
            assert!(ratio <= bound, "run {run}: {metric} is {ratio}");
        }
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn the_task_level_gives_the_expected_makespans() {
    let folder = folder();
    let split =
        folder.json("split real/expected/tasks/keys.csv --tasks 4,8,16,32 --slots 1,2,4,8,16");
    let makespans: Vec<f64> = split["cells"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cell| number(cell, "/makespan"))
        .collect();
    assert_eq!(
        makespans,
        [
            2400, 1200, 611, 611, 611, 2600, 1300, 650, 336, 336, 3000, 1500, 750, 386, 215, 3800,
            1900, 950, 475, 243
        ]
        .map(f64::from)
    );
    assert_eq!(split["recommended_tasks"], 8);
    let tasks =
        folder.json("tasks real/expected/tasks/two-jobs.csv --slots 8 -p priority -p shared");
    let metrics = |run| {
        ["finish/A", "finish/B", "fixed_cost"]
            .map(|key| number(&tasks, &format!("/runs/{run}/{key}")))
    };
    assert_eq!(
        [metrics(0), metrics(1)],
        [[336.0, 683.0, 600.0], [650.0, 347.0, 600.0]]
    );
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn recorded_sites_are_reproduced() {
    let folder = folder();
    let metrics = |call: &str| {
        let json = folder.json(&format!("validate real/data/sites/{call}"));
        [
            "recorded_mean_min",
            "replayed_mean_min",
            "mean_abs_error_min",
            "spearman",
        ]
        .map(|key| number(&json, &format!("/wait/{key}")))
    };
    for (site, run) in ["mixed", "mixed-reweighted", "limits", "events"]
        .into_iter()
        .flat_map(|site| [(site, 1), (site, 2)])
    {
        let [recorded, replayed, error, spearman] = metrics(&format!("{site}/run{run}"));
        assert!(
            (replayed / recorded - 1.0).abs() <= 0.1
                && error <= 0.25 * recorded
                && spearman >= 0.88,
            "{site} {run}"
        );
        folder.run(&format!(
            "replay real/data/sites/{site}/run{run} -p slurm -p sjf+easy -p fcfs+conservative \
             --check"
        ));
    }
    let [_, replayed, ..] =
        metrics("mixed/run1 --slurm-conf real/data/sites/mixed-reweighted/run1/slurm.conf");
    assert!(
        (replayed / metrics("mixed-reweighted/run1")[0] - 1.0).abs() <= 0.1,
        "another slurm.conf gives that site's wait"
    );
    assert_eq!(
        folder.json("validate real/data/sites/ub-micro")["verdict"],
        "close"
    );
    assert_ne!(
        folder.json("validate real/data/sites/ub-micro --tokens cpus")["verdict"],
        "close"
    );
    assert_eq!(folder.json(&format!("validate {KTH}"))["verdict"], "far");
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn a_forecast_has_a_third_of_the_error_of_squeue() {
    let (folder, site, moment) = (folder(), "real/data/sites/mixed/run1", "at-1798216037");
    let times = |file: &str, at: usize| {
        let text = folder.text(&format!("{site}/{file}"));
        let time = |line: &str| {
            Some((
                line.split('|').next()?.to_owned(),
                line.split('|').nth(at)?.parse().ok()?,
            ))
        };
        text.lines()
            .filter_map(time)
            .collect::<std::collections::HashMap<String, f64>>()
    };
    let (real, squeue) = (
        times("sacct.psv", 9),
        times(&format!("{moment}/squeue-start.txt"), 1),
    );
    let ours = folder.run(&format!("forecast {site}/{moment} --draws 40 -o -"));
    let ours = column(&ours, "job_id")
        .into_iter()
        .zip(numbers(&ours, "start_p50"));
    let errors = ours.filter_map(|(id, predicted)| {
        Some([predicted, *squeue.get(&id)?].map(|time| (time - real[&id]).abs()))
    });
    let errors: Vec<[f64; 2]> = errors.collect();
    let [ours, theirs] = [0, 1].map(|side| {
        let mut values = Vec::from_iter(errors.iter().map(|pair| pair[side]));
        *values
            .select_nth_unstable_by(errors.len() / 2, f64::total_cmp)
            .1
    });
    assert!(
        errors.len() > 50 && ours <= theirs / 3.0,
        "{ours} s against {theirs} s"
    );
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn rlschedulers_published_table_is_repeated() {
    let windows = "--sample 10x1024 --sample-at 1981,2756,4299,8850,3316,2714,5228,7762,4022,7085 \
                   --estimates exact";
    let policies =
        "-p fcfs+hold -p f1+hold -p fcfs+hold:backfill=yes -p f1+hold:backfill=yes --check";
    for (log, published) in [
        (1, [7273.77, 258.37, 235.82, 75.07]),
        (2, [7842.47, 698.34, 247.61, 148.25]),
    ] {
        let json = folder().json(&format!(
            "replay real/data/swf/lublin-{log}.swf.gz {windows} {policies}"
        ));
        for (run, published) in published.into_iter().enumerate() {
            let slowdown = number(&json["runs"][run], "/mean_bounded_slowdown");
            assert!(
                (slowdown / published - 1.0).abs() < 0.01,
                "lublin-{log}, run {run}: {slowdown} is not {published}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(real_data), ignore = "set ARES_REAL_DATA")]
fn other_schedulers_samples_are_read_and_pools_are_kept_apart() {
    let folder = folder();
    let samples = [
        ("batsim-medium_late.json", 801, 801),
        ("lsf-aws.acct.gz", 82, 69),
        ("pbs-xdmod.log", 9, 9),
        // One job was rerun, and both of its attempts count.
        ("pbspro-ncar.log", 18, 5),
        // Both lines are the same job.
        ("sge-xdmod.accounting", 2, 1),
    ];
    for (file, rows, jobs) in samples {
        let read = &folder.json(&format!("replay real/data/schedulers/{file}"))["read"];
        assert!(
            read["rows"] == rows && read["jobs"] == jobs,
            "{file}: {read}"
        );
    }
    let venus = "real/data/csv/helios-venus.csv --unit submit=us --pools vcvGl=160,vcvlY=16";
    let json = folder.json(&format!("replay {venus} -p fcfs+strict --check"));
    let delays = [0, 1].map(|pool| {
        number(
            &json,
            &format!("/runs/0/by_partition/{pool}/mean_delay_min"),
        )
        .round()
    });
    assert_eq!(delays, [231.0, 6.0]);
}
