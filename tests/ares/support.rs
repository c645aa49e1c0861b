//! What the tests of the command line share: scratch folders, small made-up sites, and functions that
//! read the output.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const TRACE: &str = "data/trace.csv --quotas data/quotas.csv";

/// The paths of the files in the folders of the project's samples.
pub fn sample_files() -> impl Iterator<Item = PathBuf> {
    ["data", "data/site", "models", "mock_run"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
}

/// A scratch folder with a copy of the project's samples.
pub struct Folder(TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with_samples() -> Self {
        let folder = Self::empty();
        for file in sample_files() {
            fs::create_dir_all(folder.path(file.parent().unwrap())).unwrap();
            fs::copy(&file, folder.path(&file)).unwrap();
        }
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// The permission bits of a file.
    #[cfg(unix)]
    pub fn mode(&self, name: &str) -> u32 {
        std::os::unix::fs::MetadataExt::mode(&fs::metadata(self.path(name)).unwrap()) & 0o777
    }

    #[cfg(unix)]
    pub fn set_mode(&self, name: &str, mode: u32) {
        fs::set_permissions(
            self.path(name),
            std::os::unix::fs::PermissionsExt::from_mode(mode),
        )
        .unwrap();
    }

    /// `ares` with these arguments, split as a shell would, in this folder.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ares"));
        command
            .args(shlex::split(line).unwrap())
            .current_dir(self.0.path());
        command
    }

    pub fn run(&self, line: &str) -> String {
        succeeded(self.command(line).output().unwrap())
    }

    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"))).unwrap()
    }

    /// Standard error of a call that must end with this status.
    pub fn fails(&self, status: i32, line: &str) -> String {
        failed(status, self.command(line).output().unwrap())
    }
}

/// The names of all commands, as `ares --help` lists them.
pub fn commands() -> Vec<String> {
    let help = Folder::empty().run("--help");
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let names = Vec::from_iter(names.filter(|name| !name.is_empty()).map(String::from));
    assert!(names.len() > 15, "{help}");
    names
}

/// The examples in the help of all commands whose heading begins with `heading`.
pub fn examples(heading: &str) -> Vec<String> {
    let (folder, mut examples) = (Folder::empty(), Vec::new());
    for command in commands() {
        let help = folder.run(&format!("{command} --help"));
        if let Some(paragraph) = help.split("\n\n").find(|text| text.starts_with(heading)) {
            // A long example may be wrapped over several lines.
            let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
            let calls = paragraph.split("\n  ares ").skip(1);
            examples.extend(calls.map(|call| format!("ares {}", words(call))));
        }
    }
    examples
}

/// Where the clock of a made-up site begins, in seconds since 1970.
pub const EPOCH: i64 = 1_700_000_000;

/// A job of a made-up site: its id, user, partition and resources; its submission and start in
/// seconds; and its run time and limit in minutes. One with no start is pending, and one with no
/// run time is running.
pub type SiteJob<'j> = (
    &'j str,
    &'j str,
    &'j str,
    &'j str,
    i64,
    Option<i64>,
    Option<i64>,
    i64,
);

impl Folder {
    /// Writes the folder `site`. Each user has an account of the same name.
    pub fn site(conf: &str, jobs: &[SiteJob]) -> Self {
        let (folder, time) = (Self::empty(), |time: Option<i64>| {
            time.map_or("Unknown".into(), |time| (EPOCH + time).to_string())
        });
        let row = |&(id, user, partition, tres, submit, start, run, limit): &SiteJob| {
            let state = start.map_or("PENDING", |_| run.map_or("RUNNING", |_| "COMPLETED"));
            let [submit, start, end] = [
                Some(submit),
                start,
                start.zip(run).map(|(start, run)| start + 60 * run),
            ]
            .map(time);
            format!(
                "{id}|{user}|{user}|{partition}|normal|{submit}|{submit}|{start}|{end}|{}|{limit}|{tres}|{state}|job\n",
                60 * run.unwrap_or(0)
            )
        };
        let header = "JobID|User|Account|Partition|QOS|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|ReqTRES|State|JobName\n";
        fs::create_dir(folder.path("site")).unwrap();
        folder.write(
            "site/sacct.psv",
            header.to_owned() + &jobs.iter().map(row).collect::<String>(),
        );
        let usual = "PriorityType=priority/multifactor\nAccountingStorageType=accounting_storage/\
                     slurmdbd\nAccountingStorageEnforce=limits";
        folder.write("site/slurm.conf", format!("{usual}\n{conf}\n"));
        folder.write("site/since.txt", "0");
        folder
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn failed(status: i32, output: Output) -> String {
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[track_caller]
pub fn number(json: &Value, pointer: &str) -> f64 {
    json.pointer(pointer)
        .and_then(Value::as_f64)
        .unwrap_or_else(|| panic!("no number at {pointer}"))
}

/// One column of a CSV text.
pub fn column(text: &str, header: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let index = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == header)
        .unwrap_or_else(|| panic!("no column {header}"));
    reader
        .records()
        .map(|record| record.unwrap()[index].to_owned())
        .collect()
}

pub fn numbers(text: &str, header: &str) -> Vec<f64> {
    column(text, header)
        .iter()
        .map(|cell| cell.parse().unwrap())
        .collect()
}

/// The baseline's and the policy's value of a metric in the `changes` of a run, as whole numbers.
pub fn before_and_after(run: &Value, metric: &str) -> [f64; 2] {
    ["baseline", "value"].map(|side| number(run, &format!("/changes/{metric}/{side}")).round())
}

/// The one of the `runs` that has this policy.
#[track_caller]
pub fn run_of<'j>(json: &'j Value, policy: &str) -> &'j Value {
    let runs = json["runs"].as_array().unwrap();
    let names = || Vec::from_iter(runs.iter().map(|run| &run["policy"]));
    runs.iter()
        .find(|run| run["policy"] == policy)
        .unwrap_or_else(|| panic!("no {policy} among {:?}", names()))
}
