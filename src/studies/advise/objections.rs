//! Finds the reasons why a model should not be applied to a live cluster. `advise` refuses to apply
//! the model if there are any, and a dry run prints them as warnings.

use super::AdviseSettings;
use crate::core::error::printable;
use crate::core::features::{Input, Schema};
use crate::core::message::Message;
use crate::core::model::{Model, SiteMap};
use crate::core::policy::Admission;
use crate::core::workload::{DEFAULT_SEED, TokenKind};
use crate::edges::records::ImportanceMap;
use crate::edges::slurm::conf::SlurmConf;
use crate::edges::slurm::live::journal::Lever;
use crate::studies::labels::audit::schema_of;
use crate::studies::labels::effects::{Curve, grid, probes, responses};

/// `capacity` is the number of tokens that the live cluster has, if that is known.
pub fn all(
    model: &Model,
    conf: &SlurmConf,
    capacity: Option<u64>,
    settings: &AdviseSettings,
) -> Vec<Message> {
    let mut found = Vec::from_iter(to_model(model));
    if let Some(map) = &model.steering.site {
        found.extend(to_other_cluster(map, conf));
        found.extend(capacity.and_then(|capacity| to_other_size(model, capacity)));
        found.extend(to_other_options(map, &model.steering.importance, settings));
    }
    if settings.lever == Lever::SiteFactor {
        found.extend(to_site_factor(conf));
    }
    found
}

/// The objections that hold on any cluster.
fn to_model(model: &Model) -> impl Iterator<Item = Message> {
    let is_synthetic = model
        .provenance
        .as_ref()
        .is_some_and(|provenance| provenance.synthetic);
    let found = [
        is_synthetic.then(|| "the model was trained on synthetic data".to_owned().into()),
        model.objection().map(Message::from),
        waiting_hurts(model).then(|| {
            Message::new(
                "under this model, waiting longer makes a job less urgent (see `ares audit %s`; \
                 train with %s)",
                &["model", "monotone"],
            )
        }),
        (model.is_tuned() && model.steering.site.is_none()).then(|| {
            let text = "the model was judged as the only order of the queue, and not as a part of \
                        Slurm's priority; tune it again with the cluster's %s and %s slurm";
            Message::new(text, &["slurm-conf", "for"])
        }),
    ];
    found.into_iter().flatten()
}

/// Returns an objection if the cluster's settings are not those under which the model was judged.
fn to_other_cluster(map: &SiteMap, conf: &SlurmConf) -> Option<Message> {
    let (mut judged, mut live) = (Vec::new(), Vec::new());
    let weights = conf.cluster.priority.weights();
    if map.tuned_for != weights {
        judged.push(format!("the weights {}", map.tuned_for));
        live.push(format!("the weights {weights}"));
    }
    for (key, live_value) in &conf.scheduler_settings {
        if let Some(value) = map.scheduler.get(key).filter(|&value| value != live_value) {
            judged.push(format!("{key}={value}"));
            live.push(format!("{key}={live_value}"));
        }
    }
    (!judged.is_empty()).then(|| {
        let [judged, live] = [judged, live].map(|settings| printable(&settings.join(" and ")));
        let text = format!(
            "the model was tuned for {judged}, but the cluster has {live}; tune it again on a \
             newly collected site, or with the cluster's current %s"
        );
        Message::after_input(text, &["slurm-conf"])
    })
}

/// Returns an objection if the model was judged on a site of a very different size. Other models are
/// not checked, because their stored capacity may only be the peak use in a log.
fn to_other_size(model: &Model, capacity: u64) -> Option<Message> {
    let conditions = model.steering.conditions.as_ref()?;
    let is_site = Admission::of_text(&conditions.default_admission) == Some(Admission::Slurm);
    (is_site && conditions.is_far_from(capacity)).then(|| {
        let text = format!(
            "the model was judged on a cluster of {} {}, but this one has {capacity}; tune it \
             again on a newly collected site, or give %s if `sinfo` does not show all the nodes",
            conditions.load.capacity,
            TokenKind::plural(model.steering.tokens)
        );
        Message::new(text, &["capacity"])
    })
}

