//! The settings of a service. They are resolved here into a `Deployment`, which holds the policy
//! and the cluster that the service starts with.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::core::error::{Error, Result, quoted};
use crate::core::features::Extra;
use crate::core::limits;
use crate::core::message::Message;
use crate::core::model::Conditions;
use crate::core::policy::{Admission, Lack, OrderKind, Policy, Rules};
use crate::core::workload::time::Span;
use crate::core::workload::{Catalog, DEFAULT_SEED, ExtraColumn};
use crate::edges::input::read_quotas;
use crate::edges::table::{Pair, Source, TableSettings, sha256_hex};
use crate::studies::replay::{Parameters, PolicyReader, PolicySpec, ReplaySettings};

/// The cluster that a [`Service`](crate::Service) advises on.
///
/// With serde, the keys are the options of `ares serve` without their dashes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ServeSettings {
    pub(crate) quotas: Option<PathBuf>,
    pub(crate) capacity: Option<u64>,
    pub(crate) yield_limit: Option<usize>,
    pub(crate) round: Option<Span>,
    pub(crate) state: Option<PathBuf>,
    pub(crate) seed: Option<u64>,
}

/// A policy with its rules and its cluster, before any job has been submitted.
pub struct Deployment {
    pub policy: Policy,
    pub rules: Rules,
    pub catalog: Catalog,
    /// A hash of everything that affects the service's decisions. A state file can only be resumed
    /// with the same fingerprint.
    pub fingerprint: String,
    pub warnings: Vec<Message>,
}

impl ServeSettings {
    pub(crate) fn reader(&self) -> Result<PolicyReader> {
        PolicyReader::without_trace(
            &ReplaySettings::default(),
            self.seed.unwrap_or(DEFAULT_SEED),
        )
    }

    /// Chooses the rules for a policy. A tuned model supplies the rules under which it was
    /// evaluated, including its admission rule. Any other policy gets the defaults of a replay.
    fn rules_for(&self, policy: &mut Policy, spec: &PolicySpec, reader: &PolicyReader) -> Rules {
        let model = policy.source_model().cloned();
        let mut rules = Rules::defaults(self.round != Some(Span(0)));
        let mut judged_under = None;
        if let Some(conditions) = model
            .as_ref()
            .and_then(|model| model.steering.conditions.as_ref())
        {
            rules = Rules {
                round: conditions.round.0,
                yield_limit: conditions.yield_limit,
                yield_cost: conditions.yield_cost.0,
                admission: Admission::of_text(&conditions.default_admission)
                    .unwrap_or(rules.admission),
                ..rules
            };
            judged_under = Admission::of_text(&conditions.admission);
        } else if let Some(baseline) = model
            .as_ref()
            .and_then(|model| model.provenance.as_ref()?.baseline.as_ref())
        {
            // Before format version 3, a model only named its baseline, which is `fcfs+easy` on a
            // log.
            judged_under = reader
                .parse(baseline)
                .ok()
                .and_then(|baseline| baseline.admission);
            rules = Rules::defaults(judged_under != Some(Admission::Easy));
            // A plan and a site factor were judged under their own default rules, and not under the
            // baseline's.
            if matches!(
                policy.order,
                OrderKind::Plan(..) | OrderKind::Multifactor(..)
            ) {
                judged_under = None;
            }
        }
        let is_depth = |parameter: &Pair| Parameters::same_name(&parameter.name, "depth");
        if spec.admission.is_none() && !spec.parameters.iter().any(is_depth) {
            policy.admission = judged_under.or(policy.admission);
        }
        Rules {
            round: self.round.map_or(rules.round, |round| round.0),
            yield_limit: self.yield_limit.unwrap_or(rules.yield_limit),
            ..rules
        }
    }

