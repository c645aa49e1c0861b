//! Converts a change that is written in the syntax of `sacctmgr modify` into edits of a cluster's
//! QOS, associations or limits. `whatif` uses these edits for its trials.

use super::columns::{self, CLEAR, OF_ASSOCIATIONS, OF_QOS, Outcome};
use crate::core::error::{Error, Result, listed};
use crate::core::spec::{AssociationSpec, ClusterSpec, Edit, Limit, Share};
use crate::core::workload::TokenKind;
use crate::core::workload::site::{Tres, TresLimit};
use crate::edges::slurm::conf::Setting;

/// The limits that can also be set for the whole cluster, or for a partition.
pub const OF_CLUSTER: [&str; 6] = [
    "MaxJobsPU",
    "MaxTRESPU",
    "MaxJobsPA",
    "MaxTRESPA",
    "GrpJobs",
    "GrpTRES",
];
const SHARE: &str = "Share";

/// Returns the header that the change's key refers to, allowing for `sacctmgr`'s alternative
/// spellings.
fn header_among(change: &Setting, headers: &[&'static str]) -> Option<&'static str> {
    let key = change
        .key
        .to_lowercase()
        .replace("peruser", "pu")
        .replace("peraccount", "pa");
    let key = if ["fairshare", "shares"].contains(&key.as_str()) {
        SHARE
    } else {
        &key
    };
    headers
        .iter()
        .copied()
        .find(|header| header.eq_ignore_ascii_case(key))
}

fn header_of(change: &Setting, kind: &str, headers: &[&'static str]) -> Result<&'static str> {
    header_among(change, headers).ok_or_else(|| Error::unknown(kind, &change.key, headers))
}

/// Rejects a change whose value is invalid or is not modelled.
fn checked(change: &Setting, outcome: Outcome) -> Result<()> {
    match outcome.map_err(|expected| change.expects(expected))? {
        left_out if left_out.is_empty() => Ok(()),
        left_out => Err(Error::Usage(format!(
            "the simulation leaves out {}, so it cannot show what that does",
            listed(left_out)
        ))),
    }
}

pub fn of_qos(name: &str, changes: &[Setting], cluster: &ClusterSpec) -> Result<Edit> {
    let known = cluster
        .qos
        .iter()
        .find(|qos| qos.name.eq_ignore_ascii_case(name));
    let mut qos = known
        .cloned()
        .ok_or_else(|| Error::unknown("QOS", name, cluster.qos.iter().map(|qos| &qos.name)))?;
    for change in changes {
        let header = header_of(
            change,
            "setting of a QOS",
            &[&OF_QOS[..], &["Priority"]].concat(),
        )?;
        checked(change, columns::set_in_qos(&mut qos, header, &change.value))?;
    }
    Ok(Edit::Qos(qos))
}

/// Builds the edits for the associations that the line selects by `Account`, `User` and
/// `Partition`. Without a user, it selects the account itself. Without an account or a partition,
/// it matches any.
pub fn of_associations(line: &[Setting], cluster: &ClusterSpec) -> Result<Vec<Edit>> {
    let named = |key| {
        line.iter()
            .find(|setting| setting.is(key))
            .map(|setting| setting.value.as_str())
    };
    let is_subject = |association: &&AssociationSpec| {
        let names = [
            (&association.account, named("account")),
            (&association.user, named("user").or(Some(""))),
            (&association.partition, named("partition")),
        ];
        names
            .into_iter()
            .all(|(name, wanted)| wanted.is_none_or(|wanted| name.eq_ignore_ascii_case(wanted)))
    };
    let mut subjects = Vec::from_iter(cluster.associations.iter().filter(is_subject).cloned());
    if subjects.is_empty() {
        return Err(Error::Usage(
            "the cluster has no such account or user; check the names".into(),
        ));
    }
    for change in line.iter().filter(|setting| !is_selector(setting)) {
        let header = header_of(
            change,
            "setting of an account or user",
            &[&OF_ASSOCIATIONS[..], &[SHARE]].concat(),
        )?;
        for association in &mut subjects {
            match header {
                SHARE => association.shares = shares_in(change)?,
                _ => checked(
                    change,
                    columns::set_in_association(association, header, &change.value),
                )?,
            }
        }
    }
    Ok(subjects.into_iter().map(Edit::Association).collect())
}

pub fn is_selector(setting: &Setting) -> bool {
    ["account", "user", "partition"]
        .iter()
        .any(|key| setting.is(key))
}

fn shares_in(change: &Setting) -> Result<Share> {
    match change.lower().as_str() {
        "parent" => Ok(Share::Parent),
        CLEAR => Ok(Share::default()),
        number => number
            .parse::<u32>()
            .map(|shares| Share::Own(shares.into()))
            .map_err(|_| change.expects("whole shares, or `parent`")),
    }
}

pub fn is_cluster_limit(setting: &Setting) -> bool {
    header_among(setting, &OF_CLUSTER).is_some()
}

/// Builds the edit for a limit that belongs to no QOS. If `partition` is empty, the limit counts
/// the jobs of all partitions together.
pub fn of_cluster_limit(change: &Setting, partition: &str, cluster: &ClusterSpec) -> Result<Edit> {
    let header = header_of(change, "limit", &OF_CLUSTER)?;
    let of_tokens = cluster
        .tokens
        .filter(|_| cluster.is_pooled())
        .map(|kind| match kind {
            TokenKind::Cpus => Tres::Cpu,
            TokenKind::Nodes => Tres::Node,
            TokenKind::Gpus => Tres::Gpu(String::new()),
        });
    let value = match &of_tokens {
        Some(tres) => change.lower().replace(&format!("{tres}="), "tokens="),
        None => change.value.clone(),
    };
    let mut named = Vec::new();
    checked(change, columns::set_limits(&mut named, header, &value))?;
    let mut limits = Vec::new();
    for limit in &cluster.limits {
        let mut changed = vec![limit.tres_limit()];
        if limit.partition == partition {
            checked(change, columns::set_limits(&mut changed, header, &value))?;
            let is_same_kind = |tres_limit: &TresLimit| {
                (tres_limit.scope, &tres_limit.tres) == (limit.scope, &limit.tres)
            };
            if named.iter().any(is_same_kind) || !changed.iter().any(is_same_kind) {
                continue;
            }
        }
        limits.push(limit.clone());
    }
    let new = named
        .into_iter()
        .map(|TresLimit { scope, tres, most }| Limit {
            scope,
            tres,
            most,
            partition: partition.into(),
        });
    Ok(Edit::Limits(limits.into_iter().chain(new).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::edges::slurm::conf::Parsed;
    use crate::edges::slurm::db::{read_associations, read_qos};
    use crate::edges::table::{Source, TableSettings};

    fn cluster(associations: &str, qos: &str) -> ClusterSpec {
        let (source, settings) = (
            |text| Source::from_bytes("dump", text),
            TableSettings::default(),
        );
        ClusterSpec {
            associations: read_associations(&source(associations), &settings, true, true)
                .unwrap()
                .0,
            qos: read_qos(&source(qos), &settings, true).unwrap().0,
            ..ClusterSpec::default()
        }
    }

    #[test]
    fn an_edit_and_the_same_change_to_a_dump_give_equal_clusters() {
        let mut edited = cluster(
            "Account|User|RawShares|GrpTRES\nroot|||\n lab||3|cpu=4,mem=9G,node=1\n lab|ann|1|\n",
            "Name|Priority|MaxTRESPU\nnormal|1|cpu=4\n",
        );
        let line = |text| Parsed::line(text).unwrap();
        let mut edits = of_associations(
            &line("Account=LAB Fairshare=7 GrpTRES=cpu=8,node=-1 MaxJobs=2"),
            &edited,
        )
        .unwrap();
        edits.push(
            of_qos(
                "Normal",
                &line("MaxJobsPerUser=3 MaxWall=1:00:00 Priority=9"),
                &edited,
            )
            .unwrap(),
        );
        edits
            .iter()
            .for_each(|edit| _ = edit.apply(&mut edited).unwrap());
        let expected = cluster(
            "Account|User|RawShares|GrpTRES|MaxJobs\nroot||||\n lab||7|cpu=8,mem=9G|2\n lab|ann|1||\n",
            "Name|Priority|MaxTRESPU|MaxJobsPU|MaxWall\nnormal|9|cpu=4|3|01:00:00\n",
        );
        assert_eq!(edited, expected);
        assert!(of_associations(&line("User=bo MaxJobs=2"), &edited).is_err());
    }
}
