//! Tests the comparison of two policies on one queue, and the workbooks that hold a comparison.

use calamine::{Data, Reader, Xlsx};

use crate::support::{Folder, TRACE, number, numbers};

const QUEUE: &str = "job_id,tokens,waiting_min,estimate_min,x\n\
    =old,4,30,90,1\nmiddle,4,20,50,1\nnew,4,10,5,0\n";

fn sheets(folder: &Folder, name: &str) -> Vec<(String, Vec<Vec<Data>>)> {
    let mut book: Xlsx<_> = calamine::open_workbook(folder.path(name)).unwrap();
    let with_rows = |(name, cells): (String, calamine::Range<Data>)| {
        (name, cells.rows().map(<[_]>::to_vec).collect())
    };
    book.worksheets().into_iter().map(with_rows).collect()
}

fn names(sheets: &[(String, Vec<Vec<Data>>)]) -> Vec<&str> {
    sheets.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn any_two_policies_are_compared_on_a_snapshot() {
    let folder = Folder::empty();
    folder.write("queue.csv", QUEUE);
    let json = folder.json("compare sjf queue.csv --baseline fcfs -o ranks.csv");
    assert_eq!(number(&json, "/spearman"), -1.0);
    let ranks = folder.text("ranks.csv");
    assert_eq!(numbers(&ranks, "scheduler_rank"), [1.0, 2.0, 3.0]);
    assert_eq!(numbers(&ranks, "model_rank"), [3.0, 2.0, 1.0]);
    assert!(
        folder
            .fails(2, "compare fairshare queue.csv --baseline fcfs")
            .contains("--trace")
    );
}

#[test]
fn a_policy_agrees_with_itself_on_a_round_of_a_replay() {
    let folder = Folder::with_samples();
    for policy in ["sjf", "fairshare", "quota"] {
        let json = folder.json(&format!(
            "compare {policy} --baseline {policy} --at 10h --trace {TRACE}"
        ));
        assert!(number(&json, "/spearman") > 0.999_999, "{policy}");
    }
}

#[test]
fn the_workbook_of_a_queue_has_four_sheets_and_keeps_text_as_text() {
    let folder = Folder::empty();
    folder.write("queue.csv", QUEUE);
    folder.run("compare sjf queue.csv --baseline fcfs -o book.xlsx");
    let sheets = sheets(&folder, "book.xlsx");
    assert_eq!(
        names(&sheets),
        ["Summary", "Jobs", "Groups", "Disagreements"]
    );
    assert_eq!(sheets[1].1[1][0], Data::String("=old".into()));
    let causes = Vec::from_iter(sheets[3].1[1].iter().map(Data::to_string));
    assert!(
        causes[4].contains("wait") && causes[5].contains("remaining"),
        "{causes:?}"
    );
}

#[test]
fn the_workbook_of_a_replay_has_the_delays_of_its_jobs() {
    let folder = Folder::with_samples();
    let json = folder.json(&format!(
        "replay {TRACE} --until 12h -p quota -p sjf --repeats 0 -o book.xlsx"
    ));
    let sheets = sheets(&folder, "book.xlsx");
    assert_eq!(
        names(&sheets),
        ["Summary", "Jobs", "Groups", "Disagreements"]
    );
    let (headers, jobs) = sheets[1].1.split_first().unwrap();
    let at = headers
        .iter()
        .position(|header| header == "Delay under sjf (min)")
        .unwrap();
    let delays = Vec::from_iter(
        jobs.iter()
            .filter_map(|job| calamine::DataType::as_f64(&job[at])),
    );
    let mean = delays.iter().sum::<f64>() / delays.len() as f64;
    assert!((mean - number(&json, "/runs/1/delay_min/mean")).abs() < 0.01);
}
