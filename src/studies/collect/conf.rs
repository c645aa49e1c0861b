//! Selects the part of a `slurm.conf` that `collect` writes to a site, and anonymises it on
//! request. Only settings that affect scheduling are kept, so no password is copied.

use super::aliases::{Aliases, Content};
use crate::edges::slurm::conf::{Parsed, Setting};

/// The prefixes of the keys that say who may use a partition.
const PEOPLE: [&str; 2] = ["allow", "deny"];
/// The prefixes of the keys that hold addresses or free text.
const PRIVATE: [&str; 11] = [
    "nodeaddr",
    "nodehostname",
    "bcastaddr",
    "allocnodes",
    "reason",
    "comment",
    "extra",
    "frontendaddr",
    "prioritysitefactorparameters",
    "mcsparameters",
    "schedulerauth",
];

fn starts_with_any(setting: &Setting, prefixes: &[&str]) -> bool {
    prefixes
        .iter()
        .any(|prefix| setting.key.to_lowercase().starts_with(prefix))
}

/// Returns only the settings that a site keeps.
pub fn stripped(conf: &Parsed) -> Parsed {
    let mut kept = conf.clone();
    kept.settings
        .retain(|setting| setting.shapes_schedules() && !starts_with_any(setting, &PRIVATE));
    for line in &mut kept.records {
        line.retain(|setting| !starts_with_any(setting, &PRIVATE));
    }
    kept
}

/// Shows the names of people and nodes in `conf` to `aliases`. This must precede `anonymise`.
pub fn learn(conf: &Parsed, aliases: &mut Aliases) {
    for setting in conf.settings.iter().chain(conf.records.iter().flatten()) {
        aliases.learn(Content::of(&setting.key), &setting.value);
        if setting.is("nodeset") {
            aliases.learn_node_set(&setting.value);
        }
        if starts_with_any(setting, &PEOPLE) && !setting.key.to_lowercase().ends_with("qos") {
            setting
                .words()
                .iter()
                .for_each(|name| aliases.learn_person(name));
        }
    }
}

pub fn anonymise(conf: &mut Parsed, aliases: &mut Aliases) {
    for line in &mut conf.records {
        line.retain(|setting| !starts_with_any(setting, &PEOPLE));
    }
    for setting in conf
        .settings
        .iter_mut()
        .chain(conf.records.iter_mut().flatten())
    {
        setting.value = aliases.rename(Content::of(&setting.key), &setting.value);
    }
}
