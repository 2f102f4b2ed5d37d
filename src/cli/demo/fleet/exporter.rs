//! The means by which a blueprint declares the series of one process.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use super::request::EncodedLabels;
use super::source::{Bucket, Source, Tally, log_normal};
use crate::model::{Labels, METRIC_NAME};

/// With `+Inf`, ten buckets.
const BUCKET_BOUNDS: [f64; 9] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];
/// The processes that are there from the start have been counting for up to ten days.
const LONGEST_UPTIME_SECONDS: f64 = 864_000.0;

type Pairs<'a> = &'a [(&'a str, &'a str)];

pub struct Exporter<'a> {
    /// Its place in the fleet, which its successors take over.
    pub slot: usize,
    /// Different for every process that there ever is, and counted from zero.
    pub process: usize,
    uptime_seconds: f64,
    rng: &'a mut Xoshiro256PlusPlus,
    common: Vec<(&'static str, String)>,
    series: Vec<EncodedLabels>,
    sources: Vec<Source>,
}

impl<'a> Exporter<'a> {
    pub(super) fn new(
        slot: usize,
        generation: usize,
        slots: usize,
        rng: &'a mut Xoshiro256PlusPlus,
    ) -> Self {
        let uptime_seconds =
            if generation == 0 { rng.random_range(0.0..LONGEST_UPTIME_SECONDS) } else { 0.0 };
        let (common, series, sources) = Default::default();
        Self {
            slot,
            process: generation * slots + slot,
            uptime_seconds,
            rng,
            common,
            series,
            sources,
        }
    }

    /// Puts a label on every series that is declared afterwards.
    pub fn label(&mut self, name: &'static str, value: impl Into<String>) {
        self.common.push((name, value.into()));
    }

    /// A log-normal factor whose median is 1.
    pub fn vary(&mut self, sigma: f64) -> f64 {
        log_normal(sigma, self.rng)
    }

    pub fn constant(&mut self, name: &str, labels: Pairs<'_>, value: f64) {
        self.declare(name, labels);
        self.sources.push(Source::Constant(value));
    }

    pub fn counter(&mut self, name: &str, labels: Pairs<'_>, per_second: f64, decimals: i32) {
        self.declare(name, labels);
        let per_unit = 10_f64.powi(decimals);
        self.sources.push(Source::Counter { ticks: self.tally(per_second * per_unit), per_unit });
    }

    /// A gauge that is drawn anew at each scrape.
    pub fn noise(&mut self, name: &str, labels: Pairs<'_>, median: f64, decimals: i32) {
        self.declare(name, labels);
        let per_unit = 10_f64.powi(decimals);
        self.sources.push(Source::Noise { median_ticks: median * per_unit, per_unit });
    }

    /// A gauge that wanders around `home`, on multiples of `stride`.
    pub fn walk(&mut self, name: &str, labels: Pairs<'_>, home: f64, stride: f64) {
        self.declare(name, labels);
        let per_unit = (1.0 / stride).max(1.0).round();
        let stride = (stride * per_unit).round();
        let home = (home * per_unit / stride).round() * stride;
        self.sources.push(Source::Walk { ticks: home, home, stride, per_unit });
    }

    /// A classic histogram of durations with a long tail: twelve series.
    pub fn histogram(&mut self, name: &str, labels: Pairs<'_>, per_second: f64, median: f64) {
        let share_below = |bound: f64| 1.0 / (1.0 + (median / bound).powi(2));
        let mut buckets = Vec::new();
        let mut lower = 0.0;
        for upper in BUCKET_BOUNDS.into_iter().chain([f64::INFINITY]) {
            let le = if upper.is_finite() { format!("{upper:?}") } else { "+Inf".into() };
            self.declare(&format!("{name}_bucket"), &[labels, &[("le", le.as_str())]].concat());
            let tally = self.tally(per_second * (share_below(upper) - share_below(lower)));
            let typical = if upper.is_finite() { (lower + upper) / 2.0 } else { 2.0 * lower };
            buckets.push(Bucket { tally, typical_millis: typical * 1000.0 });
            lower = upper;
        }
        self.declare(&format!("{name}_sum"), labels);
        self.declare(&format!("{name}_count"), labels);
        let sum: f64 = buckets.iter().map(|own| own.tally.count * own.typical_millis).sum();
        self.sources.push(Source::Histogram { buckets, sum_millis: sum.round() });
    }

    pub(super) fn finish(self) -> (Vec<EncodedLabels>, Vec<Source>) {
        (self.series, self.sources)
    }

    fn tally(&self, per_second: f64) -> Tally {
        Tally { count: (per_second * self.uptime_seconds).floor(), per_second }
    }

    fn declare(&mut self, name: &str, labels: Pairs<'_>) {
        let common = self.common.iter().map(|(name, value)| (*name, value.as_str()));
        let labels: Labels =
            common.chain(labels.iter().copied()).chain([(METRIC_NAME, name)]).collect();
        self.series.push(EncodedLabels::from(&labels));
    }
}
