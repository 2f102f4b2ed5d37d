//! Adds up what has been written, by metric and hour, so that one late sample does not make all
//! the time since look changed.

use std::collections::BTreeMap;

use crate::model::{Millis, TimeRange};
use crate::store::head::HOUR;

#[derive(Clone, Copy)]
pub struct Tally {
    pub range: TimeRange,
    pub added: u64,
}

#[derive(Clone, Copy)]
struct Current {
    hour: TimeRange,
    tally: Tally,
}

const NOTHING: Tally = Tally { range: TimeRange::EMPTY, added: 0 };
const IDLE: Current = Current { hour: TimeRange::EMPTY, tally: NOTHING };

#[derive(Default)]
pub struct Changes {
    /// By metric: the hour of its last sample, which the next one most likely shares.
    current: Vec<Current>,
    touched: Vec<u32>,
    earlier: BTreeMap<(u32, Millis), Tally>,
}

impl Changes {
    #[inline]
    pub fn note(&mut self, metric: u32, time: Millis) {
        match self.current.get_mut(metric as usize) {
            Some(Current { hour, tally }) if hour.contains(time) => {
                *tally =
                    Tally { range: tally.range.hull(TimeRange::at(time)), added: tally.added + 1 };
            }
            _ => self.begin_hour(metric, time),
        }
    }

    fn begin_hour(&mut self, metric: u32, time: Millis) {
        if self.current.len() <= metric as usize {
            self.current.resize(metric as usize + 1, IDLE);
        }
        let start = time.floor(HOUR);
        let hour = TimeRange::new(start, start + HOUR - Millis(1));
        let begun = Current { hour, tally: Tally { range: TimeRange::at(time), added: 1 } };
        match std::mem::replace(&mut self.current[metric as usize], begun) {
            Current { tally: Tally { added: 0, .. }, .. } => self.touched.push(metric),
            ended => self.set_aside(metric, ended),
        }
    }

    fn set_aside(&mut self, metric: u32, Current { hour, tally }: Current) {
        let total = self.earlier.entry((metric, hour.first)).or_insert(NOTHING);
        *total = Tally { range: total.range.hull(tally.range), added: total.added + tally.added };
    }

    /// Each metric with each of its tallies, and forgets them.
    pub fn take(&mut self) -> Vec<(u32, Tally)> {
        let mut taken = Vec::with_capacity(self.touched.len());
        while let Some(metric) = self.touched.pop() {
            let current = std::mem::replace(&mut self.current[metric as usize], IDLE);
            if self.earlier.contains_key(&(metric, current.hour.first)) {
                self.set_aside(metric, current);
            } else {
                taken.push((metric, current.tally));
            }
        }
        let earlier = std::mem::take(&mut self.earlier);
        taken.extend(earlier.into_iter().map(|((metric, _), tally)| (metric, tally)));
        taken
    }
}
