//! A document as plain text.

use comfy_table::presets::NOTHING;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, LineStyle, Width};

use super::document::Block;
use super::{Cell, Document, Table};
use crate::core::error::printable;

const WIDTH: usize = 100;

pub fn render(document: &Document) -> String {
    let verdict = (!document.verdict.is_empty()).then(|| wrapped(&document.verdict.join(" "), "", "") + "\n");
    let blocks = document.blocks.iter().filter(|(_, is_shown)| *is_shown).map(|(block, _)| match block {
        Block::Heading(text) => format!("{}:", printable(text)).replace("?:", "?"),
        Block::Text(text) => wrapped(text, "", "") + "\n",
        Block::Code(text) => text.lines().map(|line| format!("    {}\n", printable(line))).collect(),
        Block::List(items) => items.iter().map(|item| wrapped(item, "- ", "  ") + "\n").collect(),
        Block::Table(table) => tabulated(table) + "\n",
        Block::Chart(_) => String::new(),
    });
    verdict.into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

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
        text.set_header(table.headers.iter().map(|header| printable(header)).collect::<Vec<_>>());
    }
    let shown = |cell: &Cell| {
        printable(&if cell.remark.is_empty() { cell.text.clone() } else { format!("{} ({})", cell.text, cell.remark) })
    };
    text.add_rows(table.rows.iter().map(|row| row.iter().map(shown).collect::<Vec<_>>()));
    for (column, is_figure) in text.column_iter_mut().zip(table.figures()) {
        column.set_cell_alignment(if is_figure { CellAlignment::Right } else { CellAlignment::Left });
        column.set_constraint(ColumnConstraint::UpperBoundary(Width::Fixed(WIDTH as u16)));
    }
    text.trim_fmt()
}
