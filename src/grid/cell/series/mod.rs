//! Cells of single series, for long windows and long steps.
//!
//! A series' *digest* is a shorter series, on which PromQL's own kernels give the same result for
//! windows of whole panes: its last sample in each pane, say, or its greatest value. So digests
//! and raw samples can be spliced, and they serve any query, whatever its labels.

mod digest;
mod splice;
mod stored;

pub(in crate::grid) use splice::{Piece, Spliced};
pub(in crate::grid) use stored::{SeriesCell, SeriesCellBuilder};

use crate::grid::shape::Measure;
use crate::kernel::{Series, all_below};
use crate::model::Samples;

/// The floats that a measure sees, unless only the exact operators can deal with these samples.
pub(in crate::grid) fn digestible<'a>(
    measure: Measure,
    samples: &'a Samples,
    buffer: &'a mut Samples,
) -> Option<Series<'a>> {
    let floats = Some(Series::from(samples)).filter(|_| samples.histograms.is_empty())?;
    if measure == Measure::SeriesLatest {
        return Some(floats);
    }
    let floats = floats.without_stale_markers(buffer);
    // Then no sum of them or of their squares can overflow.
    all_below(floats.values, 1e100).then_some(floats)
}
