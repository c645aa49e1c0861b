//! Shows how to implement an order that no formula can express. Users take turns, so that a burst
//! of jobs from one user cannot keep the other users waiting.
//!
//! Run it from the project's folder with `cargo run --example own_order`.

use std::collections::HashMap;

use ares::{Cluster, Event, Order, Simulation, Waiting};

/// The job whose user holds the fewest tokens goes first.
#[derive(Default)]
struct TakeTurns {
    held: HashMap<String, i64>,
}

impl Order for TakeTurns {
    fn score(&mut self, job: &Waiting, cluster: &Cluster) -> f64 {
        self.held
            .get(job.user(cluster))
            .map_or(0.0, |&tokens| tokens as f64)
    }

    fn observe(&mut self, event: Event, job: &Waiting, cluster: &Cluster) {
        let held = self.held.entry(job.user(cluster).to_owned()).or_default();
        match event {
            Event::Started => *held += i64::from(job.tokens()),
            Event::Yielded | Event::Finished => *held -= i64::from(job.tokens()),
            _ => {}
        }
    }

    fn ranks_after_each_start(&self) -> bool {
        true
    }
}

fn main() -> ares::Result<()> {
    let simulation = Simulation::open("data/trace.csv", ["--quotas", "data/quotas.csv"])?;
    let outcomes = [
        ("quota", simulation.run("quota")?),
        (
            "take turns",
            simulation.run_order(&mut TakeTurns::default(), "first-fit")?,
        ),
    ];
    for (name, outcome) in outcomes {
        let [mean, longest] =
            [outcome.mean_delay_min(), outcome.max_delay_min()].map(Option::unwrap_or_default);
        println!("{name}: mean delay {mean:.1} min, longest {longest:.1} min");
    }
    Ok(())
}
