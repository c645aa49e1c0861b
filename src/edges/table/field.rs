//! Lists the fields that Ares understands, and the column headers that it recognises for each. A
//! header's suffix may also state a unit, as in `run_time_min`.

use std::str::FromStr;

use crate::core::error::Error;
use crate::core::features::Input;
use crate::core::workload::time::{MINUTE, SECOND, unit_named};

macro_rules! fields {
    ($($field:ident $name:literal [$($header:literal),*];)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Field { $($field),* }

        impl Field {
            pub const ALL: &[Self] = &[$(Self::$field),*];

            /// The name used in `--column` and in messages.
            pub fn name(self) -> &'static str {
                match self { $(Self::$field => $name),* }
            }

            /// The accepted headers, in order of preference. Case, spaces and punctuation are
            /// ignored.
            pub fn headers(self) -> &'static [&'static str] {
                match self { $(Self::$field => &[$($header),*]),* }
            }
        }
    };
}

fields! {
    Id "id" ["JobId", "id", "job", "job_number", "JobIDRaw", "id_job", "job_unique_id"];
    Submit "submit" ["SubmitTime", "submit", "submission_time", "submitted", "submitted_at", "submit_date", "arrival_time", "arrival", "queued_timestamp", "time_submit", "creation_time"];
    Eligible "eligible" ["Eligible", "eligible_time", "time_eligible"];
    Start "start" ["Start", "start_time", "started", "started_at", "start_timestamp", "TimeStart", "starting_time", "scheduled_time"];
    End "end" ["End", "end_time", "finish_time", "ended", "ended_at", "end_timestamp", "TimeEnd", "deletion_time"];
    Runtime "runtime" ["TotalRunningTime", "ElapsedRaw", "Elapsed", "run_time", "duration", "elapsed_time", "execution_time", "wallclock_used"];
    Wait "wait" ["wait_time", "wait", "queue_wait", "queued_wait"];
    Tokens "tokens" ["TokenAllocation", "jobToken", "Allocation", "tokens"];
    Cpus "cpus" ["NCPUS", "AllocCPUS", "ReqCPUS", "cpus", "cpu_num", "num_cpus", "cores", "num_cores", "cores_requested", "processors", "processors_req", "procs", "nprocs", "requested_number_of_resources", "cpus_req"];
    Gpus "gpus" ["gpus", "gpu_num", "num_gpus", "num_gpu", "gpus_req", "ngpus", "num_chips"];
    Nodes "nodes" ["NNodes", "AllocNodes", "ReqNodes", "nodes", "node_num", "num_nodes", "nodes_req", "nodes_requested", "nodes_alloc"];
    Tres "tres" ["AllocTRES", "ReqTRES", "tres_alloc"];
    Limit "limit" ["TimelimitRaw", "Timelimit", "limit", "wall_time", "wallclock_req", "walltime_limit", "walltime_req", "requested_time", "req_time"];
    Estimate "estimate" ["EstimatedRemainingRunningTime", "EstimatedRunningTime", "estimate", "estimated_time", "estimated_run_time"];
    User "user" ["User", "user_name", "user_id", "owner", "uid", "id_user"];
    Au "au" ["AUId", "au", "Account", "project", "project_name", "tenant", "vc", "team", "group", "account_id", "id_group"];
    Name "name" ["JobName", "name", "application"];
    Qos "qos" ["QOS", "queue", "queue_name", "id_qos"];
    Partition "partition" ["Partition"];
    State "state" ["State"];
    X "x" ["YieldScopePriority_X", "priorityX", "x"];
    Y "y" ["YieldScopePriority_Y", "priorityY", "y"];
    MayYieldOthers "may_yield_others" ["IsYieldForEnabled", "may_yield_others"];
    MayBeYielded "may_be_yielded" ["IsYieldedEnabled", "may_be_yielded"];
    Sla "sla" ["WhetherHasSLA", "SLA"];
    Quota "quota" ["QuotaTokens", "quota"];
    Waiting "waiting" ["TotalWaitingTime", "waiting", "waiting_time"];
    Full "full" ["IsQuotaFullyLoad", "full"];
    WholeEstimate "whole_estimate" ["WholeEstimate"];
    SubmitOffset "submit_offset" ["SubmitOffset"];
    Capacity "capacity" ["ClusterTokens", "capacity"];
    Backlog "backlog" ["PeakBacklog", "backlog"];
    Label "label" ["Priority", "label"];
    Parent "parent" ["ParentID", "parent", "ParentName", "Par Name"];
    Shares "shares" ["RawShares", "Share", "shares", "Fairshare"];
    Key "key" ["key"];
    Work "work" ["work"];
    Locations "locations" ["nodes", "locations", "data_nodes", "hosts"];
}

/// The fields that a kind of table requires. The table must have at least one field of each group.
pub type Needed = &'static [&'static [Field]];

/// A trace is an Ares trace if its X column has one of this many headers at the start of X's list.
pub const ARES_X_HEADERS: usize = 2;

