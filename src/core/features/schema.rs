//! Features, and their encoding as the columns that a learner sees.

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::inputs::{Extra, Input, level_group};
use crate::core::stats::extent;

/// Which way the priority number should move as a feature grows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    MoreUrgent,
    LessUrgent,
    Free,
}

impl Direction {
    /// +1 where the number should rise, -1 where it should fall.
    pub fn sign(self) -> i8 {
        match self {
            Self::MoreUrgent => -1,
            Self::LessUrgent => 1,
            Self::Free => 0,
        }
    }
}

/// Where a feature's value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Builtin(Input),
    /// A position among the schema's extras.
    Extra(usize),
}

impl Origin {
    pub fn position(self) -> usize {
        match self {
            Self::Builtin(input) => input as usize,
            Self::Extra(extra) => Input::COUNT + extra,
        }
    }

    /// Inputs per unit in which users see the value: times are shown in minutes.
    pub fn scale(self) -> f64 {
        if matches!(self, Self::Builtin(Input::Waiting | Input::Remaining)) { 60.0 } else { 1.0 }
    }

    pub fn is_level(self) -> bool {
        matches!(self, Self::Builtin(Input::X | Input::Y))
    }

    #[inline]
    pub fn value(self, inputs: &[f64]) -> f64 {
        let input = inputs[self.position()];
        if self.is_level() { level_group(input) } else { input / self.scale() }
    }

