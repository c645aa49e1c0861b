//! Tests of reading whole tables: file formats, encodings, error messages and damaged input. The
//! submodules cover time zones, the meaning of rows, and units.

mod clocks;
mod rows;
mod units;

use std::io::Write;

use proptest::prelude::*;

use super::read_quotas;
use crate::core::workload::NO_LIMIT;
use crate::edges::output::{Destination, TableWriter};
use crate::edges::table::{Field, RowStatus, Source, Table, TableSettings};
use crate::edges::value::{ColumnType, Scalar, Value};
use crate::testing::{seeded, setup};

const CLEAN: &str = "JobId,User,SubmitTime,run_time_min,tokens,sla\na,Zoë Müller,2024-01-13 \
                     08:00:00,1.5,1200,1\nb,NULL,2024-02-01 14:30:00,1234.25,4,0\n";

/// Each job's id, user, submission, run time, tokens and SLA.
fn jobs(bytes: impl AsRef<[u8]>, options: &str) -> Vec<(String, String, i64, i64, u32, bool)> {
    let trace = setup(bytes, &format!("--capacity 5000 {options}"))
        .unwrap()
        .trace;
    let jobs = trace.requests.iter().zip(&trace.runtimes);
    jobs.map(|(job, &runtime)| {
        (
            trace.id(job).into(),
            trace.catalog.users.get(job.user).into(),
            job.submit,
            runtime,
            job.tokens,
            job.sla,
        )
    })
    .collect()
}

fn error(text: impl AsRef<[u8]>) -> String {
    setup(text, "--capacity 5000").err().unwrap().to_string()
}

#[test]
fn a_file_as_people_save_it_reads_as_the_clean_one() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let saved: [Vec<u8>; 14] = [
        format!("{CLEAN}Total,,,1235.75,1204,1\n\n").into(),
        format!("```csv\n{CLEAN}```\n").into(),
        CLEAN
            .replace("sla\n", "sla,\n")
            .replace(",1\n", ",1,note\n")
            .replace(",0\n", ",0,\n")
            .into(),
        CLEAN.replace('\n', "\r").into(),
        format!(
            "\u{feff}Jobs, by user\n\n# exported\n{}\n,,,,,\n",
            CLEAN.replace('\n', "\r\n\r\n")
        )
        .into(),
        CLEAN.replace(',', " | ").into(),
        CLEAN.replace(',', "\t").replace("JobId", " JOB ID").into(),
        format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect(),
        encoding_rs::WINDOWS_1252.encode(CLEAN).0.into(),
        gzip.finish().unwrap(),
        zstd::encode_all(CLEAN.as_bytes(), 1).unwrap(),
        "sep=;\nsla;tokens;Run time (min);submit time;user;job id\nWAHR;1.200;1,5;13.01.2024 \
         08:00;Zoë Müller;a\nFALSCH;4;1.234,25;01.02.2024 14:30;;b"
            .into(),
        "id,user,submit,run_time_min,tokens,sla\na, \"Zoë Müller\",1/13/2024 8:00 \
         AM,1.5,\"1,200\",Yes\nb,N/A,2/1/2024 2:30 PM,\"1,234.25\",4.0,No\n"
            .into(),
    ];
    let expected = jobs(CLEAN, "");
    assert_eq!(
        expected[1],
        (
            "b".into(),
            String::new(),
            1_665_000_000,
            74_055_000,
            4,
            false
        )
    );
    for (number, bytes) in saved.iter().enumerate() {
        assert_eq!(jobs(bytes, ""), expected, "variant {number}");
    }
    assert_eq!(
        jobs(
            CLEAN.split_once('\n').unwrap().1,
            "--header id,user,submit,runtime_min,tokens,sla"
        ),
        expected
    );
}

#[test]
fn utf_16_with_no_mark_asks_for_its_encoding() {
    let bytes: Vec<u8> = CLEAN.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(error(&bytes).contains("--encoding utf-16le"));
    assert_eq!(jobs(&bytes, "--encoding utf-16le"), jobs(CLEAN, ""));
}

#[test]
fn a_name_far_down_a_file_is_read_whichever_chunk_it_falls_in() {
    for padding in 65_440..65_520 {
        let text = format!("# {}\n{CLEAN}", "x".repeat(padding));
        for bytes in [text.as_bytes(), &encoding_rs::WINDOWS_1252.encode(&text).0] {
            assert_eq!(jobs(bytes, "")[0].1, "Zoë Müller", "{padding}");
        }
    }
}

#[test]
fn quotes_work_with_any_delimiter() {
    for delimiter in [",", "||", "§"] {
        let text = "id,user,submit,runtime_s,tokens\na, \"x,\"\"y\"\"\n\nz\",0,1,1\n"
            .replace(',', delimiter);
        assert_eq!(
            jobs(text, &format!("--delimiter {delimiter}"))[0].1,
            format!("x{delimiter}\"y\"\n\nz")
        );
    }
}

