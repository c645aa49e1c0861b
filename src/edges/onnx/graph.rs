//! A graph in the making. Every value in it is a column with a row for each job, or a constant.

use super::proto::{self, Attribute, DOUBLE, INT64, Node, Tensor};

/// The name of a value.
pub type Wire = String;

#[derive(Default)]
pub struct Graph(pub proto::Graph);

impl Graph {
    fn next_name(&self) -> Wire {
        format!("ares_{}", self.0.nodes.len() + self.0.constants.len())
    }

    pub fn constant(&mut self, tensor: Tensor) -> Wire {
        let name = self.next_name();
        self.0.constants.push(Tensor {
            name: name.clone(),
            ..tensor
        });
        name
    }

    pub fn number(&mut self, number: f64) -> Wire {
        self.constant(Tensor {
            element: DOUBLE,
            doubles: vec![number],
            ..Tensor::default()
        })
    }

    pub fn node(
        &mut self,
        domain: &str,
        operator: &str,
        inputs: &[&Wire],
        attributes: Vec<Attribute>,
    ) -> Wire {
        let (name, inputs) = (
            self.next_name(),
            inputs.iter().map(|&input| input.clone()).collect(),
        );
        let (outputs, operator, domain) = (vec![name.clone()], operator.into(), domain.into());
        self.0.nodes.push(Node {
            inputs,
            outputs,
            operator,
            attributes,
            domain,
            ..Node::default()
        });
        name
    }

    pub fn apply(&mut self, operator: &str, inputs: &[&Wire]) -> Wire {
        self.node("", operator, inputs, Vec::new())
    }

    /// An operator with a number on its right.
    pub fn with(&mut self, operator: &str, left: &Wire, right: f64) -> Wire {
        let right = self.number(right);
        self.apply(operator, &[left, &right])
    }

    pub fn cast(&mut self, value: &Wire, element: i32) -> Wire {
        self.node(
            "",
            "Cast",
            &[value],
            vec![Attribute::whole("to", element.into())],
        )
    }

    /// The sum over all jobs along axis 0, or over each job's columns along axis 1.
    pub fn sum_along(&mut self, value: &Wire, axis: i64) -> Wire {
        let axes = self.constant(Tensor {
            dims: vec![1],
            element: INT64,
            int64s: vec![axis],
            ..Tensor::default()
        });
        self.apply("ReduceSum", &[value, &axes])
    }

    /// 1 where the comparison holds, and else 0.
    pub fn indicator(&mut self, comparison: &str, left: &Wire, right: f64) -> Wire {
        let holds = self.with(comparison, left, right);
        self.cast(&holds, DOUBLE)
    }

    /// `then` where the comparison holds. None holds of NaN.
    pub fn choose(
        &mut self,
        (left, comparison, right): (&Wire, &str, f64),
        then: &Wire,
        otherwise: &Wire,
    ) -> Wire {
        let holds = self.with(comparison, left, right);
        self.apply("Where", &[&holds, then, otherwise])
    }

    /// `then` where `value` is not NaN.
    pub fn if_known(&mut self, value: &Wire, then: &Wire, otherwise: &Wire) -> Wire {
        let is_known = self.apply("Equal", &[value, value]);
        self.apply("Where", &[&is_known, then, otherwise])
    }

    /// `Min` or `Max` as Rust has them, where NaN gives way to a number.
    pub fn extreme(&mut self, operator: &str, a: &Wire, b: &Wire) -> Wire {
        let of_both = self.apply(operator, &[a, b]);
        let given_a = self.if_known(b, &of_both, a);
        self.if_known(a, &given_a, b)
    }
}
