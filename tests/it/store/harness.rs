//! A store in a temporary folder, and its contents as a plain map.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use prometheus_client::registry::Registry;
use promgrid::model::*;
use promgrid::store::*;
use tempfile::TempDir;

use super::disk::Hasty;
use crate::support::labels;

/// Compares bit for bit.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Float(u64),
    Histogram(Histogram),
}

/// The start timestamp and the value at each series and time.
pub type Contents = BTreeMap<(Labels, Millis), (Millis, Value)>;
pub type Sample = ((Labels, Millis), (Millis, Value));

pub fn float(series: &str, time: Millis, value: f64) -> Sample {
    ((labels(series), time), (Millis::ZERO, Value::Float(value.to_bits())))
}

/// `count` samples, 15 s apart, whose values do not compress.
pub fn noise(series: &str, start: Millis, count: i64) -> impl Iterator<Item = Sample> {
    let series = labels(series);
    (0..count).map(move |index| {
        let value = Value::Float(((index + start.0) as f64).sin().to_bits());
        ((series.clone(), start + Millis::seconds(15 * index)), (Millis::ZERO, value))
    })
}

/// A classic histogram `m` of 30 buckets that each gain little, with a reset and stale markers.
pub fn buckets(start: Millis, count: i64) -> impl Iterator<Item = Sample> {
    let mut gained = [0; 30];
    (0..count).flat_map(move |scrape| {
        if scrape == count / 2 {
            gained.fill(0);
        }
        let mut below = 0;
        Vec::from_iter(gained.iter_mut().zip(1..).map(|(gained, bucket): (_, i64)| {
            let random = (scrape * 30 + bucket).pow(2).wrapping_mul(0x2545_f491_4f6c_dd1d) >> 40;
            *gained += random & if bucket == 1 { 1023 } else { 1 };
            below += *gained;
            let value = match (scrape, bucket) {
                (40, _) | (41, 9) => STALE_MARKER,
                (42, 20) => -0.0,
                _ => below as f64,
            };
            let series = format!("m{{le=\"{}\"}}", 1 << bucket);
            float(&series, start + Millis::seconds(15 * scrape), value)
        }))
    })
}

pub fn metric(name: &str) -> Vec<Matcher> {
    vec![Matcher::equal(METRIC_NAME, name)]
}

/// The start of a day that is over, but whose blocks are not recoded yet.
pub fn yesterday() -> Millis {
    (Millis::now() - Millis::hours(23)).floor(Millis::days(1))
}

/// How large a run is: `usual`, unless the environment says otherwise.
pub fn scale(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}

/// The changes that a store has reported: metric, range and samples added.
#[derive(Default)]
pub struct Heard(Mutex<Vec<(String, TimeRange, u64)>>);

impl Heard {
    pub fn take(&self) -> Vec<(String, TimeRange, u64)> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

const ANY_METRIC: &str = "*";

impl ChangeListener for Heard {
    fn changed(&self, changes: &[Change<'_>]) {
        let changes =
            changes.iter().map(|change| (change.metric.into(), change.range, change.added));
        self.0.lock().unwrap().extend(changes);
    }

    fn all_changed(&self, range: TimeRange) {
        self.0.lock().unwrap().push((ANY_METRIC.into(), range, 0));
    }
}

pub fn covers(changes: &[(String, TimeRange, u64)], (series, time): &(Labels, Millis)) -> bool {
    changes.iter().any(|(metric, range, _)| {
        [series.metric(), ANY_METRIC].contains(&&**metric) && range.contains(*time)
    })
}

pub fn hasty() -> StoreOptions {
    StoreOptions { disk: Some(Arc::new(Hasty)), ..StoreOptions::default() }
}

pub fn open(folder: &Path) -> Result<Store, OpenError> {
    Store::open(folder, hasty(), Arc::new(Heard::default()))
}

pub struct Rig {
    pub store: Store,
    pub heard: Arc<Heard>,
    pub options: StoreOptions,
    pub folder: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(hasty())
    }

    pub fn with(options: StoreOptions) -> Self {
        Self::open(TempDir::new().unwrap(), options)
    }

