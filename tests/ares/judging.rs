//! Tests the state in which a window starts, and the conditions under which a gain leads to the
//! advice to adopt a policy.

use serde_json::{Value, json};

use crate::support::{Folder, SiteJob, number};

const HOUR: usize = 3600;
const DAY: usize = 24 * HOUR;

/// Returns the rows of a burst of jobs for one token: a first job, and behind it a long job and
/// five short ones. Shortest-first lowers both the mean and the longest delay. `extra` computes a
/// job's further cells from its run time.
fn burst(at: usize, extra: fn(usize) -> String) -> String {
    let run_times = [600, 3000, 60, 60, 60, 60, 60];
    let row = |(place, run_time): (usize, usize)| {
        format!("{},{run_time},1,{}\n", at + 40 * place, extra(run_time))
    };
    run_times.into_iter().enumerate().map(row).collect()
}

fn loose_limit(run_time: usize) -> String {
    (2 * run_time).to_string()
}

fn with_bursts(
    headers: &str,
    times: impl Iterator<Item = usize>,
    extra: fn(usize) -> String,
) -> Folder {
    let folder = Folder::empty();
    let rows: String = times.map(|at| burst(at, extra)).collect();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,{headers}\n{rows}"),
    );
    folder
}

fn every_two_hours(days: usize) -> impl Iterator<Item = usize> {
    (0..days * DAY).step_by(2 * HOUR)
}

const COMPARISON: &str = "replay t.csv --capacity 1 -p fcfs+strict -p sjf+strict";

fn answer(run: &Value) -> Value {
    json!([run["verdict"], run["advice"]])
}

#[test]
fn a_window_starts_behind_the_jobs_that_came_before_it() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "submit_s,runtime_s,tokens\n0,108000,8\n90000,60,1\n",
    );
    let delay = |options: &str| {
        let json = folder.json(&format!(
            "replay t.csv --capacity 8 --from 1d --check -p fcfs -p sjf {options}"
        ));
        [0, 1].map(|run| number(&json, &format!("/runs/{run}/delay_min/mean")))
    };
    assert_eq!(delay(""), [300.0; 2]);
    assert_eq!(delay("--warmup 1d"), [300.0; 2]);
    assert_eq!(delay("--warmup 1h"), [0.0; 2]);
    assert_eq!(delay("--warmup 0"), [0.0; 2]);
}

#[test]
fn a_gain_is_not_adopted_until_enough_jobs_show_it() {
    // In each period, shortest-first helps one job of five. The longest delay does not change.
    let period = |at: usize| {
        [(0, 600), (40, 3000), (80, 600), (5000, 8000), (5040, 60)]
            .map(|(submit, run_time)| format!("{},{run_time},1,{}\n", at + submit, 2 * run_time))
    };
    let compared = |periods: usize| {
        let folder = Folder::empty();
        let rows: String = (0..periods).flat_map(|at| period(at * 4 * HOUR)).collect();
        folder.write(
            "t.csv",
            format!("submit_s,runtime_s,tokens,limit_s\n{rows}"),
        );
        folder.json(COMPARISON)["runs"][1].clone()
    };
    let (few, many) = (compared(2), compared(30));
    for run in [&few, &many] {
        assert_eq!(run["changes"]["mean_delay"]["direction"], "better");
    }
    assert_eq!(answer(&few), json!(["inconclusive", "keep"]));
    assert!(few["reason"].as_str().unwrap().contains("too few jobs"));
    assert_eq!(answer(&many), json!(["better", "adopt"]));
}

#[test]
fn three_jobs_are_too_few_in_a_replay_and_in_a_sweep() {
    let folder = Folder::empty();
    folder.write(
        "t.csv",
        "submit_s,runtime_s,tokens,limit_s\n0,600,1,1200\n40,3000,1,6000\n80,60,1,120\n",
    );
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(run["changes"]["longest_delay"]["direction"], "better");
    assert_eq!(answer(run), json!(["inconclusive", "keep"]));

    let swept = |settings: &str| {
        let grid = "traces = ['t.csv']\ncapacities = [1]\nrounds = ['0']";
        folder.write("s.toml", format!("{grid}\n{settings}"));
        folder.run("sweep s.toml -o table.csv").replace('\n', " ")
    };
    let all = "policies = ['fcfs+strict', 'fcfs+easy', 'sjf+strict']";
    for (settings, reason) in [
        (
            all,
            "In 1 inconclusive cell, the gain comes from too few jobs",
        ),
        (&format!("{all}\nrepeats = 0"), "With fewer than 3 repeats"),
        (
            "policies = ['fcfs+strict', 'fcfs+easy']",
            "It changes no main metric",
        ),
    ] {
        let text = swept(settings);
        assert!(text.contains(reason), "{text}");
    }
}

