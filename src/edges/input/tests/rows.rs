//! Tests which rows of a table become jobs, and how their ids and names are read.

use crate::core::workload::NO_LIMIT;
use crate::edges::input::tests::{error, jobs};
use crate::studies::replay::{Run, Setup};
use crate::testing::{policy, setup};

/// Summarizes the trace: each job as `id tokens seconds`, then the number of rows skipped for each
/// reason.
fn summary(dump: &str, options: &str) -> String {
    let Setup { trace, read, .. } = setup(dump, options).unwrap();
    let job = |(job, runtime): (&crate::core::workload::Request, &i64)| {
        format!("{} {} {}", trace.id(job), job.tokens, runtime / 1000)
    };
    let jobs = trace.requests.iter().zip(&trace.runtimes).map(job);
    jobs.chain(
        read.skipped
            .iter()
            .map(|(reason, count)| format!("{reason} {count}")),
    )
    .collect::<Vec<_>>()
    .join(", ")
}

fn warnings(dump: &str) -> String {
    setup(dump, "--capacity 500")
        .unwrap()
        .read
        .warnings
        .join("\n")
}

/// Formats rows as `sacct` does without `-P`: a time overflows its column, and other text is
/// truncated.
fn fixed(widths: &[usize], rows: &str) -> String {
    let cell = |(text, &width): (&str, &usize)| match text.len() > width && !text.contains(':') {
        true => format!("{}+ ", &text[..width - 1]),
        false => format!("{text:>width$} "),
    };
    let mut lines: Vec<String> = rows
        .lines()
        .map(|row| row.split('|').zip(widths).map(cell).collect())
        .collect();
    lines.insert(
        1,
        widths
            .iter()
            .map(|&width| "-".repeat(width) + " ")
            .collect(),
    );
    lines.join("\n")
}

#[test]
fn sacct_rows_are_read_by_slurms_rules() {
    let times = "2024-01-01T00:00:00|2024-01-01T00:00:30|2024-01-01T00:01:00|2024-01-01T00:02:00";
    let text = format!(
        "JobID|Submit|Eligible|Start|End|Timelimit|NCPUS|State|JobName\
         \n5|{times}|UNLIMITED|2|COMPLETED|fit|eval\n5.batch|{times}||2|COMPLETED|batch\n5.\
         interactive|{times}||2|COMPLETED|i\n5.0|{times}||2|COMPLETED|s\
         \n6|{times}|Partition_Limit|1K|FAILED|two\nlines\n66|{times}|1-00:00:00|1|REQUEUED|\"q\
         \n7|2024-01-01T00:00:00|Unknown|None|Unknown|10:00|1|CANCELLED by \
         1001|c\n8|2024-01-01T00:00:00|Unknown|2024-01-01T00:01:00|Unknown|10:00|1|RUNNING|r\n"
    );
    let loaded = setup(&text, "").unwrap();
    let seen: Vec<_> = loaded
        .trace
        .requests
        .iter()
        .map(|job| {
            (
                loaded.trace.catalog.names.get(job.name),
                job.limit,
                job.tokens,
            )
        })
        .collect();
    assert_eq!(
        seen,
        [
            ("fit|eval", NO_LIMIT, 2),
            ("two\nlines", NO_LIMIT, 1024),
            ("\"q", 86_400_000, 1)
        ]
    );
    assert_eq!(
        loaded.read.skipped,
        [("job_step", 3), ("never_started", 1), ("not_ended", 1)].into()
    );
    assert_eq!(
        (
            loaded.trace.recorded_waits[0],
            loaded.trace.catalog.capacity
        ),
        (30_000, 1027),
        "the wait counts from Eligible"
    );
    assert!(
        error(text + "9|2024-01-01T00:00:00").contains("line 11: expected 9 cells"),
        "a cut row is not part of a name"
    );
}

