//! Renders a `Document` as one self-contained HTML page, which has no scripts and fetches nothing.
//! The templates are the `.html` files in this folder.

use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;
use serde_json::{Value, json};

use super::Document;
use super::chart::{Size, draw};
use super::document::{Block, Place};
use crate::core::error::{Error, Result, steers_layout};
use crate::core::model::Fingerprint;

/// The information that a reader needs to repeat a run. It is shown at the end of the page.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Recipe {
    pub command: String,
    pub seed: u64,
    pub inputs: Vec<Fingerprint>,
    /// For each input file, a sentence that says how many rows were used and skipped.
    pub reads: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn render(document: &Document, recipe: &Recipe) -> Result<String> {
    fill(include_str!("page.html"), document, recipe)
}

/// Renders only the verdict and the summary, for embedding in another page such as a notebook.
#[cfg(feature = "python")]
pub fn summary(document: &Document) -> Result<String> {
    fill(include_str!("summary.html"), document, &Recipe::default())
}

fn fill(template: &str, document: &Document, recipe: &Recipe) -> Result<String> {
    let shown = |block: &Block| -> Result<Value> {
        Ok(match block {
            Block::Heading(text) => json!({"kind": "heading", "text": text}),
            Block::Text(text) => json!({"kind": "text", "text": text}),
            Block::Code(text) => json!({"kind": "code", "text": text}),
            Block::List(items) => json!({"kind": "list", "entries": items}),
            Block::Table(table) => {
                json!({"kind": "table", "headers": table.headers, "rows": table.rows, "figures": table.numeric_columns(), "remarks": table.remarks()})
            }
            // Text in an SVG shrinks with the picture, so narrow screens get a separate drawing.
            Block::Chart(chart) => json!({
                "kind": "chart", "id": chart.id, "title": chart.title, "caption": chart.caption,
                "wide": draw(chart, Size::Wide)?, "narrow": draw(chart, Size::Narrow)?,
            }),
        })
    };
    // Each heading in the details starts a collapsed section.
    let (mut summary, mut folded) = (Vec::new(), Vec::<(&str, Vec<Value>)>::new());
    let mut front = Vec::new();
    for (block, place) in &document.blocks {
        match (block, folded.last_mut()) {
            _ if *place == Place::Front => front.push(shown(block)?),
            _ if *place == Place::Summary => summary.push(shown(block)?),
            (Block::Heading(title), _) => folded.push((title, Vec::new())),
            (_, Some((_, part))) => part.push(shown(block)?),
            (_, None) => folded.push(("Details", vec![shown(block)?])),
        }
    }
    folded.retain(|(_, part)| !part.is_empty());
    // If the summary begins with a table and a chart, wide screens show them side by side, so that
    // both are visible without scrolling.
    let has_lead = !folded.is_empty()
        && summary
            .iter()
            .take(2)
            .map(|block| &block["kind"])
            .eq(["table", "chart"].iter());
    let lead: Vec<Value> = summary.drain(..if has_lead { 2 } else { 0 }).collect();
    let context = json!({
        "title": document.title, "is_synthetic": document.is_synthetic, "verdict": document.verdict, "next": document.next,
        "front": front, "lead": lead, "summary": summary, "folded": folded,
        "recipe": recipe, "version": env!("CARGO_PKG_VERSION"),
    });
    // The `.html` extension in a template's name makes minijinja escape every value.
    let mut templates = Environment::new();
    let page = (templates.add_template("blocks.html", include_str!("blocks.html")))
        .and_then(|()| templates.render_named_str("page.html", template, Serde(context)));
    page.map(|page| page.replace(steers_layout, " "))
        .map_err(|error| Error::Unsuitable(format!("the report could not be made: {error}")))
}
