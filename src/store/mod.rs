//! Raw samples, the panes that outlive them, and their index. It knows nothing of grids.
//!
//! A batch is synced to the WAL and then put into the head ([`write`]). A full head is frozen and
//! flushed into blocks, which compaction merges ([`upkeep`]). A query reads whichever blocks and
//! heads there were when it began ([`read`]). `docs/storage.md` has the promises and the formats.

pub mod backup;
mod block;
mod check;
mod clock;
mod error;
mod folder;
mod head;
mod index;
mod ledger;
mod listener;
mod metadata;
mod metrics;
mod options;
mod outcome;
mod panic;
mod prefetch;
mod read;
mod retention;
mod samples;
mod secret;
mod state;
mod upkeep;
mod vouchers;
mod wal;
mod write;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub use backup::{Copied, backup, restore};
pub use check::{Fault, Report, check, repair};
pub use clock::{HostClock, SystemClock};
pub use error::*;
pub use folder::{Disk, DiskProxy, DiskStep, Panes, write_atomically};
pub use index::TableLabel;
pub use ledger::Ledger;
pub use listener::{Change, ChangeListener};
pub use options::*;
pub use outcome::*;
pub use panic::abort_on_panic;
pub use prefetch::prefetch;
pub use read::{Cardinality, Estimate, ReadWatch, Reader, Selection, Usage, UsageError};
pub use retention::{Effect, RetentionRule, Share, preview};
pub use upkeep::{PaneImport, Shipment, ShippedBlocks, ShippedMetadata};
pub use vouchers::{Holder, Voucher, Vouchers};
pub use write::{Alias, Aliases, Batch, FURTHEST_AHEAD, HashedKey, SeriesRef, TenantLimit};

use self::folder::Folder;
use self::read::{Precision, View};
use self::state::State;
use self::upkeep::Upkeep;
use crate::model::{Matcher, Metadata, TimeRange};

/// Queries see a change only once it is durable.
pub struct Store {
    state: Arc<State>,
    upkeep: Upkeep,
}

impl Store {
    pub fn open(
        folder: &Path,
        options: StoreOptions,
        listener: Arc<dyn ChangeListener>,
    ) -> Result<Self, OpenError> {
        let (disk, bucket) = (Disk(options.disk.clone()), options.bucket.clone());
        let folder = Folder { path: folder.to_owned(), disk, bucket };
        let state = Arc::new(State::open(folder, options, listener)?);
        // The compactor tries again, and may first have to make room.
        let hidden = state.review_retention().map_err(CommitError::from);
        if let Err(error) = hidden.and_then(|()| state.flush_what_is_veiled()) {
            tracing::error!(%error, "cannot hide what retention no longer covers");
        }
        Ok(Self { upkeep: Upkeep::start(state.clone())?, state })
    }

    pub fn folder(&self) -> &Path {
        &self.state.folder.path
    }

    /// What a read starts from.
    fn readable(&self) -> Arc<View> {
        self.state.remap_failed_blocks();
        self.state.view()
    }

    /// A snapshot of the series that all matchers accept and that have raw samples in `range`. It
    /// may also hold series that only have some on both sides of it.
    pub fn select(&self, matchers: &[Matcher], range: TimeRange) -> Result<Selection, ReadError> {
        self.readable().select(&[matchers], range, Precision::Exact)
    }

