//! The resource that a token stands for.

use crate::core::keyword::keywords;

keywords! {
    /// What one token is.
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
    /// What several tokens of this kind are called, or of no known kind.
    pub fn plural(kind: Option<Self>) -> &'static str {
        match kind {
            Some(Self::Cpus) => "CPUs",
            Some(Self::Nodes) => "nodes",
            Some(Self::Gpus) => "GPUs",
            None => "tokens",
        }
    }
}
