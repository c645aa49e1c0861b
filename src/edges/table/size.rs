//! Limits the size of a file's content, so that a small compressed file cannot unpack to an
//! unbounded amount of data.

use crate::core::error::Error;
use crate::core::limits;

/// How many bytes a compressed file of `size` bytes may unpack to.
pub fn unpacked_limit(size: u64) -> u64 {
    size.saturating_mul(limits::COMPRESSION_RATIO)
        .clamp(limits::ALWAYS_ALLOWED_BYTES, limits::TEXT_BYTES)
}

pub fn too_large(name: &str, limit: u64) -> Error {
    Error::in_file(
        name,
        format!(
            "its content is larger than the limit of {} MiB for this kind of file",
            limit >> 20
        ),
    )
}
