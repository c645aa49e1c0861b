//! Represents one trace at one capacity. The cells of a sweep that have both in common share a
//! single load of the trace.

use crate::core::error::{Result, quoted};
use crate::core::policy::Policy;
use crate::edges::settings_file::Section;
use crate::studies::replay::{Setup, SideFiles, TraceFile, WindowSettings};

/// A policy, or the reason why it cannot be read. Such a failure only affects the cells of that
/// policy.
pub(super) type ReadPolicy = Result<Policy, String>;

/// A trace at one capacity, with the policies to replay on it.
pub(super) struct Cluster {
    /// The trace, or the reason why it cannot be opened. The cells that need it report that reason.
    pub(super) trace: Result<TraceFile, String>,
    /// The capacity as a share of the trace's original capacity, if it was given as a percentage.
    pub(super) share: Option<f64>,
    pub(super) is_as_recorded: bool,
    pub(super) policies: Vec<ReadPolicy>,
}

pub(super) fn first_replayed(policies: &[ReadPolicy]) -> Option<(usize, &Policy)> {
    let readable = policies
        .iter()
        .enumerate()
        .filter_map(|(at, policy)| Some((at, policy.as_ref().ok()?)));
    readable
        .into_iter()
        .find(|(_, policy)| !policy.is_recorded())
}

impl Cluster {
    pub(super) fn new(
        top: &Section,
        mut trace: Result<TraceFile, String>,
        capacity: Option<&str>,
        policies: Vec<ReadPolicy>,
    ) -> Result<Self> {
        let (mut share, mut tokens) = (None, None);
        if let Some(text) = capacity {
            let bad = || {
                top.fault(
                    "capacities",
                    format!(
                        "expected tokens, or a percentage such as \"90%\", found {}",
                        quoted(text)
                    ),
                )
            };
            match text.strip_suffix('%') {
                Some(percent) => {
                    let percent = percent
                        .parse::<f64>()
                        .ok()
                        .filter(|percent| percent.is_normal() && *percent > 0.0);
                    share = Some(percent.ok_or_else(bad)? / 100.0);
                }
                None => tokens = Some(text.parse().map_err(|_| bad())?),
            }
        }
        if let Ok(TraceFile { settings, .. }) = &mut trace {
            if capacity.is_some() && settings.cluster.cluster.is_some() {
                return Err(top.fault(
                    "capacities",
                    "a cluster file states its own size; leave out one of the two, or try \
                     sizes with `ares whatif`",
                ));
            }
            (settings.cluster.capacity, settings.window) = (
                tokens.or(settings.cluster.capacity),
                WindowSettings::default(),
            );
        }
        Ok(Self {
            trace,
            is_as_recorded: tokens.is_none() && share.is_none_or(|share| share == 1.0),
            share,
            policies,
        })
    }

    /// Loads the trace at this capacity. It also returns the real cluster's policy, if the side
    /// files describe one.
    pub(super) fn load(&self, trace: &TraceFile) -> Result<(Setup, Option<Policy>)> {
        let (side, policies) = (
            SideFiles::read(trace, &mut Vec::new())?,
            Vec::from_iter(self.policies.iter().flatten().cloned()),
        );
        let mut setup = Setup::load(trace, Some(&side), &policies)?;
        if let Some(share) = self.share.filter(|&share| share != 1.0) {
            let mut scaled = trace.clone();
            scaled.settings.cluster.capacity =
                Some((f64::from(setup.trace.catalog.capacity) * share).round() as u64);
            drop(setup);
            setup = Setup::load(&scaled, Some(&side), &policies)?;
        }
        setup.read.absorb(&setup.check(&side));
        Ok((setup, side.real_policy()))
    }
}
