//! Writes the cluster file for a cluster of pools. A comment above each section explains where its
//! values come from.

use std::fmt::Write;

use serde_json::{Value, json};

use super::FORMAT_VERSION;
use crate::core::error::printable;
use crate::core::spec::{ClusterSpec, PartitionSpec, Priority};

/// The comments to write. `pools` and `limits` have one comment for each pool and each limit.
#[derive(Default)]
pub struct Remarks {
    pub head: Vec<String>,
    pub pools: Vec<String>,
    pub partitions: String,
    pub limits: Vec<String>,
    pub admission: String,
    pub priority: String,
    pub outages: String,
}

/// These keys are written even if they have their defaults, so that a reader sees what can be set.
const ALWAYS_SHOWN: [&str; 3] = ["weight-age", "weight-fairshare", "weight-size"];
const LIMIT_EXAMPLE: &str = "# [[limits]]\n# per = \"user\"\n# resource = \"jobs\"\n# most = 8\n";

pub fn text(cluster: &ClusterSpec, remarks: &Remarks) -> String {
    let mut file = Text::default();
    for paragraph in &remarks.head {
        file.comment(paragraph);
    }
    let utc = cluster.has_dates().then_some(cluster.utc);
    let top_level = json!({
    "version": FORMAT_VERSION,
        "name": cluster.name,
        "tokens": cluster.tokens,
        "utc": utc
    });
    file.keys(top_level, Value::Null);
    if cluster.known_until.is_some() {
        file.0.push('\n');
        file.comment(
            "The log ended here. If a later log shows that a pool has grown since, or that the \
             cluster stopped, a replay follows that log. Remove this line to use nothing but \
             this file.",
        );
        file.keys(json!({"known-until": cluster.known_until}), Value::Null);
    }
    for (pool, remark) in cluster.pools.iter().zip(&remarks.pools) {
        file.table(remark, "[[pools]]", json!(pool), Value::Null);
    }
    let mut remark = remarks.partitions.as_str();
    for partition in &cluster.partitions {
        file.table(
            std::mem::take(&mut remark),
            "[[partitions]]",
            json!(partition),
            json!(PartitionSpec::default()),
        );
    }
    for (limit, remark) in cluster.limits.iter().zip(&remarks.limits) {
        file.table(remark, "[[limits]]", json!(limit), Value::Null);
    }
    if cluster.limits.is_empty() {
        file.0.push('\n');
        file.comment(
            "The record shows no limit on users, accounts or partitions. One would look like this:",
        );
        file.0.push_str(LIMIT_EXAMPLE);
    }
    file.table(
        &remarks.admission,
        "[scheduling]",
        json!({"admission": cluster.scheduling.admission}),
        Value::Null,
    );
    file.table(
        &remarks.priority,
        "[priority]",
        json!(cluster.priority),
        json!(Priority::default()),
    );
    let mut remark = remarks.outages.as_str();
    for outage in &cluster.outages {
        file.table(
            std::mem::take(&mut remark),
            "[[outages]]",
            json!(outage),
            json!({"nodes": "ALL"}),
        );
    }
    file.0
}

#[derive(Default)]
struct Text(String);

impl Text {
    fn comment(&mut self, text: &str) {
        for line in textwrap::wrap(&printable(text), 98)
            .iter()
            .filter(|line| !line.is_empty())
        {
            _ = writeln!(self.0, "# {line}");
        }
    }

    fn table(&mut self, remark: &str, header: &str, values: Value, defaults: Value) {
        self.0.push('\n');
        self.comment(remark);
        _ = writeln!(self.0, "{header}");
        self.keys(values, defaults);
    }

    /// Writes one line for each key, and leaves out keys that are empty or have their default
    /// value.
    fn keys(&mut self, values: Value, defaults: Value) {
        for (key, value) in values.as_object().into_iter().flatten() {
            let is_empty = [Value::Null, json!(""), json!([])].contains(value);
            let is_default =
                defaults.get(key) == Some(value) && !ALWAYS_SHOWN.contains(&key.as_str());
            match toml::Value::try_from(value)
                .ok()
                .filter(|_| !is_empty && !is_default)
            {
                Some(toml::Value::Array(items)) => {
                    let lines =
                        String::from_iter(items.iter().map(|item| format!("    {item},\n")));
                    _ = writeln!(self.0, "{key} = [\n{lines}]");
                }
                Some(value) => _ = writeln!(self.0, "{key} = {value}"),
                None => {}
            }
        }
    }
}
