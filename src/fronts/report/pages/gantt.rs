//! Builds the Gantt chart of a replay, which shows where and when each job ran.

use std::convert::Infallible;

use super::replay_charts::{STEPS, step_width, time_axis};
use super::words::capitalised;
use crate::core::replay::placement::Placement;
use crate::fronts::report::chart::{Axis, Chart, Mark, Scale, Series, colour, tint};
use crate::studies::replay::{Run, Setup};

/// If a policy needs more boxes than this, the chart shows how busy each cell of a grid was
/// instead.
const MOST_BOXES: usize = 1200;
const COLUMNS: usize = 76;
const ROWS: usize = 24;
const SHADES: usize = 4;
const JOB_COLOURS: usize = 7;
const MOST_POLICIES: usize = 3;

/// Two opposite corners of a box.
type Corners = [(f64, f64); 2];

/// One policy's schedule, collected both as boxes and as a grid, so that either can be drawn.
struct Picture {
    /// The boxes, grouped by colour.
    boxes: [Vec<Corners>; JOB_COLOURS],
    count: usize,
    /// The width and the height of a cell.
    cell: (f64, f64),
    /// The share of each cell that jobs cover, by row.
    busy: Vec<[f64; COLUMNS]>,
}

impl Picture {
    fn add(&mut self, job: usize, corners @ [(left, low), (right, high)]: Corners) {
        self.count += 1;
        self.boxes[job % JOB_COLOURS].extend((self.count <= MOST_BOXES).then_some(corners));
        let covered = |from: f64, until: f64, size: f64, cells: usize| {
            let (from, until) = (from / size, until / size);
            (from as usize..cells.min(until.ceil() as usize))
                .map(move |at| (at, until.min(at as f64 + 1.0) - from.max(at as f64)))
        };
        for (row, height) in covered(low, high, self.cell.1, self.busy.len()) {
            covered(left, right, self.cell.0, COLUMNS)
                .for_each(|(column, width)| self.busy[row][column] += width * height);
        }
    }

    /// Returns the grid as boxes, grouped by shade. Adjacent cells of the same shade in a row are
    /// merged into one box.
    fn shaded(&self) -> [Vec<Corners>; SHADES] {
        let (mut boxes, (width, height)) = (<[Vec<Corners>; SHADES]>::default(), self.cell);
        for (row, cells) in self.busy.iter().enumerate() {
            let (shades, mut left) = (
                cells.map(|share| ((share * SHADES as f64 - 0.1).ceil() as usize).min(SHADES)),
                0.0,
            );
            for alike in shades.chunk_by(|a, b| a == b) {
                let (right, low) = (left + alike.len() as f64 * width, row as f64 * height);
                alike[0]
                    .checked_sub(1)
                    .into_iter()
                    .for_each(|shade| boxes[shade].push([(left, low), (right, low + height)]));
                left = right;
            }
        }
        boxes
    }
}

pub fn chart(setup: &Setup, runs: &[Run]) -> Chart {
    let (workload, span) = (setup.workload(), (step_width(runs) * STEPS as i64) as f64);
    let (placement, origin) = (Placement::of(&workload), workload.origin());
    let (nodes, bounds) = (
        workload
            .catalog
            .site_of_nodes()
            .map(|site| &site.config.nodes),
        &placement.bounds,
    );
    let height = nodes.map_or(f64::from(workload.catalog.capacity), |nodes| {
        nodes.len() as f64
    });
    // On a site, every node gets the same height, whatever its size.
    let level = |token: u64| {
        let node = bounds.partition_point(|&bound| bound <= token) - 1;
        let within =
            |&end: &u64| node as f64 + (token - bounds[node]) as f64 / (end - bounds[node]) as f64;
        if nodes.is_some() {
            bounds.get(node + 1).map_or(height, within)
        } else {
            height.min(token as f64)
        }
    };
    let rows = ROWS.min(height as usize).max(1);
    let picture = |run: &Run| {
        let (cell, busy) = (
            (span / COLUMNS as f64, height / rows as f64),
            vec![[0.0; COLUMNS]; rows],
        );
        let mut picture = Picture {
            boxes: Default::default(),
            count: 0,
            cell,
            busy,
        };
        let Ok(()) = placement.walk::<Infallible>(&workload, &run.schedule, |stay, tokens| {
            let [left, right] =
                [stay.from, stay.until].map(|time| ((time - origin) as f64).clamp(0.0, span));
            for run in tokens.iter().filter(|_| left < right) {
                picture.add(
                    stay.job,
                    [(left, level(run.start)), (right, level(run.end))],
                );
            }
            Ok(())
        });
        picture
    };
    let pictures = Vec::from_iter(runs.iter().take(MOST_POLICIES).map(picture));
    let shows_jobs = pictures.iter().all(|picture| picture.count <= MOST_BOXES);
    let caption = [
        if shows_jobs {
            "Each box is a job, and white is idle."
        } else {
            "There are too many jobs to draw them all. Darker is busier, and white is idle. A \
             shorter window shows each job."
        },
        if nodes.is_some() {
            ""
        } else {
            " Each job is drawn on the lowest-numbered tokens that were free."
        },
        if runs.len() > MOST_POLICIES {
            " Only the first policies are shown."
        } else {
            ""
        },
    ];
    // Category names are placed at whole numbers, so the boxes are shifted to centre each row on
    // its name.
    let (y, shift) = match nodes {
        Some(nodes) if nodes.len() <= ROWS => (
            Axis::new(
                "",
                Scale::Categories(nodes.iter().map(|node| node.name.clone()).collect()),
            ),
            0.5,
        ),
        Some(_) => (Axis::linear("Node number").including(&[0.0, height]), 0.0),
        None => (
            Axis::linear(&capitalised(setup.words.token)).including(&[0.0, height]),
            0.0,
        ),
    };
    let series = |fill, boxes: Vec<Corners>| {
        Series::new(
            "",
            fill,
            Mark::Boxes(
                boxes
                    .into_iter()
                    .map(|corners| corners.map(|(x, y)| (x, y - shift)))
                    .collect(),
            ),
        )
    };
    let chart = Chart::new(
        "gantt",
        "Where and when jobs ran",
        caption.concat(),
        time_axis(setup).including(&[0.0, span]),
    );
    pictures
        .into_iter()
        .zip(runs)
        .enumerate()
        .fold(chart, |chart, (position, (picture, run))| {
            let shade = |(boxes, shade): (_, usize)| {
                series(tint(colour(position), shade as f64 / SHADES as f64), boxes)
            };
            let all = match shows_jobs {
                true => picture
                    .boxes
                    .into_iter()
                    .enumerate()
                    .map(|(at, boxes)| series(tint(colour(at), 0.75), boxes))
                    .collect(),
                false => picture.shaded().into_iter().zip(1..).map(shade).collect(),
            };
            chart.panel(
                &run.policy,
                y.clone(),
                if shift > 0.0 {
                    (16 * rows as u32).max(160)
                } else {
                    200
                },
                all,
            )
        })
}
