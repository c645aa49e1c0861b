//! Names the files in a site's folder. `collect` writes these files, and the commands that replay a
//! site read them.

pub const JOBS: &str = "sacct.psv";
pub const CONF: &str = "slurm.conf";
pub const ASSOCIATIONS: &str = "assoc.txt";
pub const SHARES: &str = "shares.txt";
pub const QOS: &str = "qos.txt";
pub const EVENTS: &str = "events.txt";
/// The nodes that the cluster had, for each period in which they did not change.
pub const NODE_LISTS: &str = "node-lists.txt";
pub const RESERVATIONS: &str = "reservations.txt";
/// The start of the period that the job dump covers, in seconds since 1970.
pub const SINCE: &str = "since.txt";

pub const ALL: [&str; 9] = [
    NODE_LISTS,
    CONF,
    JOBS,
    ASSOCIATIONS,
    SHARES,
    QOS,
    EVENTS,
    RESERVATIONS,
    SINCE,
];
