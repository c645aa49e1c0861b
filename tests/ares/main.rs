//! The `ares` command, run as a user would run it.

mod browser;
mod failures;
mod first_run;
mod learning;
mod pinned;
mod real_data;
mod replaying;
#[cfg(unix)]
mod slurm;
mod support;
mod sweeping;
