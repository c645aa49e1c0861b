//! Selects the code that reads and writes Parquet and Arrow files. This is polars if the `parquet`
//! feature is enabled. Otherwise a host such as Python can supply a codec.

use std::fmt::Display;
use std::io;
use std::sync::OnceLock;

use super::{Grid, Source};
use crate::core::error::{Error, Result};
use crate::edges::value::Series;

type Columns = Vec<(String, Series)>;

#[derive(Clone, Copy)]
pub struct FrameCodec {
    pub read: fn(&Source) -> Result<Grid>,
    /// Writes Parquet if the flag is true, and Arrow otherwise.
    pub write: fn(Columns, bool) -> io::Result<Vec<u8>>,
}

/// The codec that a host has supplied. A built-in codec takes precedence.
pub static HOST_CODEC: OnceLock<FrameCodec> = OnceLock::new();

#[cfg(feature = "parquet")]
const BUILT_IN: Option<FrameCodec> = Some(FrameCodec {
    read: super::polars_codec::read,
    write: super::polars_codec::write,
});
#[cfg(not(feature = "parquet"))]
const BUILT_IN: Option<FrameCodec> = None;

impl FrameCodec {
    pub fn for_file(file: impl Display) -> Result<Self> {
        let advice = "this build has no Parquet or Arrow support; install with `cargo install \
                      --path . --features parquet`, or use CSV";
        BUILT_IN
            .or(HOST_CODEC.get().copied())
            .ok_or_else(|| Error::in_file(file, advice))
    }
}
