//! A live Slurm cluster. This is the only code that starts processes.

pub mod array;
mod command;
pub mod journal;
pub mod live;
mod update;

pub use self::update::update;
