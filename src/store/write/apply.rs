//! Puts logged records into the head. A commit and a replay do the same, so they end alike.

use parking_lot::{MutexGuard, RwLock};

use super::batch::Verdicts;
use super::changes::Changes;
use super::history::{History, Place};
use super::records::{Record, Records};
use super::roster::Directory;
use crate::codec::histograms;
use crate::store::head::{HOUR, Run, Value};
use crate::store::index::SeriesKey;
use crate::store::metadata::MetadataTable;
use crate::store::read::View;
use crate::store::{Change, ChangeListener, Refusal};

/// So many series are locked and fetched at a time. Each lock is a barrier to the processor, so
/// one after another they would wait for each other's cache misses.
const SERIES_AT_A_TIME: usize = 16;

pub struct Applier<'a> {
    directory: &'a Directory,
    history: History<'a>,
    changes: &'a mut Changes,
    metadata: &'a RwLock<MetadataTable>,
    /// Late samples come in runs of one series.
    last_key: Option<(u32, SeriesKey)>,
}

impl<'a> Applier<'a> {
    pub fn new(
        directory: &'a Directory,
        view: &'a View,
        changes: &'a mut Changes,
        metadata: &'a RwLock<MetadataTable>,
    ) -> Self {
        Self { directory, history: History::new(view), changes, metadata, last_key: None }
    }

    /// Every slot must hold a series, which nobody else is adding to.
    pub fn apply(&mut self, records: &Records, verdicts: &mut Verdicts) {
        let Records { floats, histograms, exemplars, metadata, .. } = records;
        if records.is_empty() {
            return;
        }
        let head = &*self.directory.head;
        let refused = |verdicts: &Verdicts| verdicts.counts.refused[Refusal::Conflict as usize];

        let before = refused(verdicts);
        let mut bytes = self.add_floats(floats, verdicts);
        verdicts.counts.floats += floats.len() as u64 - (refused(verdicts) - before);

        let before = refused(verdicts);
        bytes += self.add_histograms(records, verdicts);
        verdicts.counts.histograms += histograms.len() as u64 - (refused(verdicts) - before);

        verdicts.counts.exemplars += exemplars.len() as u64;
        for (slot, exemplar) in exemplars {
            head.extent.lock().hours.insert(exemplar.time.floor(HOUR));
            bytes += head.run(*slot).lock().add_exemplar(exemplar.clone());
        }
        head.extent.lock().bytes += bytes;
        for (family, said) in metadata {
            self.metadata.write().add(family.clone(), said.clone());
        }
    }

