//! Cells of single series, for long windows and long steps.
//!
//! A series' *digest* is a shorter series, on which PromQL's own kernels give the same result for
//! windows of whole panes: its last sample in each pane, say, or its greatest value. So digests
//! and raw samples can be spliced, and they serve any query, whatever its labels.

mod digest;
mod splice;
mod stored;

pub(in crate::grid) use splice::{DigestSpan, Spliced};
pub(in crate::grid) use stored::{SeriesCell, SeriesCellBuilder};

use crate::kernel::{Series, all_below};
use crate::model::Samples;

/// What a digest has of each pane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::grid) enum Keeps {
    Latest,
    Extremes,
    Sum,
    Moments,
    Quantiles,
    /// A counter's samples at the pane's ends and around its resets.
    Outline,
}

/// The floats that a digest sees, unless only the exact operators can deal with them.
pub(in crate::grid) fn digestible<'a>(
    keeps: Keeps,
    floats: Series<'a>,
    buffer: &'a mut Samples,
) -> Option<Series<'a>> {
    if keeps == Keeps::Latest {
        return Some(floats);
    }
    let floats = floats.without_stale_markers(buffer);
    // Then no sum of them or of their squares can overflow.
    all_below(floats.values, 1e100).then_some(floats)
}
