//! Turns the text `ORDER[+ADMISSION][:NAME=VALUE,...]` into a [`Policy`]. `PolicyReader` first
//! parses the text into a `PolicySpec`, and then resolves that with the shared settings, the site's
//! files and any model file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::parameters::Parameters;
use super::settings::{Estimates, GuardSetting, ReplaySettings};
use super::side_files::SideFiles;
use super::trace_file::TraceFile;
use crate::core::error::{Error, Result, quoted};
use crate::core::keyword::{Keyword, keywords};
use crate::core::message::Message;
use crate::core::model::{Guard, Model, PlanSettings, Reserve, Rule, Scorer, SlurmWeights};
use crate::core::policy::orders::{CapacitySettings, QueueScorer, SiteTerm};
use crate::core::policy::slurm_site::SlurmSite;
use crate::core::policy::{Admission, Limits, OrderKind, Policy};
use crate::core::workload::time::{MINUTE, Span};
use crate::edges::onnx::ExportedFile;
use crate::edges::table::{Pair, Source};

const ORDERS: &[&str] = &[
    "quota",
    "fcfs",
    "sjf",
    "saf",
    "wfp3",
    "f1",
    "plan",
    "priority",
    "fairshare",
    "multifactor",
    "slurm",
    "capacity",
    "static",
    "recorded",
];
const DEFAULT_AGING: Span = Span(30 * MINUTE);

keywords! {
    pub enum LimitKind {
        /// No limits
        None = "none",
        /// Each AU is held to its quota
        Quotas = "quotas",
        /// Hadoop's queue maxima and user limits
        Queues = "queues",
    }
}

keywords! {
    pub enum Algorithm {
        /// Slurm's default
        FairTree = "fair-tree",
        /// Slurm's older formula
        Classic = "classic",
    }
}

/// A policy as the user wrote it, before any file is read.
#[derive(Debug, Clone)]
pub struct PolicySpec {
    /// The name under which results list the policy.
    pub name: String,
    /// The name of a built-in order, or of a model.
    pub order: String,
    pub admission: Option<Admission>,
    pub parameters: Vec<Pair>,
}

/// Builds the policies of one call, and collects the files read and the warnings on the way.
pub struct PolicyReader {
    pub side: SideFiles,
    /// The parameters that apply to every policy.
    shared: Vec<Pair>,
    /// How many parameters at the start of `shared` came from the setting `set`.
    set: usize,
    /// The names of the parameters that any policy has looked up.
    asked: Vec<String>,
    /// The folder in which to look for the files that policies name.
    folder: PathBuf,
    /// Models by the name that policies use for them. A model that is inserted here needs no file.
    pub models: FxHashMap<String, Arc<Model>>,
    /// Orders that are implemented outside Ares, by the name that policies use for them.
    pub outside: FxHashMap<String, Arc<dyn QueueScorer>>,
    /// Every file read so far.
    pub sources: Vec<Source>,
    pub warnings: Vec<Message>,
    seed: u64,
}

impl PolicyReader {
    pub fn new(trace: &TraceFile, folder: &Path) -> Result<Self> {
        let mut sources = Vec::new();
        let side = SideFiles::read(trace, &mut sources)?;
        Ok(Self {
            sources,
            ..Self::with(side, trace, folder)
        })
    }

    /// Creates a reader from side files that have already been read.
    pub fn with(side: SideFiles, trace: &TraceFile, folder: &Path) -> Self {
        let options = &trace.settings.policy;
        let from_settings = [
            options.depth.map(|depth| Pair::new("depth", depth)),
            options
                .estimates
                .map(|estimates| Pair::new("estimates", estimates.word())),
            options.guard.map(|guard| Pair::new("guard", guard)),
        ];
        let shared = options
            .set
            .iter()
            .cloned()
            .chain(from_settings.into_iter().flatten())
            .collect();
        Self {
            side,
            shared,
            set: options.set.len(),
            asked: Vec::new(),
            folder: folder.into(),
            models: FxHashMap::default(),
            outside: FxHashMap::default(),
            sources: Vec::new(),
            warnings: Vec::new(),
            seed: trace.seed,
        }
    }

