//! Tests the rules of the verdict and the advice on invented samples.
use super::metrics::{
    LONGEST_DELAY, LONGEST_EXCLUDING_DOWNTIME, LONGEST_EXCLUDING_LIMITS, MEAN_DELAY,
};
use super::*;

const MEDIAN: usize = 6;

/// Eight samples in which every metric is 100, except for the given ones.
fn evidence(metrics: &[(usize, [f64; 8])]) -> Evidence {
    let sample = |number: usize| {
        let mut values = vec![Some(100.0); METRICS.len()];
        metrics
            .iter()
            .for_each(|(metric, repeats)| values[*metric] = Some(repeats[number]));
        Sample {
            values,
            noticeable: vec![0.5; METRICS.len()],
            ..Sample::default()
        }
    };
    Evidence {
        samples: (0..8).map(sample).collect(),
        ..Evidence::default()
    }
}

fn judged(policy: &Evidence) -> Judgement {
    Judgement::of(&evidence(&[]), policy, false)
}

fn verdict(metrics: &[(usize, [f64; 8])]) -> Verdict {
    judged(&evidence(metrics)).verdict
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
    let [before, after] = [0.2, 0.1].map(|delay| evidence(&[(MEAN_DELAY, [delay; 8])]));
    assert_eq!(
        Judgement::of(&before, &after, false).verdict,
        Verdict::Inconclusive,
        "half of six seconds is nothing"
    );
    let mut few = evidence(&[(MEAN_DELAY, [70.0; 8])]);
    few.samples.truncate(FEWEST_PAIRS - 1);
    assert_eq!(judged(&few).verdict, Verdict::Inconclusive);
}

#[test]
fn the_longest_delay_must_fall_far_to_count_and_a_large_rise_spoils_a_gain() {
    assert_eq!(
        verdict(&[(LONGEST_DELAY, [93.0; 8])]),
        Verdict::Inconclusive
    );
    assert_eq!(verdict(&[(LONGEST_DELAY, [85.0; 8])]), Verdict::Better);
    let mut longest = [140.0; 8];
    longest[3] = 99.0;
    assert_eq!(verdict(&[(LONGEST_DELAY, longest)]), Verdict::Inconclusive);
    assert_eq!(
        verdict(&[(MEAN_DELAY, [70.0; 8]), (LONGEST_DELAY, longest)]),
        Verdict::Mixed
    );
}

#[test]
fn a_large_rise_of_the_mean_or_the_longest_delay_spoils_a_gain_even_if_no_repeat_shows_it() {
    for metric in [MEAN_DELAY, LONGEST_DELAY] {
        let with_rise_to = |value| {
            let mut values = [95.0; 8];
            values[0] = value;
            verdict(&[(MEDIAN, [70.0; 8]), (metric, values)])
        };
        assert_eq!(with_rise_to(115.0), Verdict::Mixed);
        assert_eq!(with_rise_to(108.0), Verdict::Better);
    }
}

#[test]
fn the_longest_delay_excluding_limits_must_rise_clearly_or_more_than_double() {
    let verdict_on = |longest: [f64; 8]| {
        let baseline = evidence(&[(LONGEST_EXCLUDING_LIMITS, [20.0; 8])]);
        let policy = evidence(&[(MEAN_DELAY, [70.0; 8]), (LONGEST_EXCLUDING_LIMITS, longest)]);
        Judgement::of(&baseline, &policy, false).verdict
    };
    let once = |value| std::array::from_fn(|repeat| if repeat == 0 { value } else { 19.0 });
    assert_eq!(verdict_on([25.0; 8]), Verdict::Mixed);
    assert_eq!(verdict_on(once(35.0)), Verdict::Better);
    assert_eq!(verdict_on(once(45.0)), Verdict::Mixed);
}

