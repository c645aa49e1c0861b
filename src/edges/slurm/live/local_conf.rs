//! Finds the `slurm.conf` of the cluster that this machine belongs to, and completes it with what
//! the running controller reports. If no file can be read, an equivalent is assembled from the
//! output of `scontrol`.

use std::path::PathBuf;

use super::command::run;
use crate::core::error::{Error, Result, listed};
use crate::edges::slurm::conf::{Parsed, Setting};
use crate::edges::table::Source;

const USUAL_PLACES: [&str; 3] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];
/// The defaults of these keys differ between versions of Slurm, so the controller is asked for any
/// that the file does not set.
const BY_VERSION: [&str; 3] = ["PriorityType", "SelectType", "SelectTypeParameters"];
/// Each key of `scontrol show nodes` that matters, with its name in a `slurm.conf`.
const OF_NODES: [(&str, &str); 7] = [
    ("NodeName", "NodeName"),
    ("CPUTot", "CPUs"),
    ("RealMemory", "RealMemory"),
    ("MemSpecLimit", "MemSpecLimit"),
    ("AvailableFeatures", "Features"),
    ("Gres", "Gres"),
    ("Weight", "Weight"),
];

/// Reads the configuration. Any warnings are in the result's `read` summary.
pub fn read() -> Result<Parsed> {
    let mut parsed = read_whole()?;
    add_dynamic_nodes(&mut parsed);
    add_licences(&mut parsed);
    let unknown = parsed.remove_unknown_keys();
    if !unknown.is_empty() {
        parsed.read.warn(format!(
            "not modelled, since this version of Ares does not know them: {}",
            listed(unknown)
        ));
    }
    Ok(parsed)
}

fn read_whole() -> Result<Parsed> {
    let listing = run("scontrol", &["show", "config"])
        .and_then(|text| Parsed::of(&Source::from_bytes("the output of scontrol", text)));
    let stated = listing
        .as_ref()
        .ok()
        .and_then(|listing| listing.get("SLURM_CONF"))
        .map(|path| PathBuf::from(&path.value));
    let mut places = std::env::var_os("SLURM_CONF")
        .map(PathBuf::from)
        .into_iter()
        .chain(stated)
        .chain(USUAL_PLACES.map(PathBuf::from));
    let file = places.find_map(|path| path.is_file().then(|| Source::open(&path).ok())?);
    let mut parsed = match (file.as_ref().map(Parsed::of), &listing) {
        (Some(Ok(parsed)), _) => parsed,
        (Some(Err(error)), Err(_)) => return Err(error),
        (unreadable, _) => {
            let mut parsed = Parsed::of(&Source::from_bytes(
                "the output of scontrol",
                assemble_from_scontrol(&listing?)?,
            ))?;
            let cause = unreadable
                .and_then(Result::err)
                .map_or(String::new(), |error| format!(" ({error})"));
            parsed.read.warnings.push(format!(
                "no slurm.conf can be read here{cause}, so one was put together from what \
                 scontrol shows"
            ));
            parsed.file = file;
            return Ok(parsed);
        }
    };
    match &listing {
        Ok(listing) => {
            let lacking = BY_VERSION
                .iter()
                .filter(|key| parsed.get(key).is_none())
                .filter_map(|key| listing.get(key));
            parsed.settings.extend(
                lacking
                    .filter(|setting| !setting.is_off())
                    .cloned()
                    .collect::<Vec<_>>(),
            );
        }
        Err(error) => parsed.read.warnings.push(format!(
            "{} is copied without a look at the running settings: {error}",
            parsed.read.file
        )),
    }
    Ok(parsed)
}

/// Whether Slurm hides each user's jobs from other ordinary users. The controller and the database
/// each have a setting for this, and `sacct` follows the database's.
pub fn hides_jobs(conf: &Parsed) -> bool {
    let names_jobs = |value: &str| {
        ["jobs", "all"]
            .iter()
            .any(|word| value.to_lowercase().contains(word))
    };
    let in_database = || {
        let listing = run("sacctmgr", &["show", "config"]).unwrap_or_default();
        listing
            .lines()
            .filter_map(|line| line.strip_prefix("PrivateData"))
            .any(names_jobs)
    };
    conf.get("privatedata")
        .is_some_and(|setting| names_jobs(&setting.value))
        || in_database()
}

