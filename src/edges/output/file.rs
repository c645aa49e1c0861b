//! Output that replaces its target only once it is complete.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::core::error::{Error, Result};

/// A place that has been checked to take a file, before any slow work starts.
#[derive(Debug, Clone)]
pub struct Destination {
    path: PathBuf,
}

/// A file being written. Dropped without [`Staged::commit`], it leaves the old file as it was.
pub struct Staged {
    path: PathBuf,
    sink: Sink,
}

enum Sink {
    Temporary(NamedTempFile, PathBuf),
    /// Standard output, a pipe or a device: there is nothing to replace.
    Stream(Box<dyn Write + Send + Sync>),
}

impl Destination {
    pub fn check(path: &Path) -> Result<Self> {
        let destination = Self { path: path.into() };
        if !destination.is_stream() {
            destination.stage()?;
        }
        Ok(destination)
    }

    /// For a file of our own, in a folder that has just been made.
    pub fn unchecked(path: PathBuf) -> Self {
        Self { path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_standard_output(&self) -> bool {
        self.path == Path::new("-")
    }

    fn is_stream(&self) -> bool {
        self.is_standard_output() || fs::metadata(&self.path).is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
    }

    pub fn stage(&self) -> Result<Staged> {
        let sink = self.open().map_err(|source| Error::io("write", &self.path, source))?;
        Ok(Staged { path: self.path.clone(), sink })
    }

    fn open(&self) -> io::Result<Sink> {
        if self.is_standard_output() {
            return Ok(Sink::Stream(Box::new(io::stdout())));
        }
        if self.is_stream() {
            return Ok(Sink::Stream(Box::new(fs::OpenOptions::new().write(true).open(&self.path)?)));
        }
        if self.path.is_dir() || self.path.to_string_lossy().ends_with('/') {
            return Err(io::Error::other("it is a folder; name a file"));
        }
        // Through a link, the file that it points to is the one replaced.
        let target = fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone());
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        if !folder.is_dir() {
            return Err(io::Error::other(format!("there is no folder {}; create it first", folder.display())));
        }
        let create = |path: &Path| fs::OpenOptions::new().write(true).create_new(true).open(path);
        let temporary = tempfile::Builder::new().prefix(".ares-").make_in(folder, create)?;
        if let Ok(old) = fs::metadata(&target) {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        Ok(Sink::Temporary(temporary, target))
    }

    pub fn staged_with(&self, bytes: &[u8]) -> Result<Staged> {
        let mut staged = self.stage()?;
        staged.write_all(bytes).map_err(|source| Error::io("write", &self.path, source))?;
        Ok(staged)
    }
}

impl Staged {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Waits until the content is on the disk, for a file that must outlive a crash of the machine.
    pub fn synced(self) -> Result<Self> {
        if let Sink::Temporary(file, _) = &self.sink {
            file.as_file().sync_all().map_err(|source| Error::io("write", &self.path, source))?;
        }
        Ok(self)
    }

    pub fn commit(self) -> Result<()> {
        let done = match self.sink {
            Sink::Temporary(file, target) => file.persist(target).map(drop).map_err(|failure| failure.error),
            Sink::Stream(mut stream) => stream.flush(),
        };
        done.map_err(|source| Error::io("write", &self.path, source))
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.sink {
            Sink::Temporary(file, _) => file.as_file_mut().write(bytes),
            Sink::Stream(stream) => stream.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
