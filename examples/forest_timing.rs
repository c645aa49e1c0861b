//! Times the Ares forest for the benchmark in `bench/run.py`. It fits and predicts on matrices that
//! are stored as raw little-endian `f64` values, and prints the times in seconds.
//!
//! Usage: `forest_timing COLUMNS TRAIN_X TRAIN_Y TEST_X PREDICTIONS_OUT REPEATS`

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use ares::EnsembleParams;
use cpu_time::ProcessTime;
use linfa::Dataset;
use linfa::traits::{Fit, Predict};
use ndarray::{Array1, Array2};

fn numbers(path: &str) -> std::io::Result<Vec<f64>> {
    Ok(std::fs::read(path)?
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f64::from_le_bytes(*bytes))
        .collect())
}

/// Runs `work` `repeats` times. Returns its result, the least CPU time and the least wall time, in
/// seconds.
fn timed<T>(repeats: usize, work: impl Fn() -> T) -> (T, f64, f64) {
    let once = || {
        let (cpu, wall) = (ProcessTime::now(), Instant::now());
        (
            work(),
            cpu.elapsed().as_secs_f64(),
            wall.elapsed().as_secs_f64(),
        )
    };
    (1..repeats).fold(once(), |(result, cpu, wall), _| {
        let (_, next_cpu, next_wall) = once();
        (result, cpu.min(next_cpu), wall.min(next_wall))
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [columns, train_x, train_y, test_x, out, repeats] = &arguments[..] else {
        return Err("see the usage at the top of this example".into());
    };
    let (columns, repeats): (usize, usize) = (columns.parse()?, repeats.parse()?);
    let matrix = |path| -> Result<_, Box<dyn Error>> {
        let values = numbers(path)?;
        Ok(Array2::from_shape_vec(
            (values.len() / columns, columns),
            values,
        )?)
    };
    let (training, test) = (
        Dataset::new(matrix(train_x)?, Array1::from(numbers(train_y)?)),
        matrix(test_x)?,
    );

    let (forest, fit, fit_wall) = timed(repeats, || EnsembleParams::forest().fit(&training));
    let forest = forest?;
    let (predictions, batch, _) = timed(repeats, || forest.predict(&test));
    let rows: Vec<&[f64]> = test
        .rows()
        .into_iter()
        .filter_map(|row| row.to_slice())
        .take(5000)
        .collect();
    let (_, singly, _) = timed(repeats, || {
        rows.iter()
            .map(|row| forest.predict_row(black_box(row)))
            .sum::<f64>()
    });
    std::fs::write(
        out,
        predictions
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect::<Vec<u8>>(),
    )?;
    println!(
        "{}",
        serde_json::json!({"fit": fit, "fit_wall": fit_wall, "batch": batch, "one_row": singly / rows.len() as f64})
    );
    Ok(())
}
