//! The raw series that a reader of several servers asks for, by remote read or by Thanos's API.

use crate::api::error::ApiError;
use crate::engine::View;
use crate::ingest::messages::read::{LabelMatcher, MATCH_OPS};
use crate::model::{Cancel, ExternalLabels, Labels, MAX_REGEX_WEIGHT, Matcher};
use crate::model::{Reservation, Samples, TimeRange};
use crate::store::Selection;
use crate::tsdb::chunk::{self, Counts, Encoded};

/// What a float takes while it is decoded, in a chunk and in its frame.
const SAMPLE_BYTES: usize = 24;
/// What a series takes beside its labels' text: its place here and in the selection.
const SERIES_BYTES: usize = 96;

/// Both protocols send matchers in this form.
pub fn matchers(sent: &[LabelMatcher], cancel: &Cancel) -> Result<Vec<Matcher>, ApiError> {
    let mut weight = 0;
    let matcher = |LabelMatcher { op, name, value }: &_| {
        cancel.check()?;
        let op = MATCH_OPS.get(*op as usize);
        let op = *op.ok_or_else(|| ApiError::bad_data("unknown type of matcher"))?;
        let matcher = Matcher::new(name, op, value).map_err(ApiError::bad_data)?;
        weight += matcher.weight();
        let is_light = weight <= MAX_REGEX_WEIGHT;
        is_light.then_some(matcher).ok_or_else(|| ApiError::bad_data("the regexes are too large"))
    };
    sent.iter().map(matcher).collect()
}

/// The series of one selector. Some may have no sample in the range.
pub struct Found {
    selection: Selection,
    range: TimeRange,
    /// With the external labels and in the order that those give, each with its row.
    series: Vec<(Labels, usize)>,
    sample_bytes: usize,
    /// Whether retention has left only panes of some of their samples, which are not given.
    pub lacks_samples: bool,
    _memory: Reservation,
}

impl Found {
    pub fn by(
        view: &View,
        selector: &[Matcher],
        range: TimeRange,
        external: &ExternalLabels,
    ) -> Result<Self, ApiError> {
        let selectors = external.stored(selector).map_err(ApiError::bad_data)?;
        let estimate = view.estimate(&selectors, range);
        let places = (estimate.series as usize).saturating_mul(SERIES_BYTES);
        let mut memory = view.budget().reserve(places)?;
        let selection = view.select(&selectors, range)?;
        let sample_bytes = estimate.samples as usize / selection.len().max(1) * SAMPLE_BYTES;
        memory.grow(sample_bytes)?;
        let mut series = Vec::with_capacity(selection.len());
        for row in 0..selection.len() {
            let labels = external.added_to(&selection.labels(row));
            memory.grow(labels.as_bytes().len())?;
            series.push((labels, row));
        }
        series.sort_unstable();
        let lacks_samples = !selectors.is_empty() && view.has_panes(&selectors, range)?;
        Ok(Self { selection, range, series, sample_bytes, lacks_samples, _memory: memory })
    }

    pub fn retain(&mut self, keeps: impl Fn(&Labels) -> bool) {
        self.series.retain(|(labels, _)| keeps(labels));
    }

    /// If the reader `needs_samples`, a series that has none in the range does not count.
    pub fn keep_first(
        &mut self,
        limit: usize,
        needs_samples: bool,
        cancel: &Cancel,
    ) -> Result<(), ApiError> {
        let (mut kept, mut reader) = (Vec::new(), self.selection.reader());
        for (labels, row) in self.series.drain(..) {
            cancel.check()?;
            if kept.len() == limit {
                break;
            } else if !needs_samples || has_any(reader.read(row, self.range)?) {
                kept.push((labels, row));
            }
        }
        self.series = kept;
        Ok(())
    }

    /// Brings the samples from the bucket, and so fails while a failure can still be told.
    pub fn fetch(&self) -> Result<(), ApiError> {
        if let Some(&(_, row)) = self.series.first() {
            self.selection.reader().read(row, self.range)?;
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.series.len()
    }

    pub fn labels(&self, position: usize) -> &Labels {
        &self.series[position].0
    }

    /// About what a series' labels take in a message.
    pub fn label_bytes(&self, position: usize) -> usize {
        2 * self.labels(position).as_bytes().len()
    }

    /// About what a series' samples take while they are encoded.
    pub fn sample_bytes(&self) -> usize {
        self.sample_bytes
    }

    pub fn chunks(&self, position: usize) -> Result<Vec<Encoded>, ApiError> {
        let mut reader = self.selection.reader();
        let samples = reader.read(self.series[position].1, self.range)?;
        chunk::encode(samples, Counts::AsSent).map_err(ApiError::internal)
    }

    /// Visits each series that has samples in the range.
    pub fn read_all(
        &self,
        mut visit: impl FnMut(&Labels, &Samples) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        let mut reader = self.selection.reader();
        for (labels, row) in &self.series {
            let samples = reader.read(*row, self.range)?;
            if has_any(samples) {
                visit(labels, samples)?;
            }
        }
        Ok(())
    }
}

fn has_any(samples: &Samples) -> bool {
    !samples.times.is_empty() || !samples.histograms.is_empty()
}
