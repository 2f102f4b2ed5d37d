//! PromQL's type rules, with Prometheus's messages.

use super::error::{Fault, Result, refuse};
use super::functions::{Function, Kind, Meaning, Signature};
use super::syntax::{Binary, Head, Operator, Selector, Term, Tree};
use crate::ir::{Cardinality, Key};
use crate::model::{METRIC_NAME, Matcher, Quoted};

struct Typed<'t> {
    kind: Kind,
    /// Where the whole expression starts.
    offset: usize,
    /// Set if the expression is a selector and nothing more.
    selector: Option<&'t Selector<'t>>,
}

pub(super) fn query(tree: &Tree<'_>, is_range: bool) -> Result<()> {
    let root = tree.fold(term)?;
    root.check_selector()?;
    if is_range && !root.is_instant() {
        return Err(Fault::unplaced(format!(
            "invalid expression type \"{}\" for range query, must be Scalar or instant Vector",
            root.kind
        )));
    }
    Ok(())
}

fn term<'t>(term: &'t Term<'t>, operands: Vec<Typed<'t>>) -> Result<Typed<'t>> {
    let is_info = matches!(term.head, Head::Call { function, .. } if matches!(function.meaning, Meaning::Info));
    // The second argument of `info` selects labels, not series, so it may match anything.
    for operand in operands.iter().take(if is_info { 1 } else { usize::MAX }) {
        operand.check_selector()?;
    }
    let mut typed = Typed { kind: Kind::Vector, offset: term.offset, selector: None };
    typed.kind = match &term.head {
        Head::Number { .. } => Kind::Scalar,
        Head::Text(_) => Kind::Text,
        Head::Selector(selector) => {
            typed.selector = Some(selector);
            if selector.range.is_some() { Kind::Range } else { Kind::Vector }
        }
        Head::Sign { .. } if !operands[0].is_instant() => refuse!(
            term.offset,
            "unary expression only allowed on expressions of type scalar or instant vector, got \"{}\"",
            operands[0].kind
        ),
        Head::Sign { .. } | Head::Parentheses => operands[0].kind,
        Head::Binary(operator) => {
            typed.offset = operands[0].offset;
            binary(operator, term.offset, &operands[0], &operands[1])?
        }
        Head::Call { function, .. } => call(function, term.offset, &operands)?,
    };
    if term.subquery.is_none() {
        return Ok(typed);
    }
    typed.check_selector()?;
    if typed.kind != Kind::Vector {
        let found =
            if typed.kind == Kind::Range { "matrix".into() } else { typed.kind.to_string() };
        refuse!(typed.offset, "subquery is only allowed on instant vector, got {found} instead");
    }
    Ok(Typed { kind: Kind::Range, selector: None, ..typed })
}

fn binary(binary: &Binary, at: usize, left: &Typed<'_>, right: &Typed<'_>) -> Result<Kind> {
    let (Key::On(key) | Key::Ignoring(key)) = &binary.key;
    let scalars = [left, right].iter().filter(|side| side.kind == Kind::Scalar).count();
    if binary.as_bool && !binary.operator.is_comparison() {
        refuse!(at, "bool modifier can only be used on comparison operators");
    } else if scalars == 2 && binary.operator.is_comparison() && !binary.as_bool {
        refuse!(at, "comparisons between scalars must use BOOL modifier");
    }
    if let Cardinality::ManyToOne(copied) | Cardinality::OneToMany(copied) = &binary.cardinality
        && let Key::On(key) = &binary.key
        && let key = foldhash::HashSet::from_iter(key)
        && let Some(label) = copied.iter().find(|label| key.contains(label))
    {
        refuse!(at, "label {} must not occur in ON and GROUP clause at once", Quoted(label));
    }
    if let Some(side) = [left, right].iter().find(|side| !side.is_instant()) {
        refuse!(side.offset, "binary expression must contain only scalar and instant vector types");
    }
    let (start, symbol) = (left.offset, binary.operator.symbol());
    match (binary.operator, scalars) {
        (_, 1..) if !key.is_empty() => {
            refuse!(start, "vector matching only allowed between instant vectors")
        }
        (_, 1..) if binary.fills() => {
            refuse!(start, "filling in missing series only allowed between instant vectors")
        }
        (Operator::Sets(_), 1..) => {
            refuse!(start, "set operator \"{symbol}\" not allowed in binary scalar expression")
        }
        (Operator::Sets(_), _) if binary.cardinality != Cardinality::OneToOne => {
            refuse!(start, "no grouping allowed for \"{symbol}\" operation")
        }
        (Operator::Sets(_), _) if binary.fills() => {
            refuse!(start, "filling in missing series not allowed for set operators")
        }
        (_, 2) => Ok(Kind::Scalar),
        _ => Ok(Kind::Vector),
    }
}

fn call(function: &Function, offset: usize, arguments: &[Typed<'_>]) -> Result<Kind> {
    let Signature { parameters, arity, gives } = function.signature();
    let (name, found, (&least, &most)) =
        (function.name, arguments.len(), (arity.start(), arity.end()));
    if function.is_aggregation() && found == 0 {
        refuse!(offset, "no arguments for aggregate expression provided");
    } else if function.is_aggregation() && found != least {
        refuse!(
            offset,
            "wrong number of arguments for aggregate expression provided, expected {least}, got {found}"
        );
    } else if !arity.contains(&found) {
        let bound = if least == most {
            ""
        } else if found < least {
            "at least "
        } else {
            "at most "
        };
        let expected = found.clamp(least, most);
        refuse!(
            offset,
            "expected {bound}{expected} argument(s) in call to \"{name}\", got {found}"
        );
    }
    for (index, argument) in arguments.iter().enumerate() {
        let (expected, kind) = (parameters[index.min(parameters.len() - 1)], argument.kind);
        if kind != expected {
            let place = match (function.is_aggregation(), expected) {
                (true, Kind::Vector) => "aggregation expression".into(),
                (true, _) => "aggregation parameter".into(),
                (false, _) => format!("call to function \"{name}\""),
            };
            refuse!(argument.offset, "expected type {expected} in {place}, got {kind}");
        }
    }
    match (&function.meaning, arguments) {
        (Meaning::Info, [_, Typed { selector: None, offset, .. }]) => {
            refuse!(*offset, "expected label selectors only")
        }
        (
            Meaning::Info,
            [_, Typed { selector: Some(Selector { name: Some(_), .. }), offset, .. }],
        ) => {
            refuse!(*offset, "expected label selectors only, got vector selector instead")
        }
        _ => Ok(gives),
    }
}

impl Typed<'_> {
    fn is_instant(&self) -> bool {
        matches!(self.kind, Kind::Scalar | Kind::Vector)
    }

    fn check_selector(&self) -> Result<()> {
        let Some(Selector { name, matchers, .. }) = self.selector else { return Ok(()) };
        let mut names = matchers.iter().filter(|matcher| matcher.name() == METRIC_NAME);
        if let (Some(name), Some(other), Some(_)) = (name, names.next(), names.next()) {
            let other = Quoted(other.value());
            refuse!(self.offset, "metric name must not be set twice: \"{name}\" or {other}");
        } else if matchers.iter().all(Matcher::matches_empty) {
            refuse!(self.offset, "vector selector must contain at least one non-empty matcher");
        }
        Ok(())
    }
}
