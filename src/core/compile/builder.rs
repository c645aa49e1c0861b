//! The `SiteBuilder` collects the shapes, classes and limit counters of a [`Site`]. It turns a
//! job's resource request into a shape, and the job's owner into a class.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::constraint;
use crate::core::workload::site::{
    Amounts, Calendar, Class, DumpEnd, EarlierUsage, Eviction, Gres, LimitCounter, LimitCounterKey,
    Node, NodeSet, Part, Preemption, Scope, Seat, Setter, Shape, Site, SiteConfig, SiteJob, Totals,
    Tres, TresLimit,
};

/// The resources that a job, or one component of it, requests.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ResourceRequest {
    pub partition: usize,
    /// The number of nodes is 0 if it is not known.
    pub totals: Totals,
    pub asked_cpus: u64,
    /// This is 0 if the job requested as many nodes as it gets.
    pub asked_nodes: u64,
    pub is_whole: bool,
    /// The GPUs of a specific type and the other devices, as totals over all the job's nodes.
    pub devices: Vec<Gres>,
    /// The GPU type that accounting shows for the job.
    pub held_gpu_type: String,
    /// As in [`Shape::counted`].
    pub counted: Vec<(String, u64)>,
    pub constraint: String,
    /// The nodes that the job is restricted to. An empty list allows any node.
    pub only_nodes: Vec<u32>,
    pub excluded_nodes: Vec<u32>,
    pub reservation: Option<u32>,
}

impl ResourceRequest {
    pub fn of_pool(partition: usize, tokens: u64) -> Self {
        Self {
            partition,
            totals: Totals {
                nodes: 1,
                cpus: tokens,
                ..Totals::default()
            },
            asked_cpus: tokens,
            ..Self::default()
        }
    }
}

/// The properties of a job that determine its class.
#[derive(Debug, Clone, Copy, Default)]
pub struct Owner<'n> {
    pub account: &'n str,
    pub user: &'n str,
    pub qos: &'n str,
    pub partition: usize,
    pub licences: &'n [&'n str],
    /// Whether the record shows that the job can be requeued, regardless of the cluster's default.
    pub was_requeued: bool,
}

impl Owner<'_> {
    /// Returns the user or account that the job is counted under, for a limit of this scope.
    fn member(&self, scope: Scope) -> String {
        match scope {
            Scope::Group | Scope::GroupMinutes => String::new(),
            Scope::Account => self.account.to_lowercase(),
            Scope::User | Scope::Accrual => self.user.to_lowercase(),
        }
    }
}

/// Why a job cannot run as requested.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    /// Too few nodes have the job's features or GPU type, so it runs without that requirement.
    Constraint,
    PartitionDown,
    Size,
    /// The job requests more time than any of its partitions allows.
    TimeLimit,
}

#[derive(Clone)]
pub struct SiteBuilder {
    config: Arc<SiteConfig>,
    partition_sizes: Vec<Totals>,
    shapes: Vec<Shape>,
    classes: Vec<Class>,
    counters: Vec<LimitCounter>,
    counter_numbers: FxHashMap<LimitCounterKey, u32>,
    node_sets: FxHashMap<NodeSet, Arc<NodeSet>>,
    preemption_depths: Vec<u16>,
    earlier_usage: Arc<EarlierUsage>,
    other_seats: Vec<Vec<Seat>>,
    seat_numbers: FxHashMap<Vec<Seat>, u32>,
    /// For each throttled array, its limit counter and a map from each class to the copy of that
    /// class that includes the counter.
    throttles: FxHashMap<u32, (u32, FxHashMap<u32, u32>)>,
}

/// Whether a node without slots, which has only GPUs of one type, can meet these needs.
fn has_plain_devices(node: &Node, needs: &[Gres]) -> bool {
    let has_type = |need: &Gres| {
        need.kind.is_empty() || node.gpu_types.iter().any(|(kind, _)| *kind == need.kind)
    };
    needs.iter().all(|need| need.is_gpu() && has_type(need))
}

