//! Finds the line on which a key is set in a settings file, for use in error messages.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The path from the top of a file to one of its tables. Each step is a key and an index, which is
/// used if the key holds a list.
pub type TablePath = Vec<(&'static str, usize)>;

fn entry<'t, 'i>(table: &'t DeValue<'i>, key: &str) -> Option<(usize, &'t Spanned<DeValue<'i>>)> {
    let (name, value) = table
        .as_table()?
        .iter()
        .find(|(name, _)| name.get_ref().replace('_', "-") == key.replace('_', "-"))?;
    Some((name.span().start, value))
}

fn follow<'t, 'i>(
    top: &'t Spanned<DeValue<'i>>,
    path: &TablePath,
) -> Option<&'t Spanned<DeValue<'i>>> {
    path.iter().try_fold(top, |table, &(key, position)| {
        let (_, value) = entry(table.get_ref(), key)?;
        value
            .get_ref()
            .as_array()
            .map_or(Some(value), |items| items.get(position))
    })
}

/// Returns the line of `key` in the first of `tables` that sets it. If none does, returns the line
/// on which the first table starts.
pub fn line_of(text: &str, tables: &[TablePath], key: &str) -> Option<u64> {
    let top = DeTable::parse(text).ok()?;
    let top = Spanned::new(top.span(), DeValue::Table(top.into_inner()));
    let of_key = tables
        .iter()
        .find_map(|path| Some(entry(follow(&top, path)?.get_ref(), key)?.0));
    let start = of_key.or_else(|| {
        let first = tables.first().filter(|path| !path.is_empty())?;
        Some(follow(&top, first)?.span().start)
    })?;
    Some(text.get(..start)?.matches('\n').count() as u64 + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_sought_in_its_own_table_and_then_in_those_inherited_from() {
        let text = "round = 1\nlist = [{ a = 1 },\n{ yield_limit = 2 }]\n[[t]]\n'a' = 1\n[[t]]\nb \
                    = 2\n[u]\nround = 3\n";
        let line = |path: TablePath, key| line_of(text, &[path, Vec::new()], key);
        assert_eq!(line(vec![("list", 1)], "yield-limit"), Some(3));
        assert_eq!(line(vec![("t", 0)], "a"), Some(5));
        assert_eq!(line(vec![("t", 1)], "a"), Some(6));
        assert_eq!(line(vec![("t", 1)], "round"), Some(1));
        assert_eq!(line(vec![("u", 0)], "round"), Some(9));
        assert_eq!(line(Vec::new(), "b"), None);
    }
}
