//! All that reads or talks to Slurm: its `slurm.conf`, the dumps of its database, the rows of
//! `sacct`, and a live cluster. `live` is the only code that starts processes.

pub mod conf;
pub mod db;
pub mod folder;
pub mod live;
pub mod sacct;
pub mod site_files;
pub mod tres;
