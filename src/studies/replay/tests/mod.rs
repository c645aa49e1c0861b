mod cases;
mod properties;
mod site_cases;
mod site_properties;
mod site_reading;
mod sites;