impl SiteBuilder {
    pub fn new(config: Arc<SiteConfig>) -> Self {
        Self {
            partition_sizes: config
                .partitions
                .iter()
                .map(|partition| config.size_of(partition.nodes.ones()))
                .collect(),
            preemption_depths: preemption_depths(&config),
            config,
            earlier_usage: Arc::default(),
            shapes: Vec::new(),
            classes: Vec::new(),
            counters: Vec::new(),
            counter_numbers: FxHashMap::default(),
            node_sets: FxHashMap::default(),
            other_seats: vec![Vec::new()],
            seat_numbers: FxHashMap::default(),
            throttles: FxHashMap::default(),
        }
    }

    /// Starts a builder that adds jobs to an existing site. Shapes and classes keep their numbers.
    pub fn reopen(site: &Site) -> Self {
        let numbered = site
            .counters
            .iter()
            .zip(0..)
            .filter_map(|(counter, number)| Some((counter.key.clone()?, number)));
        Self {
            earlier_usage: site.earlier_usage.clone(),
            shapes: site.shapes.clone(),
            classes: site.classes.clone(),
            counters: site.counters.clone(),
            counter_numbers: numbered.collect(),
            other_seats: site.other_seats.clone(),
            ..Self::new(site.config.clone())
        }
    }

    /// Adds a shape from another trace of the same cluster, and returns its number.
    pub fn copy_shape(&mut self, shape: &Shape) -> u32 {
        self.shapes.push(shape.clone());
        self.shapes.len() as u32 - 1
    }

    /// Returns a job with these seats, or `None` if the list is empty.
    pub fn seated(&mut self, seats: &[Seat]) -> Option<SiteJob> {
        let (&Seat { shape, class }, others) = seats.split_first()?;
        let other_seats = if others.is_empty() {
            0
        } else {
            *self.seat_numbers.entry(others.into()).or_insert_with(|| {
                self.other_seats.push(others.into());
                self.other_seats.len() as u32 - 1
            })
        };
        Some(SiteJob {
            shape,
            class,
            other_seats,
            ..SiteJob::default()
        })
    }

    /// Returns the job with an array throttle applied, so that at most `most` tasks run at once.
    pub fn throttled(&mut self, job: SiteJob, most: u64) -> SiteJob {
        let (counter, classes) = self.throttles.entry(job.array).or_insert_with(|| {
            self.counters.push(LimitCounter::of_array(most));
            (self.counters.len() as u32 - 1, FxHashMap::default())
        });
        let mut seats = vec![Seat {
            shape: job.shape,
            class: job.class,
        }];
        seats.extend_from_slice(&self.other_seats[job.other_seats as usize]);
        for seat in &mut seats {
            seat.class = *classes.entry(seat.class).or_insert_with(|| {
                let mut class = self.classes[seat.class as usize].clone();
                class.counters.insert(0, (*counter, true));
                self.classes.push(class);
                self.classes.len() as u32 - 1
            });
        }
        self.seated(&seats).map_or(job, |seated| SiteJob {
            class: seated.class,
            other_seats: seated.other_seats,
            ..job
        })
    }

    /// Adds a shape with one part for each request. Returns its number, or `None` if no nodes could
    /// hold it, together with any reason why it cannot run as requested.
    pub fn shape(&mut self, requests: &[&ResourceRequest]) -> (Option<u32>, Option<Misfit>) {
        let (mut parts, mut misfit) = (Vec::new(), None);
        for request in requests {
            if !self.config.partitions[request.partition].is_up {
                return (None, Some(Misfit::PartitionDown));
            }
            let part = self.part(request, true).or_else(|| {
                misfit = Some(Misfit::Constraint);
                self.part(request, false)
            });
            let Some(part) = part else {
                return (None, Some(Misfit::Size));
            };
            parts.push(part);
        }
        let totals = || {
            requests.iter().zip(&parts).map(|(request, part)| Totals {
                nodes: part.nodes.into(),
                ..request.totals
            })
        };
        self.shapes.push(Shape {
            totals: totals().sum(),
            asked_cpus: requests.iter().map(|request| request.asked_cpus).sum(),
            asked_nodes: requests
                .iter()
                .zip(&parts)
                .map(|(request, part)| {
                    if request.asked_nodes > 0 {
                        request.asked_nodes
                    } else {
                        part.nodes.into()
                    }
                })
                .sum(),
            counted: requests
                .iter()
                .flat_map(|request| request.counted.clone())
                .collect(),
            gpu_type: requests[0].held_gpu_type.clone(),
            billing: requests
                .iter()
                .zip(totals())
                .map(|(request, totals)| self.billing(request, totals))
                .sum(),
            points: requests
                .iter()
                .zip(totals())
                .map(|(request, totals)| self.points(request, totals))
                .sum(),
            reservation: requests[0].reservation,
            parts,
        });
        (Some(self.shapes.len() as u32 - 1), misfit)
    }