#[test]
fn filtered_out_jobs_lose_nothing_if_a_trial_only_turns_their_downtime_into_queueing() {
    let with_others = |longest: f64| Evidence {
        filtered_out: evidence(&[(LONGEST_EXCLUDING_DOWNTIME, [longest; 8])])
            .samples
            .pop(),
        ..evidence(&[])
    };
    let is_harmful = |has_other_downtime| {
        let trial = Evidence {
            has_other_downtime,
            ..with_others(50.0)
        };
        Judgement::of(&with_others(10.0), &trial, false).harms_filtered_out
    };
    assert!(is_harmful(false) && !is_harmful(true));
}

#[test]
fn a_large_rise_that_could_be_chance_has_no_winner() {
    let mut means = [95.0; 8];
    means[0] = 130.0;
    let policy = evidence(&[(MEDIAN, [70.0; 8]), (MEAN_DELAY, means)]);
    let judgements = [None, Some(&judged(&policy))];
    assert!(winners(&[&evidence(&[]), &policy], &judgements, MEAN_DELAY).is_empty());
}

#[test]
fn a_gain_from_few_jobs_is_marked_whether_or_not_there_is_also_a_loss() {
    let with_subsets = |metrics: &[(usize, [f64; 8])], means: [f64; 8]| Evidence {
        subsets: Vec::from_iter((0..11).map(|at| [Some(means[at % 8]); METRICS.len()])),
        ..evidence(metrics)
    };
    let baseline = with_subsets(&[], [100.0; 8]);
    let outcome = |metrics: &[(usize, [f64; 8])], means| {
        let judgement = Judgement::of(&baseline, &with_subsets(metrics, means), false);
        (judgement.verdict, judgement.isolated_gain.is_some())
    };
    let (gain, loss) = ((MEAN_DELAY, [90.0; 8]), (MEDIAN, [132.0; 8]));
    let mut in_one = [100.0; 8];
    in_one[0] = 20.0;
    assert_eq!(outcome(&[gain], [90.0; 8]), (Verdict::Better, false));
    assert_eq!(outcome(&[gain], in_one), (Verdict::Inconclusive, true));
    assert_eq!(outcome(&[gain, loss], in_one), (Verdict::Mixed, true));
}

#[test]
fn a_policy_that_rejects_jobs_is_never_better() {
    let mut policy = evidence(&[(MEAN_DELAY, [70.0; 8])]);
    policy.samples[0].rejected = 1;
    assert_eq!(judged(&policy).verdict, Verdict::Mixed);
}

#[test]
fn an_objection_changes_the_advice_and_not_the_verdict() {
    let policy = evidence(&[(MEAN_DELAY, [70.0; 8])]);
    let flattered = Evidence {
        objection: Some(Objection::to_training_jobs()),
        ..policy.clone()
    };
    let judgements = [
        judged(&policy),
        Judgement::of(&evidence(&[]), &policy, true),
        judged(&flattered),
    ];
    assert!(
        judgements
            .iter()
            .all(|judgement| judgement.verdict == Verdict::Better)
    );
    assert_eq!(
        judgements.map(|judgement| judgement.advice),
        [Advice::Adopt, Advice::Keep, Advice::Keep]
    );
}

#[test]
fn a_winner_beats_every_policy_that_does_not_tie_with_it() {
    let winners_of = |delays: &[[f64; 8]]| {
        let all = Vec::from_iter(
            delays
                .iter()
                .map(|&delays| evidence(&[(MEAN_DELAY, delays)])),
        );
        winners(&Vec::from_iter(&all), &vec![None; all.len()], MEAN_DELAY)
    };
    assert_eq!(
        winners_of(&[[100.0; 8], [70.0; 8], [71.0; 8], [130.0; 8]]),
        [1, 2]
    );
    assert!(winners_of(&[[100.0; 8], [99.0; 8]]).is_empty());
    let mut unsteady = [100.0; 8];
    unsteady[4] = 40.0;
    assert!(winners_of(&[unsteady, [50.0; 8], [300.0; 8]]).is_empty());
}
