//! Opens the parts, takes writes and queries, and runs background work. Imports all below it.
//!
//! A request gets a [`View`], in which only its caller's series exist. Its work waits in one of the
//! `lanes`, as `admit` decides, and the `ledger` accounts for it.

mod admit;
mod advise;
mod background;
mod builder;
mod bursts;
mod declare;
mod error;
mod follow;
mod lanes;
mod ledger;
mod loans;
mod lookup;
mod panes;
mod queried;
mod query;
mod quick;
mod recorder;
mod ship;
mod tenants;
mod usage;
mod view;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::registry::Registry;

pub use error::{ApiError, ErrorKind};
pub use lanes::{Lane, STACK_BYTES, WRITE_PATIENCE, contain, cores};
pub use lanes::{spawn_giving_way, start_thread_pools};
pub use ledger::{ActiveQuery, Cost, TopQuery};
pub use loans::Loan;
pub use panes::RAW_ONLY;
pub use query::*;
pub use ship::CloseError;
pub use tenants::{TENANT_LABEL, TenantName, TenantsConfig};
pub use usage::{Reading, Usage};
pub use view::{Caller, Client, Held, View};

use crate::bucket::{Bucket, BucketError, BucketOptions};
use crate::dashboard::Dashboard;
use crate::exec::ResultCache;
use crate::grid::{GridInfo, GridOptions, GridSettings, Grids};
use crate::ingest::{IngestOptions, Ingester};
use crate::model::{Budget, Cancel, MemorySetting, Restriction};
use crate::store::{DiskError, OpenError, Store, StoreOptions};
use background::Worker;
use builder::Builder;
use bursts::Bursts;
use follow::Follower;
use lanes::Lanes;
use ledger::Ledger;
use loans::Loans;
use queried::Queried;
use quick::QuickQueries;
use recorder::Recorder;
use ship::Shipper;
use tenants::Tenants;

/// How long a stop may spend on the open panes. Orchestrators kill after half a minute.
const CLOSING_PANES: Duration = Duration::from_secs(5);

/// The result cache may take one part in so many of the queries' memory, and no more than holds
/// hundreds of dashboards.
const CACHE_PART: usize = 16;
const MOST_CACHED: usize = 256 << 20;

#[derive(Clone, Debug, Default)]
pub struct EngineOptions {
    pub folder: PathBuf,
    pub store: StoreOptions,
    pub ingest: IngestOptions,
    pub query: QueryOptions,
    pub grids: GridOptions,
    /// Their grids are built before anyone asks.
    pub dashboards: Vec<Dashboard>,
    pub bucket: Option<BucketOptions>,
    /// For a command that only moves samples: grids are kept from going stale, but none is built.
    pub offline: bool,
}

impl EngineOptions {
    /// The defaults, for the data in `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }
}

/// The whole database, without HTTP. Every call blocks. Dropping it unclosed is like a crash.
pub struct Engine {
    builder: Mutex<Option<Builder>>,
    shipper: Option<Shipper>,
    follower: Follower,
    recorder: Recorder,
    queried: Queried,
    lanes: Lanes,
    quick: QuickQueries,
    ledger: Arc<Ledger>,
    loans: Loans,
    tenants: Tenants,
    tender: Mutex<Option<Worker>>,
    ingester: Arc<Ingester>,
    querier: Arc<Querier>,
}

