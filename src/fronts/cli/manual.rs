//! The commands `ares completions` and `ares man`, which generate their output from the definition
//! of the command line.

use std::path::PathBuf;

use clap::CommandFactory;

use super::{Cli, console};
use crate::core::error::{Error, Result};

#[derive(clap::Args)]
pub struct CompletionArgs {
    /// The shell that will load the script
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Write ares.1 and a page for each command into this folder
    #[arg(long)]
    dir: Option<PathBuf>,
}

pub fn completions(args: &CompletionArgs) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "ares", &mut script);
    console::print(script)
}

pub fn man(args: &ManArgs) -> Result<()> {
    if let Some(folder) = &args.dir {
        std::fs::create_dir_all(folder).map_err(|source| Error::io("create", folder, source))?;
        return clap_mangen::generate_to(Cli::command(), folder)
            .map_err(|source| Error::io("write", folder, source));
    }
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command())
        .render(&mut page)
        .map_err(|source| Error::io("write", "the man page", source))?;
    console::print(page)
}
