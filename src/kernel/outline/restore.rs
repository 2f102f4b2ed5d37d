//! Puts guessed samples in the place of the omitted, for functions that need samples.

use super::WindowEdges;
use super::guess::Guess;
use crate::model::{Histogram, HistogramSample, Millis, Omission, Outline, Samples};
use crate::model::{TimeRange, Totals};

/// What the guessed values are to be like.
#[derive(Clone, Copy, Debug)]
pub enum Contour {
    /// A line, on which the least and the greatest value stand out.
    Line,
    /// As `Line` or `Counter`, but histograms only where they are first or last in a window.
    Edges { edges: WindowEdges, is_counter: bool },
    /// Rising evenly, with a reset where there was any.
    Counter,
    /// In rising order, spread as the omitted were.
    Sorted,
}

/// The histograms that `Contour::Edges` has left out.
#[derive(Clone, Debug, Default)]
pub struct Skipped(Vec<(Millis, usize)>);

impl Skipped {
    /// How many lie between two samples.
    pub fn between(&self, first: Millis, last: Millis) -> usize {
        let before = |time: Millis| {
            self.0[..self.0.partition_point(|own| own.0 <= time)].last().map_or(0, |own| own.1)
        };
        before(last) - before(first)
    }

    /// Notes some that lie before the sample at `time`, and after all so far.
    fn add(&mut self, time: Millis, count: usize) {
        self.0.push((time, self.0.last().map_or(0, |own| own.1) + count));
    }
}

/// Sets `out` to the samples in `range`, kept or guessed.
pub fn restore(
    outline: &Outline,
    range: TimeRange,
    contour: Contour,
    out: &mut Samples,
) -> Skipped {
    let Samples { times, values, starts, histograms, .. } = &outline.samples;
    let omissions = |is_of_histograms: bool| {
        outline.omissions.iter().filter(move |own| own.is_of_histograms == is_of_histograms)
    };
    let numbers = |own: &Omission| own.passed(range.first - Millis(1)) + 1..=own.passed(range.last);
    *out = Samples::default();

    let (mut next, mut guessed) = (omissions(false).peekable(), Vec::new());
    for (at, &time) in times.iter().enumerate() {
        if let Some(omission) = next.next_if(|own| own.to == time)
            && !numbers(omission).is_empty()
        {
            guess_floats(
                Guess { omission, before: values[at - 1], after: values[at] },
                contour,
                &mut guessed,
            );
            out.times.extend(numbers(omission).map(|number| omission.time_of(number)));
            out.values.extend(numbers(omission).map(|number| guessed[number - 1]));
        }
        if range.contains(time) {
            out.times.push(time);
            out.values.push(values[at]);
        }
        starts.get(at).inspect(|&&start| out.starts.resize(out.times.len(), start));
    }

    let (mut next, mut skipped) = (omissions(true).peekable(), Skipped::default());
    for (at, after) in histograms.iter().enumerate() {
        if let Some(omission) = next.next_if(|own| own.to == after.time) {
            let (before, mut last) = (&histograms[at - 1], 0);
            for number in numbers(omission).filter(|&number| is_needed(omission, number, contour)) {
                let time = omission.time_of(number);
                let value = between(&before.value, &after.value, omission.share(number));
                out.histograms.push(HistogramSample { time, start: before.start, value });
                skipped.add(time, number - std::mem::replace(&mut last, number) - 1);
            }
            skipped.add(after.time, omission.omitted() - last);
        }
        out.histograms.extend(range.contains(after.time).then(|| after.clone()));
    }
    skipped
}

fn is_needed(omission: &Omission, number: usize, contour: Contour) -> bool {
    let Contour::Edges { edges, .. } = contour else { return true };
    let until = |next: usize| {
        if next > omission.omitted() { omission.to } else { omission.time_of(next) - Millis(1) }
    };
    edges.start_within(TimeRange::new(omission.time_of(number - 1), until(number)))
        || edges.end_within(TimeRange::new(omission.time_of(number), until(number + 1)))
}

/// Both have one layout.
fn between(before: &Histogram, after: &Histogram, share: f64) -> Histogram {
    let mut value = after.clone();
    let moved = value.sub(before).and_then(|_| {
        value.scale(share);
        value.add(before)
    });
    let value = if moved.is_ok() { value } else { before.clone() };
    Histogram { reset_hint: after.reset_hint, integer: false, ..value }
}

fn guess_floats(guess: Guess<'_>, contour: Contour, out: &mut Vec<f64>) {
    let (omission, Totals { min, max, falls, lost, .. }) = (guess.omission, guess.omission.totals);
    let (count, numbers) = (omission.omitted(), 1..=omission.omitted());
    out.clear();
    match contour {
        _ if omission.is_flat() => out.resize(count, guess.before),
        Contour::Sorted if !omission.bins.is_empty() => {
            for bin in &omission.bins {
                out.resize(out.len() + bin.count as usize, bin.value().max(min).min(max));
            }
        }
        _ if falls == 0 => out.extend(numbers.map(|number| guess.value(number))),
        Contour::Counter | Contour::Edges { is_counter: true, .. } => {
            out.extend(numbers.map(|number| {
                let unbroken = guess.before + guess.increase() * omission.share(number);
                if unbroken > lost { unbroken - lost } else { unbroken }
            }))
        }
        Contour::Sorted => {
            // A power of the rank, chosen so that the mean is right.
            let power = (max - min) / (guess.mean() - min) - 1.0;
            let rank = |number: usize| (number as f64 - 0.5) / count as f64;
            out.extend(numbers.map(|number| min + (max - min) * rank(number).powf(power)));
            (out[0], out[count - 1]) = (min, max);
        }
        Contour::Line | Contour::Edges { .. } => {
            out.extend(numbers.map(|number| guess.level(number as f64)));
            for (extreme, at) in [(min, count / 3), (max, 2 * count / 3)] {
                if extreme != guess.before && extreme != guess.after {
                    out[at] = extreme;
                }
            }
        }
    }
}
