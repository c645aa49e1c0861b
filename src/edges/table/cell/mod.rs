//! Interprets the text of a single cell, without looking at the rest of the file. The submodules
//! parse dates, durations and numbers. If a text is ambiguous, they return both readings, and the
//! table's `style` module chooses one.

pub mod date;
pub mod duration;
pub mod number;

/// The result of parsing a cell whose meaning may depend on the file's style, such as its decimal
/// mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading<T, Style> {
    /// The text has this value in either style.
    Plain(T),
    /// The text is valid only in this style, so it is evidence of the file's style.
    Styled(T, Style),
    /// The text is ambiguous. These are its values in the first style and in the second.
    Either(T, T),
}

#[inline]
pub fn is_missing(text: &str) -> bool {
    const SPELLINGS: [&str; 13] = [
        "null", "nan", "n/a", "na", "#n/a", "none", "nil", "<na>", "nat", "(null)", "\\n", "-", "—",
    ];
    match text.as_bytes().first() {
        None => true,
        Some(b'0'..=b'9') => false,
        Some(_) => {
            text.len() <= 6
                && SPELLINGS
                    .iter()
                    .any(|spelling| text.eq_ignore_ascii_case(spelling))
        }
    }
}

/// Whether a cell in a column of names is missing. This is stricter than `is_missing`, because
/// `nan`, `None` and `NA` can be real names of people and teams.
#[inline]
pub fn is_no_name(text: &str) -> bool {
    is_missing(text)
        && (matches!(text, "NULL" | "NaN")
            || !text.bytes().all(|byte| byte.is_ascii_alphabetic())
            || text.is_empty())
}

/// Returns `12` for `12.0`. A data frame writes ids that way if their column has a missing value.
#[inline]
pub fn id_in_float(text: &str) -> Option<&str> {
    text.strip_suffix('0')?
        .strip_suffix(['.', ','])
        .filter(|id| number::whole(id).is_some())
}

/// Whether Slurm truncated this cell to the width of its column.
#[inline]
pub fn is_cut(text: &str) -> bool {
    text.ends_with('+')
}

pub fn is_slurm_state(text: &str) -> bool {
    /// Prefixes of the names of Slurm's job states.
    const STATES: [&str; 16] = [
        "BOOT_FAIL",
        "CANCELLED",
        "COMPLET",
        "CONFIGURING",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_ME",
        "PENDING",
        "PREEMPTED",
        "REQUEUE",
        "RESIZING",
        "REVOKED",
        "RUNNING",
        "SUSPENDED",
        "TIMEOUT",
    ];
    STATES.iter().any(|known| text.starts_with(known))
}

pub fn boolean(text: &str) -> Option<bool> {
    const TRUE: [&str; 13] = [
        "1",
        "true",
        "yes",
        "y",
        "t",
        "on",
        "1.0",
        "1,0",
        "wahr",
        "vrai",
        "verdadero",
        "ja",
        "oui",
    ];
    const FALSE: [&str; 13] = [
        "0", "false", "no", "n", "f", "off", "0.0", "0,0", "falsch", "faux", "falso", "nein", "non",
    ];
    let among = |spellings: &[&str]| {
        spellings
            .iter()
            .any(|spelling| text.eq_ignore_ascii_case(spelling))
    };
    match text {
        "1" => Some(true),
        "0" => Some(false),
        _ if among(&TRUE) => Some(true),
        _ if among(&FALSE) => Some(false),
        _ => match number::read(text)? {
            Reading::Plain(value) | Reading::Styled(value, _) | Reading::Either(value, _)
                if value == 0.0 || value == 1.0 =>
            {
                Some(value == 1.0)
            }
            Reading::Either(_, 1.0) => Some(true),
            _ => None,
        },
    }
}

/// Whether a spreadsheet would evaluate this text as a formula, ignoring any leading apostrophes.
pub fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .trim_start_matches(' ')
        .starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

/// Removes the apostrophe that Ares's exports put before text that looks like a formula.
#[inline]
pub fn unescape_formula(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .map_or(text, str::trim_start)
}
