//! Infers a cluster from its job log alone, for `ares calibrate`. It starts from the facts that
//! `core/facts` reads from the record, and guesses the remaining settings by replaying candidates.
//! `guesses` lists the candidates, `fit` scores the replay of each, and `remarks` writes the
//! comments of the resulting cluster file.

mod fit;
mod guesses;
mod remarks;

use std::collections::BTreeMap;
use std::path::Path;

use self::fit::{Fit, Parts};
use self::guesses::{JobFeatures, Topic};
use super::replay::fidelity::Agreement;
use super::replay::{PolicyReader, PolicySettings, Replays, TraceFile, each};
use crate::core::error::{Error, Result};
use crate::core::facts::{FactUse, Facts, PartitionHosts, Record};
use crate::core::model::SYNTHETIC_PREFIX;
use crate::core::progress::Stage;
use crate::core::spec::{ClusterSpec, Timestamp};
use crate::core::workload::time::Millis;
use crate::edges::cluster_file;
use crate::edges::input::{CapacityOrigin, TRACE_FIELDS};
use crate::edges::table::{Field, Table};

/// With fewer jobs than this, a guess would only fit noise.
const FEWEST_JOBS: usize = 300;
/// The share of the jobs on which guesses are fitted.
const EARLIER_SHARE: f64 = 0.6;

pub struct Calibrator {
    /// The replay of the log on a plain pool. The calibrated cluster is compared with it.
    pub replays: Replays,
    trace: TraceFile,
    record: Record,
    parts: Parts,
}

pub struct Calibration {
    pub cluster: ClusterSpec,
    /// The text of the cluster file.
    pub text: String,
    /// Each fact and each guess is one sentence for the user.
    pub facts: Vec<String>,
    pub guesses: Vec<String>,
    /// Whether guesses were tried, which requires enough jobs, enough waiting and a credible
    /// record.
    pub has_tried_guesses: bool,
    pub replay_count: usize,
    /// When the later jobs begin, on the trace's clock.
    pub later_from: Millis,
    /// The agreement with the record on the later jobs, for the plain pool, the cluster with facts
    /// alone, and the calibrated cluster.
    pub fidelities: [Option<Agreement>; 3],
}

/// A candidate cluster, with the facts and guesses that it was built from.
#[derive(Clone)]
struct Draft {
    facts: Facts,
    cluster: ClusterSpec,
    guesses: BTreeMap<Topic, String>,
}

impl Calibrator {
    /// Loads the jobs. If the trace is a site's folder, its other files are ignored.
    pub fn prepare(mut trace: TraceFile) -> Result<Self> {
        (trace.settings.policy, trace.wants_nodes) = (PolicySettings::default(), false);
        (trace.usage_file, trace.node_lists_file) = (None, None);
        trace.settings.cluster.facts = FactUse::Peak;
        let without_starts = || {
            let problem = "it does not say when most of its jobs started, so it shows nothing of its \
                 cluster; it needs a column Start, or one of waits";
            Error::in_file(trace.source.name(), problem)
        };
        let table = Table::open_with(&trace.source, &trace.settings.table, TRACE_FIELDS)?;
        if !table.has(Field::Start) && !table.has(Field::Wait) {
            return Err(without_starts());
        }
        let replays = Replays::prepare(
            &trace,
            &mut PolicyReader::new(&trace, Path::new(""))?,
            &["fcfs+easy".into()],
            &[],
        )?;
        let (jobs, counted) = (&replays.setup.trace, replays.setup.window.counted.clone());
        let submit = |job: usize| jobs.requests.get(job).map_or(Millis::MAX, |job| job.submit);
        let split = counted.start + (EARLIER_SHARE * counted.len() as f64) as usize;
        let [from, split, until] = [counted.start, split, counted.end].map(submit);
        let record = Record::of_trace(jobs, from..until).ok_or_else(without_starts)?;
        let parts = [from, split, until].map(|time| jobs.origin.saturating_add(time));
        Ok(Self {
            replays,
            trace,
            record,
            parts,
        })
    }

    fn draft(&self, hosts: &PartitionHosts) -> Draft {
        let setup = &self.replays.setup;
        let mut facts = Facts::of(&self.record, hosts, setup.tokens);
        if let [pool] = &mut facts.pools[..]
            && setup.capacity_origin == CapacityOrigin::Header
        {
            pool.sizes.follow_header(setup.trace.catalog.capacity);
        }

        let name = if setup.is_synthetic {
            SYNTHETIC_PREFIX.into()
        } else {
            String::new()
        };
        let last_submission = self
            .record
            .stays
            .iter()
            .map(|stay| Timestamp(stay.submit))
            .max();
        let cluster = ClusterSpec {
            name,
            // An impossible record would also suggest growth that never happened.
            known_until: last_submission.filter(|_| facts.is_credible()),
            utc: setup.trace.zone.is_some(),
            ..facts.cluster()
        };
        Draft {
            facts,
            cluster,
            guesses: BTreeMap::new(),
        }
    }

