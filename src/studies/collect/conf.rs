//! What of a `slurm.conf` goes into a site. Only settings that shape a schedule do, so no password can.

use crate::edges::site::{Parsed, Setting};

/// The keys of nodes and partitions that name people, by their starts; and those that hold addresses or free text.
const PEOPLE: [&str; 2] = ["allow", "deny"];
const PRIVATE: [&str; 7] = [
    "nodeaddr",
    "nodehostname",
    "bcastaddr",
    "allocnodes",
    "reason",
    "comment",
    "extra",
];

/// `keeps_people` keeps the lists of who may use a partition.
pub fn text(conf: &Parsed, keeps_people: bool) -> String {
    let is_any = |setting: &Setting, starts: &[&str]| {
        starts
            .iter()
            .any(|start| setting.key.to_lowercase().starts_with(start))
    };
    conf.text(
        |setting| {
            setting.shapes_schedules()
                && !is_any(setting, &["prioritysitefactorparameters", "mcsparameters"])
        },
        |setting| !is_any(setting, &PRIVATE) && (keeps_people || !is_any(setting, &PEOPLE)),
    )
}

/// The names of its partitions, of their QOS and of features, which a site keeps.
pub fn names(conf: &Parsed) -> impl Iterator<Item = String> {
    let is_name = |setting: &&Setting| {
        ["partitionname", "qos", "nodeset", "feature", "features"]
            .iter()
            .any(|key| setting.is(key))
    };
    conf.records
        .iter()
        .flatten()
        .filter(is_name)
        .flat_map(Setting::words)
}
