//! Replays one trace under several policies and compares the results. `Replays` is the entry point
//! for `ares replay` and for the other studies that start from a trace and a baseline.

use super::explain::{Explanation, Phase, Stretch, explain, timelines};
use super::fidelity::Fidelity;
use super::judging::Examiner;
use super::policies::{PolicyReader, PolicySpec};
use super::run::{Run, each, verify};
use super::setup::Setup;
use super::trace_file::TraceFile;
use crate::core::error::Result;
use crate::core::message::Message;
use crate::core::policy::{OrderKind, Policy};
use crate::core::progress::Stage;
use crate::core::replay::Replay;

use crate::core::workload::Workload;
use crate::core::workload::time::Millis;
use crate::studies::verdict::Repeats;

/// One of the jobs that waited longest under a policy.
pub struct LongWait {
    pub job: usize,
    pub delay: Millis,
    /// Empty for the recorded schedule, because a trace does not say why jobs waited.
    pub waits: Vec<Stretch>,
}

/// One of the jobs whose delay differs most between the baseline and another run.
pub struct Difference {
    pub run: usize,
    pub job: usize,
    /// The job's delay under the baseline, and in that run.
    pub delays: [Millis; 2],
    /// The job's waits under whichever of the two policies delays it longer.
    pub waits: Vec<Stretch>,
}

/// A trace with the policies to replay it under.
pub struct Replays {
    pub setup: Setup,
    /// The first policy is the baseline.
    pub policies: Vec<Policy>,
    /// The warnings about the policies and settings. Those from reading the trace are in
    /// `setup.read`.
    pub warnings: Vec<Message>,
    /// The real cluster's policy, if it is not among `policies`.
    unlisted_real_policy: Option<Policy>,
    /// The name of the entry of `policies` that represents the real cluster's policy.
    real_policy_name: Option<String>,
    pub repeats: Repeats,
}

impl Replays {
    /// Reads the policies and the trace. If `names` is empty, the trace's usual baseline is the
    /// only policy. The trace is also read with the columns that the models of `others` need.
    pub fn prepare(
        trace: &TraceFile,
        reader: &mut PolicyReader,
        names: &[String],
        others: &[Policy],
    ) -> Result<Self> {
        let specs = reader.parse_all(names)?;
        Self::of_specs(trace, reader, &specs, others)
    }

    pub fn of_specs(
        trace: &TraceFile,
        reader: &mut PolicyReader,
        specs: &[PolicySpec],
        others: &[Policy],
    ) -> Result<Self> {
        let mut policies = if specs.is_empty() {
            Vec::new()
        } else {
            reader.resolve_all(specs)?
        };
        let mut setup = Setup::load(trace, Some(&reader.side), &[&policies, others].concat())?;
        let real_policy = reader.side.real_policy();
        if specs.is_empty() {
            let baseline = real_policy
                .as_ref()
                .map_or(setup.usual_baseline(), |policy| &policy.name);
            policies = reader.read_all(&[baseline])?;
        }
        let is_real = |policy: &&Policy| match &real_policy {
            Some(real_policy) => {
                let names: &[&str] = if matches!(real_policy.order, OrderKind::Fcfs) {
                    &["fcfs"]
                } else {
                    &["slurm", "multifactor"]
                };
                names.contains(&policy.name.as_str()) && !reader.has_shared_parameters()
            }
            None => !policy.is_recorded(),
        };
        let real_policy_name = policies
            .iter()
            .find(is_real)
            .map(|policy| policy.name.clone());
        let unlisted_real_policy = real_policy.filter(|_| real_policy_name.is_none());
        setup.read.absorb(&setup.check(&reader.side));
        let warnings = reader
            .warnings
            .drain(..)
            .chain(setup.warnings(&policies)?)
            .chain(reader.side.unused(&policies))
            .collect();
        Ok(Self {
            setup,
            policies,
            warnings,
            unlisted_real_policy,
            real_policy_name,
            repeats: trace.settings.policy.repeats(trace.seed),
        })
    }

