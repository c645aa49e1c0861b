//! Replays a trace under one or more policies. Most other studies build on this module.
//!
//! A comparison goes through these steps:
//!
//! 1. `trace_file` finds the files, and `settings` holds the user's settings. `moment` parses the
//!    times in those settings.
//! 2. `side_files` reads the scheduler's configuration, and `name_checks` compares its names with
//!    the trace's.
//! 3. `policies` and `parameters` turn the name of each policy into a `Policy`.
//! 4. `setup` loads the trace and resolves its window and rules. `vocabulary` picks the words for
//!    reports.
//! 5. `runs` replays all the policies, and `run` holds the result for one of them. `sampling` does
//!    the same on sampled windows.
//! 6. `judging` gets a verdict on each policy, with help from `fidelity` and `filling`.
//!
//! `inquiry`, `explain` and `forecast` say why one job waited. `snapshot` and `second_opinion` look
//! at the queue during a replay, and `episode` lets an agent rank it.

#[cfg(feature = "python")]
pub mod episode;
pub mod explain;
pub mod fidelity;
pub mod filling;
pub mod forecast;
pub mod inquiry;
mod judging;
mod moment;
mod name_checks;
mod parameters;
mod policies;
mod run;
mod runs;
pub mod sampling;
pub mod second_opinion;
mod settings;
mod setup;
mod side_files;
pub mod snapshot;
mod trace_file;
mod vocabulary;

#[cfg(test)]
pub mod tests;

pub use self::judging::Examiner;
pub use self::moment::Moment;
pub use self::parameters::Parameters;
pub use self::policies::{PolicyReader, PolicySpec};
pub use self::run::{Run, each};
pub use self::runs::{LongWait, Replays};
pub use self::settings::{Estimates, GuardSetting, PolicySettings, ReplaySettings, WindowSettings};
pub use self::setup::{Setup, check_gaps, load_trace, look_at};
pub use self::side_files::SideFiles;
pub use self::trace_file::TraceFile;
pub use self::vocabulary::Vocabulary;
