//! Reads the tree of capacity queues from Hadoop's `capacity-scheduler.xml` or from a TOML file.
//! The resulting `QueueTree` configures the `capacity` policy.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::core::error::{Error, Result, listed, quoted, some_of};
use crate::core::limits;
use crate::core::policy::queue_tree::QueueTree;
use crate::edges::table::{ReadSummary, Source};

const PREFIX: &str = "yarn.scheduler.capacity.";
const MOST_QUEUES: usize = 10_000;

/// Hadoop's properties, keyed by their names without `PREFIX`. A TOML file is converted to the same
/// properties, so that both formats go through the same checks.
type Properties = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct QueueFile {
    #[serde(alias = "queues")]
    queue: Vec<QueueEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct QueueEntry {
    /// The name of a nested queue is its dotted path, such as `a.x`.
    name: String,
    capacity: f64,
    maximum_capacity: Option<f64>,
    minimum_user_limit_percent: Option<f64>,
    user_limit_factor: Option<f64>,
}

pub fn read_queues(source: &Source) -> Result<(QueueTree, ReadSummary)> {
    let text = source.text()?;
    let mut read = ReadSummary {
        file: source.name().into(),
        ..ReadSummary::default()
    };
    let properties = if text.trim_start().starts_with('<') {
        from_xml(&text, &mut read)?
    } else {
        from_toml(source.toml()?)
    };
    let tree = build(&properties).map_err(|problem| Error::in_file(source.name(), problem))?;
    let ignored = ignored(&properties, &tree);
    if !ignored.is_empty() {
        read.warn(format!(
            "not modelled, or of no listed queue: {}",
            listed(ignored)
        ));
    }
    Ok((tree, read))
}

/// Returns the keys that have no effect, because Ares does not model them or because their queue is
/// not in the tree.
fn ignored<'p>(properties: &'p Properties, tree: &QueueTree) -> Vec<&'p String> {
    const APPLIED: [&str; 6] = [
        "queues",
        "capacity",
        "maximum-capacity",
        "minimum-user-limit-percent",
        "user-limit-factor",
        "state",
    ];
    let paths: rustc_hash::FxHashSet<&str> = tree
        .queues
        .iter()
        .map(|queue| queue.path.as_str())
        .collect();
    let is_applied = |key: &str| match key.split_once(".user-settings.") {
        Some((path, setting)) => paths.contains(path) && setting.ends_with(".weight"),
        None => key
            .rsplit_once('.')
            .is_some_and(|(path, setting)| paths.contains(path) && APPLIED.contains(&setting)),
    };
    // Queue mappings are applied separately. Access control lists do not matter, because every job
    // in a trace was allowed to run.
    let matters = |key: &str, value: &str| {
        !value.is_empty() && key != "queue-mappings" && !key.contains(".acl_")
    };
    properties
        .iter()
        .filter(|(key, value)| matters(key, value) && !is_applied(key))
        .map(|(key, _)| key)
        .collect()
}

fn from_xml(text: &str, read: &mut ReadSummary) -> Result<Properties> {
    let file = &read.file;
    // The parser recurses, so deep nesting must be refused before it starts.
    let tags = text.split('<').skip(1).filter(|tag| {
        !tag.starts_with(['!', '?']) && !tag.split('>').next().is_some_and(|tag| tag.ends_with('/'))
    });
    let mut depths = tags.scan(0usize, |depth, tag| {
        *depth = if tag.starts_with('/') {
            depth.saturating_sub(1)
        } else {
            *depth + 1
        };
        Some(*depth)
    });
    if depths.any(|depth| depth > 4 * limits::HIERARCHY_DEPTH) {
        return Err(Error::in_file(
            file,
            "its elements nest too deeply for a capacity-scheduler.xml",
        ));
    }
    let document = roxmltree::Document::parse(text.trim_start()).map_err(|error| {
        Error::at_line(
            file,
            error.pos().row.into(),
            format!("not valid XML: {error}"),
        )
    })?;
    let properties = document
        .descendants()
        .filter(|node| node.has_tag_name("property"))
        .filter_map(|property| {
            let child = |tag: &str| {
                // An XML comment splits the text around it into several nodes.
                let texts = property
                    .children()
                    .find(|node| node.has_tag_name(tag))?
                    .children()
                    .filter(|node| node.is_text());
                Some(
                    texts
                        .filter_map(|node| node.text())
                        .collect::<String>()
                        .trim()
                        .to_owned(),
                )
            };
            Some((
                child("name")?.strip_prefix(PREFIX)?.to_owned(),
                child("value")?,
            ))
        });
    let (mut all, mut twice) = (Properties::new(), Vec::new());
    for (key, value) in properties {
        twice.extend(all.insert(key.clone(), value).map(|_| key));
    }
    if !twice.is_empty() {
        read.warn(format!(
            "these are set twice, and as in Hadoop the last value counts: {}",
            some_of(&twice)
        ));
    }
    Ok(all)
}

