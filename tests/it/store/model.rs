//! Random histories, each step of which is also applied to a plain map.

use std::collections::BTreeSet;

use promgrid::model::histogram::{Bucket, CUSTOM_SCHEMA};
use promgrid::model::*;
use promgrid::store::{Refusal, StoreOptions, check};
use rand::prelude::*;

use super::harness::*;
use crate::support::labels;

const SERIES: usize = 14;

struct History {
    random: StdRng,
    expected: Contents,
    /// The time that live writes have reached.
    clock: Millis,
    start: Millis,
    batches: Vec<Vec<Sample>>,
}

impl History {
    fn series(&mut self) -> (usize, Labels) {
        let number = self.random.random_range(0..SERIES);
        let extra =
            if number % 4 == 0 { format!(", extra=\"{}\"", number / 8) } else { String::new() };
        (number, labels(&format!("m{}{{instance=\"{}\"{extra}}}", number % 3, number / 3)))
    }

    /// Each series has its own kind of value, with a few of any other.
    fn value(&mut self, series: usize, time: Millis) -> (Millis, Value) {
        let (random, ticks) = (&mut self.random, (time - self.start).0 as f64);
        let odd = [STALE_MARKER, f64::NAN, -0.0, f64::INFINITY, 5e-324, 1e18, 0.001, f64::MIN];
        let value =
            match if random.random_bool(0.02) { random.random_range(0..7) } else { series % 6 } {
                0 => 42.0,
                1 => (ticks / 100.0).round() + f64::from(random.random_range(0..50)),
                2 => f64::from(random.random_range(-9999..9999)) / 100.0,
                3 => random.random(),
                4 => f64::from(random.random_range(0..900)) * 4096.0,
                5 => return (self.start, Value::Histogram(histogram(random))),
                _ => *odd.choose(random).unwrap(),
            };
        let start = if series % 5 == 1 { time.floor(Millis::hours(1)) } else { Millis::ZERO };
        (start, Value::Float(value.to_bits()))
    }

    fn samples_at(&mut self, times: &[Millis], series: usize) -> Vec<Sample> {
        let mut batch = Vec::new();
        for _ in 0..series {
            let (number, labels) = self.series();
            batch.extend(
                times.iter().map(|&time| ((labels.clone(), time), self.value(number, time))),
            );
        }
        // A batch's floats are taken before its histograms.
        batch.sort_by_key(|(_, (_, value))| matches!(value, Value::Histogram(_)));
        batch
    }

    fn scrapes(&mut self) -> Vec<Sample> {
        let count = *[1, 1, 3, 20, 300].choose(&mut self.random).unwrap();
        let jitter = self.random.random_range(1..5);
        let times = Vec::from_iter((0..count).map(|_| {
            self.clock = self.clock + Millis::seconds(15);
            self.clock + Millis(self.random.random_range(0..jitter))
        }));
        self.samples_at(&times, if count > 100 { 2 } else { 6 })
    }

    fn past(&mut self) -> Millis {
        let ticks = self.random.random_range(-20..=(self.clock - self.start).0 / 15_000);
        self.start + Millis::seconds(15 * ticks)
    }

    fn range(&mut self) -> TimeRange {
        let (a, b) = (self.past(), self.past());
        *[TimeRange::ALL, TimeRange::new(a.min(b), a.max(b)), TimeRange::new(a, Millis::MAX)]
            .choose(&mut self.random)
            .unwrap()
    }

    fn matchers(&mut self) -> Vec<Matcher> {
        use MatchOp::*;
        let choices = [
            ("__name__", Equal, "m0"),
            ("__name__", Regex, "m1|m2|m9"),
            ("__name__", NotRegex, ".*1"),
            ("instance", Equal, "2"),
            ("instance", NotEqual, "0"),
            ("instance", Regex, "0|3"),
            ("instance", Regex, "[1-3].*"),
            ("extra", Equal, ""),
            ("extra", Regex, "|1"),
            ("extra", NotEqual, ""),
            ("extra", Regex, ".*"),
            ("unknown", NotEqual, "x"),
            ("unknown", Regex, ".+"),
        ];
        let count = self.random.random_range(1..=2);
        let chosen = choices.sample(&mut self.random, count);
        chosen.map(|&(name, op, value)| Matcher::new(name, op, value).unwrap()).collect()
    }

    fn write(&mut self, rig: &Rig, batch: Vec<Sample>) {
        let (mut added, mut duplicates, mut conflicts) = (Vec::new(), 0, 0);
        for (key, sample) in &batch {
            match self.expected.get(key) {
                Some((_, held)) if *held == sample.1 => duplicates += 1,
                Some(_) => conflicts += 1,
                None => {
                    self.expected.insert(key.clone(), sample.clone());
                    added.push(key);
                }
            }
        }
        rig.heard.take();
        let (committed, heard) = (rig.write(batch.clone()), rig.heard.take());
        assert_eq!(committed.duplicates, duplicates);
        assert_eq!(committed.superseded + committed.refused[Refusal::Conflict as usize], conflicts);
        assert_eq!(
            committed.floats + committed.histograms + committed.refused_total(),
            batch.len() as u64
        );
        assert_eq!(heard.iter().map(|(.., added)| *added).sum::<u64>(), added.len() as u64);
        assert!(added.iter().all(|key| covers(&heard, key)));
        self.batches.push(batch);
    }

