//! What is left of a series once its raw samples are gone.
//!
//! Each pane keeps a few samples as they are, as a rule its first and its last. What lay between two
//! of those is an [`Omission`]. Raw samples are kept samples with nothing omitted between them, so
//! one [`Outline`] holds both summarised and raw time.

use std::ops::Add;

use super::{Millis, Samples, TimeRange};

/// The widest pane, and so the furthest that the two sides of an omission lie apart.
pub const WIDEST_PANE: Millis = Millis::days(1);

#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub samples: Samples,
    /// By rising time. Both sides of each are among the samples, and none lies between them.
    pub omissions: Vec<Omission>,
}

impl Outline {
    /// How many samples it stands for.
    pub fn count(&self) -> usize {
        self.samples.times.len() + self.samples.histograms.len() + self.omitted()
    }

    pub fn omitted(&self) -> usize {
        self.omissions.iter().map(Omission::omitted).sum()
    }

    /// No two neighbours among its floats, kept or omitted, lie further apart.
    pub fn widest_gap(&self) -> Millis {
        let mut omissions = self.omissions.iter().filter(|own| !own.is_of_histograms).peekable();
        let gap = |&[before, after]: &[Millis; 2]| {
            omissions.next_if(|own| own.to == after).map_or(after - before, |own| own.spacing)
        };
        self.samples.times.array_windows().map(gap).max().unwrap_or_default()
    }

    /// Keeps the samples and the omissions whose times `keeps` accepts. If it refuses a time, it must
    /// refuse every range that holds it.
    pub fn retain(&mut self, keeps: impl Fn(TimeRange) -> bool) {
        let Samples { times, values, starts, histograms, times_version } = &mut self.samples;
        let verdicts = || times.iter().map(|&time| keeps(TimeRange::at(time)));
        let [mut of_values, mut of_starts] = [verdicts(), verdicts()];
        values.retain(|_| of_values.next() == Some(true));
        starts.retain(|_| of_starts.next() == Some(true));
        times.retain(|&time| keeps(TimeRange::at(time)));
        histograms.retain(|sample| keeps(TimeRange::at(sample.time)));
        *times_version = 0;
        self.omissions.retain(|own| keeps(TimeRange::new(own.from, own.to)));
    }

    pub fn clear(&mut self) {
        let Samples { times, values, starts, histograms, times_version } = &mut self.samples;
        times.clear();
        values.clear();
        starts.clear();
        histograms.clear();
        *times_version = 0;
        self.omissions.clear();
    }
}

/// One or more samples that were left out between the two at `from` and `to`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Omission {
    pub from: Millis,
    pub to: Millis,
    /// None of them lies after this.
    pub until: Millis,
    /// No two neighbours from `from` to `to` lie further apart.
    pub spacing: Millis,
    /// Of the steps from `from` to `to`. Of histograms, only the count is known.
    pub totals: Totals,
    /// Their rounded values, rising, if those were asked for and are not all the same.
    pub bins: Vec<Bin>,
    pub is_of_histograms: bool,
}

impl Omission {
    #[inline]
    pub fn omitted(&self) -> usize {
        self.totals.count - 1
    }

    /// The times at which they may lie.
    #[inline]
    pub fn span(&self) -> TimeRange {
        TimeRange::new(self.from + Millis(1), self.until.min(self.to - Millis(1)))
    }

    /// Whether a sample at this time would lie between its two sides.
    #[inline]
    pub fn encloses(&self, time: Millis) -> bool {
        self.from < time && time < self.to
    }

    /// Whether they are floats that all equal both sides.
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.totals.changes == 0 && !self.is_of_histograms
    }

    /// Whether that many samples fit its times, as all arithmetic on it takes for granted.
    pub fn is_possible(&self) -> bool {
        let Totals { count, falls, changes, .. } = self.totals;
        let binned = self.bins.iter().map(|bin| bin.count as usize).sum::<usize>();
        self.to - self.from <= WIDEST_PANE
            && self.spacing > Millis::ZERO
            && (2..=(self.span().last - self.from).0.saturating_add(1)).contains(&(count as i64))
            && (falls <= changes && changes <= count)
            && (self.bins.is_empty() || binned == self.omitted())
    }
}

/// What functions need of consecutive steps from one sample to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Totals {
    /// Of the samples that the steps lead to.
    pub count: usize,
    pub sum: f64,
    /// Of those and the one that the steps start from. NaN only if all are.
    pub min: f64,
    pub max: f64,
    /// How many steps lead to another value, and to a lower one.
    pub changes: usize,
    pub falls: usize,
    /// The sum of the values that were fallen from, which a counter loses in its resets.
    pub lost: f64,
}

impl Totals {
    #[inline]
    pub fn step(from: f64, to: f64) -> Self {
        Self {
            count: 1,
            sum: to,
            min: from.min(to),
            max: from.max(to),
            changes: usize::from(from != to && !(from.is_nan() && to.is_nan())),
            falls: usize::from(to < from),
            lost: if to < from { from } else { 0.0 },
        }
    }

    /// Of so many steps that stay at one value.
    pub fn flat(value: f64, count: usize) -> Self {
        Self { count, sum: value * count as f64, min: value, max: value, ..Self::default() }
    }
}

/// Of no steps.
impl Default for Totals {
    #[inline]
    fn default() -> Self {
        Self { count: 0, sum: 0.0, min: f64::NAN, max: f64::NAN, changes: 0, falls: 0, lost: 0.0 }
    }
}

impl Add for Totals {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            changes: self.changes + other.changes,
            falls: self.falls + other.falls,
            lost: self.lost + other.lost,
        }
    }
}

/// How many values round to one float with a fraction of six bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    /// Rises with the value.
    pub key: i32,
    pub count: u32,
}

impl Bin {
    /// The most that a normal float differs from its bin's value, as a share of either.
    pub const ERROR: f64 = 1.0 / 128.0;
    const DROPPED_BITS: u32 = 46;

    pub fn of(value: f64, count: u32) -> Self {
        let size = (value.abs().to_bits() + (1 << (Self::DROPPED_BITS - 1))) >> Self::DROPPED_BITS;
        Self { key: if value < 0.0 { -(size as i32) } else { size as i32 }, count }
    }

    pub fn value(self) -> f64 {
        f64::from_bits(u64::from(self.key.unsigned_abs()) << Self::DROPPED_BITS)
            .copysign(self.key.into())
    }
}
