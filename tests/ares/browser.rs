//! Opens the HTML reports in headless Chromium, which must be on the PATH, and checks that they are
//! complete, log no errors and fetch nothing.

use std::process::Command;

use serde_json::Value;

use crate::support::{Folder, TRACE};

struct Page {
    dom: String,
    console: Vec<String>,
    requests: Vec<String>,
}

fn open(folder: &Folder, name: &str) -> Page {
    let mut chromium = Command::new("chromium");
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&folder.path(name).metadata().unwrap()) == 0 {
        chromium.arg("--no-sandbox");
    }
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run \
                 --disable-background-networking --disable-component-update --disable-sync";
    chromium.args(quiet.split(' ')).args([
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
        "--dump-dom",
    ]);
    chromium.args(
        [("user-data-dir", "profile"), ("log-net-log", "net.json")]
            .map(|(flag, path)| format!("--{flag}={}", folder.path(path).display())),
    );
    let output = chromium
        .arg(format!("file://{}", folder.path(name).display()))
        .output()
        .unwrap();
    assert!(output.status.success());
    // Requests that Chromium makes for itself have no origin. Requests from a page on disk have the
    // origin "null" or "file://".
    let events = folder.text("net.json");
    let events = events
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.trim_end_matches([',', ']'])).ok());
    let by_page = events.filter(|event| {
        matches!(
            event["params"]["initiator"].as_str(),
            Some("null" | "file://")
        )
    });
    Page {
        dom: String::from_utf8(output.stdout).unwrap(),
        console: String::from_utf8_lossy(&output.stderr)
            .lines()
            .filter(|line| line.contains(":CONSOLE"))
            .map(String::from)
            .collect(),
        requests: by_page
            .map(|event| event["params"]["url"].to_string())
            .collect(),
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_checks_notice_a_page_that_misbehaves() {
    let folder = Folder::empty();
    folder.write(
        "bad.html",
        "<script>missing()</script><img src='http://localhost/picture.png'>",
    );
    let page = open(&folder, "bad.html");
    assert!(!page.console.is_empty() && page.requests.concat().contains("picture.png"));
}

#[test]
#[ignore = "needs Chromium"]
fn every_report_is_whole_quiet_and_offline() {
    let folder = Folder::with_samples();
    let reports = [
        (
            "run mock_run/scenario.toml".to_owned(),
            "changes usage gantt delays winners fit importance effects changes-2 ratios ranks",
        ),
        (
            "train data/labelled.csv -o m.ares --search --trees 9".into(),
            "fit search-trees search-features importance effects",
        ),
        (
            format!("tune {TRACE} --until 1d --evaluations 30 -o t.ares"),
            "changes head-starts ratios search",
        ),
        ("sweep mock_run/sweep.toml".into(), "capacity-1 capacity-2"),
        (
            "whatif data/site --price p=10 --budget 20".into(),
            "options budget record",
        ),
        ("split mock_run/keys.csv".into(), "makespan"),
        ("tasks mock_run/tasks.csv --slots 12".into(), "slots"),
    ];
    for (line, charts) in reports {
        folder.run(&format!("{line} --report page.html --svg charts"));
        let page = open(&folder, "page.html");
        assert_eq!(
            (page.console, page.requests),
            (Vec::new(), Vec::new()),
            "{line}"
        );
        let figures: Vec<&str> = page.dom.split("<figure data-chart=\"").skip(1).collect();
        assert_eq!(
            figures
                .iter()
                .map(|figure| figure.split_once('"').unwrap().0)
                .collect::<Vec<_>>()
                .join(" "),
            charts
        );
        assert!(
            figures
                .iter()
                .all(|figure| figure.matches("<svg").count() == 2)
                && page.dom.contains("To repeat this run")
        );
        charts.split(' ').for_each(|chart| {
            _ = roxmltree::Document::parse(&folder.text(&format!("charts/{chart}.svg"))).unwrap()
        });
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_name_like_a_script_tag_is_shown_as_text() {
    let (folder, name) = (Folder::empty(), "<script>x()</script>");
    folder.write(
        "t.csv",
        format!(
            "id,account,user,submit,runtime_s,cpus\na,a,a,0,600,1\n{name},{name},{name},1,60,1\nb,\
             b,b,2,1,1\n"
        ),
    );
    folder.run("replay t.csv --capacity 1 -p fcfs -p f1 --report page.html");
    let page = open(&folder, "page.html");
    assert!(page.console.is_empty() && !page.dom.contains("<script"));
    let shown = "&lt;script&gt;x()&lt;/script&gt;";
    assert!(
        page.dom.contains(&format!("<td>{shown}</td>"))
            && page.dom.contains(&format!("{shown}\n</text>"))
    );
}
