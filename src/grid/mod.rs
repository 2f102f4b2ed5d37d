//! Building, storing and reading summary grids. Imports `ir`, `store` and below.
//!
//! There are two sorts. A *recorded* grid holds an aggregation's exact value at each step. A grid
//! of *panes* is one metric × a set of labels × panes of time, and its cells hold one kind of
//! state. All of a metric's panes for one chunk of time lie in a *segment*, each grid's as a
//! *sheet*. Grids are derived from raw samples, and whatever they lack is answered from those.
//!
//! | To see | Read |
//! |---|---|
//! | recorded grids | `recorded` |
//! | the kinds of state, and their arithmetic | `kind`, `cell` |
//! | what panes can answer, and how | `question`, `read` |
//! | why none is ever stale | `metric` |
//! | which are built, and when | `build`, `advisor`, `budget`, `chunk`, `small`, `schedule`, `upkeep` |
//! | how they are stored | `shelf`, `segment`, `sheet`, `ship` |

mod advisor;
mod budget;
mod build;
mod cell;
mod chunk;
mod kind;
mod metric;

mod question;
mod read;
mod recorded;
mod schedule;
mod segment;
mod shape;
mod sheet;
mod shelf;
mod ship;
mod small;
mod status;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex, RwLock};

pub use advisor::{Origin, PinnedGrid};
pub use cell::items::Item;
pub use metric::Watch;

pub use question::{Fold, NoSummary, Question, Statistic};
pub use read::{
    Found, GridReadError, GroupCover, GroupItems, GroupReading, GroupRow, ItemReading, Offer,
    Promise, SeriesReader, SeriesReading, Source, Tally,
};
pub use recorded::{
    Ask, Cells, Evaluate, Form, NoForm, RecordedCover, Recordings, Refusal, Standing,
};
pub use shape::Wish;
pub use ship::{Segments, ShippedGrids};
pub use status::{GridBudget, GridInfo};

use crate::bucket::Bucket;
use crate::model::clock;
use crate::model::{Cancel, Features, Millis, TimeRange};
use crate::store::{Change, ChangeListener, Holder, Vouchers};
use metric::Metric;
use segment::Segment;

use sheet::Unusable;
use shelf::Shelf;
use small::SmallMetrics;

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
    /// There from when the store is opened.
    shelf: ArcSwapOption<Shelf>,
    /// Those that have segments, may get some, or are being watched.
    metrics: RwLock<HashMap<Box<str>, Arc<Metric>>>,
    small: Mutex<SmallMetrics>,
    /// Whether every metric that has vouchers is among `metrics`.
    is_loaded: AtomicBool,
    /// Whether samples may be stored that no change has told of.
    needs_listing: AtomicBool,
    /// What a bucket holds, until the store is opened with the blocks that go with it.
    adopted: Mutex<Option<ShippedGrids>>,
    pub recordings: Recordings,
    /// Whether a grid of panes has been learned since the catalog was saved.
    has_new_wishes: AtomicBool,
    upkeep: Mutex<upkeep::Upkeep>,
    /// The metrics that have changed since the last round of upkeep, which looks at no others.
    stirred: Mutex<Vec<Arc<Metric>>>,
    gauges: status::Gauges,
    last_write: Mutex<Instant>,
    /// Counts whatever may have made work due.
    events: AtomicU64,
    waking: (Mutex<()>, Condvar),
}

impl Grids {
    /// Touches no file. It has no grids until it is the listener of an open store.
    pub fn new(options: GridSettings) -> Self {
        Self {
            options,
            shelf: ArcSwapOption::empty(),
            metrics: RwLock::default(),
            small: Mutex::new(SmallMetrics::new(build::FEWEST_SAMPLES)),
            is_loaded: AtomicBool::new(false),
            needs_listing: AtomicBool::new(true),
            adopted: Mutex::default(),
            recordings: Recordings::default(),
            has_new_wishes: AtomicBool::new(false),
            upkeep: Mutex::default(),
            stirred: Mutex::default(),
            gauges: status::Gauges::default(),
            last_write: Mutex::new(clock::instant()),
            events: AtomicU64::new(1),
            waking: Default::default(),
        }
    }

    /// Waits until something has happened since [`work`](Self::work) last began, or `patience`
    /// has passed.
    pub fn wait(&self, patience: Duration, stop: &Cancel) {
        let is_calm = |_: &mut ()| {
            self.events.load(SeqCst) == self.gauges.events_handled.load(SeqCst)
                && stop.check().is_ok()
        };
        self.waking.1.wait_while_for(&mut self.waking.0.lock(), is_calm, patience);
    }

    /// A name whose removal is delayed is no part of the labels that are stored.
    pub fn can_record(&self) -> bool {
        !self.options.features.delayed_name_removal
    }