    /// [`select`](Self::select) for the union of several selectors, with each series once. With no
    /// selector, it is empty.
    pub fn select_any(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Selection, ReadError> {
        self.readable().select(selectors, range, Precision::Exact)
    }

    /// [`select`](Self::select), and perhaps a few series that have no samples there, which is
    /// quicker for a caller that reads them all.
    pub fn select_roughly(
        &self,
        matchers: &[Matcher],
        range: TimeRange,
    ) -> Result<Selection, ReadError> {
        self.readable().select(&[matchers], range, Precision::Rough)
    }

    /// [`select_roughly`](Self::select_roughly) for the union of several selectors.
    pub fn select_any_roughly(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Selection, ReadError> {
        self.readable().select(selectors, range, Precision::Rough)
    }

    /// [`select_any_roughly`](Self::select_any_roughly), with the series that have only panes there.
    /// A row that has [`panes`](Selection::panes) must be read as an outline.
    pub fn select_with_panes(
        &self,
        selectors: &[Vec<Matcher>],
        range: TimeRange,
    ) -> Result<Selection, ReadError> {
        self.readable().select_with_panes(selectors, range)
    }

    /// What `select` would find, from the index alone, in microseconds.
    pub fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate {
        self.readable().estimate(matchers, range)
    }

    /// What senders have said about one metric family, or about all; the newest first.
    pub fn metadata(&self, family: Option<&str>) -> BTreeMap<String, Vec<Metadata>> {
        self.state.metadata.read().list(family)
    }

    /// What the active series are made of, with `limit` entries in each ranking.
    pub fn cardinality(&self, limit: usize) -> Cardinality {
        self.cardinality_of(&[], limit)
    }

    /// [`cardinality`](Self::cardinality) of the union of the selectors, or of all if there is none.
    pub fn cardinality_of(&self, selectors: &[Vec<Matcher>], limit: usize) -> Cardinality {
        self.state.cardinality.get(&self.state.view(), selectors, limit)
    }

    /// How many series are held in memory.
    pub fn active_series(&self) -> u64 {
        self.state.view().active.series()
    }

    /// From the oldest sample to the newest.
    pub fn time_range(&self) -> TimeRange {
        let view = self.state.view();
        let TimeRange { first, last } = view.range();
        // A store whose samples are all hidden is not empty.
        TimeRange::new(first.max(view.floor.min(last)), last)
    }

    /// From the oldest sample that is in no block yet to the newest.
    pub fn unflushed_range(&self) -> TimeRange {
        self.state.view().heads().map(|head| head.range()).fold(TimeRange::EMPTY, TimeRange::hull)
    }

    /// The size of the raw data, compressed: the blocks, and what the head holds.
    pub fn bytes(&self) -> u64 {
        let view = self.state.view();
        view.block_bytes() + view.head_bytes()
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch::new(&self.state)
    }

    /// Deletes samples and exemplars. Their space is freed when their blocks are next compacted.
    pub fn delete(&self, matchers: &[Matcher], range: TimeRange) -> Result<(), CommitError> {
        self.state.check_writer()?;
        abort_on_panic(|| self.state.delete(matchers, range))
    }

    /// Applies retention with no grace, rewrites the blocks that hold deleted samples, and waits.
    pub fn clean_tombstones(&self) -> Result<(), CommitError> {
        self.state.check_writer()?;
        abort_on_panic(|| self.state.clean_tombstones())
    }

    /// Replaces the rules of retention. What they no longer keep is hidden when this returns.
    pub fn set_retention(&self, rules: Vec<RetentionRule>) -> Result<(), CommitError> {
        abort_on_panic(|| self.state.set_retention(rules))
    }

    /// Backs the store up into `<folder>/snapshots/<name>`, and returns the name.
    pub fn snapshot(&self) -> Result<String, OpenError> {
        backup::snapshot(&self.state.folder)
    }

    /// Moves the whole head into blocks.
    pub fn flush(&self) -> Result<(), CommitError> {
        abort_on_panic(|| self.state.flush())
    }

    /// Waits until no flush, compaction or retention is due or running, or until one fails.
    pub fn wait_until_idle(&self) {
        self.state.compactor.wake();
        self.state.wait_until_idle();
    }

    /// Waits until no flush is due or running, or until one fails.
    pub fn wait_for_flush(&self) {
        self.state.flusher.wait_until_idle();
    }

    /// Flushes and stops background work. Dropping a store without this is like a crash.
    pub fn close(&self) -> Result<(), CommitError> {
        let mut writer = self.state.settled_writer();
        writer.closed = true;
        self.state.note_head(&writer);
        drop(writer);
        self.upkeep.stop();
        self.state.save_retention();
        self.flush()?;
        Ok(self.state.vouchers.save().map(drop)?)
    }

    pub fn register_metrics(&self, registry: &mut prometheus_client::registry::Registry) {
        self.state.metrics.register(Arc::downgrade(&self.state), registry);
    }
}
