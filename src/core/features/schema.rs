//! A feature is a value that is derived from a job's inputs, and a `Schema` lists the features of a
//! model. The schema encodes each feature as one or more of the numeric columns that trees split
//! on.

use std::num::NonZeroU32;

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
    /// Returns +1 if the priority number should rise, -1 if it should fall, and 0 if it is free.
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
    /// An input as an imported model expects it. X and Y are not grouped, and a time is in units of
    /// the given number of seconds.
    Raw(Input, NonZeroU32),
}

impl Origin {
    /// Returns the origin that reads this position of a row without changing the value.
    pub fn at(position: usize) -> Self {
        match Input::ALL.get(position) {
            Some(&input) => Self::Raw(input, NonZeroU32::MIN),
            None => Self::Extra(position - Input::COUNT),
        }
    }

    pub fn position(self) -> usize {
        match self {
            Self::Builtin(input) | Self::Raw(input, _) => input as usize,
            Self::Extra(extra) => Input::COUNT + extra,
        }
    }

    pub fn input(self) -> Option<Input> {
        Input::ALL.get(self.position()).copied()
    }

    /// Returns the divisor from the input's unit to the unit that users see, such as 60 for a time
    /// that is shown in minutes.
    pub fn scale(self) -> f64 {
        match self {
            Self::Builtin(Input::Waiting | Input::Remaining) => 60.0,
            Self::Raw(_, unit) => unit.get().into(),
            _ => 1.0,
        }
    }

    pub fn is_level(self) -> bool {
        matches!(self, Self::Builtin(Input::X | Input::Y))
    }

    #[inline]
    pub fn value(self, inputs: &[f64]) -> f64 {
        let input = inputs[self.position()];
        if self.is_level() {
            level_group(input)
        } else {
            input / self.scale()
        }
    }

