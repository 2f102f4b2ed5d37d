//! Refuses the samples that are too old for their series' rule of retention.

use super::batch::{NEWCOMER, Pending};
use super::roster::Roster;
use crate::store::Refusal;
use crate::store::retention::cutoff;

/// Only a batch that has a sample past the shortest age needs its series' labels for that.
pub fn refuse_expired(pending: &mut Pending, roster: &Roster) {
    let Pending { newcomers, fresh, known, entry, verdicts, doubtful, .. } = pending;
    let Some((schedule, present)) = doubtful.take() else { return };
    let directory = roster.directory();
    let (safe, mut cutoffs) = (cutoff(present, schedule.shortest()), foldhash::HashMap::default());
    let mut keeps = |&mut series: &mut u32, time| {
        let own = || {
            let class = match series.checked_sub(NEWCOMER) {
                Some(position) => schedule.class_of(&newcomers[position as usize].labels),
                None => schedule.class_of(&directory.labels(series)),
            };
            cutoff(present, class.kept)
        };
        let is_kept = time >= safe || time >= *cutoffs.entry(series).or_insert_with(own);
        if !is_kept {
            verdicts.refuse(series, time, Refusal::TooOld);
        }
        is_kept
    };
    fresh.retain(&mut keeps);
    known.retain(&mut keeps);
    *entry = None;
}
