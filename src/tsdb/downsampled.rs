//! Turns the chunks of Thanos's downsampled blocks into panes.
//!
//! For each window Thanos keeps a count, a sum, both extremes, and a counter that has its resets added
//! back. Each window becomes one kept sample at its end, and an omission before that. Thanos does not
//! say what that sample was, so it is a guess, but the window's totals and a counter's increase hold.

use super::chunk::{self, BadChunk};
use crate::codec::Input;
use crate::ingest::{FloatSample, Points};
use crate::model::histogram::ResetHint;
use crate::model::{HistogramSample, Millis, Omission, Outline, Totals};

/// A chunk that holds one chunk for each aggregate.
const AGGREGATES: u8 = 0xff;
/// A counter that was added up step by step may be off by this share.
const ROUNDING: f64 = 1e-9;

/// Appends a chunk's panes, or none of them. Any other kind of chunk gives plain samples.
pub fn decode(
    encoding: u8,
    data: &[u8],
    resolution: Millis,
    out: &mut Outline,
) -> Result<(), BadChunk> {
    let mut aggregates: [Points; 5] = Default::default();
    if encoding != AGGREGATES {
        chunk::decode(encoding, data, &mut aggregates[0])?;
        let [Points { floats, histograms, .. }, ..] = aggregates;
        floats.into_iter().for_each(|own| push(out, own.time, own.value));
        histograms.into_iter().for_each(|own| push_histogram(out, own, 1, resolution));
        return Ok(());
    }
    let mut input = Input(data);
    for points in &mut aggregates {
        // An aggregate that is not there has no encoding either.
        if let length @ 1.. = input.number::<usize>()? {
            chunk::decode(input.byte()?, input.take(length)?, points)?;
        }
    }
    let [counts, sums, mins, maxes, counters] = &aggregates;
    let windows = counts.floats.len();
    if [sums, mins, maxes].iter().all(|own| own.floats.len() == windows) {
        append_floats(&aggregates, resolution, out);
    } else if [sums, counters].iter().all(|own| own.histograms.len() == windows) {
        for ((count, sum), counter) in
            counts.floats.iter().zip(&sums.histograms).zip(&counters.histograms)
        {
            let mut sample = counter.clone();
            if counter.value.reset_hint == ResetHint::Gauge {
                sample.value.clone_from(&sum.value);
                sample.value.divide(count.value);
            }
            push_histogram(out, sample, count.value as usize, resolution);
        }
    } else {
        return Err(BadChunk::Damaged);
    }
    Ok(())
}

fn append_floats(
    [counts, sums, mins, maxes, counters]: &[Points; 5],
    resolution: Millis,
    out: &mut Outline,
) {
    // The counter starts with the chunk's first raw sample, and ends with its last.
    let (raw, counters) = match &counters.floats[..] {
        [first, inner @ .., last] if inner.len() == counts.floats.len() => {
            (Some((first, last)), inner)
        }
        all => (None, all),
    };
    for (at, &FloatSample { time, value: count, .. }) in counts.floats.iter().enumerate() {
        let (sum, min, max) =
            (sums.floats[at].value, mins.floats[at].value, maxes.floats[at].value);
        let mut totals = Totals { count: count as usize, sum, min, max, ..Totals::default() };
        let is_near = out.samples.times.last().is_some_and(|&last| time - last <= resolution);
        let first = raw.map(|(first, _)| first).filter(|_| at == 0);
        if !is_near && totals.count > 1 {
            // After a silence, one of the window's own samples must start it.
            let early =
                time.floor(resolution) + Millis(resolution.0 / ((2.0 * count) as i64).max(2));
            let (time, value) = first.map_or((early, min), |first| (first.time, first.value));
            push(out, time, value);
            (totals.count, totals.sum) = (totals.count - 1, sum - value);
        }
        let before = out.samples.values.last().copied().unwrap_or(min);
        let increase =
            match (counters.get(at), at.checked_sub(1).and_then(|at| counters.get(at)), first) {
                (Some(own), Some(earlier), _) if is_near => own.value - earlier.value,
                (Some(own), _, Some(first)) if first.value < before => own.value,
                (Some(own), _, Some(_)) => own.value - before,
                _ => max - before,
            };
        let last = raw.map(|(_, last)| last.value).filter(|_| at + 1 == counts.floats.len());
        let after = last.unwrap_or_else(|| {
            likely_last(before, increase, Totals { count: count as usize, sum, ..totals })
        });
        let step = Totals::step(before, after);
        let (min, max, lost) = (min.min(before), max.max(before), increase - (after - before));
        let has_fallen =
            step.falls > 0 || min < step.min || max > step.max || lost > ROUNDING * max.abs();
        let (falls, lost) = if has_fallen { (1, lost.max(0.0)) } else { (0, 0.0) };
        let changes = if min < max { totals.count } else { 0 };
        let from = out.samples.times.last().copied();
        push(out, time, after);
        let is_tame = [totals.sum, min, max, lost, before, after].iter().all(|own| own.is_finite());
        if let Some(from) = from.filter(|_| is_tame) {
            omit(
                out,
                (from, time),
                Totals { min, max, falls, lost, changes, ..totals },
                false,
                resolution,
            );
        }
    }
}

