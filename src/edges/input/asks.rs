//! What the job on a row of `sacct` asks of the nodes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cell::is_cut;
use super::hosts::HostList;
use super::tres::{amount, entries, gpus_in_gres, tres_named};
use super::{Field, Row, Table};
use crate::core::error::Result;
use crate::core::workload::site::{Ask, SiteConfig, SitePlan, Totals, Tres};
use crate::core::workload::{Names, RecordedNodes};

#[derive(Clone, Copy)]
enum Column {
    AllocTres,
    ReqTres,
    Cpus,
    ReqCpus,
    Nodes,
    Gpus,
    ReqMem,
    AllocGres,
    ReqGres,
    Partition,
    Constraints,
    Reservation,
    RequiredNodes,
    ExcludedNodes,
}

pub struct Asks {
    config: Arc<SiteConfig>,
    /// The cluster that the jobs ran on. Its nodes say which jobs had them whole.
    ran_on: Arc<SiteConfig>,
    /// By [`Column`].
    columns: [Option<usize>; 14],
    node_list: Option<usize>,
    /// Few jobs ask for anything new, so each way to ask is only read once.
    known: FxHashMap<String, u32>,
    key: String,
    pub all: Vec<Ask>,
    /// What [`Ask::booking`] numbers, until there is a calendar.
    pub reservations: Names,
    list_texts: Names,
    /// All the CPUs of each of the recorded lists of nodes.
    list_cpus: Vec<u64>,
    pub recorded: RecordedNodes,
    /// Whether any row states its memory.
    pub has_memory: bool,
}

/// One list of resources.
#[derive(Default)]
struct Listed {
    cpus: u64,
    nodes: u64,
    memory: Option<u64>,
    gpus: Option<u64>,
    typed_gpus: Vec<(String, u64)>,
}

impl Asks {
    pub fn new(table: &Table, plan: &SitePlan) -> Self {
        let (named, of) = (
            |header| table.position(header).ok(),
            |field| table.columns.get(field).map(|column| column.index),
        );
        Self {
            config: plan.config.clone(),
            ran_on: plan.recorded.as_ref().unwrap_or(&plan.config).clone(),
            columns: [
                named("AllocTRES"),
                named("ReqTRES"),
                of(Field::Tokens).or(of(Field::Cpus)),
                named("ReqCPUS"),
                of(Field::Nodes),
                of(Field::Gpus),
                named("ReqMem"),
                named("AllocGRES"),
                named("ReqGRES"),
                of(Field::Partition),
                named("Constraints"),
                named("Reservation"),
                named("ReqNodeList"),
                named("ExcNodeList"),
            ],
            node_list: named("NodeList"),
            known: FxHashMap::default(),
            key: String::new(),
            all: Vec::new(),
            reservations: Names::default(),
            list_texts: Names::default(),
            list_cpus: vec![0],
            recorded: RecordedNodes {
                lists: vec![Box::default()],
                of_row: Vec::new(),
            },
            has_memory: false,
        }
    }

    /// The numbers of the row's ask and of its list of nodes.
    pub fn read(&mut self, row: &Row) -> Result<(u32, u32)> {
        let list = self.node_list.map_or(0, |at| self.list_of(row.cell(at)));
        self.key.clear();
        self.columns
            .iter()
            .flatten()
            .for_each(|&at| self.key.extend([row.cell(at), "\n"]));
        let all_cpus = self.list_cpus[list as usize];
        self.key.push_str(&all_cpus.to_string());
        if let Some(&known) = self.known.get(&self.key) {
            return Ok((known, list));
        }
        let ask = self.parse(row, all_cpus)?;
        self.known.insert(self.key.clone(), self.all.len() as u32);
        self.all.push(ask);
        Ok((self.all.len() as u32 - 1, list))
    }

    /// A list that names any node that the site lacks is taken as empty.
    fn list_of(&mut self, text: &str) -> u32 {
        let number = self.list_texts.intern(text);
        if number as usize == self.list_cpus.len() {
            let nodes_in = |config: &SiteConfig| {
                let mut nodes = Vec::new();
                if let Some(hosts) =
                    HostList::parse(text).filter(|hosts| hosts.count() <= config.nodes.len() as u64)
                {
                    hosts.for_each(|name| nodes.push(config.node_numbers.get(name).copied()));
                }
                nodes
                    .into_iter()
                    .collect::<Option<Box<[u32]>>>()
                    .unwrap_or_default()
            };
            let nodes = nodes_in(&self.config);
            let then = (!Arc::ptr_eq(&self.config, &self.ran_on)).then(|| nodes_in(&self.ran_on));
            let held = then
                .as_ref()
                .unwrap_or(&nodes)
                .iter()
                .map(|&node| node as usize);
            self.list_cpus.push(self.ran_on.size_of(held).cpus);
            self.recorded.lists.push(nodes);
        }
        number
    }

