//! Group commit: one thread at a time does the work of all that are waiting.

use parking_lot::{Condvar, Mutex, MutexGuard};

pub struct GroupQueue<T, R> {
    inner: Mutex<Inner<T, R>>,
    turn_ended: Condvar,
}

struct Inner<T, R> {
    waiting: Vec<T>,
    /// The ticket of the first that is waiting. The others follow in order.
    first_ticket: u64,
    results: foldhash::HashMap<u64, R>,
    has_leader: bool,
}

impl<T, R> Default for GroupQueue<T, R> {
    fn default() -> Self {
        let inner = Inner {
            waiting: Vec::new(),
            first_ticket: 0,
            results: Default::default(),
            has_leader: false,
        };
        Self { inner: inner.into(), turn_ended: Condvar::new() }
    }
}

/// Ends a leader's turn, even if it panics.
struct Turn<'a, T, R> {
    inner: MutexGuard<'a, Inner<T, R>>,
    ended: &'a Condvar,
}

impl<T, R> Drop for Turn<'_, T, R> {
    fn drop(&mut self) {
        self.inner.has_leader = false;
        self.ended.notify_all();
    }
}

impl<T, R> GroupQueue<T, R> {
    /// The result for `item`, from this call's `work` or another's, which gives one result for
    /// each item. None if that work panicked.
    pub fn submit(&self, item: T, work: impl FnOnce(Vec<T>) -> Vec<R>) -> Option<R> {
        let mut inner = self.inner.lock();
        let ticket = inner.first_ticket + inner.waiting.len() as u64;
        inner.waiting.push(item);
        self.turn_ended.wait_while(&mut inner, |inner| {
            inner.has_leader && !inner.results.contains_key(&ticket)
        });
        if ticket < inner.first_ticket {
            return inner.results.remove(&ticket);
        }
        let (group, first_ticket) = (std::mem::take(&mut inner.waiting), inner.first_ticket);
        inner.first_ticket += group.len() as u64;
        inner.has_leader = true;
        let mut turn = Turn { inner, ended: &self.turn_ended };
        let results = MutexGuard::unlocked(&mut turn.inner, || work(group));
        turn.inner.results.extend((first_ticket..).zip(results));
        turn.inner.results.remove(&ticket)
    }
}
