//! Tests `ares sweep`: each cell equals the matching replay, stored results are reused, and errors
//! name the cell or the key.

use crate::support::{Folder, TRACE, number, numbers};

#[test]
fn each_cell_is_the_replay_with_its_options() {
    let folder = Folder::with_samples();
    folder.write("s.toml", include_str!("../fixtures/sweep-v1.toml"));
    folder.run("sweep s.toml -o table.csv");
    let means = numbers(&folder.text("table.csv"), "mean_delay_min");
    let last = folder.json(&format!(
        "replay {TRACE} -p sjf --capacity 7000 --round 0 --from 1d --until 40h"
    ));
    assert_eq!(
        (means.len(), means[15]),
        (16, number(&last, "/runs/0/delay_min/mean"))
    );
}

#[test]
fn a_sweep_resumes_names_failed_cells_and_runs_changed_inputs_again() {
    let folder = Folder::with_samples();
    folder.write(
        "s.toml",
        "policies = ['quota', 'own.toml']\ntraces = ['data/trace.csv']\nquotas = \
         'data/quotas.csv'\n",
    );
    assert!(
        folder
            .fails(1, "sweep s.toml -o table.csv")
            .contains("policy own.toml, capacity default, round default: cannot read")
    );
    let mean_after = |score: &str, expected: &str| {
        folder.write("own.toml", format!("score = '{score}'"));
        let output = folder
            .command("sweep s.toml -o table.csv")
            .output()
            .unwrap();
        assert!(
            output.status.success() && String::from_utf8(output.stderr).unwrap().contains(expected)
        );
        numbers(&folder.text("table.csv"), "mean_delay_min")[1]
    };
    let first = mean_after("tokens", "1 have a stored result, 1 to run");
    assert_eq!(
        first,
        mean_after("tokens", "2 have a stored result, 0 to run")
    );
    assert_ne!(
        first,
        mean_after("-tokens", "1 have a stored result, 1 to run")
    );
}

#[test]
fn a_key_that_a_window_cannot_take_is_named() {
    let folder = Folder::with_samples();
    let warnings = |window: &str| {
        let rest = "policies = ['quota']\ntraces = ['data/trace.csv']\nquotas = 'data/quotas.csv'";
        folder.write(
            "s.toml",
            format!("windows = [{{ until = '2h'{window} }}]\n{rest}"),
        );
        folder.json("sweep s.toml")["warnings"].to_string()
    };
    assert!(warnings(", capacity = 5000").contains("a window takes only"));
    assert!(!warnings(", round = '1m'").contains("a window takes only"));
}
