//! How the layer that keeps summaries hears of changes.

use std::sync::Arc;

use super::{Holder, Vouchers};
use crate::model::TimeRange;

/// Samples of `metric` within `range` were added or removed.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub metric: &'a str,
    pub range: TimeRange,
    /// How many were added; zero for a removal.
    pub added: u64,
}

/// Hears of every change after queries can see it, and before it is acknowledged or can leave
/// the WAL. What the WAL replays is reported again, and so is a removal that a crash may have kept
/// from it. A retry that adds nothing is not reported. It must not call the store.
pub trait ChangeListener: Send + Sync {
    /// Comes before any change, once the folder is locked.
    fn opened(&self, _vouchers: &Arc<Vouchers>) {}

    fn changed(&self, changes: &[Change<'_>]);

    /// Retention has hidden, deleted or brought back samples of any metric within `range`.
    fn all_changed(&self, _range: TimeRange) {}
}

/// Cuts the vouchers as it passes a change on, so that nothing stale can be loaded.
pub(super) struct Vouching {
    pub vouchers: Arc<Vouchers>,
    pub listener: Arc<dyn ChangeListener>,
}

impl ChangeListener for Vouching {
    fn changed(&self, changes: &[Change<'_>]) {
        self.vouchers.cut(Holder::Segments, changes);
        self.listener.changed(changes);
        self.vouchers.cut(Holder::Recorded, changes);
    }

    fn all_changed(&self, range: TimeRange) {
        self.vouchers.cut_all(Holder::Segments, range);
        self.listener.all_changed(range);
        self.vouchers.cut_all(Holder::Recorded, range);
    }
}
