//! A trace replayed under a policy: the schedule, its metrics, and the checks of both.

pub mod breakdown;
pub mod check;
pub mod linked;
pub mod metrics;
mod opening;
pub mod placement;
pub mod pools;
pub mod reason_check;
mod recorder;
pub mod resources;
mod run;
mod schedule;
pub mod site_check;
pub mod timeline;

pub use self::opening::Opening;
#[cfg(feature = "python")]
pub use self::recorder::Recorder;
pub use self::run::Replay;
pub use self::schedule::{Fate, Schedule};
