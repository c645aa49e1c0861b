mod cases;
mod pools;
pub mod properties;
mod scoring;
mod site_cases;
mod site_features;
mod site_properties;
mod site_reading;
mod sites;
