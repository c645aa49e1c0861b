//! Sizes past which input is refused. `docs/inputs.md` lists them for users.

const YEAR_MILLIS: i64 = 365 * 24 * 3600 * 1000;

pub const LINE_BYTES: usize = 4 << 20;
/// One line to `ares serve`.
pub const MESSAGE_BYTES: usize = 1 << 20;
pub const COLUMNS: usize = 4096;
/// Text is streamed, so this only has to stop endless input.
pub const TEXT_BYTES: u64 = 16 << 30;
/// How much larger than its file decompressed text may be, once it is past `ALWAYS_ALLOWED_BYTES`.
pub const COMPRESSION_RATIO: u64 = 250;
pub const ALWAYS_ALLOWED_BYTES: u64 = 64 << 20;
/// Formats that are held in memory whole: xlsx, JSON, Parquet and Arrow.
pub const IN_MEMORY_BYTES: u64 = 2 << 30;
/// Scenario, rule, configuration and journal files.
pub const SETTINGS_BYTES: u64 = 16 << 20;
pub const MODEL_BYTES: u64 = 2 << 30;
pub const ONNX_BYTES: u64 = 1 << 30;
pub const ROWS: usize = 100_000_000;
pub const TOKENS: u32 = 2_000_000_000;
/// Levels of an AU, share or queue tree.
pub const HIERARCHY_DEPTH: usize = 64;
pub const TIME_SPAN: i64 = 100 * YEAR_MILLIS;
pub const RUN_TIME: i64 = 10 * YEAR_MILLIS;
pub const TREES: usize = 100_000;
/// A node names its column in one byte, and one value marks a leaf.
pub const MODEL_COLUMNS: usize = 255;
pub const FORMULA_BYTES: usize = 2000;
pub const SLOTS: usize = 1_000_000;
pub const NODES: u64 = 100_000;
pub const PARTITIONS: usize = 1000;
/// Host names in all the lists of one file together.
pub const LISTED_HOSTS: u64 = 20_000_000;
pub const SAMPLED_WINDOWS: usize = 1000;
pub const SWEEP_CELLS: usize = 100_000;
/// The largest site factor or nice value that Slurm takes.
pub const SLURM_FACTOR: u32 = 2_147_483_645;
/// A trace that spans more is read, with a doubt about its unit.
pub const LIKELY_SPAN: i64 = TIME_SPAN / 4;