    fn text<'r>(&self, row: &Row<'r>, column: Column) -> &'r str {
        self.columns[column as usize].map_or("", |at| row.name_at(at))
    }

    fn count(&self, row: &Row, column: Column) -> Result<u64> {
        Ok(self.columns[column as usize]
            .map(|at| row.count_at(at))
            .transpose()?
            .flatten()
            .unwrap_or(0)
            .max(0) as u64)
    }

    fn listed(&self, row: &Row, column: Column) -> Result<Listed> {
        let (text, mut listed) = (self.text(row, column), Listed::default());
        let whole = if is_cut(text) {
            text.rsplit_once(',').unwrap_or_default().0
        } else {
            text
        };
        for (tres, text) in
            entries(whole).filter_map(|(name, text)| Some((tres_named(name)?, text)))
        {
            let bad = || {
                row.expected_at(
                    self.columns[column as usize].unwrap_or(0),
                    "amounts such as cpu=4,mem=8G,node=1",
                )
            };
            match (amount(&tres, text).ok_or_else(bad)?, tres) {
                (cpus, Tres::Cpu) => listed.cpus = cpus,
                (nodes, Tres::Node) => listed.nodes = nodes,
                (memory, Tres::Memory) => listed.memory = Some(memory),
                (gpus, Tres::Gpu(kind)) if kind.is_empty() => listed.gpus = Some(gpus),
                (gpus, Tres::Gpu(kind)) => listed.typed_gpus.push((kind, gpus)),
                _ => {}
            }
        }
        Ok(listed)
    }

    /// `ReqMem` ends in `c` or `n` where it is for each CPU or node.
    fn asked_memory(&self, row: &Row, cpus: u64, nodes: u64) -> Option<u64> {
        let text = self.text(row, Column::ReqMem);
        let each = [('c', cpus), ('n', nodes)]
            .into_iter()
            .find_map(|(end, count)| Some((text.strip_suffix(end)?, count)));
        let (text, count) = each.unwrap_or((text, 1));
        Some(amount(&Tres::Memory, text)?.saturating_mul(count))
    }

    fn parse(&mut self, row: &Row, listed_cpus: u64) -> Result<Ask> {
        let (given, asked) = (
            self.listed(row, Column::AllocTres)?,
            self.listed(row, Column::ReqTres)?,
        );
        let first = |counts: &[u64]| counts.iter().copied().find(|&count| count > 0).unwrap_or(0);
        let asked_cpus = first(&[asked.cpus, self.count(row, Column::ReqCpus)?]);
        let nodes = first(&[given.nodes, self.count(row, Column::Nodes)?, asked.nodes]);
        let stated_cpus = first(&[given.cpus, self.count(row, Column::Cpus)?, asked_cpus]);
        let cpus = stated_cpus.max(nodes);

        // A job that still waits names all the partitions that it could run in.
        let partitions = &self.config.partitions;
        let named = |name: &str| {
            partitions.iter().position(|own| {
                if name.is_empty() {
                    own.is_default
                } else {
                    own.name == name
                }
            })
        };
        let partition = self
            .text(row, Column::Partition)
            .split(',')
            .find_map(named)
            .unwrap_or(partitions.len() - 1);

        let memory = given
            .memory
            .or(asked.memory)
            .or_else(|| self.asked_memory(row, cpus, nodes.max(1)));
        let (for_cpu, for_node) = partitions[partition].default_memory;
        let default_memory = if for_cpu > 0 {
            for_cpu.saturating_mul(cpus)
        } else {
            for_node.saturating_mul(nodes.max(1))
        };

        let in_list = |listed: &Listed| {
            listed
                .gpus
                .unwrap_or_else(|| listed.typed_gpus.iter().map(|(_, count)| count).sum())
        };
        let in_gres = |column| gpus_in_gres(self.text(row, column)).unwrap_or_default().0;
        let sum =
            |gpus: &[(String, u32)]| gpus.iter().map(|&(_, count)| u64::from(count)).sum::<u64>();
        let for_each_node = in_gres(Column::ReqGres);
        let gpus = first(&[
            in_list(if given.cpus > 0 { &given } else { &asked }),
            self.count(row, Column::Gpus)?,
            sum(&for_each_node).saturating_mul(nodes.max(1)),
            sum(&in_gres(Column::AllocGres)),
        ]);
        let gpu_type = match (&asked.typed_gpus[..], &for_each_node[..]) {
            ([(kind, _)], _) | ([], [(kind, _)]) => kind.clone(),
            _ => String::new(),
        };

        let [required, excluded] = [Column::RequiredNodes, Column::ExcludedNodes].map(|column| {
            let list = self.list_of(self.text(row, column));
            self.recorded.lists[list as usize].to_vec()
        });
        let reservation = self.text(row, Column::Reservation);
        self.has_memory |= memory.is_some();
        Ok(Ask {
            partition,
            totals: Totals {
                nodes,
                cpus,
                memory: memory.unwrap_or(default_memory).min(1 << 48),
                gpus,
            },
            asked_cpus: first(&[asked_cpus, cpus]),
            is_whole: stated_cpus == listed_cpus || stated_cpus == 0,
            held_gpu_type: if let [(kind, _)] = &given.typed_gpus[..] {
                kind.clone()
            } else {
                gpu_type.clone()
            },
            gpu_type,
            constraint: self.text(row, Column::Constraints).into(),
            // A job that needs more nodes than it names may have any beside those.
            only_nodes: if required.len() as u64 >= nodes {
                required
            } else {
                Vec::new()
            },
            excluded_nodes: excluded,
            booking: (!reservation.is_empty()).then(|| self.reservations.intern(reservation)),
        })
    }
}
