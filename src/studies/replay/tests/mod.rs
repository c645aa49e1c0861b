//! Tests the engine and the policies through whole replays. `cases`, `downtime` and the `site_`
//! modules with small sites check known schedules, while `properties`, `site_properties`, `pools`
//! and `scoring` use random workloads. `sites` builds the test sites.
mod cases;
mod downtime;
mod pools;
pub mod properties;
mod scoring;
mod site_cases;
mod site_features;
mod site_properties;
mod site_reading;
mod sites;
