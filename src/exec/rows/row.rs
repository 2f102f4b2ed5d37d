//! One row's values: as a buffer to work on, and packed to be kept.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::exec::{Meter, Result, Scope};
use crate::kernel::{MISSING, count_missing, is_missing, span_of};
use crate::model::{Histogram, Reservation};

/// A float or a histogram or neither at each step.
#[derive(Debug)]
pub struct Row {
    /// [`MISSING`] where there is no float.
    pub floats: Vec<f64>,
    /// By rising step.
    pub histograms: Vec<(usize, Arc<Histogram>)>,
    held: Reservation,
}

#[derive(Clone, Debug)]
pub enum Point {
    Float(f64),
    Histogram(Arc<Histogram>),
}

impl Point {
    /// The value at a step of a row with these floats and histograms.
    pub fn at(step: usize, floats: &[f64], histograms: &[(usize, Arc<Histogram>)]) -> Option<Self> {
        if !is_missing(floats[step]) {
            return Some(Self::Float(floats[step]));
        }
        let found = histograms.binary_search_by_key(&step, |(own, _)| *own).ok()?;
        Some(Self::Histogram(histograms[found].1.clone()))
    }
}

impl Row {
    pub fn new(scope: &Scope) -> Result<Self> {
        let held = scope.reserve(scope.steps.count, size_of::<f64>())?;
        Ok(Self { floats: vec![MISSING; scope.steps.count], histograms: Vec::new(), held })
    }

    /// Reserves for the histograms that a source has put in. One may stand at many steps, and
    /// become as many copies in the stages above, of which a window holds up to three.
    pub fn reserve_histograms(&mut self) -> Result<()> {
        Ok(self
            .held
            .grow_to(size_of_val(&self.floats[..]) + 3 * histogram_bytes(&self.histograms))?)
    }

    pub fn clear(&mut self) {
        self.floats.fill(MISSING);
        self.histograms.clear();
    }

    pub fn has_floats(&self) -> bool {
        count_missing(&self.floats) < self.floats.len()
    }

    pub fn get(&self, step: usize) -> Option<Point> {
        Point::at(step, &self.floats, &self.histograms)
    }

    /// Sets the value of a step that lies after every histogram so far.
    pub fn set(&mut self, step: usize, point: Option<Point>) {
        self.floats[step] = MISSING;
        match point {
            Some(Point::Float(value)) => self.floats[step] = value,
            Some(Point::Histogram(histogram)) => self.histograms.push((step, histogram)),
            None => {}
        }
    }

    /// Replaces each histogram by a float.
    pub fn flatten(&mut self, value: impl Fn(&Histogram) -> f64) {
        for (step, histogram) in self.histograms.drain(..) {
            self.floats[step] = value(&histogram);
        }
    }

    /// Drops the values of the steps for which `keep` does not hold.
    #[inline]
    pub fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        for (step, value) in self.floats.iter_mut().enumerate() {
            *value = if keep(step) { *value } else { MISSING };
        }
        self.histograms.retain(|(step, _)| keep(*step));
    }

    /// Moves in the other's values, and says whether that left all of its own in place.
    pub fn overlay(&mut self, other: &mut Self) -> bool {
        let size =
            |row: &Self| row.floats.len() - count_missing(&row.floats) + row.histograms.len();
        let expected = size(self) + size(other);
        for (own, &other) in self.floats.iter_mut().zip(&other.floats) {
            *own = if is_missing(other) { *own } else { other };
        }
        self.histograms.append(&mut other.histograms);
        self.histograms.sort_by_key(|(step, _)| *step);
        self.histograms.dedup_by_key(|(step, _)| *step);
        self.histograms.retain(|(step, _)| is_missing(self.floats[*step]));
        size(self) == expected
    }

    /// Moves the histograms out, and copies the floats.
    pub fn pack(&mut self, meter: &mut Meter) -> Result<Packed> {
        let mut packed = Packed::of_floats(&self.floats, meter)?;
        packed.histograms = self.histograms.drain(..).collect();
        meter.charge(histogram_bytes(&packed.histograms))?;
        Ok(packed)
    }
}

