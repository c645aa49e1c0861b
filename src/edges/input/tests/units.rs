//! Tests that a unit is never used if the rest of the file contradicts it.

use super::error;
use crate::core::workload::time::{HOUR, MINUTE};
use crate::testing::setup;

fn table(headers: &str, row: &str) -> String {
    format!("{headers},cpus\n{}", format!("{row},1\n").repeat(10))
}

#[test]
fn limits_that_only_fit_as_minutes_are_minutes() {
    let limit = |text: String, options: &str| {
        setup(text, &format!("--capacity 9 {options}"))
            .unwrap()
            .trace
            .requests[0]
            .limit
    };
    assert_eq!(
        limit(table("submit,elapsed,timelimit", "0,01:00:00,120"), ""),
        2 * HOUR
    );
    assert_eq!(
        limit(table("submit,elapsed,timelimit", "0,00:01:00,120"), ""),
        2 * MINUTE
    );
    assert_eq!(
        limit(
            table("submit,elapsed,timelimit", "0,01:00:00,120"),
            "--unit limit=s"
        ),
        2 * MINUTE
    );
}

#[test]
fn other_contradictions_name_the_option_that_settles_them() {
    let cases = [
        (
            "submit,elapsed,timelimit",
            "0,00:02:00,60",
            "--unit limit=m",
        ),
        (
            "submit,start,end,runtime_s",
            "0,0,3600,360000",
            "--column runtime=",
        ),
        (
            "submit,start,end,runtime_s",
            "0,0,200,200000000",
            "--unit runtime=us",
        ),
        ("submit,elapsed,timelimit", "0,01:30:00,2", "--unit limit=h"),
        ("submit,elapsed,limit_s", "0,01:00:00,120", "--unit limit=m"),
        (
            "submit,elapsed,estimate",
            "0,01:00:00,60",
            "--unit estimate=m",
        ),
        (
            "submit,start,end,runtime_s",
            "0,0,3600,60",
            "--unit runtime=m",
        ),
    ];
    for (headers, row, option) in cases {
        assert!(error(table(headers, row)).contains(option), "{headers}");
        setup(table(headers, row), &format!("--capacity 9 {option}")).unwrap();
    }
}

#[test]
fn run_times_and_waits_take_the_unit_of_the_timestamps() {
    let text = table(
        "submit,start,end,runtime,wait",
        "2024-01-13 08:00,2024-01-13 08:30,2024-01-13 10:00,1.5,30",
    );
    let trace = setup(text, "").unwrap().trace;
    assert_eq!(
        (trace.runtimes[0], trace.recorded_waits[0]),
        (90 * MINUTE, 30 * MINUTE)
    );
}
