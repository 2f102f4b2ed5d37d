//! Numbers of bytes, as flags and the configuration spell them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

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

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}
