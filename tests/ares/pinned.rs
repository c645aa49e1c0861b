//! What release 0.1.0 gave on the synthetic samples, which every later release must still give.
//!
//! `tests/fixtures/pinned-0.1.0.jsonl` has a call and its output on each line. To pin a new call, add a line with
//! an output of `null`, and run this test with `ARES_PIN_WITH` set to the path of the release's binary.

use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Folder, succeeded};

const PINS: &str = "tests/fixtures/pinned-0.1.0.jsonl";

/// The JSON of a call, or the row count and a checksum for each column of its CSV.
fn observed(output: &str) -> Value {
    if output.starts_with('{') {
        return serde_json::from_str(output).unwrap();
    }
    let mut reader = csv::Reader::from_reader(output.as_bytes());
    let (headers, rows) = (
        reader.headers().unwrap().clone(),
        reader.records().map(Result::unwrap).collect::<Vec<_>>(),
    );
    let checksum = |column: usize| {
        let digest = rows.iter().fold(Sha256::new(), |digest, row| {
            digest.chain_update(&row[column]).chain_update("\n")
        });
        format!(
            "{} {:08x}",
            &headers[column],
            u32::from_be_bytes(*digest.finalize().first_chunk().unwrap())
        )
    };
    json!({"rows": rows.len(), "columns": (0..headers.len()).map(|column| (column.to_string(), checksum(column))).collect::<Value>()})
}

/// Where `found` first departs from `pinned`. It may have more keys, and its sentences may be worded anew.
fn difference(found: &Value, pinned: &Value) -> Option<String> {
    const FREE: [&str; 4] = ["warnings", "outside_training_range", "text", "message"];
    match (found, pinned) {
        (Value::Object(found), Value::Object(pinned)) => {
            pinned
                .iter()
                .find_map(|(key, pinned)| match found.get(key) {
                    None => Some(format!("/{key} is gone")),
                    Some(_) if FREE.contains(&key.as_str()) => None,
                    Some(found) => difference(found, pinned).map(|place| format!("/{key}{place}")),
                })
        }
        (Value::Array(found), Value::Array(pinned)) if found.len() == pinned.len() => {
            (0..found.len()).find_map(|at| {
                difference(&found[at], &pinned[at]).map(|place| format!("/{at}{place}"))
            })
        }
        _ => (found != pinned).then(|| {
            format!(
                " is {:.200}, not {:.200}",
                found.to_string(),
                pinned.to_string()
            )
        }),
    }
}

fn keys_of(json: &Value) -> Value {
    match json {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key, keys_of(value)))
            .collect(),
        Value::Array(items) => items
            .first()
            .filter(|item| item.is_object())
            .map_or(Value::Null, keys_of),
        _ => Value::Null,
    }
}

#[test]
fn every_pinned_call_gives_what_the_release_gave() {
    let folder = Folder::with_samples();
    for name in [
        "forest-v1.ares",
        "tuned-v1.ares",
        "sweep-v1.toml",
        "scenario-v1.toml",
        "label-rules-v1.toml",
        "shares.txt",
    ] {
        folder.write(
            name,
            std::fs::read(format!("tests/fixtures/{name}")).unwrap(),
        );
    }
    // The samples follow the default rules for labels, which are not those of the release.
    for (sample, name) in [
        ("data/labelled.csv", "labelled-0.1.0.csv"),
        ("data/snapshot.csv", "snapshot-0.1.0.csv"),
        ("models/sample.ares", "sample-v1.ares"),
    ] {
        folder.write(
            sample,
            std::fs::read(format!("tests/fixtures/{name}")).unwrap(),
        );
    }
    let lines = std::fs::read_to_string(PINS).unwrap();
    let mut pins: Vec<(String, Value)> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    if let Some(release) = std::env::var_os("ARES_PIN_WITH") {
        for (call, pinned) in pins.iter_mut().filter(|(_, pinned)| pinned.is_null()) {
            let output = Command::new(&release)
                .args(shlex::split(call).unwrap())
                .current_dir(folder.path(""))
                .output();
            *pinned = observed(&succeeded(output.unwrap()));
        }
        std::fs::write(
            PINS,
            pins.iter()
                .map(|pin| format!("{}\n", json!(pin)))
                .collect::<String>(),
        )
        .unwrap();
    }
    let changed = pins.iter().filter_map(|(call, pinned)| {
        let found = observed(&folder.run(call));
        // A later release may learn a better model.
        let [found, pinned] = [&found, pinned].map(|json| {
            if call.starts_with("tune") {
                keys_of(json)
            } else {
                json.clone()
            }
        });
        difference(&found, &pinned).map(|place| format!("ares {call}: {place}"))
    });
    let changed: Vec<String> = changed.collect();
    assert!(changed.is_empty(), "{}", changed.join("\n"));
}
