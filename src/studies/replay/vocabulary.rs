//! The trace's own words for its capacity and its owners.

use crate::edges::input::field::folded;
use crate::edges::input::settings::{Format, TokenKind};
use crate::edges::input::{Field, Table};

/// Each takes an `s` in the plural.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vocabulary {
    pub token: &'static str,
    pub au: &'static str,
}

impl Vocabulary {
    pub const TOKEN: &'static str = "token";

    pub fn of(table: &Table, token_field: Field, kind: Option<TokenKind>) -> Self {
        let token = match (kind, token_field) {
            (Some(TokenKind::Gpus), _) | (None, Field::Gpus) => "GPU",
            (Some(TokenKind::Nodes), _) | (None, Field::Nodes) => "node",
            (None, Field::Tokens) if table.format() != Format::Swf => Self::TOKEN,
            _ => "CPU",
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
