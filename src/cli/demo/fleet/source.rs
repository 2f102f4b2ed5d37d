//! How values move from scrape to scrape. All are decimals, as nearly all real ones are: whole
//! ticks, divided by a power of ten.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

pub enum Source {
    Constant(f64),
    Counter {
        ticks: Tally,
        per_unit: f64,
    },
    /// Log-normal, and drawn anew each time.
    Noise {
        median_ticks: f64,
        per_unit: f64,
    },
    /// A random walk in whole strides that stays within a quarter of `home`.
    Walk {
        ticks: f64,
        home: f64,
        stride: f64,
        per_unit: f64,
    },
    /// Gives each cumulative bucket, then the sum, then the count.
    Histogram {
        buckets: Vec<Bucket>,
        sum_millis: f64,
    },
}

/// A count of events that arrive at random.
pub struct Tally {
    pub count: f64,
    pub per_second: f64,
}

pub struct Bucket {
    pub tally: Tally,
    pub typical_millis: f64,
}

impl Source {
    pub fn advance(&mut self, seconds: f64, load: f64, rng: &mut impl Rng, out: &mut Vec<f64>) {
        match self {
            Self::Constant(value) => out.push(*value),
            Self::Counter { ticks, per_unit } => {
                ticks.advance(seconds * load, rng);
                out.push(ticks.count / *per_unit);
            }
            Self::Noise { median_ticks, per_unit } => {
                out.push(whole(*median_ticks * load * log_normal(0.3, rng) + 1.0) / *per_unit);
            }
            Self::Walk { ticks, home, stride, per_unit } => {
                let next = *ticks + *stride * f64::from(rng.random_range(-2..=2));
                if (next - *home).abs() <= *home / 4.0 {
                    *ticks = next;
                }
                out.push(*ticks / *per_unit);
            }
            Self::Histogram { buckets, sum_millis } => {
                let mut count = 0.0;
                for Bucket { tally, typical_millis } in buckets {
                    *sum_millis += whole(tally.advance(seconds * load, rng) * *typical_millis);
                    count += tally.count;
                    out.push(count);
                }
                out.extend([*sum_millis / 1000.0, count]);
            }
        }
    }

    pub fn restart(&mut self) {
        match self {
            Self::Counter { ticks, .. } => ticks.count = 0.0,
            Self::Histogram { buckets, sum_millis } => {
                buckets.iter_mut().for_each(|bucket| bucket.tally.count = 0.0);
                *sum_millis = 0.0;
            }
            Self::Constant(_) | Self::Noise { .. } | Self::Walk { .. } => {}
        }
    }
}

impl Tally {
    /// Adds, and gives, a number of events with about the mean and spread of Poisson's.
    #[inline]
    fn advance(&mut self, seconds: f64, rng: &mut impl Rng) -> f64 {
        let mean = self.per_second * seconds;
        let events = match mean < 1.0 {
            true => whole(mean + rng.random::<f64>()),
            false => whole(mean + mean.sqrt() * rng.sample::<f64, _>(StandardNormal) + 0.5),
        };
        self.count += events;
        events
    }
}

/// A factor whose median is 1.
#[inline]
pub fn log_normal(sigma: f64, rng: &mut impl Rng) -> f64 {
    (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}

/// Rounds down, to no less than zero, without the library call that `floor` is on plain x86-64.
#[inline]
fn whole(value: f64) -> f64 {
    (value as i64).max(0) as f64
}