#[test]
fn a_gain_for_the_tasks_of_one_array_counts_as_a_gain_for_one_job() {
    // Shortest-first lets 33 short jobs overtake a long one. No other job waits.
    let compared = |id_of: fn(i64) -> String| {
        let early = (0..12).map(|job| ((job + 1).to_string(), job * 3600, 20));
        let long = ("20".into(), 11 * 3600 + 120, 200);
        let short = (0..33).map(|task| (id_of(task), 11 * 3600 + 240, 2));
        let jobs = Vec::from_iter(early.chain([long]).chain(short));
        let rows: Vec<SiteJob> = jobs
            .iter()
            .map(|(id, at, run)| {
                (
                    &**id,
                    "ann",
                    "p",
                    "cpu=1",
                    *at,
                    Some(*at),
                    Some(*run),
                    2 * run,
                )
            })
            .collect();
        let conf = "NodeName=n CPUs=1\nPartitionName=p Nodes=n Default=YES";
        let folder = Folder::site(conf, &rows);
        ["site", "site --capacity 1"].map(|cluster| {
            let json = folder.json(&format!("replay {cluster} -p fcfs+strict -p sjf+strict"));
            json["runs"][1]["verdict"].clone()
        })
    };
    assert_eq!(compared(|job| (100 + job).to_string()), ["better"; 2]);
    assert_eq!(compared(|task| format!("100_{task}")), ["inconclusive"; 2]);
}

#[test]
fn a_gain_in_idle_capacity_alone_must_recur_within_the_window() {
    // Each day, backfilling puts 11 jobs on a token that is idle while a wide job waits. A later
    // pile of equal jobs waits so long that no statistic of the delay changes by much.
    let day = |start: usize| {
        let blockers = [(0, 10_000, 1), (40, 100, 2)];
        let fillers = (0..11).map(|job| (80 + 40 * job, 800, 1));
        let pile = (0..200).map(|job| (30_000 + 10 * job, 500, 1));
        let jobs = blockers.into_iter().chain(fillers).chain(pile);
        jobs.map(move |(submit, run_time, tokens)| {
            format!("{},{run_time},{tokens},{}\n", start + submit, run_time + 60)
        })
    };
    let compared = |days: usize| {
        let folder = Folder::empty();
        let rows: String = (0..days).flat_map(|number| day(number * DAY)).collect();
        folder.write(
            "t.csv",
            format!("submit_s,runtime_s,tokens,limit_s\n{rows}"),
        );
        folder.json("replay t.csv --capacity 2 -p fcfs+strict -p fcfs+easy")["runs"][1].clone()
    };
    let (once, often) = (compared(1), compared(7));
    for run in [&once, &often] {
        assert_eq!(run["changes"]["idle_while_queued"]["direction"], "better");
        assert_eq!(run["changes"]["mean_delay"]["direction"], Value::Null);
    }
    assert_eq!(answer(&once), json!(["inconclusive", "keep"]));
    assert!(
        once["reason"]
            .as_str()
            .unwrap()
            .contains("too short a time")
    );
    assert_eq!(answer(&often), json!(["better", "adopt"]));
}