    /// Changes `inputs` so that [`Self::value`] returns `value`.
    pub fn set(self, inputs: &mut [f64], value: f64) {
        inputs[self.position()] = if self.is_level() && value >= 3.0 {
            f64::NAN
        } else {
            value * self.scale()
        };
        if self.input() == Some(Input::Remaining) {
            inputs[Input::Estimate as usize] = value * self.scale();
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    /// One column for each of the given number of values.
    OneHot(usize),
    Log1p,
    /// The value is unchanged. A missing value is encoded below every number.
    Plain,
    /// This is for imported trees, in which each split chooses the side for a missing value. A
    /// missing value is encoded below every number in the first column, and above every number in
    /// the second. One more column follows for each of the feature's `codes`.
    Gapped,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feature {
    pub name: String,
    pub origin: Origin,
    /// If this is set, the feature is the ratio of `origin` to it.
    pub divisor: Option<Origin>,
    pub encoding: Encoding,
    pub direction: Direction,
    /// The least and the greatest value in training.
    pub range: Option<(f64, f64)>,
    /// The values that the trees compare a `Gapped` feature with for equality.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub codes: Vec<f64>,
    /// Whether the trees came from a file that does not say where they send a missing value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refuses_gaps: bool,
}

/// Values are clamped to this size, so that the sum and the midpoint of any two stay finite.
pub const LARGEST: f64 = 1e300;
/// A threshold that separates a missing value, when it is encoded lowest, from every number.
pub const ONLY_MISSING: f64 = -1.5 * LARGEST;

impl Feature {
    pub fn new(name: &str, origin: Origin, encoding: Encoding, direction: Direction) -> Self {
        Self {
            name: name.into(),
            origin,
            divisor: None,
            encoding,
            direction,
            range: None,
            codes: Vec::new(),
            refuses_gaps: false,
        }
    }

    /// Returns the value as users see it, before encoding.
    #[inline]
    pub fn value(&self, inputs: &[f64]) -> f64 {
        let value = self.origin.value(inputs);
        match self.divisor.map(|divisor| divisor.value(inputs)) {
            None => value,
            Some(_) if value == 0.0 => 0.0,
            Some(divisor) => (value / divisor).clamp(-LARGEST, LARGEST),
        }
    }

    /// Encodes a value of a feature that is not one-hot.
    #[inline]
    pub fn encoded(&self, value: f64) -> f64 {
        match self.encoding {
            Encoding::Log1p => value.max(0.0).ln_1p(),
            _ if value.is_nan() => -2.0 * LARGEST,
            _ => value.clamp(-LARGEST, LARGEST),
        }
    }

    pub fn width(&self) -> usize {
        match self.encoding {
            Encoding::OneHot(values) => values,
            Encoding::Gapped => 2 + self.codes.len(),
            _ => 1,
        }
    }

    /// If this column of the feature is a 0/1 indicator, returns the value that it indicates.
    /// Returns `None` for a column that rises with the value.
    #[inline]
    pub fn marked_by(&self, column: usize) -> Option<f64> {
        match self.encoding {
            Encoding::OneHot(_) => Some(column as f64),
            _ => self.codes.get(column.checked_sub(2)?).copied(),
        }
    }

    #[inline]
    pub fn column(&self, column: usize, value: f64) -> f64 {
        match self.marked_by(column) {
            Some(marked) => f64::from(value == marked),
            None if column == 1 && value.is_nan() => 2.0 * LARGEST,
            None => self.encoded(value),
        }
    }

    pub fn reads(&self, input: Input) -> bool {
        [self.origin.input(), self.divisor.and_then(Origin::input)].contains(&Some(input))
    }

    pub fn is_continuous(&self) -> bool {
        match self.encoding {
            Encoding::OneHot(_) => false,
            Encoding::Log1p => true,
            Encoding::Plain => self.divisor.is_some() || matches!(self.origin, Origin::Extra(_)),
            Encoding::Gapped => !self
                .origin
                .input()
                .is_some_and(|input| input.is_flag() || Origin::Builtin(input).is_level()),
        }
    }

    pub fn unit(&self) -> &'static str {
        let is_time = self.divisor.is_none() && self.origin.input().is_some_and(Input::is_time);
        let units = [
            (1.0, "s"),
            (60.0, "min"),
            (3600.0, "h"),
            (86_400.0, "d"),
            (604_800.0, "weeks"),
        ];
        units
            .into_iter()
            .find(|&(scale, _)| is_time && scale == self.origin.scale())
            .map_or("", |(_, unit)| unit)
    }

    pub fn encoding_name(&self) -> String {
        match self.encoding {
            Encoding::OneHot(_) if self.origin.is_level() => {
                "one-hot over 0, 1, 2 or more, missing".into()
            }
            Encoding::OneHot(values) => format!("one-hot over {values} values"),
            Encoding::Log1p => "log1p".into(),
            Encoding::Plain if self.origin.is_level() => "ordered: 0, 1, 2 or more, missing".into(),
            Encoding::Plain if self.is_continuous() => "number".into(),
            Encoding::Plain => "0/1".into(),
            Encoding::Gapped if self.unit().is_empty() => "as it is".into(),
            Encoding::Gapped => format!("in {}", self.unit()),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: Vec<Feature>,
    pub extras: Vec<Extra>,
}

impl Schema {
    /// Returns the ten standard features, in the order of [`Input`].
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
        let feature = |(input, encoding, direction): (Input, _, _)| {
            Feature::new(input.name(), Origin::Builtin(input), encoding, direction)
        };
        Self {
            features: features.map(feature).into(),
            extras: Vec::new(),
        }
    }

    pub fn width(&self) -> usize {
        self.features.iter().fold(0, |width: usize, feature| {
            width.saturating_add(feature.width())
        })
    }

    /// Whether every origin names an input that exists.
    pub fn is_sound(&self) -> bool {
        let exists =
            |origin: Origin| !matches!(origin, Origin::Extra(extra) if extra >= self.extras.len());
        self.features
            .iter()
            .all(|feature| exists(feature.origin) && feature.divisor.is_none_or(exists))
    }

    /// Whether the trees were imported, and so handle missing values themselves.
    pub fn is_foreign(&self) -> bool {
        self.features
            .iter()
            .any(|feature| feature.encoding == Encoding::Gapped)
    }

    /// Returns the index of the feature that each column belongs to.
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
                Encoding::Gapped => (0..feature.width())
                    .for_each(|offset| columns[at + offset] = feature.column(offset, value)),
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
            feature.range = extent(
                inputs
                    .rows()
                    .into_iter()
                    .filter_map(|row| row.to_slice())
                    .map(|row| feature.value(row)),
            );
        }
    }

    /// Returns a name for each column, such as `x = 0` or `log1p(tokens)`.
    #[cfg(feature = "python")]
    pub fn column_names(&self) -> Vec<String> {
        let names_of = |feature: &Feature| -> Vec<String> {
            let name = |column| match (feature.marked_by(column), feature.encoding) {
                (Some(value), _) => format!("{} = {}", feature.name, self.show(feature, value)),
                (None, Encoding::Log1p) => format!("log1p({})", feature.name),
                _ => feature.name.clone(),
            };
            (0..feature.width()).map(name).collect()
        };
        self.features.iter().flat_map(names_of).collect()
    }

    /// Formats a value of a feature for people to read.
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
            None if feature.origin.input().is_some_and(Input::is_flag) => {
                if value == 0.0 { "no" } else { "yes" }.into()
            }
            None if value.abs() >= 10.0 || value.fract() == 0.0 => {
                format!("{value:.0} {}", feature.unit()).trim_end().into()
            }
            None => format!("{value:.2} {}", feature.unit()).trim_end().into(),
        }
    }
}

/// Counts the rows given to a model that lay outside its training range, where its score is flat.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct RangeCount {
    pub inputs: u64,
    pub outside: u64,
    pub by_feature: std::collections::BTreeMap<String, u64>,
}

impl RangeCount {
    /// Adds the counts of `other` to these.
    pub fn absorb(&mut self, other: Self) {
        (self.inputs, self.outside) = (self.inputs + other.inputs, self.outside + other.outside);
        for (name, count) in other.by_feature {
            *self.by_feature.entry(name).or_default() += count;
        }
    }

    /// Counts one row. If `keeps_aging` is set, the score is not flat at any wait, so the wait is
    /// never outside the range.
    #[inline]
    pub fn add(&mut self, schema: &Schema, inputs: &[f64], keeps_aging: bool) {
        let mut is_outside = false;
        for feature in schema
            .features
            .iter()
            .filter(|feature| !(keeps_aging && feature.reads(Input::Waiting)))
        {
            let value = feature.value(inputs);
            let is_new_level = value.is_nan() && matches!(feature.encoding, Encoding::OneHot(_));
            if is_new_level
                || feature
                    .range
                    .is_some_and(|(least, greatest)| value < least || value > greatest)
            {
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
        let features: Vec<String> = self
            .by_feature
            .iter()
            .map(|(name, count)| format!("{name}: {count}"))
            .collect();
        match self.outside {
            0 => format!(
                "None of the {} rows that the model scored had a value outside its training range.",
                self.inputs
            ),
            outside => format!(
                "Of the {} rows that the model scored, {outside} had a value outside its training \
                 range ({}). The trees treat such a value like the nearest one that they have seen.",
                self.inputs,
                features.join(", ")
            ),
        }
    }
}
