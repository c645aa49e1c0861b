//! Builds a `Tuner`: it checks the settings of a tuning, and reads the trace and the other files
//! that the tuning needs.

use super::settings::{Form, Target, TuneSettings};
use super::space::Fixed;
use super::{CLASSICAL, Tuner};
use crate::core::error::{Error, Result};
use crate::core::keyword::Keyword;
use crate::core::message::Message;
use crate::core::model::{Model, SiteMap};
use crate::core::policy::Policy;
use crate::core::workload::DEFAULT_SEED;
use crate::edges::model_file::read_rule;
use crate::edges::table::{Pair, Source};
use crate::studies::replay::Parameters;
use crate::studies::replay::{
    Estimates, GuardSetting, PolicyReader, ReplaySettings, Replays, TraceFile,
};
use std::path::Path;
use std::sync::Arc;

/// These two parameters describe the model to be learned, and not the baseline.
const SITE_REFRESH: &str = "site-refresh";
const SITE_UPDATES: &str = "site-updates";

impl Tuner {
    pub fn prepare(trace: &Path, settings: &TuneSettings) -> Result<Self> {
        Self::prepare_in(
            Path::new(""),
            |replay| TraceFile::open(trace, replay),
            settings,
            &[],
        )
    }

    /// Like `prepare`, but looks for models among the `known` ones first, and for model and rule
    /// files in `folder`.
    pub fn prepare_in(
        folder: &Path,
        open_trace: impl FnOnce(&ReplaySettings) -> Result<TraceFile>,
        settings: &TuneSettings,
        known: &[(String, Arc<Model>)],
    ) -> Result<Self> {
        let TuneSettings {
            search,
            mut replay,
            seed,
        } = settings.clone();
        search.check()?;
        // In a tuning, these two settings describe the model to be learned, and must not change the
        // baseline.
        let (guard, estimates) = (replay.policy.guard.take(), replay.policy.estimates.take());
        if let Some(source @ (Estimates::HistoryRank | Estimates::Exact)) = estimates {
            return Err(Error::unknown(
                "source of estimates",
                source.word(),
                ["declared", "history"],
            ));
        }
        let is_for_model = |pair: &mut Pair| {
            Parameters::same_name(&pair.name, SITE_REFRESH)
                || Parameters::same_name(&pair.name, SITE_UPDATES)
        };
        let for_model = Vec::from_iter(replay.policy.set.extract_if(.., is_for_model));
        let mut parameters = Parameters::new(&for_model, &[]);
        let site_refresh = parameters.span(SITE_REFRESH)?;
        let shortest = SiteMap::SHORTEST_REFRESH;
        if site_refresh.is_some_and(|refresh| refresh.0 < shortest.0) {
            return Err(Error::Usage(format!(
                "the parameter {SITE_REFRESH} must be at least {shortest}, because `ares advise` \
                 cannot write the factors more often"
            )));
        }
        let site_updates = parameters.whole(SITE_UPDATES, 1)?;
        let seed = seed.unwrap_or(DEFAULT_SEED);
        let mut trace = TraceFile {
            seed,
            ..open_trace(&replay)?
        };
        if search.fill {
            trace.keep_to_plain_pool();
        }
        let rule_file = search
            .rule
            .as_ref()
            .map(|file| Source::open(&folder.join(file)))
            .transpose()?;
        let has_conf = trace.settings.policy.slurm_conf.is_some();
        let target = search.target.unwrap_or(if has_conf {
            Target::Slurm
        } else {
            Target::Ares
        });
        if target == Target::Onnx && estimates == Some(Estimates::History) {
            return Err(Error::setting(
                "an exported file cannot learn from finished jobs, so %s onnx does not go with \
                 %s history",
                &["for", "estimates"],
            ));
        }
        if target == Target::Slurm && search.fill {
            return Err(Error::setting(
                "a site factor cannot start jobs between rounds, so %s does not go with %s slurm",
                &["fill", "for"],
            ));
        }
        if let Some(Pair { name, .. }) = for_model.first()
            && (target != Target::Slurm || search.learner == Some(Form::Weights))
        {
            return Err(Error::setting(
                format!("the parameter {name} only applies to a model that is tuned with %s slurm"),
                &["for"],
            ));
        }
        let estimates = estimates.or((target == Target::Onnx).then_some(Estimates::Declared));
        let mut reader = PolicyReader::new(&trace, folder)?;
        if target == Target::Slurm {
            reader.also_suggest(parameters);
        }
        let mut fixed = Fixed {
            rule: rule_file.as_ref().map(read_rule).transpose()?,
            guard: guard.map(GuardSetting::guard),
            has_history: estimates.map(|source| source == Estimates::History),
            fills: search.fill,
            target,
            has_conf,
            scheduler: reader.side.reads.scheduler_settings.clone(),
            filter: (!replay.table.filters.is_empty() && reader.side.plan.is_none())
                .then(|| replay.table.partition_and_qos_filters()),
            site_refresh,
            site_updates,
            is_for_forest: search.learner == Some(Form::Forest),
            real_policy: reader.side.real_policy(),
        };
        reader.models.extend(known.iter().cloned());
        let mut conf = None;
        if search.learner == Some(Form::Weights) {
            if reader.side.require_site()?.cluster.is_from_file() {
                return Err(Error::setting(
                    "%s weights proposes a new slurm.conf, so it needs a Slurm site in \
                         place of %s; `ares whatif` tries other weights on any cluster",
                    &["learner", "cluster"],
                ));
            }
            if search.baseline.is_some()
                || reader.has_shared_parameters()
                || fixed.guard.is_some()
                || estimates.is_some()
            {
                let text = "%s weights starts from the slurm.conf as it is, so leave out %s, %s, \
                            %s and %s";
                return Err(Error::setting(
                    text,
                    &["learner", "baseline", "set", "guard", "estimates"],
                ));
            }
            conf = reader.sources.first().cloned();
        }
        let kept = search
            .around
            .as_ref()
            .map(|file| reader.model_in(&file.to_string_lossy()))
            .transpose()?;
        if kept
            .as_ref()
            .is_some_and(|model| model.steering.plan.is_some())
        {
            return Err(Error::setting(
                "%s takes a model that scores jobs, and this one is a plan",
                &["around"],
            ));
        }
        let rule_model = fixed
            .rule
            .iter()
            .map(|rule| Model::of_rule(rule.clone()).into());
        let user_models = rule_model.chain(kept.clone());
        let user_policies: Vec<Policy> = user_models
            .map(|model| Policy::of_model("", model, None))
            .collect();
        let mut replays = Replays::prepare(
            &trace,
            &mut reader,
            search.baseline.as_slice(),
            &user_policies,
        )?;
        replays.baseline().require_one_pool()?;
        if search.holdback > 0.0 && search.holdback < 1.0 {
            let text = format!(
                "%s is a percentage, so it asks for only {}% of the jobs",
                search.holdback
            );
            replays.warnings.push(Message::new(text, &["holdback"]));
        }
        // The result fills if the user's model does, unless it is a site factor. It also fills if
        // the baseline does, because no order could make up for that advantage.
        let kept_fills = kept.as_ref().is_some_and(|model| model.steering.fills);
        fixed.fills |= replays.policies[0].fills || (kept_fills && target != Target::Slurm);
        if search.fill && replays.setup.rules.round == 0 {
            let text = "%s changes nothing here, since this replay has no rounds to wait for";
            replays.warnings.push(Message::new(text, &["fill"]));
        }
        fixed.fills &= replays.setup.trace.catalog.site.is_none();
        let admission = replays.baseline().admission();
        let rival = |order: &&str| {
            Ok(Policy {
                admission: Some(admission),
                fills: fixed.fills,
                ..reader.read(&format!("{order}+{}", admission.name()))?
            })
        };
        let rivals = CLASSICAL.iter().map(rival).collect::<Result<_>>()?;
        Ok(Self {
            replays,
            sources: rule_file.into_iter().chain(reader.sources).collect(),
            rivals,
            fixed,
            kept,
            conf,
            search,
            importance: replay.cluster.importance,
            seed,
        })
    }
}
