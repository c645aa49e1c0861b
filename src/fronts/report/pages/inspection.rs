//! What was understood of a file, whatever its kind.

use serde_json::Value;

use super::{inspect, model};
use crate::fronts::report::Document;
use crate::studies::inspection::{Content, Inspection};

pub fn document(inspection: &Inspection) -> (Document, Value) {
    let (table, content) = match inspection {
        Inspection::Model(own, file, version) => return model::document(own, file, *version),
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