    /// Calls `add` with each record and its locked run. `prefetch` is given each run a little
    /// earlier, once for each of `depths`.
    #[inline]
    fn for_each_run<V>(
        &mut self,
        mut records: &[Record<V>],
        depths: usize,
        prefetch: impl Fn(&Run, usize),
        mut add: impl FnMut(&mut Self, &mut Run, &Record<V>),
    ) {
        let head = &*self.directory.head;
        let mut locked = Vec::<(MutexGuard<'_, Run>, _)>::with_capacity(SERIES_AT_A_TIME);
        while !records.is_empty() {
            for own in records.chunk_by(|a, b| a.slot == b.slot).take(SERIES_AT_A_TIME) {
                // It waits only while it holds nothing, as a series may come twice.
                let run = head.run(own[0].slot);
                let run = if locked.is_empty() { Some(run.lock()) } else { run.try_lock() };
                let Some(run) = run else { break };
                locked.push((run, own));
                records = &records[own.len()..];
            }
            (0..depths).for_each(|depth| locked.iter().for_each(|(run, _)| prefetch(run, depth)));
            records.iter().take(SERIES_AT_A_TIME).for_each(|next| head.prefetch_run(next.slot));
            for (run, own) in &mut locked {
                own.iter().for_each(|record| add(self, run, record));
            }
            locked.clear();
        }
    }

    /// Returns the bytes that they took.
    fn add_floats(&mut self, floats: &[Record<f64>], verdicts: &mut Verdicts) -> usize {
        let mut bytes = 0;
        let prefetch = |run: &Run, _| run.prefetch_tail();
        self.for_each_run(floats, 1, prefetch, |own, run, &Record { slot, time, start, value }| {
            if time > run.horizon {
                run.horizon = time;
                bytes += run.add_float(time, start, value);
                own.changes.note(run.metric, time);
            } else {
                let record = Record { slot, time, start, value: Value::Float(value.to_bits()) };
                bytes += own.add_checked(run, record, verdicts);
            }
        });
        bytes
    }

    /// Returns the bytes that they took.
    fn add_histograms(&mut self, records: &Records, verdicts: &mut Verdicts) -> usize {
        let (mut bytes, mut buckets, depths) = (0, 0, Run::HISTOGRAM_DEPTHS);
        self.for_each_run(
            &records.histograms,
            depths,
            Run::prefetch_histograms,
            |own, run, record| {
                let &Record { slot, time, start, ref value } = record;
                let (alone, is_first) = (&records.packed[value.clone()], !run.has_histograms());
                if time > run.horizon {
                    run.horizon = time;
                    bytes += run.add_histogram(time, start, alone);
                    own.changes.note(run.metric, time);
                } else {
                    let record =
                        Record { slot, time, start, value: Value::Histogram(alone.into()) };
                    bytes += own.add_checked(run, record, verdicts);
                }
                if is_first && run.has_histograms() {
                    buckets += histograms::buckets_of(alone);
                }
            },
        );
        if buckets > 0 {
            self.directory.head.extent.lock().buckets += buckets;
        }
        bytes
    }

    /// Adds a sample unless its time is taken, and returns the bytes that this took.
    fn add_checked(
        &mut self,
        run: &mut Run,
        record: Record<Value>,
        verdicts: &mut Verdicts,
    ) -> usize {
        let Record { slot, time, start, value } = record;
        self.last_key.take_if(|(last, _)| *last != slot);
        let mut key = || self.last_key.get_or_insert_with(|| (slot, self.directory.key(slot))).1;
        if run.horizon == Run::UNKNOWN_HORIZON {
            run.horizon = self.history.horizon(key(), time);
        }
        let held = (time <= run.horizon).then(|| {
            let recent = run.get(time).map(|held| (held, Place::Head));
            recent.or_else(|| self.history.get(key(), time))
        });
        match held.flatten() {
            None if time <= run.horizon && self.history.is_omitted(key(), time) => {
                verdicts.counts.within_panes += 1
            }
            None => {
                run.horizon = run.horizon.max(time);
                self.changes.note(run.metric, time);
                return run.add(time, start, value);
            }
            Some((held, _)) if held == value => verdicts.counts.duplicates += 1,
            Some((_, Place::Head)) => verdicts.refuse(slot, time, Refusal::Conflict),
            Some((_, Place::Block)) => verdicts.counts.superseded += 1,
        }
        0
    }
}

/// Lets queries find what has been applied, and then tells the listener.
pub fn announce(directory: &Directory, changes: &Changes, listener: &dyn ChangeListener) {
    let names = directory.names.read();
    let changes = Vec::from_iter(changes.tallies().iter().map(|tally| Change {
        metric: names.metrics.get(tally.metric),
        range: tally.range,
        added: tally.added,
    }));
    if changes.is_empty() {
        return;
    }
    let (mut extent, mut last_hour) = (directory.head.extent.lock(), None);
    for change in &changes {
        extent.range = extent.range.hull(change.range);
        let hour = change.range.first.floor(HOUR);
        if last_hour.replace(hour) != Some(hour) {
            extent.hours.insert(hour);
        }
        extent.samples += change.added;
    }
    drop(extent);
    listener.changed(&changes);
}
