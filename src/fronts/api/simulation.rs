//! The `Simulation` type, which reads a trace once and replays it under any number of policies. It
//! is the Rust counterpart of `ares replay`.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use super::order::{Order, OrderParts};
use super::outcome::Outcome;
use super::policy::Policy;
use crate::core::error::{Error, Result};
use crate::core::message::Message;
use crate::core::policy;
use crate::edges::settings_file::Section;
use crate::studies::replay::{PolicyReader, ReplaySettings, Run, Setup, SideFiles, TraceFile};

/// A trace on a simulated cluster, ready to be replayed any number of times.
pub struct Simulation {
    setup: Arc<Setup>,
    trace: TraceFile,
}

/// Spells the settings in an error as command-line options. The methods that take command-line
/// syntax use this, so that their errors match what the caller wrote.
fn with_flags(error: Error) -> Error {
    error.spelled(|setting| format!("--{setting}"))
}

impl Simulation {
    /// Reads a trace, or the folder of a site.
    pub fn with_settings(trace: impl AsRef<Path>, settings: &ReplaySettings) -> Result<Self> {
        let trace = TraceFile::open(trace.as_ref(), settings)?;
        let side = (trace.wants_nodes || settings.cluster.cluster.is_some())
            .then(|| SideFiles::read(&trace, &mut Vec::new()))
            .transpose()?;
        let setup = Setup::load(&trace, side.as_ref(), &[])?;
        Ok(Self {
            setup: Arc::new(setup),
            trace,
        })
    }

    /// Reads a trace with the options of `ares replay`, such as `["--capacity", "128"]`.
    pub fn open<A: Into<OsString> + Clone>(
        trace: impl AsRef<Path>,
        options: impl IntoIterator<Item = A>,
    ) -> Result<Self> {
        let words = options
            .into_iter()
            .map(|word| word.into().to_string_lossy().into_owned());
        let settings = Section::of_words(words).and_then(ReplaySettings::of_section);
        settings
            .and_then(|settings| Self::with_settings(trace, &settings))
            .map_err(with_flags)
    }

    /// Returns the warnings from reading the trace.
    pub fn warnings(&self) -> Vec<Message> {
        super::warnings(&self.setup.read, [])
    }

    fn reader(&self) -> Result<PolicyReader> {
        PolicyReader::new(&self.trace, Path::new(""))
    }

    /// Prepares the cluster's state at the start of the window, if the window starts after the
    /// trace does. All policies start from the state that the trace's default baseline leaves.
    fn open_window(&self, setup: &Setup) -> Result<()> {
        if setup.window.handover.is_none() {
            return Ok(());
        }
        let mut reader = self.reader()?;
        let baseline = reader
            .side
            .real_policy()
            .map_or_else(|| reader.read(setup.usual_baseline()), Ok)?;
        setup.open_under(&baseline)
    }

    /// Replays the trace under a policy.
    pub fn replay(&self, policy: &Policy) -> Result<Outcome> {
        let mut reader = self.reader()?;
        self.outcome(&policy.resolve(&mut reader)?, reader)
    }

    /// Replays the trace under a policy that is written as for `--policy`, such as `quota` or
    /// `my.ares+easy`.
    pub fn run(&self, policy: &str) -> Result<Outcome> {
        self.reader()
            .and_then(|mut reader| self.outcome(&reader.read(policy)?, reader))
            .map_err(with_flags)
    }

    /// Returns the setup on which to replay a policy. The trace is read again if the policy's model
    /// needs extra columns, or if the policy needs a plain pool of tokens and the trace was read as
    /// a site.
    fn setup_for(&self, policy: &policy::Policy, reader: &PolicyReader) -> Result<Arc<Setup>> {
        let is_unsuited = policy.needs_plain_pool() && self.setup.trace.catalog.site.is_some();
        if policy.extras().is_empty() && !is_unsuited {
            return Ok(self.setup.clone());
        }
        Setup::load(
            &self.trace,
            Some(&reader.side),
            std::slice::from_ref(policy),
        )
        .map(Arc::new)
    }

    fn outcome(&self, policy: &policy::Policy, reader: PolicyReader) -> Result<Outcome> {
        let policies = std::slice::from_ref(policy);
        let setup = self.setup_for(policy, &reader)?;
        self.open_window(&setup)?;
        let run = Run::of(&setup.replay(policy))?;
        let warnings = super::warnings(
            &setup.check(&reader.side),
            reader.warnings.iter().chain(&setup.warnings(policies)?),
        );
        Ok(Outcome::new(setup, run, warnings))
    }

    /// Replays the trace under an order that you implement. The admission rule is `first-fit`,
    /// `strict`, `easy`, `conservative`, or on a site `slurm`.
    pub fn run_order(&self, order: &mut dyn Order, admission: &str) -> Result<Outcome> {
        let mut reader = self.reader().map_err(with_flags)?;
        let policy = reader
            .read(&format!("fcfs+{admission}"))
            .map_err(with_flags)?;
        let setup = self.setup_for(&policy, &reader)?;
        self.open_window(&setup)?;
        let (replay, order) = (setup.replay(&policy), RefCell::new(order));
        let schedule = replay
            .run_with(OrderParts::new(&order))
            .map_err(with_flags)?;
        Ok(Outcome::new(
            setup.clone(),
            Run::with_schedule(&replay, schedule),
            Vec::new(),
        ))
    }
}