#[test]
fn a_gain_in_the_median_alone_must_recur_within_the_window() {
    // Shortest-first lets a flood of short jobs pass one longer job. Each day also has a pile of
    // equal jobs, which wait so long that the mean and the longest delay hardly change.
    let compared = |floods: usize| {
        let mut rows = String::new();
        for day in 0..7 {
            let flood_jobs = if day < floods { 700 / floods } else { 0 };
            let flood = (0..flood_jobs).map(|_| (80, 0.01));
            let pile = (0..50).map(|job| (10_000 + job, 1500.0));
            let jobs = [(0, 200.0), (40, 300.0)]
                .into_iter()
                .chain(flood)
                .chain(pile);
            rows.extend(jobs.map(|(submit, run_time)| {
                format!("{},{run_time},1,{}\n", day * DAY + submit, 2.0 * run_time)
            }));
        }
        let folder = Folder::empty();
        folder.write(
            "t.csv",
            format!("submit_s,runtime_s,tokens,limit_s\n{rows}"),
        );
        let run = folder.json(&format!("{COMPARISON} --round 0"))["runs"][1].clone();
        assert_eq!(run["changes"]["median_delay"]["direction"], "better");
        assert_eq!(run["changes"]["mean_delay"]["direction"], Value::Null);
        answer(&run)
    };
    assert_eq!(compared(1), json!(["inconclusive", "keep"]));
    assert_eq!(compared(7), json!(["better", "adopt"]));
}

#[test]
fn one_better_cell_among_many_does_not_earn_a_sweep_the_advice_to_adopt() {
    let folder = with_bursts("limit_s", every_two_hours(2), loose_limit);
    let swept = |other_rows: &str| {
        for name in ["a.csv", "b.csv", "c.csv"] {
            folder.write(
                name,
                format!("submit_s,runtime_s,tokens,limit_s\n{other_rows}"),
            );
        }
        folder.write(
            "s.toml",
            "traces = ['t.csv', 'a.csv', 'b.csv', 'c.csv']\ncapacities = [1]\n\
             policies = ['fcfs+strict', 'sjf+strict']",
        );
        folder.json("sweep s.toml")["verdicts"][0].clone()
    };
    let rare = swept(&burst(0, loose_limit));
    assert_eq!(answer(&rare), json!(["better", "keep"]));
    let [withheld, reason] = ["withheld", "reason"].map(|key| rare[key].as_str().unwrap());
    assert!(withheld.contains("only 1 of the 4 cells") && reason.contains("too few jobs"));
    assert_eq!(
        answer(&swept("0,60,1,120\n1,60.5,1,121\n2,60,1,120\n")),
        json!(["better", "adopt"]),
        "cells in which next to nothing changes do not count"
    );
}

#[test]
fn pushing_back_the_jobs_that_already_wait_is_no_gain() {
    let folder = Folder::empty();
    // All jobs take ten minutes, so no order can change the mean delay of all of them together.
    let rows: String = (0..20).map(|job| format!("{},600,1\n", job * 20)).collect();
    folder.write("t.csv", format!("submit_s,runtime_s,tokens\n{rows}"));
    folder.write("newest.toml", "score = \"wait\"");
    let json =
        folder.json("replay t.csv --capacity 1 --from 200s -p fcfs+strict -p newest.toml+strict");
    assert!(
        number(&json, "/runs/1/delay_min/mean") < 0.5 * number(&json, "/runs/0/delay_min/mean")
    );
    assert_eq!(
        json["runs"][1]["changes"]["mean_delay"]["direction"],
        Value::Null
    );
    assert_eq!(json["runs"][1]["advice"], "keep");
    assert!(
        json["runs"][1]["reason"]
            .as_str()
            .unwrap()
            .contains("already waiting")
    );
}

#[test]
fn a_loss_that_only_repays_the_jobs_that_already_wait_is_explained() {
    let folder = Folder::empty();
    folder.write("newest.toml", "score = \"wait\"");
    let judged = |run_time_before_window: u32| {
        let row = |job: u32| {
            let run_time = if job < 10 {
                run_time_before_window
            } else {
                600
            };
            format!("{},{run_time},1\n", job * 20)
        };
        let rows: String = (0..20).map(row).collect();
        folder.write("t.csv", format!("submit_s,runtime_s,tokens\n{rows}"));
        let line = "replay t.csv --capacity 1 --from 200s -p newest.toml+strict -p fcfs+strict";
        let run = &folder.json(line)["runs"][1];
        assert_eq!(run["changes"]["mean_delay"]["direction"], "worse");
        assert_eq!(run["advice"], "keep");
        run["reason"].as_str().unwrap().contains("begins earlier")
    };
    assert!(judged(500));
    // Serving longer jobs first raises the mean delay of all the jobs together.
    assert!(!judged(900));
}

