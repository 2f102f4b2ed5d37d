//! The series that one section of the catalog gives one object, scrape after scrape.

use std::f64::consts::TAU;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::catalog::{Behaviour, CATALOG, Metric, Timing};
use super::object::{Object, Variables};
use super::{Cluster, SCRAPE_INTERVAL, Wanted};
use crate::cli::demo::request::{Scrapes, Series};
use crate::cli::demo::sender::Target;
use crate::cli::demo::source::{Bucket, Source, Sum, Tally, bucket_labels, log_normal};
use crate::model::{Labels, METRIC_NAME, Millis, STALE_MARKER};

const LONGEST_HOUSEKEEPING: Millis = Millis::seconds(15);
const LATE_SCRAPES: f64 = 0.01;
const MOST_LATE: Millis = Millis(40);
/// A pod's successor is first scraped after all of its own series have been marked stale.
const REPLACEMENT: Millis = Millis::minutes(1);

pub struct Exposition {
    cluster: Cluster,
    /// A position in the catalog.
    section: usize,
    is_wanted: Wanted,
    object: Object,
    generation: usize,
    born: Millis,
    dies: Option<Millis>,
    variables: Variables,
    /// A hash of its name. All that it scrapes has the same times.
    scraper: u64,
    scheduled: Millis,
    /// Whether this generation's series are still to be declared.
    is_new: bool,
    rng: Xoshiro256PlusPlus,
    series: Vec<Series>,
    sources: Vec<Source>,
}

impl Exposition {
    pub fn new(cluster: Cluster, section: usize, is_wanted: Wanted, object: Object) -> Self {
        let mut exposition = Self {
            cluster,
            section,
            is_wanted,
            object,
            generation: 0,
            born: cluster.start - cluster.uptime(object),
            dies: None,
            variables: Variables::new(),
            scraper: 0,
            scheduled: cluster.start,
            is_new: true,
            rng: Xoshiro256PlusPlus::seed_from_u64(cluster.draw((section, object))),
            series: Vec::new(),
            sources: Vec::new(),
        };
        exposition.begin(cluster.start);
        exposition
    }

    /// Schedules this generation's first scrape, after `time`.
    fn begin(&mut self, time: Millis) {
        self.dies = self.cluster.life(self.object, self.generation).map(|life| time + life);
        self.variables = self.cluster.variables(self.object, self.generation);
        self.scraper = self.cluster.draw(fill(&CATALOG[self.section].scraper, &self.variables));
        let phase = Millis((self.scraper % SCRAPE_INTERVAL.0 as u64) as i64);
        self.scheduled = (time - phase).floor(SCRAPE_INTERVAL) + phase + SCRAPE_INTERVAL;
        self.is_new = true;
    }

    fn due(&self) -> Millis {
        let chance = self.cluster.share((self.scraper, self.scheduled.0)) / LATE_SCRAPES;
        let is_late = chance < 1.0 && CATALOG[self.section].timing != Timing::Rule;
        self.scheduled + Millis(if is_late { (chance * MOST_LATE.0 as f64) as i64 } else { 0 })
    }

    fn declare_all(&mut self) {
        let (section, family) = (&CATALOG[self.section], self.cluster.family(self.object));
        let common = Vec::from_iter(
            section.labels.iter().map(|(name, value)| (&**name, fill(value, &self.variables))),
        );
        self.series.clear();
        self.sources.clear();
        let is_wanted = self.is_wanted;
        let metrics = section.metrics.iter().filter(|metric| is_wanted(&metric.name));
        for Metric { name, label_sets, behaviour } in metrics {
            for (index, own) in label_sets.iter().enumerate() {
                let own = own.iter().map(|(name, value)| (&**name, fill(value, &self.variables)));
                let labels = Vec::from_iter(common.iter().cloned().chain(own));
                self.declare(&fill(name, &self.variables), &labels, behaviour);
                // The draw leaves out the name, so that related metrics keep their proportions.
                let mut rng = Xoshiro256PlusPlus::seed_from_u64(self.cluster.draw((family, index)));
                self.sources.push(self.source(behaviour, index, log_normal(1.0, &mut rng)));
            }
        }
    }

