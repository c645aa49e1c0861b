//! Reads and writes model files, and reads rule files as models. A model file has a header and a
//! compressed payload, each with a checksum. `docs/models.md` describes the layout.

use std::io::{Read, Write};

use serde::{Deserialize, Serialize};

use crate::core::error::{Error, Result};
use crate::core::features::Schema;
use crate::core::learn::{Ensemble, ValidEnsembleParams};
use crate::core::limits;
use crate::core::model::{
    Aging, LinearScore, Link, Model, Provenance, Rule, RuleFile, Scorer, Steering, Trees,
};
use crate::edges::table::{MODEL_MAGIC as MAGIC, Source};

/// The format version that is written. All earlier versions can still be read.
pub const FORMAT_VERSION: u32 = 3;
/// The header holds the magic bytes, the version, the payload's length, and a checksum of those
/// three.
const HEAD_BYTES: usize = 24;

/// The JSON part of the payload. The nodes of any trees follow it in binary form.
#[derive(Serialize, Deserialize)]
struct Description {
    scorer: StoredScorer,
    steering: Steering,
    provenance: Option<Provenance>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredScorer {
    Trees {
        schema: Schema,
        params: Option<ValidEnsembleParams>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        aging: Option<Aging>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        link: Option<Link>,
    },
    Rule(RuleFile),
    Linear(LinearScore),
}

/// Whether the file starts with a model's magic bytes. One wrong byte or a truncated start is
/// tolerated, so that a damaged model is reported as damaged.
pub fn is_model_file(source: &Source) -> Result<bool> {
    let head = source.head(MAGIC.len() as u64)?;
    let wrong = head
        .iter()
        .zip(MAGIC)
        .filter(|(found, expected)| found != expected)
        .count();
    Ok(head.len() >= 4 && wrong <= usize::from(head.len() == MAGIC.len()))
}

/// Whether this file should be passed to [`Model::read`]. That includes ONNX files, which it
/// rejects with a helpful message.
pub fn is_model_or_rule(source: &Source) -> Result<bool> {
    let name = source.name().to_lowercase();
    Ok([".ares", ".toml", ".onnx"]
        .iter()
        .any(|end| name.ends_with(end))
        || is_model_file(source)?)
}

/// Returns the format version that follows the magic bytes, or `None` for a rule file.
pub fn format_version(source: &Source) -> Result<Option<u32>> {
    let head = source.head(HEAD_BYTES as u64)?;
    let version = head.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk());
    Ok(version.map(|&bytes| u32::from_le_bytes(bytes)))
}

/// Rejects an output path whose extension suggests a format other than an Ares model.
pub fn check_model_name(path: &std::path::Path) -> Result<()> {
    crate::edges::output::Destination::check_extension(path, "an Ares model", &["ares"])
}

/// Reads a rule file.
pub fn read_rule(source: &Source) -> Result<Rule> {
    Rule::compile(source.toml()?).map_err(|problem| Error::in_file(source.name(), problem))
}

