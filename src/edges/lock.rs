//! Keeps two processes from writing the same file.

use std::fs::{File, TryLockError};
use std::path::Path;

use crate::core::error::{Error, Result};

/// Takes a lock beside `file`, which lasts as long as the result does. The file itself cannot carry
/// it, since it is replaced. `command` is the one that takes such locks.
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
