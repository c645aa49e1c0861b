//! This is a recursive-descent parser for formulas, with one function for each level of precedence.

use winnow::ascii::float;
use winnow::combinator::{
    alt, cut_err, delimited, dispatch, empty, fail, opt, peek, preceded, repeat, separated,
    terminated,
};
use winnow::error::{ContextError, ErrMode, StrContext};
use winnow::token::{any, one_of, take_while};
use winnow::{ModalResult, Parser};

use super::{FUNCTIONS, Formula, NEGATE, Node, Operator};
use crate::core::error::quoted;
use crate::core::limits;

/// The text that remains to be parsed, and the names seen so far.
type Text<'t> = winnow::Stateful<&'t str, &'t mut Vec<String>>;

const MOST_NESTING: usize = 40;

impl Formula {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The parser recurses, so deep nesting must be refused before it starts.
        let depths = text.chars().scan(0usize, |depth, c| {
            *depth = (*depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
            Some(*depth)
        });
        if text.len() > limits::FORMULA_BYTES || depths.max().unwrap_or(0) > MOST_NESTING {
            return Err(format!(
                "it is past the limit of {} bytes or {MOST_NESTING} nested brackets",
                limits::FORMULA_BYTES
            ));
        }
        let mut seen = Vec::new();
        let mut root = terminated(sum, spaces)
            .parse(Text {
                input: text,
                state: &mut seen,
            })
            .map_err(|error| {
                let expected = error.inner().context().find_map(|context| match context {
                    StrContext::Label(expected) => Some(*expected),
                    _ => None,
                });
                let found = Some(text[error.offset()..].trim())
                    .filter(|rest| !rest.is_empty())
                    .map_or("its end".into(), quoted);
                format!(
                    "expected {}, found {found}",
                    expected.unwrap_or("one of + - * / ^")
                )
            })?;
        let mut names = seen.clone();
        names.sort_unstable();
        names.dedup();
        root.renumber(&|at| names.partition_point(|name| *name < seen[at]));
        Ok(Self { root, names })
    }
}

impl Node {
    fn binary(operator: Operator, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new([left, right]))
    }

    fn renumber(&mut self, new: &impl Fn(usize) -> usize) {
        match self {
            Self::Number(_) => {}
            Self::Variable(at) => *at = new(*at),
            Self::Call(_, argument) => argument.renumber(new),
            Self::Binary(_, sides) => sides.iter_mut().for_each(|side| side.renumber(new)),
        }
    }
}

fn spaces(text: &mut Text) -> ModalResult<()> {
    take_while(0.., char::is_whitespace).void().parse_next(text)
}

fn mark<'t>(mark: char) -> impl Parser<Text<'t>, char, ErrMode<ContextError>> {
    preceded(spaces, mark)
}

/// Parses operands that are separated by `symbol`, and combines them from left to right.
fn chain(
    text: &mut Text,
    symbol: char,
    operator: Operator,
    operand: fn(&mut Text) -> ModalResult<Node>,
) -> ModalResult<Node> {
    let mut left = operand(text)?;
    while opt(mark(symbol)).parse_next(text)?.is_some() {
        left = Node::binary(operator, left, operand(text)?);
    }
    Ok(left)
}

// `-` binds tighter than `+`, and `/` binds tighter than `*`. This only affects how results are
// rounded, but stored rules rely on that rounding.
fn sum(text: &mut Text) -> ModalResult<Node> {
    chain(text, '+', Operator::Add, |text| {
        chain(text, '-', Operator::Subtract, product)
    })
}

fn product(text: &mut Text) -> ModalResult<Node> {
    chain(text, '*', Operator::Multiply, |text| {
        chain(text, '/', Operator::Divide, |text| signed(text, power))
    })
}

fn signed(text: &mut Text, operand: fn(&mut Text) -> ModalResult<Node>) -> ModalResult<Node> {
    let signs = repeat(0.., preceded(spaces, one_of(['+', '-'])));
    let is_negative = signs
        .fold(|| false, |is_negative, sign| is_negative != (sign == '-'))
        .parse_next(text)?;
    operand(text).map(|node| {
        if is_negative {
            Node::Call(&NEGATE, Box::new(node))
        } else {
            node
        }
    })
}

/// `a^b^c` is `(a^b)^c`, as in a spreadsheet.
fn power(text: &mut Text) -> ModalResult<Node> {
    chain(text, '^', Operator::Power, |text| signed(text, atom))
}

fn atom(text: &mut Text) -> ModalResult<Node> {
    let kinds = dispatch! { peek(any);
        '0'..='9' | '.' => float.verify(|number: &f64| number.is_finite()).map(Node::Number),
        'a'..='z' | 'A'..='Z' | '_' => name_or_call,
        '(' => delimited('(', sum, closing),
        _ => fail,
    };
    preceded(
        spaces,
        cut_err(kinds).context(StrContext::Label("a number, a name or `(`")),
    )
    .parse_next(text)
}

fn closing(text: &mut Text) -> ModalResult<char> {
    cut_err(mark(')'))
        .context(StrContext::Label("`)`"))
        .parse_next(text)
}

fn name_or_call(text: &mut Text) -> ModalResult<Node> {
    let start = text.input;
    let name = take_while(1.., |c: char| c.is_ascii_alphanumeric() || c == '_').parse_next(text)?;
    let call = delimited(mark('('), separated(1.., sum, mark(',')), closing).map(Some);
    let Some::<Vec<Node>>(mut arguments) = alt((call, empty.value(None))).parse_next(text)? else {
        text.state.push(name.into());
        return Ok(Node::Variable(text.state.len() - 1));
    };
    let operator = [
        ("min", Operator::Min),
        ("max", Operator::Max),
        ("atan2", Operator::Atan2),
    ]
    .into_iter()
    .find(|(known, _)| *known == name);
    let node = match (
        FUNCTIONS.iter().find(|function| function.name == name),
        operator,
        arguments.len(),
    ) {
        (Some(function), _, 1) => arguments
            .pop()
            .map(|argument| Node::Call(function, Box::new(argument))),
        (_, Some((_, operator)), 2)
        | (_, Some((_, operator @ (Operator::Min | Operator::Max))), 3..) => arguments
            .into_iter()
            .reduce(|left, right| Node::binary(operator, left, right)),
        _ => None,
    };
    let Some(node) = node else {
        text.input = start;
        let expected = "a function such as ln(a), sqrt(a), floor(a), min(a, b) or max(a, b)";
        return cut_err(fail)
            .context(StrContext::Label(expected))
            .parse_next(text);
    };
    Ok(node)
}
