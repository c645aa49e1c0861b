//! Reads a job's resource request from a row of `sacct`: its CPUs, nodes, memory, GPUs, licences
//! and placement constraints. Each distinct request is stored once in the `JobLog`.

use rustc_hash::FxHashMap;

use crate::core::error::Result;
use crate::core::limits;
use crate::core::spec::hosts::HostList;
use crate::core::spec::{JobLog, LoggedRequest, Memory};
use crate::core::workload::Names;
use crate::core::workload::site::Tres;
use crate::edges::slurm::tres::{amount, entries, gpus_in_gres};
use crate::edges::table::cell::is_cut;
use crate::edges::table::{Field, Row, Table};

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
    Licences,
}

pub struct RequestColumns {
    /// The position of each [`Column`] in the table.
    columns: [Option<usize>; 15],
    node_list: Option<usize>,
    /// The position in the log of each request seen so far, keyed by its cells. Most requests
    /// repeat, so each is parsed only once.
    known: FxHashMap<String, u32>,
    key: String,
    /// Gives each host list the same number that it has in the log.
    list_texts: Names,
    /// Whether any row states its memory.
    pub has_memory: bool,
}

/// The amounts in one TRES list.
#[derive(Default)]
struct Listed {
    cpus: u64,
    nodes: u64,
    memory: Option<u64>,
    gpus: Option<u64>,
    typed_gpus: Vec<(String, u64)>,
    counted: Vec<(String, u64)>,
}

