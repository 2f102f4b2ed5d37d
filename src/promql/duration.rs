//! Durations: `1h30m`, and arithmetic such as `max_of(step() * 4, 1m)`.

use super::Context;
use super::error::{Fault, Result, refuse};
use super::functions::Meaning;
use super::syntax::{Duration, Head, Operator, Tree};
use crate::ir::BinaryOp;
use crate::model::{Millis, Quoted};

/// What Go's nanoseconds can hold, about 292 years.
const LONGEST: Millis = Millis(i64::MAX / 1_000_000);

const UNITS: [(&str, Millis); 7] = [
    ("y", Millis::days(365)),
    ("w", Millis::days(7)),
    ("d", Millis::days(1)),
    ("h", Millis::hours(1)),
    ("m", Millis::minutes(1)),
    ("s", Millis::seconds(1)),
    ("ms", Millis(1)),
];

/// Units come from the longest to the shortest, each at most once.
pub(super) fn parse(text: &str) -> std::result::Result<Millis, String> {
    if text == "0" {
        return Ok(Millis::ZERO);
    }
    let (mut rest, mut units, mut total) = (text, UNITS.iter(), Millis::ZERO);
    loop {
        let (digits, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
        let (name, after) =
            after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let unit = units.find(|unit| unit.0 == name).filter(|_| !digits.is_empty());
        let (_, unit) =
            unit.ok_or_else(|| format!("not a valid duration string: {}", Quoted(text)))?;
        total = total + *unit * digits.parse().unwrap_or(i64::MAX);
        if total > LONGEST {
            return Err("duration out of range".into());
        } else if after.is_empty() {
            return Ok(total);
        }
        rest = after;
    }
}

pub(super) fn format(duration: Millis) -> String {
    if duration == Millis::ZERO {
        return "0s".into();
    }
    let mut text = String::from(if duration < Millis::ZERO { "-" } else { "" });
    let mut rest = duration.0.unsigned_abs();
    for (name, unit) in UNITS.map(|(name, unit)| (name, unit.0.unsigned_abs())) {
        // 90d is easier to read than 12w6d.
        let is_awkward = matches!(name, "y" | "w") && !rest.is_multiple_of(unit);
        if rest >= unit && !is_awkward {
            text += &format!("{}{name}", rest / unit);
            rest %= unit;
        }
    }
    text
}

/// A literal is rounded to nanoseconds, and then cut to milliseconds.
pub(super) fn from_seconds(seconds: f64) -> Option<Millis> {
    (seconds.abs() <= LONGEST.as_seconds()).then(|| {
        Millis((seconds * 1e3 + 5e-7f64.max(seconds.abs() * 1e-12).copysign(seconds)) as i64)
    })
}

impl Duration<'_> {
    /// An offset, which may be zero or negative.
    pub fn signed(&self, context: &Context) -> Result<Millis> {
        self.resolve(context, f64::NEG_INFINITY)
    }

    pub fn positive(&self, context: &Context) -> Result<Millis> {
        self.resolve(context, 0.0)
    }

    fn resolve(&self, context: &Context, above: f64) -> Result<Millis> {
        let tree = match self {
            Self::Fixed(duration) => return Ok(*duration),
            Self::Computed(tree) => tree,
        };
        let (seconds, offset) = (evaluate(tree, context)?, tree.0[0].offset);
        if !seconds.is_finite() {
            refuse!(offset, "duration is NaN or infinite");
        } else if seconds <= above {
            refuse!(offset, "duration must be greater than 0");
        } else if seconds.abs() > LONGEST.as_seconds() {
            refuse!(offset, "duration is out of range");
        }
        Ok(Millis((seconds * 1e3) as i64))
    }
}

fn evaluate(tree: &Tree<'_>, context: &Context) -> Result<f64> {
    tree.fold(|term, operands: Vec<f64>| {
        let bad = || Fault::at(term.offset, "expected number literal or duration expression");
        Ok(match (&term.head, &*operands) {
            (Head::Number { value, .. }, []) => *value,
            (Head::Sign { is_minus: true }, [value]) => -value,
            (Head::Sign { .. } | Head::Parentheses, [value]) => *value,
            (Head::Binary(binary), &[left, right]) => match (binary.operator, right) {
                (Operator::Values(BinaryOp::Divide), 0.0) => {
                    refuse!(term.offset, "division by zero")
                }
                (Operator::Values(BinaryOp::Modulo), 0.0) => refuse!(term.offset, "modulo by zero"),
                (Operator::Values(op), _) => op.apply(left, right),
                (Operator::Sets(_), _) => return Err(bad()),
            },
            (Head::Call { function, .. }, operands) => match (&function.meaning, operands) {
                (Meaning::Constant(_), []) if function.name == "step" && context.is_range => {
                    // Unlike the function of that name, this holds for a range of one step too.
                    context.steps.interval.as_seconds()
                }
                (Meaning::Constant(value), []) => value(context),
                (Meaning::OfScalars(op), &[left, right]) => op.apply(left, right),
                _ => return Err(bad()),
            },
            _ => return Err(bad()),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_descend_and_come_once() {
        assert_eq!(parse("1h30m5ms"), Ok(Millis(5_400_005)));
        assert_eq!(parse("0"), Ok(Millis::ZERO));
        for bad in [
            "",
            "5",
            "m",
            "1m1h",
            "1m1m",
            "1.5m",
            "-1m",
            "1m5",
            "1x",
            "293y",
            "9999999999999999999s",
        ] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn weeks_and_years_are_written_only_when_whole() {
        for text in ["0s", "90d", "2w", "1y", "366d", "1d2h3m4s5ms"] {
            assert_eq!(format(parse(text).unwrap()), text);
        }
    }

    #[test]
    fn every_millisecond_survives_being_written_in_seconds() {
        for millis in (-3000..3000).chain(LONGEST.0 - 3000..LONGEST.0).map(Millis) {
            assert_eq!(from_seconds(millis.as_seconds()), Some(millis));
        }
        assert_eq!(from_seconds(0.0019), Some(Millis(1)));
    }
}
