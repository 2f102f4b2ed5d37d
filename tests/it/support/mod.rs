//! What the integration tests share: an engine in a temporary folder.

pub mod log;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use promgrid::engine::{Answer, Engine, EngineOptions, Query, QueryError};
use promgrid::exec::Value;
use promgrid::model::{Cancel, Labels, Millis, Steps};
use tempfile::TempDir;

/// An answer's floats by series. A scalar has no labels.
pub type Points = BTreeMap<Labels, Vec<(Millis, f64)>>;

pub struct Fixture {
    // Declared first, so that it is dropped before its folder.
    pub engine: Engine,
    options: EngineOptions,
    folder: TempDir,
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut EngineOptions)) -> Self {
        let folder = TempDir::new().unwrap();
        let mut options = EngineOptions::at(folder.path());
        configure(&mut options);
        Self { engine: Engine::open(options.clone()).unwrap(), options, folder }
    }

    /// Stops as in a crash, unless the engine was closed first, and opens the folder again.
    pub fn restart(self) -> Self {
        self.restart_after(|_| {})
    }

    /// As [`restart`](Self::restart), with other options.
    pub fn restart_with(mut self, configure: impl FnOnce(&mut EngineOptions)) -> Self {
        configure(&mut self.options);
        self.restart()
    }

    /// As [`restart`](Self::restart), with `meddle` let at the folder in between.
    pub fn restart_after(self, meddle: impl FnOnce(&std::path::Path)) -> Self {
        let Self { engine, options, folder } = self;
        drop(engine);
        meddle(folder.path());
        Self { engine: Engine::open(options.clone()).unwrap(), options, folder }
    }

    /// Writes one series, named as in `m{job="a"}`.
    pub fn write(&self, series: &str, samples: impl IntoIterator<Item = (Millis, f64)>) {
        let series = labels(series);
        self.write_all(samples.into_iter().map(|(time, value)| (&series, time, value)));
    }

    /// Writes samples of any series in one batch.
    pub fn write_all<'a>(&self, samples: impl IntoIterator<Item = (&'a Labels, Millis, f64)>) {
        let mut batch = self.engine.store().batch();
        for (labels, time, value) in samples {
            let key = labels.as_bytes();
            let series = batch.find(key).unwrap_or_else(|| batch.register(key, labels));
            batch.push_float(series, time, Millis::ZERO, value);
        }
        batch.commit().unwrap();
    }

    pub fn query(&self, query: &Query) -> Result<Answer, QueryError> {
        self.engine.query(query, &Cancel::default())
    }

    pub fn instant(&self, text: &str, time: Millis) -> Points {
        points(&self.query(&Query::instant(text, time)).unwrap())
    }

    pub fn range(&self, text: &str, steps: Steps) -> Points {
        points(&self.query(&Query::range(text, steps)).unwrap())
    }
}

pub fn points(answer: &Answer) -> Points {
    match &answer.value {
        Value::Scalar(time, value) => [(Labels::default(), vec![(*time, *value)])].into(),
        Value::Text(_, text) => panic!("expected numbers, got {text:?}"),
        Value::Vector(table) | Value::Matrix(table) => (0..table.len())
            .map(|row| (table.labels(row).collect(), table.floats(row).collect()))
            .collect(),
    }
}

/// Reads `m{a="1", b="2"}`, `m` or `{a="1"}`, where no value holds a comma or a quote.
pub fn labels(text: &str) -> Labels {
    let (metric, rest) = text.split_once('{').unwrap_or((text, ""));
    let pairs = rest.trim_end_matches('}').split(',').filter_map(|pair| pair.split_once('='));
    let pairs = pairs.map(|(name, value)| (name.trim(), value.trim_matches('"')));
    pairs.chain((!metric.is_empty()).then_some(("__name__", metric))).collect()
}

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
