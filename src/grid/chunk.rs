//! The stretches of time in which grids are built, stored and repaired.

use crate::model::{Millis, TimeRange};

/// While data is recent, its chunks are short, so that the open one is cheap to build again.
pub(super) const SHORT_CHUNK: Millis = Millis::hours(2);
/// Later they are long, so that a query of weeks opens few files.
pub(super) const LONG_CHUNK: Millis = Millis::days(1);
/// A store's first chunk has no panes before the multiple of this that precedes its samples.
pub(super) const FIRST_START: Millis = Millis::minutes(30);
/// A day becomes one chunk this long after its end, when stragglers have arrived.
const SETTLING: Millis = Millis::hours(6);

/// How time is cut at one moment. A chunk is open at its start and closed at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Chunks {
    long_until: Millis,
}

impl Chunks {
    pub fn at(wall: Millis) -> Self {
        Self { long_until: (wall - SETTLING).floor(LONG_CHUNK) }
    }

    /// Of the chunk that starts at `start`.
    pub fn width(self, start: Millis) -> Millis {
        if start < self.long_until { LONG_CHUNK } else { SHORT_CHUNK }
    }

    pub fn end(self, start: Millis) -> Millis {
        start + self.width(start)
    }

    /// The start of the chunk that holds `time`.
    pub fn of(self, time: Millis) -> Millis {
        let before = time - Millis(1);
        before.floor(self.width(before))
    }

    /// The stretches of equal chunks that hold `range`, each as its start and end.
    pub fn around(self, range: TimeRange) -> Vec<(Millis, Millis)> {
        let (start, end) = (self.of(range.first), self.end(self.of(range.last)));
        let sides = [(start, end.min(self.long_until)), (start.max(self.long_until), end)];
        sides.into_iter().filter(|(start, end)| start < end).collect()
    }

    /// The times whose chunks have become long since `earlier`.
    pub fn lengthened_since(self, earlier: Self) -> TimeRange {
        TimeRange::new(earlier.long_until + Millis(1), self.long_until)
    }

    /// Whether `(start, end]` is the beginning of a chunk, at any moment.
    pub fn can_hold(start: Millis, end: Millis) -> bool {
        let begins = |width| start.floor(width) == start && start < end && end <= start + width;
        begins(SHORT_CHUNK) || begins(LONG_CHUNK)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_becomes_one_chunk_six_hours_after_its_end() {
        let hours = Millis::hours;
        let [before, after] = [hours(54) - Millis(1), hours(54)].map(Chunks::at);
        assert_eq!([before.of(hours(48)), after.of(hours(48))], [hours(46), hours(24)]);
        assert_eq!(after.of(hours(48) + Millis(1)), hours(48));
        assert_eq!(after.lengthened_since(before), TimeRange::window(hours(48), hours(24)));
        let around = after.around(TimeRange::new(hours(1), hours(51)));
        assert_eq!(around, [(hours(0), hours(48)), (hours(48), hours(52))]);
    }
}
