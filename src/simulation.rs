//! Replays from Rust. The options are those of the command line, so there is one set to learn and to keep stable.

use std::ffi::OsString;
use std::path::Path;

use clap::{Args, Command, FromArgMatches};

use crate::error::{Error, Result};
use crate::input::Source;
use crate::policy::Order;
use crate::replay::metrics::Metrics;
use crate::replay::setup::{ReplayOptions, Run, Setup};

/// A trace on a mock cluster, ready to be replayed any number of times.
pub struct Simulation {
    setup: Setup,
    options: ReplayOptions,
}

impl Simulation {
    /// Reads a trace with the options of `ares replay`, such as `["--capacity", "128"]`.
    pub fn open<A: Into<OsString> + Clone>(
        trace: impl AsRef<Path>,
        options: impl IntoIterator<Item = A>,
    ) -> Result<Self> {
        let matches = ReplayOptions::augment_args(Command::new("Simulation::open").no_binary_name(true))
            .try_get_matches_from(options);
        let options = matches
            .and_then(|matches| ReplayOptions::from_arg_matches(&matches))
            .map_err(|error| Error::Usage(error.to_string()))?;
        Ok(Self { setup: Setup::load(&Source::open(trace.as_ref())?, &options, &[])?, options })
    }

    /// Replays under a policy as `--policy` names it, such as `quota` or `my.ares+easy`.
    pub fn run(&self, policy: &str) -> Result<Outcome> {
        let policy = self.options.policy_reader(Path::new(""))?.read(policy)?;
        Ok(Outcome(Run::of(&self.setup.replay(&policy))?.metrics))
    }

    /// Replays under an order of your own and an admission rule: `first-fit`, `strict`, `easy` or `conservative`.
    pub fn run_order(&self, order: &mut dyn Order, admission: &str) -> Result<Outcome> {
        let policy = self.options.policy_reader(Path::new(""))?.read(&format!("fcfs+{admission}"))?;
        let schedule = self.setup.replay(&policy).with_order(order, None);
        Ok(Outcome(Metrics::of(&self.setup.workload(), &schedule)))
    }
}

/// The metrics of one replay.
#[derive(Debug, Clone)]
pub struct Outcome(Metrics);

impl Outcome {
    /// The mean delay in minutes; `None` if no job ran.
    pub fn mean_delay_min(&self) -> Option<f64> {
        self.0.delay_min.map(|delay| delay.mean)
    }

    /// The longest delay in minutes; `None` if no job ran.
    pub fn max_delay_min(&self) -> Option<f64> {
        self.0.delay_min.map(|delay| delay.max)
    }

    /// Every metric, as one of the `runs` of `ares replay --json`.
    pub fn to_json(&self) -> String {
        serde_json::json!(self.0).to_string()
    }
}
