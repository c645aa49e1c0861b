//! Chooses the range of an axis, and places its ticks at round values.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

use crate::core::stats::extent;
use crate::core::workload::time::{DAY, HOUR, MINUTE, Millis, SECOND, WEEK, format_timestamp};

#[derive(Debug, Clone)]
pub enum Scale {
    Linear,
    /// Shares of a whole, on a log scale.
    LogShare,
    /// Minutes, on a log scale.
    LogMinutes,
    /// Milliseconds since a starting point. They are shown as dates if the date of that point is
    /// given.
    Time(Option<Millis>),
    /// Names at 0, 1, 2 and so on. On a y axis they run downwards.
    Categories(Vec<String>),
}

#[derive(Debug, Clone)]
pub struct Axis {
    pub label: String,
    pub scale: Scale,
    /// Values that the range must include in addition to the data.
    pub includes: Vec<f64>,
}

impl Axis {
    pub fn new(label: &str, scale: Scale) -> Self {
        Self {
            label: label.into(),
            scale,
            includes: Vec::new(),
        }
    }

    pub fn linear(label: &str) -> Self {
        Self::new(label, Scale::Linear)
    }

    pub fn including(self, values: &[f64]) -> Self {
        Self {
            includes: values.into(),
            ..self
        }
    }

    /// Returns a value's position along the axis.
    pub(super) fn place(&self, value: f64) -> f64 {
        if matches!(self.scale, Scale::LogShare | Scale::LogMinutes) {
            value.log10()
        } else {
            value
        }
    }

    /// Chooses the range for these values, with at most about `room` ticks.
    pub(super) fn lay_out(&self, values: impl Iterator<Item = f64>, room: usize) -> Ruler {
        let places = values
            .chain(self.includes.iter().copied())
            .map(|value| self.place(value));
        let (least, most) =
            extent(places.filter(|place| place.abs() < 1e300)).unwrap_or((0.0, 1.0));
        let span = if most - least > 1e-9 * most.abs().max(1e-9) {
            most - least
        } else {
            most.abs().max(1.0)
        };
        let (range, mut ticks): (_, Vec<(f64, String)>) = match &self.scale {
            Scale::Categories(names) => (
                -0.5..names.len().max(1) as f64 - 0.5,
                names
                    .iter()
                    .enumerate()
                    .map(|(at, name)| (at as f64, name.clone()))
                    .collect(),
            ),
            Scale::Linear => (
                least - if least == 0.0 { 0.0 } else { span * 0.04 }..least + span * 1.04,
                linear_ticks(least, span, room),
            ),
            Scale::LogShare => (least - 0.1..most + 0.1, share_ticks()),
            Scale::LogMinutes => {
                let marks = [
                    (SECOND, "1 s"),
                    (10 * SECOND, "10 s"),
                    (MINUTE, "1 min"),
                    (10 * MINUTE, "10 min"),
                    (HOUR, "1 h"),
                    (6 * HOUR, "6 h"),
                    (DAY, "1 day"),
                    (WEEK, "1 week"),
                    (365 * DAY, "1 year"),
                ];
                (
                    least..least + span + 0.1,
                    marks
                        .into_iter()
                        .map(|(time, name)| ((time as f64 / MINUTE as f64).log10(), name.into()))
                        .collect(),
                )
            }
            Scale::Time(epoch) => (
                least..least + span,
                time_ticks(*epoch, least as Millis, span as Millis, room),
            ),
        };
        ticks.retain(|(place, _)| (range.start..=range.end).contains(place));
        let is_named = matches!(self.scale, Scale::Categories(_)) && ticks.len() <= 40;
        let step = if is_named {
            1
        } else {
            ticks.len().div_ceil(room + 2).max(1)
        };
        Ruler {
            range,
            ticks: ticks.into_iter().step_by(step).collect(),
        }
    }
}

/// Returns ticks at 100%, 10%, 1% and so on, for a log scale.
fn share_ticks() -> Vec<(f64, String)> {
    let tick = |power: i32| {
        let decimals = (power - 2).max(0) as usize;
        let percent = 100.0 / 10f64.powi(power);
        (-f64::from(power), format!("{percent:.decimals$}%"))
    };
    (0..10).map(tick).collect()
}

fn linear_ticks(least: f64, span: f64, room: usize) -> Vec<(f64, String)> {
    let rough = span / room as f64;
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .into_iter()
        .map(|digit| digit * power)
        .find(|&step| step >= rough)
        .unwrap_or(10.0 * power);
    let (unit, suffix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|&(unit, _)| step >= unit)
        .unwrap_or((1.0, ""));
    let decimals = (-(step / unit).log10().floor()).clamp(0.0, 9.0) as usize;
    let values =
        (-1..=room as i32 + 1).map(|tick| ((least / step).ceil() + f64::from(tick)) * step + 0.0);
    values
        .map(|value| {
            (
                value,
                if value == 0.0 {
                    "0".into()
                } else {
                    format!("{:.decimals$}{suffix}", value / unit)
                },
            )
        })
        .collect()
}

fn time_ticks(
    epoch: Option<Millis>,
    least: Millis,
    span: Millis,
    room: usize,
) -> Vec<(f64, String)> {
    let steps = [
        SECOND,
        10 * SECOND,
        MINUTE,
        10 * MINUTE,
        HOUR,
        3 * HOUR,
        6 * HOUR,
        12 * HOUR,
        DAY,
        2 * DAY,
        WEEK,
        2 * WEEK,
        30 * DAY,
        60 * DAY,
        90 * DAY,
        180 * DAY,
        365 * DAY,
    ];
    let room = (room * 3 / 4).max(2) as Millis;
    let step = steps
        .into_iter()
        .find(|step| span / step < room)
        .unwrap_or(span / room);
    let first = least + (-least - epoch.unwrap_or(0)).rem_euclid(step);
    let name = |time: Millis| match epoch {
        Some(epoch) if step >= 30 * DAY => format_timestamp(epoch + time, "%-d %b %Y"),
        Some(epoch) if step >= DAY => format_timestamp(epoch + time, "%-d %b"),
        Some(epoch) if step >= MINUTE => format_timestamp(epoch + time, "%-d %b %H:%M"),
        Some(epoch) => format_timestamp(epoch + time, "%H:%M:%S"),
        None => crate::core::workload::time::Span(time).to_string(),
    };
    (0..=room)
        .map(|tick| first + tick * step)
        .map(|time| (time as f64, name(time)))
        .collect()
}

/// An axis that has been laid out, in the form that plotters draws.
#[derive(Debug, Clone)]
pub(super) struct Ruler {
    pub range: Range<f64>,
    pub ticks: Vec<(f64, String)>,
}

impl Ranged for Ruler {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, place: &f64, (first, last): (i32, i32)) -> i32 {
        let share =
            ((place - self.range.start) / (self.range.end - self.range.start)).clamp(0.0, 1.0);
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks
            .iter()
            .map(|&(place, _)| place)
            .filter(|_| !hint.weight().allow_light_points())
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Ruler {
    fn format_ext(&self, place: &f64) -> String {
        self.ticks
            .iter()
            .find(|(tick, _)| tick == place)
            .map(|(_, name)| name.clone())
            .unwrap_or_default()
    }
}