    /// When the store last changed.
    pub fn last_write(&self) -> Instant {
        *self.last_write.lock()
    }

    /// Tells of the changes to a metric from now on, retention's included.
    pub fn watch(&self, name: &str) -> Option<Watch> {
        Some(self.metric_or_new(name)?.watch())
    }

    /// Ends a [`wait`](Self::wait).
    pub fn wake(&self) {
        // Nobody waits while there are events to handle, so most writes take no lock here.
        if self.events.fetch_add(1, SeqCst) == self.gauges.events_handled.load(SeqCst) {
            self.interrupt();
        }
    }

    /// Has a [`wait`](Self::wait) look at its `stop`.
    pub fn interrupt(&self) {
        let _waiting = self.waking.0.lock();
        self.waking.1.notify_all();
    }

    /// Has the next round of upkeep look at a metric.
    fn stir(&self, metric: &Arc<Metric>) {
        if !metric.is_stirred.swap(true, AcqRel) {
            self.stirred.lock().push(metric.clone());
        }
    }

    fn metrics(&self) -> Vec<Arc<Metric>> {
        self.metrics.read().values().cloned().collect()
    }

    fn metric(&self, name: &str) -> Option<Arc<Metric>> {
        self.metrics.read().get(name).cloned()
    }

    /// None only before the store is open.
    fn metric_or_new(&self, name: &str) -> Option<Arc<Metric>> {
        self.metric(name).or_else(|| {
            let shelf = self.shelf.load_full()?;
            // A change that comes while it is loaded waits for this lock, and so finds it.
            let mut metrics = self.metrics.write();
            let metric =
                metrics.entry(name.into()).or_insert_with(|| Arc::new(Metric::load(name, shelf)));
            if let Some(range) = self.small.lock().take(name) {
                metric.state().backlog.written(range, clock::instant());
                self.stir(metric);
            }
            Some(metric.clone())
        })
    }

    /// A query or a change may come before all metrics have been loaded.
    fn metric_with_grids(&self, name: &str) -> Option<Arc<Metric>> {
        let is_loaded = self.is_loaded.load(Acquire);
        self.metric(name).or_else(|| {
            let is_vouched = !is_loaded
                && !self.shelf.load().as_ref()?.vouchers.of(Holder::Segments, name).is_empty();
            is_vouched.then(|| self.metric_or_new(name))?
        })
    }

    /// Makes the metrics known that have grids on disk.
    fn load_metrics(&self) {
        if let Some(shelf) = self.shelf.load_full().filter(|_| !self.is_loaded.load(Acquire)) {
            shelf.vouchers.metrics().iter().for_each(|name| drop(self.metric_or_new(name)));
            self.is_loaded.store(true, Release);
        }
    }

    fn file_bytes(&self) -> u64 {
        self.shelf.load().as_ref().map_or(0, |shelf| shelf.bytes.load(Relaxed))
    }

    fn discard(&self, metric: &Arc<Metric>, segment: &Arc<Segment>, cause: &Unusable) {
        metric.discard(segment, cause);
        self.stir(metric);
        self.wake();
    }
}

impl ChangeListener for Grids {
    fn opened(&self, vouchers: &Arc<Vouchers>) {
        let shelf = Shelf::new(&self.options, vouchers.clone());
        if let Some(Err(error)) = self.adopted.lock().take().map(|grids| grids.shelve(&shelf)) {
            tracing::warn!(%error, "some of the bucket's grids will be built anew");
        }
        self.metrics.write().clear();
        self.shelf.store(Some(Arc::new(shelf)));
        self.is_loaded.store(false, Release);
        self.load_catalog();
    }

    fn changed(&self, changes: &[Change<'_>]) {
        self.recordings.changed(changes);
        let now = clock::instant();
        for change in changes {
            let metric = self.metric_with_grids(change.metric).or_else(|| {
                let has_grown = change.added > 0 && self.small.lock().note(change, now);
                has_grown.then(|| self.metric_or_new(change.metric))?
            });
            if let Some(metric) = metric {
                metric.changed(change, now);
                self.stir(&metric);
            }
        }
        // Whoever holds it is setting nearly the same time, or has a use for the old one.
        if let Some(mut last_write) = self.last_write.try_lock() {
            *last_write = now;
        }
        self.wake();
    }

    fn all_changed(&self, range: TimeRange) {
        self.recordings.all_changed(range);
        let now = clock::instant();
        for metric in self.metrics() {
            metric.changed(&Change { metric: &metric.name, range, added: 0 }, now);
            self.stir(&metric);
        }
        self.needs_listing.store(true, Relaxed);
        self.wake();
    }
}
