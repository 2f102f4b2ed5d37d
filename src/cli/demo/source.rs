//! How values move from scrape to scrape. Most are decimals, as most real ones are: whole ticks,
//! divided by a power of ten.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

pub enum Source {
    Constant(f64),
    Counter {
        ticks: Tally,
        per_unit: f64,
    },
    /// A counter of an amount, such as bytes or CPU time, whose rate varies by a third or so.
    Usage {
        ticks: Tally,
        per_unit: f64,
    },
    /// Seconds since 1970.
    Clock(f64),
    /// A whole number near `home` that moves by one, about once in `seconds`.
    Seldom {
        value: f64,
        home: f64,
        seconds: f64,
    },
    /// What a rule computes: it drifts around `median`, and uses all 17 digits.
    Computed {
        median: f64,
        factor: f64,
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
        sum: Sum,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sum {
    WholeMillis,
    /// All 17 digits, as a client library's additions of floats leave them.
    Float,
}

/// A count of events that arrive at random.
pub struct Tally {
    count: f64,
    per_second: f64,
}

pub struct Bucket {
    tally: Tally,
    typical_millis: f64,
}

impl Bucket {
    /// Shares events with a long tail among the buckets up to `bounds`, and one more above them.
    pub fn spread(bounds: &[f64], median: f64, per_second: f64, uptime_seconds: f64) -> Vec<Self> {
        let share_below = |bound: f64| 1.0 / (1.0 + (median / bound).powi(2));
        let lowers = [0.0].into_iter().chain(bounds.iter().copied());
        let uppers = bounds.iter().copied().chain([f64::INFINITY]);
        let bucket = |(lower, upper): (f64, f64)| {
            let per_second = per_second * (share_below(upper) - share_below(lower));
            let typical = if upper.is_finite() { (lower + upper) / 2.0 } else { 2.0 * lower };
            Self { tally: Tally::after(uptime_seconds, per_second), typical_millis: typical * 1e3 }
        };
        lowers.zip(uppers).map(bucket).collect()
    }
}

/// The values of `le`, as Prometheus 3 writes them.
pub fn bucket_labels(bounds: &[f64]) -> impl Iterator<Item = String> {
    bounds.iter().map(|bound| format!("{bound:?}")).chain(["+Inf".into()])
}

impl Source {
    pub fn histogram(buckets: Vec<Bucket>, sum: Sum) -> Self {
        let millis: f64 = buckets.iter().map(|own| own.tally.count * own.typical_millis).sum();
        Self::Histogram { buckets, sum_millis: millis.round(), sum }
    }

    /// A gauge that wanders around `home`, on multiples of `stride`.
    pub fn walk(home: f64, stride: f64) -> Self {
        let per_unit = (1.0 / stride).max(1.0).round();
        let stride = (stride * per_unit).round();
        let home = (home * per_unit / stride).round() * stride;
        Self::Walk { ticks: home, home, stride, per_unit }
    }

    pub fn advance(&mut self, seconds: f64, load: f64, rng: &mut impl Rng, out: &mut Vec<f64>) {
        match self {
            Self::Constant(value) => out.push(*value),
            Self::Counter { ticks, per_unit } => {
                ticks.advance(seconds * load, rng);
                out.push(ticks.count / *per_unit);
            }
            Self::Usage { ticks, per_unit } => {
                ticks.count += whole(ticks.per_second * seconds * load * log_normal(0.3, rng));
                out.push(ticks.count / *per_unit);
            }
            Self::Clock(now) => {
                *now += seconds;
                out.push(*now);
            }
            Self::Seldom { value, home, seconds: period } => {
                if rng.random::<f64>() * *period < seconds {
                    let rises = *value < *home || *value == *home && rng.random();
                    *value += if rises || *value == 0.0 { 1.0 } else { -1.0 };
                }
                out.push(*value);
            }
            Self::Computed { median, factor } => {
                *factor += 0.1 * (load * log_normal(0.3, rng) - *factor);
                out.push(*median * *factor);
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
            Self::Histogram { buckets, sum_millis, sum } => {
                let mut count = 0.0;
                for Bucket { tally, typical_millis } in buckets {
                    let millis = tally.advance(seconds * load, rng) * *typical_millis;
                    *sum_millis += match sum {
                        Sum::Float if millis > 0.0 => millis * rng.random_range(0.8..1.2),
                        _ => whole(millis),
                    };
                    count += tally.count;
                    out.push(count);
                }
                out.extend([*sum_millis / 1000.0, count]);
            }
        }
    }

    pub fn restart(&mut self) {
        match self {
            Self::Counter { ticks, .. } | Self::Usage { ticks, .. } => ticks.count = 0.0,
            Self::Histogram { buckets, sum_millis, .. } => {
                buckets.iter_mut().for_each(|bucket| bucket.tally.count = 0.0);
                *sum_millis = 0.0;
            }
            Self::Constant(_) | Self::Clock(_) | Self::Seldom { .. } => {}
            Self::Computed { .. } | Self::Noise { .. } | Self::Walk { .. } => {}
        }
    }
}

impl Tally {
    pub fn after(uptime_seconds: f64, per_second: f64) -> Self {
        Self { count: (per_second * uptime_seconds).floor(), per_second }
    }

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
