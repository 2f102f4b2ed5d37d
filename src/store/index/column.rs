//! Integers as distances from their least, in 0, 1, 2, 4 or 8 bytes each.

use std::ops::{Range, RangeInclusive};

use crate::codec::{Input, Malformed, Output};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Column<'a> {
    least: i64,
    spread: u64,
    width: usize,
    bytes: &'a [u8],
}

fn width_for(spread: u64) -> usize {
    match (u64::BITS - spread.leading_zeros()).div_ceil(8) {
        0 => 0,
        bytes => bytes.next_power_of_two() as usize,
    }
}

/// Appends a column. The number of values is not stored.
pub fn write_column(values: impl Iterator<Item = i64> + Clone, out: &mut Vec<u8>) {
    let least = values.clone().min().unwrap_or(0);
    let spread = values.clone().max().unwrap_or(0).wrapping_sub(least) as u64;
    out.put_signed(least);
    out.put_unsigned(spread);
    let distances = values.map(|value| value.wrapping_sub(least));
    match width_for(spread) {
        0 => {}
        1 => out.extend(distances.map(|distance| distance as u8)),
        2 => out.extend(distances.flat_map(|distance| (distance as u16).to_le_bytes())),
        4 => out.extend(distances.flat_map(|distance| (distance as u32).to_le_bytes())),
        _ => out.extend(distances.flat_map(i64::to_le_bytes)),
    }
}

impl<'a> Column<'a> {
    #[inline]
    pub fn read(input: &mut Input<'a>, rows: u32) -> Result<Self, Malformed> {
        let (least, spread) = (input.signed()?, input.unsigned()?);
        let width = width_for(spread);
        Ok(Self { least, spread, width, bytes: input.take(rows as usize * width)? })
    }

    pub fn least(&self) -> i64 {
        self.least
    }

    pub fn most(&self) -> i64 {
        self.least.wrapping_add(self.spread as i64)
    }

    pub fn is_constant(&self) -> bool {
        self.spread == 0
    }

    /// `row` must be one of the column's.
    #[inline]
    pub fn get(&self, row: u32) -> i64 {
        let row = row as usize;
        self.least.wrapping_add(match self.width {
            0 => 0,
            1 => self.bytes[row].into(),
            2 => u16::from_le_bytes(self.bytes.as_chunks().0[row]).into(),
            4 => u32::from_le_bytes(self.bytes.as_chunks().0[row]).into(),
            _ => i64::from_le_bytes(self.bytes.as_chunks().0[row]),
        })
    }

    /// A label's code, which [`super::Dictionary::get`] checks.
    #[inline]
    pub fn code(&self, row: u32) -> u32 {
        self.get(row) as u32
    }

    /// Appends at least those of `rows` whose codes lie in `codes`.
    pub fn find(&self, codes: RangeInclusive<u32>, rows: Range<u32>, found: &mut Vec<u32>) {
        let low = i64::from(*codes.start()).max(self.least);
        let high = i64::from(*codes.end()).min(self.most());
        if low > high {
            return;
        }
        let (low, high) = (low.wrapping_sub(self.least), high.wrapping_sub(self.least));
        match self.width {
            1 => scan(self.bytes, rows, u8::from_le_bytes, low as u8..=high as u8, found),
            2 => scan(self.bytes, rows, u16::from_le_bytes, low as u16..=high as u16, found),
            4 => scan(self.bytes, rows, u32::from_le_bytes, low as u32..=high as u32, found),
            _ => found.extend(rows),
        }
    }
}

/// Tests a stretch of rows at once, without a branch, which the compiler does in vectors. At some
/// 20 rows a nanosecond, that leaves little for postings lists to gain.
fn scan<const N: usize, T: Copy + Ord>(
    bytes: &[u8],
    rows: Range<u32>,
    read: impl Fn([u8; N]) -> T,
    wanted: RangeInclusive<T>,
    found: &mut Vec<u32>,
) {
    const STRETCH: usize = 128;
    let (low, high) = wanted.into_inner();
    let is_wanted = |field: &[u8; N]| (read(*field) >= low) & (read(*field) <= high);
    let fields = &bytes.as_chunks().0[rows.start as usize..rows.end as usize];
    for (fields, first) in fields.chunks(STRETCH).zip(rows.step_by(STRETCH)) {
        if fields.iter().fold(false, |any, field| any | is_wanted(field)) {
            let hits = fields.iter().zip(first..).filter(|(field, _)| is_wanted(field));
            found.extend(hits.map(|(_, row): (_, u32)| row));
        }
    }
}