    fn text_of(&self, draft: &Draft) -> String {
        let file = Path::new(self.trace.source.name())
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let source = format!("{} jobs of {file}", self.record.stays.len());
        cluster_file::text(
            &draft.cluster,
            &remarks::of(&draft.facts, &draft.guesses, &source),
        )
    }

    fn fit(&self, draft: &Draft) -> Result<Fit> {
        // The jobs after the window must not influence the cluster's sizes.
        let cluster = ClusterSpec {
            known_until: None,
            ..draft.cluster.clone()
        };
        let text = self.text_of(&Draft {
            cluster,
            ..draft.clone()
        });
        Fit::of_file(&self.trace, text, self.parts)
    }

    /// Returns a draft with one pool per partition. This is only worth trying if the log names no
    /// hosts, because the partitions may then have had separate nodes.
    fn with_separate_pools(&self, draft: &Draft) -> Option<Draft> {
        let names = self.record.partitions.iter().skip(1).zip(0..);
        let separate_hosts = PartitionHosts(
            names
                .map(|(name, host)| (name.into(), [host].into_iter().collect()))
                .collect(),
        );
        let mut separate = self.draft(&separate_hosts);
        separate
            .cluster
            .pools
            .iter_mut()
            .for_each(|pool| pool.tokens_per_node = None);
        separate
            .guesses
            .insert(Topic::Pools, "Each partition has nodes of its own.".into());
        let names_no_hosts = draft.facts.pools.iter().all(|pool| pool.hosts == 0);
        (names_no_hosts && separate.facts.pools.len() > 1).then_some(separate)
    }

    /// Starts from the facts and tries each topic in turn, keeping the best guess if it improves
    /// the fit.
    pub fn calibrate(&self) -> Result<Calibration> {
        let stage = Stage::of_shares("Calibrating");
        let plain = Fit::of(&self.replays, self.parts)?;
        let mut best = self.draft(&self.replays.setup.hosts);
        let mut best_fit = self.fit(&best)?;
        let (of_facts, mut replay_count) = (best_fit.later, 2);
        let has_waits = [best_fit.earlier, best_fit.later]
            .iter()
            .all(|part| part.is_some_and(|wait| !wait.is_uncongested()));
        let has_tried_guesses =
            has_waits && best.facts.is_credible() && self.record.stays.len() >= FEWEST_JOBS;
        let has_owners = self
            .record
            .stays
            .iter()
            .any(|stay| stay.user != 0 || stay.account != 0);

        let turns = Vec::from_iter(
            [Topic::Pools]
                .into_iter()
                .chain(Topic::TURNS)
                .filter(|_| has_tried_guesses),
        );
        // For each topic, this holds the best cluster after the topic's last turn. If the best
        // cluster is still the same, another turn would find nothing new.
        let mut settled = BTreeMap::new();
        for (turn, &topic) in turns.iter().enumerate() {
            stage.set_share((turn + 1) as f64 / (turns.len() + 1) as f64);
            let candidates = topic.candidates(
                &best.cluster,
                &JobFeatures {
                    has_owners,
                    excess_waits: &best_fit.excess_waits,
                },
            );
            let mut drafts = Vec::from_iter(candidates.into_iter().map(|candidate| {
                let mut draft = Draft {
                    cluster: candidate.cluster,
                    ..best.clone()
                };
                draft.guesses.insert(topic, candidate.claim);
                draft
            }));
            drafts.extend(
                (topic == Topic::Pools)
                    .then(|| self.with_separate_pools(&best))
                    .flatten(),
            );
            drafts.retain(|_| settled.get(&topic) != Some(&best.cluster));
            let fits = each(&drafts, self.record.stays.len(), |draft| self.fit(draft))?;
            replay_count += fits.len();
            // The best candidate is chosen on the earlier jobs. The later jobs can only veto it.
            let chosen = drafts
                .into_iter()
                .zip(fits)
                .filter(|(_, fit)| fit.ranks_as_well_as(&best_fit))
                .min_by(|a, b| a.1.earlier_loss().total_cmp(&b.1.earlier_loss()));
            if let Some(chosen) = chosen.filter(|(_, fit)| fit.is_better_than(&best_fit)) {
                (best, best_fit) = chosen;
            }
            settled.insert(topic, best.cluster.clone());
        }
        Ok(Calibration {
            text: self.text_of(&best),
            facts: best.facts.all_sentences(),
            guesses: best.guesses.into_values().collect(),
            cluster: best.cluster,
            has_tried_guesses,
            replay_count,
            later_from: self.parts[1].saturating_sub(self.replays.setup.trace.origin),
            fidelities: [plain.later, of_facts, best_fit.later],
        })
    }
}
