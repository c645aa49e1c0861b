//! Input that exceeds these limits is refused. `docs/inputs.md` lists them for users.

const YEAR_MILLIS: i64 = 365 * 24 * 3600 * 1000;

pub const LINE_BYTES: usize = 4 << 20;
/// The longest line that `ares serve` accepts.
pub const MESSAGE_BYTES: usize = 1 << 20;
pub const COLUMNS: usize = 4096;
/// Text files are streamed, so this limit only has to stop endless input.
pub const TEXT_BYTES: u64 = 16 << 30;
/// Decompressed text beyond `ALWAYS_ALLOWED_BYTES` may be at most this many times its file's size.
pub const COMPRESSION_RATIO: u64 = 250;
pub const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;
/// This limit is for the formats that are loaded whole: xlsx, JSON, Parquet and Arrow.
pub const IN_MEMORY_BYTES: u64 = 2 << 30;
/// This limit is for scenario, rule, configuration and journal files.
pub const SETTINGS_BYTES: u64 = 16 << 20;
pub const MODEL_BYTES: u64 = 2 << 30;
pub const ONNX_BYTES: u64 = 1 << 30;
pub const ROWS: usize = 100_000_000;
pub const TOKENS: u32 = 2_000_000_000;
/// The most levels in an AU tree, a share tree or a queue tree.
pub const HIERARCHY_DEPTH: usize = 64;
pub const TIME_SPAN: i64 = 100 * YEAR_MILLIS;
pub const RUN_TIME: i64 = 10 * YEAR_MILLIS;
pub const TREES: usize = 100_000;
/// A tree node stores its column in one byte, and one value of that byte marks a leaf.
pub const MODEL_COLUMNS: usize = 255;
pub const FORMULA_BYTES: usize = 2000;
pub const SLOTS: usize = 1_000_000;
pub const NODES: u64 = 100_000;
pub const PARTITIONS: usize = 1000;
/// The most host names in all the lists of one file together.
pub const LISTED_HOSTS: u64 = 20_000_000;
pub const SAMPLED_WINDOWS: usize = 1000;
pub const SWEEP_CELLS: usize = 100_000;
/// The largest site factor or nice value that Slurm accepts.
pub const SLURM_FACTOR: u32 = 2_147_483_645;
/// A trace that spans a longer time is still read, but with a warning about its time unit.
pub const LIKELY_SPAN: i64 = TIME_SPAN / 4;
