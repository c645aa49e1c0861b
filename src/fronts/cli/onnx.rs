//! `ares export` and `ares import`

use std::path::PathBuf;

use super::context::Context;
use crate::core::error::Result;
use crate::core::model::Model;
use crate::edges::onnx::{self, ImportSettings};
use crate::fronts::report::{pages, tables};
use crate::studies::vectors::Vectors;

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A model file, or a rule in a .toml file
    model: PathBuf,
    /// The ONNX file to write
    #[arg(short, long, value_name = "FILE.onnx")]
    output: PathBuf,
    /// Also write a table of made-up inputs with their expected scores, to test a caller with
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ImportArgs {
    /// A tree ensemble for regression, as skl2onnx or onnxmltools writes it
    file: PathBuf,
    /// The model file to write
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// What the input's columns hold, in order: fields (times in minutes), or headers of your
    /// table [default: the inputs' names]
    #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
    features: Vec<String>,
    /// The source model gives urgent jobs the highest scores, so negate them
    #[arg(long)]
    higher_is_urgent: bool,
    /// A table of jobs with the source model's own scores in the column `source`; the import is
    /// refused unless it gives the same ones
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
