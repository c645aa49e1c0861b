//! Policies side by side on one trace.

use super::explain::{Explanation, Phase, Stretch, explain, timelines};
use super::fidelity::Fidelity;
use super::policies::{PolicyReader, PolicySpec};
use super::run::{Run, each, judge, verify};
use super::setup::Setup;
use super::trace_file::TraceFile;
use crate::core::error::Result;
use crate::core::message::Message;
use crate::core::policy::Policy;
use crate::core::replay::Replay;
use crate::core::workload::DEFAULT_SEED;
use crate::core::workload::time::Millis;
use crate::studies::verdict::Repeats;

/// One of the jobs that waited longest under a policy.
pub struct LongWait {
    pub job: usize,
    pub delay: Millis,
    /// Empty for what the trace recorded, which does not say why jobs waited.
    pub waits: Vec<Stretch>,
}

/// A trace with the policies to replay it under.
pub struct Replays {
    pub setup: Setup,
    /// The first is the baseline.
    pub policies: Vec<Policy>,
    /// Beside those of reading the trace.
    pub warnings: Vec<Message>,
    /// The policy that stands for the real cluster's, if it is none of those.
    unlisted_own: Option<Policy>,
    own_name: Option<String>,
    pub repeats: Repeats,
}

impl Replays {
    /// With no policy named, it takes the trace's usual baseline. The trace is also read with the columns that the
    /// models of `others` need.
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
        let own = reader.side.own_policy();
        if specs.is_empty() {
            policies =
                reader.read_all(&[own.as_ref().map_or(setup.usual_baseline(), |own| &own.name)])?;
        }
        let is_own = |policy: &&Policy| match own {
            Some(_) => {
                ["slurm", "multifactor"].contains(&policy.name.as_str())
                    && !reader.has_shared_parameters()
            }
            None => !policy.is_recorded(),
        };
        let own_name = policies
            .iter()
            .find(is_own)
            .map(|policy| policy.name.clone());
        let unlisted_own = own.filter(|_| own_name.is_none());
        setup.read.take_up(&setup.check(&reader.side));
        let warnings = reader
            .warnings
            .drain(..)
            .chain(setup.doubts(&policies)?)
            .chain(reader.side.unused(&policies))
            .collect();
        Ok(Self {
            setup,
            policies,
            warnings,
            unlisted_own,
            own_name,
            repeats: trace.settings.policy.repeats(DEFAULT_SEED),
        })
    }

    pub fn baseline(&self) -> Replay<'_> {
        self.setup.replay(&self.policies[0])
    }

    pub fn run(&self) -> Result<Vec<Run>> {
        each(
            &self.policies,
            self.setup.workload().requests.len(),
            |policy| Run::of(&self.setup.replay(policy)),
        )
    }

    /// The same, with a verdict on each policy after the first. One policy alone is replayed only once.
    pub fn compare(&self, seed: u64) -> Result<Vec<Run>> {
        let (mut runs, replays) = (
            self.run()?,
            Vec::from_iter(self.policies.iter().map(|policy| self.setup.replay(policy))),
        );
        judge(
            &replays,
            &mut runs,
            Repeats {
                seed,
                ..self.repeats
            },
        )
        .map(|()| runs)
    }

    /// How far the replay of the real cluster's policy is from the record. Without a `slurm.conf`, the baseline stands
    /// for that policy. One of the `runs` is used if it can be.
    pub fn fidelity(&self, runs: &[Run]) -> Result<Option<Fidelity>> {
        let workload = self.setup.workload();
        if let Some(run) = runs
            .iter()
            .find(|run| Some(&run.policy) == self.own_name.as_ref())
        {
            return Ok(Fidelity::of(&run.policy, &workload, &run.schedule));
        }
        let own = self.unlisted_own.as_ref().or(self
            .policies
            .iter()
            .find(|own| Some(&own.name) == self.own_name.as_ref()));
        own.map_or(Ok(None), |own| Fidelity::of_replay(&self.setup.replay(own)))
    }

    /// The same, where a reader needs it: beside a comparison, and on a site.
    pub fn fidelity_to_show(&self, runs: &[Run]) -> Result<Option<Fidelity>> {
        if runs.len() > 1 || self.setup.trace.catalog.site.is_some() {
            self.fidelity(runs)
        } else {
            Ok(None)
        }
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

    /// Why a job waited under each policy, and with `at`, what could be foreseen then.
    pub fn explain(&self, job: usize, at: Option<Millis>) -> Result<Vec<Explanation>> {
        self.policies
            .iter()
            .map(|policy| explain(&self.setup.replay(policy), job, at))
            .collect()
    }

    /// For each run, the few jobs that waited longest, and why. Nothing follows the waits of several pools.
    pub fn longest_waits(&self, runs: &[Run]) -> Result<Vec<Vec<LongWait>>> {
        const JOBS_LISTED: usize = 5;
        const JOBS_RANKED: u64 = 2_000_000;
        if !self.setup.trace.catalog.pools.is_empty() {
            return Ok(Vec::new());
        }
        let of_run = |(policy, run): (&Policy, &Run)| {
            let replay = self.setup.replay(policy);
            let mut longest: Vec<_> = run
                .schedule
                .delays(&replay.workload)
                .filter(|&(_, delay)| delay > 0)
                .collect();
            longest.sort_unstable_by_key(|&(job, delay)| (std::cmp::Reverse(delay), job));
            let jobs: Vec<usize> = longest
                .iter()
                .take(JOBS_LISTED)
                .map(|&(job, _)| job)
                .collect();
            let long_wait = |(mut waits, (job, delay)): (Vec<Stretch>, _)| {
                waits.retain(|stretch| stretch.phase != Phase::Running && !policy.is_recorded());
                LongWait { job, delay, waits }
            };
            Ok(timelines(&replay, &run.schedule, &jobs, JOBS_RANKED)?
                .into_iter()
                .zip(longest)
                .map(long_wait)
                .collect())
        };
        self.policies.iter().zip(runs).map(of_run).collect()
    }
}
