//! The shape that ARCHITECTURE.md describes, checked on the source.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// From the ground up.
const FLOORS: [&str; 4] = ["core", "edges", "studies", "fronts"];

/// A source file without its comments and its tests.
struct File {
    /// The modules from the floor down to this one.
    module: Vec<String>,
    code: String,
}

fn walk(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| {
            if path.is_dir() {
                walk(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

fn files() -> Vec<File> {
    let paths = FLOORS
        .iter()
        .flat_map(|floor| walk(&Path::new("src").join(floor)));
    let files = paths
        .filter(|path| path.extension().unwrap() == "rs")
        .map(|path| {
            let parts = path
                .with_extension("")
                .iter()
                .skip(1)
                .map(|part| part.to_str().unwrap().to_owned())
                .collect::<Vec<_>>();
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text
                .split("#[cfg(test)]\nmod tests {")
                .next()
                .unwrap()
                .lines();
            File {
                module: parts.into_iter().filter(|part| part != "mod").collect(),
                code: lines
                    .filter(|line| !line.trim_start().starts_with("//"))
                    .collect::<Vec<_>>()
                    .join("\n"),
            }
        });
    files
        .filter(|file| !file.module.contains(&"tests".into()))
        .collect()
}

impl File {
    /// The floor and the module of each path that starts with `crate` or `super`.
    fn imports(&self) -> impl Iterator<Item = Vec<String>> {
        let paths = self
            .code
            .split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
        paths
            .filter(|path| path.starts_with("crate::") || path.starts_with("super::"))
            .map(|path| {
                let mut module = self.module.clone();
                for part in path.split("::") {
                    match part {
                        "crate" => module.clear(),
                        "super" => _ = module.pop(),
                        name => module.push(name.into()),
                    }
                }
                module.truncate(2);
                module
            })
    }

    fn is_under(&self, module: &str) -> bool {
        format!("{}::", self.module.join("::")).starts_with(&format!("{module}::"))
    }
}

#[test]
fn src_holds_the_four_floors_and_each_uses_only_those_below_it() {
    let listed: BTreeSet<String> = std::fs::read_dir("src")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(
        listed,
        FLOORS
            .into_iter()
            .chain(["lib.rs", "main.rs", "testing.rs"])
            .map(String::from)
            .collect()
    );
    let height = |module: &[String]| {
        FLOORS
            .iter()
            .position(|floor| *floor == module[0])
            .unwrap_or(FLOORS.len())
    };
    for file in files() {
        for import in file.imports() {
            assert!(
                height(&import) <= height(&file.module),
                "{:?} uses {import:?}",
                file.module
            );
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_cycle() {
    let mut imports: BTreeMap<Vec<String>, BTreeSet<Vec<String>>> = BTreeMap::new();
    for file in files().iter().filter(|file| file.module.len() > 1) {
        let own = file.module[..2].to_vec();
        imports
            .entry(own.clone())
            .or_default()
            .extend(file.imports().filter(|other| *other != own));
    }
    assert!(
        imports.values().flatten().count() > 100,
        "the imports were not found"
    );
    while let Some(leaf) = imports
        .iter()
        .find(|(_, uses)| uses.iter().all(|used| !imports.contains_key(used)))
    {
        imports.remove(&leaf.0.clone());
    }
    assert!(
        imports.is_empty(),
        "these are in a cycle, or use one: {:?}",
        imports.keys()
    );
}

#[test]
fn each_kind_of_contact_with_the_world_stays_in_its_place() {
    let rules: [(&[&str], &[&str]); 8] = [
        (&["pyo3", "numpy::"], &["fronts::python"]),
        (&["prost"], &["edges::onnx"]),
        (&["clap", "println!", "io::stderr"], &["fronts::cli"]),
        (
            &["process::Command", "process::{Command"],
            &["edges::slurm::live"],
        ),
        (
            &[
                "std::fs",
                "io::Read",
                "io::Write",
                "io::{",
                "PathBuf",
                "std::env",
                "Instant",
                "Timestamp::now",
            ],
            &["edges", "studies", "fronts"],
        ),
        (&["io::stdout"], &["edges::output", "fronts::cli"]),
        (
            &["Sim::", ".run_to_end(", ".watch(", "Replay::"],
            &["core", "studies"],
        ),
        (&[".replay(", "Run::of"], &["studies", "fronts::api"]),
    ];
    for file in files() {
        for (words, places) in rules {
            let found = words.iter().find(|word| file.code.contains(**word));
            assert!(
                found.is_none() || places.iter().any(|place| file.is_under(place)),
                "{:?} has {found:?}",
                file.module
            );
        }
    }
}

#[test]
fn neither_the_core_nor_a_study_spells_a_flag() {
    for file in files()
        .iter()
        .filter(|file| file.is_under("core") || file.is_under("studies"))
    {
        let flag = file
            .code
            .split("--")
            .skip(1)
            .find(|rest| rest.starts_with(|c: char| c.is_ascii_lowercase()));
        assert!(
            flag.is_none(),
            "{:?} has --{:.20}",
            file.module,
            flag.unwrap()
        );
    }
}
