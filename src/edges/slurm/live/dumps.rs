//! The dumps of Slurm's database that a site has beside its jobs. Every command here only reads.

use super::command::ask_in_utc;
use crate::core::error::Result;
use crate::core::workload::time::{DAY, Millis, format_timestamp};
use crate::edges::slurm::db::columns::{OF_ASSOCIATIONS, OF_QOS};
use crate::edges::slurm::folder;

pub struct Dump {
    pub file: &'static str,
    /// What a replay lacks without it.
    pub content: &'static str,
    program: &'static str,
    arguments: Vec<String>,
}

pub(super) fn date(time: Millis) -> String {
    format_timestamp(time, "%FT%T")
}

/// Some limits are only asked for so that a replay can say that it leaves them out. Jobs already
/// wait for a reservation that has not begun, so those are asked for too.
pub fn all(cluster: &str, from: Millis, now: Millis) -> [Dump; 6] {
    let (start, cluster) = (
        format!("Start={}", date(from)),
        if cluster.is_empty() {
            String::new()
        } else {
            format!("Cluster={cluster}")
        },
    );
    let later = date(now + 365 * DAY);
    let (of_associations, of_qos) = (OF_ASSOCIATIONS.join(","), OF_QOS.join(","));
    let dump = |file, content, program, arguments: String| Dump {
        file,
        content,
        program,
        arguments: arguments.split_whitespace().map(String::from).collect(),
    };
    [
        dump(
            folder::ASSOCIATIONS,
            "the shares and limits of accounts and users",
            "sacctmgr",
            format!(
                "-P show assoc {cluster} \
                 format=Account,User,Partition,ParentName,Share,{of_associations},GrpTRESMins,\
                 GrpWall,GrpJobsAccrue,MinPrioThreshold"
            ),
        ),
        dump(
            folder::SHARES,
            "the fair-share usage of earlier jobs",
            "sshare",
            "-a -m -P".into(),
        ),
        dump(
            folder::QOS,
            "the priorities and limits of QOS",
            "sacctmgr",
            format!(
                "-P show qos \
                 format=Name,Priority,{of_qos},PreemptExemptTime,MaxJobsAccruePA,GrpTRESMins,\
                 GrpWall,GrpJobsAccrue,MinPrioThreshold,UsageThreshold,\
                 MaxTRESRunMinsPU,MaxTRESRunMinsPA"
            ),
        ),
        dump(
            folder::EVENTS,
            "outages",
            "sacctmgr",
            format!("-P show event Event=Node {cluster} {start} format=NodeName,Start,End,State"),
        ),
        dump(
            folder::NODE_LISTS,
            "the times at which nodes were added",
            "sacctmgr",
            format!("-P show event Event=Cluster {cluster} {start} format=Start,End,ClusterNodes"),
        ),
        dump(
            folder::RESERVATIONS,
            "reservations",
            "sacctmgr",
            format!(
                "-P show reservation {cluster} {start} End={later} \
                 format=Name,Start,End,NodeNames,Flags,TRES"
            ),
        ),
    ]
}

impl Dump {
    pub fn take(&self) -> Result<String> {
        /// Slurm has these from 21.08, 19.05 and 18.08.
        const NEWER: &str = ",LimitFactor,PreemptExemptTime,MaxJobsAccruePA";
        let ask = |arguments: &[String]| {
            ask_in_utc(
                self.program,
                &Vec::from_iter(arguments.iter().map(String::as_str)),
            )
        };
        let older = Vec::from_iter(self.arguments.iter().map(|own| own.replace(NEWER, "")));
        Ok(match ask(&self.arguments)? {
            Err(_) if older != self.arguments => ask(&older)?,
            answer => answer,
        }?)
    }
}
