//! Tests that time zones are applied consistently when times are read, when a window is selected
//! and when times are printed.

use crate::studies::replay::Setup;
use crate::testing::setup;

const BERLIN: &str = "--timezone Europe/Berlin --capacity 8";

/// Each job's wait and run time in minutes.
fn times(setup: &Setup) -> Vec<(i64, i64)> {
    setup
        .trace
        .recorded_waits
        .iter()
        .zip(&setup.trace.runtimes)
        .map(|(wait, run)| (wait / 60_000, run / 60_000))
        .collect()
}

#[test]
fn the_repeated_hour_is_settled_from_the_rest_of_its_row() {
    let read = |header: &str, row: &str| {
        let stamps: Vec<String> = row
            .split(' ')
            .map(|cell| {
                if cell.contains(':') {
                    format!("2023-10-29T{cell}")
                } else {
                    cell.into()
                }
            })
            .collect();
        let setup = setup(
            format!("JobID|NCPUS|{header}\n1|1|{}", stamps.join("|")),
            BERLIN,
        )
        .unwrap();
        (
            times(&setup)[0],
            setup
                .read
                .warnings
                .iter()
                .any(|warning| warning.contains("hour that is repeated")),
        )
    };
    assert_eq!(
        read("Submit|Start|End", "02:40 02:45 02:15"),
        ((5, 30), false)
    );
    assert_eq!(
        read("Submit|Eligible|Start|End", "02:50 02:50 02:10 02:40"),
        ((20, 30), false)
    );
    assert_eq!(
        read("Submit|Start|End|ElapsedRaw", "01:50 02:30 03:10 2400"),
        ((100, 40), false)
    );
    assert_eq!(
        read("Submit|Start|End", "01:50 02:30 03:10"),
        ((40, 100), true)
    );
}

#[test]
fn a_change_of_summer_time_with_no_zone_asks_for_one() {
    let dump = "JobID|NCPUS|Submit|Start|End|ElapsedRaw\n1|1|2024-03-31T01:00|2024-03-31T01:\
                30|2024-03-31T03:30|3600";
    assert!(super::error(dump).contains("pass --timezone"));
    assert_eq!(setup(dump, BERLIN).unwrap().read.warnings, [""; 0]);
}

#[test]
fn times_are_cut_and_shown_in_the_zone_of_the_trace() {
    let table =
        |first: &str, second: &str| format!("submit,runtime_s,tokens\n{first},1,1\n{second},1,1");
    let row = "0 60 1 -1 -1 1 600 -1 1 1 1 -1 1 -1 -1 -1";
    let log = |zone: &str| {
        format!("; MaxProcs: 8\n; UnixStartTime: 1719820800\n; {zone}\n1 0 {row}\n2 3600 {row}")
    };
    let cases = [
        (
            table("2024-07-01 10:00", "2024-07-01 11:00"),
            "--capacity 8",
            "10:00:00",
        ),
        (
            table("2024-07-01 10:00", "2024-07-01 11:00"),
            BERLIN,
            "10:00:00 CEST",
        ),
        (table("1719820800", "1719824400"), BERLIN, "10:00:00 CEST"),
        (
            table("1719828000", "2024-07-01T13:00+02:00"),
            "--capacity 8",
            "10:00:00 UTC",
        ),
        (
            table("45474.416666667", "45474.458333333"),
            "--capacity 8 --unit submit=d",
            "10:00:00",
        ),
        (
            log("TimeZone: 3600\n; TimeZoneString: Europe/Berlin"),
            "",
            "10:00:00 CEST",
        ),
        (log("TimeZone: 7200"), "", "10:00:00 +02"),
        (log("TimeZone: -3600"), BERLIN, "10:00:00 CEST"),
    ];
    for (trace, options, shown) in cases {
        let setup = setup(&trace, &format!("{options} --from 2024-07-01T10:30")).unwrap();
        assert_eq!(
            (setup.trace.moment(0), setup.window.counted),
            (format!("2024-07-01 {shown}"), 1..2),
            "{trace}"
        );
    }
}

#[test]
fn times_that_cannot_be_compared_ask_for_a_zone() {
    let mixed = "submit,start,runtime_s,tokens\n2024-07-01 10:00,1719828060,1,1";
    assert!(super::error(mixed).contains("--timezone"));
    assert_eq!(
        setup(mixed, "--timezone UTC").unwrap().trace.recorded_waits,
        [60_000]
    );
    let dates = "submit,runtime_s,tokens\n2024-07-01 10:00,1,1";
    let refusal = setup(dates, "--capacity 1 --from 2024-07-01T10:00+02:00")
        .err()
        .unwrap();
    assert!(refusal.to_string().contains("`timezone`"));
}

#[test]
fn dates_without_separators_are_dates() {
    let span = |first: &str, second: &str| {
        let table = format!("submit,runtime_s,tokens\n{first},1,1\n{second},1,1");
        setup(table, "--capacity 1").unwrap().trace.span() / 1000
    };
    assert_eq!(span("20240131", "20240201"), 86_400);
    assert_eq!(span("2024013123", "2024020101"), 7200);
    assert_eq!(span("20240131235930", "20240201000000"), 30);
    assert_eq!(
        span("20240131", "20240199"),
        68,
        "these can only be seconds"
    );
}
