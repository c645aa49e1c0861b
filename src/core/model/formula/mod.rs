//! A `Formula` is the syntax tree of a rule's score, and this module evaluates it. `parse` builds
//! the tree from text, and `bounds` computes bounds on its value.

mod bounds;
mod parse;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Min,
    Max,
    Atan2,
}

impl Operator {
    #[inline]
    fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power => a.powf(b),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Atan2 => a.atan2(b),
        }
    }
}

/// How a function's value moves as its argument rises.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Slope {
    Rising,
    Falling,
    /// The function falls up to an argument of 0, and rises from there.
    Valley,
    Other,
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    apply: fn(f64) -> f64,
    slope: Slope,
}

macro_rules! functions {
    ($($slope:ident: $($name:ident)*;)*) => {
        &[
            $($(Function { name: stringify!($name), apply: f64::$name, slope: Slope::$slope },)*)*
            Function { name: "log", apply: f64::ln, slope: Slope::Rising },
        ]
    };
}

const FUNCTIONS: &[Function] = functions! {
    Rising: floor ceil round trunc signum sqrt cbrt exp ln log2 log10 asin atan sinh tanh asinh acosh atanh;
    Falling: acos;
    Valley: abs cosh;
    Other: fract sin cos tan;
};
const NEGATE: Function = Function {
    name: "-",
    apply: std::ops::Neg::neg,
    slope: Slope::Falling,
};

#[derive(Debug, Clone)]
pub enum Node {
    Number(f64),
    /// A position among the formula's names.
    Variable(usize),
    Call(&'static Function, Box<Node>),
    Binary(Operator, Box<[Node; 2]>),
}

impl Node {
    fn value(&self, variables: &[f64]) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::Variable(at) => variables[*at],
            Self::Call(function, argument) => (function.apply)(argument.value(variables)),
            Self::Binary(operator, sides) => {
                operator.apply(sides[0].value(variables), sides[1].value(variables))
            }
        }
    }
}

#[derive(Debug, Clone)]
pub struct Formula {
    root: Node,
    /// The names of the variables, in alphabetical order.
    names: Vec<String>,
}

impl Formula {
    pub fn root(&self) -> &Node {
        &self.root
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Evaluates the formula. `variables` has one value for each of the names.
    #[inline]
    pub fn value(&self, variables: &[f64]) -> f64 {
        self.root.value(variables)
    }
}
