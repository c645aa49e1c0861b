//! This module finds the seats of each job. A seat is the job's shape and class in one of the
//! partitions that it may run in. Most jobs repeat an earlier request, so shapes and classes are
//! cached.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::builder::{Misfit, Owner, ResourceRequest, SiteBuilder};
use super::constraint;
use crate::core::error::some_of;
use crate::core::spec::{JobLog, LoggedRequest, Memory};
use crate::core::workload::site::{Gres, Seat, SiteConfig, SiteJob, Totals};
use crate::core::workload::{Catalog, Names, Request};

/// Everything that a row's shape depends on. It is the key of the cache of shapes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    asked: u32,
    had_whole_nodes: bool,
    has_started: bool,
    /// The GPU type that the job is restricted to, as a number in [`Seater::gpu_types`].
    gpu_type: u32,
}

/// One way to place a job. `shape` is `None` if no nodes could hold the job in that way.
#[derive(Clone, Copy)]
struct Choice {
    partition: usize,
    shape: Option<u32>,
    misfit: Option<Misfit>,
}

pub struct Seater<'s> {
    pub config: &'s SiteConfig,
    /// The cluster that the jobs really ran on.
    ran_on: &'s SiteConfig,
    log: &'s JobLog,
    catalog: &'s Catalog,
    reservations: Names,
    builder: SiteBuilder,
    /// For each host list: its nodes, the total CPUs that they had when the jobs ran, and their GPU
    /// type if they have only one and the record omits GPU types.
    lists: Vec<(Box<[u32]>, u64, u32)>,
    gpu_types: Names,
    /// The names of the generic resources that some node has.
    gres_names: Vec<&'s str>,
    /// The partitions that a trial adds. No recorded job names them.
    new_partitions: Vec<usize>,
    choices: FxHashMap<Vec<Key>, Arc<[Choice]>>,
    /// `keys` and `seats` are scratch buffers, kept between jobs to avoid allocating.
    keys: Vec<Key>,
    seats: Vec<Seat>,
    classes: FxHashMap<([u32; 4], usize, bool), u32>,
    kept_to_a_type: usize,
    /// The combinations of restricted partition, account and QOS with which a job has started. They
    /// show who is allowed by the partition's lists of accounts, groups and QOS.
    admitted: FxHashSet<(usize, u32, u32)>,
}

/// Converts hosts to node numbers. The result is empty if the cluster lacks any of the hosts.
fn nodes_in(config: &SiteConfig, log: &JobLog, hosts: &[u32]) -> Box<[u32]> {
    let nodes = hosts
        .iter()
        .map(|&host| config.node_numbers.get(log.hosts.get(host)).copied());
    nodes.collect::<Option<_>>().unwrap_or_default()
}

fn licence_names(asked: &LoggedRequest) -> impl Iterator<Item = &str> {
    asked.licences().map(|(name, _)| name.as_str())
}

