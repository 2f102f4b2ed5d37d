//! A series' histograms one after another, each as its difference from the one before.
//!
//! A row is made from the two packed forms, so appending one builds no histogram. Rows are only
//! ever in memory.

use super::alone::{self, Alone, Totals, width_of, with_numbers};
use super::layout;
use crate::codec::bits::{pack, packed_length};
use crate::codec::{Input, Malformed, Output, unpack};
use crate::model::Histogram;

// A row starts with one of these, or else with the width of its steps.
/// The histogram follows, alone.
const ALONE: u8 = u8::MAX;
/// Nothing was observed, which is what most histograms have to say at most scrapes.
const SAME: u8 = u8::MAX - 1;

/// Appends the row for `next`. Both are as [`put_alone`](super::put_alone) writes them, but
/// `before` is empty for a first row.
pub fn put(before: &[u8], next: &[u8], out: &mut Vec<u8>) {
    if before == next {
        return out.push(SAME);
    }
    match (Alone::parse(before), Alone::parse(next)) {
        (Ok(a), Ok(b))
            if (a.totals.flags, a.count, a.layout) == (b.totals.flags, b.count, b.layout) =>
        {
            with_numbers(2 * a.count, |room| put_steps(&a, &b, room, out));
        }
        _ => {
            out.push(ALONE);
            out.put_sized(next);
        }
    }
}

#[inline]
fn put_steps(before: &Alone<'_>, next: &Alone<'_>, room: &mut [i64], out: &mut Vec<u8>) {
    let (earlier, steps) = room.split_at_mut(next.count);
    before.unpack(earlier);
    next.unpack(steps);
    steps.iter_mut().zip(earlier).for_each(|(step, own)| *step = step.wrapping_sub(*own));
    // Counters only rise, so the search for the least step is seldom needed.
    let falls = steps.iter().fold(0, |any, step| any | step) < 0;
    let least = if falls { steps.iter().copied().min().unwrap_or(0) } else { 0 };
    steps.iter_mut().for_each(|step| *step = step.wrapping_sub(least));
    let width = width_of(steps);
    out.push(width as u8);
    out.put_unsigned(next.totals.sum ^ before.totals.sum);
    out.put_signed(next.totals.surplus.wrapping_sub(before.totals.surplus));
    out.put_signed(least);
    pack(steps, width, out);
}

/// Follows rows, and builds histograms only of those that are wanted.
#[derive(Default)]
pub struct Reader<'a> {
    totals: Totals,
    numbers: Vec<i64>,
    steps: Vec<i64>,
    layout: &'a [u8],
    /// The layout, once it has been decoded.
    empty: Option<Histogram>,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn advance(&mut self, input: &mut Input<'a>) -> Result<(), Malformed> {
        match input.byte()? {
            SAME => {}
            ALONE => {
                let alone = Alone::parse(input.sized()?)?;
                self.numbers.resize(alone.count, 0);
                self.steps.resize(alone.count, 0);
                alone.unpack(&mut self.numbers);
                self.empty.take_if(|_| self.layout != alone.layout);
                (self.totals, self.layout) = (alone.totals, alone.layout);
            }
            width @ (..=56 | 64) => {
                self.totals.sum ^= input.unsigned()?;
                self.totals.surplus = self.totals.surplus.wrapping_add(input.signed()?);
                let least = input.signed()?;
                unpack(input.0, width.into(), &mut self.steps);
                input.take(packed_length(self.steps.len(), width.into()))?;
                for (number, step) in self.numbers.iter_mut().zip(&self.steps) {
                    *number = number.wrapping_add(step.wrapping_add(least));
                }
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// That of the last row.
    #[inline]
    pub fn histogram(&mut self) -> Result<Histogram, Malformed> {
        let empty = match &mut self.empty {
            Some(empty) => empty,
            none => none.insert(layout::decode(Input(self.layout), self.numbers.len())?),
        };
        let mut histogram = empty.clone();
        alone::fill(&mut histogram, self.totals, &self.numbers).map(|()| histogram)
    }
}
