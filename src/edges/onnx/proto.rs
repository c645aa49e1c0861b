//! The ONNX protobuf messages that Ares reads and writes, with only the fields that it uses. The
//! tags are those of `onnx-ml.proto`.

use prost::Message;
use prost::bytes::Bytes;

/// The codes for the element types of a tensor.
pub const FLOAT: i32 = 1;
pub const INT32: i32 = 6;
pub const INT64: i32 = 7;
pub const BOOL: i32 = 9;
pub const DOUBLE: i32 = 11;

#[derive(Clone, PartialEq, Message)]
pub struct File {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(string, tag = "6")]
    pub doc: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = "14")]
    pub metadata: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Opset {
    #[prost(string, optional, tag = "1")]
    pub domain: Option<String>,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub constants: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<Port>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<Port>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(bytes = "bytes", tag = "4")]
    pub text: Bytes,
    #[prost(message, optional, tag = "5")]
    pub tensor: Option<Tensor>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub texts: Vec<Bytes>,
    #[prost(int32, tag = "20")]
    pub kind: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub element: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32s: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64s: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
}

/// An input or an output of the graph.
#[derive(Clone, PartialEq, Message)]
pub struct Port {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub kind: Option<PortKind>,
    #[prost(string, tag = "3")]
    pub doc: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct PortKind {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorKind>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorKind {
    #[prost(int32, tag = "1")]
    pub element: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dims: Vec<Dim>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    #[prost(int64, optional, tag = "1")]
    pub size: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
}

impl Attribute {
    pub fn whole(name: &str, int: i64) -> Self {
        Self {
            name: name.into(),
            int: Some(int),
            kind: 2,
            ..Self::default()
        }
    }

    pub fn ints(name: &str, ints: Vec<i64>) -> Self {
        Self {
            name: name.into(),
            ints,
            kind: 7,
            ..Self::default()
        }
    }

    pub fn texts(name: &str, texts: Vec<Bytes>) -> Self {
        Self {
            name: name.into(),
            texts,
            kind: 8,
            ..Self::default()
        }
    }

    pub fn doubles(name: &str, doubles: Vec<f64>) -> Self {
        let tensor = Tensor {
            dims: vec![doubles.len() as i64],
            element: DOUBLE,
            doubles,
            ..Tensor::default()
        };
        Self {
            name: name.into(),
            tensor: Some(tensor),
            kind: 4,
            ..Self::default()
        }
    }
}

impl Node {
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes
            .iter()
            .find(|attribute| attribute.name == name)
    }

    pub fn ints(&self, name: &str) -> &[i64] {
        self.attribute(name)
            .map_or(&[], |attribute| &attribute.ints)
    }

    /// Returns the numbers of an attribute. They may be stored as single-precision floats, or as a
    /// tensor under the name with `_as_tensor` appended.
    pub fn numbers(&self, name: &str) -> Vec<f64> {
        let singles = self
            .attribute(name)
            .into_iter()
            .flat_map(|attribute| &attribute.floats)
            .map(|&number| number.into());
        let tensor = self
            .attribute(&format!("{name}_as_tensor"))
            .and_then(|attribute| attribute.tensor.as_ref());
        singles
            .chain(tensor.into_iter().flat_map(Tensor::numbers))
            .collect()
    }
}

impl Tensor {
    pub fn numbers(&self) -> Vec<f64> {
        fn each<const N: usize>(raw: &[u8], number: fn([u8; N]) -> f64) -> Vec<f64> {
            raw.as_chunks().0.iter().copied().map(number).collect()
        }
        let mut numbers = match self.element {
            FLOAT => each(&self.raw, |bytes| f32::from_le_bytes(bytes).into()),
            DOUBLE => each(&self.raw, f64::from_le_bytes),
            INT32 => each(&self.raw, |bytes| i32::from_le_bytes(bytes).into()),
            INT64 => each(&self.raw, |bytes| i64::from_le_bytes(bytes) as f64),
            _ => Vec::new(),
        };
        numbers.extend(self.floats.iter().map(|&number| f64::from(number)));
        numbers.extend(self.int32s.iter().map(|&number| f64::from(number)));
        numbers.extend(
            self.int64s
                .iter()
                .map(|&number| number as f64)
                .chain(self.doubles.iter().copied()),
        );
        numbers
    }
}

impl Port {
    /// A port that holds doubles of shape [N, 1].
    pub fn column(name: &str, doc: &str) -> Self {
        let dims = vec![
            Dim {
                size: None,
                name: Some("N".into()),
            },
            Dim {
                size: Some(1),
                name: None,
            },
        ];
        let tensor = TensorKind {
            element: DOUBLE,
            shape: Some(Shape { dims }),
        };
        Self {
            name: name.into(),
            kind: Some(PortKind {
                tensor: Some(tensor),
            }),
            doc: doc.into(),
        }
    }
}
