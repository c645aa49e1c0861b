//! Learning a priority from replays alone.

mod objective;
mod scenarios;
mod search;
mod settings;
mod space;
mod trial;

use std::path::Path;
use std::sync::Arc;

use self::objective::Objective;
use self::scenarios::Scenarios;
pub use self::search::{Progress, Step};
pub use self::settings::{SearchSettings, TuneSettings};
use self::space::Space;
pub use self::trial::{Assessment, Ratios, Trial};
use crate::core::error::{Error, Result};
use crate::core::estimate::{History, Memory};
use crate::core::keyword::Keyword;
use crate::core::message::Message;
use crate::core::model::{Guard, Model, Provenance, Rule};
use crate::core::policy::{Admission, Policy};
use crate::core::workload::time::spoken_minutes;
use crate::core::workload::{DEFAULT_SEED, Window, Workload};
use crate::edges::input::Source;
use crate::edges::model_file::read_rule;
use crate::studies::replay::fidelity::{Closeness, Fidelity};
use crate::studies::replay::{Estimates, GuardSetting, PolicyReader, Replays, TraceFile};
use crate::studies::verdict::Repeats;

const FEWEST_JOBS: usize = 20;

const CLASSICAL: [&str; 7] = ["fcfs", "quota", "sjf", "saf", "wfp3", "f1", "priority"];

/// What the user has fixed, and the search must leave alone.
#[derive(Debug, Clone, Default)]
pub struct Fixed {
    pub rule: Option<Rule>,
    /// `Some(None)` for no guard at all.
    pub guard: Option<Option<Guard>>,
    pub declared_estimates: bool,
    /// Whether to search what Slurm can do: the baseline's multifactor sum plus a site term.
    pub as_site_term: bool,
}

pub struct Tuning {
    pub model: Model,
    pub steps: Vec<Step>,
    pub assessment: Assessment,
    pub fidelity: Option<Fidelity>,
    /// Set if the model is tuned for another admission rule than the trace's default, and must be replayed with it.
    unusual_admission: Option<Admission>,
}

impl Tuning {
    /// `name` is what the model will be called as a policy.
    pub fn warnings(&self, name: &str) -> Vec<Message> {
        let rule = self.unusual_admission.map(Admission::name);
        let unusual = rule.map(|rule| format!("the model is tuned for {rule} admission; replay it as {name}+{rule}"));
        let far = self.fidelity.as_ref().filter(|fidelity| fidelity.verdict == Closeness::Far).map(|Fidelity { wait, .. }| {
            let [replayed, recorded] = [wait.replayed_mean_min, wait.recorded_mean_min].map(spoken_minutes);
            format!("the mock is far from the real cluster: the mean wait is {replayed} in the mock, but the trace recorded {recorded}; take the gain as a guide only")
        });
        unusual.into_iter().chain(far).map(Message::from).collect()
    }
}

/// A trace and its baseline, ready to be tuned on.
pub struct Tuner {
    pub replays: Replays,
    /// Every file read beside the trace's own.
    pub sources: Vec<Source>,
    /// The classical orders that the result is also set against.
    rivals: Vec<Policy>,
    fixed: Fixed,
    search: SearchSettings,
    seed: u64,
}

impl Tuner {
    pub fn prepare(trace: &Path, settings: &TuneSettings) -> Result<Self> {
        let TuneSettings { search, mut replay, seed } = settings.clone();
        search.check()?;
        // Here these two describe the model to be learned, and must not change the baseline.
        let (guard, estimates) = (replay.policy.guard.take(), replay.policy.estimates.take());
        if estimates == Some(Estimates::HistoryRank) {
            return Err(Error::unknown("source of estimates", Estimates::HistoryRank.word(), ["declared", "history"]));
        }
        let trace = TraceFile::open(trace, &replay)?;
        let rule_file = search.rule.as_deref().map(Source::open).transpose()?;
        let fixed = Fixed {
            rule: rule_file.as_ref().map(read_rule).transpose()?,
            guard: guard.map(GuardSetting::guard),
            declared_estimates: estimates == Some(Estimates::Declared),
            as_site_term: trace.settings.policy.slurm_conf.is_some(),
        };
        let own: Vec<Policy> =
            fixed.rule.iter().map(|rule| Policy::of_model("", Model::of_rule(rule.clone()).into())).collect();
        let mut reader = PolicyReader::new(&trace, Path::new(""))?;
        let replays = Replays::prepare(&trace, &mut reader, search.baseline.as_slice(), &own)?;
        let admission = replays.baseline().admission();
        let rival = |order: &&str| {
            Ok(Policy { admission: Some(admission), ..reader.read(&format!("{order}+{}", admission.name()))? })
        };
        let rivals = CLASSICAL.iter().map(rival).collect::<Result<_>>()?;
        Ok(Self {
            replays,
            sources: rule_file.into_iter().chain(reader.sources).collect(),
            rivals,
            fixed,
            search,
            seed: seed.unwrap_or(DEFAULT_SEED),
        })
    }

