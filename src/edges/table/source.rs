//! Provides the bytes of an input file. `Source` hides the differences between files, standard
//! input, pipes and compressed data from all the readers.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use sha2::{Digest, Sha256};

use super::grid::Grid;
use super::size::{too_large, unpacked_limit};
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::model::Fingerprint;

/// The first bytes of every model file.
pub const MODEL_MAGIC: &[u8; 8] = b"ARESMODL";
const STANDARD_INPUT: &str = "standard input";

/// A file that can be opened any number of times, even if it came through a pipe.
#[derive(Debug, Clone)]
pub struct Source {
    name: String,
    content: Content,
    /// Whether the content must be hidden from other users of the machine.
    is_private: bool,
}

/// Whether a file's permissions let every user of the machine read it.
#[cfg(unix)]
pub fn is_readable_by_all(file: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(file) & 0o004 != 0
}

/// On other systems a file inherits its access rights from its folder.
#[cfg(not(unix))]
pub fn is_readable_by_all(_: &Metadata) -> bool {
    true
}

#[derive(Debug, Clone)]
enum Content {
    File(PathBuf),
    /// A temporary copy of piped input, with its size. The file has no name, so nothing is left
    /// behind after an interrupt.
    Spooled(Arc<Mutex<File>>, u64),
    Memory(Arc<[u8]>),
    /// A table that was passed in memory. Its first row is the header.
    Grid(Arc<Grid>),
    /// One or more logs of the same format, and the names of the folder's other files. Reading
    /// bytes from it reads the first log.
    Folder(Arc<(Vec<Source>, Vec<String>)>),
}

pub fn sha256_hex(mut reader: impl Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match reader.read(&mut buffer)? {
            0 => {
                return Ok(digest
                    .finalize()
                    .iter()
                    .map(|byte| format!("{byte:02x}"))
                    .collect());
            }
            count => digest.update(&buffer[..count]),
        }
    }
}

