//! The `ares` command, run as a user would run it.

mod advice;
#[cfg(unix)]
mod advising;
mod browser;
mod calibrating;
#[cfg(unix)]
mod collecting;
mod comparing;
mod downtime;
mod failures;
mod first_run;
mod forecasting;
mod judging;
mod learning;
mod limit_waits;
mod logs;
mod main_job;
// The pages show results to the last digit, and another system's mathematics library could differ.
#[cfg(target_os = "linux")]
mod manual;
mod onnx;
mod outputs;
mod planning;
#[cfg(unix)]
mod privacy;
mod real_data;
mod remedies;
mod replaying;
mod research;
mod resuming;
mod serving;
mod shipping;
mod side_files;
mod sites;
#[cfg(unix)]
mod slurm;
mod stored_formats;
mod support;
mod sweeping;
#[cfg(target_os = "linux")]
mod transcript;
mod tuning;
mod verdicts;
mod whatif;
