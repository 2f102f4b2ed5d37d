//! How full the head is: when it is flushed, and when writes must wait for that.

use crate::store::head::Head;
use crate::store::state::State;
use crate::store::{CommitError, StoreOptions};

/// With many series the head may take this much for each, so that a flush, which pays for every
/// series, is spread over some seventy samples of each.
const HEAD_BYTES_PER_SERIES: usize = 80;
/// A sample takes about this many times more in the WAL than in the head. Constant series take
/// nothing in the head, so the WAL has its own bound, which also bounds the time of a replay.
const WAL_GROWTH: usize = 6;
/// The next head fills while the last is flushed, so two of this size bound the memory.
const OVERFULL: f64 = 1.25;

/// What the writer knows of that. The head itself knows the rest.
#[derive(Clone, Copy)]
pub struct Load {
    pub series: usize,
    pub wal_bytes: u64,
    /// The size of the index with which the WAL file starts.
    pub opening_bytes: u64,
    /// Whether it is to be flushed whatever its size.
    pub is_due: bool,
}

impl Load {
    /// 1 when the head should be flushed.
    pub fn fullness(self, head: &Head, options: &StoreOptions) -> f64 {
        let (head_bytes, buckets) = {
            let extent = head.extent.lock();
            (extent.bytes, extent.buckets)
        };
        // A native histogram's bucket counts as a classic one's does, as far as memory allows.
        let series = self.series + buckets.min(options.max_active_series.unwrap_or(usize::MAX));
        let head_budget = options.head_bytes.max(series * HEAD_BYTES_PER_SERIES);
        let mut wal_budget = head_budget.saturating_mul(WAL_GROWTH) as u64;
        if let Some(retained) = options.retention_bytes {
            wal_budget = wal_budget.min(retained / 8).max(1);
        }
        // The next file starts with the index again, which pays only after as many other bytes.
        let logged = self.wal_bytes.saturating_sub(self.opening_bytes);
        (head_bytes as f64 / head_budget.max(1) as f64)
            .max(logged as f64 / wal_budget.max(self.opening_bytes) as f64)
            .max(self.is_due.into())
    }
}

impl State {
    /// Holds a write back while the head is far past its budget.
    pub(super) fn wait_for_room(&self) -> Result<(), CommitError> {
        let mut overfull = self.overfull.lock();
        if *overfull {
            self.metrics.held_back.inc();
            self.flusher.wake();
            self.room_made.wait_while_for(
                &mut overfull,
                |overfull| *overfull,
                self.options.patience,
            );
        }
        if *overfull { Err(CommitError::Overloaded) } else { Ok(()) }
    }

    /// Acts on the size of the head after a batch, which another may have overtaken.
    pub(super) fn note_growth(&self, fullness: f64) {
        if fullness >= OVERFULL {
            *self.overfull.lock() = true;
        }
        if fullness >= 1.0 {
            self.flusher.wake();
        }
    }

    /// Acts on the size of a head that no batch is on its way into.
    pub(super) fn note_fullness(&self, fullness: f64) {
        self.note_growth(fullness);
        if fullness < OVERFULL && std::mem::take(&mut *self.overfull.lock()) {
            self.room_made.notify_all();
        }
    }
}
