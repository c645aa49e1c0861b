//! A job that has not been submitted, for which the user wants a forecast. This module gives it an
//! owner, and builds its resource request for each partition.

use std::collections::BTreeSet;

use super::present::Present;
use crate::core::compile::ResourceRequest;
use crate::core::error::{Error, Result};
use crate::core::workload::site::{Gres, SiteConfig, Totals};
use crate::core::workload::time::Span;
use crate::core::workload::{Request, TokenKind};

#[derive(Debug, Clone)]
pub struct HypotheticalJob {
    pub time: Span,
    /// The total number of CPUs. If `nodes` is not given, the job takes as few nodes as possible.
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    pub gpus: u32,
    pub gpu_type: String,
    /// The memory on each node, in megabytes. 0 means all of a node's memory.
    pub memory: Option<u64>,
    pub constraint: String,
    pub is_exclusive: bool,
    /// The partitions to try. An empty list means all partitions.
    pub partitions: Vec<String>,
    pub user: String,
    /// The account and the QOS default to those of the user's last job.
    pub account: Option<String>,
    pub qos: Option<String>,
}

/// A partition's name, with the job as placed in it or Slurm's reason why the job cannot run there.
pub type Placed = (String, Result<Request, &'static str>);

impl HypotheticalJob {
    /// Returns the account and the QOS that the job would have.
    pub fn owner(&self, present: &Present, config: &SiteConfig) -> Result<[String; 2]> {
        let (names, user) = (&present.names, self.user.to_lowercase());
        let jobs = present
            .stays
            .iter()
            .map(|stay| &stay.request)
            .chain(&present.pending);
        let last = jobs
            .filter(|job| names.users.get(job.user) == self.user)
            .max_by_key(|job| job.submit);
        let listed = config
            .associations
            .named
            .keys()
            .filter(|[_, listed_user, _]| *listed_user == user && !user.is_empty())
            .map(|[account, ..]| account.as_str())
            .min();
        let account = self
            .account
            .as_deref()
            .or(last.map(|job| names.aus.name(job.au)))
            .or(listed)
            .unwrap_or_default();
        let listed = config
            .associations
            .named
            .keys()
            .map(|[account, ..]| account.as_str());
        let known =
            BTreeSet::from_iter(listed.chain(names.aus.all().skip(1).map(|au| names.aus.name(au))));
        if self.account.is_some()
            && !known.is_empty()
            && !known.iter().any(|name| name.eq_ignore_ascii_case(account))
        {
            return Err(Error::unknown("account", account, known));
        }
        if let Some(qos) = self
            .qos
            .as_ref()
            .filter(|qos| !config.qos.is_empty() && config.qos_named(qos).is_none())
        {
            return Err(Error::unknown(
                "QOS",
                qos,
                config.qos.iter().map(|known_qos| &known_qos.name),
            ));
        }
        let last_qos = last.map(|job| names.qos.get(job.qos));
        let qos = self.qos.as_deref().or(last_qos).unwrap_or("normal");
        Ok([account, qos].map(String::from))
    }

    /// Adds a variant of the job to `present` for each partition in which it can run.
    pub fn place(
        &self,
        [account, qos]: &[String; 2],
        present: &mut Present,
        config: &SiteConfig,
        tokens: Option<TokenKind>,
    ) -> Result<Vec<Placed>> {
        // The last partition is the unnamed one, which is only used if there is no other.
        let partition_names = || {
            config
                .partitions
                .iter()
                .map(|partition| &partition.name)
                .take((config.partitions.len() - 1).max(1))
        };
        let names: Vec<&String> = if self.partitions.is_empty() {
            partition_names().collect()
        } else {
            self.partitions.iter().collect()
        };
        let mut placed = Vec::new();
        for name in names {
            let partition = partition_names()
                .position(|known| known == name)
                .ok_or_else(|| Error::unknown("partition", name, partition_names()))?;
            let resources = if config.is_pooled {
                self.resources_in_pool(partition, tokens)?
            } else {
                self.resources(config, partition)
            };
            let partition_config = &config.partitions[partition];
            let job = match present.builder.shape(&[&resources]) {
                _ if !partition_config.is_up => Err("PartitionDown"),
                _ if config
                    .longest_limit(partition, config.qos_named(qos))
                    .is_some_and(|most| self.time.0 > most) =>
                {
                    Err("PartitionTimeLimit")
                }
                (Some(shape), None) => {
                    let tokens = resources.totals.cpus.min(present.names.capacity.into()) as u32;
                    let request = Request {
                        submit: present.now,
                        limit: self.time.0,
                        tokens,
                        ..Request::default()
                    };
                    Ok(present.add_job(
                        request,
                        shape,
                        partition,
                        [account, &self.user, qos, name, ""],
                        None,
                    ))
                }
                _ => Err("PartitionConfig"),
            };
            placed.push((name.clone(), job));
        }
        Ok(placed)
    }

    fn resources_in_pool(
        &self,
        partition: usize,
        kind: Option<TokenKind>,
    ) -> Result<ResourceRequest> {
        let (setting, count) = match kind {
            Some(TokenKind::Nodes) => ("nodes", self.nodes),
            Some(TokenKind::Gpus) => ("gpus", Some(self.gpus).filter(|&gpus| gpus > 0)),
            _ => ("cpus", self.cpus),
        };
        let names_a_size = self.cpus.is_some() || self.nodes.is_some() || self.gpus > 0;
        let count = count.or((!names_a_size).then_some(1));
        let cpus = count.ok_or_else(|| {
            Error::setting(
                "this cluster counts only one resource, so give the job's size with %s",
                &[setting],
            )
        })?;
        Ok(ResourceRequest::of_pool(partition, cpus.max(1).into()))
    }

    fn resources(&self, config: &SiteConfig, partition: usize) -> ResourceRequest {
        let partition_config = &config.partitions[partition];
        let largest = |of: fn(Totals) -> u64| {
            partition_config
                .nodes
                .ones()
                .map(|node| of(config.size_of([node])))
                .max()
                .unwrap_or(0)
                .max(1)
        };
        let (cpus, gpus) = (u64::from(self.cpus.unwrap_or(1)), u64::from(self.gpus));
        let fewest = cpus
            .div_ceil(largest(|size| size.cpus))
            .max(gpus.div_ceil(largest(|size| size.gpus)));
        let nodes = self.nodes.map_or(fewest, u64::from).max(1);
        let (asked_cpus, (for_cpu, for_node)) = (cpus.max(nodes), partition_config.default_memory);
        let memory = match self.memory {
            // With no default, Slurm gives a job all the memory of its nodes.
            None if partition_config.default_memory == (0, 0) => 0,
            None if for_cpu > 0 => for_cpu.saturating_mul(asked_cpus),
            Some(0) => largest(|size| size.memory).saturating_mul(nodes),
            each => each.unwrap_or(for_node).saturating_mul(nodes),
        };
        let cpus = if self.is_exclusive || partition_config.gives_whole_nodes {
            asked_cpus.max(nodes * largest(|size| size.cpus))
        } else {
            config.in_whole_cores(partition, asked_cpus)
        };
        let takes_all_memory = config.counts_memory
            && self.memory.is_none()
            && partition_config.default_memory == (0, 0);
        let typed = Gres {
            name: Gres::GPU.into(),
            kind: self.gpu_type.to_lowercase(),
            count: self.gpus,
        };
        ResourceRequest {
            partition,
            totals: Totals {
                nodes,
                cpus,
                memory: memory.min(1 << 48),
                gpus,
            },
            asked_cpus,
            is_whole: self.is_exclusive || takes_all_memory,
            devices: Vec::from_iter((!typed.kind.is_empty()).then_some(typed)),
            held_gpu_type: self.gpu_type.to_lowercase(),
            constraint: self.constraint.clone(),
            ..ResourceRequest::default()
        }
    }
}
