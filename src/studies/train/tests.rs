//! Tests trained models, their files and the formulas of rules.
use std::io::Read;

use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{TrainSettings, read_labelled, train};
use crate::core::features::{Input, Schema};
use crate::core::model::{Model, Rule, Scorer};
use crate::edges::model_file::{sealed, unsealed};
use crate::edges::table::Source;
use crate::studies::labels::effects::probes;
use crate::testing::{section, seeded};

const FOREST_V1: &[u8] = include_bytes!("../../../tests/fixtures/forest-v1.ares");
const TUNED_V1: &[u8] = include_bytes!("../../../tests/fixtures/tuned-v1.ares");
const JOB: [f64; Input::COUNT] = [
    1.0, 0.0, 1.0, 1.0, 100.0, 500.0, 600.0, 1200.0, 0.0, 1.0, 1200.0, 3600.0, 0.0,
];

/// Trains a model on labels that are pure noise, except that waiting moves them the wrong way.
fn trained(words: &str, seed: u64) -> Model {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut number = |most: u32| random.random_range(0..most);
    let row = |_| {
        let waiting = number(500);
        format!(
            "{},{},{},{waiting},{},{},{}\n",
            number(4),
            1 + number(900),
            number(5000),
            1 + number(300),
            number(2),
            waiting / 10 + number(50)
        )
    };
    let source = Source::from_bytes(
        "labels",
        "x,tokens,quota,waiting_min,estimate_min,sla,label\n".to_owned()
            + &(0..120).map(row).collect::<String>(),
    );
    let settings = TrainSettings::of_section(section(words))
        .unwrap()
        .seed(seed);
    train(
        &read_labelled(&source, &settings).unwrap(),
        source.fingerprint().unwrap(),
        &settings,
    )
    .unwrap()
    .model
}

#[test]
fn files_of_format_version_1_open_whole() {
    let [forest, tuned] = [FOREST_V1, TUNED_V1].map(|bytes| Model::from_bytes(bytes).unwrap());
    assert_eq!(forest.score(&JOB), 51.45547271109512);
    assert!(
        (tuned.score(&JOB) - 7.88419047034653).abs() < 1e-9,
        "{}",
        tuned.score(&JOB)
    );
    assert!(
        forest.provenance.unwrap().synthetic
            && tuned.steering.guard.is_some()
            && tuned.steering.history.unwrap().classes() > 0
    );
}

#[test]
fn a_saved_model_loads_and_saves_to_the_same_bytes() {
    let model = trained("--trees 5 --add-ratio quota/tokens --drop y", 1);
    let bytes = model.to_bytes().unwrap();
    let loaded = Model::from_bytes(&bytes).unwrap();
    assert_eq!(
        (loaded.to_bytes().unwrap(), loaded.score(&JOB)),
        (bytes, model.score(&JOB))
    );
}

#[test]
fn a_short_a_changed_and_a_later_file_each_say_which_they_are() {
    let error = |bytes: &[u8]| Model::from_bytes(bytes).unwrap_err();
    for at in 0..FOREST_V1.len() {
        assert!(error(&FOREST_V1[..at]).contains("cut short"), "cut at {at}");
        let mut changed = FOREST_V1.to_vec();
        changed[at] ^= 0x10;
        assert!(error(&changed).contains("checksum"), "changed at {at}");
    }
    assert!(error(&sealed(99, b"anything")).contains("format version 99"));
    assert!(error(b"JobId,AUId\n1,a\n").contains("not an Ares model"));
}

#[test]
fn formulas_follow_the_usual_precedence_and_name_what_they_do_not_know() {
    let cases = [
        ("-tokens^2", -10_000.0),
        ("8 - 2 - 1 + 12 / 3 / 2 * 5", 15.0),
        ("2^-1 - -x", 1.5),
        ("max(wait, 1e1 + 1) + min(-sla, 0)", 10.0),
        ("limit_s / remaining", 180.0),
        ("1e4 / -tokens^2 + 2^3^2", 63.0),
        ("min(3, 2, 7) * log(exp(2)) + .5", 4.5),
    ];
    for (formula, expected) in cases {
        assert_eq!(
            Rule::of_formula(formula).unwrap().score(&JOB),
            expected,
            "{formula}"
        );
    }
    let faults = [
        ("runtime * 2", "unknown name `runtime`"),
        ("wait *", "expected a number, a name or `(`, found its end"),
        ("(wait, 2)", "expected `)`, found `, 2)`"),
        ("wait % 2", "expected one of + - * / ^, found `% 2`"),
        ("1 + lg(wait)", "or max(a, b), found `lg(wait)`"),
    ];
    for (formula, expected) in faults {
        let problem = Rule::of_formula(formula).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_tuned_score_prints_as_a_rule_that_gives_the_same_numbers() {
    let tuned = Model::from_bytes(TUNED_V1).unwrap();
    assert!(matches!(tuned.scorer, Scorer::Linear(_)));
    let (rule, jobs) = (
        Model::of_rule(Rule::of_formula(&tuned.formula().unwrap()).unwrap()),
        probes(&Schema::standard(), 1),
    );
    assert!(
        tuned
            .score_all(&jobs)
            .iter()
            .zip(rule.score_all(&jobs))
            .all(|(original, printed)| (original - printed).abs() < 1e-9)
    );
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn a_monotone_model_never_goes_the_wrong_way(seed: u64, is_boosted: bool) {
        let model = trained(if is_boosted { "--monotone --trees 60 --learner boosted" } else { "--monotone --trees 10" }, seed);
        let schema = Schema::standard();
        for (job, feature) in probes(&schema, seed).rows().into_iter().zip(schema.features.iter().cycle()) {
            let mut inputs = job.to_vec();
            let scores = (0..40).map(|step| {
                feature.origin.set(&mut inputs, if feature.is_continuous() { 1.3f64.powi(step) } else { f64::from(step.min(3)) });
                model.score(&inputs) * f64::from(feature.direction.sign())
            });
            prop_assert!(scores.is_sorted(), "{}", feature.name);
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    /// The checksum is recomputed, so that the damage reaches the decoder.
    #[test]
    fn no_content_makes_the_loader_or_a_loaded_model_panic(is_tuned: bool, edits: Vec<(prop::sample::Index, u8)>) {
        let mut content = Vec::new();
        zstd::Decoder::new(unsealed(if is_tuned { TUNED_V1 } else { FOREST_V1 }).unwrap()).unwrap().read_to_end(&mut content).unwrap();
        for (at, byte) in edits.into_iter().take(2) {
            *at.get_mut(&mut content) = byte;
        }
        match Model::from_bytes(&sealed(1, &zstd::encode_all(&content[..], 1).unwrap())) {
            Ok(model) => prop_assert_eq!(model.score_all(&probes(&crate::studies::labels::audit::schema_of(&model), 1)).len(), 400),
            Err(problem) => prop_assert!(problem.contains("not valid")),
        }
    }

    #[test]
    fn no_formula_makes_the_parser_panic(formula in "(x|wait|1|2\\.5|[-+*/^(), ]|min|ln){0,12}") {
        if let Err(problem) = Rule::of_formula(&formula) {
            prop_assert!(problem.contains("formula"), "{}", problem);
        }
    }
}
