//! Changes some values in a `slurm.conf`, and keeps every other byte as it was, including comments
//! and line endings.

use std::ops::Range;

use super::passes::is_parameter;
use super::syntax::Parsed;
use crate::core::error::Result;
use crate::core::limits;
use crate::edges::table::Source;

pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// A unified diff from the old file.
    pub diff: String,
    /// The keys that an included file sets, and that a line at the end now overrides.
    pub overridden: Vec<String>,
}

/// Applies `changes`. Each is a top-level key or a scheduler parameter, with its new value.
pub fn rewrite(source: &Source, changes: &[(&str, String)], new_name: &str) -> Result<Rewritten> {
    let old = source.bytes(limits::SETTINGS_BYTES)?;
    let (mut bytes, mut overridden) = (old.clone(), Vec::new());
    for (key, value) in changes {
        let parsed = Parsed::of(&Source::from_bytes(source.name(), &bytes))?;
        let top_key = if is_parameter(key) {
            "SchedulerParameters"
        } else {
            key
        };
        let current = parsed.get(top_key);
        let line = current
            .filter(|current| *current.file == *source.name())
            .map(|current| current.line);
        let place = |name: &str| value_of(&bytes, line?, name);
        let (range, text) = match (place(key), place(top_key)) {
            (Some(existing), _) => (existing, value.clone()),
            (None, Some(first)) if first.is_empty() => (first, format!("{key}={value}")),
            (None, Some(first)) => (first.start..first.start, format!("{key}={value},")),
            (None, None) => {
                overridden.extend(current.map(|_| top_key.to_owned()));
                // The new line replaces any earlier list of parameters, so it must repeat the other
                // parameters.
                let prefix = format!("{key}=");
                let mut items = current
                    .filter(|current| top_key != *key && !current.is_off())
                    .map(|current| current.words())
                    .unwrap_or_default();
                items.retain(|item| !item.starts_with(&prefix));
                items.push(if top_key == *key {
                    value.clone()
                } else {
                    prefix + value
                });
                let end = if bytes.contains(&b'\r') { "\r\n" } else { "\n" };
                let gap = if bytes.ends_with(b"\n") { "" } else { end };
                (
                    bytes.len()..bytes.len(),
                    format!("{gap}{top_key}={}{end}", items.join(",")),
                )
            }
        };
        bytes.splice(range, text.into_bytes());
    }
    Ok(Rewritten {
        diff: diff([(source.name(), &old), (new_name, &bytes)]),
        bytes,
        overridden,
    })
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// Returns the byte range of the last value of `key` on line `number` and its continuation lines.
/// If the value is a list, the range covers its first item.
fn value_of(bytes: &[u8], number: u64, key: &str) -> Option<Range<usize>> {
    let mut offset: usize = lines(bytes)
        .take(number as usize - 1)
        .map(<[u8]>::len)
        .sum();
    let mut found = None;
    for line in lines(&bytes[offset..]) {
        let code = line
            .split(|&byte| byte == b'#')
            .next()?
            .trim_ascii_end()
            .to_ascii_lowercase();
        let past = |from: usize, over: &[u8]| {
            from + code[from..]
                .iter()
                .take_while(|byte| over.contains(byte))
                .count()
        };
        for at in memchr::memmem::find_iter(&code, key.to_lowercase().as_bytes()) {
            let sign = past(at + key.len(), b" \t");
            if code.get(sign) == Some(&b'=')
                && code[..at]
                    .last()
                    .is_none_or(|before| b" \t,=\"".contains(before))
            {
                let start = past(sign + 1, b" \t\"");
                let length = code[start..]
                    .iter()
                    .take_while(|byte| !b" \t,\"\\".contains(byte))
                    .count();
                found = Some(offset + start..offset + start + length);
            }
        }
        offset += line.len();
        if !code.ends_with(b"\\") {
            break;
        }
    }
    found
}

/// Builds a unified diff. It assumes that lines were only changed in place or added at the end.
fn diff([(old_name, old), (new_name, new)]: [(&str, &[u8]); 2]) -> String {
    let [old, new] = [old, new].map(|bytes| {
        lines(bytes)
            .map(String::from_utf8_lossy)
            .collect::<Vec<_>>()
    });
    let hunks = new
        .iter()
        .zip(1..)
        .filter_map(|(line, number)| match old.get(number - 1) {
            Some(before) if before.trim_end() == line.trim_end() => None,
            Some(before) => Some(format!(
                "@@ -{number} +{number} @@\n-{}\n+{line}",
                before.trim_end_matches('\n')
            )),
            None => Some(format!("@@ -{},0 +{number} @@\n+{line}", old.len())),
        });
    format!(
        "--- {old_name}\n+++ {new_name}\n{}",
        hunks.collect::<String>()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(old: &[u8], changes: &[(&str, &str)]) -> Rewritten {
        let changes: Vec<_> = changes
            .iter()
            .map(|&(key, value)| (key, value.to_owned()))
            .collect();
        rewrite(&Source::from_bytes("old", old), &changes, "new").unwrap()
    }

    #[test]
    fn only_the_values_change() {
        let old = b"# caf\xe9\r\n#PriorityWeightAge=1\r\nPriorityWeightAge=2\r\npriorityweightage = 3 PriorityMaxAge=1 # PriorityWeightAge=4\r\n";
        let new = b"# caf\xe9\r\n#PriorityWeightAge=1\r\nPriorityWeightAge=2\r\npriorityweightage = 50 PriorityMaxAge=1 # PriorityWeightAge=4\r\nPriorityFavorSmall=YES\r\n";
        assert_eq!(
            rewritten(
                old,
                &[("PriorityWeightAge", "50"), ("PriorityFavorSmall", "YES")]
            )
            .bytes,
            new
        );
    }

    #[test]
    fn a_parameter_of_the_scheduler_is_changed_in_its_list_or_joins_it() {
        let old = b"SchedulerParameters=bf_max_job_user_part=3,\\\n  bf_window=60,bf_continue\nClusterName=a";
        let new = rewritten(old, &[("bf_window", "90"), ("bf_max_job_user", "5")]);
        let expected = "SchedulerParameters=bf_max_job_user=5,bf_max_job_user_part=3,\\\n  \
                        bf_window=90,bf_continue\nClusterName=a";
        assert_eq!(String::from_utf8(new.bytes).unwrap(), expected);
        assert!(
            new.diff.ends_with(
                "@@ -2 +2 @@\n-  bf_window=60,bf_continue\n+  bf_window=90,bf_continue\n"
            )
        );
        let added = rewritten(
            b"ClusterName=a",
            &[("bf_window", "90"), ("bf_resolution", "5")],
        );
        assert_eq!(
            added.bytes,
            b"ClusterName=a\nSchedulerParameters=bf_resolution=5,bf_window=90\n"
        );
    }
}
