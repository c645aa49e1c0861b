//! This module evaluates a job's Slurm constraint, which says what features its nodes must have.

const SIGNS: [char; 7] = ['&', ',', '|', '(', ')', '[', ']'];

/// Whether a node with these features meets the constraint. `&` and `|` have equal precedence and
/// are evaluated from left to right. A count, as in `a*2`, is ignored.
pub fn is_met(constraint: &str, features: &[String]) -> bool {
    let join = |(left, is_or): (bool, bool), right: bool| {
        if is_or { left || right } else { left && right }
    };
    let (mut outer, mut value, mut is_or) = (Vec::new(), true, false);
    for token in constraint.split_inclusive(SIGNS) {
        let (term, sign) = token.split_at(token.trim_end_matches(SIGNS).len());
        let name = term.split('*').next().unwrap_or(term).trim();
        if !name.is_empty() {
            value = join(
                (value, is_or),
                features.iter().any(|feature| feature == name),
            );
        }
        match sign {
            "(" | "[" => outer.push((
                std::mem::replace(&mut value, true),
                std::mem::take(&mut is_or),
            )),
            ")" | "]" => value = join(outer.pop().unwrap_or((true, false)), value),
            _ => is_or = sign == "|",
        }
    }
    value
}

/// Expands `[a|b]` into one constraint for each alternative, because it requires that all the nodes
/// have `a` or that all have `b`.
pub fn choices(constraint: &str) -> Vec<String> {
    let parts = constraint
        .split_once('[')
        .and_then(|(before, rest)| Some((before, rest.split_once(']')?)));
    match parts {
        Some((before, (inner, after))) if !inner.contains(['*', '(']) => inner
            .split('|')
            .map(|choice| format!("{before}({choice}){after}"))
            .collect(),
        _ => vec![constraint.into()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_is_read_from_left_to_right() {
        let constraints = [
            "",
            "a&b|c",
            "c|a&b",
            "c|(a&b)",
            "(a|c)&(c|b)",
            "[a|c]",
            "c*2",
        ];
        let met = constraints.map(|constraint| is_met(constraint, &["c".into()]));
        assert_eq!(met, [true, true, false, true, true, true, true]);
        assert_eq!(choices("x&[a|b]"), ["x&(a)", "x&(b)"]);
    }
}
