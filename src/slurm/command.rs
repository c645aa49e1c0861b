//! Runs Slurm's client commands.

use std::io::{BufRead, BufReader, ErrorKind};
use std::process::{Command, Stdio};

use crate::error::{Error, Result, printable};
use crate::input::Source;
use crate::policy::site::SlurmConf;

fn prepared(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
    // These variables act as silent filters, or change the format.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SPRIO_", "SINFO_", "SACCT_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command
}

fn not_started(program: &str, error: &std::io::Error) -> Error {
    Error::Slurm(match error.kind() {
        ErrorKind::NotFound => {
            format!("{program} was not found; run this on a machine that has Slurm's client commands on its PATH")
        }
        _ => format!("cannot run {program}: {error}"),
    })
}

fn failed(program: &str, stderr: &[u8]) -> Error {
    let said = printable(String::from_utf8_lossy(stderr).trim());
    Error::Slurm(if said.contains("Unable to contact slurm controller") {
        format!("the Slurm controller does not answer; check it with `scontrol ping`. {program} said: {said}")
    } else {
        format!("{program} failed: {said}")
    })
}

/// The command's output.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let output = prepared(program, arguments).output().map_err(|error| not_started(program, &error))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(failed(program, &[output.stderr, output.stdout].concat()))
    }
}

/// Runs a command that prints a line once it has been accepted, and then waits. Its exit status after that is the caller's to judge by other means.
pub fn run_until_done(program: &str, arguments: &[&str], accepted: impl FnOnce(&str)) -> Result<()> {
    let mut child = prepared(program, arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| not_started(program, &error))?;
    let line = child.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    line.as_deref().map(accepted);
    let output = child.wait_with_output().map_err(|error| not_started(program, &error))?;
    if line.is_some() { Ok(()) } else { Err(failed(program, &output.stderr)) }
}

/// The running controller's settings.
pub fn configuration() -> Result<SlurmConf> {
    SlurmConf::read(&Source::from_bytes("the output of `scontrol show config`", run("scontrol", &["show", "config"])?))
}
