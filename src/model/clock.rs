//! The process's clock, which a benchmark can set apart from the system's to pass a day in minutes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::Millis;

static LEAD: AtomicI64 = AtomicI64::new(0);
static FIRST_LEAD: OnceLock<Millis> = OnceLock::new();

/// How far [`Millis::now`] is ahead of the system's clock. In a real server that is zero.
pub fn lead() -> Millis {
    Millis(LEAD.load(Relaxed))
}

/// After the first call, it never goes back.
pub fn set_lead(lead: Millis) {
    FIRST_LEAD.get_or_init(|| {
        LEAD.store(lead.0, Relaxed);
        lead
    });
    LEAD.fetch_max(lead.0, Relaxed);
}

/// [`Instant::now`], and as much later as the clock has been moved on. Upkeep is timed by this.
pub fn instant() -> Instant {
    let skipped = FIRST_LEAD.get().map_or(Millis::ZERO, |&first| lead() - first);
    Instant::now() + Duration::from_millis(skipped.0.unsigned_abs())
}

/// [`Instant::elapsed`], for one that [`instant`] gave.
pub fn since(then: Instant) -> Duration {
    instant().saturating_duration_since(then)
}