    /// A reader of policies for a pool that has no trace.
    pub fn without_trace(settings: &ReplaySettings, seed: u64) -> Result<Self> {
        let settings = settings.clone();
        let nothing = TraceFile::of(Source::from_bytes("", ""), &ReplaySettings::default())?;
        Self::new(
            &TraceFile {
                settings,
                seed,
                ..nothing
            },
            Path::new(""),
        )
    }

    fn open(&mut self, path: &Path) -> Result<Source> {
        let source = Source::open(path)?;
        self.sources.push(source.clone());
        Ok(source)
    }

    /// Adds parameters that the caller has read itself to those that an error message suggests.
    pub fn also_suggest(&mut self, parameters: Parameters) {
        self.asked.extend(parameters.asked);
    }

    /// Whether any setting applies to every policy.
    pub fn has_shared_parameters(&self) -> bool {
        !self.shared.is_empty()
    }

    fn has_slurm_conf(&self) -> bool {
        self.side.site.admission.is_some()
    }

    pub fn parse_all<S: AsRef<str>>(&self, texts: &[S]) -> Result<Vec<PolicySpec>> {
        texts.iter().map(|text| self.parse(text.as_ref())).collect()
    }

    pub fn read_all<S: AsRef<str>>(&mut self, texts: &[S]) -> Result<Vec<Policy>> {
        self.resolve_all(&self.parse_all(texts)?)
    }

    /// Resolves all the policies, and fails if none of them uses a parameter from the setting
    /// `set`.
    pub fn resolve_all(&mut self, specs: &[PolicySpec]) -> Result<Vec<Policy>> {
        let policies = specs
            .iter()
            .map(|spec| self.resolve(spec))
            .collect::<Result<Vec<_>>>()?;
        self.asked.sort();
        self.asked.dedup();
        let was_asked = |name: &str| {
            self.asked
                .iter()
                .any(|asked| Parameters::same_name(asked, name))
        };
        let unused = self.shared[..self.set]
            .iter()
            .find(|pair| !was_asked(&pair.name));
        match unused {
            Some(Pair { name, .. }) => Err(Error::unknown(
                "parameter for these policies:",
                name,
                &self.asked,
            )),
            None => Ok(policies),
        }
    }

    pub fn read(&mut self, text: &str) -> Result<Policy> {
        self.resolve(&self.parse(text)?)
    }

    /// Splits a policy's text into its parts. The name of an existing file is kept whole, since it
    /// may contain a `+` or a `:`.
    pub fn parse(&self, text: &str) -> Result<PolicySpec> {
        let (rest, parameter_text) = text
            .split_once(':')
            .filter(|(_, parameter_text)| parameter_text.contains('=') && !self.is_file(text))
            .unwrap_or((text, ""));
        let (order, admission) = rest
            .rsplit_once('+')
            .filter(|_| !self.is_file(rest))
            .map_or((rest, None), |(order, rule)| (order, Some(rule)));
        let parameters = parameter_text
            .split(',')
            .filter(|pair| !pair.trim().is_empty())
            .map(str::parse)
            .collect::<Result<_, String>>();
        Ok(PolicySpec {
            name: text.into(),
            order: order.trim().into(),
            admission: admission.map(Admission::named).transpose()?,
            parameters: parameters
                .map_err(|problem| Error::Usage(format!("the parameters of {order}: {problem}")))?,
        })
    }

