//! These tests check the learners, cross-validation and storage on small synthetic data sets.
use linfa::ParamGuard;
use linfa::traits::Predict;
use ndarray::{Array1, Array2, array};
use proptest::prelude::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::baselines::Baseline;
use super::validate::{Examples, Folds, Scores};
use super::{Ensemble, EnsembleParams, ValidEnsembleParams};
use crate::testing::seeded;

/// Builds rows of two numbers, a flag and a constant, with a noisy nonlinear target.
fn examples(rows: usize, seed: u64) -> Examples {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let records = Array2::from_shape_fn((rows, 4), |(_, column)| {
        [
            random.random(),
            f64::from(random.random_range(0..5)),
            f64::from(random.random::<bool>()),
            1.0,
        ][column]
    });
    let targets = records
        .rows()
        .into_iter()
        .map(|row| (6.0 * row[0]).sin() + row[1] * row[2] + 0.2 * random.random::<f64>())
        .collect();
    Examples::new(records, targets)
}

fn exact_tree() -> ValidEnsembleParams {
    ValidEnsembleParams {
        bootstrap: false,
        ..EnsembleParams::forest().trees(1).0
    }
}

#[test]
fn rows_that_differ_at_all_get_their_own_labels() {
    for (low, high) in [
        (0.0, 1e-7),
        (1_700_000_000.0, 1_700_000_060.0),
        (0.1, 0.1f64.next_up()),
        (-f64::MAX, f64::MAX),
    ] {
        let two = Examples::new(array![[3.0, low], [3.0, high]], array![0.1, 0.7]);
        assert_eq!(
            two.fit(&exact_tree()).unwrap().predict(&two.records),
            two.targets,
            "{low} and {high}"
        );
    }
}

#[test]
fn a_split_is_the_one_with_the_least_squared_error() {
    let data = Examples::new(
        array![[1.0], [2.0], [3.0], [4.0], [5.0]],
        array![0.0, 2.0, 1.0, 9.0, 11.0],
    );
    let stump = |min_leaf| {
        data.fit(&ValidEnsembleParams {
            max_depth: Some(1),
            min_leaf,
            ..exact_tree()
        })
        .unwrap()
    };
    assert_eq!(
        [3.5, 3.6].map(|value| stump(1).predict_row(&[value])),
        [1.0, 10.0]
    );
    assert_eq!(
        stump(3).predict_row(&[1.0]),
        4.6,
        "no split leaves three rows on each side"
    );
}

#[test]
fn both_learners_beat_a_line_on_rows_that_they_have_not_seen() {
    let all = examples(600, 1);
    let folds = Folds::new(&all, 3, 1).unwrap();
    let rmse = |predictions: Vec<f64>| Scores::of(&predictions, &all.targets).rmse;
    for baseline in Baseline::ALL {
        assert!(
            (0.6..1.0).contains(&rmse(
                folds
                    .predict(&all, |training, rest| baseline
                        .fit_and_predict(training, &rest.records))
                    .unwrap()
            )),
            "{baseline:?}"
        );
    }
    for params in [
        EnsembleParams::forest().trees(40).0,
        EnsembleParams::boosted().trees(300).0,
    ] {
        assert!(
            rmse(
                folds
                    .predict(&all, |training, rest| Ok(training
                        .fit(&params)?
                        .predict(&rest.records)
                        .to_vec()))
                    .unwrap()
            ) < 0.2
        );
    }
}

#[test]
fn every_row_is_held_out_once_and_never_trained_on_then() {
    let all = Examples::new(Array2::zeros((23, 1)), Array1::range(0.0, 23.0, 1.0));
    let echoed = Folds::new(&all, 5, 1)
        .unwrap()
        .predict(&all, |training, held_out| {
            assert!(
                training.len() + held_out.len() == 23
                    && held_out
                        .targets
                        .iter()
                        .all(|row| training.targets.iter().all(|other| other != row))
            );
            Ok(held_out.targets.to_vec())
        });
    assert_eq!(echoed.unwrap(), all.targets.to_vec());
}

#[test]
fn bad_settings_and_values_are_errors() {
    assert!(
        EnsembleParams::forest().trees(0).check().is_err()
            && EnsembleParams::forest()
                .max_features(f64::NAN)
                .check()
                .is_err()
    );
    assert!(
        Examples::new(array![[f64::NAN]], array![1.0])
            .fit(&exact_tree())
            .is_err()
    );
}

#[test]
fn a_threshold_survives_storage_to_the_bit() {
    let threshold = 0.091_443_385_120_928_87_f64;
    let tree = Examples::new(array![[threshold], [threshold.next_up()]], array![1.0, 2.0])
        .fit(&exact_tree())
        .unwrap();
    let mut bytes = Vec::new();
    tree.write_to(&mut bytes);
    let loaded = Ensemble::read_from(&bytes, 1).unwrap();
    assert_eq!(
        (
            &loaded,
            loaded.predict_row(&[threshold]),
            loaded.predict_row(&[threshold.next_up()])
        ),
        (&tree, 1.0, 2.0)
    );
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn one_row_a_batch_and_the_contributions_all_agree(seed: u64, is_boosted: bool) {
        let params = if is_boosted { EnsembleParams::boosted() } else { EnsembleParams::forest() }.trees(19).seed(seed).0;
        let (model, new) = (examples(150, seed).fit(&params).unwrap(), examples(37, !seed).records);
        let (start, parts) = model.contributions(new.view());
        for ((row, batch), parts) in new.rows().into_iter().zip(model.predict(&new)).zip(parts) {
            prop_assert_eq!(model.predict_row(&row.to_vec()), batch);
            prop_assert!((start + parts.iter().sum::<f64>() - batch).abs() < 1e-9);
        }
    }
}