    pub fn tune(&self, progress: &dyn Progress) -> Result<Tuning> {
        let (Replays { setup, policies, .. }, Self { rivals, fixed, search: settings, .. }) = (&self.replays, self);
        let (baseline, seed) = (&policies[0], self.seed);
        let (trace, counted) = (&setup.trace, setup.window.counted.clone());
        let split = counted.end - (counted.len() as f64 * settings.holdback / 100.0) as usize;
        let trained_on = trace.count_measured(counted.start..split);
        if trained_on < FEWEST_JOBS {
            return Err(Error::Unsuitable(format!(
                "too few jobs to tune on: {trained_on} are left for training, and it takes {FEWEST_JOBS}"
            )));
        }
        if baseline.is_recorded() {
            return Err(Error::setting(
                "%s must be a policy that can be replayed at other loads, which `recorded` is not",
                &["baseline"],
            ));
        }
        let training = trace.workload(&Window { counted: counted.start..split, cooldown: 0, ..setup.window });
        let held_back = trace.workload(&match trace.requests.get(split).filter(|_| trace.catalog.site.is_some()) {
            Some(first) => trace.window_from(first.submit, split..counted.end),
            None => Window { warm_from: split, counted: split..counted.end, opens: None, cooldown: 0 },
        });
        let objective = Objective::new(settings)?;
        let scenarios = Scenarios::new(&training, baseline, setup.rules)?;
        let space =
            Space::new(&training, baseline, setup.rules, fixed.clone(), settings.site_range, scenarios.longest_delay)?;
        let (point, steps) = search::run(&space, &scenarios, &objective, settings, seed, progress)?;

        let mut model = space.model(&point);
        let with_memory = |mut model: Model, seen: &Workload| {
            model.steering.history = model.steering.history.map(|_| memory_of(seen));
            model
        };
        let [from_scratch, trained] =
            [model.clone(), with_memory(model.clone(), &training)].map(|model| space.policy(Arc::new(model)));
        let judge = |workload, tuned, repeats| Trial::run(workload, setup.rules, baseline, tuned, rivals, repeats);
        let repeats = Some(Repeats { seed, ..self.replays.repeats });
        let unseen = (!held_back.counted().is_empty()).then(|| judge(held_back, &trained, repeats)).transpose()?;
        let assessment =
            Assessment::new(judge(training, &from_scratch, repeats.filter(|_| unseen.is_none()))?, unseen, settings);

        // The rule stays as it was judged; only the run times of the held-back jobs are added to what it remembers.
        let whole = setup.workload();
        model = with_memory(model, &whole);
        model.provenance = Some(Provenance {
            window_ms: Some((whole.origin(), whole.origin() + whole.span())),
            baseline: Some(baseline.name.clone()),
            ..Provenance::new(setup.sources[0].fingerprint()?, trained_on, trace.ids.get(0), seed)
        });
        let admission = self.replays.baseline().admission();
        let unusual_admission =
            (admission != setup.rules.admission && model.steering.site.is_none()).then_some(admission);
        Ok(Tuning { model, steps, assessment, fidelity: self.replays.fidelity(&[])?, unusual_admission })
    }
}

/// What a history has learned once every job of the workload is over.
fn memory_of(workload: &Workload) -> Memory {
    let mut history = History::default();
    history.learn_from(workload);
    history.memory()
}
