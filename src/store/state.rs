//! What an open store's callers and background threads share, and how it comes from a folder.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use arc_swap::ArcSwap;
use parking_lot::{Condvar, Mutex, RwLock};

use super::backup::Pinned;
use super::folder::{FileName, Folder, Lock, Manifest};
use super::listener::Vouching;
use super::metadata::MetadataTable;
use super::metrics::Metrics;
use super::read::{CardinalityCache, View};
use super::retention::Schedule;
use super::secret::Secret;
use super::upkeep::{Catalog, Chore, Retention};
use super::wal::{Wal, WalReader};
use super::write::{
    Aliases, Durable, GroupQueue, InFlight, Limits, Pending, Replay, Roster, Writer,
};
use super::{ChangeListener, CommitError, Damage, OpenError, StoreOptions, Vouchers};

/// Locks are taken in this order: `compactor`, `flusher`, `indexer`, `writer`, `limits`,
/// `retention`, `catalog`, `view`.
pub struct State {
    pub folder: Folder,
    pub options: StoreOptions,
    pub listener: Arc<dyn ChangeListener>,
    pub vouchers: Arc<Vouchers>,
    pub metrics: Metrics,
    pub metadata: RwLock<MetadataTable>,
    pub cardinality: CardinalityCache,
    view: RwLock<Arc<View>>,
    /// How many reads had failed when their blocks were last mapped afresh.
    pub remapped_failures: AtomicU64,

    pub secret: Secret,
    pub aliases: ArcSwap<Aliases>,
    /// The size of the last batch, which the next one most likely has too.
    pub usual_batch: AtomicUsize,
    pub queue: GroupQueue<Pending, Result<Durable, CommitError>>,
    pub writer: Mutex<Writer>,
    pub in_flight: InFlight,
    pub limits: Mutex<Limits>,
    pub wal_bytes: AtomicU64,
    /// Whether writes must wait for a flush.
    pub overfull: Mutex<bool>,
    pub room_made: Condvar,

    pub schedule: ArcSwap<Schedule>,
    pub retention: Mutex<Retention>,
    pub catalog: Mutex<Catalog>,
    pub flusher: Chore,
    pub compactor: Chore,
    pub indexer: Chore,
    _lock: Lock,
}

/// Hears of damage in the WAL, and says whether to go on with what can still be read.
pub type OnDamage<'a> = &'a mut dyn FnMut(Damage) -> Result<(), OpenError>;

impl State {
    pub fn open(
        folder: Folder,
        options: StoreOptions,
        listener: Arc<dyn ChangeListener>,
    ) -> Result<Self, OpenError> {
        // A folder that is refused must not even gain a lock file.
        folder.inspect()?;
        folder.disk.create_folder(&folder.path)?;
        let lock = folder.lock()?;
        let manifest = match folder.inspect()? {
            Some(manifest) => manifest,
            None => Manifest::default().write(&folder).map(|()| Manifest::default())?,
        };
        if manifest.tenure.is_some() && folder.bucket.is_none() {
            return Err(OpenError::NeedsBucket(folder.path));
        }
        Self::recover(folder, lock, manifest, options, listener, &mut |damage| Err(damage.into()))
    }

    pub fn recover(
        folder: Folder,
        lock: Lock,
        manifest: Manifest,
        options: StoreOptions,
        listener: Arc<dyn ChangeListener>,
        on_damage: OnDamage<'_>,
    ) -> Result<Self, OpenError> {
        let Pinned { manifest, blocks, mut wal } = Pinned::with(&folder, manifest)?;
        let only_copies =
            blocks.iter().filter(|block| manifest.object(block.entry.number).is_none());
        for error in only_copies.filter_map(|block| block.file().err()) {
            tracing::error!(%error, "queries that need this block will fail");
        }
        let metadata = RwLock::new(MetadataTable::read(&folder)?);
        let vouchers = Arc::new(Vouchers::read(&folder, manifest.vouchers));
        listener.opened(&vouchers);
        let listener = Arc::new(Vouching { vouchers: vouchers.clone(), listener });
        let catalog = Catalog::new(&manifest, metadata.read().added, options.clock.monotonic());
        let mut view = View::new(blocks, manifest.first_wal, manifest.floor());
        let (roster, length) =
            replay_all(&folder, &mut wal, &mut view, &metadata, &*listener, on_damage)?;
        let wal = match length {
            Some(length) => Wal::resume(&folder, roster.head.number, length)?,
            None => Wal::new(&folder, roster.head.number),
        };
        if Manifest::is_outdated(&folder) {
            manifest.write(&folder)?;
        }
        folder.sweep(&manifest)?;
        let state = Self {
            limits: Mutex::new(Limits::new(options.max_active_series, &roster)),
            retention: Mutex::new(Retention::read(&folder, &*options.clock)),
            schedule: ArcSwap::from_pointee(Schedule::new(
                options.retention_rules.clone(),
                options.retention_time,
            )),
            folder,
            options,
            listener,
            vouchers,
            metrics: Metrics::default(),
            metadata,
            cardinality: CardinalityCache::default(),
            view: RwLock::new(Arc::new(view)),
            remapped_failures: AtomicU64::new(0),
            secret: Secret::random(),
            aliases: ArcSwap::new(roster.aliases.clone()),
            usual_batch: AtomicUsize::new(0),
            queue: GroupQueue::default(),
            writer: Mutex::new(Writer::new(roster, wal)),
            in_flight: InFlight::default(),
            wal_bytes: AtomicU64::new(0),
            overfull: Mutex::new(false),
            room_made: Condvar::new(),
            catalog: Mutex::new(catalog),
            flusher: Chore::default(),
            compactor: Chore::default(),
            indexer: Chore::default(),
            _lock: lock,
        };
        state.note_head(&state.writer.lock());
        state.report_removals(&mut state.catalog.lock());
        Ok(state)
    }

    pub fn view(&self) -> Arc<View> {
        self.view.read().clone()
    }

    pub fn update_view(&self, update: impl FnOnce(&mut View)) {
        let mut view = self.view.write();
        // The old one is dropped after the lock is, as it may be the last to hold a whole head.
        let old = view.clone();
        update(Arc::make_mut(&mut view));
        drop(view);
        drop(old);
    }
}

/// Replays WAL files, which should start with that of `view.active`, into `view`. Returns the roster of the
/// last head, and where the good frames of its file end if it has one.
pub fn replay_all(
    folder: &Folder,
    files: &mut [(u64, WalReader)],
    view: &mut View,
    metadata: &RwLock<MetadataTable>,
    listener: &dyn ChangeListener,
    on_damage: OnDamage<'_>,
) -> Result<(Roster, Option<u64>), OpenError> {
    let mut last = (Roster::new(view.active.number), None);
    for &mut (number, ref mut reader) in files {
        let expected = view.active.number + u64::from(last.1.is_some());
        if number != expected {
            on_damage(Damage::new(&folder.file(FileName::Wal(expected)), 0, Damage::MISSING))?;
        }
        if last.1.is_some() {
            view.frozen.push(view.active.clone());
        }
        let roster = Replay { view, metadata, listener, on_damage }.run(number, reader)?;
        if reader.offset() < reader.length() {
            let (file, offset) = (reader.path.display(), reader.offset());
            tracing::warn!(%file, offset, "the WAL ends in a write that was never completed");
        }
        view.active = roster.head.clone();
        last = (roster, Some(reader.offset()));
    }
    Ok(last)
}
