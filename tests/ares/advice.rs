//! Tests that the options which an error message suggests really fix the error.

use crate::support::{Folder, number};

const TRACE: &str = "id,au,submit_s,runtime_s,tokens\n1,b,0,60,5\n2,b,600,60,5\n";
const TREE: &str = "AUID,ParentID,QuotaTokens\na,,10\nb,a,5\n";

fn utf_16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes_of).collect()
}

/// Repeats the call, each time adding the first option that its error suggests, until it succeeds.
/// Returns the trace's span in minutes.
fn follow(folder: &Folder, call: &str) -> f64 {
    let mut call = call.to_owned();
    assert!(
        !folder.command(&call).output().unwrap().status.success(),
        "{call} needs no advice"
    );
    for _ in 0..3 {
        let output = folder.command(&call).output().unwrap();
        if output.status.success() {
            return number(&folder.json(&call), "/span_min");
        }
        let said = String::from_utf8(output.stderr).unwrap();
        let words = said
            .split_whitespace()
            .skip_while(|word| !word.starts_with("--"))
            .take(2);
        words.for_each(|word| call += &format!(" {}", word.trim_end_matches([',', '.', ';'])));
    }
    panic!("{call} still fails");
}

#[test]
fn the_first_option_advised_gives_the_right_result() {
    let folder = Folder::empty();
    let with_times = |first: &str, second: &str| {
        format!("au,submit,runtime_s,tokens\nb,{first},60,5\nb,{second},60,5\n").into_bytes()
    };
    let cases = [
        (
            with_times("1700000000000", "1700000600000"),
            TREE.into(),
            10.0,
        ),
        (
            with_times("1700000000000000", "1700000600000000"),
            TREE.into(),
            10.0,
        ),
        (
            with_times("1700000000000000000", "1700000600000000000"),
            TREE.into(),
            10.0,
        ),
        (
            with_times("1000000", "2160001000000"),
            TREE.into(),
            36_000.0,
        ),
        (with_times("01/02/2024", "02/02/2024"), TREE.into(), 1440.0),
        (utf_16(TRACE, u16::to_le_bytes), TREE.into(), 10.0),
        (TRACE.into(), utf_16(TREE, u16::to_be_bytes), 10.0),
        (
            "au,submit_s,runtime_s,tokens,tokens\nb,0,1,1,2\nb,600,1,1,2\n".into(),
            TREE.into(),
            10.0,
        ),
    ];
    for (trace, tree, span) in cases {
        folder.write("trace.csv", &trace);
        folder.write("tree.csv", tree);
        assert_eq!(
            follow(&folder, "inspect trace.csv --quotas tree.csv"),
            span,
            "{}",
            String::from_utf8_lossy(&trace)
        );
    }
}

#[test]
fn an_option_that_cannot_reach_a_side_file_is_not_advised() {
    let folder = Folder::empty();
    folder.write("trace.csv", TRACE);
    for tree in [
        TREE.replace("ParentID", "Under"),
        "1,,10\n2,1,5\n".into(),
        format!("{TREE}c,a\nd,a,1\n"),
    ] {
        folder.write("tree.csv", &tree);
        let said = folder.fails(1, "replay trace.csv --quotas tree.csv");
        assert!(said.contains("tree.csv") && !said.contains("--"), "{said}");
    }
    folder.write(
        "slurm.conf",
        utf_16("PriorityWeightAge=1", u16::to_le_bytes),
    );
    assert!(
        !folder
            .fails(1, "replay trace.csv --slurm-conf slurm.conf")
            .contains("--")
    );
}

#[test]
fn a_model_in_the_place_of_another_file_is_called_a_model() {
    let folder = Folder::with_samples();
    for call in [
        "label data/snapshot.csv --rules models/sample.ares -o out.csv",
        "replay models/sample.ares",
    ] {
        assert!(
            folder.fails(1, call).contains("this is a trained model"),
            "{call}"
        );
    }
}

#[test]
fn each_table_takes_its_own_sheet_of_a_workbook() {
    let folder = Folder::empty();
    let mut book = rust_xlsxwriter::Workbook::new();
    for (name, table) in [
        ("Summary", "user,tokens\nann,10"),
        ("Tree", TREE),
        ("May", TRACE),
        ("June", TRACE),
    ] {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        table
            .lines()
            .zip(0..)
            .for_each(|(line, row)| _ = sheet.write_row(row, 0, line.split(',')).unwrap());
    }
    book.save(folder.path("all.xlsx")).unwrap();
    let json = folder.json("replay all.xlsx --quotas all.xlsx");
    assert_eq!(
        (
            number(&json, "/read/jobs"),
            number(&json, "/settings/capacity")
        ),
        (2.0, 10.0)
    );
    assert!(
        json["warnings"]
            .to_string()
            .contains("Only the sheet `May` was read. These have such columns too: June")
    );
}

#[test]
fn numbers_that_a_workbook_holds_as_text_follow_its_decimal_mark() {
    let folder = Folder::empty();
    let mut book = rust_xlsxwriter::Workbook::new();
    let sheet = book.add_worksheet();
    for (cells, row) in [["submit", "runtime_min", "tokens"], ["0", "5,98", "1.000"]]
        .into_iter()
        .zip(0..)
    {
        sheet.write_row(row, 0, cells).unwrap();
    }
    book.save(folder.path("jobs.xlsx")).unwrap();
    assert_eq!(
        number(
            &folder.json("replay jobs.xlsx --capacity 2000"),
            "/runs/0/peak_tokens"
        ),
        1000.0
    );
}
