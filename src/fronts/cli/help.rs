//! The layout of the help. `ares --help` lists the commands by task, and `ares COMMAND -h` shows
//! only the options that most users need. `--help` on a command still shows all of its options.

use std::fmt::Write;

use clap::{Arg, Command};

/// A command's name, and the long names of the options that `-h` shows for it.
type Entry = (&'static str, &'static str);

/// Every command, under the heading of its task.
pub const GROUPS: [(&str, &[Entry]); 8] = [
    (
        "Start here",
        &[
            ("demo", "report"),
            ("run", "output report"),
            ("inspect", "quotas capacity column unit"),
        ],
    ),
    (
        "Compare policies",
        &[
            (
                "replay",
                "policy quotas capacity from until jobs-out report",
            ),
            ("explain", "job policy quotas capacity"),
            ("sweep", "output report"),
        ],
    ),
    (
        "Learn a priority",
        &[
            (
                "tune",
                "output learner around for quotas capacity holdback-from report",
            ),
            ("train", "output cv monotone column report"),
            ("label", "output rules print-rules quotas"),
            ("audit", "model report"),
            ("predict", "output explain"),
            ("compare", "output trace baseline report"),
        ],
    ),
    (
        "Study and change your cluster",
        &[
            ("collect", "since anonymise"),
            ("calibrate", "output until report"),
            ("validate", "cluster from until report"),
            ("whatif", "try price budget cluster report"),
            ("forecast", "output job user at time cpus gpus"),
            ("advise", "apply undo every shadow"),
        ],
    ),
    (
        "Work with other tools",
        &[
            ("serve", "quotas capacity state"),
            ("export", "output vectors"),
            ("import", "output features check"),
        ],
    ),
    (
        "Study the tasks within a job",
        &[
            ("split", "tasks slots"),
            ("tasks", "policy slots nodes slots-per-node queues"),
        ],
    ),
    (
        "Make test data",
        &[("generate", "output jobs quotas-out load")],
    ),
    ("Get help", &[("completions", ""), ("man", "dir")]),
];

/// Applies both layouts to the definition of the command line.
pub fn arranged(ares: Command) -> Command {
    let entries = GROUPS.into_iter().flat_map(|(_, entries)| entries);
    entries.fold(with_grouped_commands(ares), |ares, &(name, common)| {
        ares.mut_subcommand(name, |command| {
            command.mut_args(|option| shown_if_common(option, common))
        })
    })
}

fn shown_if_common(option: Arg, common: &str) -> Arg {
    let is_rare = option
        .get_long()
        .is_some_and(|long| !common.split(' ').any(|name| name == long));
    option.hide_short_help(is_rare)
}

/// clap has only one list for all subcommands, so the groups are written into its help template.
fn with_grouped_commands(ares: Command) -> Command {
    let styles = ares.get_styles();
    let (heading, literal) = (*styles.get_header(), *styles.get_literal());
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (title, entries) in GROUPS {
        _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for command in entries
            .iter()
            .filter_map(|(name, _)| ares.find_subcommand(name))
        {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            _ = writeln!(template, "  {literal}{name:12}{literal:#} {about}");
        }
    }
    ares.help_template(format!(
        "{template}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::fronts::cli::commands::Cli;

    fn entries() -> Vec<Entry> {
        GROUPS.map(|(_, entries)| entries).concat()
    }

    #[test]
    fn every_command_is_in_one_group() {
        let ares = Cli::command();
        let mut all = Vec::from_iter(ares.get_subcommands().map(Command::get_name));
        let mut grouped = Vec::from_iter(entries().into_iter().map(|(name, _)| name));
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(all, grouped);
    }

    #[test]
    fn the_short_help_names_real_options_and_has_all_that_are_required() {
        let ares = arranged(Cli::command());
        for (name, common) in entries() {
            let options = || ares.find_subcommand(name).unwrap().get_arguments();
            for long in common.split_whitespace() {
                let exists = options().any(|option| option.get_long() == Some(long));
                assert!(exists, "{name} has no --{long}");
            }
            for option in options().filter(|option| option.is_required_set()) {
                assert!(
                    !option.is_hide_short_help_set(),
                    "{name} -h hides {option:?}"
                );
            }
        }
    }
}