    /// Resolves the policy and the cluster. `given` holds in-memory tables, which the settings can
    /// name in place of files.
    pub(crate) fn deploy(
        &self,
        spec: &PolicySpec,
        mut reader: PolicyReader,
        given: &[Source],
    ) -> Result<Deployment> {
        let mut policy = reader.resolve(spec)?;
        let rules = self.rules_for(&mut policy, spec, &reader);
        let name = quoted(&spec.name);
        if policy.is_recorded() || policy.is_oracle {
            return Err(Error::Usage(format!(
                "{name} needs to know the future of a trace, so only a replay can run it"
            )));
        }
        if rules.admission_of(&policy) == Admission::Slurm {
            return Err(Error::Usage(format!(
                "{name} was judged under Slurm's passes over nodes, and a service knows only a pool \
                 of tokens; to use it on one, name an admission rule, as in MODEL+conservative"
            )));
        }

        let quotas = self
            .quotas
            .as_deref()
            .map(|path| Source::open_among(path, given))
            .transpose()?;
        let tree = quotas
            .as_ref()
            .map(|file| read_quotas(file, &TableSettings::default().for_companion()));
        let (aus, read) = tree.transpose()?.unzip();
        let aus = aus.unwrap_or_default();
        let capacity = self.capacity.unwrap_or(aus.root_quota());
        if self.capacity == Some(0) || capacity > limits::TOKENS.into() {
            return Err(Error::setting(
                format!("%s must be from 1 to {} tokens", limits::TOKENS),
                &["capacity"],
            ));
        }
        let column = |extra: &Extra| ExtraColumn {
            name: extra.column.clone(),
            ..ExtraColumn::default()
        };
        let extras = policy.extras().iter().map(column).collect();
        let catalog = Catalog {
            capacity: capacity as u32,
            aus,
            extras,
            ..Catalog::default()
        };

        let fingerprint = self.fingerprint(spec, &policy, rules, &catalog, &reader)?;
        let mut warnings = reader.warnings;
        warnings.extend(
            read.into_iter()
                .flat_map(|read| read.warnings)
                .map(Message::from),
        );
        if policy.order.needs(Lack::Quotas) && quotas.is_none() {
            warnings.push(Message::after_input(
                format!("{name} leans on quotas, and there is no AU tree (see %s)"),
                &["quotas"],
            ));
        }
        let judged = policy
            .source_model()
            .and_then(|model| model.steering.conditions.as_ref());
        if let Some(judged) = judged {
            warnings.extend(differences(judged, &policy, rules, capacity));
        }
        let objection = policy.source_model().and_then(|model| model.objection());
        warnings.extend(objection.map(Message::from));
        Ok(Deployment {
            policy,
            rules,
            catalog,
            fingerprint,
            warnings,
        })
    }

    /// Hashes everything that affects the service's decisions. State files store this hash, so its
    /// inputs must never change. Files count by their content, not by their names.
    fn fingerprint(
        &self,
        spec: &PolicySpec,
        policy: &Policy,
        rules: Rules,
        catalog: &Catalog,
        reader: &PolicyReader,
    ) -> Result<String> {
        let hash = |bytes: &[u8]| {
            sha256_hex(bytes).map_err(|source| Error::io("read", &spec.name, source))
        };
        let mut models = Vec::new();
        for file in &reader.sources {
            models.push(file.fingerprint()?.sha256);
        }
        if let Some(model) = policy
            .source_model()
            .filter(|_| models.is_empty() && !reader.models.is_empty())
        {
            models.push(hash(&model.to_bytes()?)?);
        }
        let aus = &catalog.aus;
        let tree = aus
            .all()
            .map(|au| (aus.name(au), aus.parent(au), aus.quota(au, 0)));
        let inputs = serde_json::json!([
            models.is_empty().then(|| spec.order.to_lowercase()),
            models,
            spec.parameters,
            [rules.admission, rules.admission_of(policy)],
            (
                rules.round,
                rules.yield_limit,
                catalog.capacity,
                self.seed.unwrap_or(DEFAULT_SEED)
            ),
            Vec::from_iter(tree),
        ]);
        hash(inputs.to_string().as_bytes())
    }
}

/// Warns about each way in which the service departs from the conditions that a model was judged
/// under. A `capacity` of 0 is not known yet.
fn differences(judged: &Conditions, policy: &Policy, rules: Rules, capacity: u64) -> Vec<Message> {
    let Conditions {
        round,
        yield_limit,
        admission,
        load,
        ..
    } = judged;
    let checks: [(bool, String, &'static [&'static str]); 3] = [
        (
            (round.0, *yield_limit) != (rules.round, rules.yield_limit),
            format!("%s {round} and %s {yield_limit}"),
            &["round", "yield-limit"],
        ),
        (
            Admission::of_text(admission).is_some_and(|rule| rule != rules.admission_of(policy)),
            format!("the admission rule {}", quoted(admission)),
            &[],
        ),
        (
            capacity > 0 && judged.is_far_from(capacity),
            format!("a capacity of {} tokens", load.capacity),
            &[],
        ),
    ];
    let warning = |(differs, condition, options): (bool, String, _)| {
        let text = format!(
            "the model was judged with {condition}, and its gain may not hold with a different setting"
        );
        differs.then(|| Message::new(text, options))
    };
    checks.into_iter().filter_map(warning).collect()
}