/// A window's last value: that of a counter with no reset or with one, if that fits, and else its mean.
fn likely_last(before: f64, increase: f64, Totals { count, sum, min, max, .. }: Totals) -> f64 {
    let after_reset = increase - (max.max(before) - before);
    if before <= max && increase <= max - before.min(min) + ROUNDING * max.abs() {
        max
    } else if (min..=max).contains(&after_reset) {
        after_reset
    } else {
        (sum / count as f64).max(min).min(max)
    }
}

/// Passes over a sample that is out of order.
fn push(out: &mut Outline, time: Millis, value: f64) {
    if out.samples.times.last() < Some(&time) {
        out.samples.times.push(time);
        out.samples.values.push(value);
    }
}

/// It ends a window of `count` samples.
fn push_histogram(out: &mut Outline, sample: HistogramSample, count: usize, resolution: Millis) {
    let (time, before) = (sample.time, out.samples.histograms.last());
    if before.is_some_and(|before| before.time >= time) {
        return;
    }
    let goes_on = |before: &&HistogramSample| {
        let (then, now) = (&before.value, &sample.value);
        now.has_layout_of(then)
            && (now.reset_hint == ResetHint::Gauge || !now.has_fallen_from(then))
    };
    let from = before.filter(goes_on).map(|before| before.time);
    out.samples.histograms.push(sample);
    from.inspect(|&from| omit(out, (from, time), Totals::flat(0.0, count), true, resolution));
}

/// Adds an omission between the last two samples, if it can lie there.
fn omit(
    out: &mut Outline,
    (from, to): (Millis, Millis),
    totals: Totals,
    is_of_histograms: bool,
    resolution: Millis,
) {
    let spacing = Millis((to - from).0 / totals.count.clamp(1, i32::MAX as usize) as i64 + 1);
    let omission =
        Omission { from, to, until: to, spacing, totals, bins: Vec::new(), is_of_histograms };
    let is_next = out.omissions.last().is_none_or(|last| last.to <= from);
    if to - from <= resolution && is_next && omission.is_possible() {
        out.omissions.push(omission);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::codec::Output;
    use crate::model::Samples;
    use crate::tsdb::chunk::{Counts, encode};

    const WINDOW: Millis = Millis::minutes(5);

    /// The aggregates of whole windows of ten samples, as Thanos makes them.
    fn downsample(samples: &[(Millis, f64)]) -> Vec<u8> {
        let (first, last) = (samples[0], samples[samples.len() - 1]);
        let mut columns = [vec![], vec![], vec![], vec![], vec![first]];
        let (mut counter, mut before) = (first.1, first.1);
        for window in samples.chunks(10) {
            let values = || window.iter().map(|sample| sample.1);
            for value in values() {
                counter += if value < before { value } else { value - before };
                before = value;
            }
            let end = (window[0].0.floor(WINDOW) + WINDOW - Millis(1)).min(last.0);
            let (min, max) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
            for (column, value) in columns.iter_mut().zip([10.0, values().sum(), min, max, counter])
            {
                column.push((end, value));
            }
        }
        columns[4].push(last);
        let mut bytes = Vec::new();
        for (times, values) in columns.map(|column| column.into_iter().unzip()) {
            let samples = Samples { times, values, ..Samples::default() };
            let chunk = encode(&samples, Counts::AsSent).unwrap().remove(0);
            bytes.put_unsigned(chunk.data.len() as u64);
            bytes.push(chunk.encoding);
            bytes.extend(chunk.data);
        }
        bytes
    }

    #[test]
    fn panes_have_the_totals_of_the_raw_samples_and_no_damage_makes_impossible_ones() {
        let mut random = StdRng::seed_from_u64(1);
        for round in 0..60 {
            let mut value = 500.0;
            let samples = Vec::from_iter((0..300).map(|scrape| {
                value = match round % 3 {
                    0 if scrape % 97 == 96 => 3.0,
                    0 => value + f64::from(random.random_range(0..9)),
                    1 => f64::from(random.random_range(0..2)),
                    _ => 100.0 + f64::from(random.random_range(0..50)),
                };
                (Millis::seconds(30 * scrape + 7), value)
            }));
            let (chunks, mut outline) =
                (Vec::from_iter(samples.chunks(100).map(downsample)), Outline::default());
            chunks
                .iter()
                .for_each(|chunk| decode(AGGREGATES, chunk, WINDOW, &mut outline).unwrap());
            let total =
                |steps: Vec<Totals>| steps.into_iter().fold(Totals::default(), |a, b| a + b);
            let exact =
                total(samples.windows(2).map(|two| Totals::step(two[0].1, two[1].1)).collect());
            let Samples { times, values, .. } = &outline.samples;
            let step = |at: usize| {
                let omission = outline.omissions.iter().find(|own| own.to == times[at]);
                omission.map_or(Totals::step(values[at - 1], values[at]), |own| own.totals)
            };
            let found = total((1..times.len()).map(step).collect());
            let figures = |own: Totals| (own.count, own.sum, own.min, own.max);
            assert_eq!(
                (figures(found), outline.samples.values.last()),
                (figures(exact), Some(&value))
            );
            assert!(round % 3 > 0 || found.lost == exact.lost, "{found:?} for {exact:?}");

            for _ in 0..50 {
                let mut damaged = chunks[0].clone();
                *damaged.choose_mut(&mut random).unwrap() = random.random();
                outline.clear();
                let _ = decode(AGGREGATES, &damaged, WINDOW, &mut outline);
                assert!(outline.omissions.iter().all(Omission::is_possible));
            }
        }
    }
}
