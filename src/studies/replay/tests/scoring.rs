//! Tests that every way of ranking a queue gives the same order as a replay, for random models and
//! queues.

use std::fmt::Write;
use std::sync::Arc;

use ndarray::Array2;
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::properties::{aging_forest, curved_formula, random_trace};
use crate::core::engine::{Ranked, Sink, State};
use crate::core::features::{Input, InputReader};
use crate::core::model::{Guard, Load, Model, Rule};
use crate::core::policy::orders::{SiteFactors, SiteTerm};
use crate::core::policy::{Admission, PeakBacklog, Policy, work_of};
use crate::core::replay::Replay;
use crate::core::workload::time::{Span, seconds};
use crate::edges::onnx::{self, ExportedFile};
use crate::edges::table::{Source, Table, TableSettings};
use crate::studies::comparison::Comparison;
use crate::studies::prediction::Prediction;
use crate::testing::seeded;

const FORMULAS: [&str; 6] = [
    "remaining",
    "estimate_s * tokens",
    "-(wait_s / estimate_s)^3 * tokens * 1e4",
    "ln(tokens * limit) - sla - important + full",
    "remaining / estimate + submit / 60 + y - may_be_yielded",
    "sqrt(tokens - 4) + quota",
];

fn random_model(seed: u64) -> Model {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut model = match random.random_range(0..FORMULAS.len() + 3) {
        0 => curved_formula(),
        1 | 2 => aging_forest(),
        rule => Model::of_rule(Rule::of_formula(FORMULAS[rule - 3]).unwrap()),
    };
    let guard = Guard {
        least: Span([20_000, 90_000, 1_800_000][random.random_range(0..3)]),
        backlog_factor: [0.0, 0.002, 0.25][random.random_range(0..3)],
        width_discount: [0.0, 0.6][random.random_range(0..2)],
        urgent_first: random.random(),
    };
    model.steering.guard = random.random_bool(0.8).then_some(guard);
    model
}

fn exported(model: &Model) -> ExportedFile {
    let bytes = onnx::export(model).unwrap().bytes;
    ExportedFile::read(&Source::from_bytes("m.onnx", bytes)).unwrap()
}

/// The rows as a user's table, in which the scheduler's priority is the row's number.
fn table(inputs: &Array2<f64>, load: Load) -> Table {
    let mut text =
        "x,y,may_yield_others,may_be_yielded,tokens,quota,waiting_s,estimate_s,full,sla,\
                    whole_estimate_s,limit_s,submit_offset_s,capacity,backlog_s,priority\n"
            .to_owned();
    for (place, row) in inputs.rows().into_iter().enumerate() {
        for value in row {
            write!(text, "{},", value.to_string().replace("NaN", "")).unwrap();
        }
        writeln!(
            text,
            "{},{},{place}",
            load.capacity,
            seconds(load.peak_backlog.0)
        )
        .unwrap();
    }
    Table::open(
        &Source::from_bytes("queue.csv", text),
        &TableSettings::default(),
    )
    .unwrap()
}

/// Compares each round's ranking with the other ways of scoring the same queue.
struct Paths {
    model: Arc<Model>,
    file: ExportedFile,
    site: SiteFactors,
    peak: PeakBacklog,
    rounds: usize,
}

impl Sink for Paths {
    fn wants_reasons(&mut self, _: i64, _: usize) -> bool {
        true
    }

    fn round(&mut self, queue: &[Ranked], state: &State) {
        let (now, capacity) = (state.now(), state.cluster.capacity());
        let jobs = Vec::from_iter(queue.iter().map(|ranked| state.job(ranked.handle)));
        let work: f64 = jobs.iter().map(|job| work_of(job)).sum();
        self.peak.observe(work / f64::from(capacity), now);
        let load = self.peak.load(now, capacity);
        let advised = self.site.rate(jobs.iter().copied(), state, now).to_vec();
        self.rounds += 1;
        if !self.rounds.is_multiple_of(4) {
            return;
        }

        let mut reader = InputReader::new(&[], &[]).unwrap();
        let cells = jobs
            .iter()
            .flat_map(|job| reader.read(job, &state.cluster, now).to_vec());
        let inputs = Array2::from_shape_vec((jobs.len(), Input::COUNT), cells.collect()).unwrap();
        let table = table(&inputs, load);
        let predicted = Prediction::of(&self.model, &table, false).unwrap().ratings;
        let (compared, _) = Comparison::of_snapshot(&self.model, &table).unwrap();
        let shipped = self.file.priorities(&inputs, load.as_given());

        let last_if_nan = |priority: f64| {
            if priority.is_nan() {
                f64::INFINITY
            } else {
                priority
            }
        };
        let is_close = |a: f64, b: f64| a == b || (a - b).abs() < 1e-8 + 1e-13 * a.abs();
        for (place, rating) in predicted.iter().enumerate() {
            let priority = last_if_nan(rating.priority);
            assert_eq!(compared.jobs[place].predicted_priority, priority, "compare");
            assert!(
                is_close(last_if_nan(shipped[place]), priority),
                "ONNX: {} for {rating:?}",
                shipped[place]
            );
            assert_eq!(advised[place].is_overdue, rating.is_overdue, "advise");
            if let Some(ahead) = place.checked_sub(1) {
                let before = last_if_nan(predicted[ahead].priority);
                assert!(
                    before < priority || is_close(before, priority),
                    "predict: {before} before {priority}"
                );
                assert!(advised[ahead].factor >= advised[place].factor, "advise");
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn predict_compare_advise_and_an_exported_file_rank_a_queue_as_a_replay_does(seed: u64) {
        let ((trace, rules), model) = (random_trace(seed), Arc::new(random_model(seed)));
        let term = SiteTerm { model: model.clone(), range: 1_000_000, refresh: 0, most_updates: 1 };
        let site = SiteFactors::new(&term, &trace.catalog).unwrap();
        let policy = Policy::of_model("random", model.clone(), None);
        let mut paths = Paths { file: exported(&model), model, site, peak: PeakBacklog::default(), rounds: 0 };
        Replay::new(trace.workload(&trace.whole()), &policy, rules).watch(&mut paths).unwrap();
        prop_assert!(paths.rounds > 0);
    }

    #[test]
    fn an_exported_file_gives_the_schedule_of_its_model(seed: u64, rule in 0..Admission::ALL.len()) {
        let ((trace, rules), model) = (random_trace(seed), random_model(seed));
        let policies = [exported(&model).into_policy("file"), Policy::of_model("model", model.into(), None)];
        let [of_file, of_model] = policies.map(|policy| {
            let policy = Policy { admission: Some(Admission::ALL[rule]), ..policy };
            Replay::new(trace.workload(&trace.whole()), &policy, rules).run().unwrap()
        });
        prop_assert!(of_file.jobs == of_model.jobs);
    }
}
