//! `ares run`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::context::{Context, ReportOptions, create_folder};
use super::{compare, replay, train};
use crate::error::{Error, Result};
use crate::experiment::settings::{NoOptions, Section};
use crate::input::TableOptions;
use crate::model::Model;
use crate::replay::setup::ReplayOptions;
use crate::report::Document;

/// The name by which a scenario's policies mean the model that it trains.
const TRAINED: &str = "model";

#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with the tables [train], [replay] and [compare]; paths in it are relative to it
    pub scenario: PathBuf,
    #[command(flatten)]
    pub report: ReportOptions,
}

/// An output's path, with its folder made, since a scenario should run on a fresh checkout.
fn output(section: &mut Section, key: &str) -> Result<Option<PathBuf>> {
    let path = section.path(key);
    path.as_deref().and_then(Path::parent).map(create_folder).transpose()?;
    Ok(path)
}

pub fn run(args: &Args, mut context: Context) -> Result<()> {
    let (mut top, source) = Section::read(&args.scenario)?;
    context.add_inputs([source])?;
    let seed = top
        .text("seed")
        .map(|seed| seed.parse().map_err(|_| top.fault("seed", "expected a whole number of 0 or more")));
    context.given_seed = context.given_seed.or(seed.transpose()?);
    let report = ReportOptions {
        report: args.report.report.clone().or(output(&mut top, "report")?),
        svg: args.report.svg.clone().or(top.path("svg")),
    };
    context.plan_report(&report)?;
    let [training, replaying, comparing] = ["train", "replay", "compare"].map(|name| top.section(name));
    top.options::<NoOptions>()?;
    if training.is_none() && replaying.is_none() && comparing.is_none() {
        return Err(Error::in_file(
            args.scenario.display(),
            "it has none of the tables [train], [replay] and [compare]",
        ));
    }

    // Everything is read and checked before the first step starts.
    let training = training.map(|mut section| {
        let model_out = output(&mut section, "output")?.map(|path| context.destination(&path)).transpose()?;
        Ok::<_, Error>((section.required_path("labelled")?, model_out, section.options::<train::Options>()?))
    });
    let training = training.transpose()?;
    let replaying = replaying.map(|mut section| {
        let jobs_out = context.table_destination(output(&mut section, "jobs-out")?.as_ref())?;
        let (trace, policies) =
            (section.required_path("trace")?, [section.texts("policies"), section.texts("policy")].concat());
        let mut options: ReplayOptions = section.options()?;
        options.files().for_each(|file| *file = top.folder.join(&*file));
        context.open(&trace)?;
        Ok::<_, Error>((trace, policies, jobs_out, options.policy_reader(&top.folder)?, options))
    });
    let replaying = replaying.transpose()?;
    let comparing = comparing.map(|mut section| {
        let table_out = context.table_destination(output(&mut section, "output")?.as_ref())?;
        let model = section.path("model").map(|path| Model::read(&context.open(&path)?)).transpose()?;
        Ok::<_, Error>((section.required_path("snapshot")?, model, table_out, section.options::<TableOptions>()?))
    });
    let comparing = comparing.transpose()?;

    let (mut parts, mut json, mut trained) = (Vec::new(), json!({}), None);
    if let Some((labelled, model_out, options)) = training {
        let (document, result, model) = train::step(&labelled, model_out.as_ref(), &options, &mut context)?;
        (json["train"], trained) = (result, Some((Arc::new(model), model_out)));
        parts.push(document);
    }
    if let Some((trace, policies, jobs_out, mut reader, options)) = replaying {
        if let Some((model, model_out)) = &trained {
            let path = model_out.as_ref().and_then(|file| file.path().strip_prefix(&top.folder).ok()?.to_str());
            reader.models.extend([TRAINED].into_iter().chain(path).map(|name| (name.to_owned(), model.clone())));
        }
        let (document, mut result, ..) =
            replay::step(&trace, &policies, jobs_out.as_ref(), &options, &mut reader, &mut context)?;
        result.as_object_mut().into_iter().flatten().for_each(|(key, value)| json[key] = value.take());
        parts.insert(0, document);
    }
    if let Some((snapshot, model, table_out, options)) = comparing {
        let model = model.as_ref().or(trained.as_ref().map(|(model, _)| &**model));
        let model = model.ok_or_else(|| {
            top.fault("compare", "[compare] needs a model: add a [train] table, or a key `model` with its file")
        })?;
        let (document, result) = compare::step(model, &snapshot, table_out.as_ref(), &options, &mut context)?;
        json["compare"] = result;
        parts.push(document);
    }
    let mut document = Document::new(&parts[0].title, context.has_page());
    parts.into_iter().for_each(|part| document.append(part));
    context.finish(&document, json)
}
