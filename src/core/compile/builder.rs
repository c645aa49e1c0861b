//! From what jobs ask for to the shapes and classes of a [`Site`].

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::constraint;
use crate::core::workload::site::{
    Amounts, Calendar, Class, EarlierUsage, Eviction, Gres, LimitCounter, LimitCounterKey,
    LooseEnds, Node, NodeSet, Part, Preemption, Scope, Seat, Setter, Shape, Site, SiteConfig,
    SiteJob, Totals, Tres, TresLimit,
};

/// What a job, or one component of it, asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ResourceRequest {
    pub partition: usize,
    /// With 0 nodes if that is not known.
    pub totals: Totals,
    pub asked_cpus: u64,
    /// 0 if it is the number of nodes that it gets.
    pub asked_nodes: u64,
    pub is_whole: bool,
    /// The GPUs of a certain type and the other devices, over all its nodes.
    pub devices: Vec<Gres>,
    /// The type of GPU that it is accounted for.
    pub held_gpu_type: String,
    /// As in [`Shape::counted`].
    pub counted: Vec<(String, u64)>,
    pub constraint: String,
    /// Empty for any.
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

/// Whose job it is.
#[derive(Debug, Clone, Copy, Default)]
pub struct Owner<'n> {
    pub account: &'n str,
    pub user: &'n str,
    pub qos: &'n str,
    pub partition: usize,
    pub licences: &'n [&'n str],
    /// Set if the record shows that the job can be requeued, whatever the default is.
    pub was_requeued: bool,
}

impl Owner<'_> {
    /// Whose count the job adds to, under a limit of this scope.
    fn member(&self, scope: Scope) -> String {
        match scope {
            Scope::Group | Scope::GroupMinutes => String::new(),
            Scope::Account => self.account.to_lowercase(),
            Scope::User | Scope::Accrual => self.user.to_lowercase(),
        }
    }
}

