//! One place in the fleet, and the processes that fill it one after another.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Exporter, Fleet, JOBS};
use crate::cli::demo::request::{Scrapes, Series};
use crate::cli::demo::sender::Target;
use crate::cli::demo::source::Source;
use crate::model::{Millis, STALE_MARKER};

const MOST_LATE: Millis = Millis(400);

pub struct Slot {
    fleet: Fleet,
    slot: usize,
    /// How many processes have had this slot.
    generations: usize,
    has_ended: bool,
    rng: Xoshiro256PlusPlus,
    /// When the next scrape should happen, and when it does.
    scheduled: Millis,
    due: Millis,
    series: Vec<Series>,
    sources: Vec<Source>,
}

impl Slot {
    pub fn new(fleet: Fleet, slot: usize) -> Self {
        let hash = |number: usize| xxh3_64_with_seed(&(number as u64).to_le_bytes(), fleet.seed);
        let phase = hash(slot % fleet.phases) % fleet.interval.0 as u64;
        let first = fleet.start + Millis(phase as i64 + 1);
        Self {
            fleet,
            slot,
            generations: 0,
            has_ended: true,
            rng: Xoshiro256PlusPlus::seed_from_u64(hash(slot)),
            scheduled: first,
            due: first,
            series: Vec::new(),
            sources: Vec::new(),
        }
    }

    fn start_process(&mut self, fleet: &Fleet) {
        let mut exporter = Exporter::new(self.slot, self.generations, fleet.targets, &mut self.rng);
        (fleet.blueprint)(&mut exporter);
        (self.series, self.sources) = exporter.finish();
        self.generations += 1;
        self.has_ended = false;
    }

    fn scrape(&mut self, fleet: &Fleet, values: &mut Vec<f64>) {
        if self.rng.random_bool(fleet.troubles.replaced) {
            values.extend(std::iter::repeat_n(STALE_MARKER, self.series.len()));
            self.has_ended = true;
            return;
        }
        if self.rng.random_bool(fleet.troubles.restarted) {
            self.sources.iter_mut().for_each(Source::restart);
        }
        let load = self.load(self.scheduled - fleet.start);
        for source in &mut self.sources {
            source.advance(fleet.interval.as_seconds(), load, &mut self.rng, values);
        }
    }

    fn schedule(&mut self, fleet: &Fleet) {
        let missed = self.rng.random_bool(fleet.troubles.missed);
        self.scheduled = self.scheduled + fleet.interval * (1 + i64::from(missed));
        let is_late = self.rng.random_bool(fleet.troubles.late);
        let delay = if is_late { self.rng.random_range(1..=MOST_LATE.0) } else { 0 };
        self.due = self.scheduled + Millis(delay);
    }

    /// How busy it is, around 1: a daily wave and a shorter one, in step within a job.
    fn load(&self, age: Millis) -> f64 {
        let job = (self.slot % JOBS.len()) as f64;
        let wave = |seconds: f64| (TAU * age.as_seconds() / seconds + job).sin();
        1.0 + 0.3 * wave(86_400.0) + 0.15 * wave(2400.0 + 170.0 * job)
    }
}

impl Target for Slot {
    fn is_due(&self, until: Millis) -> bool {
        self.due <= until
    }

    fn series(&self) -> &[Series] {
        &self.series
    }

    fn scrape_until(&mut self, until: Millis, scrapes: &mut Scrapes) {
        let fleet = self.fleet;
        if self.has_ended {
            self.start_process(&fleet);
        }
        while self.is_due(until) && !self.has_ended {
            scrapes.times.push(self.due);
            self.scrape(&fleet, &mut scrapes.values);
            self.schedule(&fleet);
        }
    }
}
