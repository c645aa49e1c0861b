//! Reads Slurm's files, and talks to a live Slurm cluster.
//!
//! - `conf` reads `slurm.conf`, `db` reads the output of `sacctmgr` and `sshare`, and `site_files`
//!   combines them into a `ClusterSpec`.
//! - `sacct` reads the jobs of a site.
//! - `folder` names the files in a site's folder, and `tres` parses lists of resources.
//! - `live` runs Slurm's commands. It is the only code that starts processes.

pub mod conf;
pub mod db;
pub mod folder;
pub mod live;
pub mod sacct;
pub mod site_files;
pub mod tres;
