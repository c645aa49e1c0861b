//! Reads JSON as a table. It accepts the output of `sacct --json`, a list of objects, such a list
//! under the key `jobs`, or one object per line.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::grid::Grid;
use crate::core::error::{Error, Result};
use crate::core::workload::Names;
use crate::edges::value::Scalar;

/// A job in `sacct --json`. Only the parts that Ares uses are listed, so steps and scripts take no
/// memory.
#[derive(Deserialize, Default)]
#[serde(default)]
struct SacctJob {
    job_id: Value,
    array: Value,
    het: Value,
    cluster: Value,
    user: Value,
    account: Value,
    partition: Value,
    qos: Value,
    name: Value,
    state: Value,
    time: Value,
    tres: Value,
    required: Value,
    allocation_nodes: Value,
    nodes: Value,
    constraints: Value,
    reservation: Value,
}

#[derive(Deserialize)]
struct Listing<Job> {
    jobs: Vec<Job>,
}

const SACCT_HEADERS: [&str; 21] = [
    "JobID",
    "User",
    "Account",
    "Partition",
    "QOS",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "ElapsedRaw",
    "TimelimitRaw",
    "NCPUS",
    "NNodes",
    "AllocTRES",
    "State",
    "JobName",
    "Cluster",
    "ReqTRES",
    "NodeList",
    "Constraints",
    "Reservation",
];

pub fn read(file: &str, text: &str) -> Result<Grid> {
    let objects: serde_json::Result<Vec<Map<String, Value>>> =
        match serde_json::from_str::<Listing<SacctJob>>(text) {
            Ok(Listing { jobs }) if jobs.iter().all(|job| job.time.is_object()) => {
                return sacct_grid(file, &jobs);
            }
            Ok(_) => serde_json::from_str(text).map(|Listing { jobs }| jobs),
            Err(_) if text.trim_start().starts_with('[') => serde_json::from_str(text),
            Err(_) => serde_json::Deserializer::from_str(text)
                .into_iter()
                .collect(),
        };
    let objects = objects.map_err(|error| {
        Error::at_line(
            file,
            error.line() as u64,
            format!("expected the output of `sacct --json` or a list of objects: {error}"),
        )
    })?;
    let is_queue_entry = |job: &Map<String, Value>| {
        ["job_state", "batch_flag"]
            .iter()
            .all(|key| job.contains_key(*key))
            || job.get("submit_time").is_some_and(Value::is_object)
    };
    if objects.iter().any(is_queue_entry) {
        let problem = "this is the queue of one moment, from `squeue --json` or `scontrol`; for \
                       the jobs that have run, use `sacct --json`";
        return Err(Error::in_file(file, problem));
    }
    let mut keys = Names::default();
    objects
        .iter()
        .flat_map(Map::keys)
        .for_each(|key| _ = keys.intern(key));
    let mut grid = Grid::default();
    keys.iter().skip(1).for_each(|key| grid.push(key));
    grid.end_row(file, 0)?;
    for (object, number) in objects.iter().zip(1..) {
        for cell in keys
            .iter()
            .skip(1)
            .map(|key| object.get(key).unwrap_or(&Value::Null))
        {
            match scalar_of(cell) {
                Some(scalar) => grid.push(scalar),
                None => grid.push(text_of(cell).as_str()),
            }
        }
        grid.end_row(file, number)?;
    }
    Ok(grid)
}

/// Formats a list of resources as `sacct -P` prints it.
fn tres_text(list: &Value) -> String {
    let entry = |tres: &Value| {
        let name = [text_of(&tres["type"]), text_of(&tres["name"])].join("/");
        format!("{}={}", name.trim_end_matches('/'), text_of(&tres["count"]))
    };
    Vec::from_iter(list.as_array().into_iter().flatten().map(entry)).join(",")
}

/// Slurm 22.05 writes a meaningless number instead of the name, so the id is used in that case.
fn reservation_name(reservation: &Value) -> String {
    match (&reservation["name"], text_of(&reservation["id"])) {
        (Value::String(name), _) => name.clone(),
        (_, id) if ["", "0"].contains(&id.as_str()) => String::new(),
        (_, id) => format!("number {id}"),
    }
}

fn scalar_of(value: &Value) -> Option<Scalar> {
    let real = || value.as_f64().filter(|_| value.is_f64()).map(Scalar::Real);
    value
        .as_i64()
        .map(Scalar::Whole)
        .or_else(real)
        .or(value.as_bool().map(Scalar::Flag))
}

/// Converts a JSON value to the text of a cell. It also flattens the `{set, infinite, number}`
/// objects of Slurm 23.02 and the state lists of 23.11.
pub(super) fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
        Value::Object(_) if value["infinite"] == true => "UNLIMITED".into(),
        Value::Object(_) if value["set"] == false => String::new(),
        Value::Object(_) if value["set"] == true => text_of(&value["number"]),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

fn sacct_grid(file: &str, jobs: &[SacctJob]) -> Result<Grid> {
    let mut grid = Grid::default();
    SACCT_HEADERS.iter().for_each(|header| grid.push(*header));
    grid.end_row(file, 0)?;
    for (job, number) in jobs.iter().zip(1..) {
        let moment = |key: &str| {
            Some(text_of(&job.time[key]))
                .filter(|seconds| seconds != "0")
                .unwrap_or_default()
        };
        let allocated = job.tres["allocated"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let cpus = allocated
            .iter()
            .find(|tres| tres["type"] == "cpu")
            .map_or(&job.required["CPUs"], |tres| &tres["count"]);

        let member = |group: &Value, key: &str, mark: char| {
            let (leader, place) = (text_of(&group["job_id"]), text_of(&group[key]));
            (!matches!(leader.as_str(), "" | "0") && !place.is_empty())
                .then(|| format!("{leader}{mark}{place}"))
        };
        let id = member(&job.array, "task_id", '_').or_else(|| member(&job.het, "job_offset", '+'));
        // The tasks of an array that have not started share one record, which lists them.
        let waiting_tasks = || {
            Some(text_of(&job.array["task"]))
                .filter(|tasks| !tasks.is_empty())
                .map(|tasks| format!("{}_[{tasks}]", text_of(&job.job_id)))
        };
        let id = id
            .or_else(waiting_tasks)
            .unwrap_or_else(|| text_of(&job.job_id));
        grid.push(id.as_str());
        [&job.user, &job.account, &job.partition, &job.qos]
            .into_iter()
            .for_each(|value| grid.push(text_of(value).as_str()));
        ["submission", "eligible", "start", "end"]
            .into_iter()
            .for_each(|key| grid.push(moment(key).as_str()));
        [
            &job.time["elapsed"],
            &job.time["limit"],
            cpus,
            &job.allocation_nodes,
        ]
        .into_iter()
        .for_each(|value| grid.push(text_of(value).as_str()));
        grid.push(tres_text(&job.tres["allocated"]).as_str());
        [&job.state["current"], &job.name, &job.cluster]
            .into_iter()
            .for_each(|value| grid.push(text_of(value).as_str()));
        let placement = [
            tres_text(&job.tres["requested"]),
            text_of(&job.nodes),
            text_of(&job.constraints),
            reservation_name(&job.reservation),
        ];
        placement.iter().for_each(|text| grid.push(text.as_str()));
        grid.end_row(file, number)?;
    }
    Ok(grid)
}
