//! Writes a file so that it replaces its target only once it is complete. A `Destination` is
//! checked early, the content is written to an unnamed `Staged` file, and committing moves that
//! file into place.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempPath;

use super::protection;
use crate::core::error::{Error, Result};
use crate::edges::table::{Source, sha256_hex};

/// The extensions of formats that other programs expect.
pub(super) const KNOWN_FORMATS: [&str; 40] = [
    "keras",
    "npz",
    "bz2",
    "xz",
    "ares",
    "html",
    "htm",
    "csv",
    "tsv",
    "json",
    "jsonl",
    "xlsx",
    "xls",
    "ods",
    "parquet",
    "arrow",
    "feather",
    "toml",
    "yaml",
    "yml",
    "xml",
    "md",
    "pdf",
    "docx",
    "png",
    "jpg",
    "svg",
    "gz",
    "zst",
    "zip",
    "onnx",
    "pmml",
    "pkl",
    "pickle",
    "joblib",
    "pt",
    "h5",
    "safetensors",
    "ubj",
    "swf",
];

/// The path of an output. It can be checked before any slow work starts, so that a bad path fails
/// early.
#[derive(Debug, Clone)]
pub struct Destination {
    path: PathBuf,
    makes_folders: bool,
    audience: Audience,
    /// Whether the caller has made sure that a configuration at this path is one that Ares wrote.
    replaces_own_configuration: bool,
    is_closed: Arc<AtomicBool>,
}

/// Who may read an output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// The output reveals what its inputs hold, so it is private if any input is.
    AsInputs,
    /// The output holds private data or a password, so only its owner may read it.
    Owner,
    /// The output is meant to be shared and names nobody, so the default permissions apply.
    Anyone,
}

/// A file that is being written. The old file stays unchanged until this one is committed, even if
/// the process is interrupted.
pub struct Staged {
    destination: Destination,
    sink: Sink,
}

enum Sink {
    Unnamed {
        file: File,
        target: PathBuf,
        must_sync: bool,
    },
    /// Standard output, a pipe or a device, which is written directly because there is nothing to
    /// replace.
    Stream(Box<dyn Write + Send + Sync>),
}

impl Destination {
    pub fn check(path: &Path) -> Result<Self> {
        Self::unchecked(path.into()).checked()
    }

    pub fn unchecked(path: PathBuf) -> Self {
        Self {
            path,
            makes_folders: false,
            audience: Audience::AsInputs,
            replaces_own_configuration: false,
            is_closed: Arc::default(),
        }
    }

    /// Creates any missing folders when the file is committed.
    pub fn with_folders(self) -> Self {
        Self {
            makes_folders: true,
            ..self
        }
    }

    pub fn readable_by(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }

    /// Allows a configuration at this path to be replaced. The caller must have made sure that Ares
    /// wrote it.
    pub fn replacing_own_configuration(self) -> Self {
        Self {
            replaces_own_configuration: true,
            ..self
        }
    }

    /// Prepares this destination for a configuration. An existing file is only replaced if
    /// [`Self::staged_configuration`] wrote it and it has not been changed since.
    pub fn for_configuration(self) -> Result<Self> {
        if protection::has_content(&self.path)
            && !protection::is_unchanged_since_written(&self.path)
        {
            return Err(self.failed(foreign_configuration()));
        }
        Ok(self.replacing_own_configuration())
    }

    /// Stages a configuration together with its receipt, which tells a later call that Ares wrote
    /// it.
    pub fn staged_configuration(&self, bytes: &[u8]) -> Result<Vec<Staged>> {
        let mut files = vec![self.staged_with(bytes)?];
        if !self.is_stream() {
            let checksum = sha256_hex(bytes).map_err(|source| self.failed(source))?;
            let receipt = Self {
                path: protection::receipt_of(&self.path),
                ..self.clone()
            };
            files.push(receipt.staged_with(checksum.as_bytes())?);
        }
        Ok(files)
    }

    pub fn checked(self) -> Result<Self> {
        if !self.is_stream() {
            self.stage()?;
        }
        Ok(self)
    }

