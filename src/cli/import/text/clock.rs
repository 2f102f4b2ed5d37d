//! Timestamps, which OpenMetrics writes in seconds and Prometheus's text in milliseconds.

use super::{BadLine, shown};
use crate::model::Millis;
use crate::store::FURTHEST_AHEAD;

/// As seconds, this is in the year 5138; as milliseconds, in 1973.
const LEAST_MILLISECONDS: u64 = 100_000_000_000;
const LEAST_SECONDS: u64 = LEAST_MILLISECONDS / 1000;
/// More than a float's error in a time of our age, so that `.123` is never read as `.122`.
const ROUNDING_MILLIS: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Seconds,
    Milliseconds,
}

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// Where this is unknown, each timestamp's size has to show it.
    pub unit: Option<Unit>,
    /// For a sample with no timestamp.
    pub default: Millis,
    pub now: Millis,
}

impl Clock {
    #[inline]
    pub fn read(&self, text: &str) -> Result<Millis, BadLine> {
        self.read_or(text, None)
    }

    /// `usual` is the unit of a whole number that is too small to show its own.
    #[inline]
    pub fn read_or(&self, text: &str, usual: Option<Unit>) -> Result<Millis, BadLine> {
        let Ok(number) = text.parse::<i64>() else { return self.read_fraction(text) };
        let by_size = match number.unsigned_abs() {
            LEAST_MILLISECONDS.. => Some(Unit::Milliseconds),
            0 | LEAST_SECONDS.. => Some(Unit::Seconds),
            _ => usual,
        };
        self.check(match self.unit.or(by_size) {
            Some(Unit::Milliseconds) => Millis(number),
            Some(Unit::Seconds) => Millis::seconds(number),
            None => {
                let advice = "give --format=openmetrics or --format=prometheus";
                let problem = "could be in seconds or in milliseconds";
                return Err(format!("the timestamp {text} {problem}; {advice}").into());
            }
        })
    }

    fn read_fraction(&self, text: &str) -> Result<Millis, BadLine> {
        if self.unit == Some(Unit::Milliseconds) {
            return Err(format!("{} is not a whole number of milliseconds", shown(text)).into());
        }
        // Programs that hold every number as a float write milliseconds as `1.7e12`.
        match text.parse::<f64>() {
            Ok(number)
                if self.unit.is_none()
                    && number >= LEAST_MILLISECONDS as f64
                    && number.is_finite() =>
            {
                self.check(Millis(number as i64))
            }
            _ => self.check(Self::seconds(text)?),
        }
    }

    /// Parts of a millisecond are cut off.
    pub fn seconds(text: &str) -> Result<Millis, BadLine> {
        let seconds = text.parse().ok().filter(|seconds: &f64| seconds.is_finite());
        let seconds = seconds.ok_or_else(|| format!("{} is not a timestamp", shown(text)))?;
        Ok(Millis((seconds * 1000.0 + ROUNDING_MILLIS.copysign(seconds)) as i64))
    }

    /// The server would refuse such a sample too, but could not say on which line it is.
    #[inline]
    fn check(&self, time: Millis) -> Result<Millis, BadLine> {
        if time > self.now + FURTHEST_AHEAD && time > Millis::now() + FURTHEST_AHEAD {
            return Err(
                format!("the time {} ms lies in the future; is its unit right?", time.0).into()
            );
        }
        Ok(time)
    }
}
