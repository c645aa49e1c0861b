//! Protects existing files and private data. These functions decide which files an output must
//! never replace, and who may read it.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use crate::core::error::{Error, Result};
use crate::edges::table::{is_readable_by_all, sha256_hex};

/// The extensions of the files that configure a cluster, a service or Ares itself.
const CONFIGURATIONS: [&str; 6] = ["conf", "cfg", "xml", "toml", "lua", "service"];

/// Refuses an output that is the same file as `other`. `role` describes `other` in the error
/// message.
pub fn refuse_same(output: &Path, other: &Path, role: &str) -> Result<()> {
    let real = |path: &Path| {
        path.canonicalize()
            .or_else(|_| std::path::absolute(path))
            .ok()
    };
    let is_replaced = (output.is_file() || !output.exists()) && output != Path::new("-");
    if is_replaced && real(output) == real(other) {
        return Err(Error::Usage(format!(
            "{} is also {role}; write to another file",
            output.display()
        )));
    }
    Ok(())
}

/// Whether the input lies in a folder that other users cannot enter, and the output lies outside
/// that folder.
pub(super) fn leaves_closed_folder(input: &Path, output: &Path) -> bool {
    let (Ok(input), Ok(output)) = (input.canonicalize(), std::path::absolute(output)) else {
        return false;
    };
    let output_folder = output
        .ancestors()
        .skip(1)
        .find_map(|folder| folder.canonicalize().ok())
        .unwrap_or(output);
    let mut folders_left = input
        .ancestors()
        .skip(1)
        .take_while(|folder| !output_folder.starts_with(folder));
    folders_left.any(|folder| fs::metadata(folder).is_ok_and(|folder| system::is_closed(&folder)))
}

/// Whether there is a non-empty regular file at this path.
pub fn has_content(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// Whether the name is that of a configuration or of a copy of one, such as `slurm.conf.old`.
pub(super) fn is_named_as_configuration(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let (_, extensions) = name.split_once('.').unwrap_or_default();
    let mut extensions = extensions.split('.');
    let is_configuration = |extension: &str| CONFIGURATIONS.contains(&extension);
    match extensions.next_back() {
        Some(last) if super::file::KNOWN_FORMATS.contains(&last) => is_configuration(last),
        last => last.into_iter().chain(extensions).any(is_configuration),
    }
}

/// Returns the path of a configuration's receipt, which is a hidden file next to it that holds the
/// checksum of what Ares wrote.
///
/// A marker inside the configuration would be deployed along with it, and the cluster's real file
/// would then look like one that Ares may replace.
pub(super) fn receipt_of(configuration: &Path) -> PathBuf {
    let name = configuration
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    configuration.with_file_name(format!(".{name}.sha256"))
}

/// Whether Ares wrote this configuration at this path, and nobody has changed it since.
pub(super) fn is_unchanged_since_written(configuration: &Path) -> bool {
    let checksum = File::open(configuration).and_then(sha256_hex);
    let recorded = fs::read_to_string(receipt_of(configuration));
    checksum.is_ok_and(|checksum| recorded.is_ok_and(|recorded| recorded == checksum))
}

/// Gives a new file the owner and the permissions of the `old` one that it replaces.
///
/// Private content is never made readable by everyone. More restrictive permissions are kept, since
/// somebody chose them, for instance to share the file with a group.
pub(super) fn set_access(new: &File, old: Option<&Metadata>, is_private: bool) -> io::Result<()> {
    if let Some(old) = old {
        system::try_to_keep_owner(new, old);
    }
    match old {
        Some(old) if !(is_private && is_readable_by_all(old)) => {
            new.set_permissions(old.permissions())
        }
        _ if is_private => system::restrict_to_owner(new),
        _ => Ok(()),
    }
}

/// Opens a log of private data for appending, and makes sure that it is not readable by everyone.
pub fn append_privately(path: &Path) -> io::Result<File> {
    let old = fs::metadata(path).ok();
    let file = File::options().create(true).append(true).open(path)?;
    if old.is_none_or(|old| old.is_file() && is_readable_by_all(&old)) {
        system::restrict_to_owner(&file)?;
    }
    Ok(file)
}

#[cfg(unix)]
mod system {
    use std::fs::{File, Metadata, Permissions};
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    pub fn is_closed(folder: &Metadata) -> bool {
        folder.mode() & 0o001 == 0
    }

    pub fn restrict_to_owner(file: &File) -> std::io::Result<()> {
        file.set_permissions(Permissions::from_mode(0o600))
    }

    /// Without this, running Ares as root would make root the owner of a service's file. Users
    /// other than root can only preserve the group.
    pub fn try_to_keep_owner(new: &File, old: &Metadata) {
        _ = fchown(new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(new, None, Some(old.gid())));
    }
}

/// On other systems, a file inherits its access rights from its folder.
#[cfg(not(unix))]
mod system {
    use std::fs::{File, Metadata};

    pub fn is_closed(_: &Metadata) -> bool {
        false
    }

    pub fn restrict_to_owner(_: &File) -> std::io::Result<()> {
        Ok(())
    }

    pub fn try_to_keep_owner(_: &File, _: &Metadata) {}
}
