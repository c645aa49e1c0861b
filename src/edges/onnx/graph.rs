//! Builds the ONNX graph of an export, one operator at a time. Every value in the graph is either a
//! constant or a column with one row per job.

use super::proto::{self, Attribute, DOUBLE, INT64, Node, Tensor};

/// The name of a value in the graph.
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

    /// Applies a binary operator whose right operand is a constant.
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

    /// Sums over all jobs if `axis` is 0, or over each job's columns if it is 1.
    pub fn sum_along(&mut self, value: &Wire, axis: i64) -> Wire {
        let axes = self.constant(Tensor {
            dims: vec![1],
            element: INT64,
            int64s: vec![axis],
            ..Tensor::default()
        });
        self.apply("ReduceSum", &[value, &axes])
    }

    /// Gives 1 where the comparison holds, and 0 elsewhere.
    pub fn indicator(&mut self, comparison: &str, left: &Wire, right: f64) -> Wire {
        let holds = self.with(comparison, left, right);
        self.cast(&holds, DOUBLE)
    }

    /// Gives `then` where the comparison holds, and `otherwise` elsewhere. No comparison holds for
    /// NaN.
    pub fn choose(
        &mut self,
        (left, comparison, right): (&Wire, &str, f64),
        then: &Wire,
        otherwise: &Wire,
    ) -> Wire {
        let holds = self.with(comparison, left, right);
        self.apply("Where", &[&holds, then, otherwise])
    }

    /// Gives `then` where `value` is not NaN, and `otherwise` where it is.
    pub fn if_known(&mut self, value: &Wire, then: &Wire, otherwise: &Wire) -> Wire {
        let is_known = self.apply("Equal", &[value, value]);
        self.apply("Where", &[&is_known, then, otherwise])
    }

    /// Applies `Min` or `Max` with Rust's semantics: if one operand is NaN, the result is the
    /// other.
    pub fn extreme(&mut self, operator: &str, a: &Wire, b: &Wire) -> Wire {
        let of_both = self.apply(operator, &[a, b]);
        let given_a = self.if_known(b, &of_both, a);
        self.if_known(a, &given_a, b)
    }
}
