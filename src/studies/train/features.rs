//! Builds the `Schema` of a model from the standard features and the user's changes to them:
//! dropped features, extra columns and ratios.

use serde::{Deserialize, Serialize};

use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Direction, Encoding, Extra, Feature, Origin, Schema};
use crate::core::limits;
use crate::core::message::Message;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct FeatureSettings {
    /// The features to leave out. Each entry is a name or a comma-separated list of names.
    pub drop: Vec<String>,
    /// The headers of extra columns to use as numeric features.
    pub add_numeric: Vec<String>,
    pub add_categorical: Vec<String>,
    /// Ratios of two features to add, each written like `quota/tokens`.
    pub add_ratio: Vec<String>,
}

impl FeatureSettings {
    fn dropped(&self) -> impl Iterator<Item = &str> {
        self.drop.iter().flat_map(|names| names.split(','))
    }

    /// Whether the standard feature with this name is kept. The user can drop it under any of its
    /// names.
    pub fn keeps(&self, name: &str) -> bool {
        let features = Schema::standard().features;
        !self
            .dropped()
            .any(|dropped| position(&features, dropped).is_ok_and(|at| features[at].name == name))
    }

    /// The user's extra columns. The levels of the categorical ones are still empty.
    pub fn extras(&self) -> Vec<Extra> {
        let numbers = self.add_numeric.iter().map(|column| Extra {
            column: column.clone(),
            ..Extra::default()
        });
        let categories = self.add_categorical.iter().map(|column| Extra {
            column: column.clone(),
            levels: Some(Vec::new()),
            ..Extra::default()
        });
        numbers.chain(categories).collect()
    }

    /// The schema for these `extras`. One-hot columns have no order, so a monotone model gets X and
    /// Y as ranks.
    pub fn schema(&self, extras: Vec<Extra>, monotone: bool) -> Result<Schema> {
        let mut features = Schema::standard().features;
        for feature in features
            .iter_mut()
            .filter(|feature| monotone && feature.origin.is_level())
        {
            feature.encoding = Encoding::Plain;
        }
        features.extend(extras.iter().enumerate().map(|(index, extra)| {
            let encoding = extra
                .levels
                .as_ref()
                .map_or(Encoding::Plain, |levels| Encoding::OneHot(levels.len()));
            Feature::new(
                &extra.column,
                Origin::Extra(index),
                encoding,
                Direction::Free,
            )
        }));
        for text in &self.add_ratio {
            let ratio = ratio(&features, text, monotone)?;
            if features.iter().all(|feature| feature.name != ratio.name) {
                features.push(ratio);
            }
        }
        let is_duplicate = |(at, feature): &(usize, &Feature)| {
            features[..*at]
                .iter()
                .any(|other| other.name == feature.name)
        };
        if let Some((_, duplicate)) = features.iter().enumerate().find(is_duplicate) {
            return Err(Error::Usage(format!(
                "{} is already a feature",
                quoted(&duplicate.name)
            )));
        }
        for name in self.dropped() {
            features.remove(position(&features, name)?);
        }
        let schema = Schema { features, extras };
        if !(1..=limits::MODEL_COLUMNS).contains(&schema.width()) {
            return Err(Error::Usage(format!(
                "a model takes 1 to {} columns, and these features make {}",
                limits::MODEL_COLUMNS,
                schema.width()
            )));
        }
        Ok(schema)
    }
}

fn position(features: &[Feature], name: &str) -> Result<usize> {
    let named = |name: &str| {
        features
            .iter()
            .position(|feature| feature.name.eq_ignore_ascii_case(name.trim()))
    };
    let by_header = || named(name.parse::<crate::edges::table::Field>().ok()?.name());
    named(name).or_else(by_header).ok_or_else(|| {
        Error::unknown(
            "feature",
            name,
            features.iter().map(|feature| &feature.name),
        )
    })
}

fn ratio(features: &[Feature], text: &str, monotone: bool) -> Result<Feature> {
    let (top, bottom) = text.split_once('/').ok_or_else(|| {
        Error::setting(
            format!("%s expects A/B, found {}", quoted(text)),
            &["add-ratio"],
        )
    })?;
    let (top, bottom) = (
        &features[position(features, top)?],
        &features[position(features, bottom)?],
    );
    if !top.is_continuous() || !bottom.is_continuous() {
        return Err(Error::Usage(format!(
            "both sides of the ratio {} must be numeric features",
            quoted(text)
        )));
    }
    let direction = if top.direction.sign() == -bottom.direction.sign() {
        top.direction
    } else {
        Direction::Free
    };
    if monotone
        && direction == Direction::Free
        && (top.direction != Direction::Free || bottom.direction != Direction::Free)
    {
        return Err(Error::usage(Message::after_input(
            format!(
                "the ratio {} has no one direction, so %s cannot be guaranteed with it",
                quoted(text)
            ),
            &["monotone"],
        )));
    }
    let encoding = if top.encoding == bottom.encoding {
        top.encoding
    } else {
        Encoding::Plain
    };
    let name = format!("{}/{}", top.name, bottom.name);
    Ok(Feature {
        divisor: Some(bottom.origin),
        ..Feature::new(&name, top.origin, encoding, direction)
    })
}