    /// Refuses a name whose extension belongs to a known format and is not one of the `allowed`
    /// extensions.
    pub fn check_extension(path: &Path, what: &str, allowed: &[&str]) -> Result<()> {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if KNOWN_FORMATS.contains(&extension.as_str()) && !allowed.contains(&extension.as_str()) {
            let (given, fitting) = (path.display(), path.with_extension(allowed[0]));
            return Err(Error::Usage(format!(
                "{given} promises another format than that of {what}; name it {}",
                fitting.display()
            )));
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the destination is a pipe whose reader has closed it. Anything written after that is
    /// dropped.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Whether the destination is the hidden receipt of a configuration.
    pub fn is_receipt(&self) -> bool {
        self.replaces_own_configuration
            && self
                .path
                .extension()
                .is_some_and(|extension| extension == "sha256")
    }

    pub fn is_standard_output(&self) -> bool {
        ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"]
            .iter()
            .any(|name| self.path == Path::new(name))
    }

    fn is_stream(&self) -> bool {
        self.is_standard_output()
            || fs::metadata(&self.path).is_ok_and(|kind| !kind.is_file() && !kind.is_dir())
    }

    fn failed(&self, source: io::Error) -> Error {
        Error::io("write", &self.path, source)
    }

    pub fn stage(&self) -> Result<Staged> {
        Ok(Staged {
            sink: self.open().map_err(|source| self.failed(source))?,
            destination: self.clone(),
        })
    }

    fn open(&self) -> io::Result<Sink> {
        if self.is_standard_output() {
            return Ok(Sink::Stream(Box::new(io::stdout())));
        }
        if self.is_stream() {
            return Ok(Sink::Stream(Box::new(
                File::options().write(true).open(&self.path)?,
            )));
        }
        if self.path.is_dir() || self.path.to_string_lossy().ends_with('/') {
            return Err(io::Error::other("it is a folder; name a file"));
        }
        // If the path is a symbolic link, the file that it points to is replaced.
        let target = fs::canonicalize(&self.path)
            .or_else(|_| fs::read_link(&self.path).map(|link| folder_of(&self.path).join(link)));
        let target = target.unwrap_or_else(|_| self.path.clone());
        let is_configuration = [&self.path, &target]
            .into_iter()
            .any(|path| protection::is_named_as_configuration(path));
        if is_configuration && protection::has_content(&target) && !self.replaces_own_configuration
        {
            return Err(foreign_configuration());
        }
        // A rename would replace even a file that may not be written, so that is checked here.
        match fs::metadata(&target) {
            Ok(old) if old.permissions().readonly() => {
                return Err(io::Error::other(
                    "it is read-only; make it writable, or name another file",
                ));
            }
            Ok(_) => drop(File::options().write(true).open(&target)?),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let mut folder = folder_of(&target);
        while self.makes_folders && !folder.exists() && folder != folder_of(folder) {
            folder = folder_of(folder);
        }
        if !folder.is_dir() {
            return Err(io::Error::other(format!(
                "there is no folder {}; create it first",
                folder.display()
            )));
        }
        Ok(Sink::Unnamed {
            file: tempfile::tempfile_in(folder)?,
            target,
            must_sync: false,
        })
    }

    pub fn staged_with(&self, bytes: &[u8]) -> Result<Staged> {
        let mut staged = self.stage()?;
        staged
            .write_all(bytes)
            .map_err(|source| self.failed(source))?;
        Ok(staged)
    }
}

fn foreign_configuration() -> io::Error {
    io::Error::other(
        "it is a configuration that Ares did not write, or that was changed since; name another \
         file, or remove this one first",
    )
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

impl Staged {
    pub fn destination(&self) -> &Destination {
        &self.destination
    }

    /// Refuses to replace one of the `inputs`, and makes the output private if any input is
    /// private.
    pub fn derive_from(&mut self, inputs: &[Source]) -> Result<()> {
        for input in inputs.iter().flat_map(Source::files) {
            protection::refuse_same(&self.destination.path, input.path(), "an input")?;
            let is_private = input.is_private()
                || protection::leaves_closed_folder(input.path(), &self.destination.path);
            if self.destination.audience == Audience::AsInputs && is_private {
                self.destination.audience = Audience::Owner;
            }
        }
        Ok(())
    }

    /// Makes committing wait until the content is on disk, for a file that must survive a crash of
    /// the machine.
    pub fn synced(mut self) -> Self {
        if let Sink::Unnamed { must_sync, .. } = &mut self.sink {
            *must_sync = true;
        }
        self
    }

    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self])
    }

    /// Commits several files together. No target is replaced until every file has a temporary name
    /// in its target's folder.
    pub fn commit_all(mut files: Vec<Self>) -> Result<()> {
        let named = files.iter_mut().map(|file| {
            file.name()
                .map_err(|source| file.destination.failed(source))
        });
        for (named, file) in named.collect::<Result<Vec<_>>>()?.into_iter().zip(&files) {
            if let Some((temporary, target)) = named {
                temporary
                    .persist(target)
                    .map_err(|failure| file.destination.failed(failure.error))?;
            }
        }
        Ok(())
    }

    /// Gives the content a temporary name in its target's folder.
    fn name(&mut self) -> io::Result<Option<(TempPath, PathBuf)>> {
        let Sink::Unnamed {
            file,
            target,
            must_sync,
        } = &mut self.sink
        else {
            return self.flush().map(|()| None);
        };
        fs::create_dir_all(folder_of(target))?;
        let old = fs::metadata(&target).ok();
        let is_private = self.destination.audience == Audience::Owner;
        // Access is set before the file has a name, so that nobody else can open it in between.
        protection::set_access(file, old.as_ref(), is_private)?;
        let mut names = tempfile::Builder::new();
        names.prefix(".ares-");
        let named = match names.make_in(folder_of(target), |path| {
            link(file, path).and_then(|()| file.try_clone())
        }) {
            Ok(linked) => linked,
            Err(_) => {
                let mut copy = names.make_in(folder_of(target), |path| File::create_new(path))?;
                protection::set_access(copy.as_file(), old.as_ref(), is_private)?;
                file.rewind()
                    .and_then(|()| io::copy(file, copy.as_file_mut()))
                    .map(|_| copy)?
            }
        };

        if *must_sync {
            named.as_file().sync_all()?;
        }
        Ok(Some((named.into_temp_path(), target.clone())))
    }

    /// Turns a broken pipe into success. A reader that exits early, as `head` does, should not
    /// cause the other outputs to be lost.
    fn unless_closed<T>(&self, result: io::Result<T>, dropped: T) -> io::Result<T> {
        if result
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            self.destination.is_closed.store(true, Ordering::Relaxed);
            return Ok(dropped);
        }
        result
    }
}

/// Gives an open file a name without copying it, if the file system supports that.
#[cfg(target_os = "linux")]
fn link(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let descriptor = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(linkat(CWD, descriptor, CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn link(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.sink {
            Sink::Unnamed { file, .. } => return file.write(bytes),
            Sink::Stream(stream) => stream.write(bytes),
        };
        self.unless_closed(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let Sink::Stream(stream) = &mut self.sink else {
            return Ok(());
        };
        let flushed = stream.flush();
        self.unless_closed(flushed, ())
    }
}
