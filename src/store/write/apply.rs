//! Puts logged records into the head. A commit and a replay do the same, so they end alike.

use parking_lot::RwLock;

use super::batch::Verdicts;
use super::changes::Changes;
use super::history::{History, Place};
use super::records::{Record, Records};
use super::roster::Roster;
use crate::store::head::{HOUR, Run, Value};
use crate::store::index::SeriesKey;
use crate::store::metadata::MetadataTable;
use crate::store::read::View;
use crate::store::{Change, ChangeListener, Refusal};

/// How many samples ahead a run's newest bits are fetched, and half as far as the run itself.
const LOOKAHEAD: usize = 8;

pub struct Applier<'a> {
    roster: &'a Roster,
    history: History<'a>,
    changes: &'a mut Changes,
    metadata: &'a RwLock<MetadataTable>,
    /// Late samples come in runs of one series.
    last_key: Option<(u32, SeriesKey)>,
}

impl<'a> Applier<'a> {
    pub fn new(
        roster: &'a Roster,
        view: &'a View,
        changes: &'a mut Changes,
        metadata: &'a RwLock<MetadataTable>,
    ) -> Self {
        Self { roster, history: History::new(view), changes, metadata, last_key: None }
    }

    /// Every slot must hold a series.
    pub fn apply(&mut self, records: Records, verdicts: &mut Verdicts) {
        let Records { floats, histograms, exemplars, metadata } = records;
        let (head, mut bytes) = (&*self.roster.head, 0);
        let refused = |verdicts: &Verdicts| verdicts.counts.refused[Refusal::Conflict as usize];

        let before = refused(verdicts);
        bytes += self.add_floats(&floats, verdicts);
        verdicts.counts.floats = floats.len() as u64 - (refused(verdicts) - before);

        let (before, count) = (refused(verdicts), histograms.len() as u64);
        for Record { slot, time, start, value } in histograms {
            let record = Record { slot, time, start, value: Value::Histogram(value) };
            bytes += self.add_checked(&mut head.run(slot).lock(), record, verdicts);
        }
        verdicts.counts.histograms = count - (refused(verdicts) - before);

        verdicts.counts.exemplars = exemplars.len() as u64;
        for (slot, exemplar) in exemplars {
            head.extent.lock().hours.insert(exemplar.time.floor(HOUR));
            bytes += head.run(slot).lock().add_exemplar(exemplar);
        }
        head.extent.lock().bytes += bytes;
        metadata.into_iter().for_each(|(family, said)| self.metadata.write().add(family, said));
    }

    /// Returns the bytes that they took.
    fn add_floats(&mut self, floats: &[Record<f64>], verdicts: &mut Verdicts) -> usize {
        let (head, mut bytes, mut next) = (&*self.roster.head, 0, 0);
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
        let mut key = || self.last_key.get_or_insert_with(|| (slot, self.roster.key(slot))).1;
        if run.horizon == Run::UNKNOWN_HORIZON {
            run.horizon = self.history.horizon(key(), time);
        }
        let held = (time <= run.horizon).then(|| {
            let recent = run.get(time).map(|held| (held, Place::Head));
            recent.or_else(|| self.history.get(key(), time))
        });
        match held.flatten() {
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
pub fn announce(roster: &Roster, changes: &mut Changes, listener: &dyn ChangeListener) {
    let changes = Vec::from_iter(changes.take().into_iter().map(|(metric, tally)| Change {
        metric: roster.metrics.get(metric),
        range: tally.range,
        added: tally.added,
    }));
    if changes.is_empty() {
        return;
    }
    let mut extent = roster.head.extent.lock();
    for change in &changes {
        extent.range = extent.range.hull(change.range);
        extent.hours.insert(change.range.first.floor(HOUR));
        extent.samples += change.added;
    }
    drop(extent);
    listener.changed(&changes);
}