    pub fn resolve(&mut self, spec: &PolicySpec) -> Result<Policy> {
        let (admission, mut parameters) = (
            spec.admission,
            Parameters::new(&self.shared, &spec.parameters),
        );
        let mut policy = self.read_order(&spec.name, &spec.order, &mut parameters)?;
        if let OrderKind::Plan(settings, _) = &mut policy.order {
            settings.deadline = parameters
                .number("deadline", PlanSettings::DEADLINES)?
                .unwrap_or(settings.deadline);
            let is_allowed = |moves: &u32| *moves <= PlanSettings::MOST_MOVES;
            let moves = parameters.get("moves", "a whole number up to 10000", |text| {
                text.parse().ok().filter(is_allowed)
            })?;
            settings.moves = moves.unwrap_or(settings.moves);
            settings.seed = parameters
                .whole("seed", 0)?
                .map_or(settings.seed, u64::from);
        }
        policy.admission = match (admission, self.side.site.admission) {
            (Some(Admission::Slurm), _) if self.side.plan.is_none() => {
                let text = "the admission rule `slurm` needs a site: a dump of sacct with a %s \
                            that names nodes, and no %s, %s or %s";
                return Err(Error::setting(
                    text,
                    &["slurm-conf", "capacity", "tokens", "pools"],
                ));
            }
            (Some(Admission::Conservative { .. }), Some(Admission::Slurm))
                if let Some(plan) = &self.side.plan =>
            {
                Some(Admission::Conservative {
                    depth: plan.cluster.scheduling.passes.tests,
                })
            }
            (
                Some(Admission::Conservative { .. }),
                Some(configured @ Admission::Conservative { .. }),
            ) => Some(configured),
            // The cluster's own rule is also the default of `Rules`. It is set here so that it
            // replaces the rule that a model suggests, and so that `depth` can change it.
            _ => admission.or(self.side.site.admission).or(policy.admission),
        };
        match &mut policy.admission {
            Some(Admission::Conservative { depth }) => {
                *depth = parameters
                    .whole("depth", 1)?
                    .map_or(*depth, |given| given as usize)
            }
            Some(Admission::Hold { .. }) if self.side.is_from_cluster_file() => {
                return Err(Error::setting(
                    "the admission rule `hold` is only for a plain pool, so leave out %s",
                    &["cluster"],
                ));
            }
            Some(Admission::Hold { .. }) if self.side.plan.is_some() => {
                return Err(Error::setting(
                    "the admission rule `hold` is for the pool; %s asks for that",
                    &["capacity"],
                ));
            }
            Some(Admission::Hold { backfills }) => {
                *backfills = parameters.flag("backfill")?.unwrap_or(*backfills)
            }
            Some(Admission::Slurm) if parameters.whole("depth", 1)?.is_some() => {
                let text = "%s changes nothing in Slurm's own passes, which go by \
                            bf_max_job_test; it takes `conservative`";
                self.warnings.push(Message::new(text, &["depth"]));
            }
            _ => {}
        }
        let guard = parameters.get("guard", "a duration such as 2h, or off", |text| {
            text.parse().ok()
        })?;
        if guard.is_some()
            && policy.guard.is_some()
            && matches!(policy.order, OrderKind::Outside(_))
        {
            return Err(Error::Usage(format!(
                "the guard of {} is part of its graph, so it cannot be changed; set the guard on the \
         model that it came from",
                quoted(&spec.order)
            )));
        }
        // Changing the guard's wait must not remove a model's protection of urgent jobs.
        let urgent_first = policy.guard.is_some_and(|guard| guard.urgent_first);
        policy.guard = guard
            .map_or(policy.guard, GuardSetting::guard)
            .map(|guard| Guard {
                urgent_first,
                ..guard
            });
        if let Some(source) = parameters
            .keyword::<Estimates>("estimates")?
            .filter(|_| !policy.is_recorded())
        {
            policy.is_oracle = source == Estimates::Exact;
            policy.name += if policy.is_oracle { Policy::ORACLE } else { "" };
            policy.history = matches!(source, Estimates::History | Estimates::HistoryRank)
                .then(|| policy.history.take().unwrap_or_default());
            policy.reserve = (source == Estimates::History)
                .then(|| policy.reserve.unwrap_or(Reserve::AS_ESTIMATED));
        }
        // A stored rule may have a constant called `limits`, `yields` or `fill`. The parameter then
        // still sets that constant.
        if !parameters.is_taken("limits") {
            policy.limits = match parameters.keyword("limits")? {
                None => policy.limits,
                Some(LimitKind::None) => Limits::None,
                Some(LimitKind::Quotas) => Limits::Quotas,
                Some(LimitKind::Queues) => Limits::Queues(self.capacity_settings(&mut parameters)?),
            };
        }
        let yields = parameters.flag_unless_taken("yields")?;
        policy.yields = yields.or(policy.yields);
        if yields.is_some() && self.side.plan.is_some() {
            self.warnings.push(
                "`yields` changes nothing on a site, where slurm.conf says who is preempted"
                    .to_owned()
                    .into(),
            );
        }
        let fills = parameters.flag_unless_taken("fill")?;
        policy.fills = fills.unwrap_or(policy.fills);
        if policy.fills && self.side.plan.is_some() {
            self.warnings.push(
                "`fill` changes nothing on a site, where slurm.conf says when jobs start"
                    .to_owned()
                    .into(),
            );
        }
        parameters.check_unknown(&spec.order)?;
        self.asked.append(&mut parameters.asked);
        Ok(policy)
    }

