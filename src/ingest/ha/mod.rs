//! Highly available pairs: of the replicas of one cluster, one at a time is stored.
//!
//! A cluster's sample time is divided into `terms`, each one replica's. The `router` lets a sample
//! through if its replica has the term, so the answer is the same however late or often it comes.
//! A standby's recent requests are held as they came, compressed, and are read again if it takes
//! over.

mod cluster;
mod file;
mod router;
mod terms;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

pub use router::{Route, Router};

use self::cluster::{Cluster, HeldRequest};
use self::terms::{Seam, Term};
use super::{HaOptions, Request, WriteError};
use crate::model::{Matcher, Millis};
use crate::store::Store;

/// A standby takes over when it is this far ahead, and what it sent up to this far behind is held.
const LEAD: Millis = Millis::seconds(30);
/// A minute of five million series, at some 25 compressed bytes a sample.
const MAX_HELD_BYTES: i64 = 512 << 20;
/// Past this many, the cluster that has been silent for longest is forgotten.
const MAX_CLUSTERS: usize = 10_000;

type Clusters = BTreeMap<Arc<str>, Cluster>;

/// A replica, and the time of its newest sample in one request.
#[derive(Clone, Debug)]
pub struct Claim {
    cluster: Arc<str>,
    replica: Arc<str>,
    newest: Millis,
}

pub struct Elections {
    options: ArcSwap<HaOptions>,
    /// Read from routing to commit, so that a takeover sees all that the old replica has stored.
    gate: RwLock<()>,
    clusters: Mutex<Clusters>,
    folder: PathBuf,
    held_bytes: Gauge,
    takeovers: Counter,
}

impl Elections {
    pub fn open(folder: &Path, options: HaOptions) -> Self {
        let clusters = file::load(folder).unwrap_or_else(|error| {
            tracing::error!(%error, "HA replicas will be elected anew");
            Clusters::new()
        });
        Self {
            options: ArcSwap::from_pointee(options),
            gate: RwLock::default(),
            clusters: Mutex::new(clusters),
            folder: folder.to_owned(),
            held_bytes: Gauge::default(),
            takeovers: Counter::default(),
        }
    }

    pub fn configure(&self, options: HaOptions) {
        self.options.store(Arc::new(options));
    }

    /// A router, unless one quick search shows that no series in the message is a replica's.
    pub fn router(&self, message: &[u8]) -> Option<Router<'_>> {
        let options = self.options.load_full();
        let label = options.replica_label.as_bytes();
        let needed = options.enabled && memchr::memmem::find(message, label).is_some();
        needed.then(|| Router::new(self, options, None))
    }

    /// Elects the replica if it is far enough ahead, and stores what was held for the elected one.
    pub fn settle(
        &self,
        claim: &Claim,
        store: &Store,
        replay: impl Fn(Request<'_>, Router<'_>) -> Result<(), WriteError>,
    ) -> Result<(), WriteError> {
        self.take_over(claim, store)?;
        while let Some(held) = self.update(claim, Cluster::next_of_backlog).flatten() {
            let router = Router::new(self, self.options.load_full(), Some(held.claim.clone()));
            if let Err(error @ WriteError::Unavailable { .. }) = replay(held.request(), router) {
                self.update(claim, |cluster| cluster.return_to_backlog(held));
                return Err(error);
            }
        }
        Ok(())
    }

    fn take_over(&self, claim: &Claim, store: &Store) -> Result<(), WriteError> {
        let due = || self.update(claim, |cluster| cluster.handover_to(claim)).flatten();
        if due().is_none() {
            return Ok(());
        }
        let _closed = self.gate.write();
        let Some((since, overlap)) = due() else { return Ok(()) };
        let in_cluster = Matcher::equal(&self.options.load().cluster_label, &claim.cluster);
        let seam = Seam::read(store, in_cluster, overlap).map_err(WriteError::unavailable)?;
        let term = Term { replica: claim.replica.clone(), since, seam: Some(Arc::new(seam)) };
        self.update(claim, |cluster| cluster.begin(term, claim.newest));
        self.takeovers.inc();
        tracing::info!(cluster = ?claim.cluster, replica = ?claim.replica, "HA replica took over");
        self.save_if_due(&mut self.clusters.lock(), &[claim])
    }

    fn update<T>(&self, claim: &Claim, change: impl FnOnce(&mut Cluster) -> T) -> Option<T> {
        self.clusters.lock().get_mut(&claim.cluster).map(change)
    }

    /// The cluster's terms. The first replica that is heard of gets the first.
    fn terms(&self, claim: &Claim) -> Arc<[Term]> {
        let mut clusters = self.clusters.lock();
        let entry = clusters.entry(claim.cluster.clone());
        entry.or_insert_with(|| Cluster::electing(claim.replica.clone())).terms.clone()
    }

    /// Notes how far each replica has come, and holds the request for those on standby.
    fn record(&self, claims: &[&Claim], request: Request<'_>) -> Result<(), WriteError> {
        let mut clusters = self.clusters.lock();
        let mut copy = None;
        for claim in claims {
            if let Some(cluster) = clusters.get_mut(&claim.cluster) {
                let hold = || HeldRequest::new(request, &self.held_bytes);
                cluster.record(claim, || copy.get_or_insert_with(hold).clone());
            }
        }
        drop(copy);
        self.shed(&mut clusters);
        self.save_if_due(&mut clusters, claims)
    }

    /// Keeps the clusters and the held requests within their bounds.
    fn shed(&self, clusters: &mut Clusters) {
        if let Some(excess) = clusters.len().checked_sub(MAX_CLUSTERS + 1) {
            let mut by_age = Vec::from_iter(std::mem::take(clusters));
            by_age.select_nth_unstable_by_key(excess, |(_, cluster)| cluster.newest);
            clusters.extend(by_age.drain(excess + 1..));
        }
        while self.held_bytes.get() > MAX_HELD_BYTES {
            let holding = clusters.values_mut().filter(|cluster| cluster.held_since().is_some());
            match holding.min_by_key(|cluster| cluster.held_since()) {
                Some(cluster) => cluster.release_oldest(),
                None => break,
            }
        }
    }

    fn save_if_due(&self, clusters: &mut Clusters, claims: &[&Claim]) -> Result<(), WriteError> {
        let changed =
            |claim: &&Claim| clusters.get(&claim.cluster).is_some_and(Cluster::is_unsaved);
        if claims.iter().any(changed) {
            file::save(&self.folder, clusters).map_err(WriteError::unavailable)?;
            clusters.values_mut().for_each(Cluster::mark_saved);
        }
        Ok(())
    }

    pub fn register_metrics(&self, registry: &mut Registry) {
        registry.register(
            "promgrid_ingest_ha_takeovers",
            "Times that a standby HA replica was elected",
            self.takeovers.clone(),
        );
        registry.register(
            "promgrid_ingest_ha_held_bytes",
            "Requests of standby HA replicas that are held for a takeover",
            self.held_bytes.clone(),
        );
    }
}
