//! This module uses interval arithmetic to bound a formula's value, given bounds on its variables.
//! The queue uses such bounds to skip whole groups of jobs without scoring them.

use super::{Formula, Node, Operator, Slope};
use crate::core::stats::Interval;

type Bounds = Interval<f64>;

impl Formula {
    /// Returns `None` if the value could be infinite or NaN, or if one of the formula's functions
    /// cannot be bounded.
    pub fn bounds(&self, variable: impl Fn(usize) -> Bounds) -> Option<Bounds> {
        self.root.bounds(&variable)
    }
}

fn spanning(values: impl IntoIterator<Item = f64>) -> Option<Bounds> {
    let mut points = values
        .into_iter()
        .map(|value| value.is_finite().then(|| Interval::point(value)));
    let first = points.next()??;
    points.try_fold(first, |bounds, point| Some(bounds.join(point?)))
}

/// Widens the bounds slightly. The maths library may be off by one unit in the last place, so its
/// functions are not exactly monotonic. Whole numbers, such as the results of `floor`, are exact
/// and are not widened, because ties between them are common.
fn widened(bounds: Bounds) -> Bounds {
    let margin = |value: f64| {
        if value.fract() == 0.0 {
            0.0
        } else {
            value.abs() * 4.0 * f64::EPSILON
        }
    };
    Interval {
        least: bounds.least - margin(bounds.least),
        most: bounds.most + margin(bounds.most),
    }
}

fn is_point(bounds: Bounds) -> bool {
    bounds.least == bounds.most
}

fn holds_zero(bounds: Bounds) -> bool {
    bounds.least <= 0.0 && bounds.most >= 0.0
}

impl Node {
    fn bounds(&self, variable: &impl Fn(usize) -> Bounds) -> Option<Bounds> {
        match self {
            Self::Number(number) => Some(Interval::point(*number)),
            Self::Variable(at) => spanning([variable(*at).least, variable(*at).most]),
            Self::Call(function, argument) => {
                let argument = argument.bounds(variable)?;
                let turning_point = match function.slope {
                    _ if is_point(argument) => return spanning([(function.apply)(argument.least)]),
                    Slope::Other => return None,
                    Slope::Valley if holds_zero(argument) => 0.0,
                    _ => argument.least,
                };
                spanning([argument.least, argument.most, turning_point].map(function.apply))
                    .map(widened)
            }
            Self::Binary(operator, sides) => {
                let (a, b) = (sides[0].bounds(variable)?, sides[1].bounds(variable)?);
                // These operators are monotonic in each operand while the other is fixed, so their
                // extremes lie at the corners.
                let corners = [
                    (a.least, b.least),
                    (a.least, b.most),
                    (a.most, b.least),
                    (a.most, b.most),
                ];
                let corners = || spanning(corners.map(|(a, b)| operator.apply(a, b)));
                match operator {
                    _ if is_point(a) && is_point(b) => spanning([operator.apply(a.least, b.least)]),
                    Operator::Divide if holds_zero(b) => None,
                    Operator::Power if a.least > 0.0 || (a.least == 0.0 && b.least > 0.0) => {
                        corners().map(widened)
                    }
                    Operator::Power | Operator::Atan2 => None,
                    _ => corners(),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn formulas() -> impl Strategy<Value = String> {
        "a|b|0|1|2\\.5".prop_recursive(4, 16, 2, |inner| {
            prop_oneof![
                (inner.clone(), "[-+*/^]", inner.clone())
                    .prop_map(|(a, operator, b)| format!("({a}){operator}({b})")),
                ("min|max", inner.clone(), inner.clone())
                    .prop_map(|(name, a, b)| format!("{name}({a}, {b})")),
                ("-|abs|ln|floor|sqrt|cos|acos|cosh|tanh", inner)
                    .prop_map(|(name, a)| format!("{name}({a})")),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(3000))]

        #[test]
        fn every_value_lies_within_the_bounds(text in formulas(), values: [[i8; 3]; 2]) {
            let values = values.map(|mut three| {
                three.sort_unstable();
                three.map(|value| f64::from(value / 8) / 4.0)
            });
            let formula = Formula::parse(&text).unwrap();
            if let Some(bounds) = formula.bounds(|at| Interval { least: values[at][0], most: values[at][2] }) {
                let value = formula.value(&values.map(|three| three[1]));
                prop_assert!(bounds.least <= value && value <= bounds.most, "{value} is not in {bounds:?}");
            }
        }
    }
}
