//! A memory budget that running queries share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Clones draw on the same bytes.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: AtomicUsize,
    used: AtomicUsize,
    setting: MemorySetting,
    /// What it is a share of.
    whole: Option<Budget>,
}

/// Where an operator sets a budget's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemorySetting {
    Server,
    Tenant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the query needs {wanted} more bytes of memory, and running queries hold {used} of the {limit} \
     that {} allows: select fewer series, shorten the range or widen the step",
    match setting {
        MemorySetting::Server => "--query.max-memory",
        MemorySetting::Tenant => "the tenant's query_memory",
    }
)]
pub struct OverBudget {
    pub wanted: usize,
    pub used: usize,
    /// The part of `used` that the budget which asked holds itself.
    pub own: usize,
    pub limit: usize,
    pub setting: MemorySetting,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self::of(None, limit, MemorySetting::Server)
    }

    pub fn unlimited() -> Self {
        Self::new(usize::MAX)
    }

    /// A budget whose bytes count against this one too. It has no limit of its own at first.
    pub fn share(&self, setting: MemorySetting) -> Self {
        Self::of(Some(self.clone()), usize::MAX, setting)
    }

    fn of(whole: Option<Self>, limit: usize, setting: MemorySetting) -> Self {
        Self(Arc::new(Pool { limit: limit.into(), used: 0.into(), setting, whole }))
    }

    /// What is held already stays, even past the new limit.
    pub fn set_limit(&self, limit: usize) {
        self.0.limit.store(limit, Relaxed);
    }

    /// The most that it could hold, if nothing else drew on what it is a share of.
    pub fn limit(&self) -> usize {
        self.pools().map(|pool| pool.limit.load(Relaxed)).fold(usize::MAX, usize::min)
    }

    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    fn pools(&self) -> impl Iterator<Item = &Pool> {
        std::iter::successors(Some(&*self.0), |pool| pool.whole.as_ref().map(|whole| &*whole.0))
    }

    fn take(&self, wanted: usize) -> Result<(), OverBudget> {
        for (taken, pool) in self.pools().enumerate() {
            let limit = pool.limit.load(Relaxed);
            let more = |used: usize| used.checked_add(wanted).filter(|&sum| sum <= limit);
            if let Err(used) = pool.used.try_update(Relaxed, Relaxed, more) {
                self.pools().take(taken).for_each(|pool| pool.give_back(wanted));
                let (own, setting) = (self.used(), pool.setting);
                return Err(OverBudget { wanted, used, own, limit, setting });
            }
        }
        Ok(())
    }

    /// Call this before allocating, and keep the guard for as long as the allocation.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation, OverBudget> {
        let mut held = Reservation { budget: self.clone(), bytes: 0 };
        held.grow(bytes)?;
        Ok(held)
    }
}

impl Pool {
    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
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
        if wanted > 0 {
            self.budget.take(wanted)?;
        }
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
        self.budget.pools().for_each(|pool| pool.give_back(freed));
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
        let setting = MemorySetting::Server;
        let refusal = OverBudget { wanted: 41, used: 60, own: 60, limit: 100, setting };
        assert_eq!(held.grow(41), Err(refusal));
        assert!(budget.reserve(usize::MAX).is_err());
        held.grow_to(100).unwrap();
        drop(held);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn a_share_is_bound_by_its_own_limit_and_by_the_whole() {
        let whole = Budget::new(100);
        let share = whole.share(MemorySetting::Tenant);
        share.set_limit(50);
        let held = (share.reserve(30).unwrap(), whole.reserve(60).unwrap());
        assert_eq!(share.reserve(21).unwrap_err().setting, MemorySetting::Tenant);
        assert_eq!(share.reserve(11).unwrap_err().setting, MemorySetting::Server);
        assert_eq!((share.used(), whole.used()), (30, 90));
        drop(held);
        assert_eq!((share.used(), whole.used()), (0, 0));
    }
}