impl Model {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let scorer = match &self.scorer {
            Scorer::Trees(trees) => StoredScorer::Trees {
                schema: trees.schema.clone(),
                params: trees.params.clone(),
                aging: trees.aging,
                link: trees.link,
            },
            Scorer::Rule(rule) => StoredScorer::Rule(rule.file.clone()),
            Scorer::Linear(score) => StoredScorer::Linear(score.clone()),
        };
        let pack = || {
            let description = serde_json::to_vec(&Description {
                scorer,
                steering: self.steering.clone(),
                provenance: self.provenance.clone(),
            })?;
            let mut content =
                [&(description.len() as u64).to_le_bytes()[..], &description].concat();
            if let Scorer::Trees(trees) = &self.scorer {
                trees.ensemble.write_to(&mut content);
            }
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            encoder.write_all(&content)?;
            encoder.finish()
        };
        Ok(sealed(
            FORMAT_VERSION,
            &pack().map_err(|source| Error::io("write", "the model", source))?,
        ))
    }

    /// Reads a model file, or a rule file by its `.toml` extension.
    pub fn read(source: &Source) -> Result<Self> {
        if source.name().to_lowercase().ends_with(".toml") {
            return read_rule(source).map(Self::of_rule);
        }
        if source.name().to_lowercase().ends_with(".onnx") && !is_model_file(source)? {
            return Err(Error::in_file(
                source.name(),
                "this is an ONNX file; make a model of it with `ares import`, or if `ares export` \
                 wrote it, use the model that it came from",
            ));
        }
        let bytes = if is_model_file(source)? {
            source.bytes(limits::MODEL_BYTES)?
        } else {
            source.head(HEAD_BYTES as u64)?
        };
        Self::from_bytes(&bytes).map_err(|problem| Error::in_file(source.name(), problem))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        let payload = unsealed(bytes)?;
        Self::decode(payload).ok_or_else(|| {
            "the model's content is not valid, or past the size limit; train it again".into()
        })
    }

    fn decode(payload: &[u8]) -> Option<Self> {
        let mut content = Vec::new();
        let max_bytes = (payload.len() as u64)
            .saturating_mul(10_000)
            .clamp(limits::ALWAYS_ALLOWED_BYTES, limits::MODEL_BYTES);
        zstd::Decoder::with_buffer(payload)
            .ok()?
            .take(max_bytes)
            .read_to_end(&mut content)
            .ok()?;
        let (length, content) = content.split_first_chunk()?;
        let (description, trees) =
            content.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        let Description {
            scorer,
            steering,
            provenance,
        } = serde_json::from_slice(description).ok()?;
        let scorer = match scorer {
            StoredScorer::Trees {
                schema,
                params,
                aging,
                link,
            } => {
                let width = Some(schema.width())
                    .filter(|width| *width <= limits::MODEL_COLUMNS && schema.is_sound())?;
                Scorer::Trees(Box::new(Trees {
                    ensemble: Ensemble::read_from(trees, width)?,
                    schema,
                    params,
                    link,
                    aging,
                }))
            }
            StoredScorer::Rule(file) => Scorer::Rule(Box::new(Rule::compile(file).ok()?)),
            StoredScorer::Linear(score) => Scorer::Linear(score),
        };
        steering
            .plan
            .is_none_or(|plan| plan.is_sound())
            .then_some(Self {
                scorer,
                steering,
                provenance,
            })
    }
}

/// Wraps the payload in a header and a trailing checksum. The header has a separate checksum, so
/// that a damaged header is not mistaken for a later version or a truncated file.
pub fn sealed(version: u32, payload: &[u8]) -> Vec<u8> {
    let head = [
        &MAGIC[..],
        &version.to_le_bytes(),
        &(payload.len() as u64).to_le_bytes(),
    ]
    .concat();
    [
        &head[..],
        &crc32fast::hash(&head).to_le_bytes(),
        payload,
        &crc32fast::hash(payload).to_le_bytes(),
    ]
    .concat()
}

/// Checks the header and both checksums, and returns the payload.
pub fn unsealed(bytes: &[u8]) -> Result<&[u8], String> {
    const DAMAGED: &str =
        "the model file is damaged: its checksum does not match. Copy it again, or train it again";
    const SHORT: &str = "the model file is cut short (truncated). Copy it again, or train it again";
    if bytes
        .iter()
        .zip(MAGIC)
        .filter(|(found, expected)| found != expected)
        .count()
        > 1
    {
        return Err(
            "not an Ares model; expected a file from `ares train` or `ares tune`, or a rule in a \
             .toml file"
                .into(),
        );
    }
    let (head, rest) = bytes.split_first_chunk::<HEAD_BYTES>().ok_or(SHORT)?;
    let number = |range: std::ops::Range<usize>| {
        head[range]
            .iter()
            .rev()
            .fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    let version = number(8..12);
    let length = number(12..20);
    let is_header_intact = u64::from(crc32fast::hash(&head[..20])) == number(20..24);
    if version > u64::from(FORMAT_VERSION) {
        let caveat = if is_header_intact {
            ""
        } else {
            " (its checksum does not match, so it may be damaged instead)"
        };
        return Err(format!(
            "the model has format version {version}, and this ares reads up to {FORMAT_VERSION}; \
             install a newer ares{caveat}"
        ));
    }
    if !is_header_intact {
        return Err(DAMAGED.into());
    }
    let (payload, checksum) = rest
        .split_last_chunk()
        .filter(|(payload, _)| payload.len() as u64 >= length)
        .ok_or(SHORT)?;
    if crc32fast::hash(payload) == u32::from_le_bytes(*checksum) {
        Ok(payload)
    } else {
        Err(DAMAGED.into())
    }
}