impl<'s> Seater<'s> {
    pub fn new(
        [config, ran_on]: [&'s Arc<SiteConfig>; 2],
        log: &'s JobLog,
        requests: &[Request],
        catalog: &'s Catalog,
        reservations: Names,
    ) -> Self {
        let mut gpu_types = Names::default();
        for (kind, _) in ran_on.nodes.iter().flat_map(|node| node.gpu_types.iter()) {
            gpu_types.intern(kind);
        }
        // Slurm enforces a GPU type even if it does not record it. `gpu_types` always contains the
        // empty name, so a length above 2 means at least two types.
        let hides_types =
            gpu_types.len() > 2 && log.asked.iter().all(|asked| asked.held_gpu_type.is_empty());
        let list = |hosts: &[u32]| {
            let recorded_nodes = nodes_in(ran_on, log, hosts);
            let recorded_nodes = || recorded_nodes.iter().map(|&node| node as usize);
            let mut kinds = recorded_nodes()
                .flat_map(|node| ran_on.nodes[node].gpu_types.iter())
                .map(|(kind, _)| kind);
            let only_type = kinds
                .next()
                .filter(|&first| hides_types && kinds.all(|kind| kind == first));
            (
                nodes_in(config, log, hosts),
                ran_on.size_of(recorded_nodes()).cpus,
                only_type.and_then(|kind| gpu_types.find(kind)).unwrap_or(0),
            )
        };
        let lists = log.host_lists.iter().map(|hosts| list(hosts)).collect();
        let slots = config.nodes.iter().flat_map(|node| node.slots.iter());
        let mut gres_names = Vec::from_iter(slots.map(|slot| {
            if slot.is_shared {
                Gres::SHARD
            } else {
                slot.name.as_str()
            }
        }));
        gres_names.sort_unstable();
        gres_names.dedup();
        let ran_in = Vec::from_iter(
            log.asked
                .iter()
                .map(|asked| config.partition_for(&asked.partitions)),
        );
        let started = log
            .jobs
            .iter()
            .zip(requests)
            .filter(|(job, _)| job.stage.has_started());
        let admitted =
            started.map(|(job, request)| (ran_in[job.asked as usize], request.au, request.qos));
        let admitted = admitted
            .filter(|&(partition, ..)| config.partitions[partition].is_restricted)
            .collect();
        let is_new = |&at: &usize| {
            ran_on
                .partition_named(&config.partitions[at].name)
                .is_none()
        };
        Self {
            config,
            ran_on,
            log,
            catalog,
            reservations,
            lists,
            gpu_types,
            gres_names,
            builder: SiteBuilder::new(config.clone()),
            keys: Vec::new(),
            seats: Vec::new(),
            new_partitions: (0..config.partitions.len() - 1).filter(is_new).collect(),
            choices: FxHashMap::default(),
            classes: FxHashMap::default(),
            kept_to_a_type: 0,
            admitted,
        }
    }

    pub fn knows_reservation(&self, name: &str) -> bool {
        self.reservations.find(name).is_some()
    }

    fn key(&self, row: usize) -> Key {
        let job = &self.log.jobs[row];
        let (asked, &(_, all_cpus, gpu_type)) = (
            &self.log.asked[job.asked as usize],
            &self.lists[job.hosts as usize],
        );
        Key {
            asked: job.asked,
            had_whole_nodes: asked.cpus == all_cpus || asked.cpus == 0,
            has_started: job.stage.has_started(),
            gpu_type: if asked.gpus > 0 { gpu_type } else { 0 },
        }
    }

    fn asked(&self, key: Key) -> &'s LoggedRequest {
        &self.log.asked[key.asked as usize]
    }

    /// Returns the job's memory in this partition. A job that had exactly the default memory of its
    /// partition is assumed not to have requested any.
    fn memory(&self, asked: &LoggedRequest, partition: usize, totals: Totals) -> u64 {
        let default = self.config.partitions[partition].memory_by_default(totals);
        let recorded_partition =
            &self.ran_on.partitions[self.ran_on.partition_for(&asked.partitions)];
        match asked.memory {
            Memory::Megabytes(amount)
                if default == 0 || amount != recorded_partition.memory_by_default(totals) =>
            {
                amount
            }
            Memory::AllOfEachNode => 0,
            _ => default,
        }
    }

    fn devices(&self, asked: &LoggedRequest, key: Key) -> Vec<Gres> {
        let gres = |name: &str, kind: &str, count: u64| Gres {
            name: name.into(),
            kind: kind.into(),
            count: count.min(u32::MAX.into()) as u32,
        };
        let typed = asked
            .typed_gpus
            .iter()
            .map(|(kind, count)| gres(Gres::GPU, kind, *count));
        let kept = (key.gpu_type > 0)
            .then(|| gres(Gres::GPU, self.gpu_types.get(key.gpu_type), asked.gpus));
        let others = asked.counted.iter().filter_map(|(name, count)| {
            let name = name.strip_prefix("gres/")?;
            let (name, kind) = name.split_once(':').unwrap_or((name, ""));
            self.gres_names
                .contains(&name)
                .then(|| gres(name, kind, *count))
        });
        let mut all = Vec::from_iter(typed.chain(kept).chain(others));
        // An item without a type is the total of the typed items with the same name, so it is
        // dropped.
        let with_types = Vec::from_iter(
            all.iter()
                .filter(|device| !device.kind.is_empty())
                .map(|device| device.name.clone()),
        );
        all.retain(|device| !device.kind.is_empty() || !with_types.contains(&device.name));
        all
    }

