//! From a sender's bytes to what the store holds, and `import` and `export`.

mod fuzz;
mod labelling;
mod ledgers;
mod otlp;
mod remote_write;
mod replicas;
mod round_trip;
mod transfer;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use promgrid::ingest::{Clock, Encoded, Encoder, Version, WriteError, Written};
use promgrid::model::{Labels, METRIC_NAME, MatchOp, Matcher, Millis, Samples, TimeRange};
use promgrid::store::{DiskProxy, DiskStep};

use crate::support::{Fixture, labels};

const VERSIONS: [Version; 2] = [Version::V1, Version::V2];

/// A disk that is quick, as it never syncs, and that refuses the writes it is told to.
#[derive(Debug, Default)]
struct Disk(AtomicU8);

#[derive(Clone, Copy)]
enum Refuses {
    Nothing,
    /// Those to the store's own files, which is like a crash between the ledger and the WAL.
    Samples,
    Everything,
}

impl Disk {
    fn set(&self, refuses: Refuses) {
        self.0.store(refuses as u8, Relaxed);
    }
}

impl DiskProxy for Disk {
    fn step(
        &self,
        step: DiskStep<'_>,
        perform: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let is_refused = |path: &std::path::Path| {
            let is_ledger = path.iter().any(|part| part == "ingest");
            self.0.load(Relaxed)
                >= if is_ledger { Refuses::Everything } else { Refuses::Samples } as u8
        };
        match step {
            DiskStep::Sync(_) | DiskStep::SyncFolder(_) => Ok(()),
            DiskStep::Write(path) if is_refused(path) => Err(io::ErrorKind::StorageFull.into()),
            _ => perform(),
        }
    }
}

/// An engine whose disk and clock the test controls, and which does nothing by itself.
fn controlled() -> (Fixture, Arc<Disk>, Clock) {
    let (disk, clock) = (Arc::<Disk>::default(), Clock::default());
    let db = Fixture::with(|options| {
        options.store.disk = Some(disk.clone());
        options.ingest.clock = clock.clone();
        options.offline = true;
    });
    (db, disk, clock)
}

/// Lets time pass in which nobody sends.
fn wait(db: &Fixture, clock: &Clock, seconds: u64) {
    clock.skip(Duration::from_secs(seconds));
    db.engine.ingester().tend();
}

fn everything() -> Vec<Matcher> {
    vec![Matcher::new(METRIC_NAME, MatchOp::NotEqual, "").unwrap()]
}

fn stored(db: &Fixture) -> BTreeMap<Labels, Samples> {
    let selection = db.engine.store().select(&everything(), TimeRange::ALL).unwrap();
    let mut reader = selection.reader();
    let read = |row| (selection.labels(row), reader.read(row, TimeRange::ALL).unwrap().clone());
    (0..selection.len()).map(read).collect()
}

/// Every stored float, as `{labels} value @milliseconds`.
fn lines(db: &Fixture) -> Vec<String> {
    let mut lines = Vec::new();
    for (labels, samples) in stored(db) {
        let others = labels.iter().filter(|(name, _)| *name != METRIC_NAME);
        let series = format!("{}{}", labels.metric(), Labels::from_sorted(others));
        let floats = samples.times.iter().zip(&samples.values);
        lines.extend(floats.map(|(time, value)| format!("{series} {value} @{}", time.0)));
    }
    lines
}

fn request(version: Version, samples: &[(&str, i64, f64)]) -> Encoded {
    let mut encoder = Encoder::new(version);
    for &(series, time, value) in samples {
        encoder.floats(&labels(series), [(Millis(time), value)]);
    }
    encoder.finish()
}

fn send(db: &Fixture, request: &Encoded) -> Result<Written, WriteError> {
    db.engine.ingester().remote_write(request.payload())
}

/// The value of one line of the server's own metrics.
fn metric(db: &Fixture, series: &str) -> f64 {
    let (mut registry, mut text) = Default::default();
    db.engine.ingester().register_metrics(&mut registry);
    prometheus_client::encoding::text::encode::<String>(&mut text, &registry).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
    value.unwrap_or_else(|| panic!("no {series} in {text}"))
}
