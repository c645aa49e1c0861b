//! The library, as a Rust user calls it.

use std::time::Duration;

use ares::{
    Admission, Error, Estimates, Fate, Learner, Model, Moment, Policy, ReplaySettings, Simulation,
    TrainSettings, TuneSettings,
};

const HOUR: Duration = Duration::from_secs(3600);

fn sample() -> ReplaySettings {
    ReplaySettings::new()
        .quotas("data/quotas.csv")
        .until(20 * HOUR)
}

#[test]
fn builders_words_and_serde_give_the_same_replay() {
    let built = sample()
        .capacity(7000)
        .round(Duration::ZERO)
        .since("10%".parse::<Moment>().unwrap())
        .keep("sla", "0");
    let json = r#"{"quotas": "data/quotas.csv", "until": "20h", "capacity": 7000, "round": "0", "from": "10%", "where": ["sla=0"]}"#;
    assert_eq!(serde_json::from_str::<ReplaySettings>(json).unwrap(), built);
    let policy = Policy::named("sjf")
        .admission(Admission::Conservative)
        .depth(5)
        .guard(HOUR)
        .estimates(Estimates::History);
    let typed = Simulation::with_settings("data/trace.csv", &built)
        .unwrap()
        .replay(&policy)
        .unwrap();
    let words =
        "--quotas data/quotas.csv --until 20h --capacity 7000 --round 0 --from 10% --where sla=0"
            .split(' ');
    let spelled = Simulation::open("data/trace.csv", words)
        .unwrap()
        .run("sjf+conservative:depth=5,guard=1h,estimates=history");
    assert_eq!(typed.to_json(), spelled.unwrap().to_json());
}

#[test]
fn the_jobs_of_an_outcome_add_up_to_its_metrics() {
    let outcome = Simulation::with_settings("data/trace.csv", &sample())
        .unwrap()
        .replay(&Policy::named("static"))
        .unwrap();
    let delays: Vec<i64> = outcome.jobs().filter_map(|job| job.delay_ms).collect();
    let mean = delays.iter().sum::<i64>() as f64 / 60_000.0 / delays.len() as f64;
    assert_eq!(Some(mean), outcome.mean_delay_min());
    let rejected = outcome
        .jobs()
        .filter(|job| job.fate == Fate::Rejected && job.first_start_ms.is_none())
        .count();
    assert!(rejected > 0 && rejected + delays.len() == outcome.jobs().len());
    assert!(
        outcome.warnings()[0]
            .to_string()
            .contains(&format!("rejects {rejected} jobs"))
    );
    assert_eq!(
        outcome.jobs().next().map(|job| (job.id, job.submit_ms)),
        Some(("synthetic-1", 0))
    );
}

#[test]
fn a_model_that_needs_a_column_of_the_users_own_gets_it() {
    let folder = tempfile::tempdir().unwrap();
    let (trace, rule) = (
        folder.path().join("trace.csv"),
        folder.path().join("rule.toml"),
    );
    std::fs::write(
        &trace,
        "id,submit,runtime_s,tokens,memory\na,0,10,1,5\nb,1,10,1,9\nc,2,10,1,2\n",
    )
    .unwrap();
    std::fs::write(&rule, "score = 'memory'\ncolumns = ['memory']").unwrap();
    let outcome = Simulation::open(&trace, ["--capacity", "1"])
        .unwrap()
        .run(rule.to_str().unwrap())
        .unwrap();
    assert_eq!(
        outcome
            .jobs()
            .map(|job| job.first_start_ms.unwrap())
            .collect::<Vec<_>>(),
        [0, 20_000, 10_000]
    );
    let lacking = Simulation::with_settings("data/trace.csv", &sample()).unwrap();
    let error = lacking
        .replay(&Policy::of_model(&Model::load(&rule).unwrap()))
        .unwrap_err();
    assert!(error.to_string().contains("no column `memory`"), "{error}");
}

#[test]
fn a_trained_model_is_saved_loaded_and_compared() {
    let settings = TrainSettings::new()
        .learner(Learner::Boosted)
        .trees(100)
        .cv(3)
        .seed(1);
    let trained = ares::train("data/labelled.csv", &settings).unwrap();
    assert!(trained.rows == 1000 && trained.r2.unwrap() > 0.9 && trained.rmse.unwrap() > 0.0);
    let folder = tempfile::tempdir().unwrap();
    trained.model.save(folder.path().join("m.ares")).unwrap();
    let scores = Model::load(folder.path().join("m.ares"))
        .unwrap()
        .predict("data/snapshot.csv")
        .unwrap();
    let comparison = ares::compare(&trained.model, "data/snapshot.csv").unwrap();
    assert_eq!(
        comparison
            .jobs
            .iter()
            .map(|job| (job.id.clone(), job.predicted_priority))
            .collect::<Vec<_>>(),
        scores
    );
    assert!(comparison.spearman.unwrap() > 0.3);
}

#[test]
fn a_tuned_model_beats_the_baseline_on_its_own_window() {
    let tuned = ares::tune(
        "data/trace.csv",
        &TuneSettings::new()
            .guard(None)
            .replay(sample())
            .evaluations(15),
    )
    .unwrap();
    assert!(
        tuned.model.formula().unwrap().contains("ln(tokens)")
            && tuned.is_recommended == tuned.shortfalls.is_empty()
    );
    let simulation = Simulation::with_settings("data/trace.csv", &sample()).unwrap();
    let [baseline, own] = [Policy::named("quota"), Policy::of_model(&tuned.model)]
        .map(|policy| simulation.replay(&policy).unwrap());
    assert!(own.mean_delay_min() < baseline.mean_delay_min());
    assert_eq!(
        own.warnings()[0].settings(),
        ["from"],
        "it was tuned on these very jobs"
    );
}

#[test]
fn a_wrong_setting_is_named_as_data() {
    let Err(Error::Setting { message, .. }) =
        ares::train("data/labelled.csv", &TrainSettings::new().max_features(2.0))
    else {
        panic!("a share above 1 was taken")
    };
    assert_eq!(message.settings(), ["max-features"]);
    assert!(message.to_string().starts_with("`max-features` is a share"));
}