#[test]
fn the_advice_is_withheld_from_a_gain_that_the_real_cluster_would_not_see() {
    let honest = with_bursts("limit_s", every_two_hours(2), loose_limit);
    assert_eq!(
        answer(&honest.json(COMPARISON)["runs"][1]),
        json!(["better", "adopt"])
    );

    let exact = with_bursts("limit_s", every_two_hours(2), |run_time| {
        run_time.to_string()
    });
    let far = with_bursts("limit_s,wait_s", every_two_hours(2), |run_time| {
        format!("{},36000", 2 * run_time)
    });
    for (folder, options, cause) in [
        (&honest, ":estimates=exact", "is given the true run times"),
        (&exact, "", "limits or estimates are the true"),
        (&far, "", "far from the recorded"),
    ] {
        let run = &folder.json(&format!("{COMPARISON}{options}"))["runs"][1];
        assert_eq!(answer(run), json!(["better", "keep"]), "{cause}");
        assert!(
            run["withheld"].as_str().unwrap().contains(cause),
            "{}",
            run["withheld"]
        );
        assert!(
            !folder
                .run(&format!("{COMPARISON}{options}"))
                .contains("Adopt \"")
        );
    }

    far.write(
        "s.toml",
        "traces = [\"t.csv\"]\ncapacities = [1]\npolicies = [\"fcfs+strict\", \"sjf+strict\"]",
    );
    assert_eq!(
        answer(&far.json("sweep s.toml")["verdicts"][0]),
        json!(["better", "keep"])
    );
}

#[test]
fn a_site_factor_that_is_written_faster_than_advise_can_is_not_adopted() {
    let folder = with_bursts("limit_s", every_two_hours(2), loose_limit);
    folder.write("short.toml", "score = 'limit'");
    let answer_at = |interval: &str| {
        let policy = format!("multifactor:site=short.toml,site-refresh={interval}");
        answer(&folder.json(&format!("replay t.csv --capacity 1 -p fcfs -p {policy}"))["runs"][1])
    };
    assert_eq!(answer_at("1s"), json!(["better", "adopt"]));
    assert_eq!(answer_at("0"), json!(["better", "keep"]));
    let tuning = format!("{TUNING} --for slurm --set site-refresh=0");
    let refusal = folder.fails(2, &tuning);
    assert!(refusal.contains("must be at least 1s"), "{refusal}");
    let misspelt = folder.fails(2, &tuning.replace("site-refresh", "site-refersh"));
    assert!(misspelt.contains("site-refresh"), "{misspelt}");
}

#[test]
fn a_long_trace_is_judged_by_its_weeks() {
    let folder = with_bursts("limit_s", every_two_hours(71), loose_limit);
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(
        run["intervals_from"],
        json!({"method": "blocks", "blocks": 10, "block_days": 7, "won": 10, "lost": 0})
    );
    assert_eq!(answer(run), json!(["better", "adopt"]));
    let repeated = folder.json(&format!("{COMPARISON} --repeats 3"));
    assert_eq!(
        repeated["runs"][1]["intervals_from"],
        json!({"method": "repeats", "pairs": 4})
    );
}

#[test]
fn a_gain_in_one_week_of_ten_could_be_chance() {
    let folder = with_bursts("limit_s", every_two_hours(7), loose_limit);
    let lone_jobs: String = every_two_hours(71)
        .skip(7 * 12)
        .map(|at| format!("{at},60,1,120\n"))
        .collect();
    folder.write("t.csv", folder.text("t.csv") + &lone_jobs);
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(
        (&run["verdict"], &run["intervals_from"]["won"]),
        (&json!("inconclusive"), &json!(1))
    );
    assert_eq!(
        folder.json(&format!("{COMPARISON} --repeats 7"))["runs"][1]["verdict"],
        "better"
    );
}

