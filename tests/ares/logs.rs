//! Tests the readers for the logs of other schedulers. The records are synthetic, and follow the
//! formats in those schedulers' manuals.

use serde_json::json;

use crate::support::{Folder, column};

const T: u64 = 1_700_000_000;

/// Returns one line for each job, with its id, account, submission, recorded start, run time and
/// tokens.
fn jobs(folder: &Folder, file: &str) -> Vec<String> {
    let table = folder.run(&format!("replay {file} -p recorded --jobs-out -"));
    let columns = [
        "job_id",
        "au",
        "submit_s",
        "first_start_s",
        "run_s",
        "tokens",
    ]
    .map(|name| column(&table, name));
    let cell = |values: &Vec<String>, row: usize| {
        values[row]
            .parse::<f64>()
            .map_or(values[row].clone(), |number| number.to_string())
    };
    (0..columns[0].len())
        .map(|row| columns.each_ref().map(|values| cell(values, row)).join(" "))
        .collect()
}

fn limits(folder: &Folder, file: &str) -> Vec<String> {
    let log = folder.run(&format!(
        "replay {file} -p recorded --jobs-out - --jobs-format swf"
    ));
    log.lines()
        .filter(|line| !line.starts_with(';'))
        .map(|line| line.split(' ').nth(8).unwrap().into())
        .collect()
}

fn pbs(kind: &str, id: &str, more: &str) -> String {
    let times = format!(
        "ctime={T} qtime={T} etime={T} start={} end={}",
        T + 10,
        T + 70
    );
    format!(
        "11/14/2023 22:14:30;{kind};{id};user=ann group=staff jobname=a;b c queue=q {times} \
         {more}\n"
    )
}

#[test]
fn pbs_and_torque_give_the_slots_that_a_job_held() {
    let (folder, pro) = (
        Folder::empty(),
        "account=\"lab 1\" exec_host=a/0*8+b/0*8 Resource_List.ncpus=16",
    );
    let torque = "exec_host=a/0-2,5+b/1 Resource_List.ncpus=1 Resource_List.walltime=01:30:00 \
                  resources_used.walltime=00:00:59";
    let days = [
        pbs("Q", "1.s", "") + &pbs("E", "1.s", pro) + &pbs("E", "2[].s", pro),
        pbs("E", "2[1].s", torque),
    ];
    folder.write(
        "log",
        days.concat()
            + &pbs(
                "E",
                "3.s",
                "Resource_List.nodes=2:ppn=4+big:ppn=2 resources_used.walltime=00:00:00",
            ),
    );
    assert_eq!(
        jobs(&folder, "log"),
        [
            "1.s lab 1 0 10 60 16",
            "2[1].s staff 0 10 59 5",
            "3.s staff 0 10 60 10"
        ]
    );
    assert_eq!(limits(&folder, "log"), ["-1", "5400", "-1"]);
    assert_eq!(
        folder.json("replay log")["read"]["skipped"],
        json!({"other_record": 1, "array_parent": 1})
    );

    std::fs::create_dir(folder.path("days")).unwrap();
    for (name, text) in [
        ("20231114", days[0].trim_end()),
        ("20231115", &days[1]),
        ("20231116", ""),
        ("README", "Ours."),
    ] {
        folder.write(&format!("days/{name}"), text);
    }
    assert_eq!(jobs(&folder, "days"), jobs(&folder, "log")[..2]);
    assert!(
        folder.json("inspect days")["warnings"]
            .to_string()
            .contains("README")
    );
    folder.write("days/20231115", days[1].clone() + &days[1][..60]);
    assert!(
        folder
            .fails(1, "replay days")
            .contains("20231115, line 2: expected an E record")
    );
    assert_eq!(
        folder.json("replay days --skip-bad-rows")["read"]["skipped"]["not_understood"],
        1
    );
}