    /// Builds the request of a job on a cluster of pools. A job that filled its recorded pool, or
    /// was wider, is narrowed to fit instead of being left out.
    fn pool_request(&self, asked: &LoggedRequest, partition: usize) -> ResourceRequest {
        let largest = |config: &SiteConfig, partition: usize| {
            config.partitions[partition]
                .nodes
                .ones()
                .map(|pool| u64::from(config.nodes[pool].size.cpus))
                .max()
                .unwrap_or(0)
        };
        let filled_it =
            asked.cpus >= largest(self.ran_on, self.ran_on.partition_for(&asked.partitions));
        let cpus = if filled_it {
            asked.cpus.min(largest(self.config, partition))
        } else {
            asked.cpus
        };
        ResourceRequest::of_pool(partition, cpus)
    }

    fn resource_request(&self, key: Key, partition: usize) -> ResourceRequest {
        let asked = self.asked(key);
        if self.config.is_pooled {
            return self.pool_request(asked, partition);
        }
        let cpus = asked.cpus.max(asked.nodes);
        let held_cpus = if key.has_started {
            cpus
        } else {
            self.config.in_whole_cores(partition, cpus)
        };
        let totals = Totals {
            nodes: asked.nodes,
            cpus: held_cpus,
            memory: 0,
            gpus: asked.gpus,
        };
        // A job that requested all the CPUs of its nodes was not necessarily exclusive, so it can
        // share the larger nodes of another partition.
        let only_filled_them = asked.asked_cpus == asked.cpus
            && asked.cpus > 0
            && partition != self.config.partition_for(&asked.partitions);
        let [required, excluded] = [asked.required_hosts, asked.excluded_hosts]
            .map(|list| self.lists[list as usize].0.to_vec());
        ResourceRequest {
            partition,
            totals: Totals {
                memory: self.memory(asked, partition, totals).min(1 << 48),
                ..totals
            },
            asked_cpus: if asked.asked_cpus > 0 {
                asked.asked_cpus
            } else {
                cpus
            },
            asked_nodes: asked.asked_nodes,
            is_whole: (key.had_whole_nodes && !only_filled_them)
                || (asked.memory == Memory::AllOfEachNode && self.config.counts_memory),
            devices: self.devices(asked, key),
            held_gpu_type: asked.held_gpu_type.clone(),
            counted: asked.counted.clone(),
            constraint: asked.constraint.clone(),
            // A job that needs more nodes than it names may use any others too, so it is not
            // restricted.
            only_nodes: if required.len() as u64 >= asked.nodes {
                required
            } else {
                Vec::new()
            },
            excluded_nodes: excluded,
            reservation: self
                .reservations
                .find(&asked.reservation)
                .filter(|_| !asked.reservation.is_empty()),
        }
    }

    fn first_request(&self, key: Key) -> ResourceRequest {
        self.resource_request(key, self.config.partition_for(&self.asked(key).partitions))
    }

    /// Returns the resource request of the job in this row, for its first partition.
    pub fn request_of(&self, row: usize) -> ResourceRequest {
        self.first_request(self.key(row))
    }

    /// Builds a shape for each way to place a job. `keys` has one entry for each component. Ways
    /// with a misfit are dropped if there is any way without one.
    fn find_choices(&mut self, keys: &[Key]) -> Vec<Choice> {
        let mut ways = Vec::new();
        if let &[key] = keys {
            let asked = self.asked(key);
            let first = self.config.partition_for(&asked.partitions);
            let others = asked
                .partitions
                .iter()
                .filter_map(|name| self.config.partition_named(name));
            let mut partitions = vec![first];
            for other in others.chain(self.new_partitions.iter().copied()) {
                let (fewest, most) = self.config.partitions[other].node_counts;
                let allows_size = asked.nodes == 0 || (fewest..=most).contains(&asked.nodes);
                if allows_size && !partitions.contains(&other) {
                    partitions.push(other);
                }
            }
            let constraints = if asked.nodes > 1 {
                constraint::choices(&asked.constraint)
            } else {
                vec![asked.constraint.clone()]
            };
            for partition in partitions {
                ways.extend(constraints.iter().map(|alternative| {
                    vec![ResourceRequest {
                        constraint: alternative.clone(),
                        ..self.resource_request(key, partition)
                    }]
                }));
            }
        } else {
            ways.push(keys.iter().map(|&key| self.first_request(key)).collect());
        }
        let choice = |parts: Vec<ResourceRequest>| {
            let (shape, misfit) = self.builder.shape(&Vec::from_iter(&parts));
            Choice {
                partition: parts[0].partition,
                shape,
                misfit,
            }
        };
        let mut choices = Vec::from_iter(ways.into_iter().map(choice));
        if choices.iter().any(|choice| choice.misfit.is_none()) {
            choices.retain(|choice| choice.misfit.is_none());
        }
        choices
    }

