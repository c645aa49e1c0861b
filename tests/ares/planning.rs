//! Tests the order `plan`.

use crate::support::{Folder, number, numbers};

#[test]
fn plan_lowers_the_mean_delay_and_its_deadline_bounds_the_longest() {
    let folder = Folder::with_samples();
    let json = folder.json(
        "replay data/trace.csv --quotas data/quotas.csv --round 0 --check --repeats 0 -p \
         fcfs+easy -p plan -p plan:deadline=100",
    );
    let [mean, longest] = ["mean", "max"]
        .map(|key| [0, 1, 2].map(|run| number(&json, &format!("/runs/{run}/delay_min/{key}"))));
    assert!(
        mean[1] < 0.8 * mean[0] && longest[1] < longest[2],
        "{mean:?} {longest:?}"
    );
}

#[test]
fn a_plan_does_not_count_on_tokens_that_are_out_of_service() {
    let folder = Folder::empty();
    folder.write(
        "cluster.toml",
        "tokens = 'cpus'\n[[pools]]\nname = 'main'\nsize = 8\nearlier = [{ until = '30d', size = 4 }]",
    );
    // The second job would fit on the pool at its full size. The third fits in the one free token,
    // and ends long before the first job does.
    folder.write(
        "t.csv",
        "submit_s,runtime_s,cpus,limit_s\n0,9000,3,9000\n10,100,4,100\n20,500,1,500\n",
    );
    folder.run("replay t.csv --cluster cluster.toml -p plan+strict --check --jobs-out jobs.csv");
    assert_eq!(
        numbers(&folder.text("jobs.csv"), "delay_s"),
        [0.0, 8990.0, 0.0]
    );
}

#[test]
fn a_job_that_declares_nothing_passes_a_reservation_if_its_history_is_short() {
    let folder = Folder::empty();
    let history: String = (0..200)
        .map(|job| format!("{},10,1,ann,\n", job * 20))
        .collect();
    // From 5000 s on, a job of three tokens runs for an hour, and one of four tokens waits for it.
    // The default estimate of ann's last job is far longer than that hour.
    folder.write(
        "t.csv",
        format!(
            "submit_s,runtime_s,tokens,user,limit_s\n{history}5000,3600,3,bo,3600\n\
             5010,600,4,bo,600\n6000,10,1,ann,\n"
        ),
    );
    folder.run("replay t.csv --capacity 4 -p plan --check --jobs-out jobs.csv");
    assert_eq!(
        numbers(&folder.text("jobs.csv"), "delay_s")[201..],
        [3590.0, 0.0]
    );
}

#[test]
fn on_a_site_tune_tries_the_same_plan_that_replay_runs() {
    let folder = Folder::with_samples();
    let tuned = folder.json("tune data/site --for ares --holdback 0 --evaluations 13 -o t.ares");
    let mut finalists = tuned["finalists"].as_array().unwrap().iter();
    let plan = finalists.find(|each| each["name"] == "plan").unwrap();
    let replayed = folder.json("replay data/site -p slurm -p plan --repeats 0");
    // The search adds five seconds to each mean delay before it divides them.
    let [before, after] =
        [0, 1].map(|run| 60.0 * number(&replayed, &format!("/runs/{run}/delay_min/mean")) + 5.0);
    assert!((number(plan, "/mean_delay") - after / before).abs() < 1e-9);
}
