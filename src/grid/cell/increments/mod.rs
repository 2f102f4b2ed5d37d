//! Cells from which the sum of many counters' increases can be bounded, for any window.
//!
//! Prometheus extrapolates each series by itself: its result is the series' increments within the
//! window, times a factor that depends on where its samples lie. Series with one [`Cadence`] share
//! that factor, up to their jitter, so a *track* holds just their summed increments by pane.
//!
//! A window that holds a birth, a death or a gap, or that starts near zero, is extrapolated
//! otherwise, but by no less than nothing and no more than 1.1 mean increments at each end. So a
//! track also lists these *exceptions*, each with how much it can matter. That makes every sum an
//! interval, with no need to know the series. `docs/summaries.md` has more.

mod cadence;
mod column;
mod counter;
mod exceptions;
mod merge;
mod parts;
mod read;
mod track;
mod windows;

pub(in crate::grid) use cadence::Timing;
pub(in crate::grid) use counter::Counter;
pub(in crate::grid) use parts::{RAW_LOOKBACK, add_raw_part, stored_part};
pub(in crate::grid) use read::{Totals, read, totals};
pub(in crate::grid) use track::{Contribution, Layout, Tracks};

/// Prometheus extrapolates at most this many mean gaps beyond a window's first or last sample.
const REACH: f64 = 1.1;
