//! Gives slots to the series that a group of batches brings.

use parking_lot::Mutex;

use super::batch::{NEWCOMER, Newcomer, Pending};
use super::expired::refuse_expired;
use super::limits::Limits;
use super::records::Records;
use super::roster::{Directory, Roster};
use super::tenants::TenantId;
use crate::store::head::Segment;
use crate::store::index::{self, Entry, SeriesKey};
use crate::store::{Committed, Offender, Refusal};

/// The series that a group of batches adds. They have the next free slots.
pub struct Admitted {
    pub segment: Segment,
    /// In the order of the slots.
    pub tenants: Vec<TenantId>,
}

/// A new series' slot, or why it gets none and which metric is to blame.
type Verdict = Result<u32, (Refusal, String)>;

/// Turns all that the batches say of series into slots, and returns the series that are new. The
/// limits count those, but the roster is not changed.
pub fn admit(group: &mut [Pending], roster: &Roster, limits: &Mutex<Limits>) -> Option<Admitted> {
    group.iter_mut().for_each(recall_retired_slots);
    group.iter_mut().for_each(|pending| refuse_expired(pending, roster));
    let (mut positions, mut unknown) =
        (foldhash::HashMap::<SeriesKey, usize>::default(), Vec::new());
    for (batch, Pending { newcomers, fresh, known, entry, .. }) in group.iter_mut().enumerate() {
        if newcomers.is_empty() {
            continue;
        }
        // A series is admitted for its first sample, so one that has none is not.
        let mut is_seen = vec![false; newcomers.len()];
        let slots = unplaced(fresh, known, entry).flat_map(|records| Records::slots(records));
        for at in slots.filter_map(|series| series.checked_sub(NEWCOMER)) {
            let Newcomer { key, slot, .. } = &mut newcomers[at as usize];
            if std::mem::replace(&mut is_seen[at as usize], true) {
                continue;
            }
            *slot = roster.slot(*key);
            if slot.is_none() {
                positions.entry(*key).or_insert_with(|| {
                    unknown.push((batch, at as usize));
                    unknown.len() - 1
                });
            }
        }
    }
    let unknown =
        Vec::from_iter(unknown.into_iter().map(|(batch, at)| &group[batch].newcomers[at]));
    let (verdicts, admitted) = judge(&unknown, roster.len() as u32, limits);
    for pending in group.iter_mut().filter(|pending| !pending.newcomers.is_empty()) {
        pending.place(|key| positions.get(&key).map(|&position| &verdicts[position]));
    }
    admitted
}

fn judge(
    series: &[&Newcomer],
    first_slot: u32,
    limits: &Mutex<Limits>,
) -> (Vec<Verdict>, Option<Admitted>) {
    if series.is_empty() {
        return (Vec::new(), None);
    }
    let (mut limits, mut tenants) = (limits.lock(), Vec::new());
    let applicants = Vec::from_iter(series.iter().map(|own| limits.applicant(&own.labels)));
    let verdicts = Vec::from_iter(applicants.iter().enumerate().map(|(at, applicant)| {
        limits.admit(applicant, &applicants[at + 1..])?;
        tenants.push(applicant.tenant);
        Ok(first_slot + tenants.len() as u32 - 1)
    }));
    drop(limits);
    let entries = series.iter().zip(&verdicts).filter_map(|(own, verdict): (_, &Verdict)| {
        Some((own.key, &own.labels, Entry::slot(*verdict.as_ref().ok()?)))
    });
    let segment = (!tenants.is_empty()).then(|| index::build(entries).into());
    (verdicts, segment.map(|segment| Admitted { segment, tenants }))
}

/// The records that may be of newcomers.
fn unplaced<'a>(
    fresh: &'a mut Records,
    known: &'a mut Records,
    entry: &Option<Vec<u8>>,
) -> impl Iterator<Item = &'a mut Records> + use<'a> {
    [fresh].into_iter().chain(entry.is_none().then_some(known))
}

/// If slots were numbered anew while the batch was open, makes newcomers of its series.
fn recall_retired_slots(pending: &mut Pending) {
    let Pending { aliases, newcomers, known, entry, verdicts, .. } = pending;
    let Some(retired) = aliases.retired.get() else { return };
    *entry = None;
    let mut positions = foldhash::HashMap::default();
    let mut recall = |series: &mut u32| {
        if *series < NEWCOMER {
            *series = *positions.entry(*series).or_insert_with(|| {
                let (key, labels) = (retired.key(*series), retired.labels(*series));
                newcomers.push(Newcomer { alias: None, key, labels, slot: None });
                NEWCOMER | (newcomers.len() as u32 - 1)
            });
        }
        true
    };
    known.retain(|series, _| recall(series));
    if let Some((series, ..)) = &mut verdicts.first_refused {
        recall(series);
    }
}

impl Pending {
    /// Puts slots in the place of newcomers, and drops the records of those that are refused.
    fn place<'a>(&mut self, verdict: impl Fn(SeriesKey) -> Option<&'a Verdict>) {
        let Self { newcomers, fresh, known, entry, verdicts, .. } = self;
        let mut place = |series: &mut u32, time| {
            let Some(position) = series.checked_sub(NEWCOMER) else { return true };
            let Newcomer { key, slot, .. } = &mut newcomers[position as usize];
            match slot.is_none().then(|| verdict(*key)).flatten() {
                Some(Ok(given)) => *slot = Some(*given),
                Some(Err((reason, culprit))) => {
                    if verdicts.first_refused.is_none() {
                        verdicts.culprit = Some(culprit.clone());
                    }
                    verdicts.refuse(*series, time, *reason);
                }
                None => {}
            }
            slot.map(|slot| *series = slot).is_some()
        };
        unplaced(fresh, known, entry).for_each(|records| records.retain(&mut place));
    }

    /// The outcome, once the records have been applied.
    pub fn conclude(self, directory: &Directory) -> Committed {
        let first_offender = self.verdicts.first_refused.map(|(series, time, reason)| Offender {
            series: match series.checked_sub(NEWCOMER) {
                Some(position) => self.newcomers[position as usize].labels.clone(),
                None => directory.labels(series),
            },
            time,
            reason,
            growing: self.verdicts.culprit,
        });
        Committed { first_offender, ..self.verdicts.counts }
    }
}
