//! A site's own scheduler settings: `slurm.conf`, dumps of Slurm's database, and Hadoop's queues.

pub mod folder;
mod hadoop;
mod slurm_calendar;
mod slurm_conf;
mod slurm_db;
pub mod slurm_db_edit;
pub mod slurm_limits;

pub use self::hadoop::read_queues;
pub use self::slurm_calendar::{Dump, read_events, read_reservations};
pub use self::slurm_conf::{Parsed, Rewritten, Setting, SlurmConf, changeable_keys, rewrite};
pub use self::slurm_db::{read_qos, read_shares};
