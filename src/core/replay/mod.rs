//! Replays a trace under a policy, and measures and checks the resulting schedule.
//!
//! `run` drives the engine, with `opening` for the time before a window and `pools` for separate
//! pools, and `recorder` writes the result into a `schedule`. `metrics` summarises a schedule with
//! the help of `breakdown`, `timeline`, `resources`, `linked`, `longest` and `downtime`, and
//! `placement` prepares it for drawing. `check`, `reason_check` and `site_check` verify a replay
//! independently of the code that produced it.

pub mod breakdown;
pub mod check;
pub mod downtime;
pub mod linked;
pub mod longest;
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
