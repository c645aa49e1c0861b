//! Checks that the tutorials, the README and the examples in the help do what they show, and keeps
//! snapshots of the help and of each summary.
//!
//! After a change of wording, run these tests with `UPDATE_EXPECT=1` and review the diff.

use std::fs;
use std::path::Path;

use expect_test::expect_file;

use crate::support::{Folder, commands, examples};
use crate::transcript::Shell;

/// The most lines that count as one screen.
const SCREEN: usize = 50;

fn assert_matches(path: impl AsRef<Path>, actual: &str) {
    expect_file![Path::new(env!("CARGO_MANIFEST_DIR")).join(path)].assert_eq(actual);
}

/// Follows a tutorial in a folder with the samples, which `ares demo` gives to a user. Each of its
/// pictures must be the file of that name that its commands wrote.
fn follow_tutorial(name: &str) {
    let tutorials = Path::new("docs/tutorials");
    let page = fs::read_to_string(tutorials.join(name)).unwrap();
    let shell = Shell::in_folder(Folder::with_samples());
    assert_matches(tutorials.join(name), &shell.follow(&page));
    let pictures = Vec::from_iter(page.lines().filter(|line| line.starts_with("![")));
    assert!(!pictures.is_empty());
    for line in pictures {
        let picture = line.rsplit_once('(').unwrap().1.trim_end_matches(')');
        let drawn = fs::read_to_string(shell.path(picture)).unwrap();
        assert_matches(tutorials.join(picture), &drawn);
    }
}

#[test]
fn the_tutorial_on_labelled_jobs_is_true() {
    follow_tutorial("labelled-jobs.md");
}

#[test]
fn the_tutorial_on_running_a_cluster_is_true() {
    follow_tutorial("cluster.md");
}

#[test]
fn the_tutorial_on_studying_scheduling_is_true() {
    follow_tutorial("scheduling.md");
}

#[test]
fn the_readme_quotes_what_its_first_command_prints() {
    let readme = fs::read_to_string("README.md").unwrap();
    let block = readme.split_once("```text\n").unwrap().1;
    let quoted = block.split_once("```").unwrap().0;
    let summaries = fs::read_to_string("tests/snapshots/summaries.txt").unwrap();
    let mut examples = summaries.split("$ ares ");
    let printed = examples.find(|example| example.starts_with("run mock_run/scenario.toml\n"));
    assert!(printed.unwrap().contains(quoted), "{}", printed.unwrap());
}

#[test]
fn the_short_help_of_each_command_fits_on_a_screen() {
    let shell = Shell::in_folder(Folder::empty());
    let mut snapshot = format!("$ ares --help\n{}", shell.run("ares --help"));
    for command in commands() {
        let help = shell.run(&format!("ares {command} -h"));
        assert!(help.lines().count() <= SCREEN, "{help}");
        snapshot += &format!("\n$ ares {command} -h\n{help}");
    }
    assert_matches("tests/snapshots/help.txt", &snapshot);
}

#[test]
fn every_example_in_the_help_works_on_the_samples_and_fits_on_a_screen() {
    let shell = Shell::in_folder(Folder::with_samples());
    let mut snapshot = String::new();
    for example in examples("Example") {
        // `first_run.rs` runs this one. It prints what the example of `run` prints, and takes as long.
        if example == "ares demo" {
            continue;
        }
        let summary = shell.run(&example);
        if example.starts_with("ares completions") {
            assert!(summary.contains("complete -F _ares"));
            continue;
        }
        assert!(summary.lines().count() <= SCREEN, "{summary}");
        snapshot += &format!("$ {example}\n{summary}\n");
    }
    assert!(shell.path("service.state").exists() && shell.path("man1/ares-replay.1").exists());
    assert_matches("tests/snapshots/summaries.txt", &snapshot);
}

#[test]
fn every_command_has_an_example() {
    let all = [examples("Example"), examples("On a Slurm cluster")].concat();
    for command in commands() {
        let is_of_command = |example: &String| example.split(' ').nth(1) == Some(&command);
        assert!(all.iter().any(is_of_command), "{command} has no example");
    }
}
