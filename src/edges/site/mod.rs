//! A site's own scheduler settings: `slurm.conf`, dumps of Slurm's database, and Hadoop's queues.

mod hadoop;
mod slurm_conf;
mod slurm_db;

pub use self::hadoop::read_queues;
pub use self::slurm_conf::SlurmConf;
pub use self::slurm_db::{read_qos, read_shares};
