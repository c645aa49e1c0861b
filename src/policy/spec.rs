//! From `ORDER[+ADMISSION][:NAME=VALUE,...]` and the options around it to a [`Policy`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::orders::{CapacitySettings, SiteTerm};
use super::parameters::Parameters;
use super::queue_tree::QueueTree;
use super::site::{Shares, SlurmConf, SlurmSite, read_qos, read_queues};
use super::{Admission, OrderKind, Policy};
use crate::error::{Error, Result, listed, quoted};
use crate::input::{Source, TableOptions};
use crate::model::{Guard, Model, Reserve, Rule, Scorer, SlurmWeights};
use crate::workload::time::{MINUTE, Span};

const ORDERS: [&str; 12] = [
    "quota",
    "fcfs",
    "sjf",
    "saf",
    "wfp3",
    "f1",
    "priority",
    "fairshare",
    "multifactor",
    "capacity",
    "static",
    "recorded",
];
const DEFAULT_AGING: Span = Span(30 * MINUTE);

/// What all the policies of one call share.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Policy settings")]
pub struct PolicyOptions {
    /// A parameter for every policy that has it, as in `half-life=1d` (repeatable)
    #[arg(long, value_name = "NAME=VALUE", alias = "param")]
    pub set: Vec<String>,
    /// Take the multifactor weights, and conservative backfilling, from a slurm.conf
    #[arg(long, value_name = "FILE")]
    pub slurm_conf: Option<PathBuf>,
    /// Fair-share accounts: the output of `sshare -aP` or `sacctmgr -P show assoc format=Account,User,ParentName,Share`
    #[arg(long, value_name = "FILE")]
    pub shares: Option<PathBuf>,
    /// QOS priorities: the output of `sacctmgr -P show qos format=Name,Priority`
    #[arg(long, value_name = "FILE")]
    pub qos: Option<PathBuf>,
    /// The queues of `capacity`: a capacity-scheduler.xml or a TOML file [default: the AU tree]
    #[arg(long, value_name = "FILE")]
    pub capacity_conf: Option<PathBuf>,
    /// How many jobs `conservative` plans in a round [default: all, or bf_max_job_test]
    #[arg(long, value_name = "N")]
    pub depth: Option<u32>,
    /// Where run-time estimates come from: `declared`, `history`, or `history-rank` to plan on the declared ones
    #[arg(long, value_name = "SOURCE")]
    pub estimates: Option<String>,
    /// A job that has waited this long goes first, and tokens are held for it; or `off`
    #[arg(long, value_name = "DURATION")]
    pub guard: Option<String>,
}

impl PolicyOptions {
    pub fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.slurm_conf, &mut self.shares, &mut self.qos, &mut self.capacity_conf].into_iter().flatten()
    }
}

pub struct PolicyReader {
    pub site: SlurmSite,
    queues: Option<Arc<QueueTree>>,
    shared: Vec<(String, String)>,
    /// How many of `shared` came from `--set`.
    set: usize,
    asked: Vec<String>,
    /// Where the files that policies name are looked for.
    folder: PathBuf,
    /// Models by the name that policies use for them; one that is put here needs no file.
    pub models: FxHashMap<String, Arc<Model>>,
    /// Every file read so far.
    pub sources: Vec<Source>,
    pub warnings: Vec<String>,
}

