//! A seeded fleet of scrape targets that speaks remote write, for the demo and the benchmark.
//!
//! Its samples depend on the [`Fleet`] alone, not on how they are split among senders or requests.

mod exporter;
mod service;
mod target;

pub use super::sender::Sender;
pub use exporter::Exporter;
pub use service::{JOBS, SERVICE_SERIES, service};

use crate::model::Millis;
use target::Slot;

#[derive(Clone, Copy)]
pub struct Fleet {
    pub seed: u64,
    /// How many are alive at a time.
    pub targets: usize,
    /// Declares one target's series.
    pub blueprint: fn(&mut Exporter<'_>),
    pub start: Millis,
    pub interval: Millis,
    /// How many different offsets within the interval the targets are scraped at, at most.
    pub phases: usize,
    pub troubles: Troubles,
}

/// What goes wrong, as the chance that it does at one scrape of one target.
#[derive(Clone, Copy, Debug, Default)]
pub struct Troubles {
    /// Its series end with stale markers, and new ones take their place.
    pub replaced: f64,
    /// Its counters start again from zero.
    pub restarted: f64,
    pub missed: f64,
    /// The scrape is up to 400 ms late.
    pub late: f64,
}

impl Fleet {
    /// Splits the targets among at most `count` senders, which can run side by side.
    pub fn senders(&self, count: usize) -> Vec<Sender> {
        let share = self.targets.div_ceil(count).max(1);
        let sender = |first: usize| {
            let slots = first..self.targets.min(first + share);
            Sender::new(slots.map(|slot| Slot::new(*self, slot)))
        };
        (0..self.targets).step_by(share).map(sender).collect()
    }
}