    pub fn open(folder: TempDir, options: StoreOptions) -> Self {
        let heard = Arc::new(Heard::default());
        let store = Store::open(folder.path(), options.clone(), heard.clone()).unwrap();
        Self { store, heard, options, folder }
    }

    /// Stops as in a crash, unless the store was closed.
    pub fn stop(self) -> TempDir {
        self.folder
    }

    pub fn restart(self) -> Self {
        let options = self.options.clone();
        Self::open(self.stop(), options)
    }

    pub fn write(&self, samples: impl IntoIterator<Item = Sample>) -> Committed {
        fill(&self.store, samples).commit().unwrap()
    }

    pub fn contents(&self) -> Contents {
        read(&self.store, &[], TimeRange::ALL).unwrap()
    }
}

pub fn series_in(batch: &mut Batch<'_>, labels: &Labels) -> SeriesRef {
    batch.find(labels.as_bytes()).unwrap_or_else(|| batch.register(labels.as_bytes(), labels))
}

pub fn fill(store: &Store, samples: impl IntoIterator<Item = Sample>) -> Batch<'_> {
    let mut batch = store.batch();
    for ((labels, time), (start, value)) in samples {
        let series = series_in(&mut batch, &labels);
        match value {
            Value::Float(bits) => batch.push_float(series, time, start, f64::from_bits(bits)),
            Value::Histogram(value) => {
                batch.push_histogram(series, HistogramSample { time, start, value })
            }
        }
    }
    batch
}

pub fn read(store: &Store, matchers: &[Matcher], range: TimeRange) -> Result<Contents, ReadError> {
    read_selection(&store.select(matchers, range)?, range)
}

/// Also holds the reader to what [`Samples`] promises.
pub fn read_selection(selection: &Selection, range: TimeRange) -> Result<Contents, ReadError> {
    let (mut reader, mut all, mut last) = (selection.reader(), Vec::new(), Samples::default());
    for row in 0..selection.len() {
        let (series, samples) = (selection.labels(row), reader.read(row, range)?);
        assert!(samples.times.is_sorted() && samples.histograms.is_sorted_by_key(|h| h.time));
        assert_eq!(samples.times.len(), samples.values.len());
        assert_eq!(
            samples.times_version == last.times_version,
            row > 0 && samples.times == last.times
        );
        assert!(samples.starts.is_empty() || samples.starts.iter().any(|start| start.0 != 0));
        for (index, (&time, value)) in samples.times.iter().zip(&samples.values).enumerate() {
            let start =
                if samples.starts.is_empty() { Millis::ZERO } else { samples.starts[index] };
            all.push(((series.clone(), time), (start, Value::Float(value.to_bits()))));
        }
        for HistogramSample { time, start, value } in samples.histograms.iter().cloned() {
            all.push(((series.clone(), time), (start, Value::Histogram(value))));
        }
        last = samples.clone();
    }
    let (count, contents) = (all.len(), Contents::from_iter(all));
    assert_eq!(contents.len(), count, "a sample was read twice");
    Ok(contents)
}

/// Names the first difference, where `assert_eq!` would print both maps.
#[track_caller]
pub fn assert_same(found: &Contents, expected: &Contents) {
    let mut pairs =
        found.iter().map(Some).chain([None]).zip(expected.iter().map(Some).chain([None]));
    if let Some((found, expected)) = pairs.find(|(found, expected)| found != expected) {
        panic!("found {found:?} in place of {expected:?}");
    }
}

/// The folder's files with this extension, sorted.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    files.sort();
    files
}

pub fn flip_bit(file: &Path, offset: impl FnOnce(usize) -> usize) {
    let mut bytes = std::fs::read(file).unwrap();
    let offset = offset(bytes.len());
    bytes[offset] ^= 0x10;
    std::fs::write(file, bytes).unwrap();
}

/// Every file under a folder.
pub fn all_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { all_files(&path) } else { vec![path] }).collect()
}

/// The value of a series that `register` exports, named as in `m{a="b"}`.
pub fn exported(register: impl FnOnce(&mut Registry), series: &str) -> f64 {
    let (mut registry, mut text) = (Registry::default(), String::new());
    register(&mut registry);
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}
