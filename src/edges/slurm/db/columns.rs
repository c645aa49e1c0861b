//! Applies the columns of `sacctmgr` to a QOS or an association. Dumps and `whatif` trials both use
//! this code, so a value means the same in both.

use crate::core::limits;
use crate::core::spec::{AssociationSpec, PreemptMode, QosSpec, set_limit};
use crate::core::workload::site::{Scope, Tres, TresLimit};
use crate::core::workload::time::{Span, round_millis};
use crate::edges::slurm::tres::{amount, entries};
use crate::edges::table::cell::duration;

/// The columns that a site applies, as `sacctmgr` names them.
pub const OF_ASSOCIATIONS: [&str; 6] = [
    "Priority",
    "GrpJobs",
    "GrpTRES",
    "GrpTRESRunMins",
    "MaxJobs",
    "MaxJobsAccrue",
];
pub const OF_QOS: [&str; 15] = [
    "Flags",
    "UsageFactor",
    "Preempt",
    "PreemptMode",
    "GraceTime",
    "GrpJobs",
    "GrpTRES",
    "GrpTRESRunMins",
    "MaxJobsPU",
    "MaxTRESPU",
    "MaxJobsPA",
    "MaxTRESPA",
    "MaxJobsAccruePU",
    "MaxWall",
    "LimitFactor",
];
/// The value with which Slurm clears a setting.
pub const CLEAR: &str = "-1";

const SCOPES: [(&str, Scope); 10] = [
    ("GrpJobs", Scope::Group),
    ("GrpTRES", Scope::Group),
    ("GrpTRESRunMins", Scope::GroupMinutes),
    ("MaxJobs", Scope::User),
    ("MaxJobsPU", Scope::User),
    ("MaxTRESPU", Scope::User),
    ("MaxJobsPA", Scope::Account),
    ("MaxTRESPA", Scope::Account),
    ("MaxJobsAccrue", Scope::Accrual),
    ("MaxJobsAccruePU", Scope::Accrual),
];

/// The flags of a QOS that are applied, or that only act when a job is submitted.
const KNOWN_FLAGS: [&str; 9] = [
    "relative",
    "overpartqos",
    "noreserve",
    "denyonlimit",
    "partitionmaxnodes",
    "partitionminnodes",
    "partitiontimelimit",
    "requiresreservation",
    "usagefactorsafe",
];

/// On success, the parts of a value that are not modelled. On failure, a description of the
/// expected value.
pub type Outcome = Result<Vec<String>, &'static str>;

/// Formats a limit in the syntax of `sacctmgr`, such as `GrpTRES=cpu=64`.
pub fn spelled(TresLimit { scope, tres, most }: &TresLimit, is_of_association: bool) -> String {
    let headers: &[&str] = if is_of_association {
        &OF_ASSOCIATIONS
    } else {
        &OF_QOS
    };
    let matches_limit = |(header, header_scope): &&(&str, Scope)| {
        header_scope == scope
            && headers.contains(header)
            && header.contains("Jobs") == (*tres == Tres::Jobs)
    };
    let header = SCOPES
        .iter()
        .find(matches_limit)
        .map_or("", |(header, _)| header);
    match tres {
        Tres::Jobs => format!("{header}={most}"),
        Tres::Memory => format!("{header}=mem={most}M"),
        _ => format!("{header}={tres}={most}"),
    }
}

/// Applies one limit column. A resource that the text does not name keeps its current limit.
pub fn set_limits(limits: &mut Vec<TresLimit>, header: &str, text: &str) -> Outcome {
    let Some(&(_, scope)) = SCOPES.iter().find(|(known, _)| *known == header) else {
        return Ok(Vec::new());
    };
    let most = |tres: &Tres, text: &str, expected| {
        (text != CLEAR)
            .then(|| amount(tres, text).ok_or(expected))
            .transpose()
    };
    let mut not_modelled = Vec::new();
    if header.contains("Jobs") {
        set_limit(
            limits,
            scope,
            Tres::Jobs,
            most(&Tres::Jobs, text, "a number of jobs")?,
        );
    } else if text == CLEAR {
        limits.retain(|limit| limit.scope != scope || limit.tres == Tres::Jobs);
    } else {
        for (name, text) in entries(text) {
            let tres = name.parse().ok().filter(|tres| *tres != Tres::Jobs);
            let most = most(
                tres.as_ref().unwrap_or(&Tres::Cpu),
                text,
                "limits such as cpu=64,mem=1T",
            )?;
            match tres {
                Some(tres) => set_limit(limits, scope, tres, most),
                None => not_modelled.push(format!("the limit on {name} in {header}")),
            }
        }
    }
    Ok(not_modelled)
}

fn number(text: &str, expected: &'static str) -> Result<Option<f64>, &'static str> {
    let number = text
        .replace(',', ".")
        .parse::<f64>()
        .ok()
        .filter(|number| (0.0..=u32::MAX.into()).contains(number));
    if text == CLEAR {
        Ok(None)
    } else {
        number.map(Some).ok_or(expected)
    }
}

fn priority(text: &str) -> Result<Option<u32>, &'static str> {
    const EXPECTED: &str = "a whole priority of 0 or more";
    let whole = |number: f64| {
        (number.fract() == 0.0)
            .then_some(number as u32)
            .ok_or(EXPECTED)
    };
    number(text, EXPECTED)?.map(whole).transpose()
}

pub fn set_in_association(association: &mut AssociationSpec, header: &str, text: &str) -> Outcome {
    if header == "Priority" {
        association.priority = priority(text)?;
    }
    set_limits(&mut association.limits, header, text)
}

pub fn set_in_qos(qos: &mut QosSpec, header: &str, text: &str) -> Outcome {
    let words = text
        .split(',')
        .filter(|_| text != CLEAR)
        .map(|word| word.trim().to_lowercase());
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
    let unknown = |known: &[&str], kind: &str| {
        let unknown = words.iter().filter(|word| !known.contains(&word.as_str()));
        Ok(unknown.map(|word| format!("the {kind} {word}")).collect())
    };
    let time = || -> Result<Option<Span>, &'static str> {
        let time = (text != CLEAR)
            .then(|| duration::slurm(text).ok_or("H:M:S"))
            .transpose()?;
        Ok(time.map(|time| Span(round_millis(time).min(limits::TIME_SPAN))))
    };
    match header {
        "Flags" => {
            let has = |flag: &str| words.iter().any(|word| word == flag);
            qos.usage_factor_safe = has("usagefactorsafe");
            qos.relative = has("relative");
            qos.no_reserve = has("noreserve");
            qos.override_max_time = has("partitiontimelimit");
            qos.override_partition = has("overpartqos");
            return unknown(&KNOWN_FLAGS, "flag");
        }
        "PreemptMode" => {
            qos.preempt_mode = PreemptMode::among(&words);
            return unknown(&["cluster", "off", "cancel", "requeue"], "PreemptMode");
        }
        "Preempt" => qos.preempts = words,
        "Priority" => qos.priority = priority(text)?.unwrap_or(0),
        "UsageFactor" => qos.usage_factor = number(text, "a factor of 0 or more")?.unwrap_or(1.0),
        "LimitFactor" if text.starts_with('-') => qos.limit_factor = None,
        "LimitFactor" => {
            qos.limit_factor = number(text, "a factor")?.filter(|&factor| factor > 0.0)
        }
        "GraceTime" => qos.grace_time = time()?.unwrap_or(Span(0)),
        "MaxWall" => qos.max_time = time()?,
        _ => return set_limits(&mut qos.limits, header, text),
    }
    Ok(Vec::new())
}
