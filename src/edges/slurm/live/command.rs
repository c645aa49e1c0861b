//! Runs Slurm's client commands in a controlled environment, and turns their failures into errors.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek};
use std::process::{Command, ExitStatus, Stdio};

use crate::core::error::{Error, Result, printable};
use crate::edges::slurm::conf::SlurmConf;
use crate::edges::table::Source;

fn prepared(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    // Without SLURM_BITSTR_LEN=0, Slurm truncates long lists of array tasks.
    command
        .args(arguments)
        .env("SLURM_TIME_FORMAT", "%s")
        .env("SLURM_BITSTR_LEN", "0")
        .stdin(Stdio::null());
    // These variables act as silent filters, or change the format.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SPRIO_", "SINFO_", "SACCT_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    command
}

fn not_started(program: &str, error: &std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::SlurmMissing {
            program: program.into(),
        },
        _ => Error::Slurm(format!("cannot run {program}: {error}")),
    }
}

/// The message of a command that exited with a failure.
pub struct Refusal {
    program: String,
    pub said: String,
    /// Whether a signal ended the command, so that Slurm's own answer is unknown.
    pub was_killed: bool,
}

impl Refusal {
    fn new(program: &str, status: ExitStatus, said: &[u8]) -> Self {
        let was_killed = status.code().is_none();
        Self {
            program: program.into(),
            said: if was_killed {
                status.to_string()
            } else {
                printable(String::from_utf8_lossy(said).trim())
            },
            was_killed,
        }
    }

    /// Slurm's commands use the same exit status for every failure, so this has to check the
    /// message.
    pub fn is_controller_down(&self) -> bool {
        self.said.contains("Unable to contact slurm controller")
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let Refusal { program, said, .. } = &refusal;
        Self::Slurm(if refusal.is_controller_down() {
            format!(
                "the Slurm controller does not answer; check it with `scontrol ping`. {program} \
                 said: {said}"
            )
        } else {
            format!("{program} failed: {said}")
        })
    }
}

/// Returns the command's output or its refusal. The outer result is an error only if the command
/// cannot be run.
pub fn ask(program: &str, arguments: &[&str]) -> Result<Result<String, Refusal>> {
    answer(program, prepared(program, arguments))
}

/// Like `ask`, but dates in the arguments are interpreted in UTC, which has no repeated hour.
pub fn ask_in_utc(program: &str, arguments: &[&str]) -> Result<Result<String, Refusal>> {
    let mut command = prepared(program, arguments);
    command.env("TZ", "UTC0");
    answer(program, command)
}

fn answer(program: &str, mut command: Command) -> Result<Result<String, Refusal>> {
    let output = command
        .output()
        .map_err(|error| not_started(program, &error))?;
    Ok(if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(Refusal::new(
            program,
            output.status,
            &[output.stderr, output.stdout].concat(),
        ))
    })
}

/// Returns the command's output, and treats a refusal as an error.
pub fn run(program: &str, arguments: &[&str]) -> Result<String> {
    Ok(ask(program, arguments)??)
}

/// Returns the command's output in an unnamed temporary file, for output that is too large to hold
/// in memory.
pub fn run_into_file(program: &str, arguments: &[&str]) -> Result<BufReader<File>> {
    let failed = |source| Error::io("write", std::env::temp_dir(), source);
    let mut file = tempfile::tempfile().map_err(failed)?;
    let mut command = prepared(program, arguments);
    command.stdout(file.try_clone().map_err(failed)?);
    answer(program, command)??;
    file.rewind().map_err(failed)?;
    Ok(BufReader::new(file))
}

/// Runs a command that prints one line when its request is accepted and then waits, like `sbatch
/// --wait`. Once the line is printed, the exit status is ignored, and the caller must check the
/// results itself.
pub fn run_until_done(
    program: &str,
    arguments: &[&str],
    accepted: impl FnOnce(&str),
) -> Result<()> {
    let mut child = prepared(program, arguments)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| not_started(program, &error))?;
    let line = child
        .stdout
        .take()
        .and_then(|stdout| BufReader::new(stdout).lines().next()?.ok());
    line.as_deref().map(accepted);
    let output = child
        .wait_with_output()
        .map_err(|error| not_started(program, &error))?;
    if line.is_some() {
        Ok(())
    } else {
        Err(Refusal::new(program, output.status, &output.stderr).into())
    }
}

/// Reads the settings of the running controller.
pub fn configuration() -> Result<SlurmConf> {
    SlurmConf::read(&Source::from_bytes(
        "the output of `scontrol show config`",
        run("scontrol", &["show", "config"])?,
    ))
}
