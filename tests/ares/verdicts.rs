//! Tests that what Ares says about a result is neither too optimistic nor misleading.

use crate::support::{Folder, TRACE, number};

fn in_one_line(text: String) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Returns a table whose labels are noise, in which each row appears `copies` times.
fn noise(copies: usize) -> String {
    let scrambled = |row: u64, salt: u64| {
        ((row + salt).pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % 100 + 1
    };
    let row = |row| {
        let [tokens, waited, label] = [1000, 2000, 3000].map(|salt| scrambled(row, salt));
        format!("{tokens},500,{waited},{label},{label},{}\n", label * 2)
    };
    format!(
        "tokens,quota,waiting_min,Priority,Copy,Double\n{}",
        (0..150).map(row).collect::<String>().repeat(copies)
    )
}

#[test]
fn repeated_rows_do_not_make_noise_look_learnable() {
    let folder = Folder::empty();
    folder.write("labels.csv", noise(4));
    let json = folder.json("train labels.csv -o m.ares --trees 20 --cv 5");
    assert!(
        number(&json, "/cv/r2") < 0.1
            && json["warnings"]
                .to_string()
                .contains("rows repeat the inputs"),
        "{json}"
    );
}

#[test]
fn the_label_cannot_be_a_feature() {
    let folder = Folder::empty();
    folder.write("labels.csv", noise(1));
    for options in [
        "--add-numeric priority",
        "--add-categorical '#4'",
        "--column tokens=Priority",
        "--add-numeric Copy",
    ] {
        assert!(
            folder
                .fails(2, &format!("train labels.csv -o m.ares {options}"))
                .contains("the label, so it cannot be a feature")
        );
    }
    assert!(
        folder.json("train labels.csv -o m.ares --trees 2 --add-numeric Double")["warnings"]
            .to_string()
            .contains("leaks")
    );
}

#[test]
fn the_verdict_says_when_jobs_with_an_sla_pay() {
    let folder = Folder::empty();
    let short = "5,60,100,1,0\n".repeat(20);
    folder.write(
        "trace.csv",
        format!("submit_s,runtime_s,limit_s,tokens,sla\n0,600,700,1,0\n2,600,700,1,1\n{short}"),
    );
    let said = in_one_line(folder.run("replay trace.csv --capacity 1 --policy fcfs --policy sjf"));
    assert!(
        said.contains("Who pays: jobs with an SLA, whose mean delay goes from 9.97 to 30.0 min"),
        "{said}"
    );
}

#[test]
fn a_thousandth_of_a_weight_is_neither_better_nor_worse() {
    let folder = Folder::with_samples();
    let call =
        format!("replay {TRACE} -p multifactor:weight-age=1000 -p multifactor:weight-age=1001");
    let (json, said) = (folder.json(&call), folder.run(&format!("{call} --details")));
    assert!(
        json["runs"][1]["verdict"] == "inconclusive" && json["runs"][1]["advice"] == "keep",
        "{said}"
    );
    assert!(
        ![", better)", ", worse)"]
            .iter()
            .any(|word| said.contains(word)),
        "{said}"
    );
}

#[test]
fn a_clear_gain_is_adopted_and_questions_that_cannot_apply_are_left_out() {
    let folder = Folder::empty();
    let pair = |at: u32| format!("{at},600,2\n{},600,4\n{},100,2\n", at + 1, at + 2);
    folder.write(
        "trace.csv",
        format!(
            "submit_s,runtime_s,cpus\n{}",
            (0..20).map(|hour| pair(hour * 3600)).collect::<String>()
        ),
    );
    let call = "replay trace.csv --capacity 4 -p fcfs+strict -p fcfs+first-fit";
    let (run, said) = (&folder.json(call)["runs"][1], folder.run(call));
    assert!(
        run["verdict"] == "better" && run["advice"] == "adopt" && run["who_pays"].is_null(),
        "{said}"
    );
    assert!(
        number(run, "/changes/mean_delay/interval/1") < -0.5 && !said.contains("mportant"),
        "{said}"
    );
}

#[test]
fn idle_capacity_is_split_between_the_round_and_the_order() {
    let folder = Folder::empty();
    // Job 2 waits 11 minutes for a third token while 2 are free. Job 3 waits 5 minutes for a round
    // while 4 are free.
    folder.write(
        "trace.csv",
        "submit_s,runtime_s,tokens\n0,720,2\n60,60,3\n1500,60,1\n",
    );
    let run = &folder.json("replay trace.csv --capacity 4 --round 6m -p fcfs -p sjf")["runs"][0];
    let parts = ["while_queued", "from_round", "from_order"]
        .map(|part| number(run, &format!("/idle_token_min_{part}")));
    assert_eq!(parts, [42.0, 20.0, 22.0]);
}

#[test]
fn a_replayed_start_is_told_from_the_real_one() {
    let folder = Folder::empty();
    folder.write(
        "trace.csv",
        "id,submit_s,wait_s,runtime_s,tokens\n1,0,0,600,4\n2,60,2940,600,4\n",
    );
    let said = in_one_line(folder.run("explain trace.csv --job 2 --at submit"));
    assert!(
        said.contains("On the real cluster it started at +50.0 min")
            && said.contains("The replay starts it at +10.0 min"),
        "{said}"
    );
}

#[test]
fn shares_of_the_quota_do_not_change_with_the_capacity() {
    let folder = Folder::empty();
    folder.write(
        "trace.csv",
        "submit_s,runtime_s,tokens,au\n0,60,1,a\n0,60,1,b\n",
    );
    folder.write(
        "tree.csv",
        "AUID,ParentID,QuotaTokens\ntop,,10\na,top,8\nb,top,2\n",
    );
    let json = folder.json("replay trace.csv --quotas tree.csv --capacity 5");
    assert_eq!(
        [0, 1].map(|au| number(&json, &format!("/runs/0/by_au/{au}/share_of_quota"))),
        [0.8, 0.2]
    );
}

#[test]
fn a_name_cannot_turn_the_text_around() {
    let folder = Folder::empty();
    folder.write(
        "trace.csv",
        "submit_s,runtime_s,tokens,au\n0,60,1,a\u{202e}b\n0,60,1,c\u{2067}\n",
    );
    let shown = folder
        .run("replay trace.csv --capacity 1 -p fcfs -p sjf --details --report page.html")
        + &folder.text("page.html");
    assert!(shown.contains("a b") && !shown.contains(['\u{202e}', '\u{2067}']));
}
