//! Chooses the report of `ares inspect` by the kind of file: `model` describes a model, and
//! `inspect` describes any table.

use serde_json::Value;

use super::{inspect, model};
use crate::fronts::report::Document;
use crate::studies::inspection::{Content, Inspection};

pub fn document(inspection: &Inspection) -> (Document, Value) {
    let (table, content) = match inspection {
        Inspection::Model(inspected, file, version) => {
            return model::document(inspected, file, *version);
        }
        Inspection::Table(table, content) => (table, content),
    };
    let facts = match content {
        Content::Trace(loaded) => inspect::trace(table, loaded),
        Content::Quotas(quotas) => inspect::quotas(table, &quotas.0),
        Content::Jobs(jobs) => inspect::jobs(table, jobs),
        Content::Other(_) => inspect::plain(table),
    };
    facts.conclude(content.read())
}