fn from_toml(file: QueueFile) -> Properties {
    let mut properties = Properties::new();
    for queue in file.queue {
        let path = format!("root.{}", queue.name.trim_start_matches("root."));
        let (parent, name) = path.rsplit_once('.').unwrap_or_default();
        properties
            .entry(format!("{parent}.queues"))
            .or_default()
            .extend([name, ","]);
        let values = [
            ("capacity", Some(queue.capacity)),
            ("maximum-capacity", queue.maximum_capacity),
            (
                "minimum-user-limit-percent",
                queue.minimum_user_limit_percent,
            ),
            ("user-limit-factor", queue.user_limit_factor),
        ];
        properties.extend(
            values
                .into_iter()
                .filter_map(|(key, value)| Some((format!("{path}.{key}"), value?.to_string()))),
        );
    }
    properties
}

/// Builds the tree from the root down, one level after another.
fn build(properties: &Properties) -> Result<QueueTree, String> {
    let mut tree = QueueTree::root();
    let mut parent = 0;
    while parent < tree.queues.len() {
        add_children(&mut tree, parent, properties)?;
        parent += 1;
    }
    if tree.queues.len() == 1 {
        return Err(format!(
            "it defines no queues; expected {PREFIX}root.queues, or [[queue]] tables in TOML"
        ));
    }
    let is_reached = |parent: &&str| tree.queues.iter().any(|queue| queue.path == *parent);
    if let Some(orphan) = properties
        .keys()
        .filter_map(|key| key.strip_suffix(".queues"))
        .find(|parent| parent.starts_with("root") && !is_reached(parent))
    {
        return Err(format!(
            "{} has queues below it, but is not itself a queue",
            quoted(orphan)
        ));
    }
    let mappings = properties
        .get("queue-mappings")
        .map_or("", String::as_str)
        .split(',');
    let parts = mappings
        .map(|mapping| mapping.trim().split(':').collect::<Vec<_>>())
        .filter(|parts| parts.len() == 3);
    tree.mappings = parts
        .map(|parts| (parts[0] == "u", parts[1].into(), parts[2].into()))
        .collect();
    Ok(tree)
}

