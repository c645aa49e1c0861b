//! The lines of nodes and partitions in a `slurm.conf`.

use std::collections::BTreeMap;

use super::syntax::Setting;
use crate::core::error::Result;
use crate::core::policy::slurm_site::Partition;

/// The settings of one node line or partition, by their keys in lower case.
pub struct Record<'s> {
    pub name: &'s Setting,
    own: BTreeMap<String, &'s Setting>,
    defaults: std::rc::Rc<BTreeMap<String, &'s Setting>>,
}

/// The lines that open with `kind`, each on top of the `DEFAULT` lines before it.
pub fn with_defaults<'s>(lines: &'s [Vec<Setting>], kind: &str) -> Vec<Record<'s>> {
    let (mut records, mut defaults) = (Vec::new(), std::rc::Rc::new(BTreeMap::new()));
    for (name, rest) in lines
        .iter()
        .filter_map(|line| line.split_first())
        .filter(|(name, _)| name.is(kind))
    {
        let own = rest
            .iter()
            .map(|setting| (setting.key.to_lowercase(), setting));
        if name.value.eq_ignore_ascii_case("default") {
            std::rc::Rc::make_mut(&mut defaults).extend(own);
        } else {
            records.push(Record {
                name,
                own: own.collect(),
                defaults: defaults.clone(),
            });
        }
    }
    records
}

impl Record<'_> {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.own
            .get(key)
            .or_else(|| self.defaults.get(key))
            .copied()
    }

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        let inherited = self
            .defaults
            .iter()
            .filter(|(key, _)| !self.own.contains_key(*key));
        self.own
            .iter()
            .chain(inherited)
            .map(|(_, setting)| *setting)
    }

    /// The first of these keys that is set, or else 1.
    pub fn number(&self, keys: &[&str]) -> Result<u64> {
        keys.iter()
            .find_map(|key| self.get(key))
            .map_or(Ok(1), |setting| setting.small_number().map(u64::from))
    }

    /// The old `Priority` overrides both of the keys that replaced it.
    pub fn partition(&self) -> Result<Partition> {
        Ok(Partition {
            name: self.name.value.clone(),
            job_factor: self.number(&["priority", "priorityjobfactor"])? as u32,
            tier: self.number(&["priority", "prioritytier"])? as u16,
        })
    }

    /// How many nodes the line names, and the CPUs that jobs can have on each.
    pub fn nodes(&self) -> Result<(u64, u64)> {
        let threads = self.number(&["threadspercore"])?;
        let sockets = match self.get("socketsperboard").or(self.get("boards")) {
            Some(_) => self.number(&["boards"])? * self.number(&["socketsperboard", "sockets"])?,
            None => self.number(&["sockets"])?,
        };
        let cpus = match self.get("cpus").or(self.get("procs")) {
            Some(cpus) => cpus.small_number()?.into(),
            None => sockets * self.number(&["corespersocket"])? * threads,
        };
        let kept = self
            .get("corespeccount")
            .map_or(Ok(0), Setting::small_number)?;
        Ok((
            self.name.hosts()?.count(),
            cpus.saturating_sub(u64::from(kept) * threads),
        ))
    }
}