#[test]
fn a_large_rise_in_one_week_counts_as_a_loss_although_it_could_be_chance() {
    // In the last week, a stream of short jobs keeps a long one waiting under shortest-first.
    let folder = with_bursts("limit_s", every_two_hours(71), loose_limit);
    let stream: String = (0..100)
        .map(|job| format!("{},60,1,120\n", 71 * DAY + 300 + 60 * job))
        .collect();
    let last_burst = burst(71 * DAY, loose_limit);
    folder.write("t.csv", folder.text("t.csv") + &last_burst + &stream);
    let run = &folder.json(COMPARISON)["runs"][1];
    assert_eq!(answer(run), json!(["mixed", "keep"]));
    let reason = run["reason"].as_str().unwrap();
    assert!(
        reason.contains("The rise in the longest delay could be chance, but it counts as a loss"),
        "{reason}"
    );
}

const TUNING: &str = "tune t.csv --capacity 1 --evaluations 14 --baseline fcfs+strict -o m.ares";

#[test]
fn tuning_and_a_replay_of_the_same_jobs_give_the_same_answer() {
    let folder = with_bursts("limit_s", every_two_hours(3), loose_limit);
    let tuned = folder.json(&format!("{TUNING} --holdback-from 2d"));
    let replay = |window: &str| {
        folder.json(&format!(
            "replay t.csv --capacity 1 -p fcfs+strict -p m.ares+strict {window}"
        ))
    };
    let replayed = replay("--from 2d");
    assert_eq!(
        tuned["unseen"]["runs"][1]["changes"],
        replayed["runs"][1]["changes"]
    );
    assert_eq!(
        [answer(&tuned), answer(&replayed["runs"][1])],
        [json!(["better", "adopt"]), json!(["better", "adopt"])]
    );
    assert_eq!(
        answer(&replay("")["runs"][1]),
        json!(["better", "keep"]),
        "these are its training jobs"
    );
}

#[test]
fn a_policy_that_needs_a_service_is_adopted_only_on_one_pool_without_limits() {
    let folder = with_bursts("limit_s,partition", every_two_hours(3), |run_time| {
        loose_limit(run_time) + ",p"
    });
    let tuning = |estimates: &str| {
        format!(
            "{} --for ares --learner formula --estimates {estimates} --holdback-from 2d",
            TUNING.replace("--capacity 1", "--cluster c.toml")
        )
    };
    let advice_on = |machines: &str, estimates: &str| {
        let partition = "[[partitions]]\nname = 'p'\nnodes = 'a'";
        folder.write("c.toml", format!("{machines}\n{partition}"));
        let tuned = folder.json(&tuning(estimates));
        let replayed =
            folder.json("replay t.csv --cluster c.toml --from 2d -p fcfs+strict -p m.ares+strict");
        assert_eq!(answer(&tuned), answer(&replayed["runs"][1]));
        assert_eq!(tuned["verdict"], "better");
        tuned["advice"].clone()
    };
    let pool = |name: &str| format!("[[pools]]\nname = '{name}'\nsize = 1\n");
    let (two_pools, node) = (pool("a") + &pool("b"), "[[nodes]]\nnames = 'a'\ncpus = 1");
    assert_eq!(advice_on(&pool("a"), "history"), "adopt");
    assert_eq!(advice_on(&two_pools, "history"), "keep");
    assert_eq!(advice_on(node, "history"), "keep");
    let limited = pool("a") + "[[limits]]\nper = 'group'\nresource = 'jobs'\nmost = 1";
    assert_eq!(advice_on(&limited, "history"), "keep");
    let classical = folder.json("replay t.csv --cluster c.toml -p fcfs -p sjf:estimates=history");
    assert_eq!(answer(&classical["runs"][1]), json!(["better", "keep"]));
    let summary = folder.run(&tuning("history"));
    assert!(summary.contains("again with --for onnx"), "{summary}");
    assert_eq!(advice_on(&limited, "declared"), "adopt");
    assert_eq!(advice_on(&two_pools, "declared"), "adopt");
    folder.run("export m.ares -o m.onnx");
    let summary = folder.run(&tuning("declared")).replace('\n', " ");
    assert!(summary.contains("`ares export m.ares"), "{summary}");
}

