//! Helpers for filling [`Samples`] piece by piece.

use crate::model::{Millis, Samples};

/// Gives the floats from `from` on one start timestamp. Unknown ones are left for later.
#[inline]
pub fn note_starts(samples: &mut Samples, from: usize, start: Millis) {
    if start != Millis::ZERO {
        samples.starts.resize(from, Millis::ZERO);
        samples.starts.resize(samples.times.len(), start);
    }
}

/// Sorts the floats from `from` on by time. Of several with one time, the first stays.
pub fn sort_floats(samples: &mut Samples, from: usize) {
    let Samples { times, values, starts, .. } = samples;
    let start = |index: usize| starts.get(index).copied().unwrap_or_default();
    let mut rows = Vec::from_iter((from..times.len()).map(|at| (times[at], values[at], start(at))));
    rows.sort_by_key(|(time, ..)| *time);
    rows.dedup_by_key(|(time, ..)| *time);
    times.splice(from.., rows.iter().map(|row| row.0));
    values.splice(from.., rows.iter().map(|row| row.1));
    if !starts.is_empty() {
        starts.resize(from, Millis::ZERO);
        starts.extend(rows.iter().map(|row| row.2));
    }
}

#[inline]
pub fn clear(samples: &mut Samples) {
    samples.times.clear();
    samples.values.clear();
    samples.starts.clear();
    samples.histograms.clear();
}