fn shown(kind: &str) -> Result<String> {
    run("scontrol", &["-a", "-o", "show", kind])
}

/// Splits a line of `scontrol` output into keys and values, and drops the keys without a value.
fn pairs(line: &str) -> Vec<(&str, &str)> {
    line.split(' ')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(_, value)| !["", "(null)", "N/A"].contains(value))
        .collect()
}

fn value_of<'l>(pairs: &[(&str, &'l str)], key: &str) -> Option<&'l str> {
    pairs
        .iter()
        .find(|(name, _)| *name == key)
        .map(|&(_, value)| value)
}

fn node_line(node: &[(&str, &str)]) -> String {
    Vec::from_iter(
        OF_NODES
            .iter()
            .filter_map(|(key, name)| Some(format!("{name}={}", value_of(node, key)?))),
    )
    .join(" ")
}

/// Adds the nodes that have joined the cluster without a line in the file. If `scontrol` does not
/// show them, a replay infers their size from the record.
fn add_dynamic_nodes(conf: &mut Parsed) {
    let listing = shown("nodes").unwrap_or_default();
    let is_dynamic =
        |node: &Vec<_>| value_of(node, "State").is_some_and(|state| state.contains("DYNAMIC_NORM"));
    let is_listed = |conf: &Parsed, name: &str| {
        conf.records
            .iter()
            .any(|line| line[0].is("nodename") && line[0].value == name)
    };
    for node in listing.lines().map(pairs).filter(is_dynamic) {
        let Some(line) = Parsed::line(&node_line(&node))
            .ok()
            .filter(|line| !line.is_empty() && !is_listed(conf, &line[0].value))
        else {
            continue;
        };
        let partitions =
            Vec::from_iter(value_of(&node, "Partitions").unwrap_or_default().split(','));
        let partition_lines = conf.records.iter_mut().filter(|record| {
            record[0].is("partitionname") && partitions.contains(&record[0].value.as_str())
        });
        for nodes in partition_lines
            .flatten()
            .filter(|setting| setting.is("nodes") && setting.lower() != "all")
        {
            nodes.value = format!("{},{}", nodes.value, line[0].value);
        }
        // Insert the line first, so that no `DEFAULT` line applies to it.
        conf.records.insert(0, line);
    }
}

/// Replaces the file's licences with the controller's, which include those from Slurm's database.
fn add_licences(conf: &mut Parsed) {
    let listing = shown("licenses").unwrap_or_default();
    let licence = |line: Vec<_>| {
        Some(format!(
            "{}:{}",
            value_of(&line, "LicenseName")?,
            value_of(&line, "Total")?
        ))
    };
    let licences = Vec::from_iter(listing.lines().map(pairs).filter_map(licence));
    if let Ok(line) = Parsed::line(&format!("Licenses={}", licences.join(","))) {
        conf.settings.retain(|setting| !setting.is("licenses"));
        conf.settings.extend(line);
    }
}

fn assemble_from_scontrol(listing: &Parsed) -> Result<String> {
    let settings = listing
        .settings
        .iter()
        .filter(|setting| setting.shapes_schedules() && !["", "(null)"].contains(&&*setting.value));
    let mut lines: Vec<String> = settings.map(Setting::to_string).collect();
    lines.extend(shown("nodes")?.lines().map(|node| node_line(&pairs(node))));
    for partition in shown("partitions")?.lines().map(pairs) {
        let settings = partition
            .iter()
            .filter(|(key, _)| !key.starts_with("Total") && *key != "TRES")
            .map(|(key, value)| format!("{key}={value}"));
        lines.push(settings.collect::<Vec<_>>().join(" "));
    }
    match lines.iter().any(|line| line.starts_with("NodeName=")) {
        true => Ok(lines.join("\n") + "\n"),
        false => Err(Error::Slurm(
            "no slurm.conf can be read, and scontrol shows no nodes; set SLURM_CONF to the file"
                .into(),
        )),
    }
}
