//! The one writer of a prefix.
//!
//! The record changes only by conditional writes. So a writer that has been replaced cannot commit,
//! however long it has slept.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

use object_store::UpdateVersion;
use parking_lot::Mutex;

use super::client::ATTEMPTS;
use super::record::{FORMAT, LEASE, Record};
use super::upload::Inventory;
use super::{Amendment, Bucket, BucketError, Held};

/// A renewal can hang in all of its attempts, and there is still time for another.
const RENEWALS_PER_TERM: u32 = 4;
/// How often a rival looks at the record, and how often a renewal that fails is tried again.
const LOOKS_PER_TERM: u32 = 10;

pub struct Lease {
    pub(super) bucket: Arc<Bucket>,
    writer: u64,
    process: u64,
    /// Whether the folder has never written to the bucket.
    is_new: bool,
    /// Held across each change of the record.
    knowledge: Mutex<Knowledge>,
    /// The epoch, once the lease has been held, and when it ends.
    term: Mutex<Option<(u32, Instant)>>,
    pub(super) inventory: Mutex<Inventory>,
}

#[derive(Default)]
struct Knowledge {
    /// The highest that this folder may have committed.
    generation: u64,
    /// None until a write has succeeded, and after one that may yet be applied.
    held: Option<Held>,
    /// When the last write ended.
    written: Option<Instant>,
}

impl Lease {
    /// For a folder that is known as `writer`. It is not held until it is renewed.
    pub fn new(bucket: Arc<Bucket>, writer: u64, generation: u64) -> Self {
        let knowledge = Mutex::new(Knowledge { generation, ..Knowledge::default() });
        let (term, inventory) = Default::default();
        Self { bucket, writer, process: rand::random(), is_new: false, knowledge, term, inventory }
    }

    /// Makes a new folder the writer, once any other's lease has ended. If there is a catalog, that
    /// is refused unless the folder `is_empty`. A standby waits for as long as it takes.
    pub fn take_over(bucket: Arc<Bucket>, is_empty: bool) -> Result<Self, BucketError> {
        let lease = Self { is_new: true, ..Self::new(bucket, rand::random(), 0) };
        let is_standby = lease.bucket.options.standby;
        if is_standby {
            tracing::info!(bucket = lease.url(), "standing by until the writer's lease ends");
        }
        loop {
            match lease.await_vacancy(is_empty).and_then(|vacant| lease.claim(vacant)) {
                Err(BucketError::InUse(_)) if is_standby => {}
                // The writer may be cut off too, so it gets a whole term once the bucket is back.
                Err(error @ BucketError::Request { .. }) if is_standby => {
                    tracing::warn!(%error, "still standing by");
                    sleep(lease.retry_pause());
                }
                outcome => return outcome.map(|()| lease),
            }
        }
    }

    /// The record, once it has stayed the same for its whole term.
    fn await_vacancy(&self, is_empty: bool) -> Result<Option<Record>, BucketError> {
        let read = || Ok(self.read()?.map(|(record, _)| record));
        let (seen, since, options) = (read()?, Instant::now(), &self.bucket.options);
        let term = match &seen {
            Some(record) if record.held.catalog.is_some() && !is_empty => {
                return Err(BucketError::Occupied(self.url()));
            }
            Some(record) => Duration::from_millis(record.millis),
            // The server that it stands by for may be just starting.
            None if options.standby => options.lease,
            None => Duration::ZERO,
        };
        if !term.is_zero() && !options.standby {
            tracing::info!(?term, "waiting to see that the bucket's last writer has gone");
        }
        while since.elapsed() < term {
            sleep(term.min(options.lease) / LOOKS_PER_TERM);
            match read()? {
                now if now == seen => {}
                Some(Record { millis: 0, .. }) => return self.await_vacancy(is_empty),
                _ => return Err(BucketError::InUse(self.url())),
            }
        }
        Ok(seen)
    }

    fn claim(&self, vacant: Option<Record>) -> Result<(), BucketError> {
        let mut knowledge = self.knowledge.lock();
        knowledge.generation = vacant.as_ref().map_or(0, |record| record.generation);
        self.change(&mut knowledge, self.bucket.options.lease, |found| {
            if found != vacant {
                return Err(BucketError::InUse(self.url()));
            }
            Ok(found.unwrap_or_default())
        })?;
        self.bucket.is_replaced.store(false, Relaxed);
        Ok(())
    }

    pub fn bucket(&self) -> &Arc<Bucket> {
        &self.bucket
    }

    pub fn writer(&self) -> u64 {
        self.writer
    }

    pub fn generation(&self) -> u64 {
        self.knowledge.lock().generation
    }

    pub fn is_held(&self) -> bool {
        self.epoch().is_ok()
    }

