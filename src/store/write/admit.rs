//! Gives slots to the series that a group of batches brings.

use std::collections::hash_map::Entry as MapEntry;

use super::batch::{NEWCOMER, Newcomer, Pending};
use super::roster::Roster;
use crate::model::Labels;
use crate::store::head::Segment;
use crate::store::index::{self, Entry, SeriesKey};
use crate::store::{Committed, Offender, Refusal};

/// How many new series each metric has asked for since the last flush.
#[derive(Default)]
pub struct Growth(foldhash::HashMap<String, u64>);

impl Growth {
    fn note(&mut self, metric: &str) {
        /// Refused series cost no other memory, so metric names must not either.
        const MOST_METRICS: usize = 10_000;
        if let Some(count) = self.0.get_mut(metric) {
            *count += 1;
            return;
        }
        if self.0.len() >= MOST_METRICS {
            // Misra and Gries's rule, under which a metric that stands out stays.
            self.0.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
        self.0.insert(metric.to_owned(), 1);
    }

    fn fastest(&self) -> Option<String> {
        self.0
            .iter()
            .max_by_key(|(metric, count)| (**count, *metric))
            .map(|(metric, _)| metric.clone())
    }
}

/// Turns all that the batches say of series into slots, and returns an index of the series that
/// are new. Those get the next free slots, but the roster is not changed.
pub fn admit(
    group: &mut [Pending],
    roster: &Roster,
    limit: usize,
    growth: &mut Growth,
) -> Option<Segment> {
    let mut admitted = foldhash::HashMap::<SeriesKey, (u32, Labels)>::default();
    for pending in group {
        recall_retired_slots(pending);
        let Pending { newcomers, records, verdicts, .. } = pending;
        if newcomers.is_empty() {
            continue;
        }
        // A series is admitted for its first sample, so one that has none is not.
        records.retain(|series, time| {
            let Some(position) = series.checked_sub(NEWCOMER) else { return true };
            let Newcomer { key, labels, slot, .. } = &mut newcomers[position as usize];
            *slot = slot.or_else(|| roster.slot(*key)).or_else(|| {
                let next = roster.len() + admitted.len();
                match admitted.entry(*key) {
                    MapEntry::Occupied(entry) => Some(entry.get().0),
                    MapEntry::Vacant(entry) => {
                        growth.note(labels.metric());
                        (next < limit).then(|| entry.insert((next as u32, labels.clone())).0)
                    }
                }
            });
            match *slot {
                Some(slot) => *series = slot,
                None => verdicts.refuse(*series, time, Refusal::SeriesLimit),
            }
            slot.is_some()
        });
    }
    let series = admitted.iter().map(|(key, (slot, labels))| (*key, labels, Entry::slot(*slot)));
    (!admitted.is_empty()).then(|| index::build(series).into())
}

/// If slots were numbered anew while the batch was open, makes newcomers of its series.
fn recall_retired_slots(pending: &mut Pending) {
    let Pending { aliases, newcomers, records, verdicts } = pending;
    let Some(retired) = aliases.retired.get() else { return };
    let mut positions = foldhash::HashMap::default();
    let mut recall = |series: &mut u32| {
        if *series < NEWCOMER {
            *series = *positions.entry(*series).or_insert_with(|| {
                let (key, labels) = retired.series(*series);
                newcomers.push(Newcomer { alias: None, key, labels, slot: None });
                NEWCOMER | (newcomers.len() as u32 - 1)
            });
        }
        true
    };
    records.retain(|series, _| recall(series));
    if let Some((series, ..)) = &mut verdicts.first_refused {
        recall(series);
    }
}

impl Pending {
    /// The outcome, once the records have been applied.
    pub fn conclude(self, roster: &Roster, growth: &Growth) -> Committed {
        let first_offender = self.verdicts.first_refused.map(|(series, time, reason)| Offender {
            series: match series.checked_sub(NEWCOMER) {
                Some(position) => self.newcomers[position as usize].labels.clone(),
                None => roster.labels(series),
            },
            time,
            reason,
            growing: if reason == Refusal::SeriesLimit { growth.fastest() } else { None },
        });
        Committed { first_offender, ..self.verdicts.counts }
    }
}
