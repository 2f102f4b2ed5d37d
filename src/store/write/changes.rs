//! Adds up what has been written, by metric and hour, so that one late sample does not make all
//! the time since look changed.

use crate::model::{Millis, TimeRange};
use crate::store::head::HOUR;

#[derive(Clone, Copy)]
pub struct Tally {
    pub metric: u32,
    hour: Millis,
    pub range: TimeRange,
    pub added: u64,
}

#[derive(Default)]
pub struct Changes {
    tallies: Vec<Tally>,
    positions: foldhash::HashMap<(u32, Millis), usize>,
    /// That of the last sample's tally, which the next one most likely shares.
    current: usize,
}

impl Changes {
    /// A request has some ten samples of each metric.
    pub fn for_samples(count: usize) -> Self {
        let metrics = (count / 8).min(1024);
        let positions = foldhash::HashMap::with_capacity_and_hasher(metrics, Default::default());
        Self { tallies: Vec::with_capacity(metrics), positions, current: 0 }
    }

    #[inline]
    pub fn note(&mut self, metric: u32, time: Millis) {
        let fits =
            |own: &Tally| own.metric == metric && (own.hour..own.hour + HOUR).contains(&time);
        if !self.tallies.get(self.current).is_some_and(fits) {
            self.switch_to(metric, time.floor(HOUR));
        }
        let tally = &mut self.tallies[self.current];
        (tally.range, tally.added) = (tally.range.hull(TimeRange::at(time)), tally.added + 1);
    }

    fn switch_to(&mut self, metric: u32, hour: Millis) {
        self.current = *self.positions.entry((metric, hour)).or_insert_with(|| {
            self.tallies.push(Tally { metric, hour, range: TimeRange::EMPTY, added: 0 });
            self.tallies.len() - 1
        });
    }

    pub fn tallies(&self) -> &[Tally] {
        &self.tallies
    }
}
