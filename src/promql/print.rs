//! Writes a query in Prometheus's canonical form.

use super::duration;
use super::error::Result;
use super::syntax::{At, Binary, Duration, Head, Selector, Shift, Term, Tree};
use crate::ir::{Cardinality, Key, Reduction};
use crate::model::histogram::General;
use crate::model::{Matcher, Quoted, float_text, is_plain_label_name};

/// An expression longer than this is split, if it has parts.
const LINE_BYTES: usize = 100;

/// Lines, each with its level of indentation. Never empty.
type Block = Vec<(usize, String)>;

/// What stands around and between a term's operands.
#[derive(Default)]
struct Frame {
    before: String,
    between: String,
    after: &'static str,
}

pub(super) fn pretty(tree: &Tree<'_>) -> Result<String> {
    write(tree, LINE_BYTES)
}

pub(super) fn write(tree: &Tree<'_>, width: usize) -> Result<String> {
    let block = tree.fold(|term, operands| {
        let mut block = arrange(&term.head, frame(term)?, operands, width);
        if let Some(subquery) = &term.subquery {
            let step = subquery.step.as_ref().map(span).transpose()?.unwrap_or_default();
            let [at, offset] = shift(&subquery.shift)?;
            append(&mut block, &format!("[{}:{step}]{at}{offset}", span(&subquery.range)?));
        }
        Ok(block)
    })?;
    let lines = block.iter().map(|(level, text)| "  ".repeat(*level) + text);
    Ok(Vec::from_iter(lines).join("\n"))
}

fn frame(term: &Term<'_>) -> Result<Frame> {
    let only = |before| Frame { before, ..Frame::default() };
    let enclosed = |before| Frame { before, between: ", ".into(), after: ")" };
    Ok(match &term.head {
        &Head::Number { value, is_duration } => match duration::from_seconds(value) {
            Some(duration) if is_duration => only(duration::format(duration)),
            _ => only(float_text(value).replace('+', "")),
        },
        Head::Text(text) => {
            only(text.malformed.map_or(Quoted(&text.value).to_string(), Into::into))
        }
        Head::Selector(written) => only(selector(written)?),
        Head::Parentheses => enclosed("(".into()),
        Head::Sign { is_minus } => only(if *is_minus { "-" } else { "+" }.into()),
        Head::Binary(binary) => {
            Frame { between: format!(" {} ", operator(binary)), ..Frame::default() }
        }
        Head::Call { function, grouping } => enclosed(match grouping {
            Some(Reduction::Without(names)) => {
                format!("{} without {} (", function.name, labels(names))
            }
            Some(Reduction::By(names)) if !names.is_empty() => {
                format!("{} by {} (", function.name, labels(names))
            }
            _ => format!("{}(", function.name),
        }),
    })
}

fn arrange(head: &Head<'_>, frame: Frame, mut operands: Vec<Block>, width: usize) -> Block {
    let Frame { before, between, after } = frame;
    if operands.iter().all(|operand| operand.len() == 1) {
        let inside = Vec::from_iter(operands.iter().map(|operand| &*operand[0].1)).join(&between);
        let line = before.clone() + &inside + after;
        if line.len() <= width || operands.is_empty() {
            return vec![(0, line)];
        }
    }
    let indented = |block: Block| block.into_iter().map(|(level, text)| (level + 1, text));
    match head {
        Head::Sign { .. } => {
            let mut block = operands.swap_remove(0);
            block[0] = (0, before + &block[0].1);
            block
        }
        Head::Binary(_) => {
            let (right, left) = (operands.remove(1), operands.remove(0));
            indented(left).chain([(0, between.trim().into())]).chain(indented(right)).collect()
        }
        _ => {
            operands.iter_mut().rev().skip(1).for_each(|operand| append(operand, ","));
            let inside = operands.into_iter().flat_map(indented);
            [(0, before)].into_iter().chain(inside).chain([(0, after.into())]).collect()
        }
    }
}

fn append(block: &mut Block, text: &str) {
    if let Some((_, line)) = block.last_mut() {
        line.push_str(text);
    }
}

fn selector(selector: &Selector<'_>) -> Result<String> {
    let in_braces = &selector.matchers[..selector.matchers.len() - selector.name.iter().len()];
    let mut matchers = Vec::from_iter(in_braces.iter().map(Matcher::to_string));
    matchers.sort();
    let mut text = String::from(selector.name.unwrap_or_default());
    if !matchers.is_empty() || text.is_empty() {
        text += &format!("{{{}}}", matchers.join(","));
    }
    let extension = selector.extension.map_or(String::new(), |kind| format!(" {}", kind.name()));
    let [at, offset] = shift(&selector.shift)?;
    Ok(match &selector.range {
        Some(range) => format!("{text}[{}]{extension}{at}{offset}", span(range)?),
        None => format!("{text}{at}{extension}{offset}"),
    })
}

fn shift(shift: &Shift<'_>) -> Result<[String; 2]> {
    let at = match shift.at {
        Some(At::Time(time)) => format!(" @ {:.3}", time.as_seconds()),
        Some(At::Start) => " @ start()".into(),
        Some(At::End) => " @ end()".into(),
        None => String::new(),
    };
    let offset = shift.offset.as_ref().map(span).transpose()?;
    Ok([at, offset.map_or(String::new(), |offset| format!(" offset {offset}"))])
}

fn span(duration: &Duration<'_>) -> Result<String> {
    match duration {
        Duration::Fixed(duration) => Ok(duration::format(*duration)),
        Duration::Computed(tree) => write(tree, usize::MAX),
    }
}

fn operator(binary: &Binary) -> String {
    let mut words = vec![binary.operator.symbol().to_owned()];
    words.extend(binary.as_bool.then(|| "bool".into()));
    match (&binary.key, &binary.cardinality) {
        (Key::Ignoring(names), Cardinality::OneToOne) if names.is_empty() => {}
        (Key::Ignoring(names), _) => words.push(format!("ignoring {}", labels(names))),
        (Key::On(names), _) => words.push(format!("on {}", labels(names))),
    }
    match &binary.cardinality {
        Cardinality::OneToOne => {}
        Cardinality::ManyToOne(names) => words.push(format!("group_left {}", labels(names))),
        Cardinality::OneToMany(names) => words.push(format!("group_right {}", labels(names))),
    }
    let fills = match (binary.fill_left, binary.fill_right) {
        (left, right) if left == right => [("fill", left), ("fill", None)],
        (left, right) => [("fill_left", left), ("fill_right", right)],
    };
    words.extend(
        fills.iter().filter_map(|(word, value)| Some(format!("{word} ({})", General((*value)?)))),
    );
    words.join(" ")
}

pub(super) fn labels(names: &[String]) -> String {
    // Unquoted, these two would be read as numbers.
    let is_number = |name: &str| ["inf", "nan"].iter().any(|word| word.eq_ignore_ascii_case(name));
    let written = names.iter().map(|name| match is_plain_label_name(name) && !is_number(name) {
        true => name.clone(),
        false => Quoted(name).to_string(),
    });
    format!("({})", Vec::from_iter(written).join(", "))
}