impl PolicyReader {
    pub fn new(options: &PolicyOptions, table: &TableOptions, folder: &Path) -> Result<Self> {
        let mut shared = options.set.iter().map(|pair| Parameters::pair("--set", pair)).collect::<Result<Vec<_>>>()?;
        let flags = [
            ("depth", options.depth.map(|depth| depth.to_string())),
            ("estimates", options.estimates.clone()),
            ("guard", options.guard.clone()),
        ];
        shared.extend(flags.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        let mut reader = Self {
            site: SlurmSite::with_weights(SlurmWeights::TYPICAL),
            queues: None,
            shared,
            set: options.set.len(),
            asked: Vec::new(),
            folder: folder.into(),
            models: FxHashMap::default(),
            sources: Vec::new(),
            warnings: Vec::new(),
        };
        if let Some(path) = &options.slurm_conf {
            let conf = SlurmConf::read(&reader.open(path)?)?;
            let left_out =
                if conf.not_modelled.is_empty() { "nothing that it sets".into() } else { listed(&conf.not_modelled) };
            reader.warnings.push(format!("{}: not modelled: {left_out}", path.display()));
            reader.site = conf.site;
        }
        if let Some(path) = &options.shares {
            reader.site.shares = Some(Shares::read(&reader.open(path)?, &table.for_companion())?);
        }
        if let Some(path) = &options.qos {
            reader.site.qos = read_qos(&reader.open(path)?, &table.for_companion())?;
        }
        if let Some(path) = &options.capacity_conf {
            reader.queues = Some(Arc::new(read_queues(&reader.open(path)?)?));
        }
        Ok(reader)
    }

    fn open(&mut self, path: &Path) -> Result<Source> {
        let source = Source::open(path)?;
        self.sources.push(source.clone());
        Ok(source)
    }

    pub fn has_slurm_conf(&self) -> bool {
        self.site.admission.is_some()
    }

    /// Reads every policy, and refuses a `--set` that none of them has a use for.
    pub fn read_all<S: AsRef<str>>(&mut self, texts: &[S]) -> Result<Vec<Policy>> {
        let policies = texts.iter().map(|text| self.read(text.as_ref())).collect::<Result<Vec<_>>>()?;
        self.asked.sort();
        self.asked.dedup();
        let unused = self.shared[..self.set]
            .iter()
            .find(|(name, _)| !self.asked.iter().any(|asked| Parameters::same_name(asked, name)));
        unused.map_or(Ok(policies), |(name, _)| Err(Error::unknown("parameter for these policies:", name, &self.asked)))
    }

    pub fn read(&mut self, text: &str) -> Result<Policy> {
        let (rest, own) =
            text.split_once(':').filter(|(_, own)| own.contains('=') && !self.is_file(text)).unwrap_or((text, ""));
        let (order, admission) = rest
            .rsplit_once('+')
            .filter(|_| !self.is_file(rest))
            .map_or((rest, None), |(order, rule)| (order, Some(rule)));
        let unknown = |name| Error::unknown("admission rule", name, Admission::ALL.map(Admission::name));
        let admission = admission.map(|name| Admission::named(name.trim()).ok_or_else(|| unknown(name))).transpose()?;
        let mut parameters = Parameters::new(&self.shared, own)?;
        let mut policy = self.read_order(text, order.trim(), &mut parameters)?;
        policy.admission = match (admission, self.site.admission) {
            (Some(Admission::Conservative { .. }), Some(slurms @ Admission::Conservative { .. })) => Some(slurms),
            _ => admission.or(self.site.admission).or(policy.admission),
        };
        if let Some(Admission::Conservative { depth }) = &mut policy.admission {
            *depth = parameters.whole("depth", 1)?.map_or(*depth, |given| given as usize);
        }
        let guard = |text: &str| {
            if text == "off" { Some(None) } else { text.parse().ok().map(|Span(wait)| Some(Guard::fixed(wait))) }
        };
        policy.guard = parameters.get("guard", "a duration such as 2h, or off", guard)?.unwrap_or(policy.guard);
        if let Some(source) = parameters.choice("estimates", &["declared", "history", "history-rank"])? {
            policy.history = (source > 0).then(|| policy.history.take().unwrap_or_default());
            policy.reserve = (source == 1).then(|| policy.reserve.unwrap_or(Reserve::AS_ESTIMATED));
        }
        parameters.check_own(rest)?;
        self.asked.append(&mut parameters.asked);
        Ok(policy)
    }

    fn is_file(&self, name: &str) -> bool {
        self.models.contains_key(name) || self.folder.join(name).is_file()
    }

    fn read_order(&mut self, text: &str, order: &str, parameters: &mut Parameters) -> Result<Policy> {
        let kind = match order.to_lowercase().as_str() {
            "quota" => OrderKind::Quota,
            "fcfs" | "fifo" => OrderKind::Fcfs,
            "sjf" => OrderKind::Sjf,
            "static" => OrderKind::Static,
            "recorded" => OrderKind::Recorded,
            "priority" => OrderKind::Priority { aging: parameters.span("aging")?.unwrap_or(DEFAULT_AGING).0 },
            "fairshare" => OrderKind::FairShare(Arc::new(with_fair_share(self.site.clone(), parameters)?)),
            "multifactor" => {
                let model = parameters.get("site", "a model or rule file", |name| Some(name.to_owned()))?;
                let model = model.map(|name| self.model(&name, parameters)).transpose()?;
                return self.multifactor(text, model, parameters);
            }
            "capacity" => OrderKind::Capacity(CapacitySettings {
                queues: self.queues.clone(),
                maximum_percent: parameters.number("maximum-capacity", 0.0..=100.0)?,
                user_percent: parameters.number("minimum-user-limit-percent", 0.0..=100.0)?,
                user_factor: parameters.number("user-limit-factor", 0.0..=1e9)?,
            }),
            name => {
                let model = match Rule::BUILT_IN.iter().find(|(known, _)| *known == name) {
                    Some((_, formula)) => {
                        Arc::new(Model::of_rule(Rule::of_formula(formula).map_err(Error::Unsuitable)?))
                    }
                    None if self.is_file(order) || order.contains(['.', '/']) => self.model(order, parameters)?,
                    None => {
                        return Err(Error::unknown(
                            "policy",
                            order,
                            ORDERS.into_iter().chain(["a model file", "a rule in a .toml file"]),
                        ));
                    }
                };
                return if model.steering.site.is_some() {
                    self.multifactor(text, Some(model), parameters)
                } else {
                    Ok(Policy::of_model(text, model))
                };
            }
        };
        Ok(Policy::new(text, kind))
    }

    /// The model in a file. A rule's constants are its parameters.
    fn model(&mut self, name: &str, parameters: &mut Parameters) -> Result<Arc<Model>> {
        if !self.models.contains_key(name) {
            let model = Model::read(&self.open(&self.folder.join(name))?)?;
            self.models.insert(name.into(), Arc::new(model));
        }
        let model = &self.models[name];
        let Scorer::Rule(rule) = &model.scorer else { return Ok(model.clone()) };
        let mut file = rule.file.clone();
        for (constant, value) in &mut file.constants {
            *value = parameters.number(constant, f64::MIN..=f64::MAX)?.unwrap_or(*value);
        }
        Ok(Arc::new(Model {
            scorer: Scorer::Rule(Box::new(Rule::compile(file).map_err(Error::Usage)?)),
            ..(**model).clone()
        }))
    }

    fn multifactor(&mut self, text: &str, model: Option<Arc<Model>>, parameters: &mut Parameters) -> Result<Policy> {
        let map = model.as_ref().and_then(|model| model.steering.site.as_ref());
        let mut site = self.site.clone();
        match map {
            Some(map) if !self.has_slurm_conf() => site.weights = map.tuned_for.clone(),
            Some(map) if map.tuned_for != site.weights => {
                self.warnings.push(format!(
                    "{} was tuned for other weights than those of --slurm-conf: {}",
                    quoted(text),
                    map.tuned_for
                ));
            }
            _ => {}
        }
        let mut site = with_fair_share(site, parameters)?;
        let SlurmWeights { age, fairshare, size, partition, qos, max_age, favor_small, .. } = &mut site.weights;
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
        *favor_small = parameters.get("favor-small", "yes or no", crate::input::cell::boolean)?.unwrap_or(*favor_small);
        let admission = map.map(|_| Admission::Conservative { depth: SlurmSite::DEFAULT_DEPTH });
        let range = map.map_or(site.weights.site_range(), |map| map.range);
        let history = model.as_ref().and_then(|model| model.steering.history.clone()).map(Arc::new);
        let term = |model| {
            let range = parameters.whole("site-range", 0)?.unwrap_or(range);
            Ok::<_, Error>(SiteTerm {
                model,
                range,
                refresh: parameters.span("site-refresh")?.map_or(SiteTerm::DEFAULT_REFRESH, |span| span.0),
            })
        };
        Ok(Policy {
            admission,
            history,
            ..Policy::new(text, OrderKind::Multifactor(Arc::new(site), model.map(term).transpose()?))
        })
    }
}

fn with_fair_share(mut site: SlurmSite, parameters: &mut Parameters) -> Result<SlurmSite> {
    let weights = &mut site.weights;
    weights.half_life = parameters.span("half-life")?.unwrap_or(weights.half_life);
    weights.period = parameters.span("period")?.unwrap_or(weights.period);
    weights.classic =
        parameters.choice("algorithm", &["fair-tree", "classic"])?.map_or(weights.classic, |choice| choice == 1);
    weights.dampening = parameters.number("dampening", 1.0..=1e6)?.unwrap_or(weights.dampening);
    Ok(site)
}
