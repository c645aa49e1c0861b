//! Writes a formula as an ONNX graph, for `export`. It uses only operators that onnxruntime
//! implements, and casts to single precision for those that do not support doubles.

use std::f64::consts::PI;

use super::fields::Fields;
use super::graph::{Graph, Wire};
use super::proto::{DOUBLE, FLOAT};
use crate::core::error::{Error, Result};
use crate::core::model::formula::{Node, Operator};
use crate::core::model::{Rule, Variable};

pub fn write(rule: &Rule, fields: &mut Fields) -> Result<Wire> {
    let (formula, variables) = rule.syntax();
    let value = |variable: &Variable| match *variable {
        Variable::Constant(number) => fields.graph.number(number),
        Variable::Input(position, reading) => fields.read(position, reading),
    };
    let variables: Vec<Wire> = variables.iter().map(value).collect();
    fields.graph.syntax(formula.root(), &variables)
}

impl Graph {
    pub fn syntax(&mut self, node: &Node, variables: &[Wire]) -> Result<Wire> {
        Ok(match node {
            Node::Number(number) => self.number(*number),
            Node::Variable(at) => variables[*at].clone(),
            Node::Call(function, argument) => {
                let argument = self.syntax(argument, variables)?;
                self.call(function.name, &argument)?
            }
            Node::Binary(operator, sides) => {
                let (a, b) = (
                    &self.syntax(&sides[0], variables)?,
                    &self.syntax(&sides[1], variables)?,
                );
                match operator {
                    Operator::Add => self.apply("Add", &[a, b]),
                    Operator::Subtract => self.apply("Sub", &[a, b]),
                    Operator::Multiply => self.apply("Mul", &[a, b]),
                    Operator::Divide => self.apply("Div", &[a, b]),
                    Operator::Power => self.apply("Pow", &[a, b]),
                    Operator::Min => self.extreme("Min", a, b),
                    Operator::Max => self.extreme("Max", a, b),
                    Operator::Atan2 => self.angle(a, b),
                }
            }
        })
    }

    fn call(&mut self, function: &str, x: &Wire) -> Result<Wire> {
        Ok(match function {
            "-" => self.apply("Neg", &[x]),
            "ln" | "log" => self.apply("Log", &[x]),
            "abs" | "ceil" | "cos" | "exp" | "floor" | "sin" | "sqrt" | "tanh" => {
                self.apply(&(function[..1].to_uppercase() + &function[1..]), &[x])
            }
            "log2" => self.logarithm(x, 2.0),
            "log10" => self.logarithm(x, 10.0),
            "asin" | "acos" | "atan" => {
                let single = self.cast(x, FLOAT);
                let angle = self.apply(&format!("A{}", &function[1..]), &[&single]);
                self.cast(&angle, DOUBLE)
            }
            "signum" => {
                // The reciprocal distinguishes 0 from -0.
                let (one, minus_one) = (self.number(1.0), self.number(-1.0));
                let reciprocal = self.apply("Div", &[&one, x]);
                let side = self.apply("Add", &[x, &reciprocal]);
                let sign = self.choose((&side, "Less", 0.0), &minus_one, &one);
                self.if_known(x, &sign, x)
            }
            "cbrt" => {
                let (size, sign) = (self.apply("Abs", &[x]), self.call("signum", x)?);
                let root = self.with("Pow", &size, 1.0 / 3.0);
                let root =
                    self.whole_if_exact(&root, &size, |graph, whole| graph.with("Pow", whole, 3.0));
                self.apply("Mul", &[&sign, &root])
            }
            _ => {
                let definition = DEFINITIONS.iter().find(|(name, _)| *name == function);
                let definition = definition.and_then(|(_, formula)| Rule::of_formula(formula).ok());
                let unknown =
                    || Error::Unsuitable(format!("the function `{function}` cannot be exported"));
                let rule = definition.ok_or_else(unknown)?;
                let (formula, _) = rule.syntax();
                self.syntax(formula.root(), std::slice::from_ref(x))?
            }
        })
    }

    fn logarithm(&mut self, x: &Wire, base: f64) -> Wire {
        let (natural, base_constant) = (self.apply("Log", &[x]), self.number(base));
        let logarithm = self.with("Div", &natural, base.ln());
        self.whole_if_exact(&logarithm, x, |graph, whole| {
            graph.apply("Pow", &[&base_constant, whole])
        })
    }

    /// Rounds `value` to a whole number if the `inverse` of that number is exactly `x`, so that
    /// `floor(log10(1000))` is 3.
    fn whole_if_exact(
        &mut self,
        value: &Wire,
        x: &Wire,
        inverse: impl Fn(&mut Self, &Wire) -> Wire,
    ) -> Wire {
        let whole = self.apply("Round", &[value]);
        let undone = inverse(self, &whole);
        let is_exact = self.apply("Equal", &[&undone, x]);
        self.apply("Where", &[&is_exact, &whole, value])
    }

    /// Computes `atan2(y, x)`.
    fn angle(&mut self, y: &Wire, x: &Wire) -> Wire {
        let slope = self.apply("Div", &[y, x]);
        let slope = self.choose((y, "Equal", 0.0), y, &slope);
        let single = self.cast(&slope, FLOAT);
        let angle = self.apply("Atan", &[&single]);
        let angle = self.cast(&angle, DOUBLE);
        let (below, above) = (self.with("Sub", &angle, PI), self.with("Add", &angle, PI));
        let turned = self.choose((y, "Less", 0.0), &below, &above);
        self.choose((x, "Less", 0.0), &turned, &angle)
    }
}

/// The functions that are defined in terms of other functions.
const DEFINITIONS: [(&str, &str); 9] = [
    ("trunc", "signum(x) * floor(abs(x))"),
    ("round", "signum(x) * floor(abs(x) + 0.5)"),
    ("fract", "x - trunc(x)"),
    ("tan", "sin(x) / cos(x)"),
    ("sinh", "(exp(x) - exp(-x)) / 2"),
    ("cosh", "(exp(x) + exp(-x)) / 2"),
    ("asinh", "signum(x) * ln(abs(x) + sqrt(x * x + 1))"),
    ("acosh", "ln(x + sqrt(x * x - 1))"),
    ("atanh", "ln((1 + x) / (1 - x)) / 2"),
];