    fn class(&mut self, row: usize, request: &Request, partition: usize) -> u32 {
        let (job, catalog) = (&self.log.jobs[row], self.catalog);
        let licences = Vec::from_iter(licence_names(&self.log.asked[job.asked as usize]));
        let by_licences = if licences.is_empty() {
            u32::MAX
        } else {
            job.asked
        };
        let key = (
            [request.au, request.user, request.qos, by_licences],
            partition,
            job.was_requeued,
        );
        *self.classes.entry(key).or_insert_with(|| {
            self.builder.class(Owner {
                account: catalog.aus.name(request.au),
                user: catalog.users.get(request.user),
                qos: catalog.qos.get(request.qos),
                partition,
                licences: &licences,
                was_requeued: job.was_requeued,
            })
        })
    }

    /// Returns the job with its seats, or `None` if it has no seat, together with any reason why it
    /// cannot run as requested.
    pub fn seat(&mut self, row: usize, request: &Request) -> (Option<SiteJob>, Option<Misfit>) {
        let rows = self
            .log
            .components
            .get(&row)
            .map_or(std::slice::from_ref(&row), Vec::as_slice);
        let mut keys = std::mem::take(&mut self.keys);
        keys.clear();
        keys.extend(rows.iter().map(|&row| self.key(row)));
        self.kept_to_a_type += usize::from(keys[0].gpu_type > 0);
        let choices = self.choices.get(&keys).cloned().unwrap_or_else(|| {
            let choices = Arc::<[Choice]>::from(self.find_choices(&keys));
            self.choices.insert(keys.clone(), choices.clone());
            choices
        });
        let (config, has_started) = (self.config, keys[0].has_started);
        self.keys = keys;
        let is_admitted = |seater: &Self, choice: &Choice| {
            choice.partition == choices[0].partition
                || !config.partitions[choice.partition].is_restricted
                || seater
                    .admitted
                    .contains(&(choice.partition, request.au, request.qos))
        };
        let admitted = || choices.iter().filter(|choice| is_admitted(self, choice));
        // One seat that allows the time limit is enough here. The scheduler tests each seat again,
        // because a trial may still change the limit.
        let allows_limit = |choice: &Choice| {
            let qos = config.qos_named(self.catalog.qos.get(request.qos));
            config
                .longest_limit(choice.partition, qos)
                .is_none_or(|most| request.limit <= most)
        };
        if !has_started && !admitted().any(allows_limit) {
            return (None, Some(Misfit::TimeLimit));
        }
        let misfit = admitted().map(|choice| choice.misfit).min().flatten();
        self.seats.clear();
        for choice in choices.iter() {
            if let Some(shape) = choice.shape.filter(|_| is_admitted(self, choice)) {
                let class = self.class(row, request, choice.partition);
                self.seats.push(Seat { shape, class });
            }
        }
        (self.builder.seated(&self.seats), misfit)
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.kept_to_a_type > 0 {
            warnings.push(format!(
                "the record does not say which type of GPU a job asked for, so {} jobs keep to the \
                 type that they ran on; name the types in AccountingStorageTRES",
                self.kept_to_a_type
            ));
        }
        let is_unused = |name: &&String| {
            !self
                .log
                .asked
                .iter()
                .flat_map(licence_names)
                .any(|used| used == *name)
        };
        let unused = Vec::from_iter(
            self.config
                .licences
                .iter()
                .map(|(name, _)| name)
                .filter(is_unused),
        );
        if !unused.is_empty() {
            warnings.push(format!(
                "no job shows these licences, so they hold none back; Slurm only records those \
                 that AccountingStorageTRES names: {}",
                some_of(&unused)
            ));
        }
        warnings
    }

    /// Returns the builder, and the nodes of each host list.
    pub fn finish(self) -> (SiteBuilder, Vec<Box<[u32]>>) {
        (
            self.builder,
            self.lists.into_iter().map(|(nodes, ..)| nodes).collect(),
        )
    }
}