/// Why a job cannot run as it asks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    /// It runs without its constraint or its type of GPU.
    Constraint,
    PartitionDown,
    Size,
    /// It asks for more time than any of its partitions allows.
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
    /// The cap of each array that has a throttle, and the class that each other class has under it.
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

    /// For more jobs beside those of the site. Its shapes and classes keep their numbers.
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

    /// A shape that another trace of the same cluster has.
    pub fn copy_shape(&mut self, shape: &Shape) -> u32 {
        self.shapes.push(shape.clone());
        self.shapes.len() as u32 - 1
    }

    /// A job with these seats, unless there are none.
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

    /// The same job, of whose array only so many tasks run at once.
    pub fn throttled(&mut self, job: SiteJob, most: u64) -> SiteJob {
        let (counter, classes) = self.throttles.entry(job.array).or_insert_with(|| {
            self.counters.push(LimitCounter::of_array(most));
            (self.counters.len() as u32 - 1, FxHashMap::default())
        });
        let mut seats = [
            &[Seat {
                shape: job.shape,
                class: job.class,
            }],
            &self.other_seats[job.other_seats as usize][..],
        ]
        .concat();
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

    /// A new shape, unless no nodes could hold it; and what was wrong with it.
    pub fn shape(&mut self, asks: &[&ResourceRequest]) -> (Option<u32>, Option<Misfit>) {
        let (mut parts, mut misfit) = (Vec::new(), None);
        for resource_request in asks {
            if !self.config.partitions[resource_request.partition].is_up {
                return (None, Some(Misfit::PartitionDown));
            }
            let part = self.part(resource_request, true).or_else(|| {
                misfit = Some(Misfit::Constraint);
                self.part(resource_request, false)
            });
            let Some(part) = part else {
                return (None, Some(Misfit::Size));
            };
            parts.push(part);
        }
        let totals = || {
            asks.iter()
                .zip(&parts)
                .map(|(resource_request, part)| Totals {
                    nodes: part.nodes.into(),
                    ..resource_request.totals
                })
        };
        self.shapes.push(Shape {
            totals: totals().sum(),
            asked_cpus: asks
                .iter()
                .map(|resource_request| resource_request.asked_cpus)
                .sum(),
            asked_nodes: asks
                .iter()
                .zip(&parts)
                .map(|(resource_request, part)| {
                    if resource_request.asked_nodes > 0 {
                        resource_request.asked_nodes
                    } else {
                        part.nodes.into()
                    }
                })
                .sum(),
            counted: asks
                .iter()
                .flat_map(|resource_request| resource_request.counted.clone())
                .collect(),
            gpu_type: asks[0].held_gpu_type.clone(),
            billing: asks
                .iter()
                .zip(totals())
                .map(|(resource_request, totals)| self.billing(resource_request, totals))
                .sum(),
            points: asks
                .iter()
                .zip(totals())
                .map(|(resource_request, totals)| self.points(resource_request, totals))
                .sum(),
            reservation: asks[0].reservation,
            parts,
        });
        (Some(self.shapes.len() as u32 - 1), misfit)
    }

    fn part(&mut self, resource_request: &ResourceRequest, is_particular: bool) -> Option<Part> {
        let config = &*self.config;
        let partition = &config.partitions[resource_request.partition];
        let is_whole = resource_request.is_whole || partition.gives_whole_nodes;
        let size = |node: usize| config.nodes[node].size;
        let mut allowed = partition.nodes.clone();
        if !resource_request.only_nodes.is_empty() {
            allowed.intersect_with(
                &resource_request
                    .only_nodes
                    .iter()
                    .map(|&node| node as usize)
                    .collect(),
            );
        }
        allowed.difference_with(
            &resource_request
                .excluded_nodes
                .iter()
                .map(|&node| node as usize)
                .collect(),
        );
        let mut eligible: Vec<usize> = allowed.ones().collect();
        eligible.retain(|&node| {
            !is_particular
                || constraint::is_met(&resource_request.constraint, &config.nodes[node].features)
        });
        let is_constrained = eligible.len() < allowed.count_ones(..);
        let widest = eligible
            .iter()
            .map(|&node| size(node).cpus)
            .max()
            .filter(|&cpus| cpus > 0)?;
        let cpus = u32::try_from(if is_whole {
            resource_request
                .asked_cpus
                .min(resource_request.totals.cpus)
        } else {
            resource_request.totals.cpus
        })
        .ok()?;
        let nodes = if resource_request.totals.nodes == 0 {
            cpus.div_ceil(widest)
        } else {
            resource_request.totals.nodes.try_into().ok()?
        };
        let mut part = Part {
            nodes: nodes.max(1),
            cpus: cpus.max(nodes).max(1),
            memory: if config.counts_memory {
                resource_request.totals.memory
            } else {
                0
            },
            gpus: resource_request.totals.gpus.try_into().ok()?,
            needs: Arc::default(),
            is_whole,
            partition: resource_request.partition,
            constraint: if is_particular {
                resource_request.constraint.as_str().into()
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
        let on_each_node = |own: &Gres| Gres {
            count: own.count.div_ceil(part.nodes),
            ..own.clone()
        };
        let of_any_type = (part.gpus > 0).then(|| Gres {
            name: Gres::GPU.into(),
            kind: String::new(),
            count: part.least.gpus,
        });
        part.needs = resource_request
            .devices
            .iter()
            .filter(|_| is_particular)
            .map(on_each_node)
            .chain(of_any_type)
            .collect();
        eligible.retain(|&node| {
            let node = &config.nodes[node];
            part.suits(node.size, node)
                && (!node.slots.is_empty() || has_plain_devices(node, &part.needs))
        });
        if !part.fits_in(
            &mut eligible
                .iter()
                .map(|&node| part.room(size(node)))
                .collect::<Vec<_>>(),
        ) {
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

    fn billing(&self, resource_request: &ResourceRequest, totals: Totals) -> f64 {
        let weights = &self.config.partitions[resource_request.partition].billing;
        let charges = weights.iter().map(|(tres, weight)| {
            weight
                * tres.amount_in(
                    totals,
                    &resource_request.held_gpu_type,
                    &resource_request.counted,
                ) as f64
        });
        match weights.is_empty() {
            true => totals.cpus as f64,
            false if self.config.terms.bills_dearest => charges.fold(0.0, f64::max),
            false => charges.sum(),
        }
    }

    fn points(&self, resource_request: &ResourceRequest, totals: Totals) -> f64 {
        let terms = &self.config.terms;
        let asked = Totals {
            cpus: resource_request.asked_cpus,
            ..totals
        };
        let gpu_type = resource_request
            .devices
            .iter()
            .find(|own| own.is_gpu())
            .map_or("", |own| &own.kind);
        let amount = |tres: &Tres, totals: Totals, counted: &[(String, u64)]| match tres {
            Tres::Billing => self.billing(resource_request, totals),
            _ => tres.amount_in(totals, gpu_type, counted) as f64,
        };
        let points = terms.tres.iter().map(|(tres, weight)| {
            let all = if terms.raw_tres {
                1.0
            } else {
                amount(
                    tres,
                    self.partition_sizes[resource_request.partition],
                    &self.config.licences,
                )
            };
            weight * amount(tres, asked, &resource_request.counted) / all.max(1.0)
        });
        points.sum()
    }

    /// A new class.
    pub fn class(&mut self, owner: Owner) -> u32 {
        let config = self.config.clone();
        let (partition, number) = (
            &config.partitions[owner.partition],
            config.qos_named(owner.qos),
        );
        let qos = number.map(|qos| &config.qos[qos]);
        let (own, lineage) =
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
            self.add_counters(&mut class, owner, own, &lineage);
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

    /// A licence is a cap on the whole cluster.
    fn licence_counter(&mut self, name: &str) -> Option<u32> {
        let counter = LimitCounter::of_licence(name, self.config.licence_count(name)?);
        let known = self
            .counters
            .iter()
            .position(|own| own.key.is_none() && own.tres_limit == counter.tres_limit);
        Some(known.unwrap_or_else(|| {
            self.counters.push(counter);
            self.counters.len() - 1
        }) as u32)
    }

    /// The limit of a relative QOS as an amount. It is a percentage of the cluster, or of the
    /// partition whose QOS it is.
    fn absolute(&self, tres_limit: &TresLimit, qos: usize) -> TresLimit {
        let config = &self.config;
        if !config.qos[qos].is_relative || tres_limit.tres == Tres::Jobs {
            return tres_limit.clone();
        }
        let partition = config
            .partitions
            .iter()
            .position(|own| config.qos_named(&own.qos) == Some(qos));
        let size = self.partition_sizes[partition.unwrap_or(config.partitions.len() - 1)];
        let all = match &tres_limit.tres {
            Tres::Billing => size.cpus,
            Tres::Gpu(kind) if !kind.is_empty() => config
                .nodes
                .iter()
                .flat_map(|node| node.gpu_types.iter())
                .filter(|(own, _)| own == kind)
                .map(|&(_, count)| u64::from(count))
                .sum(),
            tres => tres.amount_in(size, "", &config.licences),
        };
        TresLimit {
            most: all * tres_limit.most.min(100) / 100,
            ..tres_limit.clone()
        }
    }

    /// For each limit the first to set it wins, even if it is looser: the partition's QOS, the
    /// job's, the association.
    fn add_counters(
        &mut self,
        class: &mut Class,
        owner: Owner,
        own: Option<usize>,
        lineage: &[usize],
    ) {
        let config = self.config.clone();
        let mut both: Vec<usize> = [
            config.qos_named(&config.partitions[owner.partition].qos),
            class.qos,
        ]
        .into_iter()
        .flatten()
        .collect();
        both.dedup();
        if class
            .qos
            .is_some_and(|qos| config.qos[qos].overrides_partition)
        {
            both.reverse();
        }
        class.limit_factor = both
            .iter()
            .find_map(|&qos| config.qos[qos].limit_factor)
            .unwrap_or(1.0);
        let of_qos = both
            .iter()
            .map(|&qos| (Setter::Qos(qos), &config.qos[qos].tres_limits));
        let of_associations = lineage.iter().map(|&at| {
            (
                Setter::Association(at),
                &config.associations.all[at].tres_limits,
            )
        });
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
                    format!("{own:?} {}\n{}", owner.account, owner.user)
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
            // The jobs that name no user are not those of one user.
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
        let (calendar, lifts, loose_ends) = (
            Arc::new(calendar),
            FxHashMap::default(),
            LooseEnds::default(),
        );
        let mut site = Site {
            config,
            calendar,
            size,
            shapes,
            classes,
            counters,
            jobs,
            lifts,
            left_out: 0.0,
            loose_ends,
            other_seats,
            links: Arc::default(),
            earlier_usage,
        };
        settle_preemption(&mut site);
        site
    }
}

/// Finds the classes that could preempt another, and spares the scheduler those that none could
/// preempt.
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
    let role = |own: &Class| {
        (
            kinds.values().any(|other| threatens(own, other)),
            kinds.values().any(|other| threatens(other, own)),
        )
    };
    let roles: FxHashMap<_, _> = kinds.iter().map(|(&kind, own)| (kind, role(own))).collect();
    let roles: Vec<(bool, bool)> = site
        .classes
        .iter()
        .map(|class| roles[&kind(class)])
        .collect();
    for (class, (is_claimant, is_victim)) in site.classes.iter_mut().zip(roles) {
        (class.may_preempt, class.eviction) = (is_claimant, class.eviction.filter(|_| is_victim));
    }
}

/// Slurm puts a job before any that it can preempt. That is no total order, so a QOS goes after all
/// that can preempt it.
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
