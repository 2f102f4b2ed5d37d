//! The memory that replies hold while their clients read them.
//!
//! A reader may take as long as it likes while memory is plentiful. Once a query lacks some, the
//! replies of slow readers are cut off, or a few of those could keep everybody out.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;

use super::lanes::Party;
use crate::model::Budget;

/// It takes this long to tell how fast a client reads.
const GRACE: Duration = Duration::from_secs(1);
/// A reader that needs longer than this for its whole reply is slow.
const FAIR_TIME: Duration = Duration::from_secs(5);

/// What a streamed reply is written from, until that is recalled.
pub struct Loan<T>(Arc<Lent<Option<T>>>);

struct Lent<T: ?Sized> {
    party: Party,
    /// That of the one request.
    memory: Budget,
    since: Instant,
    expected: usize,
    sent: AtomicUsize,
    value: Mutex<T>,
}

trait Recall: Send {
    fn recall(&mut self) -> bool;
}

impl<T: Send> Recall for Option<T> {
    fn recall(&mut self) -> bool {
        self.take().is_some()
    }
}

impl<T> Loan<T> {
    /// `None` once it has been recalled. The reply must then end as a failure.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.value.lock().as_mut().map(work)
    }

    /// Counts progress, in the measure of the size that was expected.
    pub fn sent(&self, bytes: usize) {
        self.0.sent.fetch_add(bytes, Relaxed);
    }
}

impl<T: ?Sized> Lent<T> {
    fn is_slow(&self) -> bool {
        let (age, sent) = (self.since.elapsed(), self.sent.load(Relaxed).min(self.expected));
        let share_due = age.div_duration_f64(FAIR_TIME);
        age >= GRACE && (sent as f64) < share_due * self.expected.max(1) as f64
    }
}

#[derive(Default)]
pub(super) struct Loans {
    open: Mutex<Vec<Weak<Lent<dyn Recall>>>>,
    pub recalled: Counter,
}

impl Loans {
    pub fn lend<T: Send + 'static>(
        &self,
        value: T,
        expected: usize,
        party: Party,
        memory: Budget,
    ) -> Loan<T> {
        let (since, sent, value) = (Instant::now(), AtomicUsize::new(0), Mutex::new(Some(value)));
        let lent = Arc::new(Lent { party, memory, since, expected, sent, value });
        let mut open = self.open.lock();
        open.retain(|loan| loan.strong_count() > 0);
        open.push(Arc::downgrade(&lent) as _);
        Loan(lent)
    }

    /// Waits until the replies that are being read now, of one party or of all, hold at most
    /// `tolerated` bytes, and cuts off the largest slow ones to that end. Says whether they held more.
    pub async fn reclaim(&self, party: Option<&Party>, tolerated: usize) -> bool {
        const PAUSE: Duration = Duration::from_millis(10);
        let (mut loans, mut held_more) = (self.open.lock().clone(), false);
        loop {
            let open = loans.iter().filter_map(Weak::upgrade).filter(|loan| {
                loan.memory.used() > 0 && party.is_none_or(|party| loan.party == *party)
            });
            let open = Vec::from_iter(open);
            if open.iter().map(|loan| loan.memory.used()).sum::<usize>() <= tolerated {
                return held_more;
            }
            held_more = true;
            let slow = open.iter().filter(|loan| loan.is_slow());
            if let Some(largest) = slow.max_by_key(|loan| loan.memory.used()) {
                let (bytes, tenant) = (largest.memory.used(), largest.party.as_deref());
                if largest.value.lock().recall() {
                    self.recalled.inc();
                    tracing::warn!(bytes, tenant, "cut off a slow reader, whose memory is needed");
                }
                loans.retain(|loan| !std::ptr::addr_eq(loan.as_ptr(), Arc::as_ptr(largest)));
            } else {
                drop(open);
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}
