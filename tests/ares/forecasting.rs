//! Tests `ares forecast` on sites for which the right start times are known.

use serde_json::Value;

use crate::support::{EPOCH, Folder, SiteJob, column, number};

const CLUSTER: &str = "NodeName=n1 CPUs=4\nNodeName=g1 CPUs=4 Gres=gpu:4\nPartitionName=p \
                       Nodes=n1 Default=YES\nPartitionName=gpu Nodes=g1 MaxTime=600";
const NOW: i64 = 5 * 86_400;

/// Makes a site on which many earlier jobs of the user ann ran for 30 minutes, with a time limit of
/// 600. Another of her jobs started 10 minutes before [`NOW`].
fn site(pending: &[SiteJob]) -> Folder {
    let ids: Vec<String> = (1..=60).map(|id| id.to_string()).collect();
    let past = ids.iter().zip(0..).map(|(id, at)| {
        (
            id.as_str(),
            "ann",
            "p",
            "cpu=4",
            at * 60,
            Some(at * 1800),
            Some(30),
            600,
        )
    });
    let running = (
        "70",
        "ann",
        "p",
        "cpu=4",
        NOW - 600,
        Some(NOW - 600),
        None,
        600,
    );
    Folder::site(
        CLUSTER,
        &past
            .chain([running])
            .chain(pending.iter().copied())
            .collect::<Vec<_>>(),
    )
}

fn forecast(folder: &Folder, options: &str) -> Value {
    folder.json(&format!("forecast site --now {} {options}", EPOCH + NOW))
}

fn minutes(json: &Value, job: usize, percentile: &str) -> f64 {
    (number(json, &format!("/jobs/{job}/start_{percentile}")) - (EPOCH + NOW) as f64) / 60.0
}

#[track_caller]
fn assert_near(json: &Value, job: usize, expected: f64) {
    let [low, median, high] =
        ["p10", "p50", "p90"].map(|percentile| minutes(json, job, percentile));
    assert!(
        low < expected && expected < high && (median / expected - 1.0).abs() < 0.1,
        "{}",
        json["jobs"][job]
    );
}

