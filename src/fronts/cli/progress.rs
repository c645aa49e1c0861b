//! Draws the progress line of a long command on a terminal. A background thread polls
//! `core::progress`, to which the studies report, and redraws the line.

use std::io::IsTerminal;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::core::progress;

/// A command that finishes within this time shows no progress line.
const PATIENCE: Duration = Duration::from_secs(2);
const REDRAW: Duration = Duration::from_millis(200);
const STEPS: u64 = 1000;

enum Line {
    Waiting,
    /// The bar, and the number of the stage that it shows. Between stages, the number is `None`.
    Drawn(ProgressBar, Option<u64>),
    Ended,
}

static LINE: Mutex<Line> = Mutex::new(Line::Waiting);

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shows the progress until [`end`] is called, if standard error is a terminal.
pub fn begin() {
    if std::io::stderr().is_terminal() {
        let began = Instant::now();
        // If the thread cannot be started, the command runs without a progress line.
        _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(PATIENCE);
            while redraw(began) {
                std::thread::sleep(REDRAW);
            }
        });
    }
}

/// Updates the line. Returns false once `end` has been called.
fn redraw(began: Instant) -> bool {
    let (mut line, report) = (line(), progress::report());
    let stage = report.as_ref().map(|report| report.number);
    let position = report
        .as_ref()
        .map_or(0, |report| (report.share * STEPS as f64) as u64);
    match &*line {
        Line::Ended => return false,
        Line::Drawn(bar, shown) if *shown == stage => {
            bar.set_position(position);
            bar.tick();
            return true;
        }
        Line::Drawn(bar, _) => bar.finish_and_clear(),
        Line::Waiting => {}
    }
    let (template, name) = match report {
        Some(report) => ("{msg} {bar:30} {percent}%, about {eta} left", report.name),
        None => ("{spinner} {msg}, {elapsed} so far", "Working"),
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(STEPS)
        .with_style(style)
        .with_message(name)
        .with_position(position);
    // Estimate the remaining time only from the progress that is made from now on.
    bar.reset_eta();
    *line = Line::Drawn(bar.with_elapsed(began.elapsed()), stage);
    true
}

/// Removes the line permanently.
pub fn end() {
    if let Line::Drawn(bar, _) = std::mem::replace(&mut *line(), Line::Ended) {
        bar.finish_and_clear();
    }
}

/// Hides the line while `write` prints something else on the terminal.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    match &*line() {
        Line::Drawn(bar, _) => bar.suspend(write),
        Line::Waiting | Line::Ended => write(),
    }
}