    fn capacity_settings(&self, parameters: &mut Parameters) -> Result<CapacitySettings> {
        Ok(CapacitySettings {
            queues: self.side.queues.clone(),
            maximum_percent: parameters.number("maximum-capacity", 0.0..=100.0)?,
            user_percent: parameters.number("minimum-user-limit-percent", 0.0..=100.0)?,
            user_factor: parameters.number("user-limit-factor", 0.0..=1e9)?,
        })
    }

    fn is_file(&self, name: &str) -> bool {
        self.models.contains_key(name) || self.folder.join(name).is_file()
    }

    fn read_order(
        &mut self,
        text: &str,
        order: &str,
        parameters: &mut Parameters,
    ) -> Result<Policy> {
        let kind = match order.to_lowercase().as_str() {
            _ if let Some(scorer) = self.outside.get(order) => OrderKind::Outside(scorer.clone()),
            "quota" => OrderKind::Quota,
            "fcfs" => OrderKind::Fcfs,
            "sjf" => OrderKind::Sjf,
            "static" => {
                return Ok(Policy {
                    limits: Limits::Quotas,
                    ..Policy::new(text, OrderKind::Fcfs)
                });
            }
            "recorded" => OrderKind::Recorded,
            "priority" => OrderKind::Priority {
                aging: parameters.span("aging")?.unwrap_or(DEFAULT_AGING).0,
            },
            "fairshare" => OrderKind::FairShare(Arc::new(with_fair_share(
                self.side.site.clone(),
                parameters,
            )?)),
            // A model file that is called `slurm` takes precedence over the built-in order.
            name @ ("multifactor" | "slurm") if name == "multifactor" || !self.is_file(order) => {
                let model =
                    parameters.get("site", "a model or rule file", |name| Some(name.to_owned()))?;
                let model = model
                    .map(|name| self.model(&name, parameters))
                    .transpose()?;
                return self.multifactor(text, model, parameters);
            }
            "plan" if !self.is_file(order) => {
                return Ok(Policy::of_plan(
                    text,
                    PlanSettings {
                        seed: self.seed,
                        ..PlanSettings::DEFAULT
                    },
                    self.side.real_policy(),
                ));
            }
            "capacity" => {
                let settings = self.capacity_settings(parameters)?;
                return Ok(Policy {
                    limits: Limits::Queues(settings.clone()),
                    ..Policy::new(text, OrderKind::Capacity(settings))
                });
            }
            name => {
                let model = match Rule::BUILT_IN.iter().find(|(known, _)| *known == name) {
                    Some((_, formula)) => Arc::new(Model::of_rule(
                        Rule::of_formula(formula).map_err(Error::Unsuitable)?,
                    )),
                    None if name.ends_with(".onnx") && !self.models.contains_key(order) => {
                        let file = ExportedFile::read(&self.open(&self.folder.join(order))?)?;
                        return Ok(file.into_policy(text));
                    }
                    None if self.is_file(order) || order.contains(['.', '/']) => {
                        self.model(order, parameters)?
                    }
                    None => {
                        return Err(Error::unknown(
                            "policy",
                            order,
                            ORDERS
                                .iter()
                                .chain(&["a model file", "a rule in a .toml file"]),
                        ));
                    }
                };
                return if model.steering.site.is_some() {
                    self.multifactor(text, Some(model), parameters)
                } else {
                    Ok(Policy::of_model(text, model, self.side.real_policy()))
                };
            }
        };
        Ok(Policy::new(text, kind))
    }

