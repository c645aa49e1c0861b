//! Maps the feature names of an imported model to job fields or to extra columns, and builds the
//! model's `Schema` from them.

use std::num::NonZeroU32;

use crate::core::error::{Error, Result, quoted};
use crate::core::features::{Direction, Encoding, Extra, Feature, Input, Origin, Schema};
use crate::core::model::{Reading, VARIABLES};
use crate::core::workload::time::SECOND;
use crate::edges::table::field::{Field, folded};

/// Finds the job field that a feature name refers to. A formula variable has the unit that it has
/// in formulas. A column header has the unit that it would imply in a table.
fn origin_of(name: &str) -> Option<Origin> {
    let of_formula = VARIABLES.iter().find(|(known, _, reading)| {
        known.eq_ignore_ascii_case(name) && *reading != Reading::Important
    });
    let of_header = |input: Input| {
        let (_, unit) = Field::of(input).recognise(&folded(name))?;
        Some((
            input,
            unit.map_or(1.0, |millis| millis / SECOND as f64) as u32,
        ))
    };
    let (input, unit) = of_formula
        .map(|&(_, input, reading)| (input, if reading == Reading::Minutes { 60 } else { 1 }))
        .or_else(|| Input::ALL.into_iter().find_map(of_header))?;
    // Tables hold the remaining part of the estimate, so the model was trained on that.
    Some(Origin::Raw(
        if input == Input::Estimate {
            Input::Remaining
        } else {
            input
        },
        NonZeroU32::new(unit)?,
    ))
}

/// Builds a schema with one feature for each name. A name that is not a job field refers to an
/// extra numeric column.
pub fn raw_schema<S: AsRef<str>>(names: &[S]) -> Result<Schema> {
    let (mut schema, standard) = (Schema::default(), Schema::standard());
    for (at, name) in names.iter().map(|name| name.as_ref().trim()).enumerate() {
        if name.is_empty()
            || names[..at]
                .iter()
                .any(|earlier| earlier.as_ref().trim() == name)
        {
            let problem = format!(
                "%s must give each feature a name of its own, and number {} is {}",
                at + 1,
                quoted(name)
            );
            return Err(Error::setting(problem, &["features"]));
        }
        let origin = origin_of(name).unwrap_or_else(|| {
            schema.extras.push(Extra {
                column: name.into(),
                ..Extra::default()
            });
            Origin::Extra(schema.extras.len() - 1)
        });
        let usual = standard
            .features
            .iter()
            .find(|usual| usual.origin.input() == origin.input());
        let direction = usual.map_or(Direction::Free, |usual| usual.direction);
        schema.features.push(Feature::new(
            origin.input().map_or(name, |input| input.name()),
            origin,
            Encoding::Gapped,
            direction,
        ));
    }
    Ok(schema)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_in_minutes_and_headers_in_their_own_units() {
        let names = [
            "waiting",
            "wait_s",
            "TotalWaitingTimeInMins",
            "wall_time",
            "limit_hours",
            "priorityX",
            "memory",
        ];
        let schema = raw_schema(&names).unwrap();
        let found: Vec<String> = schema
            .features
            .iter()
            .map(|feature| format!("{} {}", feature.name, feature.unit()))
            .collect();
        assert_eq!(
            found,
            [
                "waiting min",
                "waiting s",
                "waiting min",
                "limit s",
                "limit h",
                "x ",
                "memory "
            ]
        );
        assert_eq!(schema.extras.len(), 1);
        assert!(raw_schema(&["x", "x"]).is_err());
    }
}