    /// What the bucket holds. If that is in doubt, a renewal first settles it.
    pub fn held(&self) -> Result<Held, BucketError> {
        loop {
            if let Some(held) = self.knowledge.lock().held.clone() {
                return Ok(held);
            }
            self.renew()?;
        }
    }

    /// How long it is until a renewal is due. A commit renews too.
    pub fn until_renewal(&self) -> Duration {
        let term = self.bucket.options.lease;
        let left = self.term.lock().map(|(_, end)| end.saturating_duration_since(Instant::now()));
        left.unwrap_or_default().saturating_sub(term - term / RENEWALS_PER_TERM)
    }

    pub fn retry_pause(&self) -> Duration {
        self.bucket.options.lease / LOOKS_PER_TERM
    }

    pub fn renew(&self) -> Result<(), BucketError> {
        self.update(self.bucket.options.lease, None)
    }

    /// Lets another take over at once.
    pub fn release(&self) -> Result<(), BucketError> {
        self.update(Duration::ZERO, None)
    }

    /// The folder must have recorded `generation` for good before. After an error, the amendment
    /// may have been made or not.
    pub fn commit(&self, generation: u64, amendment: &Amendment<'_>) -> Result<(), BucketError> {
        self.update(self.bucket.options.lease, Some((generation, amendment)))
    }

    fn url(&self) -> String {
        self.bucket.options.url.clone()
    }

    fn read(&self) -> Result<Option<(Record, UpdateVersion)>, BucketError> {
        match Record::read(&self.bucket) {
            Err(error) if error.is_no_bucket() && self.is_new && self.term.lock().is_none() => {
                Ok(None)
            }
            found => found,
        }
    }

    /// Fails unless the lease is held.
    pub(super) fn epoch(&self) -> Result<u32, BucketError> {
        let term = self.term.lock().filter(|(_, end)| Instant::now() < *end);
        term.map(|(epoch, _)| epoch).ok_or_else(|| BucketError::NoLease(self.url()))
    }

    fn update(
        &self,
        term: Duration,
        commit: Option<(u64, &Amendment<'_>)>,
    ) -> Result<(), BucketError> {
        self.bucket.check_writer()?;
        let mut knowledge = self.knowledge.lock();
        knowledge.generation = commit.map_or(knowledge.generation, |(next, _)| next);
        let (generation, has_held) = (knowledge.generation, self.term.lock().is_some());
        self.change(&mut knowledge, term, |found| {
            let is_own = |record: &Record| {
                record.writer == self.writer
                    && record.generation <= generation
                    && (record.process == self.process || !has_held)
            };
            let is_another = found.is_some();
            let Some(mut record) = found.filter(is_own) else {
                self.term.lock().iter_mut().for_each(|(_, end)| *end = Instant::now());
                self.bucket.is_replaced.fetch_or(is_another, Relaxed);
                self.bucket.check_writer()?;
                return Err(BucketError::Vacant(self.url()));
            };
            if let Some((generation, amendment)) = commit {
                record.generation = generation;
                record.held.amend(amendment);
            }
            Ok(record)
        })
    }

    /// Replaces the record by what `revise` makes of it, as this run's for `term`.
    ///
    /// A write that seemed to fail may have been applied, so the record is read before each
    /// attempt and after the last.
    fn change(
        &self,
        knowledge: &mut Knowledge,
        term: Duration,
        revise: impl Fn(Option<Record>) -> Result<Record, BucketError>,
    ) -> Result<(), BucketError> {
        let spacing = self.bucket.options.timing.write_spacing;
        let (mut attempt, mut failed, mut first_sent) = (0, None, None);
        let record = loop {
            sleep(
                knowledge.written.map_or(Duration::ZERO, |at| spacing.saturating_sub(at.elapsed())),
            );
            let (found, version) = self.read()?.unzip();
            match failed.take() {
                Some((sent, _)) if found.as_ref() == Some(&sent) => break sent,
                Some((_, error)) if attempt == ATTEMPTS || !self.bucket.may_retry() => {
                    return Err(error);
                }
                _ => attempt += 1,
            }
            let before = revise(found)?;
            let record = Record {
                format: FORMAT,
                writer: self.writer,
                process: self.process,
                epoch: before.epoch.saturating_add((before.process != self.process).into()),
                beat: before.beat.wrapping_add(1),
                millis: term.as_millis() as u64,
                ..before
            };
            first_sent.get_or_insert_with(Instant::now);
            let json = serde_json::json!(record).to_string();
            let written = self.bucket.swap(LEASE, version, json.into(), attempt);
            (knowledge.held, knowledge.written) = (None, Some(Instant::now()));
            match written {
                Ok(()) => break record,
                Err(error) => failed = Some((record, error)),
            }
        };
        *self.term.lock() = first_sent.map(|sent| (record.epoch, sent + term));
        knowledge.held = Some(record.held);
        Ok(())
    }
}
