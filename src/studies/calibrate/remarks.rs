//! Writes the comments of a calibrated cluster file. They tell the user whether each value is a
//! fact, a guess or a default.

use std::collections::BTreeMap;

use super::guesses::Topic;
use crate::core::facts::{Facts, FoundPool};
use crate::edges::cluster_file::Remarks;

/// `guesses` holds the guesses that were kept. `source` describes the jobs that the cluster was
/// inferred from.
pub fn of(facts: &Facts, guesses: &BTreeMap<Topic, String>, source: &str) -> Remarks {
    let unit = facts.unit();
    let guess = |topics: &[Topic], default: &str| {
        let kept = Vec::from_iter(
            topics
                .iter()
                .filter_map(|topic| guesses.get(topic))
                .map(String::as_str),
        );
        if kept.is_empty() {
            format!("Default: {default}")
        } else {
            format!("Guess: {}", kept.join(" "))
        }
    };
    let of_pool = |pool: &FoundPool| format!("Fact: {}", pool.sizes.sentence("It", unit));
    let partitions = match guesses.get(&Topic::Pools) {
        Some(claim) => format!("Guess: {claim}"),
        None if facts.pools.iter().any(|pool| pool.hosts > 0) => {
            "Fact: Partitions whose jobs ran on the same hosts share a pool.".into()
        }
        None => "Default: The log does not name the hosts of every partition, so they all share \
             one pool."
            .into(),
    };
    let factors = if guesses.contains_key(&Topic::Partitions) {
        " Any job-factor below is a guess."
    } else {
        ""
    };
    Remarks {
        head: vec![
            format!("A cluster, as `ares calibrate` worked it out from {source}."),
            "A fact was read from the record. A guess brought replays closer to the record, also on later jobs \
             that it was not fitted on. A default stands where nothing better was found. Correct whatever you know better.".into(),
        ],
        pools: facts.pools.iter().map(of_pool).collect(),
        partitions: partitions + factors,
        limits: facts.limits.iter().map(|limit| format!("Fact: {}", limit.sentence(unit))).collect(),
        admission: guess(&[Topic::Admission], "Later jobs may start if they do not delay the first in the queue."),
        priority: guess(&[Topic::FairShare, Topic::Size, Topic::Partitions, Topic::Age], "With no weights, jobs go in order of submission."),
        outages: format!("Fact: {}", facts.sentence_on_stops().unwrap_or_default()),
    }
}
