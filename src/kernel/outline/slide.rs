//! Slides windows over an outline of floats.

use std::ops::Range;

use super::guess::Guess;
use super::seen::{Cut, Estimate, Seen};
use crate::kernel::{Series, Slider, WindowFunction as F};
use crate::model::{Millis, Omission, Steps, TimeRange, Totals};

/// The windows `(end - width, end]`.
#[derive(Clone, Copy, Debug)]
pub struct WindowEdges {
    pub ends: Steps,
    pub width: Millis,
}

impl WindowEdges {
    /// The steps whose windows hold any of these times.
    pub fn seeing(self, times: TimeRange) -> Range<usize> {
        self.ends.within(TimeRange::new(times.first, times.last + self.width - Millis(1)))
    }

    /// Whether a window ends at one of these times.
    pub fn end_within(self, times: TimeRange) -> bool {
        !self.ends.within(times).is_empty()
    }

    /// Whether a window starts right after one of these times.
    pub fn start_within(self, times: TimeRange) -> bool {
        !self.ends.earlier(self.width).within(times).is_empty()
    }

    /// Whether a window may hold some of an omission, but not it and both its sides.
    pub fn cut(self, omission: &Omission) -> bool {
        self.end_within(cutting_ends(omission)) || self.start_within(cutting_starts(omission))
    }

    /// Whether they [`cut`](Self::cut) any of these, or if `only_ends` count, end within one.
    fn cut_any(self, omissions: &[Omission], only_ends: bool) -> bool {
        let Some(first) = omissions.first() else { return false };
        let within = |edges: Steps, times: fn(&Omission) -> TimeRange| {
            let mut step = edges.within(TimeRange::new(first.from, Millis::MAX)).start;
            omissions.iter().map(times).any(|times| {
                while step < edges.count && edges.time(step) < times.first {
                    step += 1;
                }
                step < edges.count && edges.time(step) <= times.last
            })
        };
        within(self.ends, cutting_ends)
            || !only_ends && within(self.ends.earlier(self.width), cutting_starts)
    }
}

/// The times at which a window's end cuts an omission.
#[inline]
fn cutting_ends(omission: &Omission) -> TimeRange {
    TimeRange::new(omission.span().first, omission.to - Millis(1))
}

#[inline]
fn cutting_starts(omission: &Omission) -> TimeRange {
    TimeRange::new(omission.from, omission.span().last - Millis(1))
}

/// Its buffers are reused from series to series.
pub struct OutlineSlider {
    edges: WindowEdges,
    /// For each omission, the index of the sample that follows it.
    places: Vec<usize>,
    /// For each sample up to the last of those, the steps that lead to it from the one before.
    steps: Vec<Totals>,
    queue: Queue,
    ranks: Vec<f64>,
}

impl OutlineSlider {
    /// At most how many bytes it needs for each sample.
    pub const BYTES_PER_SAMPLE: usize = 2 * size_of::<Totals>() + size_of::<usize>();

    pub fn new(edges: WindowEdges) -> Self {
        Self {
            edges,
            places: Vec::new(),
            steps: Vec::new(),
            queue: Queue::default(),
            ranks: Vec::new(),
        }
    }

    pub fn knows(function: F<'_>) -> bool {
        picks_samples(function) || adds_steps(function)
    }

