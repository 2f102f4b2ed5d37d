//! The queue of one Alertmanager.
//!
//! It holds the newest notice of each alert, so an outage makes it no longer than the alerts are
//! many. What could not be delivered is tried again.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use reqwest::StatusCode;
use reqwest::header::AUTHORIZATION;

use super::Notice;
use super::config::Alertmanager;
use crate::model::{Labels, Millis};
use crate::rules::alert::RESOLVED_RETENTION;
use crate::store::abort_on_panic;

/// Past this, the notices that have waited longest are dropped.
const MOST_QUEUED: usize = 100_000;
/// As in Prometheus.
const MOST_PER_REQUEST: usize = 256;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Outbox {
    alertmanager: ArcSwap<Alertmanager>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

/// Notices, for `/metrics`.
#[derive(Clone, Copy, Default)]
pub struct Deliveries {
    pub sent: u64,
    /// In requests that failed, whether or not they were tried again.
    pub errors: u64,
    pub dropped: u64,
    pub queued: u64,
}

#[derive(Default)]
struct Queue {
    order: VecDeque<Labels>,
    notices: HashMap<Labels, Notice>,
    deliveries: Deliveries,
    is_closed: bool,
    is_done: bool,
}

struct Failure {
    cause: String,
    is_worth_retrying: bool,
}

impl Outbox {
    pub fn open(alertmanager: Arc<Alertmanager>) -> io::Result<Arc<Self>> {
        let (queue, changed) = Default::default();
        let outbox = Arc::new(Self { alertmanager: alertmanager.into(), queue, changed });
        let own = outbox.clone();
        std::thread::Builder::new()
            .name("notify".into())
            .spawn(move || abort_on_panic(|| own.deliver()))?;
        Ok(outbox)
    }

    pub fn redirected(self: Arc<Self>, alertmanager: Arc<Alertmanager>) -> Arc<Self> {
        self.alertmanager.store(alertmanager);
        self
    }

    pub fn url(&self) -> String {
        self.alertmanager.load().url.to_string()
    }

    pub fn deliveries(&self) -> Deliveries {
        let queue = self.queue.lock();
        Deliveries { queued: queue.order.len() as u64, ..queue.deliveries }
    }

    pub fn push(&self, notices: &[Notice]) {
        let rules = &self.alertmanager.load().relabelling;
        let notices = Vec::from_iter(notices.iter().filter_map(|notice| notice.relabelled(rules)));
        let mut queue = self.queue.lock();
        notices.into_iter().for_each(|notice| queue.push(notice));
        self.changed.notify_all();
    }

    /// The thread sends what is queued, as long as that succeeds, and ends.
    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.changed.notify_all();
    }

    pub fn wait_until_done(&self, deadline: Instant) {
        self.changed.wait_while_until(&mut self.queue.lock(), |queue| !queue.is_done, deadline);
    }

    fn deliver(&self) {
        let (mut queue, mut pause) = (self.queue.lock(), FIRST_PAUSE);
        loop {
            self.changed.wait_while(&mut queue, |queue| queue.order.is_empty() && !queue.is_closed);
            let batch = Vec::from_iter(std::iter::from_fn(|| queue.pop()).take(MOST_PER_REQUEST));
            if batch.is_empty() {
                break;
            }
            let outcome = parking_lot::MutexGuard::unlocked(&mut queue, || self.post(&batch));
            let Err(Failure { cause, is_worth_retrying }) = outcome else {
                queue.deliveries.sent += batch.len() as u64;
                pause = FIRST_PAUSE;
                continue;
            };
            let (alertmanager, alerts) = (self.url(), batch.len());
            tracing::error!(alertmanager, alerts, ?cause, "cannot send alerts");
            queue.deliveries.errors += alerts as u64;
            if queue.is_closed {
                break;
            } else if is_worth_retrying {
                batch.into_iter().for_each(|notice| queue.put_back(notice));
                self.changed.wait_while_for(&mut queue, |queue| !queue.is_closed, pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            } else {
                queue.deliveries.dropped += alerts as u64;
            }
        }
        queue.is_done = true;
        self.changed.notify_all();
    }

    fn post(&self, batch: &[Notice]) -> Result<(), Failure> {
        let passing =
            |cause: anyhow::Error| Failure { cause: format!("{cause:#}"), is_worth_retrying: true };
        let alertmanager = self.alertmanager.load_full();
        let mut request = alertmanager.client.post(alertmanager.url.clone()).json(batch);
        if let Some(header) = alertmanager.authorization().map_err(|it| passing(it.into()))? {
            request = request.header(AUTHORIZATION, header);
        }
        match request.send().map_err(|cause| passing(cause.into()))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(Failure {
                cause: format!("the answer was {status}"),
                is_worth_retrying: status.is_server_error()
                    || status == StatusCode::TOO_MANY_REQUESTS,
            }),
        }
    }
}

impl Queue {
    fn push(&mut self, notice: Notice) {
        let labels = notice.labels.clone();
        if self.notices.insert(labels.clone(), notice).is_none() {
            self.order.push_back(labels);
        }
        if self.order.len() > MOST_QUEUED {
            self.pop();
            self.deliveries.dropped += 1;
        }
    }

    /// Unless a newer notice has come, or it is too old to matter.
    fn put_back(&mut self, notice: Notice) {
        if notice.ends_at + RESOLVED_RETENTION < Millis::now() {
            self.deliveries.dropped += 1;
        } else if !self.notices.contains_key(&notice.labels) {
            self.push(notice);
        }
    }

    fn pop(&mut self) -> Option<Notice> {
        self.notices.remove(&self.order.pop_front()?)
    }
}
