//! Generates the manual's command reference, `docs/commands.md`, from the definition of the command
//! line. It is a snapshot test, so a change to the help also shows as a change to that page.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use super::commands::Cli;
use super::help::GROUPS;

const INTRODUCTION: &str = "\
<!-- Generated from src/fronts/cli. To update it, run `UPDATE_EXPECT=1 cargo test --lib reference`. -->

# Command reference

This page lists every command and option. `ares COMMAND -h` shows the options that most users need, and
`ares COMMAND --help` shows them all. The [glossary](glossary.md) defines the terms.

The examples use the synthetic samples. Run them in a clone of the repository, or in the folder `ares-demo` that
`ares demo` writes.
";

/// The options that one heading of the help lists, as a table in Markdown.
#[derive(PartialEq)]
struct Section {
    heading: String,
    table: String,
}

/// Escapes what Markdown would take for a tag, for emphasis or for the end of a table's cell.
fn escaped(text: &str) -> String {
    let prose = |part: &str| part.replace('<', "&lt;").replace('*', "\\*");
    let parts = text.split('`').enumerate().map(|(index, part)| {
        let is_code = index % 2 == 1;
        if is_code { part.into() } else { prose(part) }
    });
    let text = Vec::from_iter(parts).join("`");
    text.replace('|', "\\|").replace('\n', "<br>")
}

fn row(option: &Arg) -> String {
    let mut names = format!("`{option}`");
    if let Some(short) = option.get_short() {
        names = format!("`-{short}`, {names}");
    }
    let help = option.get_long_help().or(option.get_help());
    let mut meaning = help.expect("every option has help").to_string();
    let defaults = option.get_default_values();
    if option.get_action().takes_values() && !defaults.is_empty() {
        let defaults = Vec::from_iter(defaults.iter().map(|value| value.to_string_lossy()));
        _ = write!(meaning, " [default: {}]", defaults.join(","));
    }
    for value in option.get_possible_values() {
        let help = value.get_help().map(|help| format!(": {help}"));
        _ = write!(
            meaning,
            "\n`{}`{}",
            value.get_name(),
            help.unwrap_or_default()
        );
    }
    for alias in option.get_visible_aliases().unwrap_or_default() {
        _ = write!(meaning, " [alias: --{alias}]");
    }
    format!("| {names} | {} |\n", escaped(&meaning))
}

fn sections(command: &Command) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    let is_listed = |option: &&Arg| {
        !option.is_hide_set() && !["help", "version"].contains(&option.get_id().as_str())
    };
    for option in command.get_arguments().filter(is_listed) {
        let heading = option.get_help_heading().unwrap_or_default();
        match sections
            .iter_mut()
            .find(|section| section.heading == heading)
        {
            Some(section) => section.table += &row(option),
            None => sections.push(Section {
                heading: heading.into(),
                table: format!("| option | meaning |\n|---|---|\n{}", row(option)),
            }),
        }
    }
    sections
}

fn link_to(heading: &str) -> String {
    let anchor = heading.to_lowercase().replace(' ', "-");
    format!("[{heading}](#{anchor})")
}

/// Describes one command. The sections that are `shared` with other commands are only linked.
fn describe(command: &Command, shared: &[Section]) -> String {
    let (name, about) = (command.get_name(), command.get_about().unwrap());
    let usage = command.clone().render_usage().to_string();
    let mut text = format!("\n### ares {name}\n\n{about}.\n\n```text\n{usage}\n\n");
    _ = writeln!(text, "{}\n```", command.get_after_help().unwrap());
    let (linked, particular): (Vec<_>, Vec<_>) = sections(command)
        .into_iter()
        .partition(|section| shared.contains(section));
    for Section { heading, table } in particular {
        if !heading.is_empty() {
            _ = writeln!(text, "\n**{heading}**");
        }
        _ = write!(text, "\n{table}");
    }
    let links = Vec::from_iter(linked.iter().map(|section| link_to(&section.heading)));
    text + &format!("\nShared options: {}.\n", links.join(", "))
}

/// The sections that are the same in several commands.
fn shared_sections(ares: &Command) -> Vec<Section> {
    let (mut seen, mut shared) = (Vec::new(), Vec::<Section>::new());
    for section in ares.get_subcommands().flat_map(sections) {
        let is_taken = shared.iter().any(|other| other.heading == section.heading);
        if !seen.contains(&section) {
            seen.push(section);
        } else if !is_taken && !section.heading.is_empty() {
            shared.push(section);
        }
    }
    shared
}

#[test]
fn the_command_reference_matches_the_help() {
    let mut ares = Cli::command();
    ares.build();
    let shared = shared_sections(&ares);
    let mut page = INTRODUCTION.to_owned();
    for (title, entries) in GROUPS {
        _ = writeln!(page, "\n## {title}");
        for (name, _) in entries {
            page += &describe(ares.find_subcommand(name).unwrap(), &shared);
        }
    }
    page += "\n## Shared options\n";
    for Section { heading, table } in shared {
        _ = write!(page, "\n### {heading}\n\n{table}");
    }
    expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md")]
        .assert_eq(&page);
}
