//! A seeded fleet of scrape targets that speaks remote write, for the demo and the benchmark.
//!
//! Its samples depend on the [`Fleet`] alone, not on how they are split among senders or requests.

mod exporter;
mod request;
mod service;
mod source;
mod target;

use anyhow::Result;

pub use exporter::Exporter;
pub use service::{JOBS, SERVICE_SERIES, service};

use crate::model::Millis;
use request::Request;
use target::{Scrapes, Target};

/// Prometheus's default `max_samples_per_send`. A target is never split, so it may be exceeded.
const REQUEST_SAMPLES: usize = 2000;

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
        let sender = |first: usize| Sender {
            fleet: *self,
            targets: (first..self.targets.min(first + share))
                .map(|slot| Target::new(self, slot))
                .collect(),
            scrapes: Scrapes::default(),
            request: Request::default(),
        };
        (0..self.targets).step_by(share).map(sender).collect()
    }
}

pub struct Sender {
    fleet: Fleet,
    targets: Vec<Target>,
    scrapes: Scrapes,
    request: Request,
}

impl Sender {
    /// Gives `send` snappy-compressed remote write 1.0 bodies with every sample up to `until` that
    /// it has not had yet, and counts those samples.
    pub fn send_until(
        &mut self,
        until: Millis,
        mut send: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<usize> {
        let mut sent = 0;
        let mut flush = |request: &mut Request| {
            sent += request.samples();
            send(request.finish()?)
        };
        for target in &mut self.targets {
            while target.is_due(until) {
                target.scrape_until(&self.fleet, until, &mut self.scrapes);
                self.request.push(target.series(), &self.scrapes);
                if self.request.samples() >= REQUEST_SAMPLES {
                    flush(&mut self.request)?;
                }
            }
        }
        if self.request.samples() > 0 {
            flush(&mut self.request)?;
        }
        Ok(sent)
    }

    /// Passes over the samples up to `until`, and counts them.
    pub fn skip_until(&mut self, until: Millis) -> usize {
        let mut skipped = 0;
        for target in &mut self.targets {
            while target.is_due(until) {
                target.scrape_until(&self.fleet, until, &mut self.scrapes);
                skipped += self.scrapes.values.len();
            }
        }
        skipped
    }
}
