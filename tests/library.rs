//! Tests the library through its public API, as a Rust user calls it.

use std::time::Duration;

use ares::{
    Admission, Cluster, Ensemble, EnsembleParams, Error, Estimates, Event, Fate, Lane, Learner,
    Model, Moment, Order, Outcome, Place, Policy, ReplaySettings, Simulation, TrainSettings,
    TuneSettings, ValidEnsembleParams, Waiting,
};
use linfa::ParamGuard;
use linfa::traits::{Fit, Predict};
use ndarray::array;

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
    let words = "--quotas data/quotas.csv --until 20h --capacity 7000 --round 0 --from 10% \
                 --where sla=0"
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
    let [baseline, learned] = [Policy::named("quota"), Policy::of_model(&tuned.model)]
        .map(|policy| simulation.replay(&policy).unwrap());
    assert!(learned.mean_delay_min() < baseline.mean_delay_min());
    assert_eq!(
        learned.warnings()[0].settings(),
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

fn simulation(options: &[&str]) -> Simulation {
    Simulation::open(
        "data/trace.csv",
        ["--quotas", "data/quotas.csv", "--until=20h"]
            .iter()
            .chain(options),
    )
    .unwrap()
}

/// An order that uses every method of the trait, and reads everything that a job and the cluster
/// expose.
#[derive(Default)]
struct Everything {
    has_lanes: bool,
    /// This field is not `Send`, to check that an order does not have to be.
    held: std::rc::Rc<std::cell::Cell<u32>>,
    events: [u64; 4],
    queued: u64,
    seen: u64,
}

impl Order for Everything {
    fn score(&mut self, job: &Waiting<'_>, _: &Cluster<'_>) -> f64 {
        f64::from(job.x().unwrap_or(9)) * 1e9 + job.remaining_ms() as f64
    }

    fn lane(&mut self, job: &Waiting, cluster: &Cluster) -> Option<Lane> {
        let lane = Lane::new(u64::from(job.has_sla()), self.score(job, cluster));
        (self.has_lanes && lane.group < 2 && lane.key >= 0.0).then_some(lane)
    }

    fn begin_round(&mut self, queue: &mut dyn Iterator<Item = &Waiting>, cluster: &Cluster) {
        for job in queue {
            let facts = [
                job.waited_ms(cluster) as u64,
                job.y().map_or(0, u64::from),
                (job.user(cluster).len() + job.au(cluster).len()) as u64,
                u64::from(cluster.capacity() - cluster.free_tokens()),
                cluster.elapsed_ms() as u64,
            ];
            (self.queued, self.seen) = (self.queued + 1, self.seen + facts.iter().sum::<u64>());
        }
    }

    fn observe(&mut self, event: Event, job: &Waiting, _: &Cluster) {
        let kinds = [
            Event::Submitted,
            Event::Started,
            Event::Yielded,
            Event::Finished,
        ];
        self.events[kinds.iter().position(|kind| *kind == event).unwrap()] += 1;
        match event {
            Event::Started if job.has_sla() => self.held.set(self.held.get() + job.tokens()),
            Event::Yielded | Event::Finished if job.has_sla() => {
                self.held.set(self.held.get() - job.tokens())
            }
            _ => {}
        }
    }

    fn ranks_after_each_start(&self) -> bool {
        false
    }

    fn headroom(&self, job: &Waiting) -> u32 {
        if job.has_sla() {
            1500 - self.held.get()
        } else {
            u32::MAX
        }
    }

    fn widest(&self, _: &Waiting) -> u32 {
        500
    }

    fn limit_name(&self, _: &Waiting) -> &'static str {
        "the share of SLA jobs"
    }
}