    fn declare(&mut self, name: &str, labels: &[(&str, String)], behaviour: &Behaviour) {
        let mut push = |suffix: &str, le: &str| {
            let name = format!("{name}{suffix}");
            let more = [(METRIC_NAME, &*name), ("cluster", self.cluster.name), ("le", le)];
            let labels = labels.iter().map(|(name, value)| (*name, &**value)).chain(more);
            self.series.push(Series::from(labels.collect::<Labels>()));
        };
        let Behaviour::Histogram { bounds, .. } = behaviour else { return push("", "") };
        bucket_labels(bounds).for_each(|le| push("_bucket", &le));
        push("_sum", "");
        push("_count", "");
    }

    /// `scale` is how large and busy the series is, beside others of its kind.
    fn source(&self, behaviour: &Behaviour, index: usize, scale: f64) -> Source {
        let uptime = (self.scheduled - self.born).as_seconds();
        let size = scale.powf(0.3);
        match *behaviour {
            Behaviour::Constant(value) => Source::Constant(value),
            Behaviour::Sized { median, stride } => {
                Source::Constant((median * size / stride).ceil() / stride.recip())
            }
            Behaviour::First => Source::Constant(f64::from(index == 0)),
            Behaviour::Started => Source::Constant(self.born.as_seconds().floor()),
            Behaviour::Now => Source::Clock((self.scheduled - SCRAPE_INTERVAL).as_seconds()),
            Behaviour::Seldom { home, seconds } => Source::Seldom { value: home, home, seconds },
            Behaviour::Walk { home, stride } => Source::walk(home * size, stride),
            Behaviour::Noise { median, decimals } => {
                let per_unit = 10_f64.powi(decimals);
                Source::Noise { median_ticks: median * size * per_unit, per_unit }
            }
            Behaviour::Computed(median) => Source::Computed { median: median * size, factor: 1.0 },
            Behaviour::Events(rate) => {
                Source::Counter { ticks: Tally::after(uptime, rate * scale), per_unit: 1.0 }
            }
            Behaviour::Usage { rate, per_unit } => {
                Source::Usage { ticks: Tally::after(uptime, rate * size * per_unit), per_unit }
            }
            Behaviour::Histogram { rate, median, ref bounds } => {
                let buckets = Bucket::spread(bounds, median / size, rate * scale, uptime);
                Source::histogram(buckets, Sum::Float)
            }
        }
    }

    /// How busy the cluster is, around 1.
    fn load(&self) -> f64 {
        1.0 + 0.3 * (TAU * self.scheduled.as_seconds() / Millis::days(1).as_seconds()).sin()
    }
}

impl Target for Exposition {
    fn is_due(&self, until: Millis) -> bool {
        self.scheduled <= until && self.due() <= until
    }

    fn series(&self) -> &[Series] {
        &self.series
    }

    fn scrape_until(&mut self, until: Millis, scrapes: &mut Scrapes) {
        if std::mem::take(&mut self.is_new) {
            self.declare_all();
        }
        while self.is_due(until) {
            let due = self.due();
            if let Some(dies) = self.dies.filter(|dies| *dies < self.scheduled) {
                scrapes.times.push(due);
                scrapes.values.extend(std::iter::repeat_n(STALE_MARKER, self.series.len()));
                (self.generation, self.born) = (self.generation + 1, dies + REPLACEMENT);
                return self.begin(self.born);
            }
            let is_own_time = CATALOG[self.section].timing == Timing::Housekeeping;
            let age =
                if is_own_time { self.rng.random_range(0..LONGEST_HOUSEKEEPING.0) } else { 0 };
            scrapes.times.push(due - Millis(age));
            let load = self.load();
            for source in &mut self.sources {
                source.advance(
                    SCRAPE_INTERVAL.as_seconds(),
                    load,
                    &mut self.rng,
                    &mut scrapes.values,
                );
            }
            self.scheduled = self.scheduled + SCRAPE_INTERVAL;
        }
    }
}

/// Replaces each `$name`, by the longest that fits.
fn fill(text: &str, variables: &Variables) -> String {
    let mut parts = text.split('$');
    let mut filled = String::from(parts.next().unwrap_or_default());
    for part in parts {
        let fitting = variables.iter().filter(|(name, _)| part.starts_with(name));
        match fitting.max_by_key(|(name, _)| name.len()) {
            Some((name, value)) => filled.extend([value, &part[name.len()..]]),
            None => filled.extend(["$", part]),
        }
    }
    filled
}