/// Checks the settings of the queues directly under `parent`, and adds those queues to the tree.
fn add_children(
    tree: &mut QueueTree,
    parent: usize,
    properties: &Properties,
) -> Result<(), String> {
    let above = tree.queues[parent].clone();
    let names = properties
        .get(&format!("{}.queues", above.path))
        .map_or("", String::as_str);
    let names: Vec<&str> = names
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect();
    if names.iter().collect::<rustc_hash::FxHashSet<_>>().len() < names.len() {
        return Err(format!(
            "a queue is listed twice under {}; keep one entry for it",
            above.path
        ));
    }
    if !names.is_empty()
        && (above.path.split('.').count() > limits::HIERARCHY_DEPTH
            || tree.queues.len() + names.len() > MOST_QUEUES)
    {
        return Err(format!(
            "the queues are past the limit of {} levels or {MOST_QUEUES} in all",
            limits::HIERARCHY_DEPTH
        ));
    }
    let text = |name: &str, key: &str| {
        properties
            .get(&format!("{}.{name}.{key}", above.path))
            .map(String::as_str)
    };
    // -1 means "no limit". Capacities may be weights, written `3w`.
    let number = |name: &str, key: &str, most: f64| match text(name, key) {
        None | Some("-1" | "-1.0") => Ok(None),
        Some(value) => match value.trim_end_matches('w').parse::<f64>() {
            Ok(number)
                if (0.0..=most).contains(&number)
                    || (value.ends_with('w') && number.is_normal() && number > 0.0) =>
            {
                Ok(Some(number))
            }
            _ => Err(format!(
                "{}.{name}.{key} must be a number from 0 to {most}, found {}",
                above.path,
                quoted(value)
            )),
        },
    };
    let capacities = names
        .iter()
        .map(|name| Ok(number(name, "capacity", 100.0)?.unwrap_or(0.0)))
        .collect::<Result<Vec<f64>, String>>()?;
    let total: f64 = capacities.iter().sum();
    let are_weights = names
        .iter()
        .all(|name| text(name, "capacity").is_some_and(|value| value.ends_with('w')));
    if !are_weights && (total - 100.0).abs() > 0.1 && (total > 0.0 || above.guarantee > 0.0) {
        return Err(format!(
            "the capacities of the queues under {} add up to {total}, and must add up to 100",
            above.path
        ));
    }
    for (name, capacity) in names.into_iter().zip(capacities) {
        let index = tree.add(
            parent,
            name,
            above.guarantee * capacity / total.max(f64::MIN_POSITIVE),
        );
        let queue = &mut tree.queues[index];
        queue.maximum =
            above.maximum * number(name, "maximum-capacity", 100.0)?.unwrap_or(100.0) / 100.0;
        queue.user_percent = number(name, "minimum-user-limit-percent", 100.0)?.unwrap_or(100.0);
        queue.user_factor = if text(name, "user-limit-factor").is_some() {
            number(name, "user-limit-factor", 1e9)?
        } else {
            Some(1.0)
        };
        queue.is_stopped |=
            text(name, "state").is_some_and(|state| state.eq_ignore_ascii_case("stopped"));
        let settings = format!("{}.user-settings.", queue.path);
        let user_settings = properties
            .range(settings.clone()..)
            .map_while(|(key, value)| Some((key.strip_prefix(&settings)?, value)));
        let weights = user_settings.filter_map(|(key, value)| {
            Some((
                key.strip_suffix(".weight")?.to_owned(),
                value
                    .parse()
                    .ok()
                    .filter(|weight| (0.0..1e9).contains(weight))?,
            ))
        });
        queue.user_weights.splice(0..0, weights);
        if queue.maximum + 1e-4 < queue.guarantee {
            return Err(format!(
                "the maximum of {} is below its capacity",
                queue.path
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xml_and_toml_give_the_same_nested_queues() {
        let pairs = "root.queues=a,b root.a.capacity=60 root.a.maximum-capacity=80 \
                     root.b.capacity=40 root.a.queues=x,y root.a.x.capacity=50 \
                     root.a.x.maximum-capacity=50 root.a.y.capacity=50";
        let property = |pair: &str| {
            format!(
                "<property><name>{PREFIX}{}</value></property>",
                pair.replace('=', "</name><value>")
            )
        };
        let xml = format!(
            "<configuration>{}</configuration>",
            pairs.split(' ').map(property).collect::<String>()
        );
        let toml = "queue = [{name='a', capacity=60, maximum-capacity=80}, {name='b', \
                    capacity=40}, {name='a.x', capacity=50, maximum-capacity=50}, {name='a.y', \
                    capacity=50}]";
        let tree = read_queues(&Source::from_bytes("queues.xml", xml))
            .unwrap()
            .0;
        assert_eq!(
            tree,
            read_queues(&Source::from_bytes("queues.toml", toml))
                .unwrap()
                .0
        );
        let x = &tree.queues[tree.leaf_named("x").unwrap()];
        assert_eq!(
            (x.path.as_str(), x.guarantee, x.maximum),
            ("root.a.x", 0.3, 0.4)
        );
        assert_eq!(tree.leaf_named("a"), None, "only leaves take work");
    }

    #[test]
    fn comments_leave_a_value_whole_and_what_is_not_applied_is_named() {
        let pairs = [
            ("root.queues", "a,<!-- c, -->b"),
            ("root.a.capacity", "1"),
            ("root.a.capacity", "<!-- 9 -->60"),
            ("root.b.capacity", "40"),
            ("root.c.capacity", "5"),
            ("root.a.priority", "2"),
        ];
        let properties = pairs.map(|(name, value)| {
            format!("<property><name>{PREFIX}{name}</name><value>{value}</value></property>")
        });
        let (tree, read) = read_queues(&Source::from_bytes(
            "q.xml",
            format!("<c>{}</c>", properties.concat()),
        ))
        .unwrap();
        assert_eq!(
            tree.queues
                .iter()
                .map(|queue| queue.guarantee)
                .collect::<Vec<_>>(),
            [1.0, 0.6, 0.4]
        );
        assert!(
            read.warnings[0].ends_with("counts: root.a.capacity")
                && read.warnings[1].ends_with("root.a.priority, root.c.capacity")
        );
    }

    #[test]
    fn siblings_must_add_up_to_a_hundred() {
        let error = read_queues(&Source::from_bytes(
            "q.toml",
            "queue = [{name='a', capacity=60}]",
        ))
        .unwrap_err();
        assert_eq!(
            error.to_string(),
            "q.toml: the capacities of the queues under root add up to 60, and must add up to 100"
        );
    }
}
