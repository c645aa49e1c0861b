//! Writes a limit of a site in the form that an administrator uses: as the text of a `whatif`
//! trial, or as an `sacctmgr` command.

use crate::core::workload::site::{LimitCounter, Setter, Site, TresLimit};
use crate::edges::slurm::db::columns::spelled;

/// A limit that the cluster, a QOS or an association sets.
#[derive(Debug, Clone)]
pub struct NamedLimit {
    /// The keys and names that select the limit's owner in a trial, such as `QOS` and `normal`.
    owner: Vec<(&'static str, String)>,
    setter: Setter,
    pub tres_limit: TresLimit,
}

impl NamedLimit {
    /// Returns `None` if the counter belongs to a licence or to the throttle of an array.
    pub fn of(
        site: &Site,
        LimitCounter {
            key, tres_limit, ..
        }: &LimitCounter,
    ) -> Option<Self> {
        let (key, config) = (key.as_ref()?, &site.config);
        let owner = match key.setter {
            Setter::Cluster => {
                let partition = config.limits[key.place].1;
                Vec::from_iter(
                    partition.map(|at| ("PartitionName", config.partitions[at].name.clone())),
                )
            }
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

    /// The text of a trial that sets this limit, such as `QOS=normal MaxJobsPU=20`.
    pub fn text(&self) -> String {
        let owner = self
            .owner
            .iter()
            .map(|(key, name)| format!("{key}={name} "));
        owner.chain([self.setting()]).collect()
    }

    /// The command that sets this limit on a real cluster, or `None` for a limit from a cluster
    /// file.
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