#[test]
fn every_form_of_sacct_gives_the_same_job() {
    let json = |limit: &str, state: &str| {
        format!(
            r#"{{"jobs":[{{"job_id":5,"user":"ann","state":{{"current":{state}}},"required":{{"CPUs":2}},"time":{{"submission":1700000000,"start":1700000001,"end":1700000091,"elapsed":90,"limit":{limit}}}}}]}}"#
        )
    };
    let forms = [
        "JobID|User|Submit|Elapsed|NCPUS|\n5|ann|1700000000|01:30|2|\n".into(),
        "JobID;;User;;Submit;;ElapsedRaw;;NCPUS\n5;;ann;;1700000000;;90;;2\n".replace(";;", "|#"),
        "JobID   User              Submit    Elapsed NCPUS \n----- ------ ------------------- \
         ---------- ----- \n5        ann 2023-11-14T22:13:20   00:01:30     2 \n"
            .into(),
        json("10", r#""COMPLETED""#),
        json(
            r#"{"set":true,"infinite":false,"number":10}"#,
            r#"["COMPLETED"]"#,
        ),
    ];
    for form in forms {
        assert_eq!(
            jobs(&form, ""),
            [("5".into(), "ann".into(), 0, 90_000, 2, false)],
            "{form}"
        );
    }
}

#[test]
fn steps_are_told_by_whatever_columns_there_are() {
    let rows = "JobID|JobName|User|Submit|Elapsed|NCPUS\n4123_100|fit|ann|10|00:01:00|4\n4123_100.\
                batch|batch||20|00:01:00|4\n4123_100.0|a.out||20|00:00:50|4";
    let without = |gone: &[usize]| {
        let kept = |row: &str| {
            row.split('|')
                .enumerate()
                .filter(|(at, _)| !gone.contains(at))
                .map(|(_, cell)| cell)
                .collect::<Vec<_>>()
                .join("|")
        };
        rows.lines().map(kept).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(summary(rows, "--capacity 8"), "4123_100 4 60, job_step 2");
    assert_eq!(
        summary(&fixed(&[8, 8, 6, 7, 9, 6], rows), "--capacity 8"),
        "4123_100 4 60, job_step 2"
    );
    assert_eq!(
        summary(&without(&[0]), "--capacity 8"),
        "1 4 60, job_step 2"
    );
    assert!(super::error(without(&[0, 2])).contains("nothing else tells a step from a job"));
    let with_limits =
        "User|Submit|Elapsed|Timelimit|NCPUS\nann|10|00:01:00|01:00:00|4\n|20|00:00:50|00:30:00|4";
    assert_eq!(summary(with_limits, "--capacity 8"), "1 4 60, job_step 1");
    for (id, read_as) in [("7.head01", "7.head01"), ("7.0", "7"), ("7.1", "7.1")] {
        assert_eq!(
            summary(
                &format!("JobID,Submit,Elapsed,NCPUS\n{id},5,0:01:00,2"),
                "--capacity 8"
            ),
            format!("{read_as} 2 60")
        );
    }
}

#[test]
fn rows_that_belong_together_are_one_job() {
    let dump = |rows: &str| {
        format!(
            "JobID|Cluster|Submit|Start|End|NCPUS|State\n{}",
            rows.replace(' ', "\n")
        )
    };
    let cases = [
        (
            "1|a|0|5|65|4|COMPLETED 2|a|1|5|9|1|FAILED 1|a|0|5|65|4|COMPLETED",
            "1 4 60, 2 1 4, repeated_job 1",
        ),
        (
            "1|a|0|5|65|4|COMPLETED 1|b|0|5|65|4|COMPLETED",
            "1 4 60, 1 4 60",
        ),
        (
            "1|a|0|5|65|4|REQUEUED 1|a|65|200|230|4|COMPLETED",
            "1 4 60, 1 4 30",
        ),
        (
            "1|a|65|65|95|2|COMPLETED 1|a|0|5|65|4|RESIZING 1|a|65|65|95|2|COMPLETED",
            "1 4 90, part_of_job 1, repeated_job 1",
        ),
        (
            "7+0|a|0|5|65|4|COMPLETED 7+1|a|0|5|66|2|COMPLETED 8+0|a|1|5|6|1|COMPLETED",
            "7+0 6 61, 8+0 1 1, part_of_job 1",
        ),
        (
            "1|a|0|4294967294|9|4|CANCELLED 2|a|1|5|9|1|FAILED",
            "2 1 4, never_started 1",
        ),
    ];
    for (rows, expected) in cases {
        assert_eq!(summary(&dump(rows), "--capacity 8"), expected, "{rows}");
    }
    assert!(
        warnings("id,submit_s,runtime_s,tokens\n1,0,5,1\n2,0,5,1\n1,0,5,1")
            .contains("1 rows repeat an earlier row's id")
    );
}

#[test]
fn the_record_is_neither_cut_nor_moved() {
    let dump = "JobID|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|NCPUS|State\
                \n1|0|0|0|1200|600|60|8|COMPLETED\n2|300|9999|310|900|590|1|8|COMPLETED\
                \n3|400|400|1200|1260|60|1|8|TIMEOUT";
    let setup = setup(dump, "").unwrap();
    assert_eq!(
        setup.trace.catalog.capacity, 8,
        "job 1 was suspended while job 2 ran"
    );
    let run = Run::of(&setup.replay(&policy("recorded"))).unwrap();
    let jobs: Vec<_> = run
        .schedule
        .jobs
        .iter()
        .map(|job| (job.first_start / 1000, job.finish / 1000, job.fate.name()))
        .collect();
    assert_eq!(
        jobs,
        [
            (0, 1200, "completed"),
            (310, 900, "completed"),
            (1200, 1260, "timed_out")
        ]
    );
    assert_eq!(run.schedule.delay(&setup.workload(), 1), Some(10_000));
    assert!(
        warnings(dump).contains("1 jobs were suspended")
            && warnings(dump).contains("1 jobs ran well past their limits")
    );
}

#[test]
fn a_fixed_width_neither_shifts_a_cell_nor_cuts_one_unsaid() {
    let rows = "JobID|Account|Submit|CPUTime|MaxRSS|NCPUS|Elapsed\n1|physics-theory|5|128-00:00:\
                00||128|1-00:00:00\n2|bio|6|00:40:00||4|00:10:00";
    let dump = fixed(&[6, 10, 7, 8, 7, 6, 8], rows);
    assert_eq!(summary(&dump, "--capacity 500"), "1 128 86400, 2 4 600");
    assert!(warnings(&dump).contains("Account (`physics-t+`)"));
    let dump = fixed(
        &[6, 7, 10, 17],
        "JobID|Submit|ElapsedRaw|AllocTRES\n1|5|60|billing=36,cpu=360,node=1",
    );
    assert!(error(dump).ends_with("make the dump again with -P, which cuts nothing"));
}

#[test]
fn rows_with_tabs_stand_under_a_fixed_header_that_is_cut() {
    let dump = "2\nJobID JobName Submit Start End TimelimitR NNodes\n----- ------- ------ ----- \
                --- ---------- ------\n1\ta\tb\t0\t5\t65\t30\t2\n";
    assert_eq!(summary(dump, ""), "1 2 60");
    assert_eq!(setup(dump, "").unwrap().trace.requests[0].limit, 1_800_000);
}

#[test]
fn a_job_holds_what_it_was_given() {
    let dump = "JobID|Submit|ElapsedRaw|ReqCPUS|AllocTRES\n1|0|60|1|billing=36,cpu=36\n2|1|60|2|";
    assert_eq!(summary(dump, "--capacity 50"), "1 36 60, 2 2 60");
    assert_eq!(
        summary(dump, "--capacity 50 --column cpus=ReqCPUS"),
        "1 1 60, 2 2 60"
    );
}

#[test]
fn json_is_known_by_its_keys() {
    assert_eq!(
        summary(
            r#"{"jobs": [{"id": 1, "submit_s": 0, "runtime_s": 9, "cpus": 2}]}"#,
            "--capacity 2"
        ),
        "1 2 9"
    );
    assert!(
        error(r#"{"jobs": [{"job_id": 1, "submit_time": {"set": true, "number": 5}}]}"#)
            .contains("use `sacct --json`")
    );
}

#[test]
fn the_parts_of_a_swapped_job_count_once() {
    let row =
        |start: &str, status: u8| format!("{start} 8 -1 -1 8 600 -1 {status} 1 1 -1 1 -1 -1 -1\n");
    let parts = row("1 0 0 100", 2) + &row("1 -1 50 200", 3);
    assert_eq!(
        summary(
            &format!("; MaxProcs: 8\n{}{parts}", row("1 0 0 300", 1)),
            ""
        ),
        "1 8 300, part_of_job 2"
    );
    assert_eq!(
        summary(&format!("; MaxProcs: 8\n{parts}{}", row("2 9 0 5", 1)), ""),
        "1 8 300, 2 8 5, part_of_job 1"
    );
    let job = setup(
        format!(
            "; MaxProcs: 8\n; AllowOveruse: True\n{}",
            row("1 0 0 9000", 1)
        ),
        "",
    )
    .unwrap()
    .trace
    .requests[0];
    assert_eq!((job.limit, job.estimate), (NO_LIMIT, 600_000));
}

#[test]
fn a_name_is_never_missing_and_an_id_is_never_a_float() {
    let users = |cells: &[&str]| {
        let rows: String = cells.iter().map(|cell| format!("{cell},0,1,1\n")).collect();
        jobs(format!("user,submit_s,runtime_s,tokens\n{rows}"), "")
            .into_iter()
            .map(|job| job.1)
            .collect::<Vec<_>>()
            .join("/")
    };
    assert_eq!(
        users(&["nat", "nan", "NA", "none", "null", "NULL", "N/A", ""]),
        "nat/nan/NA/none/null///"
    );
    assert_eq!(users(&["1.0", "", "20.0", "3"]), "1//20/3");
    assert_eq!(users(&["1.0", "1.1"]), "1.0/1.1");
    let root_quota = |rows: &str| {
        let source =
            super::Source::from_bytes("tree", format!("AUID,ParentID,QuotaTokens\n{rows}"));
        super::read_quotas(&source, &Default::default())
            .unwrap()
            .0
            .root_quota()
    };
    assert_eq!(
        ["1,,9\n2,1.0,5", "a,NA,9\nb,a,5", "NA,,9\nb,NA,5"].map(root_quota),
        [9; 3]
    );
}

#[test]
fn pieces_that_a_period_cuts_are_one_job() {
    let dump = |rows: &str| {
        summary(
            &format!("JobID|Submit|Start|End|NCPUS|State\n{rows}"),
            "--capacity 9",
        )
    };
    let cut = "1|1700000000|1700000000|1700000099|2|RUNNING\n";
    let whole = dump(&format!(
        "{cut}1|1700000000|1700000100|1700000200|2|COMPLETED\n"
    ));
    assert!(whole.starts_with("1 2 199, "), "{whole}");
    let overlapping = dump(&format!(
        "{cut}1|1700000000|1700000050|1700000200|2|COMPLETED\n"
    ));
    assert!(overlapping.starts_with("1 2 200, "), "{overlapping}");
}

#[test]
fn a_joined_part_with_other_columns_or_units_is_refused() {
    for header in [
        "id,submit_s,tokens,runtime_s",
        "id,submit_s,runtime_min,tokens",
    ] {
        let said = error(format!(
            "id,submit_s,runtime_s,tokens\n1,0,60,2\n{header}\n2,5,3,4\n"
        ));
        assert!(
            said.contains("line 3: a header with other columns or units"),
            "{said}"
        );
    }
}

#[test]
fn a_filter_keeps_or_drops_a_resized_job_as_a_whole() {
    let dump = "JobID|Submit|Start|End|ElapsedRaw|NCPUS|State\n1|10|10|70|60|4|RESIZING\
                \n1|70|70|130|60|2|COMPLETED\n2|10|10|70|60|1|REQUEUED\
                \n2|100|200|230|30|1|COMPLETED\n3|10|10|70|60|1|FAILED";
    assert_eq!(
        summary(dump, "--capacity 8 --where State=COMPLETED"),
        "1 4 120, 2 1 30, filtered_out 2, part_of_job 1"
    );
}

#[test]
fn a_job_that_another_cluster_took_never_started_here() {
    let dump = "JobID|Submit|Start|End|ElapsedRaw|NCPUS|State\n1|10|10|70|60|4|COMPLETED\
                \n2|10|30|30|0|4|REVOKED\n3|10|30|90|60|4|REVOKED";
    assert_eq!(summary(dump, "--capacity 8"), "1 4 60, never_started 2");
}

#[test]
fn a_limit_whose_seconds_are_cut_is_whole_and_cut_names_are_refused_where_they_matter() {
    let dump = "JobID      Account  Submit    Elapsed  Timelimit NCPUS \n------- ---------- \
                ------- ---------- ---------- ----- \n1       physics-t+      10 2-00:10:00 \
                14-00:00:+     4 \n";
    assert_eq!(
        setup(dump, "--capacity 8").unwrap().trace.requests[0].limit,
        14 * 86_400_000
    );
    let settings = crate::studies::replay::ReplaySettings::new().capacity(8);
    let trace =
        crate::studies::replay::TraceFile::of(super::Source::from_bytes("trace", dump), &settings)
            .unwrap();
    let refusal = Setup::load(&trace, None, &[crate::testing::policy("fairshare")])
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("-P"));
}

#[test]
fn an_export_of_slurms_database_has_its_own_units_and_marks() {
    let table = "id_job,cpus_req,tres_alloc,state,timelimit,time_submit,time_eligible,time_start,\
                 time_end,time_suspended\n1,1,\"1=40,2=9,4=1\",3,60,1700000000,1700000050,\
                 1700000100,1700001900,300\n2,4,,6,4294967295,1700000000,4294967295,1700000100,\
                 1700000160,0\n3,4,,4,60,1700000000,0,0,1700000160,0\n4,4,,1,60,1700000000,\
                 1700000000,1700000100,0,0";
    assert_eq!(
        summary(table, ""),
        "2 4 60, 1 40 1500, never_started 1, not_ended 1"
    );
    let trace = setup(table, "").unwrap().trace;
    assert_eq!(
        [trace.requests[0].limit, trace.requests[1].limit],
        [crate::core::workload::NO_LIMIT, 3_600_000]
    );
    assert_eq!(trace.recorded_waits, [100_000, 50_000]);
}

#[test]
fn columns_that_cannot_be_what_their_names_say_are_passed_over() {
    assert_eq!(
        summary(
            "id,gpu_num,cpu_num,submit,runtime_s\n1,2,0,0,60",
            "--capacity 8"
        ),
        "1 2 60"
    );
    assert!(super::error("id,cpu_num,submit,runtime_s\n1,0,0,60").contains("--tokens"));
    let merged = setup(
        "submit,runtime_s,cpus,priority_x,priority_y\n0,60,1,1424171,0.0003",
        "--capacity 8",
    );
    assert!(!merged.unwrap().trace.is_ares);
    let odd = "submit,runtime_s,cpus,x\n0,60,1,0.5";
    assert!(super::error(odd).contains("--column x="));
    assert_eq!(summary(odd, "--capacity 8 --column x="), "1 1 60");
}
