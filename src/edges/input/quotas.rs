//! Reads the quota file: a table with one row for each AU, which gives the AU's parent and quota.

use crate::core::error::{Error, Result, quoted};
use crate::core::limits;
use crate::core::workload::AuTree;
use crate::edges::table::cell::is_missing;
use crate::edges::table::{Field, ReadSummary, RowStatus, Source, Table, TableSettings};

pub fn read_quotas(source: &Source, settings: &TableSettings) -> Result<(AuTree, ReadSummary)> {
    let table = Table::open_with(
        source,
        settings,
        &[&[Field::Au], &[Field::Parent], &[Field::Quota]],
    )?;
    [Field::Au, Field::Parent, Field::Quota]
        .into_iter()
        .try_for_each(|field| table.require(field))?;
    let mut tree = AuTree::default();
    let mut lines = Vec::new();
    // A parent such as `None` or `NA` marks a root, unless an AU really has that name.
    let mut null_like_names = std::collections::BTreeSet::new();
    table.any_row(|row| {
        null_like_names.extend(
            Some(row.text(Field::Au))
                .filter(|name| is_missing(name))
                .map(str::to_lowercase),
        );
        false
    });
    let read = table.read(|row| {
        let au = Some(tree.intern(row.text(Field::Au)))
            .filter(|&au| au != 0)
            .ok_or_else(|| row.expected(Field::Au, "an AU's id"))?;
        if let Some((_, first)) = tree
            .is_defined(au)
            .then(|| lines.iter().find(|(earlier, _)| *earlier == au))
            .flatten()
        {
            return Err(row.fault(
                Field::Au,
                format!(
                    "the AU {} is already on line {first}; keep one row for it",
                    quoted(tree.name(au))
                ),
            ));
        }
        let quota = row
            .count(Field::Quota)?
            .and_then(|quota| u32::try_from(quota).ok());
        let quota =
            quota.ok_or_else(|| row.expected(Field::Quota, "a quota of 0 or more tokens"))?;
        let parent = Some(row.text(Field::Parent))
            .filter(|name| !is_missing(name) || null_like_names.contains(&name.to_lowercase()));
        let parent = parent
            .map(|name| tree.intern(name))
            .filter(|&parent| parent != 0);
        tree.define(au, parent, quota);
        lines.push((au, row.line()));
        Ok(RowStatus::Used)
    })?;

    let fault = |au: u32, problem: String| {
        let line = lines
            .iter()
            .find(|(defined, _)| *defined == au)
            .map(|&(_, line)| line);
        Error::at(
            table.file(),
            line,
            table.header_of(Field::Parent).map(quoted),
            problem,
        )
    };
    if lines.is_empty() {
        return Err(Error::in_file(table.file(), "it has a header but no AUs"));
    }
    let with_undefined_parent = tree.all().find_map(|au| {
        let parent = tree.parent(au)?;
        (!tree.is_defined(parent)).then_some((au, parent))
    });
    if let Some((au, parent)) = with_undefined_parent {
        return Err(fault(
            au,
            format!(
                "the parent {} has no row; add one, or leave the parent empty for a root",
                quoted(tree.name(parent))
            ),
        ));
    }
    tree.parents_first().map_err(|au| {
        let (au, name) = (au as u32, quoted(tree.name(au as u32)));
        let ancestors: Vec<u32> = tree.lineage(au).take(tree.len() + 1).collect();
        match ancestors.len() > tree.len() {
            true => fault(
                au,
                format!("the parents of {name} form a cycle; every chain must end at a root"),
            ),
            false => fault(
                au,
                format!(
                    "{name} lies deeper than the limit of {} levels",
                    limits::HIERARCHY_DEPTH
                ),
            ),
        }
    })?;
    Ok((tree, read))
}
