//! Tests `ares serve` by driving it with a small simulator that shares no code with the engine.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Folder, column, numbers, succeeded};

const CLUSTER: &str = "--quotas quotas.csv";
const ROUND_S: i64 = 360;

/// A service in a child process.
struct Client<'f> {
    folder: &'f Folder,
    call: String,
    child: Child,
    replies: BufReader<ChildStdout>,
    /// If set, the service is now and then killed while it works on a line.
    kills: Option<ChaCha8Rng>,
}

impl<'f> Client<'f> {
    fn start(folder: &'f Folder, call: &str) -> Self {
        let mut command = folder.command(&format!("serve {call}"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self {
            folder,
            call: call.into(),
            child,
            replies,
            kills: None,
        }
    }

    fn write(&mut self, line: &[u8]) {
        self.child
            .stdin
            .as_ref()
            .unwrap()
            .write_all(&[line, b"\n"].concat())
            .unwrap();
    }

    fn send_line(&mut self, line: &[u8]) -> Value {
        self.write(line);
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).unwrap()
    }

    fn send(&mut self, message: Value) -> Value {
        let line = message.to_string().into_bytes();
        if let Some(mut random) = self.kills.take() {
            if random.random_bool(0.003) {
                self.write(&line);
                std::thread::sleep(std::time::Duration::from_micros(
                    random.random_range(0..3) * 100,
                ));
                self.child.kill().unwrap();
                self.child.wait().unwrap();
                *self = Self::start(self.folder, &self.call);
            }
            self.kills = Some(random);
        }
        let reply = self.send_line(&line);
        assert!(reply.get("error").is_none(), "{message}: {reply}");
        reply
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        // This closes the service's input first, which makes the service exit.
        self.child.wait().unwrap();
    }
}

/// A job: its `submit` line without the time, its submission, and its run time in seconds.
struct Job(Value, i64, i64);

/// Writes a congested synthetic trace with recurring jobs, and its quotas.
fn cluster() -> (Folder, Vec<Job>) {
    let (folder, mut random) = (Folder::empty(), ChaCha8Rng::seed_from_u64(1));
    folder.write(
        "quotas.csv",
        "AUID,ParentID,QuotaTokens\nall,,100\nads,all,60\nmaps,all,40\n",
    );
    let mut text = "id,submit_s,runtime_s,tokens,au,user,name,priorityX,sla,may_yield_others,may_be_yielded,estimate_s\n".to_owned();
    let (mut jobs, mut submit) = (Vec::new(), 0);
    for id in 0..1500 {
        let series = random.random_range(0..20_i64);
        let (run, tokens) = (
            60 * (series % 7 + 1) * random.random_range(2..6),
            2 + series * series / 8,
        );
        let (au, user) = (
            ["ads", "maps"][series as usize % 2],
            format!("user{}", series % 5),
        );
        let name = format!("{}-{id}", char::from(b'g' + series as u8));
        let (x, sla, estimate) = (series % 4, series % 6 == 0, 900 * (series % 3 + 1));
        let (yields_others, is_yielded) = (x < 2, series % 5 != 0);
        text += &format!(
            "j{id},{submit},{run},{tokens},{au},{user},{name},{x},{sla},{yields_others},{is_yielded},{estimate}\n"
        );
        let line = json!({
            "event": "submit", "id": format!("j{id}"), "tokens": tokens, "au": au, "user": user,
            "name": name, "x": x, "sla": sla, "may_yield_others": yields_others,
            "may_be_yielded": is_yielded, "estimate_s": estimate, "limit_s": null,
        });
        jobs.push(Job(line, submit, run));
        submit += 30 * random.random_range(0..13);
    }
    folder.write("trace.csv", text);
    (folder, jobs)
}

/// Runs the jobs as the service says, and returns the first start and the end of each.
fn simulate(client: &mut Client, jobs: &[Job], fills: bool) -> Vec<(f64, f64)> {
    let mut left: Vec<i64> = jobs.iter().map(|job| job.2).collect();
    let mut schedule = vec![(f64::NAN, f64::NAN); jobs.len()];
    let mut ends: BTreeMap<usize, i64> = BTreeMap::new();
    let (mut now, mut arrived, mut finished) = (0, 0, 0);
    while finished < jobs.len() {
        let report = |client: &mut Client, event: &str, job: usize| {
            client.send(json!({"time_s": now, "event": event, "id": format!("j{job}")}));
        };
        while let Some(Job(line, ..)) = jobs.get(arrived).filter(|job| job.1 == now) {
            let mut line = line.clone();
            line["time_s"] = now.into();
            client.send(line);
            arrived += 1;
        }
        for (job, _) in ends.extract_if(.., |_, end| *end == now) {
            report(client, "finish", job);
            (schedule[job].1, finished) = (now as f64, finished + 1);
        }

        let is_round = now % ROUND_S == 0;
        if is_round || fills {
            let advice =
                client.send(json!({"time_s": now, "ask": "decide", "between_rounds": !is_round}));
            let listed = |key: &str| -> Vec<usize> {
                let ids = advice[key].as_array().unwrap().iter();
                ids.map(|id| id.as_str().unwrap()[1..].parse().unwrap())
                    .collect()
            };
            for job in listed("yield") {
                left[job] = ends.remove(&job).unwrap() - now;
                report(client, "yield", job);
            }
            for job in listed("start") {
                schedule[job].0 = schedule[job].0.min(now as f64);
                ends.insert(job, now + left[job]);
                report(client, "start", job);
            }
        }
        let next_round = (now / ROUND_S + 1) * ROUND_S;
        now = ends
            .values()
            .copied()
            .chain(jobs.get(arrived).map(|job| job.1))
            .fold(next_round, i64::min);
        assert!(now < 100 * 86_400, "some job never starts");
    }
    schedule
}

fn replayed(folder: &Folder, policy: &str) -> Vec<(f64, f64)> {
    let jobs = folder.run(&format!(
        "replay trace.csv {CLUSTER} -p {policy} --jobs-out -"
    ));
    assert!(column(&jobs, "yields").iter().any(|count| count != "0"));
    numbers(&jobs, "first_start_s")
        .into_iter()
        .zip(numbers(&jobs, "finish_s"))
        .collect()
}

#[test]
fn the_schedule_is_that_of_a_replay_even_if_the_service_is_killed() {
    let (folder, jobs) = cluster();
    let tune = format!("tune trace.csv {CLUSTER} --evaluations 1 --repeats 0");
    folder.run(&format!("{tune} --learner forest --fill -o forest.ares"));
    folder.run(&format!("{tune} --for onnx -o formula.ares"));
    folder.run("export formula.ares -o formula.onnx");
    for (policy, fills) in [
        ("quota", false),
        ("forest.ares", true),
        ("plan", false),
        ("formula.onnx", false),
    ] {
        let expected = replayed(&folder, policy);
        let mut client = Client::start(&folder, &format!("{policy} {CLUSTER}"));
        assert!(simulate(&mut client, &jobs, fills) == expected, "{policy}");

        let mut client = Client::start(
            &folder,
            &format!("{policy} {CLUSTER} --state {policy}.state"),
        );
        client.kills = Some(ChaCha8Rng::seed_from_u64(2));
        assert!(
            simulate(&mut client, &jobs, fills) == expected,
            "{policy}, killed"
        );
        let state = folder.text(&format!("{policy}.state"));
        assert!(
            !state.contains("\"j0\""),
            "the first lines are still in the file"
        );
    }
}

#[test]
fn a_bad_line_gets_an_error_and_changes_nothing() {
    let folder = Folder::empty();
    let mut client = Client::start(&folder, "fcfs --capacity 10");
    client.send(json!({"time_s": 5, "event": "submit", "id": "a", "tokens": 8}));
    let too_long = format!(
        r#"{{"time_s": 9, "event": "cancel", "id": "a"}}{}"#,
        " ".repeat(3 << 20)
    );
    for (line, cause) in [
        (&b""[..], "not JSON"),
        (b"\xff{}", "not JSON"),
        (b"[1]", "one JSON object"),
        (too_long.as_bytes(), "limit"),
        (br#"{"ask": "rank"}"#, "time_s"),
        (br#"{"time_s": 4, "ask": "rank"}"#, "go back"),
        (br#"{"time_s": 1e11, "ask": "rank"}"#, "100 years"),
        (br#"{"time_s": 9}"#, "either"),
        (
            br#"{"time_s": 9, "event": "start", "ask": "rank", "id": "a"}"#,
            "not both",
        ),
        (
            br#"{"time_s": 9, "event": "stop", "id": "a"}"#,
            "unknown event",
        ),
        (
            br#"{"time_s": 9, "event": "start", "id": "b"}"#,
            "`b` is unknown",
        ),
        (
            br#"{"time_s": 9, "event": "finish", "id": "a"}"#,
            "not running",
        ),
        (
            br#"{"time_s": 9, "event": "yield", "id": "a"}"#,
            "not running",
        ),
        (
            br#"{"time_s": 9, "event": "submit", "id": "a", "tokens": 1}"#,
            "already",
        ),
        (
            br#"{"time_s": 9, "event": "submit", "id": "b", "tokens": 0}"#,
            "`tokens`",
        ),
        (
            br#"{"time_s": 9, "event": "submit", "id": "b", "tokens": 1, "x": -1}"#,
            "`x`",
        ),
        (
            br#"{"time_s": 9, "event": "submit", "id": "b", "tokens": 1, "estimate": 5}"#,
            "estimate_s",
        ),
        (
            br#"{"time_s": 9, "event": "capacity", "tokens": 1.5}"#,
            "`tokens`",
        ),
    ] {
        let reply = client.send_line(line);
        assert!(reply["error"].as_str().unwrap().contains(cause), "{reply}");
    }
    let advice = client.send_line(b"{\"time_s\": 5, \"ask\": \"decide\"}\r");
    assert_eq!(advice, json!({"yield": [], "start": ["a"]}));
    assert!(client.child.wait().unwrap().success());
}

#[test]
fn a_job_that_is_too_wide_waits_until_the_cluster_grows() {
    let folder = Folder::empty();
    let mut client = Client::start(&folder, "fcfs+strict");
    client.send(json!({"time_s": 0, "event": "submit", "id": 1, "tokens": 20}));
    client.send(json!({"time_s": 0, "event": "submit", "id": 2, "tokens": 5}));
    let decide = json!({"time_s": 0, "ask": "decide"});
    assert!(client.send_line(decide.to_string().as_bytes())["error"].is_string());
    client.send(json!({"time_s": 0, "event": "capacity", "tokens": 10}));
    assert_eq!(client.send(decide.clone())["start"], json!([2]));
    client.send(json!({"time_s": 0, "event": "capacity", "tokens": 22}));
    assert_eq!(client.send(decide)["start"], json!([1]));
}

#[test]
fn a_models_own_columns_give_the_scores_of_predict() {
    let folder = Folder::empty();
    let rows = (0..60).map(|row| {
        let (team, memory) = (["Red", "blue"][row % 2], row % 5);
        format!("1,9,{team},{memory},{}\n", 100 * (row % 2) + memory)
    });
    folder.write(
        "jobs.csv",
        format!(
            "tokens,quota,team,memory,priority\n{}",
            rows.collect::<String>()
        ),
    );
    folder.run("train jobs.csv --trees 5 --add-categorical team --add-numeric memory -o m.ares");
    let predicted = numbers(&folder.run("predict m.ares jobs.csv"), "predicted_priority");
    let mut client = Client::start(&folder, "m.ares --capacity 9");
    for (id, team, memory) in [("b", "blue", 1), ("r", "RED", 2)] {
        let columns = json!({"team": team, "memory": memory});
        client.send(
            json!({"time_s": 0, "event": "submit", "id": id, "tokens": 1, "columns": columns}),
        );
    }
    let place = |id, score| json!({"id": id, "score": score, "overdue": false});
    let order = &client.send(json!({"time_s": 0, "ask": "rank"}))["order"];
    assert_eq!(
        *order,
        json!([place("r", predicted[2]), place("b", predicted[1])])
    );
}

#[test]
fn a_state_file_serves_only_its_own_service() {
    let folder = Folder::empty();
    let mut client = Client::start(&folder, "sjf --capacity 10 --state s");
    client.send(json!({"time_s": 0, "event": "submit", "id": "a", "tokens": 1}));
    assert!(
        folder
            .fails(1, "serve sjf --capacity 10 --state s")
            .contains("holds the lock")
    );
    drop(client);
    #[cfg(unix)]
    assert_eq!(folder.mode("s"), 0o600);
    assert!(
        folder
            .fails(1, "serve fcfs --capacity 10 --state s")
            .contains("another policy")
    );

    folder.write("notes", "not a state");
    assert!(
        folder
            .fails(1, "serve sjf --state notes")
            .contains("not a state file")
    );
    assert_eq!(folder.text("notes"), "not a state");

    folder.write("s", folder.text("s") + r#"{"time_s": 1, "event": "can"#);
    for _ in 0..2 {
        let mut client = Client::start(&folder, "sjf --capacity 10 --state s");
        client.send(json!({"time_s": 0, "ask": "decide"}));
        assert_eq!(
            client.send(json!({"time_s": 0, "ask": "rank"}))["order"][0]["id"],
            "a"
        );
    }
}

#[test]
fn a_model_is_served_under_the_admission_rule_that_it_was_tuned_for() {
    let (folder, _) = cluster();
    folder.run(&format!(
        "tune trace.csv {CLUSTER} --baseline fcfs+strict --round 1m --evaluations 1 --repeats \
         0 -o m.ares"
    ));
    let output = folder
        .command(&format!("serve m.ares {CLUSTER}"))
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr.clone()).unwrap();
    assert!(
        said.contains("is strict. Ask `decide` every 1.0 min."),
        "{said}"
    );
    assert_eq!(succeeded(output), "");
}

#[test]
fn a_site_factor_is_served_under_the_rule_of_its_slurm_conf_unless_another_is_named() {
    let (folder, _) = cluster();
    let rule = |policy: &str| {
        let output = folder
            .command(&format!("serve {policy} {CLUSTER}"))
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let (_, rest) = said.split_once("The admission rule is ").expect(&said);
        rest.split_once(". ").unwrap().0.to_owned()
    };
    for (setting, judged) in [
        ("SchedulerType=sched/builtin", "strict"),
        (
            "SchedulerParameters=bf_max_job_test=7",
            "conservative, depth 7",
        ),
    ] {
        folder.write("slurm.conf", setting);
        folder.run(&format!(
            "tune trace.csv {CLUSTER} --slurm-conf slurm.conf --evaluations 1 --repeats 0 -o m.ares"
        ));
        assert_eq!(rule("m.ares"), judged);
    }
    assert_eq!(rule("m.ares:depth=9"), "conservative, depth 9");
    assert_eq!(rule("m.ares+easy"), "easy");
}

#[test]
fn a_service_warns_of_each_difference_from_what_was_judged() {
    let (folder, _) = cluster();
    folder.run("tune trace.csv --capacity 50000 --evaluations 1 --repeats 0 -o m.ares");
    let warnings = |line: &str| {
        let output = folder.command(&format!("serve {line}")).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let conditions = said.split("the model was judged with ").skip(1);
        Vec::from_iter(conditions.map(|rest| rest.split_once(',').unwrap().0.to_owned()))
    };
    assert!(warnings("m.ares --capacity 55000").is_empty());
    assert_eq!(
        warnings("m.ares+easy --capacity 60000 --round 1m"),
        [
            "--round 6m and --yield-limit 15",
            "the admission rule `first-fit`",
            "a capacity of 50000 tokens"
        ]
    );
    let shown = folder.run("inspect m.ares");
    assert!(
        shown.contains("a capacity of 50,000, under the admission rule \"first-fit\""),
        "{shown}"
    );
    assert_eq!(folder.json("inspect m.ares")["advice"], "keep");
}