#[test]
fn on_nodes_learned_estimates_are_no_obstacle_if_slurm_need_not_backfill_with_them() {
    let folder = with_bursts("limit_s", every_two_hours(2), loose_limit);
    folder.write("c.toml", "[[nodes]]\nnames = 'a'\ncpus = 1");
    folder.write("short.toml", "score = 'limit'");
    let answer_of = |line: &str| answer(&folder.json(line)["runs"][1]);
    let site_factor = "replay t.csv --cluster c.toml -p fcfs -p multifactor:site=short.toml";
    for (estimates, advice) in [("history-rank", "adopt"), ("history", "keep")] {
        let line = format!("{site_factor},site-refresh=1s,estimates={estimates}");
        assert_eq!(answer_of(&line), json!(["better", advice]));
    }
    let trial = "whatif t.csv --cluster c.toml --estimates history --try nodes=+1";
    assert_eq!(answer_of(trial), json!(["better", "adopt"]));
}

#[test]
fn plan_is_not_adopted_if_its_replay_depends_on_tiers_or_on_priority_weights() {
    // Only the first job of each burst is in the partition `q`, so a tier does not change the order.
    let folder = with_bursts("limit_s,partition", every_two_hours(3), |run_time| {
        loose_limit(run_time) + if run_time == 600 { ",q" } else { ",p" }
    });
    let withheld = |last_lines: &str| {
        let partition = |name| format!("[[partitions]]\nname = '{name}'\nnodes = 'a'\n");
        let pool = "[[pools]]\nname = 'a'\nsize = 1\n";
        folder.write(
            "c.toml",
            [pool, &partition("p"), &partition("q"), last_lines].concat(),
        );
        let line = "replay t.csv --cluster c.toml -p fcfs -p plan:deadline=5";
        let run = &folder.json(line)["runs"][1];
        assert_eq!(run["verdict"], "better");
        run["withheld"].to_string()
    };
    assert_eq!(withheld(""), "null");
    assert!(withheld("tier = 5").contains("the tiers of"));
    assert!(withheld("[priority]\nweight-age = 1000").contains("priority weights"));
}

#[test]
fn tuning_holds_back_a_stretch_with_congestion_or_gives_no_verdict() {
    let with_quiet_end = |lone_jobs: usize| {
        let folder = with_bursts("limit_s", every_two_hours(2), loose_limit);
        let rows: String = (0..lone_jobs)
            .map(|job| format!("{},60,1,120\n", 2 * DAY + job * 600))
            .collect();
        folder.write("t.csv", folder.text("t.csv") + &rows);
        folder.json(TUNING)
    };
    let tuned = with_quiet_end(42);
    assert!(
        number(&tuned, "/unseen/runs/0/delay_min/jobs") == 84.0 && tuned["verdict"] == "better"
    );
    let tuned = with_quiet_end(300);
    assert_eq!(answer(&tuned), json!(["inconclusive", "keep"]));
    assert!(tuned["reason"].as_str().unwrap().contains("hardly queued"));
}

#[test]
fn a_flood_of_jobs_that_do_not_queue_does_not_hide_the_congestion_before_it() {
    // The flood makes up more than half of the jobs, but takes less than a fifth of the time.
    let folder = with_bursts("limit_s", every_two_hours(3), loose_limit);
    let flood: String = (0..300)
        .map(|job| format!("{},20,1,40\n", 3 * DAY + job * 120))
        .collect();
    folder.write("t.csv", folder.text("t.csv") + &flood);
    let tuned = folder.json(TUNING);
    assert!(number(&tuned, "/unseen/runs/0/delay_min/jobs") > 300.0);
    assert_eq!(answer(&tuned), json!(["better", "adopt"]));
    let says_so = |options: &str| {
        let text = folder.run(&format!("{TUNING} {options}"));
        text.replace('\n', " ").contains("part was enlarged")
    };
    assert!(says_so("") && !says_so("--holdback-from 2d"));
}

#[test]
fn the_held_back_part_never_grows_into_the_jobs_that_training_needs() {
    // Only the first jobs queue, and they are submitted together, so they cannot be split.
    let folder = Folder::empty();
    let submits = (0..100).map(|job: usize| job.saturating_sub(59) * DAY);
    let rows: String = submits.map(|at| format!("{at},60,1,120\n")).collect();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,limit_s\n{rows}"),
    );
    let tuned = folder.json(TUNING);
    assert_eq!(number(&tuned, "/unseen/runs/0/delay_min/jobs"), 20.0);
    assert_eq!(answer(&tuned), json!(["inconclusive", "keep"]));
}

