//! Renders a `Document` as plain text for the terminal. Charts are left out.

use std::path::Path;

use super::numbers::enumerated;
use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Width};

use super::document::{Block, Place};
use super::{Cell, Document, Table};
use crate::core::error::printable;

const WIDTH: usize = 100;

/// Renders the summary, and also the details if `has_details` is true. `written` names the files
/// that the command has written.
pub fn render(document: &Document, has_details: bool, written: &[String]) -> String {
    let verdict = document
        .verdict
        .iter()
        .map(|sentence| wrapped(sentence, "", "") + "\n");
    let verdict = (!document.verdict.is_empty()).then(|| verdict.collect());
    let shown = if has_details {
        Place::Details
    } else {
        Place::Summary
    };
    let blocks = document
        .blocks
        .iter()
        .filter(|(block, place)| *place <= shown && !matches!(block, Block::Chart(_)));
    let blocks = blocks.map(|(block, _)| match block {
        Block::Heading(text) => format!("{}:", printable(text)).replace("?:", "?"),
        Block::Text(text) => wrapped(text, "", "") + "\n",
        Block::Code(text) => text
            .lines()
            .map(|line| format!("    {}\n", printable(line)))
            .collect(),
        Block::List(items) => items
            .iter()
            .map(|item| wrapped(item, "- ", "  ") + "\n")
            .collect(),
        Block::Table(table) => tabulated(table) + "\n",
        Block::Chart(_) => String::new(),
    });
    let synthetic = document.is_synthetic.then(|| {
        "The data is synthetic, so this says nothing about any real cluster.\n".to_owned()
    });
    let files = files_written(written);
    let more = (document.has_details() && !has_details).then_some("--details prints the rest.");
    let next = [
        document.next.as_ref().map(|next| format!("Next: {next}")),
        more.map(String::from),
    ];
    let next = Some(next.into_iter().flatten().collect::<Vec<_>>().join(" "))
        .filter(|next| !next.is_empty());
    let ending: String = synthetic
        .into_iter()
        .chain(files)
        .chain(next.map(|next| wrapped(&next, "", "") + "\n"))
        .collect();
    verdict
        .into_iter()
        .chain(blocks)
        .chain((!ending.is_empty()).then_some(ending))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Lists the files that were written. Four or more files in one folder are named in one sentence.
fn files_written(paths: &[String]) -> Vec<String> {
    let beside = |path: &String, last: &String| {
        let name = Path::new(path)
            .strip_prefix(Path::new(last).parent()?)
            .ok()?;
        Some(name.display().to_string())
    };
    if let [others @ .., last] = paths
        && others.len() > 2
        && let Some(names) = others
            .iter()
            .map(|path| beside(path, last))
            .collect::<Option<Vec<_>>>()
    {
        return vec![
            format!("Wrote {},\n", printable(last)),
            wrapped(
                &format!("and in the same folder {}.", enumerated(&names)),
                "",
                "",
            ) + "\n",
        ];
    }
    paths
        .iter()
        .map(|path| format!("Wrote {}\n", printable(path)))
        .collect()
}

/// Wraps text at `WIDTH`. The first line begins with `first`, and later lines begin with `indent`.
fn wrapped(text: &str, first: &str, indent: &str) -> String {
    let (mut lines, mut line) = (String::new(), first.to_owned());
    for word in printable(text).split(' ') {
        if line.len() + word.len() > WIDTH && line.len() > indent.len() {
            lines.extend([line.trim_end(), "\n"]);
            line = indent.into();
        }
        line.extend([word, " "]);
    }
    lines + line.trim_end()
}

fn tabulated(table: &Table) -> String {
    let mut text = comfy_table::Table::new();
    text.load_style(NOTHING.header_separator(LineStyle::none().fill('-').junction(' ')))
        .set_content_arrangement(ContentArrangement::Disabled);
    if !table.headers.is_empty() {
        text.set_header(
            table
                .headers
                .iter()
                .map(|header| printable(header))
                .collect::<Vec<_>>(),
        );
    }
    let shown = |cell: &Cell| {
        printable(&if cell.remark.is_empty() {
            cell.text.clone()
        } else {
            format!("{} ({})", cell.text, cell.remark)
        })
    };
    text.add_rows(
        table
            .rows
            .iter()
            .map(|row| row.iter().map(shown).collect::<Vec<_>>()),
    );
    for (column, is_numeric) in text.column_iter_mut().zip(table.numeric_columns()) {
        column.set_cell_alignment(if is_numeric {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
        column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDTH as u16)));
    }
    text.trim_fmt()
}
