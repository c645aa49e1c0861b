//! Tests which files Ares may replace, and who may read the files that it writes.

use crate::support::{Folder, TRACE};

const WEIGHTS: &str = "tune data/site --learner weights --evaluations 2 --repeats 0";

#[test]
fn a_configuration_is_only_replaced_where_ares_wrote_it() {
    let folder = Folder::with_samples();
    let whole = "SlurmctldHost=head\n".to_owned() + &folder.text("data/site/slurm.conf");
    for name in ["real.conf", "slurm.conf.old", "settings"] {
        folder.write(name, &whole);
        assert!(
            folder
                .fails(1, &format!("{WEIGHTS} -o {name}"))
                .contains("did not write")
        );
        assert_eq!(folder.text(name), whole);
    }
    assert!(
        folder
            .fails(1, "train data/labelled.csv --trees 2 -o real.conf")
            .contains("did not write")
    );

    folder.run(&format!("{WEIGHTS} --slurm-conf real.conf -o new.conf"));
    folder.run(&format!("{WEIGHTS} --slurm-conf real.conf -o new.conf"));
    folder.write("deployed.conf", folder.text("new.conf"));
    folder.fails(1, &format!("{WEIGHTS} -o deployed.conf"));
    folder.write("new.conf", folder.text("new.conf") + "MaxJobCount=5\n");
    folder.fails(1, &format!("{WEIGHTS} -o new.conf"));
}

#[test]
fn a_chart_does_not_replace_an_input() {
    let folder = Folder::with_samples();
    folder.run(&format!("replay {TRACE} --until 2h --svg charts"));
    let chart = std::fs::read_dir(folder.path("charts"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::copy(folder.path("data/quotas.csv"), &chart).unwrap();
    let call = format!(
        "replay data/trace.csv --quotas '{}' --until 2h --svg charts",
        chart.display()
    );
    assert!(folder.fails(2, &call).contains("is also an input"));
}

#[test]
fn a_new_configuration_is_private_if_the_old_one_is_or_holds_a_password() {
    let folder = Folder::with_samples();
    let usual = folder.mode("data/site/slurm.conf") & 0o004;
    folder.set_mode("data/site/sacct.psv", 0o600);
    folder.run(&format!("{WEIGHTS} -o plain.conf"));
    folder.write("usual", "");
    assert_eq!(
        folder.mode("plain.conf") & 0o004,
        folder.mode("usual") & usual
    );
    for (line, mode, new) in [
        ("AccountingStoragePass=made-up", 0o644, "a.conf"),
        ("", 0o640, "b.conf"),
    ] {
        folder.write(
            "own.conf",
            format!("{line}\n{}", folder.text("data/site/slurm.conf")),
        );
        folder.set_mode("own.conf", mode);
        folder.run(&format!("{WEIGHTS} --slurm-conf own.conf -o {new}"));
        assert_eq!(folder.mode(new), 0o600);
    }
}

#[test]
fn results_from_private_jobs_are_private_but_a_model_is_not() {
    let folder = Folder::with_samples();
    folder.set_mode("data/trace.csv", 0o600);
    folder.write("jobs.csv", "from an earlier call");
    folder.set_mode("jobs.csv", 0o644);
    folder.run(&format!(
        "replay {TRACE} --until 2h --jobs-out jobs.csv --report page.html"
    ));
    assert_eq!(
        ["jobs.csv", "page.html"].map(|file| folder.mode(file)),
        [0o600; 2]
    );
    folder.run(&format!(
        "tune {TRACE} --until 5h --evaluations 1 --repeats 0 -o tuned.ares"
    ));
    folder.write("usual", "");
    assert_eq!(folder.mode("tuned.ares"), folder.mode("usual"));
}

#[test]
fn a_tuned_model_is_the_same_whatever_the_users_and_jobs_are_called() {
    let folder = Folder::empty();
    let stored = |prefix: &str| {
        let row = |job: u32| {
            format!(
                "{},{},{},600,{prefix}{},{prefix}-job\n",
                20 * job,
                30 + job * 37 % 200,
                1 + job % 3,
                job % 4
            )
        };
        folder.write(
            "trace.csv",
            "submit_s,runtime_s,cpus,limit_s,user,name\n".to_owned()
                + &(0..200).map(row).collect::<String>(),
        );
        folder.run(
            "tune trace.csv --capacity 8 --learner formula --evaluations 1 --repeats 0 -o \
             tuned.ares",
        );
        let bytes = folder.bytes("tuned.ares");
        let content = zstd::decode_all(&bytes[24..bytes.len() - 4]).unwrap();
        serde_json::from_slice::<serde_json::Value>(&content[8..]).unwrap()["steering"]["history"]
            .clone()
    };
    let history = stored("ann");
    assert!(!history.as_array().unwrap().is_empty());
    assert_eq!(history, stored("zelda"));
}

#[test]
fn what_leaves_a_closed_folder_or_lists_names_is_private() {
    let folder = Folder::empty();
    std::fs::create_dir(folder.path("closed")).unwrap();
    folder.set_mode("closed", 0o700);
    let rows: String = (0..30)
        .map(|job| format!("{job},60,{},9,user{},{job}\n", job + 1, job % 2))
        .collect();
    folder.write(
        "closed/t.csv",
        format!("submit_s,runtime_s,tokens,QuotaTokens,user,Priority\n{rows}"),
    );
    folder.set_mode("closed/t.csv", 0o644);
    folder.run("replay closed/t.csv --capacity 99 --jobs-out jobs.csv");
    folder.run("train closed/t.csv --trees 2 --add-categorical user -o m.ares");
    assert_eq!(
        ["jobs.csv", "m.ares"].map(|file| folder.mode(file)),
        [0o600; 2]
    );
}