/// Normalizes a header for comparison: keeps only letters and digits, in lower case.
pub fn folded(header: &str) -> String {
    header
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether `text`, which is already [`folded`], matches this spelling.
fn spells(text: &str, spelling: &str) -> bool {
    text.bytes().eq(spelling
        .bytes()
        .filter(u8::is_ascii_alphanumeric)
        .map(|byte| byte.to_ascii_lowercase()))
}

impl Field {
    /// The column of a job table that holds this input.
    pub fn of(input: Input) -> Self {
        match input {
            Input::X => Self::X,
            Input::Y => Self::Y,
            Input::MayYieldOthers => Self::MayYieldOthers,
            Input::MayBeYielded => Self::MayBeYielded,
            Input::Tokens => Self::Tokens,
            Input::Quota => Self::Quota,
            Input::Waiting => Self::Waiting,
            Input::Remaining | Input::Estimate => Self::Estimate,
            Input::Full => Self::Full,
            Input::Sla => Self::Sla,
            Input::Limit => Self::Limit,
            Input::Submit => Self::Submit,
        }
    }

    /// The column that holds exactly this input. Most tables lack two of these columns. Their
    /// single estimate then also serves as the whole estimate, and they give submission times
    /// instead of offsets.
    pub fn holding(input: Input) -> Self {
        match input {
            Input::Estimate => Self::WholeEstimate,
            Input::Submit => Self::SubmitOffset,
            _ => Self::of(input),
        }
    }

    pub fn is_time(self) -> bool {
        use Field::{
            Backlog, Eligible, End, Estimate, Limit, Runtime, Start, Submit, SubmitOffset, Wait,
            Waiting, WholeEstimate,
        };
        matches!(
            self,
            Submit | Eligible | Start | End | Runtime | Wait | Limit | Estimate | Waiting
        ) || matches!(self, WholeEstimate | SubmitOffset | Backlog)
    }

    /// Whether the field holds names or ids, which are kept as text even if they look like numbers.
    #[inline]
    pub fn is_name(self) -> bool {
        use Field::{Au, Id, Key, Name, Parent, Partition, Qos, User};
        matches!(self, Id | User | Au | Name | Qos | Partition | Parent | Key)
    }

    /// Whether the field is only known once the job has run.
    pub fn is_outcome(self) -> bool {
        matches!(
            self,
            Self::Start | Self::End | Self::Runtime | Self::Wait | Self::State
        )
    }

    /// If a [`folded`] header names this field, returns its position among the field's headers, and
    /// the unit that its suffix states, in milliseconds.
    pub fn recognise(self, header: &str) -> Option<(usize, Option<f64>)> {
        let place = |text: &str| {
            self.headers()
                .iter()
                .position(|spelling| spells(text, spelling))
        };
        if let Some(place) = place(header) {
            let unit = match header {
                "timelimitraw" => Some(MINUTE as f64),
                "elapsedraw" => Some(SECOND as f64),
                _ => None,
            };
            return Some((place, unit));
        }
        if !self.is_time() {
            return None;
        }
        header
            .char_indices()
            .rev()
            .take("nanoseconds".len() + 1)
            .find_map(|(at, _)| {
                let (stem, suffix) = header.split_at(at);
                let unit = unit_named(suffix)?;
                Some((
                    place(stem).or_else(|| place(stem.strip_suffix("in")?))?,
                    Some(unit),
                ))
            })
    }

    /// The accepted headers, spelled as error messages list them.
    pub fn spellings(self) -> Vec<String> {
        let as_exported = |header: &&str| match *header {
            "TotalRunningTime" => format!("{header}InMinutes"),
            "TotalWaitingTime"
            | "EstimatedRemainingRunningTime"
            | "EstimatedRunningTime"
            | "WholeEstimate"
            | "SubmitOffset"
            | "PeakBacklog" => {
                format!("{header}InMins")
            }
            _ => header.to_string(),
        };
        self.headers().iter().map(as_exported).collect()
    }
}

/// Returns the unit that a header's last word states, as in `cost_ms`, `Took (min)` or
/// `SpentInMins`.
pub fn unit_suffix(header: &str) -> Option<f64> {
    let header = header.trim_end_matches(|c: char| !c.is_alphanumeric());
    let after_break = header.rsplit(|c: char| !c.is_alphanumeric()).next()?;
    let after_capital = after_break
        .rfind(char::is_uppercase)
        .map(|at| &after_break[at..])
        .filter(|word| word.len() > 1);
    let words = [Some(after_break), after_capital];
    words
        .into_iter()
        .flatten()
        .find_map(|word| unit_named(&word.to_lowercase()))
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let text = folded(name);
        let by_name = Self::ALL.iter().find(|field| spells(&text, field.name()));
        let field = by_name.or_else(|| {
            Self::ALL
                .iter()
                .find(|field| field.recognise(&text).is_some())
        });
        field.copied().ok_or_else(|| {
            Error::unknown("field", name, Self::ALL.iter().map(|field| field.name()))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_gives_the_unit() {
        let unit = |field: Field, header| field.recognise(&folded(header)).map(|(_, unit)| unit);
        assert_eq!(
            unit(Field::Runtime, "TotalRunningTimeInMinutes"),
            Some(Some(60_000.0))
        );
        assert_eq!(unit(Field::Runtime, "duration_s"), Some(Some(1000.0)));
        assert_eq!(unit(Field::Runtime, "Run time (ms)"), Some(Some(1.0)));
        assert_eq!(unit(Field::Runtime, "run_time"), Some(None));
        assert_eq!(unit(Field::Limit, "TimelimitRaw"), Some(Some(60_000.0)));
        assert_eq!(unit(Field::Runtime, "status"), None);
        assert_eq!(
            ["Took (min)", "SpentInMins", "status"].map(unit_suffix),
            [Some(60_000.0), Some(60_000.0), None]
        );
    }
}
