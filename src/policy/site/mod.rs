//! A site's own scheduler settings: `slurm.conf`, dumps of Slurm's database, and Hadoop's queues.

mod hadoop;
mod slurm_conf;
mod slurm_db;

pub use self::hadoop::read_queues;
pub use self::slurm_conf::SlurmConf;
pub use self::slurm_db::{Shares, read_qos};
use super::Admission;
use crate::model::SlurmWeights;

/// All that goes into Slurm's order of the queue.
#[derive(Debug, Clone)]
pub struct SlurmSite {
    pub weights: SlurmWeights,
    /// What Slurm does with that order, if a `slurm.conf` has said.
    pub admission: Option<Admission>,
    pub partitions: Vec<Partition>,
    pub qos: Vec<(String, u32)>,
    pub shares: Option<Shares>,
    /// `NO_NORMAL_PART` and `NO_NORMAL_QOS`: priorities count as they are, not over the largest.
    pub raw_partition: bool,
    pub raw_qos: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Partition {
    pub name: String,
    pub job_factor: u32,
    pub tier: u16,
}

impl SlurmSite {
    /// Slurm's default `bf_max_job_test`.
    pub const DEFAULT_DEPTH: usize = 500;

    pub fn with_weights(weights: SlurmWeights) -> Self {
        Self {
            weights,
            admission: None,
            partitions: Vec::new(),
            qos: Vec::new(),
            shares: None,
            raw_partition: false,
            raw_qos: false,
        }
    }

    pub fn partition_factor_and_tier(&self, name: &str) -> (f64, u16) {
        let own = self.partitions.iter().find(|partition| partition.name.eq_ignore_ascii_case(name));
        let (factor, tier) = own.map_or((1, 1), |partition| (partition.job_factor, partition.tier));
        (normalised(factor, self.partitions.iter().map(|partition| partition.job_factor), self.raw_partition), tier)
    }

    pub fn qos_factor(&self, name: &str) -> f64 {
        let own =
            self.qos.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map_or(0, |&(_, priority)| priority);
        normalised(own, self.qos.iter().map(|&(_, priority)| priority), self.raw_qos)
    }
}

fn normalised(own: u32, all: impl Iterator<Item = u32>, raw: bool) -> f64 {
    f64::from(own) / if raw { 1.0 } else { f64::from(all.max().unwrap_or(1).max(1)) }
}
