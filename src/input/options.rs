//! The options that settle how a file is read. The command line and scenario files share them.

use super::cell::date::DateOrder;
use super::cell::number::Decimal;
use crate::error::{Error, Result, quoted};

/// How to read any table.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct TableOptions {
    /// Read FIELD from the column HEADER, or from column number N with `#N` (repeatable)
    #[arg(long, value_name = "FIELD=HEADER")]
    pub column: Vec<String>,
    /// The column names of a file that has no header row
    #[arg(long, value_name = "A,B,...")]
    pub header: Option<String>,
    /// The unit of a time column that holds bare numbers: us, ms, s, m, h or d (repeatable)
    #[arg(long, value_name = "FIELD=UNIT")]
    pub unit: Vec<String>,
    /// Keep only the rows in which a field or a column has one of these values (repeatable)
    #[arg(long = "where", value_name = "FIELD=VALUE[,VALUE]")]
    pub filters: Vec<String>,
    /// The kind of file [default: detected from its content]
    #[arg(long, value_enum)]
    pub format: Option<Format>,
    /// The text between cells, or `tab` [default: detected]
    #[arg(long, value_name = "TEXT")]
    pub delimiter: Option<String>,
    /// The decimal mark, for a file in which `1,234` could mean two things
    #[arg(long, value_enum)]
    pub decimal: Option<Decimal>,
    /// Day or month first, for a file in which `01/02/2024` could mean two things
    #[arg(long, value_enum)]
    pub date_order: Option<DateOrder>,
    /// The zone of timestamps that state none, such as Europe/Berlin [default: taken as written]
    #[arg(long, value_name = "ZONE")]
    pub timezone: Option<String>,
    /// The text encoding, such as windows-1250 [default: detected]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// The sheet of a workbook [default: the first that has known headers]
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// Count rows that cannot be understood, and go on without them
    #[arg(long)]
    pub skip_bad_rows: bool,
}

impl TableOptions {
    /// The options that also hold for a second file of the same call, which has columns of its own.
    pub fn for_companion(&self) -> Self {
        Self { decimal: self.decimal, date_order: self.date_order, encoding: self.encoding.clone(), ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Any table with a header: delimited text, a workbook, JSON, Parquet or Arrow
    #[value(alias = "csv", alias = "tsv", alias = "ares", alias = "xlsx", alias = "parquet", alias = "json")]
    Table,
    /// The Standard Workload Format
    Swf,
    /// The output of Slurm's sacct
    #[value(alias = "slurm")]
    Sacct,
}

/// What one token is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TokenKind {
    #[value(alias = "cores")]
    Cpus,
    Nodes,
    Gpus,
}

/// Splits the value of an option of the form `NAME=VALUE`.
pub fn name_and_value<'a>(option: &str, text: &'a str) -> Result<(&'a str, &'a str)> {
    let pair = text.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    pair.ok_or_else(|| Error::Usage(format!("{option} expects NAME=VALUE, found {}", quoted(text))))
}