    /// Makes [`Self::value`] give `value`.
    pub fn set(self, inputs: &mut [f64], value: f64) {
        inputs[self.position()] = if self.is_level() && value >= 3.0 { f64::NAN } else { value * self.scale() };
        if self == Self::Builtin(Input::Remaining) {
            inputs[Input::Estimate as usize] = value * self.scale();
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// One column for each of so many values.
    OneHot(usize),
    Log1p,
    /// As it is; a missing number goes below every other.
    Plain,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub origin: Origin,
    /// Makes the feature a ratio.
    pub divisor: Option<Origin>,
    pub encoding: Encoding,
    pub direction: Direction,
    /// The least and the greatest value in training.
    pub range: Option<(f64, f64)>,
}

/// Keeps sums of two values, and so the midpoints between them, finite.
const LARGEST: f64 = 1e300;

impl Feature {
    /// The value as users see it, before encoding.
    #[inline]
    pub fn value(&self, inputs: &[f64]) -> f64 {
        let value = self.origin.value(inputs);
        match self.divisor.map(|divisor| divisor.value(inputs)) {
            None => value,
            Some(_) if value == 0.0 => 0.0,
            Some(divisor) => (value / divisor).clamp(-LARGEST, LARGEST),
        }
    }

    /// The column of a feature that is not one-hot.
    #[inline]
    pub fn encoded(&self, value: f64) -> f64 {
        match self.encoding {
            Encoding::Log1p => value.max(0.0).ln_1p(),
            _ if value.is_nan() => -2.0 * LARGEST,
            _ => value.clamp(-LARGEST, LARGEST),
        }
    }

    pub fn width(&self) -> usize {
        if let Encoding::OneHot(values) = self.encoding { values } else { 1 }
    }

    pub fn reads(&self, input: Input) -> bool {
        [Some(self.origin), self.divisor].contains(&Some(Origin::Builtin(input)))
    }

    pub fn is_continuous(&self) -> bool {
        self.encoding == Encoding::Log1p
            || (self.encoding == Encoding::Plain && (self.divisor.is_some() || matches!(self.origin, Origin::Extra(_))))
    }

    pub fn unit(&self) -> &'static str {
        if self.divisor.is_none() && self.origin.scale() > 1.0 { "min" } else { "" }
    }

    pub fn encoding_name(&self) -> String {
        match self.encoding {
            Encoding::OneHot(_) if self.origin.is_level() => "one-hot over 0, 1, 2 or more, missing".into(),
            Encoding::OneHot(values) => format!("one-hot over {values} values"),
            Encoding::Log1p => "log1p".into(),
            Encoding::Plain if self.origin.is_level() => "ordered: 0, 1, 2 or more, missing".into(),
            Encoding::Plain if self.is_continuous() => "number".into(),
            Encoding::Plain => "0/1".into(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: Vec<Feature>,
    pub extras: Vec<Extra>,
}

impl Schema {
    /// The ten features of the product, in the order of [`Input`].
    pub fn standard() -> Self {
        use Direction::{LessUrgent, MoreUrgent};
        use Encoding::{Log1p, OneHot, Plain};
        let features = [
            (Input::X, OneHot(4), LessUrgent),
            (Input::Y, OneHot(4), LessUrgent),
            (Input::MayYieldOthers, Plain, MoreUrgent),
            (Input::MayBeYielded, Plain, MoreUrgent),
            (Input::Tokens, Log1p, LessUrgent),
            (Input::Quota, Log1p, MoreUrgent),
            (Input::Waiting, Log1p, MoreUrgent),
            (Input::Remaining, Log1p, LessUrgent),
            (Input::Full, Plain, LessUrgent),
            (Input::Sla, Plain, MoreUrgent),
        ];
        let feature = |(input, encoding, direction): (Input, _, _)| Feature {
            name: input.name().into(),
            origin: Origin::Builtin(input),
            divisor: None,
            encoding,
            direction,
            range: None,
        };
        Self { features: features.map(feature).into(), extras: Vec::new() }
    }

    pub fn width(&self) -> usize {
        self.features.iter().fold(0, |width: usize, feature| width.saturating_add(feature.width()))
    }

    /// Whether every origin names an input that exists.
    pub fn is_sound(&self) -> bool {
        let exists = |origin: Origin| !matches!(origin, Origin::Extra(extra) if extra >= self.extras.len());
        self.features.iter().all(|feature| exists(feature.origin) && feature.divisor.is_none_or(exists))
    }

    /// The feature behind each column.
    pub fn owners(&self) -> Vec<usize> {
        self.features
            .iter()
            .enumerate()
            .flat_map(|(index, feature)| std::iter::repeat_n(index, feature.width()))
            .collect()
    }

    #[inline]
    pub fn encode(&self, inputs: &[f64], columns: &mut [f64]) {
        let mut at = 0;
        for feature in &self.features {
            let value = feature.value(inputs);
            match feature.encoding {
                Encoding::OneHot(values) => {
                    (0..values).for_each(|hot| columns[at + hot] = f64::from(value == hot as f64))
                }
                _ => columns[at] = feature.encoded(value),
            }
            at += feature.width();
        }
    }

    pub fn encode_all(&self, inputs: &Array2<f64>) -> Array2<f64> {
        let mut columns = Array2::zeros((inputs.nrows(), self.width()));
        for (inputs, mut columns) in inputs.rows().into_iter().zip(columns.rows_mut()) {
            if let (Some(inputs), Some(columns)) = (inputs.as_slice(), columns.as_slice_mut()) {
                self.encode(inputs, columns);
            }
        }
        columns
    }

    pub fn learn_ranges(&mut self, inputs: &Array2<f64>) {
        for feature in &mut self.features {
            feature.range =
                extent(inputs.rows().into_iter().filter_map(|row| row.to_slice()).map(|row| feature.value(row)));
        }
    }

    /// A value of a feature, for people to read.
    pub fn show(&self, feature: &Feature, value: f64) -> String {
        let levels = match feature.origin {
            Origin::Extra(extra) if feature.divisor.is_none() => self.extras[extra].levels.as_ref(),
            _ => None,
        };
        match levels {
            _ if value.is_nan() => "missing".into(),
            Some(levels) => levels.get(value as usize).cloned().unwrap_or_default(),
            None if feature.origin.is_level() && feature.divisor.is_none() => {
                ["0", "1", "2+", "missing"][(value as usize).min(3)].into()
            }
            None if !feature.is_continuous() => if value == 0.0 { "no" } else { "yes" }.into(),
            None if value.abs() >= 10.0 || value.fract() == 0.0 => {
                format!("{value:.0} {}", feature.unit()).trim_end().into()
            }
            None => format!("{value:.2} {}", feature.unit()).trim_end().into(),
        }
    }
}

/// How many of the rows given to a model lay outside its training range, where it is flat.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct RangeCount {
    pub inputs: u64,
    pub outside: u64,
    pub by_feature: std::collections::BTreeMap<String, u64>,
}

impl RangeCount {
    /// A model that `keeps_aging` is not flat at any wait.
    #[inline]
    pub fn add(&mut self, schema: &Schema, inputs: &[f64], keeps_aging: bool) {
        let mut is_outside = false;
        for feature in schema.features.iter().filter(|feature| !(keeps_aging && feature.reads(Input::Waiting))) {
            let value = feature.value(inputs);
            let is_new_level = value.is_nan() && matches!(feature.encoding, Encoding::OneHot(_));
            if is_new_level || feature.range.is_some_and(|(least, greatest)| value < least || value > greatest) {
                match self.by_feature.get_mut(&feature.name) {
                    Some(count) => *count += 1,
                    None => _ = self.by_feature.insert(feature.name.clone(), 1),
                }
                is_outside = true;
            }
        }
        self.inputs += 1;
        self.outside += u64::from(is_outside);
    }

    pub fn sentence(&self) -> String {
        let features: Vec<String> = self.by_feature.iter().map(|(name, count)| format!("{name} {count}")).collect();
        match self.outside {
            0 => format!("None of the model's {} inputs lay outside its training range.", self.inputs),
            outside => format!(
                "{outside} of the model's {} inputs lay outside its training range, where it is flat ({}).",
                self.inputs,
                features.join(", ")
            ),
        }
    }
}
