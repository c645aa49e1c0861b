//! Describes charts as data: a `Chart` is a stack of panels, each with series of marks. `axis`
//! chooses ranges and ticks, and [`draw`] turns a chart into SVG.

mod axis;
mod draw;

pub use self::axis::{Axis, Scale};
pub use self::draw::{Size, draw};

pub type Colour = (u8, u8, u8);

/// The palette is based on Okabe and Ito's, whose colours colour-blind readers can tell apart. The
/// first colour is a grey, which the baseline gets.
const PALETTE: [Colour; 8] = [
    (90, 98, 110),
    (0, 114, 178),
    (230, 159, 0),
    (0, 158, 115),
    (204, 121, 167),
    (86, 180, 233),
    (213, 94, 0),
    (0, 0, 0),
];
pub const INK: Colour = (29, 37, 48);
pub const GREY: Colour = PALETTE[0];
pub const BLUE: Colour = PALETTE[1];

/// Returns the colour of the policy, or other series, at this position. It is the same in every
/// chart.
pub fn colour(position: usize) -> Colour {
    PALETTE[position % PALETTE.len()]
}

/// Mixes a colour with white. A `strength` of 1 leaves the colour unchanged.
pub fn tint((red, green, blue): Colour, strength: f64) -> Colour {
    let mix = |part: u8| (255.0 - (255.0 - f64::from(part)) * strength) as u8;
    (mix(red), mix(green), mix(blue))
}

#[derive(Debug, Clone)]
pub struct Chart {
    /// The id is also the name of the chart's SVG file.
    pub id: String,
    pub title: String,
    /// The caption says how to read the chart.
    pub caption: String,
    pub x: Axis,
    /// The panels are stacked from the top, and share the x axis.
    pub panels: Vec<Panel>,
}

#[derive(Debug, Clone)]
pub struct Panel {
    pub title: String,
    pub y: Axis,
    pub height: u32,
    pub series: Vec<Series>,
}

#[derive(Debug, Clone)]
pub struct Series {
    /// A series with an empty name is left out of the legend.
    pub name: String,
    pub colour: Colour,
    pub mark: Mark,
}

#[derive(Debug, Clone)]
pub enum Mark {
    Line(Vec<(f64, f64)>),
    Dashed(Vec<(f64, f64)>),
    Area(Vec<(f64, f64)>),
    Points(Vec<(f64, f64)>),
    /// Each box is given by two opposite corners.
    Boxes(Vec<[(f64, f64); 2]>),
    Labels(Vec<(f64, f64, String)>),
}

impl Series {
    pub fn new(name: impl Into<String>, colour: Colour, mark: Mark) -> Self {
        Self {
            name: name.into(),
            colour,
            mark,
        }
    }

    fn points(&self) -> Vec<(f64, f64)> {
        match &self.mark {
            Mark::Line(points)
            | Mark::Dashed(points)
            | Mark::Area(points)
            | Mark::Points(points) => points.clone(),
            Mark::Boxes(boxes) => boxes.concat(),
            Mark::Labels(labels) => labels.iter().map(|&(x, y, _)| (x, y)).collect(),
        }
    }
}

impl Chart {
    pub fn new(id: &str, title: impl Into<String>, caption: impl Into<String>, x: Axis) -> Self {
        Self {
            id: id.into(),
            title: title.into(),
            caption: caption.into(),
            x,
            panels: Vec::new(),
        }
    }

    pub fn panel(
        mut self,
        title: impl Into<String>,
        y: Axis,
        height: u32,
        series: Vec<Series>,
    ) -> Self {
        self.panels.push(Panel {
            title: title.into(),
            y,
            height,
            series,
        });
        self
    }

    /// Adds a panel of horizontal bars: for each of the `rows`, one bar from each series of values.
    pub fn bars(
        self,
        title: &str,
        rows: Vec<String>,
        series: Vec<(String, Colour, Vec<f64>)>,
    ) -> Self {
        let (count, thickness) = (series.len(), 0.76 / series.len().max(1) as f64);
        let height = rows.len() as u32 * (12 + 9 * count as u32) + 4;
        let bars = series
            .into_iter()
            .enumerate()
            .map(|(place, (name, colour, values))| {
                let top = |row: usize| row as f64 - 0.38 + thickness * place as f64;
                let bars = values
                    .into_iter()
                    .enumerate()
                    .map(|(row, value)| [(0.0, top(row)), (value, top(row) + thickness)]);
                Series::new(name, colour, Mark::Boxes(bars.collect()))
            });
        self.panel(
            title,
            Axis::new("", Scale::Categories(rows)),
            height,
            bars.collect(),
        )
    }

    /// Adds a scatter plot with the line y = x. If there are very many points, they are thinned
    /// evenly, but the points farthest from the line are kept.
    pub fn against_diagonal(self, y_label: &str, points: Vec<(f64, f64)>) -> Self {
        const MOST_POINTS: usize = 3000;
        let (least, most) = crate::core::stats::extent(
            points
                .iter()
                .flat_map(|&(x, y)| [x, y])
                .filter(|value| value.is_finite()),
        )
        .unwrap_or_default();
        let is_far = {
            let mut gaps: Vec<f64> = points.iter().map(|(x, y)| -(x - y).abs()).collect();
            gaps.sort_by(f64::total_cmp);
            let far = -gaps.get(MOST_POINTS / 10).copied().unwrap_or(0.0);
            move |(x, y): &(f64, f64)| (x - y).abs() > far
        };
        let step = points.len() / MOST_POINTS + 1;
        let shown = points
            .into_iter()
            .enumerate()
            .filter(|(at, point)| at % step == 0 || is_far(point))
            .map(|(_, point)| point);
        let series = vec![
            Series::new("", GREY, Mark::Dashed(vec![(least, least), (most, most)])),
            Series::new("", BLUE, Mark::Points(shown.collect())),
        ];
        self.panel("", Axis::linear(y_label), 340, series)
    }

    pub fn has_data(&self) -> bool {
        self.panels
            .iter()
            .flat_map(|panel| &panel.series)
            .any(|series| !series.points().is_empty())
    }
}
