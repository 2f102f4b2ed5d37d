//! A memory budget that running queries share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Clones draw on the same bytes.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: usize,
    used: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the query needs {wanted} more bytes of memory, and running queries hold {used} of the {limit} \
     that --query.max-memory allows: select fewer series, shorten the range or widen the step"
)]
pub struct OverBudget {
    pub wanted: usize,
    pub used: usize,
    pub limit: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Pool { limit, used: AtomicUsize::new(0) }))
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Call this before allocating, and keep the guard for as long as the allocation.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OverBudget> {
        let mut held = Reservation { budget: self.clone(), bytes: 0 };
        held.grow(bytes)?;
        Ok(held)
    }
}

/// Bytes of a [`Budget`], given back on drop.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow(&mut self, wanted: usize) -> Result<(), OverBudget> {
        let Pool { limit, ref used } = *self.budget.0;
        used.try_update(Relaxed, Relaxed, |used| {
            used.checked_add(wanted).filter(|&sum| sum <= limit)
        })
        .map_err(|used| OverBudget { wanted, used, limit })?;
        self.bytes += wanted;
        Ok(())
    }

    /// Holds at least `bytes` from now on. Cheap when it already does, so it suits reused buffers.
    #[inline]
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes > self.bytes { self.grow(bytes - self.bytes) } else { Ok(()) }
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        let freed = self.bytes.saturating_sub(bytes);
        self.budget.0.used.fetch_sub(freed, Relaxed);
        self.bytes -= freed;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_takes_nothing_and_a_drop_gives_all_back() {
        let budget = Budget::new(100);
        let mut held = budget.reserve(60).unwrap();
        assert_eq!(held.grow(41), Err(OverBudget { wanted: 41, used: 60, limit: 100 }));
        assert!(budget.reserve(usize::MAX).is_err());
        held.grow_to(100).unwrap();
        drop(held);
        assert_eq!(budget.used(), 0);
    }
}
