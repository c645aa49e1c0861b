//! Checks the source code against the structure that ARCHITECTURE.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The layers, from the lowest to the highest.
const LAYERS: [&str; 4] = ["core", "edges", "studies", "fronts"];

/// The modules whose submodules import each other in a cycle. No module may be added to this list.
const WITH_CYCLES: [&str; 10] = [
    "core::policy",
    "core::replay",
    "core::workload::site",
    "edges::output",
    "fronts::python",
    "fronts::report::pages",
    "studies::replay",
    "studies::tasks",
    "studies::tune",
    "studies::verdict",
];

/// A source file without its comments and its tests.
struct File {
    /// The module's path, starting with its layer.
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
    let paths = LAYERS
        .iter()
        .flat_map(|layer| walk(&Path::new("src").join(layer)));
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

/// Parses the paths at the start of the text, where `a::{b, c}` counts as two paths. Returns them
/// with the remaining text.
fn paths_at<'t>(text: &'t str, module: &[String]) -> (Vec<Vec<String>>, &'t str) {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        let mut all = Vec::new();
        while !rest.trim_start().starts_with('}') {
            let (paths, after) = paths_at(rest, module);
            all.extend(paths);
            rest = after[after.find([',', '}']).unwrap()..].trim_start_matches(',');
        }
        return (all, &rest.trim_start()[1..]);
    }
    let (word, rest) = text.split_at(
        text.find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap(),
    );
    let mut module = module.to_vec();
    match word {
        "crate" => module.clear(),
        "super" => _ = module.pop(),
        "self" => {}
        name => module.push(name.into()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => paths_at(rest, &module),
        None => (vec![module], rest),
    }
}

impl File {
    /// Returns each path that starts with `crate`, `super` or `self`, resolved so that it starts
    /// with its layer.
    fn imports(&self) -> Vec<Vec<String>> {
        let starts = ["crate::", "super::", "self::"]
            .into_iter()
            .flat_map(|start| self.code.match_indices(start));
        let starts = starts
            .map(|(at, _)| at)
            .filter(|&at| !self.code[..at].ends_with("::"));
        starts
            .flat_map(|at| paths_at(&self.code[at..], &self.module).0)
            .collect()
    }

    fn is_under(&self, module: &str) -> bool {
        format!("{}::", self.module.join("::")).starts_with(&format!("{module}::"))
    }
}

#[test]
fn src_holds_the_four_layers_and_each_uses_only_those_below_it() {
    let listed: BTreeSet<String> = std::fs::read_dir("src")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    assert_eq!(
        listed,
        LAYERS
            .into_iter()
            .chain(["lib.rs", "main.rs", "testing.rs"])
            .map(String::from)
            .collect()
    );
    let height = |module: &[String]| {
        LAYERS
            .iter()
            .position(|layer| *layer == module[0])
            .unwrap_or(LAYERS.len())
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
fn no_modules_with_the_same_parent_import_each_other_in_a_cycle() {
    let files = files();
    // A name that a `mod.rs` imports from one of its submodules counts as part of that submodule.
    let mut homes = BTreeMap::new();
    for file in &files {
        for path in file.imports() {
            if let Some([_, .., name]) = path.strip_prefix(&file.module[..]) {
                homes.insert(
                    [&file.module[..], std::slice::from_ref(name)].concat(),
                    path.clone(),
                );
            }
        }
    }
    let modules = BTreeSet::from_iter(files.iter().map(|file| &file.module[..]));
    let mut imports: BTreeMap<Vec<String>, BTreeSet<Vec<String>>> = BTreeMap::new();
    for file in &files {
        for path in file.imports() {
            let depth = file
                .module
                .iter()
                .zip(&path)
                .take_while(|(a, b)| a == b)
                .count();
            let (Some(user), Some(used)) = (file.module.get(..=depth), path.get(..=depth)) else {
                continue;
            };
            let used = homes
                .get(used)
                .filter(|_| !modules.contains(used))
                .map_or(used, |home| &home[..=depth]);
            if modules.contains(used) && used != user {
                imports.entry(user.into()).or_default().insert(used.into());
            }
        }
    }
    assert!(
        imports.keys().filter(|module| module.len() > 2).count() > 100,
        "the imports of nested modules were not found"
    );
    let is_in_no_cycle = |imports: &BTreeMap<Vec<String>, BTreeSet<Vec<String>>>,
                          module: &Vec<String>| {
        imports[module]
            .iter()
            .all(|used| !imports.contains_key(used))
            || imports.values().all(|uses| !uses.contains(module))
    };
    while let Some(module) = imports
        .keys()
        .find(|module| is_in_no_cycle(&imports, module))
        .cloned()
    {
        imports.remove(&module);
    }
    let parents = BTreeSet::from_iter(
        imports
            .keys()
            .map(|module| module[..module.len() - 1].join("::")),
    );
    assert_eq!(
        Vec::from_iter(parents),
        WITH_CYCLES,
        "these are in a cycle: {:?}",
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
