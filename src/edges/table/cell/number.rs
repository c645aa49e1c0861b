//! Parses numbers with a decimal point or a decimal comma, and with or without thousands
//! separators.

use super::Reading;
use crate::core::keyword::keywords;

keywords! {
    /// The decimal mark.
    pub enum Decimal {
        /// A point, as in 1.5
        Point = "point" | "." | "dot",
        /// A comma, as in 1,5
        Comma = "comma" | ",",
    }
}

const GROUP_SPACES: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// Parses a whole number of at most 18 digits. This is the common case, so it avoids floating-point
/// parsing.
#[inline]
pub fn whole(text: &str) -> Option<i64> {
    let (sign, digits) = match text.as_bytes() {
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if digits.is_empty() || digits.len() > 18 {
        return None;
    }
    let mut value = 0;
    for digit in digits {
        value = value * 10 + i64::from(digit.checked_sub(b'0').filter(|digit| *digit < 10)?);
    }
    Some(sign * value)
}

/// Reads a finite number. `Either` holds its value with a decimal point, then with a decimal comma.
pub fn read(text: &str) -> Option<Reading<f64, Decimal>> {
    if let Some(value) = whole(text) {
        return Some(Reading::Plain(value as f64));
    }
    let plain = text.parse::<f64>().ok().filter(|value| value.is_finite());
    match (plain, text.find('.')) {
        (Some(value), None) => return Some(Reading::Plain(value)),
        (Some(value), Some(point)) if text.len() - point != 4 => {
            return Some(Reading::Styled(value, Decimal::Point));
        }
        _ => {}
    }
    match (with_mark(text, '.', ','), with_mark(text, ',', '.')) {
        (Some(point), Some(comma)) if point == comma && !text.contains(['.', ',']) => {
            Some(Reading::Plain(point))
        }
        (Some(point), Some(comma)) => Some(Reading::Either(point, comma)),
        (Some(point), None) => Some(Reading::Styled(point, Decimal::Point)),
        (None, Some(comma)) => Some(Reading::Styled(comma, Decimal::Comma)),
        (None, None) => None,
    }
}

/// Parses a number that uses `mark` as its decimal mark and `separator` between thousands.
fn with_mark(text: &str, mark: char, separator: char) -> Option<f64> {
    let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
        Some(rest) => (-1.0, rest),
        None => (1.0, text.strip_prefix('+').unwrap_or(text)),
    };
    let (integer, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
    if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == mark) {
        return None;
    }
    let groups: Vec<&str> = integer
        .split(|c| c == separator || GROUP_SPACES.contains(&c))
        .collect();
    if let [first, middle @ .., last] = groups.as_slice() {
        // Indian notation has inner groups of two digits, as in 1,23,456.
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && last.len() == 3
            && (middle.iter().all(|group| group.len() == 3)
                || separator == ',' && middle.iter().all(|group| group.len() == 2));
        if !is_grouped {
            return None;
        }
    }
    let digits = groups.concat();
    let joined = if fraction.is_empty() {
        digits
    } else {
        format!("{digits}.{fraction}")
    };
    joined
        .parse::<f64>()
        .ok()
        .filter(|value| value.is_finite())
        .map(|value| sign * value)
}

#[cfg(test)]
mod tests {
    use super::Decimal::{Comma, Point};
    use super::Reading::{Either, Plain, Styled};
    use super::*;

    #[test]
    fn each_spelling_has_its_value_and_shows_its_style() {
        let cases = [
            ("-12", Plain(-12.0)),
            ("1e3", Plain(1000.0)),
            ("1 234", Plain(1234.0)),
            ("1.5", Styled(1.5, Point)),
            ("0.125", Styled(0.125, Point)),
            ("1234.567", Styled(1234.567, Point)),
            ("1,234.5", Styled(1234.5, Point)),
            ("1,234,567", Styled(1_234_567.0, Point)),
            ("1,5", Styled(1.5, Comma)),
            ("1,5E-03", Styled(0.0015, Comma)),
            ("1.234,5", Styled(1234.5, Comma)),
            ("1\u{a0}234,5", Styled(1234.5, Comma)),
            ("1,234", Either(1234.0, 1.234)),
            ("1.234", Either(1.234, 1234.0)),
        ];
        for (text, expected) in cases {
            assert_eq!(read(text), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in [
            "", "-", "inf", "NaN", "1e999", "1,2,3", "12 34", "--1", "1.2.3", "ten", ".",
        ] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