    pub fn model_in(&mut self, name: &str) -> Result<Arc<Model>> {
        if !self.models.contains_key(name) {
            let model = Model::read(&self.open(&self.folder.join(name))?)?;
            self.models.insert(name.into(), Arc::new(model));
        }
        Ok(self.models[name].clone())
    }

    /// Reads the model in a file. If the model is a rule, the `parameters` can override its
    /// constants.
    fn model(&mut self, name: &str, parameters: &mut Parameters) -> Result<Arc<Model>> {
        let model = self.model_in(name)?;
        let Scorer::Rule(rule) = &model.scorer else {
            return Ok(model);
        };
        let mut file = rule.file.clone();
        for (constant, value) in &mut file.constants {
            *value = parameters
                .number(constant, f64::MIN..=f64::MAX)?
                .unwrap_or(*value);
        }
        Ok(Arc::new(Model {
            scorer: Scorer::Rule(Box::new(Rule::compile(file).map_err(Error::Usage)?)),
            ..(*model).clone()
        }))
    }

    /// Builds Slurm's multifactor order. If there is a `model`, it supplies the site factor.
    fn multifactor(
        &mut self,
        text: &str,
        model: Option<Arc<Model>>,
        parameters: &mut Parameters,
    ) -> Result<Policy> {
        let map = model
            .as_ref()
            .and_then(|model| model.steering.site.as_ref());
        let mut site = self.side.site.clone();
        match map {
            Some(map) if !self.has_slurm_conf() => site.weights = map.tuned_for.clone(),
            Some(map) if map.tuned_for != site.weights => {
                self.warnings.push(Message::after_input(
                    format!(
                        "{} was tuned for other weights than those of %s: {}",
                        quoted(text),
                        map.tuned_for
                    ),
                    &["slurm-conf"],
                ));
            }
            _ => {}
        }
        let mut site = with_fair_share(site, parameters)?;
        let SlurmWeights {
            age,
            fairshare,
            size,
            partition,
            qos,
            max_age,
            favor_small,
            ..
        } = &mut site.weights;
        for (name, weight) in [
            ("weight-age", age),
            ("weight-fairshare", fairshare),
            ("weight-size", size),
            ("weight-partition", partition),
            ("weight-qos", qos),
        ] {
            *weight = parameters.whole(name, 0)?.unwrap_or(*weight);
        }
        *max_age = parameters.span("max-age")?.unwrap_or(*max_age);
        *favor_small = parameters.flag("favor-small")?.unwrap_or(*favor_small);
        let admission = map.map(|_| Admission::Conservative {
            depth: SlurmSite::DEFAULT_DEPTH,
        });
        let history = model
            .as_ref()
            .and_then(|model| model.steering.history.clone())
            .map(Arc::new);
        let fills = model.as_ref().is_some_and(|model| model.steering.fills);
        let term = model
            .map(|model| with_site_parameters(SiteTerm::of(model, &site.weights), parameters))
            .transpose()?;
        Ok(Policy {
            admission,
            history,
            fills,
            ..Policy::new(text, OrderKind::Multifactor(Arc::new(site), term))
        })
    }
}

fn with_site_parameters(term: SiteTerm, parameters: &mut Parameters) -> Result<SiteTerm> {
    Ok(SiteTerm {
        range: parameters.whole("site-range", 0)?.unwrap_or(term.range),
        refresh: parameters
            .span("site-refresh")?
            .map_or(term.refresh, |span| span.0),
        most_updates: parameters
            .whole("site-updates", 1)?
            .unwrap_or(term.most_updates),
        ..term
    })
}

fn with_fair_share(mut site: SlurmSite, parameters: &mut Parameters) -> Result<SlurmSite> {
    let weights = &mut site.weights;
    weights.half_life = parameters.span("half-life")?.unwrap_or(weights.half_life);
    weights.period = parameters.span("period")?.unwrap_or(weights.period);
    weights.classic = parameters
        .keyword("algorithm")?
        .map_or(weights.classic, |algorithm: Algorithm| {
            algorithm == Algorithm::Classic
        });
    weights.dampening = parameters
        .number("dampening", 1.0..=1e6)?
        .unwrap_or(weights.dampening);
    Ok(site)
}