impl Source {
    /// Opens the file at `path`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            // A pipe does not say who may see its content, so treat it as private.
            return Self::spool(STANDARD_INPUT.into(), io::stdin().lock()).map(Self::private);
        }
        let failed = |source| Error::io("read", path, source);
        let file = File::open(path).map_err(failed)?;
        let name = path.display().to_string();
        match file.metadata().map_err(failed)? {
            kind if kind.is_dir() => Err(Error::in_file(name, "this is a folder; name a file")),
            kind if kind.is_file() => Ok(Self {
                name,
                content: Content::File(path.into()),
                is_private: !is_readable_by_all(&kind),
            }),
            _ => Self::spool(name, file).map(Self::private),
        }
    }

    /// Returns the source in `given` whose name is `path`, or else opens the path.
    pub fn open_among(path: &Path, given: &[Self]) -> Result<Self> {
        given
            .iter()
            .find(|source| Path::new(&source.name) == path)
            .map_or_else(|| Self::open(path), |source| Ok(source.clone()))
    }

    pub fn from_bytes(name: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self {
            name: name.into(),
            content: Content::Memory(bytes.as_ref().into()),
            is_private: false,
        }
    }

    pub fn from_grid(name: &str, grid: Grid) -> Self {
        Self {
            name: name.into(),
            content: Content::Grid(grid.into()),
            is_private: false,
        }
    }

    pub(super) fn of_folder(path: &Path, logs: Vec<Self>, others: Vec<String>) -> Self {
        Self {
            name: path.display().to_string(),
            is_private: logs.iter().any(Self::is_private),
            content: Content::Folder((logs, others).into()),
        }
    }

    /// A folder's logs, and the names of its other files.
    pub(super) fn folder(&self) -> Option<&(Vec<Self>, Vec<String>)> {
        if let Content::Folder(files) = &self.content {
            Some(files)
        } else {
            None
        }
    }

    /// Returns a folder's logs. For any other source, returns the source itself.
    pub fn files(&self) -> &[Self] {
        self.folder()
            .map_or(std::slice::from_ref(self), |(logs, _)| logs)
    }

    pub(super) fn grid(&self) -> Option<&Arc<Grid>> {
        if let Content::Grid(grid) = &self.content {
            Some(grid)
        } else {
            None
        }
    }

    fn spool(name: String, mut reader: impl Read) -> Result<Self> {
        let failed = |source| Error::io("read", &name, source);
        let mut head = Vec::new();
        reader
            .by_ref()
            .take(limits::LINE_BYTES as u64 + 1)
            .read_to_end(&mut head)
            .map_err(failed)?;
        if head.len() <= limits::LINE_BYTES {
            return Ok(Self::from_bytes(&name, head));
        }
        if head.iter().all(|&byte| byte == head[0]) {
            return Err(Error::in_file(
                name,
                "it holds one byte over and over, not a table",
            ));
        }
        let mut copy = tempfile::tempfile().map_err(failed)?;
        let size = io::copy(
            &mut head.chain(reader).take(limits::TEXT_BYTES + 1),
            &mut copy,
        )
        .map_err(failed)?;
        if size > limits::TEXT_BYTES {
            return Err(too_large(&name, limits::TEXT_BYTES));
        }
        Ok(Self {
            name,
            content: Content::Spooled(Arc::new(copy.into()), size),
            is_private: false,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Marks the source as private, so that files derived from it are readable only by their owner.
    pub fn private(self) -> Self {
        Self {
            is_private: true,
            ..self
        }
    }

    pub fn is_private(&self) -> bool {
        self.is_private
    }

    /// Returns a path to what was read. Standard input has one too, because the shell may have
    /// redirected a file to it.
    pub fn path(&self) -> &Path {
        match &self.content {
            Content::File(path) => path,
            _ if self.name == STANDARD_INPUT => Path::new("/dev/stdin"),
            _ => Path::new(&self.name),
        }
    }

    fn raw(&self) -> io::Result<(Box<dyn Read>, u64)> {
        let file = match &self.content {
            Content::Memory(bytes) => {
                return Ok((Box::new(io::Cursor::new(bytes.clone())), bytes.len() as u64));
            }
            Content::Grid(grid) => {
                let text = grid.text();
                let size = text.len() as u64;
                return Ok((Box::new(io::Cursor::new(text)), size));
            }
            Content::Folder(files) => return files.0[0].raw(),
            Content::File(path) => File::open(path)?,
            Content::Spooled(copy, size) => {
                return Ok((
                    Box::new(Shared {
                        file: copy.clone(),
                        position: 0,
                    }),
                    *size,
                ));
            }
        };
        let size = file.metadata()?.len();
        Ok((Box::new(file), size))
    }

    /// Returns a reader from the start of the content, which decompresses gzip and zstd.
    pub fn reader(&self) -> Result<Box<dyn Read>> {
        let open = || -> io::Result<Box<dyn Read>> {
            let (mut raw, size) = self.raw()?;
            let mut magic = Vec::new();
            raw.by_ref().take(4).read_to_end(&mut magic)?;
            let whole = io::Cursor::new(magic.clone()).chain(raw);
            let inner: Box<dyn Read> = match magic.as_slice() {
                [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(
                    BufReader::with_capacity(1 << 16, whole),
                )),
                [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::new(whole)?),
                _ => Box::new(whole),
            };
            Ok(Box::new(Bounded {
                inner,
                left: unpacked_limit(size),
            }))
        };
        open().map_err(|source| self.unreadable(source))
    }

    pub fn unreadable(&self, source: io::Error) -> Error {
        match source.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => Error::in_file(
                &self.name,
                format!(
                    "the compressed data is damaged or cut short ({source}); copy the file again"
                ),
            ),
            _ => Error::io("read", &self.name, source),
        }
    }

    /// At most `count` bytes from the start.
    pub fn head(&self, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()?
            .take(count)
            .read_to_end(&mut bytes)
            .map_err(|source| self.unreadable(source))?;
        Ok(bytes)
    }

    pub fn bytes(&self, limit: u64) -> Result<Vec<u8>> {
        let (_, size) = self.raw().map_err(|source| self.unreadable(source))?;
        let bytes = if size > limit {
            None
        } else {
            Some(self.head(limit + 1)?)
        };
        bytes
            .filter(|bytes| bytes.len() as u64 <= limit)
            .ok_or_else(|| too_large(&self.name, limit))
    }

    /// Returns the checksums of these files, concatenated.
    pub fn checksums(sources: &[Self]) -> Result<String> {
        sources
            .iter()
            .map(|source| Ok(source.fingerprint()?.sha256))
            .collect()
    }

    /// The file's name without its folder, and the checksum of its bytes as stored.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let of_file = |file: &Self| file.raw().and_then(|(raw, _)| sha256_hex(raw));
        let sha256 = match self.files() {
            [file] => of_file(file),
            logs => logs
                .iter()
                .map(of_file)
                .collect::<io::Result<String>>()
                .and_then(|all| sha256_hex(all.as_bytes())),
        };
        let sha256 = sha256.map_err(|source| self.unreadable(source))?;
        let file = Path::new(&self.name)
            .file_name()
            .map_or(self.name.clone(), |name| name.to_string_lossy().into());
        Ok(Fingerprint { file, sha256 })
    }
}

/// A reader of a shared file that keeps its own position.
struct Shared {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for Shared {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer)
            .inspect(|&count| self.position += count as u64)
    }
}

/// A reader that fails once more than `left` bytes have been read.
struct Bounded {
    inner: Box<dyn Read>,
    left: u64,
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.left = self.left.checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!(
                "it is past the size limit ({} GiB, or {} times its compressed size); unpack or \
                 split it first",
                limits::TEXT_BYTES >> 30,
                limits::COMPRESSION_RATIO
            ))
        })?;
        Ok(count)
    }
}
