//! Chooses the words that reports use for a trace's tokens and AUs, such as "GPU" and "account".

use crate::core::workload::TokenKind;
use crate::edges::table::field::folded;
use crate::edges::table::{Field, Table};

/// The words for a token and an AU. Each forms its plural with an `s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vocabulary {
    pub token: &'static str,
    pub au: &'static str,
}

impl Vocabulary {
    pub const TOKEN: &'static str = "token";

    pub fn of(table: &Table, kind: Option<TokenKind>) -> Self {
        let token = match kind {
            Some(TokenKind::Gpus) => "GPU",
            Some(TokenKind::Nodes) => "node",
            Some(TokenKind::Cpus) => "CPU",
            None => Self::TOKEN,
        };
        let header = table.header_of(Field::Au).map(folded).unwrap_or_default();
        let au = ["account", "project", "tenant", "group"]
            .into_iter()
            .find(|word| header.starts_with(word));
        Self {
            token,
            au: au.unwrap_or("team"),
        }
    }
}
