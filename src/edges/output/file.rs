//! Output that replaces its target only once it is complete, and has no name until then.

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

/// A place that has been checked to take a file, before any slow work starts.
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
    /// It shows what its inputs hold, so it is private if one of them is.
    AsInputs,
    /// It holds private data or a password.
    Owner,
    /// It is made to be handed on and names nobody, so the usual permissions apply.
    Anyone,
}

/// A file being written. Unless it is committed, it leaves the old file as it was, even after an
/// interrupt.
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
    /// Standard output, a pipe or a device: there is nothing to replace.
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

    /// The folders that it lacks are made when the file is committed.
    pub fn with_folders(self) -> Self {
        Self {
            makes_folders: true,
            ..self
        }
    }

    pub fn readable_by(self, audience: Audience) -> Self {
        Self { audience, ..self }
    }

    /// For a caller that has made sure that any configuration at this path is one that Ares wrote.
    pub fn replacing_own_configuration(self) -> Self {
        Self {
            replaces_own_configuration: true,
            ..self
        }
    }

    /// The place for a configuration. A file that is already there is only replaced if
    /// [`Self::staged_configuration`] wrote it, and it has not been changed since.
    pub fn for_configuration(self) -> Result<Self> {
        if protection::has_content(&self.path)
            && !protection::is_unchanged_since_written(&self.path)
        {
            return Err(self.failed(foreign_configuration()));
        }
        Ok(self.replacing_own_configuration())
    }

    /// A configuration, together with the receipt by which a later call knows that Ares wrote it.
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

    /// Refuses a name that promises another format than one of the `own` extensions.
    pub fn check_extension(path: &Path, what: &str, own: &[&str]) -> Result<()> {
        let extension = path
            .extension()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if KNOWN_FORMATS.contains(&extension.as_str()) && !own.contains(&extension.as_str()) {
            let (given, fitting) = (path.display(), path.with_extension(own[0]));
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

    /// Whether it is a pipe whose reader has left. What is still written to it is dropped.
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Whether it is the hidden file that goes with a configuration.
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
        // Through a link, the file that it points to is the one replaced.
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
        // Renaming would replace a file that may not be written.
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

    /// Refuses a file that would replace one of the `inputs`, and makes it private if one of them
    /// is.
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

    /// For a file that must outlive a crash of the machine: committing waits until it is on the
    /// disk.
    pub fn synced(mut self) -> Self {
        if let Sink::Unnamed { must_sync, .. } = &mut self.sink {
            *must_sync = true;
        }
        self
    }

    pub fn commit(self) -> Result<()> {
        Self::commit_all(vec![self])
    }

    /// No target is replaced until every file stands beside its own.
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

    /// Gives the content a passing name in its target's folder.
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
        // This comes before the file has a name, so that nobody else can open it in between.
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

    /// A reader that leaves early, as `head` does, is no reason to lose the other outputs.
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

/// Names an open file without copying it, where the file system can.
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
