//! The commands `ares completions` and `ares man`, which generate their output from the definition
//! of the command line.

use std::path::PathBuf;

use clap::Command;

use super::console;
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

pub fn completions(args: &CompletionArgs, mut definition: Command) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut definition, "ares", &mut script);
    console::print(script)
}

pub fn man(args: &ManArgs, definition: Command) -> Result<()> {
    if let Some(folder) = &args.dir {
        std::fs::create_dir_all(folder).map_err(|source| Error::io("create", folder, source))?;
        return clap_mangen::generate_to(definition, folder)
            .map_err(|source| Error::io("write", folder, source));
    }
    let mut page = Vec::new();
    clap_mangen::Man::new(definition)
        .render(&mut page)
        .map_err(|source| Error::io("write", "the man page", source))?;
    console::print(page)
}
