//! A limit of a site, as an administrator names it and changes it.

use crate::core::workload::site::{LimitCounter, Setter, Site, TresLimit};
use crate::edges::slurm::db::columns::spelled;

/// A limit that the cluster, a QOS or an association sets.
#[derive(Debug, Clone)]
pub struct NamedLimit {
    /// The keys that select its owner in a trial, such as `QOS`, each with a name.
    owner: Vec<(&'static str, String)>,
    setter: Setter,
    pub tres_limit: TresLimit,
}

impl NamedLimit {
    /// `None` for a licence, and for the throttle of an array.
    pub fn of(
        site: &Site,
        LimitCounter {
            key, tres_limit, ..
        }: &LimitCounter,
    ) -> Option<Self> {
        let (key, config) = (key.as_ref()?, &site.config);
        let owner = match key.setter {
            Setter::Cluster => Vec::from_iter(
                config.limits[key.place]
                    .1
                    .map(|partition| ("PartitionName", config.partitions[partition].name.clone())),
            ),
            Setter::Qos(qos) => vec![("QOS", config.qos[qos].name.clone())],
            Setter::Association(association) => {
                let (names, _) = config
                    .associations
                    .named
                    .iter()
                    .find(|&(_, &at)| at == association)?;
                let keys = ["Account", "User", "Partition"].into_iter();
                keys.zip(names.clone())
                    .filter(|(_, name)| !name.is_empty())
                    .collect()
            }
        };
        Some(Self {
            owner,
            setter: key.setter,
            tres_limit: tres_limit.clone(),
        })
    }

    pub fn raised_by_half(&self) -> Self {
        let most = self
            .tres_limit
            .most
            .saturating_add(self.tres_limit.most.div_ceil(2));
        Self {
            tres_limit: TresLimit {
                most,
                ..self.tres_limit.clone()
            },
            ..self.clone()
        }
    }

    fn setting(&self) -> String {
        spelled(&self.tres_limit, self.setter.is_association())
    }

    /// As a trial would set it, such as `QOS=normal MaxJobsPU=20`.
    pub fn text(&self) -> String {
        let owner = self
            .owner
            .iter()
            .map(|(key, name)| format!("{key}={name} "));
        owner.chain([self.setting()]).collect()
    }

    /// The command that sets it on a real cluster. There is none for a limit of a cluster file.
    pub fn command(&self) -> Option<String> {
        let entity = match self.setter {
            Setter::Cluster => return None,
            Setter::Qos(_) => "QOS",
            Setter::Association(_) if self.owner.iter().any(|(key, _)| *key == "User") => "User",
            Setter::Association(_) => "Account",
        };
        let condition = |(key, name): &(&str, String)| {
            format!("{}={name}", if *key == entity { "Name" } else { key })
        };
        let conditions = Vec::from_iter(self.owner.iter().map(condition)).join(" ");
        Some(format!(
            "sacctmgr modify {} where {conditions} set {}",
            entity.to_lowercase(),
            self.setting()
        ))
    }
}
