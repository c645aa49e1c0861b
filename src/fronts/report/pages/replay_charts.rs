//! Builds the charts of a replay: the cluster's use over time, and the distribution of delays.

use super::words::capitalised;
use crate::core::replay::timeline::{Bucket, buckets};
use crate::core::workload::Workload;
use crate::core::workload::time::{MINUTE, Millis, SECOND, minutes, round_millis, spoken};
use crate::fronts::report::chart::{Axis, Chart, INK, Mark, Scale, Series, colour, tint};
use crate::studies::replay::{Run, Setup};

type Measure = fn(&Bucket) -> f64;

/// The number of time steps into which a chart divides a replay.
pub const STEPS: usize = 380;
const IDLE_COLOUR: (u8, u8, u8) = (222, 200, 30);
const HELD_COLOUR: (u8, u8, u8) = (136, 34, 85);

pub fn step_width(runs: &[Run]) -> Millis {
    let makespan = round_millis(
        runs.iter()
            .map(|run| run.metrics.makespan_min)
            .fold(0.0, f64::max)
            * MINUTE as f64,
    );
    makespan / STEPS as Millis + 1
}

/// Returns a time axis that starts at the window's first submission.
pub fn time_axis(setup: &Setup) -> Axis {
    let start = setup.trace.wall_time(setup.workload().origin());
    let epoch = start.as_ref().map(|&(time, _)| time);
    let label = start.map_or("Time since the first submission".into(), |(time, zone)| {
        let day = crate::core::workload::time::format_timestamp(time, "%-d %B %Y");
        format!(
            "Date, from {day}{}",
            zone.map(|zone| format!(" ({zone})")).unwrap_or_default()
        )
    });
    Axis::new(&label, Scale::Time(epoch))
}

pub fn usage(setup: &Setup, runs: &[Run]) -> Chart {
    let (workload, width) = (setup.workload(), step_width(runs));
    let tokens = capitalised(setup.words.token) + "s";
    let capacity = f64::from(workload.catalog.capacity);
    let highest = runs
        .iter()
        .map(|run| run.metrics.peak_tokens as f64)
        .fold(capacity, f64::max);
    let longest_queue = runs
        .iter()
        .map(|run| run.metrics.peak_queue)
        .max()
        .unwrap_or(0)
        .max(2) as f64;
    let caption = format!(
        "Each step covers {}. The dark area is the mean use in a step, the light area is the peak, \
         and the dashed line is the capacity. The queue is shown at its peak. The strips at the \
         top mark problems, and are darker the longer the problem lasted in a step.",
        spoken(width)
    );
    let mut chart = Chart::new(
        "usage",
        format!("{tokens} in use, and jobs waiting"),
        caption,
        time_axis(setup),
    );
    for (position, run) in runs.iter().enumerate() {
        let buckets = buckets(&workload, &run.schedule, width, STEPS);
        let spans = || {
            buckets
                .iter()
                .zip(0..)
                .map(|(bucket, step)| ((step * width) as f64, ((step + 1) * width) as f64, bucket))
        };
        let area = |of: Measure| {
            Mark::Area(
                spans()
                    .flat_map(|(from, until, bucket)| [(from, of(bucket)), (until, of(bucket))])
                    .collect(),
            )
        };
        let policy_colour = colour(position);
        let mut series = vec![
            Series::new(
                "",
                tint(policy_colour, 0.3),
                area(|bucket| bucket.most_used as f64),
            ),
            Series::new("", policy_colour, area(|bucket| bucket.mean_used)),
            Series::new(
                "",
                INK,
                Mark::Dashed(vec![
                    (0.0, capacity),
                    ((STEPS as Millis * width) as f64, capacity),
                ]),
            ),
        ];
        let strips: [(&str, _, f64, Measure); 2] = [
            (
                "jobs not started while over 10% was idle",
                IDLE_COLOUR,
                1.06,
                |bucket| bucket.idle_beside_queue,
            ),
            (
                "important jobs waiting at 90% use or more",
                HELD_COLOUR,
                1.15,
                |bucket| bucket.important_held,
            ),
        ];
        for (name, strip_colour, level, share) in strips
            .into_iter()
            .filter(|(.., share)| buckets.iter().any(|bucket| share(bucket) > 0.0))
        {
            for (above, strength) in [(0.0, 0.25), (0.25, 0.6), (0.6, 1.0)] {
                let marked =
                    spans()
                        .filter(|(.., bucket)| share(bucket) > above)
                        .map(|(from, until, _)| {
                            [(from, highest * level), (until, highest * (level + 0.07))]
                        });
                series.push(Series::new(
                    if strength == 1.0 { name } else { "" },
                    tint(strip_colour, strength),
                    Mark::Boxes(marked.collect()),
                ));
            }
        }
        chart = chart.panel(
            &run.policy,
            Axis::linear(&tokens).including(&[0.0, highest * 1.2]),
            140,
            series,
        );
        let queue = Series::new("", policy_colour, area(|bucket| bucket.most_waiting as f64));
        chart = chart.panel(
            "",
            Axis::linear("Waiting").including(&[0.0, longest_queue]),
            72,
            vec![queue],
        );
    }
    chart
}

pub fn delays(workload: &Workload, runs: &[Run]) -> Chart {
    const POINTS_PER_DECADE: f64 = 40.0;
    let caption = "Each line shows the share of jobs that waited at least that long. Lower is \
        better, and the right end of a line is the longest delay.";
    let mut chart = Chart::new(
        "delays",
        "The distribution of delay",
        caption,
        Axis::new("Delay (log scale)", Scale::LogMinutes).including(&[minutes(10 * SECOND)]),
    );
    let has_important = runs
        .iter()
        .any(|run| run.metrics.important_delay_min.is_some());
    for (title, important) in [
        ("Important jobs", true),
        (
            if has_important {
                "Other jobs"
            } else {
                "All jobs"
            },
            false,
        ),
    ] {
        let line = |(position, run): (usize, &Run)| {
            let selected = run
                .schedule
                .delays(workload)
                .filter(|&(job, _)| workload.requests[job].x.is_important() == important);
            let mut delays: Vec<Millis> = selected.map(|(_, delay)| delay).collect();
            delays.sort_unstable();
            let longest = *delays.last()?;
            let marks = (0..)
                .map(|step| {
                    (10.0 * SECOND as f64 * 10f64.powf(f64::from(step) / POINTS_PER_DECADE))
                        as Millis
                })
                .take_while(|&mark| mark < longest);
            let share = |mark: Millis| {
                1.0 - delays.partition_point(|&delay| delay < mark) as f64 / delays.len() as f64
            };
            Some(Series::new(
                &run.policy,
                colour(position),
                Mark::Line(
                    marks
                        .chain([longest.max(SECOND)])
                        .map(|mark| (minutes(mark), share(mark)))
                        .collect(),
                ),
            ))
        };
        let lines: Vec<Series> = runs.iter().enumerate().filter_map(line).collect();
        if !lines.is_empty() {
            chart = chart.panel(
                title,
                Axis::new("Share of jobs", Scale::LogShare).including(&[1.0]),
                190,
                lines,
            );
        }
    }
    chart
}
