use super::figures::{LONGEST_DELAY, MEAN_DELAY};
use super::*;

const MEDIAN: usize = 6;

/// Eight samples in which every figure is 100, but for these.
fn samples(figures: &[(usize, [f64; 8])]) -> Vec<Sample> {
    let sample = |number: usize| {
        let mut values = vec![Some(100.0); FIGURES.len()];
        figures
            .iter()
            .for_each(|(figure, own)| values[*figure] = Some(own[number]));
        Sample {
            values,
            noticeable: vec![0.5; FIGURES.len()],
            ..Sample::default()
        }
    };
    (0..8).map(sample).collect()
}

fn verdict(figures: &[(usize, [f64; 8])]) -> Verdict {
    Judgement::of(&samples(&[]), &samples(figures)).verdict
}

#[test]
fn a_change_counts_if_every_pair_of_replays_shows_it_and_it_matters() {
    let mut once_higher = [70.0; 8];
    once_higher[5] = 101.0;
    assert_eq!(verdict(&[(MEAN_DELAY, [70.0; 8])]), Verdict::Better);
    assert_eq!(verdict(&[(MEAN_DELAY, once_higher)]), Verdict::Inconclusive);
    assert_eq!(verdict(&[(MEAN_DELAY, [97.0; 8])]), Verdict::Inconclusive);
    assert_eq!(verdict(&[(LONGEST_DELAY, [120.0; 8])]), Verdict::Worse);
    assert_eq!(
        verdict(&[(MEAN_DELAY, [70.0; 8]), (MEDIAN, [132.0; 8])]),
        Verdict::Mixed,
        "the median counts too"
    );
    let [before, after] = [0.2, 0.1].map(|delay| samples(&[(MEAN_DELAY, [delay; 8])]));
    assert_eq!(
        Judgement::of(&before, &after).verdict,
        Verdict::Inconclusive,
        "half of six seconds is nothing"
    );
    let few = &samples(&[(MEAN_DELAY, [70.0; 8])])[..FEWEST_PAIRS - 1];
    assert_eq!(
        Judgement::of(&samples(&[]), few).verdict,
        Verdict::Inconclusive
    );
}

#[test]
fn a_policy_that_rejects_jobs_is_never_better() {
    let mut own = samples(&[(MEAN_DELAY, [70.0; 8])]);
    own[0].rejected = 1;
    assert_eq!(Judgement::of(&samples(&[]), &own).advice, Advice::Keep);
}

#[test]
fn the_winners_are_those_that_nothing_clearly_beats() {
    let all = [100.0, 70.0, 71.0, 130.0].map(|delay| samples(&[(MEAN_DELAY, [delay; 8])]));
    let all = all.each_ref().map(Vec::as_slice);
    assert_eq!(
        [MEAN_DELAY, LONGEST_DELAY].map(|figure| winners(&all, figure)),
        [vec![1, 2], vec![]]
    );
}