    pub fn baseline(&self) -> Replay<'_> {
        self.setup.replay(&self.policies[0])
    }

    /// Makes all policies start from the state that the baseline leaves at the start of the window.
    fn open(&self) -> Result<()> {
        let replayed = Vec::from_iter(self.policies.iter().filter(|policy| !policy.is_recorded()));
        match replayed[..] {
            [baseline, _, ..] => self.setup.open_under(baseline),
            _ => Ok(()),
        }
    }

    pub fn run(&self) -> Result<Vec<Run>> {
        self.open()?;
        let jobs = self.setup.workload().requests.len();
        let _stage = Stage::of_replays("Replaying", jobs * self.policies.len());
        each(&self.policies, jobs, |policy| {
            Run::of(&self.setup.replay(policy))
        })
    }

    /// Replays all policies and gives a verdict on each one after the first. A single policy is
    /// replayed only once, with no repeats. The fidelity is only computed for a comparison or a
    /// site.
    pub fn compare(&self) -> Result<(Vec<Run>, Option<Fidelity>)> {
        let mut runs = self.run()?;
        let is_needed = runs.len() > 1 || self.setup.trace.catalog.site.is_some();
        let fidelity = if is_needed {
            self.fidelity(self.setup.workload(), &runs)?
        } else {
            None
        };
        let replays = Vec::from_iter(self.policies.iter().map(|policy| self.setup.replay(policy)));
        Examiner::new(&self.setup, &replays[0], self.repeats).judge(
            &replays,
            &mut runs,
            fidelity.as_ref(),
        )?;
        Ok((runs, fidelity))
    }

    /// Measures how far a replay of the real cluster's policy is from the record. Without a
    /// `slurm.conf`, the baseline represents that policy. `runs` must be runs of `workload`, and
    /// one of them is reused if it has that policy.
    pub fn fidelity(&self, workload: Workload, runs: &[Run]) -> Result<Option<Fidelity>> {
        if let Some(run) = runs
            .iter()
            .find(|run| Some(&run.policy) == self.real_policy_name.as_ref())
        {
            return Ok(Fidelity::of(&run.policy, &workload, &run.schedule));
        }
        let listed = self
            .policies
            .iter()
            .find(|policy| Some(&policy.name) == self.real_policy_name.as_ref());
        let policy = self.unlisted_real_policy.as_ref().or(listed);
        policy.map_or(Ok(None), |policy| {
            Fidelity::of_replay(&Replay::new(workload, policy, self.setup.rules))
        })
    }

    pub fn check(&self, runs: &[Run]) -> Result<()> {
        let replayed = Vec::from_iter(
            self.policies
                .iter()
                .zip(runs)
                .filter(|(policy, _)| !policy.is_recorded()),
        );
        let jobs = self.setup.workload().requests.len();
        each(&replayed, jobs, |&(policy, run)| {
            verify(&self.setup.replay(policy), &run.schedule)
        })
        .map(drop)
    }

    /// Explains why a job waited under each policy. With `at`, it also forecasts the job's start
    /// from that time.
    pub fn explain(&self, job: usize, at: Option<Millis>) -> Result<Vec<Explanation>> {
        self.open()?;
        self.policies
            .iter()
            .map(|policy| explain(&self.setup.replay(policy), job, at))
            .collect()
    }

    /// Explains why each of these jobs waited in one run. The timelines are empty for a trace with
    /// several pools and for the recorded schedule.
    fn waits_of(&self, run: usize, runs: &[Run], jobs: &[usize]) -> Result<Vec<Vec<Stretch>>> {
        const JOBS_RANKED: u64 = 2_000_000;
        let policy = &self.policies[run];
        if jobs.is_empty() || policy.is_recorded() || !self.setup.trace.catalog.pools.is_empty() {
            return Ok(vec![Vec::new(); jobs.len()]);
        }
        let mut all = timelines(
            &self.setup.replay(policy),
            &runs[run].schedule,
            jobs,
            JOBS_RANKED,
        )?;
        all.iter_mut()
            .for_each(|waits| waits.retain(|stretch| stretch.phase != Phase::Running));
        Ok(all)
    }

    /// For each run, finds the few jobs that waited longest and explains why.
    pub fn longest_waits(&self, runs: &[Run]) -> Result<Vec<Vec<LongWait>>> {
        const JOBS_LISTED: usize = 5;
        if !self.setup.trace.catalog.pools.is_empty() {
            return Ok(Vec::new());
        }
        let workload = self.setup.workload();
        let of_run = |run: usize| {
            let mut longest: Vec<_> = runs[run]
                .schedule
                .delays(&workload)
                .filter(|&(_, delay)| delay > 0)
                .collect();
            longest.sort_unstable_by_key(|&(job, delay)| (std::cmp::Reverse(delay), job));
            let jobs: Vec<usize> = longest
                .iter()
                .take(JOBS_LISTED)
                .map(|&(job, _)| job)
                .collect();
            let waits = self.waits_of(run, runs, &jobs)?.into_iter().zip(longest);
            Ok(waits
                .map(|(waits, (job, delay))| LongWait { job, delay, waits })
                .collect())
        };
        (0..runs.len()).map(of_run).collect()
    }

    /// For each run after the first, lists the jobs that lose most compared with the baseline, and
    /// then those that gain most.
    pub fn largest_differences(&self, runs: &[Run]) -> Result<Vec<Difference>> {
        const JOBS_LISTED: usize = 10;
        let (workload, mut differences) = (self.setup.workload(), Vec::new());
        for run in 1..runs.len() {
            let both = |(job, delay)| Some((job, [runs[0].schedule.delay(&workload, job)?, delay]));
            let all = Vec::from_iter(runs[run].schedule.delays(&workload).filter_map(both));
            for (slower, sign) in [(run, 1), (0, -1)] {
                let size = |[baseline_delay, delay]: [Millis; 2]| sign * (delay - baseline_delay);
                let mut largest =
                    Vec::from_iter(all.iter().copied().filter(|&(_, delays)| size(delays) > 0));
                largest.sort_unstable_by_key(|&(job, delays)| (-size(delays), job));
                let jobs = Vec::from_iter(largest.iter().take(JOBS_LISTED).map(|&(job, _)| job));
                let waits = self.waits_of(slower, runs, &jobs)?.into_iter().zip(largest);
                differences.extend(waits.map(|(waits, (job, delays))| Difference {
                    run,
                    job,
                    delays,
                    waits,
                }));
            }
        }
        Ok(differences)
    }
}