    fn chosen(&self, matchers: &[Matcher], range: TimeRange) -> Contents {
        let accepts = |series: &Labels| matchers.iter().all(|m| m.matches(series.get(m.name())));
        let mut chosen = self.expected.clone();
        chosen.retain(|(series, time), _| range.contains(*time) && accepts(series));
        chosen
    }

    fn delete(&mut self, rig: &Rig) {
        let (matchers, range) = (self.matchers(), self.range());
        rig.heard.take();
        rig.store.delete(&matchers, range).unwrap();
        let heard = rig.heard.take();
        for key in self.chosen(&matchers, range).keys() {
            assert!(covers(&heard, key), "nobody has heard that {key:?} is gone");
            self.expected.remove(key);
        }
    }

    fn query(&mut self, rig: &Rig) {
        let (matchers, range) = (self.matchers(), self.range());
        let (expected, selection) =
            (self.chosen(&matchers, range), rig.store.select(&matchers, range).unwrap());
        assert_same(&read_selection(&selection, range).unwrap(), &expected);

        let rows = Vec::from_iter((0..selection.len()).map(|row| selection.labels(row)));
        if range == TimeRange::ALL {
            assert_eq!(
                BTreeSet::from_iter(&rows),
                expected.keys().map(|(series, _)| series).collect()
            );
        }
        for name in ["__name__", "instance", "extra"] {
            let column = selection.column(name);
            assert!(
                rows.iter().enumerate().all(|(row, series)| column.value(row) == series.get(name))
            );
            assert_eq!(
                BTreeSet::from_iter(column.dictionary.values()).len(),
                column.dictionary.size()
            );
        }
    }

    fn step(&mut self, rig: Rig) -> Rig {
        match self.random.random_range(0..100) {
            0..35 => {
                let batch = self.scrapes();
                self.write(&rig, batch);
            }
            35..47 => {
                let times = [self.past(), self.past(), self.past()];
                let batch = self.samples_at(&times, 4);
                self.write(&rig, batch);
            }
            47..55 => {
                let mut retry = self.batches.choose(&mut self.random).cloned().unwrap_or_default();
                retry.truncate(self.random.random_range(0..100));
                self.write(&rig, retry);
            }
            55..68 => rig.store.flush().unwrap(),
            68..71 => self.delete(&rig),
            71..73 => rig.store.clean_tombstones().unwrap(),
            73..77 => rig.store.wait_until_idle(),
            77..82 => return rig.restart(),
            82..84 => {
                rig.store.close().unwrap();
                return rig.restart();
            }
            _ => self.query(&rig),
        }
        rig
    }
}

fn histogram(random: &mut StdRng) -> Histogram {
    let (integer, custom, first) =
        (random.random_bool(0.8), random.random_bool(0.1), random.random_range(0..40) / 39);
    let mut count = || f64::from(random.random_range(0..1000)) / if integer { 1.0 } else { 7.0 };
    Histogram {
        schema: if custom { CUSTOM_SCHEMA } else { 3 },
        count: count(),
        sum: count() - 0.1,
        zero_threshold: 1e-128,
        zero_count: count(),
        positive: [first, 2, 5].map(|index| Bucket { index, count: count() }).into(),
        negative: vec![Bucket { index: -300, count: count() }],
        custom_bounds: custom.then(|| [0.5, 1.0, 2.0, 4.0, 8.0].into()),
        integer,
        ..Histogram::default()
    }
}

#[test]
fn the_store_holds_what_a_plain_map_holds() {
    for seed in 0..scale("PROMGRID_MODEL_SEEDS", 6) {
        println!("seed {seed}");
        // Recent blocks stay bit-packed; old ones are recoded, and the oldest merged across days.
        let start = yesterday() - Millis::days([0, 3, 400][seed as usize % 3]) - Millis::hours(9);
        let random = StdRng::seed_from_u64(seed);
        let mut history =
            History { random, expected: Contents::new(), clock: start, start, batches: Vec::new() };
        let head_bytes = if seed % 2 == 0 { 8_000 } else { 1 << 20 };
        let mut rig = Rig::with(StoreOptions { head_bytes, ..hasty() });
        for _ in 0..150 {
            if history.clock > Millis::now() - Millis::hours(2) {
                break;
            }
            rig = history.step(rig);
        }
        assert_same(&rig.contents(), &history.expected);
        let report = check(rig.folder.path()).unwrap();
        assert_eq!((report.faults.len(), report.samples), (0, history.expected.len() as u64));
    }
}
