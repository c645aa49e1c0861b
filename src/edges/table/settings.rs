//! Defines the settings for reading a table, and those that describe the cluster of a trace. The
//! command line, settings files, the Rust API and Python all fill these types.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Field;
use super::cell::date::DateOrder;
use super::cell::number::Decimal;
use crate::core::error::quoted;
use crate::core::facts::FactUse;
use crate::core::keyword::{keywords, serde_as_text};
use crate::core::workload::TokenKind;

/// How to read any table. `docs/inputs.md` describes each setting.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct TableSettings {
    /// Fields, each with the header or the `#N` of its column.
    pub column: Vec<Pair>,
    pub header: Option<String>,
    /// Time fields, each with the unit of its bare numbers.
    pub unit: Vec<Pair>,
    /// Fields or headers, each with the values to keep.
    #[serde(rename = "where")]
    pub filters: Vec<Pair>,
    pub format: Option<Format>,
    pub delimiter: Option<String>,
    pub decimal: Option<Decimal>,
    pub date_order: Option<DateOrder>,
    pub timezone: Option<String>,
    pub encoding: Option<String>,
    pub sheet: Option<String>,
    pub skip_bad_rows: bool,
    /// Set by [`Self::for_companion`].
    #[serde(skip)]
    pub(crate) is_companion: bool,
}

impl TableSettings {
    /// Returns the subset of settings that also applies to a second input file of the same command,
    /// such as the quotas. That file has different columns.
    pub fn for_companion(&self) -> Self {
        Self {
            decimal: self.decimal,
            date_order: self.date_order,
            encoding: self.encoding.clone(),
            is_companion: true,
            ..Self::default()
        }
    }

    /// The filters on the partition and the QOS. They are spelled in one standard way, so that
    /// filters which keep the same jobs are equal.
    pub fn partition_and_qos_filters(&self) -> Vec<String> {
        let on_field = |field: Field| {
            let is_on_field = |filter: &&Pair| filter.name.parse().ok() == Some(field);
            let filters = self.filters.iter().filter(is_on_field);
            let values = filters.flat_map(|filter| filter.value.split(','));
            let values = BTreeSet::from_iter(values.map(|value| value.trim().to_lowercase()));
            let values = Vec::from_iter(values);
            (!values.is_empty()).then(|| format!("{}={}", field.name(), values.join(",")))
        };
        Vec::from_iter(
            [Field::Partition, Field::Qos]
                .into_iter()
                .filter_map(on_field),
        )
    }

    /// Chooses the advice for an error message: `option` if options apply to this file, and
    /// otherwise `edit`, which suggests changing the file.
    pub fn remedy(&self, option: impl Into<String>, edit: impl Into<String>) -> String {
        if self.is_companion {
            edit.into()
        } else {
            option.into()
        }
    }
}

/// The cluster that a trace is replayed on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ClusterSettings {
    /// A cluster file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<PathBuf>,
    /// The AU tree.
    pub quotas: Option<PathBuf>,
    pub capacity: Option<u64>,
    pub tokens: Option<TokenKind>,
    /// Lists of the form `high=0,normal=2`, which give X to a QOS, queue or partition.
    #[serde(alias = "x-map")]
    pub importance: Vec<String>,
    /// Lists of the form `gpu=160,cpu=4000`, or `peak`, which make each partition a pool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// Which facts of the record to use. No option sets this; each command uses as many as it
    /// supports.
    #[serde(skip)]
    pub facts: FactUse,
}

impl ClusterSettings {
    pub fn asks_for_pool(&self) -> bool {
        self.capacity.is_some() || self.tokens.is_some() || !self.pools.is_empty()
    }
}

keywords! {
    pub enum Format {
        /// Any table with a header: delimited text, a workbook, JSON, Parquet or Arrow
        Table = "table" | "csv" | "tsv" | "ares" | "xlsx" | "parquet" | "json",
        /// The Standard Workload Format
        Swf = "swf",
        /// The output of Slurm's sacct
        Sacct = "sacct" | "slurm",
        /// An export of the job table in Slurm's database
        SlurmDatabase = "slurm-database",
        /// The accounting log of PBS Pro or Torque
        Pbs = "pbs" | "torque",
        /// LSF's lsb.acct
        Lsf = "lsf",
        /// Grid Engine's accounting file
        GridEngine = "grid-engine" | "sge" | "uge",
        /// A workload of Batsim
        Batsim = "batsim",
    }
}

impl Format {
    /// The log formats with one record per line, in which only some records are jobs.
    pub const LOGS: [Self; 3] = [Self::Pbs, Self::Lsf, Self::GridEngine];

    pub fn is_slurms(self) -> bool {
        matches!(self, Self::Sacct | Self::SlurmDatabase)
    }

    /// Whether a scheduler writes this format, so that rows with the same id describe the same job.
    pub fn is_accounting(self) -> bool {
        self.is_slurms() || Self::LOGS.contains(&self)
    }
}

/// A setting of the form `NAME=VALUE`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pair {
    pub name: String,
    pub value: String,
}

impl Pair {
    pub fn new(name: &str, value: impl fmt::Display) -> Self {
        Self {
            name: name.trim().into(),
            value: value.to_string().trim().into(),
        }
    }
}

impl FromStr for Pair {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let pair = text
            .split_once('=')
            .map(|(name, value)| Self::new(name, value));
        pair.ok_or_else(|| format!("expected NAME=VALUE, found {}", quoted(text)))
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

serde_as_text!(Pair);