#[test]
fn the_metric_that_spoils_a_gain_is_on_the_scorecard() {
    let folder = with_bursts("limit_s,sla", every_two_hours(2), |run_time| {
        format!("{},{}", 2 * run_time, run_time == 3000)
    });
    let text = folder.run(COMPARISON);
    let row = text.lines().find(|line| {
        line.trim_start()
            .starts_with("Mean delay of jobs with an SLA")
    });
    assert!(
        text.contains("Verdict: mixed") && row.is_some_and(|row| row.contains("worse")),
        "{text}"
    );
}

#[test]
fn jobs_that_never_start_are_those_that_pay() {
    let folder = Folder::empty();
    let rows: String = (0..10)
        .map(|job| format!("{0},100,1,a\n{0},100,4,b\n", job * 50))
        .collect();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,account\n{rows}"),
    );
    folder.write("q.csv", "AUID,ParentID,QuotaTokens\na,,2\nb,,2\n");
    let line = "replay t.csv --quotas q.csv -p fcfs -p static";
    let pays = &folder.json(line)["runs"][1]["who_pays"];
    assert_eq!(
        json!([pays["group"], pays["jobs"], pays["rejected"]]),
        json!(["b", 10, 10])
    );
    assert!(folder.run(line).contains("Jobs that never start"));
}

#[test]
fn the_seed_reaches_a_plan() {
    let folder = Folder::empty();
    folder.run("generate --jobs 1500 --load 1.1 -o t.csv --quotas-out q.csv");
    let delay = |policy: &str| {
        folder.json(&format!(
            "replay t.csv --quotas q.csv --round 0 -p {policy}"
        ))["runs"][0]["delay_min"]
            .clone()
    };
    assert_eq!(delay("plan --seed 1"), delay("plan:seed=1"));
    assert_ne!(delay("plan --seed 1"), delay("plan"));
}

#[test]
fn validation_keeps_the_rows_of_a_job_in_one_fold() {
    let folder = Folder::empty();
    // The labels are noise, with one value for each job.
    let row = |row: usize| {
        let job = row / 4;
        format!(
            "j{job},{},500,{},{}\n",
            job + 1,
            row % 4,
            job * job * 7919 % 101
        )
    };
    let rows: String = (0..400).map(row).collect();
    folder.write(
        "l.csv",
        format!("JobId,tokens,QuotaTokens,TotalWaitingTimeInMins,Priority\n{rows}"),
    );
    assert!(
        number(
            &folder.json("train l.csv -o m.ares --trees 20 --cv 5"),
            "/cv/r2"
        ) < 0.3
    );
}

#[test]
fn dropping_a_job_that_waits_when_the_window_begins_is_a_loss() {
    let folder = Folder::empty();
    let later: String = (0..10)
        .map(|job| format!("{},60,1,a\n", 700 + job * 60))
        .collect();
    folder.write(
        "t.csv",
        format!("submit_s,runtime_s,tokens,account\n0,1000,1,a\n1,9000,4,b\n{later}"),
    );
    folder.write("q.csv", "AUID,ParentID,QuotaTokens\na,,2\nb,,2\n");
    let json =
        folder.json("replay t.csv --quotas q.csv --from 10m --check -p fcfs+strict -p static");
    assert_eq!(answer(&json["runs"][1]), json!(["mixed", "keep"]));
}

#[test]
fn a_model_knows_its_training_jobs_in_a_later_dump_and_through_a_second_tuning() {
    let folder = with_bursts("limit_s", every_two_hours(3), loose_limit);
    folder.run(&format!("{TUNING} --holdback 0"));
    let again =
        folder.json("tune t.csv --capacity 1 --baseline fcfs+strict --around m.ares -o n.ares");
    assert_eq!(answer(&again), json!(["better", "keep"]));

    let later = with_bursts("limit_s", every_two_hours(5).skip(12), loose_limit);
    folder.write("later.csv", later.text("t.csv"));
    let advice = |from: &str| {
        let line =
            format!("replay later.csv --capacity 1 -p fcfs+strict -p n.ares+strict --from {from}");
        folder.json(&line)["runs"][1]["advice"].clone()
    };
    assert_eq!([advice("46h"), advice("48h")], ["keep", "adopt"]);
}

