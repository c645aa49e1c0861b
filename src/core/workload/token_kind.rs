//! A token is one unit of capacity. `TokenKind` says which resource it stands for.

use crate::core::keyword::keywords;

keywords! {
    /// The resource that one token stands for.
    #[non_exhaustive]
    pub enum TokenKind {
        /// A CPU
        Cpus = "cpus" | "cores",
        /// A whole node
        Nodes = "nodes",
        /// A GPU
        Gpus = "gpus",
    }
}

impl TokenKind {
    /// Returns the plural noun for this kind of token, or "tokens" if the kind is unknown.
    pub fn plural(kind: Option<Self>) -> &'static str {
        match kind {
            Some(Self::Cpus) => "CPUs",
            Some(Self::Nodes) => "nodes",
            Some(Self::Gpus) => "GPUs",
            None => "tokens",
        }
    }
}
