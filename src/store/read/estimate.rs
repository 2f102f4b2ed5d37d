//! How much a selector would find, from the index alone.

use super::part::{Candidate, GO_ON};
use super::{Part, View};
use crate::model::{Matcher, Millis, TimeRange};

#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub series: u64,
    pub samples: u64,
}

/// The share of `held` that lies in `range`.
pub fn share_within(held: TimeRange, range: TimeRange) -> f64 {
    let length = |range: TimeRange| (range.last - range.first + Millis(1)).0 as f64;
    length(held.intersection(range)) / length(held)
}

impl View {
    /// Takes samples to be spread evenly over a table's rows and time. A part that cannot be read
    /// counts for nothing, and `select` reports it.
    pub fn estimate(&self, matchers: &[Matcher], range: TimeRange) -> Estimate {
        let range = self.visible(range);
        let (mut estimate, mut usual_share) = (Estimate::default(), None);
        for part in self.parts(range).iter().rev() {
            let in_block = match part {
                Part::Block(block) => {
                    Some(block.entry.contents.samples as f64 * share_within(part.range(), range))
                }
                Part::Head(_) => None,
            };
            // An index is not fetched for an estimate if a newer block can stand in for it.
            let is_away = part.hollow_block().is_some_and(|block| !block.has_index_at_hand());
            let (series, samples) = match in_block.zip(usual_share).filter(|_| is_away) {
                Some((in_block, share)) => (0, in_block * share),
                None => count(part, matchers, range),
            };
            usual_share = in_block.map(|in_block| samples / in_block.max(1.0)).or(usual_share);
            estimate.series = estimate.series.max(series);
            estimate.samples += samples.ceil() as u64;
        }
        estimate
    }
}

/// One part's series and samples.
fn count(part: &Part, matchers: &[Matcher], range: TimeRange) -> (u64, f64) {
    let per_head_series = match part {
        Part::Head(head) => Some(head.extent.lock().samples as f64 / head.series().max(1) as f64),
        Part::Block(_) => None,
    };
    let (part_range, mut series, mut samples) = (part.range(), 0, 0.0);
    let _unreadable = part.scan(matchers, |Candidate { table, filter, .. }| {
        let held = table.range().intersection(part_range);
        if held.overlaps(range) {
            let each = per_head_series.unwrap_or(table.samples as f64 / f64::from(table.rows()));
            let rows = filter.count(&table);
            series += rows as u64;
            samples += rows as f64 * each * share_within(held, range);
        }
        GO_ON
    });
    (series, samples)
}