#[test]
fn labels_come_from_the_jobs_of_the_window_alone() {
    let folder = Folder::empty();
    let rows: String = (0..30)
        .map(|job| format!("j{job:02},{},600,1\n", job * 60))
        .collect();
    folder.write("t.csv", format!("id,submit_s,runtime_s,tokens\n{rows}"));
    let labelled = folder.run("label t.csv --capacity 1 --from 10m --until 20m --samples 200 -o -");
    let mut ids = labelled.lines().skip(1).map(|line| &line[..2]).peekable();
    assert!(
        ids.peek().is_some() && ids.all(|id| id == "j1"),
        "{labelled}"
    );
}

#[test]
fn a_gain_for_the_selected_jobs_is_not_adopted_if_the_other_jobs_pay_for_it() {
    let ids = Vec::from_iter((1..=96).map(|id| id.to_string()));
    // Every three hours, a short job waits behind a long one. The last job never has to wait.
    let site = |owner_of_long_job: &'static str, short_run_min| {
        let burst = [
            ("ann", 0, 0, 40),
            (owner_of_long_job, 1, 40, 60),
            ("ann", 2, 100, short_run_min),
            ("bob", 150, 150, 1),
        ];
        let jobs = ids.iter().enumerate().map(|(at, id)| -> SiteJob {
            let (user, submit_min, start_min, run_min) = burst[at % 4];
            let [submit, start] =
                [submit_min, start_min].map(|min| 60 * (at as i64 / 4 * 180 + min));
            (
                id,
                user,
                "p",
                "cpu=1",
                submit,
                Some(start),
                Some(run_min),
                2 * run_min,
            )
        });
        let conf = "NodeName=n1 CPUs=1\nPartitionName=p Nodes=n1";
        Folder::site(conf, &Vec::from_iter(jobs))
    };
    let line = "replay site --where user=ann -p slurm -p sjf";
    assert_eq!(
        answer(&site("ann", 20).json(line)["runs"][1]),
        json!(["better", "adopt"])
    );
    // A one-minute job that goes first raises bob's delay by less than the allowed share.
    let summary = site("bob", 1).run(line);
    assert!(
        summary.contains("no group of the selected jobs"),
        "{summary}"
    );

    let folder = site("bob", 20);
    assert_eq!(
        answer(&folder.json(line)["runs"][1]),
        json!(["better", "keep"])
    );
    let summary = folder.run(line).replace('\n', " ");
    for sentence in [
        "for them the mean delay rises from 19.5 to 29.5 min",
        "Who pays: the jobs that are filtered out.",
    ] {
        assert!(summary.contains(sentence), "{summary}");
    }
}

#[test]
fn filtered_out_jobs_that_wait_when_the_window_begins_are_protected_too() {
    let ids = Vec::from_iter((1..=140).map(|id| id.to_string()));
    // All of bob's jobs arrive before the window, and the shorter jobs of ann arrive in it.
    let jobs = ids.iter().zip(0..).map(|(id, at)| -> SiteJob {
        let (user, submit_min, start_min, run_min) = match at - 100 {
            ..0 => ("bob", at, 11 * at, 11),
            later => ("ann", 105 + 2 * later, 1100 + 10 * later, 10),
        };
        let (submit, start) = (60 * submit_min, Some(60 * start_min));
        (
            id,
            user,
            "p",
            "cpu=1",
            submit,
            start,
            Some(run_min),
            2 * run_min,
        )
    });
    let conf = "NodeName=n1 CPUs=1\nPartitionName=p Nodes=n1";
    let folder = Folder::site(conf, &Vec::from_iter(jobs));
    for window in ["", "--from 102m", "--from 102m --warmup 0"] {
        let replayed = folder.json(&format!(
            "replay site --where user=ann -p slurm -p sjf {window}"
        ));
        assert_eq!(
            answer(&replayed["runs"][1]),
            json!(["better", "keep"]),
            "{window}"
        );
    }
}
