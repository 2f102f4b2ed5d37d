//! The web configuration's `rate_limit`: one bucket of tokens for all requests.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(try_from = "Section")]
pub struct RateLimit {
    /// How often a token is added. Zero sets no limit.
    interval: Duration,
    burst: u32,
    /// When the bucket will be full again.
    full_at: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    interval: Option<String>,
    burst: Option<u32>,
}

impl TryFrom<Section> for RateLimit {
    type Error = &'static str;

    fn try_from(Section { interval, burst }: Section) -> Result<Self, Self::Error> {
        let interval = match interval.as_deref() {
            None | Some("0") => Some(Duration::ZERO),
            Some(text) => {
                text.parse::<jiff::SignedDuration>().ok().and_then(|own| own.try_into().ok())
            }
        };
        let interval = interval
            .filter(|own| own.as_secs() <= 86_400)
            .ok_or("interval must be a duration such as 100ms, of a day at most")?;
        let burst = burst.unwrap_or(0);
        if burst == 0 && !interval.is_zero() {
            return Err("a burst of 0 would refuse every request");
        }
        Ok(Self { interval, burst, full_at: Mutex::default() })
    }
}

impl RateLimit {
    /// Takes a token, if there is one.
    pub fn admits(&self, now: Instant) -> bool {
        if self.interval.is_zero() {
            return true;
        }
        let mut full_at = self.full_at.lock();
        let next = full_at.map_or(now, |own| own.max(now)) + self.interval;
        let has_token = next - now <= self.interval * self.burst;
        if has_token {
            *full_at = Some(next);
        }
        has_token
    }
}
