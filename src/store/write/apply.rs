//! Puts logged records into the head. A commit and a replay do the same, so they end alike.

use parking_lot::RwLock;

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

/// How many samples ahead a run's newest bits are fetched, and half as far as the run itself.
const LOOKAHEAD: usize = 8;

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

    /// Returns the bytes that they took.
    fn add_histograms(&mut self, records: &Records, verdicts: &mut Verdicts) -> usize {
        let (head, mut bytes, mut buckets) = (&*self.directory.head, 0, 0);
        for (at, &Record { slot, time, start, ref value }) in records.histograms.iter().enumerate()
        {
            // Each pointer on the way to a series' newest histogram is followed a step earlier.
            for (depth, ahead) in [4, 3, 2, 1].into_iter().enumerate() {
                if let Some(later) = records.histograms.get(at + ahead) {
                    head.prefetch_histograms(later.slot, depth);
                }
            }
            let (mut run, alone) = (head.run(slot).lock(), &records.packed[value.clone()]);
            let is_first = !run.has_histograms();
            if time > run.horizon {
                run.horizon = time;
                bytes += run.add_histogram(time, start, alone);
                self.changes.note(run.metric, time);
            } else {
                let record = Record { slot, time, start, value: Value::Histogram(alone.into()) };
                bytes += self.add_checked(&mut run, record, verdicts);
            }
            if is_first && run.has_histograms() {
                buckets += histograms::buckets_of(alone);
            }
        }
        if buckets > 0 {
            head.extent.lock().buckets += buckets;
        }
        bytes
    }

    /// Returns the bytes that they took.
    fn add_floats(&mut self, floats: &[Record<f64>], verdicts: &mut Verdicts) -> usize {
        let (head, mut bytes, mut next) = (&*self.directory.head, 0, 0);
        while let Some(&Record { slot, .. }) = floats.get(next) {
            if let [near, .., far] =
                floats.get(next + LOOKAHEAD..=next + 2 * LOOKAHEAD).unwrap_or(&[])
            {
                head.prefetch_run(far.slot);
                head.prefetch_tail(near.slot);
            }
            let mut run = head.run(slot).lock();
            while let Some(&Record { time, start, value, .. }) =
                floats.get(next).filter(|r| r.slot == slot)
            {
                next += 1;
                if time > run.horizon {
                    run.horizon = time;
                    bytes += run.add_float(time, start, value);
                    self.changes.note(run.metric, time);
                } else {
                    let record = Record { slot, time, start, value: Value::Float(value.to_bits()) };
                    bytes += self.add_checked(&mut run, record, verdicts);
                }
            }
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
