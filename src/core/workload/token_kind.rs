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
