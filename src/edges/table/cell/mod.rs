//! The meaning of one cell's text. Where that depends on the rest of the file, both readings are
//! returned.

pub mod date;
pub mod duration;
pub mod number;

/// A value, or the two values that a spelling could stand for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reading<T, Style> {
    /// The spelling shows nothing of the file's style.
    Plain(T),
    /// The spelling is only valid in this style.
    Styled(T, Style),
    /// The value in the first style of the pair, and in the second.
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

/// Whether a cell that should hold a name holds none. `nan`, `None` and `NA` are names that people
/// and teams have.
#[inline]
pub fn is_no_name(text: &str) -> bool {
    is_missing(text)
        && (matches!(text, "NULL" | "NaN")
            || !text.bytes().all(|byte| byte.is_ascii_alphabetic())
            || text.is_empty())
}

/// The id in `12.0`, as a data frame writes the ids of a column that has a gap.
#[inline]
pub fn id_in_float(text: &str) -> Option<&str> {
    text.strip_suffix('0')?
        .strip_suffix(['.', ','])
        .filter(|id| number::whole(id).is_some())
}

/// Whether Slurm has cut this cell to its column's width.
#[inline]
pub fn is_cut(text: &str) -> bool {
    text.ends_with('+')
}

pub fn is_slurm_state(text: &str) -> bool {
    /// How the names of Slurm's job states begin.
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

/// Whether a spreadsheet would run this text as a formula, once the apostrophes before it are gone.
pub fn looks_like_formula(text: &str) -> bool {
    text.trim_start_matches('\'')
        .trim_start_matches(' ')
        .starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

/// Removes the apostrophe that our own exports put before text that looks like a formula.
#[inline]
pub fn unescape_formula(text: &str) -> &str {
    text.strip_prefix('\'')
        .filter(|rest| looks_like_formula(rest))
        .map_or(text, str::trim_start)
}
