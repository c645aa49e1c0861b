//! A job that has not been submitted.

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
    /// In all. With no number of nodes, it takes the fewest.
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    pub gpus: u32,
    pub gpu_type: String,
    /// In megabytes, on each node; 0 for all that a node has.
    pub memory: Option<u64>,
    pub constraint: String,
    pub is_exclusive: bool,
    /// Empty for all.
    pub partitions: Vec<String>,
    pub user: String,
    /// By default, those of the user's last job.
    pub account: Option<String>,
    pub qos: Option<String>,
}

/// The job in one partition, or Slurm's word for why it cannot run there.
pub type Placed = (String, Result<Request, &'static str>);

impl HypotheticalJob {
    /// The account and the QOS that it would have.
    pub fn owner(&self, present: &Present, config: &SiteConfig) -> Result<[String; 2]> {
        let (names, user) = (&present.names, self.user.to_lowercase());
        let own = present
            .stays
            .iter()
            .map(|stay| &stay.request)
            .chain(&present.pending);
        let last = own
            .filter(|job| names.users.get(job.user) == self.user)
            .max_by_key(|job| job.submit);
        let listed = config
            .associations
            .named
            .keys()
            .filter(|[_, own, _]| *own == user && !user.is_empty())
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
            && !known.iter().any(|own| own.eq_ignore_ascii_case(account))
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
                config.qos.iter().map(|own| &own.name),
            ));
        }
        Ok([
            account,
            self.qos
                .as_deref()
                .or(last.map(|job| names.qos.get(job.qos)))
                .unwrap_or("normal"),
        ]
        .map(String::from))
    }

    pub fn place(
        &self,
        [account, qos]: &[String; 2],
        present: &mut Present,
        config: &SiteConfig,
        tokens: Option<TokenKind>,
    ) -> Result<Vec<Placed>> {
        // The partition without a name only counts where there is no other.
        let all = || {
            config
                .partitions
                .iter()
                .map(|own| &own.name)
                .take((config.partitions.len() - 1).max(1))
        };
        let names: Vec<&String> = if self.partitions.is_empty() {
            all().collect()
        } else {
            self.partitions.iter().collect()
        };
        let mut placed = Vec::new();
        for name in names {
            let partition = all()
                .position(|known| known == name)
                .ok_or_else(|| Error::unknown("partition", name, all()))?;
            let ask = if config.is_pooled {
                self.ask_of_pool(partition, tokens)?
            } else {
                self.ask(config, partition)
            };
            let own = &config.partitions[partition];
            let job = match present.builder.shape(&[&ask]) {
                _ if !own.is_up => Err("PartitionDown"),
                _ if config
                    .longest_limit(partition, config.qos_named(qos))
                    .is_some_and(|most| self.time.0 > most) =>
                {
                    Err("PartitionTimeLimit")
                }
                (Some(shape), None) => {
                    let tokens = ask.totals.cpus.min(present.names.capacity.into()) as u32;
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

    fn ask_of_pool(&self, partition: usize, kind: Option<TokenKind>) -> Result<ResourceRequest> {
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

    fn ask(&self, config: &SiteConfig, partition: usize) -> ResourceRequest {
        let own = &config.partitions[partition];
        let most = |of: fn(Totals) -> u64| {
            own.nodes
                .ones()
                .map(|node| of(config.size_of([node])))
                .max()
                .unwrap_or(0)
                .max(1)
        };
        let (cpus, gpus) = (u64::from(self.cpus.unwrap_or(1)), u64::from(self.gpus));
        let fewest = cpus
            .div_ceil(most(|size| size.cpus))
            .max(gpus.div_ceil(most(|size| size.gpus)));
        let nodes = self.nodes.map_or(fewest, u64::from).max(1);
        let (asked_cpus, (for_cpu, for_node)) = (cpus.max(nodes), own.default_memory);
        let memory = match self.memory {
            // With no default, Slurm gives a job all the memory of its nodes.
            None if own.default_memory == (0, 0) => 0,
            None if for_cpu > 0 => for_cpu.saturating_mul(asked_cpus),
            Some(0) => most(|size| size.memory).saturating_mul(nodes),
            each => each.unwrap_or(for_node).saturating_mul(nodes),
        };
        let cpus = if self.is_exclusive || own.gives_whole_nodes {
            asked_cpus.max(nodes * most(|size| size.cpus))
        } else {
            config.in_whole_cores(partition, asked_cpus)
        };
        let takes_all_memory =
            config.counts_memory && self.memory.is_none() && own.default_memory == (0, 0);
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
