//! The means by which a blueprint declares the series of one process.

use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use crate::cli::demo::request::Series;
use crate::cli::demo::source::{Bucket, Source, Sum, Tally, bucket_labels, log_normal};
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
    series: Vec<Series>,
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
        let ticks = Tally::after(self.uptime_seconds, per_second * per_unit);
        self.sources.push(Source::Counter { ticks, per_unit });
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
        self.sources.push(Source::walk(home, stride));
    }

    /// A classic histogram of durations with a long tail: twelve series.
    pub fn histogram(&mut self, name: &str, labels: Pairs<'_>, per_second: f64, median: f64) {
        for le in bucket_labels(&BUCKET_BOUNDS) {
            self.declare(&format!("{name}_bucket"), &[labels, &[("le", le.as_str())]].concat());
        }
        self.declare(&format!("{name}_sum"), labels);
        self.declare(&format!("{name}_count"), labels);
        let buckets = Bucket::spread(&BUCKET_BOUNDS, median, per_second, self.uptime_seconds);
        self.sources.push(Source::histogram(buckets, Sum::WholeMillis));
    }

    pub(super) fn finish(self) -> (Vec<Series>, Vec<Source>) {
        (self.series, self.sources)
    }

    fn declare(&mut self, name: &str, labels: Pairs<'_>) {
        let common = self.common.iter().map(|(name, value)| (*name, value.as_str()));
        let labels: Labels =
            common.chain(labels.iter().copied()).chain([(METRIC_NAME, name)]).collect();
        self.series.push(Series::from(labels));
    }
}
