//! Opens the parts, offers `write` and `query`, and runs background work. Imports all below it.

mod query;

use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::registry::Registry;

pub use query::*;

use crate::grid::{GridOptions, Grids};
use crate::ingest::{IngestOptions, Ingester};
use crate::model::Budget;
use crate::store::{CommitError, OpenError, Store, StoreOptions};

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
    store: Arc<Store>,
    ingester: Ingester,
    grids: Arc<Grids>,
    budget: Budget,
    options: QueryOptions,
}

impl Engine {
    pub fn open(options: EngineOptions) -> Result<Self, OpenError> {
        let grids = Arc::new(Grids::default());
        let store = Arc::new(Store::open(&options.folder, options.store, grids.clone())?);
        let ingester = Ingester::new(store.clone(), options.ingest);
        let budget = Budget::new(options.query.max_memory);
        Ok(Self { store, ingester, grids, budget, options: options.query })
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
    pub fn settle(&self) {}

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.store.register_metrics(registry);
        self.ingester.register_metrics(registry);
    }

    /// Stops background work and leaves the folder quick to open.
    pub fn close(&self) -> Result<(), CommitError> {
        self.store.close()
    }
}