#[test]
fn what_could_mean_two_things_names_the_option_that_settles_it() {
    let cases = [
        (
            "submit,runtime,tokens\n01/02/2024,5,1\n01/03/2024,5,1\n",
            "--date-order",
            "dmy",
            (29 * 86_400_000, 5000),
        ),
        (
            "submit;runtime;tokens\n0;1;1\n5;1,234;1\n",
            "--decimal",
            "comma",
            (5000, 1234),
        ),
        (
            "submit,runtime,tokens\n0,1,1\n5,12:30,1\n",
            "--unit",
            "runtime=m",
            (5000, 45_000_000),
        ),
        (
            "submit,runtime,tokens\n45000.25,1,1\n45000.75,1,1\n",
            "--unit",
            "submit=d",
            (43_200_000, 1000),
        ),
        (
            "submit,runtime,tokens\n0,1,1\n9000000000,1,1\n",
            "--unit",
            "submit=ms",
            (9_000_000_000, 1000),
        ),
    ];
    for (text, option, value, expected) in cases {
        assert!(
            error(text).contains(&format!("{option} {value}")),
            "{}",
            error(text)
        );
        let last = jobs(text, &format!("{option} {value}")).pop().unwrap();
        assert_eq!((last.2, last.3), expected, "{text}");
    }
}

#[test]
fn a_fault_is_named_by_file_line_and_column() {
    assert_eq!(
        error(CLEAN.replace(",4,", ",many,")),
        "trace, line 3, column `tokens`: expected a whole number of at most 2000000000, found \
         `many`"
    );
    let cases = [
        (
            CLEAN.replace("1.5", "1e300"),
            "line 2, column `run_time_min`: expected a run time of at most 10 years",
        ),
        (
            CLEAN.replace("2024-02", "9999-02"),
            "line 3, column `SubmitTime`: expected a date in the years 1900 to 2199",
        ),
        (
            CLEAN.replace(",4,0", ""),
            "line 3: expected 6 cells, found 4",
        ),
        (CLEAN.replace("NULL", "\"open"), "line 3: a quote opens"),
        (
            CLEAN.replace("tokens", "size"),
            "no tokens column; expected one of TokenAllocation, jobToken",
        ),
        (
            CLEAN.replace("NULL", &"x".repeat(5 << 20)),
            "line 3: the line is longer than the limit",
        ),
        (
            format!("submit,runtime,tokens{}\n", ",c".repeat(5000)),
            "limit of 4096 columns",
        ),
    ];
    for (text, expected) in cases {
        assert!(error(&text).contains(expected), "{}", error(&text));
    }
}

#[test]
fn every_row_is_used_or_counted() {
    let text = "submit,runtime,tokens,partition\n0,5,1,a\n1,0,1,a\n2,5,-3,a\nsubmit,runtime,\
                tokens,partition\n3,5,9,a\n4,5,1,b\n5,?,1,a\n,5,1,a\n";
    let read = setup(text, "--capacity 4 --where partition=A --skip-bad-rows")
        .unwrap()
        .read;
    let reasons = [
        "filtered_out",
        "no_submit_time",
        "not_understood",
        "repeated_header",
        "run_time_not_positive",
        "tokens_not_positive",
        "wider_than_cluster",
    ];
    assert_eq!(
        (read.rows, read.jobs, read.skipped),
        (8, 1, reasons.map(|reason| (reason, 1)).into())
    );
}

#[test]
fn an_swf_log_gives_its_capacity_and_queues() {
    let log = ";MaxProcs: 16 (8, 8)\n; Queue: 1 express\n2 50 -1 20 8 1.5 -1 -1 -1 -1 0 7 3 -1 1 \
               -1 -1 -1\n1 10 5 30 2 -1 -1 4 60 -1 1 7 3 -1 2 -1 -1 -1\n3 60 -1 -1 2 -1 -1 2 60 \
               -1 5 7 3 -1 1 -1 -1 -1\n";
    let trace = setup(log, "--importance express=0").unwrap().trace;
    let seen: Vec<_> = trace
        .requests
        .iter()
        .map(|job| {
            (
                trace.id(job),
                job.submit,
                job.tokens,
                job.limit,
                job.x.value(),
            )
        })
        .collect();
    assert_eq!(
        (trace.catalog.capacity, seen),
        (
            16,
            vec![
                ("1", 0, 4, 60_000, None),
                ("2", 40_000, 8, NO_LIMIT, Some(0))
            ]
        )
    );
}

#[test]
fn a_tree_with_a_cycle_a_repeat_or_a_lost_parent_is_refused() {
    let error = |rows: &str| {
        read_quotas(
            &Source::from_bytes("tree", format!("AUID,ParentID,QuotaTokens\n{rows}")),
            &TableSettings::default(),
        )
        .unwrap_err()
        .to_string()
    };
    assert!(error("a,b,1\nb,A,1\n").contains("cycle"));
    assert!(
        error("a,,1\nA,,2\n").contains("line 3, column `AUID`: the AU `a` is already on line 2")
    );
    assert!(error("a,z,1\n").contains("`z` has no row"));
}

