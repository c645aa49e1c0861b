//! Draws a `Chart` as SVG with the plotters crate.

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::axis::Ruler;
use super::{Chart, Colour, INK, Mark, Panel, Scale, Series};
use crate::core::error::{Error, Result, printable};

const FONT_SIZE: f64 = 15.0;
/// The approximate width of a character, in pixels. No font is loaded, so text cannot be measured
/// exactly.
const CHARACTER: usize = 7;
const LINE: u32 = 20;
const X_AXIS: u32 = 44;
const GAP: u32 = 10;

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = std::result::Result<(), DrawingAreaErrorKind<std::io::Error>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Wide,
    Narrow,
}

fn rgb((red, green, blue): Colour) -> RGBColor {
    RGBColor(red, green, blue)
}

fn font(colour: Colour) -> TextStyle<'static> {
    ("sans-serif", FONT_SIZE).into_font().color(&rgb(colour))
}

fn shortened(text: &str, most: usize) -> String {
    let text = printable(text);
    if text.chars().count() > most {
        text.chars().take(most - 1).chain(['…']).collect()
    } else {
        text
    }
}

pub fn draw(chart: &Chart, size: Size) -> Result<String> {
    let (width, longest_name) = if size == Size::Wide {
        (860, 21)
    } else {
        (380, 14)
    };
    let points = |panel: &Panel| {
        panel
            .series
            .iter()
            .flat_map(Series::points)
            .collect::<Vec<_>>()
    };
    let mut x = chart.x.lay_out(
        chart.panels.iter().flat_map(points).map(|(x, _)| x),
        width as usize / 95,
    );
    x.ticks
        .iter_mut()
        .for_each(|(_, name)| *name = shortened(name, longest_name));
    let y_ruler = |panel: &Panel| {
        let mut y = panel.y.lay_out(
            points(panel).into_iter().map(|(_, y)| y),
            (panel.height as usize / 26).max(2),
        );
        y.ticks
            .iter_mut()
            .for_each(|(_, name)| *name = shortened(name, longest_name));
        if matches!(panel.y.scale, Scale::Categories(_)) {
            y.range = y.range.end..y.range.start;
        }
        y
    };
    let ys: Vec<Ruler> = chart.panels.iter().map(y_ruler).collect();
    let longest_tick = ys
        .iter()
        .flat_map(|y| &y.ticks)
        .map(|(_, name)| name.chars().count())
        .max()
        .unwrap_or(0);
    let left = (longest_tick * (CHARACTER + 1)) as u32
        + 16
        + if chart.panels.iter().any(|panel| !panel.y.label.is_empty()) {
            LINE
        } else {
            0
        };
    let legend = legend(chart, width);
    let legend_height = legend.last().map_or(0, |&((_, y), _)| y as u32 + LINE);
    let title_height = |panel: &Panel| {
        if panel.title.is_empty() {
            GAP
        } else {
            GAP + LINE
        }
    };
    let height = legend_height
        + chart
            .panels
            .iter()
            .map(|panel| panel.height + title_height(panel))
            .sum::<u32>()
        + X_AXIS;

    let mut svg = String::new();
    let paint = |svg: &mut String| -> Drawn {
        let canvas = SVGBackend::with_string(svg, (width, height)).into_drawing_area();
        canvas.fill(&WHITE)?;
        for &((x, y), series) in &legend {
            let thickness = if matches!(series.mark, Mark::Line(_) | Mark::Dashed(_)) {
                1
            } else {
                6
            };
            canvas.draw(&Rectangle::new(
                [(x, y + 9 - thickness), (x + 14, y + 10 + thickness)],
                rgb(series.colour).filled(),
            ))?;
            canvas.draw_text(&shortened(&series.name, 48), &font(INK), (x + 19, y + 4))?;
        }
        let mut rest = canvas.split_vertically(legend_height).1;
        for (at, (panel, y)) in chart.panels.iter().zip(&ys).enumerate() {
            let bottom = if at + 1 == chart.panels.len() {
                X_AXIS
            } else {
                0
            };
            let (area, below) = rest.split_vertically(title_height(panel) + panel.height + bottom);
            if !panel.title.is_empty() {
                let bold = ("sans-serif", FONT_SIZE, FontStyle::Bold)
                    .into_font()
                    .color(&rgb(INK));
                area.draw_text(
                    &shortened(&panel.title, 44),
                    &bold,
                    (left as i32, GAP as i32 + 2),
                )?;
            }
            draw_panel(
                &area.margin(title_height(panel), 0, 0, 26),
                chart,
                panel,
                (&x, y),
                (left, bottom),
            )?;
            rest = below;
        }
        canvas.present()
    };
    paint(&mut svg).map_err(|error| {
        Error::Unsuitable(format!(
            "the chart {} could not be drawn: {error}",
            chart.id
        ))
    })?;
    Ok(svg)
}

