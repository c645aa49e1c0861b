//! Reads and writes the state file of `ares serve`. The first line holds a checkpoint, and each
//! further line is a message that arrived after that checkpoint. `docs/serve.md` describes the file
//! for users.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lock::lock_beside;
use super::output::{Audience, Destination};
use crate::core::error::{Error, Result};
use crate::core::limits;
use crate::core::saved::Saved;
use crate::edges::table::Source;

const FORMAT_VERSION: u32 = 1;
/// Every version of the file starts with this text.
const OPENING: &str = "{\"ares_serve_state\":";
/// A new checkpoint replaces the messages once they are larger than both this size and the previous
/// checkpoint.
const FEWEST_MESSAGE_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
struct Version {
    ares_serve_state: u32,
}

/// The first line of the file.
#[derive(Serialize, Deserialize)]
struct Head {
    ares_serve_state: u32,
    /// Identifies the policy and the settings.
    settings: String,
    checksum: u32,
    checkpoint: Saved,
}

/// An open state file. It stays locked until this value is dropped.
pub struct StateFile {
    pub path: PathBuf,
    settings: String,
    file: File,
    head_bytes: usize,
    message_bytes: usize,
    _lock: File,
}

/// What a file held when it was opened.
#[derive(Clone, Default)]
pub struct Stored {
    /// This is JSON's `null` if no checkpoint has been written yet.
    pub checkpoint: Saved,
    /// The messages after the checkpoint. Each ends with a line break.
    pub messages: Vec<u8>,
}

fn checksum(checkpoint: &Saved) -> u32 {
    crc32fast::hash(checkpoint.text().as_bytes())
}

/// Replaces the file atomically. Returns the file, opened for appending, and the length of its
/// first line.
fn write(
    path: &Path,
    settings: &str,
    Stored {
        checkpoint,
        messages,
    }: Stored,
) -> Result<(File, usize)> {
    let head = Head {
        ares_serve_state: FORMAT_VERSION,
        settings: settings.into(),
        checksum: checksum(&checkpoint),
        checkpoint,
    };
    let failed = |source| Error::io("write", path, source);
    let mut bytes = serde_json::to_vec(&head).map_err(|error| failed(error.into()))?;
    bytes.push(b'\n');
    let head_bytes = bytes.len();
    bytes.extend(messages);
    // Only the owner may read the file, because it holds the names of users and jobs.
    Destination::unchecked(path.into())
        .readable_by(Audience::Owner)
        .staged_with(&bytes)?
        .synced()
        .commit()?;
    Ok((
        File::options().append(true).open(path).map_err(failed)?,
        head_bytes,
    ))
}

fn read(path: &Path, settings: &str) -> Result<Stored> {
    let fault = |problem: &str| Error::in_file(path.display(), problem);
    let source = Source::open(path)?;
    if source.head(OPENING.len() as u64)? != OPENING.as_bytes() {
        return Err(fault(
            "this is not a state file of `ares serve`; name a new file",
        ));
    }
    let mut bytes = source.bytes(limits::IN_MEMORY_BYTES)?;
    // If the process was killed, the last line may be incomplete. That message was never
    // acknowledged, so it can be dropped.
    bytes.truncate(memchr::memrchr(b'\n', &bytes).map_or(0, |end| end + 1));
    let messages = bytes.split_off(memchr::memchr(b'\n', &bytes).map_or(0, |end| end + 1));

    let version = serde_json::from_slice::<Version>(&bytes);
    if version.is_ok_and(|version| version.ares_serve_state > FORMAT_VERSION) {
        return Err(fault("a later version of ares wrote it; install that one"));
    }
    let head = serde_json::from_slice::<Head>(&bytes).ok();
    let Some(head) = head.filter(|head| head.checksum == checksum(&head.checkpoint)) else {
        return Err(fault(
            "the state is damaged; start with a new file, and report the jobs again",
        ));
    };
    if head.settings != settings {
        return Err(fault(
            "this state belongs to another policy, or to other quotas or options; start the \
             service as before, or start with a new file and report the jobs again",
        ));
    }
    Ok(Stored {
        checkpoint: head.checkpoint,
        messages,
    })
}

impl StateFile {
    /// Opens or creates the file, and locks it against other services.
    pub fn open(path: &Path, settings: &str) -> Result<(Self, Stored)> {
        if path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_file()) {
            return Err(Error::in_file(
                path.display(),
                "the state needs an ordinary file",
            ));
        }
        Destination::check(path)?;
        let lock = lock_beside(path, "ares serve")?;
        let has_content = path.metadata().is_ok_and(|found| found.len() > 0);
        let stored = if has_content {
            read(path, settings)?
        } else {
            Stored::default()
        };
        // Rewriting the file removes an incomplete last line.
        let (file, head_bytes) = write(path, settings, stored.clone())?;
        let state = Self {
            path: path.into(),
            settings: settings.into(),
            file,
            head_bytes,
            message_bytes: stored.messages.len(),
            _lock: lock,
        };
        Ok((state, stored))
    }

    /// Appends a message. Once this returns, the message survives a crash of the process.
    pub fn append(&mut self, line: &str) -> Result<()> {
        self.message_bytes += line.len() + 1;
        self.file
            .write_all(format!("{line}\n").as_bytes())
            .map_err(|source| Error::io("write", &self.path, source))
    }

    pub fn needs_checkpoint(&self) -> bool {
        self.message_bytes > self.head_bytes.max(FEWEST_MESSAGE_BYTES)
    }

    /// Replaces the whole content of the file with this checkpoint.
    pub fn replace(&mut self, checkpoint: Saved) -> Result<()> {
        let stored = Stored {
            checkpoint,
            messages: Vec::new(),
        };
        (self.file, self.head_bytes) = write(&self.path, &self.settings, stored)?;
        self.message_bytes = 0;
        Ok(())
    }
}