impl Engine {
    pub fn open(options: EngineOptions) -> Result<Self, OpenError> {
        let bucket = options.bucket.map(Bucket::new).transpose()?;
        let grids = Arc::new(Grids::new(GridSettings {
            folder: options.folder.join("grids"),
            bucket: bucket.clone(),
            max_share: options.grids.max_share,
            lookback: options.query.lookback,
            features: options.query.features,
        }));
        let store_options = StoreOptions { bucket: bucket.clone(), ..options.store };
        let open = || Store::open(&options.folder, store_options.clone(), grids.clone());
        let no_thread = DiskError::of("start a thread for", &options.folder);
        let (store, shipper) = match bucket {
            Some(bucket) => {
                let (store, lease) = ship::attach(&bucket, &grids, open)?;
                let store = Arc::new(store);
                let shipper = Shipper::start(bucket, lease, store.clone(), grids.clone());
                (store, Some(shipper.map_err(&no_thread)?))
            }
            None => (Arc::new(open()?), None),
        };
        grids.pin(options.grids.pinned);
        let bursts = Arc::<Bursts>::default();
        let builder = (!options.offline)
            .then(|| Builder::start(grids.clone(), store.clone(), bursts.clone()));
        let builder = Mutex::new(builder.transpose().map_err(&no_thread)?);
        let ingester = Arc::new(Ingester::open(store.clone(), options.ingest)?);
        let tended = ingester.clone();
        let tender = (!options.offline).then(|| Worker::start("ingest", move |_| tended.tend()));
        let tender = Mutex::new(tender.transpose().map_err(&no_thread)?);
        let budget = Budget::new(options.query.max_memory);
        let cache = ResultCache::new((options.query.max_memory / CACHE_PART).min(MOST_CACHED));
        let (dashboards, is_online) = (options.dashboards, !options.offline);
        let (clients_budget, options) = (budget.share(MemorySetting::Server), options.query);
        let querier =
            Arc::new(Querier { store, grids, budget, clients_budget, options, cache, bursts });
        Ok(Self {
            builder,
            shipper,
            follower: Follower::start(querier.clone()).map_err(&no_thread)?,
            recorder: Recorder::start(querier.clone(), dashboards, is_online)
                .map_err(&no_thread)?,
            queried: Queried::start(querier.store.clone()).map_err(&no_thread)?,
            lanes: Lanes::new(&querier.options),
            quick: QuickQueries::default(),
            ledger: Arc::new(Ledger::new(querier.options.slow_query)),
            loans: Loans::default(),
            tenants: Tenants::default(),
            tender,
            ingester,
            querier,
        })
    }

    /// Replaces the tenants, for the requests to come.
    pub fn set_tenants(&self, tenants: &TenantsConfig) {
        self.tenants.configure(tenants, &self.querier.clients_budget);
        self.store().set_tenants(tenants.series_limits());
    }

    /// The series of a tenant, if it is configured.
    pub fn tenant_restriction(&self, name: &str) -> Option<Restriction> {
        self.tenants.restriction(name)
    }

    pub fn store(&self) -> &Store {
        &self.querier.store
    }

    /// Takes writes.
    pub fn ingester(&self) -> &Ingester {
        &self.ingester
    }

    pub fn grids(&self) -> &Grids {
        &self.querier.grids
    }

    pub fn list_grids(&self) -> Vec<GridInfo> {
        self.grids().list(&|dag| crate::promql::unparse(dag).swap_remove(dag.root().index()))
    }

    /// Replaces the dashboards whose grids are built before anyone asks.
    pub fn declare(&self, dashboards: Vec<Dashboard>) {
        self.recorder.declare(dashboards);
    }

    /// The memory that running queries share.
    pub fn budget(&self) -> &Budget {
        &self.querier.budget
    }

    pub fn options(&self) -> &QueryOptions {
        &self.querier.options
    }

    /// Builds every grid that the data written so far allows, and waits for that.
    pub fn settle(&self) {
        self.recorder.settle();
        self.grids().settle(self.store(), &Cancel::default());
    }

    /// Brings the bucket, if there is one, up to the blocks and grids so far, and waits for that.
    pub fn ship(&self) -> Result<(), OpenError> {
        self.shipper.as_ref().map_or(Ok(()), Shipper::ship)
    }

    /// Fails once another server has taken over this one's bucket.
    pub fn check_writer(&self) -> Result<(), BucketError> {
        self.shipper.as_ref().map_or(Ok(()), Shipper::check_writer)
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        self.store().register_metrics(registry);
        self.ingester.register_metrics(registry);
        self.lanes.register_metrics(registry);
        self.ledger.register_metrics(registry);
        let help = "Replies that were cut off because their readers were slow and memory short";
        registry.register("promgrid_slow_readers_cut_off", help, self.loans.recalled.clone());
        registry.register_collector(Box::new(self.tenants.clone()));
        self.querier.grids.register_metrics(registry);
        let cached = self.querier.cache.bytes();
        registry.register("promgrid_result_cache_bytes", "Bytes of results in memory", cached);
        self.shipper.iter().for_each(|shipper| shipper.register_metrics(registry));
    }

    /// Stops background work and leaves the folder quick to open.
    pub fn close(&self) -> Result<(), CloseError> {
        self.follower.stop();
        self.recorder.stop();
        self.queried.stop();
        drop(self.tender.lock().take());
        let builds_grids = self.builder.lock().take().is_some();
        self.store().close()?;
        if builds_grids && self.shipper.is_some() {
            // Or a successor with an empty disk would fetch whole blocks for the last few steps.
            self.grids().settle(self.store(), &Cancel::default().within(CLOSING_PANES));
        }
        self.grids().trim(self.store());
        self.shipper.as_ref().map_or(Ok(()), Shipper::finish)
    }
}
