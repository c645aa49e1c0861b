//! A live Slurm cluster. This is the only code that starts processes.

pub mod array;
mod command;
pub mod dumps;
pub mod job_dump;
pub mod journal;
pub mod live;
pub mod live_rows;
pub mod live_site;
pub mod own_conf;
mod update;

pub use self::update::{Update, update};
