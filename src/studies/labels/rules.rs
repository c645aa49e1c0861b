//! Computes a job's label by rule. The label combines the job's major group, its place within that
//! group, and aging. The default rules are in `default.toml`, and users can override them.

use serde::Deserialize;

use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Input, level_group};
use crate::edges::table::{Pair, Source};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelRules {
    group_width: f64,
    overlap: f64,
    halved_after_minutes: f64,
    pub groups: Vec<Group>,
    weights: Weights,
    midpoints: Midpoints,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    max_x: Option<u16>,
    max_y: Option<u16>,
    sla: Option<bool>,
    full: Option<bool>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Weights {
    x: f64,
    y: f64,
    tokens: f64,
    quota: f64,
    may_yield_others: f64,
    may_be_yielded: f64,
    estimate: f64,
    sla: f64,
    full: f64,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Midpoints {
    tokens: f64,
    quota: f64,
    estimate_minutes: f64,
}

impl LabelRules {
    pub const DEFAULT_TEXT: &str = include_str!("default.toml");

    /// Reads the default rules, and overrides them with a file and then with `FEATURE=WEIGHT`
    /// pairs.
    pub fn read(file: Option<&Source>, weights: &[Pair]) -> Result<Self> {
        let mut merged: toml::Table =
            Source::from_bytes("the default rules", Self::DEFAULT_TEXT).toml()?;
        let overrides = file.map(Source::toml::<toml::Table>).transpose()?;
        for (key, value) in overrides.unwrap_or_default() {
            match (merged.get_mut(&key), value) {
                (Some(toml::Value::Table(defaults)), toml::Value::Table(changes)) => {
                    defaults.extend(changes)
                }
                (_, value) => _ = merged.insert(key, value),
            }
        }
        for Pair {
            name,
            value: weight,
        } in weights
        {
            let weight: f64 = weight.parse().map_err(|_| {
                Error::setting(
                    format!("%s expects a number, found {}", quoted(weight)),
                    &["weight"],
                )
            })?;
            if let Some(toml::Value::Table(known)) = merged.get_mut("weights") {
                let unknown = Error::unknown("weight", name, known.keys());
                *known.get_mut(name).ok_or(unknown)? = weight.into();
            }
        }
        let name = file.map_or("the weights", Source::name);
        let rules: Self = merged.try_into().map_err(|error: toml::de::Error| {
            Error::in_file(name, error.to_string().trim().replace('\n', " "))
        })?;
        rules
            .fault()
            .map_or(Ok(rules), |problem| Err(Error::in_file(name, problem)))
    }

    fn fault(&self) -> Option<&'static str> {
        let is_size = |value: f64| (0.0..1e9).contains(&value);
        let weights = self
            .strengths(&[0.0; Input::COUNT])
            .map(|(weight, _)| weight);
        let Midpoints {
            tokens,
            quota,
            estimate_minutes,
        } = self.midpoints;
        let takes_all = |group: &Group| {
            group.max_x.or(group.max_y).is_none() && group.sla.is_none() && group.full.is_none()
        };
        let checks = [
            (
                [self.group_width, tokens, quota, estimate_minutes]
                    .into_iter()
                    .all(|size| is_size(size) && size > 0.0),
                "group_width and the midpoints must be above 0",
            ),
            (
                (0.0..1.0).contains(&self.overlap),
                "overlap must be from 0 to below 1",
            ),
            (
                is_size(self.halved_after_minutes),
                "halved_after_minutes must be 0 or more",
            ),
            (
                weights.into_iter().all(is_size) && weights.iter().sum::<f64>() > 0.0,
                "weights must be 0 or more, and not all 0",
            ),
            (
                self.groups.last().is_some_and(takes_all),
                "the last group must have no conditions, so that every job has a group",
            ),
        ];
        checks
            .into_iter()
            .find(|(holds, _)| !holds)
            .map(|(_, problem)| problem)
    }

    /// Each feature's weight, and how much the feature favours the job, from 0 to 1.
    fn strengths(&self, inputs: &[f64]) -> [(f64, f64); 9] {
        let (weights, midpoints) = (&self.weights, &self.midpoints);
        // This falls from 1 to 0 over several orders of magnitude around the midpoint.
        let smallness = |value: f64, midpoint: f64| 1.0 / (1.0 + (value / midpoint).sqrt());
        [
            (weights.x, 1.0 - level_group(Input::X.of(inputs)) / 3.0),
            (weights.y, 1.0 - level_group(Input::Y.of(inputs)) / 3.0),
            (
                weights.tokens,
                smallness(Input::Tokens.of(inputs), midpoints.tokens),
            ),
            (
                weights.quota,
                1.0 - smallness(Input::Quota.of(inputs), midpoints.quota),
            ),
            (weights.may_yield_others, Input::MayYieldOthers.of(inputs)),
            (weights.may_be_yielded, Input::MayBeYielded.of(inputs)),
            (
                weights.estimate,
                smallness(
                    Input::Remaining.of(inputs) / 60.0,
                    midpoints.estimate_minutes,
                ),
            ),
            (weights.sla, Input::Sla.of(inputs)),
            (weights.full, 1.0 - Input::Full.of(inputs)),
        ]
    }

    /// Returns the job's group, counted from 0, and its label.
    pub fn label(&self, inputs: &[f64]) -> (usize, f64) {
        let matches = |wanted: Option<bool>, input: Input| {
            wanted.is_none_or(|wanted| f64::from(wanted) == input.of(inputs))
        };
        let takes = |group: &Group| {
            let is_within = |most: Option<u16>, input: Input| {
                most.is_none_or(|most| input.of(inputs) <= f64::from(most))
            };
            is_within(group.max_x, Input::X)
                && is_within(group.max_y, Input::Y)
                && matches(group.sla, Input::Sla)
                && matches(group.full, Input::Full)
        };
        let group = self.groups.iter().position(takes).unwrap_or(0);
        let (earned, possible) = self.strengths(inputs).into_iter().fold(
            (0.0, 0.0),
            |(earned, possible), (weight, strength)| {
                (earned + weight * strength, possible + weight)
            },
        );
        let place = 0.5 + (0.5 - earned / possible) * (1.0 + 2.0 * self.overlap);
        let aging = if self.halved_after_minutes > 0.0 {
            1.0 + Input::Waiting.of(inputs) / 60.0 / self.halved_after_minutes
        } else {
            1.0
        };
        let label = self.group_width * (group as f64 + 1.0 + place) / aging;
        (group, (label * 1e4).round() / 1e4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::features::Schema;
    use crate::studies::labels::effects::probes;

    #[test]
    fn the_default_rules_obey_every_direction() {
        let (rules, schema) = (LabelRules::read(None, &[]).unwrap(), Schema::standard());
        for job in probes(&schema, 1).rows() {
            for feature in &schema.features {
                let steps: &[f64] = if feature.is_continuous() {
                    &[1.0, 50.0, 5000.0]
                } else if feature.origin.is_level() {
                    &[0.0, 1.0, 2.0, 3.0]
                } else {
                    &[0.0, 1.0]
                };
                let label = |value: f64| {
                    let mut inputs = job.to_vec();
                    feature.origin.set(&mut inputs, value);
                    rules.label(&inputs).1 * f64::from(feature.direction.sign())
                };
                assert!(
                    steps.windows(2).all(|pair| label(pair[0]) < label(pair[1])),
                    "{} at {job}",
                    feature.name
                );
            }
        }
    }

    #[test]
    fn a_strong_job_crosses_its_border_and_a_long_wait_beats_any_fresh_job() {
        let rules = LabelRules::read(None, &[]).unwrap();
        let label = |x, tokens, waited_days: f64, is_strong: bool| {
            let [good, bad] = [f64::from(is_strong), f64::from(!is_strong)];
            rules.label(&[
                x,
                2.0 * bad,
                good,
                good,
                tokens,
                1e4 * good,
                waited_days * 86_400.0,
                60.0 + 3e4 * bad,
                bad,
                0.0,
                0.0,
                0.0,
                0.0,
            ])
        };
        let (strong, weak) = (
            label(f64::NAN, 5.0, 0.0, true),
            label(2.0, 5000.0, 0.0, false),
        );
        assert!(strong.0 == weak.0 + 1 && strong.1 < weak.1);
        assert!(label(f64::NAN, 1e5, 30.0, false).1 < label(0.0, 1.0, 0.0, true).1);
    }
}