    /// Builds one part of a shape, or returns `None` if no nodes could hold it. If
    /// `keeps_constraints` is false, the request's features and specific devices are ignored.
    fn part(&mut self, request: &ResourceRequest, keeps_constraints: bool) -> Option<Part> {
        let config = &*self.config;
        let partition = &config.partitions[request.partition];
        let is_whole = request.is_whole || partition.gives_whole_nodes;
        let size = |node: usize| config.nodes[node].size;
        let mut allowed = partition.nodes.clone();
        let node_set =
            |nodes: &[u32]| -> NodeSet { nodes.iter().map(|&node| node as usize).collect() };
        if !request.only_nodes.is_empty() {
            allowed.intersect_with(&node_set(&request.only_nodes));
        }
        allowed.difference_with(&node_set(&request.excluded_nodes));
        let mut eligible: Vec<usize> = allowed.ones().collect();
        eligible.retain(|&node| {
            !keeps_constraints
                || constraint::is_met(&request.constraint, &config.nodes[node].features)
        });
        let is_constrained = eligible.len() < allowed.count_ones(..);
        let widest = eligible
            .iter()
            .map(|&node| size(node).cpus)
            .max()
            .filter(|&cpus| cpus > 0)?;
        let cpus = if is_whole {
            request.asked_cpus.min(request.totals.cpus)
        } else {
            request.totals.cpus
        };
        let cpus = u32::try_from(cpus).ok()?;
        let nodes = if request.totals.nodes == 0 {
            cpus.div_ceil(widest)
        } else {
            request.totals.nodes.try_into().ok()?
        };
        let mut part = Part {
            nodes: nodes.max(1),
            cpus: cpus.max(nodes).max(1),
            memory: if config.counts_memory {
                request.totals.memory
            } else {
                0
            },
            gpus: request.totals.gpus.try_into().ok()?,
            needs: Arc::default(),
            is_whole,
            partition: request.partition,
            constraint: if keeps_constraints {
                request.constraint.as_str().into()
            } else {
                Arc::default()
            },
            is_constrained,
            eligible: Arc::default(),
            least: Amounts::default(),
        };
        let least = part
            .cpus
            .saturating_sub((part.nodes - 1).saturating_mul(widest))
            .max(1);
        part.least = Amounts {
            cpus: least,
            memory: part.memory_for(least),
            gpus: part.gpus.div_ceil(part.nodes),
            ..Amounts::default()
        };
        let on_each_node = |device: &Gres| Gres {
            count: device.count.div_ceil(part.nodes),
            ..device.clone()
        };
        let of_any_type = (part.gpus > 0).then(|| Gres {
            name: Gres::GPU.into(),
            kind: String::new(),
            count: part.least.gpus,
        });
        part.needs = request
            .devices
            .iter()
            .filter(|_| keeps_constraints)
            .map(on_each_node)
            .chain(of_any_type)
            .collect();
        eligible.retain(|&node| {
            let node = &config.nodes[node];
            part.suits(node.size, node)
                && (!node.slots.is_empty() || has_plain_devices(node, &part.needs))
        });
        let mut rooms: Vec<u32> = eligible.iter().map(|&node| part.room(size(node))).collect();
        if !part.fits_in(&mut rooms) {
            return None;
        }
        let mut set = NodeSet::with_capacity(config.nodes.len());
        set.extend(eligible);
        part.eligible = self
            .node_sets
            .entry(set)
            .or_insert_with_key(|set| Arc::new(set.clone()))
            .clone();
        Some(part)
    }

