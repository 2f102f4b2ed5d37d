//! Vectorised loops over rows, which hold one float for each step.
//!
//! Throughout the kernel these are `for` loops: an iterator's `fold` or `for_each` may stay out of
//! line, and is then compiled without the vector instructions that were chosen at run time.

use std::ops::Range;

use multiversion::multiversion;

use super::{Accumulator, BinaryOp, UnaryOp};
use crate::model::{STALE_MARKER, is_stale_marker};

/// Stands in a row where it has no float. No query can compute this NaN, and a stale marker that
/// is copied from a series into a row means the right thing.
pub const MISSING: f64 = STALE_MARKER;

#[inline(always)]
pub fn is_missing(value: f64) -> bool {
    is_stale_marker(value)
}

#[multiversion(targets = "simd")]
pub fn count_missing(row: &[f64]) -> usize {
    let mut count = 0;
    for &value in row {
        count += usize::from(is_missing(value));
    }
    count
}

/// The steps outside which the row has no floats. Under churn, those are a small part of it.
#[multiversion(targets = "simd")]
pub fn span_of(row: &[f64]) -> Range<usize> {
    const BLOCK: usize = 32;
    let is_blank = |block: &&[f64; BLOCK]| {
        let mut is_blank = true;
        for &value in *block {
            is_blank &= is_missing(value);
        }
        is_blank
    };
    let (mut start, mut end) = (0, row.len());
    while row[..end].last_chunk().filter(is_blank).is_some() {
        end -= BLOCK;
    }
    end = row[..end].iter().rposition(|&value| !is_missing(value)).map_or(0, |last| last + 1);
    while row[start..end].first_chunk().filter(is_blank).is_some() {
        start += BLOCK;
    }
    start + row[start..end].iter().position(|&value| !is_missing(value)).unwrap_or(0)..end
}

/// Pushes each of the row's floats into the cell of its step.
#[multiversion(targets = "simd")]
pub fn accumulate<A: Accumulator>(cells: &mut [A], row: &[f64]) {
    for (cell, &value) in cells.iter_mut().zip(row) {
        let mut pushed = *cell;
        pushed.push(value);
        *cell = if is_missing(value) { *cell } else { pushed };
    }
}

#[multiversion(targets = "simd")]
pub fn merge_cells<A: Accumulator>(cells: &mut [A], others: &[A]) {
    for (cell, other) in cells.iter_mut().zip(others) {
        cell.merge(other);
    }
}

/// Sets the row to each cell's value, where it is not empty.
#[multiversion(targets = "simd")]
pub fn read_cells<A: Accumulator>(row: &mut [f64], cells: &[A], value: &impl Fn(&A) -> f64) {
    for (out, cell) in row.iter_mut().zip(cells) {
        *out = if cell.is_empty() { MISSING } else { value(cell) };
    }
}

/// Pushes all the values into one accumulator, many at a time.
#[inline]
pub fn reduce<A: Accumulator>(values: &[f64]) -> A {
    const LANES: usize = 32;
    if let Some(all) = (values.len() >= LANES).then(|| A::of_many(values)).flatten() {
        return all;
    } else if values.len() < 4 * LANES {
        return A::of(values.iter().copied());
    }
    let mut lanes = [A::EMPTY; LANES];
    values.chunks(LANES).for_each(|block| accumulate(&mut lanes, block));
    let mut all = A::EMPTY;
    lanes.iter().for_each(|lane| all.merge(lane));
    all
}

/// Replaces each float by a function of it and its step's index.
#[multiversion(targets = "simd")]
pub fn map_row(row: &mut [f64], function: impl Fn(f64, usize) -> f64) {
    for (step, value) in row.iter_mut().enumerate() {
        *value = if is_missing(*value) { MISSING } else { function(*value, step) };
    }
}

/// Replaces each float by a function of it and the other row's, or drops it if that has none.
#[multiversion(targets = "simd")]
pub fn zip_rows(row: &mut [f64], other: &[f64], function: impl Fn(f64, f64) -> f64) {
    for (value, &other) in row.iter_mut().zip(other) {
        let is_gap = is_missing(*value) | is_missing(other);
        *value = if is_gap { MISSING } else { function(*value, other) };
    }
}

/// Runs `$body` with `$known` set to `$op`, as a constant if it is one of the listed variants, so
/// that a loop in the body is compiled for that operator alone.
macro_rules! specialise {
    ($op:expr, $kind:ident::{$($variant:ident),*}, |$known:ident| $body:expr) => {
        match $op {
            $($kind::$variant => {
                let $known = || $kind::$variant;
                $body
            })*
            other => {
                let $known = || other;
                $body
            }
        }
    };
}

impl UnaryOp {
    pub fn apply_to_row(self, row: &mut [f64]) {
        specialise!(self, UnaryOp::{Negate, Abs, Ceil, Floor, Sqrt}, |op| {
            map_row(row, |value, _| op().apply(value))
        })
    }
}

impl BinaryOp {
    /// Sets `row` to `row op other`, or to `other op row` if `is_right`.
    pub fn apply_to_rows(self, row: &mut [f64], other: &[f64], is_right: bool) {
        specialise!(self, BinaryOp::{Add, Subtract, Multiply, Divide, Min, Max}, |op| {
            zip_rows(row, other, |own, other| {
                let (left, right) = if is_right { (other, own) } else { (own, other) };
                op().apply(left, right)
            })
        })
    }

    /// Drops each of `row`'s floats unless `row op other` holds, or `other op row` if `is_right`.
    pub fn filter_row(self, row: &mut [f64], other: &[f64], is_right: bool) {
        specialise!(self, BinaryOp::{Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual}, |op| {
            zip_rows(row, other, |own, other| {
                let (left, right) = if is_right { (other, own) } else { (own, other) };
                if op().apply(left, right) == 1.0 { own } else { MISSING }
            })
        })
    }
}