/// The objections to options that would make the policy differ from the one that was judged.
/// `importance` is the mapping that the model stores.
fn to_other_options(
    map: &SiteMap,
    importance: &[String],
    settings: &AdviseSettings,
) -> impl Iterator<Item = Message> {
    let (range, refresh, most_updates) = (map.range, map.refresh(), map.most_updates());
    let has_filter = !settings.table.filters.is_empty();
    let levels = |pairs: &[String]| {
        ImportanceMap::parse(pairs, &[])
            .ok()
            .map(ImportanceMap::levels_by_name)
    };
    let checks = [
        (
            settings.range.is_some_and(|given| given != range),
            format!(
                "the model was judged with factors from 0 to {range}, and another range gives \
                 another order; leave out %s, or give it to `ares tune`"
            ),
            &["site-range"],
        ),
        (
            settings.every.is_some_and(|every| every.0 > refresh.0),
            format!(
                "the model was judged with its factors written every {refresh}, and its gain may \
                 not hold at a longer interval; use %s {refresh}"
            ),
            &["every"],
        ),
        (
            settings.max_updates.is_some_and(|most| most < most_updates),
            format!(
                "the model was judged with up to {most_updates} updates in a cycle, and its gain \
                 may not hold with fewer; leave out %s"
            ),
            &["max-updates"],
        ),
        (
            !importance.is_empty() && levels(&settings.cluster.importance) != levels(importance),
            format!(
                "the model was judged with the levels of importance {}; leave out %s, or give it \
                 to `ares tune`",
                printable(&importance.join(","))
            ),
            &["importance"],
        ),
        (
            has_filter && !map.is_filtered,
            "the model was judged with a factor for every job, and jobs without one would fall \
             behind; leave out %s"
                .into(),
            &["where"],
        ),
        (
            !map.filter.is_empty() && map.filter != settings.table.partition_and_qos_filters(),
            format!(
                "the model was judged only on the jobs with {}; select the same jobs with %s",
                printable(&map.filter.join(" and "))
            ),
            &["where"],
        ),
        (
            !has_filter && map.is_filtered && map.filter.is_empty(),
            "the model was judged only on the jobs that a filter selected; select the same jobs \
             with %s"
                .into(),
            &["where"],
        ),
    ];
    checks
        .into_iter()
        .filter(|&(differs, ..)| differs)
        .map(|(_, text, option)| Message::after_input(text, option))
}

/// The reasons why setting `SiteFactor` would have no lasting effect on this cluster.
fn to_site_factor(conf: &SlurmConf) -> impl Iterator<Item = Message> {
    let basic = conf.cluster.priority.basic.then(|| {
        Message::new(
            "the cluster runs priority/basic, on which the factor has no effect; use %s",
            &["nice"],
        )
    });
    let plugin = conf.site_factor_plugin.as_ref().map(|plugin| {
        Message::after_input(
            format!(
                "the cluster's site-factor plugin ({plugin}) would overwrite the factor; use %s"
            ),
            &["nice"],
        )
    });
    basic.into_iter().chain(plugin)
}

/// Whether the model makes a job less urgent as it waits. This check is stricter than an audit,
/// because any real loss of rank through waiting can starve a job.
fn waiting_hurts(model: &Model) -> bool {
    let jobs = probes(&schema_of(model), DEFAULT_SEED);
    let waiting = &Schema::standard().features[Input::Waiting as usize];
    let values = grid(waiting, &jobs, &[0, 20, 40, 60, 80, 100]);
    let scores = responses(waiting.origin, &values, &jobs, |inputs| {
        model.score_all(inputs)
    });
    let curve = Curve::of(waiting, values, &scores).priorities;
    let finite_scores = scores
        .concat()
        .into_iter()
        .filter(|score| score.is_finite());
    let (least, most) = crate::core::stats::extent(finite_scores).unwrap_or_default();
    let spread = most - least;
    let ends_worse = curve
        .first()
        .zip(curve.last())
        .is_some_and(|(first, last)| last - first > 1e-9 * spread);
    let is_worse_than_before = |later: usize| {
        curve[..later]
            .iter()
            .any(|earlier| curve[later] - earlier > 0.01 * spread)
    };
    ends_worse || (0..curve.len()).any(is_worse_than_before)
}
