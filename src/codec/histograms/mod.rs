//! Native histograms, in three forms.
//!
//! One that is [`alone`] goes into logs, and two such are equal exactly when their bytes are. The
//! head appends [`rows`], each the difference of two of those. A block has [`columns`], one for
//! each bucket, which take half the bytes of rows.

mod alone;
pub mod columns;
pub mod format_1;
mod layout;
pub mod rows;
#[cfg(test)]
mod tests;

pub use alone::{buckets_of, decode_alone, encode_alone, normalise, put_alone};

use crate::model::histogram::ResetHint;

const HINT: u8 = 3;
const HINTS: [ResetHint; 4] =
    [ResetHint::Unknown, ResetHint::Reset, ResetHint::NoReset, ResetHint::Gauge];
const INTEGER: u8 = 4;
/// The counts are stored as whole numbers, and not as their bits.
const WHOLE: u8 = 16;

fn flag(flag: u8, is_set: bool) -> u8 {
    if is_set { flag } else { 0 }
}
