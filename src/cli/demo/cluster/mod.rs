//! A seeded Kubernetes cluster, as kube-prometheus scrapes it.
//!
//! The files in `exporters/` say which series each kind of [`object`] has, in the language that
//! [`catalog`] reads. Each section of them, for each object, is one [`target`]. The samples depend
//! on the [`Cluster`] alone, not on how they are split among senders or requests.

mod catalog;
mod object;
mod target;

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3;

use super::Sender;
use crate::model::Millis;
use catalog::{CATALOG, Timing};
use target::Exposition;

pub const SCRAPE_INTERVAL: Millis = Millis::seconds(30);

/// Picks metrics by their names.
pub type Wanted = fn(&str) -> bool;

#[derive(Clone, Copy, Debug)]
pub struct Cluster {
    pub seed: u64,
    /// The value of the label `cluster`.
    pub name: &'static str,
    pub nodes: usize,
    /// How many run at a time. Each has some 270 series, and each node some 1,100.
    pub pods: usize,
    pub start: Millis,
    /// Whether there are series in place of what kube-prometheus's recording rules give. They have
    /// the right labels and times, but their values do not follow from the others'.
    pub has_recorded_series: bool,
}

impl Cluster {
    /// With twenty pods on each node.
    pub fn new(nodes: usize, start: Millis) -> Self {
        Self { seed: 1, name: "prod", nodes, pods: 20 * nodes, start, has_recorded_series: true }
    }

    /// Splits the targets among `count` senders, which can run side by side.
    pub fn senders(&self, count: usize) -> Vec<Sender> {
        self.senders_of(|_| true, count)
    }

    /// As [`senders`](Self::senders), for only those of the catalog's metrics that are wanted.
    pub fn senders_of(&self, is_wanted: Wanted, count: usize) -> Vec<Sender> {
        let mut shares = Vec::from_iter((0..count.max(1)).map(|_| Vec::new()));
        let sections = CATALOG.iter().enumerate();
        let sections = sections
            .filter(|(_, own)| self.has_recorded_series || own.timing != Timing::Rule)
            .filter(|(_, own)| own.metrics.iter().any(|metric| is_wanted(&metric.name)));
        for (number, section) in sections {
            for (turn, object) in self.objects(section.kind).into_iter().enumerate() {
                let target = Exposition::new(*self, number, is_wanted, object);
                shares[(number + turn) % count.max(1)].push(target);
            }
        }
        shares.into_iter().map(Sender::new).collect()
    }

    /// The one source of chance: the same for the same seed and key.
    fn draw(&self, key: impl Hash) -> u64 {
        let mut hasher = Xxh3::with_seed(self.seed);
        key.hash(&mut hasher);
        hasher.finish()
    }

    /// A draw between 0 and 1, both excluded.
    fn share(&self, key: impl Hash) -> f64 {
        ((self.draw(key) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }
}
