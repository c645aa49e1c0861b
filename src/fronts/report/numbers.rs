//! Formats numbers, counts, shares and relative changes for people to read.

use super::{Cell, Tone};

/// Formats a value with about three significant digits and thousands separators. A missing or
/// non-finite value becomes a dash.
pub fn figure(value: impl Into<Option<f64>>) -> String {
    match value.into().filter(|value| value.is_finite()) {
        None => "-".into(),
        Some(value) if value.abs() >= 1e15 => format!("{value:.2e}"),
        Some(value) if value.abs() >= 999.5 || value.fract() == 0.0 => {
            grouped(value.round() as i64)
        }
        Some(value) if value.abs() >= 9.995 => format!("{value:.1}"),
        Some(value) if value.abs() >= 0.1 => format!("{value:.2}"),
        Some(value) => format!("{value:.3}"),
    }
}

pub fn count(count: usize) -> String {
    grouped(count as i64)
}

/// Formats a count with its noun, as in "1 node" and "2 nodes".
pub fn counted(number: usize, thing: &str) -> String {
    format!(
        "{} {thing}{}",
        count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// Picks the words that agree with a count, such as "is" or "are".
pub fn agreeing(number: usize, singular: &'static str, plural: &'static str) -> &'static str {
    if number == 1 { singular } else { plural }
}

fn grouped(whole: i64) -> String {
    let digits = whole.unsigned_abs().to_string();
    let groups: Vec<_> = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect();
    format!("{}{}", if whole < 0 { "-" } else { "" }, groups.join(","))
}

pub fn percent(share: impl Into<Option<f64>>) -> String {
    share
        .into()
        .map_or("-".into(), |share| format!("{:.1}%", share * 100.0))
}

/// Formats a share as a percentage without decimals, for use in a sentence.
pub fn whole_percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Formats a relative change, such as `-14%`. A rise of 100% or more becomes a factor, such as
/// `x2.5`.
pub fn signed(change: f64) -> String {
    match change {
        _ if change.is_infinite() => "from 0".into(),
        _ if change >= 1.0 => format!("x{:.1}", change + 1.0),
        _ if change.abs() < 0.005 => "0%".into(),
        _ => format!("{:+.0}%", change * 100.0),
    }
}

/// Makes a cell that shows a value with its relative change. The change gets a colour and the word
/// "better" or "worse" only if `is_better` is given.
pub fn compared(text: String, change: Option<f64>, is_better: Option<bool>) -> Cell {
    let Some(change) = change.filter(|change| change.abs() >= 0.005) else {
        return text.into();
    };
    let (tone, word) = match is_better {
        None => (Tone::Plain, ""),
        Some(true) => (Tone::Better, ", better"),
        Some(false) => (Tone::Worse, ", worse"),
    };
    Cell {
        text,
        remark: format!("{}{word}", signed(change)),
        tone,
    }
}

/// Joins items as in a sentence: "a, b and c".
pub fn enumerated(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}
