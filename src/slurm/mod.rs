//! A live Slurm cluster. This is the only code that starts processes, and it never starts a shell.

pub mod advice;
pub mod array;
mod command;
pub mod journal;
pub mod live;
pub mod steer;
