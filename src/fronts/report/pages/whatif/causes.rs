//! Shows why a site's jobs wait: which groups wait most, what they lack, and which users request
//! far more time than they need.

use super::super::scorecard::interval;
use super::super::words::{Words, named, needing};
use super::trials::changed;
use crate::fronts::report::numbers::{count, counted, figure, percent, whole_percent};
use crate::fronts::report::{Cell, Document, Table};
use crate::studies::verdict::Change;
use crate::studies::verdict::metrics::Unit;
use crate::studies::whatif::{Advice, Bottleneck, Diagnosis, Group, Hold, OverRequester};

const MOST_ROWS: usize = 6;

/// Returns the header of a reason's column, and the words that follow "they wait". On a cluster of
/// pools, the diagnosis counts tokens as CPUs, so the trace's word for a token is used instead.
fn names(hold: Hold, words: Words) -> (&'static str, &'static str) {
    match hold {
        Hold::Cpus if words.token == "node" => ("Nodes", "for free nodes"),
        Hold::Cpus if words.token == "GPU" => ("GPUs", "for free GPUs"),
        Hold::Cpus if words.token != "CPU" => ("Tokens", "for free tokens"),
        Hold::Cpus => ("CPUs", "for free CPUs"),
        Hold::Memory => ("Memory", "for free memory"),
        Hold::Gpus => ("GPUs", "for free GPUs"),
        Hold::Limit => ("A limit", "at a limit"),
        Hold::Reservation => ("Reserved", "for nodes that are reserved"),
        Hold::Outage => ("Down", "for nodes that are down"),
        Hold::Turn => ("Its turn", "behind other jobs, though they would fit"),
    }
}

/// Returns one sentence for each of the groups that wait most.
pub fn groups(diagnosis: &Diagnosis, words: Words) -> String {
    match (&diagnosis.waiting[..], &diagnosis.groups[..]) {
        ([], _) => "No job waits in the simulation, so there is nothing to improve.".into(),
        (_, []) => {
            "The waiting is spread over many kinds of job, and none of them stands out.".into()
        }
        (_, groups) => Vec::from_iter(groups.iter().map(|group| sentence(group, words))).join(" "),
    }
}

fn sentence(group: &Group, words: Words) -> String {
    let jobs = match (&group.user, group.users) {
        (Some(user), _) => format!("Jobs of the user {}", named(user)),
        (None, 1) => "Jobs".into(),
        (None, users) => format!("Jobs of {} users", count(users)),
    };
    let share = whole_percent(group.share);
    match &group.bottleneck {
        Bottleneck::Limit { limit } => format!(
            "{jobs} that are held by the limit {} make up {share} of all waiting.",
            named(limit)
        ),
        Bottleneck::Nodes { partition, need } => {
            let place = if partition.is_empty() {
                String::new()
            } else {
                format!(" in the partition {}", named(partition))
            };
            let nodes = counted(group.nodes, "node");
            let need = needing(need)
                .map(|need| format!(" that need {need} ({nodes})"))
                .unwrap_or_default();
            format!(
                "{jobs}{place}{need} make up {share} of all waiting, and mostly wait {}.",
                names(group.reason, words).1
            )
        }
    }
}

pub fn add(document: &mut Document, advice: &Advice, words: Words) {
    let found = &advice.diagnosis;
    document.table(reasons(found, words));
    let limits = found.limits.iter().take(MOST_ROWS).map(|held| {
        [
            held.limit.clone(),
            percent(held.job_min / found.total_min()),
        ]
    });
    document.table(Table::new(["Limit", "Share of waiting"]).with_rows(limits));
    if advice.honest_users.iter().any(Option::is_some) {
        add_over_requesters(
            document,
            &found.over_requesters,
            &advice.honest_users,
            words,
        );
    }
}

fn reasons(found: &Diagnosis, words: Words) -> Table {
    let share = |name: Option<&str>, hold: Option<Hold>| {
        let waits = found.waiting.iter().filter(|waiting| {
            name.is_none_or(|name| waiting.partition == name)
                && hold.is_none_or(|hold| waiting.reason == hold)
        });
        waits.map(|waiting| waiting.job_min).sum::<f64>() / found.total_min()
    };
    let mut partitions: Vec<&str> = found
        .waiting
        .iter()
        .map(|waiting| waiting.partition.as_str())
        .collect();
    partitions.sort_by(|a, b| {
        share(Some(b), None)
            .total_cmp(&share(Some(a), None))
            .then(a.cmp(b))
    });
    partitions.dedup();
    let holds: Vec<Hold> = Hold::ALL
        .into_iter()
        .filter(|&hold| share(None, Some(hold)) > 0.0)
        .collect();
    let row = |name: Option<&str>| {
        let title = match name {
            None => "all",
            Some("") => "no listed partition",
            Some(name) => name,
        };
        let cells = holds
            .iter()
            .copied()
            .map(Some)
            .chain([None])
            .map(|hold| percent(Some(share(name, hold)).filter(|&share| share > 0.0)));
        Vec::from_iter([title.to_owned()].into_iter().chain(cells))
    };
    let headers = ["Share of waiting, by what a job lacks"]
        .into_iter()
        .chain(holds.iter().map(|&hold| names(hold, words).0))
        .chain(["All"]);
    let rows = partitions
        .iter()
        .take(MOST_ROWS)
        .map(|&name| Some(name))
        .chain((partitions.len() > 1).then_some(None));
    Table::new(headers).with_rows(rows.map(row))
}

fn add_over_requesters(
    document: &mut Document,
    users: &[OverRequester],
    effects: &[Option<Change>],
    words: Words,
) {
    let row = |(user, &change): (&OverRequester, &Option<Change>)| {
        let facts = [
            user.user.clone(),
            count(user.jobs),
            percent(user.median_share_used),
            figure(user.spare_cpu_min / 60.0),
        ];
        let spread = interval(change.filter(|change| change.interval[0] < change.interval[1]));
        Vec::from_iter(
            facts
                .into_iter()
                .map(Cell::from)
                .chain([changed(change, Unit::Minutes, words), spread.into()]),
        )
    };
    let others = format!("Others' delay ({})", words.unit(Unit::Minutes));
    let headers = [
        "User who over-requests time",
        "Jobs",
        "Limit used",
        &format!("Spare {}-hours", words.token),
        &others,
        "Interval",
    ];
    document.table(Table::new(headers).with_rows(users.iter().zip(effects).map(row)));
    if !users.is_empty() {
        document.text(
            "Limit used is the median share of its time limit that a job uses. Others' delay is \
             the mean delay of all other users if this user had set honest limits, a fifth more \
             than each job's run time.",
        );
    }
}
