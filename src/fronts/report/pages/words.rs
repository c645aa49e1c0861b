//! Chooses the words and units of a comparison. `Words` holds the trace's terms for tokens and AUs,
//! and the single unit of time in which all delays are shown.

use crate::core::replay::breakdown::{Kind, WITH_SLA};
use crate::core::workload::site::Need;
use crate::core::workload::time::{HOUR, MINUTE, SECOND, fitting_unit, minutes, round_millis};
use crate::fronts::report::Document;
use crate::fronts::report::numbers::figure;
use crate::studies::replay::{Run, Vocabulary};
use crate::studies::verdict::metrics::{METRICS, Unit};

/// Puts a name in quotes, for use in a sentence.
pub fn named(policy: &str) -> String {
    format!("\"{policy}\"")
}

/// Returns the words that follow "jobs that need", or `None` if the jobs can use any node.
pub fn needing(need: &Need) -> Option<String> {
    Some(match need {
        Need::Nothing => return None,
        Need::Feature(feature) => format!("the feature {}", named(feature)),
        Need::Gpus(kind) if kind.is_empty() => "GPUs".into(),
        Need::Gpus(kind) => format!("GPUs of the type {}", named(kind)),
        Need::Memory => "much memory on one node".into(),
        Need::Cpus => "many CPUs on one node".into(),
        Need::CertainNodes => "particular nodes".into(),
    })
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

#[derive(Clone, Copy)]
pub struct Words {
    pub token: &'static str,
    pub au: &'static str,
    /// The unit of delays: its name, and its length in minutes.
    time: (&'static str, f64),
}

impl Words {
    /// Chooses a unit of time that suits the first run's mean delay.
    pub fn new(vocabulary: Vocabulary, runs: &[Run]) -> Self {
        let delay = runs.first().and_then(|run| run.metrics.delay_min);
        Self::for_delays(
            vocabulary,
            delay.map_or([0.0; 2], |delay| [delay.mean, delay.max]),
        )
    }

    /// Chooses the unit from a mean and a longest delay, both in minutes. Seconds are used only if
    /// the longest delay is short too.
    pub fn for_delays(Vocabulary { token, au }: Vocabulary, delays: [f64; 2]) -> Self {
        let [mean, longest] = delays.map(|time| round_millis(time * MINUTE as f64));
        let (length, name, _) = fitting_unit(match mean {
            _ if mean < MINUTE && longest < 10 * MINUTE => SECOND,
            _ => mean.clamp(MINUTE, 10 * HOUR),
        });
        Self {
            token,
            au,
            time: (name, minutes(length)),
        }
    }

    pub fn unit(&self, unit: Unit) -> String {
        match unit {
            Unit::Minutes => self.time.0.into(),
            Unit::JobMinutes => format!("job-{}", self.time.0),
            Unit::TokenMinutes => format!("{}-hours", self.token),
            Unit::Ratio => String::new(),
            Unit::Share => "%".into(),
        }
    }

    pub fn scaled(&self, unit: Unit, value: f64) -> f64 {
        value
            / match unit {
                Unit::Minutes | Unit::JobMinutes => self.time.1,
                Unit::TokenMinutes => minutes(HOUR),
                Unit::Ratio => 1.0,
                Unit::Share => 0.01,
            }
    }

    /// Formats a value in the display unit, without the unit's name.
    pub fn value(&self, unit: Unit, value: impl Into<Option<f64>>) -> String {
        figure(value.into().map(|value| self.scaled(unit, value)))
    }

    pub fn delay(&self, minutes: f64) -> String {
        format!("{} {}", self.value(Unit::Minutes, minutes), self.time.0)
    }

    /// Formats a change, as in "14.5 to 10.2 min".
    pub fn before_and_after(&self, unit: Unit, before: f64, after: f64) -> String {
        format!(
            "{} to {} {}",
            self.value(unit, before),
            self.value(unit, after),
            self.unit(unit)
        )
        .trim_end()
        .into()
    }

    /// Returns a metric's label for a table, with its unit. `metric` is an index into `METRICS`.
    pub fn label(&self, metric: usize) -> String {
        let name = match METRICS[metric].key {
            "important_delay" => "Important jobs' mean delay".into(),
            "important_held" => "Important jobs' delay at 90%+ use".into(),
            "idle_while_queued" => "Idle capacity while jobs wait".into(),
            _ => capitalised(METRICS[metric].name.trim_start_matches("the ")),
        };
        match self.unit(METRICS[metric].unit) {
            unit if unit.is_empty() => name,
            unit => format!("{name} ({unit})"),
        }
    }

    /// Returns the word for a way of grouping jobs.
    pub fn kind(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::Sla => "SLA",
            Kind::Importance => "importance",
            Kind::Partition => "partition",
            Kind::Au => self.au,
            Kind::User => "user",
            Kind::Size => "size",
            Kind::RunTime => "run time",
        }
    }

    /// Returns a group's name for a table in which all groups are of the same kind.
    pub fn group(&self, kind: Kind, group: &str) -> String {
        match kind {
            Kind::Importance => group.trim_start_matches("X=").into(),
            Kind::Size => group.replace(Vocabulary::TOKEN, self.token),
            _ if group.is_empty() => "none".into(),
            _ => group.into(),
        }
    }

    /// Describes a group's jobs as the subject of a sentence.
    pub fn jobs_of(&self, kind: Kind, group: &str) -> String {
        match (kind, self.group(kind, group)) {
            (Kind::Sla, _) => format!(
                "jobs {} an SLA",
                if group == WITH_SLA { "with" } else { "without" }
            ),
            (Kind::Importance, level) if level == "none" => {
                "jobs that declare no importance".into()
            }
            (Kind::Importance, level) => format!("jobs of importance {level} (0 is the highest)"),
            (Kind::Size, size) => format!("jobs of {size}"),
            (Kind::RunTime, time) => format!("jobs that run for {time}"),
            _ if group.is_empty() => format!("jobs with no {}", self.kind(kind)),
            (Kind::Partition, name) => format!("jobs in the partition {}", named(&name)),
            (Kind::Au, name) if self.au == "AU" => {
                format!("jobs from the team (AU) {}", named(&name))
            }
            (Kind::Au | Kind::User, name) => {
                format!("jobs from the {} {}", self.kind(kind), named(&name))
            }
        }
    }
}

/// Adds a legend for those of the job fields in `shown` whose names do not explain themselves.
pub fn add_field_legend<'n>(document: &mut Document, shown: impl IntoIterator<Item = &'n str>) {
    const MEANINGS: [(&str, &str); 9] = [
        ("x", "the job's declared importance (0 is the highest)"),
        ("y", "a tie-break for x"),
        ("tokens", "its size in units of capacity, such as CPUs"),
        ("au", "its team"),
        ("quota", "the quota of its team (AU)"),
        ("full", "its team's quota is used up"),
        ("sla", "it has a promised finish time"),
        ("may_yield_others", "it may pause other jobs"),
        ("may_be_yielded", "it may be paused"),
    ];
    let shown: Vec<&str> = shown.into_iter().collect();
    let entries: Vec<String> = MEANINGS
        .into_iter()
        .filter(|(name, _)| shown.contains(name))
        .map(|(name, meaning)| format!("{name} = {meaning}"))
        .collect();
    if !entries.is_empty() {
        document.text(format!("Job fields: {}.", entries.join("; ")));
    }
}