    fn billing(&self, request: &ResourceRequest, totals: Totals) -> f64 {
        let weights = &self.config.partitions[request.partition].billing;
        let charges = weights.iter().map(|(tres, weight)| {
            weight * tres.amount_in(totals, &request.held_gpu_type, &request.counted) as f64
        });
        match weights.is_empty() {
            true => totals.cpus as f64,
            false if self.config.terms.bills_dearest => charges.fold(0.0, f64::max),
            false => charges.sum(),
        }
    }

    /// Returns the priority points that the request's resources contribute.
    fn points(&self, request: &ResourceRequest, totals: Totals) -> f64 {
        let terms = &self.config.terms;
        let asked = Totals {
            cpus: request.asked_cpus,
            ..totals
        };
        let gpu_type = request
            .devices
            .iter()
            .find(|device| device.is_gpu())
            .map_or("", |device| &device.kind);
        let amount = |tres: &Tres, totals: Totals, counted: &[(String, u64)]| match tres {
            Tres::Billing => self.billing(request, totals),
            _ => tres.amount_in(totals, gpu_type, counted) as f64,
        };
        let points = terms.tres.iter().map(|(tres, weight)| {
            let all = if terms.raw_tres {
                1.0
            } else {
                amount(
                    tres,
                    self.partition_sizes[request.partition],
                    &self.config.licences,
                )
            };
            weight * amount(tres, asked, &request.counted) / all.max(1.0)
        });
        points.sum()
    }

    /// Adds a class for the jobs of this owner, and returns its number.
    pub fn class(&mut self, owner: Owner) -> u32 {
        let config = self.config.clone();
        let (partition, number) = (
            &config.partitions[owner.partition],
            config.qos_named(owner.qos),
        );
        let qos = number.map(|qos| &config.qos[qos]);
        let (user_association, lineage) =
            config
                .associations
                .lineage(owner.account, owner.user, &partition.name);
        let all = &config.associations.all;
        let priority = lineage.iter().find_map(|&at| all[at].priority).unwrap_or(0);
        let highest = match config.terms.association {
            weight if weight == 0 || config.terms.raw_association => 1,
            _ => all
                .iter()
                .filter_map(|association| association.priority)
                .max()
                .unwrap_or(1)
                .max(1),
        };
        let eviction = match config.preemption {
            Preemption::Off => None,
            Preemption::ByPartition => partition.eviction,
            Preemption::ByQos => qos.and_then(|qos| {
                let requeues = qos
                    .preempt_mode
                    .unwrap_or(config.eviction.map(|eviction| eviction.requeues))?;
                Some(Eviction {
                    requeues,
                    grace: qos.grace,
                })
            }),
        };
        let mut class = Class {
            counters: Vec::new(),
            accrual: None,
            qos: number,
            partition: owner.partition,
            usage_factor: qos.map_or(1.0, |qos| qos.usage_factor),
            is_usage_factor_safe: qos.is_some_and(|qos| qos.is_usage_factor_safe),
            limit_factor: 1.0,
            points: f64::from(config.terms.association) * f64::from(priority) / f64::from(highest),
            may_reserve: qos.is_none_or(|qos| qos.may_reserve),
            preemption_depth: number.map_or(0, |qos| self.preemption_depths[qos]),
            may_preempt: false,
            eviction: eviction.map(|eviction| Eviction {
                requeues: eviction.requeues && (config.may_requeue || owner.was_requeued),
                ..eviction
            }),
        };
        if config.enforces_limits {
            self.add_counters(&mut class, owner, user_association, &lineage);
        }
        self.add_cluster_counters(&mut class, owner);
        // Slurm tests the counts of jobs before it looks for nodes.
        class.counters.sort_by_key(|&(counter, _)| {
            self.counters[counter as usize].tres_limit.tres != Tres::Jobs
        });
        class.counters.extend(
            owner
                .licences
                .iter()
                .filter_map(|name| Some((self.licence_counter(name)?, true))),
        );
        self.classes.push(class);
        self.classes.len() as u32 - 1
    }

