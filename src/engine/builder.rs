//! The thread that keeps the grids up with the store.

use std::sync::Arc;
use std::time::Duration;

use super::background::{Worker, give_way};
use super::bursts::Bursts;
use crate::grid::Grids;
use crate::model::clock;
use crate::store::Store;

/// However many writes come, rounds are this far apart, so that each finds several to deal with.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// The raw data, and the budget with it, shrinks in compactions, which are no events.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Stops when it is dropped.
pub(super) struct Builder {
    grids: Arc<Grids>,
    worker: Worker,
}

impl Builder {
    pub fn start(
        grids: Arc<Grids>,
        store: Arc<Store>,
        bursts: Arc<Bursts>,
    ) -> std::io::Result<Self> {
        let (own_grids, mut next) = (grids.clone(), Some(clock::instant()));
        let worker = Worker::start("grids", move |stop| {
            give_way();
            let until_next = next.map(|next| next.saturating_duration_since(clock::instant()));
            own_grids.wait(until_next.unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE), stop);
            bursts.sit_out(stop);
            next = own_grids.work(&store, stop);
            SHORTEST_PAUSE
        })?;
        Ok(Self { grids, worker })
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        self.worker.cancel();
        self.grids.interrupt();
    }
}
