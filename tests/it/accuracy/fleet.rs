//! A seeded fleet that misbehaves in every way that grids must put up with.

use promgrid::model::histogram::Bucket;
use promgrid::model::{Histogram, HistogramSample, Labels, Millis, STALE_MARKER};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, LogNormal, Poisson};

use super::START;
use crate::support::Fixture;

pub const JOBS: [&str; 4] = ["api", "db", "edge", "odd"];
pub const ZONES: [&str; 2] = ["east", "west"];
/// cAdvisor stamps a sample up to so many milliseconds off the scrape.
const HOUSEKEEPING: i64 = 15_000;
const BOUNDS: [&str; 6] = ["0.05", "0.1", "0.25", "1", "2.5", "+Inf"];
const BUCKET_SHARES: [f64; 6] = [0.05, 0.3, 0.45, 0.18, 0.018, 0.002];

#[derive(Clone)]
pub enum Value {
    Float(f64),
    Histogram(Box<Histogram>),
}

/// All that one pod gave at one time.
#[derive(Clone)]
pub struct Scrape {
    pub time: Millis,
    pub samples: Vec<(std::sync::Arc<Labels>, Value)>,
}

pub struct Fleet {
    pub seed: u64,
    /// How many pods each job has at a time.
    pub pods: usize,
    pub length: Millis,
    /// The chance of each kind of mishap at each scrape.
    pub mishaps: f64,
}

impl Fleet {
    /// In order of time.
    pub fn scrapes(&self) -> Vec<Scrape> {
        let (mut random, mut scrapes) = (StdRng::seed_from_u64(self.seed), Vec::new());
        for (job, place) in
            JOBS.into_iter().flat_map(|job| (0..self.pods).map(move |place| (job, place)))
        {
            let mut born = START;
            for generation in 0.. {
                let pod = format!("{job}-{place}-{generation}");
                let mut pod =
                    Pod::new(&mut random, job, ZONES[place % ZONES.len()], &pod, generation == 0);
                born = pod.live(&mut random, born, self, &mut scrapes);
                if born >= START + self.length {
                    break;
                }
            }
        }
        scrapes.sort_by_key(|scrape| scrape.time);
        scrapes
    }
}

struct Pod {
    /// Of the gauge, the counter, the native histogram and each classic bucket.
    series: Vec<std::sync::Arc<Labels>>,
    /// The `odd` job has negative and non-finite values, and odd intervals.
    is_odd: bool,
    interval: Millis,
    jitter: i64,
    level: f64,
    requests: f64,
    buckets: [f64; 6],
}

impl Pod {
    fn new(random: &mut StdRng, job: &str, zone: &str, pod: &str, is_old: bool) -> Self {
        let named = |metric, bound| {
            Labels::from([
                ("__name__", metric),
                ("job", job),
                ("zone", zone),
                ("pod", pod),
                ("le", bound),
            ])
            .into()
        };
        let plain = ["load", "requests", "size"].map(|metric| named(metric, ""));
        let intervals: &[i64] = match job {
            "api" => &[15],
            "db" => &[15, 30, 60],
            "edge" => &[10, 15, 20],
            _ => &[15, 15, 30, 7, 45],
        };
        let age = if is_old { 1e4 } else { *[0.0, 0.5].choose(random).unwrap() };
        let level = LogNormal::new(3.0, 0.6).unwrap().sample(random);
        Self {
            series: plain
                .into_iter()
                .chain(BOUNDS.map(|bound| named("latency_bucket", bound)))
                .collect(),
            is_odd: job == "odd",
            interval: Millis::seconds(*intervals.choose(random).unwrap()),
            jitter: match *if job == "odd" { &[0, 400, 2000] } else { &[0, 3, 40] }
                .choose(random)
                .unwrap()
            {
                2000 if zone == ZONES[0] => HOUSEKEEPING,
                jitter => jitter,
            },
            level,
            requests: level * 15.0 * age,
            buckets: BUCKET_SHARES.map(|share| (share * level * 150.0 * age).round()),
        }
    }

    /// Is scraped until it dies, and says when that was.
    fn live(
        &mut self,
        random: &mut StdRng,
        born: Millis,
        fleet: &Fleet,
        scrapes: &mut Vec<Scrape>,
    ) -> Millis {
        let mut slot = born + Millis(random.random_range(1..=self.interval.0));
        while slot < START + fleet.length {
            let time = slot + Millis(random.random_range(0..=self.jitter.min(self.interval.0 - 1)));
            let time = time.min(START + fleet.length);
            let [dies, restarts, is_missed, is_down] =
                [(); 4].map(|()| random.random_bool(fleet.mishaps));
            if restarts {
                (self.requests, self.buckets) = (0.0, [0.0; 6]);
            }
            let values = self.advance(random, fleet.mishaps);
            let is_stale = (dies || is_down) && random.random_bool(0.7);
            if is_stale || !(dies || is_down || is_missed) {
                let values = values
                    .into_iter()
                    .map(|value| if is_stale { Value::Float(STALE_MARKER) } else { value });
                scrapes.push(Scrape {
                    time,
                    samples: self.series.iter().cloned().zip(values).collect(),
                });
            }
            slot = slot + self.interval * if is_down { random.random_range(2..40) } else { 1 };
            if dies {
                break;
            }
        }
        slot
    }

    fn advance(&mut self, random: &mut StdRng, mishaps: f64) -> Vec<Value> {
        let (noise, seconds) = (LogNormal::new(0.0, 0.4).unwrap(), self.interval.as_seconds());
        self.requests += self.level * seconds * noise.sample(random);
        for (count, share) in self.buckets.iter_mut().zip(BUCKET_SHARES) {
            *count += Poisson::new(share * self.level * seconds * 10.0).unwrap().sample(random);
        }
        let load = self.level * noise.sample(random) - if self.is_odd { 20.0 } else { 0.0 };
        let mut spoilt = |value| match self.is_odd && random.random_bool(mishaps) {
            true => *[f64::NAN, f64::INFINITY, -1.0, 0.0].choose(random).unwrap(),
            false => value,
        };
        let count = self.buckets.iter().sum();
        let positive =
            (0..).zip(self.buckets).map(|(index, count)| Bucket { index, count }).collect();
        let native = Histogram { schema: 1, count, sum: count, positive, ..Histogram::default() };
        let mut values = vec![
            Value::Float(spoilt(load)),
            Value::Float(spoilt(self.requests)),
            Value::Histogram(native.into()),
        ];
        let mut below = 0.0;
        values.extend(self.buckets.map(|count| {
            below += count;
            Value::Float(below)
        }));
        values
    }
}

pub fn send(fixture: &Fixture, scrapes: &[Scrape]) {
    for scrapes in scrapes.chunks(2000) {
        let mut batch = fixture.engine.store().batch();
        for Scrape { time, samples } in scrapes {
            for (labels, value) in samples {
                let key = labels.as_bytes();
                let series = batch.find(key).unwrap_or_else(|| batch.register(key, labels));
                match value {
                    Value::Float(value) => batch.push_float(series, *time, Millis::ZERO, *value),
                    Value::Histogram(value) => {
                        let sample = HistogramSample {
                            time: *time,
                            start: Millis::ZERO,
                            value: (**value).clone(),
                        };
                        batch.push_histogram(series, sample);
                    }
                }
            }
        }
        assert_eq!(batch.commit().unwrap().refused_total(), 0);
    }
}
