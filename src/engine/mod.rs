//! Opens the parts, offers `write` and `query`, and runs background work. Imports all below it.

mod advise;
mod background;
mod query;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub use query::*;

use crate::grid::{GridOptions, GridSettings, Grids};
use crate::ingest::{IngestOptions, Ingester};
use crate::model::Budget;
use crate::store::{CommitError, OpenError, Store, StoreOptions};
use background::Background;

#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    pub folder: PathBuf,
    pub store: StoreOptions,
    pub ingest: IngestOptions,
    pub query: QueryOptions,
    pub grids: GridOptions,
}

impl EngineOptions {
    /// The defaults, for the data in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }
}

/// The whole database, without HTTP. Every call blocks. Dropping it unclosed is like a crash.
pub struct Engine {
    background: Mutex<Option<Background>>,
    store: Arc<Store>,
    ingester: Ingester,
    grids: Arc<Grids>,
    budget: Budget,
    options: QueryOptions,
}

impl Engine {
    pub fn open(options: EngineOptions) -> Result<Self, OpenError> {
        let grids = Arc::new(Grids::new(GridSettings {
            folder: options.folder.join("grids"),
            max_share: options.grids.max_share,
            lookback: options.query.lookback,
            features: options.query.features,
        }));
        let store = Arc::new(Store::open(&options.folder, options.store, grids.clone())?);
        let ingester = Ingester::new(store.clone(), options.ingest);
        let budget = Budget::new(options.query.max_memory);
        grids.pin(options.grids.pinned);
        let background = Background::start(grids.clone(), store.clone());
        let background =
            background.inspect_err(|error| tracing::error!(%error, "cannot start building grids"));
        Ok(Self {
            background: Mutex::new(background.ok()),
            store,
            ingester,
            grids,
            budget,
            options: options.query,
        })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Takes writes.
    pub fn ingester(&self) -> &Ingester {
        &self.ingester
    }

    pub fn grids(&self) -> &Grids {
        &self.grids
    }

    /// The memory that running queries share.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn options(&self) -> &QueryOptions {
        &self.options
    }

    /// Builds every grid that the data written so far allows, and waits for that.
    pub fn settle(&self) {
        self.grids.settle(&self.store);
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.store.register_metrics(registry);
        self.ingester.register_metrics(registry);
        self.grids.register_metrics(registry);
    }

    /// Stops background work and leaves the folder quick to open.
    pub fn close(&self) -> Result<(), CommitError> {
        drop(self.background.lock().take());
        self.store.close()?;
        self.grids.trim(&self.store);
        Ok(())
    }
}