const FORMATS: &[&str] = &[
    "csv",
    "tsv",
    "csv.gz",
    "csv.zst",
    "json",
    "xlsx",
    #[cfg(feature = "parquet")]
    "parquet",
    #[cfg(feature = "parquet")]
    "arrow",
];

fn written(extension: &str, rows: &[(String, f64)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("table.{extension}"));
    let mut writer = TableWriter::create(
        &Destination::check(&path).unwrap(),
        [("name", ColumnType::Text), ("work", ColumnType::Real)],
    )
    .unwrap();
    rows.iter()
        .for_each(|(name, work)| writer.row([name.as_str().into(), (*work).into()]).unwrap());
    writer.finish().unwrap().commit().unwrap();
    std::fs::read(path).unwrap()
}

#[test]
fn a_column_keeps_its_type_from_file_to_file() {
    let row: [Value; 7] = [
        "007".into(),
        "12".into(),
        3.0.into(),
        Scalar::Flag(true).into(),
        Scalar::WallTime(1_700_000_000_250).into(),
        Scalar::Duration(90_000).into(),
        Scalar::Instant(1_700_000_000_000).into(),
    ];
    // JSON has no times, and a workbook has no zones.
    for (extension, kept) in [("json", 4), ("xlsx", 6), ("parquet", 7), ("arrow", 7)]
        .into_iter()
        .filter(|(name, _)| FORMATS.contains(name))
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("table.{extension}"));
        let columns = ["id", "user", "work", "sla", "submit", "runtime", "start"]
            .into_iter()
            .zip(row.map(|value| value.column_type().unwrap()));
        let mut writer = TableWriter::create(&Destination::check(&path).unwrap(), columns).unwrap();
        writer
            .row(row)
            .and_then(|()| writer.finish()?.commit())
            .unwrap();
        let table = Table::open(&Source::open(&path).unwrap(), &TableSettings::default()).unwrap();
        let read = table.read(|found| {
            (0..kept).for_each(|column| {
                assert_eq!(
                    found.copied(column, &mut String::new()),
                    row[column],
                    "{extension}"
                )
            });
            assert_eq!(
                found.time(Field::Start)?.map(|time| time.at),
                Some(1_700_000_000_000)
            );
            Ok(RowStatus::Used)
        });
        assert_eq!(
            (read.unwrap().rows, table.column_type(1)),
            (1, ColumnType::Text)
        );
    }
}

#[test]
fn text_cannot_act_as_a_formula_and_numbers_stay_numbers() {
    let rows = ["=1+1", "@cmd", "-2+3", "-5"].map(|text| (text.to_owned(), -1.5));
    assert_eq!(
        written("csv", &rows),
        b"name,work\n'=1+1,-1.5\n'@cmd,-1.5\n'-2+3,-1.5\n-5,-1.5\n"
    );
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn whatever_we_write_we_read_back(rows in prop::collection::vec(("['=+@#-]{0,2}[a-cé,;|\t\n\" =]{0,6}z", -1e9..1e9), 1..6)) {
        for extension in FORMATS {
            let mut found = Vec::new();
            let table = Table::open(&Source::from_bytes("table", written(extension, &rows)), &TableSettings::default()).unwrap();
            table.read(|row| {
                found.push((row.text(Field::Name).to_owned(), row.number(Field::Work)?.unwrap()));
                Ok(RowStatus::Used)
            }).unwrap();
            let expected: Vec<(String, f64)> = rows.iter().map(|(name, work)| (name.trim().into(), *work)).collect();
            prop_assert_eq!(found, expected, "{}", extension);
        }
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn no_damage_makes_a_reader_panic_or_lose_count(sample in 0..5usize, edits in prop::collection::vec((any::<prop::sample::Index>(), "[-0-9e.,:;|\"#\n\r \0é{\\[]{0,12}", 0..6usize), 1..5)) {
        let samples = [
            CLEAN,
            "; MaxProcs: 16\n1 10 5 30 2 -1 -1 4 60 -1 1 7 3 -1 2 -1 -1 -1\n2 11 5 30 2 -1 -1 4 60 -1 1 7 3 -1 2 -1 -1 -1\n",
            "JobID|JobName|Submit|Start|End|Timelimit|AllocTRES|Comment\n5|a|2024-01-01T00:00:00|2024-01-01T00:00:09|2024-01-01T01:00:00|1-00:00:00|cpu=2|b\n",
            "JobID    Submit Elapsed NCPUS\n----- --------- ------- -----\n5     170000000   01:30     2\n",
            r#"[{"submit": 1, "runtime": 2.5, "tokens": 3}, {"submit": 2, "runtime": 4, "tokens": 1}]"#,
        ];
        let mut bytes = samples[sample].as_bytes().to_vec();
        for (at, text, removed) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + removed).min(bytes.len()), text.bytes());
        }
        if let Ok(loaded) = setup(&bytes, "--capacity 5000") {
            let run = loaded.replay(&crate::testing::policy("fcfs+conservative")).run().unwrap();
            prop_assert_eq!(loaded.read.rows, run.jobs.len() + loaded.read.skipped.values().sum::<usize>());
        }
    }
}
