//! Replays of a trace file: side by side, explained, or sampled for queue states.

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
