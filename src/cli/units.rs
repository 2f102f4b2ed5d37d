//! Sizes and durations as flags spell them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::model::Millis;
use crate::promql;

/// A size such as `512MB`. As in Prometheus, `MB` and `MiB` are both 2^20 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ByteSize(pub u64);

const PREFIXES: [&str; 6] = ["", "Ki", "Mi", "Gi", "Ti", "Pi"];

impl ByteSize {
    pub fn of(bytes: usize) -> Self {
        Self(bytes as u64)
    }

    pub fn bytes(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl FromStr for ByteSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = text[number.len()..].to_lowercase();
        let unit = unit.trim_end_matches('b').trim_end_matches('i');
        let power = ["", "k", "m", "g", "t", "p"].iter().position(|own| *own == unit);
        let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
        let (number, power) = number.zip(power).ok_or("expected a size such as 512MB or 1.5GiB")?;
        Ok(Self((number * 1024f64.powi(power as i32)) as u64))
    }
}

/// To two decimals of the largest unit that fits.
impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog(1024) as usize).min(PREFIXES.len() - 1);
        let number = self.0 as f64 / 1024f64.powi(power as i32);
        write!(f, "{}{}B", (number * 100.0).round() / 100.0, PREFIXES[power])
    }
}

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
    fn sizes_are_powers_of_two_however_they_are_spelled() {
        for (text, bytes) in
            [("100", 100), ("0B", 0), ("512MB", 512 << 20), ("1.5GiB", 3 << 29), ("2 k", 2048)]
        {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)), "{text}");
        }
        for bad in ["", "MB", "-1GB", "5 parsecs", "NaN", "1,5GB"] {
            assert!(bad.parse::<ByteSize>().is_err(), "{bad}");
        }
        assert_eq!([0, 1023, 3 << 29].map(|b| ByteSize(b).to_string()), ["0B", "1023B", "1.5GiB"]);
    }

    #[test]
    fn a_size_of_retention_needs_a_unit_unless_it_is_zero() {
        let read = ["100", "1e9", "100B", "2GB", "0"].map(|text| size_with_unit(text).ok());
        assert_eq!(read, [None, None, Some(100), Some(2 << 30), Some(0)].map(|b| b.map(ByteSize)));
    }
}