    /// Returns the counter of a licence, which is simulated as a limit on the whole cluster.
    fn licence_counter(&mut self, name: &str) -> Option<u32> {
        let counter = LimitCounter::of_licence(name, self.config.licence_count(name)?);
        let known = self
            .counters
            .iter()
            .position(|other| other.key.is_none() && other.tres_limit == counter.tres_limit);
        let position = known.unwrap_or_else(|| {
            self.counters.push(counter);
            self.counters.len() - 1
        });
        Some(position as u32)
    }

    /// Converts a limit of a relative QOS into an amount. Such a limit is a percentage of the
    /// partition that has this QOS, or else of the whole cluster.
    fn absolute(&self, tres_limit: &TresLimit, qos: usize) -> TresLimit {
        let config = &self.config;
        if !config.qos[qos].is_relative || tres_limit.tres == Tres::Jobs {
            return tres_limit.clone();
        }
        let partition = config
            .partitions
            .iter()
            .position(|partition| config.qos_named(&partition.qos) == Some(qos));
        let size = self.partition_sizes[partition.unwrap_or(config.partitions.len() - 1)];
        let all = match &tres_limit.tres {
            Tres::Billing => size.cpus,
            Tres::Gpu(kind) if !kind.is_empty() => config
                .nodes
                .iter()
                .flat_map(|node| node.gpu_types.iter())
                .filter(|(gpu_type, _)| gpu_type == kind)
                .map(|&(_, count)| u64::from(count))
                .sum(),
            tres => tres.amount_in(size, "", &config.licences),
        };
        TresLimit {
            most: all * tres_limit.most.min(100) / 100,
            ..tres_limit.clone()
        }
    }

    /// Adds the limit counters of the class's QOS and associations. Slurm looks at the partition's
    /// QOS, then the job's QOS, then the associations. The first to set a limit wins, even if its
    /// limit is looser.
    fn add_counters(
        &mut self,
        class: &mut Class,
        owner: Owner,
        user_association: Option<usize>,
        lineage: &[usize],
    ) {
        let config = self.config.clone();
        let mut qos_by_precedence: Vec<usize> = [
            config.qos_named(&config.partitions[owner.partition].qos),
            class.qos,
        ]
        .into_iter()
        .flatten()
        .collect();
        qos_by_precedence.dedup();
        if class
            .qos
            .is_some_and(|qos| config.qos[qos].overrides_partition)
        {
            qos_by_precedence.reverse();
        }
        class.limit_factor = qos_by_precedence
            .iter()
            .find_map(|&qos| config.qos[qos].limit_factor)
            .unwrap_or(1.0);
        let of_qos = qos_by_precedence
            .iter()
            .map(|&qos| (Setter::Qos(qos), &config.qos[qos].tres_limits));
        let of_associations = lineage.iter().map(|&at| {
            (
                Setter::Association(at),
                &config.associations.all[at].tres_limits,
            )
        });
        // These are the limits that an earlier setter has already decided.
        let mut settled: Vec<(Scope, &Tres)> = Vec::new();
        for (setter, tres_limits) in of_qos.chain(of_associations) {
            for (place, tres_limit @ TresLimit { scope, tres, .. }) in
                tres_limits.iter().enumerate()
            {
                let is_of_user = matches!(scope, Scope::User | Scope::Accrual);
                let is_replaced = setter.is_association()
                    && *scope == Scope::User
                    && settled.contains(&(Scope::Account, tres));
                let is_enforced = !settled.contains(&(*scope, tres)) && !is_replaced;
                let member = if is_of_user && setter.is_association() {
                    format!("{user_association:?} {}\n{}", owner.account, owner.user)
                } else {
                    owner.member(*scope)
                };
                // An association's group limits hold at every level up to the root.
                if is_of_user || !setter.is_association() {
                    settled.push((*scope, tres));
                }
                let tres_limit = match setter {
                    Setter::Qos(qos) => self.absolute(tres_limit, qos),
                    _ => tres_limit.clone(),
                };
                self.add_counter(
                    class,
                    &tres_limit,
                    LimitCounterKey {
                        setter,
                        place,
                        member,
                    },
                    is_enforced,
                );
            }
        }
    }

