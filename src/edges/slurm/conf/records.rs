//! Merges each node or partition line of a `slurm.conf` with the `DEFAULT` lines before it. It also
//! derives a node's CPU count in the way that Slurm does.

use std::collections::{BTreeMap, BTreeSet};

use super::syntax::Setting;
use crate::core::error::Result;
use crate::core::spec::NodeGroup;

/// The settings of one node line or partition line, keyed by their names in lower case.
pub struct Record<'s> {
    pub name: &'s Setting,
    explicit: BTreeMap<String, &'s Setting>,
    defaults: std::rc::Rc<BTreeMap<String, &'s Setting>>,
}

/// Returns the lines whose first key is `kind`. Each inherits from the `DEFAULT` lines before it.
pub fn with_defaults<'s>(lines: &'s [Vec<Setting>], kind: &str) -> Vec<Record<'s>> {
    let (mut records, mut defaults) = (Vec::new(), std::rc::Rc::new(BTreeMap::new()));
    for (name, rest) in lines
        .iter()
        .filter_map(|line| line.split_first())
        .filter(|(name, _)| name.is(kind))
    {
        let explicit = rest
            .iter()
            .map(|setting| (setting.key.to_lowercase(), setting));
        if name.value.eq_ignore_ascii_case("default") {
            std::rc::Rc::make_mut(&mut defaults).extend(explicit);
        } else {
            records.push(Record {
                name,
                explicit: explicit.collect(),
                defaults: defaults.clone(),
            });
        }
    }
    records
}

impl Record<'_> {
    pub fn get(&self, key: &str) -> Option<&Setting> {
        self.explicit
            .get(key)
            .or_else(|| self.defaults.get(key))
            .copied()
    }

    /// Looks up a setting that has two names. A value on the line itself takes precedence over a
    /// default under either name.
    pub fn get_either(&self, key: &str, other: &str) -> Option<&Setting> {
        [&self.explicit, &*self.defaults]
            .into_iter()
            .find_map(|settings| settings.get(key).or(settings.get(other)))
            .copied()
    }

    pub fn settings(&self) -> impl Iterator<Item = &Setting> {
        let inherited = self
            .defaults
            .iter()
            .filter(|(key, _)| !self.explicit.contains_key(*key));
        self.explicit
            .iter()
            .chain(inherited)
            .map(|(_, setting)| *setting)
    }

    /// Returns a node group in which only the CPU and core counts are set.
    pub fn processors(&self) -> Result<NodeGroup> {
        // Slurm replaces a count of 0 by 1.
        let count = |keys: &[&str]| {
            let setting = keys.iter().find_map(|key| self.get(key));
            setting
                .map(|setting| setting.small_number().map(|count| u64::from(count).max(1)))
                .transpose()
        };
        let boards = count(&["boards"])?.unwrap_or(1);
        let cores_per_socket = count(&["corespersocket"])?.unwrap_or(1);
        let threads_per_core = count(&["threadspercore"])?.unwrap_or(1);
        let stated_cpus = count(&["cpus", "procs"])?;

        let per_socket = cores_per_socket * threads_per_core;
        let implied_sockets = stated_cpus
            .filter(|cpus| cpus % per_socket == 0)
            .map(|cpus| cpus / per_socket);
        let stated_sockets = count(&["socketsperboard"])?
            .map(|sockets| boards * sockets)
            .or(count(&["sockets"])?);
        let sockets = stated_sockets.or(implied_sockets).unwrap_or(boards);
        let cores = sockets * cores_per_socket;
        let threads = cores.saturating_mul(threads_per_core);
        // `CPUs` may count sockets, cores or threads. Slurm replaces any other value with the
        // number of threads.
        let cpus = stated_cpus
            .filter(|cpus| [sockets, cores, threads].contains(cpus))
            .unwrap_or(threads);

        let cpus_per_core = if cores >= cpus { 1 } else { threads_per_core };
        let reserved_cores = self.reserved_cores(cores, cpus_per_core)?;
        let [cpus, cpus_per_core, reserved_cores] =
            [cpus, cpus_per_core, reserved_cores].map(|count| count.min(u32::MAX.into()) as u32);
        Ok(NodeGroup {
            cpus,
            cpus_per_core,
            reserved_cores,
            ..NodeGroup::default()
        })
    }

    /// Returns the number of cores reserved for the system. `CpuSpecList` reserves the whole core
    /// of each listed CPU, and overrides `CoreSpecCount`.
    fn reserved_cores(&self, cores: u64, cpus_per_core: u64) -> Result<u64> {
        let Some(list) = self.get("cpuspeclist") else {
            let count = u64::from(
                self.get("corespeccount")
                    .map_or(Ok(0), Setting::small_number)?,
            );
            return Ok(if count >= cores { 1 } else { count });
        };
        let mut reserved = BTreeSet::new();
        for range in list.words() {
            let (first, last) = range.split_once('-').unwrap_or((&range, &range));
            let bounds = first.parse::<u16>().ok().zip(last.parse::<u16>().ok());
            let (first, last) =
                bounds.ok_or_else(|| list.expects("a list of CPUs such as 0-3,8"))?;
            reserved.extend(u64::from(first) / cpus_per_core..=u64::from(last) / cpus_per_core);
        }
        // Slurm ignores a list that names a CPU which the node lacks.
        Ok(if reserved.last() >= Some(&cores) {
            0
        } else {
            reserved.len() as u64
        })
    }
}
