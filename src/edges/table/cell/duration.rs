//! Parses durations that are written in clock form, such as `1-02:03:04`, or with units, such as
//! `90s`.

use crate::core::workload::time::{DAY, HOUR, MINUTE, SECOND, parse_with_units};

/// A duration that is not a bare number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Written {
    Millis(f64),
    /// A form such as `12:30`, which may be minutes and seconds or hours and minutes. The value is
    /// in the unit of the second part.
    TwoParts(f64),
    Unlimited,
}

pub fn read(text: &str) -> Option<Written> {
    const UNLIMITED: [&str; 7] = [
        "unlimited",
        "partition_limit",
        "partition+",
        "infinite",
        "inf",
        "not_set",
        "invalid",
    ];
    if UNLIMITED.iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(Written::Unlimited);
    }
    // Slurm writes `2-03:04:05`, pandas `2 days 03:04:05`, .NET `2.03:04:05`.
    let dotted = || {
        text.split_once('.')
            .filter(|(days, clock)| !days.contains(':') && clock.matches(':').count() == 2)
    };
    let (days, clock) = match ["-", " days, ", " day, ", " days ", " day "]
        .iter()
        .find_map(|mark| text.split_once(mark))
        .or_else(dotted)
    {
        Some((days, clock)) => (Some(f64::from(days.parse::<u32>().ok()?)), clock),
        None => (None, text),
    };
    if days.is_none() && !clock.contains(':') {
        return parse_with_units(text).map(Written::Millis);
    }
    let part = |text: &str| {
        text.replace(',', ".")
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite() && *value >= 0.0)
    };
    let parts = clock.split(':').map(part).collect::<Option<Vec<f64>>>()?;
    match (days, parts.as_slice()) {
        (_, [larger @ .., _]) if larger.iter().any(|part| part.fract() != 0.0) => None,
        (None, &[first, second]) => Some(Written::TwoParts(first * 60.0 + second)),
        (_, parts) if parts.len() <= 3 => {
            let clock: f64 = parts
                .iter()
                .zip([HOUR, MINUTE, SECOND])
                .map(|(part, unit)| part * unit as f64)
                .sum();
            Some(Written::Millis(days.unwrap_or(0.0) * DAY as f64 + clock))
        }
        _ => None,
    }
}

/// Parses one of Slurm's forms into milliseconds: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
pub fn slurm(text: &str) -> Option<f64> {
    if let Ok(minutes) = text.parse::<u32>() {
        return Some(f64::from(minutes) * MINUTE as f64);
    }
    match read(text)? {
        Written::Millis(millis) => Some(millis),
        Written::TwoParts(seconds) => Some(seconds * SECOND as f64),
        Written::Unlimited => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurm_durations_have_their_documented_values() {
        let cases = [
            ("30", 1800),
            ("30:00", 1800),
            ("1:30:00", 5400),
            ("2-12", 216_000),
            ("1-02:03", 93_780),
            ("1-00:00:00", 86_400),
        ];
        for (text, seconds) in cases {
            assert_eq!(slurm(text), Some(f64::from(seconds) * 1000.0), "{text}");
        }
        assert_eq!(read("Partition_Limit"), Some(Written::Unlimited));
        assert_eq!(read("1 days 00:00:01"), Some(Written::Millis(86_401_000.0)));
        assert_eq!(read("1.03:46:40.5"), Some(Written::Millis(100_000_500.0)));
        assert_eq!(read("1.03:46"), None);
    }
}
