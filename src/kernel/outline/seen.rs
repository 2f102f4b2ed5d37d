//! Each function of what one window sees of an outline.

use std::ops::Range;

use super::guess::Guess;
use crate::kernel::{Change, Extrapolation, MISSING, Series, is_missing};
use crate::model::{Millis, TimeRange, Totals};

/// A function's most likely value in one window, and what is certain of the exact one.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// May be [`MISSING`].
    pub value: f64,
    /// The exact value, if there is one, lies within these.
    pub low: f64,
    pub high: f64,
    /// Whether it is certain that there is an exact value just if there is this one.
    pub is_sure: bool,
}

/// A sum of larger values may overflow, where their mean does not.
const HUGE: f64 = 1e290;
const UNBOUNDED: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

impl Estimate {
    #[inline]
    pub fn exact(value: f64) -> Self {
        Self { value, low: value, high: value, is_sure: true }
    }

    #[inline]
    pub fn is_exact(&self) -> bool {
        self.is_sure && (self.low == self.high || self.low.is_nan() && self.high.is_nan())
    }
}

/// The part of an omission that a window holds, where that may not be all of it.
#[derive(Clone)]
pub(super) struct Cut<'a> {
    guess: Guess<'a>,
    /// The numbers of the samples that it most likely holds.
    likely: Range<usize>,
    /// How many it holds at least.
    least: usize,
}

impl<'a> Cut<'a> {
    pub fn new(guess: Guess<'a>, start: Millis, end: Millis) -> Self {
        let own = guess.omission;
        let likely = own.passed(start) + 1..own.passed(end) + 1;
        let shared = end.min(own.to - Millis(1)) - start.max(own.from);
        let least = match TimeRange::new(start + Millis(1), end).covers(own.span()) {
            true => own.omitted(),
            false => ((shared.0 / own.spacing.0) as usize).min(likely.len()),
        };
        Self { guess, likely, least }
    }

    fn totals(&self) -> &Totals {
        &self.guess.omission.totals
    }

    fn most(&self) -> usize {
        self.guess.omission.omitted()
    }

    fn values(&self) -> (f64, f64) {
        (self.totals().min, self.totals().max)
    }

    fn is_likely(cut: &&Self) -> bool {
        !cut.likely.is_empty()
    }
}

/// What the window `(start, end]` sees.
pub(super) struct Seen<'a> {
    pub series: Series<'a>,
    pub start: Millis,
    pub end: Millis,
    pub kept: Range<usize>,
    /// Of the first kept sample, and the steps from there to the last. Not all functions have them.
    pub totals: Totals,
    /// The omissions before and after those. Where none is kept, there is only the first.
    pub cuts: [Option<Cut<'a>>; 2],
}

/// A sample at one end of a window.
#[derive(Clone, Copy)]
pub(super) struct End {
    time: Millis,
    value: f64,
    /// Where the exact one's lie.
    times: TimeRange,
    values: (f64, f64),
}

