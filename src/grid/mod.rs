//! Building, storing and reading summary grids. Imports `ir`, `store` and below.
//!
//! A grid is one metric × a set of labels × panes of time, and its cells hold one [`Measure`]. All
//! of a metric's grids for one chunk of time lie in a *segment*, each as a *sheet*. Grids are
//! derived from raw samples, and whatever they lack is answered from those.
//!
//! | To see | Read |
//! |---|---|
//! | what a grid can answer, and how | `question`, `read`, `cell`, `panel` |
//! | why none is ever stale | `metric` |
//! | which are built, and when | `build`, `advisor`, `budget`, `chunk`, `schedule`, `upkeep` |
//! | how they are stored | `segment`, `sheet`, `ship` |

mod advisor;
mod budget;
mod build;
mod cell;
mod chunk;
mod metric;
mod panel;
mod question;
mod read;
mod schedule;
mod segment;
mod shape;
mod sheet;
mod ship;
mod status;
mod upkeep;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, RwLock};

pub use advisor::{Origin, PinnedGrid};
pub use cell::increments::bound_open_piece;
pub use cell::items::Item;
pub use panel::{Learned, Panel, Recalled};
pub use question::{Fold, NoSummary, Question, Statistic};
pub use read::{
    GridReadError, GroupEstimates, GroupReading, GroupRoute, GroupRow, ItemReading, Offer, OpenEnd,
    Promise, SeriesReader, SeriesReading, Tally,
};
pub use shape::Measure;
pub use ship::{Segments, ShippedGrids};
pub use status::GridInfo;

use crate::bucket::Bucket;
use crate::model::{Cancel, Features, Millis};
use crate::store::{Change, ChangeListener};
use metric::Metric;
use segment::Segment;
use shape::Shape;
use sheet::Unusable;

#[derive(Clone, Debug)]
pub struct GridOptions {
    /// Summaries take at most this share of the raw data's bytes.
    pub max_share: f64,
    pub pinned: Vec<PinnedGrid>,
}

impl Default for GridOptions {
    fn default() -> Self {
        Self { max_share: 0.2, pinned: Vec::new() }
    }
}

/// All that grids depend on besides the samples.
#[derive(Clone, Debug)]
pub struct GridSettings {
    pub folder: PathBuf,
    pub bucket: Option<Arc<Bucket>>,
    pub max_share: f64,
    pub lookback: Millis,
    pub features: Features,
}

pub struct Grids {
    options: GridSettings,
    metrics: RwLock<HashMap<Box<str>, Arc<Metric>>>,
    folders_loaded: Once,
    file_bytes: Arc<AtomicU64>,
    panels: panel::Panels,
    upkeep: Mutex<upkeep::Upkeep>,
    gauges: status::Gauges,
    last_write: Mutex<Instant>,
    /// Counts whatever may have made work due.
    events: AtomicU64,
    waking: (Mutex<()>, Condvar),
}

impl Grids {
    /// Touches no file: a metric's are looked at when the store first speaks of it, and so only
    /// once the folder is locked.
    pub fn new(options: GridSettings) -> Self {
        Self {
            options,
            metrics: RwLock::default(),
            folders_loaded: Once::new(),
            file_bytes: Arc::default(),
            panels: panel::Panels::default(),
            upkeep: Mutex::default(),
            gauges: status::Gauges::default(),
            last_write: Mutex::new(Instant::now()),
            events: AtomicU64::new(1),
            waking: Default::default(),
        }
    }

    /// Waits until something has happened since [`work`](Self::work) last began, or `patience`
    /// has passed.
    pub fn wait(&self, patience: Duration, stop: &Cancel) {
        let is_calm = |_: &mut ()| {
            self.events.load(Relaxed) == self.gauges.events_handled.load(Relaxed)
                && stop.check().is_ok()
        };
        self.waking.1.wait_while_for(&mut self.waking.0.lock(), is_calm, patience);
    }

    /// When the store last changed.
    pub fn last_write(&self) -> Instant {
        *self.last_write.lock()
    }

    /// Ends a [`wait`](Self::wait).
    pub fn wake(&self) {
        let _waiting = self.waking.0.lock();
        self.events.fetch_add(1, Relaxed);
        self.waking.1.notify_all();
    }

    fn metrics(&self) -> Vec<Arc<Metric>> {
        self.metrics.read().values().cloned().collect()
    }

    fn metric(&self, name: &str) -> Option<Arc<Metric>> {
        self.metrics.read().get(name).cloned()
    }

    fn metric_or_new(&self, name: &str) -> Arc<Metric> {
        self.metric(name).unwrap_or_else(|| {
            let load = || Metric::load(name, &self.options, self.file_bytes.clone());
            self.metrics.write().entry(name.into()).or_insert_with(|| Arc::new(load())).clone()
        })
    }

    /// A query may come before the folders have been loaded.
    fn metric_with_grids(&self, name: &str) -> Option<Arc<Metric>> {
        let is_unloaded = !self.folders_loaded.is_completed()
            && Metric::folder(&self.options.folder, name).exists();
        if is_unloaded { Some(self.metric_or_new(name)) } else { self.metric(name) }
    }

    /// Makes the metrics known that have grids on disk.
    fn load_folders(&self) {
        self.folders_loaded.call_once(|| {
            Metric::names_under(&self.options.folder)
                .for_each(|name| drop(self.metric_or_new(&name)));
        });
    }

    fn discard(&self, metric: &Metric, segment: &Arc<Segment>, cause: &Unusable) {
        metric.discard(segment, cause);
        self.wake();
    }

    fn served<'a>(&self, metric: &Metric, shapes: impl Iterator<Item = &'a Shape>) {
        let shapes = std::collections::BTreeSet::from_iter(shapes);
        shapes.iter().for_each(|shape| metric.state().demand.served(shape));
        self.gauges.reads.fetch_add(u64::from(!shapes.is_empty()), Relaxed);
    }
}

impl ChangeListener for Grids {
    fn changed(&self, changes: &[Change<'_>]) {
        let now = Instant::now();
        changes.iter().for_each(|change| self.metric_or_new(change.metric).changed(change, now));
        *self.last_write.lock() = now;
        self.wake();
    }
}
