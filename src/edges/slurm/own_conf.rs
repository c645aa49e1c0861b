//! The `slurm.conf` of the cluster that this machine belongs to.

use std::path::PathBuf;

use super::command::run;
use crate::core::error::{Error, Result};
use crate::edges::input::Source;
use crate::edges::site::{Parsed, Setting};

const USUAL_PLACES: [&str; 3] = [
    "/etc/slurm/slurm.conf",
    "/etc/slurm-llnl/slurm.conf",
    "/run/slurm/conf/slurm.conf",
];
/// Their defaults differ between versions of Slurm, so the controller is asked for those that the file leaves out.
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

/// With what to warn of in its account of the reading.
pub fn read() -> Result<Parsed> {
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
    let Some(file) = places.find_map(|path| path.is_file().then(|| Source::open(&path).ok())?)
    else {
        let warning =
            "no slurm.conf can be read here, so one was put together from what scontrol shows";
        let mut parsed = Parsed::of(&Source::from_bytes(
            "the output of scontrol",
            put_together(&listing?)?,
        ))?;
        parsed.read.warnings.push(warning.into());
        return Ok(parsed);
    };
    let mut parsed = Parsed::of(&file)?;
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
            file.name()
        )),
    }
    Ok(parsed)
}

fn put_together(listing: &Parsed) -> Result<String> {
    let settings = listing
        .settings
        .iter()
        .filter(|setting| setting.shapes_schedules() && !["", "(null)"].contains(&&*setting.value));
    let mut lines: Vec<String> = settings.map(Setting::to_string).collect();
    let shown = |kind| run("scontrol", &["-a", "-o", "show", kind]);
    let pairs = |line: &str| -> Vec<(String, String)> {
        let pairs = line.split(' ').filter_map(|pair| pair.split_once('='));
        pairs
            .filter(|(_, value)| !["", "(null)", "N/A"].contains(value))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    };
    for node in shown("nodes")?.lines().map(pairs) {
        let own = OF_NODES.iter().filter_map(|(key, name)| {
            Some(format!(
                "{name}={}",
                node.iter().find(|(own, _)| own == key)?.1
            ))
        });
        lines.push(own.collect::<Vec<_>>().join(" "));
    }
    for partition in shown("partitions")?.lines().map(pairs) {
        let own = partition
            .iter()
            .filter(|(key, _)| !key.starts_with("Total") && key != "TRES");
        lines.push(
            own.map(|(key, value)| format!("{key}={value}"))
                .collect::<Vec<_>>()
                .join(" "),
        );
    }
    match lines.iter().any(|line| line.starts_with("NodeName=")) {
        true => Ok(lines.join("\n") + "\n"),
        false => Err(Error::Slurm(
            "no slurm.conf can be read, and scontrol shows no nodes; set SLURM_CONF to the file"
                .into(),
        )),
    }
}