#[test]
fn starts_follow_the_users_history_and_not_the_time_limits() {
    let folder = site(&[
        ("71", "ann", "p", "cpu=4", NOW - 5, None, None, 600),
        ("72", "ann", "p", "cpu=4", NOW, None, None, 600),
    ]);
    let json = forecast(&folder, "");
    assert_near(&json, 0, 20.0);
    assert_near(&json, 1, 50.0);
    assert_eq!(
        [0, 1].map(|job| json["jobs"][job]["reason"].as_str().unwrap()),
        ["Resources", "Priority"]
    );
    assert_eq!(
        forecast(&folder, "--job 72")["jobs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        folder.json("forecast site")["jobs"],
        json["jobs"],
        "the dump ends at its last submission"
    );
    assert!(
        folder
            .fails(1, "forecast site --job 70")
            .contains("has started already")
    );
}

#[test]
fn an_array_is_told_task_by_task_and_keeps_its_throttle() {
    let json = forecast(
        &site(&[("80_[1-3%1]", "ann", "p", "cpu=1", NOW, None, None, 600)]),
        "--job 80",
    );
    [20.0, 50.0, 80.0]
        .into_iter()
        .enumerate()
        .for_each(|(task, expected)| assert_near(&json, task, expected));
    assert_eq!(json["jobs"][2]["job_id"], "80_3");
}

#[test]
fn a_job_that_is_not_submitted_is_tried_in_each_partition() {
    let (folder, places) = (site(&[]), |json: &Value| {
        [0, 1].map(|job| {
            format!(
                "{} {}",
                json["jobs"][job]["partition"], json["jobs"][job]["reason"]
            )
        })
    });
    let json = forecast(&folder, "--time 8h --user bo");
    assert_eq!(places(&json), [r#""gpu" "None""#, r#""p" "Resources""#]);
    assert!((0.0..0.2).contains(&minutes(&json, 0, "p10")));
    assert_near(&json, 1, 20.0);
    assert_eq!(
        places(&forecast(&folder, "--time 11:00:00 --gpus 4")),
        [r#""gpu" "PartitionTimeLimit""#, r#""p" "PartitionConfig""#]
    );
    assert!(
        folder
            .fails(2, "forecast site --time 1h --account anne")
            .contains("ann")
    );
    assert!(
        forecast(&folder, "--time 1h --user anne")["warnings"]
            .to_string()
            .contains("no job and no account")
    );
}

#[test]
fn a_wait_for_maintenance_is_certain() {
    let folder = site(&[("71", "ann", "gpu", "cpu=4", NOW, None, None, 50)]);
    let [from, until] = [20, 620].map(|minutes| EPOCH + NOW + 60 * minutes);
    folder.write(
        "booked.psv",
        format!("Name|TimeStart|TimeEnd|Nodes|Flags\nm|{from}|{until}|n1,g1|MAINT\n"),
    );
    let json = forecast(&folder, "--reservations booked.psv");
    for percentile in ["p10", "p90"] {
        assert!(
            (620.0..622.0).contains(&minutes(&json, 0, percentile)),
            "{}",
            json["jobs"][0]
        );
    }
}

#[test]
fn a_history_of_its_own_stands_in_for_the_dumps() {
    let pending = ("71", "ann", "p", "cpu=4", NOW, None, None, 600);
    let (whole, bare) = (
        site(&[pending]),
        Folder::site(
            CLUSTER,
            &[
                (
                    "70",
                    "ann",
                    "p",
                    "cpu=4",
                    NOW - 600,
                    Some(NOW - 600),
                    None,
                    600,
                ),
                pending,
            ],
        ),
    );
    assert!(minutes(&forecast(&bare, ""), 0, "p50") > 200.0);
    assert_near(
        &forecast(
            &bare,
            &format!("--history {}", whole.path("site").display()),
        ),
        0,
        20.0,
    );
}

#[test]
fn nothing_after_the_moment_is_used_and_no_time_lies_before_it() {
    let folder = Folder::with_samples();
    let dump = folder.text("data/site/sacct.psv");
    let headers: Vec<&str> = dump.lines().next().unwrap().split('|').collect();
    let [submit, start, end, elapsed] = ["Submit", "Start", "End", "ElapsedRaw"]
        .map(|name| headers.iter().position(|header| *header == name).unwrap());
    let now = folder.json("forecast data/site --now 5m --draws 1")["now"]
        .as_i64()
        .unwrap();
    let call = format!("forecast data/site --now {now} -o -");
    let before = folder.run(&format!("{call} --threads 1"));
    assert!(before.starts_with("job_id,start_p10,start_p50,start_p90,reason"));
    assert!(
        column(&before, "start_p10")
            .iter()
            .filter(|time| time.parse::<i64>().unwrap() >= now)
            .count()
            > 10
    );

    // Every start and end after that moment is postponed, and jobs submitted after it are removed.
    let delayed = dump.lines().skip(1).filter_map(|line| {
        let mut cells: Vec<String> = line.split('|').map(String::from).collect();
        let time = |at: usize| cells[at].parse::<i64>().unwrap();
        let (is_known, [from, until]) = (
            time(submit) <= now,
            [(start, 100), (end, 900)]
                .map(|(at, by)| time(at) + if time(at) > now { by } else { 0 }),
        );
        [cells[start], cells[end], cells[elapsed]] =
            [from, until, until - from].map(|time| time.to_string());
        is_known.then(|| cells.join("|") + "\n")
    });
    folder.write(
        "data/site/sacct.psv",
        headers.join("|") + "\n" + &delayed.collect::<String>(),
    );
    assert_eq!(folder.run(&call), before);
}

#[test]
fn a_list_of_tasks_that_slurm_has_cut_is_refused() {
    let jobs = [
        ("1", "ann", "p", "cpu=4", 0, Some(0), None, 10),
        ("2_[1,3,5...]", "ann", "p", "cpu=4", 10, None, None, 10),
    ];
    let folder = Folder::site("NodeName=n1 CPUs=4\nPartitionName=p Nodes=n1", &jobs);
    assert!(
        folder
            .fails(1, "forecast site")
            .contains("SLURM_BITSTR_LEN=0")
    );
}

#[test]
fn one_job_is_told_what_holds_it_and_what_would_start_it_sooner() {
    let folder = site(&[
        ("71", "ann", "p", "cpu=4", NOW - 5, None, None, 600),
        ("72", "ann", "p", "cpu=4", NOW, None, None, 600),
    ]);
    let told = &forecast(&folder, "--job 72")["explanation"];
    assert_eq!(
        ["/jobs_ahead", "/nodes/suitable", "/nodes/latest_free_in_s"].map(|key| number(told, key)),
        [1.0, 1.0, 590.0 * 60.0]
    );
    assert!(told["limit"].is_null(), "{told}");
    assert_eq!(told["sooner"][0]["partition"], "gpu");
    assert!(number(told, "/sooner/0/start_p50") < (EPOCH + NOW + 60) as f64);

    folder.write("site/qos.txt", "Name|Priority|MaxTRESPU\nnormal|0|cpu=6\n");
    let limit = &forecast(&folder, "--job 72")["explanation"]["limit"];
    assert_eq!(
        (
            limit["name"].as_str(),
            ["/most", "/in_use", "/needed"].map(|key| number(limit, key))
        ),
        (Some("QOS=normal MaxTRESPU=cpu=6"), [6.0, 4.0, 4.0])
    );
}

#[test]
fn a_shorter_limit_is_offered_to_a_job_that_could_then_run_before_maintenance() {
    let folder = site(&[("71", "bo", "gpu", "cpu=4,gres/gpu=1", NOW, None, None, 100)]);
    let [from, until] = [60, 620].map(|minutes| EPOCH + NOW + 60 * minutes);
    folder.write(
        "site/reservations.txt",
        format!("Name|TimeStart|TimeEnd|Nodes|Flags\nm|{from}|{until}|n1,g1|MAINT\n"),
    );
    let told = &forecast(&folder, "--job 71")["explanation"];
    assert_eq!(number(told, "/reserved_for_s"), 620.0 * 60.0);
    assert!(
        number(told, "/sooner/0/time_limit_min") <= 60.0
            && number(told, "/sooner/0/start_p50") < (from - 3000) as f64,
        "{told}"
    );
}

#[test]
fn a_rule_that_the_simulation_does_not_know_is_learned_from_past_errors() {
    // Every job is held for five hours, although the node is idle.
    let ids = Vec::from_iter((1..=240).map(|id| id.to_string()));
    let job = |at: usize| -> SiteJob {
        let submit = 1800 * (at as i64 + 1);
        let start = Some(submit + 5 * 3600).filter(|&start| start + 60 < NOW);
        (
            &ids[at],
            "ann",
            "p",
            "cpu=1",
            submit,
            start,
            start.map(|_| 1),
            10,
        )
    };
    let json = forecast(
        &Folder::site(CLUSTER, &Vec::from_iter((0..240).map(job))),
        "--job 238",
    );
    assert!((150.0..300.0).contains(&minutes(&json, 0, "p50")), "{json}");
    let check = &json["self_check"];
    assert!(
        number(check, "/corrected/median_error_factor") < 3.0
            && number(check, "/simulated/median_error_factor") > 30.0,
        "{check}"
    );
}

#[test]
fn a_few_jobs_that_waited_through_many_moments_correct_nothing() {
    let ids = ["1", "2", "3"];
    let held = ids.map(|id| (id, "ann", "p", "cpu=1", 0, Some(NOW - 120), Some(1), 10));
    let pending = ("4", "ann", "p", "cpu=1", NOW, None, None, 10);
    let json = forecast(
        &Folder::site(CLUSTER, &[&held[..], &[pending]].concat()),
        "",
    );
    assert_eq!(json["self_check"]["result"], "too_few_waits");
    assert!(minutes(&json, 0, "p90") < 1.0);
}
