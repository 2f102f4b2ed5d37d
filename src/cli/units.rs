//! Sizes and durations as flags spell them.

use std::time::Duration;

pub use crate::model::ByteSize;
use crate::model::Millis;
use crate::promql;

/// A size that must not be zero.
pub fn positive_size(text: &str) -> Result<ByteSize, &'static str> {
    Some(text.parse()?).filter(|size: &ByteSize| size.0 > 0).ok_or("must be more than zero")
}

/// A size for which a forgotten unit would cost data. Only zero may go without.
pub fn size_with_unit(text: &str) -> Result<ByteSize, &'static str> {
    let has_unit = |size: &ByteSize| size.0 == 0 || text.ends_with(char::is_alphabetic);
    Some(text.parse()?).filter(has_unit).ok_or("needs a unit, as in 512MB or 100GB")
}

/// A duration such as `1h30m`, or `0`.
pub fn span(text: &str) -> Result<Millis, &'static str> {
    promql::parse_duration(text).map_err(|_| "expected a duration such as 30s, 1h30m or 15d")
}

pub fn positive_span(text: &str) -> Result<Millis, &'static str> {
    Some(span(text)?).filter(|&span| span > Millis::ZERO).ok_or("must be more than zero")
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    positive_span(text).map(|span| Duration::from_millis(span.0.unsigned_abs()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_of_retention_needs_a_unit_unless_it_is_zero() {
        let read = ["100", "1e9", "100B", "2GB", "0"].map(|text| size_with_unit(text).ok());
        assert_eq!(read, [None, None, Some(100), Some(2 << 30), Some(0)].map(|b| b.map(ByteSize)));
    }
}