    /// Computes the exact row with the plain kernels, if those can. That is much quicker, and holds
    /// for selectors and the rates of most counters, where windows are of whole panes.
    pub fn run_plainly(
        &mut self,
        function: F<'_>,
        (series, omissions): (Series<'_>, &[Omission]),
        slider: &mut Slider,
        out: &mut [f64],
    ) -> bool {
        match function {
            _ if picks_samples(function)
                && !self.edges.cut_any(omissions, is_of_the_end(function)) =>
            {
                slider.run_as_is(function, series, out)
            }
            F::Extrapolated(change)
                if series.starts.is_empty()
                    && omissions.iter().all(|own| own.totals.falls == 0)
                    && !self.edges.cut_any(omissions, false) =>
            {
                rank(series.times, omissions, &mut self.ranks);
                slider.run_outline(change, series, &self.ranks, out)
            }
            _ => return false,
        }
        true
    }

    /// Visits the steps at which omissions matter, for a function that it [`knows`](Self::knows). At
    /// the others, the function of the kept samples is exact.
    pub fn run(
        &mut self,
        function: F<'_>,
        series: Series<'_>,
        omissions: &[Omission],
        mut visit: impl FnMut(usize, Estimate),
    ) {
        let (Some(first), Some(last)) = (omissions.first(), omissions.last()) else { return };
        let (Series { times, values, .. }, needs_totals) = (series, adds_steps(function));
        self.place(series, omissions, needs_totals);
        let Self { edges, places, steps, queue, .. } = self;
        let guess = |at: usize| {
            let (omission, place) = (omissions.get(at)?, places[at]);
            Some(Guess {
                omission,
                before: *values.get(place.checked_sub(1)?)?,
                after: *values.get(place)?,
            })
        };
        let step_to = |at: usize| steps.get(at).copied().unwrap_or_else(|| step_to(series, at));
        // The first sample, and the first omission that ends, after the window's start and end.
        let (mut kept, mut next) = (0..0, [0, 0]);
        for step in edges.seeing(TimeRange::new(first.from, last.to)) {
            let end = edges.ends.time(step);
            let start = end - edges.width;
            pass(&mut kept.start, times, |&time| time <= start);
            pass(&mut kept.end, times, |&time| time <= end);
            pass(&mut next[0], places, |&place| place < kept.start);
            pass(&mut next[1], places, |&place| place < kept.end);
            let is_before = |own: &Omission| own.from <= start && start < own.span().last;
            let is_after = |own: &Omission| start < own.from && own.from < end;
            let cut = |guess| Cut::new(guess, start, end);
            let cuts = [
                guess(next[0]).filter(|own| is_before(own.omission)).map(cut),
                guess(next[1]).filter(|own| is_after(own.omission)).map(cut),
            ];
            let mut totals = Totals::default();
            if needs_totals && !kept.is_empty() {
                let rest = queue.totals(kept.start + 1..kept.end, step_to);
                totals = Totals::flat(values[kept.start], 1) + rest;
            }
            let seen = Seen { series, start, end, kept: kept.clone(), totals, cuts };
            let before_last = || {
                let before = guess(next[1].checked_sub(1)?)?;
                (!kept.is_empty() && before.omission.to == times[kept.end - 1]).then_some(before)
            };
            let estimate = match function {
                F::Latest | F::Last => seen.value_of(seen.last()),
                F::LatestTime | F::TimeOfLast => seen.time_of(seen.last()),
                F::First => seen.value_of(seen.first()),
                F::TimeOfFirst => seen.time_of(seen.first()),
                F::Present => seen.present(),
                F::Count => seen.count(),
                F::Sum | F::Mean => seen.sum(matches!(function, F::Mean)),
                F::Min | F::Max => seen.extreme(matches!(function, F::Max)),
                F::Extrapolated(change) => seen.extrapolated(change),
                F::LastRate => seen.last_change(true, before_last()),
                F::LastDelta => seen.last_change(false, before_last()),
                F::Changes(_) => seen.steps(|totals| totals.changes),
                F::Resets(_) => seen.steps(|totals| totals.falls),
                _ => return,
            };
            visit(step, estimate);
        }
    }

    fn place(&mut self, series: Series<'_>, omissions: &[Omission], needs_totals: bool) {
        self.places.clear();
        self.steps.clear();
        self.queue.clear();
        let mut at = 0;
        for omission in omissions {
            pass(&mut at, series.times, |&time| time < omission.to);
            self.places.push(at);
            if needs_totals {
                self.steps.extend((self.steps.len()..at).map(|at| step_to(series, at)));
                self.steps.push(omission.totals);
            }
        }
    }
}

/// Sets `out` to each kept sample's place among all, the omitted included.
fn rank(times: &[Millis], omissions: &[Omission], out: &mut Vec<f64>) {
    let mut next = 0.0;
    out.clear();
    for omission in omissions {
        while times.get(out.len()).is_some_and(|&time| time < omission.to) {
            out.push(next);
            next += 1.0;
        }
        next += omission.omitted() as f64;
    }
    // Raw samples follow, often far more. Without a running sum, many are ranked at once.
    out.extend((0..(times.len() - out.len()) as i32).map(|later| next + f64::from(later)));
}

/// Whether only a window's last sample counts.
fn is_of_the_end(function: F<'_>) -> bool {
    matches!(function, F::Latest | F::LatestTime | F::Last | F::TimeOfLast)
}

fn picks_samples(function: F<'_>) -> bool {
    use F::*;
    matches!(function, Latest | LatestTime | First | Last | TimeOfFirst | TimeOfLast | Present)
}

fn adds_steps(function: F<'_>) -> bool {
    use F::*;
    matches!(function, Count | Sum | Mean | Min | Max | Changes(None) | Resets(None))
        || matches!(function, Extrapolated(_) | LastRate | LastDelta)
}

/// The step to a sample from the one before, with nothing omitted between them.
#[inline]
fn step_to(series: Series<'_>, at: usize) -> Totals {
    let Some(before) = at.checked_sub(1).map(|at| series.values[at]) else {
        return Totals::default();
    };
    let step = Totals::step(before, series.values[at]);
    if series.resets_at(at) { Totals { falls: 1, lost: before, ..step } } else { step }
}

#[inline]
fn pass<T>(at: &mut usize, items: &[T], is_passed: impl Fn(&T) -> bool) {
    while items.get(*at).is_some_and(&is_passed) {
        *at += 1;
    }
}

/// Adds up ranges that only move forward, taking each item at most twice and subtracting nothing.
#[derive(Default)]
struct Queue {
    /// The totals from each item up to `middle`, the last item's first.
    front: Vec<Totals>,
    middle: usize,
    /// Those from there up to `end`.
    back: Totals,
    end: usize,
}

impl Queue {
    fn clear(&mut self) {
        self.middle = 0;
    }

    #[inline]
    fn totals(&mut self, range: Range<usize>, item: impl Fn(usize) -> Totals) -> Totals {
        if range.is_empty() {
            return Totals::default();
        }
        if range.start >= self.middle {
            let mut all = Totals::default();
            self.front.clear();
            self.front.extend(range.clone().rev().map(|at| {
                all = item(at) + all;
                all
            }));
            (self.middle, self.end, self.back) = (range.end, range.end, Totals::default());
            return all;
        }
        self.back = (self.end..range.end).fold(self.back, |all, at| all + item(at));
        self.end = range.end;
        self.front[self.middle - 1 - range.start] + self.back
    }
}
