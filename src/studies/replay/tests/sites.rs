//! Builds small sites for tests from a compact notation.

use std::fmt::Write;

use crate::core::error::Result;
use crate::core::workload::time::SECOND;
use crate::studies::replay::{PolicyReader, ReplaySettings, Replays, TraceFile};
use crate::testing::section;

/// The Unix time of second 0 in every test site.
pub const EPOCH: i64 = 1_700_000_400;

#[derive(Clone)]
pub struct TestSite {
    files: Vec<(&'static str, String)>,
}

impl TestSite {
    /// The site uses `priority/basic` and nodes with 4 CPUs, unless `conf` says otherwise.
    pub fn new(conf: &str) -> Self {
        let usual = "PriorityType=priority/basic\nAccountingStorageType=accounting_storage/\
                     slurmdbd\nAccountingStorageEnforce=limits\nNodeName=DEFAULT CPUs=4";
        Self {
            files: vec![(
                "slurm.conf",
                format!("{usual}\n{}\n", conf.replace("; ", "\n")),
            )],
        }
    }

    pub fn of_nodes(count: usize, settings: &str) -> Self {
        Self::new(&format!(
            "NodeName=n[1-{count}]; PartitionName=p Nodes=ALL Default=YES; {settings}"
        ))
    }

    /// Adds a file to the site. In its content, `@5` stands for second 5.
    pub fn with(mut self, name: &'static str, content: &str) -> Self {
        let mut parts = content.split('@');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let (seconds, rest) = part.split_at(
                part.find(|c: char| !c.is_ascii_digit())
                    .unwrap_or(part.len()),
            );
            write!(text, "{}{rest}", EPOCH + seconds.parse::<i64>().unwrap()).unwrap();
        }
        self.files.push((name, text.replace("; ", "\n") + "\n"));
        self
    }

    /// Adds jobs to the site. The job `A 5 2x4 10` is submitted at 5 s for 2 nodes of 4 CPUs, and
    /// runs for its whole limit of 10 min. Other cells follow as `Header=value`, with `~` for a
    /// space. A word that starts with `+` is added to the job's resources.
    pub fn jobs(self, jobs: &str) -> Self {
        let mut dump = "JobID|User|Account|Partition|QOS|Submit|Eligible|Start|End|ElapsedRaw|TimelimitRaw|ReqTRES|AllocTRES|NodeList|Reservation|Constraints|State|SubmitLine".to_owned();
        let headers: Vec<String> = dump.split('|').map(String::from).collect();
        for job in jobs.split("; ") {
            let words: Vec<&str> = job.split(' ').collect();
            let [submit, limit]: [i64; 2] =
                [words[1], words[3]].map(|number| number.parse().unwrap());
            let (nodes, cpus) = words[2].split_once('x').unwrap();
            let more: String = words[4..]
                .iter()
                .filter_map(|word| Some(format!(",{}", word.strip_prefix('+')?)))
                .collect();
            let tres = format!(
                "node={nodes},cpu={}{more}",
                nodes.parse::<u32>().unwrap() * cpus.parse::<u32>().unwrap()
            );
            let (seconds, end) = (limit * 60, submit + limit * 60);
            let usual = format!(
                "{}|ann|lab|p|normal|@{submit}|@{submit}|@{submit}|@\
                 {end}|{seconds}|{limit}|{tres}|{tres}||||COMPLETED|",
                words[0]
            );
            let cell = |(header, usual): (&String, &str)| {
                words[4..]
                    .iter()
                    .find_map(|word| word.strip_prefix(&format!("{header}=")))
                    .unwrap_or(usual)
                    .replace('~', " ")
            };
            write!(
                dump,
                "\n{}",
                headers
                    .iter()
                    .zip(usual.split('|'))
                    .map(cell)
                    .collect::<Vec<_>>()
                    .join("|")
            )
            .unwrap();
        }
        self.with("sacct.psv", &dump)
    }

    pub fn load(&self, options: &str, policies: &[&str]) -> Result<Replays> {
        let folder = tempfile::tempdir().unwrap();
        self.files
            .iter()
            .for_each(|(name, content)| std::fs::write(folder.path().join(name), content).unwrap());
        let trace = TraceFile::open(
            folder.path(),
            &ReplaySettings::of_section(section(options))?,
        )?;
        let names: Vec<String> = policies.iter().map(|name| name.to_string()).collect();
        Replays::prepare(
            &trace,
            &mut PolicyReader::new(&trace, "".as_ref())?,
            &names,
            &[],
        )
    }

    /// Lists each measured job's starts in seconds and, with `shows_nodes`, the nodes of its last
    /// run. The schedule must pass the independent check.
    pub fn outcome(&self, options: &str, policy: &str, shows_nodes: bool) -> String {
        let replays = self.load(options, &[policy]).unwrap();
        let runs = replays.run().unwrap();
        replays.check(&runs).unwrap();
        let (trace, workload, schedule) = (
            &replays.setup.trace,
            replays.setup.workload(),
            &runs[0].schedule,
        );
        let shown = |job: usize| {
            let starts = schedule
                .stints_of(job)
                .iter()
                .map(|stint| format!(" {}", (stint.from + trace.epoch.unwrap()) / SECOND - EPOCH));
            let nodes = shows_nodes.then(|| {
                format!(
                    " {}",
                    trace
                        .catalog
                        .site
                        .as_ref()
                        .unwrap()
                        .config
                        .names_of(schedule.nodes_of(&workload, job))
                )
            });
            format!(
                "{}{}",
                trace.id(&workload.requests[job]),
                starts.chain(nodes).collect::<String>()
            )
        };
        workload
            .measured()
            .map(shown)
            .collect::<Vec<_>>()
            .join("; ")
    }

    pub fn starts(&self) -> String {
        self.outcome("", "slurm", false)
    }

    pub fn places(&self) -> String {
        self.outcome("", "slurm", true)
    }

    pub fn warnings(&self) -> String {
        self.load("", &[]).unwrap().setup.read.warnings.join("\n")
    }
}
