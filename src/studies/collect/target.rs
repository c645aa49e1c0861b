//! The folder that `collect` writes a site into, and the checks that keep it from replacing other
//! files.

use std::path::Path;

use super::conf;
use crate::core::error::{Error, Result};
use crate::edges::output::protection::has_content;
use crate::edges::output::{Audience, Destination};
use crate::edges::slurm::conf::Parsed;
use crate::edges::slurm::folder;
use crate::edges::table::Source;

/// A folder that is safe to write into: it holds either none of a site's files, or a site that was
/// collected earlier.
pub struct SiteFolder<'p>(pub &'p Path);

impl<'p> SiteFolder<'p> {
    /// Refuses a folder in which a file that `collect` did not write would be replaced.
    pub fn check(path: &'p Path) -> Result<Self> {
        let was_collected = [folder::SINCE, folder::JOBS]
            .iter()
            .all(|name| path.join(name).is_file());
        // A compressed file would not be replaced, so it would keep the real names from an earlier
        // collection.
        let mut compressed = folder::ALL.into_iter().flat_map(|name| {
            ["gz", "zst"].map(|extension| path.join(format!("{name}.{extension}")))
        });
        if let Some(file) = compressed.find(|file| file.exists()) {
            return Err(Error::in_file(
                file.display(),
                "this file would stay beside the new ones, so nothing was written; name a new \
                 folder",
            ));
        }
        let is_foreign = |name: &&str| {
            let file = path.join(name);
            has_content(&file) && !(was_collected && (*name != folder::CONF || is_stripped(&file)))
        };
        match folder::ALL.into_iter().find(is_foreign) {
            None => Ok(Self(path)),
            Some(name) => Err(Error::in_file(
                path.join(name).display(),
                "this file is not from `ares collect`, and would be replaced, so nothing was \
                 written; name a new folder",
            )),
        }
    }

    /// Slurm may hide jobs from other users, so only the owner may read the collected files.
    pub fn destination(&self, file: &str) -> Destination {
        Destination::unchecked(self.0.join(file))
            .with_folders()
            .readable_by(Audience::Owner)
            .replacing_own_configuration()
    }
}

/// Whether the file is exactly what `collect` would write for it. Such a file has no comments or
/// other settings that replacing it would lose.
fn is_stripped(file: &Path) -> bool {
    let compare =
        |source: Source| Ok(conf::stripped(&Parsed::of(&source)?).text() == source.text()?);
    !file.is_symlink() && Source::open(file).and_then(compare).unwrap_or(false)
}
