//! Label sets as JSON, straight from the index's columns.

use std::ops::Range;

use super::Rows;
use super::json::push_label;
use crate::api::error::ApiError;
use crate::model::Reservation;
use crate::store::TableLabel;

/// How many values of a label are remembered as text. Most labels have fewer.
const REMEMBERED: usize = 64;
/// Besides its text, a series takes its range here and its key in the store's set of those seen.
const SERIES_BYTES: usize = 64;
/// Memory is reserved this far ahead, so that the budget is not asked for each series.
const GROWTH_BYTES: usize = 64 << 10;

pub struct SeriesList {
    text: Vec<u8>,
    /// Each series' labels in `text`, with a comma after each.
    series: Vec<Range<usize>>,
    memory: Reservation,
}

impl SeriesList {
    pub fn new(memory: Reservation) -> Self {
        Self { text: Vec::new(), series: Vec::new(), memory }
    }

    pub fn extend(&mut self, columns: &[TableLabel<'_>], rows: &[u32]) -> Result<(), ApiError> {
        let (text, places) = (&mut self.text, rows.len().next_power_of_two().min(REMEMBERED));
        let mut written = vec![(None, 0..0); columns.len() * places];
        for &row in rows {
            let start = text.len();
            let needed = start + self.series.len() * SERIES_BYTES;
            if needed >= self.memory.bytes() {
                self.memory.grow_to(needed + GROWTH_BYTES)?;
            }
            for (column, written) in columns.iter().zip(written.chunks_exact_mut(places)) {
                let code = column.code(row);
                let (known, label) = &mut written[code as usize & (places - 1)];
                if known.replace(code) == Some(code) {
                    text.extend_from_within(label.clone());
                } else {
                    label.start = text.len();
                    push_label(text, column.name, column.value(code));
                    text.push(b',');
                    label.end = text.len();
                }
            }
            self.series.push(start..text.len());
        }
        Ok(())
    }

    /// Keeps the first `count`. A whole list is sorted, so that it reads the same each time.
    pub fn finish(&mut self, count: usize) {
        if count < self.series.len() {
            self.series.truncate(count);
        } else {
            self.series.sort_unstable_by_key(|series| &self.text[series.clone()]);
        }
    }
}

impl Rows for SeriesList {
    fn count(&self) -> usize {
        self.series.len()
    }

    fn size(&self, row: usize) -> usize {
        self.series[row].len() + 2
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), ApiError> {
        let labels = &self.text[self.series[row].clone()];
        out.push(b'{');
        out.extend_from_slice(labels.strip_suffix(b",").unwrap_or(labels));
        out.push(b'}');
        Ok(())
    }
}