impl<'a> Seen<'a> {
    fn cuts(&self) -> impl Iterator<Item = &Cut<'a>> + Clone {
        self.cuts.iter().flatten()
    }

    fn last_cut(&self) -> Option<&Cut<'a>> {
        self.cuts[usize::from(!self.kept.is_empty())].as_ref()
    }

    /// How many samples it most likely holds, at least, and at most.
    #[inline]
    fn counts(&self) -> [usize; 3] {
        let kept = self.totals.count.max(self.kept.len());
        self.cuts().fold([kept; 3], |[likely, least, most], cut| {
            [likely + cut.likely.len(), least + cut.least, most + cut.most()]
        })
    }

    /// For a function that needs so many samples.
    #[inline]
    fn estimate(&self, needed: usize, value: f64, (low, high): (f64, f64)) -> Estimate {
        match self.counts() {
            [.., most] if most < needed => Estimate::exact(MISSING),
            [likely, least, _] => {
                let value = if likely < needed { MISSING } else { value };
                Estimate { value, low, high, is_sure: least >= needed }
            }
        }
    }

    #[inline]
    fn end_at(&self, kept: Option<usize>, cut: Option<&Cut<'_>>, is_first: bool) -> Option<End> {
        let kept = kept.map(|at| (self.series.times[at], self.series.values[at]));
        let Some(cut @ Cut { guess, likely, .. }) = cut else {
            let (time, value) = kept?;
            return Some(End { time, value, times: TimeRange::at(time), values: (value, value) });
        };
        let own = guess.omission;
        let (number, times) = match is_first {
            true => {
                (likely.start, TimeRange::new(self.start, own.to.min(self.start + own.spacing)))
            }
            false => {
                (likely.end - 1, TimeRange::new(own.from.max(self.end - own.spacing), self.end))
            }
        };
        let guessed = || (own.time_of(number), guess.value(number));
        let (time, value) = kept.filter(|_| likely.is_empty()).unwrap_or_else(guessed);
        Some(End { time, value, times, values: cut.values() })
    }

    #[inline]
    pub fn first(&self) -> Option<End> {
        self.end_at(self.kept.clone().next(), self.cuts[0].as_ref(), true)
    }

    #[inline]
    pub fn last(&self) -> Option<End> {
        self.end_at(self.kept.clone().next_back(), self.last_cut(), false)
    }

    pub fn value_of(&self, end: Option<End>) -> Estimate {
        end.map_or(Estimate::exact(MISSING), |end| self.estimate(1, end.value, end.values))
    }

    pub fn time_of(&self, end: Option<End>) -> Estimate {
        end.filter(|end| !is_missing(end.value)).map_or(Estimate::exact(MISSING), |end| {
            let times = (end.times.first.as_seconds(), end.times.last.as_seconds());
            self.estimate(1, end.time.as_seconds(), times)
        })
    }

    pub fn present(&self) -> Estimate {
        self.estimate(1, 1.0, (1.0, 1.0))
    }

    pub fn count(&self) -> Estimate {
        let [likely, least, most] = self.counts();
        self.estimate(1, likely as f64, (least.max(1) as f64, most as f64))
    }

    pub fn sum(&self, is_mean: bool) -> Estimate {
        let Totals { count, sum, min, max, .. } = self.totals;
        let values = self.cuts().flat_map(|cut| <[f64; 2]>::from(cut.values())).chain([min, max]);
        if is_mean && values.clone().any(|own| own.is_finite() && own.abs() > HUGE) {
            let (low, high) =
                values.fold((min, max), |(low, high), own| (low.min(own), high.max(own)));
            return self.estimate(1, low / 2.0 + high / 2.0, UNBOUNDED);
        }
        let finish = |(count, sum): (usize, f64)| if is_mean { sum / count as f64 } else { sum };
        let add = |(count, sum): (usize, f64), (more, each): (usize, f64)| {
            (count + more, if more == 0 { sum } else { sum + more as f64 * each })
        };
        let likely = self.cuts().map(|Cut { guess, likely, .. }| {
            (likely.len(), guess.level((likely.start + likely.end - 1) as f64 / 2.0))
        });
        let value = finish(likely.fold((count, sum), add));
        if self.cuts().next().is_none() {
            return self.estimate(1, value, (value, value));
        }
        // Both are monotonic in how many samples a cut adds, and in their value.
        let [firsts, lasts] = self.cuts.each_ref().map(|cut| match cut {
            None => [(0, 0.0); 4],
            Some(cut) => {
                let (least, (min, max)) = (cut.least.max(usize::from(count == 0)), cut.values());
                [(least, min), (least, max), (cut.most(), min), (cut.most(), max)]
            }
        });
        let corners = firsts.into_iter().flat_map(|first| {
            lasts.into_iter().map(move |last| finish(add(add((count, sum), first), last)))
        });
        self.estimate(1, value, hull(corners))
    }

    /// A spike shows in every window that may hold it.
    pub fn extreme(&self, is_max: bool) -> Estimate {
        let further = if is_max { f64::max } else { f64::min };
        let outer = |totals: &Totals| if is_max { totals.max } else { totals.min };
        let likely =
            self.cuts().filter(Cut::is_likely).map(|cut @ Cut { guess, likely, .. }| {
                match cut.totals().falls {
                    0 => guess.value(if is_max { likely.end - 1 } else { likely.start }),
                    _ => outer(cut.totals()),
                }
            });
        let kept = outer(&self.totals);
        let furthest = self.cuts().map(|cut| outer(cut.totals())).fold(kept, further);
        let nearest = match self.last_cut().filter(|_| self.kept.is_empty()) {
            Some(cut) if is_max => cut.totals().min,
            Some(cut) => cut.totals().max,
            None => kept,
        };
        self.estimate(1, likely.fold(kept, further), hull([nearest, furthest].into_iter()))
    }

    /// The share of each cut's steps that most likely lie between the first sample and the last.
    fn shares(&self) -> impl Iterator<Item = (&Cut<'a>, f64)> {
        let lacking = usize::from(self.kept.is_empty());
        let cuts = self.cuts().filter(Cut::is_likely);
        cuts.map(move |cut| (cut, cut.guess.omission.share(cut.likely.len() - lacking)))
    }

    /// Of the steps that `counted` counts.
    pub fn steps(&self, counted: fn(&Totals) -> usize) -> Estimate {
        let kept = counted(&self.totals) as f64;
        let likely = self.shares().map(|(cut, share)| counted(cut.totals()) as f64 * share);
        let most: usize = self.cuts().map(|cut| counted(cut.totals())).sum();
        self.estimate(1, kept + likely.sum::<f64>().round(), (kept, kept + most as f64))
    }

    #[inline]
    pub fn extrapolated(&self, change: Change) -> Estimate {
        let Some((first, last)) = self.first().zip(self.last()) else {
            return Estimate::exact(MISSING);
        };
        let (width, [count, least, _]) = (self.end - self.start, self.counts());
        let (mut amount, (low, high)) = self.change(change, first, last);
        let start = self.series.starts.get(self.kept.start).filter(|_| change.is_of_counter());
        let from_start = start.filter(|_| self.cuts[0].is_none()).and_then(|&start| {
            Extrapolation::from_start(start, (first.time, last.time, count), self.end, width)
        });
        let mut extent = Extrapolation::new(first.time, last.time, count.max(1), self.end, width);
        match from_start {
            Some(own) => (extent, amount) = (own, amount + first.value),
            None if change.is_of_counter() => extent = extent.stopped_at_zero(first.value, amount),
            None => {}
        }
        let (divisor, needed) = (change.divisor(width), if from_start.is_some() { 1 } else { 2 });
        let value = amount * (extent.factor() / divisor);
        let has_overflowed =
            amount.is_infinite() && (self.totals.max - self.totals.min).is_finite();
        if self.cuts().next().is_none() && !has_overflowed {
            return self.estimate(needed, value, (value, value));
        } else if from_start.is_some()
            || !(amount.is_finite() && low.is_finite() && high.is_finite())
        {
            return self.estimate(needed, value, UNBOUNDED);
        }
        // It reaches neither past the window, nor over 1.1 mean intervals past either end.
        let sampled = (last.times.first - first.times.last).0.max(1);
        let widest = (1.0 + 2.2 / (least.max(2) - 1) as f64).min(width.0 as f64 / sampled as f64);
        let corners = [low, high, low * widest, high * widest].map(|amount| amount / divisor);
        self.estimate(needed, value, hull(corners.into_iter()))
    }

    /// From the first sample to the last: most likely, and at least and at most.
    #[inline]
    fn change(&self, change: Change, first: End, last: End) -> (f64, (f64, f64)) {
        let rise = |cut: &Cut<'_>| match change {
            Change::Delta => cut.guess.after - cut.guess.before,
            _ => cut.guess.increase(),
        };
        let kept = match &self.series.values[self.kept.clone()] {
            [] => 0.0,
            all if change.is_of_counter() => all[all.len() - 1] - all[0] + self.totals.lost,
            all => all[all.len() - 1] - all[0],
        };
        let likely = self.shares().fold(kept, |sum, (cut, share)| sum + rise(cut) * share);
        let interval = match change {
            Change::Delta => (last.values.0 - first.values.1, last.values.1 - first.values.0),
            // A fall below zero would take from the increase.
            _ if self.cuts().any(|cut| cut.totals().falls > 0 && cut.totals().min < 0.0) => {
                UNBOUNDED
            }
            _ => (kept, self.cuts().fold(kept, |sum, cut| sum + rise(cut))),
        };
        (likely, interval)
    }

    /// Between the last two samples. `before_last` is what lies just before the last kept one.
    pub fn last_change(&self, is_rate: bool, before_last: Option<Guess<'_>>) -> Estimate {
        let cut = self.last_cut();
        let mean_step = |guess: Guess<'_>| {
            let own = guess.omission;
            match is_rate {
                true => guess.increase() / (own.to - own.from).as_seconds(),
                false => (guess.after - guess.before) / own.totals.count as f64,
            }
        };
        let value = match cut.filter(Cut::is_likely).map(|cut| cut.guess).or(before_last) {
            Some(guess) => mean_step(guess),
            None if self.kept.len() < 2 => MISSING,
            None if is_rate => self.series.rate_at(self.kept.end - 1),
            None => self.series.values[self.kept.end - 1] - self.series.values[self.kept.end - 2],
        };
        let is_known = match cut {
            Some(cut) => cut.guess.omission.is_flat() && cut.least > 0,
            None => before_last.is_none_or(|guess| guess.omission.is_flat()),
        };
        self.estimate(2, value, if is_known { (value, value) } else { UNBOUNDED })
    }
}

/// The least and the greatest. Nothing is known where some are NaN and others are not.
fn hull(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (mut low, mut high, mut has_nan) = (f64::NAN, f64::NAN, false);
    for value in values {
        (low, high, has_nan) = (low.min(value), high.max(value), has_nan || value.is_nan());
    }
    if has_nan && !low.is_nan() { UNBOUNDED } else { (low, high) }
}
