//! A small fleet in which all that can go wrong with a scrape does.

use promgrid::model::histogram::{Bucket, CUSTOM_SCHEMA};
use promgrid::model::{Histogram, Labels, Millis, STALE_MARKER};
use rand::prelude::*;

use super::data::{LENGTH, Recording, START, series};

const BOUNDS: [&str; 5] = ["0.1", "0.5", "1", "5", "+Inf"];
const ODD_VALUES: [f64; 8] =
    [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 1.0, -2.5, 7.0, 1e-7];
/// Native counts restart from here and not from zero, as Prometheus 3.5 does not yet stop their
/// extrapolation at zero.
const NATIVE_FLOOR: f64 = 1000.0;

/// What a target counts, since it was last restarted.
#[derive(Default)]
struct Counters {
    requests: [f64; 2],
    seconds: f64,
    buckets: [f64; BOUNDS.len()],
    native: [f64; 8],
    schema: i32,
    errors: f64,
    /// A gauge that seldom moves, and an index into the odd values that does the same.
    replicas: f64,
    stuck: usize,
}

pub fn record(out: &mut Recording, random: &mut StdRng) {
    for (slot, job) in ["api", "api", "api", "db", "db", "web"].into_iter().enumerate() {
        // Some targets are scraped at round times, and so fall on the edges of windows.
        let (phase, jitter) =
            if slot % 2 == 0 { (0, 0) } else { (random.random_range(0..15_000), 400) };
        let interval = Millis::seconds([15, 15, 30, 15, 60, 10][slot]);
        let mut time = START + Millis(phase);
        for generation in 0.. {
            let instance = format!("host-{slot}:{}", 9100 + generation);
            let zone = ["eu", "us", ""][slot % 3];
            let target = Labels::from([("job", job), ("instance", &instance), ("zone", zone)]);
            let end = (time + Millis::minutes(random.random_range(10..120))).min(START + LENGTH);
            let mut counters = Counters::default();
            while time < end {
                let scraped = time + Millis(random.random_range(0..=jitter));
                time = time + interval;
                // Some targets are calm, so that their constant series fill whole pages.
                let trouble = if slot < 4 { 1.0 } else { 0.05 };
                let is_stale = random.random_bool(if time < end { 0.02 * trouble } else { 0.6 });
                counters.advance(random);
                counters.record(out, random, &target, scraped, is_stale);
                if random.random_bool(0.03 * trouble) {
                    time = time + interval * *[1, 1, 2, 5, 25].choose(random).unwrap_or(&1);
                }
            }
            if end == START + LENGTH {
                break;
            }
        }
    }
}

impl Counters {
    fn advance(&mut self, random: &mut StdRng) {
        if random.random_bool(0.015) {
            *self = Self { schema: random.random_range(-1..3), ..Self::default() };
        }
        self.errors += f64::from(random.random_bool(0.01));
        if random.random_bool(0.02) {
            self.replicas = f64::from(random.random_range(0..5));
            self.stuck = random.random_range(0..ODD_VALUES.len());
        }
        self.seconds += random.random_range(0.0..3.0);
        let counts = self.requests.iter_mut().chain(&mut self.buckets).chain(&mut self.native);
        counts.for_each(|count| *count += f64::from(random.random_range(-3..9).max(0)));
    }

    fn record(
        &self,
        out: &mut Recording,
        random: &mut StdRng,
        target: &Labels,
        time: Millis,
        is_stale: bool,
    ) {
        let mut put = |metric, more: &[_], value| {
            out.float(
                &series(target, metric, more),
                time,
                if is_stale { STALE_MARKER } else { value },
            );
        };
        put("requests_total", &[("code", "200")], self.requests[0]);
        put("requests_total", &[("code", "500")], self.requests[1]);
        put("busy_seconds_total", &[], self.seconds);
        put("temperature", &[], f64::from(random.random_range(-20_000..90_000)) / 1000.0);
        put("queue", &[], f64::from(random.random_range(0..4)));
        put("odd", &[], ODD_VALUES[random.random_range(0..24).min(random.random_range(3..8))]);
        put("errors_total", &[("code", "500")], self.errors);
        put("errors_total", &[("code", "503")], 0.0);
        put("limit", &[], if target.get("job") == "db" { 0.1 } else { 3.0 });
        put("replicas", &[], self.replicas);
        put("stuck", &[], ODD_VALUES[self.stuck]);
        put("build_info", &[("version", &target.get("instance")[7..])], 1.0);
        put("disk.używany", &[("mount point", "/a\n\"b\"")], self.seconds.floor() % 5.0);
        let mut cumulative = 0.0;
        for (bound, count) in BOUNDS.into_iter().zip(self.buckets) {
            cumulative += count;
            // A lost bucket makes the rates of its neighbours disagree.
            if random.random_bool(0.99) {
                put("latency_bucket", &[("le", bound)], cumulative);
            }
        }
        for (metric, histogram) in [("size", self.exponential()), ("wait", self.custom())] {
            let sum = if is_stale { STALE_MARKER } else { histogram.count * 1.5 + self.seconds };
            out.histogram(&series(target, metric, &[]), time, Histogram { sum, ..histogram });
        }
    }

    fn exponential(&self) -> Histogram {
        Histogram {
            schema: self.schema,
            zero_threshold: 0.001,
            zero_count: self.native[0] + NATIVE_FLOOR,
            negative: self.native_buckets(1, &[1, 2]),
            positive: self.native_buckets(3, &[-2, 0, 1, 2, 7]),
            count: self.native.iter().map(|count| count + NATIVE_FLOOR).sum(),
            integer: true,
            ..Histogram::default()
        }
    }

    fn custom(&self) -> Histogram {
        let positive = self.native_buckets(0, &[0, 1, 3]);
        Histogram {
            schema: CUSTOM_SCHEMA,
            custom_bounds: Some([0.5, 1.0, 4.0].into()),
            count: positive.iter().map(|bucket| bucket.count).sum(),
            positive,
            ..Histogram::default()
        }
    }

    fn native_buckets(&self, first: usize, indices: &[i32]) -> Vec<Bucket> {
        let buckets = indices.iter().zip(&self.native[first..]);
        buckets.map(|(&index, count)| Bucket { index, count: count + NATIVE_FLOOR }).collect()
    }
}
