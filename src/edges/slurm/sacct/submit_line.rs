//! Extracts the scheduling options from a job's submit line. The rest of the line can contain
//! secrets, so a value is kept only if it has the syntax of its option.

use crate::core::spec::{Dependency, Parent};

/// The columns in which `collect` stores the three values of [`SubmitOptions`].
pub const HEADERS: [&str; 3] = ["ReqPartitions", "Dependency", "Throttle"];

/// The column that `collect` fills if [`SubmitOptions::is_held`].
pub const HELD: &str = "Held";

/// The short options of `sbatch`, `salloc` and `srun` that take no value.
const SHORT_FLAGS: &str = "EHIKOQVWXZhklsuv";
/// The long options that take no value, or take one only after `=`.
const LONG_FLAGS: [&str; 27] = [
    "exact",
    "no-shell",
    "overlap",
    "test-only",
    "unbuffered",
    "x11",
    "contiguous",
    "exclusive",
    "get-user-env",
    "hold",
    "ignore-pbs",
    "label",
    "nice",
    "no-kill",
    "no-requeue",
    "overcommit",
    "oversubscribe",
    "parsable",
    "propagate",
    "pty",
    "quiet",
    "reboot",
    "requeue",
    "spread-job",
    "use-min-nodes",
    "verbose",
    "wait",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct SubmitOptions<'l> {
    pub partitions: &'l str,
    pub dependency: &'l str,
    /// How many tasks of the job's array may run at once.
    pub throttle: &'l str,
    /// Whether the job has a hold, a begin time, or a dependency that does not wait for another job
    /// to end.
    pub is_held: bool,
}

impl<'l> SubmitOptions<'l> {
    /// Parses a submit line. Slurm stores the line without its quotes, so parsing stops at the
    /// first word that is not an option. That word is either the script or part of a quoted text.
    pub fn of(line: &'l str) -> Self {
        let (mut options, mut words) =
            (Self::default(), line.split_whitespace().skip(1).peekable());
        while let Some(word) = words.next().and_then(|word| word.strip_prefix('-')) {
            let (name, value) = match word.strip_prefix('-') {
                Some(long) => long
                    .split_once('=')
                    .map_or((long, None), |(name, value)| (name, Some(value))),
                None => {
                    let rest = word.trim_start_matches(|letter| SHORT_FLAGS.contains(letter));
                    options.is_held |= word[..word.len() - rest.len()].contains('H');
                    rest.split_at_checked(1)
                        .map_or((rest, None), |(name, value)| {
                            (name, Some(value).filter(|value| !value.is_empty()))
                        })
                }
            };
            // Slurm accepts any prefix of a long option's name.
            let is = |short: &str, long: &str| {
                name == short || (name.len() >= 3 && long.starts_with(name))
            };
            options.is_held |= name == "hold" || is("b", "begin");
            if name.is_empty() || LONG_FLAGS.contains(&name) {
                continue;
            }
            let value = value
                .or_else(|| words.next_if(|word| !word.starts_with('-')))
                .unwrap_or_default();
            if is("wr", "wrap") {
                break;
            } else if is("p", "partition")
                && value
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || ",_-.".contains(c))
            {
                options.partitions = value;
            } else if is("d", "dependency") {
                options.dependency = dependency(value).map_or("", |_| value);
                options.is_held |= value.contains("after:");
            } else if is("a", "array") {
                let most = value.split_once('%').map(|(_, most)| most);
                options.throttle = most
                    .filter(|most| most.parse::<u32>().is_ok())
                    .unwrap_or("");
            }
        }
        options
    }
}

/// Parses a dependency. Returns `None` unless every term waits for a job to end.
pub fn dependency(text: &str) -> Option<Dependency> {
    let mut parents = Vec::new();
    for term in text.split([',', '?']) {
        let (kind, ids) = term.split_once(':').unwrap_or(("afterany", term));
        for id in ids.split(':') {
            parents.push(match (kind, id.split_once('_')) {
                _ if term == "singleton" => Parent::Namesake,
                ("aftercorr", _) => Parent::SameTask(id.parse().ok()?),
                ("afterany" | "afterok" | "afternotok", None) => Parent::Job(id.parse().ok()?),
                ("afterany" | "afterok" | "afternotok", Some((array, task))) => {
                    Parent::Task(array.parse().ok()?, task.parse().ok()?)
                }
                _ => return None,
            });
        }
    }
    Some(Dependency {
        parents,
        needs_any: text.contains('?'),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_options_before_the_script_are_read() {
        let line = "sbatch --parsable -J x -vplo,hi --depend afterok:1:2_3 -H --array=1-9%2 \
                    run.sh -p secret";
        assert_eq!(
            SubmitOptions::of(line),
            SubmitOptions {
                partitions: "lo,hi",
                dependency: "afterok:1:2_3",
                throttle: "2",
                is_held: true
            }
        );
        assert_eq!(
            dependency("afterok:1:2_3").unwrap().parents,
            [Parent::Job(1), Parent::Task(2, 3)]
        );
        for line in [
            "sbatch --wrap mysql -psecret",
            "sbatch --wrap=login -p secret",
            "srun -d secret -p a|b db -p secret",
        ] {
            assert_eq!(SubmitOptions::of(line), SubmitOptions::default());
        }
    }
}