/// A row less the gaps at its ends, which under churn are most of it.
#[derive(Clone, Debug, Default)]
pub struct Packed {
    first_step: usize,
    floats: SmallVec<[f64; 1]>,
    histograms: Box<[(usize, Arc<Histogram>)]>,
}

impl Packed {
    pub fn of_floats(floats: &[f64], meter: &mut Meter) -> Result<Self> {
        let span = span_of(floats);
        let (first_step, floats) = (span.start, &floats[span]);
        meter.charge(size_of::<Self>() + size_of_val(floats))?;
        Ok(Self { first_step, floats: SmallVec::from_slice(floats), histograms: Box::default() })
    }

    /// The same floats, so many steps later.
    pub fn later_by(self, steps: usize) -> Self {
        Self { first_step: self.first_step + steps, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.floats.is_empty() && self.histograms.is_empty()
    }

    /// The steps outside which it has no floats.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.first_step..self.first_step + self.floats.len()
    }

    /// One for each step of the [`span`](Self::span).
    #[inline]
    pub fn floats(&self) -> &[f64] {
        &self.floats
    }

    /// The float at any step, or [`MISSING`].
    #[inline]
    pub fn float(&self, step: usize) -> f64 {
        self.floats.get(step.wrapping_sub(self.first_step)).copied().unwrap_or(MISSING)
    }

    #[inline]
    pub fn histograms(&self) -> &[(usize, Arc<Histogram>)] {
        &self.histograms
    }

    /// Widens the span to cover these steps, which the caller must then fill.
    pub fn floats_mut(&mut self, steps: Range<usize>, meter: &mut Meter) -> Result<&mut [f64]> {
        if self.floats.is_empty() {
            self.first_step = steps.start;
        }
        let before = self.first_step.saturating_sub(steps.start);
        let after = steps.end.saturating_sub(self.span().end);
        if before + after > 0 {
            // A vector that grows may hold twice what it needs.
            meter.charge(2 * (before + after) * size_of::<f64>())?;
            self.floats.insert_many(0, std::iter::repeat_n(MISSING, before));
            self.floats.resize(self.floats.len() + after, MISSING);
            self.first_step -= before;
        }
        Ok(&mut self.floats[steps.start - self.first_step..steps.end - self.first_step])
    }

    pub fn unpack(&self, row: &mut Row) {
        let span = self.span();
        row.floats[..span.start].fill(MISSING);
        row.floats[span.end..].fill(MISSING);
        row.floats[span].copy_from_slice(&self.floats);
        self.histograms[..].clone_into(&mut row.histograms);
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>()
            + self.floats.capacity() * size_of::<f64>()
            + histogram_bytes(&self.histograms)
    }

    /// The samples of a window, numbered in the order of their times.
    pub(in crate::exec) fn of_points(
        points: impl ExactSizeIterator<Item = Point>,
        meter: &mut Meter,
    ) -> Result<Self> {
        meter.charge(size_of::<Self>() + points.len() * size_of::<f64>())?;
        let mut histograms = Vec::new();
        let floats = points.enumerate().map(|(index, point)| match point {
            Point::Float(value) => value,
            Point::Histogram(histogram) => {
                histograms.push((index, histogram));
                MISSING
            }
        });
        let floats = SmallVec::from_vec(floats.collect());
        let packed = Self { first_step: 0, floats, histograms: histograms.into() };
        meter.charge(histogram_bytes(&packed.histograms)).map(|()| packed)
    }
}

fn histogram_bytes(histograms: &[(usize, Arc<Histogram>)]) -> usize {
    histograms.iter().map(|(_, histogram)| size_of::<Histogram>() + histogram.heap_bytes()).sum()
}