impl RequestColumns {
    /// If `takes_queues` is true and the log has no partitions, its queues are used as partitions.
    pub fn new(table: &Table, takes_queues: bool) -> Self {
        let has_partitions = !takes_queues
            || (table.has(Field::Partition)
                && table.any_row(|row| !row.text(Field::Partition).is_empty()));
        let named = |header| table.position(header).ok();
        let of = |field| table.columns.get(field).map(|column| column.index);
        Self {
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
                of(if has_partitions {
                    Field::Partition
                } else {
                    Field::Qos
                }),
                named("Constraints"),
                named("Reservation"),
                named("ReqNodeList"),
                named("ExcNodeList"),
                named("Licenses"),
            ],
            node_list: named("NodeList"),
            known: FxHashMap::default(),
            key: String::new(),
            list_texts: Names::default(),
            has_memory: false,
        }
    }

    /// Returns the positions in the log of the row's resource request and of its host list.
    /// `partitions` comes from the job's submit line.
    pub fn read(&mut self, row: &Row, partitions: &str, log: &mut JobLog) -> Result<(u32, u32)> {
        let list = self
            .node_list
            .map_or(0, |at| self.list_of(row.cell(at), log));
        self.key.clear();
        self.columns
            .iter()
            .flatten()
            .for_each(|&at| self.key.extend([row.cell(at), "\n"]));
        self.key.push_str(partitions);
        if let Some(&known) = self.known.get(&self.key) {
            return Ok((known, list));
        }
        let asked = self.parse(row, partitions, log)?;
        self.known.insert(self.key.clone(), log.asked.len() as u32);
        log.asked.push(asked);
        Ok((log.asked.len() as u32 - 1, list))
    }

    /// Returns the position of a host list in the log. Text that is not a complete host list, such
    /// as `None assigned`, counts as an empty list.
    fn list_of(&mut self, text: &str, log: &mut JobLog) -> u32 {
        let number = self.list_texts.intern(text);
        if number as usize == log.host_lists.len() {
            let room = 2 * limits::NODES - log.hosts.len() as u64;
            let mut hosts = Vec::new();
            if let Some(list) =
                HostList::in_cell(text).filter(|list| list.count() < room.min(limits::NODES))
            {
                list.for_each(|name| hosts.push(log.hosts.intern(name)));
            }
            log.host_lists.push(hosts.into());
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
            entries(whole).filter_map(|(name, text)| Some((Tres::named(name)?, text)))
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
                (count @ 1.., Tres::Counted(name)) => listed.counted.push((name, count)),
                _ => {}
            }
        }
        Ok(listed)
    }

    /// Returns the total memory in `ReqMem`. A suffix of `c` or `n` means that the amount is per
    /// CPU or per node.
    fn requested_memory(&self, row: &Row, cpus: u64, nodes: u64) -> Option<u64> {
        let text = self.text(row, Column::ReqMem);
        let each = [('c', cpus), ('n', nodes)]
            .into_iter()
            .find_map(|(end, count)| Some((text.strip_suffix(end)?, count)));
        let (text, count) = each.unwrap_or((text, 1));
        Some(amount(&Tres::Memory, text)?.saturating_mul(count))
    }

    /// Returns the job's partitions. A waiting job lists all of them. A job that has started lists
    /// only the one that it ran in, so the partitions on its submit line are added if they include
    /// that one.
    fn partitions(&self, row: &Row, submitted_to: &str) -> Vec<String> {
        let mut names = Vec::from_iter(
            self.text(row, Column::Partition)
                .split(',')
                .map(String::from),
        );
        if !submitted_to.is_empty() && submitted_to.split(',').any(|name| name == names[0]) {
            names.extend(submitted_to.split(',').map(String::from));
        }
        names
    }

    fn parse(&mut self, row: &Row, submitted_to: &str, log: &mut JobLog) -> Result<LoggedRequest> {
        let allocated = self.listed(row, Column::AllocTres)?;
        let requested = self.listed(row, Column::ReqTres)?;
        let first_positive =
            |counts: &[u64]| counts.iter().copied().find(|&count| count > 0).unwrap_or(0);
        let asked_cpus = first_positive(&[requested.cpus, self.count(row, Column::ReqCpus)?]);
        let nodes = first_positive(&[
            allocated.nodes,
            self.count(row, Column::Nodes)?,
            requested.nodes,
        ]);
        let stated_cpus =
            first_positive(&[allocated.cpus, self.count(row, Column::Cpus)?, asked_cpus]);
        let cpus = stated_cpus.max(nodes);

        let memory = allocated
            .memory
            .or(requested.memory)
            .or_else(|| self.requested_memory(row, cpus, nodes.max(1)));
        let in_list = |listed: &Listed| {
            listed
                .gpus
                .unwrap_or_else(|| listed.typed_gpus.iter().map(|(_, count)| count).sum())
        };
        let in_gres = |column| gpus_in_gres(self.text(row, column));
        let sum =
            |gpus: &[(String, u32)]| gpus.iter().map(|&(_, count)| u64::from(count)).sum::<u64>();
        let for_each_node = in_gres(Column::ReqGres);
        let gpus = first_positive(&[
            in_list(if allocated.cpus > 0 {
                &allocated
            } else {
                &requested
            }),
            self.count(row, Column::Gpus)?,
            sum(&for_each_node).saturating_mul(nodes.max(1)),
            sum(&in_gres(Column::AllocGres)),
        ]);
        let of_gres = for_each_node
            .into_iter()
            .filter(|(kind, _)| !kind.is_empty())
            .map(|(kind, count)| (kind, u64::from(count) * nodes.max(1)));
        let typed_gpus = if requested.typed_gpus.is_empty() {
            of_gres.collect()
        } else {
            requested.typed_gpus
        };
        let held_gpu_type = match (&allocated.typed_gpus[..], &typed_gpus[..]) {
            ([(kind, _)], _) | (_, [(kind, _)]) => kind.clone(),
            _ => String::new(),
        };
        let [required_hosts, excluded_hosts] = [Column::RequiredNodes, Column::ExcludedNodes]
            .map(|column| self.list_of(self.text(row, column), log));
        self.has_memory |= memory.is_some();
        let mut counted = if requested.counted.is_empty() {
            allocated.counted
        } else {
            requested.counted
        };
        // Slurm only lists a licence among the resources if AccountingStorageTRES names it.
        for item in self
            .text(row, Column::Licences)
            .split(',')
            .filter(|item| !item.is_empty() && !is_cut(item))
        {
            let (name, count) = item.split_once([':', '*']).unwrap_or((item, "1"));
            let name = format!("license/{}", name.to_lowercase());
            if let Ok(count @ 1..) = count.parse::<u32>()
                && counted.iter().all(|(known, _)| *known != name)
            {
                counted.push((name, count.into()));
            }
        }
        Ok(LoggedRequest {
            partitions: self.partitions(row, submitted_to),
            nodes,
            asked_nodes: requested.nodes,
            cpus: stated_cpus,
            asked_cpus,
            memory: match memory {
                None => Memory::Unstated,
                Some(0) => Memory::AllOfEachNode,
                Some(amount) => Memory::Megabytes(amount.min(1 << 48)),
            },
            gpus,
            typed_gpus,
            held_gpu_type,
            counted,
            constraint: self.text(row, Column::Constraints).into(),
            required_hosts,
            excluded_hosts,
            reservation: self.text(row, Column::Reservation).into(),
        })
    }
}