/// Lays out the legend. It returns each named series once, with the position of its entry.
fn legend(chart: &Chart, width: u32) -> Vec<((i32, i32), &Series)> {
    let mut entries: Vec<((i32, i32), &Series)> = Vec::new();
    let (mut x, mut y) = (0, 0);
    for series in chart
        .panels
        .iter()
        .flat_map(|panel| &panel.series)
        .filter(|series| !series.name.is_empty())
    {
        if entries.iter().all(|(_, listed)| listed.name != series.name) {
            let length = (series.name.chars().count().min(48) * CHARACTER + 32) as i32;
            if x > 0 && x + length > width as i32 {
                (x, y) = (0, y + LINE as i32);
            }
            entries.push(((x, y), series));
            x += length;
        }
    }
    entries
}

fn draw_panel(
    canvas: &Canvas,
    chart: &Chart,
    panel: &Panel,
    (x, y): (&Ruler, &Ruler),
    (left, bottom): (u32, u32),
) -> Drawn {
    let mut plot = ChartBuilder::on(canvas)
        .y_label_area_size(left)
        .x_label_area_size(bottom)
        .build_cartesian_2d(x.clone(), y.clone())?;
    let mut mesh = plot.configure_mesh();
    mesh.bold_line_style(RGBColor(230, 233, 238))
        .axis_style(RGBColor(154, 164, 177))
        .label_style(font(INK))
        .axis_desc_style(font(INK));
    if matches!(panel.y.scale, Scale::Categories(_)) {
        mesh.disable_y_mesh();
    }
    mesh.x_desc(printable(&chart.x.label))
        .y_desc(printable(&panel.y.label))
        .draw()?;
    let place = |&(x, y): &(f64, f64)| (chart.x.place(x), panel.y.place(y));
    let placed = |points: &[(f64, f64)]| {
        points
            .iter()
            .map(place)
            .filter(|(x, y)| x.is_finite() && y.is_finite())
            .collect::<Vec<_>>()
    };
    for series in &panel.series {
        let colour = rgb(series.colour);
        match &series.mark {
            Mark::Line(points) => {
                plot.draw_series(LineSeries::new(placed(points), colour.stroke_width(2)))?
            }
            Mark::Dashed(points) => plot.draw_series(DashedLineSeries::new(
                placed(points),
                6,
                4,
                colour.stroke_width(1),
            ))?,
            Mark::Area(points) => plot.draw_series(AreaSeries::new(placed(points), 0.0, colour))?,
            Mark::Points(points) => {
                let opacity = if points.len() > 50 { 0.4 } else { 1.0 };
                plot.draw_series(
                    placed(points)
                        .into_iter()
                        .map(|point| Circle::new(point, 3, colour.mix(opacity).filled())),
                )?
            }
            Mark::Boxes(boxes) => plot.draw_series(
                boxes
                    .iter()
                    .map(|corners| Rectangle::new(corners.each_ref().map(place), colour.filled())),
            )?,
            Mark::Labels(labels) => {
                let style = font(series.colour).pos(Pos::new(HPos::Center, VPos::Center));
                plot.draw_series(labels.iter().map(|(x, y, text)| {
                    Text::new(printable(text), place(&(*x, *y)), style.clone())
                }))?
            }
        };
    }
    Ok(())
}
