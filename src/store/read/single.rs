//! One series, found by its key.

use super::{Cursor, Piece};
use crate::model::{Labels, Samples, TimeRange};
use crate::store::index::SeriesKey;
use crate::store::{ReadError, Store};

impl Store {
    /// The raw samples in `range` of the series that has exactly these labels.
    pub fn read_series(&self, labels: &Labels, range: TimeRange) -> Result<Samples, ReadError> {
        let (view, key) = (self.readable(), SeriesKey::of(labels));
        let range = view.visible(range);
        let (parts, mut pieces) = (view.raw_parts(range)?, Vec::new());
        for (part, position) in parts.iter().zip(0..) {
            if let Some((table, row)) = part.indexes()?.iter().find_map(|index| index.find(key)) {
                pieces.push(Piece { locator: table.locator(row), part: position });
            }
        }
        if pieces.is_empty() {
            return Ok(Samples::default());
        }
        Cursor::default().read(&parts, &pieces, range).map(std::mem::take)
    }
}
