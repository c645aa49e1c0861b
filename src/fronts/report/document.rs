//! A `Document` describes a command's result as headings, sentences, tables and charts. The modules
//! in `pages` build documents, and `terminal` and `html` render them.

use serde::Serialize;

use super::chart::Chart;

/// Whether a change is good or bad. It decides the colour of a cell's remark in the HTML report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    #[default]
    Plain,
    Better,
    Worse,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Cell {
    pub text: String,
    /// A note such as "-14%, better". It is shown after the text, in the colour of `tone`.
    pub remark: String,
    pub tone: Tone,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Table {
    /// The headers are empty if the table is a list of names and values.
    pub headers: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new<H: Into<String>>(headers: impl IntoIterator<Item = H>) -> Self {
        Self {
            headers: headers.into_iter().map(Into::into).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row<C: Into<Cell>>(&mut self, cells: impl IntoIterator<Item = C>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// Adds a row to a list of names and values.
    pub fn fact(&mut self, name: &str, value: impl ToString) {
        self.row([name.to_owned(), value.to_string()]);
    }

    pub fn with_rows<C: Into<Cell>, R: IntoIterator<Item = C>>(
        mut self,
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        rows.into_iter().for_each(|cells| self.row(cells));
        self
    }

    /// Returns, for each column, whether any of its cells has a remark. The other cells of such a
    /// column leave room for a remark, so that the numbers line up.
    pub fn remarks(&self) -> Vec<bool> {
        (0..self.headers.len())
            .map(|column| {
                self.rows
                    .iter()
                    .filter_map(|row| row.get(column))
                    .any(|cell| !cell.remark.is_empty())
            })
            .collect()
    }

    /// Returns, for each column, whether it holds numbers, which are aligned on the right.
    pub fn numeric_columns(&self) -> Vec<bool> {
        let looks_numeric = |cell: &Cell| {
            let first = cell.text.chars().next();
            cell.text.len() < 24
                && first.is_none_or(|first| first.is_ascii_digit() || "+-".contains(first))
        };
        let is_numeric = |column: usize| {
            let mut cells = self.rows.iter().filter_map(|row| row.get(column));
            !self.headers.is_empty() && column > 0 && cells.all(looks_numeric)
        };
        let longest_row = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = longest_row.max(self.headers.len());
        (0..width).map(is_numeric).collect()
    }
}

#[derive(Debug, Clone)]
pub enum Block {
    Heading(String),
    Text(String),
    List(Vec<String>),
    Code(String),
    Table(Table),
    Chart(Box<Chart>),
}

/// Where a block is shown. "The page" is the HTML report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    #[default]
    Summary,
    /// The block is collapsed on the page, and the terminal shows it only with `--details`.
    Details,
    /// The block is collapsed on the page, and the terminal never shows it.
    Page,
    /// The block is on the page's first screen and first printed sheet, and the terminal never
    /// shows it.
    Front,
}

#[derive(Debug, Clone, Default)]
pub struct Document {
    pub title: String,
    pub is_synthetic: bool,
    /// The answer in a few sentences, which are shown before the blocks.
    pub verdict: Vec<String>,
    pub blocks: Vec<(Block, Place)>,
    /// The suggested next step, as a sentence that follows "Next:".
    pub next: Option<String>,
    /// Whether an HTML report will be written. If not, charts and other blocks that only the report
    /// shows are not computed.
    pub has_page: bool,
    /// The place of the blocks that are added next.
    place: Place,
}

impl Document {
    pub fn new(title: impl Into<String>, has_page: bool) -> Self {
        Self {
            title: title.into(),
            has_page,
            ..Self::default()
        }
    }

    fn add(&mut self, block: Block) {
        self.blocks.push((block, self.place));
    }

    /// Ends the summary. All blocks that are added later are details.
    pub fn fold(&mut self) {
        self.place = Place::Details;
    }

    #[cfg(feature = "python")]
    pub fn keep_summary(&mut self) {
        self.blocks.retain(|(_, place)| *place == Place::Summary);
    }

    pub fn has_details(&self) -> bool {
        self.blocks
            .iter()
            .any(|(_, place)| *place == Place::Details)
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.add(Block::Heading(text.into()));
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.add(Block::Text(text.into()));
    }

    pub fn code(&mut self, text: impl Into<String>) {
        self.add(Block::Code(text.into()));
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items: Vec<String> = items.into_iter().collect();
        if !items.is_empty() {
            self.add(Block::List(items));
        }
    }

    pub fn table(&mut self, table: Table) {
        if !table.rows.is_empty() {
            self.add(Block::Table(table));
        }
    }

    /// Adds a chart, unless it has nothing to show or there is no page for it.
    pub fn chart(&mut self, chart: impl FnOnce() -> Chart) {
        if let Some(chart) = self.has_page.then(chart).filter(Chart::has_data) {
            self.add(Block::Chart(Box::new(chart)));
        }
    }

    /// Adds blocks that only the page shows. `fill` is not called if there is no page.
    pub fn on_page<T>(&mut self, fill: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.only_on_page(Place::Page, fill)
    }

    /// Like `on_page`, but for the table and the few charts that open the page.
    pub fn on_front(&mut self, fill: impl FnOnce(&mut Self)) {
        self.only_on_page(Place::Front, fill);
    }

    fn only_on_page<T>(&mut self, place: Place, fill: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let before = std::mem::replace(&mut self.place, place);
        let result = self.has_page.then(|| fill(self));
        self.place = before;
        result
    }

    /// Adds another document to the details, under its title.
    pub fn append(&mut self, mut other: Self) {
        // A chart's id is the name of its SVG file, so ids must not repeat.
        for (block, _) in &mut other.blocks {
            if let Block::Chart(chart) = block
                && self.charts().any(|existing| existing.id == chart.id)
            {
                chart.id += "-2";
            }
        }
        self.fold();
        self.heading(other.title);
        self.text(other.verdict.join(" "));
        self.blocks.extend(
            other
                .blocks
                .into_iter()
                .map(|(block, place)| (block, place.max(Place::Details))),
        );
        self.is_synthetic |= other.is_synthetic;
    }

    pub fn charts(&self) -> impl Iterator<Item = &Chart> {
        self.blocks.iter().filter_map(|(block, _)| {
            if let Block::Chart(chart) = block {
                Some(&**chart)
            } else {
                None
            }
        })
    }
}
