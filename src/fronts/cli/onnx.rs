//! The `ares export` and `ares import` commands, which convert models to and from the ONNX format.

use std::path::PathBuf;

use super::context::Context;
use crate::core::error::Result;
use crate::core::model::Model;
use crate::edges::onnx::{self, ImportSettings};
use crate::fronts::report::{pages, tables};
use crate::studies::vectors::Vectors;

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A model file, or a rule (a .toml file with a scoring formula)
    model: PathBuf,
    /// Write the ONNX model to this file
    #[arg(short, long, value_name = "FILE.onnx")]
    output: PathBuf,
    /// Also write a table of synthetic inputs and their expected scores, for testing the code that
    /// calls the ONNX model
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// An ONNX file with a tree ensemble for regression, as written by skl2onnx or onnxmltools
    file: PathBuf,
    /// Write the model to this file
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// What each input column of the ONNX model holds, in order: a job field such as `tokens` (with
    /// times in minutes), or a header of your table [default: the names of the model's inputs]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    features: Vec<String>,
    /// Negate the scores, for a source model that gives urgent jobs the highest scores. In Ares,
    /// the lowest score goes first
    #[arg(long)]
    higher_is_urgent: bool,
    /// A table of jobs with the source model's scores in a column named `source`. The import fails
    /// unless the imported model gives the same scores
    #[arg(long, value_name = "TABLE")]
    check: Option<PathBuf>,
}

pub fn export(args: &ExportArgs, mut context: Context) -> Result<()> {
    onnx::check_name(&args.output)?;
    let (output, vectors) = (
        context.destination(&args.output)?,
        context.table_destination(args.vectors.as_ref())?,
    );
    let model = Model::read(&context.open(&args.model)?)?;
    let exported = onnx::export(&model)?;
    context.warn(model.objection());
    context.stage(output.staged_with(&exported.bytes)?);
    if let Some(vectors) = &vectors {
        context.stage(tables::vectors(
            vectors,
            &exported.inputs,
            &Vectors::of(&model, &exported.inputs, context.seed())?,
        )?);
    }
    let (document, json) = pages::onnx::exported(&model, &exported, &args.output.to_string_lossy());
    context.finish(&document, json)
}

pub fn import(
    ImportArgs {
        file,
        output,
        features,
        higher_is_urgent,
        check,
    }: ImportArgs,
    mut context: Context,
) -> Result<()> {
    let output = context.model_destination(&output)?;
    let check = check.map(|table| context.open(&table)).transpose()?;
    let imported = onnx::import(
        &context.open(&file)?,
        &ImportSettings {
            check,
            features,
            higher_is_urgent,
        },
    )?;
    context.warn(imported.warning.clone());
    context.stage_model(&imported.model, &output)?;
    let (document, json) = pages::onnx::imported(&imported, higher_is_urgent);
    context.finish(&document, json)
}
