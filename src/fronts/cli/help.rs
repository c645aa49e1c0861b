//! The list of commands in `ares --help`, by what they are for.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 8] = [
    ("Start here", &["demo", "run", "inspect"]),
    ("Compare policies", &["replay", "explain", "sweep"]),
    (
        "Learn a priority",
        &["tune", "train", "label", "audit", "predict", "compare"],
    ),
    ("To and from other tools", &["serve", "export", "import"]),
    (
        "On your cluster",
        &[
            "collect",
            "calibrate",
            "validate",
            "whatif",
            "forecast",
            "advise",
        ],
    ),
    ("Tasks within a job", &["split", "tasks"]),
    ("Make test data", &["generate"]),
    ("Help", &["completions", "man"]),
];

/// clap has one list for all subcommands, so the groups go into its template.
pub fn grouped(command: clap::Command) -> clap::Command {
    let (heading, name) = (
        *command.get_styles().get_header(),
        *command.get_styles().get_literal(),
    );
    let mut template = "{about}\n\n{usage-heading} {usage}\n".to_owned();
    for (title, commands) in GROUPS {
        _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for own in commands
            .iter()
            .filter_map(|own| command.find_subcommand(own))
        {
            _ = writeln!(
                template,
                "  {name}{:12}{name:#} {}",
                own.get_name(),
                own.get_about().unwrap_or_default()
            );
        }
    }
    command.help_template(format!(
        "{template}\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let command = super::super::Cli::command();
        let mut all: Vec<&str> = command
            .get_subcommands()
            .map(clap::Command::get_name)
            .collect();
        let mut grouped = super::GROUPS.map(|(_, commands)| commands).concat();
        all.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(all, grouped);
    }
}