#[test]
fn lsf_finds_its_fields_behind_lists_of_any_length() {
    let finish = |id: u32, start: u64, hosts: &str, index: u32, tail: &str| {
        let [texts, usage, middle] =
            [("\"\" ", 9), ("-1 ", 19), ("0 ", 23)].map(|(cell, count)| cell.repeat(count));
        let head = format!(
            r#""JOB_FINISH" "10.1" {} {id} 9 0 2 {T} 0 0 {start} "ann" "q" {texts}{hosts}"#,
            T + 70
        );
        format!(
            r#"{head} 64 1.0 "say ""a b""" "run it" {usage}"" "lab" 0 2 "" "" {index} {middle}{tail}"#
        ) + "\n"
    };
    let folder = Folder::empty();
    let records = [
        finish(
            1,
            T + 10,
            r#"1 "a" 3 "a" "a" "b""#,
            0,
            r#"1 7 "x y" 2 a 1 2 3 57 0 b 1 2 3 57 0 600 4194304 0"#,
        ),
        format!("\"JOB_RESIZE\" \"10.1\" {T} 1\n"),
        finish(2, T + 20, r#"0 2 "4*a" "b""#, 3, "0 0 -1 4194304 0"),
        finish(3, 0, "0 0", 0, ""),
    ];
    folder.write("lsb.acct", records.concat());
    assert_eq!(
        jobs(&folder, "lsb.acct"),
        ["1 lab 0 10 60 3", "2[3] lab 0 20 50 5"]
    );
    assert_eq!(limits(&folder, "lsb.acct"), ["600", "-1"]);
    assert_eq!(
        folder.json("replay lsb.acct")["read"]["skipped"],
        json!({"other_record": 1, "never_started": 1})
    );
}

#[test]
fn grid_engine_is_the_same_in_seconds_and_in_milliseconds() {
    let folder = Folder::empty();
    for unit in [1, 1000] {
        let record = |task: u32, category: &str, part: &str| {
            let ([submit, start, end], usage) =
                ([T, T + 10, T + 70].map(|time| time * unit), "0:".repeat(17));
            format!(
                "q:n1:staff:ann:job:7:sge:0:{submit}:{start}:{end}:0:0:60:{usage}lab:dep:mpi:4:\
                 {task}:1.0:1.0:1.0:{category}:0.000:{part}:1.0:0:0\n"
            )
        };
        let records = [
            record(1, "-l h_rt=1:00:00 -binding linear:1", "NONE"),
            record(1, "NONE", "1.n1"),
            record(2, "-q my-soft.q -l s_rt=90,h_rt=INFINITY", "NONE"),
        ];
        folder.write(
            "accounting",
            "# Version: 8.1.9\n#\n".to_owned() + &records.concat(),
        );
        assert_eq!(
            jobs(&folder, "accounting"),
            ["7.1 lab 0 10 60 4", "7.2 lab 0 10 60 4"]
        );
        assert_eq!(limits(&folder, "accounting"), ["3600", "90"]);
        assert_eq!(
            folder.json("replay accounting")["read"]["skipped"],
            json!({"job_step": 1})
        );
    }
}

/// One attempt of a job on four CPUs. Times are in seconds from `T`.
struct Attempt {
    id: u64,
    eligible: u64,
    start: u64,
    end: u64,
    ran: u64,
}

impl Attempt {
    fn of((id, eligible, start, end, ran): (u64, u64, u64, u64, u64)) -> Self {
        Self {
            id,
            eligible: T + eligible,
            start: T + start,
            end: T + end,
            ran,
        }
    }

    fn in_sacct(&self) -> String {
        let Self {
            id,
            eligible,
            start,
            end,
            ran,
        } = self;
        format!("{id}|lab|{T}|{eligible}|{start}|{end}|{ran}|4\n")
    }

    fn in_pbs(&self, kind: &str) -> String {
        let Self {
            id,
            eligible,
            start,
            end,
            ran,
        } = self;
        format!(
            "11/14/2023 22:14:30;{kind};{id};group=lab ctime={T} etime={eligible} start={start} \
             exec_host=a/0*4 end={end} resources_used.walltime={ran}\n"
        )
    }

    fn in_lsf(&self) -> String {
        let Self {
            id,
            eligible,
            start,
            end,
            ran,
        } = self;
        let [texts, usage, middle] =
            [("\"\" ", 9), ("-1 ", 19), ("0 ", 23)].map(|(cell, count)| cell.repeat(count));
        let head = format!(
            r#""JOB_FINISH" "10.1" {end} {id} 9 0 4 {T} 0 0 {start} "ann" "q" {texts}0 1 "4*a" 64 1.0 "job" "run""#
        );
        let tail = format!(
            r#"0 0 -1 0 0 "" "" -1 "" -1 0 "" 0 0 "" {ran} "/" 0 "" 0.0 0.0 0.0 0.0 0.0 1 "4*a" {} 0 0 0"#,
            eligible - T
        );
        format!(r#"{head} {usage}"" "lab" 0 2 "" "" 0 {middle}{tail}"#) + "\n"
    }

    fn in_grid_engine(&self) -> String {
        let [submit, start, end] =
            [self.eligible, self.start, self.end].map(|time| time * 1_000_000);
        let line = json!({"job_number": self.id, "qname": "q", "owner": "ann", "group": "lab", "slots": 4, "submission_time": submit, "start_time": start, "end_time": end});
        format!("{line}\n")
    }
}

fn all_lines(attempts: &[Attempt], line: impl Fn(&Attempt) -> String) -> String {
    attempts.iter().map(line).collect()
}

const SACCT_HEADER: &str = "JobID|Account|Submit|Eligible|Start|End|ElapsedRaw|NCPUS\n";

#[test]
fn a_rerun_and_a_hold_mean_the_same_for_every_scheduler() {
    let attempts = [
        (1, 0, 0, 3600, 3600),
        (1, 0, 3610, 5400, 1790),
        (2, 5400, 5400, 5500, 100),
    ]
    .map(Attempt::of);
    let logs = [
        SACCT_HEADER.to_owned() + &all_lines(&attempts, Attempt::in_sacct),
        attempts[0].in_pbs("R") + &all_lines(&attempts[1..], |attempt| attempt.in_pbs("E")),
        all_lines(&attempts, Attempt::in_lsf),
        all_lines(&attempts, Attempt::in_grid_engine),
    ];
    let folder = Folder::empty();
    for log in logs {
        folder.write("log", &log);
        assert_eq!(
            jobs(&folder, "log"),
            [
                "1 lab 0 0 3600 4",
                "1 lab 3600 3610 1790 4",
                "2 lab 5400 5400 100 4"
            ],
            "{log}"
        );
    }
}

#[test]
fn a_suspension_is_no_work_and_adds_no_capacity() {
    let attempts = [
        (1, 0, 0, 2000, 1000),
        (2, 100, 100, 1100, 1000),
        (3, 200, 2000, 2600, 1200),
    ]
    .map(Attempt::of);
    let logs = [
        SACCT_HEADER.to_owned() + &all_lines(&attempts, Attempt::in_sacct),
        all_lines(&attempts, |attempt| attempt.in_pbs("E")),
        all_lines(&attempts, Attempt::in_lsf),
    ];
    let folder = Folder::empty();
    for log in logs {
        folder.write("log", &log);
        // The last job was charged for twice the time that it held its CPUs.
        assert_eq!(
            jobs(&folder, "log"),
            [
                "1 lab 0 0 1000 4",
                "2 lab 100 100 1000 4",
                "3 lab 200 2000 600 4"
            ],
            "{log}"
        );
        assert_eq!(folder.json("inspect log")["capacity"], 4, "{log}");
    }
}

#[test]
fn torque_takes_a_rerun_from_its_start_in_an_earlier_day() {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("days")).unwrap();
    let last = Attempt::of((1, 0, 3610, 5400, 1790)).in_pbs("E");
    folder.write(
        "days/20231114",
        format!(
            "11/14/2023 23:30:00;S;1;group=lab ctime={T} etime={T} start={T} exec_host=a/0-3\n"
        ),
    );
    folder.write("days/20231115", format!("11/15/2023 00:30:00;R;1;\n{last}"));
    assert_eq!(
        jobs(&folder, "days"),
        ["1 lab 0 0 3600 4", "1 lab 3600 3610 1790 4"]
    );
    folder.write("days/20231116", format!("\0\0\0{last}"));
    assert!(folder.fails(1, "replay days").contains("20231116"));
}

#[test]
fn gpus_are_counted_however_they_were_asked_for() {
    let folder = Folder::empty();
    let gpus = |log: String, options: &str| {
        folder.write("log", log);
        column(
            &folder.run(&format!(
                "replay log --tokens gpus -p recorded --jobs-out - {options}"
            )),
            "tokens",
        )
    };
    let requests = [
        "nodes=2:ppn=4:gpus=1",
        "nodect=1:ppn=4:gpu=3",
        "gpus=4",
        "gpu=5",
        "select=3:ncpus=1:ngpus=2",
    ];
    let log = requests
        .iter()
        .zip(1..)
        .map(|(request, id)| pbs("E", &format!("{id}.s"), &format!("Resource_List.{request}")));
    assert_eq!(gpus(log.collect(), ""), ["2", "3", "4", "5", "6"]);

    let line = |id: u32, slots: u32, each: &str| {
        let (start, end, usage) = (T + 10, T + 70, "0:".repeat(17));
        format!(
            "q:n1:staff:ann:job:{id}:sge:0:{T}:{start}:{end}:0:0:60:{usage}lab:dep:mpi:{slots}:0:\
             1.0:1.0:1.0:-l gpu={each}:0.000:NONE:1.0:0:0\n"
        )
    };
    let log = line(1, 8, "0.25") + &line(2, 3, "0.334") + &line(3, 4, "2");
    assert_eq!(gpus(log.clone(), ""), ["2", "1", "8"]);
    assert_eq!(gpus(log, "--column gpus=GPUsAsWritten"), ["1", "1", "2"]);
}

#[test]
fn a_workload_of_batsim_runs_for_its_delays() {
    let (folder, job) = (
        Folder::empty(),
        |profile: &str| json!({"id": profile, "subtime": 0.5, "res": 3, "profile": profile}),
    );
    let profiles = json!({
        "one": {"type": "delay", "delay": 10.5}, "many": {"type": "composed", "seq": ["one", "one"], "repeat": 2},
        "mpi": {"type": "parallel_homogeneous", "cpu": 1e9}, "loop": {"type": "composed", "seq": ["loop"]},
    });
    folder.write(
        "w.json",
        json!({"nb_res": 4, "jobs": (["one", "many", "mpi", "loop"].map(job)), "profiles": profiles}).to_string(),
    );
    let json = folder.json("replay w.json --jobs-out j.csv");
    assert_eq!(
        (&json["settings"]["capacity"], &json["read"]["jobs"]),
        (&json!(4), &json!(2))
    );
    assert_eq!(
        crate::support::numbers(&folder.text("j.csv"), "finish_s"),
        [10.5, 52.5]
    );
    folder.write(
        "w.json",
        json!({"jobs": [job("mpi")], "profiles": profiles}).to_string(),
    );
    assert!(folder.fails(1, "replay w.json").contains("out_jobs.csv"));
}

#[test]
fn an_attempt_that_follows_at_once_is_a_job_of_its_own() {
    let folder = Folder::empty();
    let first = pbs("R", "1.s", "exec_host=a/0*4");
    let second = pbs("E", "1.s", "exec_host=b/0*4").replace(
        &format!("start={} end={}", T + 10, T + 70),
        &format!("start={} end={}", T + 70, T + 130),
    );
    folder.write("log", first + &second);
    assert_eq!(
        jobs(&folder, "log"),
        ["1.s staff 0 10 60 4", "1.s staff 70 70 60 4"]
    );

    let rows = format!(
        "1|{T}|{T}|{0}|60|4|REQUEUED\n1|{0}|{0}|{1}|60|4|COMPLETED\n",
        T + 60,
        T + 120
    );
    folder.write(
        "dump",
        format!("JobID|Submit|Start|End|ElapsedRaw|NCPUS|State\n{rows}"),
    );
    assert_eq!(folder.json("replay dump")["read"]["jobs"], 2);
}
