//! Tests how commands fail: bad input is refused with a useful message, and a failed run leaves
//! existing files unchanged.

use std::io::Read;
use std::process::Stdio;

use crate::support::{Folder, TRACE};

#[test]
fn a_wrong_call_ends_with_2_and_lists_what_is_valid() {
    let folder = Folder::with_samples();
    let cases = [
        ("--policy best", "the valid ones are: quota, fcfs"),
        (
            "--policy fcfs+fast",
            "first-fit, strict, hold, easy, conservative",
        ),
        ("--policy priority:age=1h", "the valid ones are: aging"),
        ("--policy fairshare --set halflife=1d", "half-life"),
        ("--round 6", "such as 90s, 6m"),
        ("--from 2d --until 1d", "--from must be before --until"),
        ("--column size=jobToken", "the valid ones are: id, submit"),
        ("--jobs-out data/trace.csv", "is also an input"),
        ("--jobs-out jobs.doc", "csv, tsv, json"),
    ];
    for (options, expected) in cases {
        let said = folder.fails(2, &format!("replay {TRACE} {options}"));
        assert!(said.contains(expected), "{options}: {said}");
    }
    assert!(
        folder
            .fails(2, "split mock_run/keys.csv --slots 0")
            .contains("from 1")
    );
}

#[test]
fn a_failed_run_leaves_old_files_as_they_were() {
    let folder = Folder::with_samples();
    folder.write("m.ares", "old");
    folder.write(
        "bad.csv",
        folder.text("data/labelled.csv") + "late,1,0,1,1,10,10,0,5,0,0,1,urgent\n",
    );
    assert!(
        folder
            .fails(1, "train bad.csv -o m.ares")
            .contains("bad.csv, line 1002, column `Priority`: expected a number, found `urgent`")
    );
    assert!(
        folder
            .fails(
                1,
                "train data/labelled.csv -o m.ares --report missing/page.html"
            )
            .contains("there is no folder missing")
    );
    assert_eq!(folder.text("m.ares"), "old");
    assert_eq!(
        std::fs::read_dir(folder.path("")).unwrap().count(),
        5,
        "no temporary file is left"
    );
}

#[test]
fn labels_that_teach_nothing_are_refused() {
    let folder = Folder::empty();
    for (rows, expected) in [("1,5,3\n", "too few rows"), ("1,5,3\n2,5,3\n", "constant")] {
        folder.write("labels.csv", format!("tokens,quota,Priority\n{rows}"));
        assert!(
            folder
                .fails(1, "train labels.csv -o m.ares")
                .contains(expected)
        );
    }
}

#[test]
fn a_scenario_names_the_line_of_a_wrong_key_or_value() {
    let folder = Folder::with_samples();
    for (setting, expected) in [
        ("rond = '6m'", "line 3: unknown key `rond`"),
        ("round = 'soon'", "line 3: invalid value 'soon'"),
    ] {
        folder.write(
            "s.toml",
            format!("[replay]\ntrace = 'data/trace.csv'\n{setting}\n"),
        );
        assert!(folder.fails(1, "run s.toml").contains(expected));
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::empty();
    let mut child = folder
        .command("generate --jobs 100000")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdout
        .take()
        .unwrap()
        .read_exact(&mut [0; 10])
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_compression_bomb_is_refused() {
    let folder = Folder::empty();
    folder.write(
        "bomb.zst",
        zstd::encode_all(
            b"submit,runtime,tokens\n".chain(std::io::repeat(b'\n').take(80 << 20)),
            1,
        )
        .unwrap(),
    );
    assert!(
        folder
            .fails(1, "inspect bomb.zst")
            .contains("past the size limit")
    );
}

#[test]
#[cfg(not(feature = "parquet"))]
fn without_the_feature_parquet_gets_advice() {
    let folder = Folder::empty();
    folder.write("jobs.parquet", "PAR1....PAR1");
    for line in ["inspect jobs.parquet", "generate -o new.parquet"] {
        assert!(folder.fails(1, line).contains("--features parquet"));
    }
}

#[test]
fn a_wrong_value_is_sought_in_its_own_table() {
    let folder = Folder::with_samples();
    let table = |name: &str, round: &str| {
        format!("[{name}]\ntrace = 'data/trace.csv'\nround = '{round}'\n")
    };
    folder.write("s.toml", table("tune", "6m") + &table("replay", "soon"));
    assert!(folder.fails(1, "run s.toml").contains("line 6"));
}

#[test]
fn a_filter_that_compares_in_another_way_is_not_read_as_a_test_for_equality() {
    let folder = Folder::empty();
    folder.write("t.csv", "submit_s,runtime_s,tokens,user\n0,60,4,ann\n");
    for filter in [
        "user!=ann",
        "tokens>=4",
        "tokens<=4",
        "user~=ann",
        "!user=ann",
    ] {
        let said = folder.fails(2, &format!("replay t.csv --capacity 4 --where {filter}"));
        assert!(said.contains("--where can only test for equal"), "{said}");
    }
}