#[test]
fn an_order_of_ones_own_gives_the_known_schedules() {
    let mut found = Vec::new();
    for (admission, options) in [
        ("first-fit", &[][..]),
        ("strict", &["--round", "0"]),
        ("easy", &["--guard", "1h"]),
        ("conservative", &[]),
    ] {
        let [loose, in_lanes] = [false, true].map(|has_lanes| {
            let mut order = Everything {
                has_lanes,
                ..Everything::default()
            };
            let outcome: Outcome = simulation(options)
                .run_order(&mut order, admission)
                .unwrap();
            (
                outcome.mean_delay_min().unwrap(),
                outcome.max_delay_min().unwrap(),
                order.events,
                order.queued,
                order.seen,
            )
        });
        assert_eq!(loose, in_lanes);
        found.push(loose);
    }
    let known = [
        (
            15.448741765480895,
            743.9166666666666,
            [2530, 2554, 24, 2530],
            7789,
            471348147976,
        ),
        (
            8.04012648221344,
            768.97,
            [2530, 2530, 0, 2530],
            90418,
            5570290670233,
        ),
        (
            18.505658761528327,
            551.9166666666666,
            [2530, 2530, 0, 2530],
            9083,
            550050438863,
        ),
        (
            17.388662714097496,
            749.9166666666666,
            [2530, 2530, 0, 2530],
            8612,
            523905262604,
        ),
    ];
    assert_eq!(found, known);
}

#[test]
fn options_are_those_of_the_command_line() {
    let options = [
        "--round",
        "2m",
        "--set",
        "aging=10m",
        "--capacity=7000",
        "--where",
        "sla=0",
        "--skip-bad-rows",
        "--yield-limit",
        "3",
    ];
    let json: serde_json::Value =
        serde_json::from_str(&simulation(&options).run("priority").unwrap().to_json()).unwrap();
    assert_eq!(
        (json["delay_min"]["mean"].as_f64(), json["yields"].as_u64()),
        (Some(7.664949338828782), Some(236))
    );
    for wrong in [
        &["--rond", "1m"][..],
        &["--round", "soon"],
        &["--round"],
        &["stray"],
        &["--capacity=9000", "--from=2d", "--until=1d"],
    ] {
        assert!(
            matches!(
                Simulation::open("data/trace.csv", wrong),
                Err(Error::Usage(_))
            ),
            "{wrong:?}"
        );
    }
    assert!(matches!(simulation(&[]).run("best"), Err(Error::Usage(_))));
    assert!(matches!(
        Simulation::open("missing.csv", [""; 0]),
        Err(Error::Io { action: "read", .. })
    ));
    let Err(Error::Input {
        place:
            Place {
                file,
                line: None,
                column: None,
                ..
            },
        ..
    }) = Simulation::open("data/quotas.csv", [""; 0])
    else {
        panic!("a tree is no trace")
    };
    assert_eq!(file, "data/quotas.csv");
}

#[test]
fn the_forest_fits_and_predicts_through_linfa() {
    let data = linfa::Dataset::new(
        array![[0.0, 1.0], [1.0, 1.0], [2.0, 0.0], [3.0, 0.0]],
        array![1.0, 2.0, 3.0, 5.0],
    );
    let checked: ValidEnsembleParams = EnsembleParams::forest()
        .trees(9)
        .max_features(1.0)
        .seed(3)
        .check()
        .unwrap();
    let forest: Ensemble = checked.fit(&data).unwrap();
    assert_eq!(
        forest.predict(&array![[2.2, 0.0]])[0],
        forest.predict_row(&[2.2, 0.0])
    );
    assert_eq!(forest.predict_row(&[2.2, 0.0]), 3.0);
    assert!(matches!(
        EnsembleParams::boosted().trees(0).fit(&data),
        Err(Error::Usage(_))
    ));
}

#[test]
fn the_types_keep_their_traits() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send + Clone + std::fmt::Debug>() {}
    shared::<(Simulation, Outcome, Error, Ensemble, Cluster)>();
    sent::<(Waiting, Cluster, Outcome, Lane, Event, Place)>();
}
