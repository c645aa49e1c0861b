//! Provides the file lock that keeps two processes from writing the same file.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::core::error::{Error, Result};

/// Locks a `.lock` file next to `file`, and holds the lock until the returned handle is dropped.
/// `file` itself cannot carry the lock, because writing replaces it with a new file. The error
/// message names `command` as the likely holder of the lock.
pub fn lock_beside(file: &Path, command: &str) -> Result<File> {
    let path = file.with_added_extension("lock");
    let open = || {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        File::options().create(true).append(true).open(&path)
    };
    let lock = open().map_err(|source| Error::io("lock", &path, source))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::Unsuitable(format!(
            "another `{command}` holds the lock {}; stop that one first",
            path.display()
        ))),
        Err(TryLockError::Error(source)) => Err(Error::io("lock", &path, source)),
    }
}