    fn add_cluster_counters(&mut self, class: &mut Class, owner: Owner) {
        let config = self.config.clone();
        for (place, (tres_limit, partition)) in config.limits.iter().enumerate() {
            let member = owner.member(tres_limit.scope);
            // Jobs without a user or an account must not be counted as if they all had the same
            // one.
            let has_member = !member.is_empty()
                || matches!(tres_limit.scope, Scope::Group | Scope::GroupMinutes);
            if has_member && partition.is_none_or(|partition| partition == owner.partition) {
                self.add_counter(
                    class,
                    tres_limit,
                    LimitCounterKey {
                        setter: Setter::Cluster,
                        place,
                        member,
                    },
                    true,
                );
            }
        }
    }

    fn add_counter(
        &mut self,
        class: &mut Class,
        tres_limit: &TresLimit,
        key: LimitCounterKey,
        is_enforced: bool,
    ) {
        let counter = *self.counter_numbers.entry(key).or_insert_with_key(|key| {
            self.counters
                .push(LimitCounter::new(tres_limit, key.clone()));
            self.counters.len() as u32 - 1
        });
        match tres_limit.scope {
            Scope::Accrual => _ = class.accrual.get_or_insert(counter),
            _ => class.counters.push((counter, is_enforced)),
        }
    }

    pub fn finish(self, jobs: Vec<SiteJob>, calendar: Calendar) -> Site {
        let Self {
            config,
            shapes,
            classes,
            counters,
            other_seats,
            earlier_usage,
            ..
        } = self;
        let size = config.size_of(0..config.nodes.len());
        let (calendar, priority_offsets, dump_end) =
            (Arc::new(calendar), FxHashMap::default(), DumpEnd::default());
        let mut site = Site {
            config,
            calendar,
            size,
            shapes,
            classes,
            counters,
            jobs,
            priority_offsets,
            left_out: 0.0,
            dump_end,
            other_seats,
            links: Arc::default(),
            earlier_usage,
            limit_waits: Arc::default(),
        };
        settle_preemption(&mut site);
        site
    }
}

/// Marks the classes that could preempt another class. A class that no other could preempt loses
/// its `eviction`, so that the scheduler does not consider it.
fn settle_preemption(site: &mut Site) {
    let kind = |class: &Class| {
        (
            class.partition,
            class
                .qos
                .filter(|_| site.config.preemption == Preemption::ByQos),
        )
    };
    let kinds: FxHashMap<_, &Class> = site
        .classes
        .iter()
        .map(|class| (kind(class), class))
        .collect();
    let nodes = |class: &Class| &site.config.partitions[class.partition].nodes;
    let threatens = |claimant: &Class, victim: &Class| {
        site.can_preempt(claimant, victim) && !nodes(claimant).is_disjoint(nodes(victim))
    };
    let role = |class: &Class| {
        (
            kinds.values().any(|other| threatens(class, other)),
            kinds.values().any(|other| threatens(other, class)),
        )
    };
    let roles: FxHashMap<_, _> = kinds
        .iter()
        .map(|(&kind, class)| (kind, role(class)))
        .collect();
    let roles: Vec<(bool, bool)> = site
        .classes
        .iter()
        .map(|class| roles[&kind(class)])
        .collect();
    for (class, (is_claimant, is_victim)) in site.classes.iter_mut().zip(roles) {
        (class.may_preempt, class.eviction) = (is_claimant, class.eviction.filter(|_| is_victim));
    }
}

/// Returns the depth of each QOS, which is greater than that of every QOS that can preempt it.
/// Slurm sorts a job before any job that it can preempt. That is not a total order, so the
/// simulator sorts by depth instead.
fn preemption_depths(config: &SiteConfig) -> Vec<u16> {
    const MOST_LEVELS: usize = 16;
    let mut depths = vec![0; config.qos.len()];
    for _ in (0..MOST_LEVELS).filter(|_| config.preemption == Preemption::ByQos) {
        let before = depths.clone();
        for (above, qos) in config.qos.iter().enumerate() {
            for &below in qos.preempts.iter().filter(|&&below| below != above) {
                depths[below] = depths[below].max(before[above] + 1);
            }
        }
    }
    depths
}
