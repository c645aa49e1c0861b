//! Defines the `sacctmgr` and `sshare` commands that produce a site's database files. All these
//! commands are read-only.

use super::command::ask_in_utc;
use crate::core::error::Result;
use crate::core::workload::time::{DAY, Millis, format_timestamp};
use crate::edges::slurm::db::columns::{OF_ASSOCIATIONS, OF_QOS};
use crate::edges::slurm::folder;

pub struct Dump {
    pub file: &'static str,
    /// What the dump contains, for the warning that is shown if it cannot be taken.
    pub content: &'static str,
    program: &'static str,
    arguments: Vec<String>,
}

pub(super) fn date(time: Millis) -> String {
    format_timestamp(time, "%FT%T")
}

/// Returns the commands for all the dumps. Some limits are requested only so that a replay can warn
/// that it does not model them. Future reservations are included, because jobs already wait for
/// them.
pub fn all(cluster: &str, from: Millis, now: Millis) -> [Dump; 6] {
    let start = format!("Start={}", date(from));
    let cluster = if cluster.is_empty() {
        String::new()
    } else {
        format!("Cluster={cluster}")
    };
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
        /// These columns exist from Slurm 21.08, 19.05 and 18.08 respectively. If the command
        /// fails, it is retried without them.
        const NEWER: &str = ",LimitFactor,PreemptExemptTime,MaxJobsAccruePA";
        let ask = |arguments: &[String]| {
            ask_in_utc(
                self.program,
                &Vec::from_iter(arguments.iter().map(String::as_str)),
            )
        };
        let older = Vec::from_iter(
            self.arguments
                .iter()
                .map(|argument| argument.replace(NEWER, "")),
        );
        Ok(match ask(&self.arguments)? {
            Err(_) if older != self.arguments => ask(&older)?,
            answer => answer,
        }?)
    }
}
